"""A log-likelihood less a penalty that draws one function of its parameters towards a target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.expressions.symbols import Symbol
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup
from quincunx.jit.pointers import ALIGNMENT
from quincunx.kernels.expressions.interpreter import evaluator
from quincunx.kernels.solver.quantity_ends import quantity_ends
from quincunx.kernels.solver.sums import HEAD_FIELDS, add_objectives
from quincunx.models.curve import python_function
from quincunx.models.objective import Objective
from quincunx.models.summands import Operand, Summand, Symbols, Total, own_function
from quincunx.runner import spread


class Quantity(NamedTuple):
    """One number that the parameters determine.

    Attributes
    ----------
    at : its value at each row of points.
    slots : the positions of the parameters that ``operand`` takes, in rising order.
    rows : the length of the arrays that a traced operand sums over, or 1.
    """

    at: Callable[[Array], Array]
    slots: Array
    operand: Operand
    rows: int = 1

    @classmethod
    def as_written(cls, at: Callable[[Array], Array], slots: Array, point: Array) -> "Quantity":
        """``point`` supplies the parameters that it does not depend on."""

        def compute(_: int, few: Array) -> Array:
            whole = point.copy()
            whole[slots] = few
            return at(whole[None])

        function = python_function(compute, 1)
        return cls(at, slots, Operand.function(function, tuple(range(slots.size))))


def _penalty(operands: Symbols, total: Total) -> Symbol:
    miss = (operands["quantity"] - operands["target"]) / operands["slack"]
    return -0.5 * miss * miss


class _Sum:
    """Two objectives as one, with as much of `Objective` as a `Solver` needs."""

    def __init__(self, first: Objective, second: Objective, slots: Array) -> None:
        self._parts, self._slots, self.size = (first, second), slots.tolist(), first.size
        self.rows, self.noise, self.cost = first.rows, first.noise, first.cost + second.cost
        self.is_rough = first.is_rough or second.is_rough
        self.is_smooth = first.is_smooth and second.is_smooth
        self.calls_python = first.calls_python or second.calls_python

    def arguments(self, precise: bool) -> tuple[Any, ...]:
        kernels, codes, layouts, data, works = zip(*(p.arguments(precise) for p in self._parts))
        size, work = len(self._slots), -(-works[0] // ALIGNMENT) * ALIGNMENT
        start = HEAD_FIELDS + size
        head = [kernels[0], start, kernels[1], codes[0].size, start + layouts[0].size, data[0].size]
        head += [work, work + works[1], self.size, size, *self._slots]
        return (
            evaluator(add_objectives),
            np.concatenate(codes),
            np.concatenate([head, *layouts]),
            np.concatenate(data),
            work + works[1] + 1 + 4 * size + size * size,
        )


def smooth_ends(setup: Setup, peak: Peak, quantity: Quantity, goal: float) -> Array | None:
    """A row for each end of a profile: its value and its point. None unless all is smooth."""
    solver, slots = setup.solver, quantity.slots
    if not (solver.objective.is_smooth and peak.is_regular(setup.free) and slots.size):
        return None
    summand = Summand(own_function, (), {"terms": quantity.operand}, quantity.rows)
    if not (function := Objective([summand], slots.size)).is_smooth:
        return None
    rows = np.empty((2, 1 + peak.point.size))
    rows[:, 1:] = peak.point
    both = *solver.objective.arguments(True), *function.arguments(True), slots
    top = np.concatenate([solver.low, solver.high]), peak.root, peak.value, goal
    cost = 0.0 if solver.objective.calls_python else 4 * solver.objective.cost
    spread(quantity_ends, 2, *both, *top, rows, cost=cost)
    return rows if rows.item(0) < rows.item(1, 0) else None


def penalised(setup: Setup, quantity: Quantity, target: float, slack: float) -> Solver:
    """The solver for the log-likelihood less half the square of (quantity - target) / slack."""
    operands = {"quantity": quantity.operand}
    operands |= {"target": Operand.data(target), "slack": Operand.data(slack)}
    penalty = Objective([Summand(_penalty, (), operands, quantity.rows)], quantity.slots.size)

    def objective(barrier: float = 0.0) -> Any:
        own = setup.model.objective_on(None, barrier) if barrier else plain.objective
        return _Sum(own, penalty, quantity.slots)

    plain = setup.solver
    with_barrier = objective if setup.model.is_proper else None
    return Solver(objective(), plain.low, plain.high, plain.kinds, with_barrier)
