"""Ranks along the last axis."""

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.kernels.statistics.ranks import counted_midranks, sorted_midranks
from quincunx.kernels.statistics.sorting import sort_rows
from quincunx.runner import spread
from quincunx.statistics.reweighted.base import in_order, unsorted

_LONGEST_COUNTED, _FEWEST_COUNTED = 128, 256  # rows: their length, and their number
_SHORTEST_SORTED, _FEWEST_SORTED, _MANY_VALUES = 16, 4, 2**15


def argsort(rows: Array) -> Array:
    """``np.argsort``, on all threads where there are many rows."""
    n = rows.shape[-1]
    if rows.size < _MANY_VALUES or not _SHORTEST_SORTED <= n <= rows.size // _FEWEST_SORTED:
        return np.argsort(rows)
    flat = for_kernels(rows).reshape(-1, n)
    orders, failed = np.empty(flat.shape, np.int64), np.empty(len(flat), bool)
    spread(sort_rows, len(flat), flat, (n.bit_length() + 7) // 2, orders, failed, cost=8.0 * n)
    orders[failed] = np.argsort(flat[failed])
    return orders.reshape(rows.shape)


def midranks(values: Array) -> Array:
    """Ranks from 1; tied values share the mean of theirs."""
    rows = for_kernels(values).reshape(-1, values.shape[-1])
    ranks, (count, n) = np.empty(rows.shape), rows.shape
    if n <= _LONGEST_COUNTED and count >= _FEWEST_COUNTED:
        spread(counted_midranks, count, rows, ranks, cost=20 + 0.12 * n * n)
    else:
        spread(sorted_midranks, count, rows, argsort(rows), ranks, cost=3.0 * n)
    return ranks.reshape(values.shape)


def runs_of_ties(ordered: Array, first: int = 0) -> Array:
    """The runs of equal values along the last axis, numbered from ``first``."""
    steps = np.empty(ordered.shape, np.int64)
    steps[..., 0], steps[..., 1:] = first, ordered[..., 1:] != ordered[..., :-1]
    return steps.cumsum(axis=-1)


def dense_ranks(rows: Array) -> Array:
    """Each row's distinct values, numbered in order from 1."""
    order = argsort(rows)
    return unsorted(runs_of_ties(in_order(rows, order), 1), order)
