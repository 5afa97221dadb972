"""Permutation tests beside their rivals."""

import random

import numba
import numpy as np
import perm_test
import pytest
from mne.stats import permutation_t_test
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from bench.timing import shortened
from tests.laws import Z

RNG = np.random.default_rng(0)
B = 9999


@numba.njit(parallel=True)
def numba_differences(pooled, first, count):
    differences = np.empty(count)
    for r in numba.prange(count):
        shuffled = np.random.permutation(pooled)  # noqa: NPY002
        differences[r] = shuffled[:first].mean() - shuffled[first:].mean()
    return differences


@numba.njit(parallel=True)
def partial_shuffle_sums(pooled, first, count):
    """The loop of an expert: it shuffles only the first group's places, and copies nothing."""
    sums, threads = np.empty(count), numba.get_num_threads()
    for thread in numba.prange(threads):
        values = pooled.copy()
        for r in range(thread, count, threads):
            total = 0.0
            for i in range(first):
                j = np.uint64(i + np.random.random() * (values.size - i))  # noqa: NPY002
                values[i], values[j] = values[j], values[i]
                total += values[i]
            sums[r] = total
    return sums


def from_sums(sums, pooled, first):
    sums = np.asarray(sums)
    return sums / first - (pooled.sum() - sums) / (pooled.size - first)


