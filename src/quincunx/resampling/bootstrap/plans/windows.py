"""The bootstrap of quantiles and trimmed means, which sorts the data once and no resample."""

import functools
import math
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.bootstrap.order_statistics import bootstrap_order_statistics
from quincunx.kernels.statistics.windows import discount_own_rows
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.ordering import SortedSample
from quincunx.runner import Runner, Task, spread
from quincunx.seeds import derive_key
from quincunx.statistics.order import Windowed

_ONE_EACH = np.empty(0, np.int64)


class WindowPlan(TilePlan):
    statistic: Windowed

    @functools.cached_property
    def _is_plain(self) -> bool:
        return self.samples.interchangeable and self.scheme == Scheme()

    @functools.cached_property
    def sorted(self) -> list[SortedSample]:
        if self._is_plain:  # any row may stand for any unit, and sorting alone is quicker
            return [
                SortedSample(np.sort(sample)[None], placement.unit_of_rows()[None], ())
                for sample, placement in self.placed
            ]
        return [SortedSample.of(sample, p.unit_of_rows()) for sample, p in self.placed]

    def _estimates(self) -> list[Array]:
        return [self.statistic.of_sorted(s.values.reshape(*s.shape, -1)) for s in self.sorted]

    def _contrasted(self, values: list[Array]) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.statistic.contrasted(values))

    def estimate(self) -> Array:
        return self._contrasted(self._estimates())

    def task(self) -> Task:
        windows = len(self.statistic.windows(2))
        if self._is_plain and self.statistic.fractions:
            return Task(self._by_order_statistics, 60.0 * windows * len(self.sorted), 48 * windows)
        outcomes = math.prod(self.samples.shape)
        return self.tile_task(self.by_tiles, 0.06 * self.size * windows, 48 * windows * outcomes)

    def _by_order_statistics(self, start: int, stop: int) -> Array:
        results = [
            by_order_statistics(
                self.statistic, sample.values[0], derive_key(self.key, f"sample {i}"), start, stop
            )
            for i, sample in enumerate(self.sorted)
        ]
        return self._contrasted(results)

    def on_tiles(self, tiles: Array) -> Array:
        results = []
        for sample, (_, placement) in zip(self.sorted, self.placed):
            n = sample.values.shape[-1]
            if placement.bounds is not None:
                sizes = np.zeros((1, self.units.count))
                sizes[0, placement.first : placement.first + placement.count] = np.diff(
                    placement.bounds
                )
                n = self.resampler.sums_under(tiles, sizes).sum(axis=(0, 1))
            results.append(sample.weighted(self.statistic, tiles, n))
        return self._contrasted(results)

    def jackknife(self, runner: Runner) -> Array:
        placements = [placement for _, placement in self.placed]
        fixed = [estimate[..., None] for estimate in self._estimates()]
        parts = []
        for first in dict.fromkeys(placement.first for placement in placements):
            values = [
                without_each(self.statistic, sample, placement)
                if placement.first == first
                else estimate
                for sample, placement, estimate in zip(self.sorted, placements, fixed)
            ]
            parts.append(self._contrasted(values))
        return np.concatenate(parts, axis=-1)


def by_order_statistics(
    statistic: Windowed, ordered: Array, key: Key, start: int, stop: int, ends: Array = _ONE_EACH
) -> Array:
    """Quantiles of resamples of one sorted sample, from the few order statistics that they need."""
    lows = [low for low, _ in statistic.windows(int(ends[-1]) if ends.size else ordered.size)]
    ranks = sorted({rounded(low) for low in lows for rounded in (math.floor, math.ceil)})
    values = np.empty((len(ranks), stop - start))
    arguments = (key, start, ordered, ends, np.array(ranks), values)
    spread(bootstrap_order_statistics, stop - start, *arguments, cost=20.0 * len(ranks) + 25)
    quantiles = []
    for low in lows:
        below, above = (values[ranks.index(r(low))] for r in (math.floor, math.ceil))
        quantiles.append(below + (low % 1) * (above - below))
    return statistic.shaped(quantiles)


def without_each(statistic: Windowed, sample: SortedSample, placement: Placement) -> Array:
    """The statistic of one sample without each of its units in turn, along the last axis."""
    means = []
    for ordered, units in zip(sample.values, sample.units - placement.first):
        removal = _Removal(ordered, units, placement)
        means.append([removal.mean(*ends) for ends in statistic.windows(removal.left)])
    return statistic.shaped(
        np.array(means).swapaxes(0, 1).reshape(-1, *sample.shape, placement.count)
    )


class _Removal:
    """Window means of sorted values without each unit in turn, in O(n) for all of them."""

    def __init__(self, ordered: Array, units: Array, placement: Placement) -> None:
        self.ordered, self.units, self.count = ordered, units, placement.count
        # How many rows of other units lie below each row.
        self.others_below = np.arange(ordered.size)
        self.left: Any = ordered.size - 1
        if placement.bounds is not None:
            sizes = np.diff(placement.bounds)
            discount_own_rows(units, self.count, self.others_below)
            self.left = ordered.size - sizes

    def _locate(self, rank: Array) -> tuple[Array, Array]:
        """The row that then has this whole rank, and the removed rows that lie below it."""
        passed = self.others_below <= (rank[self.units] if np.ndim(rank) else rank)
        rows = rank + np.bincount(self.units[passed], minlength=self.count)
        return rows.astype(np.int64), passed

    def mean(self, low: Array, high: Array) -> Array:
        """Windows are a quantile's, of width 1, or have whole ends."""
        if np.all(high - low < 1.5):
            ranks = np.floor(low), np.ceil(low)
            below, above = (self.ordered.take(self._locate(r)[0], mode="clip") for r in ranks)
            means = below + (low % 1) * (above - below)
        else:
            # Values that no window reaches are pulled in, so that outliers cannot swamp the sums.
            reach = np.array([np.min(low), np.max(high + self.ordered.size - self.left) - 1])
            least, most = self.ordered.take(reach.astype(np.int64), mode="clip")
            origin = self.ordered[self.ordered.size // 2]
            values = np.clip(self.ordered, least, most) - origin
            running = np.concatenate([[0.0], np.cumsum(values)])
            start, end = (
                running[rows] - np.bincount(self.units, passed * values, self.count)
                for rows, passed in map(self._locate, (low, high))
            )
            means = origin + (end - start) / np.maximum(high - low, 1)
        return np.where(self.left > 0, means, np.nan)
