"""Ways of redrawing units. Each gives sums of features, tiles of weights, or unit numbers."""

import itertools
from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.bootstrap.blocks import block_counts, block_rows, block_sums, tabulate_series
from quincunx.kernels.bootstrap.counts import LEAST_POISSON_ROWS, MOST_ROWS, count_sums, pair_adder
from quincunx.kernels.bootstrap.indices import draw_rows
from quincunx.kernels.bootstrap.weights import dirichlet_sums, dirichlet_weights, multinomial_counts
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import spread
from quincunx.seeds import derive_key

_NO_COUNTS = np.empty((0, 0, TILE), np.uint8)
_NO_WEIGHTS = np.empty((0, 0, TILE))


class Resampler:
    """Draws the replicates of a key. `sums` and `tiles` describe the same resamples.

    `indices` has the same law, with other draws. The keys of a batch lie end to end.
    """

    bytes_per_weight: ClassVar[int] = 1
    cost_per_unit: float = 0.15

    def __init__(self, units: Units, key: Key) -> None:
        self.units, self.key = units, key

    def cost(self, n_features: int) -> float:
        """Nanoseconds for one replicate."""
        return 5 * self.units.sets.count + self.units.count * (
            self.cost_per_unit + 0.02 * n_features
        )

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        """The weight of every unit, as (tiles, units, 64)."""
        raise NotImplementedError

    def indices(self, start: int, stop: int) -> Array:
        """The unit drawn in the place of each, as uint32 (replicates, units)."""
        raise NotImplementedError

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        """Sums of (features, units) over each resample, as (slots, features, replicates).

        In a batch, one data set's replicates follow another's.
        """
        return self.sums_under(self.tiles(first_tile, n_tiles), features)

    def sums_under(self, tiles: Array, features: Array) -> Array:
        (slots, sets), spans = (self.units.slots, self.units.sets), self.units.spans
        if sets.count > 1:  # each data set has slots of its own
            spans = np.column_stack([spans[:, :2], spans[:, 2] * sets.count + sets.owners()])
        sums = np.zeros((slots * sets.count, len(features), len(tiles) * TILE))
        spread(tile_sums, len(tiles), tiles, spans, features, sums, cost=1.5 * features.size)
        by_set = sums.reshape(slots, sets.count, *sums.shape[1:]).swapaxes(1, 2)
        return np.ascontiguousarray(by_set).reshape(
            slots, len(features), sets.count * sums.shape[2]
        )

    def _drawn(
        self, worker: Any, n_features: int, n_tiles: int, *arguments: Any, kept: Array
    ) -> Array:
        """The sums of a kernel whose items are the tiles of each data set."""
        sets = self.units.sets.count
        sums = np.zeros((self.units.slots, n_features, sets * n_tiles * TILE))
        cost = TILE * self.cost(n_features) / sets
        spread(worker, sets * n_tiles, self.key, *arguments, sums, kept, cost=cost)
        return sums

    def _fill(self, worker: Any, first: int, out: Array, *law: Any, cost: float) -> Array:
        """Have a kernel draw tiles or replicates from ``first``, at this cost for each."""
        units, sets = self.units, self.units.sets
        arguments = (self.key, first, units.spans, sets.edges, *law, out)
        spread(worker, sets.count * len(out), *arguments, cost=cost / sets.count)
        return out


