"""From features to sums to the statistic, for the bootstrap and permutation tests alike."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets, by_sizes
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.statistics.programs import Bound, program_for, table_program_for
from quincunx.statistics.smooth import Smooth, origins_of
from quincunx.statistics.sums import Moments, moments_in

_WEIGHTS_AT_ONCE = 2**22
_FEW_SUMS = 2**15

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
                weights = weights_of(low // TILE, -(-flags.shape[1] // TILE))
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
    origins : for each group, (variables, *outcomes, data sets).
    rows_of_table : those of each group for `of_table`.
    """

    origins: list[Array]
    _bound: Bound | None = None

    def __init__(
        self,
        statistic: Smooth,
        variables: Sequence[Sequence[Array]],
        sizes: Sequence[Any] | None,
        repeats: int,
        sets: Sequence[Offsets],
    ) -> None:
        self.statistic, self.variables, self.sizes = statistic, [*variables] * repeats, sizes
        self.sets, self.origins, self._features = [*sets] * repeats, [], []
        products = statistic.products
        for group, own in zip(variables, sets):
            count = len(group)
            terms = np.empty((count + len(products) + (sizes is None), *group[0].shape))
            stacked, centred = np.array(group) if count > 1 else group[0][None], terms[:count]
            self.origins.append(
                origins_of(stacked, own, only_if_far=not products, deviations=centred)
            )
            for at, (first, *others) in enumerate(products, count):
                product = terms[first]
                for other in others:
                    product = np.multiply(product, terms[other], terms[at])
            if sizes is None:
                terms[-1] = 1.0
            self._features.append(terms)
        self.origins *= repeats
        self.rows_of_table = count + 1 + len(terms) * (2 if products else 1)

    def take_features(self) -> list[Array]:
        """(terms, outcomes, rows) for each group that was given. They are not kept."""
        features, self._features = self._features, []
        return features

    def moments(self, sums: Array) -> list[Moments]:
        """From sums that are laid out as for `values`."""
        found, has_sets = [], sums.ndim > self.origins[0].ndim + 1
        for group, origins in enumerate(self.origins):
            n = sums[group, -1] if self.sizes is None else np.asarray(self.sizes[group], float)
            if self.sizes is not None and origins[0].size == 1:  # numbers broadcast quickest
                origins, n = origins.ravel(), n.flat[0]
            elif has_sets:
                origins, n = origins[..., None], n if self.sizes is None else n[..., None]
            found.append(Moments(n, origins, sums[group], self.statistic.products))
        return found

    def _is_for_numpy(self, sums: Array) -> bool:
        """Means are as quick there, to the same bits, and a first call need compile no program."""
        statistic = self.statistic
        return statistic.users_own or (not statistic.products and sums.size <= _FEW_SUMS)

    def of_table(self, table: Array, shape: tuple[int, ...]) -> tuple[Array, Array | None]:
        """`values` where all that is known varies, as (groups, rows, outcomes, places).

        The rows are those of `moments_in`, and ``shape`` is that of the outcomes.
        """
        statistic, layout = self.statistic, (*table.shape[:2], len(self.origins[0]))
        if self._is_for_numpy(table):
            groups = table.reshape(*layout[:2], *shape, -1)
            moments = [moments_in(groups[g], layout[2], ()) for g in range(layout[0])]
            return statistic.combine(moments), None
        program = table_program_for(statistic, statistic.formula, *layout)
        columns = layout[0] * layout[1]
        constants = np.empty((table.shape[2], 0))
        values, cancelled = program.run(
            constants, table.reshape(columns, *shape, -1), range(columns)
        )
        return values[0], cancelled

    def bound(self) -> Bound:
        """The program of a named statistic."""
        self._bound = self._bound or self._compiled()
        return self._bound

    def _compiled(self) -> Bound:
        layout = len(self.origins), len(self.origins[0]), self.sizes is None
        program = program_for(self.statistic, self.statistic.formula, *layout)
        given: list[Any] = []
        for group, origins in enumerate(self.origins):
            given += map(origins.__getitem__, range(layout[1]))
            given += () if self.sizes is None else (self.sizes[group],)
        terms = layout[0] * (layout[1] + len(self.statistic.products) + layout[2])
        return Bound(program, program.constants(given, given[0].shape), range(terms))

    def values(self, sums: Array) -> tuple[Array, Array | None]:
        """The statistic, and a mask of the values that cancellation may have spoilt, if any.

        ``sums`` are whole tiles, as (groups, terms, outcomes, [sets,] replicates).
        """
        if self._is_for_numpy(sums):
            return self.statistic.combine(self.moments(sums)), None
        program, constants, places = self.bound()
        values, cancelled = program.run(constants, sums.reshape(-1, *sums.shape[2:]), places)
        return values[0], cancelled

    def _directly(
        self, pick: Pick, weights: list[Array], columns: Array, windows: list[Array]
    ) -> Array:
        two_pass, groups = self.statistic.two_pass, enumerate(zip(self.variables, weights))
        return self.statistic.combine(
            [two_pass([pick(g, v) for v in vs], w) for g, (vs, w) in groups]
        )
