"""The bootstrap of a function of sums."""

import functools
from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.resampling.bootstrap.plans.sums import SumPlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.summing import Summands
from quincunx.runner import Runner
from quincunx.statistics.smooth import Smooth


class SmoothPlan(SumPlan):
    """``totals`` has each group's sums over the data, as (terms, outcomes, data sets)."""

    statistic: Smooth
    summands: Summands

    def __init__(self, statistic: Smooth, samples: Samples, scheme: Scheme, key: Key) -> None:
        super().__init__(statistic, samples, scheme, key)
        self.panels, self.placements = samples.panels, self.units.placements
        if (each := statistic.count_groups(len(self.panels[0].samples))) > 1:
            self.panels = tuple(panel for panel in self.panels for _ in range(each))
            self.placements = tuple(at for at in self.placements for _ in range(each))
        sizes = None if samples.clustered else [panel.set_totals for panel in self.panels]
        variables, sets = statistic.variables_of(samples.arrays), [p.sets for p in self.panels]
        self.summands = Summands(statistic, variables, sizes, sets=sets)
        self.per_unit, self.totals = [], []
        for features, panel, at in zip(self.summands.features(), self.panels, self.placements):
            if panel.counts is not None and self.copies is None:
                features = (
                    features * panel.counts
                )  # a row counts in its cluster as often as it occurs
            self.per_unit.append(features := at.per_unit(features))
            if self.copies is not None:
                features = features * self.copies[at.first : at.first + at.count]
            self.totals.append(at.sets.sum(features))
        self.features = self._side_by_side()
        self._wholes = [*map(self.summands.of_group, range(len(sets)), self.totals)]

    def _side_by_side(self) -> Array:
        """Groups that share units are further features; the others are further units."""
        if len(self.per_unit) == 1:
            return self.per_unit[0].reshape(-1, self.units.count)
        flat = [features.reshape(-1, features.shape[-1]) for features in self.per_unit]
        return np.concatenate(flat, axis=0 if self.units.slots == 1 else 1)

    def _by_group(self, sums: Array) -> Array:
        return sums.reshape(len(self.per_unit), len(self.per_unit[0]), *self.shape, -1)

    def _find_estimate(self) -> Array:
        values, cancelled = self.summands.combine(self._wholes)
        if self.copies is not None and self.statistic.products:  # an origin may be a rare row
            cancelled = np.ones(values.shape, bool)
        if cancelled is not None:
            self._redo(values, cancelled)
        return values.reshape(values.shape[:-1] + self.batch_shape)

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        values, cancelled = self.summands.values(self._by_group(sums))
        if cancelled is not None:
            self.summands.recompute_cancelled(values, cancelled, self._by_row(tiles_of))
        return values

    def jackknife(self, runner: Runner) -> Array:
        summands, parts = self.summands, []
        for placement, low, high in self._jackknife_blocks():
            align = functools.partial(placement.sets.to_rows, low=low, high=high)
            wholes = self._wholes
            if self.batch_shape:
                wholes = [summands.of_group(g, align(t), align) for g, t in enumerate(self.totals)]
            groups = list(wholes)
            for g, own in enumerate(self.placements):
                if own.first == placement.first:
                    rest = wholes[g].sums - self.per_unit[g][..., low:high]
                    groups[g] = summands.of_group(g, rest, align if self.batch_shape else None, 1)
            values, cancelled = summands.combine(groups, wholes)
            if cancelled is not None:
                self._redo(values, cancelled, placement, low)
            parts.append(values)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _combined(self, sums: Array) -> Array:
        return self.statistic.combine(self.summands.moments(self._by_group(sums)))
