"""Scoring arrangements of rows that are sorted or tabulated once."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.kernels.statistics.kendall import permuted_leads
from quincunx.kernels.statistics.lanes import unpack_masks
from quincunx.kernels.statistics.walks import permuted_gaps
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import Arrangements, CoinFlips
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task, require_memory, spread
from quincunx.runner.threads import thread_count
from quincunx.statistics.reweighted.base import Reweighted, in_order, in_rows
from quincunx.statistics.reweighted.kendall import untied
from quincunx.statistics.reweighted.ranking import dense_ranks
from quincunx.statistics.reweighted.tables import Tabulated

_BYTES_PER_ROW = 64  # of a prepared row, with the copies that sorting it makes


class _CountingScorer(Scorer):
    """For statistics made of whole counts, which only the last few operations round."""

    def _observe(self, observed: Array, rows: int) -> None:
        observed = observed.ravel()
        terms = rows if math.isinf(self.statistic.range[1]) else 1  # chi-square's add up to n
        tolerance = 8 * EPSILON * math.sqrt(rows) * (terms + np.nan_to_num(abs(observed)))
        self._set_tails(observed, np.full(observed.size, self._null_value), tolerance)


class MaskScorer(_CountingScorer):
    """Every group holds the whole pool, and an arrangement weights each row by 0 or 1."""

    statistic: Reweighted

    def _rows(self, units: list[Array]) -> tuple[list[Array], list[Array]]:
        """The statistic's samples and their units, given each group's units for the pool."""
        pool = self.design.pool
        return [*pool] * len(units), [own for own in units for _ in pool]

    def prepare(self) -> None:
        design = self.design
        groups = np.arange(design.sizes.shape[1])
        require_memory(
            groups.size * (_BYTES_PER_ROW * self.size + TILE * design.count * thread_count()),
            f"the {self.statistic.name} of {self.rows:,} rows in {groups.size:,} groups",
            "use fewer rows or columns at a time",
        )
        units = design.per_row(np.arange(design.count)) + design.count * groups[:, None]
        samples, own_units = self._rows(list(units))
        self.prepared = self.statistic.prepared(samples, own_units)
        # One more unit, which always has weight 1, is for rows that never move.
        weights = np.append(design.groups == groups[:, None], 1.0)[None]
        self._observe(self.statistic.under(self.prepared, weights), own_units[0].size)

    def task(self, arrangements: Arrangements) -> Task:
        cost, footprint = np.sum([(part.cost, part.footprint) for part in self.prepared], axis=0)
        footprint += 1.3 * self.design.count * self.design.sizes.shape[1]
        return self._tiled(self._weighted, arrangements, cost + arrangements.cost(0), footprint)

    def _weighted(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        masks = arrangements.masks(first_tile, n_tiles)
        tiles = np.empty((n_tiles, masks[:, 0].size + 1, TILE), np.uint8)
        tiles[:, -1] = 1
        spread(unpack_masks, n_tiles, masks, tiles, cost=2.0 * tiles.shape[1])
        return self.statistic.under(self.prepared, tiles)


class GapScorer(MaskScorer):
    """Two groups of fixed sizes, whose distribution functions are read straight from the masks."""

    def prepare(self) -> None:
        design = self.design
        self.firsts = int(design.sizes[:, 0].sum())
        self.pairs = self.firsts * (self.rows - self.firsts)
        self.is_direct = design.bounds is None and self.pairs < 2**31
        if not self.is_direct:
            super().prepare()
            return
        pool = in_rows(design.pool[0])
        order = np.argsort(pool)
        self.layout = order, np.diff(in_order(pool, order), append=np.inf) > 0
        observed = (design.groups == 0).astype(np.uint64)[None]
        self._observe(self._gaps(observed)[:, 0], self.rows)

    def _gaps(self, masks: Array) -> Array:
        gaps = np.empty((len(self.layout[0]), len(masks) * TILE))
        arguments = masks, *self.layout, self.firsts, gaps
        spread(permuted_gaps, len(masks) * len(gaps), *arguments, cost=4.0 * self.rows)
        return gaps / self.pairs

    def _masked(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return self._gaps(arrangements.masks(first_tile, n_tiles)[0])

    def task(self, arrangements: Arrangements) -> Task:
        if not self.is_direct:
            return super().task(arrangements)
        cost, footprint = 0.06 * self.size, 0.3 * self.rows + 16 * len(self.layout[0])
        return self._tiled(self._masked, arrangements, cost + arrangements.cost(0), footprint)


class SwapScorer(MaskScorer):
    """Two predictions change places. The ``still`` rows, where they agree, are not arranged."""

    def __init__(
        self, statistic: Reweighted, design: Design, tail: str, still: Sequence[Array]
    ) -> None:
        self.still = still
        super().__init__(statistic, design, tail)

    def _rows(self, units: list[Array]) -> tuple[list[Array], list[Array]]:
        always = np.full(self.still[0].shape[-1], 2 * self.design.count)
        pool = [np.concatenate(parts, axis=-1) for parts in zip(self.design.pool, self.still)]
        return pool * 2, [np.append(own, always) for own in units for _ in pool]

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key)


class ClassScorer(MaskScorer):
    """Pairs, as groups of their second values: one for each of the first value's ``classes``."""

    def __init__(self, statistic: Reweighted, design: Design, tail: str, classes: Array) -> None:
        self.classes = classes
        # The statistic still takes two samples, however many groups there are.
        super().__init__(statistic, replace(design, places=design.places[:2]), tail)

    def _rows(self, units: list[Array]) -> tuple[list[Array], list[Array]]:
        second = np.tile(self.design.pool[0], len(units))
        first = np.broadcast_to(np.repeat(self.classes, self.rows), second.shape)
        return [first, second], [np.concatenate(units)] * 2


