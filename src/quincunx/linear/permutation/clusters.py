"""Tests of a term by cluster, whatever the clusters' sizes. The statistic has CR2 errors.

A term that belongs to whole clusters has its values reassigned among them, which is exact if they
were assigned at random, and by studentising is valid in large samples otherwise (DiCiccio and
Romano 2017). A term that varies within clusters cannot be moved, so each cluster's residuals get a
random sign instead, as in the restricted wild cluster bootstrap (Cameron, Gelbach and Miller 2008).
"""

import functools
from dataclasses import replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.labels import sort_by
from quincunx.kernels.linear.walds import NODES, flipped_cluster_walds, reassigned_cluster_walds
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.linear.algebra import combine, in_pieces, lengths
from quincunx.linear.cluster_robust import ClusterRobust, Rotated, placed
from quincunx.linear.least_squares import LeastSquares
from quincunx.linear.permutation.scorer import TermFit, TermScorer
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.permutation.arrangements import Arrangements, CoinFlips, members
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.labels import design_of_labels
from quincunx.runner import Task, spread
from quincunx.runner.tiling import Tiled

_LEAST_ROOM = 1e-6  # the least 1 - leverage whose inverse square root is right to 8 digits
_NO_LEVERAGE = 1e-14  # of the greatest; a rotated row with less is only rounding
_ROUNDING = 1e-10  # of a score, from dividing by 1 - leverage


@functools.cache
def _inverse_root_rule() -> tuple[Array, Array]:
    """Nodes and weights with which sum(weights / (x + nodes)) is 1 / sqrt(x), for x up to 1.

    It is the midpoint rule for 2 / pi times the integral of 1 / (x + t²), after a substitution by
    elliptic functions (Hale, Higham and Trefethen 2008).
    """
    from scipy.special import ellipj, ellipkm1

    step = ellipkm1(_LEAST_ROOM) / NODES
    sn, cn, dn, _ = ellipj(step * (np.arange(NODES) + 0.5), 1 - _LEAST_ROOM)
    return _LEAST_ROOM * (sn / cn) ** 2, 2 / np.pi * step * np.sqrt(_LEAST_ROOM) * dn / cn**2


