"""The survival curve of censored values, with no family assumed."""

import numpy as np

from quincunx.arrays import Array

_CONVERGED = 1e-5  # the log-likelihood's steepest slope, per row; far finer than a picture shows
_MOST_STEPS = 500


def survival_curve(lower: Array, upper: Array, counts: Array) -> tuple[Array, Array]:
    """The corners of the maximum-likelihood curve, for values above ``lower`` and up to ``upper``.

    Under right censoring it is Kaplan and Meier's. In general it is Turnbull's (1976), which says
    how far the curve falls across some intervals but not where; it is then drawn straight.
    """
    if ((lower == upper) | (upper == np.inf)).all() and (lower > -np.inf).all():
        times, at = np.unique(lower, return_inverse=True)
        at_risk = np.cumsum(np.bincount(at, counts)[::-1])[::-1]
        survival = np.cumprod(1 - np.bincount(at, counts * (lower == upper)) / at_risk)
        return times.repeat(2), np.append(1, survival.repeat(2)[:-1])
    left, right, first, last = _innermost_intervals(lower, upper)
    runs, at = np.unique(first * (left.size + 1) + last, return_inverse=True)
    shares = np.bincount(at, counts) / counts.sum()
    survival = 1 - _maximise(*np.divmod(runs, left.size + 1), shares, left.size)
    x, y = np.column_stack([left, right]).ravel(), survival.repeat(2)[1:-1]
    return x[np.isfinite(x)], y[np.isfinite(x)]


def _innermost_intervals(lower: Array, upper: Array) -> tuple[Array, Array, Array, Array]:
    """The intervals that can hold mass, and the run of them that lies within each row's limits."""
    # At a tie an exact value opens first, and a lower limit last, since the value is above that.
    ranks = np.append(np.where(lower == upper, 0, 2), np.ones(upper.size, int))
    ends = np.append(lower, upper)
    order = np.lexsort((ranks, ends))
    opens = order < lower.size
    is_innermost = opens & ~np.roll(opens, -1)
    before = np.empty(ends.size, np.int64)
    before[order] = np.cumsum(is_innermost) - is_innermost
    places = np.flatnonzero(is_innermost)
    return ends[order[places]], ends[order[places + 1]], before[: lower.size], before[lower.size :]


def _maximise(first: Array, last: Array, weights: Array, size: int) -> Array:
    """The cdf F that maximises the sum of weights * log(F[last] - F[first]).

    Self-consistency steps alone take thousands of rounds, so they alternate with steps of the
    iterative convex minorant algorithm (Wellner and Zhan 1997).
    """
    from scipy.optimize import isotonic_regression

    def at_ends(values: Array) -> tuple[Array, Array]:
        return np.bincount(first, values, size + 1), np.bincount(last, values, size + 1)

    def loglik(cdf: Array) -> float:
        with np.errstate(divide="ignore"):
            return float(weights @ np.log(cdf[last] - cdf[first]))

    cdf = np.linspace(0, 1, size + 1)
    for _ in range(_MOST_STEPS):
        gains = np.cumsum(np.subtract(*at_ends(weights / (cdf[last] - cdf[first]))))[:-1]
        if gains.max() < 1 + _CONVERGED:
            break
        cdf = np.append(0, np.cumsum(np.diff(cdf) * gains))
        cdf /= cdf[-1]
        masses = cdf[last] - cdf[first]
        score = -np.subtract(*at_ends(weights / masses))[1:-1]
        curvature = np.add(*at_ends(weights / masses**2))[1:-1]
        target = isotonic_regression(cdf[1:-1] + score / curvature, weights=curvature).x
        target, height = np.r_[0, np.clip(target, 0, 1), 1], loglik(cdf)
        for share in 0.5 ** np.arange(8):
            if loglik(trial := (1 - share) * cdf + share * target) > height:
                cdf = trial
                break
    return cdf
