"""Scores that rise with a study's statistic, for a block of studies that lie in vector lanes.

A block, of single or double precision, has a vector for each row, after a few that describe the
studies. An arrangement is the offsets of the rows that it picks, in order, with their number last.
The largest group is never picked, and of pairs only the first variable is.
"""

from typing import NamedTuple

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline
from quincunx.jit.pointers import pointer, pointer_routine
from quincunx.jit.vector_type import Vector

LANES = 64 if has_avx512() else 32  # four registers of singles
SUM, SIGNED, PRODUCTS, WELCH, BETWEEN = range(5)  # the forms of score; the first three are linear
# Where the vectors of a block start.
MEAN, CENTRE, SQUARES, LOW, HIGH, AT_LEAST, ABOVE, TIES, STUDY, ROWS = range(0, 10 * LANES, LANES)
ORIGIN, PARTNERS_ORIGIN = LOW, HIGH  # until those are set: what was taken from the variables


class Scoring(NamedTuple):
    """What all the studies have in common.

    Attributes
    ----------
    sizes : those of the groups that rows are shuffled among, the largest last.
    is_whole : every value is a multiple of a half.
    folds : scores count by their absolute value.
    least_range : for each variable, that at or below which the observed score is NaN.
    epsilon : that of the block's floats.
    """

    form: int
    sizes: Array
    is_whole: bool
    folds: bool
    least_range: tuple[float, float]
    epsilon: float


@inline
def get(block: Array, offset: int) -> Vector:
    return simd.load(block, offset, LANES)


@inline
def filled(block: Array, value: float) -> Vector:
    """A vector of the block's type."""
    return simd.select(simd.splat(0, LANES) == 0, value, get(block, 0))


@inline
def _sum(rows: Array, picks: Array, count: int) -> Vector:
    even, odd, i = filled(rows, 0.0), filled(rows, 0.0), np.int64(1)
    while i < count:
        even, odd, i = even + get(rows, picks[i - 1]), odd + get(rows, picks[i]), i + 2
    return even + odd + get(rows, picks[i - 1]) if i == count else even + odd


@inline
def _welch_weight(sizes: Array) -> float:
    return float(sizes[1] * (sizes[1] - 1) / (sizes[0] * (sizes[0] - 1)) - 1)


@pointer_routine
def score(how: Scoring, block: Array, picks: Array, picked: int, count: int, scores: Array) -> None:
    """A vector for each of ``count`` arrangements. Their null value is 0.

    Welch's t rises with d |d| / (S + c W). Here d is the smaller group's sum about its mean, W its
    sum of squares and S that of both groups together, so nothing cancels as the groups part.
    """
    form, sizes, rows = how.form, how.sizes, pointer(block, ROWS)
    weight, share = _welch_weight(sizes) if form == WELCH else 0.0, 1 / sizes[0]
    for r in range(count):
        own = pointer(picks, r * (picked + 1))
        found = second = filled(block, 0.0)
        if form <= SIGNED:
            found = _sum(rows, own, np.int64(own[picked])) - get(block, CENTRE)
        elif form == PRODUCTS:
            for i in range(picked):
                found = simd.multiply_add(get(rows, own[i]), get(rows, (picked + i) * LANES), found)
            found = found - get(block, CENTRE)
        elif form == WELCH:
            for i in range(picked):
                row = get(rows, own[i])
                found, second = found + row, simd.multiply_add(row, row, second)
            spread = get(block, SQUARES) + weight * (second - found * found * share)
            found = found - get(block, CENTRE)
            found = found * simd.absolute(found) / spread
        else:
            for group in range(sizes.size - 1):
                size = sizes[np.uint64(group)]
                lead = _sum(rows, own, size) - get(block, MEAN) * size
                found, second = found + lead * lead * (1 / size), second + lead
                own = pointer(own, size)
            found = found + second * second * (1 / sizes[np.uint64(sizes.size - 1)])
        simd.store(scores, r * LANES, simd.absolute(found) if how.folds else found)


