"""From a traced statistic's sums and windows to its values, for every kind of resampling."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.summing import Pick, Summing
from quincunx.statistics.programs import Bound
from quincunx.statistics.reweighted.base import in_rows
from quincunx.statistics.tracing.features import Features
from quincunx.statistics.tracing.formula import Split, Variable, Windows
from quincunx.statistics.tracing.lowering import Known, Origin, Total, Window
from quincunx.statistics.tracing.statistic import Traced


class TracedSummands(Summing):
    """The features of a formula's variables, which are (outcomes, rows), and the way back.

    ``sizes`` are the groups' numbers of rows, or None if they vary. A batch has ``offsets`` for
    each group, and a size for each data set.

    Attributes
    ----------
    fixed : what is the same in every replicate, as numbers or as (outcomes, data sets).
    summed : the totals that are not.
    windows : the quantiles and trimmed means, in the order of the formula's.
    """

    def __init__(
        self,
        statistic: Traced,
        variable: Callable[[Variable], Array],
        sizes: Sequence[Any] | None,
        pooled: bool = False,
        offsets: Sequence[Offsets | None] = (),
    ) -> None:
        self.formula, self.lowered = formula, lowered = statistic.formula, statistic.lowered
        self.offsets = offsets or [None] * len(formula.groups)
        self.sets = [
            own or Offsets.of_one(variable(Variable(group, 0)).shape[-1])
            for group, own in enumerate(self.offsets)
        ]
        self.features = Features(formula, lowered, variable, pooled, self.sets)
        self.variable, self.outcomes = variable, len(variable(Variable(0, 0)))
        self.columns = self.outcomes * self.sets[0].count
        self.fixed: dict[Known, Any] = {Origin(i): o for i, o in self.features.origins.items()}
        for index, (group, mask) in formula.subsets.items():
            if sizes is not None and mask is None:
                self.fixed[Total(index, ())] = (
                    1.0 * sizes[group] * (np.ones((self.outcomes, 1)) if self.offsets[0] else 1)
                )
        totals = dict.fromkeys([*lowered.totals, *map(self.count_for, formula.windows)])
        self.summed = [total for total in totals if total not in self.fixed]
        self.windows = [Window(index) for found in formula.windows for index in found.inputs]
        self._bound: Bound | None = None

    def group_of(self, total: Total) -> int:
        return self.formula.subsets[total.subset].group

    def count_for(self, windows: Windows) -> Total:
        return Total(next(i for i, s in self.formula.subsets.items() if s == windows.subset), ())

    def sorted(
        self,
        windows: Windows,
        unit_of_rows: Array,
        unit_edges: Array | None = None,
        interchangeable: bool = False,
    ) -> SortedSample:
        """The rows that the windows lie among. A mask comes with a single outcome."""
        values = self.features.deviation(windows.inputs[0])
        offsets = self.offsets[windows.subset.group]
        if (mask := self.features.mask(self.count_for(windows).subset)) is not None:
            values, unit_of_rows = values[:, mask[0] > 0], unit_of_rows[mask[0] > 0]
            offsets = offsets and offsets.of_chosen(mask[0] > 0)
        return SortedSample.of(values, unit_of_rows, offsets, unit_edges, interchangeable)

    def windows_under(
        self, ordered: Sequence[SortedSample], tiles: Sequence[Array], sums: Mapping[Total, Array]
    ) -> list[Array]:
        """Each window as (columns, replicates), given each group's tiles and the ``summed``."""
        found: list[Array] = []
        for windows, sample in zip(self.formula.windows, ordered):
            count, sets = self.count_for(windows), sample.sets.count
            rows = sums[count] if count in sums else self._by_column(self.fixed[count])
            rows = rows if np.isscalar(rows) else rows[:sets]
            means = sample.weighted(windows.statistic, tiles[windows.subset.group], rows)
            found.extend(means.reshape(len(windows.inputs), self.columns, -1))
        return found

    @staticmethod
    def _by_column(fixed: Any) -> Any:
        return fixed if isinstance(fixed, float) else fixed.reshape(-1, 1)

    def values(self, varying: Mapping[Known, Any], count: int) -> tuple[Array, Array | None]:
        """(outputs, columns, replicates) values, and where their sums have cancelled, if any."""
        known = [
            varying[name] if name in varying else self._by_column(self.fixed[name])
            for name in self.lowered.known
        ]
        return self.lowered.values(known, self.columns, count)

    def of_tiles(self, table: Array, rows: Mapping[Known, int]) -> tuple[Array, Array | None]:
        """`values` for whole tiles, where what varies is in these rows of a table."""
        if not self.lowered.is_interpreted:
            return self.values({name: table[row] for name, row in rows.items()}, table.shape[-1])
        program, constants, places = self.bound_to(rows)
        return program.run(constants, table, places)

    def bound_to(self, rows: Mapping[Known, int]) -> Bound:
        if self._bound is None:
            known, shape = self.lowered.known, (self.outcomes, self.sets[0].count)
            program = self.lowered.program(tuple(name in rows for name in known))
            given = [self.fixed[name] for name in known if name not in rows]
            places = tuple(rows[name] for name in known if name in rows)
            self._bound = Bound(program, program.constants(given, shape), places)
        return self._bound

    def _directly(
        self, pick: Pick, weights: list[Array], columns: Array, windows: list[Array]
    ) -> Array:
        """Windows lose nothing to cancellation, and are kept."""
        given = {
            index: Split(self._by_column(self.fixed[Origin(index)])[columns], values[:, None])
            for (index, _), values in zip(self.windows, windows)
        }
        variable = functools.cache(lambda source: pick(source.group, self.variable(source)))
        return self.formula.stacked(self.formula.directly(variable, weights, given), columns.shape)


def by_outcome(arrays: Sequence[Array]) -> list[Array]:
    """Samples as (outcomes, rows)."""
    return [*map(in_rows, arrays)]
