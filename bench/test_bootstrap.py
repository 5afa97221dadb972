"""The bootstrap beside its rivals. Rivals make their cheapest interval, or none."""

import random

import numba
import numpy as np
import pytest
from arch import bootstrap as arch
from foostrap import foostrap
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from bench.timing import best_time, shortened
from tests.naive import as_written

RNG = np.random.default_rng(0)
B = 9999


@numba.njit(parallel=True)
def numba_means(x, count):
    means = np.empty(count)
    for r in numba.prange(count):
        total = 0.0
        for _ in range(x.size):
            total += x[np.random.randint(0, x.size)]  # noqa: NPY002
        means[r] = total / x.size
    return means


def python_means(values, count):
    return [sum(random.choices(values, k=len(values))) / len(values) for _ in range(count)]


def with_foostrap(data, count=B, **options):
    return lambda: foostrap(
        data, boot_samples=count, ci_method="percentile", random_state=1, **options
    )


def scipy_bootstrap(data, statistic, count, **options):
    batch = max(1, 2**17 // data[0].size)  # blocks that fit in cache are SciPy's fastest
    return stats.bootstrap(data, statistic, n_resamples=count, batch=batch, rng=1, **options)


@pytest.mark.parametrize(
    ("n", "count", "floor"), [(30, B, 3.5), (350, B, 8), (10_000, B, 15), (10**6, 1000, 22)]
)
def test_bootstrap_mean(race, n, count, floor):
    x = RNG.gamma(2, size=n)
    values = x.tolist()
    rivals = {
        "foostrap": with_foostrap(x, count),
        "Numba loop": shortened(lambda b: numba_means(x, b), count, 5e-9 * n),
        "SciPy": shortened(
            lambda b: scipy_bootstrap((x,), np.mean, b, method="basic"), count, 5e-9 * n
        ),
        "Python loop": shortened(lambda b: python_means(values, b), count, 1e-7 * n),
    }
    race(
        lambda: qx.bootstrap(x, "mean", n_resamples=count, rng=1),
        rivals,
        agree=same_law,
        floor=floor,
    )


@pytest.mark.parametrize("q", [0.5, 0.9])
def test_bootstrap_quantile(race, q):
    x = RNG.gamma(2, size=10_001)
    rivals = {"foostrap": with_foostrap(x, statistic="quantile", q=q)}
    race(lambda: qx.bootstrap(x, qx.quantile(q), rng=1), rivals, agree=same_law, floor=200)


def test_bootstrap_pearson(race):
    pairs = RNG.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 10_000)
    rivals = {"foostrap": with_foostrap(pairs, statistic="pearson")}
    race(lambda: qx.bootstrap(tuple(pairs.T), "pearson", rng=1), rivals, agree=same_law, floor=3)


@numba.njit
def mean_absolute_deviation(x):
    return np.abs(x - x.mean()).mean()


def vectorised_deviation(x, axis):
    return np.abs(x - x.mean(axis, keepdims=True)).mean(axis)


@pytest.mark.parametrize(
    ("ours", "theirs", "floor"),
    [
        pytest.param(mean_absolute_deviation, vectorised_deviation, 4, id="njit"),
        pytest.param(*[as_written(lambda x, axis: x.mean(axis))] * 2, 2, id="cheap with axis"),
        pytest.param(*[as_written(lambda x: x.mean())] * 2, 2, id="cheap"),
        pytest.param(*[vectorised_deviation] * 2, 1, id="with temporaries"),
        pytest.param(*[as_written(stats.iqr)] * 2, 1, id="costly"),
    ],
)
def test_bootstrap_function(race, ours, theirs, floor):
    x = RNG.gamma(2, size=1000)
    rivals = {"SciPy": lambda: scipy_bootstrap((x,), theirs, B)}
    race(lambda: qx.bootstrap(x, ours, rng=1), rivals, agree=same_law, floor=floor)


@pytest.mark.parametrize("levels", [2, 5])
def test_bootstrap_tied_time_per_replicate(benchmark, figures, levels):
    """The cost of further replicates, which should not depend on n."""
    for n in (10**5, 10**7):
        x = RNG.integers(levels, size=n)

        def run(count, x=x):
            return qx.bootstrap(x, "mean", n_resamples=count, rng=1)

        assert run(B).standard_error == pytest.approx(stats.sem(x), rel=0.05)
        if not benchmark.disabled:
            short, long = best_time(lambda: run(B)), best_time(lambda: run(B + 10**6))
            figures[f"{levels} levels, n = {n:,}"] = (
                f"{1e3 * short:.1f} ms, then {1e3 * (long - short):.0f} ns a replicate"
            )
    benchmark.pedantic(run, (B,))


N = 5000
SERIES = np.convolve(RNG.normal(size=N + 4), np.ones(5), "valid")
LABELS = RNG.integers(250, size=N)


def draws(bound, *shape):
    return RNG.integers(bound, size=shape, dtype=np.uint16)  # the quickest type for these bounds


def numpy_stratified(count):
    parts = [SERIES[s == LABELS % 10] for s in range(10)]
    return sum(part.take(draws(part.size, count, part.size)).sum(1) for part in parts) / N


def numpy_clustered(count):
    sums, sizes = np.bincount(LABELS, SERIES), np.bincount(LABELS)
    drawn = draws(sums.size, count, sums.size).astype(np.intp)
    return sums.take(drawn).sum(1) / sizes.take(drawn).sum(1)


def numpy_blocks(count):
    block_sums = np.convolve(np.r_[SERIES, SERIES[:19]], np.ones(20), "valid")
    return block_sums.take(draws(N, count, N // 20)).sum(1) / N


def in_batches(means):
    return lambda: np.concatenate([means(500) for _ in range(20)])


def with_arch(kind):
    return shortened(lambda b: kind(20, SERIES, seed=1).apply(np.mean, b), B, 4e-5)


@pytest.mark.parametrize(
    ("options", "rivals"),
    [
        pytest.param({"strata": LABELS % 10}, {"NumPy": in_batches(numpy_stratified)}, id="strata"),
        pytest.param({"cluster": LABELS}, {"NumPy": in_batches(numpy_clustered)}, id="cluster"),
        pytest.param(
            {"scheme": qx.Blocks(20)},
            {"arch": with_arch(arch.CircularBlockBootstrap), "NumPy": in_batches(numpy_blocks)},
            id="blocks",
        ),
        pytest.param(
            {"scheme": qx.Stationary(20)},
            {"arch": with_arch(arch.StationaryBootstrap)},
            id="stationary",
        ),
    ],
)
def test_bootstrap_design(race, options, rivals):
    race(lambda: qx.bootstrap(SERIES, "mean", rng=1, **options), rivals, agree=same_law, floor=10)
