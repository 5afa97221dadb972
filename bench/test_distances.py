"""PERMANOVA and the Mantel test beside scikit-bio's engines, which get a checked matrix."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import quincunx as qx
from bench.timing import shortened

skbio = pytest.importorskip("skbio.stats.distance")
COUNT = 999


def distances(n, seed):
    return squareform(pdist(np.random.default_rng(seed).normal(size=(n, 5))))


def engines(benchmark):
    """Its Numba engine takes seconds to compile, which only a timed run repays."""
    return ["cython"] if benchmark.disabled else ["cython", "numba"]


def same_test(ours, theirs):
    statistic, pvalue, count = theirs
    assert ours.statistic == pytest.approx(statistic)
    assert abs(ours.pvalue - pvalue) < 5 * np.sqrt(0.25 / count + 0.25 / COUNT)


@pytest.mark.parametrize(
    ("n", "groups", "floor"),
    [
        (100, 4, 4),
        (2000, 4, 2.5),
        (24, 2, None),
        (500, 2, None),
        (700, 30, None),
        (1200, 300, None),
    ],
)
def test_permanova(race, benchmark, n, groups, floor):
    matrix, labels = distances(n, 0), np.random.default_rng(1).permutation(n) % groups
    theirs = skbio.DistanceMatrix(matrix)

    def rival(engine):
        def call(count):
            found = skbio.permanova(theirs, labels, permutations=count, seed=1, engine=engine)
            return found["test statistic"], found["p-value"], count

        return shortened(call, COUNT, 1e-9 * n * n * (engine == "cython") + 1e-5)

    race(
        lambda: qx.permanova(matrix, labels, n_resamples=COUNT, rng=1),
        {f"scikit-bio, {engine}": rival(engine) for engine in engines(benchmark)},
        agree=same_test,
        floor=floor,
    )


@pytest.mark.parametrize(
    ("n", "name", "floor"),
    [(2000, "pearson", 3), (30, "pearson", None), (300, "pearson", None), (700, "spearman", None)],
)
def test_mantel(race, benchmark, n, name, floor):
    a, b = distances(n, 0), distances(n, 1)
    theirs, count = [skbio.DistanceMatrix(m) for m in (a, b)], 99 if benchmark.disabled else COUNT

    def rival(engine):
        options = {"alternative": "greater", "seed": 1, "engine": engine}
        return lambda: (*skbio.mantel(*theirs, name, count, **options)[:2], count)

    race(
        lambda: qx.mantel(a, b, name, n_resamples=COUNT, rng=1),
        {f"scikit-bio, {engine}": rival(engine) for engine in engines(benchmark)},
        agree=same_test,
        floor=floor,
    )
