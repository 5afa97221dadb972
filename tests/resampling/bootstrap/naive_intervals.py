"""Each interval as its textbook gives it, for one quantity, with a sort and SciPy's laws."""

import numpy as np
from scipy import stats

SIGNS = np.array([-1, 1])


def quantile(values, level):
    values = np.sort(values[~np.isnan(values)])
    position = level * (values.size - 1)
    low, high = values[int(np.floor(position))], values[int(np.ceil(position))]
    return low if low == high or np.isinf(low) else low + position % 1 * (high - low)


def percentile(values, tail):
    return np.array([quantile(values, tail), quantile(values, 1 - tail)])


def share_below(values, estimate):
    values = np.sort(values[~np.isnan(values)])
    width = values[3 * values.size // 4] - values[values.size // 4]
    near = 1e-6 * (width if np.isfinite(width) else 0) + 2e-15 * abs(estimate)
    return (np.mean(values < estimate - near) + np.mean(values <= estimate + near)) / 2


def bca(values, estimate, acceleration, tail):
    bias = stats.norm.ppf(share_below(values, estimate))
    z = bias + SIGNS * stats.norm.isf(tail)
    levels = stats.norm.cdf(bias + z / np.maximum(1 - acceleration * z, 1e-9))
    return np.array([quantile(values, level) for level in levels])


def corrected(values, estimate, acceleration, tail, known):
    deviation = values[np.isfinite(values)].std(ddof=1)
    factor = max(known.standard_error / deviation, known.inflation)
    factor *= stats.t.ppf(tail, known.df) / stats.norm.ppf(tail)
    if known.by_quantiles:
        part = min(factor, 1.25 if known.df > 7.5 else 1)
        tail, factor = stats.norm.cdf(part * stats.norm.ppf(tail)), factor / part
    if acceleration is None:
        ends = percentile(values, tail)
    else:
        ends = bca(values, estimate, acceleration, tail)
    low, high = known.low, known.high
    if np.isfinite(high):
        there = lambda x: np.log((x - low) / (high - x))  # noqa: E731
        back = lambda y: low + (high - low) / (1 + np.exp(-y))  # noqa: E731
    elif np.isfinite(low):
        there, back = (lambda x: np.log(x - low)), (lambda y: low + np.exp(y))
    else:
        there = back = np.asarray
    moved = back(there(estimate) + factor * (there(ends) - there(estimate)))
    return np.where(SIGNS * (moved - ends) > 0, moved, ends)


@np.errstate(invalid="ignore")
def interval(method, values, estimate, tail, acceleration, known, pivots):
    finite = values[np.isfinite(values)]
    deviation = finite.std(ddof=1)
    if method == "corrected":
        return corrected(values, estimate, acceleration, tail, known)
    if method == "BCa":
        return bca(values, estimate, acceleration, tail)
    if method == "basic":
        return 2 * estimate - percentile(values, tail)[::-1]
    if method == "normal":
        return 2 * estimate - finite.mean() + SIGNS * stats.norm.isf(tail) * deviation
    if method == "studentized":
        return estimate - deviation * percentile(pivots, tail)[::-1]
    return percentile(values, tail)


def stratified_mean(strata):
    """From each stratum's values: the mean's jackknife, acceleration, standard error and df."""
    x = np.concatenate(strata)
    jackknife = (x.sum() - x) / (x.size - 1)
    influences = np.concatenate([(1 - 1 / s.size) * (s - s.mean()) for s in strata])
    acceleration = np.sum(influences**3) / (6 * np.sum(influences**2) ** 1.5)
    parts = np.array([s.size * s.var(ddof=1) / x.size**2 for s in strata])
    kurtoses = [max(stats.kurtosis(s, bias=False), 0) if s.size > 3 else 0 for s in strata]
    df = np.array([2 / (2 / (s.size - 1) + k / s.size) for s, k in zip(strata, kurtoses)])
    pooled = min(parts.sum() ** 2 / np.sum(parts**2 / (df + 2)) - 2, df.sum())
    return jackknife, acceleration, np.sqrt(parts.sum()), pooled
