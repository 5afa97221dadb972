"""Cutting work on many points so that their values on the rows stay in the cache."""

from collections.abc import Callable, Iterator

import numpy as np

from quincunx.arrays import Array

TERMS_PER_PIECE = 2**18


def pieces(count: int, width: int) -> Iterator[slice]:
    """Runs of points that each have ``width`` values."""
    size = max(1, TERMS_PER_PIECE // width)
    return map(slice, range(0, count, size), range(size, count + size, size))


def in_pieces(compute: Callable[[slice], Array], count: int, width: int) -> Array:
    out = np.empty(count)
    for piece in pieces(count, width):
        out[piece] = compute(piece)
    return out
