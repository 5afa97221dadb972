"""What a permutation test may rearrange: units (rows or clusters), within strata, among groups."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.kernels.permutation import designs
from quincunx.resampling.gathering import Source

T = TypeVar("T")

_NO_BOUNDS = np.empty(0, np.int64)


def log_factorials(sizes: Array) -> Array:
    distinct, which = np.unique(sizes, return_inverse=True)
    return np.array([math.lgamma(n + 1) for n in distinct.tolist()])[which]


@dataclass
class Design:
    """Units sorted by data set, by stratum and then by their observed group.

    A *column* is one outcome of one data set, and they are numbered outcome after outcome.

    Attributes
    ----------
    pool : each variable, with its rows in the order of their units.
    sizes : the units in each (stratum, group).
    places : the observed units of each group that the statistic sees, in the sample's own order.
    bounds : where each unit's rows start; None if every unit is one row.
    ordered : the order within a group matters, as when samples are re-paired.
    fixed : a last sample that stays as it is.
    least_offset : the `offset` of the data, where the pool has only their row numbers.
    offsets : in a batch, the strata of each data set.
    strata_sets, unit_sets, row_sets : the strata, the units and the pool's rows of each data set.
    edges, ways : where each stratum starts, with the number of units last; and its arrangements.
    traits, shared_traits : the flags of `designs` for each data set, and those that all have.
    arrangements, most : those of each data set, infinite if too many to count; and the greatest.
    multiples : for each data set, the least common multiple of its strata's sizes.
    """

    pool: tuple[Array, ...]
    sizes: Array
    places: tuple[Array, ...]
    bounds: Array | None = None
    ordered: bool = False
    fixed: tuple[Array, ...] = ()
    least_offset: float = 1.0
    offsets: Offsets | None = None

    def __post_init__(self) -> None:
        self.sizes = sizes = np.ascontiguousarray(self.sizes, np.int64)
        self._derived: dict[Callable[[Design], Any], Any] = {}
        self.strata_sets = sets = self.offsets or Offsets.of_one(sizes.shape[0])
        strata, counts = np.empty((2, sizes.shape[0] + 1), np.int64), np.empty((2, sets.count))
        tallies = np.empty((1 + sizes.shape[1], sets.count), np.int64)
        bounds = _NO_BOUNDS if self.bounds is None else self.bounds
        plain = len(self.places) if self.ordered else 1
        self.shared_traits, self.count = designs.survey(
            sizes, sets.edges, bounds, self.ordered, plain, strata, tallies, counts
        )
        self.edges, self.ways = strata[0], strata[1]
        self.traits, self._rows = tallies[0], tallies[1:]
        self.arrangements, self.multiples, self.n_sets = counts[0], counts[1], sets.count
        self.most: float = counts.item(counts[0].argmax())
        self.unit_sets = self.row_sets = (
            Offsets(self.edges[sets.edges]) if self.offsets else Offsets.of_one(self.count)
        )
        if self.bounds is not None:
            self.row_sets = Offsets(self.bounds[self.unit_sets.edges])

    def derived(self, function: "Callable[[Design], T]") -> T:
        """What a function of the design makes of it, once for all variables that it may hold."""
        if function not in self._derived:
            self._derived[function] = function(self)
        return self._derived[function]  # type: ignore[no-any-return]

    @functools.cached_property
    def groups(self) -> Array:
        """The observed group of each unit."""
        return np.repeat(np.arange(self.sizes.size) % self.sizes.shape[1], self.sizes.ravel())

    @property
    def variables(self) -> tuple[Array, ...]:
        return (*self.pool, *self.fixed)

    @property
    def is_stratified(self) -> bool:
        return bool(self.shared_traits & designs.STRATIFIED)

    @property
    def is_balanced(self) -> bool:
        """Every stratum is shared equally among the groups, which could so change places."""
        return bool(self.shared_traits & designs.BALANCED)

    @property
    def keeps_rows(self) -> bool:
        """No arrangement changes the number of rows in a group."""
        return bool(self.shared_traits & designs.KEEPS_ROWS)

    @property
    def n_samples(self) -> int:
        """How many arrays the statistic is given."""
        return len(self.places) * len(self.pool) + len(self.fixed)

    def with_variables(self, variables: Sequence[Array], pooled: int = 0) -> "Design":
        """The first ``pooled`` are the pool: by default as many as now."""
        other, split = object.__new__(Design), pooled or len(self.pool)
        other.__dict__ = self.__dict__.copy()  # nothing has to be surveyed again
        variables = tuple(variables)
        other.pool, other.fixed = variables[:split], variables[split:]
        return other

    @functools.cached_property
    def _kinds_of_strata(self) -> tuple[list[list[int]], Array]:
        if len(self.sizes) == 1 or (self.sizes == self.sizes[0]).all():
            return self.sizes[:1].tolist(), np.zeros(len(self.sizes), np.int64)
        kinds, which = np.unique(self.sizes, axis=0, return_inverse=True)
        return kinds.tolist(), which.ravel()

    def log_arrangements(self) -> float:
        within = 0 if self.ordered else log_factorials(self.sizes.ravel()).sum()
        return float(log_factorials(np.diff(self.edges)).sum() - within)

    def count_arrangements(self) -> int:
        """Those of a lone data set, however many."""
        kinds, which = self._kinds_of_strata
        counts = [
            math.factorial(sum(k))
            if self.ordered
            else math.prod(math.comb(sum(k[: g + 1]), n) for g, n in enumerate(k))
            for k in kinds
        ]
        return math.prod(counts[kind] for kind in which)

    def per_unit(self, features: Array) -> Array:
        if self.bounds is None:
            return features
        return np.add.reduceat(features, self.bounds[:-1], axis=-1)

    def per_row(self, values: Array) -> Array:
        return values if self.bounds is None else np.repeat(values, np.diff(self.bounds), axis=-1)

    def in_batch(self, orders: Array) -> Array:
        """Orders with their units numbered through all the data sets."""
        if self.n_sets == 1:
            return orders
        return orders + self.unit_sets.to_rows(self.unit_sets.starts.astype(np.uint32))

    def of_rows(self, orders: Array) -> Array:
        """Orders of units as those of their rows, where the design `keeps_rows`."""
        if self.bounds is None:
            return orders
        sets, shifts = self.row_sets, self.bounds[self.in_batch(orders)] - self.bounds[:-1]
        rows = np.arange(self.bounds[-1]) - sets.to_rows(sets.starts)
        return self.per_row(shifts.astype(np.uint32)) + rows.astype(np.uint32)

    def by_column(self, values: Array, columns: int) -> Array:
        """A value for each data set, in a form that broadcasts against the columns."""
        return values if self.n_sets in (1, columns) else np.tile(values, columns // self.n_sets)

    @property
    def group_rows(self) -> list[Any] | None:
        """The rows in each group, in a batch for each data set. None if they can change."""
        if not self.keeps_rows:
            return None
        if self.offsets:
            return list(self._rows[: len(self.places)])
        if self.bounds is None:
            return [places.size for places in self.places]
        return [int(np.diff(self.bounds)[places].sum()) for places in self.places]

    @property
    def sample_sets(self) -> list[Offsets]:
        """The data sets of each of the observed `samples`."""
        sets = [own for own in self.derived(Design._sets_of_groups) for _ in self.pool]
        return sets + sets[:1] * len(self.fixed)

    def _sets_of_groups(self) -> list[Offsets]:
        rows = self._rows[: len(self.places)]
        if self.ordered:
            rows = np.repeat(rows // len(self.places), len(self.places), axis=0)
        if self.offsets:
            return [*map(Offsets.of_sizes, rows)]
        return [*map(Offsets.of_one, rows[:, 0].tolist())]

    def column(self, number: int) -> tuple["Design", slice]:
        """The design of one column alone, and where its units lie.

        The numbers wrap round, since several quantiles share one column's data.
        """
        outcome, own = divmod(number, self.n_sets)
        variables = [v[outcome % len(v)] for v in self.variables]
        if self.n_sets == 1:
            return self.with_variables(variables), slice(None)
        strata, units, rows = (
            slice(*sets.edges[own : own + 2])
            for sets in (self.strata_sets, self.unit_sets, self.row_sets)
        )
        ends, variables = (units.start, units.stop), [v[rows] for v in variables]
        places = tuple(p[slice(*p.searchsorted(ends))] - units.start for p in self.places)
        bounds = None if self.bounds is None else self.bounds[ends[0] : ends[1] + 1] - rows.start
        alone = Design(self.pool, self.sizes[strata], places, bounds, self.ordered)
        return alone.with_variables(variables), units

    def samples(self, places: Sequence[Array] | None = None) -> list[Array]:
        """The samples that these units make; by default the observed ones."""
        rows = list(self.places if places is None else places)
        if self.bounds is not None:
            clusters = Offsets(self.bounds)
            rows = [clusters.take(units)[0] for units in rows]
        return [v.take(r, -1) for r in rows for v in self.pool] + [*self.fixed]

    def sources(self) -> list[Source]:
        return [
            Source(variable, places.astype(np.uint32), 0, self.bounds)
            for places in self.places
            for variable in self.pool
        ]

    def offset(self) -> Array:
        """For each data set, its size over the spread that rearranging can move, at worst."""
        worst = np.full(self.n_sets, self.least_offset)
        for variable, edges, sets in self._strata_of_rows():
            firsts = np.repeat(variable[..., edges[:-1]], np.diff(edges), axis=-1)
            size, spread = sets.sum(abs(variable)), sets.sum(abs(variable - firsts))
            ratios = size / np.where(spread > 0, spread, np.inf)
            worst = np.fmax(worst, ratios.reshape(-1, self.n_sets).max(axis=0))
        return worst

    def _strata_of_rows(self) -> list[tuple[Array, Array, Offsets]]:
        if self.ordered:
            return [(v, sets.edges, sets) for v, sets in zip(self.samples(), self.sample_sets)]
        edges = self.edges if self.bounds is None else self.bounds[self.edges]
        return [(variable, edges, self.row_sets) for variable in self.pool]
