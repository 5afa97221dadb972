"""``qx.bootstrap``."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast, overload

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.dataset import Request
from quincunx.data.groups import Labels
from quincunx.data.options import (
    ALTERNATIVES,
    Alternative,
    NanPolicy,
    as_choice,
    as_count,
    as_level,
)
from quincunx.data.samples import Samples
from quincunx.errors import warn
from quincunx.resampling.bootstrap.derived import ByJackknife
from quincunx.resampling.bootstrap.design import Sampling, part_to_continue, unequal_sizes_error
from quincunx.resampling.bootstrap.methods import Method, Refinements, choose_method
from quincunx.resampling.bootstrap.plans.base import PIVOT_BYTES, Plan
from quincunx.resampling.bootstrap.plans.choice import plan_for
from quincunx.resampling.bootstrap.plans.counted import RepeatedPlan
from quincunx.resampling.bootstrap.plans.weighted import WeightedPlan
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.schemes import Bayesian, Scheme, SeriesScheme
from quincunx.resampling.calling import RunOptions, analyse
from quincunx.resampling.repeats import fitted_with_counts, repeated
from quincunx.resampling.whole_rows import (
    has_sources,
    labels_copies_apart,
    reading_for,
    refuse_undefined,
    with_sources,
)
from quincunx.results.base import brief
from quincunx.results.grouped import GroupedResults
from quincunx.runner import Runner, require_memory
from quincunx.seeds import Seed, key_from
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import (
    CONTRASTS,
    Contrast,
    StatisticLike,
    arity_of,
    as_statistic,
    describe,
    fitted_to,
    pairing_for,
    quantity_names,
)
from quincunx.statistics.weighted import Weighted, with_weights


class _BootstrapOptions(RunOptions, total=False):
    confidence_level: float
    method: Method | None
    paired: bool | None
    contrast: Contrast
    strata: Labels | None
    cluster: Labels | None
    counts: Labels | None
    weights: Labels | None
    scheme: Scheme | None
    bootstrap_result: Any
    random_state: Seed


@overload
def bootstrap(
    data: Any, statistic: StatisticLike, *, by: None = None, **options: Unpack[_BootstrapOptions]
) -> BootstrapResult: ...
@overload
def bootstrap(
    data: Any, statistic: StatisticLike, *, by: Labels, **options: Unpack[_BootstrapOptions]
) -> GroupedResults[BootstrapResult]: ...
def bootstrap(
    data: Any,
    statistic: StatisticLike,
    *,
    n_resamples: float = 9999,
    confidence_level: float = 0.95,
    method: Method | None = None,
    alternative: Alternative | None = None,
    paired: bool | None = None,
    contrast: Contrast = "difference",
    strata: Labels | None = None,
    cluster: Labels | None = None,
    counts: Labels | None = None,
    weights: Labels | None = None,
    scheme: Scheme | None = None,
    columns: Any = None,
    group: Labels | None = None,
    order: Iterable[Any] | None = None,
    by: Labels | None = None,
    nan_policy: NanPolicy | None = None,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    bootstrap_result: Any = None,
    rng: Seed = None,
    random_state: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> BootstrapResult | GroupedResults[BootstrapResult]:
    """A confidence interval, standard error and bias for any statistic, by resampling.

    A call written for ``scipy.stats.bootstrap`` runs unchanged; its default is ``method="BCa"``.

    Parameters
    ----------
    data : one sample, a sequence of samples, or a data frame.
    statistic : a name such as "mean", "median" or "pearson"; `quantile`, `trimmed_mean` or
        `from_means`; `from_rows`; or any function of the samples. One of plain NumPy is traced, and
        runs as a name does. Of a data frame with no ``columns``, a function gets the whole frame.
        It may return a dict, a Series or a named tuple.
    method : "corrected", the default, is BCa (or for block and Bayesian schemes the percentile
        interval) widened to hold its level with few rows or clusters. "BCa", "percentile", "basic",
        "normal" and "studentized" are the textbook's.
    alternative : "less" or "greater" for a one-sided interval.
    paired : resample the rows of the samples together, as a statistic of pairs always does.
    contrast : how a named statistic compares two samples: "difference" or "ratio".
    strata, cluster : labels (a tuple of them for independent samples) or a column name. Rows are
        drawn within strata, and clusters are drawn whole.
    counts : how many times each row occurs, given as ``strata`` is. The answer is that of the
        repeated rows, at the cost of the distinct ones unless the statistic runs as written.
    weights : sampling weights for a mean, sum, ratio or `from_means`, given likewise. Rows, or
        clusters, are still drawn with equal chances.
    scheme : `Blocks` or `Stationary` for a series, or `Bayesian`.
    columns, group, order, by : for a data frame, the column(s) to analyse; the column that
        splits them into samples, and which of those to compare, in order; and the column(s) for
        whose every label the analysis is repeated.
    nan_policy : "raise", or "omit" to leave out rows with a missing value.
    axis : the axis along which each sample has its rows; other axes hold separate outcomes.
    vectorized, batch : whether a callable takes ``axis``, and the most resamples it gets at once.
    bootstrap_result : an earlier result, which this call extends by ``n_resamples``.
    rng : the seed. ``random_state`` is another name for it.
    executor, progress : where the work runs, and whether it shows a bar.

    Returns
    -------
    A `BootstrapResult`; with ``by``, a mapping from each label to one.

    References
    ----------
    Efron (1987), Better bootstrap confidence intervals, JASA 82, 171-185.
    Hesterberg (2015), What teachers should know about the bootstrap, Am. Stat. 69, 371-386.

    Examples
    --------
    >>> import quincunx as qx
    >>> qx.bootstrap([1, 2, 2, 3, 3, 3, 3, 4, 4, 5], "median", rng=1).confidence_interval
    Interval(low=2, high=4)
    """
    scheme = Scheme() if scheme is None else scheme
    if not isinstance(scheme, Scheme):
        raise TypeError(
            f"scheme is {scheme!r} but must be qx.Blocks(), qx.Stationary() or qx.Bayesian()"
        )
    if bootstrap_result is not None and not hasattr(bootstrap_result, "bootstrap_distribution"):
        raise ValueError("bootstrap_result must be the result of one earlier bootstrap")
    if bootstrap_result is not None and by is not None:
        raise TypeError("bootstrap_result continues one result, so it cannot be used with by")
    chosen = as_statistic(statistic, vectorized)
    reading = reading_for(chosen, data, columns)
    if "whole_rows" in reading and paired is None:
        paired = True
    job = _Bootstrap(
        statistic=chosen,
        scheme=scheme,
        count=as_count(n_resamples, "n_resamples", least=int(bootstrap_result is None)),
        level=as_level(confidence_level),
        method=choose_method(method, scheme.methods),
        alternative=as_choice(alternative or "two-sided", "alternative", ALTERNATIVES),
        contrast=as_choice(contrast, "contrast", CONTRASTS),
        batch=None if batch is None else as_count(batch, "batch"),
        earlier=bootstrap_result,
        paired=paired,
        positional=chosen.opaque and columns is None and "whole_rows" not in reading,
    )
    runner = Runner(executor, progress)
    before = getattr(bootstrap_result, "_source", None)
    key = before.key if before is not None and rng is random_state is None else None
    request = Request(
        arity=arity_of(job.statistic),
        paired=pairing_for(job.statistic, paired),
        axis=axis,
        strata=strata,
        cluster=cluster,
        columns=columns,
        group=group,
        order=order,
        by=by,
        nan_policy=nan_policy,
        least=2,
        counts=counts,
        weights=weights,
        **reading,
    )
    key = key_from(rng, random_state) if key is None else key
    return analyse(data, request, key, job.run, runner, job.statistic)


def _draws(samples: Samples) -> float:
    """What a resample of counted rows costs, in binomial draws. Clusters need none."""
    return 0 if samples.clustered else sum(panel.size for panel in samples.panels)


@dataclass(frozen=True)
class _Bootstrap:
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
        statistic, plan = self._plan(samples, key)
        scheme = plan.scheme
        sampling = Sampling(samples, scheme, key, self.positional)
        if (earlier := part_to_continue(self.earlier, samples)) is not None:
            sampling.require_same_as(earlier)
        self._check_pairing(statistic, plan.samples)
        plan.batch, plan.count = self.batch if statistic.opaque else None, self.count
        if self.method == "studentized":
            plan.require_room_to_studentize()
        estimate = plan.estimate()
        replicates = self._replicates(plan, estimate, earlier, runner)
        if samples.stratified:
            plan.strata.warn_if_alone()
        pivots = functools.partial(plan.pivots, replicates.shape[-1])
        names, components = quantity_names(statistic, samples, estimate.shape), statistic.components
        if self.positional and names is not None and statistic.names is None:
            names, components = None, names
        apart = labels_copies_apart(statistic)
        notes = ["each copy of a cluster that is drawn has a label of its own"] * apart
        return BootstrapResult.from_replicates(
            estimate,
            replicates,
            label=describe(statistic, samples),
            refinements=Refinements(
                plan.acceleration if "BCa" in scheme.methods else None,
                pivots if "studentized" in scheme.methods else None,
                plan.correction,
            ),
            runner=runner,
            method=self.method,
            confidence_level=self.level,
            alternative=self.alternative,
            names=names,
            components=components,
            n_omitted=samples.n_omitted,
            description=[sampling.words(plan.units), *notes],
            understated=samples.stratified or samples.clustered,
            null=statistic.null_on(len(samples.arrays)) or 0.0,
            scheme=None if scheme == Scheme() else scheme,
            source=sampling,
            why_not_traced=statistic.why_not_traced,
            deriving=ByJackknife(plan),
        )

    def _fitted(self, statistic: Statistic, samples: Samples) -> Statistic:
        weighted = isinstance(self.scheme, Bayesian)
        return fitted_to(statistic, samples, "bootstrap", contrast=self.contrast, weighted=weighted)

    def _plan(self, given: Samples, key: Key) -> tuple[Statistic, Plan]:
        """The statistic as it applies to these samples, and the way to resample it."""
        is_series = isinstance(self.scheme, SeriesScheme)
        samples = repeated(given, "blocks need them in their order") if is_series else given
        statistic = self.statistic
        if has_sources(statistic, samples):
            statistic, samples = with_sources(statistic, samples)
        statistic, samples = fitted_with_counts(statistic, samples, self._fitted, _draws)
        refuse_undefined(statistic, given)
        computed, rows = (
            with_weights(statistic, samples) if given.weighted else (statistic, samples)
        )
        scheme = self.scheme.fitted_to(computed, rows)
        if given.weighted:
            return statistic, WeightedPlan(cast(Weighted, computed), rows, scheme, key)
        if given.counted and statistic.opaque and not given.clustered:
            return statistic, RepeatedPlan(statistic, rows, scheme, key, given)
        return statistic, plan_for(computed, rows, scheme, key)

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

    def _replicates(self, plan: Plan, estimate: Array, result: Any, runner: Runner) -> Array:
        earlier = getattr(result, "bootstrap_distribution", np.empty((*estimate.shape, 0)))
        before = getattr(result, "estimate", estimate)  # SciPy's results have none
        fits = earlier.shape[:-1] == estimate.shape and earlier.shape[-1] + self.count > 0
        if result is not None and not (fits and np.allclose(before, estimate, 1e-6, 1e-12, True)):
            raise ValueError(
                f"bootstrap_result estimates {brief(before)} from replicates of shape "
                f"{earlier.shape}, and this call {brief(estimate)}; continue a result with the "
                "same data and statistic"
            )
        require_memory(
            (PIVOT_BYTES if self.method == "studentized" else 26)
            * estimate.size
            * (earlier.shape[-1] + self.count),
            f"{self.count:,} resamples of {estimate.size:,} value(s), with room to sort them,",
            "lower n_resamples",
        )
        if self.count == 0:
            return np.array(earlier, np.float64)
        task = replace(plan.task(), batch=plan.batch)
        new = runner.collect(task, self.count, first=earlier.shape[-1])
        return np.concatenate([earlier, new], axis=-1) if earlier.size else new
