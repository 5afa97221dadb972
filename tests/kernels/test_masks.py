"""Tiles of masks are uniform partitions, whether rows are selected in turn or toss coins."""

import numba
import numpy as np
import pytest
from scipy import stats

from quincunx.kernels.permutation import masks
from quincunx.kernels.random.streams import WIDE, seed
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import members
from tests.laws import FALSE_ALARM, assert_counts_fit, assert_integers_fit, assert_rate

KEY = np.array([1, 2], np.uint64)


def draw(strata, tiles):
    """Masks as (groups, tiles, rows), for strata that are rows of group sizes."""
    strata = np.atleast_2d(strata)
    groups, n = strata.shape[1], strata.sum()
    kept = np.empty((groups, tiles, n), np.uint64)
    segments = np.column_stack([strata, np.full(len(strata), -1)])
    layout = np.array([0, len(strata)]), np.array([0, n]), segments
    unshared, unsummed = np.empty((tiles, 0, groups, TILE), np.uint16), np.empty((0, 0, 0))
    masks.group_sums(0, tiles, KEY[None], 0, *layout, unshared, np.empty((0, 0)), unsummed, kept)
    return kept


@pytest.mark.parametrize(
    "sizes", [(99, 100), (100, 100), (3, 200), (400, 1), (200, 200, 200, 200, 201), (500, 7, 2, 90)]
)
def test_groups_are_uniform_subsets_of_what_is_left(sizes):
    n, inside = sum(sizes), members(draw(sizes, 150))
    assert (inside.sum(axis=0, dtype=np.uint8) == 1).all()
    for group, size in zip(inside, sizes):
        assert (group.sum(axis=1) == size).all()
        assert_integers_fit(group[:, : n // 3].sum(axis=1), stats.hypergeom(n, n // 3, size))
        squares = stats.chisquare(group.sum(axis=0)).statistic * (n - 1) / (n - size)
        assert stats.chi2.sf(squares, n - 1) > FALSE_ALARM


def test_strata_of_every_kind_keep_their_sizes_side_by_side():
    strata = np.array(
        [[2, 1, 3], [0, 301, 0], [150, 0, 157], [1, 1, 0], [0, 0, 999], [90, 99, 200]]
    )
    inside = members(draw(strata, 3))
    starts = np.cumsum(strata.sum(axis=1)) - strata.sum(axis=1)
    assert (inside.sum(axis=0) == 1).all()
    assert (np.add.reduceat(inside, starts, axis=-1, dtype=int) == strata.T[:, None]).all()


def test_rows_that_move_are_uniform_beyond_a_random_fields_resolution():
    # Without rejection, 16 bits would pick each even row of these twice as often as an odd one.
    chosen = np.bitwise_count(draw((5, 43_686), 20)[0]).sum(axis=0)
    assert_rate(chosen[::2].sum(), chosen.sum(), 0.5)


@numba.njit
def select_one(key, tile, chosen):
    stream, counters = np.empty(WIDE, np.uint64), np.empty((2, TILE), np.uint16)
    seed(stream, key, tile)
    for lane in range(TILE):
        counters[0, lane], counters[1, lane] = chosen.size, 1
    masks._choose_first(stream, counters, chosen, np.empty(chosen.size, np.uint64))


def test_chances_finer_than_a_random_field_are_exact():
    # One place among 65,000 rows: 16 bits alone would give early rows twice their chance.
    chosen = np.empty((40, 65_000), np.uint64)
    for tile, row in enumerate(chosen):
        select_one(KEY, tile, row)
    assert_counts_fit(np.bitwise_count(chosen).reshape(40, 13, -1).sum(axis=(0, 2)), np.ones(13))
