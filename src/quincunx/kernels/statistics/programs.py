"""A statistic's formula, interpreted on tiles of sums."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import ALIGNMENT, aligned, pointer, pointer_kernel
from quincunx.jit.user_curves import call_handle
from quincunx.kernels.expressions.interpreter import VALUE
from quincunx.kernels.statistics.weighted_sums import TILE

RUN = 8  # the most tiles that share one pass over the steps that do not vary by replicate


@pointer_kernel
def run_program(
    start: int,
    stop: int,
    interpret: int,
    code: Array,
    layouts: Array,
    work_size: int,
    constants: Array,
    sums: Array,
    values: Array,
    flags: Array,
) -> None:
    """Items are the tiles of (outcomes, replicates), the last axes of ``values`` and ``sums``.

    ``layouts[i]`` is for a run of i + 1 tiles. The program writes the values and then one more
    column, whose positive lanes go to ``flags``.
    """
    outputs, tiles = values.shape[0], values.shape[2] // TILE
    memory = np.empty(ALIGNMENT + work_size + (outputs + 1) * RUN * TILE)
    while start < stop:
        count = tiles - start % tiles if tiles - start % tiles < RUN else RUN
        count, work = count if count < stop - start else stop - start, aligned(memory)
        out, point = (
            pointer(work, work_size),
            pointer(constants, start // tiles * constants.shape[1]),
        )
        layout, data = pointer(layouts, (count - 1) * layouts.shape[1]), pointer(sums, start * TILE)
        call_handle(
            interpret, (pointer(code, 0), layout, data, np.intp(0), VALUE, point, point, out, work)
        )
        for i in range(count):
            for j in range(outputs):
                tile = j * values.shape[1] * tiles + start + i
                simd.store(values, tile * TILE, simd.load(out, (j * count + i) * TILE, TILE))
            last = simd.load(out, (outputs * count + i) * TILE, TILE)
            pointer(flags, start)[i] = simd.to_bits(last > 0.0)
        start += count
