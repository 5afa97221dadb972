"""Many outcomes under the same tiles of weights, a few outcomes at a time."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import ALIGNMENT, aligned, pointer, pointer_kernel
from quincunx.jit.user_curves import call_handle
from quincunx.kernels.expressions.interpreter import VALUE
from quincunx.kernels.statistics.programs import RUN
from quincunx.kernels.statistics.weighted_sums import TILE, accumulate

TOGETHER = 4  # outcomes, so that `accumulate` has its four features at a time


@pointer_kernel
def run_on_outcomes(
    start: int,
    stop: int,
    interpret: int,
    code: Array,
    layouts: Array,
    work_size: int,
    constants: Array,
    weights: Array,
    spans: Array,
    features: Array,
    values: Array,
    flags: Array,
) -> None:
    """`tile_sums` and then `run_program`, with sums that never leave the cache.

    An item is a row of ``features``: (`TOGETHER` outcomes * their features, units). A span is
    (first unit, end unit, slot of the sums, first tile of ``weights``). ``values`` is (outcomes,
    replicates), which need not fill their last tile, and ``flags`` is (outcomes, tiles).
    """
    (outcomes, tiles), width, each = flags.shape, values.shape[1], features.shape[1] // TOGETHER
    sums = np.empty((spans[-1, 2] + 1, features.shape[1], RUN * TILE))
    memory, flat = np.empty(ALIGNMENT + work_size + 2 * RUN * TILE), pointer(sums, 0)
    for item in range(start, stop):
        for first in range(0, tiles, RUN):
            count, work = min(RUN, tiles - first), aligned(memory)
            for i in range(sums.size):
                flat[i] = 0.0
            for s in range(spans.shape[0]):
                low, high, slot, layer = spans[s, 0], spans[s, 1], spans[s, 2], spans[s, 3]
                for i in range(count):
                    tile = weights[layer + first + i, low:high]
                    accumulate(tile, features[item], low, sums[slot], i * TILE)
            out, layout = pointer(work, work_size), pointer(layouts, (count - 1) * layouts.shape[1])
            for j in range(item * TOGETHER, min(outcomes, (item + 1) * TOGETHER)):
                data = pointer(sums, j % TOGETHER * each * RUN * TILE)
                point = pointer(constants, j * constants.shape[1])
                arguments = (pointer(code, 0), layout, data, np.intp(0), VALUE, point, point)
                call_handle(interpret, arguments + (out, work))
                own = pointer(values, j * width + first * TILE)
                for i in range(min(count * TILE, width - first * TILE)):
                    own[i] = out[i]
                for i in range(count):
                    flags[j, first + i] = simd.to_bits(
                        simd.load(out, (count + i) * TILE, TILE) > 0.0
                    )
    sums[0, 0, 0] = memory[0]  # keeps them alive for their pointers


@pointer_kernel
def sums_of_some(
    start: int,
    stop: int,
    masks: Array,
    features: Array,
    outcomes: Array,
    replicates: Array,
    sums: Array,
) -> None:
    """Each group's sums of (terms, outcomes, units) in some replicates of some outcomes."""
    groups, tiles, units = masks.shape
    for item in range(start, stop):
        tile, bit = replicates[item] // TILE, np.uint64(1) << np.uint64(replicates[item] % TILE)
        for group in range(groups):
            words = pointer(masks, (group * tiles + tile) * units)
            for term in range(len(features)):
                own = pointer(features, (term * features.shape[1] + outcomes[item]) * units)
                total = 0
                for unit in range(units):
                    total += own[unit] if words[unit] & bit else 0
                sums[item, group, term] = total
