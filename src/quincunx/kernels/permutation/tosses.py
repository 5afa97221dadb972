"""Groups of given sizes from many rows, for a tile of replicates, with few random bits.

For each group in turn, each row that is still free tosses a coin, which makes all subsets of one
size equally likely. Rows drawn uniformly from the side that has too many then change sides, which
keeps that so. The coin's chance therefore decides only the cost.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import routine
from quincunx.jit.pointers import pointer, pointer_routine
from quincunx.kernels.random.bulk import sfc_step
from quincunx.kernels.random.streams import LANES, Stream, load_lanes, save_lanes
from quincunx.kernels.statistics.weighted_sums import TILE

_TRIES_PER_DIGIT = 1 / 350  # a try at moving a row in each lane costs a binary digit in 350 rows
_RUN = 15 * LANES  # rows whose heads fit a nibble in each word of a vector
_PACKED = 4 * LANES
_DRAWS = 512
_ALL = ~np.uint64(0)
SCRATCH = TILE + _DRAWS


@pointer_routine
def _cheapest_coin(free: float, places: float) -> tuple[int, int]:
    """A chance, as (numerator, binary digits). More digits leave fewer rows to move."""
    least, best = math.inf, (0, 0)
    for digits in range(12):
        if digits * _TRIES_PER_DIGIT >= least:
            break
        scale = np.float64(1 << digits)
        for upwards in range(2):
            chance = (simd.floor(scale * places / free) + upwards) / scale
            excess = chance * free - places
            moved = math.sqrt(excess * excess + 2 / math.pi * free * abs(chance * (1 - chance)))
            # A try finds a row to move in proportion to the size of its side.
            tries = (moved + excess) / (2 * places + 1)
            tries += (moved - excess) / (2 * (free - places) + 1)
            if chance <= 1 and digits * _TRIES_PER_DIGIT + tries < least:
                least, best = digits * _TRIES_PER_DIGIT + tries, (int(chance * scale), digits)
    return best


@pointer_routine
def _toss(
    stream: Stream, chance: int, digits: int, rows: int, chosen: Array, free: Array, step: int
) -> None:
    state, certain = load_lanes(stream), simd.splat(np.uint64(-np.int64(chance >> digits)), LANES)
    for row in range(0, rows, LANES):
        heads = certain
        for digit in range(digits):  # each halves the chance so far, and a one then adds a half
            state, words = sfc_step(state)
            heads = heads | words if chance >> digit & 1 else heads & words
        simd.store(chosen, row, heads & simd.load(free, row * step, LANES))
    simd.store(chosen, rows, simd.splat(np.uint64(0), LANES))
    save_lanes(stream, state)


@pointer_routine
def _count_heads(chosen: Array, rows: int, heads: Array, spare: Array) -> None:
    """Lanes are counted in the nibbles of words. Lane 8 i + j ends in ``heads[8 j + i]``."""
    simd.store(heads, 0, simd.splat(np.uint16(0), TILE))
    for low in range(0, rows, _RUN):
        packed = simd.splat(np.uint64(0), _PACKED)
        for row in range(low, min(low + _RUN, rows), LANES):
            words = simd.load(chosen, row, LANES)
            pairs = simd.concatenate(words, words >> 1)
            packed = packed + (simd.concatenate(pairs, pairs >> 2) & 0x1111111111111111)
        simd.store(spare, 0, packed)
        for bit in range(8):
            nibbles = simd.load(spare, bit % 4 * LANES, LANES) >> (bit & 4) & 0x0F0F0F0F0F0F0F0F
            counts = simd.reinterpret(simd.splat(simd.total(nibbles), 1), np.uint8)
            so_far = simd.load(heads, 8 * bit, 8)
            simd.store(heads, 8 * bit, so_far + simd.convert(counts, np.uint16))


@pointer_routine
def _draw_rows(stream: Stream, rows: int, draws: Array) -> None:
    """Uniform rows (Lemire 2019). A rejected draw is the row past the end, which is in no group."""
    state, bound, rejected = load_lanes(stream), np.uint16(rows), np.uint16(2**16 % rows)
    for offset in range(0, _DRAWS, 4 * LANES):
        state, words = sfc_step(state)
        fields = simd.reinterpret(words, np.uint16)
        drawn = simd.select(fields * bound < rejected, bound, simd.multiply_high(fields, bound))
        simd.store(draws, offset, drawn)
    save_lanes(stream, state)


@routine
def _move_excess(
    stream: Stream, rows: int, chosen: Array, free: Array, step: int, excess: Array, draws: Array
) -> None:
    """Rows leave ``chosen`` in lanes whose excess, as int16, is positive, and else join it."""
    used = _DRAWS
    for lane in range(TILE):
        left, bit = np.int64(np.int16(excess[lane])), np.uint64(1) << np.uint64(lane)
        chosen[rows] = other_side = np.uint64(left >> 63)
        left = abs(left)
        while left:
            if used == _DRAWS:
                _draw_rows(stream, rows, draws)
                used = 0
            while left and used < _DRAWS:
                row = np.int64(draws[used])
                moves = (chosen[row] ^ other_side) & free[row * step] & bit
                chosen[row] ^= moves
                used, left = used + 1, left - (moves != 0)


@routine
def toss_groups(
    stream: Stream,
    counters: Array,
    masks: Array,
    first: int,
    rows: int,
    wanted: int,
    shorts: Array,
    words: Array,
) -> None:
    """Fill the ``wanted`` groups' masks of so many rows from ``first``, and perhaps `LANES` more.

    Each group's counters are the rows left for it and its places, in each lane. The last two arrays
    are `SCRATCH` long.
    """
    last, excess, spare = len(masks) - 1, pointer(shorts, 0), pointer(shorts, TILE)
    free = pointer(masks[last], first)
    simd.store(free, 0, simd.splat(_ALL, LANES))
    for group in range(last):
        # Row i is free where ``free[i * step]`` says, so at first one vector serves for all.
        chosen, step = pointer(masks[group], first), np.int64(group > 0)
        left = simd.total(simd.convert(simd.load(counters[group], 0, TILE), np.int32))
        places = simd.total(simd.convert(simd.load(counters[group], TILE, TILE), np.int32))
        chance, digits = _cheapest_coin(max(left / TILE, 1.0), places / TILE)
        _toss(stream, chance, digits, rows, chosen, free, step)
        _count_heads(chosen, rows, spare, pointer(words, 0))
        for lane in range(TILE):
            excess[lane] = spare[lane % 8 * 8 + lane // 8] - counters[group, 1, lane]
        _move_excess(stream, rows, chosen, free, step, excess, spare)
        if group + 1 < last or wanted > last:
            for row in range(rows):
                free[row] = (free[row] if group else _ALL) ^ chosen[row]
