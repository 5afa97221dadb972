"""Quantiles and trimmed means of weighted resamples, from data that are sorted once."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.kernels.statistics.windows import window_means
from quincunx.runner import spread
from quincunx.statistics.order import Windowed

_ROWS_PER_UNIT = 2  # with more, adding up the units is quicker than walking up the rows


@dataclass(frozen=True)
class SortedSample:
    """(outcomes, rows) in rising order, and the unit that each value belongs to."""

    values: Array
    units: Array
    shape: tuple[int, ...]
    _below: dict[bytes, Array] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, sample: Array, unit_of_rows: Array) -> "SortedSample":
        rows = sample.reshape(-1, sample.shape[-1])
        # Sorting again is quicker than fetching the values in order.
        return cls(np.sort(rows), unit_of_rows[np.argsort(rows)], sample.shape[:-1])

    def _start_near(self, statistic: Windowed, tiles: Array, ranks: Array) -> Array:
        """The row from which to walk for each window. ``ranks`` gets the weight below it.

        A resample's window lies near the data's own, and clusters are far fewer than rows.
        """
        rows, count = self.values.shape[1], tiles.shape[1]
        if rows <= _ROWS_PER_UNIT * count:
            return np.zeros(len(ranks), np.int64)
        anchors = np.array([low for low, _ in statistic.windows(rows)], np.int64)
        if (below := self._below.get(anchors.tobytes())) is None:
            counts = [np.bincount(u[:row], minlength=count) for row in anchors for u in self.units]
            below = self._below[anchors.tobytes()] = np.array(counts, np.float64)
        arguments = (tiles, np.array([[0, count, 0]]), below, ranks.reshape(1, len(below), -1))
        spread(tile_sums, len(tiles), *arguments, cost=1.5 * below.size)
        return anchors

    def weighted(self, statistic: Windowed, tiles: Array, n: Any) -> Array:
        """The statistic under tiles of weights that add up to ``n``, a number or one for each."""
        width = len(tiles) * TILE
        ends = np.maximum(statistic.windows(n), 0.0)  # an empty group then gives NaN
        windows = np.empty((len(ends), 2, width))
        windows[...] = ends.reshape(len(ends), 2, -1)
        means = np.zeros((len(ends), len(self.values), width))
        anchors = self._start_near(statistic, tiles, means)
        arguments = (tiles, self.units, self.values, windows, anchors, means)
        spread(window_means, len(tiles), *arguments, cost=4.0 * len(ends) * self.values.size)
        return statistic.shaped(means.reshape(-1, *self.shape, width))
