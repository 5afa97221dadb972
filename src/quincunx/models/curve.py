"""A user's function of columns and parameters."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np
from numba import TypingError

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.columns import read_variable
from quincunx.data.frames import column
from quincunx.data.numbers import to_floats
from quincunx.data.rows import Rows
from quincunx.expressions.evaluation import rows_at
from quincunx.expressions.purity import fingerprint, is_pure
from quincunx.expressions.symbols import UntraceableError
from quincunx.expressions.tracing import Recording, Trace, record
from quincunx.jit.compile import is_jitted
from quincunx.jit.user_curves import curve_worker, worker_handle
from quincunx.jit.user_functions import calls_python, has_own_threads
from quincunx.models.summands import Function, Operand
from quincunx.results.base import read_only
from quincunx.runner.threads import call_users, spread_users

# A search goes where the user never meant their function to, as to a negative logarithm.
OUT_OF_DOMAIN = (ArithmeticError, ValueError)
_AGREES = 1e-9  # of the values' size; a trace's powers and special functions round differently
_CHECKED_ROWS = 1000
_CHECKED_SCALES = (0.9937, 1.1e-3, 1.3e-9)  # of the start: the later ones if values overflow


class ShapeError(TypeError):
    """A function's answer is of the wrong size. Unlike a ValueError, no search passes over it."""


def _named_arguments(function: Callable[..., Any]) -> dict[str, bool]:
    """The arguments that can be given by name, and whether each must be."""
    try:
        arguments = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return {}
    if any(a.kind is a.POSITIONAL_ONLY for a in arguments):
        return {}
    named = (a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY))
    return {a.name: a.default is a.empty for a in named}


@functools.lru_cache(maxsize=256)
def _arguments_in(code: CodeType, n_defaults: int) -> dict[str, bool]:
    """The same for a plain function. Reading a signature takes a tenth of a small fit."""
    cells = tuple(CellType() for _ in code.co_freevars)
    return _named_arguments(FunctionType(code, {}, None, (None,) * n_defaults, cells))


