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
from quincunx.kernels.bootstrap.influence import studentize
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.resampling.bootstrap.resamplers import Dirichlet, Resampler
from quincunx.resampling.bootstrap.schemes import Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Placement, Units
from quincunx.resampling.bootstrap.variance import Strata
from quincunx.resampling.gathering import Source, building_task, cost_of, evaluate, gather
from quincunx.resampling.replicates import as_rows, finite_moments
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
    """Answers have the statistic's own axes, and then `shape`: the outcomes and any data sets.

    Any plan but this base can be given a batch of one of its `kinds`, with the keys end to end.
    """

    batch: int | None = None  # the most resamples that the user's function may be given at once
    copies: Array | None = None  # the equal rows that each unit stands for, if not one
    _summary: Array | None = None
    _estimate: Array | None = None
    _strata: Strata | None = None
    _studentized: tuple[Array, Array, Array | None] | None = None  # until `pivots` takes them

    def __init__(self, statistic: Statistic, samples: Samples, scheme: Scheme, key: Key) -> None:
        self.statistic, self.samples, self.scheme, self.key = statistic, samples, scheme, key
        self.units = Units.of_panels(samples.panels, samples.shared_labels)
        if samples.counted and not samples.clustered:
            self.copies = self.units.copies_in(samples.panels)
        self.resampler: Resampler = scheme.resampler(self.units, key, self.copies)
        self.size, self.batch_shape = samples.size, samples.batch_shape
        self.shape = samples.shape + self.batch_shape

    @classmethod
    def kinds(cls, batch: Samples, scheme: Scheme) -> Any:
        """One number for the data sets that can share a plan, or a negative one for none."""
        return 0

    @property
    def placed(self) -> list[tuple[Array, Placement]]:
        """Each sample, with the placement of its rows."""
        pairs = zip(self.samples.panels, self.units.placements)
        return [(sample, placement) for panel, placement in pairs for sample in panel.samples]

    @functools.cached_property
    def sources(self) -> list[Source]:
        return [placement.source(sample) for sample, placement in self.placed]

    def estimate(self) -> Array:
        if self._estimate is None:
            self._estimate = self._find_estimate()
        return self._estimate

    def _find_estimate(self) -> Array:
        return self.statistic.estimate(self.samples.arrays)

    def task(self) -> Task:
        """The task whose answers are the replicates."""
        if isinstance(self.resampler, Dirichlet):
            return self.tile_task(
                self._reweighted, cost_of(self.statistic, self.size), 24 * self.size
            )
        return building_task(self._resampled, self.statistic, self.size)

    def replicates(self, count: int, runner: Runner, first: int = 0) -> Array:
        task = self.task()
        task.batch = self.batch
        return runner.collect(task, count, first=first)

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

    @property
    def strata(self) -> Strata:
        if self._strata is None:
            weighted = isinstance(self.resampler, Dirichlet)
            if self.units.sizes and self.copies is None and not weighted:
                self._strata = Strata.of_sizes(*self.units.sizes)
            else:
                edges = self.units.sets.edges if self.batch_shape else None
                self._strata = Strata.of(self.units, self.copies, weighted, edges)
        return self._strata

    def by_set(self, values: Array) -> Array:
        """Values with the data sets along their last axis, which a lone one's answers lack."""
        return values if self.batch_shape else values[..., 0]

    def _jackknife_summary(self, runner: Runner) -> Array:
        if self._summary is None:
            self._summary = self.strata.summarise(self.jackknife(runner))
        return self._summary

    def refinements(self, count: int) -> Refinements:
        """What the intervals from ``count`` replicates may ask for."""
        methods = self.scheme.methods
        pivots = functools.partial(self.pivots, count) if "studentized" in methods else None
        return Refinements(self.acceleration if "BCa" in methods else None, pivots, self.correction)

    def acceleration(self, runner: Runner) -> Array:
        return self._jackknife_summary(runner)[0, ...]

    def correction(self, runner: Runner) -> Correction:
        statistic, samples = self.statistic, self.samples
        if isinstance(self.scheme, SeriesScheme):
            jackknife = self.jackknife(runner) if statistic.smooth else None
            known = self.strata.of_series(self.scheme.memory(self.units), jackknife)
        elif statistic.smooth:
            known = self.strata.by_jackknife(self._jackknife_summary(runner))
        else:
            known = self.strata.by_counts()
        known.low, known.high = statistic.range_given(samples)
        if statistic.share_of_ones or statistic.count_of_ones:
            vars(known).update(self._proportions())
        return known

    def _proportions(self) -> dict[str, Any]:
        """The fields of a `Correction` that describe means and sums of zeros and ones."""
        statistic, samples, arrays = self.statistic, self.samples, self.samples.arrays
        is_count = statistic.count_of_ones and len(arrays) == 1
        if not (is_count or (statistic.share_of_ones and statistic.contrast == "difference")):
            return {}
        binary = are_binary(arrays, samples.offsets)
        if binary is False or isinstance(self.scheme, SeriesScheme):
            return {}
        spans, totals = self.units.sets, samples.totals
        is_plain = self.by_set(spans.sizes == len(arrays))
        is_plain = is_plain & (len(arrays) == self.units.slots and not samples.clustered)
        if len(arrays) == 1:
            # Where nothing varies there is no design effect to estimate, and each unit is a trial.
            whole, estimate = totals[0] if is_count else 1, self.estimate()
            usable = binary & (is_plain | (estimate == 0) | (estimate == whole))
            return {"trials": usable * self.by_set(spans.sum(self.strata.sizes)), "whole": whole}
        usable, second = binary & is_plain, samples.panels[-1]
        less = self.by_set(second.sets.sum(arrays[1] * second.occurrences)) / totals[1]
        return {"trials": usable * totals[0], "less": less, "less_trials": usable * totals[1]}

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
        estimate = self.estimate()
        what = f"studentizing {count:,} resamples"
        require_memory((PIVOT_BYTES - 8) * estimate.size * count, what, "lower n_resamples")
        self.require_room_to_studentize()
        found, self._studentized = self._studentized, None
        values, errors, own_error = found or self._values_and_errors(count, runner)
        rows, estimates = as_rows(errors), np.array(estimate, np.float64).ravel()
        spread(studentize, len(rows), as_rows(values), estimates, rows, cost=1.0 * count)
        return rows.reshape(values.shape), own_error

    def replicates_to_studentize(self, count: int, runner: Runner) -> Array:
        """The replicates, whose `pivots` are asked for next and may come from the same draws."""
        return self.replicates(count, runner)

    def _values_and_errors(self, count: int, runner: Runner) -> tuple[Array, Array, Array | None]:
        task, own_error = self.with_errors()
        values, errors = runner.collect(task, count)
        return values, errors, own_error

    def with_errors(self) -> tuple[Task, Array | None]:
        """The task for each replicate's value and standard error; the estimate's, if known."""
        keys = [derive_key(key, "inner") for key in self.key.reshape(-1, 2)]
        inner = self.scheme.resampler(self.units, np.concatenate(keys))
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

    def tile_of_data(self) -> Array:
        """A tile in which every replicate is the data."""
        weights = np.ones(self.units.count, np.uint8) if self.copies is None else 1.0 * self.copies
        return np.repeat(weights[None, :, None], TILE, 2)

    def jackknife_by_tiles(self, task: Task, count: int, runner: Runner) -> Array:
        """The statistic without each of the first ``count`` units of every data set.

        ``task`` is one for tiles of replicates. Later units are given the last of those values.
        """
        values = runner.collect(replace(task, compute=Tiled(self._less_one)), count)
        if not self.batch_shape:
            return values
        return values[..., self.units.owners, np.minimum(self.units.places, count - 1)]

    def _less_one(self, first_tile: int, n_tiles: int) -> Array:
        left_out = np.arange(first_tile * TILE, (first_tile + n_tiles) * TILE).reshape(-1, 1, TILE)
        return self.on_tiles(self.tile_of_data() - (self.units.places[:, None] == left_out))

    def nested_task(self, inner: Resampler) -> Task:
        counts = inner.tiles(0, NESTED // TILE)
        counts[0, :, 0] = 1

        def compute(start: int, stop: int) -> Array:
            drawn = self.resampler.indices(start, stop)
            tiles = np.zeros((len(drawn) * len(counts), *counts.shape[1:]), np.uint8)
            spread(nest_counts, len(drawn), drawn, counts, tiles, cost=4.0 * self.units.count)
            return self.on_tiles(tiles)

        footprint = 5 * self.size / math.prod(self.samples.shape) + 48 * math.prod(self.shape)
        return Task(compute, 0.2 * NESTED * self.size, NESTED * footprint)


def _spread_within(nested: Callable[[int, int], Array], start: int, stop: int) -> Array:
    """Each resample's value and standard error."""
    values = nested(start, stop)
    values = values.reshape(*values.shape[:-1], stop - start, NESTED)
    return np.stack([values[..., 0], finite_moments(values[..., 1:])[1]])
