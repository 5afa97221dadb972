"""Scoring tables of counts, by the statistic's own value under those counts."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.data.numbers import for_kernels
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.permutation.counted.cells import Cells
from quincunx.resampling.permutation.counted.clusters import Clustered
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.results.tails import Tails
from quincunx.runner import Task, require_memory, spread
from quincunx.runner.threads import thread_count
from quincunx.runner.tiling import Tiled
from quincunx.statistics.base import Statistic
from quincunx.statistics.reweighted.tables import classes_by_table

_BYTES_PER_CELL = 24
_MOST_CANCELLED = 1e-4  # of the null's spread


class UnderMargins:
    """A statistic of two samples of labels, on tables whose margins are fixed."""

    def __init__(self, statistic: Any, cells: Cells) -> None:
        (panel,) = cells.panels
        codes, labels, tables = classes_by_table(np.array(panel.samples)[:, None], panel.sets)
        rows, columns = codes[:, 0]
        totals = (np.bincount(side, cells.observed, labels.size) for side in (rows, columns))
        across, down, self._finish = statistic.under_margins(*totals, labels, tables)
        self._is_squared, self._panel = down.size > 0, panel
        self._weights = across[rows][None] * (down[columns] if down.size else rows == columns)

    @np.errstate(all="ignore")
    def __call__(self, tiles: Array) -> Array:
        sets, terms = self._panel.sets, tiles * tiles if self._is_squared else for_kernels(tiles)
        spans = sets.spans()
        sums = np.zeros((sets.count, 1, len(tiles) * TILE))
        spread(tile_sums, len(tiles), terms, spans, self._weights, sums, cost=0.3 * terms[0].size)
        values: Array = self._finish(sums[:, 0])
        return values if self._panel.offsets else values[0]


class TableScorer(Scorer):
    """``under_counts`` gives the statistic for tiles of tables.

    If it rises with a sum (``is_linear``), the null's centre is its value on the expected table.
    """

    def __init__(
        self,
        statistic: Statistic,
        cells: Cells,
        tail: str,
        under_counts: Callable[[Array], Array],
        is_linear: bool,
    ) -> None:
        self.statistic, self.cells, self.tail = statistic, cells, tail
        self.design = cells.design if isinstance(cells, Clustered) else cast(Any, cells)
        self.size = cells.observed.size
        self.under_counts, self.units = under_counts, 1.0
        self.footprint = _BYTES_PER_CELL * cells.observed.size
        require_memory(
            self.footprint * TILE * thread_count(),
            f"shuffling counts among {cells.observed.size:,} cells",
            "round the data, so that they have fewer distinct values",
        )
        known = under_counts(
            np.array([cells.observed, cells.expected]).T[None].repeat([1, TILE - 1], -1)
        )
        self.observed, observed = known[..., 0], known[..., 0].ravel()
        centre = known[..., 1].ravel() if is_linear else np.full(observed.size, self._null_value)
        self.knows_its_null = is_linear and observed.size == cells.n_sets
        self.tails = Tails(tail, observed, centre, self._tolerance(), np.ones(observed.size))

    @property
    def n_samples(self) -> int:
        return self.cells.n_samples

    def _tolerance(self) -> Array:
        pilot, panel = self._scores(self._pilot_shuffles(), 0, 1)[:, :PILOT], self.cells.panels[0]
        sets = panel.sets
        counts = self.cells.expected[: panel.size]
        observed = self.observed.ravel()
        commonest = np.flatnonzero(counts == sets.to_rows(sets.reduce(np.maximum, counts)))
        commonest, offset = commonest[commonest.searchsorted(sets.starts)], np.ones(sets.count)
        for sample in panel.samples:
            spread = sets.sum(abs(sample - sets.to_rows(sample[..., commonest])) * counts)
            ratios = sets.sum(abs(sample) * counts) / np.where(spread, spread, np.inf)
            offset = np.fmax(offset, ratios.reshape(-1, sets.count).max(axis=0))
        rows = sets.sum(self.cells.observed.reshape(-1, panel.size).sum(axis=0))
        rows, offset = (np.resize(values, observed.size) for values in (rows, offset))
        # A statistic such as chi-square may be the small difference of terms as large as n.
        cancelled = np.minimum(8 * EPSILON * rows, _MOST_CANCELLED)
        return tolerance_for_function(observed, pilot, rows, offset, cancelled)

    def shuffles(self, key: Key) -> Any:
        return super().shuffles(key) if isinstance(self.cells, Clustered) else key

    def task(self, arrangements: Any) -> Task:
        compute = Tiled(functools.partial(self._scores, arrangements))
        return Task(compute, self.cells.cost, self.footprint + 48 * self.observed.size, TILE)

    def _scores(self, arrangements: Any, first_tile: int, n_tiles: int) -> Array:
        with np.errstate(all="ignore"):
            scores = self.under_counts(self.cells.tiles(arrangements, first_tile, n_tiles))
        return scores.reshape(-1, n_tiles * TILE)
