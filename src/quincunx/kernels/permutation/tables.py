"""Permutations of rows that occur many times, as the tables of counts that they make."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.random.streams import WIDE, seed
from quincunx.kernels.random.table_cells import TABLES, binomial_cells, hypergeometric_cells
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def random_tables(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    sets: Array,
    blocks: Array,
    margins: Array,
    cells: Array,
) -> None:
    """Fill (tiles, cells, 64) with two-way tables, as shuffling one classification would.

    A row of ``blocks`` is a table: where its row totals start in ``margins``, where its column
    totals start and end, its first cell, and the step from one of its rows to the next. Each row
    is a draw without replacement from what the columns have left (Patefield 1981). An item is one
    tile of one data set, whose blocks lie between two ``sets``.
    """
    stream, left = np.empty(WIDE, np.uint64), np.empty((margins.size, TABLES))
    for item in range(start, stop):
        own, tile = divmod(item, len(cells))
        seed(stream, keys[own], first_tile + tile)
        for block in range(sets[own], sets[own + 1]):
            rows, columns, end = blocks[block, 0], blocks[block, 1], blocks[block, 2]
            for lane in range(0, TILE, TABLES):
                total = 0.0
                for column in range(columns, end):
                    size = np.float64(margins[column])
                    simd.store(left, column * TABLES, simd.splat(size, TABLES))
                    total += size
                for row in range(rows, columns):
                    cell = blocks[block, 3] + (row - rows) * blocks[block, 4] - columns
                    others = simd.splat(total, TABLES)
                    draws = simd.splat(np.float64(margins[row]), TABLES)
                    for column in range(columns, end):
                        count = marked = simd.load(left, column * TABLES, TABLES)
                        if row < columns - 1:
                            count = hypergeometric_cells(stream, others, marked, draws)
                        offset = (tile * cells.shape[1] + cell + column) * TILE + lane
                        simd.store(cells, offset, count)
                        simd.store(left, column * TABLES, marked - count)
                        others, draws = others - marked, draws - count
                    total -= margins[row]


@kernel
def random_splits(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    sets: Array,
    blocks: Array,
    margins: Array,
    cells: Array,
) -> None:
    """The same for tables of one row, each of whose copies takes any column, all as likely."""
    stream = np.empty(WIDE, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, len(cells))
        seed(stream, keys[own], first_tile + tile)
        for block in range(sets[own], sets[own + 1]):
            ways, first = blocks[block, 2] - blocks[block, 1], blocks[block, 3]
            for lane in range(0, TILE, TABLES):
                left = simd.splat(np.float64(margins[blocks[block, 0]]), TABLES)
                for way in range(ways):
                    count = binomial_cells(stream, left, 1 / (ways - way))
                    simd.store(cells, (tile * cells.shape[1] + first + way) * TILE + lane, count)
                    left = left - count
