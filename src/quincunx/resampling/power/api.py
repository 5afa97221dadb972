"""``qx.power``."""

import contextlib
import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.dataset import Request
from quincunx.data.options import Alternative, as_count, as_level
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.resampling.permutation.kinds import kind_of
from quincunx.resampling.permutation.planning import require_movable
from quincunx.resampling.permutation.running import Run
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.power.deciding import EXACT, REJECTED, UNDEFINED, deciding_count
from quincunx.resampling.power.result import PowerResult
from quincunx.resampling.power.sharing import standard_error, studies_sharing
from quincunx.resampling.power.studies import FromFunction, FromPopulations, Source
from quincunx.resampling.power.verdicts import Verdicts
from quincunx.resampling.simulation.sampling import Populations, sources_and_sizes
from quincunx.resampling.whole_rows import reading_for
from quincunx.results.base import read_only
from quincunx.results.tails import TwoSided, as_tail
from quincunx.runner import Runner, Task, require_memory
from quincunx.seeds import Seed, derive_key, key_from
from quincunx.statistics.base import PermutationType
from quincunx.statistics.choosing import StatisticLike, arity_of, as_statistic


def power(
    model: Any,
    statistic: StatisticLike,
    *,
    size: Any = None,
    n_simulations: float = 10_000,
    n_resamples: float = 999,
    significance: float = 0.05,
    alternative: Alternative | None = None,
    two_sided: TwoSided = "doubled",
    permutation_type: PermutationType | None = None,
    paired: bool | None = None,
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> PowerResult:
    """How often `permutation_test` would reject, found by testing many simulated studies.

    A test may stop once it cannot reject, so its verdict is exactly that of the full test.

    Parameters
    ----------
    model : a distribution, a tuple of them (one for each sample), or a function
        ``study(rng, size)`` that gives one study's sample or tuple of samples. It gets a NumPy
        Generator, from which it must take all its randomness.
    size : the number of values in every sample, or a tuple with one for each; or a list of those.
        The power at one size does not depend on which others are asked for.
    n_simulations : the number of studies of each size.
    significance : a study rejects if its p-value is at most this.
    statistic, n_resamples, alternative, two_sided, permutation_type, paired, vectorized, batch :
        those of each study's `permutation_test`. The statistic must be one number.
    rng, executor, progress : the seed, where the work runs, and whether it shows a bar.

    Examples
    --------
    >>> import quincunx as qx
    >>> curve = qx.power((qx.Normal(1, 2), qx.Normal(0, 2)), "t", size=[12, 64], rng=1)
    >>> print(curve.power.round(1))
    [0.2 0.8]
    """
    chosen, runner = as_statistic(statistic, vectorized), Runner(executor, progress)
    count, level = as_count(n_simulations, "n_simulations"), as_level(significance, "significance")
    kind = kind_of(chosen, permutation_type, paired, grouped=False, several=False)
    if not chosen.compares:  # whose designs depend on the number of samples
        require_movable(chosen, kind, grouped=False)
    tail = as_tail(alternative, two_sided, chosen.alternative)
    run = Run.checked(n_resamples, False, None, batch, Runner(progress=False))
    if run.n_resamples < math.inf:
        run = replace(run, stop_after=deciding_count(int(run.n_resamples), tail, level))
    is_default = permutation_type is None and paired is not False
    job = PermutationTest(chosen, kind, is_default, [], tail, run)
    request = Request(
        arity=arity_of(chosen),
        paired=None if kind == "independent" else True,
        axis=-1,
        least=chosen.least_rows,
        regroups=True,
        **reading_for(chosen, None, None),
    )
    if request.whole_rows:
        raise TypeError(
            "a simulated study has no table for a function of whole rows; write the statistic as "
            "a function of its samples"
        )
    is_curve = isinstance(size, list | range) or (not isinstance(size, tuple) and np.ndim(size) > 0)
    if is_curve and not len(size):
        raise ValueError("size is empty but must hold at least one size, as in size=[10, 20, 40]")
    key, sizes, tasks = key_from(rng), [], []
    for asked in size if is_curve else [size]:
        own, source, own_key = _design(model, asked, key, studies_sharing(job, count))
        task, example = Verdicts(source, job, request, level, own_key).prepared(count)
        sizes.append(own)
        tasks.append(task)
    require_memory(16 * count * len(sizes), f"{count:,} studies", "lower n_simulations")
    verdicts = _verdicts(tasks, count, runner)
    exact = (verdicts[EXACT] | verdicts[UNDEFINED]).all(axis=1) & verdicts[EXACT].any(axis=1)
    sharing = np.where(exact, 1, [task.granule for task in tasks])  # exact tests draw nothing
    errors = np.array([*map(standard_error, verdicts[REJECTED], sharing)])
    if undefined := verdicts[UNDEFINED].sum():
        warn(
            f"{undefined:,} of {count * len(sizes):,} studies have no p-value, as when a sample is "
            f"too small or the {chosen.name} is undefined on it (see n_undefined); they count as "
            "not rejecting",
            DegenerateDataWarning,
        )

    def shaped(values: Array) -> Any:
        return read_only(values) if is_curve else values[0]

    return PowerResult(
        power=shaped(verdicts[REJECTED].mean(axis=1)),
        monte_carlo_error=shaped(errors),
        size=sizes if is_curve else sizes[0],
        exact=shaped(exact),
        n_undefined=shaped(verdicts[UNDEFINED].sum(axis=1)),
        significance=level,
        n_simulations=count,
        n_resamples=run.n_resamples,
        label=example.label,
        design=example.design,
        why_not_traced=example.why_not_traced,
        _tail=tail,
        _source=source.name,
    )


def _design(model: Any, size: Any, key: Key, width: int) -> tuple[Any, Source, Key]:
    """The checked size, the source of its studies, and the key of their arrangements."""
    if callable(model) and not isinstance(model, type):
        counts = tuple(as_count(n, "size") for n in (size if np.ndim(size) else [size]))
        size = counts if np.ndim(size) else counts[0]
        key = derive_key(key, repr(size))
        return size, FromFunction(model, size, derive_key(key, "data")), key
    if isinstance(size, tuple) and len(size) != (len(model) if isinstance(model, Sequence) else 1):
        raise ValueError(
            f"size is {size!r}, but a tuple must have one number for each sample; for several "
            f"sizes, pass a list: size={list(size)!r}"
        )
    laws, sizes = sources_and_sizes(model, size, "study(rng, size)")
    key = derive_key(key, repr(sizes))
    source = FromPopulations(Populations(laws, sizes, derive_key(key, "data")), width)
    return tuple(sizes) if np.ndim(size) or len(set(sizes)) > 1 else sizes[0], source, key


def _verdicts(tasks: Sequence[Task], count: int, runner: Runner) -> Array:
    """The tables of verdicts as (rows, sizes, studies), found under one bar."""

    def chunks() -> Generator[tuple[int, int, Any]]:
        for at, task in enumerate(tasks):
            with contextlib.closing(Runner(runner.executor, False).chunks(task, count)) as own:
                for start, stop, table in own:
                    yield at * count + start, at * count + stop, table

    tables = [table for _, _, table in runner.shown(chunks(), count * len(tasks))]
    return np.hstack(tables).reshape(-1, len(tasks), count)
