"""A regression's log-likelihood, score and information: X'u and X'WX, a block of rows at a time.

A row's log density depends on the coefficients only through a few *predictors*, each a linear
combination of columns. An ordinary parameter counts as one whose only column is ones. A program of
the interpreter gives the row's derivatives in the predictors, u and W, and the chain rule gives
the rest. So the program is the same for any number of coefficients. The commonest models have a
loop of `quincunx.kernels.regression.canonical` in its place.

``layout`` starts with the fields named in the first list below, and then has the place of each
*part*: a table of rows, whose own fields are in the second list. After these come three numbers
for each input of its program (its place in ``data``, its stride from one data set to the next, and
whether it varies by row), and then five for each predictor (the place of its first column, the
stride between columns, their number, the place of its offsets, and where in ``layout`` the
positions of its coefficients are). Columns are read in whole vectors, and are finite that far.
"""

import numpy as np

from quincunx.arrays import Array, Pointer
from quincunx.jit import simd
from quincunx.jit.pointers import (
    ALIGNMENT,
    aligned,
    as_array,
    keep_small,
    pointer,
    pointer_kernel,
    pointer_routine,
)
from quincunx.jit.tuples import read
from quincunx.jit.user_curves import call_handle, call_python
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.regression.products import nine_dots
from quincunx.kernels.solver.algebra import dot

# OTHERS is the place of the layout for the summands with no predictors, or 0 if there are none.
SIZE, INTERPRET, OTHERS, CALLBACK, SHARES, N_PARTS, PARTS = range(7)
# The program's inputs are copied to ``work[STAGE:]``, a block each, and then the predictors.
CODE, LAYOUT, SPAN, SPAN_STRIDE, CONSTANT, CONSTANT_STRIDE, STAGE, BLOCK = range(8)
N_INPUTS, N_PREDICTORS, LOOP, PART_FIELDS = range(8, 12)  # LOOP is a handle, or 0 for the program
NO_OFFSETS, ORDINARY = -1, -2  # in place of the offsets


@pointer_routine
def _add_information(
    layout: Pointer,
    data: Pointer,
    one: int,
    other: int,
    weights: Pointer,
    block: int,
    rows: int,
    information: Pointer,
    work: Pointer,
) -> None:
    """Add X'WZ for the predictors at two places of the layout. ``data`` starts at the block."""
    place, stride, width, _, slots = read(layout, one, 1, 5, 1)
    other_place, step, other_width, _, other_slots = read(layout, other, 1, 5, 1)
    size, sums = layout[SIZE], pointer(work, 3 * block)
    for i in range(0, width, 3):
        height = 3 if width - i > 3 else width - i
        for a in range(3):  # spare columns repeat the first, and their sums are not used
            column = pointer(data, place + (i + a * (a < height)) * stride)
            for row in range(0, rows, WIDTH):
                weighted = simd.load(weights, row, WIDTH) * simd.load(column, row, WIDTH)
                simd.store(work, a * block + row, weighted)
        end = i + height if one == other else other_width
        for j in range(0, end, 3):
            columns, left = pointer(data, other_place + j * step), end - j
            nine_dots(work, block, columns, step * (left > 1), 2 * step * (left > 2), rows, sums)
            for a in range(height):
                last = a + 1 if one == other and i == j else 3 if left > 3 else left
                for b in range(last):
                    p, q = layout[slots + i + a], layout[other_slots + j + b]
                    times = 2.0 if p == q and one != other else 1.0
                    information[p * size + q if p > q else q * size + p] += times * sums[3 * a + b]


@pointer_routine
def _set_predictor(
    layout: Pointer, data: Pointer, at: int, point: Pointer, rows: int, out: Pointer
) -> None:
    place, stride, width, offsets, slots = read(layout, at, 1, 5, 1)
    for i in range(0, rows, WIDTH):
        start = simd.splat(0.0, WIDTH) if offsets < 0 else simd.load(data, offsets + i, WIDTH)
        simd.store(out, i, start)
    for j in range(0, width, 3):  # spare columns repeat the first, with a coefficient of zero
        columns, left, own = pointer(data, place + j * stride), width - j, slots + j
        second, b = (stride, point[layout[own + 1]]) if left > 1 else (0, 0.0)
        third, c = (2 * stride, point[layout[own + 2]]) if left > 2 else (0, 0.0)
        a = point[layout[own]]
        for i in range(0, rows, WIDTH):
            total = simd.multiply_add(simd.load(columns, i, WIDTH), a, simd.load(out, i, WIDTH))
            total = simd.multiply_add(simd.load(columns, second + i, WIDTH), b, total)
            simd.store(out, i, simd.multiply_add(simd.load(columns, third + i, WIDTH), c, total))


