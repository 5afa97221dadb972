"""Shuffles in vector lanes are uniform, and dot products see the same shuffles as orders."""

import math

import numpy as np
import pytest
from scipy import stats

from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel
from quincunx.resampling.permutation.arrangements import LaneShuffles, Shuffles, members
from quincunx.resampling.permutation.assembly import independent, pairings

KEYS = np.array([[1, 2], [3, 4], [5, 6]], np.uint64)


def design_of(size, **labels):
    return pairings(Panel((np.arange(float(size)),), **labels), keep_last=False)


def test_every_order_within_strata_is_equally_likely():
    design = design_of(7, strata=np.repeat([0, 1], [4, 3]))
    orders = LaneShuffles(design, KEYS[0]).orders(0, 100_000)
    counts = np.unique(orders @ 8 ** np.arange(7), return_counts=True)[1]
    assert (orders[:, :4] < 4).all()
    assert counts.size == math.factorial(4) * math.factorial(3)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_masks_from_lanes_make_every_regrouping_equally_likely():
    strata = [[0, 0, 1], [0, 1, 1], [0]]
    design = independent([Panel((np.zeros(len(s)),), np.array(s)) for s in strata], False)
    groups = members(LaneShuffles(design, KEYS[0]).masks(0, 500))
    assert (groups.sum(axis=0) == 1).all()
    assert (np.add.reduceat(groups, [0, 4], axis=-1) == design.sizes.T[:, None]).all()
    counts = np.unique(groups.argmax(axis=0) @ 3 ** np.arange(7), return_counts=True)[1]
    assert counts.size == 12 * 3
    assert stats.chisquare(counts).pvalue > 1e-4


def test_the_most_rows_that_lanes_take_reach_every_place_alike():
    orders = LaneShuffles(design_of(128), KEYS[0]).orders(0, 20_000)
    assert (np.sort(orders) == np.arange(128)).all()
    cells = np.bincount((orders + 128 * np.arange(128)).ravel())
    squares = stats.chisquare(cells).statistic * 127 / 128  # both margins are fixed
    assert 1e-4 < stats.chi2.sf(squares, 127**2) < 1 - 1e-4


@pytest.mark.parametrize("kind", [Shuffles, LaneShuffles])
def test_dots_are_those_under_each_sets_own_orders(kind):
    sets = Offsets.of_sizes(np.array([5, 41, 16]))
    moved, fixed = np.random.default_rng(0).normal(size=(2, 1, 62))
    dots = kind(design_of(62, offsets=sets), KEYS).dots(moved, fixed, 30, 200)
    for found, key, start, size in zip(dots, KEYS, sets.starts, sets.sizes):
        orders = kind(design_of(size), key).orders(30, 200)
        expected = moved[0, start + orders] @ fixed[0, start : start + size]
        np.testing.assert_allclose(found, expected, atol=1e-12)
