"""The profile interval of a function of the parameters: its range where the likelihood is high.

A point that maximises the log-likelihood less any penalty on a quantity is also the highest of all
the points where the quantity has the same value. So each penalised climb gives an exact point of
the profile, and the penalty's own slope there is the profile's. Newton's method then finds the cut,
as in the method of multipliers (Nocedal and Wright 2006, chapter 17), and the model need not be
rewritten in terms of the quantity. Where the profile is smooth and nearly quadratic, a kernel goes
to both ends at once.
"""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.fitting.derived.geometry import Geometry
from quincunx.fitting.derived.penalty import Quantity, penalised, smooth_ends
from quincunx.fitting.profiles import is_above, not_highest
from quincunx.fitting.spreads import spike_beyond
from quincunx.fitting.steep import steep_parameter

_STIFFNESS = 100.0  # the penalty's curvature over the profile's; much more, and climbs crawl
_MOST_STEPS, _MOST_HALVINGS, _MOST_WALKS, _MOST_LEAPS = 300, 100, 8, 3
_GROWTH = 8.0  # of the distance gone, in one step
# In standard errors. From the first, Newton's last step leaves about its square.
_NEAR_THE_CUT, _ON_THE_CUT = 1e-4, 1e-6
_LEVELLED = 1e-5  # a fall this small, so far out, is an asymptote
_FAR, _OUT_OF_RANGE = 1e6, 1e100  # times the quantity's size
_SAME_VALUE = 1e-10  # of the quantity's size
_MOST_STILL = 5  # steps that do not move the quantity, though each pulls far harder than the last
# Shares of the way to where the cut should be.
_PROBED = np.outer([1, -1], [1.5, 0.98, 0.7, 0.35]).reshape(-1, 1, 1)
_ON_THE_WAY = np.array([0.25, 0.5, 0.75]).reshape(-1, 1, 1)
_PAST_A_POLE = 10.0 ** np.arange(0, -6, -0.5)[:, None]  # shares of the way gone
_ARRIVED = 0.95  # of a step; a quantity that runs into its own limit falls short of this
_ONE_SIDED = 0.99  # midway, a quantity has gone next to none of the way, or next to all of it
_VALUE = operator.attrgetter("value")


class Station(NamedTuple):
    """A point, the quantity there, and the root of its deviance.

    ``rate`` is the change in the quantity for a unit of depth: locally, its standard error.
    """

    point: Array
    value: float
    depth: float = 0.0
    rate: float = 0.0
    is_on_cut: bool = False


Piece = tuple[Station, Station]  # the low and the high end of a run of values


