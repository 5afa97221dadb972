"""``qx.permutation_test``."""

import functools
from collections.abc import Iterable
from typing import Any, Unpack, overload

import numpy as np

from quincunx.data.dataset import Request
from quincunx.data.frames import is_table
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative, NanPolicy
from quincunx.resampling.calling import RunOptions, analyse
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.batched import BatchedTest
from quincunx.resampling.permutation.kinds import (
    default_for_whole_rows,
    kind_of,
    kind_under_shuffle,
    shuffled_in,
)
from quincunx.resampling.permutation.planning import require_movable
from quincunx.resampling.permutation.running import Run
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.whole_rows import reading_for
from quincunx.results.grouped import GroupedResults
from quincunx.results.tails import TwoSided, as_tail
from quincunx.runner import Runner
from quincunx.seeds import Seed, key_from
from quincunx.statistics.base import PermutationType
from quincunx.statistics.choosing import (
    StatisticLike,
    arity_of,
    as_statistic,
)


class _PermutationOptions(RunOptions, total=False):
    permutation_type: PermutationType | None
    two_sided: TwoSided
    strata: Labels | None
    cluster: Labels | None
    shuffle: Any
    counts: Labels | None
    stop_at: float | None
    stop_after: int | None
    keep: bool | None
    paired: bool | None
    random_state: Seed


@overload
def permutation_test(
    data: Any, statistic: StatisticLike, *, by: None = None, **options: Unpack[_PermutationOptions]
) -> NullTestResult: ...
@overload
def permutation_test(
    data: Any, statistic: StatisticLike, *, by: Labels, **options: Unpack[_PermutationOptions]
) -> GroupedResults[NullTestResult]: ...
def permutation_test(
    data: Any,
    statistic: StatisticLike,
    *,
    permutation_type: PermutationType | None = None,
    n_resamples: float = 9999,
    alternative: Alternative | None = None,
    two_sided: TwoSided = "doubled",
    strata: Labels | None = None,
    cluster: Labels | None = None,
    shuffle: Any = None,
    counts: Labels | None = None,
    stop_at: float | None = None,
    stop_after: int | None = None,
    keep: bool | None = None,
    paired: bool | None = None,
    columns: Any = None,
    group: Labels | None = None,
    order: Iterable[Any] | None = None,
    by: Labels | None = None,
    nan_policy: NanPolicy | None = None,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    random_state: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> NullTestResult | GroupedResults[NullTestResult]:
    """A p-value from rearranging the data in the ways that the null hypothesis allows.

    A call written for ``scipy.stats.permutation_test`` runs unchanged. To compare means when the
    spreads may differ, use "t"; "mean" tests whether two distributions are the same.

    Parameters
    ----------
    data, statistic : as for `bootstrap`. "f" compares any number of groups.
    permutation_type : "independent" moves rows between samples; "samples" exchanges values within
        each row, or flips the signs of one sample; "pairings" shuffles samples against each other.
        The default is "pairings" for a statistic of pairs, "samples" for ``paired=True``, a
        named statistic of several columns or the "t" of one sample, and otherwise "independent".
    n_resamples : the test is exact if there are no more arrangements than this, or on ``np.inf``.
    alternative : "two-sided", "less" or "greater"; for "f" the default is "greater".
    two_sided : "doubled" doubles the smaller tail; "absolute" counts results as far from the
        centre of the null distribution, on either side.
    strata, cluster : labels (a tuple of them for independent samples) or a column name. Rows move
        only within strata, and clusters move whole.
    shuffle : for your own function, the column (or list of them) that changes rows while the rest
        stay; for a tuple of samples, its position.
    counts : how many times each row occurs, given as ``strata`` is. The answer is that of the
        repeated rows.
    stop_at : a significance level; the run ends once it is settled which side the p-value is on.
    stop_after : each outcome stops at this many extreme arrangements, such as 50, so that a large
        ``n_resamples`` is spent only on small p-values. ``adjusted_pvalue`` is then Holm's.
    keep : whether to keep the null distribution. By default it is kept, unless the statistic is
        named and there would be over 33 million values.
    columns, group, order, by, nan_policy, axis, vectorized, batch, rng, executor, progress :
        as for `bootstrap`. Outcomes along other axes share the permutations.

    Returns
    -------
    A `NullTestResult`; with ``by``, a mapping from each label to one.

    References
    ----------
    Phipson and Smyth (2010), Permutation p-values should never be zero, SAGMB 9, article 39.
    Besag and Clifford (1991), Sequential Monte Carlo p-values, Biometrika 78, 301-304.

    Examples
    --------
    >>> import quincunx as qx
    >>> fed, starved = [37.1, 36.8, 37.0, 37.1, 36.9], [36.8, 36.7, 36.9, 36.8, 36.5]
    >>> qx.permutation_test((fed, starved), "t")
    Permutation test of the t, x - y (exact, 252 arrangements)
      rows shuffled between independent samples
      statistic 2.68328
      p-value 0.0555556 (two-sided: twice the smaller tail)
    """
    chosen = as_statistic(statistic, vectorized)
    runner = Runner(executor, progress)
    own = runner if by is None else Runner()  # a test of groups travels to the executor's workers
    run = Run.checked(n_resamples, keep, stop_at, batch, own, stop_after)
    reading = reading_for(chosen, data, columns)
    whole_rows = "whole_rows" in reading
    moved: list[Any] = []
    is_unsaid = is_table(data) or (permutation_type is None and paired is None)
    if whole_rows and shuffle is None and group is None and is_unsaid:
        shuffle = default_for_whole_rows(data)
    if shuffle is None:
        several = is_table(data) and np.ndim(columns) == 1 and len(columns) > 1
        kind = kind_of(chosen, permutation_type, paired, group is not None, several)
    else:
        kind = kind_under_shuffle(chosen, permutation_type, paired, group)
        moved, shuffled = shuffled_in(data, columns, shuffle, whole_rows)
    if kind != "shuffle" and not chosen.compares:  # whose designs depend on the number of samples
        require_movable(chosen, kind, group is not None)
    tail = as_tail(alternative, two_sided, chosen.alternative)
    is_default = permutation_type is None and shuffle is None and paired is not False
    job = PermutationTest(chosen, kind, is_default, moved, tail, run)
    paired = None if kind == "independent" else True
    labels = strata, cluster, columns, group, order, by
    request = Request(
        arity_of(chosen), paired, axis, *labels, nan_policy, chosen.least_rows, counts, **reading
    )
    request.shuffled, request.regroups = shuffled if kind == "shuffle" else None, True
    together = None if by is None else functools.partial(BatchedTest.of, job)
    return analyse(data, request, key_from(rng, random_state), job.test, runner, chosen, together)
