"""A design matrix's X'X, and refusing one whose columns a likelihood cannot tell apart."""

import functools
from collections.abc import Sequence

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.kernels.regression import products as kernels
from quincunx.runner import spread

# The share of a column's length that the others must leave unexplained. The information holds its
# square, so here a standard error still has three digits.
_LEAST_SHARE = 5e-7
_ROUNDING = 1e-11  # a share this small is exact collinearity
_MOST_SHARES, _SHARES_BYTES = 64, 2**23


def products_of(columns: Array) -> Array:
    """X'X. The shares of the rows depend on its shape alone, so threads change no digit."""
    size, rows = columns.shape
    side = size + -size % 3
    shares = max(
        1, min(_MOST_SHARES, rows // (4 * kernels.BLOCK), 2 + _SHARES_BYTES // side**2 // 8)
    )
    table, cost = np.zeros((shares, side, side)), kernels.PRODUCT_COST * side * (side + 20) / 2
    spread(kernels.add_products, shares, columns, table, cost=cost * rows / shares)
    total = (np.add.reduce(table) if shares > 1 else table[0])[:size, :size]
    return np.where(_lower(size), total, total.T)


@functools.lru_cache(maxsize=8)
def _lower(size: int) -> Array:
    return np.tri(size, dtype=bool)


def inverse_root(products: Array) -> Array:
    """The inverse of the lower Cholesky factor, with rows of zeros from where there is none."""
    root, inverse = np.zeros((2, *products.shape))
    kernels.invert_root(products, root, inverse)
    return np.asarray(inverse)


def require_independent(
    columns: Array, names: Sequence[str], products: Array, inverse: Array
) -> None:
    """Name the first column that adds nothing to those before it, from X'X and `inverse_root`."""
    size, rows = columns.shape
    if rows < size:
        raise ValueError(
            f"the formula has {size:,} coefficients, which {rows:,} different row"
            f"{'s' * (rows > 1)} cannot determine; drop some terms"
        )
    diagonal = products.diagonal()
    for j in (j for j, square in enumerate(diagonal.tolist()) if not 1e-280 < square < 1e280):
        if columns[j].any():
            raise ValueError(
                f"the column {names[j]!r} holds values of size {np.abs(columns[j]).max():.3g}, "
                "whose squares are beyond the range of floats; change its units"
            )
        raise ValueError(all_zero(names[j]))
    squares = np.einsum("k,jk,jk->j", diagonal, inverse, inverse).tolist()
    last = next((j for j, square in enumerate(squares) if not 0 < square < _LEAST_SHARE**-2), size)
    if last == size:
        return
    *earlier, own = columns[: last + 1] / np.sqrt(diagonal[: last + 1, None])
    parts = np.linalg.lstsq(np.transpose(earlier), own)[0]
    others = [name for name, part in zip(names, abs(parts)) if part > 1e-6 * abs(parts).max()]
    if np.linalg.norm(own - parts @ earlier) < _ROUNDING * np.linalg.norm(parts):
        raise ValueError(collinear(names[last], others))
    raise ValueError(
        f"the columns are nearly collinear: {names[last]!r} is a combination of "
        f"{shown(others, 12)} to six digits, so their coefficients cannot be told apart; drop one "
        "of them, or if they lie far from zero, as dates do, use center(x) or poly(x, degree)"
    )


def all_zero(name: object) -> str:
    return (
        f"the column {name!r} is all zero, so it has no coefficient; drop it, or if it is a "
        "combination of levels that never occurs, simplify the term"
    )


def collinear(name: object, others: Sequence[object]) -> str:
    return (
        f"the columns are collinear: {name!r} is a combination of {shown(others, 12)}, so their "
        "coefficients cannot be told apart; drop one of them"
    )
