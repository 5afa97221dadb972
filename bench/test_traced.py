"""Plain functions, which are traced, beside SciPy and beside themselves run as written."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from tests.naive import as_written

RNG = np.random.default_rng(0)
X, Y = RNG.gamma(4, size=(2, 1000))
BATCHES = 16, 64, 256, 1024  # SciPy is raced at the quickest of these


def mean_difference(x, y, axis):
    return np.mean(x, axis=axis) - np.mean(y, axis=axis)


def cohen_d(x, y, axis=-1):
    nx, ny = x.shape[axis], y.shape[axis]
    squares = (nx - 1) * np.var(x, axis=axis, ddof=1) + (ny - 1) * np.var(y, axis=axis, ddof=1)
    return mean_difference(x, y, axis) / np.sqrt(squares / (nx + ny - 2))


def ratio(x, y, axis):
    return np.mean(x, axis=axis) / np.mean(y, axis=axis)


def median_difference(x, y, axis):
    return np.median(x, axis=axis) - np.median(y, axis=axis)


def traced(call, *arguments, **options):
    result = call(*arguments, rng=1, **options)
    assert result.traced
    return result


def at_each_batch(call, function):
    return {f"SciPy, batch {b}": partial(call, (X, Y), function, batch=b, rng=1) for b in BATCHES}


def test_traced_permutation_of_a_mean_difference(race):
    rivals = at_each_batch(stats.permutation_test, mean_difference)
    ours = partial(traced, qx.permutation_test, (X, Y), mean_difference)
    race(ours, rivals, agree=same_law, floor=80)


@pytest.mark.parametrize("function", [cohen_d, ratio])
def test_traced_bootstrap(race, function):
    rivals = at_each_batch(stats.bootstrap, function)
    race(partial(traced, qx.bootstrap, (X, Y), function), rivals, agree=same_law, floor=20)


@pytest.mark.parametrize("function", [mean_difference, cohen_d, median_difference])
@pytest.mark.parametrize("call", [qx.bootstrap, qx.permutation_test])
def test_tracing_of_small_samples(race, call, function):
    data = X[:10].round(1), Y[:10].round(1)
    rivals = {"as written": partial(call, data, as_written(function), rng=1)}
    race(partial(traced, call, data, function), rivals, agree=same_law, floor=1)


@pytest.mark.parametrize("function", [mean_difference, cohen_d, median_difference])
def test_tracing_of_small_simulations(race, function):
    models = qx.Normal(0, 1), qx.Normal(1, 2)
    rivals = {"as written": partial(qx.simulate, models, as_written(function), size=10, rng=1)}
    race(partial(traced, qx.simulate, models, function, size=10), rivals, agree=same_law, floor=1)
