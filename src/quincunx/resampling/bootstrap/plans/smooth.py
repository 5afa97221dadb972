"""The bootstrap of a function of sums."""

import math
from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.bootstrap.removals import sums_without_each
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.sums import SumPlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.summing import Summands
from quincunx.runner import Runner
from quincunx.statistics.programs import Bound
from quincunx.statistics.smooth import Smooth

_VARYING = np.empty(0, np.int64)


def _rows_of(panel: Panel, sets: Offsets) -> Array:
    return sets.sizes if panel.counts is None else sets.sum(panel.counts)


class SmoothPlan(SumPlan):
    """For each group, ``per_unit`` has its features and ``totals`` each data set's sums of them."""

    statistic: Smooth
    summands: Summands

    def __init__(self, statistic: Smooth, samples: Samples, scheme: Scheme, key: Key) -> None:
        super().__init__(statistic, samples, scheme, key)
        self.panels, self.placements = samples.panels, self.units.placements
        variables, copies = statistic.variables_of(samples.arrays), self.copies
        if (each := len(variables) // len(self.panels)) > 1:
            self.panels = tuple(panel for panel in self.panels for _ in range(each))
            self.placements = tuple(at for at in self.placements for _ in range(each))
        sets = [panel.sets for panel in self.panels]
        sizes = None if samples.clustered else [*map(_rows_of, self.panels, sets)]
        self.summands = Summands(statistic, variables, sizes, 1, sets)
        self.per_unit, self.totals = [], []
        groups = zip(self.summands.take_features(), self.panels, self.placements)
        for features, panel, at in groups:
            if panel.counts is not None and copies is None:
                # A row counts in its cluster as often as it occurs.
                features = features * panel.counts
            self.per_unit.append(features := at.per_unit(features))
            if copies is not None:
                features = features * copies[at.span]
            self.totals.append(at.sets.sum(features))
        self.features = self._side_by_side()

    def _side_by_side(self) -> Array:
        """Groups that share units are further features; the others are further units."""
        if len(self.per_unit) == 1:
            return self.per_unit[0].reshape(-1, self.units.count)
        flat = [features.reshape(-1, features.shape[-1]) for features in self.per_unit]
        return np.concatenate(flat, axis=0 if self.units.slots == 1 else 1)

    def _by_group(self, sums: Array) -> Array:
        return sums.reshape(len(self.per_unit), len(self.per_unit[0]), *self.shape, -1)

    def _at_places(self, low: int, high: int) -> Array:
        """The statistic of whole data sets, and then without each unit: see `_redo`."""
        summands, sizes = self.summands, self.summands.sizes
        rows, width = summands.rows_of_table, high - low
        table = np.empty(
            (len(self.totals), rows, math.prod(self.samples.shape), width + -width % TILE)
        )
        for g, at in enumerate(self.placements):
            sums = self.per_unit[g].ravel(), self.totals[g].ravel()
            known = summands.origins[g].ravel(), _VARYING if sizes is None else sizes[g]
            sums_without_each(*sums, *known, at.first, self.units.owners, low, high, table[g])
        values, cancelled = summands.of_table(table, self.samples.shape)
        if low == 0 and self.copies is not None and self.statistic.products:
            cancelled = np.zeros(values.shape, bool) if cancelled is None else cancelled
            # The origin may be a rare row, so the estimate is redone.
            cancelled[..., : self.units.sets.count] = True
        if cancelled is not None:
            cancelled[..., width:] = False
            self._redo(values, cancelled, low)
        return values[..., :width]

    def _find_estimate(self) -> Array:
        """The first block of the jackknife comes with it."""
        sets = self.units.sets.count
        self._first = self._at_places(0, sets + min(self.units.count, self._block))
        return self._first[..., :sets] if self.batch_shape else self._first[..., 0]

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        values, cancelled = self.summands.values(self._by_group(sums))
        if cancelled is not None:
            self.summands.recompute_cancelled(values, cancelled, self._by_row(tiles_of))
        return values

    def jackknife(self, runner: Runner) -> Array:
        self.estimate()
        sets, done = self.units.sets.count, self._first.shape[-1]
        if done == (end := sets + self.units.count):
            return self._first[..., sets:]
        starts = range(done, end, self._block)
        parts = [self._at_places(low, min(low + self._block, end)) for low in starts]
        return np.concatenate([self._first[..., sets:], *parts], axis=-1)

    def _bound(self) -> Bound | None:
        return None if self.statistic.users_own else self.summands.bound()

    def _combined(self, sums: Array) -> Array:
        return self.statistic.combine(self.summands.moments(self._by_group(sums)))

    def _gradient(self, tiles: Array, sums: Array) -> Array:
        if self.statistic.users_own:
            return super()._gradient(tiles, sums)
        program, constants, places = self.summands.bound()
        sums = sums.reshape(len(places), *self.shape, -1)
        return program.gradient.run(constants, sums, places)[0]
