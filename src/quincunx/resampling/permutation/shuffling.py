"""``shuffle``: some columns change rows, and everything else stays where it is."""

import functools
import inspect
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.records import Records, records_of
from quincunx.data.samples import Panel, Samples
from quincunx.kernels.permutation.donors import deal_donors
from quincunx.resampling.gathering import evaluate
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.resampling.permutation.assembly import require_room_for
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.repeats import first_of_each
from quincunx.resampling.whole_rows import OnRows, with_sources
from quincunx.runner import spread
from quincunx.statistics.base import Statistic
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
        sources: Any = self.sources
        arguments = [source and source.copy() for source in sources]
        for at, name, values in self.moved:
            taken = values.take(samples[0])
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
        strata = (
            np.zeros(examples.size, int)
            if panel.strata is None
            else compact(panel.strata[examples])
        )
        cell = cross(strata, panel.shuffled[examples])
        order, starts = sort_by(cell)
        stratum = strata[order[starts[:-1]]]
        group = np.arange(stratum.size) - np.searchsorted(stratum, stratum)
        if not group.any():
            raise ValueError(
                "what is shuffled varies within no stratum, so nothing can be permuted"
            )
        require_room_for(int(stratum[-1]) + 1, int(group.max()) + 1)
        sizes = np.zeros((stratum[-1] + 1, group.max() + 1), np.int64)
        sizes[stratum, group] = np.diff(starts)
        self.donors = examples[order]
        self.unit_of_rows = np.argsort(unit[self.donors])[unit].astype(np.uint32)
        self.n_rows = panel.size
        design = Design((1.0 * self.donors,), sizes, (np.arange(order.size),))
        super().__init__(statistic, design, tail)

    def prepare(self) -> None:
        self.rows = self.size = self.n_rows
        self.tails = self._tails_by_trial(self.statistic.estimate([]).ravel())

    def _built(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        dealt = np.empty((stop - start, self.n_rows), np.int64)
        arguments = (arrangements.orders(start, stop), self.donors, self.unit_of_rows, dealt)
        spread(deal_donors, len(dealt), *arguments, cost=2.0 * self.n_rows)
        return evaluate(self.statistic, [dealt]).reshape(-1, len(dealt))
