"""Rows of weights, for kernels that serve a tile of replicates and the data themselves alike.

A tile is (units, 64). The data are one replicate, whose weights are a plain (units,) array. The
number of dimensions is known when a kernel is compiled, so each case gets its own code.
"""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import Compiled, inline, kernel
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.weighted_sums import TILE


def readers(lanes: int) -> tuple[Compiled, Compiled]:
    """Functions that read so many lanes: of a unit's weights, and of a slot of a scratch array."""

    def weights(tile: Array, unit: int, lane: int) -> Any:
        if tile.ndim == 1:
            return tile[np.uint64(unit)]
        return simd.convert(simd.load(tile, unit * TILE + lane, lanes), np.float64)

    def kept(tile: Array, scratch: Array, slot: int) -> Any:
        if tile.ndim == 1:
            return scratch[np.uint64(slot)]
        return simd.load(scratch, slot * lanes, lanes)

    for function in (weights, kept):
        function.__qualname__ = f"{function.__name__}_{lanes}"
    return inline(weights), inline(kept)


whole_row, sum_at = readers(TILE)
# For kernels with a scratch array: enough lanes to hide their unpredictable branches, and few
# enough for it to stay in cache.
FEW = 16
part_of_row, kept_at = readers(FEW)


@inline
def put(tile: Array, out: Array, offset: int, value: Vector) -> None:
    """Store what was computed from this tile's weights."""
    if tile.ndim == 1:
        simd.store(out, offset, simd.splat(value, 1))
    else:
        simd.store(out, offset, value)


@inline
def keep_at(tile: Array, scratch: Array, slot: int, value: Vector) -> None:
    put(tile, scratch, slot if tile.ndim == 1 else slot * FEW, value)


@inline
def add_to(tile: Array, out: Array, offset: int, value: Vector) -> None:
    if tile.ndim == 1:
        simd.store(out, offset, simd.load(out, offset, 1) + value)
    else:
        simd.store(out, offset, simd.load(out, offset, TILE) + value)


@kernel
def unpack_masks(start: int, stop: int, masks: Array, tiles: Array) -> None:
    """(groups, tiles, units) masks as tiles of zeros and ones, with one group after another."""
    groups, _, units = masks.shape
    for tile in range(start, stop):
        for group in range(groups):
            for unit in range(units):
                chosen = simd.convert(simd.from_bits(masks[group, tile, unit], TILE), np.uint8)
                simd.store(tiles[tile], (group * units + unit) * TILE, chosen)
