"""``by``: one model fitted to each group of rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.groups import Groups
from quincunx.fitting.batch import Batch, Outcome, stated
from quincunx.fitting.checking.groups import check_batch, check_fits
from quincunx.fitting.fits import Fit
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.summaries import summaries
from quincunx.models.statement import Statement
from quincunx.results.grouped import Findings, GroupedResults
from quincunx.runner import Runner

if TYPE_CHECKING:
    import pandas as pd


def fit_groups(
    statement: Statement, groups: Groups, options: tuple[Any, ...], method: str, runner: Runner
) -> GroupedResults[Fit]:
    batch = Batch.of(statement, groups, options) if method == "likelihood" else None
    if batch is None:

        def fit_of(group: int) -> Fit:
            return Fit.of(stated(statement, groups, options, group), method, in_group=True)

        found = Findings[Fit]()
        for number, label in enumerate(groups.labels):
            found.add(number, label, fit_of)
        check_fits(results := found.gathered(groups, tabulate=partial(summaries, found.results)))
        return results
    count, size = len(groups.labels), batch.setup.free.size
    points, values, roots = np.empty((count, size)), np.empty(count), np.empty((count, size, size))
    alone: dict[int, Outcome] = {}
    for start, stop, (tops, outcomes) in runner.chunks(batch.task, count):
        points[start:stop], values[start:stop], roots[start:stop] = (
            tops.points,
            tops.values,
            tops.roots,
        )
        alone |= outcomes
    labels, alone = groups.labels, dict(sorted(alone.items()))
    errors = {labels[g]: found for g, (found, _) in alone.items() if isinstance(found, Exception)}
    notes = {labels[g]: note for g, (_, note) in alone.items() if note is not None}
    numbers = {label: g for g, label in enumerate(labels) if label not in errors}
    made = {g: found for g, (found, _) in alone.items() if isinstance(found, Fit)}
    fits = _Fits(replace(batch, pilots={}, restate=None), numbers, points, values, roots, made)
    results = GroupedResults.of(groups, fits, errors, notes, fits.table)
    check_batch(batch.setup, batch.spans, points, made, numbers)
    return results


@dataclass(frozen=True, eq=False)
class _Fits(Mapping[Any, Fit]):
    """The groups' fits, kept as columns. Each `Fit` is built when it is first asked for."""

    batch: Batch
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
