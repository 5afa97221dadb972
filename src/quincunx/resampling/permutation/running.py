"""Running a test: by convolution, by enumeration or at random, and stopping early if asked."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_count, as_flag, as_level
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.arrangements import Arrangements, Enumeration
from quincunx.resampling.permutation.convolution import Convolutions
from quincunx.resampling.permutation.narrowing import Narrower, Narrowing, Part
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.standardising import standardise
from quincunx.resampling.sequential import Scoring, SequentialTest, SettlingTest
from quincunx.results.pvalues import Tally
from quincunx.results.tails import UNDEFINED, Tails
from quincunx.runner import Runner, Task, require_memory

_FLOATS = (float, np.floating)
_MOST_KEPT = 2**25  # values of a named statistic, unless the user asks for more
ALWAYS_ENUMERATED = 2**20
_LONGEST_EXACT = 3600e9  # nanoseconds on one thread
_WORTH_MAX_T = 30e9  # likewise, of an enumeration that convolution could replace
_VISIBLE = 1e-5  # less likely values of an exact law are not kept for its picture


@dataclass
class Outcome:
    """``n_resamples`` is the most that any outcome had. ``law(row)`` is an exact null's picture."""

    observed: Array
    tally: Tally
    null: Callable[[], Array] | None
    n_resamples: int
    stopped_early: bool = False
    law: Callable[[int], tuple[Array, Array]] | None = None

    @classmethod
    def of_law(
        cls, scorer: Scorer, observed: Array, scores: Array, chances: Array, count: int
    ) -> "Outcome":
        """An exact test, from (columns, values) scores and their (data sets, values) chances."""
        tally = Tally(scorer.tails, scorer.tails.weigh(scores, chances), 1.0, True)
        pictured = scorer.values(scores) if len(chances) == 1 else ()
        laws = [_visible(values, chances[0]) for values in pictured]
        return cls(observed, tally, None, count, law=laws.__getitem__)

    def result(self, **description: Any) -> NullTestResult:
        known = self.observed, self.tally, self.null, self.n_resamples, self.stopped_early, self.law
        return NullTestResult.from_tally(*known, **description)


