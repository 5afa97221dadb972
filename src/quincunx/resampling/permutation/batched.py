"""Permutation tests of many data sets at once."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.kernels.permutation import designs
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.batches import ALONE, Columns
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.assembly import surveyed
from quincunx.resampling.permutation.narrowing import Narrowing
from quincunx.resampling.permutation.planning import scorer_for
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED, Outcome
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.permutation.traced import traced_kinds
from quincunx.resampling.pilots import Fitted
from quincunx.runner import Runner
from quincunx.runner.threads import thread_count
from quincunx.statistics.base import Statistic, Sum
from quincunx.statistics.tracing.statistic import Traced

_COLUMNS = ("statistic", "pvalue", "pvalue_low", "pvalue_high", "n_resamples", "exact")
_COPIES = 12  # of the data, in ranks, designs and features
_UNEVENNESS = 4  # the most by which the numbers of arrangements differ among sets listed together


@dataclass(frozen=True)
class BatchedTest:
    """A `Batched`. No null distribution is kept, and outcomes are not adjusted by max-T."""

    job: PermutationTest
    fitted: Fitted
    cost: float
    footprint: float

    @classmethod
    def of(cls, job: PermutationTest, pilots: Samples) -> "BatchedTest | None":
        """None if each data set has to be tested on its own."""
        if job.kind == "shuffle" or pilots.counted or job.statistic.labels:
            return None
        try:
            job = job.settled_by(pilots)
        except ValueError:  # which each group's own run reports
            return None
        fitted = Fitted.of(job.statistic, pilots, job.fitted)
        if fitted is None or (job.kind == "pairings" and pilots.clustered):
            return None
        if (scorer := cls(job, fitted, 0, 0)._example(pilots)) is None or not scorer.takes_batches:
            return None
        run, columns = job.run, scorer.tails.observed.size
        if run.stop_at is not None and (
            pilots.shape or columns > 1
        ):  # they stop together, by max-T
            return None
        count = ALWAYS_ENUMERATED if run.n_resamples == math.inf else run.n_resamples
        task = scorer.task(scorer.shuffles(np.zeros(2, np.uint64)))
        footprint = task.footprint * TILE * thread_count() + 8 * _COPIES * scorer.size
        if job.tail == "absolute" and not scorer.knows_its_null:  # whose centre is found first
            footprint += 16 * columns * min(count, ALWAYS_ENUMERATED)
        return cls(job, fitted, count * task.cost + 50 * scorer.size, footprint)

    def _example(self, pilots: Samples) -> Scorer | None:
        """The scorer of a data set of middling size."""
        job = self.job
        numbers = np.flatnonzero(self.fitted.kinds(pilots) != ALONE)
        if numbers.size:
            numbers = numbers[~surveyed(pilots.take(numbers), job.kind)[1]]
        for number in numbers[np.argsort(pilots.panels[0].sets.sizes[numbers])][
            numbers.size // 2 :
        ][:1]:
            samples = pilots.alone(number)
            with gathered_warnings():
                return scorer_for(self.fitted.to(samples), samples, job.kind, job.tail)[0]
        return None

    def _deciding_traits(self) -> int:
        """Those by which a lone test chooses its scorer, its shuffles or the centre of its null."""
        job, statistic = self.job, self.fitted.example
        traits = designs.FEW_UNITS if job.kind == "pairings" else designs.KEEPS_ROWS
        if Sum.BALANCED_FIRST in statistic.rises_with:
            traits |= designs.EQUAL_ROWS
        if job.tail == "absolute":
            traits |= designs.BALANCED | designs.STRATIFIED
        return traits | designs.PAIRS * isinstance(statistic, Traced)

    def kinds(self, samples: Samples) -> Array:
        job, forms = self.job, self.fitted.kinds(samples)
        design, alone = surveyed(samples, job.kind)
        alone |= (forms == ALONE) | (design.traits & designs.SHORT_STRATA == 0)
        counts, ways = design.arrangements, np.zeros_like(forms)
        for has_nan, form in self.fitted.forms.items():
            if (
                isinstance(form, Traced)
                and (own := np.flatnonzero(~alone & (forms == has_nan))).size
            ):
                ways[own], alone[own] = traced_kinds(
                    form, samples.take(own), job.kind, design.traits[own]
                )
        if job.kind == "pairings" and isinstance(self.fitted.example, Traced):
            alone |= (
                counts ** len(samples.arrays) <= job.run.n_resamples
            )  # each side has its orders
            counts = np.full_like(counts, math.inf)
        is_exact = counts <= job.run.n_resamples
        alone |= is_exact & (counts > ALWAYS_ENUMERATED)
        lengths = np.where(is_exact & ~alone, counts, 0)
        if job.tail != "absolute":  # whose centre is the mean over just the set's own arrangements
            lengths = (lengths > 0) * np.ceil(
                np.log(np.maximum(lengths, TILE) - 0.5) / math.log(_UNEVENNESS)
            )
        parts = lengths.astype(int), design.traits & self._deciding_traits(), ways, forms * ~alone
        return np.where(alone, ALONE, np.ravel_multi_index(parts, [p.max() + 1 for p in parts]))

    def _scorer(self, statistic: Statistic, samples: Samples) -> tuple[Scorer, Array]:
        return scorer_for(statistic, samples, self.job.kind, self.job.tail)

    def outcome(self, samples: Samples, keys: Array, runner: Runner) -> Outcome:
        """That of data sets of one kind. Its tally has a row for each quantity of each set."""
        statistic, run = self.fitted.to(samples), replace(self.job.run, keep=False, runner=runner)
        narrowing = Narrowing(
            len(keys), lambda sets: self._scorer(statistic, samples.take(sets))[0]
        )
        is_sampled = self.job.kind == "pairings" and isinstance(statistic, Traced)
        test = run.at_random if is_sampled else run.of
        return test(*self._scorer(statistic, samples), keys, narrowing)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        outcome, run = self.outcome(samples, keys, runner), self.job.run
        tally, shape = outcome.tally, outcome.observed.shape
        limits = tally.interval(run.stop_at is not None and tally.total < run.n_resamples)
        found = (outcome.observed.ravel(), tally.pvalue, *limits, tally.total, tally.exact)
        columns = {
            name: np.moveaxis(np.broadcast_to(values, math.prod(shape)).reshape(shape), -1, 0)
            for name, values in zip(_COLUMNS, found)
        }
        warns: Any = tally.degenerate.reshape(-1, len(keys)).any(axis=0)
        if isinstance(
            self.fitted.example, Traced
        ):  # alone, one that is undefined may run as written
            warns = np.where(
                np.isfinite(outcome.observed).reshape(-1, len(keys)).all(0), warns, ALONE
            )
        return columns, warns

    def columns_of(self, result: NullTestResult) -> Columns | None:
        if not result.traced or (result.exact and result.n_resamples > ALWAYS_ENUMERATED):
            return None
        exact = np.resize(result._tally.exact, np.shape(result.statistic))
        found: Any = (result.statistic, result.pvalue, *result.pvalue_interval)
        found = zip(_COLUMNS, (*found, result.n_resamples, exact))
        shape = (1, *np.shape(result.statistic))
        return {name: np.broadcast_to(values, shape) for name, values in found}

    def run(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        if not self.job.statistic.opaque:
            return self.job.test(samples, key, runner)
        return self.job.result(self.fitted.to(samples), samples, samples, key, runner)
