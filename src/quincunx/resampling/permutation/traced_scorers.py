"""Scoring a traced function by its sums and windows."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.samples import Panel
from quincunx.kernels.statistics.row_sums import permuted_dots
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import Arrangements, Shuffles, members
from quincunx.resampling.permutation.decimals import Decimals
from quincunx.resampling.permutation.design import Design, pairings
from quincunx.resampling.permutation.scorers import PILOT_KEY, Scorer
from quincunx.resampling.permutation.ties import ExactSums, TieResolver
from quincunx.resampling.permutation.traced_ties import WholeSums
from quincunx.resampling.tolerance import PILOT, tolerance_for_function
from quincunx.resampling.traced_summing import TracedSummands
from quincunx.results.tails import Tails
from quincunx.runner import Task, spread
from quincunx.statistics.tracing.formula import Variable
from quincunx.statistics.tracing.lowering import Known, Total, Window
from quincunx.statistics.tracing.statistic import Traced


class _TableScorer(Scorer):
    """Scores tables of what varies with the arrangement: (rows, outcomes, replicates).

    Attributes
    ----------
    variables : each step's values. Decimals are the floats nearest to them.
    places : the row of the table for each thing that varies.
    """

    statistic: Traced
    places: dict[Known, int]

    def __init__(
        self,
        statistic: Traced,
        design: Design,
        tail: str,
        variables: Mapping[int, Array],
        sizes: Sequence[int] | None,
    ) -> None:
        self.statistic, self.design, self.tail, self.units = statistic, design, tail, 1.0
        self.decimals = {step: Decimals(values) for step, values in variables.items()}
        self.variables = {
            step: found.scaled / found.scale[:, None] if found.is_whole.any() else variables[step]
            for step, found in self.decimals.items()
        }
        some = next(iter(variables.values()))
        self.size, self.rows = len(variables) * some.size, some.shape[-1]
        self.variables.setdefault(0, some)  # which is asked only for its shape
        self.summands = TracedSummands(statistic, self._variable, sizes, pooled=True)

    def _variable(self, variable: Variable) -> Array:
        return self.variables[variable.step]

    def _set_ties(self, observed: Array, table: Array, pilot: Array, offset: float) -> None:
        """``observed`` is the statistic on the data, and ``table`` theirs."""
        observed = observed.ravel().copy()
        band = tolerance_for_function(observed, pilot[:, :PILOT], self.rows, offset)
        self.tails = Tails(self.tail, observed, np.zeros(band.size), band, np.ones(band.size))
        self.whole = WholeSums(self.summands, self.decimals, self.places, table)
        if self.whole.is_exact.any():
            self._set_tails(observed, self.tails.centre, np.zeros(band.size))
            self._set_resolver(band, band, self.whole.score)

    def _set_resolver(
        self, band: Array, rounding_error: Array, score: Any, centre: Any = None
    ) -> None:
        is_exact = np.resize(self.whole.is_exact, band.size)
        arguments = band, rounding_error, is_exact, self.whole, score, centre
        self.resolver = TieResolver(self.tails, *arguments)

    def _settled(self, values: Array, table: Array) -> Array:
        scores, outcomes = values.reshape(-1, values.shape[-1]), self.summands.outcomes
        if self.resolver is None:
            return scores
        restored = functools.cache(lambda: self.whole.restored(table))

        def exact_sums() -> ExactSums:
            return ExactSums(restored(), self.whole.observed)

        return self._ties_resolved(
            scores, lambda r, j: [restored()[:, j % outcomes, r]], exact_sums
        )


class PoolScorer(_TableScorer):
    """Every group adds up the same features of the pool, whose variables are `steps_taken`."""

    def __init__(self, statistic: Traced, design: Design, tail: str, observed: Array) -> None:
        formula = statistic.formula
        variables = dict(zip(formula.steps_taken, design.pool))
        super().__init__(statistic, design, tail, variables, design.group_rows)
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
        self.sorted = [summands.sorted(windows, units) for windows in formula.windows]
        pilot, _ = self._scores(self.shuffles(PILOT_KEY), 0, 1)
        offset = design.offset()
        self._set_ties(observed, self._observed_table(), pilot.reshape(-1, TILE), offset)

    def _observed_table(self) -> Array:
        design, formula = self.design, self.statistic.formula
        rows = [self.features[..., units].sum(axis=-1, keepdims=True) for units in design.places]
        for windows, sample in zip(formula.windows, self.sorted):
            is_own = design.groups[sample.units] == windows.subset.group
            values = sample.values[is_own].reshape(len(is_own), -1)
            rows.append(np.reshape(windows.statistic.of_sorted(values), (-1, len(values), 1)))
        return np.concatenate(rows)

    def task(self, arrangements: Arrangements) -> Task:
        count = self.groups * len(self.features) * self.summands.outcomes
        windows = len(self.summands.windows) * self.summands.outcomes
        cost = arrangements.cost(count) + 2 * count + 0.1 * self.rows * windows
        footprint = 24 * count + 48 * windows + bool(windows) * self.groups * self.design.count / 8
        return self._tiled(
            self._summed, arrangements, cost, footprint + 16 * self.tails.observed.size
        )

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        return self._settled(*self._scores(arrangements, first_tile, n_tiles))

    def _scores(
        self, arrangements: Arrangements, first_tile: int, n_tiles: int
    ) -> tuple[Array, Array]:
        summands, windows = self.summands, []
        table = np.empty((0, summands.outcomes, n_tiles * TILE))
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

        def weights_of(tile: int, count: int) -> list[Array]:
            masks = arrangements.masks(first_tile + tile, count)[: self.groups]
            return list(self.design.per_row(members(masks)))

        summands.recompute_cancelled(values, cancelled, weights_of, windows)
        return values, table


class DotScorer(_TableScorer):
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
        observed: Array,
    ) -> None:
        formula, numbers = statistic.formula, np.arange(panel.size)
        self.relative = pairings(Panel((numbers,), panel.strata), keep_last=False)
        design = pairings(Panel((numbers,) * len(panel.samples), panel.strata), keep_last=False)
        order = self.relative.pool[0]
        variables = {step: variable(Variable(0, step))[:, order] for step in formula.steps_taken}
        super().__init__(statistic, design, tail, variables, [panel.size])
        summands, self.places, factors = self.summands, {}, list[tuple[Array, Array]]()
        for index, (_, rest) in formula.windows_of(summands.variable).items():
            summands.fixed[Window(index)] = rest
        for total in summands.summed:
            moved, fixed = (self._side_of(total, side) for side in (1, 2))
            if moved is None or fixed is None:
                summands.fixed[total] = summands.features.of(total).sum(axis=-1, keepdims=True)
            else:
                self.places[total] = len(factors)
                factors.append((moved, fixed))
        sides: Array = np.array(factors).reshape(len(factors), 2, summands.outcomes, panel.size)
        self.moved, self.fixed = (sides[:, side].reshape(-1, panel.size).copy() for side in (0, 1))
        if len(self.moved) > 1 and (self.moved == self.moved[0]).all():
            self.moved = self.moved[:1]  # one variable against many is shuffled once
        table = (sides[:, 0] * sides[:, 1]).sum(axis=-1, keepdims=True)
        pilot, _ = self._scores(self.shuffles(PILOT_KEY), 0, PILOT)
        offset = self.relative.with_variables([np.concatenate(list(variables.values()))]).offset()
        self._set_ties(observed, table, pilot.reshape(-1, PILOT), offset)

    def _side_of(self, total: Total, side: int) -> Array | None:
        formula, features = self.statistic.formula, self.summands.features
        own = [i for i in total.product if formula.steps[formula.variables[i].step].uses == side]
        step = formula.subsets[total.subset].mask
        is_masked = step is not None and formula.steps[step].uses == side
        mask = features.mask(total.subset) if is_masked else None
        return features.product(own, mask, 0) if own or is_masked else None

    def shuffles(self, key: Array) -> Arrangements:
        return Shuffles(self.relative, key)

    def task(self, arrangements: Arrangements) -> Task:
        cost = 40 + arrangements.design.count + 0.2 * self.fixed.size + 0.5 * self.moved.size
        footprint = 12 * self.rows + 24 * len(self.fixed) + 16 * self.tails.observed.size
        return Task(functools.partial(self._dotted, arrangements), cost, footprint)

    def _dotted(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        return self._settled(*self._scores(arrangements, start, stop))

    def _scores(self, arrangements: Arrangements, start: int, stop: int) -> tuple[Array, Array]:
        orders, n, summands = arrangements.orders(start, stop), self.rows, self.summands
        if orders.shape[1] > n:
            both, orders = orders, np.empty((len(orders), n), np.uint32)
            np.put_along_axis(orders, both[:, n:] - n, both[:, :n], axis=1)
        dots = np.empty((len(self.fixed), len(orders)))
        cost = 5 + 0.2 * self.fixed.size + 0.5 * self.moved.size
        spread(permuted_dots, len(orders), orders, self.moved, self.fixed, dots, cost=cost)
        table = dots.reshape(-1, summands.outcomes, len(orders))
        varying = {name: table[row] for name, row in self.places.items()}
        values, cancelled = summands.by_numpy(varying, len(orders))
        if cancelled is not None:
            for outcome in np.flatnonzero(cancelled.any(axis=1)).tolist():
                spoilt = cancelled[outcome]
                values[:, outcome, spoilt] = self._directly(outcome, orders[spoilt])
        return values, table

    def _directly(self, outcome: int, orders: Array) -> Array:
        formula = self.statistic.formula

        def variable(source: Variable) -> Array:
            values = self.variables[source.step][outcome]
            moves = formula.steps[source.step].uses == 1
            return values[orders] if moves else np.broadcast_to(values, orders.shape)

        return formula.stacked(formula.directly(variable), orders.shape[:1])
