"""Refusing a design matrix whose columns a likelihood cannot tell apart."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from quincunx.arrays import Array
from quincunx.data.frames import shown

# The share of a column's length that the others must leave unexplained. The information holds its
# square, so here a standard error still has three digits.
_LEAST_SHARE = 5e-7
_ROUNDING = 1e-11  # a share this small is exact collinearity


def require_independent(columns: Array, names: Sequence[str], products: Array) -> None:
    """Name the first column that adds nothing to those before it. ``products`` is X'X."""
    size, rows = columns.shape
    if rows < size:
        raise ValueError(
            f"the formula has {size:,} coefficients, which {rows:,} different row"
            f"{'s' * (rows > 1)} cannot determine; drop some terms"
        )
    lengths = np.sqrt(products.diagonal())
    for j in np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140))).tolist():
        if columns[j].any():
            raise ValueError(
                f"the column {names[j]!r} holds values of size {np.abs(columns[j]).max():.3g}, "
                "whose squares are beyond the range of floats; change its units"
            )
        raise ValueError(
            f"the column {names[j]!r} is all zero, so it has no coefficient; drop it, or if it is "
            "a combination of levels that never occurs, simplify the term"
        )
    root, failed = lapack.dpotrf(products / lengths / lengths[:, None], lower=True)
    done = failed - 1 if failed else size
    growth = np.linalg.norm(lapack.dtrtri(root[:done, :done], lower=True)[0], axis=1)
    last = int(np.argmin(np.append(growth < 1 / _LEAST_SHARE, False)))
    if last == size:
        return
    *earlier, own = columns[: last + 1] / lengths[: last + 1, None]
    parts = np.linalg.lstsq(np.transpose(earlier), own)[0]
    others = shown([n for n, part in zip(names, abs(parts)) if part > 1e-6 * abs(parts).max()], 12)
    if np.linalg.norm(own - parts @ earlier) < _ROUNDING * np.linalg.norm(parts):
        raise ValueError(
            f"the columns are collinear: {names[last]!r} is a combination of {others}, so their "
            "coefficients cannot be told apart; drop one of them"
        )
    raise ValueError(
        f"the columns are nearly collinear: {names[last]!r} is a combination of {others} to six "
        "digits, so their coefficients cannot be told apart; drop one of them, or if they lie far "
        "from zero, as dates do, use center(x) or poly(x, degree)"
    )
