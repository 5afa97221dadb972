"""From a traced statistic's sums and windows to its values, for every kind of resampling."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from quincunx.arrays import Array
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.summing import redo_cancelled
from quincunx.statistics.tracing.features import Features
from quincunx.statistics.tracing.formula import Split, Variable, Windows
from quincunx.statistics.tracing.lowering import Known, Origin, Total, Window
from quincunx.statistics.tracing.statistic import Traced


class TracedSummands:
    """The features of a formula's variables, which are (outcomes, rows), and the way back.

    ``sizes`` are the groups' numbers of rows, or None if they vary.

    Attributes
    ----------
    fixed : what is the same in every replicate, as numbers or with a row for each outcome.
    summed : the totals that are not.
    windows : the quantiles and trimmed means, in the order of the formula's.
    """

    def __init__(
        self,
        statistic: Traced,
        variable: Callable[[Variable], Array],
        sizes: Sequence[int] | None,
        pooled: bool = False,
    ) -> None:
        self.formula, self.lowered = formula, lowered = statistic.formula, statistic.lowered
        self.features, self.variable = Features(formula, lowered, variable, pooled), variable
        self.outcomes = len(variable(Variable(0, 0)))
        self.fixed: dict[Known, Any] = {Origin(i): o for i, o in self.features.origins.items()}
        for index, (group, mask) in formula.subsets.items():
            if sizes is not None and mask is None:
                self.fixed[Total(index, ())] = float(sizes[group])
        totals = dict.fromkeys([*lowered.totals, *map(self.count_for, formula.windows)])
        self.summed = [total for total in totals if total not in self.fixed]
        self.windows = [Window(index) for found in formula.windows for index in found.inputs]
        self._program: Any = None

    def group_of(self, total: Total) -> int:
        return self.formula.subsets[total.subset].group

    def count_for(self, windows: Windows) -> Total:
        return Total(next(i for i, s in self.formula.subsets.items() if s == windows.subset), ())

    def sorted(self, windows: Windows, unit_of_rows: Array) -> SortedSample:
        """The rows that the windows lie among. A mask comes with a single outcome."""
        values = self.features.deviation(windows.inputs[0])
        if (mask := self.features.mask(self.count_for(windows).subset)) is not None:
            values, unit_of_rows = values[:, mask[0] > 0], unit_of_rows[mask[0] > 0]
        return SortedSample.of(values, unit_of_rows)

    def windows_under(
        self, ordered: Sequence[SortedSample], tiles: Sequence[Array], sums: Mapping[Total, Array]
    ) -> list[Array]:
        """Each window as (outcomes, replicates), given each group's tiles and the ``summed``."""
        found: list[Array] = []
        for windows, sample in zip(self.formula.windows, ordered):
            count = self.count_for(windows)
            rows = self.fixed[count] if count in self.fixed else sums[count][0]
            means = sample.weighted(windows.statistic, tiles[windows.subset.group], rows)
            found.extend(means.reshape(len(windows.inputs), self.outcomes, -1))
        return found

    def values(self, varying: Mapping[Known, Any], count: int) -> tuple[Array, Array | None]:
        """(outputs, outcomes, replicates) values, and where their sums have cancelled, if any."""
        known = [
            varying[name] if name in varying else self.fixed[name] for name in self.lowered.known
        ]
        return self.lowered.values(known, self.outcomes, count)

    def of_tiles(self, table: Array, rows: Mapping[Known, int]) -> tuple[Array, Array | None]:
        """`values` for whole tiles, where what varies is in these rows of a table."""
        if not self.lowered.is_interpreted:
            return self.values({name: table[row] for name, row in rows.items()}, table.shape[-1])
        if self._program is None:
            known = self.lowered.known
            program = self.lowered.program(tuple(name in rows for name in known))
            given = [self.fixed[name] for name in known if name not in rows]
            places = tuple(rows[name] for name in known if name in rows)
            self._program = program, program.constants(given, self.outcomes), places
        program, constants, places = self._program
        return program.run(constants, table, places)

    def directly(
        self, weights: Sequence[Array], outcomes: Array, windows: Sequence[Array]
    ) -> Array:
        """The outputs for some outcomes, each under its own weights and with its own windows."""
        given = {
            index: Split(self.fixed[Origin(index)][outcomes], values[:, None])
            for (index, _), values in zip(self.windows, windows)
        }
        value_of = self.formula.directly(lambda v: self.variable(v)[outcomes], weights, given)
        return self.formula.stacked(value_of, outcomes.shape)

    def recompute_cancelled(
        self,
        values: Array,
        cancelled: Array | None,
        weights_of: Callable[[int, int], list[Array]],
        windows: Sequence[Array],
    ) -> None:
        """As `Summands.recompute_cancelled` does. Windows lose nothing, and are kept."""

        def again(weights: list[Array], outcomes: tuple[Array, ...], replicates: Array) -> Array:
            return self.directly(
                weights, outcomes[0], [w[outcomes[0], replicates] for w in windows]
            )

        if cancelled is not None:
            groups = range(len(self.formula.groups))
            rows = sum(self.variable(Variable(group, 0)).shape[-1] for group in groups)
            redo_cancelled(values, cancelled, rows, weights_of, again)


def by_outcome(arrays: Sequence[Array]) -> list[Array]:
    """Samples as (outcomes, rows)."""
    return [array.reshape(math.prod(array.shape[:-1]), -1) for array in arrays]
