"""``by``: an analysis of every group, a chunk of groups at a time."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.batch import Batch
from quincunx.data.groups import Groups
from quincunx.data.samples import Samples
from quincunx.data.spelling import spellings
from quincunx.errors import gathered_warnings
from quincunx.resampling.missing import on_observed_rows
from quincunx.resampling.on_demand import OnDemand
from quincunx.resampling.repeats import rows_at_most
from quincunx.results.base import Result
from quincunx.results.grouped import Findings, GroupedResults
from quincunx.results.outcomes import Outcomes
from quincunx.runner import Runner, Task
from quincunx.seeds import derive_keys
from quincunx.statistics.base import Statistic

R = TypeVar("R", bound=Result)
R_co = TypeVar("R_co", bound=Result, covariant=True)
Columns: TypeAlias = dict[str, Array]  # of the summary, each shaped (data sets, *quantities)
Analysis: TypeAlias = Callable[[Samples, Key, Runner], R]

ALONE = -1  # the kind of a data set that cannot share a batch
APART = -2  # likewise, though the batch's form of the statistic suits it
NO_KEY = np.empty(0, np.uint64)  # that of an analysis which draws nothing
_FEWEST_TO_DEAL_OUT = 32  # fewer groups would leave workers idle, so their replicates are dealt out
COST_ALONE = 1e7  # nanoseconds: a guess, from which the chunks grow
# Well above the chunks of replicates within it, or glibc would page those in afresh each time.
BYTES_AT_ONCE = 2**25
_ROWS_AT_ONCE = 2**18
_PILOTS = 256
_QUIET = Runner(progress=False)


class Batched(Protocol[R_co]):
    """An analysis that takes many data sets at once, and gives each the bits that it has alone."""

    @property
    def cost(self) -> float:
        """Nanoseconds for a typical data set."""

    @property
    def footprint(self) -> float:
        """Bytes for a typical data set."""

    @property
    def couples_outcomes(self) -> bool:
        """Whether an outcome's draws may depend on which others are analysed beside it."""

    def kinds(self, samples: Samples) -> Array:
        """A whole number for each data set: those of one kind go together, unless below 0."""

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        """The columns that vary among data sets of one kind, and which of them would warn.

        In place of the second, a set that proves to need its own run has `ALONE`.
        """

    def columns_of(self, result: Any) -> Columns | None:
        """The same for one result, or None if its summary may be unlike the others'."""

    def run(self, samples: Samples, key: Key, runner: Runner) -> R_co:
        """One data set's result, made again."""


def by_case(samples: Samples, cases: Array, kinds_in: Callable[[Any, Samples], Any]) -> Array:
    """Kinds that keep the cases apart, from ``kinds_in(case, its data sets)``. `ALONE` stays."""
    kinds = np.full(cases.size, ALONE)
    for case in np.unique(cases[cases != ALONE]).tolist():
        own = np.flatnonzero(cases == case)
        found = np.asarray(kinds_in(case, samples.take(own)))
        kinds[own] = np.where(found < 0, ALONE, kinds.max() + 1 + found)
    return kinds


def flags_by_set(statistic: Statistic, observed: Array, warns: Array) -> Array:
    """What `Batched.columns` says of the data sets, which lie along the last axis of ``observed``.

    ``warns`` has a flag for each observed value. A traced function that is undefined needs its own
    run, in which it may run as written.
    """
    by_set = -1, observed.shape[-1]
    flags = np.asarray(warns.reshape(by_set).any(axis=0))
    if statistic.kernel != "traced":
        return flags
    return np.where(np.isfinite(observed).reshape(by_set).all(axis=0), flags, ALONE)


