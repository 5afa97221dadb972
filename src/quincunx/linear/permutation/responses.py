"""Tests of a term for many responses. All get the same rearrangement, as max-T needs."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.linear.responses import (
    LANES,
    move_rows,
    rearranged_statistics,
    reflect_columns,
)
from quincunx.kernels.linear.walds import reassigned_weights
from quincunx.linear.cluster_robust import ClusterRobust
from quincunx.linear.permutation.clusters import Reassignment, SignFlips
from quincunx.linear.permutation.rough import ROOM, rough_task
from quincunx.linear.permutation.rows import RowScorer
from quincunx.linear.permutation.scorer import TermFit, TermScorer
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.results.tails import Tails
from quincunx.runner import Task, spread
from quincunx.runner.tiling import Tiled

_LEAST_IN_LANES = 4  # responses; fewer are quicker one at a time
_TOGETHER = 64  # replicates, which share the responses' rows while those are in cache
_RESPONSES_PER_ROW = 8  # with more, shorter products repay reflecting each replicate's columns
_LONGEST_GRANULE = 5e7  # nanoseconds, since Ctrl-C is heard only between kernels
_NOTHING, _NO_EDGES = np.empty((0, 0, 0)), np.zeros(1, np.int64)


class _Lanes:
    """The responses as `rearranged_statistics` takes them. An undefined one's total is NaN."""

    def __init__(
        self, residuals: Array, totals: Array, columns: int, tested: int, bounds: Array = _NO_EDGES
    ) -> None:
        (self.count, rows), self.tested, self.bounds = residuals.shape, tested, bounds
        padded = self.count + -self.count % LANES
        self.table, self.totals = np.zeros((rows, padded)), np.ones(padded)
        self.table[:, : self.count], self.totals[: self.count] = residuals.T, totals
        passes = columns if bounds.size == 1 else 3 * columns + 3 * tested**2
        self.cost = 50 + padded * (2 + 0.04 * rows * passes)
        self.footprint = 8 * (self.count + rows * (columns + tested + 1))
        most = min(_LONGEST_GRANULE / self.cost, ROOM / self.footprint)
        self.together = int(np.clip(most, 1, _TOGETHER))

    def statistics(
        self, bases: Array, weights: Array, levels: Array = _NOTHING, edges: Array = _NO_EDGES
    ) -> Array:
        found, blocks = np.empty((self.count, len(bases))), self.totals.size // LANES
        items, cost = blocks * -(-len(bases) // self.together), self.cost * self.together / blocks
        given = (self.table, self.totals, self.tested, bases, weights, self.bounds, levels, edges)
        spread(rearranged_statistics, items, self.together, *given, found, cost=cost)
        return found

    def task(self, compute: Callable[[int, int], Array]) -> Task:
        return Task(compute, self.cost, self.footprint, self.together, room=ROOM)


def _moved(orders: Array, columns: Array | None) -> Array:
    if columns is None:
        return _NOTHING
    moved = np.empty((len(orders), *columns.shape))
    spread(move_rows, len(orders), orders, columns, moved, cost=10 + 0.5 * columns.size)
    return moved


def _normals(basis: Array) -> Array:
    """Householder's, of the reflections that take orthonormal columns to the first axes."""
    normals, rest = np.zeros(basis.shape), basis.copy()
    for j, (normal, column) in enumerate(zip(normals, rest)):
        normal[j:] = column[j:]
        normal[j] += np.copysign(1.0, normal[j])
        normal /= np.sqrt(abs(normal[j]))
        rest -= np.outer(np.einsum("ji,i->j", rest, normal), normal)
    return normals


class _ManyRows(RowScorer):
    @functools.cached_property
    def _normals(self) -> Array | None:
        is_worth_it = len(self.residuals) > _RESPONSES_PER_ROW * self.design.count
        if not is_worth_it or self.factors is not None or self.levels is not None:
            return None
        return _normals(self.basis[: -self.tested])

    def _shortened(self, columns: Array) -> Array:
        """In coordinates that leave out the smaller model, along which every residual is zero."""
        if (normals := self._normals) is None:
            return columns
        k, n = normals.shape
        kept, count = np.empty((*columns.shape[:-1], n - k)), columns.size // n
        given = (normals, columns.reshape(count, n), kept.reshape(count, n - k))
        spread(reflect_columns, count, *given, cost=(20 + 0.4 * n) * (k + 1))
        return kept

    @functools.cached_property
    def _columns(self) -> tuple[Array, Array | None, Array | None]:
        """Q, the sandwich's weights and the levels. No order moves the intercept's effect."""
        basis = self.basis[int(len(self.basis) > self.tested and not np.ptp(self.basis[0])) :]
        weights = None if self.factors is None else basis[-self.tested :] * np.sqrt(self.factors)
        return basis, weights, None if self.levels is None else self.levels[None]

    @functools.cached_property
    def _lanes(self) -> _Lanes:
        bounds = _NO_EDGES if self.factors is None else np.arange(self.design.count + 1)
        return _Lanes(
            self._shortened(self.residuals), self.total, len(self._columns[0]), self.tested, bounds
        )

    def task(self, arrangements: Arrangements) -> Task:
        return self._lanes.task(functools.partial(self._shuffled, arrangements))

    def rough_task(self, arrangements: Arrangements) -> Task | None:
        if self.factors is not None or self.levels is not None:
            return None
        return rough_task(self.residuals, self._columns[0], self.tested, self.tails, arrangements)

    def _scores_in(self, orders: Array) -> Array:
        basis, weights, levels = (_moved(orders, columns) for columns in self._columns)
        found = self._lanes.statistics(self._shortened(basis), weights, levels, self.edges)
        return found if self.factors is None else self.scores_of(found)


class _ManyReassignments(Reassignment):
    @functools.cached_property
    def _lanes(self) -> _Lanes:
        totals = np.where(self.is_defined, np.inf, np.nan)
        return _Lanes(self.rotated, totals, self.tested, self.tested, self.bounds)

    def task(self, arrangements: Arrangements) -> Task:
        return self._lanes.task(functools.partial(self._scores, arrangements))

    def _walds(self, orders: Array) -> Array:
        bases, weights = np.empty((2, len(orders), self.tested, self.bounds[-1]))
        cost = self.cost * self.bounds[-1] / self.design.count
        spread(reassigned_weights, len(orders), orders, *self.arguments, bases, weights, cost=cost)
        return self._lanes.statistics(bases, weights)


class _ManySignFlips(SignFlips):
    """The signs go to the columns. That changes the sign of a cluster's scores, but no product."""

    def _prepare(self, robust: ClusterRobust, weights: Array) -> None:
        totals, p = np.where(self.is_defined, np.inf, np.nan), len(self.basis)
        self._lanes = _Lanes(robust.residuals, totals, p, self.tested, robust.bounds)
        self._columns = robust.basis, weights

    def task(self, arrangements: Arrangements) -> Task:
        return self._lanes.task(functools.partial(self._flipped, arrangements))

    def _flipped(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        kept = Tiled(lambda *tiles: self._kept(arrangements, *tiles).T)(start, stop)
        return self.scores_of(self._walds(kept.T))

    def _walds(self, kept: Array) -> Array:
        (basis, weights), sizes = self._columns, np.diff(self._lanes.bounds)
        signs = np.repeat(2.0 * kept - 1, sizes, axis=1)[:, None]
        bases = np.multiply(signs, basis, order="C")
        return self._lanes.statistics(bases, np.tile(weights, (len(kept), 1, 1)))


class _OneAtATime(TermScorer):
    """Each response's own scorer. What those draw depends on the key and the design alone."""

    def __init__(self, scorers: Sequence[TermScorer]) -> None:
        self.scorers, first = scorers, scorers[0]
        self.design, self.tested, self.df = first.design, first.tested, first.df
        self.tail = first.tail
        self.observed = np.array([scorer.observed for scorer in scorers])
        observed, tolerance = (
            np.concatenate([getattr(scorer.tails, name) for scorer in scorers])
            for name in ("observed", "tolerance")
        )
        zeros = np.zeros(observed.size)
        self.tails = Tails(self.tail, observed, zeros, tolerance, zeros + 1)

    def shuffles(self, key: Key) -> Arrangements:
        return self.scorers[0].shuffles(key)

    def task(self, arrangements: Arrangements) -> Task:
        tasks = [scorer.task(arrangements) for scorer in self.scorers]
        first, count = tasks[0], len(tasks)
        compute = functools.partial(_stacked, [task.compute for task in tasks])
        return Task(compute, first.cost * count, first.footprint + 16 * count, first.granule)


def _stacked(computes: Sequence[Callable[[int, int], Array]], start: int, stop: int) -> Array:
    return np.concatenate([compute(start, stop) for compute in computes])


_IN_LANES: dict[Any, Callable[..., TermScorer]] = {
    RowScorer: _ManyRows,
    Reassignment: _ManyReassignments,
    SignFlips: _ManySignFlips,
}


class Scoring(NamedTuple):
    """How to score a term: ``kind(term, *arguments)`` does so for one response."""

    kind: Callable[..., TermScorer]
    term: TermFit
    arguments: tuple[Any, ...]

    def scorer(self, positions: Array | None = None) -> TermScorer:
        """Of the one response, of all of many, or of those at ``positions``."""
        kind, term = (
            self.kind,
            self.term if positions is None else self.term.of_responses(positions),
        )
        if term.fit.params.ndim == 1:
            return kind(term, *self.arguments)
        count, draws_from_counts = len(term.size), kind is RowScorer and term.fit.counts is not None
        if count < _LEAST_IN_LANES or draws_from_counts:
            return _OneAtATime([kind(term.of_responses(j), *self.arguments) for j in range(count)])
        return _IN_LANES[kind](term, *self.arguments)
