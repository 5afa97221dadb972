"""Weighted sums for a tile of 64 replicates, one to a vector lane.

A tile of weights has a row for each observation: 64 counts (uint8, below 64), 64 reals (float64),
or one word whose bits say which replicates include it. Each lane adds its rows in order, so the
sums do not depend on the width of the processor's vectors.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline, kernel, routine
from quincunx.jit.pointers import keep_small, pointer
from quincunx.jit.vector_type import Vector
from quincunx.jit.widening import as_floats, look_up_bits, transposed_floats, untransposed

TILE = 64

# As many running sums as fit in registers: for one feature, and for each of four
# parts, which are of four features or of two.
_ROOMY = has_avx512()
_ONE = 64 if _ROOMY else 32
PART = 32 if _ROOMY else 8


@inline
def weights_at(weights: Array, row: int, lane: int) -> Vector:
    """`PART` lanes of a row of weights, as float64."""
    if weights.ndim == 1:
        word = weights[np.uint64(row)] >> np.uint64(lane)
        if _ROOMY:
            return simd.select(simd.from_bits(word, PART), 1.0, 0.0)
        return look_up_bits(word, PART)
    if _ROOMY:
        return simd.convert(simd.load(weights, row * TILE + lane, PART), np.float64)
    return as_floats(simd.load(weights, row * TILE + lane, PART))


@routine
def accumulate_odd(weights: Array, features: Array, first: int, sums: Array, column: int) -> None:
    """`accumulate` for the last of an odd number of features."""
    keep_small()  # the loop is long enough as it is
    own = pointer(sums, (features.shape[0] - 1) * sums.shape[1] + column)
    for lane in range(0, TILE * (features.shape[0] & 1), _ONE):
        total = simd.splat(0.0, _ONE)
        for row in range(weights.shape[0]):
            value = features[features.shape[0] - 1, np.uint64(first + row)]
            if weights.ndim == 1:
                word = weights[np.uint64(row)] >> np.uint64(lane)
                if _ROOMY:
                    total = simd.select(simd.from_bits(word, _ONE), total + value, total)
                else:
                    total = simd.multiply_add(look_up_bits(word, _ONE), value, total)
            else:
                some = simd.load(weights, row * TILE + lane, _ONE)
                total = simd.multiply_add(transposed_floats(some), value, total)
        if weights.ndim > 1:
            total = untransposed(total, weights)
        simd.store(own, lane, simd.load(own, lane, _ONE) + total)


@inline
def _add_into(sums: Array, offset: int, total: Vector) -> None:
    simd.store(sums, offset, simd.load(sums, offset, PART) + total)


@routine
def accumulate_pairs(weights: Array, features: Array, first: int, sums: Array, column: int) -> None:
    """`accumulate` for the other features."""
    keep_small()
    count, width = features.shape[0], sums.shape[1]
    for j in range(0, count - 3, 4):
        for lane in range(0, TILE, PART):
            a = b = c = d = simd.splat(0.0, PART)
            for row in range(weights.shape[0]):
                weight, i = weights_at(weights, row, lane), np.uint64(first + row)
                a = simd.multiply_add(weight, features[j, i], a)
                b = simd.multiply_add(weight, features[j + 1, i], b)
                c = simd.multiply_add(weight, features[j + 2, i], c)
                d = simd.multiply_add(weight, features[j + 3, i], d)
            offset = j * width + column + lane
            _add_into(sums, offset, a)
            _add_into(sums, offset + width, b)
            _add_into(sums, offset + 2 * width, c)
            _add_into(sums, offset + 3 * width, d)
    for j in range(count - count % 4, count - 1, 2):
        for lane in range(0, TILE, 2 * PART):
            a = b = c = d = simd.splat(0.0, PART)
            for row in range(weights.shape[0]):
                low, high = weights_at(weights, row, lane), weights_at(weights, row, lane + PART)
                i = np.uint64(first + row)
                a = simd.multiply_add(low, features[j, i], a)
                b = simd.multiply_add(high, features[j, i], b)
                c = simd.multiply_add(low, features[j + 1, i], c)
                d = simd.multiply_add(high, features[j + 1, i], d)
            offset = j * width + column + lane
            _add_into(sums, offset, a)
            _add_into(sums, offset + PART, b)
            _add_into(sums, offset + width, c)
            _add_into(sums, offset + width + PART, d)


@inline
def accumulate(weights: Array, features: Array, first: int, sums: Array, column: int) -> None:
    """Add ``features[:, first:] @ weights`` to the 64 columns of ``sums`` from ``column``."""
    accumulate_pairs(weights, features, first, sums, column)
    accumulate_odd(weights, features, first, sums, column)


@kernel
def tile_sums(
    start: int, stop: int, weights: Array, spans: Array, features: Array, sums: Array
) -> None:
    """Add up features under stored tiles. Each span is (first row, end row, slot of ``sums``)."""
    for tile in range(start, stop):
        for span in range(spans.shape[0]):
            low, high, slot = spans[span, 0], spans[span, 1], spans[span, 2]
            accumulate(weights[tile, low:high], features, low, sums[slot], tile * TILE)
