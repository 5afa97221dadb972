"""The bootstrap of many data sets at once."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.kernels.bootstrap.counts import MOST_ROWS
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.batches import ALONE, COST_ALONE, Columns, by_case, flags_by_set
from quincunx.resampling.bootstrap.answers import Answers
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.job import Bootstrap, binomial_draws
from quincunx.resampling.bootstrap.plans.base import NESTED, PIVOT_BYTES, Plan
from quincunx.resampling.bootstrap.plans.choice import PLANS, merges_repeats
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.schemes import SeriesScheme
from quincunx.resampling.bootstrap.units import Units, count_clusters, share_clusters
from quincunx.resampling.pilots import Fitted
from quincunx.resampling.repeats import (
    fitted_with_counts,
    heavily_tied,
    merged,
    pays_to_repeat,
    repeated,
    rows_at_most,
)
from quincunx.runner import Runner
from quincunx.runner.threads import thread_count
from quincunx.statistics.base import Statistic

_MOST_TRIED = 3
_COLUMNS = ("estimate", "standard_error", "bias", "low", "high")


@dataclass(frozen=True)
class BatchedBootstrap:
    """A `Batched`. With no ``fitted`` statistic, each data set is run alone."""

    job: Bootstrap
    fitted: Fitted | None
    cost: float = COST_ALONE
    footprint: float = 8
    couples_outcomes: bool = False

    @classmethod
    def of(cls, job: Bootstrap, pilots: Samples) -> "BatchedBootstrap":
        if isinstance(job.scheme, SeriesScheme) and pilots.clustered:
            return cls(job, None)

        def fit(statistic: Statistic, samples: Samples) -> Statistic:
            return fitted_with_counts(statistic, samples, job.fitted, binomial_draws)[0]

        fitted = Fitted.of(job.statistic, pilots, fit)
        if fitted is None or (pilots.weighted and not fitted.example.takes_weights):
            return cls(job, None)
        rows, example = pilots.set_sizes, fitted.example
        repeats = rows_at_most(rows, pilots.set_totals).sum() / rows.sum()
        size = repeats * pilots.size / rows.size
        values = math.prod(pilots.shape) * max(1, len(example.components or ()))
        if example.kernel == "traced":
            values = math.prod(example.shape_on(pilots.shape, len(pilots.arrays)))
        cost, each = job.count * (20 + size), 24
        if job.method == "studentized":
            cost, each = cost * (4 if example.kernel == "sums" else NESTED), PIVOT_BYTES
        # Rows are merged if they agree in every outcome, and one length of block serves them all.
        batched = cls(job, fitted, cost, 0, pilots.counted or isinstance(job.scheme, SeriesScheme))
        footprint = each * values * job.count + 8 * example.copies() * size
        return replace(batched, footprint=footprint + batched._bytes_of_tiles(pilots))

    def _bytes_of_tiles(self, pilots: Samples) -> float:
        """What a data set of middling size needs while each thread has one tile of it."""
        by_size = np.argsort(pilots.set_sizes)
        for number in by_size[by_size.size // 2 :][:_MOST_TRIED]:
            if self.kinds(own := pilots.take(number[None])).item() != ALONE:
                plan = self._plan(own, np.zeros(2, np.uint64))[1]
                return plan.task().footprint * TILE * thread_count()
        return 0

    def kinds(self, samples: Samples) -> Array:
        """They follow each choice that `Bootstrap.plan` makes from the data."""
        if self.fitted is None:
            return np.full(samples.batch_shape, ALONE)
        forms = self.fitted.kinds(samples)
        for panel in samples.panels:  # some will end in an error
            if panel.weights is not None:
                forms[in_every_row(panel.weights == 0, panel.offsets)] = ALONE
            if samples.clustered:
                forms[count_clusters([panel]) < 2] = ALONE
        return by_case(samples, forms, self._kinds_of_form)

    def _kinds_of_form(self, key: int, samples: Samples) -> Array:
        assert self.fitted is not None
        form = self.fitted.forms[key]
        if not samples.counted:
            return self._kinds_of_rows(form, samples)

        def kinds_in(repeats: bool, own: Samples) -> Array:
            return self._kinds_of_rows(form, repeated(own) if repeats else merged(own))

        few, is_series = merged(samples), isinstance(self.job.scheme, SeriesScheme)
        repeats = pays_to_repeat(few, binomial_draws(few)) | is_series
        # Unless they are repeated, a lone call tries a function on the distinct rows.
        tried = few.with_panels(replace(panel, counts=None) for panel in few.panels)
        suits = np.where(repeats, samples.set_totals <= MOST_ROWS, form.suits_sizes_of(tried))
        return by_case(samples, np.where(suits, repeats, ALONE), kinds_in)

    def _kinds_of_rows(self, form: Statistic, samples: Samples) -> Array:
        scheme, cases = self.job.scheme, np.zeros(samples.batch_shape, np.int64)
        if isinstance(scheme, SeriesScheme):
            cases[~scheme.suits(Units.of_panels(samples.panels))] = ALONE
        elif merges_repeats(form, samples, scheme):
            cases += heavily_tied(samples)
        cases[samples.set_sizes > MOST_ROWS] = ALONE

        def kinds_in(tied: bool, own: Samples) -> Any:
            kinds = PLANS[form.kernel].kinds(merged(own) if tied else own, scheme)
            return 2 * kinds + (own.shared_labels and share_clusters(own.panels))

        return by_case(samples, cases, kinds_in)

    def _plan(self, samples: Samples, keys: Array) -> tuple[Statistic, Plan]:
        fitted = self.fitted
        assert fitted is not None
        return self.job.plan(samples, keys.ravel(), lambda _, rows: fitted.to(rows))

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        job, (statistic, plan) = self.job, self._plan(samples, keys)
        distribution = BootstrapDistribution.of(
            plan.estimate(), job.replicates(plan, runner), plan.refinements(job.count)
        )
        understated = samples.stratified or samples.clustered
        found = Answers.of(
            distribution, runner, job.level, job.method, job.alternative, understated
        )
        faults = found.faults != 0
        if samples.stratified:
            faults |= plan.strata.n_alone > 0
        warns = flags_by_set(statistic, found.estimate, faults)
        return {name: np.moveaxis(getattr(found, name), -1, 0) for name in _COLUMNS}, warns

    def columns_of(self, result: BootstrapResult) -> Columns | None:
        if not result.traced:
            return None
        values = result.estimate, result.standard_error, result.bias, *result.confidence_interval
        return {name: np.asarray(value)[None] for name, value in zip(_COLUMNS, values)}

    def run(self, samples: Samples, key: Key, runner: Runner) -> BootstrapResult:
        job = self.job
        if self.fitted is None or not job.statistic.opaque:
            return job.run(samples, key, runner)
        return job.result(*self._plan(samples, key), samples, runner)
