"""Permutations as masks: which group each row joins, for a tile of replicates.

Rows are visited in order, and each joins a group with probability (places left) / (rows left),
which gives every subset the same chance (selection sampling; Knuth's Algorithm S). A random
field decides this at once unless the boundary falls inside its own cell. That happens for one
value of the field at most, and a further exact draw then settles it.

Two large groups need far fewer random bits. Each row tosses a coin, which makes all subsets of one
size equally likely. Rows drawn uniformly from the group that has too many then change sides, which
keeps that so.
"""

import math

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.bounded import FIELDS, fill_below, lowest_lane, short_fields
from quincunx.kernels.random.streams import (
    LANES,
    NARROW,
    WIDE,
    Stream,
    advance,
    load_lanes,
    next_below,
    save_lanes,
    seed,
)
from quincunx.kernels.random.variates import hypergeometric
from quincunx.kernels.statistics.weighted_sums import TILE, accumulate

BLOCK = 1024
MOST_ROWS = 2**16 - 1  # in a segment, so that its counters fit 16 bits
_LEAST_TOSSED = 50  # the variance of the number of heads, below which moving rows costs too much
_DRAWS = 512
_BYTES = np.uint64(0x0101010101010101)


@inline
def _joins(stream: Stream, fields: Vector, left: Vector, places: Vector) -> Vector:
    """True with chance places / left."""
    position = simd.multiply_high(fields, left)
    # The next field's position is past the boundary only if the boundary is in this one's cell.
    undecided = simd.to_bits((position < places) & (simd.multiply_high(fields + 1, left) == places))
    while undecided:
        lane, rest = lowest_lane(undecided), undecided & (undecided - np.uint64(1))
        room = simd.lane_of(-(fields * left), lane)
        if next_below(stream, np.int64(simd.lane_of(left, lane))) >= room:
            position = simd.select(simd.from_bits(undecided ^ rest, TILE), places, position)
        undecided = rest
    return position < places


@routine
def _choose_first(stream: Stream, counters: Array, chosen: Array, free: Array) -> None:
    """Choose among all rows, leaving the rest ``free``. The counters are rows and places left."""
    state = load_lanes(stream)
    left, places = simd.load(counters, 0, TILE), simd.load(counters, TILE, TILE)
    for row in range(free.size):
        state, fields = short_fields(state)
        joins = _joins(stream, fields, left, places)
        left, places = left - 1, simd.select(joins, places - 1, places)
        bits = simd.to_bits(joins)
        chosen[row], free[row] = bits, ~bits
    simd.store(counters, 0, left)
    simd.store(counters, TILE, places)
    save_lanes(stream, state)


@routine
def _choose_next(stream: Stream, counters: Array, chosen: Array, free: Array) -> None:
    """Choose among the rows that are still free."""
    state = load_lanes(stream)
    left, places = simd.load(counters, 0, TILE), simd.load(counters, TILE, TILE)
    for row in range(free.size):
        state, fields = short_fields(state)
        # No mask is kept across the branch in `_joins`, since AVX2 would pack and unpack it.
        joins = _joins(stream, fields, left, places)
        is_free = simd.from_bits(free[row], TILE)
        joins = joins & is_free
        left, places = simd.select(is_free, left - 1, left), simd.select(joins, places - 1, places)
        bits = simd.to_bits(joins)
        chosen[row], free[row] = bits, free[row] ^ bits
    simd.store(counters, 0, left)
    simd.store(counters, TILE, places)
    save_lanes(stream, state)


@routine
def _toss(stream: Stream, rows: int, places: int, chosen: Array) -> None:
    """Coins whose chance has just the binary digits to give about ``places`` heads."""
    slack, digits = math.sqrt(places * (1 - places / rows)), 1
    while abs(math.floor(places / rows * 2.0**digits + 0.5) * rows / 2.0**digits - places) > slack:
        digits += 1
    chance, state = math.floor(places / rows * 2.0**digits + 0.5), load_lanes(stream)
    for row in range(0, rows, LANES):
        heads = simd.splat(np.uint64(0), LANES)
        for digit in range(digits):  # each halves the chance so far, and a one then adds a half
            state, words = advance(state)
            heads = heads | words if chance >> digit & 1 else heads & words
        simd.store(chosen, row, heads)
    save_lanes(stream, state)


@routine
def _count_heads(chosen: Array, heads: Array) -> None:
    """Eight lanes are counted at a time, in the bytes of a word."""
    for lane in range(TILE):
        heads[lane] = 0
    for low in range(0, chosen.size, 224):
        some = chosen[low : low + 224]
        for bit in range(8):
            packed = np.uint64(0)
            for row in range(some.size):
                packed += some[row] >> np.uint64(bit) & _BYTES
            for byte in range(8):
                heads[8 * byte + bit] += np.int64(packed >> np.uint64(8 * byte) & np.uint64(255))


@routine
def _move_excess(stream: Stream, chosen: Array, heads: Array, places: Array, draws: Array) -> None:
    used = _DRAWS
    for lane in range(TILE):
        excess, bit = heads[lane] - np.int64(places[lane]), np.uint64(1) << np.uint64(lane)
        left, other_side = abs(excess), np.uint64(0) if excess > 0 else bit
        while left:
            if used == _DRAWS:
                fill_below(stream, chosen.size, draws, _DRAWS)
                used = 0
            row = draws[np.uint64(used)]
            moves = (chosen[row] ^ other_side) & bit
            chosen[row] ^= moves
            used, left = used + 1, left - np.int64(moves != 0)


