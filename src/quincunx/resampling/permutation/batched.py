"""Permutation tests of many data sets at once."""

import math
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.batches import ALONE, APART, COST_ALONE, Columns, by_case
from quincunx.resampling.null_columns import columns_of_batch, columns_of_result
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.batch_kinds import are_counted, kinds_of
from quincunx.resampling.permutation.counted.testing import outcome_of, scorer_of
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED, Outcome
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.pilots import Fitted
from quincunx.resampling.repeats import merged, repeated
from quincunx.runner import Runner
from quincunx.runner.threads import thread_count
from quincunx.statistics.base import Statistic

_COPIES = 12  # of the data, in ranks, designs and features
_TRIED = 8  # pilots, in search of one that can share a batch
_TYPICAL_EXACT = 2**14  # arrangements or tables, where the user sets no limit


@dataclass
class BatchedTest:
    """A `Batched`. No null distribution is kept."""

    job: PermutationTest
    fitted: Fitted
    couples_outcomes: bool
    cost: float = COST_ALONE
    footprint: float = 8

    @classmethod
    def of(cls, job: PermutationTest, pilots: Samples) -> "BatchedTest | None":
        """None for a function that runs as written."""
        try:
            job = job.settled_by(pilots)
        except ValueError:  # which each group's own run reports
            return None
        if (fitted := Fitted.of(job.statistic, pilots, job.fitted)) is None:
            return None
        # Outcomes decide together which rows are equal, what the classes are, and when to stop.
        couples = pilots.counted or bool(job.statistic.labels) or job.run.stop_at is not None
        batched, run = cls(job, fitted, couples), job.run
        if (samples := batched._example(pilots)) is None:
            return batched
        statistic = fitted.to(samples)
        with gathered_warnings():
            scorer = scorer_of(statistic, batched._rows(statistic, samples), job.kind, job.tail)
        columns = scorer.tails.observed.size
        count = _TYPICAL_EXACT if run.n_resamples == math.inf else run.n_resamples
        task = scorer.task(scorer.shuffles(np.zeros(2, np.uint64)))
        batched.cost = count * task.cost + 50 * scorer.size
        batched.footprint = task.footprint * TILE * thread_count() + 8 * _COPIES * scorer.size
        if job.tail == "absolute" and not scorer.knows_its_null:  # whose centre is found first
            batched.footprint += 16 * columns * min(run.n_resamples, ALWAYS_ENUMERATED)
        return batched

    def _example(self, pilots: Samples) -> Samples | None:
        """A data set of middling size, as a batch of one."""
        by_size = np.argsort(pilots.set_sizes, kind="stable")
        numbers = np.sort(by_size[:: max(1, by_size.size // _TRIED)])
        if not (numbers := numbers[self.kinds(pilots.take(numbers)) >= 0]).size:
            return None
        numbers = numbers[np.argsort(pilots.set_sizes[numbers])]
        return pilots.take(numbers[numbers.size // 2, None])

    def kinds(self, samples: Samples) -> Array:
        forms, job = self.fitted.kinds(samples), self.job
        kinds = by_case(samples, forms, lambda at, own: kinds_of(job, self.fitted.forms[at], own))
        return np.where((kinds == ALONE) & (forms != ALONE), APART, kinds)

    def _rows(self, statistic: Statistic, samples: Samples) -> Samples:
        """Those that stand for data sets of one kind."""
        is_counted = are_counted(self.job, statistic, samples.take(np.zeros(1, np.int64)))[0]
        return merged(samples) if is_counted else repeated(samples)

    def outcome(self, samples: Samples, keys: Array, runner: Runner) -> Outcome:
        """That of data sets of one kind. Its tally has a row for each quantity of each set."""
        job, statistic = self.job, self.fitted.to(samples)
        run = replace(job.run, keep=False, runner=runner)
        return outcome_of(statistic, self._rows(statistic, samples), job.kind, job.tail, run, keys)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        outcome = self.outcome(samples, keys, runner)
        return columns_of_batch(self.fitted.example, outcome.observed, outcome.tally)

    def columns_of(self, result: NullTestResult) -> Columns | None:
        if self.job.run.counts_resamples and result._tally.stop_after is None:  # this one does not
            return None
        return columns_of_result(result)

    def run(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        if not self.job.statistic.opaque:
            return self.job.test(samples, key, runner)
        return self.job.test_of(self.fitted.to(samples), samples, key, runner)
