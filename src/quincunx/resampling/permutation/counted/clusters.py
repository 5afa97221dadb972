"""Clusters of counted rows, which move whole: a cell holds all of its row's count, or none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.samples import Panel
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.resampling.permutation.assembly import exchanges, independent
from quincunx.resampling.permutation.counted.cells import Cells, pooled
from quincunx.resampling.permutation.design import Design


def _numbered(panels: Sequence[Panel]) -> list[Panel]:
    """The panels with, for samples, the numbers of their rows in the pool."""
    ends = np.cumsum([panel.size for panel in panels])
    return [replace(p, samples=(np.arange(end - p.size, end),)) for p, end in zip(panels, ends)]


class Clustered(Cells):
    """A cell for each row of the pool in each group that the statistic sees."""

    def __init__(self, panels: Sequence[Panel], design: Design) -> None:
        pool, groups = pooled(panels)[0], len(design.places)
        self.design, self.panels, self.counts = design, (pool,) * groups, 1.0 * pool.occurrences
        self.unit_of_rows = np.empty(pool.size, np.int64)
        self.unit_of_rows[design.pool[0]] = design.per_row(np.arange(design.count))
        self.observed = self._of_units(design.groups == np.arange(groups)[:, None])
        rows = np.diff(design.edges)
        self.expected = self._of_units(np.repeat(design.sizes.T[:groups] / rows, rows, axis=1))
        totals, starts = np.bincount(self.unit_of_rows, self.counts), design.edges[:-1]
        self.keeps_sizes = bool((totals == np.repeat(totals[starts], rows)).all())

    @classmethod
    def between_groups(cls, panels: Sequence[Panel], shared_labels: bool) -> "Clustered":
        return cls(panels, independent(_numbered(panels), shared_labels))

    @classmethod
    def between_forms(cls, forms: Sequence[Panel]) -> "Clustered":
        """Each cluster takes one of two forms, of which the first is the data."""
        return cls(forms, exchanges([form.samples for form in _numbered(forms)], forms[0], used=1))

    @classmethod
    def between_classes(cls, panel: Panel) -> "Clustered | None":
        """Pairs whose first is a class. None unless whole clusters have one, for all outcomes."""
        assert panel.cluster is not None
        labels = panel.samples[0].reshape(-1, panel.size)
        classes, codes = np.unique(labels[0], return_inverse=True)
        varies = cross(panel.cluster, codes).max() > compact(panel.cluster).max()
        if classes.size == 1 or varies or (labels != labels[0]).any():
            return None
        second = replace(panel, samples=panel.samples[1:])
        order, edges = sort_by(codes)
        cells = cls.between_groups(
            [second.take(rows) for rows in np.split(order, edges[1:-1])], True
        )
        values = np.tile(cells.panels[0].samples[0], classes.size)
        first = np.array(np.broadcast_to(np.repeat(classes, panel.size), values.shape))
        cells.panels = (Panel((first, values)),)
        return cells

    def _of_units(self, shares: Array) -> Array:
        return (shares[:, self.unit_of_rows] * self.counts).ravel()

    @property
    def cost(self) -> float:
        return 2.0 * self.observed.size

    def tiles(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        groups = len(self.design.places)
        masks = arrangements.masks(first_tile, n_tiles)[:groups, :, self.unit_of_rows]
        words = np.ascontiguousarray(masks.swapaxes(0, 1), "<u8")[..., None]
        bits = np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little")
        return (bits * self.counts[:, None]).reshape(n_tiles, self.observed.size, -1)
