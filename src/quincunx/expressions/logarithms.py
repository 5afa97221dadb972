"""Taking the logarithm of a column once, instead of at every point.

Power laws are everywhere: ``(dose / ec50) ** h``, ``log(t / scale)``. With c a value of the column,
log(x k) is log(x / c) + log(k c). The first term is data, and the second is shared by the rows, as
are its derivatives. Measuring from c keeps both terms small whatever the units.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions import operations as op
from quincunx.expressions.graph import ONE, SHARED, Formula, Graph
from quincunx.expressions.operations import Operation


class _Logged(NamedTuple):
    """Where the inputs have log(x / c), with c after it; and whether x is never zero."""

    place: int
    is_positive: bool


class _Rewriter(Graph):
    """A graph in which logarithms of scaled columns are taken apart, if the column is `logged`.

    Attributes
    ----------
    wanted : the inputs for which that could be done.
    """

    def __init__(self, logged: dict[int, _Logged]) -> None:
        super().__init__()
        self.logged = logged
        self.wanted: set[int] = set()

    def _scaled_column(self, node: int) -> tuple[int, bool, int] | None:
        """For a column times a shared factor: the input, whether it is inverted, and the factor."""
        operation, *operands = self.nodes[node]
        if operation is op.INPUT and self.parts[node] != SHARED:
            return operands[0], False, ONE
        if operation not in (op.MULTIPLY, op.DIVIDE):
            return None
        a, b = operands
        if self.parts[b] == SHARED and (found := self._scaled_column(a)):
            return found[0], found[1], self.apply(operation, found[2], b)
        if self.parts[a] == SHARED and (found := self._scaled_column(b)):
            return found[0], found[1] ^ (operation is op.DIVIDE), self.apply(operation, a, found[2])
        return None

    def apply(self, operation: Operation, *operands: int) -> int:
        is_wanted = operation in (op.LOG, op.LOG_ABSOLUTE, op.POWER_SIGN)
        if is_wanted and (found := self._scaled_column(operands[0])):
            column, is_inverted, factor = found
            self.wanted.add(column)
            logged = self.logged.get(column)
            # At a zero the factor's sign is lost, and only the absolute value does without it.
            if logged and (logged.is_positive or operation is op.LOG_ABSOLUTE):
                if operation is op.POWER_SIGN:
                    return self.apply(operation, factor, operands[1])
                centre = self.input(logged.place + 1, SHARED)
                factor = self.apply(op.DIVIDE if is_inverted else op.MULTIPLY, factor, centre)
                terms = self.apply(operation, factor), self.input(logged.place, 0)
                return self.apply(op.SUBTRACT if is_inverted else op.ADD, *terms)
        return super().apply(operation, *operands)


@functools.lru_cache(maxsize=256)
def _rewritten(
    formula: Formula, size: int, logged: tuple[tuple[int, _Logged], ...]
) -> tuple[Formula, bool, list[int]]:
    graph = _Rewriter(dict(logged))
    result = graph.include(formula, range(size), 0, 0)
    return graph.formula(result), graph.parts[result] != SHARED, sorted(graph.wanted)


def simplified(formula: Formula, size: int, inputs: list[Array]) -> tuple[Formula, bool]:
    """A recorded formula of ``size`` parameters made ready to run, and whether it varies by row.

    The logarithms that it needs are appended to its inputs.
    """
    plain, by_row, wanted = _rewritten(formula, size, ())
    logged = []
    for index in wanted:
        column = inputs[index]
        centre = column.item(column.argmax())
        if 0 < centre < math.inf and (least := column.item(column.argmin())) >= 0:
            is_positive = least / centre > 0
            if is_positive or not least:  # a ratio that underflows has no logarithm to keep
                logged.append((index, _Logged(len(inputs), is_positive)))
                inputs += np.log(column / centre), np.array(centre)
    return (_rewritten(formula, size, tuple(logged))[0] if logged else plain), by_row
