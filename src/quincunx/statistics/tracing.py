"""A named statistic's formula as a program for the kernel, found by running it on symbols."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from quincunx.arrays import Array
from quincunx.kernels import programs
from quincunx.kernels.weighted_sums import TILE
from quincunx.runner import spread
from quincunx.statistics.moments import Moments
from quincunx.statistics.smooth import Smooth

_OPERATIONS = {
    np.add: programs.ADD,
    np.bitwise_or: programs.ADD,  # truth values are 0 and 1, and any positive number is true
    np.subtract: programs.SUBTRACT,
    np.multiply: programs.MULTIPLY,
    np.divide: programs.DIVIDE,
    np.sqrt: programs.SQRT,
    np.absolute: programs.ABSOLUTE,
    np.minimum: programs.MINIMUM,
    np.maximum: programs.MAXIMUM,
    np.less: programs.LESS,
}


class _Symbol(NDArrayOperatorsMixin):
    def __init__(self, program: "Program", register: int) -> None:
        self.program, self.register = program, register

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> "_Symbol":
        registers = [self.program.symbol(operand).register for operand in operands]
        return self.program.step(_OPERATIONS[ufunc], registers[0], registers[-1])


class Program:
    """The steps of a statistic. If ``counted``, each group's last sum is its number of rows.

    Its constants are each group's origins, then its size unless counted, then `literals`.
    """

    def __init__(self, statistic: Smooth, groups: int, variables: int, counted: bool) -> None:
        self._steps: dict[tuple[int, int, int], int] = {}
        self._literals: dict[float, int] = {}
        terms, given = variables + len(statistic.products) + counted, variables + (not counted)
        self._given = groups * given
        moments, cancelled = [], self.symbol(0)
        for group in range(groups):
            sums = [self.step(programs.SUM, group * terms + term) for term in range(terms)]
            known = [self.step(programs.CONSTANT, group * given + i) for i in range(given)]
            n = sums[-1] if counted else known[-1]
            moments.append(Moments(n, known[:variables], sums, statistic.products))
            cancelled = cancelled | moments[-1].cancelled()
        self.outputs = np.array([statistic.of_groups(moments).register, cancelled.register])
        self.steps, self.literals = np.array(list(self._steps)), list(self._literals)

    def step(self, operation: int, a: int, b: int = 0) -> _Symbol:
        return _Symbol(self, self._steps.setdefault((operation, a, b), len(self._steps)))

    def symbol(self, value: Any) -> _Symbol:
        if isinstance(value, _Symbol):
            return value
        index = self._literals.setdefault(float(value), len(self._literals))
        return self.step(programs.CONSTANT, self._given + index)

    def constants(self, given: Sequence[Any], outcomes: int) -> Array:
        table = np.empty((len(given) + len(self.literals), outcomes))
        for row, value in zip(table, (*given, *self.literals)):
            row[:] = value.ravel() if isinstance(value, np.ndarray) else value
        return table

    def run(self, constants: Array, sums: Array) -> tuple[Array, Array | None]:
        """The values for (groups, terms, outcomes, replicates) sums, and which have cancelled."""
        values: Array = np.empty((constants.shape[1], sums.shape[-1]))
        flags = np.empty(values.size // TILE, np.uint64)
        arguments = (self.steps, self.outputs, constants, sums.reshape(-1), values, flags)
        spread(programs.run_program, flags.size, *arguments, cost=5.0 * len(self.steps))
        values = values.reshape(sums.shape[2:])
        if not np.count_nonzero(flags):
            return values, None
        bits = np.unpackbits(flags.astype("<u8").view(np.uint8), bitorder="little")
        return values, bits.view(bool).reshape(values.shape)


@functools.lru_cache(maxsize=256)
def program_for(
    statistic: Smooth, formula: Callable[..., Any], groups: int, variables: int, counted: bool
) -> Program:
    """``formula`` is part of the key because statistics compare equal without it."""
    return Program(statistic, groups, variables, counted)
