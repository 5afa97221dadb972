"""What plans share whose kernel adds up features, and builds no resample."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel
from quincunx.kernels.bootstrap.influence import influence_errors
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.plans.base import TilePlan
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.outcomes import ManyOutcomes, is_wide
from quincunx.resampling.summing import Summing
from quincunx.runner import Runner, Task, spread
from quincunx.runner.tiling import Tiled
from quincunx.statistics.programs import Bound

_JACKKNIFE_BLOCK = 2**15
_GRADIENT_STEP = 1e-3


@dataclass
class _RowWeights:
    """Tiles of the units' weights, to be indexed as (replicates, rows)."""

    tiles: Array
    units: Array
    counts: Array | None

    def __getitem__(self, at: tuple[Array, Array]) -> Array:
        replicates, rows = at
        weights = self.tiles[replicates // TILE, self.units[rows], replicates % TILE]
        return weights if self.counts is None else weights * self.counts[rows]


class SumPlan(TilePlan):
    """``features`` is (terms * outcomes, units); sums, (slots, terms * outcomes, replicates).

    Each group of the statistic has one of ``panels`` and of ``placements``.
    """

    features: Array
    summands: Summing
    panels: Sequence[Panel]
    placements: Sequence[Placement]

    @functools.cached_property
    def _rows(self) -> list[tuple[Array, Array | None]]:
        """For each group, its rows' units, and how often each row occurs in its cluster."""
        pairs, has_copies = zip(self.placements, self.panels), self.copies is not None
        return [(at.unit_of_rows(), None if has_copies else panel.counts) for at, panel in pairs]

    def _by_row(self, tiles_of: Callable[[int, int], Array]) -> Callable[[int, int], list[Any]]:
        def weights_of(first: int, count: int) -> list[Any]:
            tiles = tiles_of(first, count)
            return [_RowWeights(tiles, *rows) for rows in self._rows]

        return weights_of

    @property
    def _block(self) -> int:
        """The units whose sums stay in cache together."""
        return max(TILE, _JACKKNIFE_BLOCK // (len(self.features) or 1))

    def _redo(
        self, values: Array, spoilt: Array, first: int = 0, windows: Sequence[Array] = ()
    ) -> None:
        """Go back to the rows for some values, whose last axis has the places from ``first``.

        Places are counted through the data sets, each whole, and then through the units left out.
        """
        spoilt, count = spoilt.reshape(-1, spoilt.shape[-1]), self.units.sets.count
        outcomes, places = np.nonzero(spoilt)
        sets, left_out = np.zeros_like(places), first + places - count
        if count > 1:
            sets = np.append(np.arange(count), self.units.owners)[first + places]

        def weigh(group: int, items: Array, rows: Array) -> Array:
            units, counts = self._rows[group]
            weights = 1.0 if self.copies is None else self.copies[units[rows]]
            weights = weights - (units[rows] == left_out[items])
            return weights if counts is None else weights * counts[rows]

        own = [np.broadcast_to(window, spoilt.shape)[outcomes, places] for window in windows]
        found = self.summands.from_rows(outcomes * count + sets, weigh, own)
        values.reshape(-1, *spoilt.shape)[:, outcomes, places] = found

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        """The statistic. ``tiles_of(first, count)`` gives the weights, for sums that cancel."""
        raise NotImplementedError

    def _bound(self) -> Bound | None:
        """The program from the sums to the statistic, if it has one and a single value."""
        raise NotImplementedError

    def _combined(self, sums: Array) -> Array:
        """The statistic from the sums alone."""
        raise NotImplementedError

    @property
    def has_delta_errors(self) -> bool:
        return self.scheme == Scheme()

    def task(self) -> Task:
        sizes = math.prod(self.samples.shape), self.units.count, self.units.sets.count
        if is_wide(*sizes) and type(self.scheme) is Scheme and (bound := self._bound()):
            many = ManyOutcomes.of(bound, self.features)
            cost = self.resampler.cost(len(self.features))
            return many.task(functools.partial(self._of_many, many), cost)
        footprint = 24 * self.units.slots * len(self.features) * self.units.sets.count
        if self.copies is not None:
            return self.tile_task(self._replicates, 0.02 * self.features.size, footprint)
        return Task(
            Tiled(self._replicates), self.resampler.cost(len(self.features)), footprint, TILE
        )

    def _of_many(self, many: ManyOutcomes, first_tile: int, width: int) -> Array:
        tiles = self.resampler.tiles(first_tile, -(-width // TILE))
        values, cancelled = many.values(tiles, np.pad(self.units.spans, [(0, 0), (0, 1)]), width)
        weights_of = self._by_row(lambda tile, count: tiles[tile : tile + count])
        self.summands.recompute_cancelled(values, cancelled, weights_of)
        return values.reshape(*self.estimate().shape, width)

    def _replicates(self, first_tile: int, n_tiles: int) -> Array:
        sums = self.resampler.sums(self.features, first_tile, n_tiles)
        return self._from_sums(sums, lambda tile, n: self.resampler.tiles(first_tile + tile, n))

    def on_tiles(self, tiles: Array) -> Array:
        sums = self.resampler.sums_under(tiles, self.features)
        return self._from_sums(sums, lambda tile, n: tiles[tile : tile + n])

    def require_room_to_studentize(self) -> None:
        if not self.has_delta_errors:  # the delta method nests nothing
            super().require_room_to_studentize()

    def replicates_to_studentize(self, count: int, runner: Runner) -> Array:
        if not self.has_delta_errors:
            return super().replicates_to_studentize(count, runner)
        self._studentized = self._values_and_errors(count, runner)
        return self._studentized[0]

    def with_errors(self) -> tuple[Task, Array | None]:
        """Standard errors by the delta method, where the units are drawn independently."""
        if not self.has_delta_errors:
            return super().with_errors()
        sets = self.units.sets.count
        cost = 0.1 * self.features.size * self.estimate().size / sets
        footprint = 80 * self.units.slots * len(self.features) * sets
        task = self.tile_task(self._with_delta_errors, cost, footprint)
        tile = self.tile_of_data()
        errors = self._delta_errors(tile, self.resampler.sums_under(tile, self.features))
        return task, errors[..., 0]

    def _with_delta_errors(self, first_tile: int, n_tiles: int) -> Array:
        tiles = self.resampler.tiles(first_tile, n_tiles)
        sums = self.resampler.sums_under(tiles, self.features)
        values = self._from_sums(sums, lambda tile, n: tiles[tile : tile + n])
        return np.stack([values, self._delta_errors(tiles, sums)])

    def _delta_errors(self, tiles: Array, sums: Array) -> Array:
        width, outcomes = sums.shape[-1], math.prod(self.samples.shape)
        gradient = self._gradient(tiles, sums)
        # Outcomes do not affect each other, so each needs only its own features.
        features = self.features.reshape(-1, outcomes, self.units.count)
        gradient = gradient.reshape(self.units.slots, len(features), -1, outcomes, width)
        errors, sets = np.empty(gradient.shape[2:]), self.units.sets
        strata = self.units.spans, sets.edges, self.strata.sizes
        for value, outcome in np.ndindex(errors.shape[:2]):
            own = map(np.ascontiguousarray, (features[:, outcome], gradient[:, :, value, outcome]))
            arguments = (tiles, *strata, *own, errors[value, outcome])
            cost = 8.0 * features[:, 0].size / sets.count
            spread(influence_errors, width // TILE, *arguments, cost=cost)
        return errors.reshape(*self.estimate().shape, -1)

    def _gradient(self, tiles: Array, sums: Array) -> Array:
        """Central differences, in steps of a small part of each sum's own sampling error."""
        shape = self.units.slots, -1, math.prod(self.samples.shape), sums.shape[-1]
        squares = self.resampler.sums_under(tiles, self.features**2).reshape(shape)
        sums = sums.reshape(shape)
        moved, slopes = sums.copy(), []
        sets, slots = self.units.sets, self.units.spans[:, 2]
        drawn = sets.sum(self.strata.sizes * (slots == np.arange(self.units.slots)[:, None]))
        drawn = np.repeat(drawn, sums.shape[-1] // sets.count, -1)
        with np.errstate(all="ignore"):
            for slot, term in np.ndindex(sums.shape[:2]):
                scale = squares[slot, term]
                spread_only = scale - sums[slot, term] ** 2 / drawn[slot]
                step = _GRADIENT_STEP * np.sqrt(
                    np.where(spread_only > 1e-12 * scale, spread_only, 1e-6 * scale)
                )
                ends = []
                for sign in (1, -1):
                    moved[slot, term] = sums[slot, term] + sign * step
                    ends.append(self._combined(moved).reshape(-1, *step.shape).copy())
                moved[slot, term] = sums[slot, term]
                slopes.append(np.where(step > 0, (ends[0] - ends[1]) / (2 * step), 0.0))
        return np.array(slopes)
