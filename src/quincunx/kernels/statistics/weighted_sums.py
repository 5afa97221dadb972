"""Weighted sums for a tile of 64 replicates, one to a vector lane.

A tile of weights has a row for each observation: 64 counts (uint8), 64 reals (float64), or one
word whose bits say which replicates include it. Each lane adds its rows in order, so the sums
do not depend on the width of the processor's vectors.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline, kernel, routine
from quincunx.jit.vector_type import Vector

TILE = 64

# As many running sums as fit in registers: for one feature, and for each of four
# parts, which are of four features or of two.
_ROOMY = has_avx512()
_ONE = 64 if _ROOMY else 32
PART = 32 if _ROOMY else 8

# Without AVX-512's mask registers, looking up a byte's bits is quicker than spreading them out.
_BITS = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float64)
_BITS_OF_2_TO_52 = np.float64(2.0**52).view(np.uint64)


@inline
def _eight_bits(word: np.uint64, lane: int) -> Vector:
    return simd.load(_BITS, 8 * np.int64((word >> np.uint64(lane)) & np.uint64(255)), 8)


@inline
def _mask_part(word: np.uint64, lane: int) -> Vector:
    return simd.select(simd.from_bits(word >> np.uint64(lane), PART), 1.0, 0.0)


@inline
def _add_by_mask(total: Vector, word: np.uint64, lane: int, value: float) -> Vector:
    return simd.select(simd.from_bits(word >> np.uint64(lane), _ONE), total + value, total)


@inline
def _add_by_table(total: Vector, word: np.uint64, lane: int, value: float) -> Vector:
    low = simd.concatenate(_eight_bits(word, lane), _eight_bits(word, lane + 8))
    high = simd.concatenate(_eight_bits(word, lane + 16), _eight_bits(word, lane + 24))
    return simd.multiply_add(simd.concatenate(low, high), value, total)


_part_of, _add_chosen = (_mask_part, _add_by_mask) if _ROOMY else (_eight_bits, _add_by_table)


@inline
def _as_floats(weights: Vector) -> Vector:
    """Without AVX-512, a count is quicker put in the last bits of 2**52 than converted."""
    if _ROOMY or not isinstance(simd.lane_of(weights, 0), np.uint8):
        return simd.convert(weights, np.float64)
    bits = simd.convert(weights, np.uint64) | _BITS_OF_2_TO_52
    return simd.reinterpret(bits, np.float64) - 2.0**52


@inline
def weights_at(weights: Array, row: int, lane: int) -> Vector:
    """`PART` lanes of a row of weights, as float64."""
    if weights.ndim == 1:
        return _part_of(weights[np.uint64(row)], lane)
    return _as_floats(simd.load(weights, row * TILE + lane, PART))


@inline
def _add_row(total: Vector, weights: Array, row: int, lane: int, value: float) -> Vector:
    if weights.ndim == 1:
        return _add_chosen(total, weights[np.uint64(row)], lane, value)
    counts = _as_floats(simd.load(weights, row * TILE + lane, _ONE))
    return simd.multiply_add(counts, value, total)


@inline
def _add_into(sums: Array, offset: int, total: Vector) -> None:
    simd.store(sums, offset, simd.load(sums, offset, PART) + total)


@routine
def accumulate(weights: Array, features: Array, first: int, sums: Array, column: int) -> None:
    """Add ``features[:, first:] @ weights`` to the 64 columns of ``sums`` from ``column``."""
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
    for j in range(count - count % 2, count):
        for lane in range(0, TILE, _ONE):
            total = simd.splat(0.0, _ONE)
            for row in range(weights.shape[0]):
                total = _add_row(total, weights, row, lane, features[j, np.uint64(first + row)])
            offset = j * width + column + lane
            simd.store(sums, offset, simd.load(sums, offset, _ONE) + total)


@kernel
def tile_sums(
    start: int, stop: int, weights: Array, spans: Array, features: Array, sums: Array
) -> None:
    """Add up features under stored tiles. Each span is (first row, end row, slot of ``sums``)."""
    for tile in range(start, stop):
        for span in range(spans.shape[0]):
            low, high, slot = spans[span, 0], spans[span, 1], spans[span, 2]
            accumulate(weights[tile, low:high], features, low, sums[slot], tile * TILE)


@kernel
def influence_variance(
    start: int,
    stop: int,
    weights: Array,
    spans: Array,
    features: Array,
    gradient: Array,
    variance: Array,
) -> None:
    """The delta-method variance of each replicate, added up over strata.

    A row's influence is ``gradient[slot, :, replicate] @ features[:, row]``.
    """
    count, width = gradient.shape[1], gradient.shape[2]
    for column in range(start * TILE, stop * TILE, PART):
        tile, lane = weights[column // TILE], column % TILE
        for span in range(spans.shape[0]):
            size = first = second = simd.splat(0.0, PART)
            for row in range(spans[span, 0], spans[span, 1]):
                influence = simd.splat(0.0, PART)
                for j in range(count):
                    slope = simd.load(gradient, (spans[span, 2] * count + j) * width + column, PART)
                    influence = simd.multiply_add(slope, features[j, row], influence)
                weight = weights_at(tile, row, lane)
                size = size + weight
                first = simd.multiply_add(weight, influence, first)
                second = simd.multiply_add(weight * influence, influence, second)
            spread = second - first * first / size
            is_real = (size > 1.5) & (spread > 1e-12 * second)  # else rounding, or a single row
            _add_into(variance, column, simd.select(is_real, spread * size / (size - 1.0), 0.0))
