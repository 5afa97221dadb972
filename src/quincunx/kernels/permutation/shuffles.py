"""Permutations as row numbers, by the Fisher-Yates shuffle or by insertion.

Each data set has a key, and its rows lie between two ``edges`` and are numbered from 0.
``choices[i]`` counts the rows of i's stratum up to i itself, and has `FIELDS` ones after its end.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.random.bounded import FIELDS, fill_below_each, lowest_lane, short_fields
from quincunx.kernels.random.streams import WIDE, Stream, load_lanes, next_below, save_lanes, seed
from quincunx.kernels.statistics.gather import add_up
from quincunx.kernels.statistics.row_sums import dot_with, dots_in_order
from quincunx.kernels.statistics.weighted_sums import TILE

MOST_IN_LANES = 128  # rows, beyond which insertion is slower than Fisher-Yates
_RUN = 2048


@routine
def _shuffle(stream: Stream, choices: Array, draws: Array, values: Array, order: Array) -> None:
    """Each row in turn takes a uniform place in its stratum, whose row moves to the end.

    ``order`` gets the rows' ``values``, or their numbers if that is empty.
    """
    for begin in range(0, order.size, _RUN):
        count = _RUN if begin + _RUN < order.size else order.size - begin
        # Draws past the end follow all the others, so the next set's choices change nothing.
        fill_below_each(stream, choices[begin : begin + count + -count % FIELDS], draws)
        for step in range(count):
            row = np.uint64(begin + step)
            place = row - np.uint64(draws[step])
            order[row] = order[place]
            order[place] = values[row] if values.size else row


@kernel
def shuffle_rows(
    start: int, stop: int, keys: Array, first: int, edges: Array, choices: Array, orders: Array
) -> None:
    """An item is one replicate of one data set."""
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN, np.uint32)
    for item in range(start, stop):
        own, r = divmod(item, len(orders))
        seed(stream, keys[own], first + r)
        _shuffle(
            stream, choices[edges[own] :], draws, draws[:0], orders[r, edges[own] : edges[own + 1]]
        )


@kernel
def shuffled_dots(
    start: int,
    stop: int,
    keys: Array,
    first: int,
    edges: Array,
    choices: Array,
    moved: Array,
    fixed: Array,
    dots: Array,
) -> None:
    """`permuted_dots` in the same shuffles, each while it is still in the cache."""
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN, np.uint32)
    places, shuffled = np.empty(fixed.shape[1], np.uint32), np.empty(fixed.shape[1])
    for item in range(start, stop):
        own, r = divmod(item, dots.shape[1] // len(keys))
        low, order = edges[own], places[: edges[own + 1] - edges[own]]
        seed(stream, keys[own], first + r)
        if len(moved) == 1:  # its values need no fetching if they are shuffled themselves
            _shuffle(stream, choices[low:], draws, moved[0, low:], shuffled[: order.size])
            for j in range(len(fixed)):
                dots[j, item] = dot_with(fixed[j, low:], shuffled, order.size)
        else:
            _shuffle(stream, choices[low:], draws, draws[:0], order)
            dots_in_order(order, low, moved, fixed, shuffled, dots, item)


@kernel
def shuffled_sums(
    start: int,
    stop: int,
    keys: Array,
    first: int,
    edges: Array,
    choices: Array,
    sets: Array,
    runs: Array,
    features: Array,
    sums: Array,
) -> None:
    """Add up features for each group in the same shuffles.

    ``runs`` has (group, rows) in order, and those of a data set lie between two ``sets``.
    """
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN, np.uint32)
    order = np.empty(features.shape[1], np.uint32)
    for item in range(start, stop):
        own, r = divmod(item, sums.shape[2] // len(keys))
        low = edges[own]
        seed(stream, keys[own], first + r)
        _shuffle(stream, choices[low:], draws, draws[:0], order[: edges[own + 1] - low])
        for j in range(features.shape[0]):
            end, values = 0, features[j, low:]
            for run in range(sets[own], sets[own + 1]):
                sums[runs[run, 0], j, item] += add_up(values, order[end:], runs[run, 1])
                end += runs[run, 1]


@routine
def _insert(stream: Stream, choices: Array, ranks: Array) -> None:
    """Each row in turn takes a uniform rank in its stratum, and those from there on move up one.

    Every order comes from just one sequence of ranks. No lane needs an address of its own.
    """
    state = load_lanes(stream)
    for row in range(choices.size):
        size = np.int64(choices[row])
        state, fields = short_fields(state)
        bounds = simd.splat(np.uint16(size), TILE)
        rank = simd.convert(simd.multiply_high(fields, bounds), np.uint8) + np.uint8(row + 1 - size)
        simd.store(ranks, row * TILE, rank)
        # Lemire's rejection: the few fields that would bias a rank are replaced by exact draws.
        rejected = simd.to_bits(fields * bounds < np.uint16(np.uint32(2**16) % choices[row]))
        while rejected:
            ranks[row * TILE + lowest_lane(rejected)] = row + 1 - size + next_below(stream, size)
            rejected &= rejected - np.uint64(1)
        rank = simd.load(ranks, row * TILE, TILE)
        for earlier in range(row + 1 - size, row):
            other = simd.load(ranks, earlier * TILE, TILE)
            simd.store(ranks, earlier * TILE, simd.select(other < rank, other, other + 1))
    save_lanes(stream, state)


@routine
def _lane_dots(ranks: Array, moved: Array, fixed: Array, dots: Array) -> None:
    for lane in range(0, TILE, 4):
        a = b = c = d = 0.0
        for row in range(fixed.size):
            at, weight = np.uint64(row * TILE + lane), fixed[row]
            a += weight * moved[ranks[at]]
            b += weight * moved[ranks[at + np.uint64(1)]]
            c += weight * moved[ranks[at + np.uint64(2)]]
            d += weight * moved[ranks[at + np.uint64(3)]]
        dots[lane], dots[lane + 1], dots[lane + 2], dots[lane + 3] = a, b, c, d


@kernel
def shuffle_in_lanes(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    edges: Array,
    choices: Array,
    moved: Array,
    fixed: Array,
    dots: Array,
) -> None:
    """`permuted_dots` for a tile of shuffles of few rows. An item is one tile of one data set."""
    stream, ranks = np.empty(WIDE, np.uint64), np.empty(MOST_IN_LANES * TILE, np.uint8)
    for item in range(start, stop):
        own, tile = divmod(item, dots.shape[1] // (TILE * len(keys)))
        low, high = edges[own], edges[own + 1]
        seed(stream, keys[own], first_tile + tile)
        _insert(stream, choices[low:high], ranks)
        for j in range(len(fixed)):
            values = moved[j % len(moved), low:high]
            _lane_dots(ranks, values, fixed[j, low:high], dots[j, item * TILE :])


@kernel
def fill_lanes(
    start: int, stop: int, keys: Array, first_tile: int, edges: Array, choices: Array, lanes: Array
) -> None:
    """The same shuffles themselves, as (tiles, rows * 64) bytes."""
    stream = np.empty(WIDE, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, len(lanes))
        low, high = edges[own], edges[own + 1]
        seed(stream, keys[own], first_tile + tile)
        _insert(stream, choices[low:high], lanes[tile, low * TILE : high * TILE])
