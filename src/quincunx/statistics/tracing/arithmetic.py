"""What NumPy's elementwise functions become once a reduction is among their operands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.expressions import operations as op
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.statistics.tracing.formula import extra
from quincunx.statistics.tracing.recording import Recorder

_HIGHEST_POWER = 8
_HELD_BY_FLOATS = (np.float64, np.int64, np.bool_)  # the others wrap round, or round more coarsely
_ARITHMETIC = {
    np.add: op.ADD,
    np.subtract: op.SUBTRACT,
    np.multiply: op.MULTIPLY,
    np.divide: op.DIVIDE,
    np.negative: op.NEGATIVE,
}
KEEP_FLOATS = {*_ARITHMETIC, np.sqrt, np.power}
_BOTH = {np.multiply, np.bitwise_and, np.logical_and}
POLYNOMIAL = {*_ARITHMETIC, *_BOTH, np.positive, np.square, np.power, np.float_power}

# The rules that give NumPy's very digits, and its NaN. NumPy itself does the other functions.
_RULED = {
    *("sqrt", "reciprocal", "absolute", "fabs", "minimum", "maximum"),
    *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
    *("logical_and", "logical_or", "logical_not"),
}
_LOGICAL = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "invert": "logical_not"}
_LOGICAL |= {"bitwise_xor": "not_equal", "multiply": "logical_and"}
_KINKED = {"absolute", "fabs", "minimum", "maximum", "fmin", "fmax"}
_SMOOTH = {
    *("sqrt", "reciprocal", "cbrt", "power", "float_power", "hypot", "logaddexp"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "deg2rad", "rad2deg", "degrees"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "radians"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
    *("expit", "logit", "erf", "erfc", "erfinv", "ndtr", "ndtri", "gammaln", "psi", "xlogy"),
}


def is_linear(function: Any, weighted: Sequence[bool]) -> bool:
    """Whether a result has the weights as a factor just once, given which operands have."""
    if function in (np.add, np.subtract, np.negative):
        return all(weighted)
    if function is np.divide:
        return not weighted[1]
    return function is np.multiply and not all(weighted)


def polynomial(recorder: Recorder, function: Any, nodes: Sequence[int], dtype: Any) -> int | None:
    """The node for sums, products and small whole powers; None for anything else."""
    if dtype.kind == "b" or function not in POLYNOMIAL:
        is_product = dtype.kind == "b" and function is np.multiply
        return recorder.apply(op.MULTIPLY, *nodes) if is_product else None
    if function in _ARITHMETIC:
        return recorder.apply(_ARITHMETIC[function], *nodes)
    exponent = {np.positive: 1, np.square: 2}.get(function)
    if function in (np.power, np.float_power) and recorder.graph.nodes[nodes[1]][0] is op.NUMBER:
        exponent = recorder.graph.nodes[nodes[1]][1]
    if exponent not in range(1, _HIGHEST_POWER + 1):
        return None
    return _by_rule(recorder, op.power, nodes[:1], exponent)


def _by_rule(recorder: Recorder, rule: Any, nodes: Sequence[int], *constants: Any) -> int:
    tracer = Tracer(recorder.graph)
    return tracer.node(rule(*(Symbol(tracer, node) for node in nodes), *constants))


def on_numbers(
    recorder: Recorder, function: Any, nodes: Sequence[int], dtype: Any, is_size: Sequence[bool]
) -> int:
    """The node for a function of reductions whose value has this type in NumPy."""
    if dtype not in _HELD_BY_FLOATS:
        recorder.refuse(f"it computes with {dtype}")
    if (node := polynomial(recorder, function, nodes, dtype)) is not None:
        return node
    name, last = function.__name__, recorder.graph.nodes[nodes[-1]]
    if dtype.kind == "b":
        name = _LOGICAL.get(name, name)
    # Floats would add truth values, have no bits, and not divide by zero as whole numbers do.
    is_whole_division = name in ("floor_divide", "remainder", "fmod") and not is_size[-1]
    if (
        name in ("add", "subtract")
        or (dtype.kind != "f" and (is_whole_division or name == "reciprocal"))
        or (
            not any(types.startswith("d") for types in getattr(function, "types", "d"))
            and name not in _RULED
        )
    ):
        recorder.refuse(f"it uses {name} on {dtype} results")
    if name not in _SMOOTH and not all(is_size):
        recorder.kinks |= name in _KINKED
        recorder.jumps |= name not in _KINKED
    if function is np.power and last == (op.NUMBER, 0.5):
        return recorder.apply(op.SQRT, nodes[0])
    if name in _RULED or function is np.where:
        return _by_rule(recorder, op.RULES.get(name, op.WHERE), nodes)
    if dtype.kind == "b":
        return recorder.apply(op.WHERE, recorder.apply(extra(name, function), *nodes), 1, 0)
    return recorder.apply(extra(name, function), *nodes)
