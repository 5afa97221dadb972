"""What the corrected interval needs to know, besides the replicates."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from quincunx.arrays import Array


@dataclass
class Correction:
    """What is known of each quantity's variance. Numbers broadcast to the estimate's shape.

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
        `distance_ends`. The mean and standard deviation of the resamples' own distance from the
        data, and the standard error of the distance itself.
    null_df : for a squared distance, the degrees of freedom of its chi-square when it is truly 0.
    by_quantiles : widen first by taking more extreme quantiles. That suits a statistic whose range
        is unknown, or whose replicates take few values.
    """

    df: Any
    standard_error: Any = 0.0
    inflation: Any = 1.0
    low: Any = -np.inf
    high: Any = np.inf
    trials: Any = 0
    whole: Any = 1
    less: Any = 0.0
    less_trials: Any = 0
    least_trials: Any = np.inf
    upward: Any = 1.0
    distance_power: int = 0
    noise: Any = 0.0
    noise_deviation: Any = 0.0
    error_along: Any = 0.0
    null_df: Any = 0.0
    by_quantiles: Any = False
    reason: str = ""

    def error_given(self, deviation: Array) -> Array:
        """The standard error, given the replicates' standard deviation."""
        error = np.maximum(self.standard_error, self.inflation * deviation)
        return np.where(np.isnan(self.df), np.nan, error)


NUMBERS = tuple(field.name for field in fields(Correction))[:-1]  # the kernels' first columns
