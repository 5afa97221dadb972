"""The bootstrap as counts: how often each row is drawn, for a tile of replicates.

Independent Poisson counts, given their total, are exactly multinomial. So each row first gets a
Poisson count with a mean a little under 1, which takes a few vector comparisons, and each
replicate is then topped up to its exact size with uniform draws. A replicate whose total came
out too large is drawn afresh. Either way its law is that of the naive loop.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.bounded import FIELDS, fill_below, lowest_lane, short_fields
from quincunx.kernels.random.streams import WIDE, Stream, load_lanes, next_unit, save_lanes, seed
from quincunx.kernels.statistics.weighted_sums import TILE, accumulate

MOST_ROWS = 16384  # in a segment, so that its counts stay in cache and its totals fit 16 bits
LEAST_POISSON_ROWS = 56
_MOST_DRAWS = 2 * MOST_ROWS
_CELLS = 65536.0
_TABLED = 7
_SIGN = 0x8000  # fields are read as signed numbers, which AVX2 compares in one instruction


@inline
def _past(fields: Vector, last: int) -> Vector:
    return simd.convert(fields > last, np.uint16)


@routine
def _leftover_count(stream: Stream, mean: float, leftover_cells: float) -> int:
    """A count from the part of the Poisson law that whole cells of the table could not hold."""
    remaining = next_unit(stream) * leftover_cells
    count, cells = 0, _CELLS * math.exp(-mean)
    while cells > 1e-30:
        remaining -= cells - simd.floor(cells) if count < _TABLED else cells
        if remaining < 0:
            break
        count += 1
        cells *= mean / count
    return count


@routine
def _poisson_counts(
    stream: Stream, mean: float, counts: Array, totals: Array, cuts: Array, pending: Array
) -> None:
    """A 16-bit field picks a cell of a table in which each count has its whole number of cells."""
    cells, used = _CELLS * math.exp(-mean), 0.0
    for count in range(_TABLED):
        used += simd.floor(cells)
        cuts[count] = used - 1 - _SIGN
        cells *= mean / (count + 1)
    c0, c1, c2, c3, c4, c5, c6 = cuts[0], cuts[1], cuts[2], cuts[3], cuts[4], cuts[5], cuts[6]
    state, total, waiting = load_lanes(stream), simd.splat(np.uint16(0), TILE), np.uint64(0)
    for row in range(counts.shape[0]):
        state, fields = short_fields(state)
        signed = simd.reinterpret(fields, np.int16)
        drawn = _past(signed, c0) + _past(signed, c1) + _past(signed, c2)
        drawn = drawn + _past(signed, c3) + _past(signed, c4)
        if simd.to_bits(signed > c5):  # in one row of forty
            drawn, leftover = drawn + _past(signed, c5), simd.to_bits(signed > c6)
            pending[waiting, 0], pending[waiting, 1] = row, leftover
            waiting += np.uint64(1)
        simd.store(counts, row * TILE, simd.convert(drawn, np.uint8))
        total = total + drawn
    simd.store(totals, 0, total)
    save_lanes(stream, state)
    for index in range(waiting):
        leftover = pending[index, 1]
        while leftover:
            lane, count = lowest_lane(leftover), _leftover_count(stream, mean, _CELLS - used)
            counts[pending[index, 0], lane] = count
            totals[lane] = np.int64(totals[lane]) + count - (_TABLED - 1)
            leftover &= leftover - np.uint64(1)


@routine
def _top_up(stream: Stream, counts: Array, missing: Array, draws: Array) -> None:
    rows, wanted = counts.shape[0], 0
    for lane in range(TILE):
        if missing[lane] < 0:
            for row in range(rows):
                missing[lane] += counts[row, lane]
                counts[row, lane] = 0
        wanted += missing[lane]
    used = filled = 0
    for lane in range(TILE):
        if used + missing[lane] > filled:
            used, filled = 0, wanted if wanted < _MOST_DRAWS else _MOST_DRAWS
            fill_below(stream, rows, draws, filled)
        for i in range(used, used + missing[lane]):
            counts[draws[np.uint64(i)], lane] += 1
        used, wanted = used + missing[lane], wanted - missing[lane]


@routine
def _direct_counts(stream: Stream, counts: Array, draws: Array, drawn: Array) -> None:
    """For few rows, draw them all and compare every draw with every row."""
    size = counts.shape[0] * TILE
    fill_below(stream, counts.shape[0], draws, size)
    for offset in range(0, size, TILE):
        simd.store(drawn, offset, simd.convert(simd.load(draws, offset, TILE), np.uint8))
    for row in range(0, counts.shape[0], 2):
        first = second = simd.splat(np.uint8(0), TILE)
        for offset in range(0, size, TILE):
            picks = simd.load(drawn, offset, TILE)
            first = simd.select(picks == row, first + 1, first)
            second = simd.select(picks == row + 1, second + 1, second)
        simd.store(counts, row * TILE, first)
        if row + 1 < counts.shape[0]:
            simd.store(counts, (row + 1) * TILE, second)


@kernel
def count_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    segments: Array,
    sets: Array,
    shares: Array,
    features: Array,
    sums: Array,
    kept: Array,
) -> None:
    """Add up features over bootstrap resamples, and keep the counts unless ``kept`` is empty.

    An item is a tile of one data set, which has two words of ``keys`` and the segments between its
    edges in ``sets``. Their replicates follow each other in ``sums``.

    A segment is a stratum, as (first row, end row, slot of ``sums``). With ``shares``, it has a row
    of those too: -1, or for a piece of a stratum the row that holds its number of draws.
    """
    stream = np.empty(WIDE, np.uint64)
    scratch, drawn = (
        np.empty((MOST_ROWS, TILE), np.uint8),
        np.empty((LEAST_POISSON_ROWS, TILE), np.uint8),
    )
    draws, pending = np.empty(_MOST_DRAWS + FIELDS, np.uint32), np.empty((MOST_ROWS, 2), np.uint64)
    missing = np.empty(TILE, np.int64)
    totals, cuts = np.empty(TILE, np.uint16), np.empty(_TABLED, np.int16)
    n_tiles = sums.shape[2] // TILE // (sets.size - 1)
    for item in range(start, stop):
        own, tile = item // n_tiles, item % n_tiles
        seed(stream, keys[2 * own :], first_tile + tile)
        for segment in range(sets[own], sets[own + 1]):
            low, high = segments[segment, 0], segments[segment, 1]
            share = segments[segment, 3] if shares.shape[0] else -1
            rows = high - low
            counts = kept[tile, low:high] if kept.shape[0] else scratch[:rows]
            if rows < LEAST_POISSON_ROWS:
                _direct_counts(stream, counts, draws, drawn)
            else:
                # The margin that balances topping up against drawing afresh.
                margin = math.sqrt(math.log(rows / 6.0) * (1 if share < 0 else 2) / rows)
                _poisson_counts(stream, 1.0 - margin, counts, totals, cuts, pending)
                for lane in range(TILE):
                    size = rows if share < 0 else np.int64(shares[tile, share, lane])
                    missing[lane] = size - np.int64(totals[lane])
                _top_up(stream, counts, missing, draws)
            accumulate(counts, features, low, sums[segments[segment, 2]], item * TILE)
