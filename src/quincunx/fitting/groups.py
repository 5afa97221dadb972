"""``by``: one model fitted to each group of rows, as one batch for the solver.

A few *pilot* groups get the whole search. They supply starts for the others, and they test the
batch: it is believed only if it finds the pilots' own answers, and these have no rivals. Even then
a group is taken from the batch only if climbs from two starts meet at a smooth maximum. Every other
group gets the whole search too. A family or a formula with one peak needs no pilots.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from quincunx.arrays import Array
from quincunx.data.groups import Groups
from quincunx.data.origin import occurrences
from quincunx.distributions.family import family_of
from quincunx.errors import FitError, gathered_warnings
from quincunx.fitting.checking.groups import check_batch, check_fits
from quincunx.fitting.fits import Fit
from quincunx.fitting.maxima.diagnosis import is_exact_fit
from quincunx.fitting.maxima.labelling import unlikeness
from quincunx.fitting.maxima.multistart import SAME_HILL
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.starts import set_sigma
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Peak, Tops
from quincunx.fitting.setup import Setup
from quincunx.fitting.summaries import summaries
from quincunx.kernels.solver.newton import POINT
from quincunx.kernels.solver.steps import LINEAR
from quincunx.models.censoring import limits_of, uncounted
from quincunx.models.family import FamilyModel
from quincunx.models.statement import Statement
from quincunx.results.grouped import Findings, GroupedResults
from quincunx.runner import Runner, Task

if TYPE_CHECKING:
    import pandas as pd

_PILOTS = 12
_CLOSE_RIVAL = 5.0
_SAME_TOP = 100 * SAME_HEIGHT
_FIRST_STEPS = 30

Outcome = tuple[Fit | Exception, str | None]  # with the first warning, if there was one


def fit_groups(
    statement: Statement, groups: Groups, options: tuple[Any, ...], method: str, runner: Runner
) -> GroupedResults[Fit]:
    batch = _Batch.of(statement, groups, options) if method == "likelihood" else None
    if batch is None:

        def fit_of(group: int) -> Fit:
            return Fit.of(_stated(statement, groups, options, group), method, in_group=True)

        found = Findings[Fit]()
        for number, label in enumerate(groups.labels):
            found.add(number, label, fit_of)
        check_fits(results := found.gathered(groups, tabulate=partial(summaries, found.results)))
        return results
    count, size = len(groups.labels), batch.setup.free.size
    points, values, roots = np.empty((count, size)), np.empty(count), np.empty((count, size, size))
    task = Task(batch.compute, 30 * batch.solver.objective.cost, 8 * (_PILOTS + size) * 4 * size)
    alone: dict[int, Outcome] = {}
    for start, stop, (tops, outcomes) in runner.chunks(task, count):
        points[start:stop], values[start:stop], roots[start:stop] = (
            tops.points,
            tops.values,
            tops.roots,
        )
        alone |= outcomes
    labels = groups.labels
    errors = {labels[g]: found for g, (found, _) in alone.items() if isinstance(found, Exception)}
    notes = {labels[g]: note for g, (_, note) in alone.items() if note is not None}
    numbers = {label: g for g, label in enumerate(labels) if label not in errors}
    made = {g: found for g, (found, _) in alone.items() if isinstance(found, Fit)}
    fits = _Fits(replace(batch, pilots={}, restate=None), numbers, points, values, roots, made)
    results = GroupedResults.of(groups, fits, errors, notes, fits.table)
    check_batch(batch.setup, batch.spans, points, made, numbers)
    return results


def _stated(statement: Statement, groups: Groups, options: tuple[Any, ...], group: int) -> Setup:
    return Setup.read(statement.model(*groups.rows(group)), *options)


@dataclass
class _Batch:
    """A traced model of all the rows, which lie group by group.

    Attributes
    ----------
    spans : each group's first row and its count; n_omitted : the rows that it lost.
    restate : with formulas, gives a group's own setup, in which a factor may have fewer levels.
    pilots : the outcomes of the groups that were searched first.
    """

    setup: Setup
    model: FamilyModel
    spans: Array
    n_omitted: Array
    restate: Callable[[int], Setup] | None
    pilots: dict[int, Outcome] = field(default_factory=dict)
    is_believed: bool = True

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, statement: Statement, groups: Groups, options: tuple[Any, ...]) -> "_Batch | None":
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
        if sizes.size <= _PILOTS and not model.has_one_peak:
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
        restate = partial(_stated, statement, groups, options) if model.predictors else None
        batch = cls(setup, setup.model, spans, n_omitted, restate)
        if not model.has_one_peak:
            batch._run_pilots()
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("solver", "_squares")}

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

    def _run_pilots(self) -> None:
        chosen = np.linspace(0, len(self.spans) - 1, _PILOTS).round().astype(np.int64)
        self.pilots = {group: self._alone(group) for group in chosen.tolist()}
        fits = {g: found for g, (found, _) in self.pilots.items() if self.is_like(found)}
        self.is_believed = (
            len(fits) > _PILOTS // 2 and not self.solver.objective.kinked[self.setup.free].any()
        )
        if self.is_believed:
            # A pilot must not be its own start, or it would test nothing.
            tops, is_sound = self._climbed(np.array(list(fits)), without_own=True)
            for fit, value, sound in zip(fits.values(), tops.values, is_sound):
                close = [p for p in fit._peaks if p.value > fit.loglik - _CLOSE_RIVAL]
                has_rival = len(close) > 1 and len(fit._setup.distinct(close)) > 1
                self.is_believed &= not (sound and (has_rival or value < fit.loglik - _SAME_TOP))

    @np.errstate(all="ignore")
    def compute(self, start: int, stop: int) -> tuple[Tops, dict[int, Outcome]]:
        """The batch's tops for some groups, and the outcomes of those that it cannot answer."""
        sets = np.arange(start, stop)
        if self.is_believed:
            tops, is_sound = self._climbed(sets)
        else:
            size = self.setup.free.size
            tops = Tops(np.zeros((sets.size, POINT + size + size * size)), size)
            is_sound = np.zeros(sets.size, bool)
        is_sound[[g - start for g in self.pilots if start <= g < stop]] = False
        return tops, {g: self.pilots.get(g) or self._alone(g) for g in sets[~is_sound].tolist()}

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
        known = np.array(
            [found._peaks[0].point for found, _ in self.pilots.values() if self.is_like(found)]
        )
        start = np.where(np.isnan(setup.start), np.median(known, axis=0), setup.start)
        if not model.curves:
            (first, *others), is_exact = self._estimates(sets)
            tops = solver.maximise(first, setup.free, sets, roots=True)
            agree = np.ones(sets.size, bool)
            for other in [] if is_exact else others or [np.tile(start, (sets.size, 1))]:
                agree &= (
                    np.abs(solver.climb(other, setup.free, sets).values - tops.values) < _SAME_TOP
                )
        elif self._squares is None:
            tops, agree = self._twice_found(solver, setup.free, start, known, sets, without_own)
            tops = solver.maximise(tops.points, setup.free, sets, roots=True)
        else:
            fitted, agree = self._twice_found(*self._squares, start, known, sets, without_own)
            curved = self._squares[1]
            points = np.where(
                curved, fitted.points, np.where(setup.free, np.median(known, axis=0), start)
            )
            set_sigma(solver, points, setup.free & model.own & ~curved, fitted, self.spans[sets, 1])
            tops = solver.maximise(solver.clip(points), setup.free, sets, roots=True)
            errors = np.sqrt(np.einsum("gij,gij->gj", tops.roots, tops.roots))
            is_near = (np.abs(tops.points - points) <= SAME_HILL * errors)[:, curved].all(axis=1)
            rows = np.flatnonzero(agree & ~(is_near & (np.count_nonzero(setup.free & ~curved) < 2)))
            again, twice = self._twice_found(solver, setup.free, start, known, sets[rows], False)
            agree[rows] = twice & (np.abs(again.values - tops.values[rows]) < _SAME_TOP)
        return tops, agree & self._is_smooth(tops, sets)

    def _is_smooth(self, tops: Tops, sets: Array) -> Array:
        return np.asarray(tops.converged & ~is_exact_fit(tops.noises, self.spans[sets, 1]))

    def _twice_found(
        self,
        solver: Solver,
        free: Array,
        start: Array,
        known: Array,
        sets: Array,
        without_own: bool,
    ) -> tuple[Tops, Array]:
        """Climbs from the user's start and from the pilots, until the best is reached twice."""
        linear, count = free & (solver.kinds == LINEAR), len(known)
        screened = solver.climb(
            np.tile(known, (sets.size, 1)), linear, np.repeat(sets, count), steps=0
        )
        heights = screened.values.reshape(-1, count)
        if without_own:
            np.fill_diagonal(heights, -np.inf)
        best = solver.climb(np.tile(start, (sets.size, 1)), free, sets, steps=_FIRST_STEPS)
        agree = np.zeros(sets.size, bool)
        for choice in np.argsort(-heights, axis=1).T[:3]:
            rows = np.flatnonzero(~agree)
            found, held = (
                solver.climb(known[choice[rows]], free, sets[rows], steps=4 * _FIRST_STEPS),
                best[rows],
            )
            agree[rows] = is_tied = np.abs(found.values - held.values) < _SAME_TOP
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
        for size in np.unique(sizes):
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


