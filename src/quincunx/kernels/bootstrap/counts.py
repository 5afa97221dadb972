"""The bootstrap as counts: how often each row is drawn, for a tile of replicates.

Independent Poisson counts, given their total, are exactly multinomial. So each row first gets a
Poisson count with a mean a little under 1, and each replicate is then brought to its exact size:
topped up with uniform draws, or rid of some of its draws, each as likely as another. Either way its
law is that of the naive loop.

A count takes one random byte. Each count has its whole number of the 256 cells, and the few cells
left over stand for what remains of the law. A second byte treats that remainder likewise, and what
then remains is inverted.
"""

import functools
import math

import numpy as np
from numba import types

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline, kernel
from quincunx.jit.pointers import keep_small, pointer, pointer_routine
from quincunx.jit.prefetch import prefetch
from quincunx.jit.user_curves import call_handle, compiled_handle
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.bounded import fill_below, lowest_lane
from quincunx.kernels.random.bulk import begin_bytes, fill_bytes, next_bytes
from quincunx.kernels.random.streams import WIDE, Stream, next_unit, save_lanes, seed
from quincunx.kernels.statistics.weighted_sums import TILE, accumulate_odd, accumulate_pairs

MOST_ROWS = 16384  # in a segment, so that its counts stay in cache and its totals fit 16 bits
LEAST_POISSON_ROWS = 56
_MARGIN = 1.5  # in standard deviations of the total; it balances topping up against removing
_CELLS = 256.0
_FIRST_COUNTS, _SECOND_COUNTS = 5, 8  # that have cells of the first byte, and of the second
_COUNTS = 24  # the chance of more is below 1e-24
_RUN = 48  # rows whose totals fit a byte
_DRAWS = 512
_NIBBLE = 15  # the most that four bits hold
_SHORTS = TILE // 2  # the 16-bit fields of a vector
_ROOMY = has_avx512()
_BLOCK = 8 * _RUN  # rows that stay in the nearest cache until their leftover cells are settled


@pointer_routine
def _take_cells(cells: Array, counts: int) -> np.uint64:
    """Where the whole cells of the first counts end, in the bytes of a word.

    ``cells`` is left with what remains of the law, as shares of 256 again.
    """
    keep_small()
    used, ends = 0.0, np.uint64(0)
    for count in range(counts):
        whole = simd.floor(cells[count])
        cells[count] -= whole
        used += whole
        ends |= np.uint64(used) << np.uint64(8 * count)
    for count in range(_COUNTS):
        cells[count] *= _CELLS / (_CELLS - used)
    return ends


@inline
def _before(fields: Vector, end: np.uint64) -> Vector:
    """Which of 64 bytes pick a cell before the one in the lowest byte of ``end``."""
    # They are read as signed numbers, which AVX2 compares in one instruction.
    return simd.reinterpret(fields, np.int8) < np.int8(np.int64(end) ^ 128)


@inline
def _ends_passed(fields: Vector, ends: np.uint64) -> Vector:
    """How many of the first four ends each byte has passed."""
    if _ROOMY:  # a mask picks in one instruction, and takes two to be added
        passed = simd.select(_before(fields, ends >> np.uint64(24)), np.uint8(3), np.uint8(4))
        passed = simd.select(_before(fields, ends >> np.uint64(16)), np.uint8(2), passed)
        passed = simd.select(_before(fields, ends >> np.uint64(8)), np.uint8(1), passed)
        return simd.select(_before(fields, ends), np.uint8(0), passed)
    passed = simd.splat(np.uint8(4), TILE) - simd.convert(_before(fields, ends), np.uint8)
    passed = passed - simd.convert(_before(fields, ends >> np.uint64(8)), np.uint8)
    passed = passed - simd.convert(_before(fields, ends >> np.uint64(16)), np.uint8)
    return passed - simd.convert(_before(fields, ends >> np.uint64(24)), np.uint8)


@pointer_routine
def _first_bytes(
    stream: Stream, ends: np.uint64, rows: int, counts: Array, totals: Array, pending: Array
) -> int:
    """Returns how many rows have leftover cells, and lists their offsets and lanes."""
    keep_small()
    state = begin_bytes(stream, counts, rows * TILE)
    total, waiting = simd.load(totals, 0, TILE), 0
    for low in range(0, rows, _RUN):
        part = simd.splat(np.uint8(0), TILE)
        for offset in range(low * TILE, min(low + _RUN, rows) * TILE, TILE):
            state, fields = next_bytes(state, counts, offset)
            drawn = _ends_passed(fields, ends)
            simd.store(counts, offset, drawn)
            leftover = ~simd.to_bits(_before(fields, ends >> np.uint64(32)))
            pending[waiting], pending[waiting + 1] = offset, leftover
            part, waiting = part + drawn, waiting + 2 * (leftover != 0)
        total = total + simd.convert(part, np.uint16)
    simd.store(totals, 0, total)
    save_lanes(stream, state)
    return waiting // 2


