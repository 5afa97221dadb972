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
from quincunx.kernels.statistics.lanes import FEW, part_of_row, put, sum_at, whole_row
from quincunx.kernels.statistics.weighted_sums import TILE

_HALF = TILE // 2  # lanes, so that three vectors stay in registers
_SHORTEST_BLOCK, _BLOCK = 8, 128  # rows; the counts of a block add up to under 2¹⁶
_MOST_IN_BLOCK = 511  # drawn rows, whose two classes make under 2¹⁶ pairs
_TINY = 1e-300  # keeps 0/0 from a lane that has drawn no row yet


@inline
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


@inline
def _floats(counts: Vector) -> Vector:
    return simd.convert(counts, np.float64)


@inline
def _counts(tile: Array, unit: int) -> Vector:
    return simd.convert(simd.load(tile, unit * TILE, TILE), np.uint16)


@inline
def _end_of_block(tile: Array, values: Array, begin: int) -> int:
    """The end of a block of untied rows whose weights are bytes, or ``begin`` if none starts there.

    A block is added up in 16 bits, with no branch on the class, which could not be predicted.
    """
    end, last = begin, min(begin + _BLOCK, values.size - 1) if tile.itemsize == 1 else begin
    while end < last and values[np.uint64(end)] != values[np.uint64(end + 1)]:
        end += 1
    return end if end - begin >= _SHORTEST_BLOCK else begin


@routine
def _block_wins(tile: Array, units: Array, first: Array, sums: Array) -> bool:
    """Put a block's wins and class sizes in ``sums``, and say whether they fitted."""
    wins = firsts = below = simd.splat(np.uint16(0), TILE)
    for i in range(units.size):
        counts = _counts(tile, units[i])
        own = counts & -np.int64(first[i])
        wins, firsts, below = wins + own * below, firsts + own, below + (counts - own)
    simd.store(sums, 0, _floats(wins))
    simd.store(sums, TILE, _floats(firsts))
    simd.store(sums, 2 * TILE, _floats(below))
    return not simd.to_bits(firsts + below > _MOST_IN_BLOCK)


@routine
def _block_precisions(
    tile: Array, units: Array, first: Array, sums: Array, found: Array, ranks: Array
) -> None:
    """Carry ``sums`` (of precisions, of the first class and of the second) past a block."""
    rows, count = simd.splat(np.uint16(0), TILE), 0
    for i in range(units.size):  # a row of the second class is overwritten by the next
        rows, found[np.uint64(count)] = rows + _counts(tile, units[i]), units[i]
        simd.store(ranks, count * TILE, rows)
        count += first[i]
    simd.store(ranks, count * TILE, rows)
    for lane in range(0, TILE, FEW):
        total, firsts = simd.load(sums, lane, FEW), simd.load(sums, TILE + lane, FEW)
        before = firsts + simd.load(sums, 2 * TILE + lane, FEW)
        for i in range(count):
            weight = part_of_row(tile, found[i], lane)
            firsts, rank = firsts + weight, _floats(simd.load(ranks, i * TILE + lane, FEW))
            total = total + weight * (firsts / (before + rank))
        after = before + _floats(simd.load(ranks, count * TILE + lane, FEW))
        simd.store(sums, lane, total)
        simd.store(sums, TILE + lane, firsts)
        simd.store(sums, 2 * TILE + lane, after - firsts + _TINY)


@kernel
def pair_wins(
    start: int, stop: int, tiles: Array, values: Array, units: Array, first: Array, out: Array
) -> None:
    """The pairs in which the first class is the higher (ties count half), and each class's size."""
    sums = np.empty(3 * TILE)
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile, begin = tiles[index], np.int64(0)
        wins = firsts = below = zero = whole_row(tile, 0, 0) * 0.0
        row = values[j]
        while begin < row.size:
            if tiles.ndim == 3:
                end = _end_of_block(tile, row, begin)
                own, is_first = units[j, begin:end], first[j, begin:end]
                if end > begin and _block_wins(tile, own, is_first, sums):
                    added = sum_at(tile, sums, 1)
                    wins = wins + sum_at(tile, sums, 0) + added * below
                    firsts, below, begin = firsts + added, below + sum_at(tile, sums, 2), end
                    continue
            end = end_of_tie(row, begin)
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
    sums, found = np.empty(3 * TILE), np.empty(_BLOCK, np.int64)
    ranks = np.empty((_BLOCK + 1) * TILE, np.uint16)
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile, begin = tiles[index], np.int64(0)
        total = firsts = zero = whole_row(tile, 0, 0) * 0.0
        row, seconds = values[j], zero + _TINY
        while begin < row.size:
            if tiles.ndim == 3:
                end = _end_of_block(tile, row, begin)
                if end > begin:
                    for slot, value in enumerate((total, firsts, seconds)):
                        simd.store(sums, slot * TILE, value)
                    own, is_first = units[j, begin:end], first[j, begin:end]
                    _block_precisions(tile, own, is_first, sums, found, ranks)
                    total, firsts = sum_at(tile, sums, 0), sum_at(tile, sums, 1)
                    seconds, begin = sum_at(tile, sums, 2), end
                    continue
            end = end_of_tie(row, begin)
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


@kernel
def permuted_gaps(
    start: int,
    stop: int,
    masks: Array,
    edges: Array,
    units: Array,
    ends_tie: Array,
    firsts: Array,
    out: Array,
) -> None:
    """`widest_gaps` in pairs of rows, where each lane of (tiles, units) masks picks ``firsts``.

    The pairs must number under 2³¹. ``out`` is (outcomes * data sets, replicates), and a set's rows
    lie between two ``edges``.
    """
    for item in range(start, stop):
        index, column = divmod(item, len(out))
        j, own = divmod(column, firsts.size)
        order, ends = units[j, edges[own] : edges[own + 1]], ends_tie[j, edges[own] :]
        rise, fall = simd.splat(np.int32(order.size - firsts[own]), _HALF), np.int32(-firsts[own])
        for lane in range(0, TILE, _HALF):
            gap = highest = lowest = simd.splat(np.int32(0), _HALF)
            for i in range(order.size):
                bits = masks[index, np.uint64(order[i])] >> np.uint64(lane)
                gap = gap + simd.select(simd.from_bits(bits, _HALF), rise, fall)
                if ends[i]:
                    highest = simd.select(gap > highest, gap, highest)
                    lowest = simd.select(gap < lowest, gap, lowest)
            widest = simd.select(highest > -lowest, highest, -lowest)
            simd.store(out, column * out.shape[1] + index * TILE + lane, _floats(widest))
