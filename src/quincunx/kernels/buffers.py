"""The scratch buffer through which general kernels feed a family's small formulas.

A buffer is a few columns that stay in the first-level cache: one for each argument of the
formula, and one for its results. The general kernels do the broadcasting, checking and threading,
and compile once. A formula only ever sees whole vectors, and compiles in a moment.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import Compiled, kernel, routine

LENGTH = 512
WIDTH = 16  # the lanes of a formula: two registers or more, so that their latencies overlap
SLOTS = 8  # the most arguments of a formula
COUNTS, SUMS, RESULTS = (LENGTH * (SLOTS + column) for column in range(3))  # where they start
FLOATS = types.float64[::1]
_SIZE = LENGTH * (SLOTS + 3)


@register_jitable
def new_buffer() -> Array:
    """A buffer that starts on a cache line."""
    memory = np.empty(_SIZE + 8)
    return memory[-np.int64(memory.ctypes.data) % 64 // 8 :]


@routine
def stage(buffer: Array, at: int, source: Array, start: int, stride: int, size: int) -> None:
    """Copy numbers into a column, repeating the last to fill out a vector."""
    done = 0
    if stride == 0:
        for i in range(0, size, WIDTH):
            simd.store(buffer, at + i, simd.splat(source[start], WIDTH))
        return
    while stride == 1 and done + 8 <= size:
        simd.store(buffer, at + done, simd.load(source, start + done, 8))
        done += 8
    for i in range(done, (size + WIDTH - 1) // WIDTH * WIDTH):
        buffer[at + i] = source[start + (i if i < size else size - 1) * stride]


def kernel_named_after(formula: Compiled, loop: Callable[..., Any], suffix: str = "") -> Compiled:
    """Compile a closure over a formula, cached under the formula's name."""
    loop.__qualname__ = f"{formula.__module__.rpartition('.')[2]}.{formula.__name__}{suffix}"
    return kernel(loop)
