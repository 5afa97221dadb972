"""Where a profile falls to a level: outwards until a step is below it, and then between."""

import math
from typing import NamedTuple

import numpy as np

from quincunx.arrays import count
from quincunx.fitting.maxima.profile import Profile
from quincunx.fitting.maxima.solver import replaced
from quincunx.fitting.maxima.tops import SAME_HEIGHT

_MOST_STEPS = 150
_LEVELLED = 1e-5  # a fall this small over a step that multiplies the distance is an asymptote
_FAR, _ROUGHLY_FAR = 1e6, 1e3  # times the estimate; a profile that is level out there stays so
_ON_THE_CUT = 1e-6  # in standard errors
_AT_ITS_POLE = 1e-40  # from zero or a bound, or less if the estimate is itself near
_DECADES_TO_ZERO = 3  # near enough for a smooth profile to be level, and far from rounding
_CONTINUOUS = 0.1  # in standard errors, between the two sides of zero
_LOST = 100.0  # times the estimate; a jump this far out is rounding
_OVERFLOWS = 1e150  # a ridge that takes another parameter this far ends only for want of range


class _Station(NamedTuple):
    """A value of the parameter, and the root of the deviance, which is nearly linear in it."""

    held: float
    depth: float


def crossing(profile: Profile, side: int, level: float, *, roughly: bool = False) -> float:
    """Where a profile falls to a level on one side; the bound, if it never does.

    ``roughly`` asks only whether it does, and about where.
    """
    solver, index, peak = profile.solver, profile.index, profile.peak
    end = float(solver.high[index] if side > 0 else solver.low[index])
    if peak.estimate[index] == end or (peak.limit and index in peak.limit.either_way):
        return end
    walk = _Walk(profile, side, end, level, roughly)
    inside, step = _Station(walk.origin, 0.0), walk.first_step
    for _ in range(20):
        inside, outside = walk.outwards(inside, step)
        found = end if outside is None else walk.between(inside, outside)
        if isinstance(found, float) and found != end:
            if count((np.abs(profile.last) > _OVERFLOWS) & np.isfinite(profile.last)):
                return end
            if not roughly and (value := profile.across_kinks(found, level)) is not None:
                found = walk.station(found, value)
        if isinstance(found, float):
            return found
        reach = abs(found.held - inside.held) + abs(found.held - walk.origin) / 20
        inside, step = found, side * reach
    return inside.held


