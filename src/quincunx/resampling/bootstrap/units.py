"""What the bootstrap draws: rows or whole clusters, numbered stratum by stratum."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.samples import Panel
from quincunx.resampling.gathering import Source


@dataclass(frozen=True)
class Placement:
    """Where one panel's rows lie among the units ``first`` to ``first + count``.

    Attributes
    ----------
    order : the rows in the order of their units; None if that is their own order.
    bounds : where each unit starts in that order; None if every unit is one row.
    """

    first: int
    count: int
    order: Array | None = None
    bounds: Array | None = None

    def in_order(self, values: Array) -> Array:
        return values if self.order is None else np.take(values, self.order, axis=-1)

    def per_unit(self, features: Array) -> Array:
        """Features with a column for each row, added up to a column for each unit."""
        features = self.in_order(features)
        if self.bounds is None:
            return features
        sums = np.zeros((*features.shape[:-1], self.count))
        filled = np.flatnonzero(np.diff(self.bounds))
        sums[..., filled] = np.add.reduceat(features, self.bounds[filled], axis=-1)
        return sums

    def unit_of_rows(self) -> Array:
        units = np.arange(self.first, self.first + self.count)
        if self.order is None:
            return units
        result = np.empty(self.order.size, np.int64)
        result[self.order] = (
            units if self.bounds is None else np.repeat(units, np.diff(self.bounds))
        )
        return result

    def source(self, sample: Array) -> Source:
        """A redrawn row takes the place of one of its own stratum, so outside labels stay right."""
        if self.bounds is None:
            return Source(self.in_order(sample), self.unit_of_rows().astype(np.uint32), self.first)
        places = np.arange(self.first, self.first + self.count)
        return Source(self.in_order(sample), places, self.first, self.bounds)


@dataclass(frozen=True)
class Units:
    """
    Attributes
    ----------
    spans : (first unit, end unit, slot) for each stratum. A slot is a set of units whose sums are
        kept apart: one for each panel, or one for all if panels share clusters.
    placements : one for each panel.
    """

    spans: Array
    placements: tuple[Placement, ...]

    @property
    def count(self) -> int:
        return int(self.spans[-1, 1])

    @property
    def slots(self) -> int:
        return int(self.spans[-1, 2]) + 1

    def copies_in(self, panels: Sequence[Panel]) -> Array:
        """The count of each unit, where the units are rows."""
        return np.concatenate(
            [at.in_order(p.occurrences) for at, p in zip(self.placements, panels)]
        )

    def same_as(self, other: "Units") -> bool:
        """Whether both put the same rows in each unit and each stratum, however numbered."""
        if (self.count, len(self.spans)) != (other.count, len(other.spans)):
            return False
        (units, strata), (other_units, other_strata) = self._codes(), other._codes()
        return (
            units.size == other_units.size
            and cross(units, other_units).max() + 1 == self.count
            and cross(strata, other_strata).max() + 1 == len(self.spans)
        )

    def _codes(self) -> tuple[Array, Array]:
        """The unit and the stratum of each row."""
        units = np.concatenate([placement.unit_of_rows() for placement in self.placements])
        return units, np.searchsorted(self.spans[:, 1], units, "right")

    @classmethod
    def of_rows(cls, n: int, strata: Array | None = None, cluster: Array | None = None) -> "Units":
        """The units of a single table, given the codes of its labels."""
        return cls.of_panels([Panel((np.empty((0, n)),), strata, cluster)])

    @classmethod
    def of_panels(cls, panels: Sequence[Panel], shared_labels: bool = False) -> "Units":
        if shared_labels and len(panels) > 1 and panels[0].cluster is not None:
            shared = cls._sharing_clusters(panels)
            if shared is not None:
                return shared
        spans, placements, first = [], [], 0
        for slot, panel in enumerate(panels):
            if panel.cluster is not None:
                unit, edges = _number_clusters(panel.strata, panel.cluster)
                placements.append(Placement(first, int(edges[-1]), *sort_by(unit)))
            elif panel.strata is not None:
                order, edges = sort_by(compact(panel.strata))
                placements.append(Placement(first, panel.size, order))
            else:
                edges = np.array([0, panel.size])
                placements.append(Placement(first, panel.size))
            spans.append(_spans(first + edges, slot))
            first += placements[-1].count
        return cls(np.concatenate(spans), tuple(placements))

    @classmethod
    def _sharing_clusters(cls, panels: Sequence[Panel]) -> "Units | None":
        """Units for groups that a cluster may span, or None if none does."""
        strata = None if panels[0].strata is None else np.concatenate([p.strata for p in panels])
        unit, edges = _number_clusters(strata, np.concatenate([p.cluster for p in panels]))
        parts = np.split(unit, np.cumsum([panel.size for panel in panels])[:-1])
        count = int(edges[-1])
        if sum(np.unique(part).size for part in parts) == count:
            return None
        placements = []
        for part in parts:
            order, bounds = sort_by(part)
            bounds = np.pad(bounds, (0, count + 1 - bounds.size), "edge")
            placements.append(Placement(0, count, order, bounds))
        return cls(_spans(edges, 0), tuple(placements))


def _spans(edges: Array, slot: int) -> Array:
    spans = np.full((edges.size - 1, 3), slot, np.int64)
    spans[:, 0], spans[:, 1] = edges[:-1], edges[1:]
    return spans


def _number_clusters(strata: Array | None, cluster: Array) -> tuple[Array, Array]:
    """Each row's unit, and the first unit of each stratum. Clusters are nested in strata."""
    strata = None if strata is None else compact(strata)
    unit = compact(cluster) if strata is None else cross(strata, cluster)
    count = unit.max() + 1
    if count == 1:
        raise ValueError("cluster has a single label in a sample; the bootstrap needs at least 2")
    if strata is None:
        return unit, np.array([0, count])
    stratum_of_unit = np.empty(count, np.int64)
    stratum_of_unit[unit] = strata
    return unit, np.concatenate([[0], np.cumsum(np.bincount(stratum_of_unit))])