@pointer_routine
def _centre(how: Scoring, block: Array, rows: Array, n: int, least_range: float, at: int) -> None:
    """Take a variable about its mean, unless its signs matter, and set `MEAN` and `SQUARES`.

    Whole values stay whole. Others are scaled, so that no square overflows. The origin, ``at`` its
    place, becomes the size of the data over their spread.
    """
    low = high = total = squares = filled(block, 0.0)  # as the first value is, unless signs matter
    for i in range(0, n * LANES, LANES):
        row = get(rows, i)
        low, high = simd.select(row < low, row, low), simd.select(row > high, row, high)
    largest = simd.select(high > -low, high, -low)
    unit = simd.select(largest > (np.inf if how.is_whole else 0.0), largest, 1.0)
    for i in range(0, 0 if how.form == SIGNED else n * LANES, LANES):
        total = total + get(rows, i) / unit
    origin, total = simd.floor(total / n + 0.5) if how.is_whole else total / n, squares
    for i in range(0, n * LANES, LANES):
        row = get(rows, i) / unit - origin
        total, squares = total + row, squares + row * row
        simd.store(rows, i, row)
    simd.store(block, MEAN, simd.select(largest > least_range, total / n, np.nan))
    simd.store(block, SQUARES, squares)
    offset = simd.absolute(get(block, at)) / unit * simd.sqrt(n / squares)
    simd.store(block, at, simd.select(squares > 0.0, offset, 0.0))


@pointer_routine
def observe(how: Scoring, block: Array, n: int, unmoved: Array, picked: int, found: Array) -> None:
    """Make a block of ``n`` movable rows ready to `score`, and find its observed scores.

    Rounding alone cannot take a score that ties with one of those below `LOW` or above `HIGH`.
    `TIES` is 1 where no other score can lie between them, since the values are small and whole.
    """
    form, rows = how.form, pointer(block, ROWS)
    weight, partners = filled(block, n / 2 if form == SIGNED else picked), filled(block, n)
    if form == PRODUCTS:
        fixed = pointer(rows, n * LANES)
        _centre(how, block, fixed, n, how.least_range[1], np.int64(PARTNERS_ORIGIN))
        weight, partners = get(block, MEAN) * n, get(block, SQUARES)
    _centre(how, block, rows, n, how.least_range[0], np.int64(ORIGIN))
    mean, squares = get(block, MEAN), get(block, SQUARES)
    simd.store(block, CENTRE, mean * weight)
    simd.store(block, SQUARES, squares - mean * mean * n)
    score(how, block, unmoved, picked, np.int64(1), found)
    observed, largest = get(found, 0), simd.sqrt(squares * partners)  # no sum is larger
    size = simd.absolute(observed)

    is_exact = (largest + squares * (form == WELCH)) * how.epsilon < how.is_whole / 8
    # The data's own rounding, to doubles, counts as so many more additions.
    offset = get(block, ORIGIN)
    offset = offset + get(block, PARTNERS_ORIGIN) if form == PRODUCTS else offset
    additions = picked + offset * (0.0 if how.is_whole else EPSILON / how.epsilon)
    additions = simd.select(is_exact, 0.0, additions) + how.sizes.size + 1
    rounding = 2 * how.epsilon * additions
    error = rounding * largest
    # Such sums differ by a quarter or more, and from their mirror images by 1 / n of that.
    are_ties = is_exact & (8 * error * (n if how.folds else 1) < (form <= PRODUCTS) * 1.0)
    if form > PRODUCTS:  # the square of such a sum, over a divisor with a rounding of its own
        divisor = filled(block, how.sizes[0] / how.sizes.size)
        if form == WELCH:
            divisor = get(block, SQUARES)
            rounding = 3 * (1 + _welch_weight(how.sizes)) * rounding * squares / divisor
        error = error / simd.sqrt(divisor)
        error = error * (2 * simd.sqrt(size) + error) + size * rounding
        error = simd.select(rounding > 0.25, np.inf, error)
    simd.store(block, LOW, observed - error)
    simd.store(block, HIGH, observed + error)
    simd.store(block, TIES, simd.select(are_ties, 1.0, filled(block, 0.0)))
