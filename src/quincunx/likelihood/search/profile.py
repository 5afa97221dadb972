"""Following the profile likelihood of one parameter away from a peak."""

import numpy as np

from quincunx.arrays import Array
from quincunx.likelihood.search.ascent import ascend, crawl
from quincunx.likelihood.search.curvature import Peak
from quincunx.likelihood.search.newton import wanted_bend
from quincunx.likelihood.search.surface import LONGEST_MOVE, Surface, replaced

_NUDGES = np.outer([1, -1], 10.0 ** np.arange(-8, 3)).ravel()


class Profile:
    """The highest log-likelihood with one parameter held, each search starting from those before.

    Attributes
    ----------
    points, values : every point visited, and its log-likelihood.
    """

    def __init__(self, surface: Surface, free: Array, peak: Peak, index: int) -> None:
        self.surface, self.peak, self.index = surface, peak, index
        self.axis = np.arange(free.size) == index
        self.others = free & ~self.axis
        self.points, self.values = [peak.point], [peak.value]
        self.error, self.drift, self.frame = 0.0, 1.0 * self.axis, None
        if peak.root is not None and peak.root[:, index].any():
            column = peak.root[:, index]
            self.error = float(np.linalg.norm(column))
            self.drift = (column / self.error) @ peak.root / self.error
            # The rest of the root, turned so that it leaves this parameter alone.
            across = np.linalg.svd(column[None] / self.error)[2][1:] @ peak.root * ~self.axis
            across = np.where(across != 0, across / surface.unit(peak.point), 0)
            self.frame = across * np.sqrt(wanted_bend(peak.value))

    def highest(self) -> tuple[Array, float]:
        best = int(np.argmax(self.values))
        return self.points[best], self.values[best]

    def _guesses(self, held: float) -> Array:
        """The nearest point so far, and its continuation on a straight line and a power law."""
        surface, index = self.surface, self.index
        order = np.argsort([abs(point[index] - held) for point in self.points])
        near = self.points[order[0]]
        ahead = held - near[index]
        if len(order) == 1:
            guesses = [near + self.drift * ahead]
        else:
            far = self.points[order[1]]
            power = np.log(held / near[index]) / np.log(near[index] / far[index])
            line = near + (near - far) * ahead / (near[index] - far[index])
            guesses = [line, near * (near / far) ** power]
        table = np.array([*guesses, near])
        usable = (table > surface.low) & (table < surface.high) & self.others
        table = np.where(usable, table, near)
        table[:, index] = held
        return table

    def at(self, held: float) -> float:
        """The profile log-likelihood."""
        surface = self.surface
        if self.peak.fall is not None:
            return float(np.fmax(self.peak.value - self.peak.fall(self.index, held), -np.inf))
        guesses = self._guesses(held)
        heights = surface(guesses)
        if heights.max() == -np.inf and self.others.any():
            near = guesses[-1]
            scale = np.where(surface.bounded | (near == 0), 1, np.abs(near))
            steps = np.diag(scale)[self.others] * _NUDGES[:, None, None]
            guesses = surface.move(near, steps.reshape(-1, near.size))
            heights = surface(guesses)
        point, value = guesses[heights.argmax()], float(heights.max())
        if value > -np.inf and self.others.any():
            close = abs(held - self.peak.point[self.index]) < 5 * self.error
            top = ascend(surface, point[None], self.others, frame=self.frame if close else None)
            point, value = top.points[0], float(top.values[0])
            if not top.converged[0]:
                point, value = crawl(surface, point, self.others)
        if value > -np.inf:
            self.points.append(point)
            self.values.append(value)
        return value

    def _first_step(self, side: int, level: float) -> tuple[Array, float]:
        """Where to walk from, and how far at first, when there is no standard error to go by."""
        surface, index, point = self.surface, self.index, self.peak.point
        rungs = replaced(point, index, surface.ladder(index, point[index], side))
        above = surface(rungs) > (self.peak.value + level) / 2
        reach = rungs[max(0, np.argmin(np.append(above, False)) - 1)]
        if surface.on_bound(point)[index]:
            return reach, 1.0
        step = abs(reach[index] - point[index]) / surface.unit(point)[index]
        largest = 1.0 if surface.bounded[index] or not point[index] else abs(point[index])
        return point, float(np.clip(step, 1e-9 * largest, largest))

    def crossing(self, side: int, level: float, farthest: float = 1e6) -> float:
        """Where the profile first falls to a level on one side; the bound, if it never does.

        The root of the deviance is nearly a straight line, so secants need two or three points.
        The walk gives up at ``farthest`` times the size of the estimate or of the first step.
        """
        surface, index, origin = self.surface, self.index, self.peak.point
        end = float(surface.high[index] if side > 0 else surface.low[index])
        if origin[index] == end:
            return end
        goal = np.sqrt(2 * (self.peak.value - level))
        if self.error:
            step = goal * self.error / surface.unit(origin)[index]
        else:
            origin, step = self._first_step(side, level)
        if surface.bounded[index]:
            step, limit = min(step, 1.0), 2 * LONGEST_MOVE
            if np.isinf(end) and not surface.on_bound(self.peak.point)[index]:
                limit = np.log(farthest)
        else:
            step = (
                min(step, abs(origin[index]))
                if step > 10 * abs(origin[index]) > 1e-3 * step
                else step
            )
            limit = farthest * max(step, abs(origin[index]))

        def position(distance: float) -> float:
            half = side * distance / 2 * self.axis
            return float(surface.move(surface.move(origin, half), half)[index])

        inside, outside, last, last_miss, trial = 0.0, np.inf, 0.0, -goal, step
        excess, rechecked = 0.0, False
        for turn in range(200):
            miss = np.sqrt(2 * max(self.peak.value - self.at(position(trial)), 0)) - goal
            inside, outside = (trial, outside) if miss < 0 else (inside, trial)
            excess = excess if miss < 0 else miss
            guess = trial - miss * (trial - last) / (miss - last_miss)
            if abs(miss) < 1e-5 * goal and abs(guess - trial) < 1e-4 * trial:
                return position(guess)
            last, last_miss = trial, miss
            if outside == np.inf:
                if trial >= limit:
                    return end
                most = min(4 * trial, trial + 3) if surface.bounded[index] else 4 * trial
                trial = min(guess, most) if guess > trial else most
            elif outside - inside > 1e-7 * outside + 1e-10 * step:
                secant = inside < guess < outside and (turn < 8 or turn % 2)
                trial = guess if secant else (inside + outside) / 2
            elif not rechecked and 0.01 < excess < np.inf:
                # A jump: some longer step lost the ridge. Forget what lies beyond, and go on.
                rechecked, outside, trial = True, np.inf, 1.01 * outside
                self._forget_below(level)
            else:
                break
        return position(inside)

    def _forget_below(self, level: float) -> None:
        kept = [i for i, value in enumerate(self.values) if value >= level]
        self.points, self.values = [self.points[i] for i in kept], [self.values[i] for i in kept]
