"""The bootstrap of quantiles and trimmed means, which sorts the data once and no resample."""

import functools
import math

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.bootstrap.order_statistics import bootstrap_quantiles
from quincunx.kernels.bootstrap.removals import windows_without_each
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.ordering import SortedSample
from quincunx.runner import Runner, Task, spread
from quincunx.runner.tiling import Tiled
from quincunx.statistics.order import Windowed

_ONE_EACH = np.empty(0, np.int64)
_TILES_PER_SAMPLE = 2**48  # each sample takes a stretch of the key's streams


class WindowPlan(TilePlan):
    statistic: Windowed

    @functools.cached_property
    def _is_plain(self) -> bool:
        return self.samples.interchangeable and type(self.scheme) is Scheme

    @functools.cached_property
    def sorted(self) -> list[SortedSample]:
        return [
            SortedSample.of(
                sample, at.unit_of_rows(), sets, at.first + at.sets.edges, self._is_plain
            )
            for (sample, at), sets in zip(self.placed, self.samples.offsets)
        ]

    @functools.cached_property
    def _estimates(self) -> list[Array]:
        return [sample.estimate(self.statistic) for sample in self.sorted]

    def _contrasted(self, values: list[Array]) -> Array:
        if len(values) == 1:
            return np.asarray(values[0])
        with np.errstate(all="ignore"):
            return np.asarray(self.statistic.contrasted(values))

    def _find_estimate(self) -> Array:
        return self._contrasted(self._estimates)

    def task(self) -> Task:
        count = len(self.statistic.windows(2)) * math.prod(self.shape)
        if self._is_plain and self.statistic.of_single_ranks:
            compute = Tiled(self._by_order_statistics)
            return Task(compute, 20.0 * count * len(self.sorted), 24 * count, TILE)
        cost = 0.06 * self.size * len(self.statistic.windows(2))
        return self.tile_task(self.by_tiles, cost, 48 * count)

    def _by_order_statistics(self, first_tile: int, n_tiles: int) -> Array:
        results = [
            by_order_statistics(self.statistic, sample, self.key, i, first_tile, n_tiles)
            for i, sample in enumerate(self.sorted)
        ]
        return self._contrasted(results)

    def on_tiles(self, tiles: Array) -> Array:
        results = []
        for sample, (_, placement) in zip(self.sorted, self.placed):
            n = sample.sets.sizes
            if placement.bounds is not None:
                sizes = np.zeros((1, self.units.count))
                sizes[0, placement.span] = np.diff(placement.bounds)
                n = self.resampler.sums_under(tiles, sizes).sum(axis=(0, 1))
            results.append(sample.weighted(self.statistic, tiles, n))
        return self._contrasted(results)

    def jackknife(self, runner: Runner) -> Array:
        placements = [placement for _, placement in self.placed]
        fixed = [e if self.batch_shape else e[..., None] for e in self._estimates]
        parts = []
        for losing in self.units.placements[: self.units.slots]:
            values = [
                without_each(self.statistic, sample, placement).reshape(*estimate.shape[:-1], -1)
                if placement.first == losing.first
                else losing.sets.to_rows(estimate)
                for sample, placement, estimate in zip(self.sorted, placements, fixed)
            ]
            parts.append(self._contrasted(values))
        return np.concatenate(parts, axis=-1)


def by_order_statistics(
    statistic: Windowed,
    sample: SortedSample,
    keys: Key,
    number: int,
    first_tile: int,
    n_tiles: int,
    ends: Array = _ONE_EACH,
) -> Array:
    """Quantiles of resamples of the sample with this ``number``, from a few order statistics."""
    sets, first_tile = sample.sets, first_tile + number * _TILES_PER_SAMPLE
    sizes = sets.sizes
    if ends.size:  # running totals of the counts, which the kernel takes within each data set
        edges = np.append(0, ends)[sets.edges]
        sizes, ends = np.diff(edges), ends - sets.to_rows(edges[:-1])
    lows = np.array(statistic.windows(sizes))[:, 0].T.copy()
    values = np.empty((lows.shape[1], sets.count * n_tiles * TILE))
    arguments = (keys, first_tile, sample.values[0], sets.edges, ends, lows, values)
    spread(bootstrap_quantiles, sets.count * n_tiles, *arguments, cost=15.0 * TILE * len(values))
    return statistic.shaped(values.reshape(len(values), *sample.shape, -1))


def without_each(statistic: Windowed, sample: SortedSample, placement: Placement) -> Array:
    """The statistic of one sample without each of its units in turn, as (outcomes, units)."""
    left = placement.sets.to_rows(sample.sets.sizes)
    left = left - (1 if placement.bounds is None else np.diff(placement.bounds))
    ends = np.array(statistic.windows(left), np.float64)
    means = np.empty((len(ends), len(sample.values), placement.count))
    rows = (sample.values, sample.units, sample.sets.edges)
    arguments = (*rows, placement.first, placement.sets.edges, left, ends, means)
    cost = 10.0 * len(ends) * sample.values.shape[1] / sample.sets.count
    spread(windows_without_each, len(sample.values) * sample.sets.count, *arguments, cost=cost)
    return statistic.shaped(means)
