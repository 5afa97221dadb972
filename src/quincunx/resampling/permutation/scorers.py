"""Scoring arrangements, and deciding which scores tie with the observed one."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets, on_each_set
from quincunx.kernels.permutation.rounding import bound_errors, take_in_spreads, tolerate
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.gathering import building_task, evaluate, gather
from quincunx.resampling.permutation.arrangements import (
    Arrangements,
    ManyGroups,
    Memberships,
    Shuffles,
)
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.ties import ExactSums, Resample, TieResolver
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.results.tails import Tails
from quincunx.runner import Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.base import Statistic
from quincunx.statistics.user import Ragged

PILOT_KEY = np.array([1, 2], np.uint64)
_CONVERTED_AT_ONCE = 2**16
_ONE = np.ones(1)


def _value(statistic: Statistic, samples: Sequence[Array], outcome: int) -> Any:
    return statistic(samples).item()


class Scorer:
    """Scores every arrangement by building its samples. Subclasses take shortcuts.

    A built-in statistic is scored on data scaled to whole numbers where they are decimal, with
    the outcomes along one axis. ``units`` turns such a statistic back into the data's units.
    There is a row of scores for each of the design's columns.
    """

    tails: Tails
    resolver: TieResolver | None = None
    on_data: Any = None  # the statistic of each column, where the scorer has had to find it
    _scales: Sequence[Array] = ()  # what each variable's columns were multiplied by
    is_opaque = False
    keeps_null = False  # as for any function, however quickly it is scored
    knows_its_null = False  # its tails have the exact centre and scale

    def __init__(self, statistic: Statistic, design: Design, tail: str) -> None:
        self.statistic, self.design, self.tail = statistic, design, tail
        variables = design.variables
        self.size, self.rows = 0, variables[0].shape[-1]
        for variable in variables:
            self.size += variable.size
        self.is_opaque, self._is_unscaled = statistic.opaque, True
        if statistic.has_exact_ties:
            self._scale_to_whole(variables)
        self.prepare()

    def _scale_to_whole(self, variables: Sequence[Array]) -> None:
        sets, scales = self.design.offsets and self.design.row_sets, []
        scaled: list[Array] = []
        for variable in variables:
            found = Decimals(variable, sets)
            if scaled:
                self.is_decimal: Array = self.is_decimal & found.is_decimal
                self.is_whole: Array = self.is_whole & found.is_whole
            else:
                self.is_decimal, self.is_whole = found.is_decimal, found.is_whole
            scaled.append(found.scaled)
            scales.append(found.scale)
        self.design, self._scales = self.design.with_variables(scaled), scales
        self._is_unscaled = len(scaled) == 1 and not found.is_scaled

    @functools.cached_property
    def units(self) -> Any:
        powers = zip(self._scales, self.statistic.dimension or ())
        return math.prod([scale[:, None] ** power for scale, power in powers], start=1.0)

    def prepare(self) -> None:
        """Set `tails`, and a `resolver` if one is needed."""
        observed = self._on_design()
        if not self.statistic.has_exact_ties:
            self.tails = self._tails_by_trial(observed)
            return
        found, observed = np.empty((4, observed.size)), for_kernels(observed)
        known = self._natural_scales(), self._sets_of(self.design.variables[0]).sizes
        bound_errors(observed, *known, self.is_decimal, self._null_value, found)
        self._set_tails(observed, found[2], found[3])
        self._set_resolver(found[1], found[0], functools.partial(_value, self.statistic))

    def _on_design(self) -> Array:
        """The statistic of each column of the observed samples."""
        samples = self.design.samples()
        if self.is_opaque:
            return self.statistic(samples).ravel()
        return self._noted(self.statistic.on_sets(samples, self.design.sample_sets).ravel())

    def _noted(self, observed: Array) -> Array:
        """It is `on_data` too, unless rows were scaled or put in the order of their clusters."""
        if self._is_unscaled and self.design.bounds is None:
            self.on_data = observed.copy()
        return observed

    def _rows_of(self, columns: Array) -> Any:
        """The pool's rows in each of the columns."""
        if not self.design.offsets:
            return self.rows
        return self.design.by_column(self.design.row_sets.sizes, columns.size)

    @property
    def n_samples(self) -> int:
        """How many the statistic is given."""
        return self.design.n_samples

    @property
    def _null_value(self) -> float:
        return float(self.statistic.null_on(self.n_samples) or 0)

    @property
    def rounding(self) -> Array:
        """How far rounding can move each outcome's score."""
        return self.tails.tolerance if self.resolver is None else self.resolver.rounding_error

    def measure_from(self, centre: Array, scale: Array) -> None:
        self.tails = replace(self.tails, centre=centre, scale=scale)
        if (old := self.resolver) is not None:
            self._set_resolver(old.band, old.rounding_error, old.score)

    def _tails_by_trial(self, observed: Array) -> Tails:
        """Nothing is known of the statistic but its values on a few arrangements."""
        offset = self.design.by_column(self.design.offset(), observed.size)
        tolerance = tolerance_for_function(observed, self._pilot(), self._rows_of(observed), offset)
        centre = np.full(observed.size, self._null_value)
        return Tails(self.tail, observed, centre, tolerance, np.ones(observed.size))

    def _pilot(self) -> Array:
        return self._built(self._pilot_shuffles(), 0, PILOT)

    def _pilot_shuffles(self) -> Arrangements:
        return self.shuffles(np.tile(PILOT_KEY, (self.design.n_sets, 1)))

    def _sets_of(self, variable: Array) -> Offsets:
        return self.design.row_sets if self.design.offsets else Offsets.of_one(variable.shape[1])

    def _natural_scales(self) -> Array:
        """The size that the statistic's dimension gives it, and the data's offset in spreads."""
        scales, dimension = np.empty((2, self.is_decimal.size)), self.statistic.dimension or ()
        for at, (variable, power) in enumerate(zip(self.design.variables, (*dimension, 0, 0))):
            edges = self._sets_of(variable).edges
            take_in_spreads(for_kernels(variable), edges, float(power), at == 0, scales)
        return scales

    def _set_tails(
        self, observed: Array, centre: Array, tolerance: Array, scale: Any = None
    ) -> None:
        if scale is None and observed.size == 1:
            scale = _ONE  # there is no other outcome to compare it with
        elif scale is None:
            scale = (np.ones((observed.size, 1)) / self.units).ravel()
        self.tails = Tails(self.tail, observed, centre, tolerance, scale)

    def _set_resolver(
        self,
        band: Array,
        rounding_error: Array,
        score: Callable[..., Any],
        centre: Callable[[int], Any] | None = None,
    ) -> None:
        self.resolver = TieResolver(
            self.tails, band, rounding_error, self.is_decimal, self.design, score, centre
        )

    def _tolerate_or_resolve(
        self,
        error: Array,
        resolution: Any,
        score: Callable[..., Any],
        centre: Callable[[int], Any] | None = None,
    ) -> None:
        """Set the tolerance to ``error``, which decides ties exactly if true scores differ by more.

        ``resolution`` is the least that they can differ by on whole numbers, if that is not 1.
        """
        least = _ONE if resolution is None else np.array(resolution, np.float64, ndmin=1)
        band = np.empty(error.size)
        if tolerate(error, least, self.is_decimal, self.is_whole, self.tails.tolerance, band):
            self._set_resolver(band, error, score, centre)

    def task(self, arrangements: Arrangements) -> Task:
        """The task whose answers are the (outcomes, replicates) scores."""
        return building_task(
            functools.partial(self._built, arrangements), self.statistic, self.size
        )

    def rough_task(self, arrangements: Arrangements) -> Task | None:
        """A quicker `task`, if there is one, whose scores are only right enough to be counted."""
        return None

    def shuffles(self, key: Array) -> Arrangements:
        many = self.design.sizes.shape[1] >= ManyGroups.LEAST
        return (ManyGroups if many else Shuffles)(self.design, key)

    def values(self, scores: Array) -> Array:
        """The statistic at these scores."""
        return scores / self.units

    def null_values(self, scores: Array, observed: Array) -> Array:
        """The null distribution, in which ties equal the observed statistic exactly."""
        if self.is_opaque:
            return scores.reshape(*observed.shape, -1)
        values, step = np.empty_like(scores), max(TILE, _CONVERTED_AT_ONCE // len(scores))
        for start in range(0, scores.shape[1], step):
            some, into = scores[:, start : start + step], values[:, start : start + step]
            into[...] = self.values(some)
            for score, value in self.known_values(observed.ravel()):
                slack = self.tails.tolerance[:, None]
                ties = (some <= score[:, None] + slack) & (some >= score[:, None] - slack)
                np.copyto(into, value[:, None], where=ties)
        return values.reshape(*observed.shape, -1)

    def known_values(self, observed: Array) -> list[tuple[Array, Array]]:
        """Scores at which the statistic is known directly."""
        return [(self.tails.observed, observed)]

    def _built(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        design, orders, count = self.design, arrangements.orders(start, stop), stop - start
        sources = design.sources()
        blocks: list[Any] = gather(sources, [design.in_batch(orders)] * len(sources))
        if isinstance(blocks[0], Ragged) and design.keeps_rows:
            blocks = [b.values.reshape(*b.values.shape[:-1], count, -1) for b in blocks]
        blocks += [np.repeat(v[..., None, :], count, axis=-2) for v in design.fixed]
        if design.offsets:
            scores = on_each_set(self._evaluated, blocks, design.sample_sets).swapaxes(-1, -2)
        else:
            scores = evaluate(self.statistic, blocks)
        return self._ties_resolved(scores.reshape(-1, count), self._in_order(lambda: orders))

    def _evaluated(self, blocks: Sequence[Array]) -> Array:
        """The statistic of blocks that have an axis of data sets after that of their replicates."""
        merged = [b.reshape(*self.design.pool[0].shape[:-1], -1, b.shape[-1]) for b in blocks]
        values = evaluate(self.statistic, merged)
        return values.reshape(-1, *blocks[0].shape[merged[0].ndim - 2 : -1])

    def _in_order(self, orders_of: Callable[[], Array]) -> Resample:
        """A function that builds the samples of one replicate of a chunk, from its orders."""
        made: list[Array] = []

        def resample(replicate: int, column: int) -> list[Array]:
            made[:] = made or [orders_of()]
            design, units = self.design.column(column)
            return design.samples([made[0][replicate, units][places] for places in design.places])

        return resample

    def _under_masks(self, arrangements: Arrangements, first_tile: int) -> Resample:
        """The same from its masks, of which one tile is held."""
        held: dict[int, Array] = {}

        def resample(replicate: int, column: int) -> list[Array]:
            (tile, lane), (design, units) = divmod(replicate, TILE), self.design.column(column)
            if tile not in held:
                held.clear()
                held[tile] = arrangements.masks(first_tile + tile, 1)
            chosen = held[tile][: len(design.places), 0, units] & np.uint64(1 << lane)
            samples = design.samples([np.flatnonzero(group) for group in chosen])
            # Sorted, equal resamples are recognised and judged once.
            return [np.sort(s) for s in samples] if len(design.pool) == 1 else samples

        return resample

    def _weights_under(self, arrangements: Arrangements, first_tile: int) -> Callable[..., Any]:
        """A function of a chunk's tiles that gives each group's weights of (replicates, rows)."""

        def weights_of(tile: int, count: int) -> list[Memberships]:
            masks = arrangements.masks(first_tile + tile, count)[: len(self.design.places)]
            return [*map(Memberships, self.design.per_row(masks))]

        return weights_of

    def _ties_resolved(
        self, scores: Array, resample: Resample, sums: ExactSums | None = None
    ) -> Array:
        if self.resolver is not None:
            scores = scores if scores.flags.carray else scores.copy()
            self.resolver.settle(scores, resample, sums)
        return scores

    def _tiled(
        self, compute: Any, arrangements: Arrangements, cost: float, footprint: float
    ) -> Task:
        if not isinstance(arrangements, Shuffles):
            footprint += self.design.sizes.shape[1] * self.design.count / 8  # the masks
        return Task(Tiled(functools.partial(compute, arrangements)), cost, footprint, TILE)
