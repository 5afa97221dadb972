"""From a graph to the steps of the interpreter."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import SHARED, ZERO, Graph
from quincunx.expressions.totals import Totals
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.expressions import interpreter as codes

_CALL_COST = 8  # a function of a row costs about as much as this many sums or products


class Program(NamedTuple):
    """Steps, the working memory that they need, and rough nanoseconds for a point and for a row."""

    words: list[int]
    work_size: int
    point_cost: float
    row_cost: float


def assemble(
    graph: Graph, numbers: Mapping[int, int], size: int = 0, columns: Sequence[int] = ()
) -> Program:
    """The program that writes some nodes to ``out``.

    Either ``numbers`` maps positions among ``size`` outputs to nodes that do not vary by row, and
    the other outputs are zero; or ``columns`` are written in turn, for the rows of part 0.
    """
    writer = _Writer(graph, [*numbers.values(), *columns])
    if len(numbers) < size:
        writer.step(codes.CLEAR, 0, size)
    writer.compute_shared()
    for position, node in numbers.items():
        writer.step(codes.OUTPUT, position, writer.registers[writer.lowered[node]])
    if columns:
        writer.loop(0, [], [writer.lowered[node] for node in columns])
    writer.step(codes.END)
    return Program(writer.words, writer.size, 4.0 * writer.costs[0], 0.12 * writer.costs[1])


class _Writer:
    """Orders the nodes, and gives them registers.

    Attributes
    ----------
    lowered : each node's place in `graph`, a copy in which totals have become sums of products.
    registers : the offset of each node that has been computed.
    """

    def __init__(self, source: Graph, results: Sequence[int]) -> None:
        self.graph = graph = Graph()
        self.lowered: dict[int, int] = {}
        as_dots = Totals(graph)
        for node in source.ancestors(results):
            operation, *operands = source.nodes[node]
            if operation.is_leaf:
                copy = graph.add(source.nodes[node], source.parts[node], 0)
            elif operation is op.TOTAL:
                copy = as_dots(*(self.lowered[i] for i in operands))
            else:
                copy = graph.apply(operation, *(self.lowered[i] for i in operands))
            self.lowered[node] = copy
        self.needed = graph.ancestors([ZERO, *(self.lowered[node] for node in results)])
        # Outputs of one loop on the same operands are computed together.
        self.siblings: dict[Any, list[int]] = defaultdict(list)
        for node in self.needed:
            if graph.nodes[node][0].loop:
                self.siblings[self._call_of(node)].append(node)
        self.words: list[int] = []
        self.registers: dict[int, int] = {}
        self.size, self.costs, self.in_loop = WIDTH, [0, 0], False
        self.spare: list[int] = []

    def _call_of(self, node: int) -> tuple[Any, ...]:
        operation, *operands = self.graph.nodes[node]
        return operation.loop, *operands

    def step(self, code: int, to: int = 0, a: int = 0, b: int = 0, c: int = 0) -> None:
        self.words += code, to, a, b, c
        self.costs[self.in_loop] += _CALL_COST if code == codes.CALL else 1

    def _new_register(self, by_row: bool) -> int:
        if by_row and self.spare:
            return self.spare.pop()
        start, self.size = self.size, self.size + (codes.BLOCK if by_row else WIDTH)
        return start

    def _operand(self, node: int) -> int:
        return self.registers[node] + codes.SHARED * (self.graph.parts[node] == SHARED)

    def compute_shared(self) -> None:
        """Every node that does not vary by row, with a pass over the rows for each depth of sum."""
        graph = self.graph
        depths: dict[int, int] = {}
        stages: dict[int, list[int]] = defaultdict(list)
        for node in self.needed:
            depth = max((depths[i] for i in graph.operands(node)), default=0)
            depths[node] = depth + (graph.nodes[node][0] is op.DOT)
            if graph.parts[node] == SHARED:
                stages[depths[node]].append(node)
        for _, nodes in sorted(stages.items()):
            dots = defaultdict(list)
            for node in nodes:
                if graph.nodes[node][0] is op.DOT:
                    dots[max(graph.parts[i] for i in graph.operands(node))].append(node)
            for part, members in dots.items():
                self.loop(part, members, [])
            for node in nodes:
                self._compute(node)

    def loop(self, part: int, dots: list[int], columns: list[int]) -> None:
        """One pass over a part's rows. A register is used again once its last reader has run."""
        graph, order = self.graph, {}
        waiting = [*dots, *(node for node in columns if graph.parts[node] != SHARED)][::-1]
        while waiting:
            node = waiting[-1]
            if missing := [
                i for i in graph.operands(node) if graph.parts[i] != SHARED and i not in order
            ]:
                waiting += missing
            else:
                order[waiting.pop()] = True
        last_reader = {i: node for node in order for i in graph.operands(node)}
        self.step(codes.BEGIN, 0, part)
        self.in_loop = True
        for node in order:
            self._compute(node, order)
            for i in dict.fromkeys(graph.operands(node)):
                if graph.parts[i] != SHARED and last_reader[i] == node and i not in columns:
                    self.spare.append(self.registers.pop(i))
        for position, node in enumerate(columns):
            self.step(codes.STORE, position, self._by_row(node))
        self.spare += [self.registers.pop(i) for i in set(columns) if graph.parts[i] != SHARED]
        self.step(codes.NEXT)
        self.in_loop = False

    def _by_row(self, node: int) -> int:
        """A register that has the node's value in every row of the block."""
        if self.graph.parts[node] != SHARED:
            return self.registers[node]
        register = self._new_register(True)
        self.step(codes.COPY, register, *[self._operand(node)] * 3)
        return register

    def _compute(self, node: int, wanted: Any = None) -> None:
        if node in self.registers:
            return
        operation, *operands = self.graph.nodes[node]
        by_row = self.graph.parts[node] != SHARED
        if operation is op.LOG and not by_row:  # a spread's, which then needs no vector code
            self.registers[node] = self._new_register(False)
            self.step(codes.SCALAR_LOG, self.registers[node], self.registers[operands[0]])
            return
        if operation.loop:
            siblings = self.siblings[self._call_of(node)]
            self._call([i for i in siblings if wanted is None or i in wanted], operands, by_row)
            return
        to = self.registers[node] = self._new_register(by_row)
        if operation is op.NUMBER:
            self.step(codes.NUMBER, to, int(np.float64(operands[0]).view(np.int64)))
        elif operation is op.INPUT:
            self.step(codes.LOAD if by_row else codes.SCALAR, to, operands[0])
        elif operation is op.RESULT:
            code = codes.LOAD_RESULT if by_row else codes.SCALAR_RESULT
            self.step(code, to, operands[0], operands[3])
        elif operation.is_leaf:
            self.step(codes.COUNT if operation is op.COUNT else codes.PARAMETER, to, operands[0])
        else:
            self.step(operation.code, to, *map(self._operand, [*operands, ZERO, ZERO][:3]))

    def _call(self, nodes: list[int], operands: list[int], by_row: bool) -> None:
        outputs = {self.graph.nodes[node][0].output: node for node in nodes}
        handle, count = self.graph.nodes[nodes[0]][0].loop(max(outputs))
        places = [self._by_row(i) if by_row else self.registers[i] for i in operands]
        done_with = [place for place, i in zip(places, operands) if place != self.registers[i]]
        done_with += [self._new_register(by_row)] * (len(outputs) < count)
        for node in nodes:
            self.registers[node] = self._new_register(by_row)
        places += [
            self.registers[outputs[j]] if j in outputs else done_with[-1] for j in range(count)
        ]
        self.step(codes.CALL, handle, len(places))
        self.words += places
        self.spare += done_with * by_row


def layout_of(starts: Sequence[int], rows: int) -> list[int]:
    """The interpreter's ``layout`` for one table, whose inputs start at these places."""
    return [
        codes.INPUTS + 2 * len(starts),
        0,
        0,
        *(n for start in starts for n in (start, 0)),
        0,
        rows,
    ]


def join(*programs: Program) -> Array:
    """The interpreter's ``code``, in which order i runs program i."""
    starts = np.cumsum([len(programs), *(len(program.words) for program in programs[:-1])])
    return np.array([*starts, *(word for p in programs for word in p.words)], np.int64)
