"""Scoring arrangements: by sums, by windows of ranks, or by building each resample."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.weighted_sums import TILE
from quincunx.resampling.gathering import cost_of, evaluate
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.permutation.arrangements import Arrangements, ManyGroups, Shuffles, members
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.referee import ExactSums, Referee, Resample
from quincunx.resampling.summing import Summands
from quincunx.resampling.tails import EPSILON, PILOT, Tails, tolerance_for_function
from quincunx.runner import Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics import named
from quincunx.statistics.base import Statistic
from quincunx.statistics.functions import Function
from quincunx.statistics.ranked import Ranked
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.windows import Quantile, Windowed

_PILOT_KEY = np.array([1, 2], np.uint64)
_CONVERTED_AT_ONCE = 2**16
_BAND = 1e-8  # sums that `Moments.cancelled` lets pass keep more digits than this


class Scorer:
    """Scores every arrangement by building its samples. Subclasses take shortcuts.

    A built-in statistic is scored on data scaled to whole numbers where they are decimal, with
    the outcomes along one axis. ``units`` turns such a statistic back into the data's units.
    """

    tails: Tails
    referee: Referee | None = None

    def __init__(self, statistic: Statistic, design: Design, tail: str) -> None:
        self.statistic, self.design, self.tail = statistic, design, tail
        self.size = sum(variable.size for variable in design.variables)
        self.rows = design.pool[0].shape[-1]
        self.units: Any = 1.0
        if not statistic.users_own:
            found = [Decimals(v.reshape(-1, v.shape[-1])) for v in design.variables]
            self.design = design.with_variables([variable.scaled for variable in found])
            self.is_decimal = functools.reduce(np.logical_and, [v.is_decimal for v in found])
            self.is_whole = functools.reduce(np.logical_and, [v.is_whole for v in found])
            for variable, power in zip(found, getattr(statistic, "dimension", ())):
                self.units = self.units * variable.scale[:, None] ** power
        self.prepare()

    def prepare(self) -> None:
        """Set `tails`, and a `referee` if one is needed."""
        observed = self.statistic(self.design.samples()).ravel()
        if self.statistic.users_own:
            pilot = self._built(Shuffles(self.design, _PILOT_KEY), 0, PILOT)
            tolerance = tolerance_for_function(observed, pilot, self.rows, self.design.offset())
            # For max-T. A statistic such as a ratio has its null elsewhere than at zero.
            defined = np.where(np.isfinite(pilot), pilot, observed[:, None])
            is_elsewhere = (defined.min(axis=-1) > 0) | (defined.max(axis=-1) < 0)
            centre = np.where(
                is_elsewhere & (self.tail == "doubled"), np.median(defined, axis=-1), 0.0
            )
            self.tails = Tails(self.tail, observed, centre, tolerance, np.ones(observed.size))
            return
        unit, offset = self._natural_unit()
        size = np.where(np.isfinite(observed), abs(observed), 0.0)
        rounding = 4 * EPSILON * (size + unit * (offset + math.sqrt(self.rows)))
        doubt = np.where(self.is_decimal, 4 * math.sqrt(self.rows) * rounding, rounding)
        centre = int(self.statistic == named.PAIRED_RATIO)
        self._set_tails(observed, np.full(observed.size, float(centre)), np.zeros(observed.size))
        self._appoint(doubt + _BAND * (size + unit), doubt, self._score, lambda outcome: centre)

    def _natural_unit(self) -> tuple[Any, Any]:
        """The size that the statistic's dimension gives it, and the data's offset in spreads."""
        unit, offset = 1.0, 1.0
        dimension = (*getattr(self.statistic, "dimension", ()), 0, 0)
        for variable, power in zip(self.design.variables, dimension):
            spread = variable.std(axis=-1)
            spread = np.where(spread > 0, spread, 1.0)
            unit, offset = unit * spread**power, np.maximum(offset, abs(variable[:, 0]) / spread)
        return unit, offset

    def _score(self, samples: Sequence[Array], outcome: int) -> Any:
        statistic = self.statistic
        if isinstance(statistic, Ranked) and samples[0].dtype == object:
            ranks = statistic.ranks([sample.astype(float) for sample in samples])
            statistic, samples = (
                statistic.of_ranks,
                [np.array(list(map(Decimal, r))) for r in ranks],
            )
        return statistic(samples).item()

    def _set_tails(
        self, observed: Array, centre: Array, tolerance: Array, scale: Any = None
    ) -> None:
        scale = np.ones(observed.size) / np.ravel(self.units) if scale is None else scale
        self.tails = Tails(self.tail, observed, centre, tolerance, scale)

    def _appoint(
        self, band: Array, doubt: Array, score: Callable[..., Any], centre: Callable[[int], Any]
    ) -> None:
        self.referee = Referee(self.tails, band, doubt, self.is_decimal, self.design, score, centre)

    def _tolerate_or_referee(
        self,
        error: Array,
        resolution: float,
        score: Callable[..., Any],
        centre: Callable[[int], Any],
    ) -> None:
        """A tolerance of ``error`` decides ties exactly if true scores differ by much more."""
        unsafe = self.is_decimal & ~(self.is_whole & (4 * error < resolution))
        self.tails = replace(self.tails, tolerance=np.where(unsafe, 0.0, error))
        if unsafe.any():
            self._appoint(np.where(unsafe, error, -1.0), error, score, centre)

    def task(self, arrangements: Arrangements) -> Task:
        """The task whose answers are the (outcomes, replicates) scores."""
        compute = functools.partial(self._built, arrangements)
        return Task(
            compute, cost_of(self.statistic, self.size), 8 * self.size + 4 * self.design.count
        )

    def shuffles(self, key: Array) -> Arrangements:
        many = self.design.sizes.shape[1] >= ManyGroups.LEAST
        return (ManyGroups if many else Shuffles)(self.design, key)

    def values(self, scores: Array) -> Array:
        """The statistic at these scores."""
        return scores / self.units

    def null_values(self, scores: Array, observed: Array) -> Array:
        """The null distribution, in which ties equal the observed statistic exactly."""
        if isinstance(self.statistic, Function):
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
        blocks = [source.take(orders) for source in self.design.sources()]
        blocks += [np.repeat(v[..., None, :], stop - start, axis=-2) for v in self.design.fixed]
        scores = evaluate(self.statistic, blocks).reshape(-1, stop - start)
        return self._refereed(scores, functools.partial(self._in_order, orders))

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

    def _refereed(self, scores: Array, resample: Resample, sums: ExactSums | None = None) -> Array:
        if self.referee is not None:
            scores = np.require(scores, requirements="W")
            self.referee.settle(scores, resample, sums)
        return scores

    def _tiled(
        self, compute: Any, arrangements: Arrangements, cost: float, footprint: float
    ) -> Task:
        masks = self.design.sizes.shape[1] * self.design.count / 8
        footprint += 0 if isinstance(arrangements, Shuffles) else masks
        return Task(Tiled(functools.partial(compute, arrangements)), cost, footprint, TILE)


class SumScorer(Scorer):
    """A function of each group's sums of features."""

    statistic: Smooth

    def prepare(self) -> None:
        design, groups = self.design, len(self.design.places)
        variables = self.statistic.variables_of(design.pool)
        self.summands = Summands(self.statistic, variables, design.group_rows, repeats=groups)
        features = design.per_unit(self.summands.features(slice(1))[0])
        self.shape = (groups, *features.shape[:-1])
        self.features = features.reshape(-1, design.count)
        self.observed_sums = None
        if not self.statistic.users_own and self.is_whole.any():
            is_exact = self.is_whole & (abs(features).sum(axis=-1).max(axis=0) < 2**53)
            sums = [features[..., places].sum(axis=-1) for places in design.places]
            self.observed_sums = np.where(is_exact, np.concatenate(sums), np.nan)
        super().prepare()
        if self.referee and self.statistic == named.F and design.group_rows:
            # F rises with the sum of (a group's total)² / (its size), at least at this rate.
            rate = (
                (self.rows - groups) / (groups - 1) / (self.rows * design.pool[0].var(axis=-1) + 1)
            )
            resolution = rate / min(math.lcm(*design.group_rows), 10**30)
            if (self.is_whole & (4 * self.referee.band < resolution)).all():
                self.tails, self.referee = replace(self.tails, tolerance=self.referee.band), None

    def task(self, arrangements: Arrangements) -> Task:
        count = self.shape[0] * len(self.features)
        return self._tiled(
            self._summed, arrangements, arrangements.cost(count) + 2 * count, 24 * count
        )

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        groups = self.shape[0]
        sums = arrangements.sums(self.features, groups, first_tile, n_tiles).reshape(
            *self.shape, -1
        )
        scores, spoilt = self.summands.values(sums)

        def weights_of(tile: int, count: int) -> list[Array]:
            masks = arrangements.masks(first_tile + tile, count)[:groups]
            return list(self.design.per_row(members(masks)))

        self.summands.mend_tiles(scores, spoilt, weights_of)
        exact = None
        if self.observed_sums is not None:
            exact = ExactSums(sums.reshape(-1, *sums.shape[2:]), self.observed_sums)
        resample = self._under_masks(arrangements, first_tile)
        return self._refereed(scores.reshape(-1, sums.shape[-1]), resample, exact)


