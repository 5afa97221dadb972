"""One kernel that runs any traced formula, so that no model or statistic needs compiling.

A program is a run of steps ``(operation, to, a, b, c)``, whose operands are offsets of registers in
``work``. Between BEGIN and NEXT a register holds a block of rows. A value that is the same in every
row has a register of one vector, which an operand marks by adding SHARED to its offset.

``layout`` says where the inputs lie in ``data``. Input i of data set s starts at
``layout[INPUTS + 2 i] + s * layout[INPUTS + 2 i + 1]``, and the rows of part p of that data set are
the span (first, count) at ``layout[SPANS] + s * layout[SPAN_STRIDE] + 2 p``. Columns are read in
whole vectors, so ``data`` must reach that far; what lies past the last row counts for nothing.
"""

import functools
from typing import Any

import numpy as np
from numba import types

from quincunx.arrays import Array, Pointer
from quincunx.jit import simd
from quincunx.jit.compile import Compiled, inline
from quincunx.jit.pointers import (
    ALIGNMENT,
    FLOAT_POINTER,
    INTEGER_POINTER,
    aligned,
    as_array,
    keep_small,
    pointer,
    pointer_kernel,
)
from quincunx.jit.tuples import read
from quincunx.jit.user_curves import call_handle, compiled_handle
from quincunx.jit.vector_math import any_lane
from quincunx.jit.vector_type import Vector
from quincunx.kernels.buffers import WIDTH

BLOCK = 16 * WIDTH  # enough rows to hide the cost of a step, and few enough for the first cache
SHARED = 1
# ``code[order]`` is where each program starts. Numba compiles afresh for each plain constant.
VALUE: Any = np.intp(0)
DERIVATIVES: Any = np.intp(1)
STATE, FIRST = 0, 1  # the numbers of ``work`` that are no register
_ANY_LENGTH = 2**40
SPANS, SPAN_STRIDE, FUNCTIONS, INPUTS = range(4)

CHAIN, DOT, ADD, SUBTRACT, MULTIPLY, DIVIDE, CALL, LOAD, LOAD_RESULT = range(9)
BEGIN, NEXT, OUTPUT, STORE, CLEAR, END = range(9, 15)
PARAMETER, NUMBER, SCALAR, SCALAR_RESULT, COUNT, SCALAR_LOG = range(15, 21)
COPY, NEGATIVE, SQRT, ABSOLUTE, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, WHERE = range(21, 31)

# Those of every kernel that gives a model's log-likelihood; see `interpret`.
_ARGUMENTS = (
    INTEGER_POINTER,
    INTEGER_POINTER,
    FLOAT_POINTER,
    types.intp,
    types.intp,
    *[FLOAT_POINTER] * 4,
)


@inline
def _operand(work: Pointer, register: int, row: int) -> Vector:
    shared = register & SHARED
    return simd.load(work, register - shared + (row & (shared - 1)), WIDTH)


@inline
def _chain(a: Vector, b: Vector) -> Vector:
    """The product for the chain rule, in which zero times anything is zero."""
    return simd.select((a == 0.0) | (b == 0.0), 0.0, a * b)


@inline
def _dot(work: Pointer, a: int, b: int, rows: int) -> Vector:
    """Sums of `_chain` products, lane by lane. Plain products do unless they give NaN."""
    sums, done = simd.splat(0.0, WIDTH), rows - rows % WIDTH
    for i in range(0, done, WIDTH):
        sums = simd.multiply_add(_operand(work, a, i), _operand(work, b, i), sums)
    if any_lane(sums != sums):
        sums, done = simd.splat(0.0, WIDTH), 0
    for i in range(done, rows, WIDTH):
        inside = simd.from_bits(
            np.uint64((1 << (rows - i if rows - i < WIDTH else WIDTH)) - 1), WIDTH
        )
        sums = sums + simd.select(inside, _chain(_operand(work, a, i), _operand(work, b, i)), 0.0)
    return sums


@inline
def _apply(operation: int, a: Vector, b: Vector, c: Vector) -> Vector:
    """The less common operations, with NumPy's rounding and its treatment of NaN."""
    if operation == COPY:
        return a
    if operation == NEGATIVE:
        return -a
    if operation == SQRT:
        return simd.sqrt(a)
    if operation == ABSOLUTE:
        return simd.absolute(a)
    if operation == MINIMUM:
        return simd.select((a < b) | (a != a), a, b)
    if operation == MAXIMUM:
        return simd.select((a > b) | (a != a), a, b)
    if operation == LESS:
        return simd.select(a < b, 1.0, 0.0)
    if operation == LESS_EQUAL:
        return simd.select(a <= b, 1.0, 0.0)
    if operation == EQUAL:
        return simd.select(a == b, 1.0, 0.0)
    return simd.select(a != 0.0, b, c)


