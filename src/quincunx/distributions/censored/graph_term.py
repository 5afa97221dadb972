"""A term that is a graph of operations, and so is interpreted and not compiled."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.terms import ONCE, ZERO, Domains, Layout, Term, Values
from quincunx.expressions import operations as op
from quincunx.expressions.graph import SHARED
from quincunx.expressions.programs import Program, assemble, join
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.expressions.interpreter import INPUTS, evaluator, interpret
from quincunx.kernels.likelihood.interpreted import run_data_sets
from quincunx.runner import spread

_PADDING = np.zeros(WIDTH)
_ROWS_AT_ONCE = 2**12  # of one point, so that threads can share it


class GraphTerm(Term):
    """``formula`` takes symbols by name. The graph gives its derivatives, so it has no loops."""

    def __init__(
        self, formula: Callable[[Values], Symbol], names: tuple[str, ...], wrt: tuple[str, ...]
    ) -> None:
        self.names, self.wrt = names, wrt
        self.of_symbols = lambda *operands: formula(dict(zip(names, operands)))

    def total(
        self, values: Values, domains: Domains, counts: Array = ONCE, base: Array = ZERO
    ) -> Array:
        layout = Layout.of(arrays := [counts, *(values[name] for name in self.names)])
        if layout.size * layout.rows == 0:
            return base + np.zeros((*layout.points, 1))
        limits = tuple(domains.get(name, (-math.inf, math.inf))[:2] for name in self.names)
        operands = [
            (flat, *steps) for flat, steps in zip(layout.flattened(arrays), layout.strides.tolist())
        ]
        if layout.rows > 1:
            sums = self._run(operands, limits, layout.size, layout.rows, summed=True)
        else:  # the lanes of a vector are then points
            columns = [(flat, 0, by_point) for flat, by_point, _ in operands]
            sums = self._run(columns, limits, 1, layout.size, summed=False)
        with np.errstate(invalid="ignore"):
            return np.fmax(base + sums.reshape(*layout.points, 1), -np.inf)

    def _run(
        self, operands: list[Any], limits: Any, points: int, rows: int, *, summed: bool
    ) -> Array:
        """Each point is a data set of the interpreter, and each block of its rows an item."""
        flats, strides, by_row = zip(*operands)
        program, code = _program(self, by_row, limits, summed)
        starts = np.cumsum([0, *(flat.size for flat in flats[:-1])])
        places = np.column_stack([starts, strides]).ravel()
        layout = np.array([INPUTS + places.size, 0, 0, *places, 0, 0], np.int64)
        data, blocks = np.concatenate([*flats, _PADDING]), -(-rows // _ROWS_AT_ONCE)
        out = np.empty((points * blocks, 1 if summed else min(rows, _ROWS_AT_ONCE)))
        model = evaluator(interpret), code, layout, data, program.work_size
        cost = program.point_cost + program.row_cost * rows / blocks
        spread(run_data_sets, len(out), *model, rows, _ROWS_AT_ONCE, out, cost=cost)
        with np.errstate(invalid="ignore", over="ignore"):
            return out.reshape(points, blocks).sum(axis=1) if summed else out.ravel()[:rows]


@functools.lru_cache(maxsize=64)
def _program(
    term: GraphTerm, by_row: tuple[int, ...], limits: Any, summed: bool
) -> tuple[Program, Array]:
    """The term times the counts, or its sum; minus infinity outside the arguments' limits."""
    tracer = Tracer()
    graph = tracer.graph
    counts, *operands = (
        Symbol(tracer, graph.input(i, 0 if varies else SHARED)) for i, varies in enumerate(by_row)
    )
    checks = [(low <= v) * (v <= high) for v, (low, high) in zip(operands, limits)]
    inside = math.prod(sorted(checks, key=lambda check: check.by_row))
    value = op.WHERE(inside, term.of_symbols(*operands), -np.inf)
    if summed:
        program = assemble(graph, {0: graph.total(value.node, 0, counts.node)})
    else:
        program = assemble(graph, {}, columns=[op.CHAIN(counts, value).node])
    return program, join(program)
