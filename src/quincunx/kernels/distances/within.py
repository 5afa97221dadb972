"""Squared distances within groups, each over its group's size, for many regroupings.

Distances are multiplied by ``scale`` as they are read, so that their squares cannot overflow.
Every term is positive, so nothing cancels.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine

WORD = 64  # columns, whose membership of a group is one word
TOGETHER = 32  # replicates, whose labels of a row fill a cache line
_REPLICATES = 1024  # at a time, so that their words stay in cache
_BITS = (np.arange(16) >> np.arange(4)[:, None] & 1).astype(np.float64)


@kernel
def deal_labels(
    start: int, stop: int, orders: Array, units: Array, groups: Array, labels: Array
) -> None:
    """``labels[units[orders[r, place]], r] = groups[place]``, for `TOGETHER` replicates an item."""
    count, n = orders.shape
    block = np.empty((n, TOGETHER), np.uint16)
    for item in range(start, stop):
        for lane in range(TOGETHER):
            order = orders[min(item * TOGETHER + lane, count - 1)]
            for place in range(n):
                block[order[place], lane] = groups[place]
        for i in range(n):
            at = units[i] * labels.shape[1] + item * TOGETHER
            simd.store(labels, at, simd.load(block, i * TOGETHER, TOGETHER))


@routine
def _tabulate(squares: Array, tables: Array, upper: Array) -> None:
    """For each 8 of 64 squares, the sums of all their 256 subsets."""
    for byte in range(8):
        low = high = simd.splat(0.0, 16)
        for bit in range(4):
            chosen = simd.load(_BITS, 16 * bit, 16)
            low = simd.multiply_add(chosen, squares[8 * byte + bit], low)
            high = simd.multiply_add(chosen, squares[8 * byte + 4 + bit], high)
        simd.store(upper, 0, high)
        for part in range(16):
            simd.store(tables, 256 * byte + 16 * part, low + upper[part])


@inline
def _two_bytes(tables: Array, word: np.uint64, byte: int) -> float:
    first = (word >> np.uint64(8 * byte)) & np.uint64(255)
    second = (word >> np.uint64(8 * byte + 8)) & np.uint64(255)
    return float(
        tables[np.uint64(256 * byte) + first] + tables[np.uint64(256 * byte + 256) + second]
    )


@kernel
def within_by_tables(
    start: int,
    stop: int,
    columns: Array,
    matrix: Array,
    scale: float,
    labels: Array,
    shares: Array,
    sums: Array,
) -> None:
    """``sums[item]`` gets the pairs whose earlier unit is among the `WORD` from ``columns[item]``.

    A row's sum over the columns of its own group takes 8 look-ups, whatever the groups: each byte
    of the group's word picks one of the subset sums (the method of the four Russians).
    ``labels`` is (units, replicates), and ``shares`` has one over each group's size.
    """
    n, count, groups = matrix.shape[0], sums.shape[1], np.uint64(shares.size)
    words = np.empty(min(count, _REPLICATES) * shares.size, np.uint64)
    squares, tables, upper = np.empty(WORD), np.empty(8 * 256), np.empty(16)
    for item in range(start, stop):
        first = columns[item]
        for low in range(0, count, _REPLICATES):
            total = sums[item, low : low + _REPLICATES]
            for at in range(words.size):
                words[at] = 0
            for j in range(min(WORD, n - first)):
                own, bit = labels[first + j, low:], np.uint64(1) << np.uint64(j)
                for r in range(total.size):
                    words[np.uint64(r) * groups + own[r]] |= bit
            for i in range(first + 1, n):
                for j in range(WORD):
                    squares[j] = (matrix[i, first + j] * scale) ** 2 if first + j < i else 0.0
                _tabulate(squares, tables, upper)
                own = labels[i, low:]
                for r in range(total.size):
                    word = words[np.uint64(r) * groups + own[r]]
                    front = _two_bytes(tables, word, 0) + _two_bytes(tables, word, 2)
                    back = _two_bytes(tables, word, 4) + _two_bytes(tables, word, 6)
                    total[r] += (front + back) * shares[own[r]]


@kernel
def within_by_pairs(
    start: int,
    stop: int,
    orders: Array,
    places: Array,
    edges: Array,
    units: Array,
    matrix: Array,
    scale: float,
    sums: Array,
) -> None:
    """Pair by pair, for small groups. ``places`` has each group's in turn, from its edge."""
    members = np.empty(places.size, np.uint32)
    for r in range(start, stop):
        for at in range(places.size):
            members[at] = units[orders[r, places[at]]]
        total = 0.0
        for group in range(edges.size - 1):
            own, within = members[edges[group] : edges[group + 1]], 0.0
            for i in range(1, own.size):
                row, part = matrix[own[i]], 0.0
                for j in range(i):
                    part += (row[own[j]] * scale) ** 2
                within += part
            total += within / own.size
        sums[r] = total


@kernel
def row_squares(start: int, stop: int, matrix: Array, scale: float, sums: Array) -> None:
    """Each row's squares, up to the diagonal."""
    for i in range(start, stop):
        lanes, whole = simd.splat(0.0, 16), i - i % 16
        for j in range(0, whole, 16):
            values = simd.load(matrix, i * matrix.shape[1] + j, 16) * scale
            lanes = simd.multiply_add(values, values, lanes)
        sums[i] = simd.total(lanes)
        for j in range(whole, i):
            sums[i] += (matrix[i, j] * scale) ** 2
