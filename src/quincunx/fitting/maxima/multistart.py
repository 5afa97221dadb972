"""Climbing from the user's start and from the data's own. More starts are tried on trouble."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.caching import cached_property
from quincunx.fitting.maxima import starts
from quincunx.fitting.maxima.labelling import nearest_cycle, relabelled
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import MOST_PEAKS, SAME_HEIGHT, Tops
from quincunx.fitting.setup import Setup
from quincunx.kernels.solver.newton import POINT
from quincunx.kernels.solver.steps import LINEAR
from quincunx.models.joint import JointModel

ON_TROUBLE = 4  # times the usual number of starts
# In standard errors from the least-squares point: a maximum this near is that very point, and one
# within the second shows that least squares has seen the same hills.
_SAME_POINT, SAME_HILL = 0.01, 2.0
_TIE = 10 * SAME_HEIGHT
_HARMLESS_NOISE = 1e-12  # of the log-likelihood; finite differences allow for this much anyway


class Multistart:
    """The tops of a traced model's log-likelihood, none of them yet proved.

    Attributes
    ----------
    setup : the problem. It gains a `noise` if the user's function turns out to have one.
    own, guessed : the free parameters of the family, and those of functions.
    """

    _sample: "Multistart | None" = None

    def __init__(self, setup: Setup) -> None:
        self.setup, self.solver = setup, setup.solver
        self.model, self.free = setup.model, setup.free
        self.own = self.free & self.model.own
        self.guessed, self._n_own = self.free ^ self.own, count(self.own)
        self._is_complete = not math.isnan(sum(setup.start.tolist()))
        self.plain_start = setup.start if self._is_complete else setup.plain_start

    def tops(self) -> Tops:
        """Best first, and each once."""
        tops = self.first_round()
        if not (tops.first_converged and self.solver.objective.is_smooth):
            tops = self._after_trouble(tops)
        has_labels = count(self.guessed) and not self.model.has_one_peak
        return self._like_the_start(tops) if has_labels and len(tops) else tops

    def first_round(self) -> Tops:
        return self._from_a_sample() or self.explore(1)

    def _after_trouble(self, tops: Tops) -> Tops:
        """Search further, on account of noise, of kinks, or of a climb that did not converge."""
        if len(tops) and not self.solver.objective.is_exact:
            tops = self._allowing_for_noise(tops)
        if not tops.first_converged:
            tops = self.ranked(tops + self.explore(ON_TROUBLE))
        objective = self.solver.objective
        if not len(tops) or (tops.first_converged and not objective.is_exact):
            return tops
        kinked = self.free & (objective.kinked if objective.is_exact else self.guessed)
        for _ in range(10 if count(kinked) else 0):
            best = tops.values[0]
            beyond = starts.across_kinks(self.solver, tops.points[0], self.free, kinked)
            tops = self.join(tops, beyond.points)
            if tops.values[0] < best + SAME_HEIGHT:
                break
        return tops

    def ranked(self, tops: Tops) -> Tops:
        if (spurious := self.setup.spurious) and not (dubious := spurious.among(tops.points)).all():
            tops = tops[~dubious]
        return tops.ranked(None if self.model.is_proper else self.setup.start)

    def join(self, tops: Tops | None, points: Any) -> Tops:
        """The tops, and those of climbs from these points."""
        solver, free = self.solver, self.free
        if not len(points):
            return tops or Tops(np.empty((0, POINT + free.size * (1 + free.size))), free.size)
        if solver.objective.is_rough and len(points) > 1:  # only distinct tops are polished
            points = solver.climb(points, free, steps=100, roots=True).ranked().points
        found = solver.maximise(points, free, roots=True)
        if not found.all_converged:
            # Far out on a ridge a function loses its digits, and can seem highest there.
            best = found.values[found.converged].max(initial=-np.inf)
            if tops and (tops.first_converged or tops.noises[0] < SAME_HEIGHT):
                best = max(best, tops.values[0] - _TIE * (not tops.first_converged))
            for row in np.argsort(-found.values).tolist():
                if found.values[row] > best and not found.converged[row]:
                    noise = max(found.noises[row], solver.noise_at(found.points[row], free))
                    found.noises[row] = noise  # a quiet top is real, and outranks all below it
                    best = max(best, found.values[row] - _TIE) if noise < SAME_HEIGHT else best
        return self.ranked(found if tops is None else tops + found)

    def explore(self, effort: int) -> Tops:
        """One round of starts, which ends early where it is clear that there is no more to find."""
        model, solver, untried, tops = self.model, self.solver, self.guessed, None
        if model.has_one_peak and effort == 1:
            tops = self.join(None, self._users_starts(effort))
            if tops.first_converged or not count(untried):
                return tops
        if (squares := self._least_squares) is not None:
            untried = untried > squares[1]
            tops, distance = self._from_least_squares(*squares, effort, count(untried) > 0)
            if distance < SAME_HILL:
                return tops
        points = [] if squares else self._users_starts(effort)
        varied = untried if effort == 1 else self.guessed if count(self.guessed) else self.free
        size = count(varied)
        if size and (size <= starts.MOST_GUESSED or effort > 1):
            wanted = min(8 * size * (2 * size - 1), 400) if size > 2 else 24
            wanted = starts.affordable(solver.objective, wanted, effort)
            drawn = self._pool.sample((points or self._users_starts(1))[0], varied, wanted, effort)
            heights = solver.values(drawn).tolist()
            points += [drawn[i] for i in starts.best_few(heights, effort + min(size**2 // 3, 6))]
        tops = self.join(tops, points)
        if size > 2 and effort == 1 and len(tops) > 1:  # of several peaks, some may be unseen
            return self.ranked(tops + self.explore(ON_TROUBLE))
        has_spreads = self._n_own > 1 and not isinstance(model, JointModel) and len(tops)
        if has_spreads and count(spreads := self.own & (model.low >= 0)) > 1:
            centre = self._completed(tops.points[0])[0]
            tops = self.join(tops, starts.other_spreads(solver, centre, spreads))
        if size > 1 and len(tops) == 1 and tops.first_converged:
            return tops  # every start led to the same peak
        scanned = self.free & ~model.positive
        for _ in range(3 if len(tops) and 0 < count(scanned) <= starts.MOST_GUESSED else 0):
            best = tops.values[0]
            hills = starts.other_hills(self._pool, tops.points[0], scanned, 4, scanned & False)
            tops = self.join(tops, starts.run(solver, hills))
            if tops.values[0] < best + SAME_HEIGHT:
                break
        return tops

    def _from_a_sample(self) -> Tops | None:
        """Look around on a few of many rows. What is found stands only if it converges on all."""
        small = self.model.thinned(self.plain_start)
        if small is None:
            return None
        self._sample = Multistart(replace(self.setup, model=small))
        rough = self._sample.explore(1)
        is_near = rough.values > rough.values[:1].sum() - starts.WORTH_FOLLOWING
        tops = self.join(None, rough.points[is_near])
        return tops if tops.first_converged else None

    @cached_property
    def _pool(self) -> starts.Pool:
        return starts.Pool(self.model.columns(), self.solver.low, self.solver.high)

    @cached_property
    def _least_squares(self) -> tuple[Solver, Array] | None:
        """The solver for the mean curve's sum of squares, and its free parameters."""
        squares, low, high = self.model.squares, self.solver.low, self.solver.high
        if squares is None or not count(free := self.free & squares.uses):
            return None
        linear = squares.objective.linear
        if not squares.objective.is_exact:
            probes = self._pool.sample(self.plain_start, free, 8, 0)
            probes[0] = self.plain_start
            heights = Solver(squares.objective, low, high, 0 * linear).values(probes)
            probes = probes[starts.best_few(heights.tolist(), 4)]
            linear = starts.linear_parameters(squares.curve, probes, free, low, high)
        return Solver(squares.objective, low, high, LINEAR * linear), free

    def _from_least_squares(
        self, squares: Solver, curved: Array, effort: int, has_more: bool
    ) -> tuple[Tops, float]:
        """The tops near the least-squares points, and how far the best is from its own."""
        search = starts.least_squares(squares, self._pool, self.plain_start, curved, effort)
        fitted = starts.run(squares, search).ranked()
        points, heights = fitted.points, fitted.values.tolist()
        if self._n_own > 1:
            points, has_more = np.array([s for p in points for s in self._completed(p)]), True
        else:
            starts.set_sigma(self.solver, points, self.own > curved, fitted, squares.objective.rows)
        tops, distance = self.join(None, points[:1]), math.inf
        if tops.first_converged and not has_more:
            row, size, distance = tops.table[0, POINT:].tolist(), tops.size, 0.0
            for j in indices(curved):
                error = math.hypot(*row[size + j :: size]) + 1e-300
                distance = max(distance, abs(row[j] - points.item(0, j)) / error)
        if distance < _SAME_POINT:
            near = sum(map((heights[0] - starts.WORTH_FOLLOWING).__lt__, heights))
            return self.join(tops, points[1:near]) if near > 1 else tops, distance
        return self.join(tops, [*points[1:], *self._users_starts(effort)]), distance

    def _completed(self, point: Array) -> list[Array]:
        """Starts in which the family's own parameters are estimated from the data."""
        found = self.model.completions(np.where(self.own, np.nan, point))
        return [self.setup.inside(start) for start in found]

    def _users_starts(self, effort: int) -> list[Array]:
        """The user's start, with the family's parameters as given or as the data suggest."""
        points = [self.setup.start] * self._is_complete
        if isinstance(self.model, JointModel):
            return points + self._from_each_part(self.model)
        is_enough = self._is_complete and (effort == 1 or not self._n_own)
        return points if is_enough else points + self._completed(self.setup.start)

    def _from_each_part(self, model: JointModel) -> list[Array]:
        """Each part's own best point, with the other parts' for the parameters that it lacks."""
        setup, bests = self.setup, []
        for part, slots in zip(model.parts, model.slots):
            own = Setup(part, *(v[slots] for v in (setup.start, self.free, setup.low, setup.high)))
            best = part.closed_forms(None, own.start, own.free) if count(own.free) else own.start
            if best is None:
                alone = Multistart(own)
                best = [*alone.explore(1).points, alone.plain_start][0]
            bests.append(best)
        points = np.empty((1 + len(bests), self.free.size))
        for slots, best in zip(model.slots, bests):
            points[:, slots] = best
        for point, slots, best in zip(points, model.slots, bests):
            point[slots] = best
        points[-1] = np.median(points[:-1], axis=0)
        points = setup.inside(points)
        return list(points[np.argsort(-self.solver.values(points))[:MOST_PEAKS]])

    def _allowing_for_noise(self, tops: Tops) -> Tops:
        """Measure the noise of a function that runs as written, and if it matters, search again."""
        for _ in range(2):
            known = self.solver.objective.noise
            scales = tops.roots[0].sum(axis=0) if tops.first_converged and not known else None
            noise = self.solver.noise_at(tops.points[0], self.free, scales)
            is_harmless = noise < _HARMLESS_NOISE * (10 + abs(tops.values[0]))
            if is_harmless or known / 30 < noise < 30 * known:
                break
            self.setup = replace(self.setup, noise=noise)
            self.solver = self.setup.solver
            tops = self.join(None, tops.points)
            tops = tops if tops.first_converged else self.ranked(tops + self.explore(1))
        return tops

    def _like_the_start(self, tops: Tops) -> Tops:
        """The tops, led by the labelling of the first that is most like the start."""
        top, start, objective = tops.points[0], self.plain_start, self.solver.objective
        solver, free = (self._sample or self)._least_squares or (self.solver, self.guessed)
        point = relabelled(solver, top, start, free & self.guessed)
        periodic = objective.periodic if objective.is_exact else self.guessed
        if tops.first_converged and count(periodic):
            errors = np.hypot.reduce(tops.roots[0], axis=0)
            point = nearest_cycle(self.solver, point, start, errors, periodic & self.guessed)
        if point is top:
            return tops
        twin = self.solver.maximise(point, self.free, roots=True)
        is_tied = twin.values[0] > tops.values[0] - 10 * SAME_HEIGHT - 6 * tops.noises[0]
        return twin + tops if is_tied else tops
