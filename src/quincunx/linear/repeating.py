"""Counted rows as their copies, where those are so few that resampling them is quicker."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.linear.least_squares import LeastSquares, solve
from quincunx.runner import require_memory

_MOST_ENTRIES = 2**24  # of a design matrix that is repeated though the counts would serve
_BYTES_PER_ENTRY = 32  # the design matrix, and the copies that a fit makes


def is_worth_repeating(
    fit: LeastSquares, copies_per_draw: int, by_table: bool, strata: Array | None = None
) -> bool:
    """A replicate takes a draw for each distinct row, or ``by_table`` each pair in a stratum."""
    if fit.counts is None:
        return False
    if not by_table:
        return fit.n <= min(copies_per_draw * fit.counts.size, _MOST_ENTRIES / len(fit.basis))
    sizes = fit.counts.size if strata is None else np.bincount(strata)
    return bool(fit.n <= copies_per_draw * np.square(sizes, dtype=np.float64).sum())


def repeat_rows(
    columns: Array, response: Array, names: Sequence[Any], fit: LeastSquares
) -> tuple[Array, Array, LeastSquares]:
    require_memory(
        _BYTES_PER_ENTRY * fit.n * (len(columns) + response.size // fit.n_rows),
        f"moving residuals among {fit.n:,} rows, of which {fit.n_rows:,} are distinct,",
        "use bootstrap(scheme='wild'), which takes the counts as they are",
    )
    columns, response = fit.repeated(columns), fit.repeated(response)
    weights = None if fit.weights is None else fit.repeated(fit.weights)
    return columns, response, solve(columns, response, names, None, weights)
