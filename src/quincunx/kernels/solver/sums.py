"""The sum of two objectives, the second of which takes only some of the parameters.

``layout`` starts with these whole numbers, and the two objectives' own layouts follow them:

    the first's kernel and where its layout starts; the second's kernel, and where its code, layout,
    data and work start; where its arguments go in ``work``; the numbers of parameters in all and of
    the second's; and the second's positions among them, in rising order.

The first's code, data and work are at the start of each.
"""

import math

from quincunx.arrays import Pointer
from quincunx.jit.pointers import keep_small, pointer, pointer_kernel
from quincunx.jit.tuples import read
from quincunx.jit.user_curves import call_handle
from quincunx.kernels.expressions.interpreter import FIRST, STATE, VALUE

HEAD_FIELDS = 10


@pointer_kernel
def add_objectives(
    code: Pointer,
    layout: Pointer,
    data: Pointer,
    data_set: int,
    order: int,
    point: Pointer,
    box: Pointer,
    out: Pointer,
    work: Pointer,
) -> None:
    """It keeps the contract of `interpret`, provided that the second is never above zero."""
    keep_small()
    first, start, second, c, a, d, w, own, k, size = read(layout, 0, 1, HEAD_FIELDS, 1)
    slots, few, floor = pointer(layout, HEAD_FIELDS), pointer(work, own), out[0]
    limits, found, memory = pointer(few, size), pointer(few, 3 * size), pointer(work, w)
    for j in range(size):
        few[j], limits[j], limits[size + j] = point[slots[j]], box[slots[j]], box[k + slots[j]]
    memory[STATE], memory[FIRST], found[0] = 0.0, 1.0, -math.inf
    inputs = pointer(code, c), pointer(layout, a), pointer(data, d)
    call_handle(second, inputs + (data_set, order, few, limits, found, memory))
    if not found[0] > -math.inf:
        out[0] = -math.inf
        return
    out[0] = floor - found[0]
    call_handle(first, (code, pointer(layout, start), data, data_set, order, point, box, out, work))
    out[0] += found[0]
    for i in range(0 if order == VALUE else size):
        out[1 + slots[i]] += found[1 + i]
        for j in range(i + 1):
            out[1 + k + slots[i] * k + slots[j]] += found[1 + size + i * size + j]
