"""Quantiles and trimmed means of weighted resamples, from data that are sorted once."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.kernels.statistics.weighted_sums import PART, TILE, tile_sums
from quincunx.kernels.statistics.windows import window_means
from quincunx.runner import spread
from quincunx.statistics.order import Windowed

_ROWS_PER_UNIT = 2  # with more, adding up the units is quicker than walking up the rows
_LONG_WALK = 512  # rows; likewise, since a walk reads its weights in no order and units are in turn


@dataclass
class SortedSample:
    """(outcomes, rows) in rising order within each data set, and the unit of each value.

    Attributes
    ----------
    shape : that of the outcomes, and in a batch the number of data sets.
    unit_edges : where each data set's units start and end, unless one has them all.
    """

    values: Array
    units: Array
    shape: tuple[int, ...]
    sets: Offsets
    unit_edges: Array | None = None
    _starts: dict[Windowed, tuple[Array, ...]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        sample: Array,
        unit_of_rows: Array,
        offsets: Offsets | None = None,
        unit_edges: Array | None = None,
        interchangeable: bool = False,
    ) -> "SortedSample":
        """If rows are ``interchangeable``, any may stand for any unit, and sorting is quicker."""
        rows = sample.reshape(-1, sample.shape[-1])
        sets = offsets or Offsets.of_one(sample.shape[-1])
        shape = sample.shape[:-1] if offsets is None else (*sample.shape[:-1], sets.count)
        units = unit_of_rows[None] if interchangeable else unit_of_rows[sets.argsort(rows)]
        # Sorting again is quicker than fetching the values in order.
        return cls(sets.within(np.sort, rows), units, shape, sets, unit_edges)

    def estimate(self, statistic: Windowed) -> Array:
        found = self.sets.each(statistic.of_sorted, self.values)
        return found.reshape((*found.shape[:-2], *self.shape))

    def _start_near(self, statistic: Windowed, count: int) -> tuple[Array, ...]:
        """The row from which to walk for each data set and window, and what gives the weight below.

        A resample's window lies near the data's own.
        """
        sets = self.sets
        edges = np.array([0, count]) if self.unit_edges is None else self.unit_edges
        lows = np.array([low for low, _ in statistic.windows(sets.sizes)], np.int64)
        is_far = (sets.sizes > _ROWS_PER_UNIT * np.diff(edges)) | (lows > _LONG_WALK)
        anchors = sets.starts + is_far * lows
        if not is_far.any():
            return (anchors.T.copy(),)
        passed = np.arange(sets.edges[-1]) < sets.to_rows(anchors)
        below = [np.bincount(units, own, count) for own in passed for units in self.units]
        return anchors.T.copy(), Offsets(edges).spans(), np.array(below)

    def weighted(self, statistic: Windowed, tiles: Array, n: Any) -> Array:
        """The statistic under tiles of weights that add up to ``n``.

        That is one number, or has one or a tile's worth for each data set.
        """
        width, sets = len(tiles) * TILE, self.sets.count
        ends = np.maximum(statistic.windows(n), 0.0)  # an empty group then gives NaN
        lanes = PART if ends.size == 2 * len(ends) * sets else width
        windows = np.empty((len(ends), 2, sets * lanes))
        windows.reshape(-1, sets, lanes)[...] = ends.reshape(2 * len(ends), sets, -1)
        if statistic not in self._starts:
            self._starts[statistic] = self._start_near(statistic, tiles.shape[1])
        anchors, *below = self._starts[statistic]
        means = np.zeros((sets, len(ends) * len(self.values), width))
        if below:
            spread(tile_sums, len(tiles), tiles, *below, means, cost=1.5 * below[1].size)
            means = np.ascontiguousarray(means.swapaxes(0, 1))
        means = means.reshape(len(ends), len(self.values), -1)
        arguments = (tiles, self.units, self.values, self.sets.edges, windows, anchors, means)
        cost = 4.0 * len(ends) * self.values.size / sets
        spread(window_means, sets * len(tiles), *arguments, cost=cost)
        return statistic.shaped(means.reshape(-1, *self.shape, width))