def scipy_test(data, statistic, count=B, **options):
    batch = max(1, 2**17 // sum(sample.size for sample in data))
    return stats.permutation_test(data, statistic, n_resamples=count, batch=batch, rng=1, **options)


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.mark.parametrize(
    ("n", "count", "floor"), [(30, B, 5), (350, B, 20), (10_007, B, 80), (10**6, 1000, 120)]
)
def test_permutation_mean(race, n, count, floor):
    pooled, first = RNG.normal(size=n), round(0.43 * n)
    x, y, values = pooled[:first], pooled[first:], pooled.tolist()
    error = pooled.std() * np.sqrt(1 / x.size + 1 / y.size)

    def numpy_loop(b):
        sums = [RNG.choice(pooled, first, replace=False, shuffle=False).sum() for _ in range(b)]
        return from_sums(sums, pooled, first)

    def numpy_keys(b):  # the rows with the smallest random keys; ties are all but impossible
        sums, batch = [], max(1, 2**16 // n)
        for done in range(0, b, batch):
            keys = RNG.integers(2**64, size=(min(batch, b - done), n), dtype=np.uint64)
            sums.append((keys < np.partition(keys, first)[:, first, None]) @ pooled)
        return from_sums(np.concatenate(sums), pooled, first)

    def python_loop(b):
        return from_sums([sum(random.sample(values, first)) for _ in range(b)], pooled, first)

    def rust(b):  # it returns t statistics
        return error * np.array(perm_test.test(b, values[:first], values[first:])[1])

    rivals = {
        "perm-test-rust": shortened(rust, count, 2e-9 * n),
        "Numba loop": shortened(lambda b: numba_differences(pooled, first, b), count, 5e-9 * n),
        "NumPy loop": shortened(numpy_loop, count, 4e-9 * n + 1e-5),
        "NumPy, by keys": shortened(numpy_keys, count, 6e-9 * n),
        "SciPy": shortened(lambda b: scipy_test((x, y), mean_difference, b), count, 2e-8 * n),
        "Python loop": shortened(python_loop, count, 2e-7 * n),
    }
    if n > 10**5:
        del rivals["SciPy"]  # it first takes seconds to count the arrangements
    race(
        lambda: qx.permutation_test((x, y), "mean", n_resamples=count, rng=1),
        rivals,
        agree=same_law,
        floor=floor,
    )


@pytest.mark.parametrize(("n", "count"), [(10_007, B), (10**6, 1000)])
def test_permutation_mean_beside_a_tuned_loop(race, n, count):
    pooled, first = RNG.normal(size=n), round(0.43 * n)

    def loop(b):
        return from_sums(partial_shuffle_sums(pooled, first, b), pooled, first)

    race(
        lambda: qx.permutation_test(np.split(pooled, [first]), "mean", n_resamples=count, rng=1),
        {"Numba, partial shuffles": shortened(loop, count, 2e-9 * n)},
        agree=same_law,
    )


def test_permutation_paired(race):
    x, y = RNG.normal(size=(2, 10_000))
    d = x - y

    def unpacked():
        batches = (RNG.integers(256, size=(16, d.size // 8), dtype=np.uint8) for _ in range(625))
        return (
            2 * np.concatenate([np.unpackbits(bits, axis=1) @ d for bits in batches]) - d.sum()
        ) / d.size

    race(
        lambda: qx.permutation_test((x, y), "mean", paired=True, rng=1),
        {"NumPy": unpacked},
        agree=same_law,
        floor=10,
    )


def test_permutation_pearson(race):
    x, y = (stats.zscore(v) / np.sqrt(1000) for v in RNG.normal(size=(2, 1000)))
    rivals = {"SciPy": lambda: scipy_test((x,), lambda x, axis: x @ y, permutation_type="pairings")}
    race(lambda: qx.permutation_test((x, y), "pearson", rng=1), rivals, agree=same_law, floor=15)


def test_permutation_f(race):
    groups = tuple(RNG.normal(size=(5, 200)))
    total = np.var(groups) * 1000

    def f(*groups, axis):
        between = 1000 * np.var([group.mean(axis) for group in groups], axis=0)
        return between / 4 / ((total - between) / 995)

    rivals = {"SciPy": lambda: scipy_test(groups, f)}
    race(lambda: qx.permutation_test(groups, "f", rng=1), rivals, agree=same_law, floor=15)


@numba.njit
def spread_difference(x, y):
    return np.abs(x - x.mean()).mean() - np.abs(y - y.mean()).mean()


def vectorised_spread_difference(x, y, axis):
    first, second = (np.abs(v - v.mean(axis, keepdims=True)).mean(axis) for v in (x, y))
    return first - second


@pytest.mark.parametrize(
    ("ours", "theirs", "floor"),
    [
        pytest.param("rank_sum", lambda x, y, axis: x.sum(axis), 15, id="rank sum"),
        pytest.param(
            "median", lambda x, y, axis: np.median(x, axis) - np.median(y, axis), 15, id="median"
        ),
        pytest.param(spread_difference, vectorised_spread_difference, 4, id="njit"),
    ],
)
def test_permutation_statistic(race, ours, theirs, floor):
    pooled = RNG.normal(size=1000)
    data = tuple(np.split(pooled, [430]))
    ranked = tuple(np.split(stats.rankdata(pooled), [430])) if ours == "rank_sum" else data
    rivals = {"SciPy": lambda: scipy_test(ranked, theirs)}
    race(lambda: qx.permutation_test(data, ours, rng=1), rivals, agree=same_law, floor=floor)


def test_permutation_max_t(race):
    table = RNG.normal(size=(40, 10_000)) + (np.arange(10_000) < 20) * 0.8

    def agree(ours, theirs):
        # MNE's is the single-step adjustment, which hardly differs with so few true effects.
        np.testing.assert_allclose(ours.statistic, theirs[0])
        np.testing.assert_allclose(
            ours.adjusted_pvalue[:20], theirs[1][:20], atol=Z / np.sqrt(2 * B)
        )

    race(
        lambda: qx.permutation_test((table,), "t", paired=True, two_sided="absolute", rng=1),
        {"MNE": lambda: permutation_t_test(table, B + 1, seed=1, verbose=False)},
        agree=agree,
        floor=2,
    )


@pytest.mark.parametrize(
    ("n", "strata", "decimals"),
    [(100, 1, 1), (100, 1, 2), (30, 3, 2)],
    ids=["100 by 100", "100 by 100, finer", "three strata"],
)
def test_permutation_exact(benchmark, n, strata, decimals):
    """Values of spread 15, which should be exact within a second."""
    data, labels = tuple(RNG.normal(100, 15, (2, n)).round(decimals)), np.arange(n) % strata
    exact = benchmark(qx.permutation_test, data, "mean", strata=labels, n_resamples=np.inf)
    sampled = qx.permutation_test(data, "mean", strata=labels, n_resamples=10**6, rng=1)
    assert exact.pvalue == pytest.approx(sampled.pvalue, abs=Z / 1000)
