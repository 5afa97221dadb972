"""The ends of profile intervals, by Newton's method on the two conditions that define them.

At an end the other parameters are at their maximum, and the log-likelihood is on the cut (Venzon
and Moolgavkar 1988). Each step solves for both at once, so an end takes two or three evaluations.
Where the last step was short the others are at their maximum already, and the value alone will do.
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
from quincunx.kernels.expressions.interpreter import DERIVATIVES, FIRST, STATE, VALUE
from quincunx.kernels.solver.algebra import factor, solve_lower, solve_upper
from quincunx.kernels.solver.steps import POSITIVE, Model, evaluate, quadratic

MOST_STEPS = 12
# In standard errors: what the last step may leave. That is about the square of its length, times
# the bend in the root of the deviance, which shows in the distance from Wald's end.
_ON_THE_CUT = 1e-7
# An end this far from Wald's, as a ratio of distances, may lie on another peak's slope.
MOST_ASYMMETRY = 2.5


@pointer_routine
def _end(
    model: Any,
    held: int,
    wald: float,
    top: float,
    drop: float,
    noise: float,
    point: Pointer,
    step: Pointer,
    memory: Pointer,
) -> float:
    """Set out from the peak by a first step, which moves the held parameter to Wald's end."""
    keep_small()
    k, goal, centre, reach, is_found = model.k, math.sqrt(2 * drop), point[held], 0.0, False
    matrix, flags, drift, at = (
        pointer(step, k),
        memory,
        pointer(memory, 2 * k),
        pointer(memory, 3 * k),
    )
    rate, bend, is_close = 0.0, 0.0, False
    for _ in range(MOST_STEPS):
        for j in range(k):
            x, flags[j], flags[k + j] = point[j], j != held, model.limits[2 * k + j] >= POSITIVE
            if j == held:
                reach += step[j] / wald * (centre / x if flags[k + j] else 1.0)
            if step[j]:
                point[j] = x * math.exp(step[j] / x) if flags[k + j] else x + step[j]
                if not model.box[j] < point[j] < model.box[k + j]:
                    return math.nan
        if not 1 / MOST_ASYMMETRY < reach < MOST_ASYMMETRY:
            break
        if is_found:
            return point[held]
        if is_close:
            evaluate(model, VALUE, point, -math.inf, at)
            excess = math.sqrt(2 * abs(top - at[0])) - goal
            end = point[held] + excess * rate
            if abs(excess) * bend < _ON_THE_CUT and model.box[held] < end < model.box[k + held]:
                return end
        evaluate(model, DERIVATIVES, point, -math.inf, at)
        rounding = quadratic(model, point, at, flags, step)
        if not (at[0] > -math.inf and rounding > 0 and factor(k, matrix, 0.0, step, matrix)):
            break
        for j in range(k):  # how the others follow the held parameter
            drift[j] = (
                -at[1 + k + (j * k + held if j > held else held * k + j)] if flags[j] else 0.0
            )
        gain, slope = solve_lower(k, matrix, step, step) / 2, at[1 + held]
        solve_lower(k, matrix, drift, drift)
        for j in range(k):
            slope += drift[j] * step[j]
        depth = math.sqrt(2 * (top - at[0] - gain)) if top > at[0] + gain else math.nan
        if not (gain < 3 * drop and slope * wald < 0 and depth > 0):
            break
        miss, rate = abs(depth - goal) + math.sqrt(gain), depth / slope
        move, bend = (depth - goal) * rate, abs(reach - 1) + miss
        is_found = miss * miss * bend < _ON_THE_CUT or miss < 3 * (noise + rounding)
        is_close = miss * miss * bend * bend < _ON_THE_CUT
        for j in range(k):
            step[j] += move * drift[j]
        solve_upper(k, matrix, step)
        step[held] = move
    return math.nan


@pointer_kernel
def profile_ends(
    start: int,
    stop: int,
    handle: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    limits: Array,
    noise: float,
    peak: Array,
    top: float,
    root: Array,
    drop: float,
    wanted: Array,
    ends: Array,
) -> None:
    """Item 2 j is the low end of parameter ``wanted[j]``, and the next item is its high end.

    An end is NaN unless the likelihood stayed concave, and inside the bounds, all the way there.
    ``root.T @ root`` is the covariance, and a parameter with no variance is held where it is.
    """
    keep_small()
    k = peak.size
    memory = np.empty(ALIGNMENT + work_size + 2 * k * k + 10 * k)
    for item in range(start, stop):
        work, bounds, roots = aligned(memory), pointer(limits, 0), pointer(root, 0)
        held, side = pointer(wanted, item // 2)[0], item % 2
        box, point, step = (
            pointer(work, work_size),
            pointer(work, work_size + 3 * k),
            pointer(work, work_size + 4 * k),
        )
        model = Model(
            handle,
            pointer(code, 0),
            pointer(layout, 0),
            pointer(data, 0),
            work,
            0 * k,
            k,
            bounds,
            box,
        )
        for j in range(k):
            point[j], step[j] = pointer(peak, j)[0], 0.0
            box[j], box[k + j] = (
                (bounds[j], bounds[k + j]) if roots[j * k + j] else (point[j], point[j])
            )
            for i in range(k):
                step[j] += roots[i * k + j] * roots[i * k + held]
        work[STATE], work[FIRST] = 0.0, 1.0
        end, length = point[held], math.sqrt(2 * drop / step[held])
        if step[held]:
            for j in range(k):
                step[j] *= length if side else -length
            end = _end(
                model, held, step[held], top, drop, noise, point, step, pointer(step, k + k * k)
            )
        pointer(ends, side * k + held)[0] = end
