"""Ranks along the last axis."""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.statistics.ranks import counted_midranks, sorted_midranks
from quincunx.runner import spread
from quincunx.statistics.reweighted.base import in_order

_LONGEST_COUNTED, _FEWEST_COUNTED = 128, 256  # rows: their length, and their number


def midranks(values: Array) -> Array:
    """Ranks from 1; tied values share the mean of theirs."""
    rows = np.require(values, np.float64, ["C", "W"]).reshape(-1, values.shape[-1])
    ranks, (count, n) = np.empty(rows.shape), rows.shape
    if n <= _LONGEST_COUNTED and count >= _FEWEST_COUNTED:
        spread(counted_midranks, count, rows, ranks, cost=20 + 0.12 * n * n)
    else:
        spread(sorted_midranks, count, rows, np.argsort(rows), ranks, cost=3.0 * n)
    return ranks.reshape(values.shape)


def dense_ranks(rows: Array) -> Array:
    """Each row's distinct values, numbered in order from 1."""
    order = np.argsort(rows)
    ordered, steps = in_order(rows, order), np.ones(rows.shape, np.int64)
    steps[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    np.put_along_axis(steps, order, steps.cumsum(axis=-1), -1)
    return steps
