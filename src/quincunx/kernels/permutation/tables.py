"""Permutations of rows that occur many times, as the tables of counts that they make."""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit.compile import kernel
from quincunx.kernels.random.streams import NARROW, seed
from quincunx.kernels.random.variates import binomial, hypergeometric
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def random_tables(
    start: int, stop: int, key: Key, first_tile: int, blocks: Array, margins: Array, cells: Array
) -> None:
    """Fill (tiles, cells, 64) with two-way tables, as shuffling one classification would.

    A row of ``blocks`` is a table: where its row totals start in ``margins``, where its column
    totals start and end, its first cell, and the step from one of its rows to the next. Each row
    is a draw without replacement from what the columns have left (Patefield 1981).
    """
    stream, left = np.empty(NARROW, np.uint64), np.empty(margins.size, np.int64)
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        for block in range(blocks.shape[0]):
            rows, columns, end = blocks[block, 0], blocks[block, 1], blocks[block, 2]
            for lane in range(TILE):
                total = 0
                for column in range(columns, end):
                    left[column] = margins[column]
                    total += margins[column]
                for row in range(rows, columns):
                    cell = blocks[block, 3] + (row - rows) * blocks[block, 4] - columns
                    others, draws = total, margins[row]
                    for column in range(columns, end):
                        count = draws if others == left[column] else left[column]
                        if draws < others and left[column] < others:
                            count = 0
                            if draws and left[column]:
                                count = hypergeometric(stream, others, left[column], draws)
                        cells[tile, cell + column, lane] = count
                        others, draws = others - left[column], draws - count
                        left[column] -= count
                    total -= margins[row]


@kernel
def random_splits(
    start: int, stop: int, key: Key, first_tile: int, counts: Array, cells: Array
) -> None:
    """Send each copy of each row one of several ways, all as likely.

    ``cells`` is (tiles, ways, rows, 64).
    """
    stream, ways = np.empty(NARROW, np.uint64), cells.shape[1]
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        for row in range(counts.size):
            for lane in range(TILE):
                left = counts[row]
                for way in range(ways - 1):
                    count = binomial(stream, left, 1 / (ways - way))
                    cells[tile, way, row, lane] = count
                    left -= count
                cells[tile, ways - 1, row, lane] = left
