"""The log-likelihood grid of a formula that the interpreter runs."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import ALIGNMENT, aligned, pointer, pointer_kernel
from quincunx.jit.user_curves import call_handle
from quincunx.kernels.expressions.interpreter import SPANS, VALUE


@pointer_kernel
def run_data_sets(
    start: int,
    stop: int,
    evaluate: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    rows: int,
    block: int,
    out: Array,
) -> None:
    """Run a program that has inputs but no parameters. An item is a block of a data set's rows."""
    memory, own = np.empty(ALIGNMENT + work_size), np.empty(layout.size, np.int64)
    for i in range(layout.size):
        own[i] = layout[i]
    blocks, span = (rows + block - 1) // block, layout[SPANS]
    for item in range(start, stop):
        first = item % blocks * block
        own[span], own[span + 1] = first, block if first + block < rows else rows - first
        row = pointer(out, item * out.shape[1])
        arguments = pointer(code, 0), pointer(own, 0), pointer(data, 0), item // blocks, VALUE
        call_handle(evaluate, arguments + (row, row, row, aligned(memory)))
