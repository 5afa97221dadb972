"""Concordant less discordant pairs, in O(n log n): under weights, and under permutations."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.lanes import FEW, keep_at, kept_at, part_of_row, put
from quincunx.kernels.statistics.weighted_sums import TILE

_DIGIT = 4  # bits of a code that one level of the wide tree tells apart
_FAN = 1 << _DIGIT
_AFTER = np.triu(np.ones((_FAN, _FAN), np.int32), 1)


@inline
def _add(tile: Array, tree: Array, node: int, weight: Vector) -> None:
    keep_at(tile, tree, node, kept_at(tile, tree, node) + weight)


@kernel
def weighted_tau(
    start: int, stop: int, tiles: Array, x: Array, y: Array, units: Array, out: Array
) -> None:
    """Kendall's tau-b of each outcome under each tile, by Knight's (1966) count.

    Rows are in order of x and then y, which is coded from 1 for its greatest value. So a row is
    discordant with just the earlier ones of lower code, whose weight a Fenwick tree holds. Pairs
    that are not discordant are concordant or tied, and ties are counted by squaring their weights.
    """
    n, lanes = x.shape[1], 1 if tiles.ndim == 2 else FEW
    tree = np.empty((y.max() + 1) * lanes)
    for item in range(start, stop):
        index, j = divmod(item, len(x))
        tile, size = tiles[index], y[j].max() + 1
        for lane in range(0, 1 if tiles.ndim == 2 else TILE, FEW):
            tree[:] = 0.0
            zero = part_of_row(tile, 0, lane) * 0.0
            discordant = total = same_x = same_both = x_apart = y_apart_within_x = zero
            for i in range(n):
                if i and x[j, i] != x[j, i - 1]:
                    total, same_x, same_both = total + same_x, zero, zero
                elif i and y[j, i] != y[j, i - 1]:
                    same_both = zero
                weight, above, node = part_of_row(tile, units[j, i], lane), zero, y[j, i] - 1
                x_apart = x_apart + weight * total
                y_apart_within_x = y_apart_within_x + weight * (same_x - same_both)
                same_x, same_both = same_x + weight, same_both + weight
                while node > 0:
                    above, node = above + kept_at(tile, tree, node), node & (node - 1)
                discordant, node = discordant + weight * above, y[j, i]
                while node < size:
                    _add(tile, tree, node, weight)
                    node += node & -node
            for node in range(size - 1, 0, -1):  # the tree becomes each code's own weight
                if node + (node & -node) < size:
                    _add(tile, tree, node + (node & -node), zero - kept_at(tile, tree, node))
            y_apart = before = zero
            for node in range(1, size):
                y_apart = y_apart + kept_at(tile, tree, node) * before
                before = before + kept_at(tile, tree, node)
            lead = y_apart - y_apart_within_x - discordant * 2.0
            at = j * out.shape[2] + index * TILE + lane
            put(tile, out, at, lead / simd.sqrt(x_apart * y_apart))


@inline
def _below(tree: Array, starts: Array, code: int) -> int:
    count = 0
    for level in range(starts.size):
        count += tree[np.uint64(starts[level] + (code >> _DIGIT * level))]
    return count


@inline
def _insert(tree: Array, starts: Array, code: int) -> None:
    for level in range(starts.size):
        digits = code >> _DIGIT * level
        at = starts[level] + (digits & -_FAN)
        after = simd.load(_AFTER, (digits & _FAN - 1) * _FAN, _FAN)
        simd.store(tree, at, simd.load(tree, at, _FAN) + after)


@kernel
def permuted_leads(
    start: int,
    stop: int,
    orders: Array,
    edges: Array,
    places: Array,
    x: Array,
    y: Array,
    leads: Array,
) -> None:
    """Concordant less discordant pairs, when sorted ``x`` meets the codes ``y[order[places]]``.

    The codes seen so far are counted in a tree with 16 branches to a node, each of which holds the
    count of those to its left. So a query reads one number a level, and an entry adds one vector.
    An item is one order of one data set, whose rows lie between ``edges`` and are numbered from 0.
    """
    codes, levels = 1 + y[:, edges[start // len(orders)] : edges[-(-stop // len(orders))]].max(), 1
    while codes >> _DIGIT * levels:
        levels += 1
    starts, size = np.empty(levels, np.int64), 0
    for level in range(levels):
        starts[level] = size
        size += (codes >> _DIGIT * level | _FAN - 1) + 1
    tree, met = np.empty(size, np.int32), np.empty(x.shape[1], np.int64)
    for item in range(start, stop):
        own, r = divmod(item, len(orders))
        low, n = edges[own], edges[own + 1] - edges[own]
        for j in range(len(x)):
            tree[:] = 0
            ranks, seconds, where, order = x[j, low:], y[j, low:], places[j, low:], orders[r]
            for i in range(n):
                met[i] = seconds[order[np.uint64(where[i])]]
            lead = entered = 0
            for i in range(n):
                while ranks[np.uint64(entered)] != ranks[i]:  # rows tied in x wait for each other
                    _insert(tree, starts, met[np.uint64(entered)])
                    entered += 1
                lead += _below(tree, starts, met[i]) + _below(tree, starts, met[i] + 1) - entered
            leads[j, item] = lead
