"""The one optimiser: Newton's method in a trust region, with bounds, on a batch of problems.

Each step maximises the quadratic that the score and the information define, within a radius that
grows when the quadratic predicted well and shrinks when it did not (Nocedal and Wright 2006,
chapter 4). Lengths are scaled by the information's diagonal, so units do not matter. Three things
are added for likelihoods:

- Parameters in which a curve is linear are solved for after each step, which keeps a least-squares
  climb on the floor of its valley (variable projection; Golub and Pereyra 1973).
- A climb that is slow changes between the plain and the log scale, on which ridges such as that of
  a exp(b x) are straight.
- At a kink or an edge the steps that fail add stiffness; see `quincunx.kernels.solver.kinks`.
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
from quincunx.kernels.expressions.interpreter import DERIVATIVES, FIRST, STATE, VALUE
from quincunx.kernels.solver.algebra import factor, solve_lower, solve_upper
from quincunx.kernels.solver.steps import (
    LIMITED,
    LINEAR,
    POSITIVE,
    Model,
    advance,
    evaluate,
    quadratic,
    trust_step,
)

# A row of results is the log-likelihood, its noise, the status, the point, and perhaps a root.
HEIGHT, NOISE, STATUS, POINT = range(4)
# CONVERGED is a smooth, isolated maximum over the parameters that are not on a bound. STALLED is
# anywhere else that no step improves: a kink, a ridge or an asymptote. BLOCKED is the same beside
# impossible values, and IMPOSSIBLE is a start among them. UNFINISHED ran out of steps. KINKED met
# too many failures, and should go on with stiffness.
CONVERGED, STALLED, BLOCKED, UNFINISHED, IMPOSSIBLE, KINKED = range(6)

# At a maximum the information settles as the steps shrink. On an asymptote or a ridge it keeps
# changing by a factor, however little there is left to gain.
_SETTLED = 0.02
_LEAST_PIVOT = 3e-14  # of the diagonal; sums of products are no more accurate than this
_NO_GAIN = 1e-10
_UNDAMPED = 1e-6  # the radius hardly holds back a linear parameter, since it is solved for
_MOST_IDLE, _LONGEST_PHASE = 4, 40  # steps that gain nothing, and steps on one scale
_FAILURES_AT_A_KINK = 3
# Newton's step is believed if it promises less than the first and loses less than the second. What
# it misses by is then the function's own noise.
_TINY_GAIN, _SMALL_GAIN = 1e-6, 1e-5
_FAR_GAIN = 50.0  # above this an exponential wall may need steps longer than Newton's
# The log step towards a limit at infinity is 1, and below 1/2 if the maximum is finite.
_TOWARDS_LIMIT = 0.7
_NEAR_LIMIT = 1e3  # a limit has no slope to say whether to leave it, so a climb starts from here


@pointer_routine
def _solve_linear(model: Any, point: Pointer, at: Pointer, flags: Pointer) -> None:
    """Move the linear parameters to their best values."""
    keep_small()
    k = model.k
    step, matrix = pointer(flags, 2 * k), pointer(flags, 3 * k)
    for j in range(k):
        flags[j], flags[k + j] = model.limits[2 * k + j] == LINEAR, 0.0
    quadratic(model, point, at, flags, step)
    for j in range(k):
        flags[j] = matrix[j * k + j]
    if factor(k, matrix, 1e-14, flags, matrix):
        solve_lower(k, matrix, step, step)
        solve_upper(k, matrix, step)
        for j in range(k):
            x, low, high = point[j] + step[j], model.box[j], model.box[k + j]
            point[j] = low if x < low else high if x > high else x


@pointer_routine
def _begin(model: Any, point: Pointer) -> bool:
    """Bring a start inside the bounds, and say whether it has linear parameters."""
    keep_small()
    k, box, has_linear = model.k, model.box, False
    for j in range(k):
        low, high = box[j], box[k + j]
        if low < high and point[j] == math.inf:
            point[j] = low + _NEAR_LIMIT
        point[j] = low if point[j] < low else high if point[j] > high else point[j]
        if low < high and model.limits[2 * k + j] == LINEAR:
            # From zero, no digits are lost to a start of the wrong size.
            has_linear, point[j] = True, low if low > 0 else high if high < 0 else 0.0
    return has_linear


@pointer_routine
def _has_settled(k: int, matrix: Pointer, root: Pointer, pivots: Pointer) -> bool:
    """Whether the information is positive definite, and as it was at the last step."""
    keep_small()
    settled = is_concave = factor(k, matrix, 0.0, pivots, root)
    for j in range(k):
        pivot = root[j * k + j] if is_concave else math.nan
        settled &= abs(pivot - pivots[j]) < _SETTLED * pivot
        settled &= pivot * pivot > _LEAST_PIVOT * matrix[j * k + j]
        pivots[j] = pivot
    return settled


@pointer_routine
def _choose(model: Any, point: Pointer, pinned: Pointer, on_logs: bool, flags: Pointer) -> bool:
    """Say which parameters may move, and which on the log scale. True if none is pinned."""
    keep_small()
    k, all_move = model.k, True
    for j in range(k):
        kind = model.limits[2 * k + j]
        flags[j], all_move = 1 - pinned[j], all_move and not pinned[j]
        flags[k + j] = point[j] != 0 and (kind >= POSITIVE or (on_logs and kind != LINEAR))
    return all_move


@pointer_routine
def _rescale(model: Any, height: float, slope: Pointer, scale: Pointer) -> None:
    """Renew the scale of lengths, which forgets a steeper past only by halves."""
    keep_small()
    k = model.k
    for j in range(k):
        wanted = abs(slope[k + j * k + j]) + slope[j] * slope[j] / (1 + abs(height))
        wanted *= _UNDAMPED if model.limits[2 * k + j] == LINEAR else 1.0
        scale[j] = wanted if wanted > scale[j] / 2 else scale[j] / 2


@pointer_routine
def _stiffened(k: int, matrix: Pointer, flags: Pointer, kept: float, stiffness: Pointer) -> Pointer:
    """The information plus what is kept of the stiffness, written after that."""
    keep_small()
    for i in range(k * k):
        stiffness[i] = kept * stiffness[i] if kept else 0.0
        stiffness[k * k + i] = matrix[i] + stiffness[i] * flags[i // k] * flags[i % k]
    return pointer(stiffness, k * k)


@pointer_routine
def _at_bounds(
    model: Any,
    point: Pointer,
    slope: Pointer,
    share: float,
    step: Pointer,
    trial: Pointer,
    pinned: Pointer,
) -> float:
    """Cut the step to the share that was gone, and give the whole step's first-order gain.

    A parameter on its bound that its score pulls in, but the others push out, is pinned. One that
    is heading for a limit at infinity is tried there.
    """
    keep_small()
    k, rise = model.k, 0.0
    for j in range(k):
        change = step[j]
        rise, step[j] = rise + slope[j] * change, share * change
        if not share and change and point[j] == model.box[j + k * (change > 0)]:
            pinned[j] = 1.0
        if (
            model.limits[2 * k + j] == LIMITED
            and slope[j] * change < 0.2
            and change > _TOWARDS_LIMIT * point[j]
        ):
            trial[j] = model.box[k + j]
    return rise


@pointer_routine
def _climb(
    model: Any, steps: int, tolerance: float, stiffen: int, row: Pointer, flags: Pointer
) -> int:
    """Climb from the point in a row of results. The rest of its memory follows the ``flags``."""
    keep_small()
    k, point, known_noise = model.k, pointer(row, POINT), row[NOISE]
    size = k * k + 3 * k
    logged, root, slope = pointer(flags, k), pointer(flags, 2 * k), pointer(flags, size)
    matrix, here, there = pointer(slope, k), pointer(slope, size), pointer(slope, 2 * size)
    scratch, stiffness, scale = (
        pointer(there, size),
        pointer(there, 2 * size),
        pointer(there, 4 * size),
    )
    pivots, pinned = pointer(scale, k), pointer(scale, 2 * k)
    trial, step = pointer(scale, 3 * k), pointer(scale, 4 * k)
    for j in range(3 * k):
        scale[j] = 0.0
    has_linear, order = _begin(model, point), DERIVATIVES if steps else VALUE
    evaluate(model, DERIVATIVES if has_linear else order, point, -math.inf, here)
    if has_linear and here[0] > -math.inf:
        _solve_linear(model, point, here, scratch)
        evaluate(model, order, point, -math.inf, here)
    row[HEIGHT] = phase_start = here[0]
    if phase_start == -math.inf:
        return IMPOSSIBLE

    radius, guess, stretch, seen_noise, kept = math.inf, 1e-3, 1.0, 0.0, 0.0
    no_gain = _NO_GAIN + (tolerance / 30 if stiffen > 0 else 0.0)
    phase = age = idle = failures = 0
    is_blocked = was_newton = False
    for _ in range(steps):
        height, all_move = here[0], _choose(model, point, pinned, phase % 2 == 1, flags)
        rounding = quadratic(model, point, here, flags, slope)
        row[NOISE] = noise = known_noise + seen_noise + abs(rounding)
        if _has_settled(k, matrix, root, pivots) & was_newton & all_move & (rounding > 0):
            left = solve_lower(k, root, slope, step) / 2
            if left < tolerance + seen_noise + k * noise * noise:
                solve_upper(k, root, step)
                advance(model, point, step, 1.0, logged, point)
                row[HEIGHT] += left
                return CONVERGED
        was_newton = False
        if (idle >= _MOST_IDLE) | (age >= _LONGEST_PHASE):
            if phase and height - phase_start < 10 * (no_gain + noise):
                return BLOCKED if is_blocked else STALLED
            phase, radius, phase_start, kept = phase + 1, math.inf, height, 0.0
            age = idle = failures = 0
            continue

        # Propose a step, and see what it gains.
        _rescale(model, height, slope, scale)
        used = _stiffened(k, matrix, flags, kept, stiffness) if stiffen > 0 else matrix
        shift, length = trust_step(k, slope, used, scale, radius, guess, root, step)
        guess, kept = shift / 9 + 1e-15 if shift else guess, 1.0 * (kept > 0)
        if not length < math.inf:
            idle += _MOST_IDLE
            continue
        share = advance(model, point, step, stretch, logged, trial)
        rise, part = (
            _at_bounds(model, point, slope, share, step, trial, pinned),
            share if share < 1 else 1.0,
        )
        if not share:
            continue
        promised = part * rise - part * part * (rise - shift * length * length) / 2
        is_newton = (shift == 0) & (share >= 1) & (kept == 0)
        floor = height - (1.0 if failures >= _FAILURES_AT_A_KINK else _SMALL_GAIN + 10 * noise)
        evaluate(model, DERIVATIVES, trial, -math.inf if has_linear else floor, there)
        if has_linear and -math.inf < there[0] < height + 0.75 * promised - noise:
            _solve_linear(model, trial, there, scratch)
            evaluate(model, DERIVATIVES, trial, -math.inf, there)
        gain = there[0] - height
        if is_newton & (promised < _TINY_GAIN) & (promised <= abs(gain - promised) < _SMALL_GAIN):
            seen_noise = abs(gain - promised)
            noise += seen_noise
        idle = idle + 1 if promised < no_gain + noise else 0

        # Learn from it, and take it if it gained.
        is_explained = False
        if (gain < 0.25 * promised - noise) & (stretch == 1):
            failures, is_blocked = failures + 1, gain == -math.inf
            if (failures > _FAILURES_AT_A_KINK) & (stiffen > 0):
                scratch[0] = promised
                arguments = model, point, trial, step, flags, slope, here, there, stiffness, scratch
                call_handle(stiffen, arguments)
                is_explained = scratch[0] != 0
            elif (failures > 2 * _FAILURES_AT_A_KINK) & (is_blocked | (stiffen < 0)):
                return KINKED
            kept, radius = (1.0, radius) if is_explained else (kept, share * length / 4)
        elif (gain > 0.75 * promised) & (radius < 3 * share * length):
            radius = 3 * share * length
        is_far = is_newton & (promised > _FAR_GAIN) & (1.15 * promised < gain < 1.5 * promised)
        stretch = 2 * stretch if is_far else 1.0
        if gain > 1e-4 * promised - noise:
            for j in range(k):
                point[j], pinned[j] = trial[j], 0.0
            here, there, was_newton = there, here, is_newton
            age += (gain > _SMALL_GAIN) | (kept == 0)
            row[HEIGHT], kept = here[0], kept if is_explained else kept / 2
    return UNFINISHED


@pointer_kernel
def climb(
    start: int,
    stop: int,
    handle: int,
    code: Array,
    layout: Array,
    data: Array,
    work_size: int,
    limits: Array,
    steps: int,
    tolerance: float,
    noise: float,
    stiffen: int,
    sets: Array,
    free: Array,
    rows: Array,
) -> None:
    """Climb from the point in ``rows[i]``, on data set ``sets[i]``, changing those of ``free[i]``.

    Either of those may have one entry for all. With no ``steps`` it only solves for linear
    parameters. It stops where less than ``tolerance`` is left to gain. ``noise`` is that of the
    log-likelihood beyond rounding. ``stiffen`` is the handle of that kernel; or 0 for an objective
    that has no kinks, and -1 for one that may. Rows with room for it get a root of the covariance.
    """
    keep_small()
    k, width = limits.size // 3, rows.shape[1]
    memory = np.empty(ALIGNMENT + work_size + 9 * k + 7 * (k * k + 3 * k))
    for item in range(start, stop):
        work, row, own = aligned(memory), pointer(rows, item * width), item * k % free.size
        box, flags = pointer(work, work_size), pointer(work, work_size + 3 * k)
        data_set, bounds = pointer(sets, item % sets.size)[0], pointer(limits, 0)
        model = Model(
            handle,
            pointer(code, 0),
            pointer(layout, 0),
            pointer(data, 0),
            work,
            data_set,
            k,
            bounds,
            box,
        )
        for j in range(2 * k):
            box[j] = bounds[j] if free[own + j % k] else row[POINT + j % k]
        work[STATE], work[FIRST], row[NOISE] = 0.0, item == start, noise
        row[STATUS] = status = _climb(model, steps, tolerance, stiffen, row, flags)
        for j in range(k if width > POINT + k else 0):
            root = pointer(row, POINT + k + j * k)
            for i in range(k):
                root[i] = flags[j] if i == j and status == CONVERGED else 0.0
            if status == CONVERGED:
                solve_upper(k, pointer(flags, 2 * k), root)
