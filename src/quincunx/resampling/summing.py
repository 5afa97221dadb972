"""From features to sums to the statistic, for the bootstrap and permutation tests alike."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets, by_sizes
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.statistics.programs import Program, program_for
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.sums import Moments, features_of

_WEIGHTS_AT_ONCE = 2**22

Pick: TypeAlias = Callable[[int, Array], Array]  # a group's variable, with a row for each item


class Summing:
    """A statistic of sums, which goes back to the rows where those have cancelled.

    Attributes
    ----------
    sets : each group's rows, by data set. A *column* is one outcome of one data set, and they are
        numbered outcome after outcome.
    """

    sets: Sequence[Offsets]

    def _directly(
        self, pick: Pick, weights: list[Array], columns: Array, windows: list[Array]
    ) -> Array:
        raise NotImplementedError

    def from_rows(
        self,
        columns: Array,
        weigh: Callable[[int, Array, Array], Array],
        windows: Sequence[Array] = (),
    ) -> Array:
        """(outputs, items) values, each of a column under its own weights and with its own windows.

        ``weigh(group, items, rows)`` takes arrays of numbers that broadcast.
        """
        (outcomes, sets), found = np.divmod(columns, self.sets[0].count), np.empty(0)
        for items, rows in by_sizes(self.sets, sets):

            def pick(group: int, values: Array, items: Array = items, rows: Any = rows) -> Array:
                return values.reshape(-1, values.shape[-1])[outcomes[items, None], rows[group]]

            weights = [1.0 * weigh(group, items[:, None], own) for group, own in enumerate(rows)]
            values = self._directly(pick, weights, columns[items], [w[items] for w in windows])
            values = values.reshape(-1, items.size)
            found = found if found.size else np.empty((len(values), columns.size))
            found[:, items] = values
        return found

    def recompute_cancelled(
        self,
        values: Array,
        cancelled: Array | None,
        weights_of: Callable[[int, int], Sequence[Any]],
        windows: Sequence[Array] = (),
    ) -> None:
        """Redo cancelled values. ``weights_of(tile, count)`` gives (replicates, rows) by group."""
        if cancelled is None:
            return
        cancelled = cancelled.reshape(-1, cancelled.shape[-1])
        values = values.reshape(-1, *cancelled.shape)
        width = max(1, _WEIGHTS_AT_ONCE // sum(s.edges[-1] for s in self.sets) // TILE) * TILE
        for low in range(0, cancelled.shape[1], width):
            if (flags := cancelled[:, low : low + width]).any():
                weights = weights_of(low // TILE, flags.shape[1] // TILE)
                columns, lanes = np.nonzero(flags)

                def weigh(
                    g: int, items: Array, rows: Array, w: Any = weights, at: Any = lanes
                ) -> Any:
                    return w[g][at[items], rows]

                own = [window[columns, low + lanes] for window in windows]
                values[:, columns, low + lanes] = self.from_rows(columns, weigh, own)


class Summands(Summing):
    """The features of each group's variables, and the way back from their sums.

    ``sizes`` are the groups' numbers of rows, in a batch for each data set. If None they vary, and
    a last feature counts them. Groups that are drawn from one pool give its variables once, with
    the number of ``repeats``.

    Attributes
    ----------
    origins : for each variable of each group, (*outcomes, data sets).
    """

    _program: tuple[Program, Array] | None = None

    def __init__(
        self,
        statistic: Smooth,
        variables: Sequence[Sequence[Array]],
        sizes: Sequence[Any] | None,
        repeats: int = 1,
        sets: Sequence[Offsets] | None = None,
    ) -> None:
        sets = sets or [Offsets.of_one(group[0].shape[-1]) for group in variables]
        self.statistic, self.variables, self.sizes = statistic, list(variables) * repeats, sizes
        self.sets = list(sets) * repeats
        self.origins = [statistic.origins_for(*pair) for pair in zip(variables, sets)] * repeats

    def features(self, groups: slice = slice(None)) -> list[Array]:
        """For each group, (terms, outcomes, rows)."""
        result = []
        for variables, origins, sets in zip(self.variables[groups], self.origins, self.sets):
            terms = features_of(variables, [*map(sets.to_rows, origins)], self.statistic.products)
            if self.sizes is None:
                terms.append(np.ones_like(terms[0]))
            result.append(terms[0][None] if len(terms) == 1 else np.array(terms))
        return result

    def of_group(
        self, group: int, sums: Array, align: Callable[[Any], Any] | None = None, dropped: int = 0
    ) -> Moments:
        """``sums`` have the data sets along their last axis, or wherever ``align`` puts them."""
        n = sums[-1] if self.sizes is None else self.sizes[group] - dropped
        origins = self.origins[group]
        if align is not None:
            n, origins = n if self.sizes is None else align(n), [*map(align, origins)]
        return Moments(n, origins, sums, self.statistic.products)

    def moments(self, sums: Array) -> list[Moments]:
        """From sums that are laid out as for `values`."""
        align = _before_replicates if sums.ndim > self.origins[0][0].ndim + 2 else None
        return [self.of_group(group, own, align) for group, own in enumerate(sums)]

    def combine(
        self, groups: Sequence[Moments], wholes: Sequence[Moments] | None = None
    ) -> tuple[Array, Array | None]:
        """The statistic, and a mask of the values that cancellation may have spoilt, if any."""
        values = self.statistic.combine(groups)
        if not self.statistic.products:
            return values, None
        cancelled = np.zeros(values.shape, bool)
        with np.errstate(all="ignore"):
            for index, group in enumerate(groups):
                cancelled |= group.cancelled(wholes[index] if wholes else None)
        return values, cancelled if cancelled.any() else None

    def _compiled(self) -> tuple[Program, Array]:
        layout = len(self.origins), len(self.origins[0]), self.sizes is None
        program = program_for(self.statistic, self.statistic.formula, *layout)
        given: list[Any] = []
        for group, origins in enumerate(self.origins):
            given += origins if self.sizes is None else (*origins, self.sizes[group])
        return program, program.constants(given, given[0].shape)

    def values(self, sums: Array) -> tuple[Array, Array | None]:
        """`combine` for whole tiles, laid out as (groups, terms, outcomes, [sets,] replicates)."""
        if self.statistic.users_own:
            return self.combine(self.moments(sums))
        program, constants = self._program = self._program or self._compiled()
        terms = sums.reshape(-1, *sums.shape[2:])
        values, cancelled = program.run(constants, terms, range(len(terms)))
        return values[0], cancelled

    def _directly(
        self, pick: Pick, weights: list[Array], columns: Array, windows: list[Array]
    ) -> Array:
        two_pass, groups = self.statistic.two_pass, enumerate(zip(self.variables, weights))
        return self.statistic.combine(
            [two_pass([pick(g, v) for v in vs], w) for g, (vs, w) in groups]
        )


def _before_replicates(values: Any) -> Any:
    return np.asarray(values)[..., None]