class TabulatingScorer(ClassScorer):
    """Single rows keep the table's margins, so one pass over a shuffle gives the statistic."""

    statistic: Tabulated

    def prepare(self) -> None:
        first = self.classes[self.design.groups]
        self.repaired = [
            self.statistic.repaired(first, row) for row in in_rows(self.design.pool[0])
        ]
        self._observe(self._scores(np.arange(self.rows, dtype=np.uint32)[None]), self.rows)

    @np.errstate(all="ignore")
    def _scores(self, orders: Array) -> Array:
        return np.array([of_orders(orders) for of_orders in self.repaired])

    def task(self, arrangements: Arrangements) -> Task:
        return Task(
            lambda start, stop: self._scores(arrangements.orders(start, stop)),
            60 + self.rows + 2 * self.size,
            4 * self.rows + 100 * self.classes.size + 16 * len(self.repaired),
        )


class ConcordanceScorer(Scorer):
    """The score is concordant less discordant pairs. Re-pairing leaves the ties as they are."""

    def prepare(self) -> None:
        moved, fixed = (dense_ranks(in_rows(v)) for v in self.design.variables)
        order = np.argsort(fixed)
        self.layout = self.design.places[0][order], in_order(fixed, order), moved
        pairs = [[untied(row).sum() / 2 for row in codes] for codes in (moved, fixed)]
        self.units = np.sqrt(np.prod(pairs, axis=0))[:, None]
        self.units[self.units == 0] = np.nan
        observed = self._leads(np.arange(self.rows, dtype=np.uint32)[None]) + 0 * self.units
        self._set_tails(observed.ravel(), np.zeros(len(moved)), np.zeros(len(moved)))

    def _leads(self, orders: Array) -> Array:
        leads = np.empty((len(self.units), len(orders)))
        spread(permuted_leads, len(orders), orders, *self.layout, leads, cost=3.0 * self.size)
        return leads

    def _between(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        return self._leads(arrangements.orders(start, stop))

    def task(self, arrangements: Arrangements) -> Task:
        compute = functools.partial(self._between, arrangements)
        return Task(compute, 60 + self.rows + 3 * self.size, 4 * self.rows + 16 * len(self.units))
