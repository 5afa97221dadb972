"""Finding a user's formula by calling their function on symbols."""

import functools
import math
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import Formula, Tape
from quincunx.expressions.logarithms import simplified
from quincunx.expressions.symbols import Symbol, Tracer, UntraceableError
from quincunx.jit.compile import is_jitted

_ROUNDING_TRIALS = 6
_RENAMED = {"pow": "power", "lgamma": "gammaln", "atan": "arctan", "asin": "arcsin"}
_RENAMED |= {"acos": "arccos", "asinh": "arcsinh", "atanh": "arctanh"}


class Trace(NamedTuple):
    """A formula, the columns and numbers that it takes, and whether its result varies by row."""

    formula: Formula
    inputs: tuple[Array, ...]
    by_row: bool
    rows: int

    def __call__(self, point: Any, errors: Any = None) -> Any:
        """The formula's value by NumPy. Parameters may be arrays that broadcast with the rows.

        ``errors`` has a relative error for each node, to see what rounding could do.
        """
        values: list[Any] = []
        for operation, *operands in self.formula.nodes:
            if operation.function is not None:
                value = operation.function(*map(values.__getitem__, operands))
                if errors is not None and operation.partials:
                    value = value * (1 + errors[len(values)])
            elif operation is op.TOTAL:
                value = np.sum(values[operands[0]], axis=-1, keepdims=True)
            elif operation is op.COUNT:
                value = self.rows
            elif operation is op.NUMBER:
                value = operands[0]
            else:
                value = (point if operation is op.PARAMETER else self.inputs)[operands[0]]
            values.append(value)
        return values[self.formula.result]

    def rounding(self, point: Array) -> float:
        """About how far rounding moves the total, by trial: much, if large numbers cancel in it."""
        shape = len(self.formula.nodes), _ROUNDING_TRIALS, 1
        errors = EPSILON * np.random.default_rng(0).integers(-1, 2, shape)
        return float(np.std(np.sum(self(point, errors) + errors[0], axis=-1)))

    @property
    def sums_rows(self) -> bool:
        return op.TOTAL in [node[0] for node in self.formula.nodes]

    def take(self, rows: Array | slice) -> "Trace":
        """The formula on some of the rows, if it does not sum over them."""
        inputs = tuple(v[rows] if v.ndim else v for v in self.inputs)
        return Trace(self.formula, inputs, self.by_row, max((v.size for v in inputs), default=1))


class Recording(NamedTuple):
    """What a function did to its ``size`` parameters, step by step, and what it did it with."""

    formula: Formula
    size: int
    inputs: tuple[Array, ...]
    rows: int

    def trace(self) -> Trace:
        inputs = list(self.inputs)
        formula, by_row = simplified(self.formula, self.size, inputs)
        return Trace(formula, tuple(inputs), by_row, self.rows)

    @property
    def works_on_data_alone(self) -> bool:
        """Whether some step has no parameter in it."""
        is_data: list[bool] = []
        for operation, *operands in self.formula.nodes:
            if not operation.is_leaf and all(is_data[i] for i in operands):
                return True
            is_data.append(operation.is_leaf and operation is not op.PARAMETER)
        return False


def trace(*arguments: Any, **options: Any) -> Trace:
    """The formula that `record` finds, ready to run."""
    return record(*arguments, **options).trace()


def record(
    function: Callable[..., Any],
    columns: Mapping[str, Array],
    parameters: Sequence[str],
    rows: int | None,
    *,
    symbolic_columns: bool = False,
) -> Recording:
    """A function's formula, or an `UntraceableError` that says why there is none.

    The function gets the columns themselves, so whatever it does with the data alone is done once,
    by NumPy, and may be anything. With ``symbolic_columns`` that is traced too, which succeeds only
    if each row's value comes from that row alone, or from sums.
    """
    given = columns, parameters, rows, symbolic_columns
    if not is_jitted(function):
        try:
            return _recorded(function, *given)
        except UntraceableError:
            if (rewritten := _for_symbols(function)) is function:
                raise
            return _recorded(rewritten, *given)
    return _recorded(_for_symbols(function), *given)


