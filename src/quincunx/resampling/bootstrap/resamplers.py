"""Ways of redrawing units. Each gives sums of features, tiles of weights, or unit numbers."""

import itertools
from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.bootstrap.blocks import block_rows, block_sums
from quincunx.kernels.bootstrap.counts import LEAST_POISSON_ROWS, MOST_ROWS, count_sums
from quincunx.kernels.bootstrap.indices import count_rows, draw_rows
from quincunx.kernels.bootstrap.weights import dirichlet_sums, dirichlet_weights, multinomial_counts
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.bootstrap.units import Units
from quincunx.runner import spread
from quincunx.seeds import derive_key

_NO_COUNTS = np.empty((0, 0, TILE), np.uint8)
_NO_WEIGHTS = np.empty((0, 0, TILE))
_DOMINATES = 1e6
_SAMPLED = 256


class Resampler:
    """Draws the replicates of a key. `sums` and `tiles` describe the same resamples.

    `RowResampler` and `Dirichlet` give those two for a batch too, whose keys lie end to end.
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


def _multinomial(key: Key, spans: Array, copies: Array, first_tile: int, n_tiles: int) -> Array:
    counts = np.empty((n_tiles, copies.size, TILE))
    cost = 40.0 * TILE * copies.size
    spread(multinomial_counts, n_tiles, key, first_tile, spans, copies, counts, cost=cost)
    return counts


class RowResampler(Resampler):
    """The ordinary bootstrap. `indices` has the same law as `tiles`, with other draws."""

    def __init__(self, units: Units, key: Key) -> None:
        super().__init__(units, key)
        self._segments = spans = units.spans
        self._edges = units.sets.edges
        if units.count < LEAST_POISSON_ROWS * len(spans):
            self.cost_per_unit = 0.6  # small strata draw every row
        self._pieces: tuple[Array, Array] | None = None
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
        self._segments, self._pieces = np.array(segments), (np.array(spans), np.array(copies))
        assert self.units.offsets is None  # so large a data set is run alone
        self._edges = np.array([0, len(segments)])

    def _run(self, features: Array, first_tile: int, n_tiles: int, kept: Array) -> Array:
        shares = _NO_WEIGHTS
        if self._pieces is not None:
            shares = _multinomial(
                derive_key(self.key, "pieces"), *self._pieces, first_tile, n_tiles
            )
        arguments = (first_tile, self._segments, self._edges, shares, features)
        return self._drawn(count_sums, len(features), n_tiles, *arguments, kept=kept)

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        return self._run(features, first_tile, n_tiles, _NO_COUNTS)

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        counts = np.empty((n_tiles, self.units.count, TILE), np.uint8)
        self._run(np.empty((0, 0)), first_tile, n_tiles, counts)
        return counts

    def indices(self, start: int, stop: int) -> Array:
        drawn = np.empty((stop - start, self.units.count), np.uint32)
        cost = 40 + 0.5 * self.units.count
        spread(draw_rows, len(drawn), self.key, start, self.units.spans, drawn, cost=cost)
        return drawn


class CountedRowResampler(Resampler):
    """The ordinary bootstrap of data in which each unit stands for ``copies`` equal rows."""

    bytes_per_weight = 8
    cost_per_unit = 40.0

    def __init__(self, units: Units, key: Key, copies: Array) -> None:
        super().__init__(units, key)
        self.copies = copies

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        return _multinomial(self.key, self.units.spans, self.copies, first_tile, n_tiles)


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
        weights = np.empty((n_tiles, self.units.count, TILE))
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
        weights = np.empty((n_tiles, self.units.count, TILE))
        arguments = (self.key, first_tile, self.units.spans, self.copies, weights)
        spread(dirichlet_weights, n_tiles, *arguments, cost=TILE * self.cost(0))
        return weights


class BlockResampler(Resampler):
    """Blocks of consecutive rows; each stratum is a series of its own."""

    bytes_per_weight = 5

    def __init__(self, units: Units, key: Key, length: float, geometric: bool) -> None:
        super().__init__(units, key)
        self._law = (units.spans, float(length), geometric)
        self._running: tuple[Any, tuple[Array, Array] | None] = (None, None)
        self.cost_per_unit = 2 / length

    def _cumulative(self, features: Array) -> tuple[Array, Array] | None:
        """Running sums and those of whole blocks; None if a huge row would drown the others."""
        seen, tables = self._running
        if seen is features:
            return tables
        running, whole = np.zeros((len(features), 2 * self.units.count)), np.empty_like(features)
        length = int(self._law[1])
        for low, high, _ in self.units.spans.tolist():
            series, n = running[:, 2 * low : 2 * high], high - low
            np.cumsum(features[:, low:high], axis=1, out=series[:, 1 : n + 1])
            np.add(series[:, 1:n], series[:, n, None], out=series[:, n + 1 :])
            np.subtract(series[:, length : length + n], series[:, :n], out=whole[:, low:high])
        sizes = abs(features)
        some = sizes[:, :: -(-self.units.count // _SAMPLED)]
        typical = np.sort(np.where(some > 0, some, np.inf))[
            np.arange(len(some)), np.count_nonzero(some, axis=1) // 2
        ]
        tables = None if (sizes.max(axis=1) > _DOMINATES * typical).any() else (running, whole)
        self._running = (features, tables)
        return tables

    def sums(self, features: Array, first_tile: int, n_tiles: int) -> Array:
        tables = self._cumulative(features)
        if tables is None:
            parts = [Resampler.sums(self, features, first_tile + t, 1) for t in range(n_tiles)]
            return np.concatenate(parts, axis=-1)
        sums = np.zeros((self.units.slots, len(features), n_tiles * TILE))
        arguments = (self.key, first_tile * TILE, *self._law, *tables, sums)
        spread(block_sums, n_tiles * TILE, *arguments, cost=50 + self.cost(0))
        return sums

    def indices(self, start: int, stop: int) -> Array:
        drawn = np.empty((stop - start, self.units.count), np.uint32)
        cost = 50 + 0.5 * self.units.count
        spread(block_rows, len(drawn), self.key, start, *self._law, drawn, cost=cost)
        return drawn

    def tiles(self, first_tile: int, n_tiles: int) -> Array:
        drawn = self.indices(first_tile * TILE, (first_tile + n_tiles) * TILE)
        counts = np.zeros((n_tiles, self.units.count, TILE), np.uint8)
        spread(count_rows, n_tiles, drawn, counts, cost=drawn.size / n_tiles)
        return counts
