"""Running a test: by convolution, by enumeration or at random, and stopping early if asked."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_count, as_flag, as_level
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.arrangements import Enumeration
from quincunx.resampling.permutation.convolution import Convolution
from quincunx.resampling.permutation.linear import LinearScorer, PairingScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.standardising import standardise
from quincunx.results.pvalues import Tally
from quincunx.results.tails import Tails
from quincunx.runner import Runner, Task, require_memory

_MOST_KEPT = 2**25  # values of a named statistic, unless the user asks for more
ALWAYS_ENUMERATED = 2**20
_LONGEST_EXACT = 3600e9  # nanoseconds on one thread
_COUNTABLE = 2**46
_VISIBLE = 1e-5  # less likely values of an exact law are not kept for its picture


@dataclass(frozen=True)
class Outcome:
    observed: Array
    tally: Tally
    null: Callable[[], Array] | None
    n_resamples: int
    stopped_early: bool = False
    law: tuple[Array, Array] | None = None

    @classmethod
    def of_law(
        cls, scorer: Scorer, observed: Array, scores: Array, chances: Array, count: int
    ) -> "Outcome":
        """An exact test, from (outcomes, values) scores and the chance of each value."""
        tally, law = Tally(scorer.tails, scorer.tails.weigh(scores, chances), 1.0, True), None
        if len(scores) == 1:
            visible = (chances > _VISIBLE * chances.max()) & np.isfinite(scores[0])
            values, which = np.unique(scorer.values(scores[:, visible])[0], return_inverse=True)
            law = values, np.bincount(which, chances[visible])
        return cls(observed, tally, None, count, law=law)

    def result(self, **description: Any) -> NullTestResult:
        return NullTestResult.from_tally(
            self.observed,
            self.tally,
            self.null,
            n_resamples=self.n_resamples,
            stopped_early=self.stopped_early,
            law=self.law,
            **description,
        )


@dataclass(frozen=True)
class Run:
    """The checked options that say how long a test runs and what it keeps."""

    n_resamples: float
    keep: bool | None
    stop_at: float | None
    batch: int | None
    runner: Runner

    @classmethod
    def checked(
        cls, n_resamples: Any, keep: Any, stop_at: Any, batch: Any, runner: Runner
    ) -> "Run":
        is_endless = isinstance(n_resamples, float | np.floating) and n_resamples == math.inf
        return cls(
            n_resamples=math.inf if is_endless else as_count(n_resamples, "n_resamples"),
            keep=None if keep is None else as_flag(keep, "keep"),
            stop_at=None if stop_at is None else as_level(stop_at, "stop_at"),
            batch=None if batch is None else as_count(batch, "batch"),
            runner=runner,
        )

    def of(self, scorer: Scorer, observed: Array, key: Key) -> Outcome:
        design = scorer.design
        log_count = design.log_arrangements()
        count: float = math.inf
        if log_count < math.log(_COUNTABLE):
            count = math.prod(design.arrangements_by_stratum())
        if count > self.n_resamples:
            return self.at_random(scorer, observed, key)

        task = scorer.task(Enumeration(design)) if count < math.inf else None
        cost = math.inf if task is None else task.cost * count
        convolution = _convolution(scorer) if count > ALWAYS_ENUMERATED and not self.keep else None
        if convolution is not None and convolution.cost < min(cost, _LONGEST_EXACT):
            way_out = "round the data to fewer decimals, or use a finite n_resamples"
            require_memory(convolution.n_bytes, "this exact test", way_out)
            sums, chances = convolution.law()
            count = math.prod(design.arrangements_by_stratum())
            return Outcome.of_law(scorer, observed, sums[None], chances, count)
        if task is None or (cost > _LONGEST_EXACT and self.n_resamples == math.inf):
            power, digits = divmod(log_count / math.log(10), 1)
            size = f"{count:,}" if task else f"{10**digits:.2f}e+{power:.0f}"
            raise ValueError(
                f"an exact test has {size} arrangements, which would take hours or more; use a "
                "finite n_resamples, such as 10**6, whose p-value is just as valid"
            )
        standardise(scorer, int(count), True, key, self.runner, self._batch(scorer))
        return self._visit(scorer, observed, task, int(count), exact=True)

    def at_random(self, scorer: Scorer, observed: Array, key: Key) -> Outcome:
        count = int(self.n_resamples)
        standardise(scorer, count, False, key, self.runner, self._batch(scorer))
        return self._visit(scorer, observed, scorer.task(scorer.shuffles(key)), count, exact=False)

    def _batch(self, scorer: Scorer) -> int | None:
        return self.batch if scorer.is_opaque else None

    def _visit(
        self, scorer: Scorer, observed: Array, task: Task, count: int, exact: bool
    ) -> Outcome:
        is_function, keep = scorer.is_opaque, self.keep
        if keep is None:
            keep = is_function or scorer.keeps_null or count * observed.size <= _MOST_KEPT
        if keep:
            what = f"keeping {count:,} resamples of {observed.size:,} value(s)"
            require_memory(
                (8 if is_function else 16) * count * observed.size,
                what,
                "pass keep=False to hold only counts",
            )
        scores = np.empty((observed.size, count if keep else 0))
        compute = functools.partial(_count, scorer.tails, task.compute, keep)
        task = replace(task, compute=compute, batch=self._batch(scorer))
        looks = [] if exact or self.stop_at is None else _checkpoints(count)
        counts = np.zeros((observed.size, 5), np.int64)
        with contextlib.closing(self.runner.chunks(task, count, checkpoints=looks)) as chunks:
            for start, stop, (part, kept) in chunks:
                counts += part
                if keep:
                    scores[:, start:stop] = kept
                tally = Tally(scorer.tails, counts, stop, exact)
                if self.stop_at is not None and stop in looks and tally.settles(self.stop_at):
                    scores = scores[:, :stop].copy()
                    break
        null = functools.partial(scorer.null_values, scores, observed) if keep else None
        return Outcome(observed, tally, null, stop, stopped_early=stop < count)


def _convolution(scorer: Scorer) -> Convolution | None:
    """The exact law of the score, if that is a sum of whole numbers of one outcome."""
    if not isinstance(scorer, LinearScorer) or isinstance(scorer, PairingScorer):
        return None
    if len(scorer.features) > 1 or not scorer.is_whole[0] or np.isnan(scorer.tails.observed[0]):
        return None
    return (
        Convolution(scorer.features[0], scorer.design)
        if abs(scorer.features).sum() < 2**52
        else None
    )


def _checkpoints(count: int) -> list[int]:
    looks, tiles = [], 1
    while 64 * tiles < count:
        looks.append(64 * tiles)
        tiles += -(-tiles // 2)
    return looks


def _count(
    tails: Tails, score: Callable[[int, int], Array], keep: bool, start: int, stop: int
) -> tuple[Array, Array | None]:
    scores = score(start, stop)
    return tails.count(scores), scores if keep else None
