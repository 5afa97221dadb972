"""Permutations as masks: which group each row joins, for a tile of replicates.

Rows are visited in order, and each joins a group with probability (places left) / (rows left),
which gives every subset the same chance (selection sampling; Knuth's Algorithm S). A random
field decides this at once unless the boundary falls inside its own cell. That happens for one
value of the field at most, and a further exact draw then settles it.
"""

from typing import Any

import numpy as np
from numba.extending import overload

from quincunx.arrays import Array, Key
from quincunx.kernels import simd
from quincunx.kernels.bounded import lowest_lane
from quincunx.kernels.compile import inline, kernel, routine
from quincunx.kernels.streams import (
    LANES,
    WIDE,
    State,
    Stream,
    advance,
    load_lanes,
    next_below,
    save_lanes,
    seed,
)
from quincunx.kernels.weighted_sums import TILE, accumulate
from quincunx.kernels.vector_type import Vector

BLOCK = 1024


@inline
def _sixteen_words(state: State) -> tuple[State, Vector]:
    state, low = advance(state)
    state, high = advance(state)
    return state, simd.concatenate(low, high)


def _short_fields(state: State, counters: Array) -> tuple[State, Vector]:
    state, words = _sixteen_words(state)
    return state, simd.reinterpret(words, np.uint16)


def _long_fields(state: State, counters: Array) -> tuple[State, Vector]:
    state, low = _sixteen_words(state)
    state, high = _sixteen_words(state)
    return state, simd.reinterpret(simd.concatenate(low, high), np.uint32)


def _fields(state: State, counters: Array) -> tuple[State, Vector]:
    """64 random fields as wide as the counters."""
    return (_short_fields if counters.itemsize == 2 else _long_fields)(state, counters)


@overload(_fields, jit_options={"forceinline": True, "_nrt": False}, strict=False)
def _compiled_fields(state: Any, counters: Any) -> Any:
    return _short_fields if counters.dtype.bitwidth == 16 else _long_fields


@routine
def _choose(stream: Stream, counters: Array, free: Array, chosen: Array) -> None:
    """Move rows from ``free`` to ``chosen``. The counters are the rows and the places left."""
    state = load_lanes(stream)
    left, places = simd.load(counters, 0, TILE), simd.load(counters, TILE, TILE)
    for row in range(free.size):
        state, fields = _fields(state, counters)
        is_free = simd.from_bits(free[row], TILE)
        position, room = simd.multiply_high(fields, left), -(fields * left)
        taken = is_free & (position < places)
        straddles = simd.to_bits(is_free & (position + 1 == places) & (room - 1 < left - 1))
        while straddles:
            lane, rest = lowest_lane(straddles), straddles & (straddles - np.uint64(1))
            if next_below(stream, np.int64(simd.lane_of(left, lane))) >= simd.lane_of(room, lane):
                taken = taken ^ simd.from_bits(straddles ^ rest, TILE)
            straddles = rest
        places = simd.select(taken, places - 1, places)
        left = simd.select(is_free, left - 1, left)
        chosen[row] = simd.to_bits(taken)
        free[row] ^= chosen[row]
    simd.store(counters, 0, left)
    simd.store(counters, TILE, places)
    save_lanes(stream, state)


@kernel
def group_sums(
    start: int,
    stop: int,
    key: Key,
    first_tile: int,
    sizes: Array,
    features: Array,
    sums: Array,
    kept: Array,
) -> None:
    """Add up features for the first groups of random regroupings; keep the masks if asked.

    ``sizes[stratum, group]`` is uint16 if every stratum is small enough for it, else uint32.
    ``sums`` is (groups wanted, features, replicates), and ``kept`` is (groups, tiles, rows).
    """
    groups = sizes.shape[1]
    stream = np.empty(WIDE, np.uint64)
    counters = np.empty((groups, 2, TILE), sizes.dtype)
    masks = np.empty((groups, BLOCK), np.uint64)
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        end = 0
        for stratum in range(sizes.shape[0]):
            begin = end
            for group in range(groups - 1, -1, -1):
                end += np.int64(sizes[stratum, group])
                for lane in range(TILE):
                    counters[group, 0, lane] = end - begin
                    counters[group, 1, lane] = sizes[stratum, group]
            for low in range(begin, end, BLOCK):
                rows = BLOCK if low + BLOCK < end else end - low
                free = masks[groups - 1, :rows]
                for row in range(rows):
                    free[row] = ~np.uint64(0)
                for group in range(groups):
                    chosen = masks[group, :rows]
                    if group < groups - 1:
                        _choose(stream, counters[group], free, chosen)
                    if group < sums.shape[0]:
                        accumulate(chosen, features, low, sums[group], tile * TILE)
                    if group < kept.shape[0]:
                        for row in range(rows):
                            kept[group, tile, np.uint64(low + row)] = chosen[row]


@kernel
def flip_sums(
    start: int, stop: int, key: Key, first_tile: int, features: Array, sums: Array, kept: Array
) -> None:
    """Add up the features of the rows that win a fair coin toss; keep the masks if asked.

    ``sums`` is (features, replicates), and ``kept`` is (tiles, rows) or empty.
    """
    stream, masks = np.empty(WIDE, np.uint64), np.empty(BLOCK, np.uint64)
    count = features.shape[1]
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        state = load_lanes(stream)
        for low in range(0, count, BLOCK):
            rows = BLOCK if low + BLOCK < count else count - low
            for row in range(0, rows, LANES):
                state, words = advance(state)
                simd.store(masks, row, words)
            accumulate(masks[:rows], features, low, sums, tile * TILE)
            if kept.shape[0]:
                for row in range(rows):
                    kept[tile, np.uint64(low + row)] = masks[row]
