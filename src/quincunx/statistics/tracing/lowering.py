"""A traced formula in terms of sums that a kernel can add up, with no pass over the rows left.

Each variable is its origin plus a deviation. What is added up is then a polynomial in the
deviations, whose coefficients may hold other sums, as ``(x - x.mean()) ** 3`` does. Its total is
that polynomial in the sums of their products.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import ONE, SHARED, ZERO, Graph, Node
from quincunx.expressions.operations import Operation
from quincunx.expressions.symbols import UntraceableError
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.statistics.programs import Program
from quincunx.statistics.sums import CANCELLED, Product
from quincunx.statistics.tracing.formula import MEAN, Extra, Split, Values, by_numpy

Polynomial: TypeAlias = dict[Product, int]  # the node of each product's coefficient

_QUICKER_BY_NUMPY = 32  # nodes, up to which copying the sums into tiles does not pay
_MOST_SUMS = 64
_TOO_MANY = f"it needs more than {_MOST_SUMS} sums"


class Origin(NamedTuple):
    """What an input of the traced graph is measured from."""

    input: int


class Window(NamedTuple):
    """A quantile or trimmed mean, less its origin."""

    input: int
    kind: str = "window"  # tuples are equal whatever their class


class Total(NamedTuple):
    """The sum over a subset of a product of deviations. That of no factors counts the rows."""

    subset: int
    product: Product


Known: TypeAlias = Origin | Window | Total


class Lowered:
    """
    Attributes
    ----------
    known : what the formula is computed from, in the order of its graph's inputs.
    outputs : the formula's values, and last a number that is positive where squares have cancelled.
    multiplied : the variables that enter products, which must be centred.
    """

    def __init__(self, nodes: tuple[Node, ...], outputs: tuple[int, ...], jumps: bool) -> None:
        self._given = nodes, outputs, jumps
        self.graph, self._inputs = Graph(), dict[Known, int]()
        self._cancelled = ZERO
        value_of = Values(nodes, self._leaf, self._reduce, self._apply, jumps)
        self.outputs = [*(value_of(node)[()] for node in outputs), self._cancelled]
        self.known = list(self._inputs)
        self.totals = [known for known in self.known if isinstance(known, Total)]
        if len(self.totals) > _MOST_SUMS:
            raise UntraceableError(_TOO_MANY)
        self.multiplied = {v for _, product in self.totals if len(product) > 1 for v in product}
        self._nodes = [(i, self.graph.nodes[i]) for i in self.graph.ancestors(self.outputs)]
        self.is_interpreted = not any(isinstance(node[0], Extra) for _, node in self._nodes)
        self._programs: dict[tuple[bool, ...], Program] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return lowered, self._given  # programs may hold addresses

    def _input(self, known: Known) -> int:
        return self.graph.input(self._inputs.setdefault(known, len(self._inputs)), 0)

    def _leaf(self, node: Node) -> Split:
        if node[0] is op.NUMBER:
            return Split({(): self.graph.number(node[1])}, None)
        if node[0] is op.COUNT:
            return Split({(): self._input(Total(node[1], ()))}, None)
        rest = {(): self._input(Window(node[1]))} if node[2] == SHARED else {(node[1],): ONE}
        return Split({(): self._input(Origin(node[1]))}, rest)

    def _apply(self, operation: Operation, *operands: Polynomial) -> Polynomial:
        apply, a, b = self.graph.apply, operands[0], operands[-1]
        if operation is op.ADD or operation is op.SUBTRACT:
            return {p: self._sum(operation, a.get(p, ZERO), b.get(p, ZERO)) for p in a | b}
        if operation is not op.MULTIPLY:  # only a negative or a numerator can vary by row
            return {p: apply(operation, c, *(o[()] for o in operands[1:])) for p, c in a.items()}
        result: Polynomial = {}
        for left, first in a.items():
            for right, second in b.items():
                product = tuple(sorted(left + right))
                term = apply(op.MULTIPLY, first, second)
                result[product] = apply(op.ADD, result.get(product, ZERO), term)
        if len(result) > _MOST_SUMS:
            raise UntraceableError(_TOO_MANY)
        return result

    def _sum(self, operation: Operation, a: int, b: int) -> int:
        node = self.graph.nodes[a]
        is_origin = node[0] is op.INPUT and isinstance(list(self._inputs)[node[1]], Origin)
        if operation is op.SUBTRACT and a == b and is_origin:  # which is finite
            return ZERO
        return self.graph.apply(operation, a, b)

    def _reduce(self, operation: Operation, values: Polynomial, subset: int, count: Any) -> Any:
        apply = self.graph.apply
        terms = [apply(op.MULTIPLY, c, self._input(Total(subset, p))) for p, c in values.items()]
        total = functools.reduce(functools.partial(apply, op.ADD), terms)
        powers = [max(p.count(v) for p in values) for v in {v for p in values for v in p}]
        # Other totals may well be near zero, and are judged by the squares beside them.
        if len(terms) > 1 and any(power % 2 == 0 for power in powers):
            sizes = (apply(op.ABSOLUTE, term) for term in terms)
            size = functools.reduce(functools.partial(apply, op.ADD), sizes)
            least = apply(op.MULTIPLY, self.graph.number(CANCELLED), size)
            is_sound = apply(op.LESS_EQUAL, least, apply(op.ABSOLUTE, total))
            self._cancelled = apply(op.ADD, self._cancelled, apply(op.SUBTRACT, ONE, is_sound))
        return {(): apply(op.DIVIDE, total, count[()]) if operation is MEAN else total}

    def _outputs_at(self, known: Sequence[Any], apply: Any, number: Any) -> list[Any]:
        """The outputs, in any arithmetic."""
        values: dict[int, Any] = {}
        for index, (operation, *operands) in self._nodes:
            if operation is op.INPUT:
                values[index] = known[operands[0]]
            elif operation is op.NUMBER:
                values[index] = number(operands[0])
            else:
                values[index] = apply(operation, *[values[i] for i in operands])
        return [values[node] for node in self.outputs]

    def program(self, varies: tuple[bool, ...]) -> Program:
        """For the kernel. What ``varies`` by replicate is a column, and the rest are parameters."""
        if varies not in self._programs:
            graph, places = Graph(), [varies[:i].count(flag) for i, flag in enumerate(varies)]
            pairs = zip(places, varies)
            leaves = [graph.input(i, 0) if flag else graph.parameter(i) for i, flag in pairs]
            outputs = self._outputs_at(leaves, graph.apply, graph.number)
            self._programs[varies] = Program(graph, outputs)
        return self._programs[varies]

    def values(self, known: Sequence[Any], outcomes: int, count: int) -> tuple[Array, Array | None]:
        """The outputs as (outputs, outcomes, replicates), and which have cancelled if any have.

        Each of ``known`` is a number, or has a row for each outcome and 1 or ``count`` columns.
        """
        if self.is_interpreted and len(self._nodes) > _QUICKER_BY_NUMPY and count > 1:
            return self._in_kernel(known, outcomes, count)
        with np.errstate(all="ignore"):
            *outputs, flags = self._outputs_at(known, by_numpy, float)
        values = np.empty((len(outputs), outcomes, count))
        for row, output in zip(values, outputs):
            row[...] = output
        return values, np.broadcast_to(flags > 0, row.shape) if np.count_nonzero(flags) else None

    def _in_kernel(
        self, known: Sequence[Any], outcomes: int, count: int
    ) -> tuple[Array, Array | None]:
        varies = tuple(isinstance(value, np.ndarray) and value.shape[-1] > 1 for value in known)
        program = self.program(varies)
        table = np.empty((sum(varies), outcomes, count + -count % TILE))
        for row, value in zip(table, itertools.compress(known, varies)):
            row[:, :count] = value
        table[..., count:] = table[..., :1]
        given = [value for value, flag in zip(known, varies) if not flag]
        values, flags = program.run(
            program.constants(given, (outcomes, 1)), table, range(len(table))
        )
        return values[..., :count], None if flags is None else flags[:, :count]


@functools.lru_cache(maxsize=256)
def lowered(nodes: tuple[Node, ...], outputs: tuple[int, ...], jumps: bool) -> Lowered:
    return Lowered(nodes, outputs, jumps)
