"""Functions as users write them, and ways to hold a trace against the function itself."""

import math
from collections import namedtuple
from functools import partial

import numpy as np
import pytest
from scipy import special, stats

import quincunx as qx
from tests.naive import as_written

Summary = namedtuple("Summary", ["centre", "spread"])


def cohen_d(x, y):
    nx, ny = len(x), len(y)
    pooled = ((nx - 1) * np.var(x, ddof=1) + (ny - 1) * np.var(y, ddof=1)) / (nx + ny - 2)
    return (np.mean(x) - np.mean(y)) / np.sqrt(pooled)


def hedges_g(x, y):
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    return float(cohen_d(x, y)) * (1 - 3 / (4 * (x.size + y.size) - 9))


def welch(x, y, axis=-1):
    error = x.var(axis, ddof=1) / x.shape[axis] + y.var(axis, ddof=1) / y.shape[axis]
    return (x.mean(axis) - y.mean(axis)) / error**0.5


def centred_in_place(x):
    x = x.astype(float)
    x -= x.mean()
    x *= x
    return x.sum()


def skewness(x, axis):
    z = (x - x.mean(axis, keepdims=True)) / x.std(axis, keepdims=True)
    return (z**3).mean(axis)


def shifted_in_place(x):
    view = np.asarray(x, dtype=float)
    view -= 1
    return x.mean()


def guarded(x):
    if not isinstance(x, np.ndarray) or len(x) < 2:
        return np.nan
    return x.std(ddof=1) / math.sqrt(len(x))


def between_squares(*groups):
    grand = np.concatenate(groups).mean()
    return sum(len(g) * (g.mean() - grand) ** 2 for g in groups)


def slope(x, y):
    dx = x - x.mean()
    return dx @ (y - y.mean()) / (dx @ dx)


def residual_squares(x, y):
    return np.sum((y - y.mean() - slope(x, y) * (x - x.mean())) ** 2)


def f1(x, y):
    truth, guess = x > 2, y > 2
    hits = np.sum(truth & guess)
    return 2 * hits / (2 * hits + np.sum(truth ^ guess))


