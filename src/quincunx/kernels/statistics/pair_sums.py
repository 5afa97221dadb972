"""Sums of squares and products along the rows of two blocks of samples."""

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel

PAIR_PRODUCTS = ((0, 0), (0, 1), (1, 1))
_LANES = 8


@pointer_kernel
def pair_sums(start: int, stop: int, first: Array, second: Array, sums: Array) -> None:
    """``sums`` gets both means, then the sums about them of x, y and the `PAIR_PRODUCTS`."""
    n, zero = first.shape[1], simd.splat(0.0, _LANES)
    whole = n - n % _LANES
    for row in range(start, stop):
        x, y = pointer(first, row * n), pointer(second, row * n)
        a = b = zero
        for i in range(0, whole, _LANES):
            a, b = a + simd.load(x, i, _LANES), b + simd.load(y, i, _LANES)
        mean_x, mean_y = simd.total(a), simd.total(b)
        for i in range(whole, n):
            mean_x, mean_y = mean_x + x[i], mean_y + y[i]
        mean_x, mean_y = mean_x / n, mean_y / n
        a = b = aa = ab = bb = zero
        for i in range(0, whole, _LANES):
            u, v = simd.load(x, i, _LANES) - mean_x, simd.load(y, i, _LANES) - mean_y
            a, b, aa, ab, bb = a + u, b + v, aa + u * u, ab + u * v, bb + v * v
        sx, sy = simd.total(a), simd.total(b)
        xx, xy, yy = simd.total(aa), simd.total(ab), simd.total(bb)
        for i in range(whole, n):
            dx, dy = x[i] - mean_x, y[i] - mean_y
            sx, sy, xx, xy, yy = sx + dx, sy + dy, xx + dx * dx, xy + dx * dy, yy + dy * dy
        sums[0, row], sums[1, row], sums[2, row], sums[3, row] = mean_x, mean_y, sx, sy
        sums[4, row], sums[5, row], sums[6, row] = xx, xy, yy
