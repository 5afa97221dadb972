"""Summaries of replicates, some of which may be NaN or infinite."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.kernels.intervals.moments import row_moments
from quincunx.kernels.intervals.selection import row_quantiles
from quincunx.runner import spread


def as_rows(values: Array) -> Array:
    """Values along the last axis, in the one type of matrix that kernels are compiled for."""
    return for_kernels(values.reshape(-1, values.shape[-1]))


def quantiles_of_sorted(rows: Array, levels: Array) -> Array:
    """Each row's quantiles, leaving out NaN, at one row of levels or a row for each."""
    found = np.array(np.broadcast_to(levels, (len(rows), levels.shape[-1])), float, order="C")
    spread(row_quantiles, len(rows), as_rows(rows), found, cost=0.2 * rows.shape[1])
    return found


def finite_moments(replicates: Array) -> tuple[Array, Array, Any]:
    """The mean and standard deviation of the finite replicates, and the number of others."""
    rows, shape = as_rows(replicates), replicates.shape[:-1]
    moments, n_undefined = np.empty((2, len(rows))), np.empty(len(rows), np.int64)
    spread(row_moments, len(rows), rows, moments, n_undefined, cost=20 + 0.6 * rows.shape[1])
    moments = moments.reshape(2, *shape)
    return (
        moments[0],
        moments[1],
        n_undefined.reshape(shape) if shape else n_undefined.item(),
    )
