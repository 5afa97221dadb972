"""A user's function of some estimates, as ``derive`` takes it: traced, or else run as written."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import is_instance, shown
from quincunx.data.options import suggestion
from quincunx.expressions import operations as op
from quincunx.expressions.graph import SHARED
from quincunx.expressions.purity import fingerprint, is_pure
from quincunx.expressions.symbols import Symbol, UntraceableError
from quincunx.expressions.tracing import Trace, trace

_AGREES = 1e-9  # a trace's powers and special functions round differently
_MOST_TRACED = 64  # values in a list or a dict, each of which takes a call on symbols
_VALUES_AT_ONCE = 2**18  # for a function that sums over an array of its own


@functools.cache
def _named_values() -> type:
    import pandas as pd

    class NamedValues(pd.Series):  # type: ignore[misc]
        """A Series in which a whole number that is no name is a position, as in an array."""

        def __getitem__(self, key: Any) -> Any:
            if isinstance(key, (str, int, np.integer)) and key not in self.index:
                if not isinstance(key, str):
                    return self.iloc[key]
                names = list(self.index)
                raise KeyError(f"{key!r} is not among {shown(names, 12)}{suggestion(key, names)}")
            return super().__getitem__(key)

    return NamedValues


def _unpacked(answer: Any) -> tuple[Any, Any]:
    """The values in a function's answer, and their names if they have any."""
    if isinstance(answer, Mapping):
        return list(answer.values()), list(answer)
    if is_instance(answer, "pandas", "Series"):
        return answer.to_numpy(), answer.index
    return answer, getattr(answer, "_fields", None)


@functools.lru_cache(maxsize=128)
def _memory_for(*key: Any) -> list[Any]:
    """A place for a pure function's traces, and for the labels whose identity is in the key."""
    return []


