"""Small bootstraps, whose time is mostly Python's, and intervals for many rows of replicates."""

import itertools

import numpy as np
import pytest
from foostrap import foostrap
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.runner import Runner

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=30)


def with_new_seeds(count):
    """As in a simulation. Repeating one seed would save a little."""
    seeds = itertools.count()
    return lambda: qx.bootstrap(X, "mean", n_resamples=count, rng=next(seeds))


def test_a_mean_of_30(race):
    rivals = {
        "foostrap": lambda: foostrap(X, boot_samples=9999, random_state=1),
        "foostrap, serial": lambda: foostrap(X, boot_samples=9999, random_state=1, parallel=False),
    }
    race(with_new_seeds(9999), rivals, agree=same_law, floor=3.5)


@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
def test_the_fixed_cost(race):
    """SciPy is the yardstick. Version 0.1 was 1.55 times as fast, and the floor is thrice that."""
    rivals = {"SciPy": lambda: stats.bootstrap((X,), np.mean, n_resamples=99, rng=1)}
    race(lambda: qx.bootstrap(X, "mean", n_resamples=99), rivals, agree=same_law, floor=4.65)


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

    race(ours, {"NumPy": by_sorting}, agree=np.testing.assert_allclose)