@pointer_routine
def _second_bytes(stream: Stream, ends: np.uint64, cells: Array, count: int, drawn: Array) -> int:
    """Draw from what the first byte left of the law. Returns a bound on those counts."""
    keep_small()
    fill_bytes(stream, drawn, count)
    most = _SECOND_COUNTS - 1
    for offset in range(0, count, TILE):
        fields = simd.load(drawn, offset, TILE)
        passed = _ends_passed(fields, ends) + _ends_passed(fields, ends >> np.uint64(32))
        simd.store(drawn, offset, passed)
        leftover = simd.to_bits(passed == _SECOND_COUNTS)
        while leftover:
            remaining, value = next_unit(stream) * _CELLS - cells[0], 0
            while remaining >= 0 and value < _COUNTS - 1:
                value += 1
                remaining -= cells[value]
            drawn[offset + lowest_lane(leftover)] = value
            most = max(most, value)
            leftover &= leftover - np.uint64(1)
    return most


@pointer_routine
def _settle(rows: int, drawn: Array, counts: Array, totals: Array, pending: Array) -> int:
    """Give one lane of each pending row its count. Returns how many rows still have more."""
    keep_small()
    waiting = 0
    for index in range(rows):
        offset, leftover, count = pending[2 * index], pending[2 * index + 1], drawn[index]
        lane = lowest_lane(leftover)
        counts[np.int64(offset) + lane] = count
        totals[lane] = np.int64(totals[lane]) + count - (_FIRST_COUNTS - 1)
        leftover &= leftover - np.uint64(1)
        pending[waiting], pending[waiting + 1] = offset, leftover
        waiting += 2 * (leftover != 0)
    return waiting // 2


@pointer_routine
def _resize(
    stream: Stream, rows: int, counts: Array, sizes: Array, most: int, draws: Array
) -> None:
    """Bring each lane from its total to its size; ``sizes`` has the one and then the other.

    A draw is a row and, in its last bits, a height. A row loses one only if its count is above the
    height, and so in proportion to its count, which ``most`` bounds.
    """
    keep_small()
    used, heights = _DRAWS, 7 if most <= 8 else 15 if most <= 16 else 31
    for lane in range(TILE):
        missing = int(np.int64(sizes[TILE + lane]) - np.int64(sizes[lane]))
        own = pointer(counts, lane)
        while missing:
            if used == _DRAWS:
                fill_below(stream, rows * TILE, draws, np.int64(_DRAWS))
                used = 0
            if missing > 0:
                end = min(used + missing, _DRAWS)
                for i in range(used, end):
                    own[np.int64(draws[i]) & -TILE] += 1
                used, missing = end, missing - (end - used)
            else:
                draw = np.int64(draws[used])
                hit = int(own[draw & -TILE] > draw & heights)
                own[draw & -TILE] -= np.uint8(hit)
                used, missing = used + 1, missing + hit


@inline
def _add_nibbles(counts: Array, row: int, rows: int, tallies: Vector) -> None:
    even, odd = pointer(counts, row * TILE), pointer(counts, (row + 1) * TILE)
    if row < rows:
        simd.store(even, 0, simd.load(even, 0, TILE) + (tallies & _NIBBLE))
    if row + 1 < rows:
        simd.store(odd, 0, simd.load(odd, 0, TILE) + (tallies >> 4))


@pointer_routine
def _direct_counts(stream: Stream, rows: int, counts: Array, drawn: Array, spare: Array) -> None:
    """For few rows, draw them all and compare every draw with every pair of rows.

    A draw takes 16 bits, by Lemire's (2019) rejection, but of all 64 if of any. A pair's two counts
    share a byte, for as many draws as a nibble holds. ``drawn`` has room for four bytes a draw.
    """
    keep_small()
    size, filled, rejected = rows * TILE, np.int64(0), np.uint16(2**16 % rows)
    simd.store(spare, 0, simd.splat(np.uint16(rows), _SHORTS))
    while filled < size:
        end = 4 * size - 2 * filled
        state = begin_bytes(stream, pointer(drawn, 2 * size), end - 2 * size)
        for offset in range(2 * size, end, 2 * TILE):
            state, first = next_bytes(state, drawn, offset)
            state, second = next_bytes(state, drawn, offset + TILE)
            low, high = simd.reinterpret(first, np.uint16), simd.reinterpret(second, np.uint16)
            bound = simd.load(spare, 0, _SHORTS)  # outside the loop, LLVM would widen it to 32 bits
            both = simd.multiply_high(low, bound) | simd.multiply_high(high, bound << 8) & 0xFF00
            places = (both & 0x101) * _NIBBLE + 0x101  # 1 for an even row, and 16 for an odd one
            simd.store(drawn, filled, simd.reinterpret(both & 0xFEFE, np.uint8))
            simd.store(drawn, size + filled, simd.reinterpret(places, np.uint8))
            simd.store(counts, filled, simd.splat(np.uint8(0), TILE))
            low, high = low * bound, high * bound
            filled += TILE * (simd.to_bits(simd.select(low < high, low, high) < rejected) == 0)
        save_lanes(stream, state)
    for row in range(0, rows, 6):
        for start in range(0, size, _NIBBLE * TILE):
            a = b = c = simd.splat(np.uint8(0), TILE)
            for offset in range(start, min(start + _NIBBLE * TILE, size), TILE):
                pairs, units = simd.load(drawn, offset, TILE), simd.load(drawn, size + offset, TILE)
                a = a + simd.select(pairs == row, units, 0)
                b = b + simd.select(pairs == row + 2, units, 0)
                c = c + simd.select(pairs == row + 4, units, 0)
            _add_nibbles(counts, row, rows, a)
            _add_nibbles(counts, row + 2, rows, b)
            _add_nibbles(counts, row + 4, rows, c)