class Reassignment(TermScorer):
    """``values`` has the tested columns, and ``strata`` the stratum, of each cluster."""

    def __init__(
        self, term: TermFit, clusters: Array, values: Array, strata: Array, tail: str
    ) -> None:
        super().__init__(term, strata.size)
        levels = term.fit.levels
        assert levels is not None
        patterns = np.unique(values, axis=1, return_inverse=True)[1].ravel()
        self.design = design_of_labels(patterns, strata)
        units = self.design.pool[0]
        # In a cluster's rows the columns of all other strata are zero, so one column serves.
        table = np.concatenate([levels[None], self.basis[: -self.tested]])
        rotated = Rotated.of(table, self.residuals, placed(clusters))
        rows = np.flatnonzero(rotated.leverage > _NO_LEVERAGE * rotated.leverage.max())
        owners = np.repeat(np.argsort(units)[rotated.clusters], np.diff(rotated.bounds))
        order, bounds = sort_by(owners[rows])
        bounds = np.pad(bounds, (0, units.size + 1 - bounds.size), "edge")
        rows, (nodes, weights) = rows[order], _inverse_root_rule()
        scales = term.fit.scaled(np.ones(clusters.size))
        sizes = np.sqrt(np.bincount(strata[clusters], (scales / scales.max()) ** 2))
        values = ((values - values[:, :1]) * sizes[strata])[:, units]  # as multiples of the levels
        self.arguments = (
            np.ascontiguousarray(values / lengths(values)[:, None]),
            np.bincount(clusters, levels**2)[units],
            self.design.edges,
            bounds,
            rotated.basis.take(rows, axis=1),
            1 / (1 - rotated.leverage[rows, None] + nodes),
            weights,
        )
        q, self.rotated, self.bounds = self.tested, rotated.residuals.take(rows, axis=-1), bounds
        self.cost = 100.0 + rows.size * q * (0.4 * len(table) + 2 * q) + units.size * (15 + q**3)
        observed = self._walds(np.arange(units.size, dtype=np.uint32)[None])
        self.measure(tail, self.scores_of(observed), _ROUNDING)
        self.observed = self.statistic_of(observed[..., 0])

    def task(self, arrangements: Arrangements) -> Task:
        return Task(functools.partial(self._scores, arrangements), self.cost, 4 * self.design.count)

    def _scores(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        return self.scores_of(self._walds(arrangements.orders(start, stop)))

    def _walds(self, orders: Array) -> Array:
        walds = np.empty(len(orders))
        given = (orders, *self.arguments, self.rotated, walds)
        spread(reassigned_cluster_walds, len(orders), *given, cost=self.cost)
        return walds if self.is_defined else walds * np.nan


def _by_random_intercepts(
    fit: LeastSquares, basis: Array, residuals: Array, clusters: Placement
) -> Array:
    """The residuals of the smaller model, refitted by generalised least squares.

    Any fit of that model leaves the observed statistic as it is. But in the ordinary fit a large
    cluster passes its own error to all the others' residuals, whose signs are then not independent.
    The variances within and between clusters are estimated by their moments.
    """
    if fit.n == clusters.count or not len(basis):
        return residuals
    scales = fit.scaled(np.ones(fit.n_rows))
    scales /= scales.max()
    sizes = clusters.per_unit(scales**2)
    columns = clusters.per_unit(basis * scales) / np.sqrt(sizes)

    def refitted(left: Array) -> Array:
        means = clusters.per_unit(left * scales) / np.sqrt(sizes)  # times the root of the size
        within = np.square(left).sum(axis=-1) - np.square(means).sum(axis=-1)
        within = np.maximum(within, 0.0)[..., None] / (fit.n - clusters.count)
        between = sizes * np.mean((means**2 - within) / sizes, axis=-1, keepdims=True)
        shared = np.divide(between, between + within, where=between > 0, out=np.zeros(means.shape))
        shared = np.minimum(shared, 1 - _LEAST_ROOM)
        information = np.eye(len(basis)) - combine(columns * shared[..., None, :], columns.T)
        score = np.einsum("jg,...g->...j", columns, shared * means)
        shift = np.linalg.solve(information, score[..., None])[..., 0]
        return np.asarray(left + np.einsum("...j,ji->...i", shift, basis))

    return in_pieces(refitted, residuals, basis.size)


class SignFlips(TermScorer):
    def __init__(self, term: TermFit, clusters: Array, label: str, tail: str) -> None:
        placement = placed(clusters)
        super().__init__(term, placement.count)
        fit, q, count = term.fit, self.tested, placement.count
        residuals = _by_random_intercepts(fit, self.basis[:-q], self.residuals, placement)
        robust = ClusterRobust(replace(fit, basis=self.basis, residuals=residuals), placement)
        if robust.rests_on_one(np.eye(len(self.basis))[-q:]):
            raise ValueError(
                f"the estimate of {label} rests on a single cluster, which is fitted exactly, so "
                "there is nothing to compare it with"
            )
        self._prepare(robust, robust.basis[-q:] * robust.inflation)
        # A sign is one of the two orders of a pair.
        pairs = np.ones((count, 2), np.int64)
        self.design = Design((np.zeros(2 * count),), pairs, (np.arange(0, 2 * count, 2),))
        observed = self._walds(np.ones((1, count), bool))
        self.measure(tail, self.scores_of(observed), _ROUNDING)
        self.observed = self.statistic_of(observed[..., 0])

    def _prepare(self, robust: ClusterRobust, weights: Array) -> None:
        """A cluster's CR2 scores are the sums of its residuals times these ``weights``."""
        self.arguments = (
            robust.per_cluster(robust.basis * robust.residuals),
            robust.per_cluster(weights * robust.residuals),
            np.stack([robust.per_cluster(w * robust.basis) for w in weights]),
        )
        q = self.tested
        self.cost = 100 + robust.count * (2 + 0.2 * (q + 1) * (len(self.basis) + q))

    def shuffles(self, key: Key) -> Arrangements:
        return CoinFlips(self.design, key)

    def task(self, arrangements: Arrangements) -> Task:
        compute = Tiled(functools.partial(self._scores, arrangements))
        return Task(compute, self.cost, 2 * self.design.count, TILE)

    def _scores(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return self.scores_of(self._walds(self._kept(arrangements, first_tile, n_tiles)))

    def _kept(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        """Which clusters keep their sign, as (replicates, clusters)."""
        return np.ascontiguousarray(members(arrangements.masks(first_tile, n_tiles)[0, :, ::2]))

    def _walds(self, kept: Array) -> Array:
        walds = np.empty(len(kept))
        spread(flipped_cluster_walds, len(kept), kept, *self.arguments, walds, cost=self.cost)
        return walds if self.is_defined else walds * np.nan
