"""The scratch tile through which general kernels feed a family's small formulas.

A tile is a few columns of numbers that stay in the first-level cache: one for each argument of the
formula, and one for its results. The general kernels do the broadcasting, checking and threading,
and compile once. A formula only ever sees whole vectors, and compiles in a moment.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from quincunx.arrays import Array
from quincunx.kernels import simd
from quincunx.kernels.compile import Compiled, kernel, routine
from quincunx.kernels.vector_type import VectorType

LENGTH = 512
WIDTH = 16  # the lanes of a formula: two registers or more, so that their latencies overlap
SLOTS = 8  # the most arguments of a formula
COUNTS, SUMS, RESULTS = (LENGTH * (SLOTS + column) for column in range(3))  # where they start
FLOATS = types.float64[::1]
_SIZE = LENGTH * (SLOTS + 3)


@register_jitable
def new_tile() -> Array:
    """A tile that starts on a cache line."""
    memory = np.empty(_SIZE + 8)
    return memory[-np.int64(memory.ctypes.data) % 64 // 8 :]


@routine
def stage(tile: Array, at: int, source: Array, start: int, stride: int, size: int) -> None:
    """Copy numbers into a column, repeating the last to fill out a vector."""
    done = 0
    if stride == 0:
        for i in range(0, size, WIDTH):
            simd.store(tile, at + i, simd.splat(source[start], WIDTH))
        return
    while stride == 1 and done + 8 <= size:
        simd.store(tile, at + done, simd.load(source, start + done, 8))
        done += 8
    for i in range(done, (size + WIDTH - 1) // WIDTH * WIDTH):
        tile[at + i] = source[start + (i if i < size else size - 1) * stride]


def _read_twin(tile: Array, offset: int, count: int, lanes: int) -> tuple[Any, ...]:
    starts = range(offset, offset + count * LENGTH, LENGTH)
    return tuple(tile[at] if lanes == 1 else tile[at : at + lanes].copy() for at in starts)


@simd.with_twin(_read_twin)
def read(typer: Any, tile: Any, offset: Any, count: Any, lanes: Any) -> Any:
    """A tuple of vectors from the first ``count`` columns, or of scalars if there is one lane."""
    if not (isinstance(count, types.IntegerLiteral) and isinstance(lanes, types.IntegerLiteral)):
        return None
    item = tile.dtype if lanes.literal_value == 1 else VectorType(tile.dtype, lanes.literal_value)
    result = types.UniTuple(item, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(context.make_array(tile)(context, builder, values[0]).data, [values[1]])
        pointer = context.get_value_type(item).as_pointer()
        starts = [builder.gep(data, [values[1].type(LENGTH * i)]) for i in range(len(result))]
        items = [builder.load(builder.bitcast(start, pointer), align=8) for start in starts]
        return context.make_tuple(builder, result, items)

    return result(tile, types.intp, count, lanes), lower


def kernel_named_after(formula: Compiled, loop: Callable[..., Any]) -> Compiled:
    """Compile a closure over a formula, cached under the formula's name."""
    loop.__qualname__ = f"{formula.__module__.rpartition('.')[2]}.{formula.__name__}"
    return kernel(loop)
