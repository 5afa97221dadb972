"""Block resamples of a series, which wraps round at its end."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.bootstrap.weights import exponentials
from quincunx.kernels.random.bounded import FIELDS, fill_below
from quincunx.kernels.random.streams import (
    LANES,
    WIDE,
    Stream,
    advance,
    load_lanes,
    save_lanes,
    seed,
)
from quincunx.kernels.statistics.gather import add_up
from quincunx.kernels.statistics.weighted_sums import TILE


@routine
def _draw_blocks(
    stream: Stream, n: int, length: float, geometric: bool, firsts: Array, lengths: Array
) -> int:
    """Draw blocks until they cover ``n`` rows, cut the last one short, and count them.

    Of fixed blocks, only the last one's length is written.
    """
    count = covered = 0
    if geometric:
        # The whole part of an exponential variate is geometric.
        scale = -1.0 / math.log1p(-1.0 / length) if length > 1 else 0.0
        state = load_lanes(stream)
        while covered < n:
            state, words = advance(state)
            extra = exponentials(words) * scale
            drawn = simd.convert(simd.select(extra < n, extra, n - 1), np.int64) + 1
            simd.store(lengths, count, drawn)
            count, covered = count + LANES, covered + simd.total(drawn)
        save_lanes(stream, state)
        while covered - lengths[count - 1] >= n:
            count -= 1
            covered -= lengths[count]
    else:
        count = (n - 1) // int(length) + 1
        covered = count * int(length)
        lengths[count - 1] = int(length)
    lengths[count - 1] -= covered - n
    fill_below(stream, n, firsts, count)
    return count


@routine
def _most_rows(spans: Array) -> int:
    most = 0
    for span in range(spans.shape[0]):
        n = spans[span, 1] - spans[span, 0]
        most = n if n > most else most
    return most


@kernel
def tabulate_series(
    spans: Array, lengths: Array, features: Array, running: Array, whole: Array
) -> None:
    """Fill the tables of `block_sums`, given the length of each span's blocks."""
    for j in range(features.shape[0]):
        for span in range(spans.shape[0]):
            low, n = spans[span, 0], spans[span, 1] - spans[span, 0]
            series, total, length = running[j, 2 * low :], 0.0, int(lengths[span])
            for i in range(n):
                total += features[j, low + i]
                series[i + 1] = total
            for i in range(1, n):
                series[n + i] = series[i] + total
            for i in range(n):
                whole[j, low + i] = series[i + length] - series[i]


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
    stream, room = np.empty(WIDE, np.uint64), _most_rows(spans) + FIELDS
    firsts, lengths = np.empty(room, np.uint32), np.empty(room, np.int64)
    n_tiles = sums.shape[2] // TILE // mean_lengths.size
    for item in range(start, stop):
        own = item // n_tiles
        seed(stream, keys[2 * own :], first_tile + item % n_tiles)
        for span in range(sets[own], sets[own + 1]):
            low, n = spans[span, 0], spans[span, 1] - spans[span, 0]
            for r in range(item * TILE, (item + 1) * TILE):
                count = _draw_blocks(stream, n, mean_lengths[own], geometric, firsts, lengths)
                for j in range(running.shape[0]):
                    series, total = running[j, 2 * low :], 0.0
                    if not geometric:
                        total = add_up(whole[j, low:], firsts, count - 1)
                    for block in range(0 if geometric else count - 1, count):
                        begin = np.uint64(firsts[np.uint64(block)])
                        end = begin + np.uint64(lengths[np.uint64(block)])
                        total += series[end] - series[begin]
                    sums[spans[span, 2], j, r] += total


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
    stream, room = np.empty(WIDE, np.uint64), _most_rows(spans) + FIELDS
    firsts, lengths = np.empty(room, np.uint32), np.empty(room, np.int64)
    for item in range(start, stop):
        own, tile = divmod(item, len(counts))
        seed(stream, keys[2 * own :], first_tile + tile)
        for span in range(sets[own], sets[own + 1]):
            series, length = counts[tile, spans[span, 0] : spans[span, 1]], mean_lengths[own]
            n = len(series)
            for lane in range(TILE):
                count = _draw_blocks(stream, n, length, geometric, firsts, lengths)
                for block in range(count):
                    size = lengths[block] if geometric or block == count - 1 else int(length)
                    for row in range(np.int64(firsts[block]), firsts[block] + size):
                        series[np.uint64(row if row < n else row - n), lane] += 1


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
    stream, room = np.empty(WIDE, np.uint64), _most_rows(spans) + FIELDS
    firsts, lengths = np.empty(room, np.uint32), np.empty(room, np.int64)
    for item in range(start, stop):
        own, r = divmod(item, len(drawn))
        seed(stream, keys[2 * own :], first + r)
        for span in range(sets[own], sets[own + 1]):
            low, high, length = spans[span, 0], spans[span, 1], mean_lengths[own]
            end, count = low, _draw_blocks(stream, high - low, length, geometric, firsts, lengths)
            for block in range(count):
                size = lengths[block] if geometric or block == count - 1 else int(length)
                part = drawn[r, end : end + size]
                for i in range(part.size):
                    row = low + firsts[block] + i
                    part[i] = row if row < high else row - (high - low)
                end += part.size
