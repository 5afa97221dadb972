"""The arrangements of a design, at random or all in turn, as orders, masks or sums."""

import functools

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.permutation.enumeration import enumerate_masks, enumerate_orders
from quincunx.kernels.permutation.masks import MOST_ROWS, flip_sums, group_sums, share_places
from quincunx.kernels.permutation.shuffles import shuffle_rows, shuffled_sums
from quincunx.kernels.random.bounded import FIELDS
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.permutation.design import Design
from quincunx.runner import spread
from quincunx.seeds import derive_key


class Arrangements:
    """`masks` and `sums` describe the same arrangements; `orders` has the same law."""

    def __init__(self, design: Design) -> None:
        self.design = design

    def orders(self, start: int, stop: int) -> Array:
        """The unit put in the place of each, as uint32 (replicates, units)."""
        raise NotImplementedError

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        """Which replicates put each unit in each group, as the bits of (groups, tiles, units)."""
        raise NotImplementedError

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        """Sums of (features, units) for the first groups, as (groups, features, replicates)."""
        sums = np.zeros((groups, len(features), n_tiles * TILE))
        spans = np.array([[0, self.design.count, 0]])
        for masks, out in zip(self.masks(first_tile, n_tiles), sums):
            spread(tile_sums, n_tiles, masks, spans, features, out[None], cost=20.0 + features.size)
        return sums

    def cost(self, n_features: int) -> float:
        """Nanoseconds for one replicate of `sums`."""
        strata, groups = self.design.sizes.shape
        return 2 + 0.5 * strata + self.design.count * (0.06 * (groups - 1) + 0.02 * n_features)


