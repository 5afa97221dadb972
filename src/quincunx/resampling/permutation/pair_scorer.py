"""Re-pairing few units, whose features are tabulated once for every pair that they can make."""

import itertools
import math

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets
from quincunx.kernels.permutation.designs import FEW_UNITS
from quincunx.kernels.permutation.lanes import fixed_totals, pair_sums, unit_products
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.permutation.arrangements import Arrangements, LaneShuffles
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT
from quincunx.runner import Task, spread
from quincunx.statistics.base import Statistic
from quincunx.statistics.smooth import Smooth, origins_of
from quincunx.statistics.sums import Moments, features_of

_MOST_OUTCOMES = 64  # each has a table, of up to 128 KiB for a feature
_ROWS_AT_ONCE = 2**15


class PairScorer(Scorer):
    """For sums that are no plain dot products: those of any features, or of whole clusters."""

    statistic: Smooth

    @staticmethod
    def suits(statistic: Statistic, design: Design) -> bool:
        is_small = math.prod(design.pool[0].shape[:-1]) <= _MOST_OUTCOMES
        is_of_sums = statistic.kernel == "sums" and design.n_samples == 2
        return is_of_sums and is_small and bool(design.shared_traits & FEW_UNITS)

    def prepare(self) -> None:
        design, statistic, sets = self.design, self.statistic, self.design.row_sets
        shape = (*design.pool[0].shape[:-1], sets.count)
        (variables,) = statistic.variables_of(design.samples())
        self.origins = [
            origins_of(v, sets) if statistic.products else np.zeros(shape) for v in variables
        ]
        features = features_of(variables, [*map(sets.to_rows, self.origins)], statistic.products)
        self.totals = sets.sum(np.array(features))
        # Of plain samples, only the products that take from both can vary.
        kinds = [{0}] * len(variables) + [set(product) for product in statistic.products]
        mixed = np.flatnonzero([statistic.variables is not None or len(k) > 1 for k in kinds])
        strata = Offsets(design.edges)
        firsts = np.repeat(strata.starts, strata.sizes)
        places = Offsets.of_sizes(np.repeat(strata.sizes, strata.sizes))  # and their pairs
        bases = places.starts - firsts + design.unit_sets.to_rows(design.unit_sets.starts)
        self.layout, pairs = (design.strata_sets.edges, design.edges, bases), places.edges[-1]
        table, totals = self._tabulated(mixed, places, firsts), self.totals[mixed]
        arguments = *self.layout, table.reshape(-1, pairs), totals.ravel()
        spread(fixed_totals, totals.size, *arguments, cost=0.3 * pairs / sets.count)
        self.totals[mixed], varies = totals, np.isnan(totals).any(axis=(*range(1, totals.ndim),))
        self.varying = mixed[varies]
        self.table = (table if varies.all() else table[varies]).reshape(-1, pairs)
        self.size += table.size // 8  # for what a batch holds
        super().prepare()

    def _tabulated(self, wanted: Array, places: Offsets, firsts: Array) -> Array:
        """(features, outcomes, pairs) for each place with each unit from its stratum's first."""
        design, statistic = self.design, self.statistic
        units = Offsets(np.arange(design.count + 1) if design.bounds is None else design.bounds)
        owners, partners = design.unit_sets.owners(), np.empty_like(design.fixed[0])
        partners[..., units.take(design.places[0])[0]] = design.fixed[0]
        table = np.empty((wanted.size, *partners.shape[:-1], places.edges[-1]))
        if statistic.variables is None and [statistic.products[at - 2] for at in wanted] == [
            (0, 1)
        ]:
            origins = [*map(design.row_sets.to_rows, self.origins)]
            centred = features_of([design.pool[0], partners], origins, ())
            x, y = (for_kernels(v).reshape(-1, v.shape[-1]) for v in centred)
            arguments = x, y, units.edges, firsts, places.edges, table.reshape(len(x), -1)
            spread(unit_products, design.count, *arguments, cost=2.0 * table.size / design.count)
            return table
        slabs = np.cumsum(places.sizes * units.sizes) // _ROWS_AT_ONCE
        for low, high in itertools.pairwise([0, *np.flatnonzero(np.diff(slabs)) + 1, design.count]):
            pairs, sizes = slice(places.edges[low], places.edges[high]), places.sizes[low:high]
            lengths = sizes * units.sizes[low:high]  # the rows of each place's stratum
            moved = np.repeat(
                units.starts[firsts[low:high]] - (lengths.cumsum() - lengths), lengths
            )
            moved += np.arange(moved.size)
            if design.bounds is None:
                fixed = np.repeat(partners[..., low:high], sizes, axis=-1)
            else:
                clusters = Offsets.of_sizes(np.repeat(units.sizes[low:high], sizes))
                shifts = np.repeat(units.starts[low:high], sizes) - clusters.starts
                fixed = partners.take(np.repeat(shifts, clusters.sizes) + np.arange(moved.size), -1)
            (features,) = statistic.variables_of([design.pool[0].take(moved, -1), fixed])
            if statistic.products:
                origins = [np.repeat(o[..., owners[low:high]], lengths, -1) for o in self.origins]
                features = features_of(features, origins, statistic.products)
            for out, feature in zip(table[..., pairs], map(features.__getitem__, wanted)):
                out[...] = feature if design.bounds is None else clusters.sum(feature)
        return table

    def _pilot(self) -> Array:
        return self._summed(self._pilot_shuffles(), 0, 1)[:, :PILOT]

    def shuffles(self, key: Array) -> Arrangements:
        return LaneShuffles(self.design, key)

    def task(self, arrangements: Arrangements) -> Task:
        cost = 0.5 * self.design.count * (1 + len(self.table))
        footprint = self.design.count + 24 * (len(self.table) + 1) * self.design.n_sets
        return self._tiled(self._summed, arrangements, cost, footprint)

    def _summed(self, arrangements: Arrangements, first_tile: int, n_tiles: int) -> Array:
        lanes, totals = arrangements.lanes(first_tile, n_tiles), self.totals[self.varying]
        found = np.empty((*totals.shape, n_tiles * TILE))
        arguments = *self.layout, self.table, totals.ravel(), found.reshape(-1, n_tiles * TILE)
        cost = 0.5 * TILE * self.design.count / self.design.n_sets
        spread(pair_sums, totals.size * n_tiles, lanes, *arguments, cost=cost)
        sums = list(self.totals[..., None])
        for feature, own in zip(self.varying, found):
            sums[feature] = own
        origins, sizes = [o[..., None] for o in self.origins], self.design.row_sets.sizes[:, None]
        scores = self.statistic.combine([Moments(sizes, origins, sums, self.statistic.products)])
        scores = scores.reshape(-1, scores.shape[-1])
        if scores.shape[1] == 1:
            scores = scores.repeat(n_tiles * TILE, axis=1)
        start, stop = first_tile * TILE, (first_tile + n_tiles) * TILE
        return self._ties_resolved(scores, self._in_order(lambda: arrangements.orders(start, stop)))
