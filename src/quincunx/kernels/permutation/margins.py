"""Sums over the cells of two-way tables whose margins a permutation keeps.

A table is one outcome of one data set, and its classes lie between two of ``tables``. The sum is
that of count² * across[row] * down[column] over all cells or, if ``down`` is empty, that of
count * across[row] over the diagonal. Counts are whole, so equal tables give equal sums.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.weighted_sums import TILE

_MOST_IN_BYTE = 255


@inline
def _chosen(mask: Array, units: Array) -> Vector:
    """How many of the units each lane has chosen."""
    total = simd.splat(0.0, TILE)
    for low in range(0, units.size, _MOST_IN_BYTE):
        count = simd.splat(np.uint8(0), TILE)
        for unit in units[low : low + _MOST_IN_BYTE]:
            count = count + simd.convert(simd.from_bits(mask[np.uint64(unit)], TILE), np.uint8)
        total = total + simd.convert(count, np.float64)
    return total


@kernel
def masked_cells(
    start: int,
    stop: int,
    masks: Array,
    tables: Array,
    runs: Array,
    units: Array,
    is_row: Array,
    across: Array,
    down: Array,
    sums: Array,
) -> None:
    """An item is one table under one tile of (groups, tiles, units) masks.

    There is a group for each class that ``is_row``. A column's ``units`` lie between two ``runs``.
    """
    for item in range(start, stop):
        tile, table = divmod(item, len(sums))
        total, group = simd.splat(0.0, TILE), 0
        for row in range(tables[table], tables[table + 1]):
            if not is_row[row]:
                continue
            mask, part = masks[group, tile], simd.splat(0.0, TILE)
            if down.size:
                for column in range(tables[table], tables[table + 1]):
                    if runs[column + 1] > runs[column]:
                        count = _chosen(mask, units[runs[column] : runs[column + 1]])
                        part = part + count * count * down[column]
            elif across[row] != 0:
                part = _chosen(mask, units[runs[row] : runs[row + 1]])
            total, group = total + part * across[row], group + 1
        simd.store(sums, table * sums.shape[1] + tile * TILE, total)


@kernel
def permuted_cells(
    start: int,
    stop: int,
    orders: Array,
    edges: Array,
    tables: Array,
    runs: Array,
    places: Array,
    columns: Array,
    across: Array,
    down: Array,
    sums: Array,
) -> None:
    """An item is one table under one order of the (outcomes, rows) ``columns``. No table is held.

    A data set's rows lie between two ``edges``, and the ``places`` of a class between two ``runs``.
    """
    counts = np.zeros(down.size)
    for item in range(start, stop):
        table, r = divmod(item, len(orders))
        outcome, own = divmod(table, edges.size - 1)
        order, moved, total = orders[r], columns[outcome, edges[own] :], 0.0
        for row in range(tables[table], tables[table + 1]):
            filled, part = places[runs[row] : runs[row + 1]], 0.0
            if down.size:
                for place in filled:
                    counts[np.uint64(moved[order[np.uint64(place)]])] += 1.0
                for place in filled:  # only a cell's first row finds its count
                    column = np.uint64(moved[order[np.uint64(place)]])
                    part += counts[column] * counts[column] * down[column]
                    counts[column] = 0.0
            else:
                hits = 0
                for place in filled:
                    hits += moved[order[np.uint64(place)]] == row
                part += hits
            total += part * across[row]
        sums[table, r] = total
