"""The Freedman-Lane test: the smaller model's residuals are shuffled among rows, within strata."""

import functools

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.counted import dealt_errors
from quincunx.kernels.linear.refits import COLLINEAR
from quincunx.kernels.linear.walds import NOTHING_LEFT, shuffled_row_walds
from quincunx.linear.algebra import inverse_transpose, lengths, triangle_of
from quincunx.linear.inference import Independent
from quincunx.linear.permutation.scorer import TermFit, TermScorer
from quincunx.linear.projection import project, projecting_task
from quincunx.resampling.permutation.arrangements import Arrangements, Shuffles
from quincunx.resampling.permutation.design import Design
from quincunx.runner import Task, spread
from quincunx.runner.steps import steps

_LONGEST_WALD = 5e6  # nanoseconds; a longer one is factorised in blocks, which stay in cache
_NO_SCATTER = np.empty((0, 0))


class RowScorer(TermScorer):
    """The rows are in order of stratum, and ``edges`` says where each starts."""

    def __init__(self, term: TermFit, edges: Array, covariance: str, tail: str) -> None:
        fit = term.fit
        super().__init__(term, fit.df)
        self.counts, self.edges = fit.counts, edges
        self.total = np.square(self.residuals).sum(axis=-1)
        self.factors = None if covariance == "classical" else fit.robust_factors(covariance)
        # Shuffled residuals keep their mean of zero in each stratum, but not their weighted mean.
        self.levels = None if fit.weights is None else fit.levels
        rows = np.arange(fit.n_rows, dtype=np.uint32)
        sizes = np.diff(edges) if fit.counts is None else np.add.reduceat(fit.counts, edges[:-1])
        self.design = Design((rows,), sizes[:, None], (rows,), ordered=True)
        if self.residuals.ndim > 1:
            self.measure(tail, self._scores_in(rows[None]))
        else:
            self.measure(tail, self._scores(rows[None], self.residuals, self.total, alone=True))
        directions = np.eye(len(fit.basis))[term.span]
        found = self.tested * Independent(fit, covariance).f_test(directions, self.effects)[0]
        self.observed = self.statistic_of(np.copysign(found, self.effects[..., 0]))

    def task(self, arrangements: Arrangements) -> Task:
        passes = 3 if self.factors is None else 6 + self.tested**2
        if self.counts is None and self.levels is None:
            return projecting_task(
                functools.partial(self._shuffled, arrangements), self.basis, passes
            )
        draws = self.residuals.size if self.counts is None else 30 * self._pairs
        cost = passes * self.basis.size + 5.0 * draws
        return Task(functools.partial(self._rebuilt, arrangements), cost, 48 * self.residuals.size)

    @property
    def _pairs(self) -> float:
        return float(np.square(np.diff(self.edges)).sum())

    def _shuffled(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        return self._scores_in(arrangements.orders(start, stop))

    def _scores_in(self, orders: Array) -> Array:
        return self._scores(orders, self.residuals, self.total)

    def _rebuilt(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        """Scores of responses that are more than the residuals in another order."""
        if self.counts is None:
            responses, scatter = self.residuals[arrangements.orders(start, stop)], _NO_SCATTER
        else:
            assert isinstance(arrangements, Shuffles)  # so many copies are never enumerated
            responses, scatter = np.empty((2, stop - start, self.counts.size))
            law = (self.residuals / np.sqrt(self.counts), self.counts, self.edges, False)
            arguments = (arrangements.key, start, *law, responses, scatter)
            spread(dealt_errors, stop - start, *arguments, cost=100 + 100 * self._pairs)
        totals = np.full(stop - start, self.total)
        if self.levels is not None:
            means = np.add.reduceat(responses * self.levels, self.edges[:-1], axis=1)
            responses -= np.repeat(means, np.diff(self.edges), axis=1) * self.levels
            totals -= np.square(means).sum(axis=1)
        places = np.arange(responses.size, dtype=np.uint32).reshape(responses.shape)
        return self._scores(places, responses.ravel(), totals, scatter)

    def _scores(
        self,
        orders: Array,
        values: Array,
        total: Array,
        scatter: Array = _NO_SCATTER,
        *,
        alone: bool = False,
    ) -> Array:
        shifts = project(orders, values, self.basis, alone=alone)
        squares = shifts * shifts
        left = total - sum(squares[: -self.tested])
        if self.factors is None:
            with np.errstate(all="ignore"):
                scores = np.minimum(sum(squares[-self.tested :]) / left, 1.0)[None]
            scores = np.copysign(scores, shifts[-1]) if self.tested == 1 else scores
        else:
            walds = self._walds(orders, values, scatter, shifts.T.copy(), self.factors)
            scores = self.scores_of(walds)
        # Where the nuisance columns explain everything, the statistic is 0 / 0.
        return np.where(left > NOTHING_LEFT, scores, np.nan)

    def _walds(
        self, orders: Array, values: Array, scatter: Array, shifts: Array, factors: Array
    ) -> Array:
        """Sandwich Wald statistics, a few at a time so that Ctrl-C is heard."""
        walds, count = np.empty(len(orders)), self.tested
        cost = 50 + self.basis.size * 0.1 + orders.shape[1] * (1 + 0.2 * count**2)
        if cost > _LONGEST_WALD:
            for r, (order, shift) in enumerate(zip(orders, shifts)):
                squares = (values[order] - np.einsum("j,ji->i", shift, self.basis)) ** 2
                squares += scatter[r] if scatter.size else 0.0
                triangle = triangle_of(self.basis[-count:] * np.sqrt(squares * factors))
                walds[r] = np.copysign(_wald(triangle, shift[-count:]), shift[-count])
            return walds
        for some in steps(len(orders), cost):
            arguments = (orders[some], values, scatter[some], self.basis, shifts[some], factors)
            spread(shuffled_row_walds, len(walds[some]), *arguments, count, walds[some], cost=cost)
        return walds


def _wald(triangle: Array, effects: Array) -> float:
    """The Wald statistic of effects whose covariance is R'R; infinite if that is singular."""
    transform = inverse_transpose(triangle) if triangle.diagonal().all() else None
    if transform is None or not (abs(transform) * lengths(triangle.T)).max() < 1 / COLLINEAR:
        return np.inf
    return float(np.square(np.einsum("jk,k->j", transform, effects)).sum())
