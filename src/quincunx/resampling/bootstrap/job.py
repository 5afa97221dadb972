"""One bootstrap: from checked options and clean samples to its result."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import warn
from quincunx.resampling.bootstrap.derived import ByJackknife
from quincunx.resampling.bootstrap.design import Sampling, part_to_continue, unequal_sizes_error
from quincunx.resampling.bootstrap.plans.base import PIVOT_BYTES, Plan
from quincunx.resampling.bootstrap.plans.choice import plan_for
from quincunx.resampling.bootstrap.plans.counted import RepeatedPlan
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.schemes import Bayesian, Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Units
from quincunx.resampling.repeats import fitted_with_counts, repeated
from quincunx.resampling.whole_rows import (
    has_sources,
    labels_copies_apart,
    refuse_undefined,
    with_sources,
)
from quincunx.results.base import brief, crossed
from quincunx.runner import Runner, require_memory
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import (
    describe,
    fitted_to,
    quantity_names,
)


def binomial_draws(samples: Samples) -> Any:
    """What a resample of counted rows costs, for each data set. Clusters need none."""
    return 0 if samples.clustered else samples.set_sizes


def _description(statistic: Statistic, sampling: Sampling, units: Units) -> list[str]:
    notes = ["each copy of a cluster that is drawn has a label of its own"]
    return [sampling.words(units), *notes * labels_copies_apart(statistic)]


@dataclass
class Bootstrap:
    """The checked options of one call."""

    statistic: Statistic
    scheme: Scheme
    count: int
    level: float
    method: str
    alternative: str
    contrast: str
    batch: int | None
    earlier: Any
    paired: bool | None
    positional: bool

    def run(self, samples: Samples, key: Key, runner: Runner) -> BootstrapResult:
        return self.result(*self.plan(samples, key, self.fitted), samples, runner)

    def result(
        self, statistic: Statistic, plan: Plan, samples: Samples, runner: Runner
    ) -> BootstrapResult:
        """That of the statistic as it was fitted to the samples."""
        scheme, key = plan.scheme, plan.key
        sampling = Sampling(samples, scheme, key, self.positional)
        if (earlier := self.earlier) is not None:
            sampling.require_same_as(earlier := part_to_continue(earlier, samples))
        if statistic.opaque:
            self._check_pairing(statistic, plan.samples)
            plan.batch = self.batch
        if self.method == "studentized":
            plan.require_room_to_studentize()
        estimate = plan.estimate()
        if earlier is None:
            replicates = self.replicates(plan, runner)
        else:
            replicates = self._continued(plan, earlier, runner)
        if samples.stratified:
            plan.strata.warn_if_alone()
        names, components = quantity_names(statistic, samples, estimate.shape), statistic.components
        if self.positional and names is not None and statistic.names is None:
            names, components = None, names
        return BootstrapResult.from_replicates(
            estimate,
            replicates,
            label=describe(statistic, samples),
            refinements=plan.refinements(replicates.shape[-1]),
            runner=runner,
            method=self.method,
            confidence_level=self.level,
            alternative=self.alternative,
            names=names,
            components=crossed(components, samples.outcomes, estimate.shape),
            n_omitted=samples.n_omitted,
            description=functools.partial(_description, statistic, sampling, plan.units),
            understated=samples.stratified or samples.clustered,
            null=statistic.null_on(len(samples.arrays)) or 0.0,
            scheme=None if type(scheme) is Scheme else scheme,
            source=sampling,
            why_not_traced=statistic.why_not_traced,
            deriving=ByJackknife(plan),
        )

    def fitted(self, statistic: Statistic, samples: Samples) -> Statistic:
        weighted = isinstance(self.scheme, Bayesian)
        return fitted_to(statistic, samples, "bootstrap", contrast=self.contrast, weighted=weighted)

    def plan(
        self, given: Samples, key: Key, fit: Callable[[Statistic, Samples], Statistic]
    ) -> tuple[Statistic, Plan]:
        """The statistic as ``fit`` applies it to these samples, and the way to resample it."""
        statistic, samples = self.statistic, given
        if given.counted and isinstance(self.scheme, SeriesScheme):
            samples = repeated(given, "blocks need them in their order")
        if statistic.users_own and has_sources(statistic, samples):
            statistic, samples = with_sources(statistic, samples)
        statistic, samples = fitted_with_counts(statistic, samples, fit, binomial_draws)
        if given.sources:
            refuse_undefined(statistic, given)
        if given.counted and statistic.opaque and not given.clustered and not given.weighted:
            scheme = self.scheme.fitted_to(statistic, samples)
            return statistic, RepeatedPlan(statistic, samples, scheme, key, given)
        return statistic, plan_for(statistic, samples, self.scheme, key)

    def _check_pairing(self, statistic: Statistic, samples: Samples) -> None:
        leaves_rows_out = self.method in ("corrected", "BCa") and "BCa" in self.scheme.methods
        # Compiled code checks no bounds, so it gets unequal sizes only if the jackknife must.
        if not leaves_rows_out and (self.paired is not None or statistic.compiled):
            return
        if (error := unequal_sizes_error(statistic, samples)) is None:
            return
        message = (
            f"the {statistic.name} fails on samples of unequal sizes ({error}), yet each sample is "
            "resampled on its own. If their rows belong together, pass paired=True; if not, pass "
            'paired=False and method="percentile"'
        )
        if leaves_rows_out:
            raise ValueError(message) from error
        warn(message)

    def replicates(self, plan: Plan, runner: Runner, first: int = 0) -> Array:
        size = plan.estimate().size
        require_memory(
            (PIVOT_BYTES if self.method == "studentized" else 16) * size * (first + self.count),
            lambda: f"{self.count:,} resamples of {size:,} value(s)",
            "lower n_resamples",
        )
        if self.method == "studentized" and self.earlier is None:
            return plan.replicates_to_studentize(self.count, runner)
        return plan.replicates(self.count, runner, first)

    def _continued(self, plan: Plan, result: Any, runner: Runner) -> Array:
        estimate, earlier = plan.estimate(), result.bootstrap_distribution
        before = getattr(result, "estimate", estimate)  # SciPy's results have none
        fits = earlier.shape[:-1] == estimate.shape and earlier.shape[-1] + self.count > 0
        if not (fits and np.allclose(before, estimate, 1e-6, 1e-12, True)):
            raise ValueError(
                f"bootstrap_result estimates {brief(before)} from replicates of shape "
                f"{earlier.shape}, and this call {brief(estimate)}; continue a result with the "
                "same data and statistic"
            )
        if self.count == 0:
            return np.array(earlier, np.float64)
        return np.concatenate([earlier, self.replicates(plan, runner, earlier.shape[-1])], axis=-1)
