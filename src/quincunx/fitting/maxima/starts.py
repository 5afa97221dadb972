"""Starting points that do not depend on the user's guess being good, or on the units."""

import functools
import math
from collections.abc import Callable, Generator
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array, count, indices
from quincunx.fitting.maxima.solver import Solver, replaced
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Tops
from quincunx.kernels.solver.newton import POINT, UNFINISHED
from quincunx.kernels.solver.steps import LINEAR
from quincunx.models.curve import OUT_OF_DOMAIN
from quincunx.models.objective import Objective

_PLACES, _SORTED_ROWS = 17, 100  # quantiles of each column, and about how many rows give them
_DECADES, _SHARES = (1e-6, 1e-3, 0.1, 1, 10, 1e3, 1e6), (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
_ACROSS_KINKS = np.array([0.3, 1, 2, 4, 8, 16])  # in conditional standard errors
_MOST_UNCHECKED = 12  # pairs of a parameter and a column; more are first looked at for a kink
_ABOUT_A_KNOT = 1e-4 * np.arange(-3, 8, 2)  # two bends that span it, and two beside it
_SAME_PLATEAU = 1e-3  # starts whose log-likelihoods are this close are taken to lead the same way
FIRST_STEPS = 30  # a climb that needs more goes on only if it is among the highest
WORTH_FOLLOWING = 25.0  # a top this far below the best is no rival, however it is refined
# Random starts for more parameters than this do not land near anything.
MOST_GUESSED = 10
_SCREENING_NANOSECONDS = 3e7
# A search asks for its climbs, so that many searches can share a launch: it yields the points, what
# may move, and whether to climb or only to solve for what moves. It is sent their tops.
Search = Generator[tuple[Array, Array, bool], Tops, Any]


@functools.lru_cache(maxsize=64)
def _draws(wanted: int, varied: tuple[bool, ...], columns: int, seed: int) -> tuple[Array, ...]:
    """For each entry of the points: its place in the pool, a factor, and what it is made of.

    The pool is the start, the start with 1 for 0, the columns' quantiles, and the sizes. The draws
    come from a fixed seed, so a fit is the same every time.
    """
    size = len(varied)
    random, shape = np.random.default_rng(seed), (wanted, size)
    kind = random.choice(4, shape, p=[0.2, 0.15, 0.25, 0.4])
    # A parameter of a curve goes with a covariate more often than with the response.
    column = np.maximum(*random.integers(max(columns, 1), size=(2, *shape)))
    own, first_size = np.arange(size), 2 * size + _PLACES * columns
    place = 2 * size + _PLACES * column + random.integers(_PLACES, size=shape)
    is_one = random.random(shape) < 0.2
    which = np.where(is_one, 4 * columns, 4 * column + random.integers(4, size=shape))
    choices = own, size + own, place if columns else size + own, first_size + which * (columns > 0)
    index = np.choose(kind, choices)
    sign = np.where((kind % 2 == 1) & (random.random(shape) < 0.25), -1, 1)
    factor = sign * 10 ** (random.normal(size=shape) * np.array([0.4, 3, 0.0, 0.7])[kind])
    index, factor = np.where(varied, index, own), np.where(varied, factor, 1)
    return index, factor, (kind == 3) & varied, random.random(shape)


@functools.cache
def _quantiles(size: int) -> Array:
    return np.arange(_PLACES) * (size - 1) // (_PLACES - 1)


class Pool:
    """Plausible values of parameters: like the start, or a place, size or rate in the data."""

    def __init__(self, columns: list[Array], low: Array, high: Array) -> None:
        self.low, self.high = low, high
        self.places: list[float] = []
        self.sizes: list[float] = []
        for column in columns:
            ordered = column[:: 1 + column.size // _SORTED_ROWS].copy()
            ordered.sort()
            if not math.isfinite(ordered.item(-1) - ordered.item(0)):
                ordered = np.sort(np.nan_to_num(ordered, posinf=0, neginf=0))
            places = ordered[_quantiles(ordered.size)].tolist()
            spread, middle = places[-2] - places[1] or 1.0, abs(places[_PLACES // 2]) or 1.0
            self.places += places
            self.sizes += spread, middle, 1 / spread, 1 / middle
        self.sizes.append(1.0)

    def line(self, index: int, value: float) -> Array:
        """Values of one parameter to try, in order, with its present value among them."""
        low, high = self.low.item(index), self.high.item(index)
        size = abs(value) if abs(value) < np.inf else 1.0
        sizes = [*self.sizes, *(size * decade for decade in _DECADES)]
        between = [low + (high - low) * share for share in _SHARES if high - low < np.inf]
        values = {*self.places, *sizes, *(-x for x in sizes), *between}
        return np.array(sorted({value, *(x for x in values if low < x < high)}))

    def sample(self, start: Array, vary: Array, wanted: int, seed: int) -> Array:
        """Points in which the parameters of ``vary`` are drawn, and the rest are the start's."""
        low, high, own, varied = self.low, self.high, start.tolist(), tuple(vary.tolist())
        index, factor, is_size, shares = _draws(wanted, varied, len(self.places) // _PLACES, seed)
        pool = own + [x or 1.0 for x in own] + self.places + self.sizes
        points = np.array(pool)[index] * factor
        if min(own) < 0:
            points[is_size & (start < 0)] *= -1
        if any(map(math.isfinite, compress(low.tolist() + high.tolist(), 2 * varied))):
            mirrored = 2 * np.where(high == np.inf, low, high) - points
            inside = np.where(high - low < np.inf, low + (high - low) * shares, mirrored)
            points = np.where(vary & ((points <= low) | (points >= high)), inside, points)
        return points


def best_few(heights: list[float], wanted: int, among: list[int] | None = None) -> list[int]:
    """The positions of the highest points, taking only one from each plateau."""
    chosen: list[int] = []
    last, places = math.inf, range(len(heights)) if among is None else among
    for i in sorted(places, key=heights.__getitem__, reverse=True):
        if len(chosen) == wanted or heights[i] == -math.inf:
            break
        if heights[i] < last - _SAME_PLATEAU:
            chosen.append(i)
            last = heights[i]
    return chosen


def affordable(objective: Objective, wanted: int, effort: int) -> int:
    """How many points to screen: those wanted, unless they would take long."""
    return int(min(wanted, max(8, _SCREENING_NANOSECONDS / objective.cost))) * effort


def linear_parameters(
    curve: Callable[[Array], Array], points: Array, free: Array, low: Array, high: Array
) -> Array:
    """Parameters in which an untraced curve is jointly linear, judged at a few points."""
    linear = np.zeros(free.size, bool)
    shifts = np.where(points == 0, 1, points) * np.linspace(0.6, 0.9, free.size)
    shifts = np.clip(shifts, (low - points) / 2, (high - points) / 2)
    with suppress(*OUT_OF_DOMAIN):
        here = there = curve(points)
        for index in indices(free):
            linear[index] = True
            for few in slice(1), slice(None):  # one point rules out most parameters
                moved, beyond = (curve((points + n * shifts * linear)[few]) for n in (1, 2))
                bend = np.abs(here[few] - 2 * moved + beyond).max(axis=1)
                size = (np.abs(here[few]) + np.abs(beyond)).max(axis=1)
                if not (is_straight := (bend <= 1e-11 * size).all()):
                    break
            linear[index] = is_straight and (np.abs(moved - there).max(axis=1) > 1e-7 * size).any()
            there = moved if linear[index] else there
        return linear
    return free & False


def least_squares(solver: Solver, pool: Pool, start: Array, free: Array, effort: int) -> Search:
    """Least-squares points: first from the user's start, then from the best of many others.

    Only the parameters in which the curve is not linear need be guessed; the rest are solved for.
    """
    linear = free & (solver.kinds == LINEAR)
    bent = free ^ linear
    size = count(bent)
    if not size or (size > MOST_GUESSED and effort == 1):
        return (yield start[None], free, True)
    is_wavy = count(solver.objective.periodic & bent) > 0
    wanted = affordable(solver.objective, min(24 * size * size * (1 + 7 * is_wavy), 600), effort)
    off_whole = 1 + 1e-9 * bent  # a whole power of a negative number has no curve on either side
    drawn = pool.sample(start, bent, wanted, effort) * off_whole
    if size == 1:
        drawn.sort(axis=0)  # along the one parameter that differs
    screened = yield drawn, linear, False
    heights = screened.values.tolist()
    chosen = best_few(heights, effort * 2 * size + is_wavy, _hills(heights) if size == 1 else None)
    points = screened.table.take([0, *chosen], 0)[:, POINT:]
    points[0] = start
    tops = yield points, free, True
    # A top that few climbs reach is one of many. Moving one parameter at a time finds better ones.
    for _ in range(size + 1 if (size > 1 or is_wavy) else 0):
        best = tops.values.max()
        if 2 * np.count_nonzero(tops.values > best - _SAME_PLATEAU) > len(tops) or best == -np.inf:
            break
        top = tops.points[tops.values.argmax()] * off_whole
        tops += yield (yield from other_hills(pool, top, bent, 2 * size, linear)), free, True
        if tops.values.max() < best + _SAME_PLATEAU:
            break
    return tops


def set_sigma(solver: Solver, points: Array, unset: Array, fitted: Tops, rows: Array | int) -> None:
    """Give least-squares points their root mean square for a sigma that is among the ``unset``."""
    names = solver.model.names if solver.model else ()
    if "sigma" in names and unset[index := names.index("sigma")]:
        np.exp(fitted.values / -rows, out=points[:, index])


def run(solver: Solver, search: Search) -> Any:
    """What one search finds."""
    points, free, climbs = next(search)
    while True:
        tops = solver.climb(points, free, steps=FIRST_STEPS * climbs)
        if climbs and not tops.all_converged and count(slow := tops.statuses == UNFINISHED):
            slow &= tops.values > tops.values.max() - WORTH_FOLLOWING
            tops[slow] = solver.climb(tops.points[slow], free)
        try:
            points, free, climbs = search.send(tops)
        except StopIteration as end:
            return end.value


def _hills(heights: list[float]) -> list[int]:
    """The positions along a line at which the height stops rising."""
    rises = [b - a > SAME_HEIGHT for a, b in zip([-math.inf, *heights], heights)] + [False]
    return [i for i in range(len(heights)) if rises[i] > rises[i + 1]]


def other_hills(pool: Pool, top: Array, free: Array, wanted: int, linear: Array) -> Search:
    """Points on other hills that show along each parameter's axis through a top."""
    lines = [replaced(top, index, pool.line(index, top.item(index))) for index in indices(free)]
    found = yield np.concatenate(lines), linear, False
    heights, hills, first = found.values.tolist(), [], 0
    for line, index in zip(lines, indices(free)):
        own = line[:, index].searchsorted(top[index])
        hills += [first + i for i in _hills(heights[first : first + len(line)]) if i != own]
        first += len(line)
    return found.points[best_few(heights, wanted, hills)]


def other_spreads(solver: Solver, centre: Array, bounded: Array) -> Array:
    """Heavy tails can take in more rows or fewer, so try a family's spreads wider and narrower."""
    steps = 1.5 * np.eye(centre.size)[bounded]
    trades = (steps[:, None] - steps)[~np.eye(len(steps), dtype=bool)]
    growth = np.expm1(np.vstack([steps, -steps, trades, 2 * trades]))
    below, above = centre - solver.low, solver.high - centre  # these are steps in the log odds
    return np.where(growth != 0, centre + growth / (1 / below + (growth + 1) / above), centre)


def _has_kink(solver: Solver, top: Array, index: int, knots: Array, scale: float) -> bool:
    """Whether the log-likelihood bends far more at either middle knot than just beside it."""
    middle = knots[max(0, knots.size // 2 - 1) :][:2]
    steps = min(middle[1] - middle[0], scale) * _ABOUT_A_KNOT
    line = replaced(top, index, (middle[:, None] + steps).ravel())
    heights = solver.values(solver.clip(line)).reshape(2, -1)
    at, beside = np.abs(np.diff(heights, 2)).reshape(2, 2, 2).sum(axis=2).T
    return not (at < 10 * beside + 64 * EPSILON * np.abs(heights[:, 0])).all()


def across_kinks(solver: Solver, top: Array, free: Array, kinked: Array) -> Tops:
    """Climbs from either side of the nearest kinks, each of which can hide a peak of its own.

    Kinks lie at the data's values, so there is a start just inside each of the nearest gaps.
    """
    budget = _SCREENING_NANOSECONDS / solver.objective.cost  # in evaluations
    knots = [np.unique(column) for column in (solver.model.columns() if solver.model else [])]
    some, lines = indices(kinked)[: max(1, int(budget / 1200))], []
    is_few = len(some) * len(knots) <= _MOST_UNCHECKED
    for index, x in zip(some, top[some]):
        below, above = (solver.conditional_scales(top, [index], side)[0] for side in (-1, 1))
        values = [x - below * _ACROSS_KINKS, x + above * _ACROSS_KINKS]
        for near in (c[max(0, c.searchsorted(x) - 3) :][:6] for c in knots if c[0] < x < c[-1]):
            if is_few or _has_kink(solver, top, index, near, max(below, above)):
                values += [near[:-1] + 1e-3 * np.diff(near), near[1:] - 1e-3 * np.diff(near)]
        lines.append(replaced(top, index, np.concatenate(values)))
    others = free & (np.arange(top.size) != np.repeat(some, [len(line) for line in lines])[:, None])
    held = solver.climb(solver.clip(np.concatenate(lines)), others, steps=FIRST_STEPS // 2)
    best = best_few(held.values.tolist(), min(8, 1 + int(budget / 4000)))
    return solver.climb(held.points[best], free)