class RowResampler(Resampler):
    """The ordinary bootstrap."""

    def __init__(self, units: Units, key: Key) -> None:
        super().__init__(units, key)
        self._segments = spans = units.spans
        self._edges = units.sets.edges
        if units.count < LEAST_POISSON_ROWS * len(spans):
            self.cost_per_unit = 0.6  # small strata draw every row
        self._pieces: CountedRowResampler | None = None
        if units.count > MOST_ROWS and (spans[:, 1] - spans[:, 0]).max() > MOST_ROWS:
            self._cut_large_strata()

    def _cut_large_strata(self) -> None:
        """A large stratum's draws are first shared among its pieces, as if each were one row."""
        segments, spans = [], []
        copies: list[int] = []
        for low, high, slot in self.units.spans.tolist():
            pieces = -(-(high - low) // MOST_ROWS)
            if pieces == 1:
                segments.append((low, high, slot, -1))
                continue
            edges = [low + (high - low) * piece // pieces for piece in range(pieces + 1)]
            spans.append((len(copies), len(copies) + pieces, 0))
            for begin, end in itertools.pairwise(edges):
                segments.append((begin, end, slot, len(copies)))
                copies.append(end - begin)
        self._segments, key = np.array(segments), derive_key(self.key, "pieces")
        self._pieces = CountedRowResampler(Units(np.array(spans), ()), key, np.array(copies))
        assert self.units.offsets is None  # so large a data set is run alone
        self._edges = np.array([0, len(segments)])

    def _run(self, features: Array, first_tile: int, n_tiles: int, kept: Array) -> Array:
        shares = _NO_WEIGHTS if self._pieces is None else self._pieces.tiles(first_tile, n_tiles)
        layout = self._segments, self._edges, shares
        arguments = (first_tile, *layout, pair_adder(len(features)), features)
        return self._drawn(count_sums, len(features), n_tiles, *arguments, kept=kept)

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        return self._run(features, first_tile, n_tiles, _NO_COUNTS)

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        counts = np.empty((n_tiles, self.units.count, TILE), np.uint8)
        self._run(np.empty((0, 0)), first_tile, n_tiles, counts)
        return counts

    def indices(self, start: int, stop: int) -> Array:
        drawn = np.empty((stop - start, self.units.count), np.uint32)
        cost = 40 * self.units.sets.count + 0.5 * self.units.count
        return self._fill(draw_rows, start, drawn, cost=cost)


class CountedRowResampler(Resampler):
    """The ordinary bootstrap of data in which each unit stands for ``copies`` equal rows."""

    bytes_per_weight = 8
    cost_per_unit = 40.0

    def __init__(self, units: Units, key: Key, copies: Array) -> None:
        super().__init__(units, key)
        self.copies = copies

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        counts, cost = np.empty((n_tiles, self.units.count, TILE)), TILE * self.cost(0)
        return self._fill(multinomial_counts, first_tile, counts, self.copies, cost=cost)


class Dirichlet(Resampler):
    """Flat Dirichlet weights within each stratum, scaled to its number of units."""

    bytes_per_weight = 8
    cost_per_unit = 0.7

    def _run(self, features: Array, first_tile: int, n_tiles: int, kept: Array) -> Array:
        with_ones = np.concatenate([features, np.ones((1, self.units.count))])
        arguments = (first_tile, self.units.spans, self.units.sets.edges, with_ones)
        return self._drawn(dirichlet_sums, len(features), n_tiles, *arguments, kept=kept)

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        return self._run(features, first_tile, n_tiles, _NO_WEIGHTS)

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        return self.tiles_with_blanks(first_tile, n_tiles, 0)

    def tiles_with_blanks(self, first_tile: int, n_tiles: int, blanks: int) -> Array:
        """`tiles`, which end with so many further units of no weight."""
        weights = np.empty((n_tiles, self.units.count + blanks, TILE))
        weights[:, self.units.count :] = 0.0
        self._run(np.empty((0, self.units.count)), first_tile, n_tiles, weights)
        return weights


class CountedDirichlet(Dirichlet):
    """The same for units that each stand for ``copies`` equal rows."""

    cost_per_unit = 12.0

    def __init__(self, units: Units, key: Key, copies: Array) -> None:
        super().__init__(units, key)
        self.copies = copies

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        return Resampler.sums(self, features, first_tile, n_tiles)

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        weights, cost = np.empty((n_tiles, self.units.count, TILE)), TILE * self.cost(0)
        return self._fill(dirichlet_weights, first_tile, weights, self.copies, cost=cost)


class BlockResampler(Resampler):
    """Blocks of consecutive rows, with a length for each data set. Each stratum is a series."""

    def __init__(self, units: Units, key: Key, lengths: Array, geometric: bool) -> None:
        super().__init__(units, key)
        self._law = (lengths, geometric)
        self._tables: tuple[Array, ...] = ()
        self.cost_per_unit = 2 / lengths.mean()

    def _tabulated(self, features: Array) -> tuple[Array, ...]:
        """The features, the tables of `block_sums`, and the data sets that cannot use those."""
        if (tables := self._tables) and tables[0] is features:
            return tables
        units, lengths = self.units, self._law[0]
        running, whole = np.empty((len(features), 2 * units.count)), np.empty(features.shape)
        drowned = np.zeros(lengths.size, bool)
        tabulate_series(units.spans, units.sets.edges, lengths, features, running, whole, drowned)
        self._tables = tables = features, running, whole, drowned
        return tables

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        (_, *tables, drowned), units = self._tabulated(features), self.units
        sums = np.zeros((units.slots, len(features), drowned.size * n_tiles * TILE))
        arguments = (self.key, first_tile, units.spans, units.sets.edges, *self._law, *tables, sums)
        cost = TILE * self.cost(0) / drowned.size
        spread(block_sums, drowned.size * n_tiles, *arguments, cost=cost)
        if drowned.any():
            by_set = sums.reshape(*sums.shape[:2], drowned.size, n_tiles, TILE)
            for tile in range(n_tiles):
                by_rows = super().sums(features, first_tile + tile, 1)
                by_set[:, :, drowned, tile] = by_rows.reshape(*by_set.shape[:3], -1)[:, :, drowned]
        return sums

    def indices(self, start: int, stop: int) -> Array:
        drawn = np.empty((stop - start, self.units.count), np.uint32)
        cost = 50 * self.units.sets.count + 0.5 * self.units.count
        return self._fill(block_rows, start, drawn, *self._law, cost=cost)

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        counts = np.zeros((n_tiles, self.units.count, TILE), np.uint8)
        return self._fill(block_counts, first_tile, counts, *self._law, cost=1.5 * counts[0].size)
