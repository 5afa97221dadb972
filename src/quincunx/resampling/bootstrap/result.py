"""The result of any bootstrap."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.options import ALTERNATIVES, Alternative, as_choice, as_level
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.resampling.bootstrap.answers import UNDEFINED, Answers
from quincunx.resampling.bootstrap.derived import ByWorstPart, Deriving, within_range
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.joining import joined_result
from quincunx.resampling.bootstrap.methods import Method, Refinements, choose_method
from quincunx.resampling.bootstrap.monte_carlo import monte_carlo_errors
from quincunx.resampling.bootstrap.null_test import BootstrapTestResult, as_nulls, pvalues_of
from quincunx.results.base import (
    Interval,
    Result,
    brief,
    labelled,
    quantity_index,
    read_only,
    summary_table,
    tabulated,
)
from quincunx.results.outcomes import Outcomes
from quincunx.results.plots import histograms
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.forest import forest
from quincunx.runner import Runner

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResult(Result):
    """An estimate, its bootstrap distribution and its intervals.

    Attributes
    ----------
    estimate, standard_error, bias : floats, arrays, or Series where the quantities have names.
        The standard error is the replicates' standard deviation, but with strata or clusters it
        is raised by the part of the variance that resamples of few units do not show.
    confidence_interval : by ``method``, at ``confidence_level``, for ``alternative``.
    bootstrap_distribution : the replicates, along the last axis.
    n_undefined : replicates that were NaN or infinite. The standard error and bias leave them
        out; intervals leave out NaN and keep infinities in their place.
    n_omitted : rows left out by ``nan_policy="omit"``.
    label : what was estimated, and for two groups which was taken from which.
    description : lines that say how the data were resampled.
    traced : the statistic ran in the kernels, as a name or a function that was traced does. If not,
        it ran as written, and ``why_not_traced`` gives the reason.
    scheme : the `Blocks`, `Stationary` or `Bayesian` scheme, with the block length that was used.
    """

    confidence_level: float
    method: str
    alternative: str
    n_omitted: int
    label: str
    scheme: Any
    why_not_traced: str | None
    _description: Sequence[str] | Callable[[], Sequence[str]]
    _distribution: BootstrapDistribution
    _error: Array
    _names: Any
    _components: Any
    _null: float
    _source: Any
    _ends: Sequence[Array]
    _deriving: Deriving | None = None

    @classmethod
    def from_replicates(
        cls,
        estimate: Array,
        replicates: Array,
        *,
        label: str,
        refinements: Refinements,
        runner: Runner,
        method: str | None = None,
        confidence_level: float = 0.95,
        alternative: str = "two-sided",
        names: Any = None,
        components: Any = None,
        n_omitted: int = 0,
        description: Sequence[str] | Callable[[], Sequence[str]] = (),
        understated: bool = False,
        null: float = 0.0,
        scheme: Any = None,
        source: Any = None,
        why_not_traced: str | None = None,
        undefined: str = UNDEFINED,
        deriving: Deriving | None = None,
    ) -> "BootstrapResult":
        """Summarise replicates, which lie along the last axis with NaN for those that failed.

        Check the interval's options before resampling, with `choose_method` and `as_level`.

        Parameters
        ----------
        names, components : the first makes Series of the quantities, and the second only labels
            their first axis in tables.
        description : its lines, or a function that gives them when they are asked for.
        understated : report the correction's standard error, as with strata or clusters.
        null : the value that `test` takes by default.
        source : what a later call needs to continue this result.
        undefined : words the warning about failures.
        deriving : what `derive` needs for BCa and the correction.
        """
        distribution = BootstrapDistribution.of(estimate, replicates, refinements)
        method = choose_method(method, refinements.methods)
        found = Answers.of(distribution, runner, confidence_level, method, alternative, understated)
        if message := found.warning(label, undefined):
            warn(message, DegenerateDataWarning)
        return cls._with_fields(
            confidence_level=confidence_level,
            method=method,
            alternative=alternative,
            n_omitted=n_omitted,
            label=label,
            scheme=scheme,
            why_not_traced=why_not_traced,
            _description=description,
            _distribution=distribution,
            _error=found.standard_error,
            _names=names,
            _components=components,
            _null=null,
            _source=source,
            _ends=(found.low, found.high),
            _deriving=deriving,
        )

    @classmethod
    def joined(
        cls, parts: Sequence[tuple[Array, "BootstrapResult"]], about: Outcomes
    ) -> "BootstrapResult":
        """One result from those of outcomes that were resampled apart."""
        joined: BootstrapResult = joined_result(parts, about)
        return joined

    # Each answer is labelled when it is asked for, so nothing done to it can change the result.

    @property
    def description(self) -> tuple[str, ...]:
        return tuple(self._description() if callable(self._description) else self._description)

    @property
    def estimate(self) -> Any:
        return labelled(self._distribution.estimate, self._names)

    @property
    def standard_error(self) -> Any:
        return labelled(self._error, self._names)

    @property
    def bias(self) -> Any:
        return labelled(self._distribution.bias, self._names)

    @property
    def confidence_interval(self) -> Interval:
        return self._pair(self._ends)

    @property
    def bootstrap_distribution(self) -> Array:
        return read_only(self._distribution.replicates)

    @property
    def n_undefined(self) -> Any:
        counts = self._distribution.n_undefined
        return counts if isinstance(counts, int) else read_only(counts)

    @property
    def traced(self) -> bool:
        return self.why_not_traced is None

    @property
    def n_resamples(self) -> int:
        return int(self._distribution.replicates.shape[-1])

    @property
    def acceleration(self) -> Any:
        """BCa's acceleration, from leaving out each row or cluster in turn."""
        refinements = self._distribution.refinements
        choose_method("BCa", refinements.methods)
        return labelled(refinements.get("acceleration", Runner()), self._names)

    @property
    def monte_carlo_error(self) -> Interval:
        """The standard deviation that each end of the interval would have over new seeds."""
        return self._pair(self._monte_carlo_errors)

    @functools.cached_property
    def _monte_carlo_errors(self) -> Sequence[Array]:
        settings = self.confidence_level, self.method, self.alternative
        return monte_carlo_errors(self._distribution, *settings)

    def _pair(self, ends: Sequence[Array]) -> Interval:
        return Interval(labelled(ends[0], self._names), labelled(ends[1], self._names))

    def _options(self, method: str | None, alternative: str | None) -> tuple[str, str]:
        return (
            choose_method(method or self.method, self._distribution.refinements.methods),
            as_choice(alternative or self.alternative, "alternative", ALTERNATIVES),
        )

    def interval(
        self,
        confidence_level: float = 0.95,
        *,
        method: Method | None = None,
        alternative: Alternative | None = None,
    ) -> Interval:
        """Another interval from the same resamples; by default this result's method and sides."""
        chosen, sides = self._options(method, alternative)
        level = as_level(confidence_level)
        found = Answers.of(self._distribution, Runner(), level, chosen, sides)
        if message := found.warning(self.label, None):
            warn(message, DegenerateDataWarning)
        return self._pair((found.low, found.high))

    def test(
        self,
        null: Any = None,
        *,
        method: Method | None = None,
        alternative: Alternative | None = None,
    ) -> BootstrapTestResult:
        """Test a value: the p-value is one less the level at which the interval just reaches it.

        So it is below 0.05 exactly when the 95% interval leaves the value out. Replicates cannot
        show a tail below 1 / (``n_resamples`` + 1), and no smaller one is claimed from them.

        Parameters
        ----------
        null : a number, or one for each quantity. The default is 0, or 1 for a named ratio.
        method, alternative : by default, this result's.

        Examples
        --------
        >>> import quincunx as qx
        >>> heads = qx.bootstrap([1] * 15 + [0] * 5, "mean", rng=1)
        >>> print(round(heads.test(null=0.5).pvalue, 4))
        0.0253
        """
        chosen, sides = self._options(method, alternative)
        nulls = as_nulls(
            self._null if null is None else null, self._distribution.estimate.shape, self._labels
        )
        pvalues = pvalues_of(self._distribution, nulls, chosen, sides)
        return BootstrapTestResult(
            self.estimate,
            labelled(nulls, self._names),
            labelled(pvalues, self._names),
            chosen,
            sides,
            self.label,
            self._labels,
            self.n_resamples,
        )

    def derive(self, function: Callable[[Any], Any]) -> "BootstrapResult":
        """The bootstrap of a function of these quantities, from the same resamples.

        ``function`` gets values in the form of ``estimate``. It returns a number, an array, or a
        dict or Series of numbers.

        Examples
        --------
        >>> import numpy as np, quincunx as qx
        >>> means = qx.bootstrap((np.array([[2, 1], [4, 3], [3, 1], [7, 3]] * 3),), "mean", rng=1)
        >>> print(means.derive(lambda v: v[0] / v[1]).estimate)
        2.0
        """
        source = self._distribution
        deriving = self._deriving or ByWorstPart(source)
        derivation = deriving.derivation(function, source.estimate, self._names)
        refinements = within_range(deriving.refinements_of(derivation), derivation, source)
        return self.from_replicates(
            derivation.estimate,
            derivation.on(source.replicates),
            label=derivation.label,
            refinements=refinements,
            runner=Runner(),
            method=self.method if self.method in refinements.methods else None,
            confidence_level=self.confidence_level,
            alternative=self.alternative,
            names=derivation.names,
            n_omitted=self.n_omitted,
            description=self.description,
            understated=not np.array_equal(self._error, source.deviation, equal_nan=True),
            scheme=self.scheme,
            undefined="the function is undefined or infinite",
        )

    def summary(self, confidence_level: float | None = None) -> "pd.DataFrame":
        """A row for each quantity: the estimate, standard error, bias and interval.

        The interval is the result's own, unless another ``confidence_level`` is given.
        """
        level = self.confidence_level if confidence_level is None else confidence_level
        low, high = self.confidence_interval if confidence_level is None else self.interval(level)
        numbers = {"estimate": self.estimate, "standard_error": self.standard_error}
        numbers |= {"bias": self.bias, "low": low, "high": high}
        return summary_table(numbers, self._index(), confidence_level=level, method=self.method)

    def _index(self) -> "pd.Index":
        return quantity_index(self.label, self._distribution.estimate.shape, self._labels)

    @property
    def _labels(self) -> Any:
        return self._components if self._names is None else self._names

    def plot(self, ax: Axes | None = None, *, quantity: Any = None) -> Axes:
        """The bootstrap distribution, with the estimate and interval.

        Several quantities are shown as a forest plot, unless ``quantity`` names one.
        """
        table, interval = self.summary(), f"{100 * self.confidence_level:g}% {self.method} interval"
        if quantity is None and len(table) > 1:
            names = (f"{self.label}, with {interval}s", "")
            return forest(ax, table.index, table.estimate, (table.low, table.high), names)
        row, name = self._quantity(0 if quantity is None else quantity, self.label)
        values, found = self.bootstrap_distribution.reshape(len(table), -1)[row], table.iloc[row]
        return histograms.bootstrap(
            ax, values, found.estimate, (found.low, found.high), interval, name
        )

    @property
    def _heading(self) -> str:
        return f"Bootstrap of the {self.label}"

    def __repr__(self) -> str:
        low, high = self.confidence_interval
        kind = f"{100 * self.confidence_level:g}% {self.method}"
        lines = list(self.description)
        if self._distribution.estimate.ndim:
            numbers = {"estimate": self.estimate, "standard error": self.standard_error}
            numbers |= {"bias": self.bias, "low": low, "high": high}
            lines += [f"{kind} intervals", *tabulated(numbers, self._index())]
        else:
            lines += [
                f"estimate {brief(self.estimate)}",
                f"standard error {brief(self.standard_error)}, bias {brief(self.bias)}",
                f"{kind} interval {brief(low)} to {brief(high)}",
            ]
        title = f"{self._heading} ({self.n_resamples:,} resamples)"
        notes = self._footnotes(self.n_undefined, self.n_omitted, self.why_not_traced)
        return "\n".join([title, *(f"  {line}" for line in lines), *notes])
