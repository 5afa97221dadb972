"""The bootstrap of many data sets at once."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import in_every_row
from quincunx.data.samples import Samples
from quincunx.kernels.bootstrap.counts import MOST_ROWS
from quincunx.resampling.batches import ALONE, COST_ALONE, Columns
from quincunx.resampling.bootstrap.answers import Answers
from quincunx.resampling.bootstrap.job import Bootstrap
from quincunx.resampling.bootstrap.plans.choice import PLANS, merges_repeats, plan_for
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.schemes import Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Units, count_clusters, share_clusters
from quincunx.resampling.pilots import Fitted
from quincunx.resampling.repeats import heavily_tied
from quincunx.runner import Runner

_COLUMNS = ("estimate", "standard_error", "bias", "low", "high")


@dataclass(frozen=True)
class BatchedBootstrap:
    """A `Batched`. With no ``fitted`` statistic, each data set is run alone."""

    job: Bootstrap
    fitted: Fitted | None
    cost: float = COST_ALONE
    footprint: float = 8

    @classmethod
    def of(cls, job: Bootstrap, pilots: Samples) -> "BatchedBootstrap":
        if pilots.counted or (isinstance(job.scheme, SeriesScheme) and pilots.clustered):
            return cls(job, None)
        fitted = Fitted.of(job.statistic, pilots, job.fitted)
        if fitted is None or (pilots.weighted and not fitted.example.takes_weights):
            return cls(job, None)
        size, example = pilots.size / pilots.batch_shape[0], fitted.example
        values = math.prod(pilots.shape) * max(1, len(example.components or ()))
        if example.kernel == "traced":
            values = math.prod(example.shape_on(pilots.shape, len(pilots.arrays)))
        footprint = 24 * values * job.count + 8 * example.copies() * size
        return cls(job, fitted, job.count * (20 + size), footprint)

    def kinds(self, samples: Samples) -> Array:
        if self.fitted is None:
            return np.full(samples.batch_shape, ALONE)
        kinds, panels = self.fitted.kinds(samples), samples.panels
        own = PLANS[self.fitted.example.kernel].kinds(samples, self.job.scheme)
        alone = (kinds == ALONE) | (own < 0)
        alone |= np.sum([panel.sets.sizes for panel in panels], axis=0) > MOST_ROWS
        if type(self.job.scheme) is Scheme and merges_repeats(self.fitted.example):
            alone |= heavily_tied(samples)
        for panel in panels:
            if panel.weights is not None:
                alone |= in_every_row(panel.weights == 0, panel.offsets)
        if isinstance(scheme := self.job.scheme, SeriesScheme):
            alone |= ~scheme.suits(Units.of_panels(panels))
        if samples.clustered:
            alone |= np.any([count_clusters([panel]) < 2 for panel in panels], axis=0)
            kinds = 2 * kinds + (samples.shared_labels and share_clusters(panels))
        return np.where(alone, ALONE, 64 * kinds + own)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        job = self.job
        assert self.fitted is not None
        statistic = self.fitted.to(samples)
        plan = plan_for(statistic, samples, job.scheme, keys.ravel())
        found = Answers.of(
            plan.estimate(),
            job.replicates(plan, runner),
            plan.refinements(job.count),
            runner,
            level=job.level,
            method=job.method,
            alternative=job.alternative,
            understated=samples.stratified or samples.clustered,
        )
        warns: Any = found.faults.reshape(-1, len(keys)).any(axis=0)
        if samples.stratified:
            warns |= plan.strata.n_alone > 0
        if statistic.kernel == "traced":  # alone, a function that is undefined may run as written
            warns = np.where(
                np.isfinite(found.estimate).reshape(-1, len(keys)).all(0), warns, ALONE
            )
        return {name: np.moveaxis(getattr(found, name), -1, 0) for name in _COLUMNS}, warns

    def columns_of(self, result: BootstrapResult) -> Columns | None:
        if self.job.statistic.opaque and not (self.fitted and result.traced):
            return None
        values = result.estimate, result.standard_error, result.bias, *result.confidence_interval
        return {name: np.asarray(value)[None] for name, value in zip(_COLUMNS, values)}

    def run(self, samples: Samples, key: Key, runner: Runner) -> BootstrapResult:
        job = self.job
        if self.fitted is None or not job.statistic.opaque:
            return job.run(samples, key, runner)
        statistic = self.fitted.to(samples)
        return job.result(statistic, plan_for(statistic, samples, job.scheme, key), samples, runner)
