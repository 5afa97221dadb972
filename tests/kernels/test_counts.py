"""Tiles of bootstrap counts are multinomial, down to their rare values."""

import numpy as np
import pytest
from scipy import stats

from quincunx.kernels.bootstrap.counts import LEAST_POISSON_ROWS, MOST_ROWS, count_sums, pair_adder
from quincunx.kernels.statistics.weighted_sums import TILE
from tests.laws import assert_counts_fit


def draw(n, tiles, features=None):
    """Counts as (tiles, rows, lanes), and the sums of the features under them."""
    features = np.empty((0, 0)) if features is None else features
    sums, counts = np.zeros((1, len(features), tiles * TILE)), np.empty((tiles, n, TILE), np.uint8)
    layout = np.array([[0, n, 0]]), np.array([0, 1]), np.empty((0, 0, TILE))
    key, adder = np.array([1, 2], np.uint64), pair_adder(len(features))
    count_sums(0, tiles, key, 0, *layout, adder, features, sums, counts)
    return counts, sums[0]


@pytest.mark.parametrize("n", [LEAST_POISSON_ROWS - 1, LEAST_POISSON_ROWS, 385, MOST_ROWS])
def test_each_count_is_binomial(n):
    # Enough to expect counts of 9, and to see a draw removed from a row that is picked uniformly.
    counts = draw(n, 500_000 // n)[0]
    assert (counts.sum(axis=1, dtype=np.int32) == n).all()
    found = np.bincount(counts.ravel())
    assert found.size > 9
    assert_counts_fit(found, stats.binom.pmf(np.arange(found.size), n, 1 / n))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 6, 7, 15, 16, 30, 31])
def test_few_rows_have_every_draw_counted(n):
    assert (draw(n, 200)[0].sum(axis=1) == n).all()


def test_two_rows_are_trinomial():
    counts = draw(64, 2000)[0].astype(int)
    first, second = np.divmod(np.arange(16 * 16), 16)
    chances = stats.binom.pmf(first, 64, 1 / 64) * stats.binom.pmf(second, 64 - first, 1 / 63)
    pairs = 16 * counts[:, ::2] + counts[:, 1::2]
    assert_counts_fit(np.bincount(pairs.ravel(), minlength=chances.size), chances)


@pytest.mark.parametrize("n", [29, 100, 1000])
def test_every_row_is_drawn_as_often(n):
    assert_counts_fit(draw(n, 200_000 // n)[0].sum(axis=(0, 2)), np.ones(n))


def test_sums_are_those_under_the_counts():
    features = np.random.default_rng(0).normal(size=(3, 500))
    counts, sums = draw(500, 3, features)
    np.testing.assert_allclose(sums, np.hstack(features @ counts), atol=1e-11)
