"""The whole search and its diagnosis for many groups at once, where a fit is by least squares.

Each group is searched from the starts that it would have alone, and all share their launches. In a
screen most groups have no maximum, so that is settled here too. Whatever is neither one plain
maximum nor a plain ridge is left for a fit of its own.
"""

from collections import ChainMap
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.distributions.families.normal import Normal
from quincunx.errors import FitError
from quincunx.fitting.maxima import starts
from quincunx.fitting.maxima.diagnosis import LEVEL_WITHIN, is_exact_fit, level_error, slack_for
from quincunx.fitting.maxima.labelling import unlikeness
from quincunx.fitting.maxima.multistart import ON_TROUBLE
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Tops
from quincunx.fitting.setup import Setup
from quincunx.kernels.solver.newton import UNFINISHED
from quincunx.kernels.solver.steps import LINEAR
from quincunx.models.family import FamilyModel

CLOSE_RIVAL = 5.0
SAME_TOP = 100 * SAME_HEIGHT
_CLEAR = 25.0  # a gain over a constant, in log-likelihood, that noise does not give
_AT_ONCE = 128  # groups, each with hundreds of starts in memory
_TRIAL_STEPS = 10  # of a further start, which goes on only if it leads by then
_FAR = 3.0  # times a parameter's value
_SAME_ERROR = 0.01
_NUDGES = 1e-6 * np.arange(-3.5, 4)[:, None]


