"""Whether the permutation test of each simulated study rejects, for any statistic and source."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.dataset import Request
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings, is_from_users_code
from quincunx.resampling.batches import COST_ALONE
from quincunx.resampling.missing import read_for
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.batched import BatchedTest
from quincunx.resampling.permutation.running import ALWAYS_ENUMERATED
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.power.deciding import UNDEFINED
from quincunx.resampling.power.lanes import InLanes
from quincunx.resampling.power.studies import FromPopulations, Source, Studies
from quincunx.results.pvalues import Tally
from quincunx.runner import Task

_PILOTS = 32  # studies
_ROOM = 2**26  # bytes: a batch has a fixed cost of milliseconds
_TOO_WIDE_TO_STOP = 16  # a set runs until its last study stops, so looking would only cost time
_COST_OF_A_CALL = 2e4  # nanoseconds


def _without_stopping(job: PermutationTest) -> PermutationTest:
    return replace(job, run=replace(job.run, stop_after=None))


@dataclass(frozen=True)
class Verdicts:
    """The tests of the studies of one size. ``job`` stops at the `deciding_count`."""

    source: Source
    job: PermutationTest
    request: Request
    significance: float
    key: Key
    batched: BatchedTest | None = None

    def prepared(self, count: int) -> tuple[Task, NullTestResult]:
        """The task, and one study's test. If none of the first can be tested, an error.

        The task's granule is the number of studies that share arrangements.
        """
        source, width = self.source, self.source.width
        pilots = self._draw(0, -(-min(count, _PILOTS) // width))
        with gathered_warnings():
            example, study = self._example(pilots)
        if np.size(example.pvalue) > 1:
            raise ValueError(
                f"the {self.job.statistic.name} has {np.size(example.pvalue)} values, but a study "
                "has one verdict, so the statistic must be one number"
            )
        given = (source.laws, self.job, study, self.significance, count, self.key)
        if not np.ptp(pilots.sizes, axis=1).any() and (lanes := InLanes.of(*given)):
            rows, cost = sum(lanes.sizes), lanes.cost + (0 if source.laws else _COST_OF_A_CALL)
            in_lanes = functools.partial(self.in_lanes, lanes)
            return Task(in_lanes, cost, (8 if source.laws else 64) * rows, lanes.width), example
        job = _without_stopping(self.job) if width >= _TOO_WIDE_TO_STOP else self.job
        samples = self._batch(pilots.take(self._large_enough(pilots)))
        if samples is None or (batched := BatchedTest.of(job, samples)) is None:
            return Task(self.compute, COST_ALONE, 16 * pilots.sizes.sum(0).max(), width), example
        compute, cost = replace(self, batched=batched).compute, batched.cost / width
        return Task(compute, cost, batched.footprint / width, width, room=_ROOM), example

    def keys(self, start: int, stop: int) -> Array:
        """One for each data set. Streams hash their keys, so consecutive ones are independent."""
        keys = np.tile(self.key, (stop - start, 1))
        keys[:, 1] += np.arange(start, stop, dtype=np.uint64)
        return keys

    def compute(self, start: int, stop: int) -> Array:
        """The table of verdicts, with a column for each study. ``start`` begins a data set."""
        width = self.source.width
        first, end = start // width, -(-stop // width)
        return self._table(self._draw(first, end), self.keys(first, end))[:, : stop - start]

    def in_lanes(self, lanes: InLanes, start: int, stop: int) -> Array:
        """The same, where ``start`` begins a set. A study that lanes do not suit runs alone."""
        if isinstance(self.source, FromPopulations):
            return lanes.verdicts(self.source.populations.draw(start, stop), start)
        studies = self._draw(start, stop)
        is_usual = np.equal(studies.sizes.T, lanes.sizes).all(axis=1)
        samples = [np.zeros((stop - start, size)) for size in lanes.sizes]
        for sample, values in zip(samples, studies.take(np.flatnonzero(is_usual)).values):
            sample[is_usual] = values.reshape(-1, sample.shape[1])
        table = lanes.verdicts(samples, start)
        if (others := np.flatnonzero(~(is_usual & lanes.keeps_ties(samples)))).size:
            table[:, others] = self._table(studies.take(others), self.keys(start, stop)[others])
        return table

    def _table(self, studies: Studies, keys: Array) -> Array:
        width = self.source.width
        table = np.zeros((3, len(keys), width), bool)
        table[UNDEFINED] = True
        with gathered_warnings():
            for sets, tally in self._tallies(studies, keys):
                pvalue = tally.pvalue
                rejected = (pvalue <= self.significance) & np.logical_not(tally.stopped)
                found = np.array(np.broadcast_arrays(rejected, np.isnan(pvalue), tally.exact))
                table[:, sets] = found.reshape(3, width, -1).swapaxes(1, 2)
        return table.reshape(3, -1)

    def _tallies(self, studies: Studies, keys: Array) -> Iterator[tuple[Array, Tally]]:
        """Those of the data sets that can be tested, beside their numbers."""
        left, runner = self._large_enough(studies), self.job.run.runner
        if self.batched and left.size and (samples := self._batch(studies.take(left))):
            kinds = self.batched.kinds(samples)
            for kind in np.unique(kinds[kinds >= 0]):
                at = left[sets := np.flatnonzero(kinds == kind)]
                yield at, self.batched.outcome(samples.take(sets), keys[at], runner).tally
            left = left[kinds < 0]
        for number in left.tolist():
            if isinstance(test := self._alone(studies.alone(number), keys[number]), NullTestResult):
                yield np.array([number]), test._tally

    def _draw(self, start: int, stop: int) -> Studies:
        studies = self.source.draw(start, stop)
        sizes = studies.sizes
        if self.request.paired and (uneven := np.ptp(sizes, axis=0)).any():
            raise ValueError(
                "the samples of a paired study must be of one size, but they have "
                f"{' and '.join(map(str, sizes[:, uneven.argmax()]))} values"
            )
        return studies

    def _large_enough(self, studies: Studies) -> Array:
        return np.flatnonzero(studies.sizes.min(axis=0) >= max(self.request.least, 1))

    def _read(self, data: tuple[Array, ...]) -> Samples:
        return read_for(self.job.statistic, data, self.request).samples()

    def _batch(self, studies: Studies) -> Samples | None:
        """None if the codes of its classes could depend on which studies it holds."""
        samples = self._read(studies.values)
        if any(levels not in (None, (0, 1)) for levels in samples.levels):
            return None
        pairs = zip(samples.panels, studies.offsets)
        return samples.with_panels(replace(panel, offsets=offsets) for panel, offsets in pairs)

    def _alone(self, data: tuple[Array, ...], key: Key) -> NullTestResult | ValueError:
        """One data set's test, or why its data allow none."""
        # Under `stop_after`, a very long enumeration is first screened by random arrangements.
        is_long = self.job.run.n_resamples > ALWAYS_ENUMERATED
        job = _without_stopping(self.job) if is_long else self.job
        try:
            return job.test(self._read(data), key, job.run.runner)
        except ValueError as error:
            if is_from_users_code(error):
                raise
            return error

    def _example(self, pilots: Studies) -> tuple[NullTestResult, Samples]:
        """The first study that can be tested."""
        whole, errors = replace(self, job=_without_stopping(self.job)), []  # for one, the quicker
        for number in range(pilots.offsets[0].count):
            for study in zip(*map(np.atleast_2d, pilots.alone(number))):
                if isinstance(test := whole._alone(study, self.key), NullTestResult):
                    return test, self._read(study)
                errors.append(test)
        errors[0].add_note("The data are those of a simulated study.")
        raise errors[0]