class Shuffles(Arrangements):
    def __init__(self, design: Design, key: Key) -> None:
        super().__init__(design)
        self.key = key

    @functools.cached_property
    def _segments(self) -> tuple[Array, Array | None]:
        """The strata as the kernel takes them, and the pieces into which large ones are cut."""
        sizes = self.design.sizes
        segments = np.full((len(sizes), sizes.shape[1] + 1), -1)
        segments[:, :-1] = sizes
        if self.design.count <= MOST_ROWS or sizes.sum(axis=1).max() <= MOST_ROWS:
            return segments, None
        rows = sizes.sum(axis=1)
        counts = -(-rows // MOST_ROWS)
        pieces = [
            (stratum, min(MOST_ROWS, rows[stratum] - done))
            for stratum in np.flatnonzero(counts > 1)
            for done in range(0, rows[stratum], MOST_ROWS)
        ]
        segments = np.repeat(segments, counts, axis=0)
        segments[np.repeat(counts > 1, counts), -1] = np.arange(len(pieces))
        return segments, np.array(pieces)

    @functools.cached_property
    def _choices(self) -> Array:
        edges, count = self.design.edges, self.design.count
        choices = np.ones(-(-count // FIELDS) * FIELDS, np.uint32)
        choices[:count] = np.arange(1, count + 1) - np.repeat(edges[:-1], np.diff(edges))
        return choices

    def orders(self, start: int, stop: int) -> Array:
        orders = np.empty((stop - start, self.design.count), np.uint32)
        cost = 40 + self.design.count
        spread(shuffle_rows, len(orders), self.key, start, self._choices, orders, cost=cost)
        return orders

    def _run(
        self, features: Array, groups: int, first_tile: int, n_tiles: int, kept: Array
    ) -> Array:
        sums = np.zeros((groups, len(features), n_tiles * TILE))
        (segments, pieces), sizes = self._segments, self.design.sizes
        shares = np.empty(
            (n_tiles, 0 if pieces is None else len(pieces), sizes.shape[1], TILE), np.uint16
        )
        if pieces is not None:
            sharing = (derive_key(self.key, "pieces"), first_tile, sizes, pieces, shares)
            spread(share_places, n_tiles, *sharing, cost=50.0 * shares[0].size)
        arguments = (self.key, first_tile, segments, shares, features, sums, kept)
        spread(group_sums, n_tiles, *arguments, cost=TILE * self.cost(groups * len(features)))
        return sums

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        return self._run(features, groups, first_tile, n_tiles, np.empty((0, 0, 0), np.uint64))

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.empty((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        self._run(np.empty((0, 0)), 0, first_tile, n_tiles, masks)
        return masks


class ManyGroups(Shuffles):
    """Masks take a pass for each group, so with many groups one whole shuffle is quicker."""

    LEAST = 16

    @functools.cached_property
    def _runs(self) -> Array:
        """The group and size of each cell that has units, which in small strata are few."""
        sizes = self.design.sizes
        return np.column_stack([np.nonzero(sizes)[1], sizes[sizes > 0]])

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        sums = np.zeros((self.design.sizes.shape[1], len(features), n_tiles * TILE))
        arguments = (self.key, first_tile * TILE, self._choices, self._runs, features, sums)
        spread(shuffled_sums, n_tiles * TILE, *arguments, cost=self.cost(groups * len(features)))
        return sums[:groups]

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.zeros((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        for r, order in enumerate(self.orders(first_tile * TILE, (first_tile + n_tiles) * TILE)):
            masks[self.design.groups, r // TILE, order] |= np.uint64(1 << r % TILE)
        return masks

    def cost(self, n_features: int) -> float:
        return 40 + self.design.count * (1 + 0.5 * n_features / self.design.sizes.shape[1])


class Enumeration(Arrangements):
    def __init__(self, design: Design) -> None:
        super().__init__(design)
        sizes = design.sizes.ravel()
        runs = np.ones(design.count, np.int64) if design.ordered else np.repeat(sizes, sizes)
        self._layout = (design.edges, np.array(design.arrangements_by_stratum()), runs)

    def orders(self, start: int, stop: int) -> Array:
        orders = np.empty((stop - start, self.design.count), np.uint32)
        spread(
            enumerate_orders, len(orders), start, *self._layout, orders, cost=5 + orders.shape[1]
        )
        return orders

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.zeros((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        arguments = (first_tile, *self._layout, self.design.groups, masks)
        spread(enumerate_masks, n_tiles, *arguments, cost=TILE * self.cost(0))
        return masks

    def cost(self, n_features: int) -> float:
        # A step rewrites about as many rows as lie between two of the rarer labels.
        return 15 + self.design.count * (
            0.02 * n_features + 2 / self.design.sizes.sum(axis=0).min()
        )


class CoinFlips(Shuffles):
    """For strata of two units, where a coin picks the one for the first group.

    The group's sum is that of the second units, plus the differences of the pairs whose first won.
    """

    sums = Arrangements.sums  # under its own masks

    def _flip(self, differences: Array, first_tile: int, n_tiles: int, kept: Array) -> Array:
        sums = np.zeros((len(differences), n_tiles * TILE))
        cost = TILE * self.cost(len(differences))
        spread(flip_sums, n_tiles, self.key, first_tile, differences, sums, kept, cost=cost)
        return sums

    def sums_of_differences(self, differences: Array, first_tile: int, n_tiles: int) -> Array:
        return self._flip(differences, first_tile, n_tiles, np.empty((0, 0), np.uint64))

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        won = np.empty((n_tiles, self.design.count // 2), np.uint64)
        self._flip(np.empty((0, won.shape[1])), first_tile, n_tiles, won)
        first = np.stack([won, ~won], axis=-1).reshape(n_tiles, -1)
        return np.stack([first, ~first])

    def cost(self, n_features: int) -> float:
        return 1 + self.design.count * (0.003 + 0.01 * n_features)


def members(masks: Array) -> Array:
    """Masks as truth values, with (tiles, units) turned into (replicates, units)."""
    bits = np.unpackbits(masks[..., None].astype("<u8").view(np.uint8), axis=-1, bitorder="little")
    return np.swapaxes(bits, -1, -2).reshape(*masks.shape[:-2], -1, masks.shape[-1]).view(bool)