class Range:
    """The values of one quantity at which the log-likelihood is within ``drop`` of its maximum."""

    def __init__(self, geometry: Geometry, quantity: Quantity, drop: float) -> None:
        self.geometry, self.quantity, self.goal = geometry, quantity, math.sqrt(2 * drop)
        self.setup, self.top = geometry.setup, geometry.peaks[0].value

    def pieces(self, estimate: float, limits: Any = (-math.inf, math.inf)) -> list[Piece]:
        """The runs of such values, in order. All but one lie past a pole, or about a rival peak.

        An estimate at one of the quantity's own ``limits`` is spared a slow walk towards it.
        """
        geometry, peak = self.geometry, Station(self.geometry.peaks[0].point, estimate)
        if math.isnan(estimate) or not count(geometry.axes.take(self.quantity.slots, axis=1)):
            return [(peak, peak)]
        pieces: list[Piece] = []
        others = self._probes()
        if (
            ends := smooth_ends(self.setup, geometry.peaks[0], self.quantity, self.goal)
        ) is not None:
            low, high = (Station(end[1:], end.item(0), self.goal, is_on_cut=True) for end in ends)
            between = peak.point + _ON_THE_WAY * (ends[:, 1:] - peak.point)
            if not self._beyond(np.concatenate([*between, others]), [(low, high)]):
                return [(low, high)]
        origin = self._station(geometry.start)
        if math.isinf(origin.value):  # a pole on a bound
            origin = self._beyond(others, []) or origin
        for _ in range(_MOST_WALKS):
            known = [end.value for piece in pieces for end in piece]
            low, high = (
                peak._replace(value=limit)
                if not pieces and abs(estimate - limit) < _ON_THE_CUT * origin.rate
                else self._walk(origin, side, known)
                for side, limit in zip((-1, 1), limits)
            )
            for end in low, high:
                if not end.is_on_cut:  # it may be a pole, past which a ratio comes back
                    past = end.point + _PAST_A_POLE * (end.point - origin.point)
                    others = np.concatenate([self.setup.solver.clip(past), others])
            if not pieces:
                low, high = min(low, peak, key=_VALUE), max(high, peak, key=_VALUE)
            pieces = _merged([*pieces, (low, high)])
            if (found := self._beyond(others, pieces)) is None:
                break
            origin = found
        return pieces

    def _probes(self) -> Array:
        """Rival peaks, and steps in each of the quantity's parameters, which the others follow."""
        geometry = self.geometry
        used = geometry.axes.take(self.quantity.slots, axis=1)
        ways = used / (np.hypot.reduce(used, axis=0) / self.goal + 1e-300)  # a fixed one stays
        steps = np.einsum("ji,jk->ik", ways, geometry.axes)
        points = (geometry.start + _PROBED * steps).reshape(-1, steps.shape[1])
        if rivals := [peak.point for peak in geometry.peaks[1:]]:
            points = np.concatenate([rivals, points])
        return self.setup.solver.clip(points)

    def _beyond(self, points: Array, pieces: list[Piece]) -> Station | None:
        """The first point above the cut whose value is in none of the pieces."""
        values = self.quantity.at(points)
        is_new = np.isfinite(values)
        for low, high in pieces:
            margins = _NEAR_THE_CUT * np.minimum(np.abs(values), high.value - low.value)
            is_new &= (values < low.value - margins) | (values > high.value + margins)
        if not count(is_new):
            return None
        is_new[is_new] = self.setup.solver.values(points[is_new]) > self.top - self.goal**2 / 2
        return self._station(points[is_new.argmax()]) if is_new.any() else None

    def _depth(self, point: Array) -> float:
        height = self.setup.solver.values(point).item()
        if is_above(self.setup, height, self.top):
            if spike_beyond(self.setup, point):
                return math.inf  # a spike, such as a Student t has when df is tiny, is no fit
            if steep_parameter(self.setup.model, point):
                return 0.0
            found = f"profiling found a higher likelihood ({height:.10g} against {self.top:.10g})"
            raise not_highest(self.setup, point, found)
        return math.sqrt(2 * max(self.top - height, 0))

    def _station(self, point: Array) -> Station:
        """A point to set out from, with a guess at its rate."""
        axes, clip = self.geometry.axes, self.setup.solver.clip
        for share in _NEAR_THE_CUT, 1.0:  # the quantity may be level just here
            values = self.quantity.at(clip(point + share * np.vstack([0 * axes[0], axes, -axes])))
            changes = np.nan_to_num(values[1:] - values[0], posinf=0, neginf=0)
            if rate := math.hypot(*changes) / share / math.sqrt(2):
                break
        return Station(point, values.item(0), self._depth(point), rate)

    def _step(self, origin: Station, wanted: float, unit: float) -> Station:
        """Climb from a point, under a pull that should bring the quantity to a value."""
        side, slack = math.copysign(1, unit), abs(unit) / math.sqrt(_STIFFNESS)
        depth = min(max(origin.depth + side * (wanted - origin.value) / origin.rate, 0), self.goal)
        target = wanted + side * slack * (slack / origin.rate) * depth
        solver = penalised(self.setup, self.quantity, target, slack)
        tops = solver.maximise(origin.point, self.setup.free)
        point = tops.points[0]
        value, depth = self.quantity.at(point[None]).item(), self._depth(point)
        pull = side * (target - value) / slack
        rate = depth * slack / pull if pull > 0 and 0 < depth < math.inf else math.inf
        miss = self.goal - depth
        if (
            abs(miss)
            < (_NEAR_THE_CUT if tops.first_converged else _ON_THE_CUT) + 10 * self.setup.noise
        ):
            return Station(
                point, value + side * miss * (rate if rate < math.inf else 0), depth, rate, True
            )
        return Station(point, value, depth, rate)

    def _walk(self, origin: Station, side: int, known: list[float]) -> Station:
        """Outwards, to the cut, to the quantity's own limit, or into values that are known."""
        if not origin.rate or not math.isfinite(origin.value):
            return origin
        inside, size, still, leaps = origin, max(abs(origin.value), origin.rate), 0, 0
        ahead = min(
            (v for v in known if side * (v - origin.value) > 0),
            key=lambda v: side * v,
            default=side * math.inf,
        )
        for _ in range(_MOST_STEPS):
            gone, room = abs(inside.value - origin.value), abs(ahead - inside.value)
            if room < _NEAR_THE_CUT * gone:
                return inside._replace(value=ahead)
            longest = min(_GROWTH * max(gone, origin.rate), room / 2)
            step = min((self.goal - inside.depth) * inside.rate, longest)
            unit = min(inside.rate, max(gone, step) / self.goal, room / self.goal)
            new = self._step(inside, inside.value + side * step, side * unit)
            has_arrived = side * (new.value - inside.value) > _ARRIVED * step
            if has_arrived and leaps < _MOST_LEAPS and self._passes_a_pole(inside, new):
                inside, leaps = inside._replace(rate=unit / _GROWTH), leaps + 1
                continue
            if new.is_on_cut:
                return new
            if new.depth > self.goal:
                return self._between(inside, new, side)
            if not side * (new.value - inside.value) > _SAME_VALUE * abs(inside.value):
                inside, still = inside._replace(rate=unit / _STIFFNESS), still + 1
                if still == _MOST_STILL:
                    break
                continue
            is_level = new.depth**2 - inside.depth**2 < 2 * _LEVELLED
            limit = _FAR if is_level else _OUT_OF_RANGE
            if abs(new.value) > max(limit * size, 2 * abs(inside.value)):
                return new._replace(value=side * math.inf)
            if side * new.value <= 0 and abs(new.value) < min(size / limit, abs(inside.value) / 2):
                return new._replace(value=0.0)
            inside, still, leaps = new, 0, 0
        return inside._replace(value=0.0) if abs(inside.value) < _SAME_VALUE * size else inside

    def _passes_a_pole(self, start: Station, end: Station) -> bool:
        """Whether a climb may have reached its value by way of infinity, or of 0 / 0."""
        midway = self.quantity.at((start.point + end.point)[None] / 2).item()
        return (
            abs(2 * midway - start.value - end.value)
            > _ONE_SIDED * abs(end.value - start.value)
            > 0
        )

    def _between(self, inside: Station, outside: Station, side: int) -> Station:
        """Newton's method, kept between a place above the cut and one below it."""
        first_width = abs(outside.value - inside.value)
        for turn in range(_MOST_HALVINGS):
            width = side * (outside.value - inside.value)
            if not width > _SAME_VALUE * (abs(inside.value) or first_width):
                break  # the profile jumps here
            near = min(inside, outside, key=lambda station: abs(self.goal - station.depth))
            wanted = near.value + side * (self.goal - near.depth) * near.rate
            if turn % 6 == 5 or not 0 < side * (wanted - inside.value) < width:
                wanted, rise = (inside.value + outside.value) / 2, outside.depth - inside.depth
                near = inside._replace(rate=width / min(rise, self.goal))
            new = self._step(near, wanted, side * min(near.rate, first_width))
            if new.is_on_cut:
                return new
            if new.depth < self.goal:
                inside = max(inside, new, key=lambda station: side * station.value)
            else:  # a climb that went up a spike says nothing of where it was sent
                outside = new if new.depth < math.inf else new._replace(value=wanted)
        return inside


def _merged(pieces: list[Piece]) -> list[Piece]:
    merged: list[Piece] = []
    for low, high in sorted(pieces, key=lambda piece: piece[0].value):
        if merged and low.value <= merged[-1][1].value:
            merged[-1] = merged[-1][0], max(merged[-1][1], high, key=_VALUE)
        else:
            merged.append((low, high))
    return merged
