"""What the bootstrap draws: rows or whole clusters, numbered stratum by stratum."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Panel, end_to_end, owners_in
from quincunx.resampling.gathering import Source


@dataclass(frozen=True)
class Placement:
    """Where one panel's rows lie among the units ``first`` to ``first + count``.

    Attributes
    ----------
    order : the rows in the order of their units; None if that is their own order.
    bounds : where each unit starts in that order; None if every unit is one row.
    offsets : in a batch, those of each data set's units, from ``first``.
    """

    first: int
    count: int
    order: Array | None = None
    bounds: Array | None = None
    offsets: Offsets | None = None

    @property
    def sets(self) -> Offsets:
        return self.offsets or Offsets.of_one(self.count)

    @property
    def span(self) -> slice:
        """Its units among all."""
        return slice(self.first, self.first + self.count)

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
    offsets : in a batch, those of each data set's spans. Units still run panel after panel.
    sizes : the rows of each panel, if nothing else tells them from other units.
    """

    spans: Array
    placements: tuple[Placement, ...]
    offsets: Offsets | None = None
    sizes: tuple[int, ...] = ()

    @functools.cached_property
    def count(self) -> int:
        return int(self.spans[-1, 1])

    @functools.cached_property
    def slots(self) -> int:
        return int(self.spans[-1, 2]) + 1

    @functools.cached_property
    def sets(self) -> Offsets:
        return self.offsets or Offsets.of_one(len(self.spans))

    @functools.cached_property
    def owners(self) -> Array:
        """In a batch, each unit's data set; otherwise empty."""
        slots = self.placements[: self.slots] if self.offsets else ()
        return np.concatenate([np.empty(0, np.int64), *(at.sets.owners() for at in slots)])

    @functools.cached_property
    def places(self) -> Array:
        """Each unit's number within its data set."""
        places = np.arange(self.count)
        if self.offsets:
            order, edges = sort_by(self.owners)
            places[order] = places - edges[self.owners[order]]
        return places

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
        """The data sets of a batch must be alike in whether their panels share a cluster."""
        first = panels[0]
        if first.strata is None and first.cluster is None and first.offsets is None:
            return units_of_sizes(*[panel.size for panel in panels])
        if shared_labels and np.any(share_clusters(panels)):
            return cls._sharing_clusters(panels)
        spans, placements, start = [], [], 0
        for slot, panel in enumerate(panels):
            strata, sets = _strata_of([panel]), panel.offsets
            if panel.cluster is not None:
                unit, edges = _number_clusters(strata, panel.cluster)
                sets = _units_by_set([panel], unit)
                placements.append(Placement(start, int(edges[-1]), *sort_by(unit), sets))
            elif panel.strata is not None and strata is not None:
                order, edges = sort_by(strata)
                placements.append(Placement(start, panel.size, order, None, sets))
            else:
                edges = panel.sets.edges
                placements.append(Placement(start, panel.size, None, None, sets))
            spans.append(_spans(start + edges, slot))
            start += placements[-1].count
        return cls._set_by_set(spans, placements)

    @classmethod
    def _sharing_clusters(cls, panels: Sequence[Panel]) -> "Units":
        """Units for groups that a cluster may span."""
        labels = np.concatenate([p.cluster for p in panels])
        unit, edges = _number_clusters(_strata_of(panels), labels)
        count, sets, placements = int(edges[-1]), _units_by_set(panels, unit), []
        for part in np.split(unit, np.cumsum([panel.size for panel in panels])[:-1]):
            placements.append(Placement(0, count, *sort_by(part, count), sets))
        return cls._set_by_set([_spans(edges, 0)], placements)

    @classmethod
    def _set_by_set(cls, spans: list[Array], placements: list[Placement]) -> "Units":
        """From each slot's spans."""
        if placements[0].offsets is None:
            return cls(np.concatenate(spans), tuple(placements))
        pairs = zip(spans, placements)
        owners = [np.searchsorted(p.first + p.sets.edges, s[:, 0], "right") - 1 for s, p in pairs]
        order, edges = sort_by(np.concatenate(owners))
        return cls(np.concatenate(spans)[order], tuple(placements), Offsets(edges))


@functools.lru_cache(maxsize=256)
def units_of_sizes(*sizes: int) -> Units:
    """Those of one data set whose rows have no labels."""
    edges = np.cumsum([0, *sizes])
    placements = tuple(map(Placement, edges.tolist(), sizes))
    return Units(_spans(edges, np.arange(len(sizes))), placements, None, sizes)


def _strata_of(panels: Sequence[Panel]) -> Array | None:
    """Codes from 0 for the panels' rows. In a batch, each data set has strata of its own."""
    strata = end_to_end([panel.strata for panel in panels])
    if panels[0].offsets is None:
        return None if strata is None else compact(strata)
    return owners_in(panels) if strata is None else cross(owners_in(panels), strata)


def _units_by_set(panels: Sequence[Panel], unit: Array) -> Offsets | None:
    return panels[0].offsets and Offsets.of_nested(owners_in(panels), unit)


def count_clusters(panels: Sequence[Panel]) -> Array:
    """How many each data set has, in these panels together."""
    strata, labels = _strata_of(panels), np.concatenate([p.cluster for p in panels])
    unit = compact(labels) if strata is None else cross(strata, labels)
    return (_units_by_set(panels, unit) or Offsets.of_one(int(unit.max()) + 1)).sizes


def share_clusters(panels: Sequence[Panel]) -> Any:
    """For each data set, whether some label of cluster occurs in two panels."""
    if len(panels) == 1 or panels[0].cluster is None:
        return False
    return count_clusters(panels) < sum(count_clusters([panel]) for panel in panels)


def _spans(edges: Array, slots: Any) -> Array:
    spans = np.empty((edges.size - 1, 3), np.int64)
    spans[:, 0], spans[:, 1], spans[:, 2] = edges[:-1], edges[1:], slots
    return spans


def _number_clusters(strata: Array | None, cluster: Array) -> tuple[Array, Array]:
    """Each row's unit, and the first unit of each stratum. Clusters are nested in strata."""
    unit = compact(cluster) if strata is None else cross(strata, cluster)
    count = unit.max() + 1
    if count == 1:
        raise ValueError("cluster has a single label in a sample; the bootstrap needs at least 2")
    return unit, np.array([0, count]) if strata is None else Offsets.of_nested(strata, unit).edges
