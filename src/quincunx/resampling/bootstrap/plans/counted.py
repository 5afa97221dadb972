"""The bootstrap of rows that come with counts, for statistics that are not sums."""

import math
from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.base import NESTED, Plan, TilePlan, by_replicate
from quincunx.resampling.bootstrap.resamplers import CountedRowResampler, Resampler
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import Runner, Task
from quincunx.statistics.base import Statistic


class CountedPlan(TilePlan):
    """Everything comes from ``under_counts``, the statistic under tiles that count each row."""

    def __init__(
        self,
        statistic: Statistic,
        samples: Samples,
        scheme: Scheme,
        key: Key,
        under_counts: Callable[[Array], Array],
    ) -> None:
        super().__init__(statistic, samples, scheme, key)
        self.under_counts = under_counts
        self._unit_of_rows = np.concatenate([p.unit_of_rows() for p in self.units.placements])
        self._counts = np.concatenate([1.0 * panel.occurrences for panel in samples.panels])
        self._cost = 2.0 * self.size
        self._footprint = 24 * self._counts.size + 8 * self.size + 48 * math.prod(self.shape)

    def of_rows(self, tiles: Array) -> Array:
        """Tiles of the units' weights, as tiles that count each row."""
        if self.samples.clustered:
            return tiles[:, self._unit_of_rows] * self._counts[:, None]
        return tiles[:, self._unit_of_rows] if self.samples.stratified else tiles

    def on_tiles(self, tiles: Array) -> Array:
        return self.under_counts(self.of_rows(tiles))

    def _find_estimate(self) -> Array:
        return self.on_tiles(self.tile_of_data())[..., 0].copy()

    def task(self) -> Task:
        return self.tile_task(self.by_tiles, self._cost, self._footprint)

    def jackknife(self, runner: Runner) -> Array:
        task = Task(self.by_tiles, self._cost, self._footprint, TILE)
        return self.jackknife_by_tiles(task, int(self.units.places.max()) + 1, runner)

    def nested_task(self, inner: Resampler) -> Task:
        if self.copies is None:
            return super().nested_task(inner)
        per_resample = NESTED // TILE

        def compute(start: int, stop: int) -> Array:
            first, skipped = divmod(start, TILE)
            outer = by_replicate(self.resampler.tiles(first, math.ceil(stop / TILE) - first))
            parts = []
            for replicate, counts in zip(range(start, stop), outer[skipped:]):
                again = CountedRowResampler(self.units, inner.key, counts.astype(np.int64))
                parts.append(again.tiles(replicate * per_resample, per_resample))
                parts[-1][0, :, 0] = counts
            return self.on_tiles(np.concatenate(parts))

        cost = self.resampler.cost(0) + self._cost
        return Task(compute, NESTED * cost, NESTED * self._footprint)


class RepeatedPlan(Plan):
    """For a function that is given the repeated rows: one copy of each is left out for all."""

    def __init__(
        self, statistic: Statistic, samples: Samples, scheme: Scheme, key: Key, counted: Samples
    ) -> None:
        super().__init__(statistic, samples, scheme, key)
        self._copies = Units.of_panels(counted.panels).copies_in(counted.panels)

    def left_out(self, first: int, count: int) -> Array:
        starts = np.cumsum(self._copies) - self._copies - first
        return starts[(starts >= 0) & (starts < count)]

    def jackknife(self, runner: Runner) -> Array:
        return np.repeat(super().jackknife(runner), self._copies, axis=-1)
