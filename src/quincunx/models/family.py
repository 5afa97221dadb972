"""A family of distributions whose parameters are numbers, columns, functions or free."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from quincunx.arrays import Array, Key, count
from quincunx.caching import cached_property
from quincunx.distributions.base import Distribution, draw_samples
from quincunx.distributions.censored.family import LOWER, UPPER
from quincunx.distributions.families.normal import Normal
from quincunx.distributions.family import family_of
from quincunx.models.censoring import refuse_simulation
from quincunx.models.concavity import curve_has_one_peak
from quincunx.models.counted import repeated_curve
from quincunx.models.curve import OUT_OF_DOMAIN, Curve
from quincunx.models.densities import density_summand, row_constants
from quincunx.models.mixtures import spurious_peaks
from quincunx.models.model import EXPLORED_ROWS, Model, Resamples, Squares, sample_of_rows
from quincunx.models.new_rows import OnRows, on_new_rows, refuse_absent
from quincunx.models.objective import Objective
from quincunx.models.pieces import TERMS_PER_PIECE, in_pieces, pieces
from quincunx.models.space import family_space
from quincunx.models.summands import Operand, Summand, least_squares


class FamilyModel(Model):
    """Rows that are independent draws from one family.

    Attributes
    ----------
    label : the name of the response.
    known : the family's parameters that were given as a number or a value for each row.
    sources : for those that were given as a column, its name.
    curves : those that were given as functions or formulas.
    slots, uses : the positions of the family's own free parameters, and of each curve's.
    in_curves : the parameters that some curve takes.
    describe : words the title, once that is asked for.
    quantity : the parameter that a formula with a response sets, if there is one.
    """

    response: Array
    label: str
    slots: Mapping[str, int]
    uses: Mapping[str, Array]
    in_curves: Array
    quantity: str | None = None
    describe: Callable[[], str]

    def __init__(
        self,
        family: type[Distribution],
        response: Array,
        known: Mapping[str, Any],
        sources: Mapping[str, Any],
        curves: Mapping[str, Curve],
        counts: Array | None = None,
    ) -> None:
        self.family, self.sources, self.discrete = family, sources, family.discrete
        self._set_rows(response, known, curves, counts)
        taken = tuple([(name, c.parameters) for name, c in curves.items()]) if curves else ()
        vars(self).update(family_space(family, tuple(known), taken, self.quantity))  # type: ignore[arg-type]
        self.has_one_peak = not curves and family._has_one_peak

    def _set_rows(
        self,
        response: Array,
        known: Mapping[str, Any],
        curves: Mapping[str, Curve],
        counts: Array | None,
    ) -> None:
        self.response, self.known, self.curves, self.counts = response, known, curves, counts
        self.n = response.size if counts is None else int(counts.sum())
        self.arguments = {name: v for curve in curves.values() for name, v in curve.columns.items()}
        self.cost = response.size * (3 if curves else 1) + 1500 * len(curves)
        self.summed = family_of(self.family).summed(response, counts, **known)

    @property
    def occurrences(self) -> Array:
        """How often each row occurs, with or without counts."""
        return np.ones(self.response.size) if self.counts is None else self.counts

    @cached_property
    def title(self) -> str:  # type: ignore[override]
        return self.describe()

    def values(self, points: Array) -> dict[str, Array]:
        """The family's unknown parameters at each point, of shape (P, 1) or (P, n)."""
        return self._values(points, self.curves, self.known)

    def _values(
        self, points: Array, curves: Mapping[str, Any], known: Mapping[str, Any]
    ) -> dict[str, Array]:
        values = {}
        for name, index in self.slots.items():
            values[name] = points[:, index, None]
        for name, curve in curves.items():
            values[name] = curve(points[:, self.uses[name]])
        return values

    def _values_at(self, point: Array) -> dict[str, Any]:
        values = {name: np.squeeze(value)[()] for name, value in self.values(point[None]).items()}
        return {**self.known, **values}

    @property
    def is_rowwise(self) -> bool:
        """Whether its formulas would give some of the rows the same columns if they were alone."""
        return True

    def _is_narrow(self) -> bool:
        """Whether every curve is known to give one value for all the rows."""
        return not self.curves or {curve.width for curve in self.curves.values()} == {1}

    def loglik(self, points: Array) -> Array:
        width = 1 if self._is_narrow() else self.response.size
        if self.slots and len(points) * width <= TERMS_PER_PIECE:
            return self.summed(**self._values(points, self.curves, self.known))
        return in_pieces(lambda at: self.summed(**self.values(points[at])), len(points), width)

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        x = self.response if responses is None else responses
        return family_of(self.family).log_densities(x, **self._values_at(point))

    def cheap_axes(self) -> Array:
        return self.own & ~self.in_curves if self.curves else super().cheap_axes()

    def crossed(self, outer: Array, inner: Array, cheap: Array) -> Array:
        out = np.empty((len(outer), len(inner)))
        quick = {name: inner[:, i, None] for name, i in self.slots.items() if cheap[i]}
        narrow = self._is_narrow()
        for piece in pieces(len(outer), len(inner) if narrow else self.response.size):
            values, block = self.values(outer[piece]), out[piece]
            # Crossing the two copies each curve, unless one sum of squares stands for it.
            if narrow or (self.family is Normal and "sigma" in quick):
                block[:] = self.summed(**{name: v[:, None] for name, v in values.items()} | quick)
            elif len(block) < len(inner):
                for i, row in enumerate(block):
                    row[:] = self.summed(**{name: v[i] for name, v in values.items()} | quick)
            else:
                for i, row in enumerate(block.T):
                    row[:] = self.summed(**values | {name: v[i] for name, v in quick.items()})
        return out

    # For the solver.

    def functions(self) -> list[Curve]:
        return list(self.curves.values())

    def traced(self, point: Array) -> Self:
        if not self.curves:
            return self
        model, curves = self.copy(), {}
        for name, curve in self.curves.items():
            curves[name] = curve = curve.traced(point[self.uses[name]])
        model.curves = curves
        if curve.trace is not None and len(curves) == 1:
            family: Any = self.family
            size = len(curve.parameters)
            model.has_one_peak = curve_has_one_peak(family, name, curve.trace.formula, size)
        return model

    def thinned(self, point: Array) -> Self | None:
        size = self.response.size
        if size < 5 * EXPLORED_ROWS or self.objective.rows < 5 * EXPLORED_ROWS:
            return None
        return self.take(sample_of_rows(size), point)

    def take(self, rows: Array, point: Array) -> Self | None:
        """The traced model on some of its rows, unless their values at a point depend on others."""
        curves: Any = {
            name: c.take(rows, point[self.uses[name]]) for name, c in self.curves.items()
        }
        if None in curves.values():
            return None
        if self.counts is None:
            return self._on_rows(rows, curves, None)
        if rows.size == 1 and (times := self.counts.item(rows[0])) > 1:
            # To the kernels one value is no column, so it could not weight a sum.
            model = self.take(rows.repeat(2), point)
            assert model is not None
            return model._on_rows(np.arange(2), model.curves, np.array([1, times - 1]))
        return self._on_rows(rows, curves, self.counts[rows] if rows.size > 1 else None)

    def _on_rows(self, rows: Array, curves: Mapping[str, Curve], counts: Array | None) -> Self:
        model = self.copy()
        known = {name: v[rows] if np.ndim(v) else v for name, v in self.known.items()}
        model._set_rows(self.response[rows], known, curves, counts)
        model.origin = self.origin and self.origin.take(rows)
        return model

    def _on_repeats(self, rows: Array) -> Self:
        curves = {name: repeated_curve(curve, rows) for name, curve in self.curves.items()}
        return self._on_rows(rows, curves, None)

    def unknowns(self, slots: Array) -> dict[str, Operand]:
        """The family's unknown parameters, in an objective where the model's have these slots."""
        places, found = slots.tolist(), {}
        for name, index in self.slots.items():
            found[name] = Operand.parameter(places[index])
        for name, curve in self.curves.items():
            found[name] = curve.operand(tuple(map(places.__getitem__, self.uses[name].tolist())))
        return found

    _density = staticmethod(density_summand)

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        summed = self.summed
        if resamples is not None:
            summed = family_of(self.family).summed(*self._sample(resamples), **self.known)
        return [self._density(summed, self.unknowns(slots), self._is_narrow(), barrier)]

    def objective_by(self, spans: Array, barrier: float = 0.0) -> Objective:
        """The objective in which each data set is a run of the rows: its first and its count."""
        unknowns = self.unknowns(np.arange(len(self.names)))
        constants = row_constants(self.summed, tuple(unknowns))
        constants = constants if self.counts is None else constants * self.counts
        totals = np.add.reduceat(constants, spans[:, 0])[:, None]
        summand = self._density(self.summed, unknowns, False, barrier, totals)
        return self.objective_of([summand], len(self.names), spans)

    def squares_on(self, spans: Array | None) -> Squares | None:
        """The curve that sets the mean, beside each row's own estimate of it."""
        family = family_of(self.family)
        estimates = family.row_estimates(self.response, **self.known) if self.curves else {}
        name = next(filter(self.curves.__contains__, estimates), None)
        if name is None:
            return None
        target = estimates[name]
        if target is not self.response and count(np.isfinite(target)) < target.size:
            return None
        curve, slots, uses = self.curves[name], self.uses[name], self.in_curves
        if len(self.curves) > 1:
            uses = np.bincount(slots, minlength=uses.size) > 0
        operands = {"curve": curve.operand(tuple(slots.tolist())), "target": Operand.data(target)}
        summand = Summand(least_squares, (), operands, target.size)
        return Squares(Objective([summand], uses.size, spans), uses, lambda p: curve(p[:, slots]))

    @cached_property
    def squares(self) -> Squares | None:
        return self.squares_on(None)

    spurious = spurious_peaks

    def stopped_by_a_row(self, point: Array, beyond: Array, index: int) -> bool:
        values = self._values_at(beyond)
        return not self.discrete and bool(
            family_of(self.family).outside_support(self.response, **values).any()
        )

    # Estimates and starts.

    def _held(self, point: Array, unknown: Array) -> dict[str, Any]:
        """The family's parameters, less those of its own that are unknown."""
        held = {name: point[index] for name, index in self.slots.items() if not unknown[index]}
        curves = {n: np.squeeze(c(point[None, self.uses[n]]))[()] for n, c in self.curves.items()}
        return {**self.known, **held, **curves}

    def _points(self, start: Array, estimates: Mapping[str, Any]) -> Array:
        points = np.empty((*np.broadcast(0, *estimates.values()).shape, start.size))
        points[:] = start
        for name, value in estimates.items():
            points[..., self.slots[name]] = value
        return points

    def _sample(self, resamples: Resamples | None) -> tuple[Array, Array | None]:
        responses, counts = resamples or (None, None)
        return self.response if responses is None else responses, (
            self.counts if counts is None else counts
        )

    def _moves_curves(self, free: Array) -> bool:
        return count(free & self.in_curves) > 0

    def closed_forms(self, resamples: Resamples | None, start: Array, free: Array) -> Array | None:
        if self.curves and self._moves_curves(free):
            return None
        found = family_of(self.family).maximum_likelihood(
            *self._sample(resamples), **self._held(start, free)
        )
        return None if found is None else self._points(start, found)

    def starts_for(self, resamples: Resamples, start: Array, free: Array) -> list[Array]:
        if not (free & self.own).any():
            return []
        found = family_of(self.family).starting_values(
            *self._sample(resamples), **self._held(start, free)
        )
        return [self._points(start, estimates) for estimates in found]

    def moments(self, start: Array, free: Array, resamples: Resamples | None = None) -> Array:
        if self._moves_curves(free):
            return super().moments(start, free)
        held = self._held(start, free)
        return self._points(
            start, family_of(self.family).moment_estimates(*self._sample(resamples), **held)
        )

    def completions(self, start: Array) -> list[Array]:
        unknown = np.isnan(start)
        if not unknown.any():
            return [start]
        try:
            held = self._held(np.where(unknown, 1.0, start), unknown)
        except OUT_OF_DOMAIN:
            return [np.where(unknown, 1.0, start)]
        points = [
            self._points(start, found)
            for found in family_of(self.family).starting_values(self.response, self.counts, **held)
        ]
        # Where the data give nothing usable, as when they are constant, any value inside will do.
        inside = np.where(self.high < np.inf, (self.low + self.high) / 2, np.fmax(self.low + 1, 1))
        return [
            np.where(unknown & ~((point > self.low) & (point < self.high)), inside, point)
            for point in points
        ]

    # New data.

    def distribution(self, point: Array) -> Distribution:
        return self.family(**self._values_at(point))

    def simulate(self, point: Array, key: Key, start: int, stop: int) -> Array:
        refuse_simulation(self)
        return draw_samples(self.distribution(point), key, start, stop, self.response.size)

    def values_on(
        self, point: Array, data: Any, given: Mapping[str, Any], *, whole: bool = False
    ) -> OnRows:
        """The family's parameters on some rows. The data are read once; None means the fitted rows.

        Those parameters that the data cannot give are left out, or with ``whole`` are an error.
        """
        rows = OnRows(self, data, *on_new_rows(self, point, data, given))
        for domain in self.family.parameters if whole else ():
            if domain.name not in {*rows.known, *rows.curves, *self.slots, LOWER, UPPER}:
                refuse_absent(self, domain.name, data, "the distribution")
        return rows

    def predict(self, point: Array, data: Any, given: Mapping[str, Any]) -> Array:
        return self.values_on(point, data, given).means(point[None])[0]
