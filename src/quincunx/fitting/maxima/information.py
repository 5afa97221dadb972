"""Standard errors at a maximum that the solver could not call smooth, if it has honest ones."""

import numpy as np

from quincunx.arrays import Array, indices
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import Peak

_MOST_TURNS, _SLIGHT_FALL = 8, 1e-6
_AGREES = 0.1  # two measures of the information, relative to it
_FAR_FROM_QUADRATIC = 2.5  # times the half that the fall over one standard error should be


def falls(solver: Solver, peak: Peak, steps: Array) -> Array:
    """The fall in log-likelihood over each step and then its opposite; NaN outside the bounds."""
    points = peak.point + np.concatenate([steps, -steps])
    inside = solver.clip(points)
    return np.where((points == inside).all(axis=1), peak.value - solver.values(inside), np.nan)


def with_information(solver: Solver, peak: Peak, free: Array) -> Peak:
    moving, objective = indices(free & ~solver.on_bound(peak.point)), solver.objective
    has_kinks = objective.is_exact and not objective.is_smooth
    root = (_beside_a_kink if has_kinks else _from_afar)(solver, peak, moving) if moving else None
    if root is None:
        return peak
    whole = np.zeros((free.size, free.size))
    whole[np.ix_(moving, moving)] = np.linalg.qr(root[:, moving]).R  # a diagonal shows what varies
    return Peak(peak.point, peak.value, whole)


def is_on_a_stair(solver: Solver, peak: Peak, free: Array) -> bool:
    """Whether rounding hides a slope, as in lo + (hi - lo) * share when lo has run off to 1e15."""
    score = solver.derivatives(peak.point)[0]
    moving = indices(free & ~solver.on_bound(peak.point) & (score != 0))
    steps = np.eye(free.size)[moving] * (_SLIGHT_FALL / score[moving, None])
    return bool((falls(solver, peak, steps) == 0).any())


def _beside_a_kink(solver: Solver, peak: Peak, moving: list[int]) -> Array | None:
    """A root from the information on one side, if the kink is slight beside a standard error.

    A hinge's knot often lands on a row. A median has no such information; an edge is not slight.
    """
    information = solver.derivatives(peak.point)[1][np.ix_(moving, moving)]
    try:
        root = np.linalg.inv(np.linalg.cholesky(information)) @ np.eye(peak.point.size)[moving]
    except np.linalg.LinAlgError:
        return None
    ratios = falls(solver, peak, root).reshape(2, -1).sum(axis=0)
    return root if (np.abs(np.log(ratios)) < np.log(_FAR_FROM_QUADRATIC)).all() else None


def _from_afar(solver: Solver, peak: Peak, moving: list[int]) -> Array | None:
    """A root from long steps, if two lengths of step agree on it.

    These pass over noise. They turn to follow the principal axes, and so also serve where the
    parameters are too correlated for the information to be formed in their own terms.
    """
    scales = np.array(solver.conditional_scales(peak.point, moving, 1))
    frame, size = np.eye(peak.point.size)[moving] * scales[:, None], len(moving)
    length = 0.05 if solver.objective.is_smooth else 0.3  # in standard errors

    def information(length: float) -> Array:
        steps = length / 2 * np.stack([frame[:, None] + frame, frame[:, None] - frame])
        found = falls(solver, peak, steps.reshape(-1, peak.point.size))
        sums, differences = found.reshape(2, 2, size, size).sum(axis=0)
        return (sums - differences) / length**2

    for _ in range(_MOST_TURNS):
        if not np.isfinite(near := information(length)).all():
            break
        if np.abs(near - np.eye(size)).max() < _AGREES / size:
            far = information(2 * length)
            if not np.abs(far - near).max() < _AGREES:
                break
            return np.linalg.solve(np.linalg.cholesky((4 * near - far) / 3), frame)
        bends, turns = np.linalg.eigh(near)
        frame = (turns / np.sqrt(np.maximum(np.abs(bends), 1e-6))).T @ frame
    return None
