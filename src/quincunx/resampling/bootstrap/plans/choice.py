"""Which plan bootstraps a statistic, and its value on rows that occur any number of times."""

from dataclasses import replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, Samples
from quincunx.resampling.bootstrap.plans.base import Plan, TilePlan
from quincunx.resampling.bootstrap.plans.counted import CountedPlan
from quincunx.resampling.bootstrap.plans.counted_quantiles import CountedQuantilePlan
from quincunx.resampling.bootstrap.plans.reweighted import (
    ROWS_IN_CACHE,
    CountedReweightedPlan,
    ReweightedPlan,
)
from quincunx.resampling.bootstrap.plans.smooth import SmoothPlan
from quincunx.resampling.bootstrap.plans.traced import TracedPlan
from quincunx.resampling.bootstrap.plans.weighted import WeightedPlan
from quincunx.resampling.bootstrap.plans.windows import WindowPlan
from quincunx.resampling.bootstrap.schemes import Bayesian, Scheme
from quincunx.resampling.repeats import without_repeats
from quincunx.statistics.base import Kernel, Statistic
from quincunx.statistics.weighted import with_weights

PLANS: dict[Kernel, type[Plan]] = {
    "sums": SmoothPlan,
    "windows": WindowPlan,
    "ranks": ReweightedPlan,
    "walk": ReweightedPlan,
    "gaps": ReweightedPlan,
    "tables": ReweightedPlan,
    "pairs": ReweightedPlan,
    "traced": TracedPlan,
    "gather": Plan,
}


def _in_walking_order(statistic: Statistic, samples: Samples) -> Samples:
    """Sort interchangeable rows whose weights outgrow the cache, which are then read in turn."""
    is_plain = not (samples.shape or samples.clustered or samples.stratified or samples.counted)
    if not is_plain or statistic.same_classes or samples.panels[0].size < ROWS_IN_CACHE:
        return samples
    keys = [panel.samples[statistic.arity - 1] for panel in samples.panels]
    return samples.with_panels(p.take(np.argsort(key)) for p, key in zip(samples.panels, keys))


def merges_repeats(statistic: Statistic, samples: Samples, scheme: Scheme) -> bool:
    """Whether heavily tied rows are better resampled as distinct ones with counts."""
    if statistic.opaque or type(scheme) not in (Scheme, Bayesian):
        return False
    # Plain quantiles take a few draws, whatever the rows.
    return not (statistic.of_single_ranks and type(scheme) is Scheme and samples.interchangeable)


def plan_for(statistic: Statistic, samples: Samples, scheme: Scheme, key: Key) -> Plan:
    if samples.weighted:
        statistic, samples = with_weights(statistic, samples)
        plan: type[Plan] = WeightedPlan
    else:
        statistic, samples = statistic.as_named(samples)
        plan = PLANS[statistic.kernel]
    scheme = scheme.fitted_to(statistic, samples)
    if merges_repeats(statistic, samples, scheme):
        samples = without_repeats(samples)
    if plan is ReweightedPlan and type(scheme) is Scheme and not samples.batch_shape:
        samples = _in_walking_order(statistic, samples)
    if samples.counted and not issubclass(plan, SmoothPlan):
        counted = CountedReweightedPlan if plan is ReweightedPlan else CountedPlan
        if plan is WindowPlan and CountedQuantilePlan.suits(statistic, samples, scheme):
            counted = CountedQuantilePlan
        # Sums under large counts may round, as those under Bayesian weights do.
        under_counts = UnderCounts(statistic, samples, Bayesian())
        return counted(statistic, samples, scheme, key, under_counts)
    return plan(statistic, samples, scheme, key)


class UnderCounts:
    """The statistic under float tiles that count each row, panel after panel.

    With each row as a cluster, a plan takes no total for granted. So every statistic that has a
    plan has counts too, in the bootstrap and in permutation tests.
    """

    def __init__(
        self, statistic: Statistic, samples: Samples, scheme: Scheme | None = None
    ) -> None:
        sizes = [panel.size for panel in samples.panels]
        # A plan needs two clusters, so a lone row is followed by a copy that never occurs.
        self._padded = [end for end, size in zip(np.cumsum(sizes).tolist(), sizes) if size == 1]
        panels = [
            p.take(np.zeros(2, int), p.offsets and Offsets.of_one(2)) if p.size == 1 else p
            for p in samples.panels
        ]
        rows = tuple(Panel(p.samples, cluster=np.arange(p.size), offsets=p.offsets) for p in panels)
        plan = PLANS[statistic.kernel](
            statistic,
            replace(samples, panels=rows, shared_labels=False),
            scheme or Scheme(),
            np.zeros(2, np.uint64),
        )
        assert isinstance(plan, TilePlan)
        self._plan = plan

    def __call__(self, tiles: Array) -> Array:
        if self._padded:
            tiles = np.insert(tiles, self._padded, 0.0, axis=1)
        return self._plan.on_tiles(np.require(tiles, np.float64, ["C", "W"]))
