"""The bootstrap of a function of sums."""

from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.resampling.bootstrap.plans.base import by_replicate
from quincunx.resampling.bootstrap.plans.sums import JACKKNIFE_BLOCK, SumPlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.repeats import without_repeats
from quincunx.resampling.summing import Summands
from quincunx.runner import Runner
from quincunx.statistics.smooth import Smooth


class SmoothPlan(SumPlan):
    statistic: Smooth

    def __init__(self, statistic: Smooth, samples: Samples, scheme: Scheme, key: Key) -> None:
        estimate = None if samples.counted else statistic(samples.arrays)
        if scheme == Scheme():
            samples = without_repeats(samples)
        super().__init__(statistic, samples, scheme, key)
        self.placements = [group[0][1] for group in statistic.grouped(self.placed)]
        variables = statistic.variables_of(samples.arrays)
        panels = [g[0] for g in statistic.grouped([p for p in samples.panels for _ in p.samples])]
        sizes = [panel.total for panel in panels]
        self.summands = Summands(statistic, variables, None if samples.clustered else sizes)
        self._counts_in_clusters = [p.counts if samples.clustered else None for p in panels]
        features = self._times_counts(self.summands.features())
        self.per_unit = [p.per_unit(f) for p, f in zip(self.placements, features)]
        self.features = self._side_by_side()
        if estimate is None:
            estimate = self.summands.in_two_passes([1.0 * panel.occurrences for panel in panels])
        self._estimate = estimate

    def _times_counts(self, groups: list[Array]) -> list[Array]:
        """A row counts in its cluster as often as it occurs."""
        return [v if c is None else v * c for v, c in zip(groups, self._counts_in_clusters)]

    def _side_by_side(self) -> Array:
        """Groups that share units are further features; the others are further units."""
        flat = [features.reshape(-1, features.shape[-1]) for features in self.per_unit]
        if len(flat) == 1:
            return flat[0]
        return np.concatenate(flat, axis=0 if self.units.slots == 1 else 1)

    def _by_group(self, sums: Array) -> Array:
        return sums.reshape(len(self.per_unit), *self.per_unit[0].shape[:-1], -1)

    def estimate(self) -> Array:
        return self._estimate

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        values, cancelled = self.summands.values(self._by_group(sums))
        self.summands.recompute_cancelled(
            values, cancelled, lambda *span: self._row_weights(by_replicate(tiles_of(*span)))
        )
        return values

    def _row_weights(self, unit_weights: Array) -> list[Array]:
        return self._times_counts([unit_weights[:, p.unit_of_rows()] for p in self.placements])

    def _totals(self) -> list[Array]:
        weighted = self.per_unit
        if self.copies is not None:
            pairs = zip(self.per_unit, self.placements)
            weighted = [f * self.copies[p.first : p.first + p.count] for f, p in pairs]
        return [np.add.reduce(features, axis=-1, keepdims=True) for features in weighted]

    def jackknife(self, runner: Runner) -> Array:
        totals, parts = self._totals(), []
        wholes = self.summands.moments(totals)
        step = max(1, JACKKNIFE_BLOCK // len(self.features))
        for first, count in dict.fromkeys((p.first, p.count) for p in self.placements):
            for low in range(0, count, step):
                groups = list(wholes)
                for g, placement in enumerate(self.placements):
                    if placement.first == first:
                        rest = totals[g] - self.per_unit[g][..., low : low + step]
                        groups[g] = self.summands.of_group(g, rest, rows_dropped=1)
                values, cancelled = self.summands.combine(groups, wholes)
                for index in np.unique(np.nonzero(cancelled)[-1]) if cancelled is not None else ():
                    weights = (
                        np.ones(self.units.count) if self.copies is None else 1.0 * self.copies
                    )
                    weights[first + low + index] -= 1
                    values[..., index] = self.summands.in_two_passes(
                        [w[0] for w in self._row_weights(weights[None])]
                    )
                parts.append(values)
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def _combined(self, sums: Array) -> Array:
        return self.statistic.combine(self.summands.moments(self._by_group(sums)))