@dataclass
class _Found(Findings[R]):
    """
    Attributes
    ----------
    parts : the columns of some groups, beside their numbers.
    formed : groups that are run alone, though the batch's form of the statistic suits them.
    """

    parts: list[tuple[Array, Columns]] = field(default_factory=list)
    formed: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class _Groups(Generic[R]):
    """All that is needed to analyse any of the groups. That numbered ``first`` is run alone.

    Chunks take them in ``order`` of their ``sizes``, so that those of one chunk are alike.
    """

    batch: Batch
    sizes: Array
    order: Array
    labels: tuple[Any, ...]
    key: Key
    run: Analysis[R]
    statistic: Statistic | None
    runner: Runner
    batched: Batched[R] | None = None
    first: int = 0

    @functools.cached_property
    def typical_size(self) -> float:
        return float(self.sizes.mean())

    def keys(self, numbers: list[int]) -> Array:
        """A group's key comes from its label, so its answer does not depend on the other groups."""
        if not self.key.size:
            return np.empty((len(numbers), 0), np.uint64)
        return derive_keys(self.key, spellings([*map(self.labels.__getitem__, numbers)]))

    def alone(self, number: int, run: Analysis[R] | None = None) -> R:
        own, (key,) = self.batch.group(number), self.keys([number])
        return on_observed_rows(own, self.statistic, run or self.run, key, self.runner)

    def compute(self, start: int, stop: int) -> _Found[R]:
        found, numbers = _Found[R](), self.order[start:stop]
        if (batched := self.batched) is not None:
            batches = self._batches(batched, numbers)
            numbers = np.concatenate([self._together(batched, own, found) for own in batches])
        for number in numbers.tolist():
            found.add(number, self.labels[number], self.alone)
            if self.batched is not None and number in found.results:
                self._tabulate(self.batched, number, found)
        return found

    def _batches(self, batched: Batched[R], numbers: Array) -> Iterator[Array]:
        """Some groups, as many at a time as may be held at once."""
        sizes = self.sizes[numbers]
        footprints = batched.footprint * np.maximum(sizes / self.typical_size, 1)
        ends = np.cumsum(np.maximum(sizes / _ROWS_AT_ONCE, footprints / BYTES_AT_ONCE))
        parts = np.ceil(ends / ends[-1] * np.ceil(ends[-1]))  # even ones
        for own in map(np.sort, np.split(numbers, np.flatnonzero(np.diff(parts)) + 1)):
            if batched.couples_outcomes and self.batch.dataset.shape:
                yield from (own[alike] for alike in self.batch.take(own).alike_in_patterns())
            else:
                yield own

    def _tabulate(self, batched: Batched[R], number: int, found: _Found[R]) -> None:
        """Put a lone result's columns in its place, if it can be made again and is worth it."""
        result = found.results[number]
        is_function = self.statistic is not None and self.statistic.opaque
        if is_function and number not in found.formed:  # it may have another formula, or none
            return
        if (columns := batched.columns_of(result)) is not None:
            found.parts.append((np.array([number]), columns))
            rows = sum(sets.sizes[number] for sets in self.batch.offsets)
            if number != self.first and np.max(getattr(result, "n_resamples", np.inf)) > rows:
                del found.results[number]

    def _together(self, batched: Batched[R], numbers: Array, found: _Found[R]) -> Array:
        """Analyse the groups that can share a batch, and give the numbers of the others."""
        batch = self.batch.take(numbers)
        parts = batch.by_pattern()
        is_left = np.ones(numbers.size, bool)
        if len(parts) == 1:
            shortfalls = batch.shortfalls()
            is_left = shortfalls == 0
            for shortfall in np.unique(shortfalls[~is_left]):
                first, *others = numbers[shortfalls == shortfall].tolist()
                found.add(first, self.labels[first], self.alone)
                found.errors.update(dict.fromkeys(others, found.errors[first]))
        if (chosen := np.flatnonzero(np.all([part.usable() for _, part in parts], axis=0))).size:
            clean = [(at, part.take(chosen).samples()) for at, part in parts]
            kinds = [batched.kinds(samples) for _, samples in clean]
            is_formed, can_share = np.all(np.not_equal(kinds, ALONE), 0), np.min(kinds, 0) >= 0
            if (kept := np.flatnonzero(can_share & (numbers[chosen] != self.first))).size:
                keys = self.keys(numbers[chosen[kept]].tolist())
                answers = [
                    (at, self._by_kind(batched, samples, kept, own[kept], keys))
                    for (at, samples), own in zip(clean, kinds)
                ]
                is_left[chosen[kept]] = ~self._record(numbers[chosen[kept]], answers, found)
            found.formed.update(numbers[chosen[is_formed & is_left[chosen]]].tolist())
        return numbers[is_left]

    def _by_kind(
        self, batched: Batched[R], samples: Samples, sets: Array, kinds: Array, keys: Array
    ) -> tuple[Columns, Array]:
        parts, warns = [], np.empty(sets.size, np.int8)
        for kind in np.unique(kinds):
            own = np.flatnonzero(kinds == kind)
            columns, warns[own] = batched.columns(samples.take(sets[own]), keys[own], self.runner)
            parts.append((own, columns))
        return _joined(parts, sets.size), warns

    def _record(
        self, numbers: Array, answers: list[tuple[Array, tuple[Columns, Array]]], found: _Found[R]
    ) -> Array:
        """Keep the answers to each pattern of missing values, and say which groups they settle."""
        columns = answers[0][1][0]
        if len(answers) > 1:
            join = Outcomes(self.batch.dataset.shape, None, 0).join
            columns = {
                name: join((at, own[name]) for at, (own, _) in answers).astype(first.dtype)
                for name, first in columns.items()
            }
        warns = np.array([own for _, (_, own) in answers])
        if (settled := warns.min(axis=0) != ALONE).any():
            found.parts.append((numbers[settled], {k: v[settled] for k, v in columns.items()}))
        found.notes.update(dict.fromkeys(numbers[settled & warns.any(axis=0)].tolist(), ""))
        return np.asarray(settled)

    def again(self, number: int) -> tuple[R, str]:
        """A result that was not kept, and its first warning."""
        assert self.batched is not None
        with gathered_warnings() as caught:
            result = self.alone(number, self.batched.run)
        return result, caught[0][0] if caught else ""


