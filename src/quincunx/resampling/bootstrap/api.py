"""``qx.bootstrap``."""

import functools
from collections.abc import Iterable
from typing import Any, Unpack, overload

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
from quincunx.resampling.bootstrap.batched import BatchedBootstrap
from quincunx.resampling.bootstrap.job import Bootstrap
from quincunx.resampling.bootstrap.methods import Method, choose_method
from quincunx.resampling.bootstrap.result import BootstrapResult
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.calling import RunOptions, analyse
from quincunx.resampling.whole_rows import (
    reading_for,
)
from quincunx.results.grouped import GroupedResults
from quincunx.runner import Runner
from quincunx.seeds import Seed, key_from
from quincunx.statistics.choosing import (
    CONTRASTS,
    Contrast,
    StatisticLike,
    arity_of,
    as_statistic,
    pairing_for,
)

_BY_ROWS = Scheme()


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
    n_resamples : how many times the data are redrawn. More only lower the Monte Carlo error.
    confidence_level : of the interval. The result's ``interval`` gives others without resampling.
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
    scheme = _BY_ROWS if scheme is None else scheme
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
    job = Bootstrap(
        chosen,
        scheme,
        as_count(n_resamples, "n_resamples", least=int(bootstrap_result is None)),
        as_level(confidence_level),
        choose_method(method, scheme.methods),
        as_choice(alternative or "two-sided", "alternative", ALTERNATIVES),
        as_choice(contrast, "contrast", CONTRASTS),
        None if batch is None else as_count(batch, "batch"),
        bootstrap_result,
        paired,
        chosen.opaque and columns is None and "whole_rows" not in reading,
    )
    runner = Runner(executor, progress)
    before = getattr(bootstrap_result, "_source", None)
    key = before.key if before is not None and rng is random_state is None else None
    arity, paired = arity_of(chosen), pairing_for(chosen, paired)
    labels = strata, cluster, columns, group, order, by
    request = Request(arity, paired, axis, *labels, nan_policy, 2, counts, weights, **reading)
    key = key_from(rng, random_state) if key is None else key
    together = None if by is None else functools.partial(BatchedBootstrap.of, job)
    return analyse(data, request, key, job.run, runner, job.statistic, together)
