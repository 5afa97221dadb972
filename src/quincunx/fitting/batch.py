"""The groups of a fit as one batch for the solver.

A few *pilot* groups get the whole search. They supply starts for the others, and they test the
batch: it is believed only if it finds the pilots' own answers, and these have no rivals. Even then
a group is taken from the batch only if climbs from two starts meet at a smooth maximum. Every other
group gets the whole search too. A family or a formula with one peak needs no pilots.
For least squares the whole search is itself a batch: see `quincunx.fitting.screening`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeGuard

import numpy as np

from quincunx.arrays import Array
from quincunx.data.groups import Groups
from quincunx.data.origin import occurrences
from quincunx.distributions.families.normal import Normal
from quincunx.distributions.family import family_of
from quincunx.errors import FitError, gathered_warnings
from quincunx.fitting.fits import Fit
from quincunx.fitting.maxima.diagnosis import QUIET, VAGUE, is_exact_fit
from quincunx.fitting.maxima.labelling import relabelled, unlikeness
from quincunx.fitting.maxima.multistart import SAME_HILL
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.starts import FIRST_STEPS, set_sigma
from quincunx.fitting.maxima.tops import Tops
from quincunx.fitting.screening import CLOSE_RIVAL, SAME_TOP, Screen
from quincunx.fitting.setup import Setup
from quincunx.kernels.solver.newton import POINT
from quincunx.kernels.solver.steps import LINEAR
from quincunx.models.censoring import limits_of, uncounted
from quincunx.models.family import FamilyModel
from quincunx.models.statement import Statement
from quincunx.runner import Task

_PILOTS = 12
_NEAR_A_RIDGE = 10.0  # an error of this many times its estimate
_POORER = 0.2  # in log-likelihood a row; for a normal curve, a fifth more noise
_WORTH_PILOTS = 40  # groups; a screen searches fewer than this in less time than pilots would save

Outcome = tuple[Fit | Exception, str | None]  # with the first warning, if there was one


def stated(statement: Statement, groups: Groups, options: tuple[Any, ...], group: int) -> Setup:
    return Setup.read(statement.model(*groups.rows(group)), *options)


@dataclass
class Batch:
    """A traced model of all the rows, which lie group by group.

    Attributes
    ----------
    spans : each group's first row and its count; n_omitted : the rows that it lost.
    restate : with formulas, gives a group's own setup, in which a factor may have fewer levels.
    pilots : the outcomes of the groups that were searched first; known : their estimates.
    poorest : the lowest of the pilots' log-likelihoods a row.
    """

    setup: Setup
    model: FamilyModel
    spans: Array
    n_omitted: Array
    restate: Callable[[int], Setup] | None
    pilots: dict[int, Outcome] = field(default_factory=dict)
    known: Array = field(default_factory=lambda: np.empty(0))
    poorest: float = -np.inf
    is_believed: bool = True

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, statement: Statement, groups: Groups, options: tuple[Any, ...]) -> "Batch | None":
        """None unless every group has sound rows, and each row's value is its own affair."""
        order, edges = groups.layouts[0]
        ends = np.append(0, np.cumsum(statement.rows.is_complete[order]))[edges]
        sizes = np.diff(ends)
        if sizes.size < 2 or not sizes.all():
            return None
        try:
            setup = Setup.read(statement.model(order), *options)
        except ValueError:
            return None
        model = setup.model
        assert isinstance(model, FamilyModel)
        if model.response.size != ends[-1] or not model.is_rowwise:
            return None
        if sizes.size <= _PILOTS and not (model.has_one_peak or model.family is Normal):
            return None
        point = np.where(np.isnan(setup.start), 1.0, setup.start)
        for curve in model.functions():
            trace = curve.traced_with_columns(point[model.uses[curve.role]])
            if trace is None or trace.sums_rows:
                return None
        setup = setup.traced()
        assert isinstance(setup.model, FamilyModel)
        if not setup.free.any() or any(curve.trace is None for curve in setup.model.functions()):
            return None
        lost = ~statement.rows.is_complete * occurrences(statement.rows)
        spans, n_omitted = (
            np.column_stack([ends[:-1], sizes]),
            np.add.reduceat(lost[order], edges[:-1]),
        )
        restate = partial(stated, statement, groups, options) if model.predictors else None
        batch = cls(setup, setup.model, spans, n_omitted, restate)
        if batch._screen is not None:
            batch._screen_pilots(batch._screen)
        elif not model.has_one_peak:
            if sizes.size <= _PILOTS:
                return None
            batch._run_pilots()
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("solver", "_squares", "_screen")}

    def setup_of(self, group: int) -> Setup:
        first, count = self.spans[group]
        model = self.model.take(np.arange(first, first + count), self.setup.start)
        assert model is not None
        model.n_omitted = int(self.n_omitted[group])
        if (limits := limits_of(model)) is not None:  # the title tells how many rows are censored
            note = limits.described(model.counts)
            model.title = uncounted(model.title) + f", {note}" * bool(note)
        return replace(self.setup, model=model)

    def is_like(self, outcome: Fit | Exception) -> TypeGuard[Fit]:
        """Whether it is a fit with the batch's own parameters."""
        if not isinstance(outcome, Fit):
            return False
        model = outcome._setup.model
        return model.names == self.model.names and model.levels == self.model.levels

    def _alone(self, group: int) -> Outcome:
        with gathered_warnings() as caught:
            try:
                fit = Fit.of((self.restate or self.setup_of)(group), "likelihood", in_group=True)
            except (ValueError, FitError) as error:
                return error, None
        return fit, caught[0][0] if caught else None

    def _chosen_pilots(self) -> Array:
        return np.linspace(0, len(self.spans) - 1, _PILOTS).round().astype(np.int64)

    def _learn(self, points: Array, heights: Any, sets: Array) -> None:
        self.known, self.poorest = points, float(np.min(heights / self.spans[sets, 1]))

    def _screen_pilots(self, screen: Screen) -> None:
        """Only curves that stand clear of their noise are pilots, or are answered from them."""
        self.is_believed = len(self.spans) >= _WORTH_PILOTS
        if self.is_believed:
            sets = self._chosen_pilots()
            fitted, is_sole, _ = screen.search(sets, diagnose=False)
            kept = fitted.converged & (fitted.values > screen.clear_above[sets])
            self.is_believed = bool(kept.sum() > _PILOTS // 4)
        if self.is_believed:
            found = self._polished(self._relabelled(fitted, sets, kept)[kept], sets[kept])[0]
            self._learn(found.points, found.values, sets[kept])
            tops, is_sound = self._climbed(sets[kept], without_own=True)
            is_same = is_sole[kept] & (tops.values > found.values - SAME_TOP)
            self.is_believed = bool(is_same[is_sound].all())

    def _run_pilots(self) -> None:
        self.pilots = {group: self._alone(group) for group in self._chosen_pilots().tolist()}
        fits = {g: found for g, (found, _) in self.pilots.items() if self.is_like(found)}
        self.is_believed = (
            len(fits) > _PILOTS // 2 and not self.solver.objective.kinked[self.setup.free].any()
        )
        if self.is_believed:
            sets, peaks = np.array(list(fits)), [fit._peaks[0] for fit in fits.values()]
            self._learn(np.array([p.point for p in peaks]), [p.value for p in peaks], sets)
            # A pilot must not be its own start, or it would test nothing.
            tops, is_sound = self._climbed(sets, without_own=True)
            for fit, value, sound in zip(fits.values(), tops.values, is_sound):
                close = [p for p in fit._peaks if p.value > fit.loglik - CLOSE_RIVAL]
                has_rival = len(close) > 1 and len(fit._setup.distinct(close)) > 1
                self.is_believed &= not (sound and (has_rival or value < fit.loglik - SAME_TOP))

    @property
    def task(self) -> Task:
        size = self.setup.free.size
        return Task(self.compute, 30 * self.solver.objective.cost, 8 * (_PILOTS + size) * 4 * size)

    @np.errstate(all="ignore")
    def compute(self, start: int, stop: int) -> tuple[Tops, dict[int, Outcome]]:
        """The batch's tops for some groups, and the outcomes of those that it cannot answer."""
        sets = np.arange(start, stop)
        if self.is_believed:
            tops, is_sound = self._climbed(sets)
        else:
            tops, is_sound = self._blank(sets)
        outcomes = {g: found for g, found in self.pilots.items() if start <= g < stop}
        if self._screen is not None and (rest := np.flatnonzero(~is_sound)).size:
            fitted, is_sole, errors = self._screen.search(sets[rest])
            found, is_near = self._polished(
                self._relabelled(fitted, sets[rest], is_sole), sets[rest]
            )
            vagueness = np.where(found.converged, self._screen.vagueness(found), np.inf)
            is_sure = (found.noises <= QUIET) & (vagueness < _NEAR_A_RIDGE)
            tops[rest], is_sound[rest] = found, is_sole & is_near & is_sure
            # The exact information can settle a slight maximum that least squares took for a ridge.
            failed = errors.keys() - set(sets[rest[vagueness < VAGUE]].tolist())
            outcomes |= {group: (errors[group], None) for group in failed}
        left = [g for g in sets[~is_sound].tolist() if g not in outcomes]
        return tops, outcomes | {g: self._alone(g) for g in left}

    def _blank(self, sets: Array) -> tuple[Tops, Array]:
        size = self.setup.free.size
        table = np.zeros((sets.size, POINT + size + size * size))
        return Tops(table, size), np.zeros(sets.size, bool)

    @cached_property
    def solver(self) -> Solver:
        return self.setup.solver_for(
            self.model.objective_by(self.spans), partial(self.model.objective_by, self.spans)
        )

    @cached_property
    def _squares(self) -> tuple[Solver, Array] | None:
        squares, setup = self.model.squares_on(self.spans), self.setup
        if squares is None or not (setup.free & squares.uses).any():
            return None
        kinds = LINEAR * squares.objective.linear
        return Solver(squares.objective, setup.low, setup.high, kinds), setup.free & squares.uses

    @cached_property
    def _screen(self) -> Screen | None:
        return Screen.of(self.setup, self._squares, self.spans) if self.model.functions() else None

    def _climbed(self, sets: Array, *, without_own: bool = False) -> tuple[Tops, Array]:
        """Each group's top, and whether it is sound."""
        setup, solver, model = self.setup, self.solver, self.model
        if model.has_one_peak and not model.functions():
            if model.curves:
                starts = np.tile(setup.inside(model.completions(setup.start)[0]), (sets.size, 1))
            else:
                starts = self._estimates(sets)[0][0]
            tops = solver.maximise(starts, setup.free, sets, roots=True)
            return tops, self._is_smooth(tops, sets)
        start = self._start
        if not model.curves:
            (first, *others), is_exact = self._estimates(sets)
            tops = solver.maximise(first, setup.free, sets, roots=True)
            agree = np.ones(sets.size, bool)
            for other in [] if is_exact else others or [np.tile(start, (sets.size, 1))]:
                agree &= (
                    np.abs(solver.climb(other, setup.free, sets).values - tops.values) < SAME_TOP
                )
        elif self._squares is None:
            tops, agree = self._twice_found(solver, setup.free, sets, without_own)
            tops = solver.maximise(tops.points, setup.free, sets, roots=True)
        else:
            fitted, agree = self._twice_found(*self._squares, sets, without_own)
            is_turned = (fitted.points * start < 0)[:, self._squares[0].kinds != LINEAR].any(axis=1)
            fitted = self._relabelled(fitted, sets, agree & is_turned)
            tops, is_near = self._blank(sets)
            tops[agree], is_near[agree] = self._polished(fitted[agree], sets[agree])
            has_one_more = np.count_nonzero(setup.free & ~self._squares[1]) < 2
            rows = np.flatnonzero(agree & ~(is_near & has_one_more))
            again, twice = self._twice_found(solver, setup.free, sets[rows], False)
            agree[rows] = twice & (np.abs(again.values - tops.values[rows]) < SAME_TOP)
            if self._screen is not None:
                agree &= self._screen.vagueness(tops) < 1
        if model.functions():  # two climbs can meet on a lower hill, which fits poorly
            agree &= tops.values / self.spans[sets, 1] > self.poorest - _POORER
        return tops, agree & self._is_smooth(tops, sets)

    @property
    def _typical(self) -> Array:
        setup = self.setup
        return np.median(self.known, axis=0) if self.known.size else setup.plain_start

    @property
    def _start(self) -> Array:
        return np.where(np.isnan(self.setup.start), self._typical, self.setup.start)

    def _relabelled(self, fitted: Tops, sets: Array, chosen: Array) -> Tops:
        """Least-squares tops, of which those chosen are given the labelling of the start."""
        assert self._squares is not None
        (squares, curved), start, points = self._squares, self.setup.plain_start, fitted.points
        for row in np.flatnonzero(chosen).tolist():
            points[row] = relabelled(squares, points[row], start, curved, sets[row : row + 1])
        return fitted

    def _polished(self, fitted: Tops, sets: Array) -> tuple[Tops, Array]:
        """The likelihood's tops from least-squares points, and whether they are on those hills."""
        assert self._squares is not None
        setup, solver, curved = self.setup, self.solver, self._squares[1]
        points = np.where(curved, fitted.points, np.where(setup.free, self._typical, setup.start))
        unset = setup.free & self.model.own & ~curved
        set_sigma(solver, points, unset, fitted, self.spans[sets, 1])
        tops = solver.maximise(solver.clip(points), setup.free, sets, roots=True)
        errors = np.sqrt(np.einsum("gij,gij->gj", tops.roots, tops.roots))
        return tops, (np.abs(tops.points - points) <= SAME_HILL * errors)[:, curved].all(axis=1)

    def _is_smooth(self, tops: Tops, sets: Array) -> Array:
        return np.asarray(tops.converged & ~is_exact_fit(tops.noises, self.spans[sets, 1]))

    def _twice_found(
        self, solver: Solver, free: Array, sets: Array, without_own: bool
    ) -> tuple[Tops, Array]:
        """Climbs from the user's start and from the pilots, until the best is reached twice."""
        start, known = self._start, self.known
        linear, count = free & (solver.kinds == LINEAR), len(known)
        screened = solver.climb(
            np.tile(known, (sets.size, 1)), linear, np.repeat(sets, count), steps=0
        )
        heights = screened.values.reshape(-1, count)
        if without_own:
            np.fill_diagonal(heights, -np.inf)
        best = solver.climb(np.tile(start, (sets.size, 1)), free, sets, steps=FIRST_STEPS)
        agree, is_clear = np.zeros(sets.size, bool), np.ones(sets.size, bool)
        if self._screen is not None and solver is self._screen.solver:
            is_clear = np.maximum(best.values, heights.max(axis=1)) > self._screen.clear_above[sets]
        for choice in np.argsort(-heights, axis=1).T[:3]:
            rows = np.flatnonzero(is_clear & ~agree)
            found, held = (
                solver.climb(known[choice[rows]], free, sets[rows], steps=4 * FIRST_STEPS),
                best[rows],
            )
            agree[rows] = is_tied = np.abs(found.values - held.values) < SAME_TOP
            bent = free & ~linear & ~self.model.own
            is_closer = unlikeness(found.points, start, bent) < unlikeness(held.points, start, bent)
            wins = np.where(is_tied, is_closer, found.values > held.values)
            best[rows[wins]] = found[wins]
        return best, agree

    def _estimates(self, sets: Array) -> tuple[list[Array], bool]:
        """A family's own starts for each group, and whether they are the maxima themselves."""
        setup, model, family = self.setup, self.model, family_of(self.model.family)
        held = {name: setup.start[i] for name, i in model.slots.items() if not setup.free[i]}
        tables: list[Array] = []
        sizes, is_exact = self.spans[sets, 1], True
        for size in set(sizes.tolist()):
            members = np.flatnonzero(sizes == size)
            rows = self.spans[sets[members], :1] + np.arange(size)
            given = held | {name: v[rows] if np.ndim(v) else v for name, v in model.known.items()}
            exact = family.maximum_likelihood(model.response[rows], **given)
            is_exact &= exact is not None
            for i, found in enumerate(
                [exact] if exact else family.starting_values(model.response[rows], **given)
            ):
                tables += [np.tile(setup.start, (sets.size, 1))] * (i == len(tables))
                for name, values in found.items():
                    tables[i][members, model.slots[name]] = values
        return [
            self.solver.clip(table) if is_exact else setup.inside(table) for table in tables
        ], is_exact
