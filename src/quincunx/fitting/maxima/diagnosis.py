"""Deciding whether a climb that did not converge has reached a maximum, and if not, what."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.data.options import listed
from quincunx.errors import FitError
from quincunx.fitting.maxima.collapse import find_collapse
from quincunx.fitting.maxima.crossing import crossing
from quincunx.fitting.maxima.information import falls, is_on_a_stair, with_information
from quincunx.fitting.maxima.profile import Profile
from quincunx.fitting.maxima.solver import Solver, replaced
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Limit, Peak, Tops
from quincunx.kernels.solver.differences import wanted_bend
from quincunx.kernels.solver.newton import NOISE
from quincunx.models.model import Model

LEVEL_WITHIN = 1e-3  # a profile that stays this close to the maximum is level
_ROUNDS = 8
_WIDE = 5.0  # a ratio of two values that fit equally well, for a ridge that stops short of infinity
# Rounding moves an exact fit's log-likelihood by several times the root of its number of rows.
_NEEDLE = 0.1
QUIET = 1e-9  # noise below this cannot mislead exact derivatives
VAGUE = 100.0  # an error of this many times its estimate
_CERTAIN = 1e-9  # a row's log probability is as good as 0


def is_exact_fit(noise: Any, rows: Any) -> Any:
    """Whether a curve passes through its rows to the last digit, so that its height is noise."""
    return noise > _NEEDLE * rows**0.5


def slack_for(noise: Any) -> Any:
    """How far apart rounding may put two heights on a level profile."""
    return 30 * np.minimum(noise, 0.1)


def smooth_peak(solver: Solver, tops: Tops, row: int, rows: int) -> Peak | None:
    """The peak that a climb converged to, if its information is to be believed."""
    peak, noise = tops.peak(row), tops.table.item(row, NOISE)
    if peak.root is None or is_exact_fit(noise, rows):
        return None
    is_doubted = not solver.objective.is_exact or QUIET < noise < LEVEL_WITHIN
    if (is_doubted and peak.root.any()) or _is_vague(solver.model, peak.point, peak.root):
        # Differences take a kink for a sharp bend and a curved ridge for a slight one, and noise
        # can stop a climb on an asymptote. A true peak falls as its information says.
        length = min(1.0, 5 * wanted_bend(peak.value, noise) ** 0.5)
        if solver.objective.is_exact:
            length = min(length, (1e3 * noise) ** 0.5) if is_doubted else 0.03
        steps = length * peak.root[peak.root.diagonal() != 0]
        ratios = falls(solver, peak, steps) / (length**2 / 2)
        if ((ratios < 0.6) | (ratios > 5)).any():
            return None
    return peak


def _is_vague(model: Any, point: Array, root: Array) -> bool:
    """Whether a parameter that bends a curve has so large an error as to be on an asymptote."""
    vague = abs(root) > VAGUE * abs(point)
    squares = model.squares if count(vague) and model.functions() else None
    return squares is not None and count(vague & (squares.uses > squares.objective.linear)) > 0


def no_maximum(names: Sequence[str], free: Array) -> FitError:
    return FitError(
        f"no maximum was found for {listed(np.array(names)[free].tolist())}: the likelihood was "
        "still rising and seems unbounded; try another start, bounds, or a simpler model"
    )


def examine(solver: Solver, model: Model, top: Tops, free: Array) -> Peak:
    """The maximum at or above a top, or a `FitError`.

    The score and the information settle a smooth maximum. Where they cannot, on a bound or at a
    kink, each parameter's profile must fall on both sides before it reaches the end of its range.
    """
    escapes: dict[int, float] = {}
    for turn in range(_ROUNDS):
        peak, point = smooth_peak(solver, top, 0, model.n or 1), top.points[0]
        doubtful = free & solver.on_bound(point) if peak else free
        if peak is None:
            if collapse := find_collapse(solver, point, free):
                raise collapse.error(model.names)
            peak = Peak(point, float(top.values[0]), None)
        slack = slack_for(top.noises[0])
        profiles = {i: Profile(solver, free, peak, i) for i in indices(doubtful)}
        reach = partial(crossing, level=peak.value - LEVEL_WITHIN - slack, roughly=True)
        reaches = {i: (reach(profile, -1), reach(profile, 1)) for i, profile in profiles.items()}
        visits = [(point, peak.value), *(profile.highest for profile in profiles.values())]
        highest, value = max(visits, key=lambda visit: visit[1])
        is_rising = value > peak.value + 10 * SAME_HEIGHT + slack
        escaped, (flat, escapes) = escapes, _classified(solver, point, reaches)
        if flat and not escapes and escaped.keys() <= set(flat):  # only rounding ended their way
            flat, escapes = [i for i in flat if i not in escaped], escaped
        if (flat or escapes) and (turn or not is_rising):
            ways = {i: way for i in flat if escapes and (way := _way_out(profiles[i], slack))}
            limit = None
            if len(ways) == len(flat):
                either = tuple(i for i in flat if reaches[i] == (-np.inf, np.inf))
                limit = _at_infinity(solver, model, free, peak, profiles, escapes | ways, either)
            if limit is None:
                raise level_error(model.names, flat, escapes)
            return limit
        if not is_rising or (turn > 3 and value < peak.value + LEVEL_WITHIN):
            peak = peak if peak.root is not None else with_information(solver, peak, free)
            if peak.root is None and solver.objective.is_smooth and model.functions():
                flat = [i for i, p in profiles.items() if _is_a_plateau(p, reaches[i], slack)]
                if not flat and solver.objective.is_exact and is_on_a_stair(solver, peak, free):
                    break
            if flat:
                raise level_error(model.names, flat, {})
            return peak
        top = solver.maximise(highest, free, roots=True)
        if not top.converged[0]:
            top.noises[0] = max(top.noises[0], solver.noise_at(top.points[0], free))
    raise no_maximum(model.names, free)


def _classified(
    solver: Solver, point: Array, reaches: Mapping[int, tuple[float, float]]
) -> tuple[list[int], dict[int, float]]:
    """The parameters that are level, and those that are level only on their way to infinity."""
    flat, escapes = [], {}
    for index, (low, high) in reaches.items():
        floor, ceiling = solver.low[index], solver.high[index]
        reached = [end for end in (low, high) if end in (floor, ceiling) and end != point[index]]
        if not reached:
            continue
        # A ridge such as a * b = constant runs to infinity one way, and down to zero the other.
        other = low if reached[0] == high else high
        if np.isinf(reached[0]) and other not in (floor, ceiling, 0):
            escapes[index] = reached[0]
        else:
            flat.append(index)
    sizes = {i: sorted((abs(a), abs(b))) for i, (a, b) in reaches.items() if a * b >= 0}
    wide = [i for i, (a, b) in sizes.items() if _WIDE * a < b < np.inf and point[i]]
    return (wide if len(wide) > 1 and not (flat or escapes) else flat), escapes


def _is_a_plateau(profile: Profile, reach: tuple[float, float], slack: float) -> bool:
    """Whether a profile is level on the way to zero, as is the width of a step between two rows.

    A peak or an edge that merely lies at zero has begun to fall a quarter of the way out.
    """
    near, far = sorted(reach, key=abs)
    if min(reach) > 0 or max(reach) < 0:
        return _WIDE * abs(near) < abs(profile.peak.point.item(profile.index))
    return profile.at(far / 4) > profile.peak.value - LEVEL_WITHIN / 1000 - slack


def _way_out(profile: Profile, slack: float) -> float:
    """The infinity to which a level parameter can go alone, if there is just one; or else 0.

    So can the contrast of two levels that are both empty. On a ridge none can go alone.
    """
    peak, held = profile.peak, [point[profile.index] for point, _ in profile.visits]
    ends = replaced(peak.point, profile.index, np.array([min(held), max(held)]))
    down, up = profile.solver.values(ends) > peak.value - LEVEL_WITHIN - slack
    return 0.0 if down == up else np.inf if up else -np.inf


def _at_infinity(
    solver: Solver,
    model: Model,
    free: Array,
    peak: Peak,
    profiles: Mapping[int, Profile],
    escapes: Mapping[int, float],
    either_way: tuple[int, ...],
) -> Peak | None:
    """The fit in which these parameters are infinite, if the others have a maximum in that limit.

    The model must have such a limit: one parameter can go there alone, or several make some rows
    certain. Those of a curve that never levels off do neither; they only trade with each other.
    """
    signs, lead = np.zeros(free.size), next(iter(escapes))
    signs[list(escapes)] = np.sign(list(escapes.values()))
    held, profile = signs != 0, profiles[lead]
    way = sorted(profile.visits, key=lambda visit: signs[lead] * visit[0][lead])
    level = [point for point, value in way if value >= peak.value - LEVEL_WITHIN / 10]
    far = [point for point, value in way if peak.value - _CERTAIN <= value][-1]
    top = solver.maximise(far, free & ~held, roots=True)
    for index in list(escapes)[1:]:  # of several that diverge together, the differences are finite
        fewer = held & (np.arange(free.size) != index)
        if (found := solver.maximise(top.points[0], free & ~fewer, roots=True)).converged[0]:
            top, held = found, fewer
    found_peak = smooth_peak(solver, top, 0, model.n or 1)
    if found_peak is None or found_peak.root is None:
        return None
    errors, finite = np.hypot.reduce(found_peak.root, axis=0), (signs == 0) & np.isfinite(far)
    others_stay = (np.abs(level - found_peak.point) <= 0.1 * errors)[:, finite].all()
    goes_alone = len(escapes) == 1 and others_stay
    is_certain = model.terms(found_peak.point) > -_CERTAIN
    makes_certain = (is_certain & (model.terms(way[0][0]) < -_CERTAIN)).any()
    # With no finite parameter, and most rows certain, the outcomes are as good as separated.
    is_separated = not (free & (signs == 0)).any() and (goes_alone or is_certain.mean() > 0.5)
    if is_separated or not (goes_alone or makes_certain):
        return None
    root = found_peak.root * (signs == 0)
    return Peak(found_peak.point, found_peak.value, root, Limit(signs, held, way[0][0], either_way))


def level_error(names: Sequence[str], level: list[int], escapes: Mapping[int, float]) -> FitError:
    flat = [names[i] for i in level]
    if escapes:
        ways = listed([f"{names[i]} goes to {end:+g}" for i, end in escapes.items()])
        also = f" (nor is {listed(flat)})" if flat else ""
        return FitError(
            f"the estimate is unbounded: the likelihood keeps rising as {ways}, so "
            f"it is not identifiable from these data{also}. Perfectly separated outcomes and a "
            "curve that never levels off do this; add bounds, fix a parameter or simplify the model"
        )
    return FitError(
        f"{listed(flat)} {'are' if len(flat) > 1 else 'is'} not identifiable: very different "
        f"values fit equally well; hold one with fixed={{{flat[-1]!r}: ...}}, or simplify "
        "the model"
    )
