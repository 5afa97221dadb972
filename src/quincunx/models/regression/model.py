"""A family model in which some parameters are given by formulas."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from quincunx.arrays import Array, count
from quincunx.caching import cached_property
from quincunx.data.formulas.matrices import Encoder
from quincunx.distributions import BetaBinomial, Binomial, Poisson, Weibull
from quincunx.distributions.base import Distribution
from quincunx.distributions.censored.family import LOWER, UPPER
from quincunx.distributions.family import family_of
from quincunx.distributions.summed import SummedDensity
from quincunx.expressions import operations as op
from quincunx.expressions.symbols import Symbol
from quincunx.jit.compile import Compiled
from quincunx.kernels.expressions.interpreter import VALUE, tabulate
from quincunx.kernels.regression.canonical import logistic_rows, poisson_rows, weibull_rows
from quincunx.models.concavity import has_one_peak
from quincunx.models.counted import repeated_curve
from quincunx.models.curve import Curve
from quincunx.models.densities import density_summand, row_constants
from quincunx.models.family import FamilyModel
from quincunx.models.model import Resamples, Squares
from quincunx.models.regression import starts
from quincunx.models.regression.links import LINKS, Link, from_mean, models_the_mean, quantity_of
from quincunx.models.regression.objective import Canonical, objective_of
from quincunx.models.regression.predictor import Predictor
from quincunx.models.summands import Operand, Summand, Symbols, Total
from quincunx.runner import spread

_ROWS_FOR_A_COLUMN = 20
_WIDE = 150  # columns, from which X'WX costs several times as much as a step of conjugate gradients
# The log of a size or a df that gives the limit's density. Far beyond it derivatives overflow.
_AT_INFINITY = 70.0
_MOST_EVENTS = 1e6  # the length of a vector of counts up to which `poisson_rows` rounds by 1e-9


def _through_links(
    values: Mapping[str, Any], family: Any, links: Mapping[str, Link], quantity: str | None
) -> dict[str, Any]:
    """A density's arguments, from the same with linear predictors in place of parameters."""
    linked, domains = dict(values), {p.name: p for p in family.parameters}
    for name, link in links.items():
        eta = values[name]
        if domains[name].high == np.inf and domains[name].high_closed and link is LINKS["log"]:
            eta = op.WHERE(op.BELOW(_AT_INFINITY, eta), _AT_INFINITY, eta)
        linked[name] = link.inverse(eta)
    if quantity and models_the_mean(family):
        linked[quantity] = from_mean(family, linked[quantity], linked)
    elif quantity and family in (Binomial, BetaBinomial) and (rarer := links[quantity].rarer):
        # Where successes are likelier, failures are counted: their chance keeps its digits.
        is_high = op.BELOW(0, values[quantity])
        linked[quantity] = rarer(values[quantity], is_high)
        linked["x"] = op.WHERE(is_high, values["n"] - values["x"], values["x"])
    return linked


def _linked(
    operands: Symbols,
    total: Total,
    links: tuple[tuple[str, Link], ...],
    quantity: str | None,
    rule: Callable[..., Symbol],
    family: type,
    *options: Any,
) -> Symbol:
    return rule(_through_links(operands, family, dict(links), quantity), total, family, *options)


def _inputs_of(loop: Compiled, summed: SummedDensity) -> dict[str, Operand]:
    x, known = summed.sample.x, summed.known
    columns = {"x": x}
    if loop is poisson_rows:
        columns["_logs"] = np.log(np.maximum(x, 1))
    elif loop is weibull_rows:
        is_event = known[LOWER] == known[UPPER] if LOWER in known else np.ones(x.shape[-1])
        columns = {"_events": is_event, "_logs": np.log(x)}
    return {name: Operand.data(values) for name, values in columns.items()}


