"""The arrangements of a design, at random or all in turn, as orders, masks or sums."""

import functools
from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels.permutation.designs import FEW_UNITS, SHORT_STRATA
from quincunx.kernels.permutation.enumeration import enumerate_masks, enumerate_orders
from quincunx.kernels.permutation.lanes import lane_masks
from quincunx.kernels.permutation.masks import MOST_ROWS, flip_sums, group_sums, share_places
from quincunx.kernels.permutation.shuffles import (
    fill_lanes,
    shuffle_in_lanes,
    shuffle_rows,
    shuffled_dots,
    shuffled_sums,
)
from quincunx.kernels.random.bounded import FIELDS
from quincunx.kernels.statistics.row_sums import permuted_dots
from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums
from quincunx.resampling.permutation.assembly import interleaved
from quincunx.resampling.permutation.design import Design
from quincunx.runner import Task, spread
from quincunx.runner.tiling import Tiled
from quincunx.seeds import derive_key

_NO_MASKS = np.empty((0, 0, 0), np.uint64)
_NO_FEATURES = np.empty((0, 0))


class Arrangements:
    """`masks` and `sums` describe the same arrangements; `orders` has the same law.

    So do `orders` and `dots`. Every data set of a batch has each replicate.
    """

    def __init__(self, design: Design) -> None:
        self.design = design

    def orders(self, start: int, stop: int) -> Array:
        """The unit put in each place, numbered within its data set: uint32 (replicates, units)."""
        raise NotImplementedError

    def lanes(self, first_tile: int, n_tiles: int) -> Array:
        """The `orders` of few units, as the bytes of (tiles, units * 64)."""
        orders = self.orders(first_tile * TILE, (first_tile + n_tiles) * TILE)
        lanes = np.array(orders.reshape(n_tiles, TILE, -1).swapaxes(1, 2), np.uint8, order="C")
        return lanes.reshape(n_tiles, -1)

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        """Which replicates put each unit in each group, as the bits of (groups, tiles, units)."""
        raise NotImplementedError

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        """Sums of (features, units) for the first groups: (groups, features * sets, replicates)."""
        units, width = self.design.unit_sets, n_tiles * TILE
        sums = np.zeros((groups, units.count, len(features), width))
        spans = units.spans()
        for masks, out in zip(self.masks(first_tile, n_tiles), sums):
            spread(tile_sums, n_tiles, masks, spans, features, out, cost=20.0 + 4 * features.size)
        return sums.swapaxes(1, 2).reshape(groups, -1, width)

    def dots(self, moved: Array, fixed: Array, start: int, stop: int) -> Array:
        """Sums of the products of (features, units), as (features * sets, replicates)."""
        return dots_under(self.orders(start, stop), self.design.unit_sets.edges, moved, fixed)

    def dotting(self, score: Callable[..., Array], products: int, footprint: float) -> Task:
        """The task of ``score(self, start, stop)``, which calls `dots` for so many ``products``."""
        cost = 40 * self.design.n_sets + self.design.count + 0.5 * products
        held = 1 if isinstance(self, Shuffles) else 8  # random orders are made only to decide ties
        return Task(functools.partial(score, self), cost, footprint + held * self.design.count)

    def cost(self, n_features: int) -> float:
        """Nanoseconds for one replicate of `sums`."""
        strata, groups = self.design.sizes.shape
        per_unit = 0.06 * (groups - 1) + 0.02 * n_features
        return 2 * self.design.n_sets + 0.5 * strata + self.design.count * per_unit


def dots_under(orders: Array, edges: Array, moved: Array, fixed: Array) -> Array:
    """`Arrangements.dots` under given orders, for data sets whose units lie between ``edges``."""
    sets = edges.size - 1
    dots = np.empty((len(fixed), sets * len(orders)))
    cost = 5 + (0.2 * fixed.size + 0.5 * moved.size) / sets
    spread(permuted_dots, dots.shape[1], orders, edges, moved, fixed, dots, cost=cost)
    return dots.reshape(len(fixed) * sets, len(orders))