class Derivation:
    """The function at any values of the estimates, which it gets in the form that users see them.

    Parameters
    ----------
    centre, labels : the estimates, and their names as an Index if they have any.
    varying : which of the flattened estimates are not constants; by default all.

    Attributes
    ----------
    estimate, names : the function's answer at the centre, and the names in it.
    label : what to call it.
    traces : a formula of the flattened estimates for each of its values, or None.
    """

    def __init__(
        self, function: Callable[[Any], Any], centre: Array, labels: Any, varying: Any = None
    ) -> None:
        if not callable(function):
            raise TypeError(
                f"derive was given {function!r} but needs a function of the estimates, such as "
                'lambda p: p["a"] / p["b"]'
            )
        self.function, self.labels, self._shape = function, labels, centre.shape
        self.centre = centre.ravel()
        self.varying = np.ones(centre.size, bool) if varying is None else varying
        name = getattr(function, "__name__", "<")
        self.label = "derived quantity" if name.startswith("<") else name
        try:
            with np.errstate(all="ignore"):
                answer = function(self._argument(self.centre.copy()))
        except TypeError as error:
            error.add_note('The function gets all the estimates as one argument: p["a"] is one.')
            raise
        values, self.names = _unpacked(answer)
        try:
            self.estimate = np.asarray(values)
            is_sound = self.estimate.dtype.kind in "biuf" and self.estimate.size > 0
        except ValueError:  # its parts differ in length
            is_sound = False
        if not is_sound or (self.names is not None and self.estimate.ndim > 1):
            raise TypeError(
                f"the function returned {answer!r:.60} but must return a number, an array of "
                "them, or a dict or Series with a number for each name"
            )
        self.estimate = self.estimate.astype(np.float64)
        self.traces = self._remembered()

    def _argument(self, values: Array) -> Any:
        if self.labels is None:
            return values.reshape(self._shape)[()]
        return _named_values()(values, self.labels.view(), values.dtype, copy=False)

    def as_written(self, point: Array) -> Array:
        """Its flattened values from one real call; NaN where that is out of its domain."""
        try:
            answer = self.function(self._argument(point.copy()))
        except (ArithmeticError, ValueError):
            return np.full(self.estimate.size, np.nan)
        return np.asarray(_unpacked(answer)[0], np.float64).reshape(self.estimate.size)

    @np.errstate(all="ignore")
    def at(self, points: Array, which: int | None = None) -> Array:
        """A row for each of its values, or only one such row; a column for each row of points."""
        chosen = slice(None) if which is None else slice(which, which + 1)
        if self.traces is None:
            table = np.array([self.as_written(point)[chosen] for point in points]).T
        else:
            table = np.array([_values_of(found, points) for found in self.traces[chosen]])
        return table if which is None else table[0]

    def on(self, replicates: Array) -> Array:
        """Its values for replicates of the varying estimates, which lie along the last axis."""
        points = np.tile(self.centre, (replicates.shape[-1], 1))
        points[:, self.varying] = replicates.reshape(-1, len(points)).T
        return self.at(points).reshape(*self.estimate.shape, len(points))

    @np.errstate(all="ignore")
    def uses(self, points: Array) -> Array:
        """For each of its values, which estimates it depends on, at least near these points.

        A formula's constants count, since it must be given them.
        """
        used = np.zeros((self.estimate.size, self.centre.size), bool)
        for row, found in zip(used, self.traces or ()):
            for node in found.formula.nodes:
                if node[0] is op.PARAMETER:
                    row[node[1]] = True
        for point in points if self.traces is None else ():
            values = self.as_written(point)
            for index in np.flatnonzero(self.varying & ~used.all(axis=0)):
                # NaN spreads through arithmetic, and a long way tips any comparison.
                for other in np.array([np.nan, -1e3, 1e3]) * (abs(point[index]) + 1):
                    moved = self.as_written(np.where(np.arange(point.size) == index, other, point))
                    used[:, index] |= moved != values
        return used

    def _remembered(self) -> list[Trace] | None:
        """`_traced`, once for a function that names nothing which can change."""
        if (known := fingerprint(self.function)) is None:
            return self._traced()
        if not (memory := _memory_for(known, self._shape, id(self.labels))):
            traces = self._traced()
            if traces is None or not is_pure(*known):
                return traces
            memory += traces, self.labels
        return list(memory[0])

    @np.errstate(all="ignore")
    def _traced(self) -> list[Trace] | None:
        function, size = self.function, self.estimate.size

        def on_symbols(which: int, **symbols: Symbol) -> Any:
            given = np.fromiter(symbols.values(), object)
            values = _unpacked(function(self._argument(given)))[0]
            return values if isinstance(values, Symbol) else values[which]

        def traced(which: int) -> Trace:
            return trace(functools.partial(on_symbols, which), {}, names, None)

        names = [f"x{j}" for j in range(self.centre.size)]
        try:
            first = traced(0)
            if first.by_row and not first.sums_rows and first.rows == size:
                traces = [_one_row(first, row) for row in range(size)]
            elif first.by_row or size > _MOST_TRACED:
                return None
            else:
                traces = [first, *map(traced, range(1, size))]
        except UntraceableError:
            return None
        # Each estimate moves by its own share, so that no symmetry can hide a difference.
        centre = (math.copysign(1e3, x) if math.isinf(x) else x for x in self.centre.tolist())
        near = np.array([x * (1 - 1e-2 / j) or 1e-3 for j, x in enumerate(centre, 2)])
        if any(found.by_row for found in traces):
            return None
        for found, real in zip(traces, self.as_written(near).tolist()):
            ours = _values_of(found, near[None]).item()
            if not (math.isclose(ours, real, rel_tol=_AGREES) or (ours != ours and real != real)):
                return None
        return traces


def _one_row(found: Trace, row: int) -> Trace:
    """The formula of one element of an array, with each column's entry as a plain number."""
    nodes = tuple((*n[:2], SHARED) if n[0] is op.INPUT else n for n in found.formula.nodes)
    inputs = tuple(np.array(v[row]) if v.ndim else v for v in found.inputs)
    return Trace(found.formula._replace(nodes=nodes), inputs, False, 1)


def _values_of(found: Trace, points: Array) -> Array:
    def compute(piece: Array) -> Array:
        return (found(piece.T[..., None]) + np.zeros((len(piece), 1)))[:, 0]

    pieces = -(-len(points) * found.rows // _VALUES_AT_ONCE)
    if pieces < 2:
        return compute(points)
    return np.concatenate([compute(piece) for piece in np.array_split(points, pieces)])
