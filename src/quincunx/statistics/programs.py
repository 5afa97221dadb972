"""A statistic's formula of sums as a program for the kernel."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.expressions import operations as op
from quincunx.expressions.derivatives import Derivatives
from quincunx.expressions.graph import ZERO, Graph
from quincunx.expressions.programs import assemble, join, layout_of
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.kernels.expressions.interpreter import evaluator, interpret
from quincunx.kernels.statistics import programs
from quincunx.kernels.statistics.outcomes import TOGETHER, run_on_outcomes
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.runner import spread
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments, moments_in


@functools.lru_cache(maxsize=64)
def _layouts(places: Sequence[int], size: int) -> Array:
    """For each length of a run of tiles, the layout of these among arrays of sums."""
    starts = [place * size for place in places]
    return np.array([layout_of(starts, TILE * (1 + i)) for i in range(programs.RUN)], np.int64)


class Program:
    """The steps to some nodes, of which the last is positive where sums have cancelled.

    The sums are the graph's columns, with a replicate in each row, and what the replicates share
    are its parameters.
    """

    def __init__(self, graph: Graph, nodes: Sequence[int]) -> None:
        self._given = graph, nodes
        program = assemble(graph, {}, columns=nodes)
        self._code, self._work_size = join(program), program.work_size
        self._cost = TILE * program.row_cost

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._given  # the code may hold addresses

    @functools.cached_property
    def gradient(self) -> "Program":
        """That of the first node's derivative in each column."""
        graph, (result, *_) = copy.deepcopy(self._given)  # others may be reading the graph
        columns = sorted(node[1] for node in graph.nodes if node[0] is op.INPUT)
        slopes = Derivatives(graph).gradient(result, [graph.input(i, 0) for i in columns])
        return Program(graph, [*slopes, ZERO])

    def constants(self, given: Sequence[Any], shape: tuple[int, ...]) -> Array:
        """A row of parameters for each outcome, from values that broadcast to their ``shape``."""
        table = np.empty((*shape, len(given)))
        for column, value in enumerate(given):
            table[..., column] = value
        return table.reshape(math.prod(shape), len(given))

    def run(
        self, constants: Array, sums: Array, places: Sequence[int]
    ) -> tuple[Array, Array | None]:
        """The values, along a first axis, and the replicates whose sums have cancelled, if any.

        ``sums`` is (terms, outcomes, replicates), and column i is the term ``places[i]``.
        """
        size, outputs = len(constants) * sums.shape[-1], len(self._given[1]) - 1
        values: Array = np.empty((outputs, len(constants), sums.shape[-1]))
        flags = np.empty(size // TILE, np.uint64)
        program = evaluator(interpret), self._code, _layouts(places, size), self._work_size
        arguments = (*program, constants, sums.ravel(), values, flags)
        spread(programs.run_program, size // TILE, *arguments, cost=10 + self._cost)
        return values.reshape((outputs, *sums.shape[1:])), _flagged(flags, sums.shape[1:])

    def run_under(
        self,
        constants: Array,
        places: Sequence[int],
        weights: Array,
        spans: Array,
        features: Array,
        width: int,
    ) -> tuple[Array, Array | None]:
        """`run` for one value, on sums that are made as they are needed: see `run_on_outcomes`."""
        tiles, each = -(-width // TILE), features.shape[1] // TOGETHER
        values = np.empty((len(constants), width))
        flags = np.empty((len(constants), tiles), np.uint64)
        places = tuple(place // each * features.shape[1] + place % each for place in places)
        layouts = _layouts(places, programs.RUN * TILE)
        program = evaluator(interpret), self._code, layouts, self._work_size
        arguments = (*program, constants, weights, spans, features, values, flags)
        cost = tiles * (TOGETHER * self._cost + 3.0 * features[0].size)
        spread(run_on_outcomes, len(features), *arguments, cost=cost)
        cancelled = _flagged(flags, (len(constants), -1))
        return values, None if cancelled is None else cancelled[:, :width]


class Bound(NamedTuple):
    """A program with each outcome's constants, and the row of the sums for each of its columns."""

    program: Program
    constants: Array
    places: Sequence[int]


def _flagged(words: Array, shape: tuple[int, ...]) -> Array | None:
    if not count(words):
        return None
    bits = np.unpackbits(words.astype("<u8").view(np.uint8), bitorder="little")
    return bits.view(bool).reshape(shape)


@functools.lru_cache(maxsize=256)
def program_for(
    statistic: Smooth, formula: Callable[..., Any], groups: int, variables: int, counted: bool
) -> Program:
    """That of a named statistic, found by running its formula on symbols.

    The parameters are each group's origins and then its size, which if ``counted`` is its last sum
    instead. ``formula`` is part of the key because statistics compare equal without it.
    """
    terms, given = variables + len(statistic.products) + counted, variables + (not counted)
    tracer = Tracer()
    graph, moments = tracer.graph, []
    for group in range(groups):
        sums = [Symbol(tracer, graph.input(group * terms + i, 0)) for i in range(terms)]
        known = [Symbol(tracer, graph.parameter(group * given + i)) for i in range(given)]
        n = sums[-1] if counted else known[-1]
        moments.append(Moments(n, known[:variables], sums, statistic.products))
    cancelled = Symbol(tracer, ZERO) + statistic.cancelled(moments, moments)
    return Program(graph, [statistic.of_groups(moments).node, cancelled.node])


@functools.lru_cache(maxsize=256)
def table_program_for(
    statistic: Smooth, formula: Callable[..., Any], groups: int, rows: int, variables: int
) -> Program:
    """The same with no parameters. Each group has so many columns, which `moments_in` reads.

    If there are products, the whole data's sums follow the others.
    """
    tracer = Tracer()
    moments, wholes = [], []
    for group in range(groups):
        columns = [Symbol(tracer, tracer.graph.input(group * rows + i, 0)) for i in range(rows)]
        moments.append(part := moments_in(columns, variables, statistic.products))
        wholes.append(replace(part, sums=part.sums[len(part.sums) // 2 :]))
    cancelled = Symbol(tracer, ZERO) + statistic.cancelled(moments, wholes)
    return Program(tracer.graph, [statistic.of_groups(moments).node, cancelled.node])
