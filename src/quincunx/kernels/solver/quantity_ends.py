"""The ends of a function's profile interval, by Newton's method with a Lagrange multiplier.

At an end the log-likelihood is on the cut, and its score is a multiple of the function's gradient.
Each step solves for both at once, as `quincunx.kernels.solver.ends` does for a parameter.
"""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array, Pointer
from quincunx.jit.pointers import (
    ALIGNMENT,
    aligned,
    keep_small,
    pointer,
    pointer_kernel,
    pointer_routine,
)
from quincunx.jit.user_curves import call_handle
from quincunx.kernels.expressions.interpreter import DERIVATIVES, FIRST, STATE
from quincunx.kernels.solver.algebra import factor, solve_lower, solve_upper
from quincunx.kernels.solver.ends import MOST_ASYMMETRY, MOST_STEPS

_ON_THE_CUT = 1e-4  # in standard errors; the last step leaves about its square


@pointer_routine
def _evaluate(function: Any, point: Pointer, box: Pointer, out: Pointer) -> None:
    handle, code, layout, data, work = function
    work[STATE], work[FIRST], out[0] = 0.0, 1.0, -math.inf
    call_handle(handle, (code, layout, data, 0 * handle, DERIVATIVES, point, box, out, work))


@pointer_routine
def _end(
    model: Any,
    quantity: Any,
    k: int,
    size: int,
    slots: Pointer,
    root: Pointer,
    top: float,
    goal: float,
    point: Pointer,
    box: Pointer,
) -> float:
    """From the peak, to where the signed root of the deviance is ``goal``."""
    keep_small()
    step, gradient, few = pointer(box, 2 * k), pointer(box, 3 * k), pointer(box, 4 * k)
    at, own = pointer(box, 5 * k), pointer(box, 6 * k + 1 + k * k)
    score, matrix = pointer(at, 1), pointer(at, 1 + k)
    centre = error = multiplier = 0.0
    for turn in range(MOST_STEPS):
        for i in range(size):
            few[i] = point[slots[i]]
        _evaluate(quantity, few, few, own)
        for j in range(k):
            gradient[j] = step[j] = 0.0
        for i in range(size):
            gradient[slots[i]] = own[1 + i]
        if turn == 0:  # the first step goes to Wald's end
            for i in range(k):
                along = 0.0
                for j in range(k):
                    along += root[i * k + j] * gradient[j]
                for j in range(k):
                    step[j] += along * root[i * k + j]
                error += along * along
            centre, error = own[0], math.sqrt(error)
            multiplier, move = goal / error, 0.0
            for j in range(k):
                step[j] *= multiplier
            miss = math.inf
        else:
            if not 1 / MOST_ASYMMETRY < (own[0] - centre) / (goal * error) < MOST_ASYMMETRY:
                break
            _evaluate(model, point, box, at)
            for i in range(size):
                for j in range(i + 1):
                    matrix[slots[i] * k + slots[j]] += multiplier * own[1 + size + i * size + j]
            for i in range(k):  # stiffness across the level surface changes no step within it
                moves = box[i] < box[k + i]
                for j in range(i + 1):
                    entry = matrix[i * k + j] + 10 * gradient[i] * gradient[j] / (error * error)
                    matrix[i * k + j] = entry if moves and box[j] < box[k + j] else i == j
            for j in range(k):
                if box[j] == box[k + j]:
                    score[j] = gradient[j] = 0.0
            if not factor(k, matrix, 0.0, step, matrix):
                break
            gain, across = solve_lower(k, matrix, score, step), 0.0
            length = solve_lower(k, matrix, gradient, gradient)
            for j in range(k):
                across += gradient[j] * step[j]
            gain, slope = abs(gain - across * across / length) / 2, across / length
            if not (gain < goal * goal and slope * goal < 0 and top > at[0] + gain):
                break
            depth = math.sqrt(2 * (top - at[0] - gain))
            move, multiplier = (depth - abs(goal)) * depth / slope, -slope * abs(goal) / depth
            for j in range(k):
                step[j] += (move - across) / length * gradient[j]
            solve_upper(k, matrix, step)
            miss = abs(depth - abs(goal)) + math.sqrt(gain)
        for j in range(k):
            point[j] += step[j]
            if step[j] and not box[j] < point[j] < box[k + j]:
                return math.nan
        if miss < _ON_THE_CUT:
            return own[0] + move
    return math.nan


@pointer_kernel
def quantity_ends(
    start: int,
    stop: int,
    handle: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    own_handle: int,
    own_code: Array,
    own_layout: Array,
    own_data: Array,
    own_size: int,
    slots: Array,
    limits: Array,
    root: Array,
    top: float,
    goal: float,
    rows: Array,
) -> None:
    """Item 0 is the low end and item 1 the high, or NaN if the way there is not smooth and short.

    The second objective's value is the function, of the parameters at ``slots``. Each of ``rows``
    has room for its end, and then the peak, which becomes the point at that end.
    """
    keep_small()
    k = root.shape[0]
    memory, own_memory = np.empty(ALIGNMENT + work_size), np.empty(ALIGNMENT + own_size)
    spare = np.empty(2 * k * k + 7 * k + 2)
    for item in range(start, stop):
        model = handle, pointer(code, 0), pointer(layout, 0), pointer(data, 0), aligned(memory)
        own = pointer(own_code, 0), pointer(own_layout, 0), pointer(own_data, 0)
        quantity = (own_handle,) + own + (aligned(own_memory),)
        row, box, roots = pointer(rows, item * (1 + k)), pointer(spare, 0), pointer(root, 0)
        for j in range(2 * k):
            box[j] = pointer(limits, j)[0] if roots[j % k * (k + 1)] else row[1 + j % k]
        places, signed = pointer(slots, 0), goal if item else -goal
        row[0] = _end(
            model, quantity, k, slots.size, places, roots, top, signed, pointer(row, 1), box
        )
