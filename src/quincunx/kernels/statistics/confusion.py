"""Sums over the classes of confusion matrices, for tiles of weights."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.lanes import add_to, whole_row
from quincunx.kernels.statistics.weighted_sums import TILE

_LANES = 8


@inline
def _of_class(table: Array, number: int, lane: int) -> tuple[Vector, Vector, Vector]:
    """Its hits, its true rows and its predicted rows."""
    at = 3 * number * TILE + lane
    hits = simd.load(table, at, _LANES)
    missed, wrong = simd.load(table, at + TILE, _LANES), simd.load(table, at + 2 * TILE, _LANES)
    return hits, hits + missed, hits + wrong


@kernel
def confusion_sums(
    start: int,
    stop: int,
    tiles: Array,
    cells: Array,
    units: Array,
    rows: Array,
    columns: Array,
    rate: Array,
    out: Array,
) -> None:
    """For each outcome under each tile, without ever holding more than one tile of its table.

    Row i lies in ``cells[j, i]``, whose classes are in ``rows[j]`` and ``columns[j]``. With h, t
    and p for a class's hits, true rows and predicted rows, the sums are the first few of h, t, tp,
    t², p², t > 0 and p > 0. Unless ``rate`` is empty they are the two of an average of rates, and
    it holds the true rows' part in a rate, the value of 0/0, and whether classes weigh as t.
    """
    classes = max(rows.max(), columns.max()) + 1
    counts, table = np.empty(rows.shape[1] * TILE), np.empty(3 * classes * TILE)
    step = out.shape[1] * out.shape[2]
    for item in range(start, stop):
        index, j = divmod(item, len(cells))
        tile, own = tiles[index], units[j if len(units) > 1 else 0]
        counts[:], table[:] = 0.0, 0.0
        for i in range(cells.shape[1]):
            add_to(tile, counts, cells[j, i] * TILE, whole_row(tile, own[i], 0))
        for cell in range(rows.shape[1]):
            row, column = rows[j, cell], columns[j, cell]
            count = simd.load(counts, cell * TILE, TILE)
            add_to(tile, table, (3 * row + (row != column)) * TILE, count)
            if row != column:
                add_to(tile, table, (3 * column + 2) * TILE, count)
        for lane in range(0, TILE, _LANES):
            at = j * out.shape[2] + index * TILE + lane
            a = b = c = d = e = f = g = simd.splat(0.0, _LANES)
            for number in range(classes):
                hits, true, predicted = _of_class(table, number, lane)
                if rate.size:
                    base = rate[0] * true + (1.0 - rate[0]) * predicted
                    share = true if rate[2] else simd.select(true + predicted > 0.0, 1.0, 0.0)
                    term = share * simd.select(base > 0.0, hits / base, rate[1])
                    is_known = term == term
                    a, b = (
                        a + simd.select(is_known, term, 0.0),
                        b + simd.select(is_known, share, 0.0),
                    )
                    continue
                a, b, c = a + hits, b + true, c + true * predicted
                if len(out) > 3:
                    d, e = d + true * true, e + predicted * predicted
                    f = f + simd.select(true > 0.0, 1.0, 0.0)
                    g = g + simd.select(predicted > 0.0, 1.0, 0.0)
            simd.store(out, at, a)
            simd.store(out, at + step, b)
            if len(out) > 2:
                simd.store(out, at + 2 * step, c)
            if len(out) > 3:
                simd.store(out, at + 3 * step, d)
                simd.store(out, at + 4 * step, e)
                simd.store(out, at + 5 * step, f)
                simd.store(out, at + 6 * step, g)


@inline
def _ratio(top: float, bottom: float, undefined: float) -> float:
    return top / bottom if bottom > 0 else undefined


@kernel
def rival_gaps(start: int, stop: int, gains: Array, sums: Array, undefined: float) -> None:
    """Put in ``gains[0]`` the first rival's ratio minus the second's, which loses those gains.

    ``gains`` is (terms, items, replicates): those of the numerator, and of the denominator if it
    has any. ``sums`` is (4, items): both terms of each rival before them.
    """
    for item in range(start, stop):
        tops, bottoms = gains[0, item], gains[len(gains) - 1, item]
        a, b, c, d = sums[0, item], sums[1, item], sums[2, item], sums[3, item]
        if len(gains) > 1:
            for r in range(tops.size):
                first = _ratio(a + tops[r], b + bottoms[r], undefined)
                tops[r] = first - _ratio(c - tops[r], d - bottoms[r], undefined)
        else:
            for r in range(tops.size):
                tops[r] = _ratio(a + tops[r], b, undefined) - _ratio(c - tops[r], d, undefined)
