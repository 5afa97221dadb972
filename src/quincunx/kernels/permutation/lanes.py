"""What is read from orders of few units, held as bytes: (tiles, units * 64), a replicate to a lane.

Data set i has the strata between ``sets[i]`` and ``sets[i + 1]``, whose units start at ``edges``.
Within an order they are numbered from the set's first.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def lane_masks(
    start: int, stop: int, lanes: Array, sets: Array, edges: Array, sizes: Array, masks: Array
) -> None:
    """Each unit joins the group of the one that takes its place. An item is one tile of one set."""
    for item in range(start, stop):
        own, tile = divmod(item, len(lanes))
        for stratum in range(sets[own], sets[own + 1]):
            for unit in range(edges[stratum], edges[stratum + 1]):
                ranks = simd.load(lanes, tile * lanes.shape[1] + unit * TILE, TILE)
                end, earlier = edges[stratum] - edges[sets[own]], np.uint64(0)
                for group in range(sizes.shape[1]):
                    end += sizes[stratum, group]
                    so_far = simd.to_bits(ranks < np.uint8(end))
                    masks[group, tile, unit], earlier = so_far ^ earlier, so_far


@kernel
def unit_products(
    start: int,
    stop: int,
    moved: Array,
    fixed: Array,
    bounds: Array,
    firsts: Array,
    edges: Array,
    table: Array,
) -> None:
    """For each place, the dot product of its ``fixed`` rows with each unit's ``moved`` ones.

    Its units are those from ``firsts[place]``, and their part of ``table`` lies between ``edges``.
    """
    for outcome in range(len(table)):
        for place in range(start, stop):
            own = fixed[outcome, bounds[place] : bounds[place + 1]]
            rows, out = moved[outcome, bounds[firsts[place]] :], table[outcome, edges[place] :]
            for unit in range(edges[place + 1] - edges[place]):
                total = 0.0
                for row in range(own.size):
                    total += rows[unit * own.size + row] * own[row]
                out[unit] = total


@kernel
def fixed_totals(
    start: int, stop: int, sets: Array, edges: Array, bases: Array, table: Array, totals: Array
) -> None:
    """The sum that `pair_sums` gives in every order, or NaN. An item is one feature of one set.

    It is fixed if in each stratum the feature depends only on the place, or only on the unit.
    """
    for item in range(start, stop):
        feature, own = divmod(item, sets.size - 1)
        values, first, total = table[feature], edges[sets[own]], 0.0
        for stratum in range(sets[own], sets[own + 1]):
            low, size = edges[stratum], edges[stratum + 1] - edges[stratum]
            top, by_place, by_unit = values[bases[low] + low - first :], True, True
            for place in range(size):
                row = top[place * size : (place + 1) * size]
                for unit in range(size):
                    by_place &= row[unit] == row[0]
                    by_unit &= row[unit] == top[unit]
                total += row[place] if by_place or by_unit else np.nan
                if total != total:
                    break
        totals[item] = total


@kernel
def pair_sums(
    start: int,
    stop: int,
    lanes: Array,
    sets: Array,
    edges: Array,
    bases: Array,
    table: Array,
    totals: Array,
    sums: Array,
) -> None:
    """Add up ``table[feature, bases[place] + unit]``, unless the ``totals`` are fixed.

    An item is one tile of one feature of one set.
    """
    for item in range(start, stop):
        column, tile = divmod(item, len(lanes))
        feature, own = divmod(column, sets.size - 1)
        values, ranks, out = table[feature], lanes[tile], sums[column, tile * TILE :]
        if totals[column] == totals[column]:
            out[:TILE] = totals[column]
            continue
        for lane in range(0, TILE, 4):
            a = b = c = d = 0.0
            for place in range(edges[sets[own]], edges[sets[own + 1]]):
                at, base = np.uint64(place * TILE + lane), np.uint64(bases[np.uint64(place)])
                a += values[base + ranks[at]]
                b += values[base + ranks[at + np.uint64(1)]]
                c += values[base + ranks[at + np.uint64(2)]]
                d += values[base + ranks[at + np.uint64(3)]]
            out[lane], out[lane + 1], out[lane + 2], out[lane + 3] = a, b, c, d
