"""Formulas as graphs of operations."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from quincunx.expressions import operations as op
from quincunx.expressions.operations import Operation

Node = tuple[Any, ...]  # an operation, and then its operands: earlier nodes, or a leaf's numbers
ZERO, ONE = 0, 1  # the first two nodes of every graph
SHARED = -1  # the part of a node that has one value for all the rows


class Formula(NamedTuple):
    """A finished graph and its result. Equal formulas have the same programs."""

    nodes: tuple[Node, ...]
    result: int


class Graph:
    """Distinct nodes, each after its operands.

    A graph may span several tables of rows, as a joint likelihood does; these are its *parts*.

    Attributes
    ----------
    parts : for each node, the part whose rows it varies over, or SHARED.
    depends : for each node, the parameters that it depends on, as the bits of a number.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = [(op.NUMBER, 0.0), (op.NUMBER, 1.0)]
        self.parts, self.depends = [SHARED, SHARED], [0, 0]
        self._index = {self.nodes[ZERO]: ZERO, self.nodes[ONE]: ONE}

    def add(self, node: Node, part: int, depends: int) -> int:
        index = self._index.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
            self.parts.append(part)
            self.depends.append(depends)
        return index

    def number(self, value: float) -> int:
        return self.add((op.NUMBER, float(value)), SHARED, 0)

    def parameter(self, index: int) -> int:
        return self.add((op.PARAMETER, index), SHARED, 1 << index)

    def input(self, index: int, part: int) -> int:
        """A column of data, or a number if the part is SHARED."""
        return self.add((op.INPUT, index, part), part, 0)

    def result_of(self, index: int, part: int, parameters: tuple[int, ...], which: int = 0) -> int:
        """An untraced function's values, or its slopes in ``parameters[which - 1]``."""
        depends = 0 if which else sum(1 << p for p in set(parameters))
        return self.add((op.RESULT, index, part, parameters, which), part, depends)

    def count(self, part: int) -> int:
        """The number of rows."""
        return self.add((op.COUNT, part), SHARED, 0)

    def total(self, node: int, part: int, weights: int = ONE) -> int:
        """The sum over the rows. A row of weight zero adds nothing, whatever its value."""
        if node == ZERO:
            return ZERO
        return self.add((op.TOTAL, node, weights, self.count(part)), SHARED, self.depends[node])

    def dot(self, first: int, second: int) -> int:
        """The sum over the rows of a product, which is what totals are computed from."""
        return self.add((op.DOT, min(first, second), max(first, second)), SHARED, 0)

    def operands(self, index: int) -> Node:
        node = self.nodes[index]
        return () if node[0].is_leaf else node[1:]

    def apply(self, operation: Operation, *operands: int) -> int:
        """The node for an operation, simplified only where that changes no digit."""
        if operation.simplifies and (simpler := self._simplified(operation, *operands)) is not None:
            return simpler
        if operation.commutes and operands[0] > operands[1]:
            operands = operands[::-1]
        part, depends = SHARED, 0
        for operand in operands:
            part, depends = max(part, self.parts[operand]), depends | self.depends[operand]
        return self.add((operation, *operands), part, depends)

    def _simplified(self, operation: Operation, a: int, b: int = ZERO) -> int | None:
        """Drop zeros and ones, and move signs outwards, to where a total takes them for nothing."""
        nodes, apply = self.nodes, self.apply
        a_negative, b_negative = nodes[a][0] is op.NEGATIVE, nodes[b][0] is op.NEGATIVE
        if operation is op.NEGATIVE:
            return ZERO if a == ZERO else nodes[a][1] if a_negative else None
        if operation is op.ADD or operation is op.SUBTRACT:
            adds = operation is op.ADD
            if b == ZERO:
                return a
            if a == ZERO:
                return b if adds else apply(op.NEGATIVE, b)
            if b_negative:
                return apply(op.SUBTRACT if adds else op.ADD, a, nodes[b][1])
            if a_negative and adds:
                return apply(op.SUBTRACT, b, nodes[a][1])
            return apply(op.NEGATIVE, apply(op.ADD, nodes[a][1], b)) if a_negative else None
        if operation is op.CHAIN and ZERO in (a, b):
            return ZERO
        if b == ONE or (a == ONE and operation is not op.DIVIDE):
            return a if b == ONE else b
        if a_negative or b_negative:
            a, b = (nodes[a][1], b) if a_negative else (a, nodes[b][1])
            return apply(op.NEGATIVE, apply(operation, a, b))
        return None

    def include(
        self,
        formula: Formula,
        slots: Sequence[int],
        first_input: int,
        part: int,
        weights: int = ONE,
    ) -> int:
        """Copy a formula in: its parameter j becomes ``slots[j]``, and its rows those of a part."""
        copies: list[int] = []
        for operation, *operands in formula.nodes:
            if not operation.is_leaf and operation is not op.TOTAL:
                copy = self.apply(operation, *(copies[i] for i in operands))
            elif operation is op.TOTAL:
                copy = self.total(copies[operands[0]], part, weights)
            elif operation is op.NUMBER:
                copy = self.number(operands[0])
            elif operation is op.PARAMETER:
                copy = self.parameter(slots[operands[0]])
            elif operation is op.COUNT:
                copy = self.count(part)
            else:
                where = first_input + operands[0], SHARED if operands[1] == SHARED else part
                is_input = operation is op.INPUT
                copy = self.input(*where) if is_input else self.result_of(*where, tuple(slots))
            copies.append(copy)
        return copies[formula.result]

    def formula(self, result: int) -> Formula:
        """A node and what it is computed from, and nothing else."""
        nodes, places = self.pruned([result])
        return Formula(nodes, places[result])

    def pruned(self, results: Iterable[int]) -> tuple[tuple[Node, ...], dict[int, int]]:
        """The nodes that these need, numbered afresh, and the new place of each."""
        places = {index: place for place, index in enumerate(self.ancestors([ZERO, ONE, *results]))}
        nodes = (
            node if node[0].is_leaf else (node[0], *(places[i] for i in node[1:]))
            for node in map(self.nodes.__getitem__, places)
        )
        return tuple(nodes), places

    def ancestors(self, results: Iterable[int]) -> list[int]:
        """These nodes and all that they are computed from, in order."""
        found, waiting = set(), list(results)
        while waiting:
            if (index := waiting.pop()) not in found:
                found.add(index)
                waiting += self.operands(index)
        return sorted(found)


class Tape(Graph):
    """A graph that only records. A function is traced at every call, and simplified only once."""

    def apply(self, operation: Operation, *operands: int) -> int:
        parts = self.parts
        self.nodes.append((operation, *operands))
        self.depends.append(0)
        parts.append(max(map(parts.__getitem__, operands)))
        return len(parts) - 1
