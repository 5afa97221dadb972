"""Resamples as row numbers, for statistics that must see the data themselves."""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels import simd
from quincunx.kernels.bounded import FIELDS, fill_below, fill_below_each
from quincunx.kernels.compile import inline, kernel, routine
from quincunx.kernels.streams import WIDE, Stream, seed
from quincunx.kernels.weighted_sums import TILE

_RUN = 2048


@inline
def add_up(values: Array, picks: Array, count: int) -> float:
    """The sum of the first ``count`` picked values, in four chains that overlap in time."""
    a = b = c = d = 0.0
    for i in range(0, count - 3, 4):
        a += values[picks[np.uint64(i)]]
        b += values[picks[np.uint64(i + 1)]]
        c += values[picks[np.uint64(i + 2)]]
        d += values[picks[np.uint64(i + 3)]]
    for i in range(count - count % 4, count):
        a += values[picks[i]]
    return (a + b) + (c + d)


@kernel
def draw_rows(start: int, stop: int, key: Key, first: int, spans: Array, drawn: Array) -> None:
    """For every row, draw a row of the same span (first row, end row), with replacement."""
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN + FIELDS, np.uint32)
    for r in range(start, stop):
        seed(stream, key, first + r)
        for span in range(spans.shape[0]):
            low, high = spans[span, 0], spans[span, 1]
            for begin in range(low, high, _RUN):
                part = drawn[r, begin : begin + _RUN if begin + _RUN < high else high]
                fill_below(stream, high - low, draws, part.size)
                for i in range(part.size):
                    part[i] = draws[i] + np.uint32(low)


@routine
def _shuffle(stream: Stream, choices: Array, draws: Array, order: Array) -> None:
    """Fisher-Yates within strata. ``choices[i]`` counts the rows of i's stratum up to i itself.

    Each row in turn takes a uniform place among those, and that place's row moves to the end.
    ``choices`` is padded with ones to a multiple of `FIELDS`.
    """
    for begin in range(0, order.size, _RUN):
        fill_below_each(stream, choices[begin : begin + _RUN], draws)
        for step in range(_RUN if begin + _RUN < order.size else order.size - begin):
            row = np.uint64(begin + step)
            place = row - np.uint64(draws[step])
            order[row] = order[place]
            order[place] = row


@kernel
def shuffle_rows(
    start: int, stop: int, key: Key, first: int, choices: Array, orders: Array
) -> None:
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN, np.uint32)
    for r in range(start, stop):
        seed(stream, key, first + r)
        _shuffle(stream, choices, draws, orders[r])


@kernel
def shuffled_sums(
    start: int,
    stop: int,
    key: Key,
    first: int,
    choices: Array,
    sizes: Array,
    features: Array,
    sums: Array,
) -> None:
    """Add up features for each group, of ``sizes[stratum, group]``, in the same shuffles."""
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN, np.uint32)
    order = np.empty(features.shape[1], np.uint32)
    for r in range(start, stop):
        seed(stream, key, first + r)
        _shuffle(stream, choices, draws, order)
        for j in range(features.shape[0]):
            end = 0
            for stratum in range(sizes.shape[0]):
                for group in range(sizes.shape[1]):
                    size = sizes[stratum, group]
                    sums[group, j, r] += add_up(features[j], order[end:], size)
                    end += size


@kernel
def skip_rows(start: int, stop: int, skipped: Array, kept: Array) -> None:
    """For the jackknife: all the row numbers but ``skipped[r]``."""
    for r in range(start, stop):
        row, gap = kept[r], skipped[r]
        for i in range(row.size):
            row[i] = i + (i >= gap)


@kernel
def take_rows(
    start: int, stop: int, drawn: Array, places: Array, first: int, pool: Array, taken: Array
) -> None:
    """``taken[j, r] = pool[j, drawn[r, places] - first]``."""
    offset, in_order = np.uint64(first), True
    for i in range(places.size):
        in_order &= places[i] == places[0] + i
    for j in range(pool.shape[0]):
        for r in range(start, stop):
            row, picks = taken[j, r], drawn[r, places[0] :]
            if in_order:
                for i in range(row.size):
                    row[i] = pool[j, picks[i] - offset]
            else:
                for i in range(row.size):
                    row[i] = pool[j, drawn[r, places[i]] - offset]


@kernel
def take_clusters(
    start: int, stop: int, drawn: Array, bounds: Array, pool: Array, starts: Array, taken: Array
) -> None:
    """Lay the clusters ``drawn[r]`` end to end in ``taken``, from ``starts[r]``."""
    for j in range(pool.shape[0]):
        for r in range(start, stop):
            end = np.uint64(starts[r])
            for i in range(drawn.shape[1]):
                for row in range(bounds[drawn[r, i]], bounds[drawn[r, i] + 1]):
                    taken[j, end] = pool[j, np.uint64(row)]
                    end += np.uint64(1)


@kernel
def count_rows(start: int, stop: int, drawn: Array, counts: Array) -> None:
    """Turn row numbers into tiles of counts."""
    for tile in range(start, stop):
        for i in range(drawn.shape[1]):
            for lane in range(TILE):
                counts[tile, drawn[tile * TILE + lane, i], lane] += 1


@kernel
def nest_counts(start: int, stop: int, drawn: Array, inner: Array, counts: Array) -> None:
    """For each resample, the tiles of counts of resamples of it. ``inner`` counts its places."""
    for r in range(start, stop):
        for tile in range(inner.shape[0]):
            target = counts[r * inner.shape[0] + tile]
            for place in range(drawn.shape[1]):
                offset, more = drawn[r, place] * TILE, simd.load(inner[tile], place * TILE, TILE)
                simd.store(target, offset, simd.load(target, offset, TILE) + more)
