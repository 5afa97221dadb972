"""The profile likelihood of one parameter, by climbs that each start from those before."""

import numpy as np

from quincunx.arrays import Array, count
from quincunx.fitting.maxima.collapse import find_collapse
from quincunx.fitting.maxima.solver import Solver, replaced
from quincunx.fitting.maxima.starts import across_kinks
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Limit, Peak, Tops
from quincunx.kernels.solver.steps import POSITIVE

_NUDGES = np.outer([1, -1], 10.0 ** np.arange(-8, 3)).reshape(-1, 1, 1)  # back from over an edge
_RAN_AWAY = 10.0  # times a parameter's size, in one climb


class Profile:
    """The highest log-likelihood with one parameter held.

    Attributes
    ----------
    visits : the points that later climbs start from, each with its log-likelihood. A walk sets
        out from the first.
    last, highest : the latest point; and the highest, with its log-likelihood.
    error : the parameter's standard error, or 0.
    """

    def __init__(self, solver: Solver, free: Array, peak: Peak, index: int) -> None:
        self.solver, self.free, self.peak, self.index = solver, free, peak, index
        self.others = free & (np.arange(free.size) != index)
        self.highest = peak.point, peak.value
        self.visits, self.last, self._behind = [self.highest], peak.point, peak.point
        self._held = None if peak.limit is None else peak.limit.held
        if peak.limit is not None and peak.limit.signs[index]:
            # Far out there is no slope by which those that diverge with it could follow it back.
            self.visits, self._held = [(peak.limit.near, peak.value), self.highest], None
        self.error = 0.0 if peak.root is None else float(np.hypot.reduce(peak.root[:, index]))
        if peak.root is not None and self.error:  # a point a little way back along the tangent
            self._behind = peak.point - 1e-4 * (peak.root[:, index] / self.error) @ peak.root

    def at(self, held: float, level: float = -np.inf) -> float:
        """The profile log-likelihood. Later climbs start from here if it is above the level."""
        solver, others, limit = self.solver, self.others, self.peak.limit
        point, value = self._start(held)
        if value > -np.inf and count(others):
            top = solver.maximise(point, others if self._held is None else others & ~self._held)
            stayed = np.abs(top.points[0]) <= _RAN_AWAY * np.abs(point)
            ran_away = not (top.first_converged or stayed.all())
            if ran_away and solver.noise_at(top.points[0], others) > SAME_HEIGHT:
                top = solver.maximise(point, others & stayed)  # its height was mostly rounding
            if limit is not None and self._must_move(limit, top):
                near = np.where(limit.signs * others, limit.near, point)
                back = solver.maximise(near, others).ranked()
                if len(back):  # if it stalls, some parameters are on their way to infinity again
                    slack = 0 if back.first_converged else 10 * SAME_HEIGHT + 30 * back.noises[0]
                    top = back if back.values[0] > top.values[0] + slack else top
            point, value = top.points[0], float(top.values[0])
            is_suspect = value > self.peak.value + 1 and not top.first_converged
            if is_suspect and find_collapse(solver, point, others):
                return -np.inf  # a spike, such as a Student t has when df is tiny, is no fit
        self._record(point, value, level)
        return value

    def _must_move(self, limit: Limit, top: Tops) -> bool:
        """Whether the parameters at infinity may have to turn back, or to go farther out."""
        model, returning = self.solver.model, limit.signs * self.others != 0
        if model is None or not model.has_one_peak or limit.signs[self.index]:
            return bool(count(returning))
        farther = top.points[0] + np.where(returning, self.peak.point - limit.near, 0)
        return bool(self.solver.values(farther)[0] > top.values[0] + SAME_HEIGHT / 100)

    def _start(self, held: float) -> tuple[Array, float]:
        """The best of the nearest visit and its continuations, on plain, log and inverse scales."""
        solver, index, others = self.solver, self.index, self.others
        nearest = sorted(
            (point for point, _ in self.visits), key=lambda p: abs(p.item(index) - held)
        )
        near, far = [*nearest[:2], self._behind][:2]
        a, b, change, table = near[index], far[index], near - far, np.empty((6, near.size))
        ahead = np.array([[(held - a) / (a - b)], [np.log(held / a) / np.log(a / b)]])
        table[:2], table[2:4], table[4] = near + change * ahead, near * (near / far) ** ahead, near
        # Through a pole the others run to infinity and come back from the far side.
        table[5] = near + change * (1 / np.float64(held) - 1 / a) / (1 / a - 1 / b)
        table = np.where((table > solver.low) & (table < solver.high) & others, table, near)
        table[:, index] = held
        heights = solver.values(table)
        is_hopeless = held == 0 and solver.kinds[index] >= POSITIVE  # as a size of zero is
        if heights.max() == -np.inf and count(others) and not is_hopeless:
            sizes = np.nan_to_num(np.abs(near), posinf=0) + abs(held) + (near == 0)
            nudges = (np.diag(sizes)[others] * _NUDGES).reshape(-1, near.size)
            table = solver.clip(table[4] + nudges)
            heights = solver.values(table)
            if heights.max() == -np.inf and solver.model is not None and solver.model.predictors:
                table = solver.around(replaced(near, index, np.array([held]))[0], others)
                heights = solver.values(table)  # several coefficients may have to give way at once
        return table[heights.argmax()], float(heights.max())

    def _record(self, point: Array, value: float, level: float) -> None:
        self.last = point
        self.visits += [(point, value)] if value > level else []
        self.highest = (point, value) if value > self.highest[1] else self.highest

    def across_kinks(self, held: float, level: float) -> float | None:
        """The height of a peak past the nearest kinks, if one is higher. It is then followed."""
        kinked = self.others & self.solver.objective.kinked
        if count(kinked) and (value := self.at(held, np.inf)) > -np.inf:
            tops = across_kinks(self.solver, self.last, self.others, kinked).ranked()
            if len(tops) and tops.values[0] > max(level, value) + 10 * SAME_HEIGHT:
                self.visits, value = self.visits[:1], float(tops.values[0])
                self._record(tops.points[0], value, level)
                return value
        return None
