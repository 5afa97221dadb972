"""Two classes of rows compared by one walk down their sorted values, under weights.

An item is one outcome under one tile. ``values``, ``units`` and ``first`` are (outcomes, rows) in
sorted order: the value, the row of the tile that weights it, and whether it is of the first class.
``out`` is (sums, outcomes, replicates). Whole weights keep every sum whole, and so exact.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.lanes import put, whole_row
from quincunx.kernels.statistics.weighted_sums import TILE

_TINY = 1e-300  # keeps 0/0 from a lane that has drawn no row yet


@routine
def end_of_tie(values: Array, begin: int) -> int:
    end = begin + 1
    while end < values.size and values[end] == values[begin]:
        end += 1
    return end


@inline
def _by_class(
    tile: Array, units: Array, first: Array, begin: int, end: int, zero: Vector
) -> tuple[Vector, Vector]:
    firsts = seconds = zero
    for i in range(begin, end):
        if first[i]:
            firsts = firsts + whole_row(tile, units[i], 0)
        else:
            seconds = seconds + whole_row(tile, units[i], 0)
    return firsts, seconds


@kernel
def pair_wins(
    start: int, stop: int, tiles: Array, values: Array, units: Array, first: Array, out: Array
) -> None:
    """The pairs in which the first class is the higher (ties count half), and each class's size."""
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile, begin = tiles[index], np.int64(0)
        wins = firsts = below = zero = whole_row(tile, 0, 0) * 0.0
        while begin < values.shape[1]:
            end = end_of_tie(values[j], begin)
            if end > begin + 1:
                tied, others = _by_class(tile, units[j], first[j], begin, end, zero)
                wins = wins + tied * (below + others * 0.5)
                firsts, below = firsts + tied, below + others
            elif first[j, begin]:
                weight = whole_row(tile, units[j, begin], 0)
                wins, firsts = wins + weight * below, firsts + weight
            else:
                below = below + whole_row(tile, units[j, begin], 0)
            begin = end
        at = j * out.shape[2] + index * TILE
        put(tile, out, at, wins)
        put(tile, out, out[0].size + at, firsts)
        put(tile, out, 2 * out[0].size + at, below)


@kernel
def precision_sums(
    start: int, stop: int, tiles: Array, values: Array, units: Array, first: Array, out: Array
) -> None:
    """Over the first class, the sum of its share of the rows so far; and that class's size."""
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile, begin = tiles[index], np.int64(0)
        total = firsts = zero = whole_row(tile, 0, 0) * 0.0
        seconds = zero + _TINY
        while begin < values.shape[1]:
            end = end_of_tie(values[j], begin)
            if end > begin + 1:
                tied, others = _by_class(tile, units[j], first[j], begin, end, zero)
                firsts, seconds = firsts + tied, seconds + others
                total = total + tied * (firsts / (firsts + seconds))
            elif first[j, begin]:
                weight = whole_row(tile, units[j, begin], 0)
                firsts = firsts + weight
                total = total + weight * (firsts / (firsts + seconds))
            else:
                seconds = seconds + whole_row(tile, units[j, begin], 0)
            begin = end
        at = j * out.shape[2] + index * TILE
        put(tile, out, at, total)
        put(tile, out, out[0].size + at, firsts)


@kernel
def widest_gaps(
    start: int,
    stop: int,
    tiles: Array,
    values: Array,
    units: Array,
    first: Array,
    expected: Array,
    out: Array,
) -> None:
    """The widest gap between the classes' distribution functions.

    Unless ``expected`` is empty, the gap after each row is measured from its value there.
    """
    n = values.shape[1]
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile = tiles[index]
        gap = widest = zero = whole_row(tile, 0, 0) * 0.0
        firsts, seconds = _by_class(tile, units[j], first[j], np.int64(0), n, zero)
        pairs = firsts * seconds  # the gap is counted in these
        for i in range(n):
            if first[j, i]:
                gap = gap + whole_row(tile, units[j, i], 0) * seconds
            else:
                gap = gap - whole_row(tile, units[j, i], 0) * firsts
            if i + 1 < n and values[j, i + 1] != values[j, i]:
                if expected.size:
                    size = simd.absolute(gap - pairs * expected[j, i])
                    widest = simd.select(size > widest, size, widest)
                else:
                    size = simd.absolute(gap)
                    widest = simd.select(size > widest, size, widest)
        put(tile, out, j * out.shape[2] + index * TILE, widest / pairs)
