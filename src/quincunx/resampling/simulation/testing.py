"""A Monte Carlo test whose options are settled, of one data set or a batch of them."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import Offsets, on_each_set
from quincunx.data.samples import Samples
from quincunx.resampling.batches import BYTES_AT_ONCE, Columns
from quincunx.resampling.null_columns import columns_of_batch, columns_of_result
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.pilots import Fitted
from quincunx.resampling.replicates import finite_moments
from quincunx.resampling.sequential import Scoring, SequentialTest
from quincunx.resampling.simulation.sampling import Populations
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.results.base import crossed
from quincunx.results.pvalues import Tally
from quincunx.results.tails import Tails
from quincunx.runner import Runner, Task, require_memory
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import describe, fitted_to, quantity_names

_COUNTED_AT_ONCE = 2**20
_MOST_SETS = 128  # in a chunk, since every range of its replicates makes calls for each


def _name_of(source: Any) -> str:
    return "your function" if callable(source) else repr(source)


@dataclass(frozen=True)
class MonteCarloTest:
    sources: list[Any]
    statistic: Statistic
    tail: str
    count: int
    batch: int | None
    stop_after: int | None

    def fitted(self, statistic: Statistic, samples: Samples) -> Statistic:
        if (count := len(samples.arrays)) != len(self.sources):
            raise ValueError(
                f"data holds {count} sample(s) and rvs {len(self.sources)}; give one for each"
            )
        return fitted_to(statistic, samples, "simulation")

    def test(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        return self.result(self.fitted(self.statistic, samples), samples, key, runner)

    def result(
        self, statistic: Statistic, samples: Samples, key: Key, runner: Runner
    ) -> NullTestResult:
        observed = statistic(samples.arrays)
        if samples.shape:  # every outcome is compared with the same null
            statistic = self.fitted(self.statistic, samples.outcome((0,) * len(samples.shape)))
        tally, kept = self.tally(statistic, observed, samples, key[None], runner)
        return NullTestResult.from_tally(
            observed,
            tally,
            kept,
            stopped_early=bool(tally.stopped.any()),
            title="Monte Carlo test",
            design="samples drawn from " + " and ".join(map(_name_of, self.sources)),
            label=describe(statistic, samples),
            n_omitted=samples.n_omitted,
            names=quantity_names(statistic, samples, observed.shape),
            components=crossed(statistic.components, samples.outcomes, observed.shape),
            why_not_traced=statistic.why_not_traced,
        )

    def tally(
        self, statistic: Statistic, observed: Array, samples: Samples, keys: Array, runner: Runner
    ) -> tuple[Tally, Callable[[], Array] | None]:
        """With a lone data set's null distribution. ``statistic`` is that of one outcome."""
        if self.stop_after is None:
            way_out = "lower n_resamples, or pass stop_after"
            require_memory(16 * self.count, f"{self.count:,} replicates", way_out)
        sets = [panel.sets for panel in samples.panels for _ in panel.samples]
        tasks = [
            Populations(self.sources, sizes, key).task(
                statistic, self.count, self.batch, samples.dtypes
            )
            for sizes, key in zip(zip(*(own.sizes.tolist() for own in sets)), keys)
        ]
        if self.stop_after is None:
            null = first = runner.collect(_together(tasks), self.count)
        else:  # the pilot is the start of the run itself, since a user's rvs cannot draw it twice
            first = replace(runner, progress=False).collect(
                _together(tasks), min(PILOT, self.count)
            )
        flat, pilot = observed.ravel(), first.reshape(-1, first.shape[-1])
        rows = np.arange(len(pilot)).reshape(-1, 1, len(keys))
        nulls = rows.repeat(flat.size // len(pilot), axis=1).ravel()  # the row of each quantity
        tolerance = _tolerance(flat, pilot[nulls, :PILOT], samples.arrays, sets)
        tails = Tails(self.tail, flat, np.zeros(flat.size), tolerance, None)
        if self.stop_after is not None:
            scoring_of = functools.partial(_scoring, tails, tasks, pilot, nulls)
            whole, keep = scoring_of(np.arange(flat.size)), False if samples.batch_shape else None
            test = SequentialTest(tails, whole.task, scoring_of, self.stop_after, keep)
            tally, kept = test.run(self.count, runner)
            return tally, kept and (lambda: kept().reshape(*observed.shape, -1))
        # The null says nothing of how separate outcomes vary together, so they have no max-T.
        if len(pilot) == flat.size > 1 and not samples.batch_shape:
            centre, spread, _ = finite_moments(np.column_stack([flat, pilot]))  # with the data's
            scale = 1 / np.where(spread > tolerance, spread, np.inf)
            tails = replace(tails, centre=centre, scale=scale)
        step = max(1, _COUNTED_AT_ONCE // flat.size)
        counts = [tails.count(pilot[nulls, low : low + step]) for low in range(0, self.count, step)]
        shaped = null.reshape(*null.shape[:-2], *[1] * len(samples.shape), -1)
        return Tally(tails, sum(counts[1:], counts[0]), self.count, exact=False), shaped.view


def _together(tasks: Sequence[Task]) -> Task:
    """The task whose answers have an axis for the data sets before that of the replicates."""
    computes = [task.compute for task in tasks]

    def compute(start: int, stop: int) -> Array:
        return np.concatenate([own(start, stop)[..., None, :] for own in computes], axis=-2)

    footprint = max(task.footprint for task in tasks) + 16 * len(tasks)
    cost, first = sum(task.cost for task in tasks), tasks[0]
    return Task(compute, cost, footprint, first.granule, first.batch, first.room)


def _scoring(
    tails: Tails, tasks: Sequence[Task], pilot: Array, nulls: Array, rows: Array
) -> Scoring:
    """That of some quantities. ``nulls`` has the row of each in the ``pilot``."""
    components, sets = np.divmod(nulls[rows], len(tasks))
    wanted, sets = np.unique(sets, return_inverse=True)
    task, known = _together([tasks[own] for own in wanted]), pilot[nulls[rows]]

    def compute(start: int, stop: int) -> Array:
        parts, first = [known[:, start:stop]], max(start, known.shape[1])
        if stop > first:
            found = task.compute(first, stop).reshape(-1, wanted.size, stop - first)
            parts.append(found[components, sets])
        return np.hstack(parts)

    own = replace(task, compute=compute, footprint=task.footprint + 8 * rows.size)
    return Scoring(rows, tails.of_rows(rows), own)


def _tolerance(observed: Array, pilot: Array, arrays: list[Array], sets: list[Offsets]) -> Array:
    offset, rows = functools.reduce(np.fmax, map(_offset, arrays, sets)), sum(s.sizes for s in sets)
    owners = np.arange(observed.size) % sets[0].count
    return tolerance_for_function(observed, pilot, np.take(rows, owners), 1 + offset[owners])


def _offset(array: Array, sets: Offsets) -> Array:
    """The size of each data set's values over their spread, at worst."""
    present = array == array  # a function may skip NaN
    values = np.where(present, array, 0.0)
    count, total, size = sets.sum(np.array([present, values, abs(values)]))
    squares = sets.sum(np.square(values - sets.to_rows(total / np.maximum(count, 1))) * present)
    ratios = size / np.where(squares > 0, np.sqrt(count * squares), np.inf)
    return np.asarray(ratios.reshape(-1, sets.count).max(axis=0))


@dataclass(frozen=True)
class BatchedMonteCarlo:
    """A `Batched`. Each data set's samples are drawn in turn, and all the rest is done at once."""

    job: MonteCarloTest
    fitted: Fitted
    cost: float
    footprint: float
    couples_outcomes: bool = False

    @classmethod
    def of(cls, job: MonteCarloTest, pilots: Samples) -> "BatchedMonteCarlo | None":
        """None if each data set has to be tested on its own."""
        if any(callable(source) or source.batch_shape for source in job.sources):
            return None
        # A function's formula depends on the shape of its samples, and on which are of one size.
        if job.statistic.opaque and (pilots.shape or len(pilots.panels) > 1):
            return None
        if (fitted := Fitted.of(job.statistic, pilots, job.fitted)) is None:
            return None
        size = pilots.size / pilots.batch_shape[0]
        kept = job.count if job.stop_after is None else PILOT
        values = math.prod(pilots.shape) * max(1, len(fitted.example.components or ()))
        footprint = max(32 * values * kept + 64 * size, BYTES_AT_ONCE / _MOST_SETS)
        return cls(job, fitted, 1e5 + 3 * size * job.count, footprint)

    def kinds(self, samples: Samples) -> Array:
        return self.fitted.kinds(samples)

    def columns(self, samples: Samples, keys: Array, runner: Runner) -> tuple[Columns, Array]:
        statistic, sets = self.fitted.to(samples), samples.offsets
        observed = on_each_set(statistic, samples.arrays, sets)  # type: ignore[arg-type]
        tally, _ = self.job.tally(statistic, observed, samples, keys, runner)
        return columns_of_batch(statistic, observed, tally)

    def columns_of(self, result: NullTestResult) -> Columns | None:
        return columns_of_result(result)

    def run(self, samples: Samples, key: Key, runner: Runner) -> NullTestResult:
        if not self.job.statistic.opaque:
            return self.job.test(samples, key, runner)
        return self.job.result(self.fitted.to(samples), samples, key, runner)