def _pilots(batch: Batch) -> tuple[int, Samples] | None:
    """Some groups that can be analysed, from all over the batch, and the number of the first."""
    sizes = [np.maximum(sets.sizes, totals) for sets, totals in zip(batch.offsets, batch.totals())]
    numbers = np.flatnonzero(np.min(sizes, axis=0) >= batch.dataset.least)
    numbers = numbers[:: max(1, numbers.size // _PILOTS)]
    some = batch.take(numbers).by_pattern()[0][1]
    if not (usable := np.flatnonzero(some.usable())).size:
        return None
    return int(numbers[usable[0]]), some.take(usable).samples()


def _joined(parts: list[tuple[Array, Columns]], count: int) -> Columns:
    whole = {name: np.zeros((count, *v.shape[1:]), v.dtype) for name, v in parts[0][1].items()}
    for numbers, columns in parts:
        for name, values in columns.items():
            whole[name][numbers] = values
    return whole


def analyse_groups(
    batch: Batch,
    labelled: Groups,
    key: Key,
    run: Analysis[R],
    statistic: Statistic | None,
    runner: Runner,
    together: Callable[[Samples], Batched[R] | None] | None,
) -> GroupedResults[R]:
    """``together`` is shown some of the groups, and may offer to take many at once."""
    labels, inner = labelled.labels, _QUIET
    if len(labels) < _FEWEST_TO_DEAL_OUT:
        inner, runner = Runner(runner.executor, False), Runner(None, runner.progress)
    rows = np.sum([sets.sizes for sets in batch.offsets], axis=0)
    sizes = np.maximum(rows, rows_at_most(rows, np.sum(batch.totals(), axis=0)))
    groups = _Groups(batch, sizes, np.arange(len(labels)), labels, key, run, statistic, inner)
    task = Task(groups.compute, COST_ALONE)
    pilots = together and _pilots(batch)
    if together and pilots and (batched := together(pilots[1])):
        groups = replace(
            groups, order=np.argsort(sizes, kind="stable"), batched=batched, first=pilots[0]
        )
        task = Task(groups.compute, batched.cost)
    found = _Found[R]()
    for _, _, chunk in runner.chunks(task, len(labels)):
        found.update(chunk)
        found.parts += chunk.parts
    groups = replace(groups, runner=_QUIET)  # an executor may be closed by the time of a question
    if found.notes and not found.notes[noted := min(found.notes)]:
        found.notes[noted] = groups.again(noted)[1]
    if not found.parts:
        return found.gathered(labelled)
    analysed = np.setdiff1d(np.arange(len(labels)), list(found.errors), assume_unique=True)
    tabulated = np.sort(np.concatenate([numbers for numbers, _ in found.parts]))
    # Unlike a traced function, those of `from_means` are called again.
    is_called = statistic is not None and statistic.users_own and not statistic.opaque
    results = OnDemand(
        labels,
        lambda number: groups.again(number)[0],
        analysed,
        found.results,
        tabulated,
        _joined(found.parts, len(labels)),
        groups.batched.columns_of if groups.batched and is_called else None,
    )
    return found.gathered(labelled, results, results.table)
