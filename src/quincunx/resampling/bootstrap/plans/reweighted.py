"""The bootstrap of rows that are sorted or tabulated once, and then only reweighted."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import sort_by
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.distances import PILOT, noise_of
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.plans.counted import CountedPlan
from quincunx.resampling.bootstrap.schemes import Bayesian, Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import count_clusters
from quincunx.runner import Runner, Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.reweighted.base import Prepared, Reweighted, filled_out

# With more units than this, they are left out by a formula that costs O(n log n). A cluster's
# influence is then the sum of its rows' own, which agrees with leaving it out to first order.
_MOST_LEFT_OUT = 256


class ReweightedPlan(TilePlan):
    """In a batch, data sets are further outcomes, filled out to one length with blank rows.

    Those have a last unit whose weight is always zero. Sums of whole weights are exact, so they
    change no bit.
    """

    statistic: Reweighted

    @classmethod
    def kinds(cls, batch: Samples, scheme: Scheme) -> Any:
        """Those whose sizes are within a factor of two."""
        units = rows = np.sum([panel.sets.sizes for panel in batch.panels], axis=0)
        if batch.clustered:
            units = np.sum([count_clusters([panel]) for panel in batch.panels], axis=0)
        return np.where(
            (units <= _MOST_LEFT_OUT) & (type(scheme) is not Bayesian), np.frexp(rows)[1], -1
        )

    @functools.cached_property
    def prepared(self) -> Sequence[Prepared]:
        samples, units = [], []
        for (sample, placement), sets in zip(self.placed, self.samples.offsets):
            own = placement.unit_of_rows()
            if sets is not None:
                sample, own = filled_out(sample, own, sets, self.units.count)
            samples.append(sample)
            units.append(own)
        return self.statistic.prepared(samples, units)

    def of_rows(self, tiles: Array) -> Array:
        """Tiles of the units' weights, as `prepared` takes them."""
        if not self.batch_shape:
            return tiles
        return np.concatenate([tiles, np.zeros_like(tiles[:, :1])], axis=1)

    @functools.cached_property
    def _own_weights(self) -> Array:
        return self.of_rows(np.ones((1, self.units.count)))

    @functools.cached_property
    def _places(self) -> tuple[Array, Array]:
        """Each unit's data set, and its number there."""
        owners = self.units.owners if self.batch_shape else np.zeros(self.units.count, np.int64)
        order, edges = sort_by(owners)
        places = np.empty_like(owners)
        places[order] = np.arange(owners.size) - edges[owners[order]]
        return owners, places

    @property
    def _is_small(self) -> bool:
        return bool(self.batch_shape) or self.units.count <= _MOST_LEFT_OUT

    def _find_estimate(self) -> Array:
        if self._is_small:  # a tile's cells add up in order, whichever of them are empty
            return self.on_tiles(np.ones((1, self.units.count, TILE), np.uint8))[..., 0].copy()
        return self.statistic.under(self.prepared, self._own_weights).reshape(self.shape)

    def _task(self, compute: Any, passes: int = 1) -> Task:
        cost, footprint = np.sum([(part.cost, part.footprint) for part in self.prepared], axis=0)
        return self.tile_task(compute, passes * cost, passes * footprint)

    def task(self) -> Task:
        return self._task(self.by_tiles)

    def on_tiles(self, tiles: Array) -> Array:
        return self.statistic.under(self.prepared, self.of_rows(tiles)).reshape(*self.shape, -1)

    def _without_each(self, first_tile: int, n_tiles: int) -> Array:
        left_out = np.arange(first_tile * TILE, (first_tile + n_tiles) * TILE).reshape(-1, 1, TILE)
        return self.on_tiles((self._places[1][:, None] != left_out).view(np.uint8))

    @np.errstate(all="ignore")
    def jackknife(self, runner: Runner) -> Array:
        if self._is_small:
            owners, places = self._places
            task = replace(self.task(), compute=Tiled(self._without_each))
            values = runner.collect(task, int(places.max()) + 1)
            return values[..., owners, places] if self.batch_shape else values
        statistic, parts = self.statistic, []
        wholes = [part.under(self._own_weights) for part in self.prepared]
        for part, whole, placed in zip(self.prepared, wholes, statistic.parts(self.placed)):
            changes, moved = part.without_each() - whole, np.zeros((len(whole), self.units.count))
            for _, placement in placed[:: statistic.arity]:
                rows = placement.count if placement.order is None else placement.order.size
                own, changes = changes[:, :rows], changes[:, rows:]
                moved[:, placement.first : placement.first + placement.count] += placement.per_unit(
                    own
                )
            parts.append(whole + moved)
        return statistic.contrasted(parts).reshape(*self.samples.shape, -1)

    def correction(self, runner: Runner) -> Correction:
        known, statistic = super().correction(runner), self.statistic
        with np.errstate(all="ignore"):
            known = replace(known, **self._trials())
            if power := statistic.distance_power:
                pilot = runner.collect(self._task(self._with_departures, 3), PILOT)
                values, departures = pilot.reshape(2, *self.shape, -1)
                noise = noise_of(self.estimate(), values, departures, power)
                null_df = np.reshape(self.prepared[0].null_df(), self.shape)
                known = replace(known, distance_power=power, null_df=null_df, **noise)
        return known

    def _with_departures(self, first_tile: int, n_tiles: int) -> Array:
        (part,), tiles = self.prepared, self.of_rows(self.resampler.tiles(first_tile, n_tiles))
        with np.errstate(all="ignore"):
            return np.stack([part.under(tiles), part.departures(tiles, self._own_weights)])

    def _by_outcome(self, values: Array | float) -> Array:
        return np.broadcast_to(values, math.prod(self.shape)).reshape(self.shape)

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
            less = self.prepared[1].under(self._own_weights).reshape(self.shape)
            return {"trials": trials[0], "less": less, "less_trials": trials[1]}
        least = np.minimum(trials[0], trials[-1])
        if samples.clustered:
            # At the end of the range there is no design effect to estimate, so clusters are trials.
            at_end = np.isin(estimate, statistic.range_on(len(samples.arrays)))
            clusters = self.by_set(np.bincount(self._places[0]))
            least = np.where(at_end, np.minimum(least, clusters), least)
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
