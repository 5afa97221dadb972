"""Scoring a traced function by its sums and windows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel
from quincunx.kernels.permutation.designs import PAIRS
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import (
    Arrangements,
    CoinFlips,
    LaneShuffles,
    Unmoved,
    dots_under,
)
from quincunx.resampling.permutation.assembly import pairings
from quincunx.resampling.permutation.decimals import Decimals, differences
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.resampling.traced_summing import TracedSummands
from quincunx.runner import Task
from quincunx.statistics.tracing.formula import Variable
from quincunx.statistics.tracing.lowering import Known, Total, Window
from quincunx.statistics.tracing.statistic import Traced

FAR = 1e3  # spreads from zero, beyond which the data's own rounding would blur ties


def _less_in_decimals(values: Array, origin: Array) -> Array:
    return differences(values, np.broadcast_to(origin, values.shape))


class BuildingScorer(Scorer):
    """For designs in which each resample has to be built."""

    def prepare(self) -> None:
        self.tails = self._tails_by_trial(self._built(Unmoved(self.design), 0, 1)[:, 0])


class _SumsScorer(Scorer):
    """Scores a table of what varies with the arrangement: (rows, columns, replicates).

    Ties are judged by a tolerance, as for any function. But decimal data that lie far from zero are
    taken from their origins exactly, so that it need not grow with their offset. Only a lone data
    set may have such data.

    Attributes
    ----------
    variables : each step's values.
    places : the row of the table for each thing that varies.
    """

    statistic: Traced
    takes_batches = True
    places: dict[Known, int]

    def __init__(
        self, statistic: Traced, design: Design, tail: str, pool: Design, sizes: list[Any] | None
    ) -> None:
        """The variables of ``pool`` are the formula's `steps_taken`."""
        formula, self.offset = statistic.formula, pool.offset()
        if self.offset[0] > FAR and all(Decimals(values).is_whole.all() for values in pool.pool):
            formula = replace(formula, subtract=_less_in_decimals)
            statistic = replace(statistic, formula=formula)
            deviations = [values - formula.origin_for(values) for values in pool.pool]
            self.offset = pool.with_variables(deviations).offset()
        self.statistic, self.design, self.tail, self.units = statistic, design, tail, 1.0
        self.size, self.rows = len(pool.pool) * pool.pool[0].size, pool.pool[0].shape[-1]
        # The first step is otherwise asked only for its shape.
        self.variables = {0: pool.pool[0]} | dict(zip(formula.steps_taken, pool.pool))
        offsets = [pool.offsets and pool.row_sets] * len(formula.groups)
        self.summands = TracedSummands(statistic, self._variable, sizes, True, offsets)

    def _variable(self, variable: Variable) -> Array:
        return self.variables[variable.step]

    def _set_tolerance(self, score: Callable[[Arrangements], Array]) -> None:
        """``score`` gives the scores of the first few arrangements."""
        shuffles = self._pilot_shuffles()
        observed, pilot = score(Unmoved(shuffles.design))[:, 0].copy(), score(shuffles)
        rows, offset = self._rows_of(observed), self.design.by_column(self.offset, observed.size)
        tolerance = tolerance_for_function(observed, pilot[:, :PILOT], rows, offset)
        self._set_tails(observed, np.zeros(observed.size), tolerance)
        self.on_data = observed


class PoolScorer(_SumsScorer):
    """Every group adds up the same features of the pool, whose variables are `steps_taken`."""

    def __init__(self, statistic: Traced, design: Design, tail: str) -> None:
        super().__init__(statistic, design, tail, design, design.group_rows)
        summands, self.groups = self.summands, len(design.places)
        kinds = {total: summands.features.kind_of(total) for total in summands.summed}
        examples = dict(zip(kinds.values(), kinds))
        self.features = np.empty((len(examples), summands.outcomes, design.count))
        for feature, total in zip(self.features, examples.values()):
            feature[...] = design.per_unit(summands.features.of(total))
        order = {kind: row for row, kind in enumerate(examples)}
        self.places = {t: summands.group_of(t) * len(order) + order[k] for t, k in kinds.items()}
        self.places |= {
            name: self.groups * len(order) + i for i, name in enumerate(summands.windows)
        }
        units = design.per_row(np.arange(design.count))
        self.sorted = [
            summands.sorted(windows, units, design.unit_sets.edges)
            for windows in statistic.formula.windows
        ]
        self._set_tolerance(lambda arrangements: self._summed(arrangements, 0, 1))

    @property
    def _is_in_pairs(self) -> bool:
        return bool(self.design.shared_traits & PAIRS)

    def shuffles(self, key: Array) -> Arrangements:
        return CoinFlips(self.design, key) if self._is_in_pairs else super().shuffles(key)

    def task(self, arrangements: Arrangements) -> Task:
        count = self.groups * len(self.features) * self.summands.outcomes
        windows = len(self.summands.windows) * self.summands.outcomes
        sets = self.design.n_sets
        cost = arrangements.cost(count) + 2 * count * sets + 0.1 * self.rows * windows
        masks = 5 if self._is_in_pairs else bool(windows) * self.groups
        footprint = sets * (24 * count + 48 * windows) + masks * self.design.count / 8
        return self._tiled(
            self._summed, arrangements, cost, footprint + 16 * self.tails.observed.size
        )

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        summands, windows = self.summands, []
        table = np.empty((0, summands.columns, n_tiles * TILE))
        if self.features.size:
            features = self.features.reshape(-1, self.design.count)
            sums = arrangements.sums(features, self.groups, first_tile, n_tiles)
            table = sums.reshape(-1, *table.shape[1:])
        if self.sorted:
            totals = {total: table[self.places[total]] for total in summands.summed}
            masks = list(arrangements.masks(first_tile, n_tiles))
            windows = summands.windows_under(self.sorted, masks, totals)
            table = np.concatenate([table, windows])
        values, cancelled = summands.of_tiles(table, self.places)
        weights_of = self._weights_under(arrangements, first_tile)
        summands.recompute_cancelled(values, cancelled, weights_of, windows)
        return values.reshape(-1, n_tiles * TILE)