@dataclass(frozen=True, eq=False)
class _Fits(Mapping[Any, Fit]):
    """The groups' fits, kept as columns. Each `Fit` is built when it is first asked for."""

    batch: _Batch
    numbers: Mapping[Any, int]
    points: Array
    heights: Array
    roots: Array
    made: dict[int, Fit]

    def __getitem__(self, label: Any) -> Fit:
        group = self.numbers[label]
        if group not in self.made:
            peak = Peak(self.points[group], float(self.heights[group]), self.roots[group])
            self.made[group] = Fit("likelihood", self.batch.setup_of(group), (peak,))
        return self.made[group]

    def __contains__(self, label: object) -> bool:
        return label in self.numbers

    def __iter__(self) -> Iterator[Any]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def table(self) -> "pd.DataFrame":
        """Every group's summary, under its number."""
        setup, points = self.batch.setup, self.points
        errors = np.sqrt(np.einsum("gij,gij->gj", self.roots, self.roots))
        errors[setup.free & (errors == 0)] = np.nan
        at_bound = setup.free & ((points <= setup.low) | (points >= setup.high))
        made = self.made.copy()
        rest = np.array([group for group in self.numbers.values() if group not in made], np.int64)
        return summaries(
            made, (rest, setup.model.names, points[rest], errors[rest], at_bound[rest])
        )
