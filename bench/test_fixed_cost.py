"""Small calls, whose time is mostly Python's, and intervals for many rows of replicates.

The fixed cost is to be a third of version 0.1's. SciPy is the yardstick: each case has the ratio
to it that 0.1 had on AMD Zen 5 with Python 3.11, and its floor is thrice that.
"""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from bench.test_bootstrap import with_foostrap
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.runner import Runner

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=30)

# As in a simulation: repeating one seed could save a little.
every_seeding = pytest.mark.parametrize(
    "seeds", [itertools.count(), itertools.repeat(None)], ids=["new seeds", "no seed"]
)


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def welch(x, y, axis):
    variance = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return mean_difference(x, y, axis) / np.sqrt(variance)


def pearson(x, y, axis):
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


TESTS = {
    "mean": ((X[:15], X[15:]), mean_difference, "independent", 1.33),
    "t": ((X[:15], X[18:]), welch, "independent", 0.97),
    "pearson": ((X[:15], X[15:]), pearson, "pairings", 0.63),
}
MU, SIGMA, P = np.linspace(1, 3, 20), np.linspace(0.5, 2, 50), np.linspace(0.01, 0.99, 1000)
ROWS, COUNTS = X[:14], X[:14].round()
GRIDS = {
    "normal": (
        lambda: qx.Likelihood(qx.Normal, ROWS).grid(mu=MU, sigma=SIGMA),
        lambda: stats.norm.logpdf(ROWS, MU[:, None, None], SIGMA[:, None]),
        0.83,
    ),
    "student_t": (
        lambda: qx.Likelihood(qx.StudentT, ROWS, df=4).grid(mu=MU, sigma=SIGMA),
        lambda: stats.t.logpdf(ROWS, 4, MU[:, None, None], SIGMA[:, None]),
        2.59,
    ),
    "poisson": (
        lambda: qx.Likelihood(qx.Poisson, COUNTS).grid(rate=P),
        lambda: stats.poisson.logpmf(COUNTS, P[:, None]),
        1.54,
    ),
    "binomial": (
        lambda: qx.Likelihood(qx.Binomial, COUNTS, n=20).grid(p=P),
        lambda: stats.binom.logpmf(COUNTS, 20, P[:, None]),
        2.68,
    ),
}


def test_a_mean_of_30(race):
    rivals = {"foostrap": with_foostrap(X), "foostrap, serial": with_foostrap(X, parallel=False)}
    seeds = itertools.count()
    race(lambda: qx.bootstrap(X, "mean", rng=next(seeds)), rivals, agree=same_law, floor=3.5)


@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
@every_seeding
def test_fixed_cost_of_a_bootstrap(race, seeds):
    race(
        lambda: qx.bootstrap(X, "mean", n_resamples=99, rng=next(seeds)),
        {"SciPy": lambda: stats.bootstrap((X,), np.mean, n_resamples=99, rng=1)},
        agree=same_law,
        floor=3 * 1.50,
    )


@every_seeding
@pytest.mark.parametrize("name", TESTS)
def test_fixed_cost_of_a_test(race, name, seeds):
    data, twin, kind, before = TESTS[name]
    options = {"permutation_type": kind, "n_resamples": 99}
    race(
        lambda: qx.permutation_test(data, name, rng=next(seeds), **options),
        {"SciPy": lambda: stats.permutation_test(data, twin, rng=1, **options)},
        agree=same_law,
        floor=3 * before,
    )


@pytest.mark.parametrize("name", GRIDS)
def test_fixed_cost_of_a_grid(race, name):
    ours, terms, before = GRIDS[name]
    race(
        ours,
        {"SciPy": lambda: terms().sum(axis=-1)},
        agree=lambda grid, sums: assert_allclose(grid.loglik, sums, 1e-10),
        floor=3 * before,
    )


def test_intervals_for_2000_rows(race):
    replicates = RNG.gamma(9, size=(2000, 999))
    estimate = np.full(2000, 9.0)

    def ours():
        known = {"label": "mean", "refinements": Refinements(), "runner": Runner()}
        result = qx.BootstrapResult.from_replicates(estimate, replicates, **known)
        return result.standard_error, *result.confidence_interval

    def by_sorting():
        ends = np.quantile(np.sort(replicates), [0.025, 0.975], axis=1, overwrite_input=True)
        return replicates.std(axis=1, ddof=1), *ends

    race(ours, {"NumPy": by_sorting}, agree=assert_allclose)
