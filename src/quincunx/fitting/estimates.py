"""What a fit holds: its estimates, their covariance, and how they print."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.fitting.checking.dispersion import dispersion, overdispersion
from quincunx.fitting.criteria import criterion_value
from quincunx.fitting.derived.geometry import Geometry, normal_quantile
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.profiles import edges_beside
from quincunx.fitting.refitting.refits import Refitter
from quincunx.fitting.setup import Setup
from quincunx.models.censoring import uncounted
from quincunx.models.model import Resamples
from quincunx.results.base import Result, labelled, names_index, read_only

if TYPE_CHECKING:
    import pandas as pd


_WORTH_PRINTING = 10.0  # a rival this far below lies outside every interval that anyone asks for


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result):
    """The numbers of a `Fit`, which documents them and adds what follows from them."""

    method: str
    _setup: Setup
    _peaks: tuple[Peak, ...]

    def _series(self, values: Array) -> "pd.Series":
        return labelled(values, names_index(self._setup.model.names))

    @property
    def params(self) -> "pd.Series":
        return self._series(self._peaks[0].estimate)

    @property
    def loglik(self) -> float:
        return self._peaks[0].value

    @property
    def why_not_traced(self) -> str | None:
        return (
            "; ".join(dict.fromkeys(c.refusal for c in self._setup.model.functions() if c.refusal))
            or None
        )

    @property
    def traced(self) -> bool:
        return self.why_not_traced is None

    @property
    def n_parameters(self) -> int:
        return int(self._setup.free.sum())

    @property
    def n(self) -> int | None:
        return self._setup.model.n

    @property
    def n_omitted(self) -> int:
        return self._setup.model.n_omitted

    @property
    def aic(self) -> float:
        return criterion_value("aic", self.loglik, self.n_parameters, self.n)

    @property
    def aicc(self) -> float:
        return criterion_value("aicc", self.loglik, self.n_parameters, self.n)

    @property
    def bic(self) -> float:
        return criterion_value("bic", self.loglik, self.n_parameters, self.n)

    @property
    def dispersion(self) -> float:
        return dispersion(self._setup, self._peaks[0])

    @cached_property
    def _root(self) -> Array:
        """A root of the covariance, with NaN for the parameters that have none."""
        root, free = self._peaks[0].root, self._setup.free
        if root is not None and self._peaks[0].is_regular(free):
            return root
        root = np.zeros((1, free.size)) if root is None else root
        return np.where(free & ~root.any(axis=0), np.nan, root)

    @property
    def standard_error(self) -> "pd.Series":
        return self._series(np.hypot.reduce(self._root, axis=0))

    @property
    def covariance(self) -> "pd.DataFrame":
        import pandas as pd

        names = list(self._setup.model.names)
        return pd.DataFrame(self._root.T @ self._root, names, names)

    @cached_property
    @np.errstate(all="ignore")
    def _beyond_edges(self) -> dict[int, Array]:
        """For each estimate within a hair of impossible values, a point among those."""
        peak = self._peaks[0]
        return (
            edges_beside(self._setup, peak)
            if peak.root is None and self.method == "likelihood"
            else {}
        )

    @cached_property
    @np.errstate(all="ignore")
    def _ends_of_support(self) -> list[int]:
        """The parameters that an observation stops, as it does the end of a uniform."""
        model, point = self._setup.model, self._peaks[0].point
        return [i for i, far in self._beyond_edges.items() if model.stopped_by_a_row(point, far, i)]

    def _drops(self, level: float) -> Array:
        """How far each parameter's profile falls to the ends of its interval."""
        drops = np.array([normal_quantile(level) ** 2 / 2] * self._setup.free.size)
        # The deviance of the end of a support has 2 degrees of freedom.
        for index in self._ends_of_support if self._peaks[0].root is None else ():
            drops[index] = -np.log1p(-level)
        return drops

    def _columns(self) -> tuple[Array, Array, Array]:
        """The estimates, their standard errors, and which are on a bound."""
        setup, estimate = self._setup, self._peaks[0].estimate
        flags = setup.free & ((estimate <= setup.low) | (estimate >= setup.high))
        flags[list(self._beyond_edges)] = True
        return estimate, np.hypot.reduce(self._root, axis=0), flags

    @property
    def at_bound(self) -> tuple[str, ...]:
        return tuple(
            name for name, flag in zip(self._setup.model.names, self._columns()[2]) if flag
        )

    @property
    def other_optima(self) -> list["pd.Series"]:
        names = (*self._setup.model.names, "loglik")
        return [labelled(np.append(peak.estimate, peak.value), names) for peak in self._peaks[1:]]

    @cached_property
    def _distinct_peaks(self) -> list[Peak]:
        return self._setup.distinct(self._peaks)

    @cached_property
    def _geometry(self) -> Geometry:
        return Geometry(self._setup, self._distinct_peaks)

    @property
    def distribution(self) -> Any:
        """The fitted distribution; its parameters have a value for each row if they vary."""
        with np.errstate(all="ignore"):
            return self._setup.model.distribution(self._peaks[0].point)

    def _require_maximum(self, what: str) -> None:
        if self.method == "moments":
            raise ValueError(f"the method of moments gives no {what}; use .bootstrap()")

    # For comparisons; see `protocol.FittedModel`.

    @cached_property
    def _refitter(self) -> Refitter:
        return Refitter(self._setup.repeated(), self._distinct_peaks)

    @property
    def response(self) -> Array | None:
        response = self._setup.model.response
        return None if response is None else read_only(response)

    @property
    def counts(self) -> Array | None:
        """How often each row occurs, if the fit was given counts."""
        counts = self._setup.model.counts
        return None if counts is None else read_only(counts)

    @property
    def discrete(self) -> bool:
        """Whether the response's family is one of whole numbers."""
        return self._setup.model.discrete

    @property
    def columns(self) -> Mapping[str, Array]:
        """The columns that the model's functions take."""
        return {name: read_only(values) for name, values in self._setup.model.arguments.items()}

    @np.errstate(all="ignore")
    def simulate_responses(self, key: Key, start: int, stop: int) -> Array:
        return self._setup.model.repeated().simulate(self._peaks[0].point, key, start, stop)

    def _at_maximum(self) -> tuple[dict[str, float], Array]:
        """The parameters by name, and each row's log density."""
        model, point = self._setup.model, self._peaks[0].point
        return dict(zip(model.names, point)), model.terms(point)

    def refit_logliks(self, responses: Array) -> Array:
        return self._refitter.heights(Resamples(responses))

    @property
    def not_comparable(self) -> str | None:
        """Why the log-likelihood cannot be set beside another model's, if it cannot."""
        if self.method == "moments":
            return 'it is not at a maximum; fit it with method="likelihood"'
        if not self._setup.model.is_density:
            return "a likelihood with doubt is not a density of the data; fit it with doubt=0"
        return None

    @property
    def _how(self) -> str:
        return "Maximum likelihood" if self.method == "likelihood" else "Method of moments"

    @property
    def _heading(self) -> str:
        return f"{self._how}: {uncounted(self._setup.model.title)}"

    def __repr__(self) -> str:
        setup, at_bound = self._setup, self.at_bound
        lines = [f"{self._how}: {setup.model.title}" + (f", n = {self.n:,}" if self.n else "")]
        width = max(map(len, setup.model.names), default=0)
        for (name, value), error, free in zip(self.params.items(), self.standard_error, setup.free):
            note = f"standard error {error:.4g}" if free else "fixed"
            note = "at its bound" if name in at_bound else "" if np.isnan(error) else note
            lines.append(f"  {name:{width}}  {value:<12.6g}  {note}".rstrip())
        lines.append(f"  log-likelihood {self.loglik:.8g}, AIC {self.aic:.8g}")
        if self._peaks[0].root is None and self.method == "likelihood":
            lines.append(
                "  the maximum is not smooth, so it has no standard errors; use .interval()"
            )
        close = len(self._peaks) > 1 and self._peaks[1].value > self.loglik - _WORTH_PRINTING
        if close and (
            rivals := [
                p for p in self._distinct_peaks[1:] if p.value > self.loglik - _WORTH_PRINTING
            ]
        ):
            lines.append(
                f"  other optima: {len(rivals)}, the best {self.loglik - rivals[0].value:.3g} lower"
            )
        if excess := overdispersion(setup, self._peaks[0]):
            lines += textwrap.wrap(excess, 90, initial_indent="  ", subsequent_indent="    ")
        if not self.traced and self.method == "likelihood":
            lines.append(f"  by finite differences: {self.why_not_traced}")
        return "\n".join(lines + [f"  rows omitted: {self.n_omitted:,}"] * (self.n_omitted > 0))
