"""Bootstrap resamples as row numbers."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.random.bounded import FIELDS, fill_below
from quincunx.kernels.random.streams import WIDE, seed
from quincunx.kernels.statistics.weighted_sums import TILE

_RUN = 2048


@kernel
def draw_rows(
    start: int, stop: int, keys: Array, first: int, spans: Array, sets: Array, drawn: Array
) -> None:
    """For every row, draw a row of the same span (first row, end row), with replacement.

    An item is a replicate of one data set, which has the spans between its edges in ``sets``.
    """
    stream, draws = np.empty(WIDE, np.uint64), np.empty(_RUN + FIELDS, np.uint32)
    for item in range(start, stop):
        own, r = divmod(item, len(drawn))
        seed(stream, keys[2 * own :], first + r)
        for span in range(sets[own], sets[own + 1]):
            low, high = spans[span, 0], spans[span, 1]
            for begin in range(low, high, _RUN):
                part = drawn[r, begin : begin + _RUN if begin + _RUN < high else high]
                fill_below(stream, high - low, draws, part.size)
                for i in range(part.size):
                    part[i] = draws[i] + np.uint32(low)


@kernel
def skip_rows(start: int, stop: int, skipped: Array, kept: Array) -> None:
    """For the jackknife: all the row numbers but ``skipped[r]``."""
    for r in range(start, stop):
        row, gap = kept[r], skipped[r]
        for i in range(row.size):
            row[i] = i + (i >= gap)


@kernel
def row_weights(start: int, stop: int, drawn: Array, weights: Array) -> None:
    """How often each unit was drawn, as (replicates, units) like ``drawn`` itself."""
    for replicate in range(start, stop):
        for unit in range(drawn.shape[1]):
            weights[replicate, unit] = 0.0
        for place in range(drawn.shape[1]):
            weights[replicate, drawn[replicate, place]] += 1.0


@kernel
def nest_counts(start: int, stop: int, drawn: Array, inner: Array, counts: Array) -> None:
    """For each resample, the tiles of counts of resamples of it. ``inner`` counts its places."""
    for r in range(start, stop):
        for tile in range(inner.shape[0]):
            target = counts[r * inner.shape[0] + tile]
            for place in range(drawn.shape[1]):
                offset, more = drawn[r, place] * TILE, simd.load(inner[tile], place * TILE, TILE)
                simd.store(target, offset, simd.load(target, offset, TILE) + more)
