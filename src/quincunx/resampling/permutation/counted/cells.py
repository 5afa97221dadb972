"""The rows that a permutation can make, and the law of how often each then occurs.

Equal rows are interchangeable, so an arrangement matters only through its table of counts.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.data.samples import Panel, end_to_end, owners_in
from quincunx.kernels.permutation.listing import list_tables
from quincunx.kernels.permutation.tables import random_splits, random_tables
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.design import log_factorials
from quincunx.resampling.repeats import distinct_rows, first_of_each
from quincunx.runner import spread

_COST_OF_DRAW = 100.0  # nanoseconds
_NO_TILES, _NO_CHANCES = np.empty((0, 0, 0)), np.empty((0, 0))


class Cells:
    """The tables of one design. It answers the questions that are asked of a `Design`.

    Attributes
    ----------
    panels : a row for each cell, as the statistic is to see them.
    observed, expected : each cell's count in the data, and its mean over the arrangements.
    """

    panels: tuple[Panel, ...]
    observed: Array
    expected: Array

    @property
    def n_samples(self) -> int:
        return sum(len(panel.samples) for panel in self.panels)

    @property
    def n_sets(self) -> int:
        return self.panels[0].sets.count

    @property
    def sizes(self) -> Array:
        """The cells of each data set."""
        return len(self.panels) * self.panels[0].sets.sizes

    @property
    def cost(self) -> float:
        return _COST_OF_DRAW * self.observed.size

    def tiles(self, arrangements: Any, first_tile: int, n_tiles: int) -> Array:
        """Tables of counts, as (tiles, cells, 64)."""
        raise NotImplementedError


class Tables(Cells):
    """Two-way tables, of which each data set has one or more.

    Attributes
    ----------
    sets : the tables of each data set.
    balanced, stratified : for each data set, as for a `Design`.
    margins, steps : as `list_tables` takes them.
    """

    sets: Offsets
    balanced: Array
    stratified: Array
    is_split = False

    @property
    def is_balanced(self) -> bool:
        return bool(self.balanced.all())

    @property
    def is_stratified(self) -> bool:
        return bool(self.stratified.all())

    def _lay_out(
        self, sets: Offsets, heights: Array, widths: Array, firsts: Array, step: Any
    ) -> None:
        """Each table has its shape, its first cell, and the step between its rows."""
        self.sets = sets
        self.cells = cells = Offsets.of_sizes(heights * widths)
        spans, table, step = Offsets.of_sizes(heights + widths), cells.owners(), step + 0 * widths
        self.blocks = np.array(
            [spans.starts, spans.starts + heights, spans.edges[1:], firsts, step]
        ).T.copy()
        row, column = np.divmod(np.arange(table.size) - cells.starts[table], widths[table])
        rows, columns, end, first, step = self.blocks[table].T
        places = first + step * row + column, rows + row, columns + column, end
        self.steps, counts = np.array(places).T.copy(), self.observed[places[0]]
        margins = np.bincount(np.concatenate(places[1:3]), np.tile(counts, 2))
        self.margins, self.totals = margins.astype(np.int64), cells.sum(counts)
        self.expected = np.empty(self.observed.size)
        self.expected[places[0]] = margins[places[1]] / self.totals[table] * margins[places[2]]

    def log_arrangements(self) -> Array:
        """For each data set."""
        raise NotImplementedError

    def arrangements(self) -> int:
        """Those of a lone data set, however many."""
        raise NotImplementedError

    def tiles(self, arrangements: Key, first_tile: int, n_tiles: int) -> Array:
        """Random ones, from a key for each data set."""
        cells, count = np.empty((n_tiles, self.observed.size, TILE)), self.n_sets
        layout = self.sets.edges, self.blocks, self.margins
        arguments = arrangements.reshape(-1, 2), first_tile, *layout, cells
        kernel = random_splits if self.is_split else random_tables
        spread(kernel, count * n_tiles, *arguments, cost=TILE * self.cost / count)
        return cells

    def _list(self, counts: Array, tiles: Array, chances: Array) -> None:
        layout = self.cells.edges[self.sets.edges], self.steps, self.margins, self.is_split
        cost = 20.0 * self.sizes.mean() * np.minimum(counts, 1000).mean()
        spread(list_tables, self.n_sets, *layout, counts, tiles, chances, cost=cost)

    def count_tables(self, most: Array) -> Array:
        """For each data set, or 0 if they would hold more than the ``most`` counts."""
        counts = most // self.sizes
        self._list(found := counts.copy(), _NO_TILES, _NO_CHANCES)
        return np.where(found > counts, 0, found)

    def listed(self, counts: Array) -> tuple[Array, Array]:
        """Tiles of all the tables, and (sets, tables) chances, which are 0 beyond a set's count."""
        n_tiles = -(-int(counts.max()) // TILE)
        tiles = np.tile(self.observed[:, None], (n_tiles, 1, TILE))
        self._list(counts, tiles, chances := np.zeros((self.n_sets, n_tiles * TILE)))
        return tiles, chances


def _kinds(panel: Panel) -> tuple[Array, Array, Offsets, Offsets]:
    """Distinct rows, stratum by stratum.

    It gives each row's kind, one row of each, the kinds of each stratum and the strata of each set.
    """
    codes, first, _ = distinct_rows(panel)
    owners = panel.sets.edges.searchsorted(first, "right") - 1
    order, edges = sort_by(owners if panel.strata is None else cross(owners, panel.strata[first]))
    sets = Offsets.of_sizes(np.bincount(owners[order[edges[:-1]]]))
    return np.argsort(order)[codes], first[order], Offsets(edges), sets


def pooled(panels: Sequence[Panel]) -> tuple[Panel, Array]:
    """All their rows, set by set, and where each lies there."""
    samples = tuple(np.concatenate(parts, axis=-1) for parts in zip(*(p.samples for p in panels)))
    strata, cluster, counts = map(
        end_to_end, zip(*((p.strata, p.cluster, p.counts) for p in panels))
    )
    pool = Panel(samples, strata, cluster, counts)
    if panels[0].offsets is None:
        return pool, np.arange(pool.size)
    order, edges = sort_by(owners_in(panels))
    return pool.take(order, Offsets(edges)), np.argsort(order)


class _TwoWay(Tables):
    """A table with fixed margins in each stratum. Its rows are groups, unless it is ``ordered``."""

    ordered = False

    @property
    def _rows(self) -> tuple[Array, Offsets]:
        """The totals of the tables' rows, and those of each table."""
        spans = Offsets(np.append(self.blocks[:, :2], self.margins.size))
        rows, tables = spans.take(2 * np.arange(len(self.blocks)))
        return self.margins[rows], tables

    def log_arrangements(self) -> Array:
        rows, tables = self._rows
        within = 0 if self.ordered else tables.sum(log_factorials(rows))
        return self.sets.sum(log_factorials(self.totals) - within)

    def arrangements(self) -> int:
        if self.ordered:
            return math.prod(math.factorial(int(total)) for total in self.totals)
        rows, tables = self._rows
        ends = np.cumsum(rows) - np.repeat(np.cumsum(self.totals) - self.totals, tables.sizes)
        return math.prod(map(math.comb, ends.astype(np.int64).tolist(), rows.tolist()))


class Regrouped(_TwoWay):
    """Rows change groups: a cell for each group and each distinct row of the pool."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        (pool, places), groups = pooled(panels), len(panels)
        kinds, examples, strata, sets = _kinds(pool)
        group, count = np.repeat(np.arange(groups), [p.size for p in panels]), examples.size
        offsets = pool.offsets and Offsets(strata.edges[sets.edges])
        self.panels = (pool.take(examples, offsets),) * groups
        cells = group * count + kinds[places]
        self.observed = np.bincount(cells, pool.occurrences[places], groups * count)
        self._lay_out(sets, np.full(strata.count, groups), strata.sizes, strata.starts, count)
        is_even = np.ptp(self._rows[0].reshape(-1, groups), axis=1) == 0
        self.balanced, self.stratified = in_every_row(is_even, sets), sets.sizes > 1


class RePaired(_TwoWay):
    """Two samples are paired anew: a cell for each distinct value of one with each of the other.

    If the first holds classes (``by_class``), arrangements that differ within one are the same.
    """

    def __init__(self, panel: Panel, by_class: bool) -> None:
        (x, x_rows, rows, sets), (y, y_rows, columns, _) = self._sides(panel)
        cells = Offsets.of_sizes(rows.sizes * columns.sizes)
        stratum, widths = cells.owners(), columns.sizes
        row, column = np.divmod(np.arange(stratum.size) - cells.starts[stratum], widths[stratum])
        picks = x_rows[rows.starts[stratum] + row], y_rows[columns.starts[stratum] + column]
        samples = tuple(sample.take(own, axis=-1) for sample, own in zip(panel.samples, picks))
        self.panels = (Panel(samples, offsets=panel.offsets and Offsets(cells.edges[sets.edges])),)
        own = rows.owners()[x]
        cell = cells.starts[own] + (x - rows.starts[own]) * widths[own] + y - columns.starts[own]
        self.observed = np.bincount(cell, panel.counts, stratum.size)
        self._lay_out(sets, rows.sizes, widths, cells.starts, widths)
        self.ordered, self.stratified = not by_class, sets.sizes > 1
        self.balanced = np.zeros(sets.count, bool)

    @staticmethod
    def _sides(panel: Panel) -> list[tuple[Array, Array, Offsets, Offsets]]:
        return [_kinds(replace(panel, samples=(sample,))) for sample in panel.samples]

    @classmethod
    def count(cls, panel: Panel) -> Array:
        """How many cells each data set would have."""
        (*_, rows, sets), (*_, columns, _) = cls._sides(panel)
        return sets.sum(rows.sizes * columns.sizes)


class Exchanged(Tables):
    """Each copy of a row takes one of several forms, such as (x, y) and (y, x), at random.

    ``forms`` are panels of the same rows, and the first is the data. Each kind of row is a table
    with a column for each form. Rows that are the same in every form have just one, and add to the
    number of arrangements only if ``counts_all``.
    """

    is_split = True

    def __init__(self, forms: Sequence[Panel], counts_all: bool) -> None:
        (pool, places), data, self.ways = pooled(forms), forms[0], len(forms)
        pool, places = replace(pool, strata=None), places.reshape(self.ways, -1)
        codes = distinct_rows(pool).codes[places]
        # Rows that are forms of one another are one kind.
        kinds = compact(codes.min(axis=0))
        examples = first_of_each(kinds)
        kinds = np.argsort(kinds[examples])[kinds]
        way = (codes[:, examples[kinds]] == codes[0]).argmax(axis=0)
        moves = np.ptp(codes[:, examples], axis=0) > 0
        cells = Offsets.of_sizes(np.where(moves, self.ways, 1))
        sets, kind = Offsets(examples.searchsorted(data.sets.edges)), cells.owners()
        rows = places[np.arange(kind.size) - cells.starts[kind], examples[kind]]
        self.panels = (pool.take(rows, data.offsets and Offsets(cells.edges[sets.edges])),)
        self.observed = np.bincount(cells.starts[kinds] + way, data.counts, kind.size)
        self._lay_out(sets, np.ones(cells.count, np.int64), cells.sizes, cells.starts, 0)
        self.expected = (self.totals / cells.sizes)[kind]
        self.rows = np.maximum(sets.sum(self.totals * (moves | counts_all)), 1)
        self.balanced = self.stratified = np.ones(sets.count, bool)

    def log_arrangements(self) -> Array:
        return np.asarray(self.rows * math.log(self.ways))

    def arrangements(self) -> int:
        return int(self.ways ** int(self.rows[0]))
