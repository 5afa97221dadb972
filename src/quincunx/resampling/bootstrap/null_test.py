"""The test that goes with a bootstrap interval."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.numbers import finite_floats
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.intervals import OUTWARD, USED, Intervals
from quincunx.results.base import Result, brief, quantity_index, summary_table, tabulated
from quincunx.results.discoveries import Discoveries, warn_of_floor
from quincunx.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

_LEAST_Z, _MOST_Z = -37.0, 8.0  # beyond these the normal distribution rounds to 0 and 1
_HALVINGS = 50  # of that range, which find z to rounding


def as_nulls(null: Any, shape: tuple[int, ...], labels: Any) -> Array:
    """A value for each quantity, from one number, an array, or a mapping from the labels."""
    if hasattr(null, "keys") and labels is not None:
        if set(null.keys()) != set(labels):
            given, wanted = shown(list(null.keys())), shown(list(labels))
            raise ValueError(f"null names {given} but must name {wanted}")
        null = [null[label] for label in labels]
    values = finite_floats(null, "null")
    if values.shape not in ((), shape):
        raise ValueError(
            f"null has shape {values.shape} but must be one number, or shaped as the estimate, "
            f"{shape}"
        )
    return np.full(shape, values)


def pvalues_of(
    distribution: BootstrapDistribution, null: Array, method: str, alternative: str
) -> Array:
    """One less the level at which each interval just reaches ``null``."""
    tails = np.empty((null.size, 2))
    for rows, part in Intervals(distribution, method, Runner()).sorted_parts():
        tails[rows] = _tails_reaching(part, null.reshape(-1, 1)[rows])
    used = tails[:, USED[alternative]]
    return np.minimum(used.shape[1] * used.min(axis=1), 1.0).reshape(null.shape)


def _tails_reaching(intervals: Intervals, null: Array) -> Array:
    """For each end, the least tail at which it leaves ``null`` outside the interval.

    Ends move inwards as their tail grows, so bisection finds it.
    """
    from scipy.special import ndtr

    outer, step, beyond = np.full((len(null), 2), _LEAST_Z), _MOST_Z - _LEAST_Z, OUTWARD * null
    for _ in range(_HALVINGS):
        step /= 2
        includes = ~(beyond > OUTWARD * intervals.at(ndtr(outer + step)))
        outer += step * includes
    tails = np.where(outer + 2 * step < _MOST_Z, ndtr(outer + step), 1.0)
    least = np.where(intervals.is_by_formula, 0.0, 1 / (intervals.rows.shape[1] + 1))
    return np.where(np.isnan(intervals.at(0.25)), np.nan, np.maximum(tails, least))


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapTestResult(Result, Discoveries):
    """The test of a value, by the intervals that leave it out.

    Attributes
    ----------
    estimate, null, pvalue : floats, arrays, or Series where the quantities have names. Each
        p-value is for its own quantity, and is not adjusted for the others.
    method, alternative : those of the intervals.
    """

    estimate: Any
    null: Any
    pvalue: Any
    method: str
    alternative: str
    label: str
    _labels: Any
    _n_resamples: int

    @property
    def qvalue(self) -> Any:
        """As for a `NullTestResult`."""
        qvalues, pvalues = super().qvalue, np.ravel(self.pvalue)
        floor = (1 + (self.alternative == "two-sided")) * (1 / (self._n_resamples + 1))
        warn_of_floor(pvalues, np.ravel(qvalues), pvalues == floor, remedy="a permutation test of ")
        return qvalues

    def summary(self) -> "pd.DataFrame":
        """A row for each quantity: the estimate, the null value and the p-value."""
        numbers = {"estimate": self.estimate, "null": self.null, "pvalue": self.pvalue}
        numbers |= self._qvalue_column()
        return summary_table(numbers, self._index, alternative=self.alternative, method=self.method)

    @property
    def _index(self) -> "pd.Index":
        return quantity_index(self.label, np.shape(self.estimate), self._labels)

    @property
    def _heading(self) -> str:
        return f"Bootstrap test of the {self.label}"

    def __repr__(self) -> str:
        if np.ndim(self.estimate):
            numbers = {"estimate": self.estimate, "null": self.null, "p-value": self.pvalue}
            lines = tabulated(numbers, self._index)
        else:
            lines = [
                f"estimate {brief(self.estimate)}, null {brief(self.null)}",
                f"p-value {brief(self.pvalue)}",
            ]
        title = f"{self._heading} ({self.alternative}, {self.method} interval)"
        return "\n  ".join([title, *lines])
