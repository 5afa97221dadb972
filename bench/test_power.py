"""Power from 10,000 studies, with 999 resamples in each test."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import Share

STUDIES, SHARE = 10_000, 1000
NORMAL, COUNTS = (qx.Normal(1, 2), qx.Normal(0, 2)), (qx.Poisson(4), qx.Poisson(3))


def welch(x, y, axis):
    variances = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return (x.mean(axis) - y.mean(axis)) / np.sqrt(variances)


def difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def scipy_power(model, statistic, sizes, kind):
    """At its best batches. SciPy gives all the studies of a batch the same arrangements."""
    rng = np.random.default_rng(1)

    def test(x, y, axis):
        options = {"n_resamples": 999, "vectorized": True, "batch": 10, "permutation_type": kind}
        return stats.permutation_test((x, y), statistic, axis=axis, rng=rng, **options)

    rvs = (lambda size: rng.normal(1, 2, size), lambda size: rng.normal(0, 2, size))
    if model is COUNTS:
        rvs = (lambda size: 1.0 * rng.poisson(4, size), lambda size: 1.0 * rng.poisson(3, size))
    options = {"significance": 0.0501, "vectorized": True, "batch": SHARE}
    return stats.power(test, rvs, sizes, n_resamples=SHARE, **options).power


def race_power(race, model, name, statistic, sizes, kind, floor):
    def ours():
        options = {"size": sizes, "permutation_type": kind, "n_simulations": STUDIES}
        return qx.power(model, name, rng=1, **options).summary()

    def agree(table, theirs):
        assert abs(table.power.iloc[0] - theirs) < 4 * np.sqrt(0.25 / SHARE + 0.25 / STUDIES)

    rival = Share(SHARE / STUDIES, lambda: scipy_power(model, statistic, sizes, kind))
    race(ours, {"scipy.stats.power": rival}, agree=agree, floor=floor)


def test_power_of_the_t(race):
    race_power(race, NORMAL, "t", welch, (30, 30), "independent", floor=100)


OTHERS = {
    "unequal": (NORMAL, "t", welch, (17, 52), "independent"),
    "counts": (COUNTS, "mean", difference, (45, 45), "independent"),
    "pairs": (NORMAL, "mean", difference, (37, 37), "samples"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_power_of_other_designs(race, name):
    race_power(race, *OTHERS[name], floor=30)