@pointer_kernel
def interpret(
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
    """Write a program's outputs for one data set at one point.

    This is also the contract between a model and the solver. For k parameters ``out`` gets the
    log-likelihood and, if ``order`` is DERIVATIVES, the score and then the lower triangle of the
    k by k information. ``box`` has each parameter's lower bound and then each upper one; they are
    equal for one that is held, whose derivatives are not needed. Nor are any needed below the value
    that ``out[0]`` has on entry. ``work`` lasts from call to call; ``work[STATE]`` is set to 0
    when a new problem begins, and ``work[FIRST]`` says whether it is the first in this memory.
    """
    keep_small()
    at, loop, rows, first, row, left = code[order], 0, 1, 0, 0, 1
    while True:
        operation, to, a, b, c = read(code, at, 1, 5, 1)
        at, i = at + 5, 0
        if operation == CHAIN:  # plain products do unless they give NaN
            check = simd.splat(0.0, WIDTH)
            while i < rows:
                value = simd.multiply_add(_operand(work, a, i), _operand(work, b, i), 0.0)
                simd.store(work, to + i, value)
                check, i = check + value, i + WIDTH
            i = 0 if any_lane(check != check) else rows
            while i < rows:
                simd.store(work, to + i, _chain(_operand(work, a, i), _operand(work, b, i)))
                i += WIDTH
        elif operation == DOT:
            value = _dot(work, a, b, np.intp(rows))
            if row:
                value = value + simd.load(work, to, WIDTH)
            simd.store(work, to, value if left > rows else simd.splat(simd.total(value), WIDTH))
        elif operation == ADD:
            while i < rows:
                simd.store(work, to + i, _operand(work, a, i) + _operand(work, b, i))
                i += WIDTH
        elif operation == SUBTRACT:
            while i < rows:
                simd.store(work, to + i, _operand(work, a, i) - _operand(work, b, i))
                i += WIDTH
        elif operation == MULTIPLY:
            while i < rows:
                simd.store(work, to + i, _operand(work, a, i) * _operand(work, b, i))
                i += WIDTH
        elif operation == DIVIDE:
            while i < rows:
                simd.store(work, to + i, _operand(work, a, i) / _operand(work, b, i))
                i += WIDTH
        elif operation == CALL:  # the places of the loop's a operands follow the step
            call_handle(to, (as_array(work, _ANY_LENGTH), as_array(pointer(code, at), a), rows))
            at += a
        elif operation <= LOAD_RESULT:
            offset, stride = read(layout, INPUTS + 2 * a, 1, 2, 1)
            source = data if operation == LOAD else work
            offset += stride * (data_set if operation == LOAD else b) + first + row
            while i < rows:
                simd.store(work, to + i, simd.load(source, offset + i, WIDTH))
                i += WIDTH
        elif operation >= COPY:
            while i < rows:
                x, y, z = _operand(work, a, i), _operand(work, b, i), _operand(work, c, i)
                simd.store(work, to + i, _apply(operation, x, y, z))
                i += WIDTH
        elif operation == OUTPUT:
            out[to] = work[a]
        elif operation == BEGIN:
            first, left = read(
                layout, layout[SPANS] + data_set * layout[SPAN_STRIDE] + 2 * a, 1, 2, 1
            )
            loop, row, rows = at, 0, left if left < BLOCK else BLOCK
        elif operation == NEXT:
            left, row = left - rows, row + rows
            at, rows = (loop, left if left < BLOCK else BLOCK) if left else (at, 1)
        elif operation == STORE:
            offset = to * (row + left) + row
            while i + WIDTH <= rows:
                simd.store(out, offset + i, simd.load(work, a + i, WIDTH))
                i += WIDTH
            while i < rows:
                out[offset + i] = work[a + i]
                i += 1
        elif operation == CLEAR:
            while i < a:
                out[i] = 0.0
                i += 1
        elif operation == END:
            return
        else:
            if operation == PARAMETER:
                number = point[a]
            elif operation == NUMBER:
                number = simd.reinterpret(np.int64(a), np.float64)
            elif operation == SCALAR_LOG:
                number = np.log(work[a])
            elif operation == COUNT:
                number = 1.0 * layout[layout[SPANS] + data_set * layout[SPAN_STRIDE] + 2 * a + 1]
            else:
                offset, stride = read(layout, INPUTS + 2 * a, 1, 2, 1)
                number = (
                    data[offset + stride * data_set]
                    if operation == SCALAR
                    else work[offset + stride * b]
                )
            simd.store(work, to, simd.splat(number, WIDTH))


@functools.cache
def evaluator(function: Compiled) -> int:
    """What kernels call `interpret` by, or another kernel that keeps its contract."""
    return compiled_handle(function, *_ARGUMENTS)


@pointer_kernel
def tabulate(
    start: int,
    stop: int,
    evaluate: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    order: int,
    points: Array,
    out: Array,
) -> None:
    """Write the outputs at ``points[i]`` to ``out[i]``, for a program that needs no bounds."""
    memory = np.empty(ALIGNMENT + work_size)
    for item in range(start, stop):
        point, row = pointer(points, item * points.shape[1]), pointer(out, item * out.shape[1])
        arguments = pointer(code, 0), pointer(layout, 0), pointer(data, 0), np.intp(0), order
        call_handle(evaluate, arguments + (point, point, row, aligned(memory)))