class WindowScorer(Scorer):
    """Quantiles and trimmed means, read off the sorted pool under each group's mask."""

    statistic: Windowed

    def prepare(self) -> None:
        statistic, design = self.statistic, self.design
        self.sorted = SortedSample.of(design.pool[0], design.per_row(np.arange(design.count)))
        samples = design.samples()
        by_group = np.array([statistic([sample]) for sample in samples])
        observed = statistic.contrasted(list(by_group)).ravel()
        quartiles = self.sorted.values[:, [self.rows // 4, 3 * self.rows // 4]]
        size = np.maximum(abs(by_group).max(axis=0), abs(quartiles).max(axis=-1))
        additions = 1 if isinstance(statistic, Quantile) else math.sqrt(self.rows)
        error = 8 * EPSILON * (additions * size + self.rows * np.ptp(quartiles, axis=-1)).ravel()

        # From here on each quantile of each outcome counts as an outcome of its own.
        self._windows = observed.size // len(quartiles)
        self.units = np.tile(self.units, (self._windows, 1))
        self.is_decimal = np.tile(self.is_decimal, self._windows)
        self.is_whole = np.tile(self.is_whole, self._windows)
        self._set_tails(observed, np.zeros(observed.size), error)
        self._tolerate_or_referee(error, self._resolution(), self._score, lambda outcome: 0)

    def _resolution(self) -> float:
        """The least gap between two different scores of whole numbers."""
        if isinstance(self.statistic, Quantile):
            return 1 / max(level.denominator for level in self.statistic.fractions)
        return float(self.rows) ** (-4 if self.design.group_rows is None else -2)

    def _score(self, samples: Sequence[Array], outcome: int) -> Any:
        return self.statistic(samples).ravel()[outcome // len(self.sorted.values)]

    def task(self, arrangements: Arrangements) -> Task:
        cost = arrangements.cost(0) + 0.1 * self.size * self._windows
        footprint = self.design.count / 4 + 48 * self.tails.observed.size
        return self._tiled(self._windowed, arrangements, cost, footprint)

    def _windowed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        design, sizes = self.design, self.design.group_rows
        if sizes is None:
            rows = design.per_unit(np.ones((1, self.rows)))
            sizes = list(arrangements.sums(rows, len(design.places), first_tile, n_tiles)[:, 0])
        masks = arrangements.masks(first_tile, n_tiles)
        values = [self.sorted.weighted(self.statistic, *pair) for pair in zip(masks, sizes)]
        scores = self.statistic.contrasted(values).reshape(-1, n_tiles * TILE)
        return self._refereed(scores, self._under_masks(arrangements, first_tile))
