"""Random tables have the laws of their cells, and the bounds that speed them up are true."""

import math

import numba
import numpy as np
import pytest
from scipy import stats

from quincunx.jit import simd
from quincunx.kernels.bootstrap.weights import multinomial_counts
from quincunx.kernels.permutation.tables import random_tables
from quincunx.kernels.random.table_cells import TABLES, bounds, series
from tests.laws import FALSE_ALARM, assert_integers_fit

KEY, TILES = np.array([1, 2], np.uint64), 4000


@pytest.mark.parametrize(
    "copies",
    [(1, 2, 1), (8, 9, 30), (12, 10**6, 7), (300, 20, 900), (10**12, 40, 10**5), (9, 0, 0)],
)
def test_multinomial_counts(copies):
    counts, total = np.empty((TILES, 3, 64)), sum(copies)
    multinomial_counts(
        0, TILES, KEY, 0, np.array([[0, 3, 0]]), np.array([0, 1]), np.array(copies), counts
    )
    assert (counts.sum(axis=1) == total).all()
    for row, size in enumerate(copies):
        assert_integers_fit_or_equal(counts[:, row].ravel(), stats.binom(total, size / total))


def assert_integers_fit_or_equal(draws, law):
    if law.var() == 0:
        assert (draws == law.mean()).all()
    else:
        assert_integers_fit(draws, law)


def tables_with(rows, columns):
    cells, blocks = np.empty((TILES, 6, 64)), np.array([[0, 2, 5, 0, 3]])
    random_tables(0, TILES, KEY[None], 0, np.arange(2), blocks, np.array([*rows, *columns]), cells)
    return cells.swapaxes(1, 2).reshape(-1, 2, 3)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ((3, 4), (2, 4, 1)),
        ((27, 27), (18, 18, 18)),
        ((950, 50), (200, 500, 300)),
        ((100, 9900), (9000, 900, 100)),
        ((4000, 2000), (5940, 30, 30)),
    ],
)
def test_two_way_tables(rows, columns):
    tables = tables_with(rows, columns)
    assert (tables.sum(axis=2) == rows).all()
    assert (tables.sum(axis=1) == columns).all()
    for column, size in enumerate(columns):
        assert_integers_fit(tables[:, 0, column], stats.hypergeom(sum(rows), size, rows[0]))


def test_vast_tables_are_normal():
    first = tables_with((4 * 10**14, 2 * 10**14), (2 * 10**14,) * 3)[:, 0, 1]
    law = stats.norm(4e14 / 3, math.sqrt(4e14 * 2 / 27))
    assert stats.kstest(first, law.cdf).pvalue > FALSE_ALARM


@numba.njit
def bounds_at(step, cells):
    a, b = simd.splat(cells[0], TABLES), simd.splat(cells[1], TABLES)
    c, d = simd.splat(cells[2], TABLES), simd.splat(cells[3], TABLES)
    below, above = bounds(simd.splat(step, TABLES), series(simd.splat(1.0, TABLES), (a, d), (b, c)))
    return simd.lane_of(below, 0), simd.lane_of(above, 0)


@pytest.mark.parametrize(
    "cells", [(8, 8, 8, 8), (8, 900, 9, 1000), (500, 11, 4000, 88), (300, 200, 600, 400)]
)
def test_the_bounds_hold_for_every_count(cells):
    a, b, c, d = cells
    steps = np.arange(-min(a, d), min(b, c) + 1)
    law = stats.hypergeom(sum(cells), a + b, a + c)
    exact = law.logpmf(a + steps) - law.logpmf(a)
    below, above = np.transpose([bounds_at(1.0 * step, np.array(cells, float)) for step in steps])
    assert (below <= exact + 1e-10).all()
    assert (exact <= above + 1e-10).all()
    assert np.average(np.exp(above) - np.exp(below), weights=np.exp(exact)) < 0.1