@dataclass
class Run:
    """The checked options that say how long a test runs and what it keeps.

    A batch has a row of its ``key`` for each data set, and is either all sampled or all enumerated.
    """

    n_resamples: float
    keep: bool | None
    stop_at: float | None
    batch: int | None
    runner: Runner
    stop_after: int | None = None

    @classmethod
    def checked(
        cls,
        n_resamples: Any,
        keep: Any,
        stop_at: Any,
        batch: Any,
        runner: Runner,
        stop_after: Any = None,
    ) -> "Run":
        if stop_at is not None and stop_after is not None:
            raise ValueError(
                "stop_at and stop_after are two rules for stopping, so give only one: stop_at to "
                "learn which side of a level a p-value is on, or stop_after to estimate small ones"
            )
        is_endless = isinstance(n_resamples, _FLOATS) and n_resamples == math.inf
        return cls(
            math.inf if is_endless else as_count(n_resamples, "n_resamples"),
            None if keep is None else as_flag(keep, "keep"),
            None if stop_at is None else as_level(stop_at, "stop_at"),
            None if batch is None else as_count(batch, "batch"),
            runner,
            None if stop_after is None else as_count(stop_after, "stop_after"),
        )

    @property
    def counts_resamples(self) -> bool:
        """Whether a summary says how many each outcome had."""
        return self.stop_after is not None and self.n_resamples < math.inf

    def choose_adjustment(self, scorer: Scorer, key: Key) -> None:
        """Outcomes that may stop apart have no joint law, nor do data sets: no scale is needed."""
        if self.stop_after is not None or key.ndim > 1:
            scorer.tails = replace(scorer.tails, scale=None)

    def of(
        self, scorer: Scorer, observed: Array, key: Key, narrowing: Narrowing | None = None
    ) -> Outcome:
        count = scorer.design.most
        if count > self.n_resamples:
            return self.at_random(scorer, observed, key, narrowing)
        self.choose_adjustment(scorer, key)
        is_long = count > ALWAYS_ENUMERATED and self.n_resamples < math.inf
        if self.stop_after is not None and is_long and not self.keep:
            return self._screened(scorer, observed, key, narrowing, int(count))
        return self._exactly(scorer, observed, key, count)

    def at_random(
        self, scorer: Scorer, observed: Array, key: Key, narrowing: Narrowing | None = None
    ) -> Outcome:
        count = int(self.n_resamples)
        if self.stop_at is not None and key.ndim > 1 and observed.size > len(key):
            scorer.tails = replace(scorer.tails, n_sets=len(key))  # each stops as max-T settles
        else:
            self.choose_adjustment(scorer, key)
        keep = (self.stop_after is None or bool(self.keep)) and self._keeps(scorer, count)
        standardise(scorer, count, False, key, self.runner, self._batch(scorer))
        if self.stop_after is None and self.stop_at is None:
            task = self._task(scorer, shuffles := scorer.shuffles(key))
            if (rough := scorer.rough_task(shuffles)) is None:
                return self._visit(scorer, observed, task, count, keep, exact=False)
            null = functools.partial(_null_of, scorer, observed, task, count) if keep else None
            return replace(self._visit(scorer, observed, rough, count, False, False), null=null)
        wanted = keep if self.stop_after is None else self.keep
        narrower = Narrower(scorer, narrowing, key)
        return self._in_sequence(scorer, observed, key, narrower, count, wanted)

    def _exactly(self, scorer: Scorer, observed: Array, key: Key, count: float) -> Outcome:
        design = scorer.design
        task = self._task(scorer, Enumeration(design)) if count < math.inf else None
        cost = math.inf if task is None else task.cost * count
        # Only an enumeration has the joint law of the outcomes.
        is_joint = observed.size > 1 and scorer.tails.scale is not None and cost < _WORTH_MAX_T
        may_convolve = count > ALWAYS_ENUMERATED and not self.keep and not is_joint
        laws = Convolutions.of(scorer, min(cost, _LONGEST_EXACT)) if may_convolve else None
        if laws is not None:
            tally = Tally(replace(scorer.tails, scale=None), laws.weigh(self.runner), 1.0, True)
            count = design.count_arrangements() if design.n_sets == 1 else 0
            return Outcome(observed, tally, None, count, law=lambda row: _visible(*laws.law(row)))
        if task is None or (cost > _LONGEST_EXACT and self.n_resamples == math.inf):
            power, digits = divmod(design.log_arrangements() / math.log(10), 1)
            size = f"{count:,.0f}" if task else f"{10**digits:.2f}e+{power:.0f}"
            raise ValueError(
                f"an exact test has {size} arrangements, which would take hours or more; use a "
                "finite n_resamples, such as 10**6, whose p-value is just as valid"
            )
        keep = self._keeps(scorer, int(count))
        standardise(scorer, int(count), True, key, self.runner, self._batch(scorer))
        return self._visit(scorer, observed, task, int(count), keep, exact=True)

    def _screened(
        self, scorer: Scorer, observed: Array, key: Key, narrowing: Narrowing | None, count: int
    ) -> Outcome:
        """Exact p-values for just the outcomes that ``count`` random arrangements do not stop.

        Below h / count only those can be rejected, by an exact test. Above it, whatever is rejected
        is rejected by the sequential test too. So every level is kept.
        """
        standardise(scorer, count, True, key, self.runner, self._batch(scorer))
        narrower = Narrower(scorer, narrowing, key)
        outcome = self._in_sequence(scorer, observed, key, narrower, count, keep=False)
        tally = outcome.tally
        exact = ~tally.stopped & ~np.isnan(tally.tails.observed)
        if not exact.any():
            return outcome
        rows, part, _ = narrower(np.flatnonzero(exact)) or Part(np.arange(exact.size), scorer, key)
        found = replace(self, keep=False)._exactly(part, part.tails.observed, key, count).tally
        counts = tally.counts.astype(np.float64)
        counts[exact] = found.counts[exact[rows]]
        total = np.where(exact, found.total, tally.total)
        return replace(outcome, tally=replace(tally, counts=counts, total=total, exact=exact))

    def _batch(self, scorer: Scorer) -> int | None:
        return self.batch if scorer.is_opaque else None

    def _task(self, scorer: Scorer, arrangements: Arrangements) -> Task:
        task, batch = scorer.task(arrangements), self._batch(scorer)
        return task if batch is None else replace(task, batch=batch)

    def _keeps(self, scorer: Scorer, count: int) -> bool:
        is_function, keep, size = scorer.is_opaque, self.keep, scorer.tails.observed.size
        if keep is None:
            keep = is_function or scorer.keeps_null or count * size <= _MOST_KEPT
        if keep:
            require_memory(
                (8 if is_function else 16) * count * size,
                lambda: f"keeping {count:,} resamples of {size:,} value(s)",
                "pass keep=False to hold only counts",
            )
        return keep

    def _in_sequence(
        self,
        scorer: Scorer,
        observed: Array,
        key: Key,
        narrower: Narrower,
        count: int,
        keep: bool | None,
    ) -> Outcome:
        def scoring_of(wanted: Array) -> Scoring | None:
            if (found := narrower(wanted)) is None:
                return None
            rows, part, own = found
            return Scoring(rows, part.tails, self._task(part, part.shuffles(own)))

        kind = SettlingTest if self.stop_after is None else SequentialTest
        task = self._task(scorer, scorer.shuffles(key))
        test = kind(scorer.tails, task, scoring_of, self.stop_after or self.stop_at, keep)
        tally, scores = test.run(count, self.runner)
        null = None if scores is None else lambda: scorer.null_values(scores(), observed)
        most = int(np.max(tally.total))
        stopped = most < count if self.stop_after is None else bool(tally.stopped.any())
        return Outcome(observed, tally, null, most, stopped)

    def _visit(
        self, scorer: Scorer, observed: Array, task: Task, count: int, keep: bool, exact: bool
    ) -> Outcome:
        tails, ends = scorer.tails, None
        total: Any = count
        if exact and scorer.design.n_sets > 1:
            design = scorer.design
            total = ends = design.by_column(design.arrangements.astype(np.int64), observed.size)
        counting = functools.partial(_count, tails, task.compute, keep, ends)
        task.compute = counting
        scores: Any = None
        counts: Any = 0
        for start, stop, (part, kept) in self.runner.chunks(task, count):
            counts = counts + part if start else part
            if stop - start == count:
                scores = kept
            elif keep:
                scores = scores if start else np.empty((observed.size, count))
                scores[:, start:stop] = kept
        null = functools.partial(scorer.null_values, scores, observed) if keep else None
        # So that the summary counts its arrangements, as it does beside it for sampled groups.
        stop_after = self.stop_after if exact and self.n_resamples < math.inf else None
        tally = Tally(tails, counts, total, exact, stop_after)
        return Outcome(observed, tally, null, count)


def _null_of(scorer: Scorer, observed: Array, task: Task, count: int) -> Array:
    """A null distribution that is computed only once it is asked for."""
    return scorer.null_values(Runner(progress=False).collect(task, count), observed)


def _visible(values: Array, chances: Array) -> tuple[Array, Array]:
    """The distinct values of an exact law that a picture can show, and their chances."""
    visible = (chances > _VISIBLE * chances.max()) & ~np.isnan(values)
    distinct, which = np.unique(values[visible], return_inverse=True)
    return distinct, np.bincount(which, chances[visible])


def _count(
    tails: Tails,
    score: Callable[[int, int], Array],
    keep: bool,
    ends: Array | None,
    start: int,
    stop: int,
) -> tuple[Array, Array | None]:
    """A row's replicates from its place in ``ends`` onwards are left out."""
    scores = score(start, stop)
    if ends is None:
        return tails.count(scores), scores if keep else None
    counts = tails.count(np.where(np.arange(start, stop) < ends[:, None], scores, np.nan))
    counts[:, UNDEFINED] -= np.clip(stop - ends, 0, stop - start)
    return counts, None
