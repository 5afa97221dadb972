"""A log-likelihood that the user wrote."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.counts import occurring_rows, read_counts
from quincunx.data.frames import column_names, is_table
from quincunx.data.origin import origin_of, rows_lost
from quincunx.data.rows import Rows
from quincunx.models.counted import counted_rows, repeated_curve
from quincunx.models.curve import (
    OUT_OF_DOMAIN,
    Curve,
    python_function,
    read_arguments,
    split_arguments,
)
from quincunx.models.model import EXPLORED_ROWS, Model, Resamples, sample_of_rows
from quincunx.models.pieces import in_pieces
from quincunx.models.space import unbounded_space
from quincunx.models.summands import Operand, Summand, own_function

_ROLE = "the log-likelihood function"
_NUDGE = 1e-3


class FunctionModel(Model):
    """A function that gives a term for each row, or their total."""

    is_proper = False
    _start: Array

    def __init__(
        self, function: Callable[..., Any], data: Any, *, omit: bool, counts: Any = None
    ) -> None:
        if not callable(function):
            raise TypeError(f"loglik is {function!r} but must be a function")
        if data is not None and not is_table(data):
            split_arguments(function, "loglik", ())
            data = {next(iter(inspect.signature(function).parameters)): data}
        self.available = () if data is None else tuple(column_names(data))
        labels, parameters = split_arguments(function, "loglik", self.available)
        if counts is None:
            rows = read_arguments(data, labels, "loglik", omit)
            columns, rows = rows.columns, rows.require_some()
            self.n_omitted = rows.n_omitted
        else:
            columns, rows = self._read_counted(function, data, labels, parameters, counts, omit)
        self.origin = origin_of(data, columns, rows.taken) if labels else None
        self.arguments = {label: rows.columns[label].decoded() for label in labels}
        self.curve = Curve(function, _ROLE, self.arguments, parameters, None)
        self._rows = rows.size or None
        vars(self).update(unbounded_space(parameters))
        self.title = f"loglik({', '.join(labels + parameters)})"

    def _read_counted(
        self,
        function: Callable[..., Any],
        data: Any,
        labels: tuple[str, ...],
        parameters: tuple[str, ...],
        counts: Any,
        omit: bool,
    ) -> tuple[Mapping[Any, Column], Rows]:
        """The function's columns, and the rows of them to use."""
        if not labels:
            raise TypeError("counts needs rows, but loglik takes no column of data; pass data=")
        columns = read_arguments(data, labels, "loglik", True).columns
        # A column may itself be called "counts", so these go by their places.
        placed: dict[Any, Column] = dict(enumerate(columns.values()))
        placed["counts"] = read_counts(counts, data)
        stated = occurring_rows(placed, omit)
        rows = stated.require_some()
        self.n_omitted = rows_lost(stated, rows)
        own = {label: rows.columns[j].decoded() for j, label in enumerate(labels)}
        rows = counted_rows(rows, [Curve(function, _ROLE, own, parameters, rows.size)])
        self.counts = rows.get("counts")
        return columns, Rows(dict(zip(labels, rows.columns.values())), rows.size, rows.taken)

    def _on_repeats(self, rows: Array) -> Self:
        model = self.copy()
        model.curve, model.counts, model._rows = repeated_curve(self.curve, rows), None, rows.size
        model.arguments, model.origin = model.curve.columns, self.origin and self.origin.take(rows)
        return model

    @property
    def n(self) -> int | None:  # type: ignore[override]
        if self.counts is not None:
            return int(self.counts.sum())
        return self.curve.width if (self.curve.width or 1) > 1 else self._rows

    @property
    def cost(self) -> float:  # type: ignore[override]
        rows = self.n if self.counts is None else self.counts.size
        return 10 * (rows or 100) + (0 if self.curve.compiled or self.curve.trace else 1e4)

    def loglik(self, points: Array) -> Array:
        if (counts := self.counts) is not None:
            totals = in_pieces(
                lambda p: (self.curve(points[p]) * counts).sum(1), len(points), counts.size
            )
            return np.fmax(totals, -np.inf)
        width = self.n or (1 if self.curve.width else 2**30)
        totals = in_pieces(lambda piece: self.curve(points[piece]).sum(axis=1), len(points), width)
        return np.fmax(totals, -np.inf)

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        return self.curve(point[None])[0]

    def functions(self) -> list[Curve]:
        return [self.curve]

    def traced(self, point: Array) -> Self:
        model = self.copy()
        model.curve, model._start = self.curve.traced(point), point
        return model

    def thinned(self, point: Array) -> Self | None:
        size = self.curve.width or 1
        if size < 5 * EXPLORED_ROWS or size != (self._rows or size):
            return None
        curve = self.curve.take(sample_of_rows(size), point)
        if curve is None or curve.width != EXPLORED_ROWS:
            return None
        small = self.copy()
        small.curve, small.arguments, small._rows = curve, curve.columns, EXPLORED_ROWS
        small.counts = None if self.counts is None else self.counts[sample_of_rows(size)]
        return small

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        curve, own, counts = (
            self.curve,
            tuple(slots.tolist()),
            resamples.counts if resamples else None,
        )
        if resamples is not None and counts is None:
            raise ValueError(f"{self.title} cannot be fitted to simulated data; use a family")
        if resamples is None and self.counts is not None:
            counts = self.counts[None]
        trace, by_row = curve.trace, (curve.width or 1) > 1
        if trace is not None and counts is not None and not by_row:
            trace = curve.traced_with_columns(self._start)
        if trace is None and not (by_row and curve.compiled):
            terms = Operand.function(python_function(self._total_on(counts), 1), own)
            return [Summand(own_function, (), {"terms": terms}, 1, False)]
        operands = {} if counts is None else {"_weights": Operand.data(counts)}
        operands["terms"] = (
            curve.operand(own) if trace is None else Operand(trace.formula, own, trace.inputs)
        )
        rows = trace.rows if trace else curve.width or 1
        return [Summand(own_function, (), operands, rows, trace is not None)]

    def _total_on(self, counts: Array | None) -> Callable[[int, Array], Any]:
        """The function's total as written, on each data set."""
        curve = self.curve
        if counts is None:
            return lambda _, point: curve.at(point).sum()
        if curve.width == counts.shape[1]:
            return lambda i, point: np.where(counts[i] > 0, curve.at(point) * counts[i], 0).sum()

        @functools.lru_cache(maxsize=1)
        def repeated(data_set: int) -> Curve:
            repeats = counts[data_set].astype(np.int64)
            return curve.on({k: np.repeat(v, repeats) for k, v in self.arguments.items()}, None)

        return lambda data_set, point: repeated(data_set).at(point).sum()

    def rounding(self, point: Array) -> float:
        found = 0.0 if self.curve.trace is None else self.curve.trace.rounding(point)
        return found if self.counts is None else found * float(self.counts.mean())

    def stopped_by_a_row(self, point: Array, beyond: Array, index: int) -> bool:
        """It is if only some rows are ruled out, or if the edge moves with the data."""
        with suppress(*OUT_OF_DOMAIN):
            terms = self.curve(beyond[None])[0]
            if terms.size > 1:
                return bool((terms == -np.inf).any() and np.isfinite(terms).any())
            for factor in 1 - _NUDGE, 1 + _NUDGE:
                columns = {
                    k: v * factor if v.dtype.kind == "f" else v for k, v in self.arguments.items()
                }
                if terms[0] == -np.inf and np.isfinite(
                    self.curve.on(columns, None)(beyond[None]).sum()
                ):
                    return True
        return False
