"""``fit.derive``: a function of a fit's parameters, with its uncertainty."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from quincunx.arrays import Array, count
from quincunx.caching import cached_property
from quincunx.data.options import as_choice, as_level
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.fitting.derived.geometry import normal_quantile
from quincunx.fitting.derived.penalty import Quantity
from quincunx.fitting.derived.ranges import Range
from quincunx.fitting.derived.scales import InRange
from quincunx.fitting.estimates import Estimates
from quincunx.models.censoring import uncounted
from quincunx.models.summands import Operand
from quincunx.resampling.derivation import Derivation
from quincunx.results.base import (
    Interval,
    Result,
    brief,
    labelled,
    names_index,
    quantity_index,
    summary_table,
    tabulated,
)
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.forest import forest

if TYPE_CHECKING:
    import pandas as pd

_MOST_PRINTED = 30  # values whose profile intervals a printout works out


@dataclass(frozen=True, eq=False, repr=False)
class DerivedResult(Result):
    """A function of a fit's parameters.

    Attributes
    ----------
    estimate, standard_error : floats, arrays, or Series if the function names its values. The
        error is the delta method's. It is NaN where a parameter that it rests on has none.
    covariance : of several values, as a DataFrame.
    traced : whether the function was traced. If not, it runs as written, with the same answers.
    """

    _fit: Estimates
    _derivation: Derivation
    _estimate: Array
    _known_ends: dict[float, tuple[Array, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, fit: Estimates, function: Callable[[Any], Any]) -> "DerivedResult":
        peak, names = fit._peaks[0], names_index(fit._setup.model.names)
        derivation = Derivation(function, peak.estimate, names, fit._setup.free)
        estimate = derivation.estimate.ravel()
        if peak.limit is not None:  # two infinite parameters may have a finite difference
            far, errors = derivation.at(peak.point[None])[:, 0], _lengths(_slopes(fit, derivation))
            estimate = np.where(np.isnan(estimate) | (errors > 0), far, estimate)
        if count(np.isnan(estimate)):
            warn(f"the {derivation.label} is undefined at the estimates", DegenerateDataWarning)
        return cls(fit, derivation, estimate)

    def _shaped(self, values: Array) -> Any:
        return labelled(values.reshape(self._derivation.estimate.shape), self._derivation.names)

    @property
    def estimate(self) -> Any:
        return self._shaped(self._estimate)

    @property
    def traced(self) -> bool:
        return self._derivation.traces is not None

    @cached_property
    def _slopes(self) -> Array:
        return _slopes(self._fit, self._derivation)

    @property
    def standard_error(self) -> Any:
        return self._shaped(_lengths(self._slopes))

    @property
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._slopes.T @ self._slopes, self._index(), self._index())

    def interval(
        self, confidence_level: float = 0.95, *, method: Literal["profile", "wald"] = "profile"
    ) -> Interval:
        """A confidence interval for each value.

        ``"profile"`` gives the values that a likelihood-ratio test does not reject, just as if the
        model had been written with this quantity as a parameter. An end is infinite where the data
        set no limit. ``"wald"`` gives the estimate plus or minus so many standard errors. For a
        bootstrap interval, use ``fit.bootstrap().derive(function)``.
        """
        level = as_level(confidence_level)
        if str(method).lower() == "bootstrap":
            raise ValueError("for a bootstrap interval, use fit.bootstrap().derive(function)")
        is_wald = as_choice(method, "method", ("profile", "wald")) == "wald"
        self._fit._require_maximum("intervals")
        if is_wald:
            reach = normal_quantile(level) * _lengths(self._slopes)
            return Interval(*(self._shaped(self._estimate + side * reach) for side in (-1, 1)))
        ends, gaps = self._profile_ends(level)
        if gaps:
            warn(
                f"the likely values lie in separate pieces for {gaps}; the interval spans them "
                "all, and values in the gaps fit poorly. A ratio does this if its denominator may "
                "be 0"
            )
        return Interval(*map(self._shaped, ends))

    @np.errstate(all="ignore")
    def _profile_ends(self, level: float) -> tuple[Array, str]:
        """The ends, and the pieces of those intervals that have gaps, in words."""
        if level not in self._known_ends:
            ends, broken = np.empty((2, self._estimate.size)), []
            drops = self._fit._drops(level)
            for i, quantity in enumerate(self._quantities()):
                drop = max(drops[quantity.slots].tolist() or [drops.min(initial=np.inf)])
                pieces = Range(self._fit._geometry, quantity, drop).pieces(self._estimate.item(i))
                ends[:, i] = pieces[0][0].value, pieces[-1][1].value
                if len(pieces) > 1:
                    runs = ", ".join(f"{low.value:.6g} to {high.value:.6g}" for low, high in pieces)
                    broken.append(f"{self._index()[i]} ({runs})")
            self._known_ends[level] = ends, "; ".join(broken)
        return self._known_ends[level]

    def _quantities(self) -> list[Quantity]:
        derivation, geometry, found = self._derivation, self._fit._geometry, []
        if (traces := derivation.traces) is None:
            around = 3 * geometry.axes.sum(axis=0) * np.array([[0], [1], [-1]])
            uses = derivation.uses(self._fit._setup.solver.clip(geometry.start + around))
        else:
            uses = derivation.uses(np.empty(0))
        for i, used in enumerate(uses):
            at, slots = partial(derivation.at, which=i), used.nonzero()[0]
            if traces is None:
                found.append(Quantity.as_written(at, slots, geometry.start))
            else:  # the formula knows the parameters by their places among all
                places = tuple(max(rank - 1, 0) for rank in accumulate(used.tolist()))
                operand = Operand(traces[i].formula, places, traces[i].inputs)
                found.append(Quantity(at, slots, operand, traces[i].rows))
        return found

    def _index(self) -> "pd.Index":
        derivation = self._derivation
        return quantity_index(derivation.label, derivation.estimate.shape, derivation.names)

    def summary(self, confidence_level: float | None = 0.95) -> "pd.DataFrame":
        """A row for each value: its estimate, its standard error and its profile interval."""
        columns = {"estimate": self.estimate, "standard_error": self.standard_error}
        if confidence_level is not None and self._fit.method == "likelihood":
            columns |= self.interval(confidence_level)._asdict()
        return summary_table(columns, self._index())

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each value with its 95% profile interval."""
        low, high = map(np.ravel, self.interval())
        names = (f"{self._derivation.label}, with 95% profile intervals", "")
        return forest(ax, self._index(), self._estimate, (low, high), names)

    @property
    def _title(self) -> str:
        label = self._derivation.label
        return "Derived quantity" if label == "derived quantity" else label

    @property
    def _heading(self) -> str:
        return f"{self._title}, from {uncounted(self._fit._setup.model.title)}"

    def __repr__(self) -> str:
        numbers = {"estimate": self._estimate, "standard error": _lengths(self._slopes)}
        gaps = ""
        if self._fit.method == "likelihood" and self._estimate.size <= _MOST_PRINTED:
            (numbers["low"], numbers["high"]), gaps = self._profile_ends(0.95)
        if self._derivation.estimate.ndim:
            lines = ["95% profile intervals"] * ("low" in numbers)
            lines += tabulated(numbers, self._index())
        else:
            estimate, error, *ends = (brief(values[0]) for values in numbers.values())
            lines = [f"estimate {estimate}, standard error {error}"]
            lines += [f"95% profile interval {' to '.join(ends)}"] * bool(ends)
        lines += [f"in separate pieces: {gaps}"] * bool(gaps)
        return "\n  ".join([f"{self._title}, from {self._fit._setup.model.title}", *lines])


@np.errstate(all="ignore")
def _slopes(fit: Estimates, derivation: Derivation) -> Array:
    if fit.method == "moments":
        return np.full((1, derivation.estimate.size), np.nan)
    return fit._geometry.slopes(InRange(lambda points: derivation.at(points).T))


def _lengths(slopes: Array) -> Array:
    return np.where(np.isnan(slopes).any(axis=0), np.nan, np.hypot.reduce(slopes, axis=0))
