"""What must be known of a square matrix before it is taken for distances, in one pass."""

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel

BAND = 16  # rows at a time, so that their mirror image is read in whole cache lines


@kernel
def survey_bands(start: int, stop: int, matrix: Array, found: Array) -> None:
    """For each band of rows up to the diagonal, and its mirror image: ``found`` gets the least
    entry, the greatest, and the greatest difference between the two; the last is NaN if any is.
    """
    n = matrix.shape[0]
    for band in range(start, stop):
        low, high = band * BAND, min(n, (band + 1) * BAND)
        least, most, widest, undefined = matrix[low, low], matrix[low, low], 0.0, 0.0
        for j in range(high):
            for i in range(low, high):
                value = matrix[i, j]
                gap = simd.absolute(value - matrix[j, i])
                least = simd.select(value < least, value, least)
                most = simd.select(value > most, value, most)
                widest = simd.select(gap > widest, gap, widest)
                undefined += gap
        found[band, 0], found[band, 1] = least, most
        found[band, 2] = widest if undefined == undefined else undefined
