"""Permutation tests of many groups, with their summary, beside a NumPy loop over them.

The loop is given its groups already split, shuffles each into one matrix, and ignores rounding in
ties. Where a statistic rises with one sum, that is all that it computes.
"""

import functools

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
SIZES["even"] = SIZES["small"] // 2 * 2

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


def spearman_gap(rng, x, y, arm):
    rows, first = shuffles(rng, np.arange(x.size)), np.count_nonzero(arm == 0)
    x, y = (values[np.argsort(arm, kind="stable")][rows] for values in (x, y))

    def of(x, y):  # the data have no ties, so the ranks of y in the order of x suffice
        n, ranks = x.shape[1], np.take_along_axis(y, x.argsort(), 1).argsort()
        return 1 - 6 * np.square(ranks - np.arange(n)).sum(axis=1) / (n**3 - n)

    return (of(x[:, :first], y[:, :first]) - of(x[:, first:], y[:, first:])).round(9)


def swaps(rng, size):
    swapped = rng.integers(2, size=(B + 1, size), dtype=bool)
    swapped[0] = False
    return swapped


def accuracy_gap(rng, truth, first, second):
    gains = 1.0 * (second == truth) - (first == truth)
    return swaps(rng, np.count_nonzero(gains)) @ gains[gains != 0]


def f1_gap(rng, truth, first, second):
    terms = [1.0 * np.column_stack([2 * p * truth, p + truth]) for p in (first, second)]
    gains = swaps(rng, np.count_nonzero(first != second)) @ (terms[1] - terms[0])[first != second]
    first, second = terms[0].sum(axis=0) + gains, terms[1].sum(axis=0) - gains
    return (first[:, 0] / first[:, 1] - second[:, 0] / second[:, 1]).round(9)


def auc_gap(rng, truth, first, second):
    ranks, swapped = stats.rankdata([first, second], axis=1), swaps(rng, truth.size)
    rivals = np.where(swapped, *ranks[::-1]), np.where(swapped, *ranks)
    return np.subtract(*(stats.rankdata(scores, axis=1) @ truth for scores in rivals))


def chi_square(rng, first, second):
    (_, first), (_, second) = (np.unique(v, return_inverse=True) for v in (first, second))
    weights = 1 / np.outer(np.bincount(first), np.bincount(second)).ravel()
    cells = shuffles(rng, second) + (first * (second.max() + 1))
    cells += weights.size * np.arange(B + 1)[:, None]
    counts = np.bincount(cells.ravel(), minlength=(B + 1) * weights.size).reshape(B + 1, -1)
    return (np.square(counts) @ weights).round(9)


def hits(rng, truth, predicted):
    return np.count_nonzero(shuffles(rng, predicted) == truth, axis=1)


def mean_distance(rng, x, y):
    return abs(shuffles(rng, x) - y).mean(axis=1)


