"""Scoring arrangements by each group's sums of features."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.random.streams import mix
from quincunx.kernels.statistics.outcomes import sums_of_some
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.outcomes import ManyOutcomes, is_wide
from quincunx.resampling.permutation.arrangements import Arrangements, ManyGroups
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.summing import Summands
from quincunx.resampling.tolerance import PILOT
from quincunx.runner import Task, spread
from quincunx.statistics.base import Sum
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import central_sums

_mix: Any = getattr(mix, "py_func", mix)


class SumScorer(Scorer):
    """A function of each group's sums of features."""

    statistic: Smooth

    def prepare(self) -> None:
        design, groups, sizes = self.design, len(self.design.places), self.design.group_rows
        variables = self.statistic.variables_of(design.pool)
        self.summands = Summands(self.statistic, variables, sizes, groups, [design.row_sets])
        self.terms = design.per_unit(self.summands.take_features()[0])
        self.shape = (groups, *self.terms.shape[:-1], design.n_sets)
        self.features = self.terms.reshape(-1, design.count)
        super().prepare()
        if self.resolver and Sum.BETWEEN_SQUARES in self.statistic.rises_with and sizes:
            band, rounding = self.resolver.band, self.resolver.rounding_error
            score = self.resolver.score
            is_safe = self.is_whole & (4 * band < self._resolution_of_f(sizes))
            self.tails = replace(self.tails, tolerance=np.where(is_safe, band, 0.0))
            self._set_resolver(
                np.where(is_safe, -1.0, band), np.where(is_safe, band, rounding), score
            )

    def _pilot(self) -> Array:
        return self._summed(self._pilot_shuffles(), 0, 1)[:, :PILOT]

    @functools.cached_property
    def _checksums(self) -> tuple[Array, Array]:
        """Features whose sums prove a tie, and their observed sums: its own, if those are exact."""
        design, terms, units = self.design, self.terms, self.design.unit_sets
        largest = units.sum(abs(terms)).max(axis=0)
        is_exact = self.is_whole.reshape(largest.shape) & (largest < 2**53)
        if not is_exact.all():
            hashes = _row_hashes(design.pool, len(terms), int(design.row_sets.sizes.max()))
            terms = np.where(units.to_rows(is_exact), terms, design.per_unit(hashes))
        if Sum.BALANCED_FIRST in self.statistic.rises_with and design.group_rows:
            # Where the means are equal, t is zero whatever the squares.
            first = units.sum(terms[0] * (design.groups == 0)) * design.row_sets.sizes
            is_level = first == units.sum(terms[0]) * design.group_rows[0]
            is_level &= is_exact & (largest * design.row_sets.sizes < 2**53)
            if self.shape[0] == 2 and is_level.any():
                terms = np.array([terms[0], terms[1] * ~units.to_rows(is_level)])
        groups = np.arange(self.shape[0])[:, None, None, None]
        observed = units.sum(terms * (design.groups == groups)).reshape(-1, largest.size)
        return self.features if terms is self.terms else terms.reshape(-1, design.count), observed

    def _resolution_of_f(self, sizes: list[Any]) -> Array:
        """F rises, at no less than a known rate, with the sum of (group total)² / (group size)."""
        sets = self.design.row_sets
        squares = central_sums(self.design.pool[:1], sets, ((0, 0),))[-1].reshape(-1, sets.count)
        squares += 1
        rate = (sets.sizes - len(sizes)) / (len(sizes) - 1) / squares
        multiples = np.lcm.reduce(np.array(sizes, object).reshape(len(sizes), -1))
        return (rate / np.minimum(multiples, 10**30).astype(float)).ravel()

    def task(self, arrangements: Arrangements) -> Task:
        count, values = self.shape[0] * len(self.features), math.prod(self.shape)
        cost = arrangements.cost(count) + 2 * values
        is_masked = not (isinstance(arrangements, ManyGroups) or self.statistic.users_own)
        if is_masked and is_wide(math.prod(self.shape[2:-1]), self.design.count, self.shape[-1]):
            many = ManyOutcomes.of(self.summands.bound(), self.features)
            return many.task(functools.partial(self._of_many, many, arrangements), cost)
        return self._tiled(self._summed, arrangements, cost, 24 * values)

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        groups, width = self.shape[0], n_tiles * TILE
        sums = arrangements.sums(self.features, groups, first_tile, n_tiles)
        scores, cancelled = self.summands.values(sums.reshape(*self.shape, width))
        if cancelled is not None:
            weights_of = self._weights_under(arrangements, first_tile)
            self.summands.recompute_cancelled(scores, cancelled, weights_of)

        def exact_sums(outcomes: Array, replicates: Array) -> tuple[Array, Array]:
            (checksums, observed), found = self._checksums, sums
            if checksums is not self.features:
                found = arrangements.sums(checksums, groups, first_tile, n_tiles)
            return found.reshape(*observed.shape, width)[:, outcomes, replicates], observed

        resample = self._under_masks(arrangements, first_tile)
        return self._ties_resolved(scores.reshape(-1, width), resample, exact_sums)

    def _of_many(
        self, many: ManyOutcomes, arrangements: Arrangements, first_tile: int, width: int
    ) -> Array:
        masks = arrangements.masks(first_tile, -(-width // TILE))[: self.shape[0]]
        groups, n_tiles, units = masks.shape
        spans = np.array([(0, units, group, group * n_tiles) for group in range(groups)])
        scores, cancelled = many.values(masks.reshape(-1, units), spans, width)
        weights_of = self._weights_under(arrangements, first_tile)
        self.summands.recompute_cancelled(scores, cancelled, weights_of)

        def exact_sums(outcomes: Array, replicates: Array) -> tuple[Array, Array]:
            checksums, observed = self._checksums
            whole = checksums.astype(np.int64).reshape(-1, len(scores), units)
            found = np.empty((outcomes.size, groups, len(whole)))
            arguments = masks, whole, outcomes, replicates, found
            spread(sums_of_some, outcomes.size, *arguments, cost=0.5 * len(observed) * units)
            return found.reshape(outcomes.size, -1).T, observed

        return self._ties_resolved(scores, self._under_masks(arrangements, first_tile), exact_sums)


def _row_hashes(variables: Sequence[Array], count: int, rows: int) -> Array:
    """Random-looking whole numbers for each distinct row, small enough to add up exactly.

    Groups with the same sums of them hold the same values, but for a chance of 1e-18 or
    less up to four million rows.
    """
    words = np.arange(1, count + 1, dtype=np.uint64)[:, None, None]
    for variable in variables:
        words = _mix(_mix(words) ^ variable.view(np.uint64))
    return (words >> np.uint64(11 + rows.bit_length())).astype(np.float64)