def relative_pairing(panel: Panel) -> Design:
    """That in which one side is shuffled. Its variable is the number of each row."""
    return pairings(Panel((np.arange(panel.size),), panel.strata, offsets=panel.offsets), False)


def pool_of_pairs(
    relative: Design, steps: list[int], variable: Callable[[Variable], Array]
) -> Design:
    variables = tuple(variable(Variable(0, step))[:, relative.pool[0]] for step in steps)
    return replace(relative, pool=variables, ordered=False)


class DotScorer(_SumsScorer):
    """Re-pairing moves only the sums that have factors from both sides: the first, and the rest.

    A function has an arrangement for each order of each sample, and they are enumerated so. At
    random only the first is shuffled, since the formula does not see the order of the pairs.
    A batch is always shuffled at random.
    """

    def __init__(
        self,
        statistic: Traced,
        panel: Panel,
        variable: Callable[[Variable], Array],
        tail: str,
    ) -> None:
        formula, numbers = statistic.formula, np.arange(panel.size)
        self.relative = design = relative_pairing(panel)
        if panel.offsets is None:
            design = pairings(Panel((numbers,) * len(panel.samples), panel.strata), keep_last=False)
        pool = pool_of_pairs(self.relative, formula.steps_taken, variable)
        super().__init__(statistic, design, tail, pool, [panel.set_totals])
        self.takes_batches = not formula.windows
        summands, self.places, factors = self.summands, {}, list[tuple[Array, Array]]()
        for index, (_, rest) in summands.formula.windows_of(summands.variable).items():
            summands.fixed[Window(index)] = rest
        for total in summands.summed:
            moved, fixed = (self._side_of(total, side) for side in (1, 2))
            if moved is None or fixed is None:
                summands.fixed[total] = panel.sets.sum(summands.features.of(total))
            else:
                self.places[total] = len(factors)
                factors.append((moved, fixed))
        sides: Array = np.array(factors).reshape(len(factors), 2, summands.outcomes, panel.size)
        self.moved, self.fixed = (sides[:, side].reshape(-1, panel.size).copy() for side in (0, 1))
        if len(self.moved) > 1 and (self.moved == self.moved[0]).all():
            self.moved = self.moved[:1]  # one variable against many is shuffled once
        self._set_tolerance(lambda arrangements: self._dotted(arrangements, 0, PILOT))

    def _side_of(self, total: Total, side: int) -> Array | None:
        formula, features = self.statistic.formula, self.summands.features
        own = [i for i in total.product if formula.steps[formula.variables[i].step].uses == side]
        step = formula.subsets[total.subset].mask
        is_masked = step is not None and formula.steps[step].uses == side
        mask = features.mask(total.subset) if is_masked else None
        return features.product(own, mask, 0) if own or is_masked else None

    def shuffles(self, key: Array) -> Arrangements:
        return LaneShuffles.if_few(self.relative, key)

    def task(self, arrangements: Arrangements) -> Task:
        footprint = 24 * len(self.fixed) * self.design.n_sets + 16 * self.tails.observed.size
        return arrangements.dotting(self._dotted, self.fixed.size + self.moved.size, footprint)

    def _orders(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        """Those of the first side against the other."""
        orders, n = arrangements.orders(start, stop), self.rows
        if orders.shape[1] > n:
            both, orders = orders, np.empty((len(orders), n), np.uint32)
            np.put_along_axis(orders, both[:, n:] - n, both[:, :n], axis=1)
        return orders

    def _dotted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        summands, count, edges = self.summands, stop - start, self.relative.unit_sets.edges
        if arrangements.design is self.relative:
            dots = arrangements.dots(self.moved, self.fixed, start, stop)
        else:
            dots = dots_under(
                self._orders(arrangements, start, stop), edges, self.moved, self.fixed
            )
        table = dots.reshape(-1, summands.columns, count)
        varying = {name: table[row] for name, row in self.places.items()}
        values, cancelled = summands.values(varying, count)
        if cancelled is not None:
            orders = self._orders(arrangements, start, stop)
            for column in np.flatnonzero(cancelled.any(axis=1)).tolist():
                (outcome, own), spoilt = divmod(column, edges.size - 1), cancelled[column]
                rows = slice(edges[own], edges[own + 1])
                values[:, column, spoilt] = self._directly(outcome, rows, orders[spoilt, rows])
        return values.reshape(-1, count)

    def _directly(self, outcome: int, rows: slice, orders: Array) -> Array:
        formula = self.statistic.formula

        def variable(source: Variable) -> Array:
            values = self.variables[source.step][outcome, rows]
            moves = formula.steps[source.step].uses == 1
            return values[orders] if moves else np.broadcast_to(values, orders.shape)

        return formula.stacked(formula.directly(variable), orders.shape[:1])