def cluster_products(rng, x, y):
    rows = shuffles(rng, np.arange(x.size // 2))
    return x.reshape(-1, 2)[rows].reshape(B + 1, -1) @ y


def about_medians(x, y):
    return np.mean(x * y) - np.median(x) * np.median(y)


def effect(x, arm):
    return x[arm == 0].mean() - x[arm == 1].mean()


def of_arms(scores_of):
    def split(x, arm, counts=None):
        x, arm = (v if counts is None else np.repeat(v, counts) for v in (x, arm))
        return x[arm == 0], x[arm == 1]

    return scores_of, split


def numpy_loop(groups, scores_of, is_upper):
    rng, pvalues = np.random.default_rng(1), []
    for samples in groups:
        scores = scores_of(rng, *samples)
        tails = np.count_nonzero(scores <= scores[0]), np.count_nonzero(scores >= scores[0])
        pvalues.append(min(1, (tails[1] if is_upper else 2 * min(tails)) / (B + 1)))
    return np.array(pvalues)


@functools.cache
def table_of(sizes):
    rng, site = np.random.default_rng(2), np.repeat(np.arange(SIZES[sizes].size), SIZES[sizes])
    table = pd.DataFrame({"site": site, **{c: rng.gamma(4, size=site.size) for c in "xy"}})
    for name, classes in {"a": 2, "b": 2, "c": 6, "d": 6, "n": 3}.items():
        table[name] = rng.integers(classes, size=site.size)
    arm, pair = table.index % 2, table.index // 2
    return table.assign(arm=arm, pair=pair, n=table.n + 1, far=(table.x + 1e6).round(3))


ARMS, REPAIRED = {"columns": "x", "group": "arm", "order": [0, 1]}, {"permutation_type": "pairings"}
DISTANCE = qx.from_means(lambda x, y: abs(x - y), lambda mean: mean)
# The statistic, the columns that the loop gets, other options, and the loop's scores.
JOBS = {
    "mean": ("mean", "x arm", ARMS, *of_arms(first_sum)),
    "t": ("t", "x arm", ARMS, *of_arms(between(welch))),
    "rank_sum": ("rank_sum", "x arm", ARMS, *of_arms(rank_sum)),
    "pearson": ("pearson", "x y", {}, products),
    "median": ("median", "x arm", ARMS, *of_arms(between(median_gap))),
    "traced": (variance_ratio, "x arm", ARMS, *of_arms(between(variance_ratio))),
    "spearman of arms": ("spearman", "x y arm", ARMS | {"columns": ["x", "y"]}, spearman_gap),
    "rival accuracies": ("accuracy", "arm a b", {}, accuracy_gap),
    "rival f1": ("f1", "arm a b", {}, f1_gap),
    "rival aucs": ("auc", "arm x y", {}, auc_gap),
    "chi2": ("chi2", "arm a", {}, chi_square),
    "chi2 of six classes": ("chi2", "c d", {}, chi_square),
    "accuracy of six classes": ("accuracy", "c d", {}, hits),
    "paired means": (DISTANCE, "x y", {}, mean_distance),
    "traced quantiles of pairs": (about_medians, "x y", REPAIRED, products),
    "traced far from zero": (
        variance_ratio,
        "far arm",
        ARMS | {"columns": "far"},
        *of_arms(between(variance_ratio)),
    ),
    "counts": ("mean", "x arm n", ARMS | {"counts": "n"}, *of_arms(first_sum)),
    "traced shuffle": (effect, "x arm", {"shuffle": "arm"}, *of_arms(first_sum)),
    "clustered pairs": ("pearson", "x y", {"cluster": "pair"}, cluster_products),
}


def groups_of(sizes, names):
    ends = SIZES[sizes].cumsum()[:-1]
    return list(zip(*(np.split(table_of(sizes)[name].to_numpy(), ends) for name in names)))


def agree(summary, pvalues):
    gaps = summary.pvalue.to_numpy()[: pvalues.size] - pvalues
    assert np.sqrt(np.mean(gaps**2)) < 2 * np.sqrt(2 * 0.25 / B)  # the error at p = 1


@pytest.mark.parametrize(
    ("job", "sizes"), [*((job, "small") for job in JOBS), ("t", "unequal"), ("pearson", "unequal")]
)
def test_tests_of_groups(race, job, sizes):
    statistic, names, options, scores_of, *splits = JOBS[job]
    sizes = "even" if "cluster" in options else sizes
    table, groups = table_of(sizes), groups_of(sizes, names.split())
    groups = [splits[0](*columns) for columns in groups] if splits else groups

    def loop(count):
        return numpy_loop(groups[:count], scores_of, statistic == "chi2")

    options = {"columns": names.split(), "by": "site", "n_resamples": B, "rng": 1} | options
    race(
        lambda: qx.permutation_test(table, statistic, **options).summary(),
        {"NumPy loop": shortened(loop, len(groups), 1e-9 if sizes == "unequal" else 1e-3)},
        agree=agree,
        floor=12,
    )


def test_exact_tables_of_groups(race):
    table, groups = table_of("small"), groups_of("small", ["arm", "a"])

    def loop(count):
        pvalues = []
        for first, second in groups[:count]:
            n, row, column = first.size, first.sum(), second.sum()
            cells = np.arange(max(0, row + column - n), min(row, column) + 1)
            gaps = abs(n * cells - row * column) >= abs(n * (first @ second) - row * column)
            pvalues.append(stats.hypergeom.pmf(cells[gaps], n, row, column).sum())
        return np.array(pvalues)

    options = {"columns": ["arm", "a"], "by": "site", "n_resamples": np.inf}
    race(
        lambda: qx.permutation_test(table, "chi2", **options).summary(),
        {"SciPy loop": shortened(loop, len(groups), 2e-4)},
        agree=lambda summary, pvalues: np.testing.assert_allclose(
            summary.pvalue[: pvalues.size], pvalues
        ),
    )


def test_t_tests_of_groups(race):
    def by_pandas():
        arms = table.groupby(["site", "arm"]).x.agg(["mean", "std", "count"]).unstack()
        moments = (
            arms[name, arm].to_numpy() for arm in (0, 1) for name in ("mean", "std", "count")
        )
        return stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue

    table = table_of("small")
    race(
        lambda: qx.t_test(table, **ARMS, by="site").summary(),
        {"pandas and SciPy": by_pandas},
        agree=lambda summary, pvalues: np.testing.assert_allclose(summary.pvalue, pvalues),
    )


def test_monte_carlo_tests_of_groups(race):
    table, groups = table_of("small"), groups_of("small", ["x"])

    def means(rng, x):
        return np.append(x.mean(), rng.normal(4, 2, (B, x.size)).mean(axis=1))

    options = {"columns": "x", "by": "site", "n_resamples": B, "rng": 1}
    race(
        lambda: qx.monte_carlo_test(table, qx.Normal(4, 2), "mean", **options).summary(),
        {"NumPy loop": shortened(lambda n: numpy_loop(groups[:n], means, False), 2000, 1e-3)},
        agree=agree,
    )


@pytest.mark.parametrize(("statistic", "rows"), [("mean", 15), ("t", 12), ("pearson", 15)])
def test_fixed_cost(figures, statistic, rows):
    data = RNG.normal(size=15), RNG.normal(size=rows)

    def call():
        return qx.permutation_test(data, statistic, n_resamples=99, rng=1)

    assert call().n_resamples == 99
    figures[f"a test of the {statistic} on 99 resamples"] = f"{1e6 * best_time(call):.0f} µs"