@pointer_routine
def _add_block(
    code: Pointer,
    layout: Pointer,
    part: int,
    data: Pointer,
    data_set: int,
    first: int,
    count: int,
    order: int,
    point: Pointer,
    out: Pointer,
    work: Pointer,
) -> None:
    stage, block, n_inputs, m = read(layout, part + STAGE, 1, 4, 1)
    rows, own = (count + WIDTH - 1) // WIDTH * WIDTH, pointer(data, first)
    predictors, n_outputs = part + PART_FIELDS + 3 * n_inputs, 1 + order * (m + m * (m + 1) // 2)
    results = pointer(work, stage + (n_inputs + m) * block)
    scratch = pointer(results, n_outputs * block)
    for j in range(n_inputs):
        place, stride, by_row = read(layout, part + PART_FIELDS + 3 * j, 1, 3, 1)
        place += stride * data_set + by_row * first
        for i in range(0, rows if by_row else 1, WIDTH):
            simd.store(work, stage + j * block + i, simd.load(data, place + i, WIDTH))
    for a in range(m):  # the program's own point, at which a predictor is its input plus zero
        at, scratch[a] = predictors + 5 * a, 0.0
        if layout[at + 3] == ORDINARY:
            scratch[a] = work[stage + (n_inputs + a) * block] = point[layout[layout[at + 4]]]
        else:
            _set_predictor(
                layout, own, at, point, rows, pointer(work, stage + (n_inputs + a) * block)
            )

    if layout[part + LOOP]:
        call_handle(layout[part + LOOP], (pointer(work, stage), block, n_inputs, rows, results))
    else:  # the program's data set number v is the first v vectors of its inputs
        program = pointer(code, layout[part + CODE]), pointer(layout, layout[part + LAYOUT]), work
        arguments = rows // WIDTH, order, scratch, scratch, results, work
        call_handle(layout[INTERPRET], program + arguments)
    for j in range(n_outputs):
        for i in range(count, rows):
            results[j * rows + i] = 0.0

    sums = simd.splat(0.0, WIDTH)
    for i in range(0, rows, WIDTH):
        sums = sums + simd.load(results, i, WIDTH)
    out[0] += simd.total(sums)
    weights, information = pointer(results, (1 + m) * rows), pointer(out, 1 + layout[SIZE])
    for a in range(m * order):
        at = predictors + 5 * a
        place, stride, width, _, slots = read(layout, at, 1, 5, 1)
        for j in range(width):
            slope = dot(pointer(results, (1 + a) * rows), pointer(own, place + j * stride), rows)
            out[1 + layout[slots + j]] += slope
        for b in range(a + 1):
            other = predictors + 5 * b
            _add_information(layout, own, at, other, weights, block, rows, information, scratch)
            weights = pointer(weights, rows)


@pointer_kernel
def cross_products(
    code: Pointer,
    layout: Pointer,
    data: Pointer,
    item: int,
    order: int,
    point: Pointer,
    box: Pointer,
    out: Pointer,
    work: Pointer,
) -> None:
    """Keep the contract of `interpret`, for one share of the blocks of one data set.

    With one share, ``item`` is the data set. Otherwise the outputs of its shares add up to its own.
    """
    keep_small()
    size, shares = layout[SIZE], layout[SHARES]
    data_set, share = item // shares, item % shares
    if layout[OTHERS] and not share:
        others = code, pointer(layout, layout[OTHERS]), data
        call_handle(layout[INTERPRET], others + (data_set, order, point, box, out, work))
    else:
        for j in range(1 + order * size * (1 + size)):
            out[j] = 0.0
    for number in range(layout[N_PARTS]):
        part = layout[PARTS + number]
        span, span_stride, constant, constant_stride = read(layout, part + SPAN, 1, 4, 1)
        first, count = read(layout, span + data_set * span_stride, 1, 2, 1)
        block = layout[part + BLOCK]
        blocks = (count + block - 1) // block
        for i in range(blocks * share // shares, blocks * (share + 1) // shares):
            left = count - i * block
            rows, at = block if left > block else left, first + i * block
            _add_block(code, layout, part, data, data_set, at, rows, order, point, out, work)
        if not share:
            out[0] += data[constant + data_set * constant_stride]


@pointer_kernel
def by_shares(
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
    """The same for a large data set, through a Python function that hands `shares` to threads."""
    size = layout[SIZE]
    arrays = as_array(point, size), as_array(out, 1 + order * size * (1 + size))
    call_python(layout[CALLBACK], data_set, arrays)


@pointer_kernel
def shares(
    start: int,
    stop: int,
    evaluate: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    first: int,
    order: int,
    point: Array,
    out: Array,
) -> None:
    """Write the outputs of `cross_products` for item ``first + i`` to ``out[i]``."""
    memory = np.empty(ALIGNMENT + work_size)
    for i in range(start, stop):
        model, at = (pointer(code, 0), pointer(layout, 0), pointer(data, 0)), pointer(point, 0)
        row = pointer(out, i * out.shape[1])
        call_handle(evaluate, model + (first + i, order, at, at, row, aligned(memory)))
