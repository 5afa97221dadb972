"""The survival curve with no family assumed, against its definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

from quincunx.fitting.checking.turnbull import survival_curve

INF = np.inf


def heights(lower, upper, x):
    return np.interp(
        x, *survival_curve(np.array(lower, float), np.array(upper, float), np.ones(len(lower)))
    )


def test_right_censoring_gives_the_product_limit():
    """A row censored at the time of a death is still at risk of it."""
    time, alive = np.array([1, 2, 2, 2, 4, 5, 7]), np.array([0, 0, 0, 1, 1, 0, 1])
    found = heights(time, np.where(alive, INF, time), [0.5, 1.5, 3, 4.5, 6])
    assert_allclose(found, [1, 6 / 7, 4 / 7, 4 / 7, 2 / 7])


def test_left_censoring_mirrors_right_censoring():
    rng = np.random.default_rng(1)
    x, limit = rng.random((2, 60))
    lower, upper = np.where(x < limit, -INF, x), np.maximum(x, limit)
    between = np.sort(upper)[1:] - 1e-9
    assert_allclose(
        heights(lower, upper, between), 1 - heights(-upper, -lower, -between), atol=1e-4
    )


@pytest.mark.parametrize("n", [10, 3000])
def test_one_inspection_of_each_row_gives_isotonic_regression(n):
    life, seen = np.random.default_rng(n).random((2, n))
    dead = life < (seen := np.sort(seen))
    found = heights(np.where(dead, -INF, seen), np.where(dead, seen, INF), seen)
    assert_allclose(found, 1 - isotonic_regression(dead).x, atol=1e-3)


def test_overlapping_intervals_give_the_limit_of_self_consistency():
    rng = np.random.default_rng(1)
    lower = rng.integers(0, 8, 80)
    upper = lower + rng.choice([1, 2, 4, INF], 80)
    ends = np.arange(1, 13)
    holds, masses = (lower[:, None] < ends) & (ends <= upper[:, None]), np.full(12, 1 / 12)
    for _ in range(5000):
        masses *= (holds / (holds @ masses)[:, None]).mean(axis=0)
    assert_allclose(heights(lower, upper, ends[:7]), 1 - masses.cumsum()[:7], atol=1e-3)
