"""The rows that a permutation can make, and the law of how often each then occurs.

Equal rows are interchangeable, so an arrangement matters only through its table of counts.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.labels import compact, sort_by
from quincunx.data.samples import Panel
from quincunx.kernels.permutation.tables import random_splits, random_tables
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.counted.listing import Listing
from quincunx.resampling.permutation.design import log_factorials
from quincunx.resampling.repeats import distinct_rows, first_of_each
from quincunx.runner import spread

_COST_OF_DRAW = 100.0  # nanoseconds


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
    is_balanced = False
    is_stratified = False

    @property
    def n_samples(self) -> int:
        return sum(len(panel.samples) for panel in self.panels)

    @property
    def cost(self) -> float:
        return _COST_OF_DRAW * self.observed.size

    def log_arrangements(self) -> float:
        raise NotImplementedError

    def arrangements(self) -> int:
        raise NotImplementedError

    def tiles(self, key: Key, first_tile: int, n_tiles: int) -> Array:
        """Random tables, as (tiles, cells, 64)."""
        raise NotImplementedError

    def list_all(self, listing: Listing) -> None:
        raise NotImplementedError


def _kinds(panel: Panel) -> tuple[Array, Array, Array]:
    """Distinct rows, stratum by stratum: each row's kind, one row of each, where strata start."""
    codes, first, _ = distinct_rows(panel)
    strata = (
        np.zeros(first.size, np.int64) if panel.strata is None else compact(panel.strata[first])
    )
    order, edges = sort_by(strata)
    kind_of_code = np.empty(first.size, np.int64)
    kind_of_code[codes[first[order]]] = np.arange(first.size)
    return kind_of_code[codes], first[order], edges


def pooled(panels: Sequence[Panel]) -> Panel:
    def joined(name: str) -> Any:
        parts = [getattr(panel, name) for panel in panels]
        return None if parts[0] is None else np.concatenate(parts)

    samples = tuple(np.concatenate(parts, axis=-1) for parts in zip(*(p.samples for p in panels)))
    return Panel(samples, joined("strata"), joined("cluster"), joined("counts"))


class _TwoWay(Cells):
    """A two-way table with fixed margins in each stratum. See `random_tables` for the layout."""

    def _set_tables(self, tables: Sequence[tuple[Array, Array, int, int]]) -> None:
        """Each is (row totals, column totals, first cell, step between rows)."""
        self.tables, self.is_stratified = tables, len(tables) > 1
        self.margins = np.concatenate([m for table in tables for m in table[:2]]).astype(np.int64)
        self.expected, blocks, start = np.zeros(self.observed.size), [], 0
        for rows, columns, first, step in tables:
            blocks.append((start, start + rows.size, start + rows.size + columns.size, first, step))
            start += rows.size + columns.size
            cells = first + step * np.arange(rows.size)[:, None] + np.arange(columns.size)
            self.expected[cells] = np.outer(rows / rows.sum(), columns)
        self.blocks = np.array(blocks)

    def groups(self) -> list[Array]:
        """For each stratum, the sizes of the sets of places whose order makes no difference."""
        return [table[0].astype(np.int64) for table in self.tables]

    def log_arrangements(self) -> float:
        totals = np.array([table[0].sum() for table in self.tables])
        return log_factorials(totals) - log_factorials(np.concatenate([[], *self.groups()]))

    def arrangements(self) -> int:
        return math.prod(
            math.comb(end, size)
            for sizes in self.groups()
            for end, size in zip(sizes.cumsum().tolist(), sizes.tolist())
        )

    def tiles(self, key: Key, first_tile: int, n_tiles: int) -> Array:
        cells = np.empty((n_tiles, self.observed.size, TILE))
        arguments = (key, first_tile, self.blocks, self.margins, cells)
        spread(random_tables, n_tiles, *arguments, cost=TILE * self.cost)
        return cells

    def list_all(self, listing: Listing) -> None:
        for rows, columns, first, step in self.tables:
            for row, column in np.ndindex(rows.size, columns.size):
                start = first + row * step
                above = first + step * np.arange(row)[:, None] + np.arange(column, columns.size)
                left = columns[column:] - listing.tables[:, above].sum(axis=1)
                draws = rows[row] - listing.tables[:, start : start + column].sum(axis=1)
                listing.hypergeometric(start + column, left.sum(axis=1), left[:, 0], draws)


