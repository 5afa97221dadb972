"""The bootstrap of a traced function: sums and windows under the same weights, and a formula."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.plans.base import by_replicate
from quincunx.resampling.bootstrap.plans.sums import JACKKNIFE_BLOCK, SumPlan
from quincunx.resampling.bootstrap.plans.windows import by_order_statistics, without_each
from quincunx.resampling.bootstrap.schemes import Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.traced_summing import TracedSummands, by_outcome
from quincunx.runner import Runner, Task
from quincunx.seeds import derive_key
from quincunx.statistics.base import are_binary
from quincunx.statistics.order import Quantile
from quincunx.statistics.sums import CANCELLED
from quincunx.statistics.tracing.lowering import Known, Total
from quincunx.statistics.tracing.statistic import Traced


class TracedPlan(SumPlan):
    """The formula's groups are the panels. Each slot's sums take the same number of rows."""

    statistic: Traced

    def __init__(self, statistic: Traced, samples: Samples, scheme: Scheme, key: Key) -> None:
        super().__init__(statistic, samples, scheme, key)
        self.placements, self.formula = self.units.placements, statistic.formula
        sizes = None if samples.clustered else [panel.size for panel in samples.panels]
        variable = statistic.variables_of(by_outcome(samples.arrays))
        self.summands = summands = TracedSummands(statistic, variable, sizes)
        slots: list[list[Total]] = [[] for _ in range(self.units.slots)]
        for total in summands.summed:
            slots[summands.group_of(total) % len(slots)].append(total)
        depth = max(map(len, slots))
        self.table = np.zeros((depth, summands.outcomes, self.units.count))
        self.rows: dict[Known, int] = {}
        for slot, totals in enumerate(slots):
            for row, total in enumerate(totals):
                self.rows[total] = slot * depth + row
                placement = self.placements[summands.group_of(total)]
                self._own(total)[...] = placement.per_unit(summands.features.of(total))
        self.rows |= {name: len(slots) * depth + i for i, name in enumerate(summands.windows)}
        self.features = self.table.reshape(-1, self.units.count)

    def _own(self, total: Total) -> Array:
        """A total's feature, on the units of its group."""
        placement = self.placements[self.summands.group_of(total)]
        units = slice(placement.first, placement.first + placement.count)
        return self.table[self.rows[total] % len(self.table), :, units]

    @functools.cached_property
    def sorted(self) -> list[SortedSample]:
        ordered = []
        for windows in self.formula.windows:
            units = self.placements[windows.subset.group].unit_of_rows()
            if self._needs_only_order_statistics:  # any row may then stand for any unit
                values = self.summands.features.deviation(windows.inputs[0])
                ordered.append(SortedSample(np.sort(values), units[None], (1,)))
            else:
                ordered.append(self.summands.sorted(windows, units))
        return ordered

    @property
    def has_delta_errors(self) -> bool:
        return super().has_delta_errors and self.formula.smooth

    def _shaped(self, values: Array) -> Array:
        return values.reshape(*self.statistic.own_shape, *self.samples.shape, -1)

    def _as_table(self, sums: Array) -> Array:
        return sums.reshape(-1, self.summands.outcomes, sums.shape[-1])

    @functools.cached_property
    def _needs_only_order_statistics(self) -> bool:
        """Whether it is a formula of one variable's quantiles in each sample, drawn plainly."""
        samples, windows = self.samples, self.formula.windows
        return (
            not (self.summands.summed or samples.shape or samples.stratified)
            and self.scheme == Scheme()
            and len({found.subset for found in windows}) == len(windows)
            and all(isinstance(found.statistic, Quantile) for found in windows)
        )

    def task(self) -> Task:
        if not self.formula.windows:
            return super().task()
        count = len(self.summands.windows)
        if self._needs_only_order_statistics:
            return Task(self._by_order_statistics, 60.0 * count, 8 * len(self.formula.nodes))
        cost = 0.06 * self.size * count + 0.02 * self.features.size
        return self.tile_task(self.by_tiles, cost, 48 * len(self.rows) * self.summands.outcomes)

    def _by_order_statistics(self, start: int, stop: int) -> Array:
        found: list[Array] = []
        for windows, sample in zip(self.formula.windows, self.sorted):
            key = derive_key(self.key, f"sample {windows.subset.group}")
            found.extend(by_order_statistics(windows.statistic, sample.values[0], key, start, stop))
        varying: dict[Known, Any] = dict(zip(self.summands.windows, found))
        return self._shaped(self.summands.values(varying, stop - start)[0])

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        table, summands, windows = self._as_table(sums), self.summands, []
        if self.formula.windows:
            tiles = [tiles_of(0, sums.shape[-1] // TILE)] * len(self.placements)
            totals = {total: table[self.rows[total]] for total in summands.summed}
            windows = summands.windows_under(self.sorted, tiles, totals)
            table = np.concatenate([table, windows])
        values, cancelled = summands.of_tiles(table, self.rows)
        summands.recompute_cancelled(
            values,
            cancelled,
            lambda *span: self._row_weights(by_replicate(tiles_of(*span))),
            windows,
        )
        return self._shaped(values)

    def _combined(self, sums: Array) -> Array:
        table = self._as_table(sums)
        varying = {name: table[row] for name, row in self.rows.items()}
        return self.summands.values(varying, sums.shape[-1])[0]

    def _row_weights(self, unit_weights: Array) -> list[Array]:
        return [unit_weights[:, placement.unit_of_rows()] for placement in self.placements]

    def correction(self, runner: Runner) -> Correction:
        """A ratio may have bounds that its formula does not show, and stretching could pass them.

        One of counts often lies at its bound, as a precision does, so it is widened as if opaque.
        """
        known = super().correction(runner)
        if not self.statistic.may_have_bounds(known.low, known.high):
            return known
        variables = map(self.summands.variable, self.formula.sources.values())
        if not isinstance(self.scheme, SeriesScheme) and all(
            are_binary([v]).all() for v in variables
        ):
            return replace(self.strata.by_counts(), low=known.low, high=known.high)
        return replace(known, by_quantiles=True)

    def jackknife(self, runner: Runner) -> Array:
        parts: list[Array] = []
        for first, count in dict.fromkeys((p.first, p.count) for p in self.placements):
            losing = [placement.first == first for placement in self.placements]
            parts += self._without_each(first, count, losing)
        return self._shaped(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1))

    def _without_each(self, first: int, count: int, losing: list[bool]) -> list[Array]:
        """Blocks of the jackknife of some units, which these groups lose rows by."""
        summands, same, moved = self.summands, dict[Known, Any](), {}
        for total in summands.summed:
            same[total] = np.add.reduce(own := self._own(total), axis=-1, keepdims=True)
            if losing[summands.group_of(total)]:
                moved[total] = own
        for name, size in summands.fixed.items():
            if isinstance(name, Total) and losing[summands.group_of(name)]:
                same[name] = size - 1
        windows = self._windows_without_each(count, losing)
        # Taking away nearly all of a sum leaves only its rounding. At most one unit can do that.
        limits = {
            total: abs(own).sum(axis=-1, keepdims=True) / (1 + CANCELLED)
            for total, own in moved.items()
        }
        parts, step = [], max(1, JACKKNIFE_BLOCK // max(1, len(self.features)))
        for low in range(0, count, step):
            units, size = slice(low, low + step), min(step, count - low)
            varying = same | {total: same[total] - own[:, units] for total, own in moved.items()}
            varying |= zip(summands.windows, (values[:, units] for values in windows))
            values, cancelled = summands.values(varying, size)
            flags = [abs(moved[total][:, units]) > limit for total, limit in limits.items()]
            if flags and np.count_nonzero(
                spoilt := np.any(flags, axis=0) | (cancelled is not None and cancelled)
            ):
                self._redo(values, spoilt, first + low, [values[:, units] for values in windows])
            parts.append(values)
        return parts

    def _redo(self, values: Array, spoilt: Array, first: int, windows: list[Array]) -> None:
        for unit in np.flatnonzero(spoilt.any(axis=0)).tolist():
            outcomes, weights = np.flatnonzero(spoilt[:, unit]), np.ones((1, self.units.count))
            weights[0, first + unit] = 0
            own = [window[outcomes, unit] for window in windows]
            values[:, outcomes, unit] = self.summands.directly(
                self._row_weights(weights), outcomes, own
            )

    def _windows_without_each(self, count: int, losing: list[bool]) -> list[Array]:
        found: list[Array] = []
        for (_, subset, statistic, inputs), sample in zip(self.formula.windows, self.sorted):
            placement = self.placements[subset.group]
            if not losing[subset.group]:
                means = statistic.of_sorted(sample.values)
            elif subset.mask is None:
                means = without_each(statistic, sample, placement)
            else:
                rows = np.bincount(sample.units[0] - placement.first, minlength=count)
                chosen = Placement(placement.first, count, None, np.append(0, rows.cumsum()))
                means = without_each(statistic, sample, chosen)
            shape = len(inputs), self.summands.outcomes
            found.extend(np.broadcast_to(means.reshape(*shape, -1), (*shape, count)))
        return found
