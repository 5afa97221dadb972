"""The bootstrap of rows that are sorted or tabulated once, and then only reweighted."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import cross, sort_by
from quincunx.data.samples import Samples
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.distances import PILOT, noise_of
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.plans.counted import CountedPlan
from quincunx.resampling.bootstrap.resamplers import Dirichlet
from quincunx.resampling.bootstrap.schemes import Bayesian, Scheme, SeriesScheme
from quincunx.runner import Runner, Task
from quincunx.statistics.reweighted.base import Prepared, Reweighted, filled_out

# With more units than this, they are left out by a formula that costs O(n log n). A cluster's
# influence is then the sum of its rows' own, which agrees with leaving it out to first order.
_MOST_LEFT_OUT = 256
ROWS_IN_CACHE = 8192  # a data set with as many is never filled out


def _rounded_up(sizes: Array) -> Array:
    """To the next power of two, or 1.5 times one."""
    step = 2 ** np.maximum(np.frexp(sizes)[1] - 2, 0)
    return np.asarray(-(-sizes // step) * step)


def _may_round(samples: Samples, scheme: Scheme) -> bool:
    """Whether the weights are other than small whole numbers, whose sums are exact."""
    return samples.counted or isinstance(scheme, Bayesian)


class ReweightedPlan(TilePlan):
    """In a batch, data sets are further outcomes, filled out to one length with blank rows.

    Those have a last unit whose weight is always zero, so they can only change the order in which
    a sort leaves tied rows. Where that order may change a sum's rounding, a data set is filled out
    to a length that depends on its size alone, in a batch or not.
    """

    statistic: Reweighted

    @classmethod
    def kinds(cls, batch: Samples, scheme: Scheme) -> Any:
        """Those whose sizes are within a factor of two, or are filled out to the same lengths."""
        rows = batch.set_sizes
        kinds = np.frexp(rows)[1].astype(np.int64)
        if _may_round(batch, scheme):
            kinds = functools.reduce(cross, [_rounded_up(p.sets.sizes) for p in batch.panels])
        return np.where(rows < ROWS_IN_CACHE, kinds, -1)

    @functools.cached_property
    def _is_small(self) -> bool:
        return bool(self.batch_shape) or self.samples.set_sizes.item() < ROWS_IN_CACHE

    @functools.cached_property
    def _is_filled_out(self) -> bool:
        may_round = _may_round(self.samples, self.scheme) and self.statistic.kernel != "tables"
        return bool(self.batch_shape) or (may_round and self._is_small)

    def _weighed_units(self) -> tuple[list[Array], int]:
        """For each panel, where its rows find their weights in a tile; and that tile's length."""
        return [at.unit_of_rows() for at in self.units.placements], self.units.count

    @functools.cached_property
    def prepared(self) -> Sequence[Prepared]:
        (of_panels, blank), filled = self._weighed_units(), []
        for panel, units in zip(self.samples.panels, of_panels):
            if not self._is_filled_out:
                filled += [(sample, units) for sample in panel.samples]
                continue
            length = panel.sets.sizes.max()
            length = _rounded_up(length) if _may_round(self.samples, self.scheme) else length
            filled += [filled_out(s, units, panel.sets, blank, length) for s in panel.samples]
        return self.statistic.prepared(*zip(*filled))

    def _with_blank(self, tiles: Array) -> Array:
        if self._is_filled_out:
            tiles = np.concatenate([tiles, np.zeros_like(tiles[:, :1])], axis=1)
        return np.ascontiguousarray(tiles)

    def _for_prepared(self, tiles: Array) -> Array:
        """Tiles of the units' weights, as `prepared` takes them."""
        return self._with_blank(tiles)

    @functools.cached_property
    def _own_weights(self) -> Array:
        return self._with_blank(np.ones((1, self.units.count)))

    @functools.cached_property
    def _units_by_set(self) -> Array:
        return np.bincount(self.units.owners) if self.batch_shape else np.array([self.units.count])

    def _find_estimate(self) -> Array:
        if self._is_small:  # a tile's cells add up in order, whichever of them are empty
            return self.on_tiles(self.tile_of_data())[..., 0].copy()
        return self.statistic.under(self.prepared, self._own_weights).reshape(self.shape)

    def _task(self, compute: Any, passes: int = 1) -> Task:
        cost, footprint = np.sum([(part.cost, part.footprint) for part in self.prepared], axis=0)
        return self.tile_task(compute, passes * cost, passes * footprint)

    def task(self) -> Task:
        return self._task(self.by_tiles)

    def by_tiles(self, first_tile: int, n_tiles: int) -> Array:
        if type(self.resampler) is not Dirichlet or self.samples.counted:
            return super().by_tiles(first_tile, n_tiles)
        # Real weights are slow to copy.
        tiles = self.resampler.tiles_with_blanks(first_tile, n_tiles, self._is_filled_out)
        return self.statistic.under(self.prepared, tiles).reshape(*self.shape, -1)

    def on_tiles(self, tiles: Array) -> Array:
        values = self.statistic.under(self.prepared, self._for_prepared(tiles))
        return values.reshape(*self.shape, -1)

    @np.errstate(all="ignore")
    def jackknife(self, runner: Runner) -> Array:
        counts = self._units_by_set
        # The formula's own fixed cost is that of leaving out several times as many single rows.
        is_few = (counts <= _MOST_LEFT_OUT) | (self.samples.set_sizes <= 4 * _MOST_LEFT_OUT)
        if is_few.any():
            values = self.jackknife_by_tiles(self.task(), int(counts[is_few].max()), runner)
        elif self._is_filled_out:
            values = np.empty((*self.samples.shape, self.units.count))
        else:
            return self._jackknife_by_formula()
        if not is_few.all():
            order, edges = sort_by(self.units.owners if self.batch_shape else np.repeat(0, counts))
            for number in np.flatnonzero(~is_few).tolist():
                plain = ReweightedPlan(
                    self.statistic, self.samples.alone(number), Scheme(), self.key
                )
                values[..., order[edges[number] : edges[number + 1]]] = (
                    plain._jackknife_by_formula()
                )
        return values

    def _jackknife_by_formula(self) -> Array:
        """For one data set that is not filled out."""
        statistic, parts = self.statistic, []
        wholes = [part.under(self._own_weights) for part in self.prepared]
        for part, whole, placed in zip(self.prepared, wholes, statistic.parts(self.placed)):
            changes, moved = part.without_each() - whole, np.zeros((len(whole), self.units.count))
            for _, placement in placed[:: statistic.arity]:
                rows = placement.count if placement.order is None else placement.order.size
                own, changes = changes[:, :rows], changes[:, rows:]
                moved[:, placement.span] += placement.per_unit(own)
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
        (part,) = self.prepared
        tiles = self._for_prepared(self.resampler.tiles(first_tile, n_tiles))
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
            clusters = self.by_set(self._units_by_set)
            least = np.where(at_end, np.minimum(least, clusters), least)
        if statistic.is_comparison(len(samples.arrays)):
            apart = self.prepared[0].disagreement(self.prepared[1], self._own_weights)
            least = least / self._by_outcome(apart)
        return {"least_trials": least, "upward": statistic.upward if len(trials) == 1 else 1.0}


class CountedReweightedPlan(CountedPlan, ReweightedPlan):
    """For rows with counts, whose own weights those are."""

    def _weighed_units(self) -> tuple[list[Array], int]:
        ends = np.cumsum([panel.size for panel in self.samples.panels])
        return np.split(np.arange(ends[-1]), ends[:-1]), int(ends[-1])

    def _for_prepared(self, tiles: Array) -> Array:
        return self._with_blank(self.of_rows(tiles))

    @functools.cached_property
    def _own_weights(self) -> Array:
        return self._with_blank(self._counts[None])
