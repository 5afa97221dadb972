"""Power from 10,000 studies of 30 against 30, with 999 resamples in each test."""

import numpy as np
from scipy import stats

import quincunx as qx
from bench.timing import Share

STUDIES, SIZE, SHARE = 10_000, 30, 1000


def welch(x, y, axis):
    spread = np.sqrt((x.var(axis, ddof=1) + y.var(axis, ddof=1)) / SIZE)
    return (x.mean(axis) - y.mean(axis)) / spread


def scipy_power(count):
    """At its best batches. SciPy gives all the studies of a batch the same arrangements."""
    rng = np.random.default_rng(1)

    def test(x, y, axis):
        options = {"n_resamples": 999, "vectorized": True, "batch": 10}
        return stats.permutation_test((x, y), welch, axis=axis, rng=rng, **options)

    rvs = (lambda size: rng.normal(1, 2, size), lambda size: rng.normal(0, 2, size))
    options = {"significance": 0.0501, "vectorized": True, "batch": SHARE}
    return stats.power(test, rvs, (SIZE, SIZE), n_resamples=count, **options).power


def test_power_of_the_t(race):
    def ours():
        model = qx.Normal(1, 2), qx.Normal(0, 2)
        return qx.power(model, "t", size=SIZE, n_simulations=STUDIES, rng=1).summary()

    def agree(table, theirs):
        assert abs(table.power[SIZE] - theirs) < 4 * np.sqrt(0.25 / SHARE + 0.25 / STUDIES)

    rival = Share(SHARE / STUDIES, lambda: scipy_power(SHARE))
    race(ours, {"scipy.stats.power": rival}, agree=agree, floor=100)
