"""How one statistic is bootstrapped. This base builds every resample; the others take shortcuts."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.kernels.bootstrap.indices import nest_counts, skip_rows
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.resamplers import Dirichlet, Resampler
from quincunx.resampling.bootstrap.schemes import Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Placement, Units
from quincunx.resampling.bootstrap.variance import Strata
from quincunx.resampling.gathering import Source, building_task, cost_of, evaluate, gather
from quincunx.resampling.replicates import finite_moments
from quincunx.runner import Runner, Task, require_memory, spread
from quincunx.runner.threads import thread_count
from quincunx.runner.tiling import Tiled
from quincunx.seeds import derive_key
from quincunx.statistics.base import Statistic, are_binary
from quincunx.statistics.user import Ragged

NESTED = 2 * TILE
PIVOT_BYTES = 72  # for each value of each replicate, while studentizing


def by_replicate(tiles: Array) -> Array:
    """Tiles of weights as (replicates, units)."""
    return tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])


class Plan:
    batch: int | None = None  # the most resamples that the user's function may be given at once
    count: int = 0  # the resamples that were asked for
    copies: Array | None = None  # the equal rows that each unit stands for, if not one
    _summary: Array | None = None

    def __init__(self, statistic: Statistic, samples: Samples, scheme: Scheme, key: Key) -> None:
        self.statistic, self.samples, self.scheme, self.key = statistic, samples, scheme, key
        self.units = Units.of_panels(samples.panels, samples.shared_labels)
        if samples.counted and not samples.clustered:
            self.copies = self.units.copies_in(samples.panels)
        self.resampler: Resampler = scheme.resampler(self.units, key, self.copies)
        self.size = sum(sample.size for sample in samples.arrays)

    @property
    def placed(self) -> list[tuple[Array, Placement]]:
        """Each sample, with the placement of its rows."""
        pairs = zip(self.samples.panels, self.units.placements)
        return [(sample, placement) for panel, placement in pairs for sample in panel.samples]

    @functools.cached_property
    def sources(self) -> list[Source]:
        return [placement.source(sample) for sample, placement in self.placed]

    def estimate(self) -> Array:
        return self.statistic.estimate(self.samples.arrays)

    def task(self) -> Task:
        """The task whose answers are the replicates."""
        if isinstance(self.resampler, Dirichlet):
            return self.tile_task(
                self._reweighted, cost_of(self.statistic, self.size), 24 * self.size
            )
        return building_task(self._resampled, self.statistic, self.size)

    def tile_task(
        self, compute: Callable[[int, int], Array], cost: float, footprint: float = 0
    ) -> Task:
        """A task that holds whole tiles of weights."""
        footprint += self.units.count * self.resampler.bytes_per_weight
        require_memory(
            footprint * TILE * thread_count(),
            f"the {self.statistic.name} of {self.size:,} values under this scheme",
            "use fewer rows, or set NUMBA_NUM_THREADS lower",
        )
        return Task(Tiled(compute), self.resampler.cost(0) + cost, footprint, TILE)

    def _resampled(self, start: int, stop: int) -> Array:
        # The draws are freed first, so that the statistic's temporary arrays take their place.
        return evaluate(self.statistic, self._gathered(self.resampler.indices(start, stop)))

    def _gathered(self, drawn: Array) -> list[Array | Ragged]:
        return gather(self.sources, [drawn] * len(self.sources))

    def _reweighted(self, first_tile: int, n_tiles: int) -> Array:
        weights = by_replicate(self.resampler.tiles(first_tile, n_tiles))
        weights = weights[:, self.units.placements[0].unit_of_rows()]
        arrays = [sample[..., None, :] for sample in self.samples.arrays] + [weights]
        return evaluate(self.statistic, [block.copy() for block in np.broadcast_arrays(*arrays)])

    @functools.cached_property
    def strata(self) -> Strata:
        return Strata.of(self.units, self.copies, isinstance(self.resampler, Dirichlet))

    def _jackknife_summary(self, runner: Runner) -> Array:
        if self._summary is None:
            self._summary = self.strata.summarise(self.jackknife(runner))
        return self._summary

    def acceleration(self, runner: Runner) -> Array:
        return self._jackknife_summary(runner)[0, ...]

    def correction(self, runner: Runner) -> Correction:
        statistic, samples = self.statistic, self.samples
        if isinstance(self.scheme, SeriesScheme):
            jackknife = self.jackknife(runner) if statistic.smooth else None
            known = self.strata.of_series(self.scheme.memory(self.strata.sizes), jackknife)
        elif statistic.smooth:
            known = self.strata.by_jackknife(self._jackknife_summary(runner))
        else:
            known = self.strata.by_counts()
        low, high = statistic.range_given(samples.arrays, samples.totals)
        if np.ndim(low) and statistic.components is not None:
            low = np.broadcast_to(low, (len(statistic.components), *samples.shape))
        return replace(known, low=low, high=high, **self._proportions())

    def _proportions(self) -> dict[str, Any]:
        """The fields of a `Correction` that describe means and sums of zeros and ones."""
        samples, sizes = self.samples, self.strata.sizes
        is_count = self.statistic.count_of_ones and len(samples.arrays) == 1
        if not (
            is_count or (self.statistic.share_of_ones and self.statistic.contrast == "difference")
        ):
            return {}
        binary = are_binary(samples.arrays)
        if not np.count_nonzero(binary) or isinstance(self.scheme, SeriesScheme):
            return {}
        is_plain = len(sizes) == len(samples.arrays) == self.units.slots and not samples.clustered
        if len(samples.arrays) == 1:
            # Where nothing varies there is no design effect to estimate, and each unit is a trial.
            whole = samples.panels[0].total if is_count else 1
            usable = is_plain or np.isin(self.estimate(), (0, whole))
            return {"trials": (binary & usable) * sizes.sum(), "whole": whole}
        if not is_plain:
            return {}
        less = np.average(samples.arrays[1], -1, samples.panels[1].counts)
        return {"trials": binary * sizes[0], "less": less, "less_trials": binary * sizes[1]}

    def jackknife(self, runner: Runner) -> Array:
        """The statistic without each unit in turn, along the last axis."""
        parts = []
        for first, count in dict.fromkeys((p.first, p.count) for p in self.units.placements):
            units = self.left_out(first, count)
            compute = functools.partial(self._without, first, units)
            task = building_task(compute, self.statistic, self.size)
            parts.append(runner.collect(replace(task, batch=self.batch), units.size))
        return np.concatenate(parts, axis=-1)

    def left_out(self, first: int, count: int) -> Array:
        """Which of the ``count`` units from ``first`` the jackknife leaves out."""
        return np.arange(count)

    def _without(self, first: int, units: Array, start: int, stop: int) -> Array:
        sources, tables = [], []
        for (sample, placement), source in zip(self.placed, self.sources):
            loses_one = placement.first == first
            kept = np.arange(placement.count - loses_one, dtype=np.uint32)
            skipped = units[start:stop] if loses_one else np.full(stop - start, kept.size)
            if placement.bounds is None:  # rows keep their own order
                source = Source(sample, kept)
                if loses_one and placement.order is not None:
                    skipped = placement.order[skipped]
            drawn = np.empty((stop - start, kept.size), np.uint32)
            spread(skip_rows, stop - start, skipped, drawn, cost=0.5 * kept.size)
            sources.append(replace(source, places=kept, first=0))
            tables.append(drawn)
        return evaluate(self.statistic, gather(sources, tables))

    def require_room_to_studentize(self) -> None:
        """Each thread holds `NESTED` resamples at once, and all share a table of inner draws."""
        if self.statistic.opaque:
            need = 4 * self.units.count + 16 * self.size * thread_count()
        else:
            need = self.units.count * (self.resampler.bytes_per_weight + 5 * thread_count())
        require_memory(
            NESTED * need,
            f"studentizing the {self.statistic.name} of {self.size:,} values",
            'use method="percentile", which differs little with so many rows',
        )

    def pivots(self, count: int, runner: Runner) -> tuple[Array, Array | None]:
        """Each replicate's distance from the estimate, in its own standard errors."""
        estimate = self.estimate()[..., None]
        what = f"studentizing {count:,} resamples"
        require_memory((PIVOT_BYTES - 8) * estimate.size * count, what, "lower n_resamples")
        self.require_room_to_studentize()
        task, own_error = self.with_errors()
        values, errors = runner.collect(task, count)
        with np.errstate(all="ignore"):
            moved = abs(values - estimate) > 1e-14 * abs(estimate)
            return np.where(moved | np.isnan(values), (values - estimate) / errors, 0.0), own_error

    def with_errors(self) -> tuple[Task, Array | None]:
        """The task for each replicate's value and standard error; the estimate's, if known."""
        inner = self.scheme.resampler(self.units, derive_key(self.key, "inner"))
        task = replace(self.nested_task(inner), batch=self.batch and max(1, self.batch // NESTED))
        return replace(task, compute=functools.partial(_spread_within, task.compute)), None

    def nested_task(self, inner: Resampler) -> Task:
        """For each resample, `NESTED` values: its own, and then those of resamples of it.

        All share the inner draws, which pick places, and each has other rows in those places.
        """
        places = inner.indices(0, NESTED)
        places[0] = np.arange(self.units.count)

        def compute(start: int, stop: int) -> Array:
            drawn = np.take(self.resampler.indices(start, stop), places, axis=1)
            return evaluate(self.statistic, self._gathered(drawn.reshape(-1, self.units.count)))

        return Task(compute, NESTED * cost_of(self.statistic, self.size), 12 * NESTED * self.size)


class TilePlan(Plan):
    """A plan that can compute its statistic from tiles of weights."""

    def on_tiles(self, tiles: Array) -> Array:
        raise NotImplementedError

    def by_tiles(self, first_tile: int, n_tiles: int) -> Array:
        return self.on_tiles(self.resampler.tiles(first_tile, n_tiles))

    def nested_task(self, inner: Resampler) -> Task:
        counts = inner.tiles(0, NESTED // TILE)
        counts[0, :, 0] = 1

        def compute(start: int, stop: int) -> Array:
            drawn = self.resampler.indices(start, stop)
            tiles = np.zeros((len(drawn) * len(counts), *counts.shape[1:]), np.uint8)
            spread(nest_counts, len(drawn), drawn, counts, tiles, cost=4.0 * self.units.count)
            return self.on_tiles(tiles)

        outcomes = math.prod(self.samples.shape)
        return Task(
            compute, 0.2 * NESTED * self.size, NESTED * (5 * self.size / outcomes + 48 * outcomes)
        )


def _spread_within(nested: Callable[[int, int], Array], start: int, stop: int) -> Array:
    """Each resample's value and standard error."""
    values = nested(start, stop)
    values = values.reshape(*values.shape[:-1], stop - start, NESTED)
    return np.stack([values[..., 0], finite_moments(values[..., 1:])[1]])
