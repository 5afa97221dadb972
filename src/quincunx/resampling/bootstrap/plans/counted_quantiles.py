"""Quantiles of rows with counts, whose resamples need a few order statistics and no table."""

import functools
from typing import Any

import numpy as np

from quincunx.arrays import Array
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
    def _sorted(self) -> list[tuple[SortedSample, Array]]:
        """Each sample in order, and the running totals of its counts through all the data sets."""
        found = []
        for panel in self.samples.panels:
            sample = SortedSample.of(panel.samples[0], np.arange(panel.size), panel.offsets)
            found.append((sample, np.cumsum(panel.occurrences[sample.units[0]], dtype=np.int64)))
        return found

    def _quantiles(self, sample: SortedSample, ends: Array, removed: Array | None = None) -> Array:
        """Those of each data set; or without the value at each row's ``removed`` rank in turn."""
        edges = np.append(0, ends)[sample.sets.edges]
        first, n = edges[:-1], np.diff(edges)
        if removed is not None:
            first, n = sample.sets.to_rows(first), sample.sets.to_rows(n - 1)
        quantiles = []
        for low, _ in self.statistic.windows(n):
            ranks: Any = first + np.floor(low), first + np.ceil(low)
            if removed is not None:
                ranks = [rank + (removed <= rank) for rank in ranks]
            below, above = sample.values.take(np.searchsorted(ends, ranks, "right"), mode="clip")
            quantiles.append(np.where(n > 0, below + (low % 1) * (above - below), np.nan))
        return np.asarray(self.statistic.shaped(quantiles))

    @np.errstate(all="ignore")
    def _contrasted(self, values: list[Array]) -> Array:
        return np.asarray(self.statistic.contrasted(values))

    @functools.cached_property
    def _estimates(self) -> list[Array]:
        return [self._quantiles(sample, ends) for sample, ends in self._sorted]

    def _find_estimate(self) -> Array:
        return self.by_set(self._contrasted(self._estimates))

    def task(self) -> Task:
        count = len(self.statistic.windows(2)) * self.units.sets.count
        compute = Tiled(self._by_order_statistics)
        return Task(compute, 50.0 * count * len(self._sorted), 48 * count, TILE)

    def _by_order_statistics(self, first_tile: int, n_tiles: int) -> Array:
        results = [
            by_order_statistics(self.statistic, sample, self.key, i, first_tile, n_tiles, ends)
            for i, (sample, ends) in enumerate(self._sorted)
        ]
        return self._contrasted(results)

    def jackknife(self, runner: Runner) -> Array:
        parts = []
        for i, (sample, ends) in enumerate(self._sorted):
            last_copies = np.empty_like(ends)
            last_copies[sample.units[0]] = ends - 1
            values = [*map(sample.sets.to_rows, self._estimates)]
            values[i] = self._quantiles(sample, ends, last_copies)
            parts.append(self._contrasted(values))
        return np.concatenate(parts, axis=-1)
