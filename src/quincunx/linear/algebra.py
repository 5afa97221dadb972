"""Linear algebra on long columns, whose bits do not depend on the number of threads."""

from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.algebra import ROWS, combine_columns, invert_transposed, reflect_pieces
from quincunx.runner import spread
from quincunx.runner.steps import steps

_NANOSECONDS_PER_ENTRY = 20  # so that a step's arrays take some tens of megabytes
_FEW = 50  # numbers, of which Python finds the least sooner than NumPy


def in_pieces(
    compute: Callable[[Array], Array], values: Array, entries: float, ndim: int = 1
) -> Array:
    """``compute(values)``, for one response's of ``ndim`` axes, or for many a few at a time.

    ``entries`` is the size of the arrays that it makes for each response.
    """
    if values.ndim == ndim:
        return compute(values)
    pieces = steps(len(values), _NANOSECONDS_PER_ENTRY * (1 + entries), shared=False)
    return np.concatenate([compute(values[some]) for some in pieces])


def lengths(vectors: Array) -> Array:
    """Euclidean norms along the last axis, safe from overflow."""
    norms = np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))
    ends = norms.ravel().tolist() if norms.size < _FEW else [norms.min(), norms.max()]
    if ends and min(ends) > 1e-140 and sum(ends) < 1e140:
        return norms
    return np.asarray(np.hypot.reduce(abs(vectors), axis=-1))


def divisor(length: Array | float) -> Array:
    """To divide each response's values by their length, unless that is 0."""
    return np.asarray(length + (length == 0))[..., None]


def powers_of_two(sizes: Array) -> Array:
    """Near the sizes, and exact to divide by."""
    return np.asarray(np.ldexp(1.0, np.frexp(sizes)[1]))


def combine(transform: Array, columns: Array, out: Array | None = None) -> Array:
    """``transform @ columns``. With a square transform, ``out`` may be the columns themselves."""
    if transform.ndim != 2:
        made = combine(transform.reshape(-1, len(columns)), columns)
        return made.reshape(*transform.shape[:-1], columns.shape[1])
    made = np.empty((len(transform), columns.shape[1])) if out is None else out
    arguments = (np.ascontiguousarray(transform), np.ascontiguousarray(columns), made)
    cost = 20 + 2.0 * transform.size
    for some in steps(-(-made.shape[1] // ROWS), cost):
        spread(combine_columns, some.stop - some.start, some.start, *arguments, cost=cost)
    return made


def triangle_of(columns: Array) -> Array:
    """The R of a QR factorisation, for columns of length about 1; or of each of a stack."""
    p, n = columns.shape[-2:]
    if columns.ndim == 3:
        padded = np.zeros((p, len(columns), n + -n % ROWS))
        padded[..., :n] = columns.swapaxes(0, 1)
        return _triangles(padded.reshape(p, -1), padded.shape[2])
    triangles = _triangles(columns, ROWS * max(64, p // 4))
    return triangles[0] if len(triangles) == 1 else triangle_of(triangles.reshape(-1, p).T.copy())


def _triangles(columns: Array, piece: int) -> Array:
    """The R of each ``piece`` rows."""
    p, n = columns.shape
    triangles = np.zeros((-(-n // piece), p, p))
    cost = ROWS * (0.3 * p + 0.04 * p * p)
    for some in steps(-(-min(n, piece) // ROWS), cost * len(triangles), shared=False):
        arguments = (columns, piece, some.start * ROWS, some.stop * ROWS, triangles)
        spread(reflect_pieces, len(triangles), *arguments, cost=cost * (some.stop - some.start))
    return triangles


def inverse_transpose(triangle: Array) -> Array:
    """The transposed inverse of R: row j makes column j of Q from those of the design matrix."""
    transform = np.zeros(triangle.shape)
    invert_transposed(np.ascontiguousarray(triangle), transform)
    return transform