@kernel
def group_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    sets: Array,
    units: Array,
    segments: Array,
    shares: Array,
    features: Array,
    sums: Array,
    kept: Array,
) -> None:
    """Add up features for the first groups of random regroupings; keep the masks if asked.

    A row of ``segments`` is a stratum's group sizes and then -1. Or it is a piece of a large
    stratum, and ends with the row of ``shares[tile]`` that holds its sizes in each lane.
    An item is one tile of one data set, whose segments lie between ``sets`` and whose rows start at
    ``units``. ``sums`` is (groups wanted, features, sets * replicates), and ``kept`` is (groups,
    tiles, rows).
    """
    groups = segments.shape[1] - 1
    stream, masks = np.empty(WIDE, np.uint64), np.empty((groups, BLOCK), np.uint64)
    counters = np.empty((groups, 2, TILE), np.uint16)
    tossed = np.empty(MOST_ROWS + LANES, np.uint64)
    heads, draws = np.empty(TILE, np.int64), np.empty(_DRAWS + FIELDS, np.uint32)
    for item in range(start, stop):
        own, tile = divmod(item, shares.shape[0])
        seed(stream, keys[own], first_tile + tile)
        low, filled = units[own], np.int64(0)
        for segment in range(sets[own], sets[own + 1]):
            share, left = segments[segment, groups], simd.splat(np.uint16(0), TILE)
            for group in range(groups - 1, -1, -1):
                places = simd.splat(np.uint16(segments[segment, group]), TILE)
                if share >= 0:
                    places = simd.load(shares[tile, share], group * TILE, TILE)
                left = left + places
                simd.store(counters, 2 * group * TILE, left)
                simd.store(counters, (2 * group + 1) * TILE, places)
            size, first = np.int64(simd.lane_of(left, 0)), np.int64(counters[0, 1, 0])
            is_tossed = groups == 2 and first * (size - first) > _LEAST_TOSSED * size
            if is_tossed:
                _toss(stream, size, first, tossed)
                _count_heads(tossed[:size], heads)
                _move_excess(stream, tossed[:size], heads, counters[0, 1], draws)
            drawn = np.int64(0)
            while drawn < size:
                rows = min(size - drawn, BLOCK - filled)
                end = filled + rows
                chosen, free = masks[0, filled:end], masks[groups - 1, filled:end]
                if is_tossed:
                    some = tossed[drawn:]
                    for row in range(rows):
                        chosen[row], free[row] = some[row], ~some[row]
                else:
                    _choose_first(stream, counters[0], chosen, free)
                for group in range(1, groups - 1):
                    _choose_next(stream, counters[group], masks[group, filled:end], free)
                filled, drawn = end, drawn + rows
                # Small strata share a block, so that the sums stay in registers across them.
                if filled < BLOCK and segment < sets[own + 1] - 1:
                    continue
                for group in range(sums.shape[0]):
                    accumulate(masks[group, :filled], features, low, sums[group], item * TILE)
                for group in range(kept.shape[0]):
                    for row in range(filled):
                        kept[group, tile, np.uint64(low + row)] = masks[group, row]
                low, filled = low + filled, np.int64(0)


@kernel
def flip_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    edges: Array,
    features: Array,
    sums: Array,
    kept: Array,
) -> None:
    """Add up the features of the rows that win a fair coin toss; keep the masks if asked.

    An item is one tile of one data set, whose rows lie between ``edges``. ``sums`` is (features,
    sets * replicates), and ``kept`` is (tiles, rows) or empty.
    """
    stream, masks = np.empty(WIDE, np.uint64), np.empty(BLOCK, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, sums.shape[1] // (TILE * len(keys)))
        seed(stream, keys[own], first_tile + tile)
        state = load_lanes(stream)
        for low in range(edges[own], edges[own + 1], BLOCK):
            rows = BLOCK if low + BLOCK < edges[own + 1] else edges[own + 1] - low
            for row in range(0, rows, LANES):
                state, words = advance(state)
                simd.store(masks, row, words)
            accumulate(masks[:rows], features, low, sums, item * TILE)
            if kept.shape[0]:
                for row in range(rows):
                    kept[tile, np.uint64(low + row)] = masks[row]


@kernel
def share_places(
    start: int, stop: int, key: Key, first_tile: int, sizes: Array, pieces: Array, shares: Array
) -> None:
    """Share each stratum's group ``sizes`` among its pieces, by conditional hypergeometrics.

    ``pieces`` has (stratum, rows) in order, and ``shares`` is (tiles, pieces, groups, 64).
    """
    stream, left = np.empty(NARROW, np.uint64), np.empty(sizes.shape[1], np.int64)
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        for lane in range(TILE):
            rows = 0
            for piece in range(pieces.shape[0]):
                if rows == 0:
                    for group in range(left.size):
                        left[group] = sizes[pieces[piece, 0], group]
                        rows += left[group]
                others, draws = rows, pieces[piece, 1]
                for group in range(left.size):
                    count = hypergeometric(stream, others, left[group], draws) if draws else 0
                    shares[tile, piece, group, lane] = count
                    others, draws = others - left[group], draws - count
                    left[group] -= count
                rows -= pieces[piece, 1]
