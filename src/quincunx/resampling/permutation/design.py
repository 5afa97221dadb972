"""What a permutation test may rearrange: units (rows or clusters), within strata, among groups."""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import compact, cross, sort_by
from quincunx.data.samples import Panel
from quincunx.resampling.gathering import Source
from quincunx.runner import require_memory

_BYTES_PER_CELL = 48  # the table of sizes, with the copies that counting arrangements makes


def log_factorials(sizes: Array) -> float:
    return sum(math.lgamma(n + 1) for n in sizes[sizes > 1].tolist())


@dataclass(frozen=True)
class Design:
    """Units sorted by stratum and then by their observed group.

    Attributes
    ----------
    pool : each variable, with its rows in the order of their units.
    sizes : the units in each (stratum, group).
    places : the observed units of each group that the statistic sees, in the sample's own order.
    bounds : where each unit's rows start; None if every unit is one row.
    ordered : the order within a group matters, as when samples are re-paired.
    fixed : a last sample that stays as it is.
    least_offset : the `offset` of the data, where the pool has only their row numbers.
    """

    pool: tuple[Array, ...]
    sizes: Array
    places: tuple[Array, ...]
    bounds: Array | None = None
    ordered: bool = False
    fixed: tuple[Array, ...] = ()
    least_offset: float = 1.0

    @functools.cached_property
    def edges(self) -> Array:
        """Where each stratum starts, and the number of units."""
        edges = np.zeros(len(self.sizes) + 1, np.int64)
        edges[1:] = self.sizes.cumsum()[self.sizes.shape[1] - 1 :: self.sizes.shape[1]]
        return edges

    @functools.cached_property
    def count(self) -> int:
        return int(self.sizes.sum())

    @functools.cached_property
    def groups(self) -> Array:
        """The observed group of each unit."""
        return np.repeat(np.arange(self.sizes.size) % self.sizes.shape[1], self.sizes.ravel())

    @property
    def variables(self) -> tuple[Array, ...]:
        return (*self.pool, *self.fixed)

    @property
    def is_stratified(self) -> bool:
        return len(self.sizes) > (len(self.places) if self.ordered else 1)

    @property
    def is_balanced(self) -> bool:
        """Every stratum is shared equally among the groups, which could so change places."""
        return not self.ordered and bool((self.sizes == self.sizes[:, :1]).all())

    @property
    def n_samples(self) -> int:
        """How many arrays the statistic is given."""
        return len(self.places) * len(self.pool) + len(self.fixed)

    def with_variables(self, variables: Sequence[Array]) -> "Design":
        split = len(self.pool)
        if all(map(operator.is_, variables, self.variables)):
            return self
        return replace(self, pool=tuple(variables[:split]), fixed=tuple(variables[split:]))

    @functools.cached_property
    def _kinds_of_strata(self) -> tuple[list[list[int]], Array]:
        if len(self.sizes) == 1 or (self.sizes == self.sizes[0]).all():
            return self.sizes[:1].tolist(), np.zeros(len(self.sizes), np.int64)
        kinds, which = np.unique(self.sizes, axis=0, return_inverse=True)
        return kinds.tolist(), which.ravel()

    def log_arrangements(self) -> float:
        within = 0 if self.ordered else log_factorials(self.sizes.ravel())
        return log_factorials(np.diff(self.edges)) - within

    def arrangements_by_stratum(self) -> list[int]:
        kinds, which = self._kinds_of_strata
        counts = [
            math.factorial(sum(k))
            if self.ordered
            else math.prod(math.comb(sum(k[: g + 1]), n) for g, n in enumerate(k))
            for k in kinds
        ]
        return [counts[kind] for kind in which]

    def per_unit(self, features: Array) -> Array:
        if self.bounds is None:
            return features
        return np.add.reduceat(features, self.bounds[:-1], axis=-1)

    def per_row(self, values: Array) -> Array:
        return values if self.bounds is None else np.repeat(values, np.diff(self.bounds), axis=-1)

    @functools.cached_property
    def group_rows(self) -> list[int] | None:
        """The rows in each group, or None if the arrangement changes them."""
        if self.bounds is None:
            return [places.size for places in self.places]
        rows, starts = np.diff(self.bounds), self.edges[:-1]
        if (np.maximum.reduceat(rows, starts) != np.minimum.reduceat(rows, starts)).any():
            return None
        return [int(rows[places].sum()) for places in self.places]

    def samples(
        self, places: Sequence[Array] | None = None, outcome: int | None = None
    ) -> list[Array]:
        """The samples that these units make; by default the observed ones, of every outcome.

        Outcome numbers wrap round, since several quantiles share one outcome's data.
        """
        variables = [v if outcome is None else v[outcome % len(v)] for v in self.variables]
        pool, fixed = variables[: len(self.pool)], variables[len(self.pool) :]
        rows = list(self.places if places is None else places)
        if self.bounds is not None:
            for group, units in enumerate(rows):
                sizes = np.diff(self.bounds)[units]
                shifts = self.bounds[units] - (np.cumsum(sizes) - sizes)
                rows[group] = np.arange(sizes.sum()) + np.repeat(shifts, sizes)
        return [np.take(v, r, axis=-1) for r in rows for v in pool] + fixed

    def sources(self) -> list[Source]:
        return [
            Source(variable, places.astype(np.uint32), 0, self.bounds)
            for places in self.places
            for variable in self.pool
        ]

    def offset(self) -> float:
        """The size of the data over the spread that rearranging can move, at worst."""
        worst = self.least_offset
        for variable, edges in self._strata_of_rows():
            firsts = np.repeat(variable[..., edges[:-1]], np.diff(edges), axis=-1)
            size, spread = abs(variable).mean(axis=-1), abs(variable - firsts).mean(axis=-1)
            worst = max(worst, float(np.max(size / np.where(spread > 0, spread, np.inf))))
        return worst

    def _strata_of_rows(self) -> list[tuple[Array, Array]]:
        edges = self.edges if self.bounds is None else self.bounds[self.edges]
        whole = [(variable, np.array([0, variable.shape[-1]])) for variable in self.fixed]
        if not self.ordered:
            return [(variable, edges) for variable in self.pool]
        samples = self.samples()[: len(self.places)]
        return whole + [(sample, np.array([0, sample.shape[-1]])) for sample in samples]