def split_arguments(
    function: Callable[..., Any], role: str, columns: Sequence[Any]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A function's columns and its parameters. Other arguments with a default are left alone."""
    if type(function) is FunctionType and not (vars(function) or function.__kwdefaults__):
        named = _arguments_in(function.__code__, len(function.__defaults__ or ()))
    else:
        named = _named_arguments(function)
    if not named:
        raise TypeError(
            f"{role} is {function!r}, which has no named arguments; write a function whose "
            "arguments are columns and parameters, such as lambda age, a, b: a + b * age"
        )
    labels, parameters = [], []
    for name, is_needed in named.items():
        if name in columns:
            labels.append(name)
        elif is_needed:
            parameters.append(name)
    return tuple(labels), tuple(parameters)


def read_arguments(data: Any, labels: Iterable[str], role: str, omit: bool) -> Rows:
    """The columns that a function takes. Infinity may mean something, as an open interval's end."""
    columns = {
        c: read_variable(column(data, c, role), f"column {c!r}", may_be_infinite=True)
        for c in labels
    }
    return Rows.read(columns, omit)


@functools.lru_cache(maxsize=256)
def _memory_for(*key: Any) -> list[Recording | None]:
    """A place for a function's recording, less its columns; or for None, if it has no fixed one."""
    return []


class Curve:
    """A function joined to its columns, to be evaluated at many values of its parameters.

    Attributes
    ----------
    role : what messages call it.
    width : how many values it gives at a point: 1, or one for each row. None until it is called.
    trace : its formula, once `traced` has found one; refusal : why that found none.
    """

    trace: Trace | None = None
    refusal: str | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        role: str,
        columns: Mapping[str, Array],
        parameters: tuple[str, ...],
        rows: int | None,
    ) -> None:
        self.function, self.role, self.parameters, self.rows = function, role, parameters, rows
        self.columns = {name: read_only(values) for name, values in columns.items()}
        self.width: int | None = None
        self._slots: tuple[int, ...] | None = None
        if is_jitted(function):
            slots = {name: j for j, name in enumerate(columns)}
            slots |= {name: ~j for j, name in enumerate(parameters)}
            order = list(inspect.signature(function).parameters)[: len(slots)]
            if set(order) == set(slots):
                self._slots = tuple(slots[name] for name in order)

    @property
    def compiled(self) -> bool:
        return self._slots is not None

    @cached_property
    def _table(self) -> Array:
        numbers = [to_floats(values, f"column {name!r}") for name, values in self.columns.items()]
        return np.array(numbers) if numbers else np.empty((0, 1))

    def on(self, columns: Mapping[str, Array], rows: int | None) -> "Curve":
        """The same function on other rows."""
        own = {name: columns[name] for name in self.columns}
        return Curve(self.function, self.role, own, self.parameters, rows)

    def on_some(self, rows: Array) -> "Curve":
        """The same function on these of its own rows."""
        return self.on({name: values[rows] for name, values in self.columns.items()}, rows.size)

    # Tracing.

    def traced(self, point: Array) -> "Curve":
        """The function as it stands now: as a formula, if it has one that real calls bear out.

        Otherwise it is called at the point, unguarded, so that the user's own mistakes reach them.
        A value that is not known is taken as 1.
        """
        if self.trace is not None or self.refusal is not None:
            return self
        curve = object.__new__(Curve)
        curve.__dict__ = vars(self).copy()
        try:
            curve.trace = self._remembered(point) or self._recorded(point).trace()
        except UntraceableError as error:
            curve.trace, curve.refusal = None, f"{self.role} runs as written, since {error}"
        if curve.trace is None:
            curve(np.where(point == point, point, 1.0)[None])
        else:
            curve.width = curve.trace.rows if curve.trace.by_row else 1
        return curve

    def _recorded(self, point: Array, *, symbolic_columns: bool = False) -> Recording:
        given = self.function, self.columns, self.parameters, self.rows
        recording = record(*given, symbolic_columns=symbolic_columns)
        self._check(recording.trace(), point)
        return recording

    def _remembered(self, point: Array) -> Trace | None:
        """The formula of a pure function that takes columns of floats as they are."""
        known, columns = fingerprint(getattr(self.function, "py_func", self.function)), self.columns
        for values in columns.values():
            if values.dtype.char != "d" or values.size < 2:
                return None
        if known is None or not columns:
            return None
        memory = _memory_for(known, *columns, None, *self.parameters)
        if not memory:
            recording = None
            with suppress(UntraceableError):
                found = self._recorded(point, symbolic_columns=True) if is_pure(*known) else None
                if found is not None and not found.works_on_data_alone:
                    recording = found._replace(inputs=found.inputs[len(columns) :])
            memory.append(recording)
        if memory[0] is None:
            return None
        formula, size, numbers, _ = memory[0]
        return Recording(formula, size, (*columns.values(), *numbers), values.size).trace()

    def _check(self, found: Trace, point: Array) -> None:
        was_called = False
        for scale in _CHECKED_SCALES:
            near = np.array([scale * (x or 0.5 if x == x else 1.0) for x in point.tolist()])
            try:
                real, sample = self._sampled(found, near)
            except OUT_OF_DOMAIN:
                continue
            except Exception:
                break
            ours, was_called = sample(near), True
            misses = ours - real
            if misses.dot(misses) <= _AGREES**2 * real.dot(real) < math.inf:
                return
            finite = np.isfinite(real)
            size = np.abs(real[finite]).max(initial=0)
            if not np.allclose(np.nan_to_num(ours), np.nan_to_num(real), 0, _AGREES * size):
                raise UntraceableError("it is random, keeps state, or treats symbols differently")
            if finite.any():
                return
        if not was_called:
            raise UntraceableError("it raises when given numbers")

    def _sampled(self, found: Trace, point: Array) -> tuple[Array, Trace]:
        """The function's real values on some rows, and its formula on those.

        A compiled function runs as Python, uncompiled.
        """
        function = getattr(self.function, "py_func", self.function)
        if self._slots is not None and found.by_row and not found.sums_rows:
            rows, given = slice(0, None, 1 + found.rows // 4), dict(zip(self.parameters, point))
            with suppress(TypeError, IndexError):  # it was written for arrays
                each = [
                    function(**dict(zip(self.columns, r)), **given) for r in self._table.T[rows]
                ]
                return np.array(each, np.float64), found.take(rows)
        values = np.array(self.at(point, function), np.float64, ndmin=1, copy=None)
        if values.size != (found.rows if found.by_row else 1):
            raise ShapeError
        if values.size < 2 * _CHECKED_ROWS or found.sums_rows:
            return values, found
        rows = slice(0, None, values.size // _CHECKED_ROWS)
        return values[rows], found.take(rows)

    def traced_with_columns(self, point: Array) -> Trace | None:
        """The formula with no work done on the data beforehand, so that it holds for any rows."""
        with suppress(UntraceableError):
            return self._recorded(point, symbolic_columns=True).trace()
        return None

    def operand(self, slots: tuple[int, ...]) -> Operand:
        """The traced curve, for an objective in which its parameters have these positions."""
        if self.trace is not None:
            return Operand(self.trace.formula, slots, self.trace.inputs)
        assert self.width is not None
        if self._slots is None:
            return Operand.function(python_function(self.caller(), self.width), slots)
        worker = curve_worker(self.function, self._slots)
        if has_own_threads(worker) or calls_python(worker):  # it cannot run on the solver's threads
            return Operand.function(
                python_function(lambda _, p: self(p[None])[0], self.width), slots
            )
        return Operand.function(
            Function(worker_handle(worker), worker, self._table, self.width), slots
        )

    def take(self, rows: Array, point: Array) -> "Curve | None":
        """The traced curve on some of its rows; None if their values depend on the others."""
        part = self.on_some(rows)
        if self.trace is not None:
            part.trace, part.width = self.trace.take(rows), rows.size if self.trace.by_row else 1
            return None if self.trace.sums_rows else part
        with suppress(*OUT_OF_DOMAIN, TypeError, IndexError):
            whole = self(point[None])
            if np.allclose(part(point[None]), whole[:, rows] if whole.size > 1 else whole, 1e-9, 0):
                return part
        return None

    def extends_to(self, other: "Curve", point: Array) -> bool:
        """Whether this is the same curve on other rows, as ``a + b * (x - x.mean())`` is not."""
        if self.compiled:
            return True
        n = self.rows or 1
        fitted = np.broadcast_to(self(point[None])[0], n)
        close = partial(np.allclose, rtol=1e-9, atol=5e-3 * np.ptp(fitted))  # solvers are rough

        def same_alone(rows: Array) -> bool:
            return close(self.on_some(rows)(point[None])[0], fitted[rows])

        with suppress(*OUT_OF_DOMAIN, TypeError, IndexError):
            if all(
                same_alone(np.sort(half)) for half in np.array_split(fitted.argsort(), min(n, 2))
            ):
                return True
        # A curve that runs through its rows in order, as a stock model does, can be continued.
        return (
            (other.rows or 0) >= n
            and all(np.array_equal(other.columns[k][:n], v) for k, v in self.columns.items())
            and close(other(point[None])[0, :n], fitted)
        )

    # Values.

    def __call__(self, points: Array) -> Array:
        """The values, of shape (P, width), for P rows of values of its own parameters."""
        if self.trace is not None:
            return rows_at(self.trace, points)
        if self._slots is not None:
            table, worker = self._table, curve_worker(self.function, self._slots)
            out = np.empty((len(points), table.shape[1]))
            arrays = table.ravel(), points.flatten(), out.ravel()
            try:
                spread_users(worker, len(out), *arrays, table.shape[1], cost=5 + table.shape[1])
            except TypingError:  # it was written for arrays, and so it is called with them
                self._slots = None
            else:
                self.width = out.shape[1]
                return out
        first = self.at(points[0])
        if self.width is None:
            self.width = first.size
        if len(points) == 1 and first.shape == (self.width,):
            return first[None].astype(np.float64)
        out = np.empty((len(points), self.width))
        out[0] = first
        seen = {points[0].tobytes(): 0}
        for index in range(1, len(points)):
            earlier = seen.setdefault(points[index].tobytes(), index)
            out[index] = out[earlier] if earlier < index else self.at(points[index])
        return out

    def caller(self) -> Callable[[int, Array], Any]:
        """`at` for the solver's many calls, without the checks that the first has passed."""
        if is_jitted(self.function):
            return lambda _, point: self.at(point)
        code = self.function.__code__ if isinstance(self.function, FunctionType) else None
        if code and code.co_varnames[: code.co_argcount] == (*self.columns, *self.parameters):
            in_order = partial(self.function, *self.columns.values())
            return lambda _, point: in_order(*point.flat)  # keywords take a microsecond more
        function, names = partial(self.function, **self.columns), self.parameters
        return lambda _, point: function(**dict(zip(names, point)))

    def at(self, point: Array, function: Any = None) -> Array:
        """One real call, with whole columns."""
        try:
            answer = call_users(
                function or self.function, **self.columns, **dict(zip(self.parameters, point.flat))
            )
        except (TypeError, ValueError, IndexError) as error:
            for name, values in self.columns.items() if isinstance(error, TypeError) else ():
                to_floats(values, f"column {name!r}")  # text where numbers were meant?
            error.add_note(
                f"{self.role} is called with whole columns, and numbers as floats: use np.exp for "
                "math.exp, np.where for if, and .astype(int) to index."
            )
            raise
        values = np.asarray(answer)
        if values.dtype.kind not in "biuf":
            raise ShapeError(f"{self.role} returned {answer!r:.60} but must return real numbers")
        expected = self.width or self.rows or values.size
        if values.ndim > 1 or values.size not in (1, expected):
            raise ShapeError(
                f"{self.role} returned an array of shape {values.shape} but must return a number "
                f"or one for each of the {expected:,} rows"
            )
        return values


def python_function(compute: Callable[[int, Array], Any], width: int) -> Function:
    """``compute(data_set, point)`` as kernels call it. It is NaN where it is out of its domain."""

    def function(data_set: int, point: Any, out: Any) -> None:
        try:
            np.frombuffer(out)[:] = compute(data_set, np.frombuffer(point))
        except OUT_OF_DOMAIN:
            np.frombuffer(out)[:] = np.nan

    return Function(id(function), function, None, width)
