"""The parts of a log-likelihood, and the rules that write each into a graph."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import SHARED, Formula, Graph
from quincunx.expressions.symbols import Symbol

_WIDER = 10.0  # a doubted likelihood's flat version is this much wider, and this much lower
Symbols = Mapping[str, Symbol]
Total = Callable[[Any], Symbol]


def _leaf(make: Callable[[Graph], int]) -> Formula:
    graph = Graph()
    return graph.formula(make(graph))


_PARAMETER = _leaf(lambda graph: graph.parameter(0))
_INPUTS = _leaf(lambda graph: graph.input(0, SHARED)), _leaf(lambda graph: graph.input(0, 0))
_RESULTS = tuple(_leaf(lambda g, p=part: g.result_of(0, p, ())) for part in (SHARED, 0))  # type: ignore[misc]


class Function(NamedTuple):
    """A function that runs as written, as `quincunx.kernels.solver.differences` calls it.

    Attributes
    ----------
    handle, owner : what the kernel calls it by, and the object that must outlive that.
    columns : a compiled function's columns, one after another. None for a Python function.
    width : how many values it gives.
    """

    handle: int
    owner: Any
    columns: Array | None
    width: int


class Operand(NamedTuple):
    """A formula, the positions of its parameters among the model's, and its inputs.

    An input is a number or a column, with a first axis more if each data set has its own.
    """

    formula: Formula
    slots: tuple[int, ...]
    inputs: tuple[Any, ...]

    @staticmethod
    @functools.cache
    def parameter(slot: int) -> "Operand":
        return Operand(_PARAMETER, (slot,), ())

    @classmethod
    def data(cls, values: Any) -> "Operand":
        values = np.asarray(values)
        return cls(_INPUTS[values.ndim > 0 and values.shape[-1] > 1], (), (values,))

    @classmethod
    def function(cls, function: Function, slots: tuple[int, ...]) -> "Operand":
        return cls(_RESULTS[function.width > 1], slots, (function,))


class Summand(NamedTuple):
    """One table's share of an objective: ``rule(operands, total, *options)``, as a symbol.

    ``total`` sums over the rows, each weighted by the operand "_weights" if there is one, as do
    the sums in later operands. Programs are cached on the rule and its options.
    """

    rule: Callable[..., Symbol]
    options: tuple[Any, ...]
    operands: Mapping[str, Operand]
    rows: int
    is_differentiable: bool = True  # taking any function that runs as written to be locally linear


def own_function(operands: Symbols, total: Total) -> Symbol:
    """The user's terms for each row, or their own total."""
    terms = operands["terms"]
    return total(terms) if terms.by_row else terms


def least_squares(operands: Symbols, total: Total) -> Symbol:
    """The normal log-likelihood of a curve, with the spread solved for, less its constant."""
    residuals = operands["target"] - operands["curve"]
    rows = total(1)
    return -0.5 * rows * op.LOG(total(op.CHAIN(residuals, residuals)) / rows + 1e-300)


def with_doubt(value: Any, doubt: Any, top: Any) -> Any:
    """A log-likelihood mixed with a flat version of itself; see `quincunx.joint`."""
    fall = op.WHERE(op.BELOW(top + 1, value), -1, top - value)
    flat = top - np.log(_WIDER) - np.log1p(2 * fall / _WIDER**2)
    return np.logaddexp(np.log1p(-doubt) + value, np.log(doubt) + flat)


def doubted(operands: Symbols, total: Total, rule: Callable[..., Symbol], *options: Any) -> Any:
    return with_doubt(rule(operands, total, *options), operands["_doubt"], operands["_top"])


def negated(operands: Symbols, total: Total, rule: Callable[..., Symbol], *options: Any) -> Any:
    return -rule(operands, total, *options)
