"""Permutations as masks: which group each row joins, for a tile of replicates.

Rows are visited in order, and each joins a group with probability (places left) / (rows left),
which gives every subset the same chance (selection sampling; Knuth's Algorithm S). A random
field decides this at once unless the boundary falls inside its own cell. That happens for one
value of the field at most, and a further exact draw then settles it.

Large strata need far fewer random bits: see `tosses`.
"""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.permutation.tosses import SCRATCH, toss_groups
from quincunx.kernels.random.bounded import lowest_lane, short_fields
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
_LEAST_TOSSED = 100  # rows for each group, below which moving rows costs more than coins save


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
    groups, tiles = segments.shape[1] - 1, shares.shape[0]
    room = BLOCK + min(units[(stop - 1) // tiles + 1] - units[start // tiles], MOST_ROWS) + LANES
    stream, masks = np.empty(WIDE, np.uint64), np.empty((groups, room), np.uint64)
    counters = np.empty((groups, 2, TILE), np.uint16)
    shorts, words = np.empty(SCRATCH, np.uint16), np.empty(SCRATCH, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, tiles)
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
            size = np.int64(simd.lane_of(left, 0))
            if size >= _LEAST_TOSSED * groups:
                wanted = max(len(sums), len(kept))
                toss_groups(stream, counters, masks, filled, size, wanted, shorts, words)
            else:
                free = masks[groups - 1, filled : filled + size]
                _choose_first(stream, counters[0], masks[0, filled:], free)
                for group in range(1, groups - 1):
                    _choose_next(stream, counters[group], masks[group, filled:], free)
            filled += size
            # Small strata share a block, so that the sums stay in registers across them.
            if filled < BLOCK and segment < sets[own + 1] - 1:
                continue
            for done in range(0, filled, BLOCK):
                for group in range(sums.shape[0]):
                    some = masks[group, done : min(done + BLOCK, filled)]
                    accumulate(some, features, low + done, sums[group], item * TILE)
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
