"""The bootstrap of a function of sums: the kernel adds up features and builds no resample."""

from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE, influence_variance
from quincunx.resampling.bootstrap.plans.base import TilePlan, by_replicate
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.repeats import without_repeats
from quincunx.resampling.summing import Summands
from quincunx.runner import Runner, Task, spread
from quincunx.runner.tiling import Tiled
from quincunx.statistics.smooth import Smooth

_JACKKNIFE_BLOCK = 2**15
_GRADIENT_STEP = 1e-3


class SmoothPlan(TilePlan):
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

    def task(self) -> Task:
        footprint = 24 * self.units.slots * len(self.features)
        if self.copies is not None:
            return self.tile_task(self._replicates, 0.02 * self.features.size, footprint)
        return Task(
            Tiled(self._replicates), self.resampler.cost(len(self.features)), footprint, TILE
        )

    def _replicates(self, first_tile: int, n_tiles: int) -> Array:
        sums = self.resampler.sums(self.features, first_tile, n_tiles)
        return self._from_sums(sums, lambda tile, n: self.resampler.tiles(first_tile + tile, n))

    def on_tiles(self, tiles: Array) -> Array:
        sums = self.resampler.sums_under(tiles, self.features)
        return self._from_sums(sums, lambda tile, n: tiles[tile : tile + n])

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
        step = max(1, _JACKKNIFE_BLOCK // len(self.features))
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

    def require_room_to_studentize(self) -> None:
        if self.scheme != Scheme():  # the delta method nests nothing
            super().require_room_to_studentize()

    def with_errors(self) -> tuple[Task, Array | None]:
        """Standard errors by the delta method, where the units are drawn independently."""
        if self.scheme != Scheme():
            return super().with_errors()
        cost = 0.1 * self.features.size * self._estimate.size
        task = self.tile_task(
            self._with_delta_errors, cost, 80 * self.units.slots * len(self.features)
        )
        weights = np.ones(self.units.count) if self.copies is None else self.copies
        tile = np.repeat(weights.astype(self.resampler.tiles(0, 1).dtype)[None, :, None], TILE, 2)
        return task, self._delta_errors(tile, self.resampler.sums_under(tile, self.features))[
            ..., 0
        ]

    def _with_delta_errors(self, first_tile: int, n_tiles: int) -> Array:
        tiles = self.resampler.tiles(first_tile, n_tiles)
        sums = self.resampler.sums_under(tiles, self.features)
        values = self._from_sums(sums, lambda tile, n: tiles[tile : tile + n])
        return np.stack([values, self._delta_errors(tiles, sums)])

    def _delta_errors(self, tiles: Array, sums: Array) -> Array:
        sums = self._by_group(sums)
        squares = self._by_group(self.resampler.sums_under(tiles, self.features**2))
        gradient = self._gradient(sums, squares)
        width, outcomes = sums.shape[-1], int(np.prod(self.samples.shape))
        # Outcomes do not affect each other, so each needs only its own features.
        features = self.features.reshape(-1, outcomes, self.units.count)
        gradient = gradient.reshape(self.units.slots, len(features), -1, outcomes, width)
        variance = np.zeros(gradient.shape[2:])
        for value, outcome in np.ndindex(variance.shape[:2]):
            own = (features[:, outcome].copy(), gradient[:, :, value, outcome].copy())
            arguments = (tiles, self.units.spans, *own, variance[value, outcome])
            spread(influence_variance, len(tiles), *arguments, cost=8.0 * own[0].size)
        return np.sqrt(variance).reshape(*self._estimate.shape, width)

    def _gradient(self, sums: Array, squares: Array) -> Array:
        """Central differences, in steps of a small part of each sum's own sampling error."""
        moments, slopes = self.summands.moments(sums), []
        with np.errstate(all="ignore"):
            for group, term in np.ndindex(sums.shape[:2]):
                scale = squares[group, term]
                spread_only = scale - sums[group, term] ** 2 / moments[group].n
                step = _GRADIENT_STEP * np.sqrt(
                    np.where(spread_only > 1e-12 * scale, spread_only, 1e-6 * scale)
                )
                ends = []
                for sign in (1, -1):
                    moved = sums[group].copy()
                    moved[term] += sign * step
                    groups = list(moments)
                    groups[group] = self.summands.of_group(group, moved)
                    ends.append(self.statistic.combine(groups))
                slopes.append(np.where(step > 0, (ends[0] - ends[1]) / (2 * step), 0.0))
        return np.array(slopes)
