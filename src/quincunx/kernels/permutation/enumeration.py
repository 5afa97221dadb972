"""Every arrangement in turn, starting from any arrangement's number.

Rows are sorted by stratum and then by group, and a group's label is its first row in the
stratum. ``runs[label]`` is that group's size, and ``counts`` holds each stratum's number of
arrangements. Arrangements are in lexicographic order, so number 0 is the observed one, and they
start again after the last. Each data set has the strata between two ``sets``.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.statistics.weighted_sums import TILE


@routine
def _jump_to(
    number: int, bounds: Array, counts: Array, runs: Array, labels: Array, left: Array
) -> None:
    for row in range(bounds[0], bounds[-1]):
        left[row] = runs[row]
    for stratum in range(counts.size - 1, -1, -1):
        ways, end = counts[stratum], bounds[stratum + 1]
        number, rank = number // ways, number % ways
        for row in range(bounds[stratum], end):
            label = bounds[stratum]
            while rank >= ways * left[label] // (end - row):
                rank -= ways * left[label] // (end - row)
                label += runs[label]
            labels[row], ways = label, ways * left[label] // (end - row)
            left[label] -= 1


@routine
def _step(bounds: Array, labels: Array) -> int:
    """Move to the next arrangement, and give the first row that may have changed."""
    for stratum in range(bounds.size - 2, -1, -1):
        low, last = bounds[stratum], bounds[stratum + 1] - 1
        pivot = last - 1
        while pivot >= low and labels[pivot] >= labels[pivot + 1]:
            pivot -= 1
        if pivot >= low:
            larger = last
            while labels[larger] <= labels[pivot]:
                larger -= 1
            labels[pivot], labels[larger] = labels[larger], labels[pivot]
        for i in range((last - pivot) // 2):
            labels[pivot + 1 + i], labels[last - i] = labels[last - i], labels[pivot + 1 + i]
        if pivot >= low:
            return int(pivot)
    return int(bounds[0])


@kernel
def enumerate_orders(
    start: int,
    stop: int,
    first: int,
    sets: Array,
    bounds: Array,
    counts: Array,
    runs: Array,
    orders: Array,
) -> None:
    """``orders[r, place]`` is the row that arrangement ``first + r`` puts in that place.

    An item is one arrangement of one data set, whose rows are numbered from 0.
    """
    labels, filled = np.empty(runs.size, np.int64), np.empty(runs.size, np.int64)
    for item in range(start, stop):
        own, r = divmod(item, len(orders))
        edges = bounds[sets[own] : sets[own + 1] + 1]
        if item == start or r == 0:
            _jump_to(first + r, edges, counts[sets[own] : sets[own + 1]], runs, labels, filled)
        low, high = np.uint64(edges[0]), np.uint64(edges[-1])
        for row in range(low, high):
            filled[row] = row
        for row in range(low, high):
            label = np.uint64(labels[row])
            orders[r, np.uint64(filled[label])] = row - low
            filled[label] += 1
        _step(edges, labels)


@kernel
def enumerate_masks(
    start: int,
    stop: int,
    first_tile: int,
    sets: Array,
    bounds: Array,
    counts: Array,
    runs: Array,
    groups: Array,
    masks: Array,
) -> None:
    """Fill zeroed (groups, tiles, rows) masks. ``groups[label]`` is the label's group.

    An item is one tile of one data set.
    """
    labels, held = np.empty(runs.size, np.int64), np.empty(runs.size, np.int64)
    for item in range(start, stop):
        own, tile = divmod(item, masks.shape[1])
        edges = bounds[sets[own] : sets[own + 1] + 1]
        if item == start or tile == 0:
            number = (first_tile + tile) * TILE
            _jump_to(number, edges, counts[sets[own] : sets[own + 1]], runs, labels, held)
        high = edges[-1]
        for row in range(edges[0], high):
            held[row] = groups[labels[row]]
            masks[held[row], tile, row] = ~np.uint64(0)
        for lane in range(1, TILE):
            onwards = ~np.uint64(0) << np.uint64(lane)
            for row in range(_step(edges, labels), high):
                masks[np.uint64(held[row]), tile, row] ^= onwards
                held[row] = groups[np.uint64(labels[row])]
                masks[np.uint64(held[row]), tile, row] ^= onwards
        _step(edges, labels)
