"""Two samples of labels as a two-way table, and Pearson's chi-square."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.distinct import few_values
from quincunx.data.labels import compact
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.cells import cell_totals
from quincunx.runner import spread
from quincunx.statistics.base import PermutationType
from quincunx.statistics.reweighted.base import Prepared, Reweighted, in_rows, lanes_of


class CellSum(NamedTuple):
    """A statistic of tables with fixed margins, as ``finish`` of (tables, replicates) sums.

    The sum is that of count² * across[row] * down[column] over all cells or, if ``down`` is empty,
    that of count * across[row] over the diagonal.
    """

    across: Array
    down: Array
    finish: Callable[[Array], Array]


def coded(labels: Array) -> tuple[Array, Array]:
    """The distinct labels in order, and each row's place among them."""
    classes = few_values(labels)
    if classes.tolist() == list(range(classes.size)):
        return classes, labels.astype(np.int64, copy=False)
    return classes, np.searchsorted(classes, labels)


def classes_by_table(labels: Array, sets: Offsets) -> tuple[Array, Array, Offsets]:
    """Codes for (samples, outcomes, rows) labels, of which each outcome of each set has its own.

    It also gives the label of each code, and the codes of each of those tables.
    """
    classes, codes = coded(labels)
    cells = (np.arange(codes.shape[1])[:, None] * sets.count + sets.owners()) * classes.size + codes
    codes = compact(cells.ravel()).reshape(cells.shape)
    held = np.empty(codes.max() + 1, np.int64)
    held[codes] = cells
    return codes, classes[held % classes.size], Offsets.of_sizes(np.bincount(held // classes.size))


def coded_by_outcome(labels: Array) -> tuple[Array, Array]:
    """`coded` for each outcome of (outcomes, rows) labels. Short lists are filled out with 0."""
    classes, codes = coded(labels)
    if len(labels) == 1:
        return classes[None], codes
    places = codes + classes.size * np.arange(len(labels))[:, None]
    if classes.size <= labels.shape[1]:
        is_held = np.zeros(len(labels) * classes.size, bool)
        is_held[places] = True
        if is_held.all():
            return np.tile(classes, (len(labels), 1)), codes
    places = compact(places.ravel())
    places = places.reshape(labels.shape)
    places -= places.min(axis=1, keepdims=True)
    lists = np.zeros((len(labels), places.max() + 1), labels.dtype)
    np.put_along_axis(lists, places, labels, 1)
    return lists, places


def totals(tiles: Array, units: Array, cells: Array, count: int) -> Array:
    """The weight in each of ``count`` cells: a tile of cells for each tile and outcome."""
    out = np.zeros((len(tiles) * len(cells), count, *tiles.shape[2:]))
    spread(cell_totals, len(out), tiles, units.ravel(), cells, out, cost=8.0 * cells.shape[1])
    return out


class Table(Prepared):
    """The cells that hold any row: outcome j's cell c is at ``rows[j, c]`` and ``columns[j, c]``.

    Arrays of counts are a tile for each tile and outcome, with cells or classes for their units.
    An outcome with fewer of those than the others has empty ones at the end.
    """

    def __init__(self, first: Array, second: Array, units: Array, shape: tuple[int, int]) -> None:
        occupied, self.cells = coded_by_outcome(first * shape[1] + second)
        self.rows, self.columns = np.divmod(occupied, shape[1])
        self.units, self.shape = units, shape
        held = len(first) * (occupied.shape[1] + sum(shape))
        self.cost, self.footprint = 0.12 * first.size + 4 * held, 40 * held

    def of_counts(self, counts: Array) -> Array:
        """The statistic, with the cells' axis taken out."""
        raise NotImplementedError

    def _without_one(self, counts: Array) -> Array:
        """The statistic without a row of each cell, from (outcomes, cells) counts."""
        raise NotImplementedError

    def counts(self, tiles: Array) -> Array:
        return totals(tiles, self.units, self.cells, self.rows.shape[1])

    def by_class(self, counts: Array, classes: Array, count: int) -> Array:
        """The totals of cells that have these (outcomes, cells) classes."""
        tiles = counts.reshape(-1, classes.size, *counts.shape[2:])
        return totals(tiles, np.arange(classes.size), classes, count)

    def margins(self, counts: Array) -> list[Array]:
        return [self.by_class(counts, *side) for side in zip((self.rows, self.columns), self.shape)]

    @staticmethod
    def at_cells(values: Array, classes: Array) -> Array:
        """From values by class, those of each cell's class."""
        places = classes + values.shape[1] * np.arange(len(classes))[:, None]
        tiles = values.reshape(-1, len(classes) * values.shape[1], *values.shape[2:])
        return tiles.take(places, 1).reshape(len(values), -1, *values.shape[2:])

    def at_both(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        return self.at_cells(rows, self.rows), self.at_cells(columns, self.columns)

    def _by_outcome(self, values: Array, tiles: Array) -> Array:
        values = values.reshape(len(tiles), len(self.cells), lanes_of(tiles))
        return values.swapaxes(0, 1).reshape(len(self.cells), -1)

    def under(self, tiles: Array) -> Array:
        return self._by_outcome(self.of_counts(self.counts(tiles)), tiles)

    def without_each(self) -> Array:
        counts = self.counts(np.ones((1, self.units.max() + 1)))
        return np.take_along_axis(self._without_one(counts), self.cells, -1)


@dataclass(frozen=True, kw_only=True, repr=False)
class Tabulated(Reweighted):
    """A statistic of the table of two samples of labels."""

    kernel = "tables"
    arity: int = 2
    designs: tuple[PermutationType, ...] | None = ("pairings",)

    def under_margins(self, rows: Array, columns: Array, labels: Array, tables: Offsets) -> CellSum:
        """Its form under permutations, from each class's totals, with the tables end to end."""
        raise NotImplementedError


def _count_classes(labels: Array) -> Array:
    return np.asarray(1 + np.count_nonzero(np.diff(np.sort(labels)), axis=-1))


def _reciprocal(counts: Array) -> Array:
    """With 0 for a class that has no rows, and so no part in the table."""
    return np.divide(1.0, counts, out=np.zeros(counts.shape), where=counts > 0)


def _chi_square(n: Array | float, squares: Array) -> Array:
    """From the sum over cells of count² / (row total * column total)."""
    return np.asarray(n * np.maximum(squares - 1, 0.0))


class ChiSquareTable(Table):
    def _scaled(self, counts: Array) -> tuple[Array, Array, Array, Array]:
        """The rows, both margins, and each cell's count over the root of its margins' product."""
        rows, columns = self.margins(counts)
        across, down = self.at_both(np.sqrt(_reciprocal(rows)), np.sqrt(_reciprocal(columns)))
        return rows.sum(axis=1), rows, columns, counts * across * down

    def of_counts(self, counts: Array) -> Array:
        n, _, _, scaled = self._scaled(counts)
        return np.where(n > 0, _chi_square(n, np.square(scaled).sum(axis=1)), np.nan)

    def _without_one(self, counts: Array) -> Array:
        """A row's loss rescales the terms of its row and of its column of the table."""
        rows, columns = self.at_both(*self.margins(counts))
        terms = counts * counts * _reciprocal(rows * columns)
        across, down = (side - terms for side in self.at_both(*self.margins(terms)))
        squares = terms.sum(axis=1, keepdims=True) - terms
        squares += across * _reciprocal(rows - 1) + down * _reciprocal(columns - 1)
        squares += (counts - 1) ** 2 * _reciprocal((rows - 1) * (columns - 1))
        return _chi_square(counts.sum(axis=1, keepdims=True) - 1, squares)

    def null_df(self) -> Array:
        margins = self.margins(self.counts(np.ones((1, self.units.max() + 1))))
        return np.prod([np.count_nonzero(margin, axis=1) - 1.0 for margin in margins], axis=0)

    def departures(self, tiles: Array, weights: Array) -> Array:
        """The sum of squared differences between two tables' Pearson residuals.

        A residual is √n (scaled count - √(row total * column total) / n), and the second part is
        summed over the empty cells too, by the margins.
        """
        own = np.tile(self.counts(weights)[..., None], (len(tiles), 1, lanes_of(tiles)))
        tables = self._scaled(self.counts(tiles)), self._scaled(own)
        (n, rows, columns, scaled), (m, own_rows, own_columns, own_scaled) = tables

        def expected(rows: Array, columns: Array, n: Array) -> Array:
            return np.multiply(*self.at_both(np.sqrt(rows), np.sqrt(columns))) / n[:, None]

        cross = scaled * (own_scaled - expected(own_rows, own_columns, m))
        cross = (cross - own_scaled * expected(rows, columns, n)).sum(axis=1)
        overlap = np.sqrt(rows * own_rows).sum(axis=1) * np.sqrt(columns * own_columns).sum(axis=1)
        lengths = sum(_chi_square(t[0], np.square(t[3]).sum(axis=1)) for t in tables)
        squares = lengths - 2 * np.sqrt(n * m) * (cross + overlap / (n * m))
        return self._by_outcome(np.maximum(squares, 0.0), tiles)

    def trials(self, weights: Array) -> Array | float:
        return np.asarray(self.counts(weights).sum(axis=1) / 4)


@dataclass(frozen=True, kw_only=True, repr=False)
class ChiSquare(Tabulated):
    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        (rows, first), (columns, second) = (coded_by_outcome(in_rows(s)) for s in samples)
        return ChiSquareTable(first, second, units[0], (rows.shape[1], columns.shape[1]))

    def range_given(self, samples: Samples) -> tuple[Any, Any]:
        sets = samples.panels[0].sets
        classes = np.min([sets.each(_count_classes, in_rows(s)) for s in samples.arrays], axis=0)
        classes = classes.reshape(samples.shape + samples.batch_shape)
        return 0.0, samples.totals[0] * (classes - 1)

    def under_margins(self, rows: Array, columns: Array, labels: Array, tables: Offsets) -> CellSum:
        finish = functools.partial(_chi_square, tables.sum(rows)[:, None])
        return CellSum(_reciprocal(rows), _reciprocal(columns), finish)


CHI2 = ChiSquare(
    name="chi2",
    labels=(0, 1),
    groups=(1, 1),
    null_value=0,
    alternative="greater",
    range=(0, math.inf),
    smooth=True,
    distance_power=2,
)