ONE_SAMPLE = {
    "mean": lambda x: x.mean(),
    "sum over len": lambda x: sum(x) / len(x),
    "variation": lambda x, axis: np.std(x, axis=axis, ddof=1) / np.mean(x, axis=axis),
    "one-pass variance": lambda x: np.mean(x**2) - np.mean(x) ** 2,
    "geometric mean": lambda x: math.exp(np.log(abs(x) + 1).mean()),
    "share": lambda x: (x > 2).mean(),
    "count": lambda x: np.count_nonzero((x > 1) & ~(x > 3)),
    "truth plus truth": lambda x: np.sum((x > 1) + (x > 2)),
    "whole division": lambda x: (x.astype(int) // 2).sum() // 3 + len(x) % 4,
    "clipped": lambda x: np.clip(x, 1, 3).mean() + np.where(x > 2, x, 0).std(),
    "selected": lambda x: np.select([x < 1, x < 3], [0, x], 9).mean(),
    "members": lambda x: np.isin(x.astype(int), [1, 3]).mean() + (x // 2).astype(bool).sum(),
    "reduce": lambda x: math.log(np.add.reduce(x[:] ** 2), 2),
    "chosen rows": lambda x: x[x > 2].sum() / len(x),
    "spread of chosen rows": lambda x: x[x > 0.6].var(),
    "skewness": skewness,
    "in place": centred_in_place,
    "through a view": shifted_in_place,
    "guarded": guarded,
    "partial": partial(np.var, ddof=1),
    "tuple": lambda x: (x.mean(), x.var()),
    "dict": lambda x: {"centre": np.median(x), "spread": x.std()},
    "named tuple": lambda x: Summary(x.mean(), x.std()),
    "median less mean": lambda x, axis: np.median(x, axis) - np.mean(x, axis),
    "about the median": lambda x: np.mean((x - np.median(x)) ** 2),
    "percentiles": lambda x: np.percentile(x, [10, 90]) / x.size + x.mean(),
    "special function": lambda x: special.ndtr(x.mean() / 5) + np.arctan2(x.mean(), 3),
    "norm": lambda x: np.linalg.norm(x),
    "scipy skew": stats.skew,
    "scipy kurtosis": lambda x: stats.kurtosis(x, bias=False),
    "scipy sem": stats.sem,
    "scipy variation": lambda x: stats.variation(x + 20, ddof=1),
    "scipy means": lambda x: stats.gmean(x * x + 1) - stats.hmean(x * x + 2),
    "scipy zscore": lambda x: np.mean(stats.zscore(x) ** 4),
    "scipy t": lambda x: stats.ttest_1samp(x, 2).statistic,
    "scipy trimmed": lambda x: stats.trim_mean(x, 0.2) - x.mean(),
}
TWO_SAMPLES = {
    "difference": lambda x, y, axis: np.mean(x, axis=axis) - np.mean(y, axis=axis),
    "reversed": lambda x, y: 100 * (y.mean() - x.mean()) + 1,
    "absolute": lambda x, y: abs(x.mean() - y.mean()),
    "ratio": lambda x, y, axis: x.mean(axis) / y.mean(axis),
    "log ratio of variances": lambda x, y: np.log(x.var() + 1) - np.log(y.var() + 1),
    "shares": lambda x, y: np.mean(x > 2) - np.mean(y > 2),
    "cohen": cohen_d,
    "hedges": hedges_g,
    "welch": welch,
    "between": between_squares,
    "larger": lambda x, y: max(x.mean(), y.mean()) - min(x.std(), y.std()),
    "extremes of results": lambda x, y: np.max([x.mean(), y.mean()]) - np.min([x.std(), 1], axis=0),
    "list of means": lambda x, y: np.mean([x.mean(), y.mean() ** 2]) + np.std([x.sum(), y.sum()]),
    "stacked": lambda x, y, axis: np.stack([x.mean(axis) - y.mean(axis), x.var(axis)]),
    "median and mean": lambda x, y: np.median(x) - y.mean(),
    "scipy t": lambda x, y, axis: stats.ttest_ind(x, y, axis=axis).statistic,
    "scipy welch": lambda x, y, axis: stats.ttest_ind(x, y, axis=axis, equal_var=False)[0],
    "scipy f": lambda x, y, axis: stats.f_oneway(x, y, axis=axis).statistic,
}
PAIRS = {
    "mean difference": lambda x, y, axis: np.mean(x - y, axis=axis),
    "paired t": lambda x, y: (x - y).mean() / ((x - y).std(ddof=1) / np.sqrt(len(x))),
    "absolute error": lambda x, y: np.abs(x - y).mean(),
    "squared error": lambda x, y: np.sqrt(np.mean((x - y) ** 2)),
    "ratio of sums": lambda x, y: x.sum() / y.sum(),
    "corrcoef": lambda x, y: np.corrcoef(x, y)[0, 1],
    "fisher z": lambda x, y: np.arctanh(0.9 * np.corrcoef([x, y])[1][0]),
    "cov": lambda x, y: np.cov(x, y),
    "weighted cov": lambda x, y: np.cov(x, aweights=y**2 + 1),
    "average": lambda x, y, axis: np.average(x, axis=axis, weights=y**2 + 1),
    "slope": slope,
    "residuals": residual_squares,
    "dot": lambda x, y: np.dot(x, y),
    "vecdot": lambda x, y: np.vecdot(x.T, y),
    "by a mask": lambda x, y: y[x > 1].sum() - y[x <= 1].sum(),
    "where": lambda x, y, axis: np.sum(y, axis, where=x > 1),
    "f1": f1,
    "median difference": lambda x, y: np.median(x - y) + x.mean(),
    "scipy pearson": lambda x, y, axis: stats.pearsonr(x, y, axis=axis).statistic,
    "scipy linregress": lambda x, y: stats.linregress(x, y).slope,
    "scipy paired t": lambda x, y: stats.ttest_rel(x, y).statistic,
}
# Plain bootstraps of these draw order statistics, and no rows.
QUANTILES = {
    "medians": lambda x, y, axis: np.median(x, axis=axis) - np.median(y, axis=axis),
    "quartiles": lambda x, y: np.subtract(*np.quantile(x, [0.75, 0.25])) / np.percentile(y, 80),
    "range": lambda x, y: np.ptp(x) - (max(y) - y.min()),
    "scipy iqr": lambda x, y, axis: stats.iqr(x, axis) - stats.iqr(y, axis),
}


def value_of(function, samples):
    vectorized = "axis" in qx.statistics.user.parameters_of(function)
    value = function(*map(np.copy, samples), **{"axis": -1} if vectorized else {})
    return np.array(list(value.values()) if isinstance(value, dict) else value, float)


def assert_close(ours, theirs):
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    size = np.max(abs(theirs), initial=1.0, where=np.isfinite(theirs))
    np.testing.assert_allclose(ours, theirs, 1e-7, 1e-10 * min(size, 1e3))


def drawn_rows(sizes, count, **design):
    """For each resample with the seed 1, the rows of each independent sample."""
    marks = np.split(np.eye(sum(sizes)), np.cumsum(sizes)[:-1])
    marks = tuple(mark * (-1) ** index for index, mark in enumerate(marks))
    sums = qx.bootstrap(marks, "sum", n_resamples=count, method="basic", rng=1, **design)
    counts = np.rint(sums.bootstrap_distribution.T).astype(int)
    return [
        [np.repeat(np.arange(own.size), own) for own in np.split(row, np.cumsum(sizes)[:-1])]
        for row in counts
    ]


def assert_bootstrap_is_as_written(samples, function, paired=False, count=64, **design):
    """The estimate, each replicate on its own rows, and the jackknife."""
    options = {"paired": paired, "n_resamples": count, "rng": 1, **design}
    ours = qx.bootstrap(samples, function, **options)
    assert ours.traced, ours.why_not_traced
    assert_close(ours.estimate, value_of(function, samples))
    sizes = [len(sample) for sample in samples[: 1 if paired else None]]
    values = [
        value_of(function, list(map(np.take, samples, rows * len(samples) if paired else rows)))
        for rows in drawn_rows(sizes, count, **design)
    ]
    values = np.moveaxis(values, 0, -1)
    assert_close(ours.bootstrap_distribution, np.where(np.isfinite(values), values, np.nan))
    if "scheme" not in design:
        theirs = qx.bootstrap(samples, as_written(function), **options | {"n_resamples": 2})
        np.testing.assert_allclose(ours.acceleration, theirs.acceleration, 1e-6, 1e-8)


def assert_exact_test_is_as_written(samples, function, **options):
    options |= {"n_resamples": np.inf}
    ours = qx.permutation_test(samples, function, **options)
    theirs = qx.permutation_test(samples, as_written(function), **options)
    assert ours.traced, ours.why_not_traced
    assert not theirs.traced
    assert_close(ours.statistic, theirs.statistic)
    assert_close(*(np.sort(result.null_distribution, axis=0) for result in (ours, theirs)))
    assert np.asarray(ours.pvalue) == pytest.approx(np.asarray(theirs.pvalue), 1e-12, nan_ok=True)
