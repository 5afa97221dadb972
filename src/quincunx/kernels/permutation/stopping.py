"""Counting extreme replicates up to the very one at which an outcome has enough.

Marks are made first, and may be made anywhere and in any order, since they do not depend on the
counts so far. They are then read in order.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.permutation.tallies import Known, cuts_of

WORD = 64
_LANES = 16
_ONE = np.uint64(1)


@kernel
def mark_tails(start: int, stop: int, scores: Array, known: Known, marks: Array) -> None:
    """The events of `count_tails` as bits, one for each replicate.

    ``marks`` is (outcomes, words, 4), and an item is one word of one outcome.
    """
    n, words = scores.shape[1], marks.shape[1]
    j, word = start // words, start % words
    at_most = at_least = low = high = 0.0
    for item in range(start, stop):
        if item == start or word == 0:
            at_most, at_least, low, high = cuts_of(known, j)
        less = greater = outside = undefined = np.uint64(0)
        first = word * WORD
        if first + WORD <= n:
            for lane in range(0, WORD, _LANES):
                part, shift = simd.load(scores, j * n + first + lane, _LANES), np.uint64(lane)
                less |= simd.to_bits(part <= at_most) << shift
                greater |= simd.to_bits(part >= at_least) << shift
                outside |= simd.to_bits((part <= low) | (part >= high)) << shift
                undefined |= simd.to_bits(~(part == part)) << shift
        else:
            for lane in range(n - first):
                score, shift = scores[j, first + lane], np.uint64(lane)
                less |= np.uint64(score <= at_most) << shift
                greater |= np.uint64(score >= at_least) << shift
                outside |= np.uint64((score <= low) | (score >= high)) << shift
                undefined |= np.uint64(score != score) << shift
        marks[j, word, 0], marks[j, word, 1] = less, greater
        marks[j, word, 2], marks[j, word, 3] = outside, undefined
        word += 1
        if word == words:
            j, word = j + 1, 0


@kernel
def count_marks(
    marks: Array, n: int, rows: Array, needed: Array, counts: Array, totals: Array, running: Array
) -> None:
    """Add ``n`` replicates to the ``counts`` and ``totals`` of the ``rows`` that are ``running``.

    A row stops at the replicate that brings its first three counts to those ``needed``.
    """
    for j in range(rows.size):
        row = rows[j]
        if not running[row]:
            continue
        less, greater, outside = counts[row, 0], counts[row, 1], counts[row, 2]
        undefined, taken = counts[row, 3], n
        for word in range(marks.shape[1]):
            # Try the whole word, and then fewer and fewer of its bits while those are enough.
            bits, length = ~np.uint64(0), WORD
            while (
                less + np.int64(simd.count_bits(marks[j, word, 0] & bits)) >= needed[0]
                and greater + np.int64(simd.count_bits(marks[j, word, 1] & bits)) >= needed[1]
                and outside + np.int64(simd.count_bits(marks[j, word, 2] & bits)) >= needed[2]
            ):
                bits, length = bits >> _ONE, length - 1
            bits = bits << _ONE | _ONE
            less += np.int64(simd.count_bits(marks[j, word, 0] & bits))
            greater += np.int64(simd.count_bits(marks[j, word, 1] & bits))
            outside += np.int64(simd.count_bits(marks[j, word, 2] & bits))
            undefined += np.int64(simd.count_bits(marks[j, word, 3] & bits))
            if length < WORD:
                running[row], taken = False, word * WORD + length + 1
                break
        counts[row, 0], counts[row, 1], counts[row, 2] = less, greater, outside
        counts[row, 3] = undefined
        totals[row] += taken
