"""Block resamples of a series, which wraps round at its end.

A tile's blocks are drawn in rounds of one for each lane, until all lanes have enough rows.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel, routine
from quincunx.jit.pointers import keep_small, pointer
from quincunx.kernels.random.bounded import fill_below
from quincunx.kernels.random.streams import (
    LANES,
    WIDE,
    Stream,
    advance,
    load_lanes,
    save_lanes,
    seed,
)
from quincunx.kernels.random.vector_variates import exponentials_from
from quincunx.kernels.statistics.weighted_sums import TILE

_ROUNDS = 16
_BLOCKS = _ROUNDS * TILE
_DOMINATES = 1e6


@routine
def _draw_blocks(
    stream: Stream, n: int, length: float, geometric: bool, count: int, firsts: Array, sizes: Array
) -> None:
    """Draw the first rows and the sizes of ``count`` blocks, and perhaps of a few more."""
    fill_below(stream, n, firsts, count)
    if not geometric or length == 1:
        for block in range(count):
            sizes[block] = int(length)
        return
    state, scale = load_lanes(stream), -1.0 / math.log1p(-1.0 / length)
    for block in range(0, count, 2 * LANES):
        state, low = advance(state)
        state, high = advance(state)
        # The whole part of an exponential variate is geometric.
        extra = exponentials_from(simd.concatenate(low, high)) * scale
        simd.store(sizes, block, simd.convert(simd.select(extra < n, extra, n - 1), np.int32) + 1)
    save_lanes(stream, state)


@routine
def _draw_rounds(
    stream: Stream, n: int, length: float, geometric: bool, left: Array, firsts: Array, sizes: Array
) -> tuple[int, bool]:
    """Rounds of one block for each lane, which cover some of the rows that it has ``left``.

    Returns how many blocks there are, and whether all are whole fixed ones, which get no ``sizes``.
    """
    rows = simd.load(left, 0, TILE)
    rounds = math.ceil(simd.total(simd.convert(rows, np.int64)) / (TILE * length))
    if rounds == 0:
        return 0, False
    if not geometric and rounds > 1:
        rounds = min(rounds - 1, _ROUNDS)
        fill_below(stream, n, firsts, rounds * TILE)
        simd.store(left, 0, rows - rounds * int(length))
        return rounds * TILE, True
    count = min(rounds, _ROUNDS) * TILE
    _draw_blocks(stream, n, length, geometric, count, firsts, sizes)
    for block in range(0, count, TILE):
        drawn = simd.load(sizes, block, TILE)
        size = simd.select(drawn < rows, drawn, rows)
        simd.store(sizes, block, size)
        rows = rows - size
    simd.store(left, 0, rows)
    return count, False


@routine
def _add_whole(whole: Array, firsts: Array, count: int, totals: Array) -> None:
    keep_small()  # unrolled, a short series would spend its time in the remainder
    for lane in range(0, TILE, 8):
        own = pointer(totals, lane)
        a, b, c, d, e, f, g, h = own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7]
        for block in range(lane, count, TILE):
            at = pointer(firsts, block)
            a, b, c, d = a + whole[at[0]], b + whole[at[1]], c + whole[at[2]], d + whole[at[3]]
            e, f, g, h = e + whole[at[4]], f + whole[at[5]], g + whole[at[6]], h + whole[at[7]]
        own[0], own[1], own[2], own[3], own[4], own[5], own[6], own[7] = a, b, c, d, e, f, g, h


@routine
def _add_differences(
    running: Array, firsts: Array, sizes: Array, count: int, totals: Array
) -> None:
    for low in range(0, count, TILE):
        for lane in range(TILE):
            first = np.int64(firsts[low + lane])
            totals[lane] += running[first + sizes[low + lane]] - running[first]


@routine
def _has_huge_row(values: Array) -> bool:
    """Whether one value would drown most of the others, zeros aside, in a running sum."""
    largest, drowned, nonzero = 0.0, 0, 0
    for value in values:
        largest = max(largest, abs(value))
    for value in values:
        drowned, nonzero = drowned + (0 < _DOMINATES * abs(value) < largest), nonzero + (value != 0)
    return 2 * drowned > nonzero


@kernel
def tabulate_series(
    spans: Array,
    sets: Array,
    mean_lengths: Array,
    features: Array,
    running: Array,
    whole: Array,
    drowned: Array,
) -> None:
    """Fill the tables of `block_sums`, and mark the data sets whose digits they would lose."""
    for own in range(mean_lengths.size):
        for span in range(sets[own], sets[own + 1]):
            low, n = spans[span, 0], spans[span, 1] - spans[span, 0]
            for j in range(features.shape[0]):
                values, series, total = (
                    features[j, low : low + n],
                    pointer(running[j], 2 * low),
                    0.0,
                )
                drowned[own] |= _has_huge_row(values)
                for i in range(n):
                    series[i] = total
                    total += values[i]
                for i in range(n):
                    series[n + i] = series[i] + total
                blocks, length = pointer(whole[j], low), int(mean_lengths[own])
                for i in range(n):
                    blocks[i] = series[i + length] - series[i]


@kernel
def block_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    spans: Array,
    sets: Array,
    mean_lengths: Array,
    geometric: bool,
    running: Array,
    whole: Array,
    sums: Array,
) -> None:
    """Add up features a block at a time. Items and data sets are as for `count_sums`.

    From column ``2 * first row``, ``running`` holds each span's cumulative sums, from zero and
    twice round. ``whole`` holds the sum of the fixed block that starts at each row.
    """
    stream, left = np.empty(WIDE, np.uint64), np.empty(TILE, np.int32)
    firsts, sizes = np.empty(_BLOCKS, np.uint32), np.empty(_BLOCKS, np.int32)
    n_tiles = sums.shape[2] // TILE // mean_lengths.size
    for item in range(start, stop):
        own = item // n_tiles
        length = mean_lengths[own]
        seed(stream, keys[2 * own :], first_tile + item % n_tiles)
        for span in range(sets[own], sets[own + 1]):
            low, n = spans[span, 0], spans[span, 1] - spans[span, 0]
            simd.store(left, 0, simd.splat(np.int32(n), TILE))
            while True:
                count, are_whole = _draw_rounds(stream, n, length, geometric, left, firsts, sizes)
                if not count:
                    break
                for j in range(running.shape[0]):
                    row, picks = spans[span, 2] * sums.shape[1] + j, pointer(firsts, 0)
                    totals = pointer(sums, row * sums.shape[2] + item * TILE)
                    if are_whole:
                        _add_whole(pointer(whole, j * whole.shape[1] + low), picks, count, totals)
                    else:
                        series = pointer(running, j * running.shape[1] + 2 * low)
                        _add_differences(series, picks, pointer(sizes, 0), count, totals)


@kernel
def block_counts(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    spans: Array,
    sets: Array,
    mean_lengths: Array,
    geometric: bool,
    counts: Array,
) -> None:
    """Add the same resamples that `block_sums` adds up to tiles of counts."""
    stream, left = np.empty(WIDE, np.uint64), np.empty(TILE, np.int32)
    firsts, sizes = np.empty(_BLOCKS, np.uint32), np.empty(_BLOCKS, np.int32)
    for item in range(start, stop):
        own, tile = divmod(item, len(counts))
        seed(stream, keys[2 * own :], first_tile + tile)
        for span in range(sets[own], sets[own + 1]):
            series, length = counts[tile, spans[span, 0] : spans[span, 1]], mean_lengths[own]
            n = len(series)
            simd.store(left, 0, simd.splat(np.int32(n), TILE))
            while True:
                count, are_whole = _draw_rounds(stream, n, length, geometric, left, firsts, sizes)
                if not count:
                    break
                for block in range(count):
                    first = np.int64(firsts[block])
                    for row in range(first, first + (int(length) if are_whole else sizes[block])):
                        series[np.uint64(row if row < n else row - n), block % TILE] += 1


@kernel
def block_rows(
    start: int,
    stop: int,
    keys: Array,
    first: int,
    spans: Array,
    sets: Array,
    mean_lengths: Array,
    geometric: bool,
    drawn: Array,
) -> None:
    """Resamples of the same law as row numbers. Items and data sets are as for `draw_rows`."""
    stream = np.empty(WIDE, np.uint64)
    firsts, sizes = np.empty(_BLOCKS, np.uint32), np.empty(_BLOCKS, np.int32)
    for item in range(start, stop):
        own, r = divmod(item, len(drawn))
        seed(stream, keys[2 * own :], first + r)
        for span in range(sets[own], sets[own + 1]):
            low, high, length = spans[span, 0], spans[span, 1], mean_lengths[own]
            end = low
            while end < high:
                count = min(math.ceil((high - end) / length), _BLOCKS)
                _draw_blocks(stream, high - low, length, geometric, count, firsts, sizes)
                for block in range(count):
                    part = drawn[r, end : min(end + sizes[block], high)]
                    for i in range(part.size):
                        row = low + firsts[block] + i
                        part[i] = row if row < high else row - (high - low)
                    end += part.size
