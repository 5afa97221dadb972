"""Which values lie outside a domain."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer_kernel


@pointer_kernel
def mark_outside(values: Array, low: float, high: float, whole: bool, outside: Array) -> None:
    for i in range(values.size):
        x = values[i]
        outside[i] = not ((low <= x) & (x <= high) & ((np.floor(x) == x) | (not whole)))
