"""Scoring two samples of labels under permutations that keep the margins of their table."""

import functools

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import sort_by
from quincunx.data.offsets import Offsets
from quincunx.kernels.permutation.designs import FEW_UNITS
from quincunx.kernels.permutation.margins import masked_cells, permuted_cells
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import (
    Arrangements,
    LaneShuffles,
    ManyGroups,
    Unmoved,
)
from quincunx.resampling.permutation.reweighted import CountingScorer
from quincunx.runner import Task, spread
from quincunx.statistics.reweighted.tables import Tabulated, classes_by_table


class MarginScorer(CountingScorer):
    """The statistic is then a function of one sum over the cells.

    The pool has both samples, and only the second moves. Unless the design is ordered, its groups
    are the classes of the first, and a few of those are counted under their masks.
    """

    statistic: Tabulated

    @property
    def n_samples(self) -> int:
        return 2

    def prepare(self) -> None:
        design, samples = self.design, np.reshape(self.design.pool, (2, -1, self.rows))
        self.codes, labels, self.tables = classes_by_table(samples, design.row_sets)
        totals = [np.bincount(side.ravel(), minlength=labels.size) for side in self.codes]
        rows, columns = 1.0 * np.array(totals)
        self.form = self.statistic.under_margins(rows, columns, labels, self.tables)
        most = ManyGroups.LEAST * (2 if design.shared_traits & FEW_UNITS else 1)
        self.is_masked = not design.ordered and design.sizes.shape[1] < most
        side = int(self.is_masked)  # whose rows are visited class by class
        units = sort_by(self.codes[side].ravel())[0] % self.rows
        self.layout = self.tables.edges, Offsets.of_sizes(totals[side]).edges, units
        self.is_row = totals[0] > 0
        score = self._masked if self.is_masked else self._permuted
        observed = score(Unmoved(design), 0, 1)[:, 0]
        self._observe(observed, self._rows_of(observed))

    @property
    def _cost(self) -> float:
        """Nanoseconds to count one replicate of every table."""
        rows, is_full = self.codes[0].size, self.form.down.size > 0
        if not self.is_masked:
            return rows * (3.0 if is_full else 1.0)
        passes = self.design.sizes.shape[1] if is_full else 1
        return passes * (0.03 * rows + 0.3 * self.is_row.size)

    def shuffles(self, key: Array) -> Arrangements:
        if self.is_masked and self.design.sizes.shape[1] > 2:  # each further mask takes a pass
            return LaneShuffles.if_few(self.design, key)
        return super().shuffles(key)

    def task(self, arrangements: Arrangements) -> Task:
        answers = 32 * self.tables.count
        if self.is_masked:
            cost, masks = self._cost + arrangements.cost(0), self.design.sizes.shape[1] * self.rows
            return self._tiled(self._masked, arrangements, cost, answers + masks / 8)
        cost = self._cost + 60 * self.design.n_sets + self.rows
        return Task(functools.partial(self._permuted, arrangements), cost, answers + 8 * self.rows)

    @np.errstate(all="ignore")
    def _masked(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        masks, count = arrangements.masks(first_tile, n_tiles), self.tables.count
        sums = np.empty((count, n_tiles * TILE))
        arguments = masks, *self.layout, self.is_row, *self.form[:2], sums
        spread(masked_cells, n_tiles * count, *arguments, cost=TILE * self._cost / count)
        return self.form.finish(sums)

    @np.errstate(all="ignore")
    def _permuted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        design, count = self.design, self.tables.count
        orders = design.of_rows(arrangements.orders(start, stop))
        sums = np.empty((count, len(orders)))
        arguments = orders, design.row_sets.edges, *self.layout, self.codes[1], *self.form[:2], sums
        spread(permuted_cells, sums.size, *arguments, cost=self._cost / count)
        return self.form.finish(sums)
