"""Scoring arrangements by windows of ranks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.runner import Task
from quincunx.statistics.order import Windowed


class WindowScorer(Scorer):
    """Quantiles and trimmed means, read off the sorted pool under each group's mask."""

    statistic: Windowed

    def prepare(self) -> None:
        statistic, design, sets = self.statistic, self.design, self.design.row_sets
        units = design.per_row(np.arange(design.count))
        self.sorted = SortedSample.of(design.pool[0], units, sets, design.unit_sets.edges)
        samples = zip(design.samples(), design.sample_sets)
        by_group = np.array([statistic.on_sets([sample], [own]) for sample, own in samples])
        observed = self._noted(statistic.contrasted(list(by_group)).ravel())
        low, high = (self.sorted.values[:, sets.starts + k * sets.sizes // 4] for k in (1, 3))
        size = np.maximum(abs(by_group).max(axis=0), np.maximum(abs(low), abs(high)))
        additions = 1 if statistic.fractions else np.sqrt(sets.sizes)
        error = 8 * EPSILON * (additions * size + sets.sizes * (high - low)).ravel()

        # From here on each quantile of each column counts as a column of its own.
        self._columns, self._windows = low.size, observed.size // low.size
        if self._windows > 1:
            self.units = np.tile(self.units, (self._windows, 1))
            self.is_decimal = np.tile(self.is_decimal, self._windows)
            self.is_whole = np.tile(self.is_whole, self._windows)
        self._set_tails(observed, np.zeros(observed.size), np.empty(observed.size))
        self._tolerate_or_resolve(error, self._resolution(observed), self._score)

    def _resolution(self, observed: Array) -> Any:
        """The least gap between two different scores of whole numbers."""
        if levels := self.statistic.fractions:
            return 1 / max(level.denominator for level in levels)
        return self._rows_of(observed) ** (-2.0 if self.design.keeps_rows else -4.0)

    def _score(self, samples: Sequence[Array], column: int) -> Any:
        return self.statistic(samples).ravel()[column // self._columns]

    def task(self, arrangements: Arrangements) -> Task:
        cost = arrangements.cost(0) + 0.1 * self.size * self._windows
        footprint = self.design.count / 4 + 48 * self.tails.observed.size
        return self._tiled(self._windowed, arrangements, cost, footprint)

    def _windowed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        design, sizes = self.design, self.design.group_rows
        if sizes is None:
            rows = design.per_unit(np.ones((1, self.rows)))
            sizes = list(arrangements.sums(rows, len(design.places), first_tile, n_tiles))
        masks = arrangements.masks(first_tile, n_tiles)
        values = [self.sorted.weighted(self.statistic, *pair) for pair in zip(masks, sizes)]
        scores = self.statistic.contrasted(values).reshape(-1, n_tiles * TILE)
        return self._ties_resolved(scores, self._under_masks(arrangements, first_tile))