@pointer_routine
def _poisson_counts(
    stream: Stream,
    mean: float,
    rows: int,
    counts: Array,
    totals: Array,
    cells: Array,
    pending: Array,
    drawn: Array,
) -> int:
    """Returns a bound on the counts. The last three arrays are scratch."""
    keep_small()
    cells[0] = _CELLS * math.exp(-mean)
    for count in range(1, _COUNTS):
        cells[count] = cells[count - 1] * (mean / count)
    first = _take_cells(cells, np.int64(_FIRST_COUNTS))
    second = _take_cells(cells, np.int64(_SECOND_COUNTS))
    simd.store(totals, 0, simd.splat(np.uint16(0), TILE))
    most = _FIRST_COUNTS - 1
    for low in range(0, rows, _BLOCK):
        part = pointer(counts, low * TILE)
        waiting = _first_bytes(stream, first, min(_BLOCK, rows - low), part, totals, pending)
        while waiting:
            most = max(most, _second_bytes(stream, second, cells, waiting, drawn))
            waiting = _settle(waiting, drawn, part, totals, pending)
    return most


@kernel
def _add_pairs(counts: Array, features: Array, first: int, sums: Array, column: int) -> None:
    accumulate_pairs(counts, features, first, sums, column)


@functools.lru_cache(maxsize=64)
def pair_adder(n_features: int) -> int:
    """The handle that `count_sums` takes. A mean needs none, and so has less to compile."""
    floats = types.float64[:, ::1]
    kinds = types.uint8[:, ::1], floats, types.intp, floats, types.intp
    return compiled_handle(_add_pairs, *kinds) if n_features > 1 else 0


@kernel
def count_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    segments: Array,
    sets: Array,
    shares: Array,
    add_pairs: int,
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
    keep_small()
    stream, waiting = np.empty(WIDE, np.uint64), np.empty(2 * _BLOCK, np.uint64)
    scratch = np.empty((MOST_ROWS + 4 * LEAST_POISSON_ROWS, TILE), np.uint8)
    law = np.empty(_COUNTS)
    picks, numbers = np.empty(_DRAWS, np.uint32), np.empty(2 * TILE, np.uint16)
    n_tiles = sums.shape[2] // TILE // (sets.size - 1)
    for item in range(start, stop):
        own, tile = item // n_tiles, item % n_tiles
        for lane in range(0, TILE, 8):  # the zeros lie in the cache of the core that wrote them
            prefetch(sums, item * TILE + lane)
        seed(stream, keys[2 * own :], first_tile + tile)
        for segment in range(sets[own], sets[own + 1]):
            low, high = segments[segment, 0], segments[segment, 1]
            share = segments[segment, 3] if shares.shape[0] else -1
            rows = high - low
            table = kept[tile, low:high] if kept.shape[0] else scratch[:rows]
            counts, drawn = pointer(table, 0), pointer(scratch, MOST_ROWS * TILE)
            if rows < LEAST_POISSON_ROWS:
                _direct_counts(stream, rows, counts, drawn, pointer(numbers, 0))
            else:
                mean = 1.0 - _MARGIN * math.sqrt((1 if share < 0 else 2) / rows)
                draws, sizes = pointer(picks, 0), pointer(numbers, 0)
                cells, pending = pointer(law, 0), pointer(waiting, 0)
                most = _poisson_counts(stream, mean, rows, counts, sizes, cells, pending, drawn)
                for lane in range(TILE):
                    sizes[TILE + lane] = rows if share < 0 else shares[tile, share, lane]
                _resize(stream, rows, counts, sizes, most, draws)
            slot = sums[segments[segment, 2]]
            if add_pairs:
                call_handle(add_pairs, (table, features, low, slot, item * TILE))
            accumulate_odd(table, features, low, slot, item * TILE)
