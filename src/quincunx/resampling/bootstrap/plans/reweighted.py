"""The bootstrap of rows that are sorted or tabulated once, and then only reweighted."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.distances import PILOT, noise_of
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.plans.counted import CountedPlan
from quincunx.resampling.bootstrap.schemes import SeriesScheme
from quincunx.runner import Runner, Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.reweighted.base import Prepared, Reweighted

# With more clusters than this, a cluster's influence is the sum of its rows' own, which agrees
# with leaving it out to first order and keeps the cost at O(n log n).
_MOST_CLUSTERS_LEFT_OUT = 256


class ReweightedPlan(TilePlan):
    statistic: Reweighted

    @functools.cached_property
    def prepared(self) -> Sequence[Prepared]:
        units = [placement.unit_of_rows() for _, placement in self.placed]
        return self.statistic.prepared(self.samples.arrays, units)

    @functools.cached_property
    def _own_weights(self) -> Array:
        return np.ones((1, self.units.count))

    def _find_estimate(self) -> Array:
        return self.statistic.under(self.prepared, self._own_weights).reshape(self.samples.shape)

    def _task(self, compute: Any, passes: int = 1) -> Task:
        cost, footprint = np.sum([(part.cost, part.footprint) for part in self.prepared], axis=0)
        return self.tile_task(compute, passes * cost, passes * footprint)

    def task(self) -> Task:
        return self._task(self.by_tiles)

    def on_tiles(self, tiles: Array) -> Array:
        return self.statistic.under(self.prepared, tiles).reshape(*self.samples.shape, -1)

    def _without_clusters(self, first_tile: int, n_tiles: int) -> Array:
        left_out = np.arange(first_tile * TILE, (first_tile + n_tiles) * TILE).reshape(-1, 1, TILE)
        return self.on_tiles((np.arange(self.units.count)[:, None] != left_out).view(np.uint8))

    @np.errstate(all="ignore")
    def jackknife(self, runner: Runner) -> Array:
        shares_units = self.samples.clustered or (self.statistic.joint and self.samples.paired)
        if shares_units and self.units.count <= _MOST_CLUSTERS_LEFT_OUT:
            task = replace(self.task(), compute=Tiled(self._without_clusters))
            return runner.collect(task, self.units.count)
        statistic, values = self.statistic, []
        wholes = [part.under(self._own_weights) for part in self.prepared]
        for part, whole, placed in zip(self.prepared, wholes, statistic.parts(self.placed)):
            changes, moved = part.without_each() - whole, np.zeros((len(whole), self.units.count))
            for _, placement in placed[:: statistic.arity]:
                rows = placement.count if placement.order is None else placement.order.size
                own, changes = changes[:, :rows], changes[:, rows:]
                moved[:, placement.first : placement.first + placement.count] += placement.per_unit(
                    own
                )
            values.append(whole + moved)
        return statistic.contrasted(values).reshape(*self.samples.shape, -1)

    def correction(self, runner: Runner) -> Correction:
        known, statistic = super().correction(runner), self.statistic
        with np.errstate(all="ignore"):
            known = replace(known, **self._trials())
            if power := statistic.distance_power:
                pilot = runner.collect(self._task(self._with_departures, 3), PILOT)
                values, departures = pilot.reshape(2, *self.samples.shape, -1)
                noise = noise_of(self.estimate(), values, departures, power)
                null_df = np.reshape(self.prepared[0].null_df(), self.samples.shape)
                known = replace(known, distance_power=power, null_df=null_df, **noise)
        return known

    def _with_departures(self, first_tile: int, n_tiles: int) -> Array:
        (part,), tiles = self.prepared, self.of_rows(self.resampler.tiles(first_tile, n_tiles))
        with np.errstate(all="ignore"):
            return np.stack([part.under(tiles), part.departures(tiles, self._own_weights)])

    def of_rows(self, tiles: Array) -> Array:
        """Tiles of the units' weights, as `prepared` takes them."""
        return tiles

    def _by_outcome(self, values: Array | float) -> Array:
        return np.broadcast_to(values, math.prod(self.samples.shape)).reshape(self.samples.shape)

    def _trials(self) -> dict[str, Any]:
        """The fields of a `Correction` that say how many rows stand behind the statistic."""
        statistic, samples, estimate = self.statistic, self.samples, self.estimate()
        if statistic.contrast == "ratio":
            return {}
        trials = [self._by_outcome(part.trials(self._own_weights)) for part in self.prepared]
        is_plain = not (
            samples.clustered or samples.stratified or isinstance(self.scheme, SeriesScheme)
        )
        if statistic.is_proportion and is_plain and len(trials) == 1:
            return {"trials": trials[0]}
        if statistic.is_proportion and is_plain and self.units.slots == 2:
            less = self.prepared[1].under(self._own_weights).reshape(samples.shape)
            return {"trials": trials[0], "less": less, "less_trials": trials[1]}
        least = np.minimum(trials[0], trials[-1])
        if samples.clustered:
            # At the end of the range there is no design effect to estimate, so clusters are trials.
            at_end = np.isin(estimate, statistic.range_on(len(samples.arrays)))
            least = np.where(at_end, np.minimum(least, self.units.count), least)
        if statistic.is_comparison(len(samples.arrays)):
            apart = self.prepared[0].disagreement(self.prepared[1], self._own_weights)
            least = least / self._by_outcome(apart)
        return {"least_trials": least, "upward": statistic.upward if len(trials) == 1 else 1.0}


class CountedReweightedPlan(CountedPlan, ReweightedPlan):
    """For rows with counts, whose own weights those are."""

    @functools.cached_property
    def prepared(self) -> Sequence[Prepared]:
        panels = self.samples.panels
        rows = np.split(np.arange(self._counts.size), np.cumsum([p.size for p in panels])[:-1])
        units = [own for own, panel in zip(rows, panels) for _ in panel.samples]
        return self.statistic.prepared(self.samples.arrays, units)

    @functools.cached_property
    def _own_weights(self) -> Array:
        return self._counts[None]

    def of_rows(self, tiles: Array) -> Array:
        return np.ascontiguousarray(super().of_rows(tiles))