class RegressionModel(FamilyModel):
    """Its `predictors` are among its `curves`. Their coefficients need no start.

    Attributes
    ----------
    encoders : those of its formulas, and of a response or an offset that is computed.
    """

    encoders: Sequence[Encoder]
    predictors: Mapping[str, Predictor]
    objective_of = staticmethod(objective_of)

    def __init__(
        self,
        family: type[Distribution],
        response: Array,
        known: Mapping[str, Any],
        sources: Mapping[str, Any],
        curves: Mapping[str, Curve],
        counts: Array | None,
        quantity: str | None,
    ) -> None:
        self.quantity = quantity
        super().__init__(family, response, known, sources, curves, counts)
        self.own = self.own.copy()
        for name in self.predictors:
            self.own[self.uses[name]] = True
        if quantity and len(curves) == 1:
            self.has_one_peak = has_one_peak(family, quantity, self.predictors[quantity].link)

    def _set_rows(
        self,
        response: Array,
        known: Mapping[str, Any],
        curves: Mapping[str, Curve],
        counts: Array | None,
    ) -> None:
        super()._set_rows(response, known, curves, counts)
        self.predictors = {name: c for name, c in curves.items() if isinstance(c, Predictor)}
        for name in "_loop", "_row_constants":
            vars(self).pop(name, None)

    def _values(
        self, points: Array, curves: Mapping[str, Any], known: Mapping[str, Any]
    ) -> dict[str, Array]:
        values = super()._values(points, curves, known)
        if self.quantity and models_the_mean(self.family):
            if "shape" in self.curves and "shape" not in values and "shape" not in known:
                values["shape"] = np.ones(1)  # new rows do not give it, and any has the same mean
            values[self.quantity] = from_mean(
                self.family, values[self.quantity], values | dict(known)
            )
        return values

    def _is_narrow(self) -> bool:
        return False

    def loglik(self, points: Array) -> Array:
        if self.functions():
            return super().loglik(points)
        objective, out = self.objective, np.empty((len(points), 1))
        arguments = *objective.arguments(True), VALUE, np.array(points, order="C"), out
        spread(tabulate, len(out), *arguments, cost=objective.cost / 2)
        return np.where(out[:, 0] < np.inf, out[:, 0], -np.inf)

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        return self.terms_at(point, self.linear_predictors(point), responses)

    def linear_predictors(self, point: Array) -> dict[str, Array]:
        return {n: p.linear(point[None, self.uses[n]])[0] for n, p in self.predictors.items()}

    def terms_at(
        self, point: Array, linear: Mapping[str, Array], responses: Array | None = None
    ) -> Array:
        """`terms` with these linear predictors in place of the point's own."""
        others = {name: c for name, c in self.curves.items() if name not in linear}
        found = FamilyModel._values(self, point[None], others, self.known)
        values = {**self.known, **{name: value[0] for name, value in found.items()}, **linear}
        values["x"] = self.response if responses is None else responses
        links = {name: predictor.link for name, predictor in self.predictors.items()}
        values = _through_links(values, self.family, links, self.quantity)
        return family_of(self.family).log_densities(**values)

    @property
    def is_rowwise(self) -> bool:
        return all(encoder.is_rowwise for encoder in self.encoders)

    def with_design(self, name: str, design: Array) -> Self:
        """The model with other columns, as many as before, for one predictor."""
        model, curves = (
            self.copy(),
            {**self.curves, name: self.predictors[name].with_design(design)},
        )
        model._set_rows(self.response, self.known, curves, self.counts)
        return model

    def _on_repeats(self, rows: Array) -> Self:
        curves = {
            name: curve.take(rows) if isinstance(curve, Predictor) else repeated_curve(curve, rows)
            for name, curve in self.curves.items()
        }
        return self._on_rows(rows, curves, None)

    def cheap_axes(self) -> Array:
        return np.zeros(len(self.names), bool)

    # For the solver.

    def functions(self) -> list[Curve]:
        return [curve for name, curve in self.curves.items() if name not in self.predictors]

    def traced(self, point: Array) -> Self:
        return super().traced(point) if self.functions() else self

    def thinned(self, point: Array) -> Self | None:
        """Only where a search is needed, and the sample has enough rows of every level."""
        small = None if self.has_one_peak else super().thinned(point)
        for predictor in () if small is None else small.predictors.values():
            design = predictor.design
            unusual = np.count_nonzero(design != np.median(design, axis=1)[:, None], axis=1)
            is_rare = (unusual < _ROWS_FOR_A_COLUMN) & (design != 1).any(axis=1)
            if is_rare.any() or len(design) * _ROWS_FOR_A_COLUMN > design.shape[1]:
                return None
        return small

    @cached_property
    def _loop(self) -> Compiled | None:
        """The kernel for its rows, if it is a logistic, a Poisson or a Weibull regression."""
        links = [predictor.link for predictor in self.predictors.values()]
        if self.family is Poisson and links == [LINKS["log"]]:
            totals = self.response if self.counts is None else self.response * self.counts
            return poisson_rows if np.einsum("i,i->", totals, totals) < _MOST_EVENTS**2 else None
        if issubclass(self.family, Weibull) and links == [LINKS["log"]] and "shape" in self.slots:
            is_right = self.family in (Weibull, Weibull._censored.right)
            return weibull_rows if is_right and self.response.min() > 0 else None
        is_binary = self.family is Binomial and not count(np.asarray(self.known.get("n", 0) != 1))
        return logistic_rows if is_binary and links == [LINKS["logit"]] else None

    @cached_property
    def _row_constants(self) -> Array:
        return row_constants(self.summed, (*self.slots, *self.curves))

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        summed, constant = self.summed, None
        if resamples is not None:
            summed = family_of(self.family).summed(*self._sample(resamples), **self.known)
            if (
                resamples.responses is None
                and resamples.counts is not None
                and self._loop is not logistic_rows
            ):
                constant = np.einsum("bi,i->b", resamples.counts, self._row_constants)[:, None]
        return [self._density(summed, self.unknowns(slots), False, barrier, constant)]

    def _density(  # type: ignore[override]
        self,
        summed: SummedDensity,
        unknowns: Mapping[str, Operand],
        are_alike: bool,
        barrier: float = 0.0,
        constant: Any = None,
    ) -> Summand:
        constant = 0.0 if self._loop is logistic_rows else constant
        plain = density_summand(summed, unknowns, False, barrier, constant)
        links = tuple((name, predictor.link) for name, predictor in self.predictors.items())
        rule: Any = _linked
        operands, options = plain.operands, (links, self.quantity, plain.rule, *plain.options)
        if self._loop is not None and not barrier:
            inputs = _inputs_of(self._loop, summed)
            rule, operands = Canonical(_linked, self._loop, tuple(inputs)), {**operands, **inputs}
        return Summand(rule, options, operands, plain.rows, plain.is_differentiable)

    def squares_on(self, spans: Array | None) -> Squares | None:
        """Only a function that sets the mean needs a search."""
        name = quantity_of(self.family)
        return None if name in self.predictors else super().squares_on(spans)

    # Estimates and starts.

    def closed_forms(self, resamples: Resamples | None, start: Array, free: Array) -> None:
        return None

    def starts_for(self, resamples: Resamples, start: Array, free: Array) -> list[Array]:
        return []

    def moments(self, start: Array, free: Array, resamples: Resamples | None = None) -> Array:
        raise ValueError('method="moments" cannot fit a formula; use method="likelihood"')

    def completions(self, start: Array) -> list[Array]:
        if not (unknown := count(np.isnan(start))):
            return [start]
        found = starts.completions(self, start)
        is_wide = unknown == start.size > _WIDE and self.quantity and self._loop and not self.slots
        return [starts.nearer_to_the_peak(self, found[0])] if is_wide else found
