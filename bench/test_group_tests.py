"""Permutation tests of many groups, with their summary, beside a NumPy loop over them.

The loop is given its groups already split, shuffles each into one matrix, and ignores rounding in
ties. Where a statistic rises with one sum, that is all that it computes.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import best_time, shortened

RNG = np.random.default_rng(0)
B = 999
SIZES = {
    "small": RNG.integers(10, 51, 2000),
    "unequal": np.minimum(10 + RNG.pareto(0.8, 400) * 5, 10_000).astype(int),
}

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")


def shuffles(rng, values):
    """The data in row 0, and a shuffle of them in each of the others."""
    rows = np.tile(values, (B + 1, 1))
    rng.permuted(rows[1:], axis=1, out=rows[1:])
    return rows


def first_sum(rng, x, y):
    return shuffles(rng, np.concatenate([x, y]))[:, : x.size].sum(axis=1)


def rank_sum(rng, x, y):
    ranks = stats.rankdata(np.concatenate([x, y]))
    return first_sum(rng, ranks[: x.size], ranks[x.size :])


def products(rng, x, y):
    return shuffles(rng, x) @ y


def between(function):
    def scores(rng, x, y):
        rows = shuffles(rng, np.concatenate([x, y]))
        return function(rows[:, : x.size], rows[:, x.size :], axis=1)

    return scores


def welch(x, y, axis):
    error = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return (x.mean(axis) - y.mean(axis)) / np.sqrt(error)


def median_gap(x, y, axis):
    x, y = np.sort(x, axis), np.sort(y, axis)  # quicker than np.median on short rows
    middles = [v[:, (v.shape[1] - 1) // 2] + v[:, v.shape[1] // 2] for v in (x, y)]
    return middles[0] - middles[1]


def variance_ratio(x, y, axis=-1):
    return x.var(axis=axis) / y.var(axis=axis)


def numpy_loop(groups, scores_of):
    rng, pvalues = np.random.default_rng(1), []
    for x, y in groups:
        scores = scores_of(rng, x, y)
        tails = np.count_nonzero(scores <= scores[0]), np.count_nonzero(scores >= scores[0])
        pvalues.append(min(1, 2 * min(tails) / (B + 1)))
    return np.array(pvalues)


JOBS = {
    "mean": ("mean", first_sum),
    "t": ("t", between(welch)),
    "rank_sum": ("rank_sum", rank_sum),
    "pearson": ("pearson", products),
    "median": ("median", between(median_gap)),
    "traced": (variance_ratio, between(variance_ratio)),
}


@pytest.mark.parametrize(
    ("job", "sizes"), [*((job, "small") for job in JOBS), ("t", "unequal"), ("pearson", "unequal")]
)
def test_tests_of_groups(race, job, sizes):
    (statistic, scores_of), counts = JOBS[job], SIZES[sizes]
    site = np.repeat(np.arange(counts.size), counts)
    table = pd.DataFrame({"site": site, **{c: RNG.gamma(4, size=site.size) for c in "xy"}})
    table["arm"] = np.arange(site.size) % 2
    parts = zip(*(np.split(table[c].to_numpy(), counts.cumsum()[:-1]) for c in ("x", "y", "arm")))
    if job == "pearson":
        options, groups = {"columns": ["x", "y"]}, [(x, y) for x, y, _ in parts]
    else:
        options = {"columns": "x", "group": "arm", "order": [0, 1]}
        groups = [(x[arm == 0], x[arm == 1]) for x, _, arm in parts]

    def agree(summary, pvalues):
        gaps = summary.pvalue.to_numpy()[: pvalues.size] - pvalues
        assert np.sqrt(np.mean(gaps**2)) < 2 * np.sqrt(2 * 0.25 / B)  # the error at p = 1

    def loop(count):
        return numpy_loop(groups[:count], scores_of)

    options |= {"by": "site", "n_resamples": B, "rng": 1}
    race(
        lambda: qx.permutation_test(table, statistic, **options).summary(),
        {"NumPy loop": shortened(loop, counts.size, 1e-9 if sizes == "unequal" else 1e-3)},
        agree=agree,
        floor=12,
    )


@pytest.mark.parametrize(("statistic", "rows"), [("mean", 15), ("t", 12), ("pearson", 15)])
def test_fixed_cost(figures, statistic, rows):
    data = RNG.normal(size=15), RNG.normal(size=rows)

    def call():
        return qx.permutation_test(data, statistic, n_resamples=99, rng=1)

    assert call().n_resamples == 99
    figures[f"a test of the {statistic} on 99 resamples"] = f"{1e6 * best_time(call):.0f} µs"
