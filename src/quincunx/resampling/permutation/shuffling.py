"""``shuffle``: some columns change rows, and everything else stays where it is."""

import functools
import inspect
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact
from quincunx.data.records import Records, records_of
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.permutation.donors import deal_donors
from quincunx.resampling.gathering import evaluate
from quincunx.resampling.permutation.arrangements import Arrangements, LaneShuffles
from quincunx.resampling.permutation.assembly import dealing, require_varied
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.permutation.traced import has_two_sides
from quincunx.resampling.repeats import first_of_each
from quincunx.resampling.whole_rows import OnRows, has_sources, with_sources
from quincunx.runner import spread
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import fitted_to
from quincunx.statistics.tracing.statistic import Traced
from quincunx.statistics.user import Function


@dataclass(frozen=True, eq=False)
class OnDonors(OnRows):
    """A function of one sample, which gives for each row the row whose value it is to have.

    ``moved`` has the values that move, under an argument's position and, in a table, a column.
    """

    moved: tuple[tuple[int, Hashable | None, Records], ...]
    __signature__ = inspect.signature(lambda donors: None)

    def containers(self) -> list[Records]:
        return [*super().containers(), *(values for *_, values in self.moved)]

    def arguments(self, samples: Sequence[Array]) -> list[Any]:
        return self._with_moved([source and source.copy() for source in self.sources], samples[0])

    def arguments_of_each(self, blocks: Sequence[Array]) -> Iterable[Sequence[Any]]:
        (donors,) = blocks
        still = np.tile(np.arange(donors.shape[1]), len(donors))
        taken = self._with_moved([s and s.take(still) for s in self.sources], donors.ravel())
        whole = {at: values for at, name, values in self.moved if name is None}
        owners = (source or whole[at] for at, source in enumerate(self.sources))
        return zip(*(owner.split(own, *donors.shape) for owner, own in zip(owners, taken)))

    def _with_moved(self, arguments: list[Any], donors: Array) -> list[Any]:
        sources: Any = self.sources
        for at, name, values in self.moved:
            taken = values.take(donors)
            arguments[at] = taken if name is None else sources[at].put(arguments[at], name, taken)
        return arguments


def on_donors(
    statistic: Statistic, samples: Samples, moved: Sequence[Any]
) -> tuple[Function, Samples]:
    """``moved`` names columns of the one table, or else is positions among the samples."""
    (panel,) = samples.panels
    if samples.shape:
        raise ValueError("with shuffle, a function of matrices must be wrapped in qx.from_rows")
    ready: Any
    ready, samples = with_sources(statistic, samples, "shuffle")
    plain = ready.function
    typed = [
        s.astype(t if abs(s).max() <= 2**53 else float)
        for s, t in zip(panel.samples, samples.dtypes)
    ]
    sources: list[Any] = list(map(records_of, plain.arguments(typed)))
    if len(sources) == 1:
        parts = tuple((0, name, sources[0].column(name)) for name in moved)
    else:
        parts = tuple((at, None, sources[at]) for at in moved)
        sources = [None if at in moved else source for at, source in enumerate(sources)]
    call = functools.partial(plain.__wrapped__, axis=-1) if ready.vectorized else plain.__wrapped__
    function = OnDonors(call, tuple(sources), plain.note, parts)
    rows = replace(panel, samples=(np.arange(float(panel.size)),))
    donors = Samples((rows,), ("rows",), (np.int64,))
    return replace(ready, function=function, vectorized=False), donors


def traced_for_shuffle(statistic: Statistic, samples: Samples, moved: Sequence[Any]) -> Statistic:
    """A function of arrays as `Traced`, if its sums are dot products; otherwise as it is."""
    if has_sources(statistic, samples) or samples.shape or samples.clustered:
        return statistic
    found = fitted_to(statistic, samples, "pairings", replicates_first=True)
    if not isinstance(found, Traced):
        return statistic
    found = replace(found, shuffled=sum(1 << at for at in {*moved}), rises_with_shift=False)
    return found if has_two_sides(found, samples.panels[0]) else statistic


class ShuffleScorer(Scorer):
    """The units are dealt among the values that their stratum holds, as among groups."""

    def __init__(self, statistic: Statistic, panel: Panel, tail: str) -> None:
        assert panel.shuffled is not None
        unit = np.arange(panel.size) if panel.cluster is None else compact(panel.cluster)
        examples = first_of_each(unit)
        if (panel.shuffled != panel.shuffled[examples[np.argsort(unit[examples])]][unit]).any():
            raise ValueError(
                "with cluster, whole clusters trade the values of what is shuffled, but those vary "
                "within a cluster; to shuffle within clusters, pass them as strata"
            )
        design = require_varied(dealing(panel.take(examples)))
        self.donors, self.n_rows = examples[design.pool[0]], panel.size
        self.unit_of_rows = np.argsort(unit[self.donors])[unit].astype(np.uint32)
        design = design.with_variables([1.0 * self.donors])
        super().__init__(statistic, design, tail)

    def prepare(self) -> None:
        self.rows = self.size = self.n_rows
        self.tails = self._tails_by_trial(self.statistic.estimate([]).ravel())

    def shuffles(self, key: Array) -> Arrangements:
        return LaneShuffles.if_few(self.design, key)  # as for a traced function

    def _built(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        dealt = np.empty((stop - start, self.n_rows), np.int64)
        arguments = (arrangements.orders(start, stop), self.donors, self.unit_of_rows, dealt)
        spread(deal_donors, len(dealt), *arguments, cost=2.0 * self.n_rows)
        return evaluate(self.statistic, [dealt]).reshape(-1, len(dealt))