def require_room_for(strata: int, groups: int) -> None:
    require_memory(
        _BYTES_PER_CELL * strata * groups,
        f"shuffling {groups:,} groups within {strata:,} strata",
        "use fewer groups or strata",
    )


def _assemble(
    groups: Sequence[Sequence[Array]], strata: Array | None, cluster: Array | None, used: int
) -> Design:
    """A design from each group's variables, and labels for all their rows laid end to end."""
    lengths = [group[0].shape[-1] for group in groups]
    pool = [np.concatenate(variable, axis=-1) for variable in zip(*groups)]
    ends = np.cumsum(lengths).tolist()
    if strata is None and cluster is None:
        places = [np.arange(end - length, end) for length, end in zip(lengths, ends)]
        return Design(tuple(pool), np.array([lengths]), tuple(places[:used]))
    cell = np.repeat(np.arange(len(groups)), lengths)
    if strata is not None:
        cell += compact(strata) * len(groups)
    cells = (int(cell.max()) // len(groups) + 1) * len(groups)
    require_room_for(cells // len(groups), len(groups))
    if cluster is None:
        order, bounds = sort_by(compact(cell))[0], None
        unit = np.empty_like(order)
        unit[order] = np.arange(order.size)
        places, cell_of_unit = np.split(unit, ends[:-1]), cell
    else:
        order, bounds = sort_by(cross(cell, cluster))
        cell_of_unit = cell[order[bounds[:-1]]]
        places = [np.flatnonzero(cell_of_unit % len(groups) == g) for g in range(len(groups))]
    sizes = np.bincount(cell_of_unit, minlength=cells).reshape(-1, len(groups))
    pool = [np.take(variable, order, axis=-1) for variable in pool]
    return Design(tuple(pool), sizes, tuple(places[:used]), bounds)


def _joined(labels: Sequence[Any]) -> Array | None:
    return None if labels[0] is None else np.concatenate(labels)


def independent(panels: Sequence[Panel], shared_labels: bool) -> Design:
    """Units change groups within their stratum."""
    strata, cluster = _joined([p.strata for p in panels]), _joined([p.cluster for p in panels])
    design = _assemble([panel.samples for panel in panels], strata, cluster, len(panels))
    if shared_labels and cluster is not None:
        nested = compact(cluster) if strata is None else cross(strata, cluster)
        if nested.max() + 1 < design.count:
            raise ValueError(
                "a cluster moves between groups whole, but some clusters have rows in more than "
                "one group; give each cluster its own label (or each sample a tuple's own "
                "labels), or use strata to permute within them"
            )
    if not (np.count_nonzero(design.sizes, axis=1) > 1).any():
        raise ValueError("no stratum holds more than one group, so nothing can be permuted")
    return design


def exchanges(groups: Sequence[Sequence[Array]], panel: Panel, used: int) -> Design:
    """Each row's values, or each cluster's together, change samples."""
    if panel.cluster is not None:
        labels = np.tile(panel.cluster, len(groups))
        return _assemble(groups, labels, labels, used)
    n, count = panel.size, len(groups)
    pool = [np.stack(v, axis=-1).reshape(*v[0].shape[:-1], -1) for v in zip(*groups)]
    places = [np.arange(g, n * count, count) for g in range(used)]
    return Design(tuple(pool), np.ones((n, count), np.int64), tuple(places))


def pairings(panel: Panel, keep_last: bool) -> Design:
    """Each sample is shuffled on its own, within strata."""
    moved = panel.samples[:-1] if keep_last else panel.samples
    one = _assemble([panel.samples], panel.strata, panel.cluster, 1)
    if one.group_rows is None:
        raise ValueError(
            "clusters can be re-paired whole only if they have equal sizes within each stratum; "
            "test the clusters' means instead"
        )
    bounds = one.bounds
    if bounds is not None:
        bounds = np.concatenate([[0], np.cumsum(np.tile(np.diff(bounds), len(moved)))])
    return Design(
        pool=(np.concatenate(one.pool[: len(moved)], axis=-1),),
        sizes=np.tile(one.sizes, (len(moved), 1)),
        places=tuple(one.places[0] + index * one.count for index in range(len(moved))),
        bounds=bounds,
        ordered=True,
        fixed=tuple(one.samples()[len(moved) :]),
    )