def _segments(design: Design) -> tuple[Array, Array, Array | None]:
    """Each set's strata as the kernel takes them, and the pieces into which large ones are cut.

    Only a lone data set may have such large ones.
    """
    sizes = design.sizes
    segments = np.empty((sizes.shape[0], sizes.shape[1] + 1), np.int64)
    segments[:, :-1], segments[:, -1] = sizes, -1
    if design.shared_traits & SHORT_STRATA:
        return design.strata_sets.edges, segments, None
    rows = sizes.sum(axis=1)
    counts = -(-rows // MOST_ROWS)
    pieces = [
        (stratum, min(MOST_ROWS, rows[stratum] - done))
        for stratum in np.flatnonzero(counts > 1)
        for done in range(0, rows[stratum], MOST_ROWS)
    ]
    segments = np.repeat(segments, counts, axis=0)
    segments[np.repeat(counts > 1, counts), -1] = np.arange(len(pieces))
    return np.array([0, len(segments)]), segments, np.array(pieces)


def _choices(design: Design) -> Array:
    edges, count = design.edges, design.count
    choices = np.ones(count + FIELDS, np.uint32)
    choices[:count] = np.arange(1, count + 1) - edges[:-1].repeat(edges[1:] - edges[:-1])
    return choices


class Shuffles(Arrangements):
    """``key`` has a row for each data set of a batch."""

    def __init__(self, design: Design, key: Key) -> None:
        self.design, self.key, self._keys = design, key, key.reshape(-1, 2)

    @property
    def _choices(self) -> Array:
        return self.design.derived(_choices)

    def orders(self, start: int, stop: int) -> Array:
        orders = np.empty((stop - start, self.design.count), np.uint32)
        units = self.design.unit_sets
        arguments = (self._keys, start, units.edges, self._choices, orders)
        cost = 40 + self.design.count / units.count
        spread(shuffle_rows, units.count * len(orders), *arguments, cost=cost)
        return orders

    def dots(self, moved: Array, fixed: Array, start: int, stop: int) -> Array:
        units, count = self.design.unit_sets, stop - start
        dots = np.empty((len(fixed), units.count * count))
        arguments = (self._keys, start, units.edges, self._choices, moved, fixed, dots)
        cost = 45 + (self.design.count + 0.2 * fixed.size + 0.5 * moved.size) / units.count
        spread(shuffled_dots, units.count * count, *arguments, cost=cost)
        return dots.reshape(len(fixed) * units.count, count)

    def _run(
        self, features: Array, groups: int, first_tile: int, n_tiles: int, kept: Array
    ) -> Array:
        (sets, segments, pieces), design = self.design.derived(_segments), self.design
        sizes, items, count = design.sizes, design.n_sets * n_tiles, features.shape[0]
        sums = np.zeros((groups, count, items * TILE))
        shares = np.empty(
            (n_tiles, 0 if pieces is None else len(pieces), sizes.shape[1], TILE), np.uint16
        )
        if pieces is not None:
            sharing = (derive_key(self.key, "pieces"), first_tile, sizes, pieces, shares)
            spread(share_places, n_tiles, *sharing, cost=50.0 * shares[0].size)
        layout = (sets, design.unit_sets.edges, segments, shares)
        cost = TILE * self.cost(groups * count) / design.n_sets
        spread(group_sums, items, self._keys, first_tile, *layout, features, sums, kept, cost=cost)
        return sums.reshape(groups, count * design.n_sets, n_tiles * TILE)

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        return self._run(features, groups, first_tile, n_tiles, _NO_MASKS)

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.empty((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        self._run(_NO_FEATURES, 0, first_tile, n_tiles, masks)
        return masks


class LaneShuffles(Shuffles):
    """Few units are shuffled for a whole tile at once, one replicate to a vector lane."""

    @classmethod
    def if_few(cls, design: Design, key: Key) -> Shuffles:
        return (cls if design.shared_traits & FEW_UNITS else Shuffles)(design, key)

    sums = Arrangements.sums  # under its own masks

    def _dots(self, moved: Array, fixed: Array, first_tile: int, n_tiles: int) -> Array:
        units = self.design.unit_sets
        dots = np.empty((len(fixed), units.count * n_tiles * TILE))
        arguments = (self._keys, first_tile, units.edges, self._choices, moved, fixed, dots)
        cost = TILE * 0.5 * (self.design.count + fixed.size) / units.count
        spread(shuffle_in_lanes, units.count * n_tiles, *arguments, cost=cost)
        return dots.reshape(len(fixed) * units.count, n_tiles * TILE)

    def lanes(self, first_tile: int, n_tiles: int) -> Array:
        units = self.design.unit_sets
        lanes = np.empty((n_tiles, self.design.count * TILE), np.uint8)
        arguments = (self._keys, first_tile, units.edges, self._choices, lanes)
        spread(
            fill_lanes, units.count * n_tiles, *arguments, cost=0.5 * lanes[0].size / units.count
        )
        return lanes

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        design, sets = self.design, self.design.strata_sets
        masks = np.empty((design.sizes.shape[1], n_tiles, design.count), np.uint64)
        arguments = (self.lanes(first_tile, n_tiles), sets.edges, design.edges, design.sizes, masks)
        spread(lane_masks, sets.count * n_tiles, *arguments, cost=2 * masks[:, 0].size / sets.count)
        return masks

    def _places(self, first_tile: int, n_tiles: int) -> Array:
        lanes = self.lanes(first_tile, n_tiles).reshape(n_tiles, -1, TILE)
        return np.array(lanes.swapaxes(1, 2), np.uint32, order="C").reshape(n_tiles * TILE, -1).T

    def orders(self, start: int, stop: int) -> Array:
        return Tiled(self._places)(start, stop).T

    def dots(self, moved: Array, fixed: Array, start: int, stop: int) -> Array:
        return Tiled(functools.partial(self._dots, moved, fixed))(start, stop)

    def dotting(self, score: Callable[..., Array], products: int, footprint: float) -> Task:
        cost = 0.5 * (self.design.count + products)
        return Task(functools.partial(score, self), cost, footprint, TILE)


class ManyGroups(Shuffles):
    """Masks take a pass for each group, so with many groups one whole shuffle is quicker."""

    LEAST = 16

    @functools.cached_property
    def _runs(self) -> tuple[Array, Array]:
        """Each set's cells that have units (few, in small strata), and their groups and sizes."""
        sizes = self.design.sizes
        strata, groups = np.nonzero(sizes)
        sets = strata.searchsorted(self.design.strata_sets.edges)
        return sets, np.column_stack([groups, sizes[sizes > 0]])

    def sums(self, features: Array, groups: int, first_tile: int, n_tiles: int) -> Array:
        units, width = self.design.unit_sets, n_tiles * TILE
        sums = np.zeros((self.design.sizes.shape[1], len(features), units.count * width))
        arguments = (self._keys, first_tile * TILE, units.edges, self._choices, *self._runs)
        cost = self.cost(groups * len(features)) / units.count
        spread(shuffled_sums, sums.shape[2], *arguments, features, sums, cost=cost)
        return sums[:groups].reshape(groups, -1, width)

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.zeros((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        orders = self.orders(first_tile * TILE, (first_tile + n_tiles) * TILE)
        for r, order in enumerate(self.design.in_batch(orders)):
            masks[self.design.groups, r // TILE, order] |= np.uint64(1 << r % TILE)
        return masks

    def cost(self, n_features: int) -> float:
        per_unit = 1 + 0.5 * n_features / self.design.sizes.shape[1]
        return 40 * self.design.n_sets + self.design.count * per_unit


class Enumeration(Arrangements):
    """A data set that has had all its arrangements starts again."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        sizes = design.sizes.ravel()
        runs = np.ones(design.count, np.int64) if design.ordered else np.repeat(sizes, sizes)
        self._layout = (design.strata_sets.edges, design.edges, design.ways, runs)
        # A step rewrites about as many rows as lie between two of the rarer labels.
        rewritten = design.count / design.sizes.sum(axis=0).min()
        self._step_cost = design.n_sets * (15 + 2 * rewritten)

    def orders(self, start: int, stop: int) -> Array:
        orders, sets = np.empty((stop - start, self.design.count), np.uint32), self.design.n_sets
        cost = 5 + self.design.count / sets
        spread(enumerate_orders, sets * len(orders), start, *self._layout, orders, cost=cost)
        return orders

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        masks = np.zeros((self.design.sizes.shape[1], n_tiles, self.design.count), np.uint64)
        arguments, sets = (first_tile, *self._layout, self.design.groups, masks), self.design.n_sets
        spread(enumerate_masks, sets * n_tiles, *arguments, cost=TILE * self._step_cost / sets)
        return masks

    def cost(self, n_features: int) -> float:
        return self._step_cost + self.design.count * 0.02 * n_features


class Unmoved(Arrangements):
    """The data's own arrangement, whose score must be rounded as those of the others are."""

    def orders(self, start: int, stop: int) -> Array:
        units = self.design.unit_sets
        order = np.arange(self.design.count) - units.to_rows(units.starts)
        return np.tile(order.astype(np.uint32), (stop - start, 1))

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        is_in = self.design.groups == np.arange(self.design.sizes.shape[1])[:, None, None]
        return np.repeat(is_in * ~np.uint64(0), n_tiles, axis=1)


class CoinFlips(Shuffles):
    """For strata of two units, where a coin picks the one for the first group.

    The group's sum is that of the second units, plus the differences of the pairs whose first won.
    """

    sums = Arrangements.sums  # under its own masks

    def _flip(self, differences: Array, first_tile: int, n_tiles: int, kept: Array) -> Array:
        pairs, count = self.design.strata_sets, len(differences)
        sums = np.zeros((count, pairs.count * n_tiles * TILE))
        arguments = (self._keys, first_tile, pairs.edges, differences, sums, kept)
        cost = TILE * self.cost(count) / pairs.count
        spread(flip_sums, pairs.count * n_tiles, *arguments, cost=cost)
        return sums.reshape(count * pairs.count, n_tiles * TILE)

    def sums_of_differences(self, differences: Array, first_tile: int, n_tiles: int) -> Array:
        return self._flip(differences, first_tile, n_tiles, np.empty((0, 0), np.uint64))

    def masks(self, first_tile: int, n_tiles: int) -> Array:
        won = np.empty((n_tiles, self.design.count // 2), np.uint64)
        self._flip(np.empty((0, won.shape[1])), first_tile, n_tiles, won)
        first = interleaved([won, ~won])
        return np.stack([first, ~first])

    def cost(self, n_features: int) -> float:
        return self.design.n_sets + self.design.count * (0.003 + 0.01 * n_features)


def members(masks: Array) -> Array:
    """Masks as truth values, with (tiles, units) turned into (replicates, units)."""
    bits = np.unpackbits(masks[..., None].astype("<u8").view(np.uint8), axis=-1, bitorder="little")
    return np.swapaxes(bits, -1, -2).reshape(*masks.shape[:-2], -1, masks.shape[-1]).view(bool)


class Memberships:
    """One group's `members`, read from its masks only where they are asked for."""

    def __init__(self, masks: Array) -> None:
        self._masks = masks

    def __getitem__(self, where: tuple[Array, Array]) -> Array:
        tiles, lanes = np.divmod(where[0], TILE)
        return self._masks[tiles, where[1]] >> lanes.astype(np.uint64) & np.uint64(1)
