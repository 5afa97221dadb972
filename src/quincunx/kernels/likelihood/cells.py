"""The points of a grid's cells."""

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel


@pointer_kernel
def walk_axis(axis: Array, run: int, start: int, points: Array, index: int) -> None:
    """Fill row ``index`` for the cells from ``start``. The axis moves on after ``run`` cells."""
    at, left = start // run % axis.size, run - start % run
    source, values = pointer(axis, 0), pointer(points, index * points.shape[1])
    for cell in range(points.shape[1]):
        values[cell], left = source[at], left - 1
        if left == 0:
            at, left = at + 1 if at + 1 < axis.size else 0, run
