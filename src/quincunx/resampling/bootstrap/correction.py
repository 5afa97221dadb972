"""The corrected interval: BCa or the percentile interval, widened to hold its level.

Redrawing n units shows only (n - 1)/n of their variance, and the textbook intervals take that
variance as known, as a z interval does. The correction widens them by the ratio of a trustworthy
standard error to the replicates' own, and by Student's t over z. See Hesterberg (2015), What
teachers should know about the bootstrap, The American Statistician 69, 371-386.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.intervals import OUTWARD, QuantileEnds

# Reading further into the replicates' tails widens an interval without leaving the values that the
# statistic can take. But the tails of few units end early, so beyond this factor (that of nine
# rows at 95%) the ends are stretched instead, and with fewer than nine from the start.
_MOST_BY_QUANTILES, _LEAST_DF_BY_QUANTILES = 1.25, 7.5
_NEAR_THE_MEDIAN = 0.4999  # t over z is 0/0 at the median, and flat around it
NUMBERS = (
    "df",
    "standard_error",
    "inflation",
    "low",
    "high",
    "trials",
    "whole",
    "less",
    "less_trials",
    "least_trials",
    "noise",
    "noise_deviation",
    "error_along",
    "null_df",
)


@dataclass(frozen=True)
class Correction:
    """What is known of each quantity's variance. Numbers are scalars, or shaped as the estimate.

    Attributes
    ----------
    df : the degrees of freedom with which the variance is known; infinite if it is exact.
    standard_error : a trustworthy one, or 0 if only ``inflation`` is known. The greater of it and
        ``inflation`` times the replicates' standard deviation is used. A quantity that can have no
        interval has NaN here or in ``df``, and ``reason`` is then the warning that says why.
    low, high : the range of the quantity. Ends are stretched on the scale that makes it the whole
        line: the logarithm for one bound, and the logit (Fisher's z) for two.
    trials : for a proportion of independent rows, their number, and otherwise 0.
    whole : the quantity's value when every trial succeeds: 1, or for a count the rows.
    less, less_trials : for a difference of two such proportions, the one that is subtracted.
    least_trials : for another quantity with a range, the rows that stand behind it. See
        `reaching_unseen_rows`. For the upper end they are divided by ``upward``.
    distance_power, noise, noise_deviation, error_along : for a distance, or its square, see
        `DistanceEnds`. The mean and standard deviation of the resamples' own distance from the
        data, and the standard error of the distance itself.
    null_df : for a squared distance, the degrees of freedom of its chi-square when it is truly 0.
    by_quantiles : widen first by taking more extreme quantiles. That suits a statistic whose range
        is unknown, or whose replicates take few values.
    """

    df: Any
    standard_error: Any = 0.0
    inflation: Any = 1.0
    reason: str = ""
    low: Any = -np.inf
    high: Any = np.inf
    trials: Any = 0
    whole: Any = 1
    less: Any = 0.0
    less_trials: Any = 0
    least_trials: Any = np.inf
    upward: float = 1.0
    distance_power: int = 0
    noise: Any = 0.0
    noise_deviation: Any = 0.0
    error_along: Any = 0.0
    null_df: Any = 0.0
    by_quantiles: bool = False

    @property
    def is_by_formula(self) -> Any:
        """Which quantities have an interval whose ends are not quantiles of the replicates."""
        is_wilson = np.greater(self.trials, 0) & np.equal(self.less_trials, 0)
        return is_wilson | (self.distance_power > 0)

    @property
    def has_width(self) -> Any:
        """Which quantities have more than a point for an interval, even if no replicate differs."""
        return np.greater(self.trials, 0) | np.isfinite(self.least_trials)

    def error_given(self, deviation: Array) -> Array:
        """The standard error, given the replicates' standard deviation."""
        error = np.maximum(self.standard_error, self.inflation * deviation)
        return np.where(np.isnan(self.df), np.nan, error)

    def of_rows(self, rows: slice) -> "Correction":
        """That of some of the flattened quantities, in columns."""
        arrays = {
            name: value.reshape(-1, 1)[rows]
            for name in NUMBERS
            if getattr(value := getattr(self, name), "ndim", 0)
        }
        return replace(self, **arrays) if arrays else self


class CorrectedEnds:
    """``textbook(tail)`` gives the ends that are to be widened."""

    def __init__(
        self,
        textbook: Callable[[Any], QuantileEnds],
        tail: Any,
        estimate: Array,
        deviation: Array,
        correction: Correction,
    ) -> None:
        from scipy.special import ndtr, ndtri, stdtrit

        self.tail, self.estimate, self.correction = tail, estimate, correction
        outer = np.minimum(tail, _NEAR_THE_MEDIAN)
        z = ndtri(outer)
        self.ratio = np.where(deviation > 0, correction.standard_error / deviation, 0.0)
        t_over_z = stdtrit(correction.df, outer) / z
        self.factor = np.maximum(self.ratio, correction.inflation) * t_over_z
        self.unknown = np.isnan(correction.standard_error + correction.df)
        if correction.by_quantiles:
            most = np.where(correction.df > _LEAST_DF_BY_QUANTILES, _MOST_BY_QUANTILES, 1.0)
            part = np.fmin(self.factor, most)
            tail, self.factor = np.where(tail < 0.5, ndtr(part * z), tail), self.factor / part
        self.base = textbook(tail)

    def _stretched(self, ends: Array) -> Array:
        """Ends moved away from the estimate by the factor, and never inwards."""
        low, high, step = self.correction.low, self.correction.high, ends - self.estimate
        moved = self.estimate + self.factor * step
        if np.count_nonzero(low > -np.inf) or np.count_nonzero(high < np.inf):
            # The change in log((x - low) / (high - x)), in a form that allows infinite bounds.
            below, above = 1 / (self.estimate - low), 1 / (high - self.estimate)
            change = self.factor * (np.log1p(step * below) - np.log1p(-step * above))
            curved = self.estimate + np.expm1(change) / (below + above * np.exp(change))
            moved = np.minimum(np.maximum(np.where(np.isnan(curved), moved, curved), low), high)
        return np.where(OUTWARD * (moved - ends) > 0, moved, ends)

    def _widened(self, ends: Array) -> Array:
        known, widened = self.correction, self._stretched(ends)
        if np.count_nonzero(known.trials):
            share = self.estimate / known.whole + known.less
            score = known.whole * wilson(share, known.trials, self.tail)
            if np.count_nonzero(known.less_trials):
                # Newcombe (1998) adds the squares of the two proportions' distances to their ends.
                tails = np.broadcast_to(self.tail, ends.shape)[:, ::-1]
                second = wilson(known.less, known.less_trials, tails)[:, ::-1] - known.less
                reach = np.hypot(score - self.estimate - known.less, second)
                reach = np.where(self.tail < 0.5, reach, -reach)
                score = self.estimate + OUTWARD * reach
                score = np.where(OUTWARD * (score - ends) > 0, score, ends)
                score = np.minimum(np.maximum(score, -1.0), 1.0)
            widened = np.where(known.trials, score, widened)
        widened = reaching_unseen_rows(widened, self.estimate, self.tail, known)
        return np.where(self.unknown, np.nan, widened)

    def values(self) -> Array:
        return self._widened(self.base.values())

    def errors(self) -> Array:
        ends, errors = self.base.values(), self.base.errors()
        # Dividing by the replicates' own deviation takes its noise out of their quantiles.
        shared = (ends - self.estimate) ** 2 / (2 * self.base.ordered.count)
        is_rescaled = self.ratio > self.correction.inflation
        errors = np.where(is_rescaled, np.sqrt(abs(errors**2 - shared)), errors)
        return abs(self._widened(ends + errors) - self._widened(ends - errors)) / 2

    def overshoots(self) -> Array:
        return self.base.overshoots() & ~self.unknown & np.equal(self.correction.trials, 0)


def reaching_unseen_rows(ends: Array, estimate: Array, tail: Any, known: Correction) -> Array:
    """Ends that reach at least as far as z² more rows of the worst kind would move the estimate.

    Resamples hold only the kinds of row that were seen, so a classifier that made no mistake makes
    none in any of them. For a proportion of 0 or 1 this is Wilson's end. It shrinks as 1 / n, so
    with more rows, or away from the ends of the range, the replicates reach further.
    """
    from scipy.special import ndtri

    if not np.count_nonzero(np.isfinite(known.least_trials)):
        return ends
    unseen = np.minimum(ndtri(tail), 0.0) ** 2
    bound = np.where(OUTWARD < 0, known.low, known.high)
    trials = known.least_trials / np.array([1.0, known.upward])
    reach = estimate + (bound - estimate) * unseen / (trials + unseen)
    return np.where((unseen > 0) & (OUTWARD * (reach - ends) > 0), reach, ends)


def wilson(share: Array, trials: Any, tail: Any) -> Array:
    """The proportions from which ``share`` lies z of their own standard errors (Wilson 1927)."""
    from scipy.special import ndtri

    z = -OUTWARD * ndtri(tail) / np.sqrt(trials)
    share = np.minimum(np.maximum(share, 0.0), 1.0)  # a sum of two shares may round past 1
    ends = (share + z * z / 2 + z * np.sqrt(share * (1 - share) + z * z / 4)) / (1 + z * z)
    return np.where(share == (z > 0), share, ends)  # exactly 0 or 1, where rounding might miss it