class Regrouped(_TwoWay):
    """Rows change groups: a cell for each group and each distinct row of the pool."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        pool = pooled(panels)
        kinds, examples, edges = _kinds(pool)
        group = np.repeat(np.arange(len(panels)), [panel.size for panel in panels])
        count = examples.size
        self.panels = (pool.take(examples),) * len(panels)
        self.observed = np.bincount(group * count + kinds, pool.counts, len(panels) * count)
        parts = np.split(self.observed.reshape(-1, count), edges[1:-1], axis=1)
        self._set_tables([(p.sum(axis=1), p.sum(axis=0), at, count) for p, at in zip(parts, edges)])
        self.is_balanced = not np.ptp(self.groups(), axis=1).any()


class Repaired(_TwoWay):
    """Two samples are paired anew: a cell for each distinct value of one with each of the other.

    If the first holds classes (``by_class``), arrangements that differ within one are the same.
    """

    def __init__(self, panel: Panel, by_class: bool) -> None:
        self.by_class = by_class
        (x, x_rows, x_edges), (y, y_rows, y_edges) = self._sides(panel)
        widths, heights = np.diff(y_edges), np.diff(x_edges)
        starts = np.concatenate([[0], np.cumsum(widths * heights)])
        stratum = np.repeat(np.arange(widths.size), widths * heights)
        row, column = np.divmod(np.arange(starts[-1]) - starts[stratum], widths[stratum])
        picks = x_rows[x_edges[stratum] + row], y_rows[y_edges[stratum] + column]
        self.panels = (Panel(tuple(s.take(p, axis=-1) for s, p in zip(panel.samples, picks))),)
        own = np.searchsorted(x_edges, x, "right") - 1
        cell = starts[own] + (x - x_edges[own]) * widths[own] + y - y_edges[own]
        self.observed = np.bincount(cell, panel.counts, starts[-1])
        parts = [p.reshape(-1, n) for p, n in zip(np.split(self.observed, starts[1:-1]), widths)]
        self._set_tables(
            [(p.sum(axis=1), p.sum(axis=0), at, p.shape[1]) for p, at in zip(parts, starts)]
        )

    @staticmethod
    def _sides(panel: Panel) -> list[tuple[Array, Array, Array]]:
        return [_kinds(replace(panel, samples=(sample,))) for sample in panel.samples]

    @classmethod
    def count(cls, panel: Panel) -> float:
        """How many cells there would be."""
        heights, widths = (np.diff(edges) for *_, edges in cls._sides(panel))
        return float(heights @ widths)

    def groups(self) -> list[Array]:
        return super().groups() if self.by_class else []

    def arrangements(self) -> int:
        if self.by_class:
            return super().arrangements()
        return math.prod(math.factorial(int(table[0].sum())) for table in self.tables)


class Exchanged(Cells):
    """Each copy of a row takes one of several forms, such as (x, y) and (y, x), at random.

    ``forms`` are panels of the same rows, and the first is the data. Rows that are the same in
    every form add to the number of arrangements only if ``counts_all``.
    """

    is_balanced = is_stratified = True

    def __init__(self, forms: Sequence[Panel], counts_all: bool) -> None:
        pool = replace(pooled(forms), strata=None)
        self.ways = len(forms)
        codes = distinct_rows(pool).codes.reshape(self.ways, -1)
        # Rows that are forms of one another are one kind.
        kinds = compact(codes.min(axis=0))
        examples = first_of_each(kinds)
        kinds = np.argsort(kinds[examples])[kinds]
        way = (codes[:, examples[kinds]] == codes[0]).argmax(axis=0)
        count = examples.size
        self.panels = (
            pool.take((examples + forms[0].size * np.arange(self.ways)[:, None]).ravel()),
        )
        self.observed = np.bincount(way * count + kinds, forms[0].counts, self.ways * count)
        totals = self.observed.reshape(-1, count).sum(axis=0)
        self.moving = (totals * (np.ptp(codes[:, examples], axis=0) > 0)).astype(np.int64)
        self.rows = forms[0].total if counts_all else max(1, int(self.moving.sum()))
        self.still = np.pad(totals - self.moving, (0, self.observed.size - count))
        self.expected = self.still + np.tile(self.moving / self.ways, self.ways)

    def log_arrangements(self) -> float:
        return self.rows * math.log(self.ways)

    def arrangements(self) -> int:
        return int(self.ways**self.rows)

    def tiles(self, key: Key, first_tile: int, n_tiles: int) -> Array:
        cells = np.empty((n_tiles, self.ways, self.moving.size, TILE))
        spread(random_splits, n_tiles, key, first_tile, self.moving, cells, cost=TILE * self.cost)
        return cells.reshape(n_tiles, -1, TILE) + self.still[:, None]

    def list_all(self, listing: Listing) -> None:
        count = self.moving.size
        for row, way in np.ndindex(count, self.ways):
            left = self.moving[row] - listing.tables[:, row : way * count : count].sum(axis=1)
            listing.binomial(way * count + row, left, self.ways - way)
        listing.tables += self.still