class _Walk:
    def __init__(
        self, profile: Profile, side: int, end: float, level: float, roughly: bool
    ) -> None:
        self.profile, self.end, self.level, self.roughly = profile, end, level, roughly
        solver, index, point = profile.solver, profile.index, profile.visits[0][0]
        self.goal, self.origin = math.sqrt(2 * (profile.peak.value - level)), point.item(index)
        if math.isinf(self.origin):  # set out from where it first begins to fall
            rungs = solver.clip(replaced(point, index, 10.0 ** np.arange(20, -10, -1)))
            is_near = solver.values(rungs) > profile.peak.value - self.goal**2 / 100
            self.origin = rungs.item(max(0, int(np.append(is_near, False).argmin()) - 1), index)
            step = self.origin / 2
        else:
            step = (
                0.6 * self.goal * profile.error
                or solver.conditional_scales(point, [index], side)[0]
            )
        self.first_step, self.size = side * step, max(abs(self.origin), step)
        # An estimate that a ridge has driven towards zero is no measure of what is far.
        self.far = (_ROUGHLY_FAR if roughly else _FAR) * max(self.size, 1.0 * roughly)
        self.on_the_cut = self.goal / 2 if roughly else _ON_THE_CUT + 10 * solver.objective.noise

    def station(self, held: float, value: float | None = None) -> _Station:
        value = self.profile.at(held, self.level) if value is None else value
        return _Station(held, math.sqrt(2 * max(self.profile.peak.value - value, 0)))

    def outwards(self, inside: _Station, step: float) -> tuple[_Station, _Station | None]:
        """The last place above the level and the first below it, if there is one."""
        profile = self.profile
        for turn in range(_MOST_STEPS):
            x, held, highest = inside.held, inside.held + step, profile.highest
            # Zero is where a curve changes its nature, so it is visited and not jumped.
            held = (min if step > 0 else max)(0.0 if held * x < 0 else held, self.end)
            new = self.station(held)
            if self.roughly and self._is_lost_in_noise(new, profile.highest[1] - highest[1]):
                profile.highest = highest
                return inside, None
            if new.depth > self.goal and held == 0 != self.end:
                inside, new = self._across_zero(inside, new)
                x, held, step = inside.held, new.held, step if new.held == 0 else new.held * 10
            if new.depth > self.goal:
                return inside, new
            is_level = new.depth**2 - inside.depth**2 < 2 * _LEVELLED
            if held == self.end or (is_level and abs(held - self.origin) > self.far):
                break
            longest = abs(step) * (1 if held == 0 else 4 if turn < 6 else 16)
            slope = (new.depth - inside.depth) / abs(held - x) if held != x else 0
            wanted = (1.03 * self.goal - new.depth) / slope if slope > 0 else longest
            inside, step = new, math.copysign(min(wanted, longest), step)
        return inside, None

    def _across_zero(self, inside: _Station, zero: _Station) -> tuple[_Station, _Station]:
        """The last place above the level, and the next, which may be on the other side of zero.

        A profile can run smoothly through a zero at which its formula fails, as at the power 0 of
        ``c + a * x**b``. Anything else that lies near zero is found on the way there.
        """
        for _ in range(_DECADES_TO_ZERO):
            if (nearer := self.station(inside.held / 10)).depth > self.goal:
                return inside, nearer
            inside = nearer
        beyond = self.station(-inside.held)
        return inside, beyond if abs(beyond.depth - inside.depth) < _CONTINUOUS else zero

    def _is_lost_in_noise(self, new: _Station, rise: float) -> bool:
        """Whether a rise or a fall on the way to infinity is only the function's rounding."""
        profile, change = self.profile, new.depth**2 / 2 if new.depth > self.goal else rise
        times = _FAR if new.held * self.origin < 0 else 2  # past a pole the rounding dies away
        is_far = math.isinf(self.end) and abs(new.held) >= times * abs(self.origin)
        noise_at = profile.solver.noise_at
        return is_far and SAME_HEIGHT < change < 30 * noise_at(profile.last, profile.free)

    def between(self, inside: _Station, outside: _Station) -> float | _Station:
        """The crossing, by false position; or a place farther out, if a climb had only failed."""
        goal, ratio, streak, width = self.goal, 0.5, 0, abs(outside.held - inside.held)
        for turn in range(_MOST_STEPS):
            (x, low), (y, high) = inside, outside
            # Illinois: the end that does not move counts for less and less.
            below = (goal - low) / 2 ** max(0, -streak - 1)
            above = (high - goal) / 2 ** max(0, streak - 1)
            share = below / (below + above) if high < np.inf and (turn < 12 or turn % 2) else 0.5
            if y in (0, self.end) and (turn or high == np.inf):  # close in by ever more decades
                if abs(x - y) <= _AT_ITS_POLE * min(abs(self.origin - y), 1) + 1e-14 * abs(y):
                    return y if y == self.end or (far := self.station(-x)).depth > goal else far
                held = y + (x - y) * max(ratio, 1e-15 * abs(y / (x - y)))
                ratio = max(ratio**2, 1e-8)
            elif high == np.inf and x == self.origin and not turn:
                held = x + (y - x) * 1e-11  # most likely the estimate is itself on this edge
            elif x * y > 0 and not 0.25 < y / x < 4:
                held = x * (y / x) ** min(max(share, 0.1), 0.9)
            else:
                held = x + (y - x) * share
            new = self.station(held)
            if abs(new.depth - goal) < self.on_the_cut:
                return held
            if new.depth < goal:
                inside, streak = new, max(streak, 0) + 1
            else:
                outside, streak = new, min(streak, 0) - 1
            x, y = inside.held, outside.held
            size = 1e-2 * abs(x - self.origin) if self.roughly else 1e-10 * abs(x)
            if abs(y - x) < (size or 1e-10 * width) and y not in (0, self.end):
                break
        if outside.depth < np.inf and (again := self.station(outside.held)).depth < goal:
            return again  # from so near a start, the climb did not fail
        # The profile jumps here. So far out, it is the ridge that rounding errors have ended.
        is_lost = abs(inside.held - self.origin) > _LOST * self.size and inside.depth < 0.9 * goal
        return self.end if is_lost else inside.held
