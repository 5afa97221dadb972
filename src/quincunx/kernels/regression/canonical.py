"""The rows of logistic, Poisson and Weibull regressions, in one loop each in place of a program.

Under these links one exponential gives a row's value, its score and its information. ``inputs`` has
columns that lie a block apart: the rows' counts if there are any, the responses, for a Poisson or a
Weibull their logarithms, and then, after ``n_inputs`` of those, the linear predictor and any
ordinary parameter. ``out`` gets a column of ``rows`` for each output.
"""

import functools
import math

from numba import types

from quincunx.arrays import Pointer
from quincunx.jit import simd
from quincunx.jit.compile import Compiled, inline
from quincunx.jit.pointers import FLOAT_POINTER, pointer, pointer_kernel
from quincunx.jit.user_curves import compiled_handle
from quincunx.jit.vector_math import at_least, at_most, atanh_excess, exp_of_ordinary
from quincunx.jit.vector_type import Vector
from quincunx.kernels.buffers import WIDTH

_FARTHEST = 690.0  # a linear predictor whose exponential is an ordinary number
_LOG_2, _ROOT_2 = math.log(2), math.sqrt(2)


@inline
def _row(inputs: Pointer, block: int, is_counted: int, i: int) -> tuple[Vector, Vector]:
    count = simd.load(inputs, i, WIDTH) if is_counted else simd.splat(1.0, WIDTH)
    return count, simd.load(inputs, is_counted * block + i, WIDTH)


@pointer_kernel
def logistic_rows(inputs: Pointer, block: int, n_inputs: int, rows: int, out: Pointer) -> None:
    """For outcomes that are 0 or 1. It overwrites the linear predictor."""
    linear = pointer(inputs, n_inputs * block)
    for i in range(0, rows, WIDTH):  # apart, since a short loop overlaps its long chain of steps
        size = simd.absolute(simd.load(linear, i, WIDTH))
        simd.store(out, i, exp_of_ordinary(-at_most(size, _FARTHEST)))
    for i in range(0, rows, WIDTH):
        (count, x), odds = _row(inputs, block, n_inputs - 1, i), simd.load(out, i, WIDTH)
        sign, likelier = 2.0 * x - 1.0, 1.0 / (1.0 + odds)
        against, rarer = at_most(sign * simd.load(linear, i, WIDTH), 0.0), odds * likelier
        simd.store(out, rows + i, count * sign * simd.select(against < 0.0, likelier, rarer))
        simd.store(out, 2 * rows + i, count * rarer * likelier)
        # log(1 + odds) is 2 atanh(s), with log 2 taken out where that keeps s small.
        halved = simd.select(odds > _ROOT_2 - 1, 1.0, 0.0)
        simd.store(out, i, (odds - halved) / (odds + (2.0 + halved)))
        simd.store(linear, i, simd.multiply_add(halved, -_LOG_2, against))
    for i in range(0, rows, WIDTH):
        s, count = simd.load(out, i, WIDTH), _row(inputs, block, n_inputs - 1, i)[0]
        value = simd.multiply_add(s, -2.0, simd.load(linear, i, WIDTH)) - atanh_excess(s)
        simd.store(out, i, count * value)


@pointer_kernel
def poisson_rows(inputs: Pointer, block: int, n_inputs: int, rows: int, out: Pointer) -> None:
    """Less the value at a rate equal to the response. Rounding is in proportion to the response."""
    logs, linear = pointer(inputs, (n_inputs - 1) * block), pointer(inputs, n_inputs * block)
    for i in range(0, rows, WIDTH):
        eta = at_least(at_most(simd.load(linear, i, WIDTH), _FARTHEST), -_FARTHEST)
        simd.store(out, i, exp_of_ordinary(eta))
    for i in range(0, rows, WIDTH):
        count, x = _row(inputs, block, n_inputs - 2, i)
        eta, rate = simd.load(linear, i, WIDTH), simd.load(out, i, WIDTH)
        value = count * simd.multiply_add(x, eta - simd.load(logs, i, WIDTH), x - rate)
        simd.store(out, i, simd.select((eta > _FARTHEST) & (count > 0.0), -math.inf, value))
        simd.store(out, rows + i, count * (x - rate))
        simd.store(out, 2 * rows + i, count * rate)


@pointer_kernel
def weibull_rows(inputs: Pointer, block: int, n_inputs: int, rows: int, out: Pointer) -> None:
    """In place of the responses there is 1 for an event, and 0 for a time that was outlasted."""
    logs, linear = pointer(inputs, (n_inputs - 1) * block), pointer(inputs, n_inputs * block)
    shape = linear[block]
    log_shape, inverse = math.log(shape) if shape > 0 else math.nan, 1 / shape
    for i in range(0, rows, WIDTH):
        power = shape * (simd.load(logs, i, WIDTH) - simd.load(linear, i, WIDTH))
        simd.store(out, i, exp_of_ordinary(at_least(at_most(power, _FARTHEST), -_FARTHEST)))
    for i in range(0, rows, WIDTH):
        count, event = _row(inputs, block, n_inputs - 2, i)
        log_time, hazard = simd.load(logs, i, WIDTH), count * simd.load(out, i, WIDTH)
        gap, events = log_time - simd.load(linear, i, WIDTH), count * event
        power, excess = shape * gap, hazard - events
        value = events * (log_shape + power - log_time) - hazard
        simd.store(out, i, simd.select((power > _FARTHEST) & (count > 0.0), -math.inf, value))
        simd.store(out, rows + i, shape * excess)
        simd.store(out, 2 * rows + i, events * inverse - gap * excess)
        simd.store(out, 3 * rows + i, shape * shape * hazard)
        simd.store(out, 4 * rows + i, -(excess + power * hazard))
        simd.store(out, 5 * rows + i, events * (inverse * inverse) + gap * gap * hazard)


@functools.cache
def handle_of_rows(loop: Compiled) -> int:
    return compiled_handle(loop, FLOAT_POINTER, types.intp, types.intp, types.intp, FLOAT_POINTER)
