"""Quantiles of rows with counts, whose resamples need a few order statistics and no table."""

import functools
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.counted import CountedPlan
from quincunx.resampling.bootstrap.plans.windows import by_order_statistics
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.ordering import SortedSample
from quincunx.runner import Runner, Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.order import Windowed


class CountedQuantilePlan(CountedPlan):
    statistic: Windowed

    @staticmethod
    def suits(statistic: Any, samples: Samples, scheme: Scheme) -> bool:
        return bool(statistic.of_single_ranks) and samples.interchangeable and scheme == Scheme()

    @functools.cached_property
    def _sorted(self) -> list[tuple[Array, Array, Array]]:
        """Each sample's values in order, the running totals of their counts, and that order."""
        found = []
        for panel in self.samples.panels:
            order = np.argsort(panel.samples[0])
            ends = np.cumsum(panel.occurrences[order], dtype=np.int64)
            found.append((panel.samples[0][order], ends, order))
        return found

    def _quantiles(self, ordered: Array, ends: Array, removed: Array | None = None) -> Array:
        """Those of one sample; or of it without the value at each ``removed`` rank in turn."""
        n = int(ends[-1]) - (removed is not None)
        quantiles = []
        for low, _ in self.statistic.windows(n):
            ranks: Any = np.floor(low), np.ceil(low)
            if removed is not None:
                ranks = [rank + (removed <= rank) for rank in ranks]
            below, above = ordered.take(np.searchsorted(ends, ranks, "right"), mode="clip")
            quantiles.append(below + (low % 1) * (above - below) if n else np.nan * below)
        return np.asarray(self.statistic.shaped(quantiles))

    @np.errstate(all="ignore")
    def _contrasted(self, values: list[Array]) -> Array:
        return np.asarray(self.statistic.contrasted(values))

    @functools.cached_property
    def _estimates(self) -> list[Array]:
        return [self._quantiles(ordered, ends) for ordered, ends, _ in self._sorted]

    def _find_estimate(self) -> Array:
        return self._contrasted(self._estimates)

    def task(self) -> Task:
        windows, compute = len(self.statistic.windows(2)), Tiled(self._by_order_statistics)
        return Task(compute, 50.0 * windows * len(self._sorted), 48 * windows, TILE)

    def _by_order_statistics(self, first_tile: int, n_tiles: int) -> Array:
        results = []
        for i, (ordered, ends, order) in enumerate(self._sorted):
            sample = SortedSample(ordered[None], order[None], (), Offsets.of_one(ordered.size))
            results.append(
                by_order_statistics(self.statistic, sample, self.key, i, first_tile, n_tiles, ends)
            )
        return self._contrasted(results)

    def jackknife(self, runner: Runner) -> Array:
        parts = []
        for i, (ordered, ends, order) in enumerate(self._sorted):
            last_copies = np.empty_like(ends)
            last_copies[order] = ends - 1
            values = [estimate[..., None] for estimate in self._estimates]
            values[i] = self._quantiles(ordered, ends, last_copies)
            parts.append(self._contrasted(values))
        return np.concatenate(parts, axis=-1)
