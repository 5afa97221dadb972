"""Scoring a traced function by its sums and windows."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets, on_each_set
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
from quincunx.resampling.permutation.assembly import dealing, ordering, pairings, require_varied
from quincunx.resampling.permutation.decimals import Decimals, differences
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.resampling.traced_summing import TracedSummands
from quincunx.runner import Task
from quincunx.statistics.tracing.formula import Variable
from quincunx.statistics.tracing.lowering import Known, Total
from quincunx.statistics.tracing.statistic import Traced

MOVED, FIXED = 1, 2  # the sides of a re-pairing, as bits
_FAR = 1e3  # spreads from zero, beyond which the data's own rounding would blur ties


def are_far_decimals(pool: Design, offset: Array) -> Array:
    """For each data set, whether its variables are decimals whose ``offset`` is large."""
    found = offset > _FAR
    for values in pool.pool if found.any() else ():
        found &= Decimals(values, pool.row_sets).is_whole.reshape(-1, found.size).all(axis=0)
    return found


def _less_in_decimals(sets: Offsets, values: Array, origin: Array) -> Array:
    """Along their last axis the values have the rows of all the ``sets``, or of just one."""
    own = sets if values.shape[-1] == sets.edges[-1] else None
    return differences(values, np.broadcast_to(origin, values.shape), own)


class BuildingScorer(Scorer):
    """For designs in which each resample has to be built."""

    def prepare(self) -> None:
        self.tails = self._tails_by_trial(self._built(Unmoved(self.design), 0, 1)[:, 0])


class _SumsScorer(Scorer):
    """Scores a table of what varies with the arrangement: (rows, columns, replicates).

    Ties are judged by a tolerance, as for any function. But decimal data that lie far from zero are
    taken from their origins exactly, so that it need not grow with their offset. In a batch all
    the data sets are such, or none.

    Attributes
    ----------
    variables : each step's values.
    places : the row of the table for each thing that varies.
    """

    statistic: Traced
    places: dict[Known, int]

    def __init__(
        self, statistic: Traced, design: Design, tail: str, pool: Design, sizes: list[Any] | None
    ) -> None:
        """The variables of ``pool`` are the formula's `steps_taken`."""
        formula, self.offset = statistic.formula, pool.offset()
        if self.offset[0] > _FAR and are_far_decimals(pool, self.offset)[0]:
            sets = pool.row_sets
            formula = replace(formula, subtract=functools.partial(_less_in_decimals, sets))
            statistic = replace(statistic, formula=formula)
            deviations = [v - sets.to_rows(formula.origin_for(v, sets)) for v in pool.pool]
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


def sides_of(statistic: Traced) -> list[int]:
    """Those that each step takes from. Under ``shuffle`` the rows are dealt among its values."""
    uses, bits = [step.uses for step in statistic.formula.steps], statistic.shuffled
    return [MOVED * bool(u & ~bits) | FIXED * bool(u & bits) for u in uses] if bits else uses


def relative_pairing(statistic: Traced, panel: Panel) -> Design:
    """That in which one side is shuffled. Its variable is the number of each row."""
    if statistic.shuffled:
        return dealing(panel)
    return ordering(Panel((np.arange(panel.size),), panel.strata, offsets=panel.offsets))


def pool_of_pairs(
    relative: Design, steps: list[int], variable: Callable[[Variable], Array]
) -> Design:
    variables = tuple(variable(Variable(0, step))[:, relative.pool[0]] for step in steps)
    return replace(relative, pool=variables, ordered=False)


class DotScorer(_SumsScorer):
    """Re-pairing moves only the sums that have factors from both sides: the first, and the rest.

    A function has an arrangement for each order of each sample, and they are enumerated so. At
    random only the first is shuffled, since the formula does not see the order of the pairs.
    """

    def __init__(
        self,
        statistic: Traced,
        panel: Panel,
        variable: Callable[[Variable], Array],
        tail: str,
    ) -> None:
        formula, numbers = statistic.formula, np.arange(panel.size)
        self.relative, self.sides = relative_pairing(statistic, panel), sides_of(statistic)
        if statistic.shuffled:
            design = require_varied(self.relative)
        else:
            design = pairings(replace(panel, samples=(numbers,) * len(panel.samples)), False)
        pool = pool_of_pairs(self.relative, formula.steps_taken, variable)
        super().__init__(statistic, design, tail, pool, [panel.set_totals])
        summands, self.places, factors = self.summands, {}, list[tuple[Array, Array]]()
        if formula.windows:
            variables = list(self.variables.values())
            windows = on_each_set(self._windows, variables, [panel.sets] * len(variables))
            summands.fixed.update(zip(summands.windows, windows))
        for total in summands.summed:
            moved, fixed = (self._side_of(total, side) for side in (MOVED, FIXED))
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

    def _rows_of(self, columns: Array) -> Any:
        return self.relative.by_column(self.relative.row_sets.sizes, columns.size)

    def _windows(self, variables: Sequence[Array]) -> Array:
        """Each window about its origin. Re-pairing moves none."""
        values = dict(zip(self.variables, variables))
        found = self.statistic.formula.windows_of(lambda source: values[source.step])
        return np.array([rest[..., 0] for _, rest in found.values()])

    def _side_of(self, total: Total, side: int) -> Array | None:
        formula, features = self.statistic.formula, self.summands.features
        own = [i for i in total.product if self.sides[formula.variables[i].step] == side]
        step = formula.subsets[total.subset].mask
        is_masked = step is not None and self.sides[step] == side
        mask = features.mask(total.subset) if is_masked else None
        return features.product(own, mask, 0) if own or is_masked else None

    def shuffles(self, key: Array) -> Arrangements:
        return LaneShuffles.if_few(self.relative, key)

    def task(self, arrangements: Arrangements) -> Task:
        footprint = 24 * len(self.fixed) * self.design.n_sets + 16 * self.tails.observed.size
        return arrangements.dotting(self._dotted, self.fixed.size + self.moved.size, footprint)

    def _orders(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        """Those of the first side against the other."""
        orders, units = arrangements.orders(start, stop), self.relative.unit_sets
        if orders.shape[1] > self.rows:
            first = np.arange(self.rows) + units.to_rows(units.starts)
            second = orders[:, first + units.to_rows(units.sizes)]
            both, orders = orders, np.empty(second.shape, np.uint32)
            places = second + units.to_rows(units.starts - units.sizes)
            np.put_along_axis(orders, places, both[:, first], axis=1)
        return orders

    def _dotted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        summands, count, edges = self.summands, stop - start, self.relative.unit_sets.edges
        if arrangements.design is self.relative:
            dots = arrangements.dots(self.moved, self.fixed, start, stop)
        else:
            orders = self._orders(arrangements, start, stop)
            dots = dots_under(orders, edges, self.moved, self.fixed)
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
            moves = self.sides[source.step] == MOVED
            return values[orders] if moves else np.broadcast_to(values, orders.shape)

        return formula.stacked(formula.directly(variable), orders.shape[:1])
