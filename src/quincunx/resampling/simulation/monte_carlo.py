"""``qx.monte_carlo_test``."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Unpack, overload

import numpy as np

from quincunx.data.dataset import Request
from quincunx.data.frames import is_table
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative, NanPolicy, as_count
from quincunx.distributions.base import Distribution
from quincunx.resampling.calling import RunOptions, analyse
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.simulation.testing import BatchedMonteCarlo, MonteCarloTest
from quincunx.results.grouped import GroupedResults
from quincunx.results.tails import as_tail
from quincunx.runner import Runner
from quincunx.seeds import Seed, key_from
from quincunx.statistics.choosing import (
    StatisticLike,
    arity_of,
    as_statistic,
    pairing_for,
)


class _Options(RunOptions, total=False):
    stop_after: int | None


@overload
def monte_carlo_test(
    data: Any, rvs: Any, statistic: StatisticLike, *, by: None = None, **options: Unpack[_Options]
) -> NullTestResult: ...
@overload
def monte_carlo_test(
    data: Any, rvs: Any, statistic: StatisticLike, *, by: Labels, **options: Unpack[_Options]
) -> GroupedResults[NullTestResult]: ...
def monte_carlo_test(
    data: Any = None,
    rvs: Any = None,
    statistic: StatisticLike | None = None,
    *,
    sample: Any = None,
    n_resamples: float = 9999,
    alternative: Alternative | None = None,
    stop_after: int | None = None,
    columns: Any = None,
    group: Labels | None = None,
    order: Iterable[Any] | None = None,
    by: Labels | None = None,
    nan_policy: NanPolicy | None = None,
    axis: int = 0,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> NullTestResult | GroupedResults[NullTestResult]:
    """A p-value from comparing the data's statistic with that of samples drawn under the null.

    A call written for ``scipy.stats.monte_carlo_test`` runs unchanged. The null must be fixed in
    advance: if its parameters were fitted to these data, the p-value is not valid.

    Parameters
    ----------
    data : one sample, or a sequence of them if ``rvs`` is a sequence; or a data frame.
        ``sample`` is SciPy's older name for it.
    rvs : a quincunx distribution, which is sampled in the kernel, or a function ``rvs(size=...)``;
        or one of these for each sample. A function owns its randomness, so it cannot be combined
        with ``rng`` or ``executor``.
    statistic : as for `permutation_test`, and so are the keywords.

    Returns
    -------
    A `NullTestResult`; with ``by``, a mapping from each label to one.

    Examples
    --------
    Are these counts more variable than Poisson counts with mean 3?

    >>> import quincunx as qx
    >>> counts = [0, 0, 1, 9, 2, 0, 11, 1, 0, 6]
    >>> test = qx.monte_carlo_test(counts, qx.Poisson(3), "var", alternative="greater", rng=1)
    >>> print(test.pvalue < 0.001)
    True
    """
    if sample is not None:
        if data is not None:
            raise TypeError("sample and data are the same argument; give only data")
        data = sample
    sources = list(rvs) if isinstance(rvs, Sequence) else [rvs]
    for source in sources:
        if isinstance(source, type) or not (isinstance(source, Distribution) or callable(source)):
            raise TypeError(
                f"rvs is {source!r:.60} but must be a distribution such as qx.Normal(0, 1), or a "
                "function of size such as a SciPy distribution's .rvs"
            )
    if any(map(callable, sources)) and (rng is not None or executor is not None):
        raise TypeError(
            "a function given as rvs owns its randomness, so it cannot be combined with rng or "
            "executor; seed its own generator, or pass a quincunx distribution"
        )
    chosen = as_statistic(statistic, vectorized)
    job = MonteCarloTest(
        sources,
        chosen,
        as_tail(alternative, "doubled", chosen.alternative),
        as_count(n_resamples, "n_resamples"),
        None if batch is None else as_count(batch, "batch"),
        None if stop_after is None else as_count(stop_after, "stop_after"),
    )
    runner = Runner(executor, progress)
    # For SciPy, a lone rvs makes all of data one sample, even if it is a tuple of arrays.
    is_tuple = isinstance(data, tuple) and not chosen.opaque
    if not (isinstance(rvs, Sequence) or columns is not None or isinstance(data, dict) or is_tuple):
        data = (data,)
    elif chosen.opaque and not is_table(data) and axis == 0:
        data = _broadcast_as_in_scipy(data)
    request = Request(
        arity=arity_of(chosen),
        paired=pairing_for(chosen, None),
        axis=axis,
        columns=columns,
        group=group,
        order=order,
        by=by,
        nan_policy=nan_policy,
    )
    together = functools.partial(BatchedMonteCarlo.of, job)
    return analyse(data, request, key_from(rng), job.test, runner, chosen, together)


def _broadcast_as_in_scipy(data: Any) -> Any:
    """Beside a table, a sample with a value for each column is one row of each."""
    if not isinstance(data, list | tuple):
        return data
    widest = max(map(np.shape, data), key=len, default=())
    is_row = [len(widest) > 1 and np.shape(sample) == widest[-1:] for sample in data]
    return [np.reshape(s, (1, -1)) if flag else s for s, flag in zip(data, is_row)]
