"""The bootstrap of rank statistics, which ranks each resample from its weights."""

import functools

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.ranks import count_concordant, rank_sums
from quincunx.kernels.weighted_sums import TILE
from quincunx.resampling.bootstrap.plan import TilePlan
from quincunx.runner import Runner, Task, spread
from quincunx.statistics.moments import Moments
from quincunx.statistics.ranked import Ranked, midranks

# With more clusters than this, a cluster's influence is the sum of its rows' own, which agrees
# with leaving it out to first order and keeps the cost at O(n log n).
_MOST_CLUSTERS_LEFT_OUT = 200


class RankPlan(TilePlan):
    statistic: Ranked

    @functools.cached_property
    def _rankings(self) -> list[tuple[Array, Array, Array, int]]:
        """For each set of rows ranked together: units, values, their order, and rows to add up."""
        rankings = []
        for group in (
            [self.placed] if self.statistic.pooled else self.statistic.grouped(self.placed)
        ):
            samples = [sample.reshape(-1, 1, sample.shape[-1]) for sample, _ in group]
            units = [placement.unit_of_rows() for _, placement in group]
            values = np.concatenate(samples, axis=2 if self.statistic.pooled else 1)
            rows = np.concatenate(units) if self.statistic.pooled else units[0]
            rankings.append((rows, values, np.argsort(values), units[0].size))
        return rankings

    def task(self) -> Task:
        outcomes = len(self._rankings[0][1])
        return self.tile_task(
            self.by_tiles, 0.3 * self.size, 64 * outcomes + 4 * self.size / outcomes
        )

    def on_tiles(self, tiles: Array) -> Array:
        n_tiles, groups = len(tiles), []
        for units, values, orders, counted in self._rankings:
            sums = np.empty((len(values), 6, n_tiles * TILE))
            for outcome, out in enumerate(sums):
                arguments = (tiles, units, values[outcome], orders[outcome], counted, out)
                spread(rank_sums, n_tiles, *arguments, cost=20.0 * values[0].size)
            sums = np.moveaxis(sums, 1, 0).reshape(6, *self.samples.shape, -1)
            groups.append(Moments(sums[0], (0, 0), sums[1:], ((0, 0), (0, 1), (1, 1))))
        return self.statistic.of_ranks.combine(groups)

    def jackknife(self, runner: Runner) -> Array:
        if self.samples.clustered and self.units.count <= _MOST_CLUSTERS_LEFT_OUT:
            return super().jackknife(runner)
        estimate = self.estimate()[..., None]
        changes = np.zeros((*self.samples.shape, self.units.count))
        placements = [group[0][1] for group in self.statistic.grouped(self.placed)]
        for placement, values in zip(placements, self._without_each_row(estimate)):
            units = slice(placement.first, placement.first + placement.count)
            changes[..., units] += placement.per_unit(values - estimate)
        return estimate + changes

    def _without_each_row(self, estimate: Array) -> list[Array]:
        """For each group, the statistic without each of its rows."""
        arrays = self.samples.arrays
        if self.statistic.pooled:
            (x, y), (pooled_x, pooled_y) = arrays, self.statistic.ranks(arrays)
            y_below_x, x_below_y = pooled_x - midranks(x), pooled_y - midranks(y)
            return [estimate - x.shape[-1] - y_below_x, estimate - x.shape[-1] + x_below_y]
        of_ranks, pairs = (
            self.statistic.of_ranks,
            self.statistic.grouped(self.statistic.ranks(arrays)),
        )
        wholes = [of_ranks.two_pass([v[..., None, :] for v in pair]) for pair in pairs]
        return [
            of_ranks.combine([*wholes[:g], _reranked_moments(*pair), *wholes[g + 1 :]])
            for g, pair in enumerate(pairs)
        ]


def _reranked_moments(x: Array, y: Array) -> Moments:
    n = x.shape[-1]
    rows = zip(x.reshape(-1, n), y.reshape(-1, n))
    sums = np.array([[_cross_without(*pair) for pair in ((a, a), (a, b), (b, b))] for a, b in rows])
    products = np.moveaxis(sums, 1, 0).reshape(3, *x.shape)
    return Moments(n - 1, (0, 0), [0, 0, *products], ((0, 0), (0, 1), (1, 1)))


def _cross_without(x: Array, y: Array) -> Array:
    """The sum of products of centred ranks, after each row is removed and the rest reranked.

    Removing row i moves row j's centred rank by -sign(x_j - x_i) / 2. Multiplied out, that needs
    sums of ranks above and below each row, and Kendall's count of concordant rows.
    """
    codes = [np.floor(ranks).astype(np.int64) for ranks in (x, y)]
    same, (x, y) = x is y, (ranks - (x.size + 1) / 2 for ranks in (x, y))

    def above_less_below(code: Array, values: Array) -> Array:
        at = np.bincount(code, values)
        return (at.sum() - 2 * np.cumsum(at) + at)[code]

    if same:
        concordance = x.size - np.bincount(codes[0])[codes[0]]
    else:
        concordance, order = np.zeros(x.size, np.int64), np.argsort(x)
        count_concordant(x, order, codes[1], concordance)
        count_concordant(x, order[::-1].copy(), x.size + 1 - codes[1], concordance)
    moved = above_less_below(codes[0], y) + above_less_below(codes[1], x)
    return (x * y).sum() - x * y - moved / 2 + concordance / 4
