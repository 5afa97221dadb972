"""The likelihood around a fit's peak, as the functions of its parameters need it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.caching import cached_property
from quincunx.fitting.derived.scales import Scaled
from quincunx.fitting.maxima.solver import replaced
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup

_SLIGHT_FALL = 0.02  # of the log-likelihood, from a limit at infinity to where a climb sets out
_FOLLOWS = 0.3  # in standard errors: more than so slight a fall can move what is finite
_SHARES_OF_THE_WAY = np.append(0, np.geomspace(1e-8, 1, 54))[:, None]


@lru_cache(maxsize=16)
def normal_quantile(level: float) -> float:
    """The z of a two-sided interval."""
    from scipy.special import ndtri

    return float(-ndtri((1 - level) / 2))


@dataclass(frozen=True)
class Geometry:
    """``peaks`` are the distinct ones, best first."""

    setup: Setup
    peaks: Sequence[Peak]

    @cached_property
    def moving(self) -> Array:
        """The parameters that have a smooth maximum, once the others are held where they are."""
        return np.asarray(self.root.any(axis=0))

    @cached_property
    def root(self) -> Array:
        """A root of their covariance, with a row for each. Differences of infinite ones count."""
        peak, free = self.peaks[0], self.setup.free
        root = peak.root
        if root is not None and peak.is_regular(free) and count(free) == free.size:
            return root
        if peak.limit is not None:
            tops = self.setup.solver.maximise(peak.point, free & ~peak.limit.held, roots=True)
            root = tops.peak().root
        return np.zeros((0, free.size)) if root is None else root[root.any(axis=1)]

    @cached_property
    def start(self) -> Array:
        """The peak, but where that is at infinity a point on the way, which a climb can leave."""
        peak, solver = self.peaks[0], self.setup.solver
        point = peak.point
        if peak.limit is not None:
            back = np.where(peak.limit.signs == 0, 0.0, peak.limit.near - point)
            way = point + (1 - _SHARES_OF_THE_WAY) * back
            point = way[np.argmax(solver.values(way) > peak.value - _SLIGHT_FALL)]
        for index in indices(np.isinf(point) & self.setup.free):
            rungs = solver.clip(replaced(point, index, 10.0 ** np.arange(-9, 21)))
            point = rungs[np.argmax(solver.values(rungs) > peak.value - _SLIGHT_FALL)]
        return point

    @cached_property
    def axes(self) -> Array:
        """`root`, and a step of like size for each free parameter that it lacks."""
        setup, solver = self.setup, self.setup.solver
        if self.peaks[0].is_regular(setup.free):
            return self.root
        others = indices(setup.free & ~self.moving)
        steps = np.zeros((len(others), setup.free.size))
        for step, index in zip(steps, others):
            sides = [-1] * (self.start[index] > setup.low[index]).item()
            sides += [1] * (self.start[index] < setup.high[index]).item()
            step[index] = min(solver.conditional_scales(self.start, [index], s)[0] for s in sides)
        return np.concatenate([self.root, steps])

    @cached_property
    def _off_the_peak(self) -> tuple[Array, Array]:
        """Points that have left a bound, an edge or infinity, and what the rest may have moved."""
        peak, solver = self.peaks[0], self.setup.solver
        steps = self.axes[len(self.root) :]
        if peak.limit is not None:  # these can move only along their ridge
            steps = steps[~steps[:, peak.limit.held].any(axis=1)]
        points = [peak.point + steps, peak.point - steps]
        points += [np.where(np.isinf(peak.point), self.start, peak.point)]
        if peak.limit is not None:
            points += [solver.maximise(self.start, self.moving).points]
        leeway = np.zeros((len(table := np.vstack(points)), 1))
        leeway[-1] = _FOLLOWS * (peak.limit is not None)
        return solver.clip(table), leeway

    def slopes(self, values: Scaled) -> Array:
        """The slopes along the root; NaN for a value that rests on a parameter with no error."""
        point = self.peaks[0].point
        slopes = values.slopes(self.root, point) if len(self.root) else np.zeros((1, 1))
        if len(self.root) and len(self.root) == len(self.axes):
            return slopes
        points, leeway = self._off_the_peak
        found = values.at(np.vstack([point, points]))
        stays = np.abs(found[1:] - found[0]) <= leeway * np.hypot.reduce(slopes, axis=0)
        return np.where(stays.all(axis=0), slopes, np.nan)