def _recorded(
    function: Callable[..., Any],
    columns: Mapping[str, Array],
    parameters: Sequence[str],
    rows: int | None,
    symbolic: bool,
) -> Recording:
    inputs: list[Array] = []
    tracer = Tracer(tape := Tape(), inputs, rows)
    given: dict[str, Any] = dict(columns)
    try:
        for j, name in enumerate(parameters):
            given[name] = Symbol(tracer, tape.parameter(j))
        for name, values in columns.items() if symbolic else ():
            given[name] = Symbol(tracer, tracer.node(values))
        own = len(inputs)
        result = tracer.node(function(**given))
    except Exception as error:
        reason = f"it raised {type(error).__name__} when given symbols"
        raise UntraceableError(tracer.refusal or reason) from None
    if tracer.refusal or (symbolic and any(v.ndim for v in inputs[own:])):
        raise UntraceableError(tracer.refusal or "it uses an array that is not a column")
    formula = Formula(tuple(tape.nodes), result)
    return Recording(formula, len(parameters), tuple(inputs), tracer.rows or 1)


def _either(name: str) -> Callable[..., Any]:
    """One of `math`'s functions, extended to symbols and columns."""
    rule, plain = op.RULES[_RENAMED.get(name, name)], getattr(math, name)

    def function(*operands: Any) -> Any:
        if name == "log" and len(operands) == 2:
            return function(operands[0]) / function(operands[1])
        return plain(*operands) if all(map(np.isscalar, operands)) else rule(*operands)

    return function


def _extreme(plain: Callable[..., Any], rule: Callable[..., Any]) -> Callable[..., Any]:
    def function(*operands: Any, **options: Any) -> Any:
        if len(operands) == 1 or options or all(map(np.isscalar, operands)):
            return plain(*operands, **options)
        return functools.reduce(rule, operands)

    return function


_MATH = {name: _either(name) for name in dir(math) if _RENAMED.get(name, name) in op.RULES}
del _MATH["remainder"]  # it rounds to the nearest, where NumPy's rounds down
_STAND_INS: dict[int, Any] = {id(getattr(math, name)): extended for name, extended in _MATH.items()}
_STAND_INS[id(math)] = types.SimpleNamespace(**vars(math) | _MATH)
_BUILT_IN = {"min": _extreme(min, op.MINIMUM), "max": _extreme(max, op.MAXIMUM)}


def _for_symbols(function: Any, depth: int = 3) -> Any:
    """A copy of a function in which `math`, `min`, `max` and compiled helpers take symbols.

    It has its own globals, so the user's module is untouched. With nothing to replace, it is the
    function itself.
    """
    if id(function) in _STAND_INS:
        return _STAND_INS[id(function)]
    if isinstance(function, functools.partial):
        inner = _for_symbols(function.func, depth)
        rewritten = functools.partial(inner, *function.args, **function.keywords)
        return function if inner is function.func else rewritten
    function = function.py_func if is_jitted(function) else function
    if not (depth and isinstance(function, types.FunctionType)):
        return function
    scope, cells = function.__globals__, function.__closure__ or ()
    found = {name: scope[name] for name in function.__code__.co_names if name in scope}
    changed = {
        name: new for name, v in found.items() if (new := _for_symbols(v, depth - 1)) is not v
    }
    changed |= {
        n: _BUILT_IN[n] for n in function.__code__.co_names if n in _BUILT_IN.keys() - found
    }
    try:
        contents = [_for_symbols(cell.cell_contents, depth - 1) for cell in cells]
    except ValueError:  # a variable of the enclosing function has no value yet
        return function
    if not changed and all(new is cell.cell_contents for new, cell in zip(contents, cells)):
        return function
    closure = tuple(map(types.CellType, contents))
    copy = types.FunctionType(
        function.__code__, scope | changed, None, function.__defaults__, closure
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
