"""Uniform integers in bulk, unbiased by rejection (Lemire 2019)."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import (
    State,
    Stream,
    advance,
    load_lanes,
    next_below,
    save_lanes,
)

FIELDS = 16  # buffers are written this many at a time, so they need this much slack
_HALF, _LOW = np.uint64(32), np.uint64(2**32 - 1)


@inline
def lowest_lane(bits: np.uint64) -> np.int64:
    return np.int64(simd.count_bits(~bits & (bits - np.uint64(1))))


@inline
def short_fields(state: State) -> tuple[State, Vector]:
    """64 random fields of 16 bits."""
    state, low = advance(state)
    state, high = advance(state)
    return state, simd.reinterpret(simd.concatenate(low, high), np.uint16)


@inline
def _reject(stream: Stream, draws: Array, index: int, remainder: int, bound: int) -> None:
    # A rejected field is replaced by a fresh exact draw, which keeps the whole exact.
    if remainder < np.uint64(2**32 - bound) % np.uint64(bound):
        draws[index] = next_below(stream, bound)


@inline
def _draw(stream: Stream, state: State, bounds: Vector, draws: Array, offset: int) -> State:
    state, words = advance(state)
    # Processors multiply the even fields, or the odd ones, into whole words.
    pairs = simd.reinterpret(bounds, np.uint64)
    even, odd = (words & _LOW) * (pairs & _LOW), (words >> _HALF) * (pairs >> _HALF)
    simd.store(draws, offset, simd.reinterpret(even >> _HALF | odd & ~_LOW, np.uint32))
    remainders = simd.reinterpret(even & _LOW | odd << _HALF, np.uint32)
    undecided = simd.to_bits(remainders < bounds)
    while undecided:
        lane = lowest_lane(undecided)
        undecided &= undecided - np.uint64(1)
        remainder = np.int64(simd.lane_of(remainders, lane))
        _reject(stream, draws, offset + lane, remainder, np.int64(simd.lane_of(bounds, lane)))
    return state


@routine
def fill_below(stream: Stream, bound: int, draws: Array, count: int) -> None:
    """Fill the first ``count`` of the uint32 ``draws`` from [0, bound)."""
    state, bounds = load_lanes(stream), simd.splat(np.uint32(bound), FIELDS)
    for offset in range(0, count, FIELDS):
        state = _draw(stream, state, bounds, draws, offset)
    save_lanes(stream, state)


@routine
def fill_below_each(stream: Stream, bounds: Array, draws: Array) -> None:
    """Fill each of ``draws`` from below its own bound. Their number is a multiple of `FIELDS`."""
    state = load_lanes(stream)
    for offset in range(0, bounds.size, FIELDS):
        state = _draw(stream, state, simd.load(bounds, offset, FIELDS), draws, offset)
    save_lanes(stream, state)
