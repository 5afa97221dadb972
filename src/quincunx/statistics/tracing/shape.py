"""What can be proved of a traced formula from its graph: its range, and whether it is linear."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import Node
from quincunx.expressions.operations import Operation
from quincunx.statistics.tracing.formula import MEAN, Formula, Split, Values, Variable, by_numpy

Span: TypeAlias = tuple[float, float]
ANY, POSITIVE, SHARE = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)

_RANGES = {"sqrt": POSITIVE, "exp": POSITIVE, "tanh": (-1.0, 1.0)}
_RANGES |= dict.fromkeys(("expit", "ndtr", "less", "less_equal", "equal"), SHARE)


def _product(a: Span, b: Span) -> Span:
    corners = [x * y if x and y else 0.0 for x in a for y in b]
    return min(corners), max(corners)


def _reciprocal(a: Span) -> Span:
    low, high = a
    if low < 0 < high or low == high == 0:
        return ANY
    return (1 / high if high else -math.inf), (1 / low if low else math.inf)


def _size(a: Span) -> Span:
    return max(a[0], -a[1], 0.0), max(-a[0], a[1])


def _span(nodes: Sequence[Node], node: Node, spans: Sequence[Span]) -> Span:
    operation, a, b = node[0], spans[node[1]], spans[node[-1]]
    if operation is op.TOTAL:
        return _product(a, POSITIVE)
    if operation is op.DIVIDE and nodes[node[2]][0] is op.ADD:
        terms = nodes[node[2]][1:]
        if node[1] in terms and all(spans[term][0] >= 0 for term in terms):  # a part of a whole
            return SHARE
    if operation is op.MULTIPLY and node[1] == node[2]:
        a = b = _size(a)
    rules = {
        MEAN: lambda: a,
        op.ADD: lambda: (a[0] + b[0], a[1] + b[1]),
        op.SUBTRACT: lambda: (a[0] - b[1], a[1] - b[0]),
        op.NEGATIVE: lambda: (-a[1], -a[0]),
        op.MULTIPLY: lambda: _product(a, b),
        op.DIVIDE: lambda: _product(a, _reciprocal(b)),
        op.ABSOLUTE: lambda: _size(a),
        op.MINIMUM: lambda: (min(a[0], b[0]), min(a[1], b[1])),
        op.MAXIMUM: lambda: (max(a[0], b[0]), max(a[1], b[1])),
        op.WHERE: lambda: (min(spans[node[2]][0], b[0]), max(spans[node[2]][1], b[1])),
    }
    found = rules[operation]() if operation in rules else _RANGES.get(operation.name, ANY)
    return found if found[0] <= found[1] else ANY


@functools.lru_cache(maxsize=256)
def spans_of(nodes: tuple[Node, ...], inputs: tuple[tuple[int, Span], ...]) -> list[Span]:
    """The least and greatest value of each node, given those of the inputs, or wider ones."""
    given, spans = dict(inputs), list[Span]()
    for node in nodes:
        if node[0] is op.NUMBER:
            spans.append((node[1], node[1]) if math.isfinite(node[1]) else ANY)
        elif node[0] is op.COUNT:
            spans.append((1.0, math.inf))
        else:
            spans.append(given[node[1]] if node[0] is op.INPUT else _span(nodes, node, spans))
    return spans


class Kind(NamedTuple):
    """
    Attributes
    ----------
    degree : 0 if a node depends only on the numbers of rows, 1 if it is linear in the data, else 2.
    divides : something in it is divided by what depends on the data.
    """

    degree: int
    divides: bool = False


@functools.lru_cache(maxsize=256)
def kinds_of(nodes: tuple[Node, ...]) -> list[Kind]:
    kinds: list[Kind] = []
    for operation, *operands in nodes:
        if operation.is_leaf:
            kinds.append(Kind(int(operation is op.INPUT)))
            continue
        degrees = [kinds[i].degree for i in operands]
        divides = operation is op.DIVIDE and degrees[1] > 0
        if operation is op.MULTIPLY or (operation is op.DIVIDE and not divides):
            degree = min(sum(degrees), 2)
        elif operation in (op.ADD, op.SUBTRACT, op.NEGATIVE, op.TOTAL, MEAN):
            degree = max(degrees)
        else:
            degree = 2 * any(degrees)
        kinds.append(Kind(degree, divides or any(kinds[i].divides for i in operands)))
    return kinds


def slopes_of(formula: Formula, sizes: Sequence[Array]) -> dict[Variable, Array]:
    """The first output's slope in each variable's sum, if it is linear in them; else nothing.

    Each group has a size for each data set, and each slope has a value for each.
    """
    if kinds_of(formula.nodes)[formula.outputs[0]].degree > 1:
        return {}
    if any(subset.mask is not None for subset in formula.subsets.values()):
        return {}
    inputs = list(formula.variables)
    sums = np.eye(len(inputs))  # in column j, only variable j has a sum

    def leaf(node: Node) -> Split:
        if node[0] is op.INPUT:
            rows = sizes[formula.variables[node[1]].group][:, None]
            return Split(None, sums[inputs.index(node[1])] / rows)
        if node[0] is op.COUNT:
            return Split(1.0 * sizes[formula.subsets[node[1]].group][:, None], None)
        return Split(node[1], None)

    def reduce(operation: Operation, means: Array, subset: int, count: float) -> Array:
        return means if operation is MEAN else means * count

    with np.errstate(all="ignore"):
        slopes = Values(formula.nodes, leaf, reduce, by_numpy).parts[formula.outputs[0]].rest
    return {} if slopes is None else dict(zip(formula.variables.values(), slopes.T))
