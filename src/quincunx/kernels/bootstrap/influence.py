"""Each resample's own standard error, by the delta method, and its pivot."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.weighted_sums import PART, TILE, weights_at

_LANES = 2 * PART


@inline
def _two_parts(tile: Array, row: int, lane: int) -> Vector:
    return simd.concatenate(weights_at(tile, row, lane), weights_at(tile, row, lane + PART))


@kernel
def influence_errors(
    start: int,
    stop: int,
    weights: Array,
    spans: Array,
    sets: Array,
    sizes: Array,
    features: Array,
    gradient: Array,
    errors: Array,
) -> None:
    """Each replicate's standard error, over all strata. Items are as for `count_sums`.

    A row's influence is ``gradient[slot, :, replicate] @ features[:, row]``, and the weights of a
    span add up to its number in ``sizes``.
    """
    count, width = gradient.shape[1], gradient.shape[2]
    for item in range(start, stop):
        own, index = divmod(item, len(weights))
        tile = weights[index]
        for lane in range(0, TILE, _LANES):
            column, total = item * TILE + lane, simd.splat(0.0, _LANES)
            for span in range(sets[own], sets[own + 1]):
                first = second = simd.splat(0.0, _LANES)
                at, size = spans[span, 2] * count * width + column, sizes[span]
                for row in range(spans[span, 0], spans[span, 1]):
                    influence = simd.load(gradient, at, _LANES) * features[0, np.uint64(row)]
                    for j in range(1, count):
                        slope = simd.load(gradient, at + j * width, _LANES)
                        influence = simd.multiply_add(slope, features[j, np.uint64(row)], influence)
                    share = _two_parts(tile, row, lane) * influence
                    first, second = first + share, simd.multiply_add(share, influence, second)
                spread = second - first * first * (1.0 / size)
                factor = size / (size - 1.0) if size > 1.5 else 0.0  # one row shows no variance
                is_real = spread > 1e-12 * second  # and not rounding
                total = total + simd.select(is_real, spread * factor, 0.0)
            simd.store(errors, column, simd.sqrt(total))


@kernel
def studentize(start: int, stop: int, values: Array, estimates: Array, errors: Array) -> None:
    """Turn rows of standard errors into pivots. A value that only rounding has moved has 0."""
    for row in range(start, stop):
        estimate = estimates[row]
        for r in range(values.shape[1]):
            value = values[row, r]
            moved = (abs(value - estimate) > 1e-14 * abs(estimate)) | (value != value)
            errors[row, r] = (value - estimate) / errors[row, r] if moved else 0.0
