"""``qx.monte_carlo_test``."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack, overload

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.dataset import Request
from quincunx.data.frames import is_table
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative, NanPolicy, as_count
from quincunx.data.samples import Samples
from quincunx.distributions.base import Distribution
from quincunx.resampling.calling import RunOptions, analyse
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.replicates import finite_moments
from quincunx.resampling.sequential import Scoring, SequentialTest
from quincunx.resampling.simulation.sampling import Populations
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.results.grouped import GroupedResults
from quincunx.results.pvalues import Tally
from quincunx.results.tails import Tails, as_tail
from quincunx.runner import Runner, Task, require_memory
from quincunx.seeds import Seed, key_from
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import (
    StatisticLike,
    arity_of,
    as_statistic,
    describe,
    fitted_to,
    pairing_for,
    quantity_names,
)

_COUNTED_AT_ONCE = 2**20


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
    job = _MonteCarloTest(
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
    return analyse(data, request, key_from(rng), job.test, runner, chosen)


def _broadcast_as_in_scipy(data: Any) -> Any:
    """Beside a table, a sample with a value for each column is one row of each."""
    if not isinstance(data, list | tuple):
        return data
    widest = max(map(np.shape, data), key=len, default=())
    is_row = [len(widest) > 1 and np.shape(sample) == widest[-1:] for sample in data]
    return [np.reshape(s, (1, -1)) if flag else s for s, flag in zip(data, is_row)]


def _name_of(source: Any) -> str:
    return "your function" if callable(source) else repr(source)


@dataclass(frozen=True)
class _MonteCarloTest:
    sources: list[Any]
    statistic: Statistic
    tail: str
    count: int
    batch: int | None
    stop_after: int | None

    def test(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        arrays = samples.arrays
        if len(arrays) != len(self.sources):
            raise ValueError(
                f"data holds {len(arrays)} sample(s) and rvs {len(self.sources)}; give one for each"
            )
        statistic = fitted_to(self.statistic, samples, "simulation")
        observed = statistic(arrays)
        if self.stop_after is None:
            way_out = "lower n_resamples, or pass stop_after"
            require_memory(16 * self.count, f"{self.count:,} replicates", way_out)
        if samples.shape:  # every outcome is compared with the same null
            statistic = fitted_to(
                self.statistic, samples.outcome((0,) * len(samples.shape)), "simulation"
            )
        populations = Populations(self.sources, [array.shape[-1] for array in arrays], key)
        task = populations.task(statistic, self.count, self.batch, samples.dtypes)
        if self.stop_after is None:
            null = runner.collect(task, self.count)
            tally = self._tally(observed.ravel(), null.reshape(-1, self.count), arrays)
            kept: Any = null.reshape(*null.shape[:-1], *[1] * len(samples.shape), -1).view
        else:
            tally, kept = self._in_sequence(observed, task, arrays, self.stop_after, runner)
        return NullTestResult.from_tally(
            observed,
            tally,
            kept,
            stopped_early=bool(np.any(tally.stopped)),
            title="Monte Carlo test",
            design="samples drawn from " + " and ".join(map(_name_of, self.sources)),
            label=describe(statistic, samples),
            n_omitted=samples.n_omitted,
            names=quantity_names(statistic, samples, observed.shape),
            components=statistic.components,
            why_not_traced=statistic.why_not_traced,
        )

    def _tally(self, observed: Array, null: Array, arrays: list[Array]) -> Tally:
        outcomes = observed.size // len(null)

        def for_each_outcome(start: int, stop: int) -> Array:
            return np.repeat(null[:, start:stop], outcomes, axis=0)

        tolerance = _tolerance(observed, for_each_outcome(0, PILOT), arrays)
        # The null says nothing of how separate outcomes vary together, so there is no max-T.
        centre, scale = np.zeros(observed.size), None
        if outcomes == 1 and observed.size > 1:  # with the data's own value, which is one more draw
            centre, spread, _ = finite_moments(np.column_stack([observed, null]))
            scale = 1 / np.where(spread > tolerance, spread, np.inf)
        tails = Tails(self.tail, observed, centre, tolerance, scale)
        step = max(1, _COUNTED_AT_ONCE // observed.size)
        counts = [
            tails.count(for_each_outcome(low, low + step)) for low in range(0, self.count, step)
        ]
        return Tally(tails, np.sum(counts, axis=0), self.count, exact=False)

    def _in_sequence(
        self, observed: Array, task: Task, arrays: list[Array], stop_after: int, runner: Runner
    ) -> tuple[Tally, Callable[[], Array] | None]:
        # The pilot is the start of the run itself, since a user's rvs cannot draw it twice.
        flat, count = observed.ravel(), min(PILOT, self.count)
        pilot = replace(runner, progress=False).collect(task, count).reshape(-1, count)
        outcomes = flat.size // len(pilot)
        tolerance = _tolerance(flat, np.repeat(pilot, outcomes, axis=0), arrays)
        tails = Tails(self.tail, flat, np.zeros(flat.size), tolerance, None)

        def scoring_of(rows: Array) -> Scoring:
            compute = functools.partial(_after_pilot, pilot, task.compute, rows // outcomes)
            own = replace(task, compute=compute, footprint=task.footprint + 8 * rows.size)
            return Scoring(rows, tails.of_rows(rows), own)

        whole = scoring_of(np.arange(flat.size))
        test = SequentialTest(tails, whole.task, scoring_of, stop_after, keep=None)
        tally, null = test.run(self.count, runner)
        return tally, None if null is None else lambda: null().reshape(*observed.shape, -1)


def _tolerance(observed: Array, pilot: Array, arrays: list[Array]) -> Array:
    present = [array[~np.isnan(array)] for array in arrays]  # a function may skip NaN
    offset = max(abs(array).mean() / (array.std() or np.inf) for array in present)
    rows = sum(array.shape[-1] for array in arrays)
    return tolerance_for_function(observed, pilot, rows, 1 + offset)


def _after_pilot(
    pilot: Array, compute: Callable[[int, int], Array], rows: Array, start: int, stop: int
) -> Array:
    """These ``rows`` of a range of replicates, of which the pilot holds the first few."""
    parts, first = [pilot[:, start:stop]], max(start, pilot.shape[1])
    if stop > first:
        parts.append(compute(first, stop).reshape(len(pilot), -1))
    return np.hstack(parts)[rows]
