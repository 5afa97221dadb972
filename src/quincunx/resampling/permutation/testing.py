"""A permutation test whose options are settled, and its result on one data set."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from quincunx.arrays import Key
from quincunx.data.samples import Samples
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.counted.merging import least_rows_merged, merged_if_tied
from quincunx.resampling.permutation.counted.testing import draws_for, outcome_of
from quincunx.resampling.permutation.inversion import Inversion, can_invert
from quincunx.resampling.permutation.kinds import described
from quincunx.resampling.permutation.planning import require_movable
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED, Run
from quincunx.resampling.permutation.shuffling import on_donors, traced_for_shuffle
from quincunx.resampling.repeats import (
    fitted_with_counts,
    is_small,
    merged,
    pays_to_repeat,
    repeated,
)
from quincunx.resampling.whole_rows import has_sources, refuse_undefined, with_sources
from quincunx.results.base import crossed
from quincunx.runner import Runner
from quincunx.statistics.base import Statistic, Sum
from quincunx.statistics.choosing import describe, fitted_to, quantity_names

_MOST_MASKED_ROWS = 4096  # a table of more may be quicker to draw whole
_INVERTED_AT_RANDOM = 99_999
_QUIET = Runner(progress=False)


@dataclass
class PermutationTest:
    statistic: Statistic
    kind: str
    is_default: bool  # the kind was not asked for, so the samples may change it
    moved: list[Any]  # by ``shuffle``
    tail: str
    run: Run

    def fitted(self, statistic: Statistic, samples: Samples) -> Statistic:
        if self.kind == "shuffle" and statistic.why_not_traced is None:
            return traced_for_shuffle(statistic, repeated(samples), self.moved)
        if self.kind == "samples" and len(samples.names) == 1 and statistic.signed_form:
            return statistic.signed_form
        if statistic.opaque and self.kind in ("independent", "samples") and not samples.one_table:
            # Values change samples, or signs.
            common = np.result_type(*samples.dtypes, np.int64 if len(samples.names) == 1 else bool)
            samples = replace(samples, dtypes=(common.type,) * len(samples.dtypes))
        return fitted_to(statistic, samples, cast(Any, self.kind), replicates_first=True)

    def draws(self, samples: Samples) -> Any:
        """An exact test lists tables where it can, since they are fewer than arrangements."""
        if self.kind == "shuffle":
            return math.inf
        is_listed = self.run.n_resamples == math.inf and not samples.clustered
        return 0 if is_listed else draws_for(self.kind, samples)

    def may_be_tables(self, samples: Samples) -> Any:
        """For each data set, whether its rows of classes are worth counting."""
        if self.statistic.kernel != "tables" or samples.shape or samples.clustered:
            return False
        return (samples.set_sizes > _MOST_MASKED_ROWS) | (self.run.n_resamples == math.inf)

    def least_rows_merged(self, statistic: Statistic) -> float:
        return least_rows_merged(statistic, self.kind, self.run.n_resamples)

    def settled_by(self, samples: Samples) -> "PermutationTest":
        """The test with the kind that this many samples call for, or an error."""
        statistic, count, kind = self.statistic, len(samples.arrays), self.kind
        is_one_sample_t = count == 1 and statistic.pivotal and Sum.SIGNED in statistic.rises_with
        if self.is_default and not samples.one_table:
            kind = "samples" if is_one_sample_t or statistic.is_comparison(count) else kind
        if statistic.compares:
            require_movable(statistic, kind, samples.one_table, count)
        if kind == "independent" and len(samples.panels) < 2:
            raise ValueError(
                "a test between groups needs two samples or more; for one sample or for pairs, "
                'pass permutation_type="samples" (sign flips) or "pairings" (association)'
            )
        return self if kind == self.kind else replace(self, kind=kind)

    def test(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        return self.settled_by(samples).test_of(None, samples, key, runner)

    def test_of(
        self, form: Statistic | None, samples: Samples, key: Key, runner: Runner
    ) -> NullTestResult:
        """``form`` is the statistic as it was fitted for a batch, if it was."""
        statistic, rows = self.statistic, samples
        if self.kind == "shuffle":
            rows = repeated(samples, "a column is shuffled among them one by one")
            if (form := form or self.fitted(statistic, rows)).opaque:
                form, (statistic, rows) = None, on_donors(statistic, rows, self.moved)
        elif has_sources(statistic, samples):
            statistic, rows = with_sources(statistic, samples, self.kind)
        elif not samples.counted and self.may_be_tables(samples):
            few = merged(samples)
            rows = samples if pays_to_repeat(few, self.draws(few)) else few
        fit = self.fitted if form is None else lambda *_: form
        statistic, rows = fitted_with_counts(statistic, rows, fit, self.draws)
        rows = merged_if_tied(statistic, rows, self.kind, self.least_rows_merged(statistic))
        refuse_undefined(statistic, samples)
        return self._result(statistic, rows, samples, key, runner)

    def _result(
        self, statistic: Statistic, rows: Samples, samples: Samples, key: Key, runner: Runner
    ) -> NullTestResult:
        """The test of a statistic that is fitted to ``rows``, which stand for the ``samples``."""
        run = self.run if runner is self.run.runner else replace(self.run, runner=runner)
        outcome = outcome_of(statistic, rows, self.kind, self.tail, run, key)
        observed, invert = outcome.observed, None
        if can_invert(statistic, rows, self.kind, observed.shape):
            count: float = outcome.n_resamples
            is_vast = rows.counted and not is_small(rows)
            if outcome.stopped_early or count > ALWAYS_ENUMERATED or outcome.law is not None:
                count = min(self.run.n_resamples, _INVERTED_AT_RANDOM)
            if statistic.kernel == "ranks" and not is_vast and np.all(outcome.tally.exact):
                count = math.inf  # shifted ranks are still ranks
            again = Run(count, False, None, self.run.batch, _QUIET)
            invert = Inversion(statistic, rows, self.kind, self.tail, again, key)
        return outcome.result(
            title="Permutation test",
            design=described(self.kind, statistic, samples, self.moved),
            label=describe(statistic, samples),
            n_omitted=samples.n_omitted,
            names=quantity_names(statistic, samples, observed.shape),
            components=crossed(statistic.components, samples.outcomes, observed.shape),
            invert=invert,
            why_not_traced=statistic.why_not_traced,
        )
