"""Spearman's correlation and Kruskal and Wallis's H, which rank each resample from its weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.lanes import FEW
from quincunx.kernels.statistics.ranks import pooled_rank_sums
from quincunx.kernels.statistics.spearman import weighted_rho
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.statistics.moments import PEARSON
from quincunx.statistics.reweighted.base import (
    Prepared,
    in_order,
    in_rows,
    lanes_of,
    unsorted,
    walk,
)
from quincunx.statistics.reweighted.kendall import concordance, untied
from quincunx.statistics.reweighted.ranking import midranks
from quincunx.statistics.sums import Moments

_MOST_NARROW = 2**22  # rows, twice whose ranks fit 31 bits under any weights that are bytes
_LEAST_PAGED = 2**16  # rows, whose ranks fill the 4 MiB from which NumPy asks for large pages


class PairedRanks(Prepared):
    """Spearman's correlation."""

    def __init__(self, samples: Sequence[Array], units: Sequence[Array]) -> None:
        self.pairs = np.stack([in_rows(sample) for sample in samples], axis=1)
        order = np.argsort(self.pairs)
        places = np.empty_like(order[:, 1])
        np.put_along_axis(places, order[:, 1], np.arange(order.shape[-1]), -1)
        partners = in_order(places, order[:, 0])
        own = np.take_along_axis(in_rows(units[0])[:, None], order, -1)
        self.sorted = partners, _ends_of_ties(np.take_along_axis(self.pairs, order, -1)), own
        self.cost = 0.3 * self.pairs.size
        self.footprint = 8 * FEW / TILE * units[0].shape[-1] + 64 * len(self.pairs)

    def under(self, tiles: Array) -> Array:
        outcomes, _, n = self.pairs.shape
        kind = np.int32 if tiles.dtype == np.uint8 and n <= _MOST_NARROW else np.float64
        items = len(tiles) * (n >= _LEAST_PAGED and outcomes == 1)
        room = np.empty((items, (n + 1) * min(FEW, lanes_of(tiles)) + 8), kind)
        return np.clip(walk(weighted_rho, tiles, 1, *self.sorted, room, cost=0.6)[0], -1, 1)

    def without_each(self) -> Array:
        sums = [
            [_cross_without(*pair) for pair in ((x, x), (x, y), (y, y))]
            for x, y in midranks(self.pairs)
        ]
        totals, n = [0, 0, *np.array(sums).swapaxes(0, 1)], self.pairs.shape[-1]
        return PEARSON.combine([Moments(n - 1, (0, 0), totals, PEARSON.products)])


def _ends_of_ties(ordered: Array) -> Array:
    """For each place along the last axis, the first that holds a greater value."""
    n = ordered.shape[-1]
    ends = np.full(ordered.shape, n)
    np.copyto(ends[..., :-1], np.arange(1, n), where=ordered[..., 1:] != ordered[..., :-1])
    return np.minimum.accumulate(ends[..., ::-1], axis=-1)[..., ::-1].copy()


def _above_less_below(codes: Array, values: Array) -> Array:
    """For each row, the sum of the values with a higher code less that of those with a lower."""
    at = np.bincount(codes, values)
    return np.asarray((at.sum() - 2 * np.cumsum(at) + at)[codes])


def _cross_without(x: Array, y: Array) -> Array:
    """The sum of products of centred ranks, after each row is removed and the rest reranked.

    Removing row i moves row j's centred rank by -sign(x_j - x_i) / 2. Multiplied out, that needs
    sums of ranks above and below each row, and Kendall's count of concordant rows.
    """
    codes = [np.floor(ranks).astype(np.int64) for ranks in (x, y)]
    agreeing = untied(codes[0]) if x is y else concordance(*codes)
    x, y = (ranks - (x.size + 1) / 2 for ranks in (x, y))
    moved = _above_less_below(codes[0], y) + _above_less_below(codes[1], x)
    return np.asarray((x * y).sum() - x * y - moved / 2 + agreeing / 4)


def kruskal(n: Any, between: Any, total: Any) -> Any:
    """H, from the ranks' sums of squares. Taking the total as it is corrects for ties."""
    return (n - 1) * between / total


class GroupedRanks(Prepared):
    """Kruskal and Wallis's H."""

    def __init__(self, samples: Sequence[Array], units: Sequence[Array]) -> None:
        pool, self.count = in_rows(np.concatenate(samples, axis=-1)), len(samples)
        groups = np.repeat(np.arange(self.count), [part.shape[-1] for part in units])
        self.order = np.argsort(pool)
        self.values, self.groups = in_order(pool, self.order), groups[self.order]
        self.units = in_order(in_rows(np.concatenate(units, axis=-1)), self.order)
        self.cost, self.footprint = 0.4 * pool.size, 64 * self.count * len(pool)

    def _scores(self, tiles: Array) -> Array:
        """For each group, the standard score of its mean rank. H is the sum of their squares."""
        arrays, count = (self.values, self.units, self.groups), self.count
        out = walk(pooled_rank_sums, tiles, 2 * count + 1, *arrays, cost=0.4)
        sizes, sums, total = out[:count], out[count:-1], out[-1]
        n = sizes.sum(axis=0)
        leads = np.where(sizes > 0, (sums - sizes * (n + 1) / 2) / np.sqrt(sizes), 0.0)
        return np.asarray(leads * np.sqrt(kruskal(n, 1, total)))

    def under(self, tiles: Array) -> Array:
        return np.asarray(np.square(self._scores(tiles)).sum(axis=0))

    def trials(self, weights: Array) -> Array | float:
        return np.asarray(weights[0][self.units].sum(axis=-1) / 2)

    def null_df(self) -> Array:
        return np.full(len(self.values), self.count - 1.0)

    def departures(self, tiles: Array, weights: Array) -> Array:
        return np.asarray(np.square(self._scores(tiles) - self._scores(weights)).sum(axis=0))

    def without_each(self) -> Array:
        result, n = np.empty(self.values.shape), self.values.shape[1]
        for ranks, groups, out in zip(midranks(self.values), self.groups, result):
            codes, centred, between = ranks.astype(np.int64), ranks - (n + 1) / 2, np.zeros(n)
            for group in range(self.count):
                own = groups == group
                left = centred[own].sum() - own * centred - _above_less_below(codes, own) / 2
                between += left * left / np.maximum(own.sum() - own, 1)
            out[:] = kruskal(n - 1, between, _cross_without(ranks, ranks))
        return unsorted(result, self.order)
