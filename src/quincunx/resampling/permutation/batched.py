"""Permutation tests of many data sets at once."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.kernels.permutation import designs
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.batches import ALONE, Columns
from quincunx.resampling.null_columns import columns_of_batch, columns_of_result
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.assembly import surveyed
from quincunx.resampling.permutation.counted.merging import are_merged
from quincunx.resampling.permutation.narrowing import Narrowing
from quincunx.resampling.permutation.planning import as_classes, by_class, parted_rivals, scorer_for
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED, Outcome
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.testing import MOST_MASKED_ROWS, PermutationTest
from quincunx.resampling.permutation.traced import traced_kinds
from quincunx.resampling.pilots import Fitted
from quincunx.runner import Runner
from quincunx.runner.threads import thread_count
from quincunx.statistics.base import Statistic, Sum
from quincunx.statistics.reweighted.base import Reweighted
from quincunx.statistics.tracing.statistic import Traced

_COPIES = 12  # of the data, in ranks, designs and features


class _Survey(NamedTuple):
    """For each data set: its traits and arrangements, and the classes that it regroups."""

    traits: Array
    arrangements: Array
    refused: Array
    classes: Array


@dataclass
class BatchedTest:
    """A `Batched`. No null distribution is kept, and outcomes are not adjusted by max-T."""

    job: PermutationTest
    fitted: Fitted
    cost: float = 0
    footprint: float = 0
    couples_outcomes: bool = False

    @classmethod
    def of(cls, job: PermutationTest, pilots: Samples) -> "BatchedTest | None":
        """None if each data set has to be tested on its own."""
        lists_tables = job.statistic.kernel == "tables" and job.run.n_resamples == math.inf
        if job.kind == "shuffle" or pilots.counted or lists_tables:
            return None
        try:
            job = job.settled_by(pilots)
        except ValueError:  # which each group's own run reports
            return None
        if (fitted := Fitted.of(job.statistic, pilots, job.fitted)) is None:
            return None
        batched, run = cls(job, fitted), job.run
        if (scorer := batched._example(pilots)) is None:
            return None
        columns = scorer.tails.observed.size
        if run.stop_at is not None and (pilots.shape or columns > 1):  # max-T stops them together
            return None
        count = ALWAYS_ENUMERATED if run.n_resamples == math.inf else run.n_resamples
        task = scorer.task(scorer.shuffles(np.zeros(2, np.uint64)))
        batched.cost = count * task.cost + 50 * scorer.size
        batched.footprint = task.footprint * TILE * thread_count() + 8 * _COPIES * scorer.size
        if job.tail == "absolute" and not scorer.knows_its_null:  # whose centre is found first
            batched.footprint += 16 * columns * min(count, ALWAYS_ENUMERATED)
        return batched

    def _example(self, pilots: Samples) -> Scorer | None:
        """The scorer of a data set of middling size."""
        is_fit = (self.fitted.kinds(pilots) != ALONE) & ~self._surveyed(pilots).refused
        if not (numbers := np.flatnonzero(is_fit)).size:
            return None
        by_size = np.argsort(pilots.panels[0].sets.sizes[numbers])
        samples = pilots.alone(numbers[by_size[numbers.size // 2]])
        with gathered_warnings():
            return self._scorer(self.fitted.to(samples), samples)[0]

    def _scorer(self, statistic: Statistic, samples: Samples) -> tuple[Scorer, Array]:
        return scorer_for(statistic, samples, self.job.kind, self.job.tail)

    @property
    def _is_traced(self) -> bool:
        return self.fitted.example.kernel == "traced"

    def _surveyed(self, samples: Samples) -> _Survey:
        kind, statistic, panel = self.job.kind, self.fitted.example, samples.panels[0]
        classes = np.zeros(samples.batch_shape, np.int64)
        if statistic.is_comparison(len(samples.arrays)):
            moving = parted_rivals(statistic, panel)[0]
            samples = samples.with_panels([replace(moving, samples=moving.samples[1:])])
        elif kind == "pairings" and statistic.labels:
            codes, classes = as_classes(panel)
        found = _Survey(np.empty_like(classes), np.empty(classes.size), classes < 0, classes)
        for count in np.unique(classes):
            some = samples.take(own := np.flatnonzero(classes == count))
            if count:
                some = some.with_panels(by_class(some.panels[0], codes[panel.sets.take(own)[0]]))
            design, found.refused[own] = surveyed(some, "independent" if count else kind)
            found.traits[own], found.arrangements[own] = design.traits, design.arrangements
        return found

    def _deciding_traits(self) -> int:
        """Those by which a lone test chooses its scorer, its shuffles or the centre of its null."""
        job = self.job
        traits = designs.KEEPS_ROWS | designs.FEW_UNITS * (job.kind == "pairings")
        if Sum.BALANCED_FIRST in self.fitted.example.rises_with:
            traits |= designs.EQUAL_ROWS
        if job.tail == "absolute":
            traits |= designs.BALANCED | designs.STRATIFIED
        return traits | designs.PAIRS * self._is_traced

    def _lengths(self, counts: Array, n_samples: int) -> Array:
        """0 for a data set that is sampled, and otherwise a measure of its arrangements."""
        most = self.job.run.n_resamples
        if self.job.kind == "pairings" and self._is_traced:  # each side has its own orders
            with np.errstate(over="ignore"):
                counts = counts**n_samples
        lengths = np.minimum(counts, ALWAYS_ENUMERATED).astype(np.int64)
        # Within a factor of 4 they go together, unless the mean over just their own is needed.
        if self.job.tail != "absolute":
            lengths = (np.frexp(np.maximum(lengths, TILE) - 1)[1] + 1) // 2
        return np.where(counts > most, 0, np.where(counts > ALWAYS_ENUMERATED, ALONE, lengths))

    def kinds(self, samples: Samples) -> Array:
        forms, (traits, counts, alone, ways) = self.fitted.kinds(samples), self._surveyed(samples)
        lengths = self._lengths(counts, len(samples.arrays))
        alone |= (forms == ALONE) | (lengths == ALONE) | (traits & designs.SHORT_STRATA == 0)
        alone |= are_merged(samples, self.job.kind, self.job.least_rows_merged(self.fitted.example))
        for number, form in self.fitted.forms.items():
            own = np.flatnonzero(~alone & (forms == number))
            if self._is_traced and own.size:
                given = samples.take(own), self.job.kind, traits[own]
                ways[own], alone[own] = traced_kinds(cast(Traced, form), *given)
        rows, kernel = sum(p.sets.sizes for p in samples.panels), self.fitted.example.kernel
        if kernel == "tables":
            alone |= rows > MOST_MASKED_ROWS
        # Sets of like sizes need few rows to fill them out.
        scales = np.frexp(rows)[1] * isinstance(self.fitted.example, Reweighted)
        parts = np.array([lengths, traits & self._deciding_traits(), ways, forms, scales]) * ~alone
        return np.where(alone, ALONE, np.ravel_multi_index(tuple(parts), parts.max(axis=1) + 1))

    def outcome(self, samples: Samples, keys: Array, runner: Runner) -> Outcome:
        """That of data sets of one kind. Its tally has a row for each quantity of each set."""
        statistic, run = self.fitted.to(samples), replace(self.job.run, keep=False, runner=runner)
        narrowing = Narrowing(
            len(keys), lambda sets: self._scorer(statistic, samples.take(sets))[0]
        )
        return run.of(*self._scorer(statistic, samples), keys, narrowing)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        outcome, run = self.outcome(samples, keys, runner), self.job.run
        tally, observed = outcome.tally, outcome.observed
        is_settled: Any = run.stop_at is not None and tally.total < run.n_resamples
        return columns_of_batch(self.fitted.example, observed, tally, is_settled)

    def columns_of(self, result: NullTestResult) -> Columns | None:
        run = self.job.run
        is_counted = run.stop_after is not None and run.n_resamples < math.inf
        if is_counted and result._tally.stop_after is None:  # its summary has no n_resamples
            return None
        return columns_of_result(result)

    def run(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        if not self.job.statistic.opaque:
            return self.job.test(samples, key, runner)
        return self.job.result(self.fitted.to(samples), samples, samples, key, runner)
