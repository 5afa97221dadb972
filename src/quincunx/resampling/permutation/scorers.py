"""Scoring arrangements, and deciding which scores tie with the observed one."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.gathering import building_task, evaluate, gather
from quincunx.resampling.permutation.arrangements import Arrangements, ManyGroups, Shuffles
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.ties import ExactSums, Resample, TieResolver
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.results.tails import Tails
from quincunx.runner import Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.base import Statistic

PILOT_KEY = np.array([1, 2], np.uint64)
_CONVERTED_AT_ONCE = 2**16
_BAND = 1e-8  # sums that `Moments.cancelled` lets pass keep more digits than this


class Scorer:
    """Scores every arrangement by building its samples. Subclasses take shortcuts.

    A built-in statistic is scored on data scaled to whole numbers where they are decimal, with
    the outcomes along one axis. ``units`` turns such a statistic back into the data's units.
    """

    tails: Tails
    resolver: TieResolver | None = None
    is_opaque = False
    keeps_null = False  # as for any function, however quickly it is scored
    knows_its_null = False  # its tails have the exact centre and scale

    def __init__(self, statistic: Statistic, design: Design, tail: str) -> None:
        self.statistic, self.design, self.tail = statistic, design, tail
        self.size = sum(variable.size for variable in design.variables)
        self.rows = design.pool[0].shape[-1]
        self.units: Any = 1.0
        self.is_opaque = statistic.opaque
        if statistic.has_exact_ties:
            found = [Decimals(v.reshape(-1, v.shape[-1])) for v in design.variables]
            self.design = design.with_variables([variable.scaled for variable in found])
            self.is_decimal = functools.reduce(np.logical_and, [v.is_decimal for v in found])
            self.is_whole = functools.reduce(np.logical_and, [v.is_whole for v in found])
            for variable, power in zip(found, statistic.dimension or ()):
                self.units = self.units * variable.scale[:, None] ** power
        self.prepare()

    def prepare(self) -> None:
        """Set `tails`, and a `resolver` if one is needed."""
        observed = self.statistic(self.design.samples()).ravel()
        if not self.statistic.has_exact_ties:
            self.tails = self._tails_by_trial(observed)
            return
        unit, offset = self._natural_unit()
        size = np.where(np.isfinite(observed), abs(observed), 0.0)
        rounding = 4 * EPSILON * (size + unit * (offset + math.sqrt(self.rows)))
        rounding_error = np.where(self.is_decimal, 4 * math.sqrt(self.rows) * rounding, rounding)
        self._set_tails(observed, np.full(observed.size, self._null_value), np.zeros(observed.size))
        self._set_resolver(rounding_error + _BAND * (size + unit), rounding_error, self._score)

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
        pilot = self._built(Shuffles(self.design, PILOT_KEY), 0, PILOT)
        tolerance = tolerance_for_function(observed, pilot, self.rows, self.design.offset())
        centre = np.full(observed.size, self._null_value)
        return Tails(self.tail, observed, centre, tolerance, np.ones(observed.size))

    def _natural_unit(self) -> tuple[Any, Any]:
        """The size that the statistic's dimension gives it, and the data's offset in spreads."""
        unit, offset = 1.0, 1.0
        dimension = (*(self.statistic.dimension or ()), 0, 0)
        for variable, power in zip(self.design.variables, dimension):
            spread = variable.std(axis=-1)
            spread = np.where(spread > 0, spread, 1.0)
            unit, offset = unit * spread**power, np.maximum(offset, abs(variable[:, 0]) / spread)
        return unit, offset

    def _score(self, samples: Sequence[Array], outcome: int) -> Any:
        if samples[0].dtype == object:
            return self.statistic.in_decimals(samples).item()
        return self.statistic(samples).item()

    def _set_tails(
        self, observed: Array, centre: Array, tolerance: Array, scale: Any = None
    ) -> None:
        scale = np.ones(observed.size) / np.ravel(self.units) if scale is None else scale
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
        resolution: float,
        score: Callable[..., Any],
        centre: Callable[[int], Any] | None = None,
    ) -> None:
        """A tolerance of ``error`` decides ties exactly if true scores differ by much more."""
        unsafe = self.is_decimal & ~(self.is_whole & (4 * error < resolution))
        self.tails = replace(self.tails, tolerance=np.where(unsafe, 0.0, error))
        if unsafe.any():
            self._set_resolver(np.where(unsafe, error, -1.0), error, score, centre)

    def task(self, arrangements: Arrangements) -> Task:
        """The task whose answers are the (outcomes, replicates) scores."""
        return building_task(
            functools.partial(self._built, arrangements), self.statistic, self.size
        )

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
        orders = arrangements.orders(start, stop)
        sources = self.design.sources()
        blocks = gather(sources, [orders] * len(sources))
        blocks += [np.repeat(v[..., None, :], stop - start, axis=-2) for v in self.design.fixed]
        scores = evaluate(self.statistic, blocks).reshape(-1, stop - start)
        return self._ties_resolved(scores, functools.partial(self._in_order, orders))

    def _in_order(self, orders: Array, replicate: int, outcome: int) -> list[Array]:
        return self.design.samples(
            [orders[replicate, places] for places in self.design.places], outcome
        )

    def _under_masks(self, arrangements: Arrangements, first_tile: int) -> Resample:
        """A function that builds the samples of one replicate of a chunk."""
        masks_of = functools.lru_cache(1)(lambda tile: arrangements.masks(first_tile + tile, 1))

        def resample(replicate: int, outcome: int) -> list[Array]:
            tile, lane = divmod(replicate, TILE)
            chosen = masks_of(tile)[: len(self.design.places), 0] & np.uint64(1 << lane)
            samples = self.design.samples([np.flatnonzero(group) for group in chosen], outcome)
            # Sorted, equal resamples are recognised and judged once.
            return [np.sort(s) for s in samples] if len(self.design.pool) == 1 else samples

        return resample

    def _ties_resolved(
        self, scores: Array, resample: Resample, sums: Callable[[], ExactSums] | None = None
    ) -> Array:
        if self.resolver is not None:
            scores = np.require(scores, requirements="W")
            self.resolver.settle(scores, resample, sums)
        return scores

    def _tiled(
        self, compute: Any, arrangements: Arrangements, cost: float, footprint: float
    ) -> Task:
        masks = self.design.sizes.shape[1] * self.design.count / 8
        footprint += 0 if isinstance(arrangements, Shuffles) else masks
        return Task(Tiled(functools.partial(compute, arrangements)), cost, footprint, TILE)
