"""Scoring arrangements of rows that are sorted or tabulated once."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.data.offsets import Offsets
from quincunx.kernels.statistics.kendall import permuted_leads
from quincunx.kernels.statistics.lanes import unpack_masks
from quincunx.kernels.statistics.walks import permuted_gaps
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import Arrangements, Unmoved
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task, require_memory, spread
from quincunx.runner.threads import thread_count
from quincunx.statistics.reweighted.base import Reweighted, filled_out, in_order, in_rows
from quincunx.statistics.reweighted.ranking import dense_ranks

_BYTES_PER_ROW = 64  # of a prepared row, with the copies that sorting it makes


class CountingScorer(Scorer):
    """For statistics made of whole counts, which only the last few operations round."""

    def _observe(self, observed: Array, rows: Any) -> None:
        self.on_data = observed = observed.ravel()
        terms = rows if math.isinf(self.statistic.range[1]) else 1  # chi-square's add up to n
        tolerance = 8 * EPSILON * np.sqrt(rows) * (terms + np.nan_to_num(abs(observed)))
        self._set_tails(observed, np.full(observed.size, self._null_value), tolerance)


class MaskScorer(CountingScorer):
    """Every group holds the whole pool, and an arrangement weights each row by 0 or 1.

    Two more units are for rows that never move, with weight 1, and for those that fill out a batch.
    """

    statistic: Reweighted

    def _pool(self, units: list[Array]) -> tuple[Sequence[Array], list[Array], Offsets]:
        """The rows that every group holds, with each group's units and their data sets."""
        return self.design.pool, units, self.design.row_sets

    def _rows(self, pool: Sequence[Array], units: list[Array]) -> tuple[list[Array], list[Array]]:
        """The statistic's samples and their units, given each group's units for the pool."""
        return [*pool] * len(units), [own for own in units for _ in pool]

    def prepare(self) -> None:
        design = self.design
        groups = np.arange(design.sizes.shape[1])
        require_memory(
            groups.size * (_BYTES_PER_ROW * self.size + TILE * design.count * thread_count()),
            f"the {self.statistic.name} of {self.rows:,} rows in {groups.size:,} groups",
            "use fewer rows or columns at a time",
        )
        units = list(design.per_row(np.arange(design.count)) + design.count * groups[:, None])
        (pool, units, sets), blank = self._pool(units), groups.size * design.count + 1
        if design.offsets:
            filled = [filled_out(variable, units[0], sets, blank)[0] for variable in pool]
            pool, units = filled, [filled_out(pool[0], own, sets, blank)[1] for own in units]
        samples, units = self._rows(pool, units)
        self.prepared = self.statistic.prepared(samples, units)
        rows = (units[0] != blank).sum(axis=-1).ravel() if design.offsets else units[0].size
        # As a whole tile, in which the empty cells of other data sets change no bit.
        self._observe(self._weighted(Unmoved(design), 0, 1)[:, 0], rows)

    def task(self, arrangements: Arrangements) -> Task:
        cost, footprint = np.sum([(part.cost, part.footprint) for part in self.prepared], axis=0)
        footprint += 1.3 * self.design.count * self.design.sizes.shape[1]
        return self._tiled(self._weighted, arrangements, cost + arrangements.cost(0), footprint)

    def _weighted(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        masks = arrangements.masks(first_tile, n_tiles)
        tiles = np.empty((n_tiles, masks[:, 0].size + 2, TILE), np.uint8)
        tiles[:, -2], tiles[:, -1] = 1, 0
        spread(unpack_masks, n_tiles, masks, tiles, cost=2.0 * tiles.shape[1])
        return self.statistic.under(self.prepared, tiles)


class GapScorer(MaskScorer):
    """Two groups of fixed sizes, whose distribution functions are read straight from the masks."""

    def prepare(self) -> None:
        design, sets = self.design, self.design.row_sets
        self.firsts = design.strata_sets.sum(design.sizes[:, 0])
        pairs = self.firsts * (sets.sizes - self.firsts)
        self.is_direct = design.bounds is None and pairs.max() < 2**31
        if not self.is_direct:
            super().prepare()
            return
        pool = in_rows(design.pool[0])
        order = sets.argsort(pool)
        # The gap is zero after a set's last row, so what follows that does not matter.
        self.layout = order, np.diff(in_order(pool, order), append=np.inf) > 0
        self.pairs = np.tile(pairs, len(pool))[:, None]
        observed = self._gaps((design.groups == 0).astype(np.uint64)[None])[:, 0]
        self._observe(observed, self._rows_of(observed))

    def _gaps(self, masks: Array) -> Array:
        gaps, sets = np.empty((len(self.pairs), len(masks) * TILE)), self.design.row_sets
        arguments = masks, sets.edges, *self.layout, self.firsts, gaps
        spread(permuted_gaps, len(masks) * len(gaps), *arguments, cost=4.0 * self.rows / sets.count)
        return np.divide(gaps, self.pairs, out=gaps)

    def _masked(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return self._gaps(arrangements.masks(first_tile, n_tiles)[0])

    def task(self, arrangements: Arrangements) -> Task:
        if not self.is_direct:
            return super().task(arrangements)
        cost, footprint = 0.06 * self.size, 0.3 * self.rows + 16 * len(self.pairs)
        return self._tiled(self._masked, arrangements, cost + arrangements.cost(0), footprint)


class ClassScorer(MaskScorer):
    """Pairs, as groups of their second values: one for each class of the first."""

    def __init__(self, statistic: Reweighted, design: Design, tail: str) -> None:
        first, second = design.pool
        labels = replace(design, pool=(in_rows(first)[0],))
        classes = [own[sets.starts] for own, sets in zip(labels.samples(), labels.sample_sets)]
        self.classes = np.column_stack(classes) if design.offsets else np.concatenate(classes)
        # The statistic still takes two samples, however many groups there are.
        super().__init__(statistic, replace(design, pool=(second,), places=design.places[:2]), tail)

    def _rows(self, pool: Sequence[Array], units: list[Array]) -> tuple[list[Array], list[Array]]:
        second = np.tile(pool[0], len(units))
        first = np.broadcast_to(np.repeat(self.classes, pool[0].shape[-1], -1), second.shape)
        return [first, second], [np.concatenate(units, axis=-1)] * 2


class ConcordanceScorer(Scorer):
    """The score is concordant less discordant pairs. Re-pairing leaves the ties as they are."""

    def prepare(self) -> None:
        sets, variables = self.design.unit_sets, map(in_rows, self.design.variables)
        moved, fixed = (sets.within(_dense_ranks, variable) for variable in variables)
        order = sets.argsort(fixed)
        self.layout = sets.edges, self.design.places[0][order], in_order(fixed, order), moved
        self.units = np.sqrt(_untied_pairs(moved, sets) * _untied_pairs(fixed, sets)).reshape(-1, 1)
        self.units[self.units == 0] = np.nan
        observed = self._between(Unmoved(self.design), 0, 1) + 0 * self.units
        self.on_data = np.clip(observed / self.units, -1, 1)
        self._set_tails(observed.ravel(), np.zeros(observed.size), np.zeros(observed.size))

    def _between(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        orders, sets = arrangements.orders(start, stop), self.design.n_sets
        leads = np.empty((len(self.units) // sets, sets * len(orders)))
        arguments = (orders, *self.layout, leads)
        spread(permuted_leads, leads.shape[1], *arguments, cost=3.0 * self.size / sets)
        return leads.reshape(-1, len(orders))

    def task(self, arrangements: Arrangements) -> Task:
        cost = 60 * self.design.n_sets + self.rows + 3 * self.size
        footprint = 4 * self.rows + 16 * len(self.units)
        return Task(functools.partial(self._between, arrangements), cost, footprint)


def _dense_ranks(values: Array) -> Array:
    return dense_ranks(in_rows(values)).reshape(values.shape)


def _untied_pairs(codes: Array, sets: Offsets) -> Array:
    """For each outcome and data set, the pairs of rows whose codes differ."""
    cells = codes + sets.to_rows(sets.starts) + codes.shape[1] * np.arange(len(codes))[:, None]
    return (sets.sizes**2 - sets.sum(np.bincount(cells.ravel())[cells])) / 2