@dataclass(frozen=True)
class Screen:
    """``solver`` is that of the sum of squares, over the curve's ``free`` parameters."""

    setup: Setup
    solver: Solver
    free: Array
    spans: Array

    @classmethod
    def of(
        cls, setup: Setup, squares: tuple[Solver, Array] | None, spans: Array
    ) -> "Screen | None":
        """None unless the likelihood is highest where a smooth curve's squares are least."""
        model = setup.model
        assert isinstance(model, FamilyModel)
        if squares is None or model.family is not Normal or list(model.curves) != ["mu"]:
            return None
        if model.has_one_peak or model.counts is not None or np.ndim(model.known.get("sigma", 1)):
            return None
        screen, objective = cls(setup, *squares, spans), squares[0].objective
        is_plain = objective.is_smooth and not count(objective.periodic & screen.free)
        return screen if is_plain and 0 < count(screen._bent) <= starts.MOST_GUESSED else None

    @cached_property
    def _bent(self) -> Array:
        return self.free & (self.solver.kinds != LINEAR)

    @cached_property
    def clear_above(self) -> Array:
        """The height at which each group's curve stands clear of its noise.

        Below it the noise makes hills of its own, and two climbs that meet show nothing.
        """
        assert isinstance(self.setup.model, FamilyModel)
        y, (firsts, sizes) = self.setup.model.response, self.spans.T
        deviations = y - (np.add.reduceat(y, firsts) / sizes).repeat(sizes)
        flat = -0.5 * sizes * np.log(np.add.reduceat(deviations**2, firsts) / sizes)
        return np.asarray(flat + _CLEAR * sizes / np.maximum(sizes - count(self.free), 0))

    def vagueness(self, tops: Tops) -> Array:
        """The greatest ratio of error to estimate, among the parameters that are not linear."""
        ratios = np.hypot.reduce(tops.roots, axis=1) / np.abs(tops.points)
        return np.asarray(np.fmax.reduce(ratios[:, self._bent], axis=1, initial=0))

    def search(
        self, sets: Array, *, diagnose: bool = True
    ) -> tuple[Tops, Array, dict[int, FitError]]:
        """Each group's best top, whether it is a maximum with no rival, and those with none."""
        if sets.size > _AT_ONCE:
            parts = (sets[i : i + _AT_ONCE] for i in range(0, sets.size, _AT_ONCE))
            tops, are_sole, errors = zip(*(self.search(part, diagnose=diagnose) for part in parts))
            return sum(tops[1:], tops[0]), np.concatenate(are_sole), dict(ChainMap(*errors))
        columns = [c for c in self.setup.model.columns() if c.size == self.spans[-1].sum()]
        pools = [
            starts.Pool(
                [c[first : first + size] for c in columns], self.solver.low, self.solver.high
            )
            for first, size in self.spans[sets].tolist()
        ]
        found = self._round(pools, sets, 1)
        best, is_sole = self._best(found)
        if not diagnose or not (rows := np.flatnonzero(~best.converged)).size:
            return best, is_sole, {}
        more = self._round([pools[row] for row in rows], sets[rows], ON_TROUBLE, best.values[rows])
        found = [found[row] + new for row, new in zip(rows, more)]
        best[rows], is_sole[rows] = self._best(found)
        rows = np.flatnonzero(~best.converged & (best.values > -np.inf))
        return best, is_sole, self._ridges(best[rows], sets[rows])

    def _round(
        self, pools: list[starts.Pool], sets: Array, effort: int, to_beat: Array | None = None
    ) -> list[Tops]:
        """The tops of one search a group. All searches screen and climb in the same turns."""
        start, found = self.setup.plain_start, {}
        searches = [starts.least_squares(self.solver, p, start, self.free, effort) for p in pools]
        asked = {row: next(search) for row, search in enumerate(searches)}
        while asked:
            rows, (points, (free, *_), (climbs, *_)) = list(asked), zip(*asked.values())
            sizes = [*map(len, points)]
            owners = np.repeat(rows, sizes)
            steps = climbs * (starts.FIRST_STEPS if to_beat is None else _TRIAL_STEPS)
            tops = self.solver.climb(np.concatenate(points), free, sets[owners], steps=steps)
            if climbs:
                self._follow(tops, sets, owners, to_beat)
            asked, first = {}, 0
            for row, size in zip(rows, sizes):
                try:
                    asked[row] = searches[row].send(tops[first : first + size])
                except StopIteration as end:
                    found[row] = end.value
                first += size
        return [found[row] for row in range(sets.size)]

    def _follow(self, tops: Tops, sets: Array, owners: Array, to_beat: Array | None) -> None:
        """Finish each group's leading climb, and its other slow ones if that finds a maximum.

        On a ridge they would all be long, and end at its height or below.
        """
        if to_beat is None:
            to_beat = np.full(sets.size, -np.inf)
        leaders = _leaders(_merits(tops), owners)
        leaders = leaders[tops.values[leaders] > to_beat[owners[leaders]] + SAME_HEIGHT]
        self._finish(tops, leaders, sets[owners])
        leaders = leaders[tops.converged[leaders]]
        floors = np.full(sets.size, np.inf)
        floors[owners[leaders]] = tops.values[leaders] - starts.WORTH_FOLLOWING
        self._finish(tops, np.flatnonzero(tops.values > floors[owners]), sets[owners])

    def _finish(self, tops: Tops, rows: Array, sets: Array) -> None:
        if (rows := rows[tops.statuses[rows] == UNFINISHED]).size:
            tops[rows] = self.solver.climb(tops.points[rows], self.free, sets[rows])

    def _best(self, found: list[Tops]) -> tuple[Tops, Array]:
        """Each group's best top, and whether it is a maximum in the open that has no rival."""
        tops = Tops(np.concatenate([own.table for own in found]), self.free.size)
        owners, merits = np.arange(len(found)).repeat([*map(len, found)]), _merits(tops)
        falls = merits[_leaders(merits, owners)][owners] - merits
        likeness = 1 / (1 + unlikeness(tops.points, self.setup.plain_start, self._bent))
        is_top = tops.converged & (falls < SAME_HEIGHT)
        best = tops[_leaders(np.where(is_top, likeness, -falls), owners)]
        is_rival = tops.converged & (falls > SAME_TOP) & (falls < CLOSE_RIVAL)
        is_rival |= tops.values > best.values[owners] + SAME_TOP
        is_inside = ~(self.solver.on_bound(best.points) & self.free).any(axis=1)
        return best, best.converged & is_inside & (np.bincount(owners, is_rival) == 0)

    def _ridges(self, tops: Tops, sets: Array) -> dict[int, FitError]:
        """The errors of the groups whose unconverged tops lie on a ridge.

        There a parameter can be held at a very different value at no cost. But if the others then
        have a maximum whose errors stay as it goes on, the fit is that of a limit, and no failure.
        """
        bent, size = indices(self._bent), self.free.size
        ways = np.concatenate([np.where(np.eye(size)[bent], f, 1) for f in (_FAR, 1 / _FAR)])
        owners, factors = np.arange(len(tops)).repeat(len(ways)), np.tile(ways, (len(tops), 1))
        beside = self._beside(tops.points, sets)
        noises = np.nan_to_num(np.abs(np.diff(beside, 4)).max(axis=1) / 6, posinf=0)
        heights, slack = tops.values[owners], LEVEL_WITHIN + slack_for(noises)[owners]
        held = self._held(tops.points[owners], factors, sets[owners])
        is_level, is_unsure = held.values > heights - slack, held.values > heights + slack
        rows = np.flatnonzero(is_level & held.converged)
        farther = self._held(held.points[rows], factors[rows] ** 3, sets[owners[rows]])
        near, far = (np.hypot.reduce(found.roots, axis=1) for found in (held[rows], farther))
        is_unsure[rows] |= np.isclose(near, far, _SAME_ERROR, 0).all(axis=1)
        level = is_level.reshape(len(tops), 2, len(bent)).any(axis=1)
        fails = level.any(axis=1) & (np.bincount(owners, is_unsure) == 0)
        fails &= ~(self.solver.on_bound(tops.points) & self._bent).any(axis=1)
        # A ridge may lead to a pole, and go on rising beyond it with its signs turned.
        turned = self.solver.clip(np.where(self._bent, -tops.points, tops.points))
        beyond = self.solver.climb(turned, self.free, sets, steps=_TRIAL_STEPS)
        fails &= _merits(beyond) < tops.values + slack[:: len(ways)] / 100
        fails &= ~is_exact_fit(tops.noises, self.spans[sets, 1])
        names = self.setup.model.names
        return {
            group: level_error(names, np.compress(own, bent).tolist(), {})
            for group, own in zip(sets[fails].tolist(), level[fails])
        }

    def _beside(self, points: Array, sets: Array) -> Array:
        """Heights on a short line through each point. Far out on a ridge they show its rounding."""
        lines = (points[:, None] * (1 + _NUDGES * self._bent)).reshape(-1, self.free.size)
        found = self.solver.climb(lines, self.free ^ self._bent, sets.repeat(_NUDGES.size), steps=0)
        return found.values.reshape(-1, _NUDGES.size)

    def _held(self, points: Array, factors: Array, sets: Array) -> Tops:
        """Climbs with one parameter held at a multiple; of no height where it cannot go there."""
        wanted, free = points * factors, self.free & (factors == 1)
        inside = self.solver.clip(wanted)
        tops = self.solver.climb(inside, free, sets, steps=starts.FIRST_STEPS, roots=True)
        tops.values[(inside != wanted).any(axis=1) | (wanted == points).all(axis=1)] = -np.inf
        return tops


def _merits(tops: Tops) -> Array:
    """The heights, less what rounding may have added to them."""
    return np.asarray(tops.values - np.fmin(3 * tops.noises, CLOSE_RIVAL))


def _leaders(merits: Array, owners: Array) -> Array:
    """The position of the greatest merit of each owner; the owners are in order."""
    return np.asarray(np.lexsort((-merits, owners))[np.flatnonzero(np.diff(owners, prepend=-1))])
