"""The compiled solver, joined to an objective and its bounds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array, count, indices
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Peak, Tops
from quincunx.kernels.expressions.interpreter import DERIVATIVES, tabulate
from quincunx.kernels.solver.ends import profile_ends
from quincunx.kernels.solver.kinks import stiffener
from quincunx.kernels.solver.newton import BLOCKED, CONVERGED, KINKED, POINT, STALLED, STATUS, climb
from quincunx.kernels.solver.steps import LIMITED
from quincunx.models.model import Model
from quincunx.models.objective import Objective
from quincunx.runner import spread

FINE, COARSE = 1e-13, 1e-6  # the gain at which a climb takes its last step
_ROUGH = 1e-10  # a rough information's score is no more accurate than this
_MOST_STEPS = 600
_WAYS_OFF, _STEPS_OFF = 128, np.array([1, 0.2, 1e-2, 1e-5])[:, None, None]  # of a point's size
_BARRIERS = (1e-2, 1e-4, 1e-6, 1e-8)  # each weight costs about as much log-likelihood
_FIRST_SET = np.zeros(1, np.int64)
_USUAL_STEPS = 8
_SLIGHTEST_KINK = 1e-7
_SHORT_OF_A_LIMIT, _ON_ITS_WAY = 10.0 ** np.arange(14), 1e5
_DECADES, _NEAR_DECADES = np.append(0, 10.0 ** np.r_[-13:3, 4:40:2]), 17
_NEAR_ZERO = 1e-3  # so small a size may be chance, and then the far decades are tried too


class Solver:
    """
    Attributes
    ----------
    kinds : how each parameter moves; see `quincunx.kernels.solver.steps`.
    with_barrier : for a weight, gives the objective with a barrier at the edges that are known.
    model : whose log-likelihood the objective is, if it is one.
    """

    def __init__(
        self,
        objective: Objective,
        low: Array,
        high: Array,
        kinds: Array,
        with_barrier: Callable[[float], Objective] | None = None,
        model: Model | None = None,
    ) -> None:
        self.objective, self.low, self.high, self.kinds = objective, low, high, kinds
        self.model, self._with_barrier = model, with_barrier
        self._limits = np.concatenate((low, high, kinds))
        listed = kinds.tolist()
        self._limited = indices((kinds == LIMITED) & (high == np.inf)) if LIMITED in listed else []
        self._cost = 0.0 if objective.calls_python else objective.cost  # Python stays on one thread

    def on_bound(self, points: Array) -> Array:
        return (points <= self.low) | (points >= self.high)

    def clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.low), self.high)

    def climb(
        self,
        points: Any,
        free: Array,
        sets: Array = _FIRST_SET,
        *,
        steps: int = _MOST_STEPS,
        tolerance: float = COARSE,
        precise: bool = False,
        roots: bool = False,
    ) -> Tops:
        """Climb from each point, on its data set. ``free`` is one mask, or one for each."""
        tops = self._climb(points, free, sets, steps, tolerance, precise, roots)
        for index in self._limited if steps else ():
            self._try_limit(tops, index, free, sets, (steps, tolerance, precise, roots))
        return tops

    def _try_limit(self, tops: Tops, index: int, free: Array, sets: Array, options: Any) -> None:
        """Mend climbs near a parameter's limit at infinity, where there is no slope to follow.

        One that stalled on its way is tried at the limit, and one that overshot to it goes on from
        any higher place short of it.
        """
        if not count(is_far := (tops.points[:, index] > _ON_ITS_WAY) & free[..., index]):
            return

        def take_higher(rows: Array, points: Array, moving: Array | bool) -> None:
            if rows.size:
                held, (own, own_sets) = tops[rows], _of_rows(rows, free, sets)
                held.take_higher(self._climb(points, own & moving, own_sets, *options))
                tops[rows] = held

        rows = np.flatnonzero(is_far & (tops.statuses == STALLED))
        axis = np.arange(tops.size) == index
        take_higher(rows, np.where(axis, np.inf, tops.points[rows]), ~axis)

        rows = np.flatnonzero(is_far & (tops.points[:, index] == np.inf))
        if rows.size:
            rungs = _SHORT_OF_A_LIMIT.size
            near = tops.points[rows].repeat(rungs, axis=0)
            near[:, index] = np.tile(self.low[index] + _SHORT_OF_A_LIMIT, rows.size)
            heights = self.values(near, sets[rows % sets.size].repeat(rungs)).reshape(-1, rungs)
            best = near[heights.argmax(axis=1) + rungs * np.arange(rows.size)]
            rises = heights.max(axis=1) > (tops.values + tops.noises)[rows] + SAME_HEIGHT
            take_higher(rows[rises], best[rises], True)

    def _climb(
        self,
        points: Any,
        free: Array,
        sets: Array,
        steps: int,
        tolerance: float,
        precise: bool,
        roots: bool,
    ) -> Tops:
        objective, size = self.objective, self.low.size
        if objective.is_rough and not precise:
            tolerance = max(tolerance, _ROUGH)
        rows = 1 if type(points) is np.ndarray and points.ndim == 1 else len(points)
        table = np.empty((rows, POINT + size + roots * size * size))
        table[:, POINT : POINT + size] = points
        settings = *objective.arguments(precise), self._limits, steps, tolerance, objective.noise
        cost = (min(steps, _USUAL_STEPS) + 0.5) * self._cost
        spread(
            climb, rows, *settings, objective.is_smooth - 1, sets, free.ravel(), table, cost=cost
        )
        tops = Tops(table, size)
        tops.all_converged = steps > 0 and table[:, STATUS].tolist().count(CONVERGED) == rows
        if steps and not tops.all_converged and count(is_kinked := tops.statuses == KINKED):
            some, (own, own_sets) = table[is_kinked], _of_rows(is_kinked.nonzero()[0], free, sets)
            stiffened = *settings, stiffener(), own_sets, own.ravel(), some
            spread(climb, len(some), *stiffened, cost=10 * cost)
            table[is_kinked] = some
        return tops

    def values(self, points: Array, sets: Array = _FIRST_SET) -> Array:
        """The log-likelihood at each point; on a bound, its limit there."""
        return self.climb(points, np.zeros(self.low.size, bool), sets, steps=0).values

    def maximise(
        self, points: Any, free: Array, sets: Array = _FIRST_SET, *, roots: bool = False
    ) -> Tops:
        """`climb`, and follow it up where a rough information or an edge held it back."""
        objective = self.objective
        # The root is from before the last step, which matters less the more rows there are.
        tolerance = min(FINE * objective.rows**1.5, COARSE) if roots else COARSE
        tops = self.climb(points, free, sets, tolerance=tolerance, roots=roots)
        if tops.all_converged and not objective.is_rough:
            return tops

        options: Any = {"tolerance": tolerance, "precise": True, "roots": roots}
        if objective.is_rough:
            rows = np.flatnonzero((tops.values > -np.inf) & (roots | ~tops.converged))
            tops[rows] = self.climb(tops.points[rows], *_of_rows(rows, free, sets), **options)
        if self._with_barrier is not None and BLOCKED in tops.statuses.tolist():
            rows = np.flatnonzero(tops.statuses == BLOCKED)
            points, own = tops.points[rows], _of_rows(rows, free, sets)
            has_corners = rows.size == 1 and self.model and self.model.arguments
            for weight in _BARRIERS:
                eased = Solver(self._with_barrier(weight), self.low, self.high, self.kinds)
                if weight == _BARRIERS[0] and has_corners:  # no climb can leave the very edge
                    around = self.around(points[0], own[0])
                    points = around[[eased.values(around, own[1]).argmax()]]
                points = eased.climb(points, *own, **options).points
            found = self.climb(points, *own, **options)
            is_higher = found.values > tops.values[rows]
            tops[rows[is_higher]] = found[is_higher]
        return tops

    def around(self, point: Array, free: Array) -> Array:
        """A point, and others in many directions from it, of which some lead out of a corner."""
        sizes = np.abs(np.where(np.isfinite(point), point, 0))
        ways = np.sin(np.outer(np.arange(_WAYS_OFF), np.sqrt(np.arange(2, 2 + point.size) + 0.5)))
        steps = _STEPS_OFF * ways * (sizes + sizes.mean() / 10) * free
        return self.clip(point + steps.reshape(-1, point.size))

    def ends(self, peak: Peak, drop: float, wanted: Sequence[int] | None = None) -> Array:
        """Each parameter's low and high profile end, or NaN where the way there is not smooth.

        Given the positions of those that are ``wanted``, the others have their estimates.
        """
        assert peak.root is not None
        objective, size = self.objective, peak.point.size
        ends = np.empty((2, size)) if wanted is None else np.array((peak.point, peak.point))
        held = np.arange(size) if wanted is None else np.array(wanted, np.int64)
        model = *objective.arguments(False), self._limits, objective.noise
        top = peak.point, peak.value, peak.root
        spread(profile_ends, 2 * held.size, *model, *top, drop, held, ends, cost=2 * self._cost)
        return ends

    def derivatives(self, point: Array) -> tuple[Array, Array]:
        """An exact objective's score, and the lower triangle of its information."""
        out = np.empty((1, 1 + point.size + point.size**2))
        tabulate(0, 1, *self.objective.arguments(True), DERIVATIVES, point[None].copy(), out)
        return out[0, 1 : 1 + point.size], out[0, 1 + point.size :].reshape(point.size, -1)

    def conditional_scales(self, point: Array, some: list[int], side: int) -> list[float]:
        """About how far each parameter can move alone before the height falls by a half."""
        sizes = [abs(x) or 1.0 for x in point[some].tolist()]
        decades = _DECADES if min(sizes, default=1) < _NEAR_ZERO else _DECADES[:_NEAR_DECADES]
        lines = np.tile(point, (len(some), decades.size, 1))
        lines[range(len(some)), :, some] += side * np.multiply.outer(sizes, decades)
        table = self.values(self.clip(lines.reshape(-1, point.size))).reshape(-1, decades.size)
        for i, (size, (top, *heights)) in enumerate(zip(sizes, table.tolist())):
            tried = zip(decades[1 : None if size < _NEAR_ZERO else _NEAR_DECADES].tolist(), heights)
            decade, height = next((pair for pair in tried if not pair[1] > top - 0.5), (3, 0))
            # Along an edge the others can carry it much farther than it can go alone.
            sizes[i] *= max(decade / 3, 1e-3 * (height == -np.inf))
        return sizes

    def noise_at(self, point: Array, free: Array, scales: Array | None = None) -> float:
        """How far the value wanders about a smooth curve, from fourth differences beside a point.

        ``scales`` is a step of about a standard error. A function that may have kinks is looked at
        more closely, to keep clear of them.
        """
        if scales is None:
            moving = indices(free & ~self.on_bound(point))
            scales = np.zeros(point.size)
            scales[moving] = self.conditional_scales(point, moving, 1)
        is_smooth = self.objective.is_smooth
        line = point + np.arange(1, 9)[:, None] * (1e-2 if is_smooth else 3e-3) * scales
        wander = np.sort(np.abs(np.diff(self.values(self.clip(line)), 4))) / 6
        # One large difference among small ones is a kink, unless it is too slight to matter as one.
        noise = wander[-1] if is_smooth or wander[-1] < _SLIGHTEST_KINK else wander[1]
        errors = noise, self.model.rounding(point) if self.model else 0.0
        return max((float(error) for error in errors if error < np.inf), default=0.0)


def _of_rows(rows: Array, free: Array, sets: Array) -> tuple[Array, Array]:
    """The free parameters and the data sets of some climbs of a batch."""
    return free[rows] if free.ndim > 1 else free, sets[rows % sets.size]


def replaced(point: Array, index: int, values: Array) -> Array:
    """Copies of a point, one for each value of one parameter."""
    points = np.repeat(point[None], len(values), axis=0)
    points[:, index] = values
    return points
