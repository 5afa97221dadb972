"""The bootstrap of a traced function: sums and windows under the same weights, and a formula."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key, count
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.plans.sums import SumPlan
from quincunx.resampling.bootstrap.plans.windows import by_order_statistics, without_each
from quincunx.resampling.bootstrap.schemes import Scheme, SeriesScheme
from quincunx.resampling.bootstrap.units import Placement
from quincunx.resampling.ordering import SortedSample
from quincunx.resampling.traced_summing import TracedSummands, by_outcome
from quincunx.runner import Runner, Task
from quincunx.runner.tiling import Tiled
from quincunx.statistics.base import are_binary
from quincunx.statistics.programs import Bound
from quincunx.statistics.sums import CANCELLED
from quincunx.statistics.tracing.lowering import Known, Total, Window
from quincunx.statistics.tracing.statistic import Traced


class TracedPlan(SumPlan):
    """The formula's groups are the panels. Each slot's sums take the same number of rows."""

    statistic: Traced
    summands: TracedSummands

    def __init__(self, statistic: Traced, samples: Samples, scheme: Scheme, key: Key) -> None:
        super().__init__(statistic, samples, scheme, key)
        self.panels, self.placements = samples.panels, self.units.placements
        self.formula, offsets = statistic.formula, [panel.offsets for panel in self.panels]
        sizes = None if samples.clustered else [panel.set_totals for panel in self.panels]
        variable = statistic.variables_of(by_outcome(samples.arrays))
        self.summands = summands = TracedSummands(statistic, variable, sizes, offsets=offsets)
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
        return self.table[self.rows[total] % len(self.table), :, placement.span]

    @functools.cached_property
    def sorted(self) -> list[SortedSample]:
        found = []
        for windows in self.formula.windows:
            at = self.placements[windows.subset.group]
            units = at.unit_of_rows(), at.first + at.sets.edges
            found.append(self.summands.sorted(windows, *units, self._needs_only_order_statistics))
        return found

    @functools.cached_property
    def _on_data(self) -> dict[Known, Array]:
        """The sums and windows that vary by replicate, as (outcomes, data sets)."""
        summands, found = self.summands, dict[Known, Array]()
        for total in summands.summed:
            found[total] = self.placements[summands.group_of(total)].sets.sum(self._own(total))
        for windows, sample in zip(self.formula.windows, self.sorted):
            means = sample.estimate(windows.statistic)
            means = means.reshape(len(windows.inputs), summands.outcomes, -1)
            found |= zip(map(Window, windows.inputs), means)
        return found

    def _find_estimate(self) -> Array:
        summands = self.summands
        known = {name: value.reshape(-1, 1) for name, value in self._on_data.items()}
        values, cancelled = summands.values(known, 1)
        values = values.reshape(len(values), summands.outcomes, -1)
        if cancelled is not None:
            windows = [self._on_data[name] for name in summands.windows]
            self._redo(values, cancelled.reshape(values.shape[1:]), windows=windows)
        return self._shaped(values)[..., 0]

    @property
    def has_delta_errors(self) -> bool:
        return super().has_delta_errors and self.formula.smooth

    def _shaped(self, values: Array) -> Array:
        return values.reshape(*self.statistic.own_shape, *self.shape, -1)

    def _as_table(self, sums: Array) -> Array:
        return sums.reshape(-1, self.summands.columns, sums.shape[-1] // self.units.sets.count)

    @functools.cached_property
    def _needs_only_order_statistics(self) -> bool:
        """Whether it is a formula of one variable's quantiles in each sample, drawn plainly."""
        samples, windows = self.samples, self.formula.windows
        return (
            not (self.summands.summed or samples.shape or samples.stratified)
            and type(self.scheme) is Scheme
            and len({found.subset for found in windows}) == len(windows)
            and all(found.statistic.of_single_ranks for found in windows)
        )

    def task(self) -> Task:
        if not self.formula.windows:
            return super().task()
        windows, columns = len(self.summands.windows), self.summands.columns
        if self._needs_only_order_statistics:
            footprint = 8 * len(self.formula.nodes) * columns
            return Task(Tiled(self._by_order_statistics), 20.0 * windows * columns, footprint, TILE)
        cost = 0.06 * self.size * windows + 0.02 * self.features.size
        return self.tile_task(self.by_tiles, cost, 48 * len(self.rows) * columns)

    def _by_order_statistics(self, first_tile: int, n_tiles: int) -> Array:
        found: list[Array] = []
        for windows, sample in zip(self.formula.windows, self.sorted):
            draws = self.key, windows.subset.group, first_tile, n_tiles
            quantiles = by_order_statistics(windows.statistic, sample, *draws)
            found.extend(quantiles.reshape(len(windows.inputs), self.summands.columns, -1))
        varying: dict[Known, Any] = dict(zip(self.summands.windows, found))
        return self._shaped(self.summands.values(varying, n_tiles * TILE)[0])

    def _from_sums(self, sums: Array, tiles_of: Callable[[int, int], Array]) -> Array:
        table, summands, windows = self._as_table(sums), self.summands, []
        if self.formula.windows:
            tiles = [tiles_of(0, table.shape[-1] // TILE)] * len(self.placements)
            totals = {total: table[self.rows[total]] for total in summands.summed}
            windows = summands.windows_under(self.sorted, tiles, totals)
            table = np.concatenate([table, windows])
        values, cancelled = summands.of_tiles(table, self.rows)
        summands.recompute_cancelled(values, cancelled, self._by_row(tiles_of), windows)
        return self._shaped(values)

    def _bound(self) -> Bound | None:
        is_plain = self.summands.lowered.is_interpreted and not self.statistic.own_shape
        return self.summands.bound_to(self.rows) if is_plain and self.rows else None

    def _combined(self, sums: Array) -> Array:
        table = self._as_table(sums)
        varying = {name: table[row] for name, row in self.rows.items()}
        return self.summands.values(varying, table.shape[-1])[0]

    def correction(self, runner: Runner) -> Correction:
        """A ratio may have bounds that its formula does not show, and stretching could pass them.

        One of counts often lies at its bound, as a precision does, so it is widened as if opaque.
        """
        known = super().correction(runner)
        if not count(is_ratio := self.statistic.may_have_bounds(known.low, known.high)):
            return known
        known.by_quantiles = known.by_quantiles | is_ratio
        sources = self.formula.sources.values()
        offsets = [self.panels[source.group].offsets for source in sources]
        binary = are_binary([*map(self.summands.variable, sources)], offsets)
        if binary is not False and not isinstance(self.scheme, SeriesScheme):
            of_counts, counts = is_ratio & binary.reshape(self.shape), self.strata.by_counts()
            known.df = np.where(of_counts, counts.df, known.df)
            known.standard_error = np.where(of_counts, 0.0, known.standard_error)
            known.inflation = np.where(of_counts, counts.inflation, known.inflation)
        return known

    def jackknife(self, runner: Runner) -> Array:
        parts: list[Array] = []
        for at in self.units.placements[: self.units.slots]:
            parts += self._without_each(at)
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        return values.reshape(*self.statistic.own_shape, *self.samples.shape, -1)

    def _without_each(self, at: Placement) -> list[Array]:
        """Blocks of the jackknife of some units."""
        summands, same, moved = self.summands, self.summands.fixed | self._on_data, {}
        losing = [placement.first == at.first for placement in self.placements]
        for name, value in same.items():
            if isinstance(name, Total) and losing[summands.group_of(name)]:
                if name in summands.fixed:
                    same[name] = value - 1
                else:
                    moved[name] = self._own(name)
        windows = self._windows_without_each(losing)
        # Taking away nearly all of a sum leaves only its rounding. At most one unit can do that.
        limits = {total: at.sets.sum(abs(own)) / (1 + CANCELLED) for total, own in moved.items()}
        # Even blocks leave no unit by itself, which would take other arithmetic.
        parts, blocks = [], -(-at.count // self._block)
        for low, high in itertools.pairwise(at.count * b // blocks for b in range(blocks + 1)):
            align = functools.partial(at.sets.to_rows, low=low, high=high)
            known = {name: align(value) for name, value in same.items()}
            known |= {total: known[total] - own[:, low:high] for total, own in moved.items()}
            known |= {name: values[:, low:high] for name, values in windows.items()}
            given = [known[name] for name in summands.lowered.known]
            values, cancelled = summands.lowered.values(given, summands.outcomes, high - low)
            spoilt = cancelled
            for total, most in limits.items():
                if count(is_most := abs(moved[total][:, low:high]) > align(most)):
                    spoilt = is_most if spoilt is None else spoilt | is_most
            if spoilt is not None:
                first = at.sets.count + at.first + low
                self._redo(values, spoilt, first, [known[name] for name in summands.windows])
            parts.append(values)
        return parts

    def _windows_without_each(self, losing: list[bool]) -> dict[Known, Array]:
        """Those of the groups that lose rows, as (outcomes, units)."""
        found: dict[Known, Array] = {}
        for (_, subset, statistic, inputs), sample in zip(self.formula.windows, self.sorted):
            if losing[subset.group]:
                at = self.placements[subset.group]
                if subset.mask is not None:
                    rows = np.bincount(sample.units[0] - at.first, minlength=at.count)
                    at = replace(at, order=None, bounds=np.append(0, rows.cumsum()))
                means = without_each(statistic, sample, at).reshape(len(inputs), -1, at.count)
                found |= zip(map(Window, inputs), means)
        return found
