"""Redrawing a model's rows: one by one or in clusters, within strata, and with counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.data.groups import with_shared_levels
from quincunx.data.origin import Origin
from quincunx.data.samples import Panel
from quincunx.kernels.bootstrap.indices import row_weights
from quincunx.models.model import Model
from quincunx.models.parts import parts_of
from quincunx.resampling.bootstrap.resamplers import CountedRowResampler, RowResampler
from quincunx.resampling.bootstrap.units import Units
from quincunx.resampling.bootstrap.variance import Strata
from quincunx.runner import spread
from quincunx.runner.tiling import Tiled


def _codes(parts: list[Model], sizes: list[int], labels: Any, argument: str) -> list[Any]:
    """Each data set's codes. Joint ones take a column's name, or labels for each or for all."""
    if labels is None:
        return [None] * len(parts)
    if len(parts) == 1:
        return [parts[0].codes(labels, argument)]
    if isinstance(labels, tuple) and len(labels) == len(parts):
        each = labels
    elif np.isscalar(labels) or (isinstance(labels, list) and len(labels) != sum(sizes)):
        each = (labels,) * len(parts)
    else:
        codes = Origin(None, sum(sizes), None, None).codes(labels, argument)
        return np.split(codes, np.cumsum(sizes)[:-1])
    columns = [part.labels(own, argument) for part, own in zip(parts, each)]
    return [column.values for column in with_shared_levels(columns)]


@dataclass(frozen=True)
class RowDraws:
    """The units that are redrawn, and the weight that a draw of them gives each row.

    Attributes
    ----------
    unit_of_rows : None if each row is a unit, in order.
    counts : how often each row occurs, if not once.
    """

    units: Units
    unit_of_rows: Array | None
    counts: Array | None
    clustered: bool
    stratified: bool
    key: Key

    @classmethod
    def of(cls, model: Model, strata: Any, cluster: Any, key: Key) -> "RowDraws":
        parts = [part for part, _ in parts_of(model)]
        sizes = [n if p.counts is None else p.counts.size for p, n in zip(parts, model.strata())]
        labels = _codes(parts, sizes, strata, "strata"), _codes(parts, sizes, cluster, "cluster")
        panels = [Panel((np.empty((0, n)),), *own) for n, *own in zip(sizes, *labels)]
        units, places = Units.of_panels(panels, shared_labels=True), None
        if strata is not None or cluster is not None:
            places = np.concatenate([placement.unit_of_rows() for placement in units.placements])
        return cls(units, places, model.counts, cluster is not None, strata is not None, key)

    @cached_property
    def copies(self) -> Array | None:
        """The equal rows that each unit stands for, which are redrawn apart."""
        return None if self.counts is None or self.clustered else self.per_unit(np.ones(1))

    @cached_property
    def strata(self) -> Strata:
        return Strata.of(self.units, self.copies)

    def per_unit(self, values: Array) -> Array:
        """The sum over each unit of a value for each row."""
        values = values if self.counts is None else values * self.counts
        return values if self.unit_of_rows is None else np.bincount(self.unit_of_rows, values)

    def per_row(self, weights: Array) -> Array:
        """The rows' counts, from a row of the units' counts for each data set."""
        if self.unit_of_rows is not None:
            weights = weights.take(self.unit_of_rows, axis=1)
        return weights * self.counts if self.clustered and self.counts is not None else weights

    @cached_property
    def _resampler(self) -> RowResampler:
        return RowResampler(self.units, self.key)

    def drawn(self, start: int, stop: int) -> Array:
        """How often each unit is drawn, with a row for each of these resamples."""
        if self.copies is not None:
            tiles = CountedRowResampler(self.units, self.key, self.copies.astype(np.int64)).tiles
            by_unit = Tiled(lambda first, count: np.hstack(list(tiles(first, count))))
            return np.ascontiguousarray(by_unit(start, stop).T)
        drawn = self._resampler.indices(start, stop)
        weights = np.empty(drawn.shape)
        spread(row_weights, len(drawn), drawn, weights, cost=drawn.shape[1])
        return weights

    def words(self, rows: int) -> str:
        units, slots, strata = self.units.count, self.units.slots, len(self.units.spans)
        what = f"{units:,} clusters ({rows:,} rows)" if self.clustered else f"{rows:,} rows"
        within = [f"{strata:,} {'strata' if strata > 1 else 'stratum'}"] * self.stratified
        within += [f"{slots} data sets"] * (slots > 1)
        return f"{what} redrawn" + f", within {' of '.join(within)}" * bool(within)
