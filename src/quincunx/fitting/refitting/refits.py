"""Fitting one model to many data sets, as one batch for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.fitting.maxima.crossing import crossing
from quincunx.fitting.maxima.diagnosis import is_exact_fit
from quincunx.fitting.maxima.profile import Profile
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Peak, Tops
from quincunx.fitting.separation import determined
from quincunx.fitting.setup import Setup
from quincunx.kernels.solver.newton import STALLED, UNFINISHED
from quincunx.models.model import Resamples

_CLOSE_RIVAL = 15.0  # a peak this far below the best can be the highest for a resample
_LEVEL_WITHIN = 100 * SAME_HEIGHT
_LONG_WAY = 0.3  # of a parameter's size


@dataclass(frozen=True)
class Refitter:
    """Refits that start from the peaks of the original fit."""

    setup: Setup
    peaks: Sequence[Peak]

    @np.errstate(all="ignore")
    def estimates(self, resamples: Resamples) -> Array:
        """A row for each data set, with NaN for what its likelihood does not determine."""
        points, free, limit = self._closed_forms(resamples), self.setup.free, self.peaks[0].limit
        sets = np.flatnonzero(np.isnan(points).any(axis=1))
        if sets.size:
            solver = self.setup.solver_on(resamples)
            tops = self._climbed(solver, sets, [])
            points[sets] = np.where(self._estimated(solver, tops, sets), tops.points, np.nan)
            if limit is not None:
                far = solver.maximise(
                    np.tile(self.peaks[0].point, (sets.size, 1)), free & ~limit.held, sets
                )
                is_there = (
                    far.converged & ~tops.converged & (far.values > tops.values - _LEVEL_WITHIN)
                )
                points[sets[is_there]] = limit.reached_from(far.points[is_there])
        return points

    @np.errstate(all="ignore")
    def heights(self, resamples: Resamples) -> Array:
        """Each data set's highest log-likelihood, even if on a ridge; NaN if there is no limit.

        These data need not resemble the fit, so their own estimates are tried as starts too.
        """
        setup, points = self.setup, self._closed_forms(resamples)
        solver, heights = setup.solver_on(resamples), np.empty(len(points))
        is_known = ~np.isnan(points).any(axis=1)
        heights[is_known] = solver.values(points[is_known], np.flatnonzero(is_known))
        if (sets := np.flatnonzero(~is_known)).size:
            starts = setup.model.starts_for(resamples.pick(sets), self.peaks[0].point, setup.free)
            tops = self._climbed(solver, sets, starts)
            heights[sets] = tops.values
        return np.where(np.isfinite(heights), heights, np.nan)

    @np.errstate(all="ignore")
    def highest(self, resamples: Resamples) -> Array:
        """Each data set's highest point, even if far out on a ridge; NaN if there is no limit."""
        points = self._closed_forms(resamples)
        if (sets := np.flatnonzero(np.isnan(points).any(axis=1))).size:
            tops = self._climbed(self.setup.solver_on(resamples), sets, [])
            points[sets] = np.where(np.isfinite(tops.values)[:, None], tops.points, np.nan)
        return points

    def _closed_forms(self, resamples: Resamples) -> Array:
        """The maxima that a formula gives; NaN for the others."""
        setup, model = self.setup, self.setup.model
        points = np.tile(self.peaks[0].point, (resamples.size, 1))
        if not setup.free.any():
            return points
        found = model.closed_forms(resamples, self.peaks[0].point, setup.free)
        points[:] = np.nan if found is None else found
        if found is not None:
            points[~((points >= setup.low) & (points <= setup.high)).all(axis=1)] = np.nan
            if (
                edge := np.flatnonzero(((points == model.low) | (points == model.high)).any(axis=1))
            ).size:
                points[edge[setup.solver_on(resamples).values(points[edge], edge) == -np.inf]] = (
                    np.nan
                )
        return points

    def _climbed(self, solver: Solver, sets: Array, starts: list[Array]) -> Tops:
        """The highest top for each data set, from the fit's peaks and from these starts."""
        peaks = [p for p in self.peaks if p.value > self.peaks[0].value - _CLOSE_RIVAL]
        points = [p.point if p.limit is None else p.limit.near for p in peaks]
        first, *others = [np.tile(point, (sets.size, 1)) for point in points] + [
            self.setup.inside(s) for s in starts
        ]
        best, *rest = (
            self._off_spikes(solver.maximise(s, self.setup.free, sets)) for s in (first, *others)
        )
        for tops in rest:
            best.take_higher(tops)
        return best

    def _off_spikes(self, tops: Tops) -> Tops:
        """Rule out the climbs that went up a spike, until rounding or underflow stopped them."""
        is_spent = (tops.points < 1e-100) & self.setup.model.positive & self.setup.free
        is_exact = is_exact_fit(tops.noises, self.setup.model.n or 1)
        tops.values[is_exact | (is_spent.any(axis=1) & ~tops.converged)] = -np.inf
        return tops

    def _estimated(self, solver: Solver, tops: Tops, sets: Array) -> Array:
        """Which parameters of each top are estimates. With formulas, only some may be."""
        setup, root = self.setup, self.peaks[0].root
        found = np.repeat((tops.values > -np.inf)[:, None], tops.size, axis=1)
        rows = np.flatnonzero(found[:, 0] & (tops.statuses == STALLED))
        if rows.size and root is not None and setup.model.predictors:
            found[rows] = determined(setup, solver, tops[rows], sets[rows], np.hypot.reduce(root))
        whole = np.flatnonzero(found.all(axis=1) & ~tops.converged)
        found[whole] = self._proved(solver, tops[whole], sets[whole])[:, None]
        return found

    def _proved(self, solver: Solver, tops: Tops, sets: Array) -> Array:
        """Which tops are maxima: the smooth ones, and those where no parameter moves for free."""
        free, is_sound = self.setup.free, tops.values > -np.inf
        proved = is_sound & tops.converged
        rows = np.flatnonzero(is_sound & ~tops.converged & (tops.statuses != UNFINISHED))
        for index in np.flatnonzero(free).tolist():
            for side in (1, -1):
                if rows.size:
                    top, axis = tops[rows], np.arange(free.size) == index
                    size = np.abs(top.points[:, index])
                    step = side * np.maximum(self._reaches[index], _LONG_WAY * size)
                    # A ridge to infinity is a ray, along which the others must go too.
                    ray = np.where(solver.kinds > 0, top.points, top.points * (1 + _LONG_WAY))
                    moved = top.points.copy()
                    moved[:, index] += np.where(np.isfinite(step), step, 0)
                    moved = solver.clip(moved)
                    values = solver.climb(moved, free & ~axis, sets[rows]).values
                    is_level = (values > top.values - _LEVEL_WITHIN) & (moved != top.points).any(
                        axis=1
                    )
                    is_far = (np.abs(ray - top.points) > self._reaches)[:, free].any(axis=1)
                    ray = solver.clip(np.where(free, ray, top.points))
                    is_level |= is_far & (
                        solver.values(ray, sets[rows]) > top.values - _LEVEL_WITHIN
                    )
                    rows = rows[~is_level]
        proved[rows] = True
        return proved

    @cached_property
    def _reaches(self) -> Array:
        """Each parameter's standard error, or failing that its like from the profile."""
        setup, peak = self.setup, self.peaks[0]
        reaches = (
            np.zeros(setup.free.size) if peak.root is None else np.hypot.reduce(peak.root, axis=0)
        )
        for index in np.flatnonzero(setup.free & (reaches == 0)).tolist():
            profile = Profile(setup.solver, setup.free, peak, index)
            low, high = (
                crossing(profile, side, peak.value - 0.5, roughly=True) for side in (-1, 1)
            )
            reaches[index] = high - low if high - low < np.inf else 0.0
        return reaches
