"""Each resample's own standard error, by the delta method."""

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.statistics.weighted_sums import PART, TILE, weights_at


@kernel
def influence_variance(
    start: int,
    stop: int,
    weights: Array,
    spans: Array,
    sets: Array,
    features: Array,
    gradient: Array,
    variance: Array,
) -> None:
    """The variance of each replicate, added up over strata. Items are as for `count_sums`.

    A row's influence is ``gradient[slot, :, replicate] @ features[:, row]``.
    """
    count, width = gradient.shape[1], gradient.shape[2]
    for item in range(start, stop):
        own, index = divmod(item, len(weights))
        tile = weights[index]
        for lane in range(0, TILE, PART):
            column, total = item * TILE + lane, simd.splat(0.0, PART)
            for span in range(sets[own], sets[own + 1]):
                size = first = second = simd.splat(0.0, PART)
                at = spans[span, 2] * count * width + column
                for row in range(spans[span, 0], spans[span, 1]):
                    influence = simd.splat(0.0, PART)
                    for j in range(count):
                        slope = simd.load(gradient, at + j * width, PART)
                        influence = simd.multiply_add(slope, features[j, row], influence)
                    weight = weights_at(tile, row, lane)
                    size = size + weight
                    first = simd.multiply_add(weight, influence, first)
                    second = simd.multiply_add(weight * influence, influence, second)
                spread = second - first * first / size
                is_real = (size > 1.5) & (spread > 1e-12 * second)  # else rounding, or a single row
                total = total + simd.select(is_real, spread * size / (size - 1.0), 0.0)
            simd.store(variance, column, total)
