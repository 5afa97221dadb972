"""The cells of two-way tables: their totals under weights, and under permutations."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel
from quincunx.kernels.statistics.lanes import add_to, whole_row
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def cell_totals(
    start: int, stop: int, tiles: Array, units: Array, cells: Array, out: Array
) -> None:
    """Add each row's weights to its cell. ``out`` is (tiles, outcomes) tiles, of cells.

    ``units`` has those of each outcome's rows in turn, or of one outcome's if all are alike.
    """
    lanes = 1 if tiles.ndim == 2 else TILE
    for item in range(start, stop):
        index, j = divmod(item, len(cells))
        tile, totals = tiles[index], out[item]
        first = j * cells.shape[1] if units.size > cells.shape[1] else 0
        for i in range(cells.shape[1]):
            add_to(tile, totals, cells[j, i] * lanes, whole_row(tile, units[first + i], 0))


@kernel
def permuted_hits(
    start: int, stop: int, orders: Array, first: Array, second: Array, hits: Array
) -> None:
    """The diagonal of the table of ``first`` against ``second[order]``, for each order."""
    for r in range(start, stop):
        for i in range(first.size):
            hits[r, np.uint64(first[i])] += first[i] == second[orders[r, i]]


@kernel
def permuted_squares(
    start: int,
    stop: int,
    orders: Array,
    places: Array,
    bounds: Array,
    second: Array,
    reciprocals: Array,
    sums: Array,
) -> None:
    """The sum over cells of count² / (row total * column total), without holding the table.

    ``places`` lists the rows by their first class, and ``bounds`` says where each class starts.
    """
    counts = np.zeros(reciprocals.size)
    for r in range(start, stop):
        total = 0.0
        for row in range(bounds.size - 1):
            own, part = places[bounds[row] : bounds[row + 1]], 0.0
            for place in own:
                counts[np.uint64(second[orders[r, np.uint64(place)]])] += 1.0
            for place in own:  # only a cell's first row finds its count
                column = np.uint64(second[orders[r, np.uint64(place)]])
                part += counts[column] * counts[column] * reciprocals[column]
                counts[column] = 0.0
            total += part / own.size
        sums[r] = total
