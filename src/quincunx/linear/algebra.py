"""Linear algebra on long columns, whose bits do not depend on the number of threads."""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.algebra import ROWS, combine_columns, invert_transposed, reflect_pieces
from quincunx.runner import spread
from quincunx.runner.steps import steps


def lengths(vectors: Array) -> Array:
    """Euclidean norms along the last axis, safe from overflow."""
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    if norms.size and norms.min() > 1e-140 and norms.max() < 1e140:
        return np.asarray(norms)
    return np.asarray(np.hypot.reduce(abs(vectors), axis=-1))


def powers_of_two(sizes: Array) -> Array:
    """Near the sizes, and exact to divide by."""
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1]))


def combine(transform: Array, columns: Array) -> Array:
    """``transform @ columns``."""
    made = np.empty((len(transform), columns.shape[1]))
    arguments = (np.ascontiguousarray(transform), np.ascontiguousarray(columns), made)
    cost = 20 + 2.0 * transform.size
    for some in steps(-(-made.shape[1] // ROWS), cost):
        spread(combine_columns, some.stop - some.start, some.start, *arguments, cost=cost)
    return made


def triangle_of(columns: Array) -> Array:
    """The R of a QR factorisation, for columns of length about 1."""
    p, n = columns.shape
    piece = ROWS * max(64, p // 4)
    triangles = np.zeros((-(-n // piece), p, p))
    cost = ROWS * (0.3 * p + 0.04 * p * p)
    for some in steps(-(-min(n, piece) // ROWS), cost * len(triangles), shared=False):
        arguments = (columns, piece, some.start * ROWS, some.stop * ROWS, triangles)
        spread(reflect_pieces, len(triangles), *arguments, cost=cost * (some.stop - some.start))
    return triangles[0] if n <= piece else triangle_of(triangles.reshape(-1, p).T.copy())


def inverse_transpose(triangle: Array) -> Array:
    """The transposed inverse of R: row j makes column j of Q from those of the design matrix."""
    transform = np.zeros(triangle.shape)
    invert_transposed(np.ascontiguousarray(triangle), transform)
    return transform
