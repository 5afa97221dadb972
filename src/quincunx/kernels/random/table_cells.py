"""Binomial and hypergeometric counts for the cells of random tables, sixteen tables at a time.

Each law is that of one cell of a table with fixed totals. As that cell grows by d, some cells rise
by d and the others fall by d, and the chance of a table is a power of the odds over the product of
its cells' factorials. No parameter stays the same from one draw to the next, so nothing is set up
that costs more than one logarithm.
"""

import math

import numpy as np

from quincunx.jit import simd
from quincunx.jit.compile import inline
from quincunx.jit.vector_math import any_lane, at_least, at_most, log_of_ordinary
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.variates import (
    binomial,
    hat_width,
    hypergeometric,
    log_factorial_ratio,
)
from quincunx.kernels.random.vector_variates import units

TABLES = 16
_LEAST_CELL = 8.0  # of the likeliest table; with a smaller one, counting up from zero is quicker
_U = np.uint64


@inline
def _lane(index: int) -> Vector:
    return simd.from_bits(_U(1) << _U(index), TABLES)


@inline
def _least(cells: tuple[Vector, ...]) -> Vector:
    least = cells[0]
    for cell in cells:
        least = at_most(least, cell)
    return least


@inline
def series(odds: Vector, rising: tuple[Vector, ...], falling: tuple[Vector, ...]) -> Vector:
    """The coefficients that `bounds` needs, for the cells of the likeliest table."""
    first = second = skew = third = fourth = 0.0 * odds
    for pair in range(len(rising)):
        up, down = 1.0 / (rising[pair] + 0.5), 1.0 / (falling[pair] + 0.5)
        ups, downs = up * up, down * down
        odds = odds * up * (falling[pair] + 0.5)
        first, second, skew = first + up + down, second + ups + downs, skew + ups - downs
        third, fourth = third + ups * up + downs * down, fourth + ups * ups + downs * downs
    reach = simd.floor(0.5 * at_most(_least(rising), _least(falling)))
    terms = log_of_ordinary(odds), 0.5 * first, skew * (1 / 6), third * (1 / 12)
    return (*terms, second * (1 / 6), 0.1 * fourth, reach, 1.0 / reach)


@inline
def bounds(step: Vector, terms: tuple[Vector, ...]) -> tuple[Vector, Vector]:
    """Below and above the log of the chance of the table ``step`` away, over the likeliest one's.

    With c = a + 1/2, log((a + d)! / a!) is d log c + c g(d / c), for g(t) = (1 + t) log(1 + t) - t,
    to within the midpoint rule's error. For |t| up to 1/2 that is at most |d| / (6 c^2), and g's
    series after t^4 adds at most |t|^5 / 10. Further out, a concave log stays below its chord.
    """
    slope, square, cube, fourth, midpoint, rest, reach, per_reach = terms
    d = at_least(at_most(step, reach), -reach)
    value = d * (slope - d * (square - d * (cube - d * fourth)))
    error = simd.absolute(d) * (midpoint + (d * d) * (d * d) * rest)
    stretch = at_least(simd.absolute(step) * per_reach, 1.0)
    return simd.select(d == step, value - error, -np.inf), (value + error) * stretch


@inline
def steps_from_mode(
    stream: Stream,
    waiting: Vector,
    offset: Vector,
    variance: Vector,
    odds: Vector,
    rising: tuple[Vector, ...],
    falling: tuple[Vector, ...],
) -> Vector:
    """Counts less their modes, which lie ``offset`` below their means. Other lanes get 0.

    This is the ratio of uniforms of Stadlober (1990). `bounds` settles nearly every proposal, and
    the factorials themselves settle the rest.
    """
    steps = simd.splat(0.0, TABLES)
    if not any_lane(waiting):
        return steps
    terms, lowest, highest = series(odds, rising, falling), -_least(rising), _least(falling)
    width = hat_width(variance)
    while any_lane(waiting):
        u = units(stream)
        step = simd.floor(offset + 0.5 + width * (units(stream) - 0.5) / u)
        height = 2.0 * log_of_ordinary(u)
        below, above = bounds(step, terms)
        found = waiting & (height <= below)
        doubtful = waiting & ~found & (height <= above) & (step >= lowest) & (step <= highest)
        lanes = simd.to_bits(doubtful)
        for lane in range(TABLES if lanes else 0):
            if lanes >> _U(lane) & _U(1):
                d = simd.lane_of(step, lane)
                exact = d * math.log(simd.lane_of(odds, lane))
                for pair in range(len(rising)):
                    up, down = simd.lane_of(rising[pair], lane), simd.lane_of(falling[pair], lane)
                    exact += log_factorial_ratio(up, up + d) + log_factorial_ratio(down, down - d)
                found = found | (_lane(lane) & (height <= exact))
        steps, waiting = simd.select(found, step, steps), waiting & ~found
    return steps


@inline
def binomial_cells(stream: Stream, n: Vector, p: float) -> Vector:
    """Successes in each lane's n trials."""
    mode = at_most(simd.floor((n + 1.0) * p), n)
    large, odds = at_most(mode, n - mode) >= _LEAST_CELL, simd.splat(p, TABLES) / (1.0 - p)
    mean = n * p
    counts = mode + steps_from_mode(
        stream, large, mean - mode, mean * (1 - p), odds, (mode,), (n - mode,)
    )
    lanes = simd.to_bits(~large & (n > 0.0)) if p < 1 else _U(0)
    for lane in range(TABLES if lanes else 0):
        if lanes >> _U(lane) & _U(1):
            count = binomial(stream, np.int64(simd.lane_of(n, lane)), p)
            counts = simd.select(_lane(lane), np.float64(count), counts)
    return counts


@inline
def hypergeometric_cells(stream: Stream, total: Vector, marked: Vector, draws: Vector) -> Vector:
    """The marked items among each lane's ``draws`` without replacement."""
    spare = total - marked - draws
    least, most = at_least(-spare, 0.0), at_most(marked, draws)
    mode = simd.floor((draws + 1.0) * (marked + 1.0) / (total + 2.0))
    mode = at_least(at_most(mode, most), least)
    rising, falling = (mode, spare + mode), (marked - mode, draws - mode)
    large = at_most(_least(rising), _least(falling)) >= _LEAST_CELL
    mean = draws * marked / total
    variance = mean * (total - marked) * (total - draws) / (total * (total - 1.0))
    odds = simd.splat(1.0, TABLES)
    counts = mode + steps_from_mode(stream, large, mean - mode, variance, odds, rising, falling)
    lanes = simd.to_bits(~large & (least < most))
    for lane in range(TABLES if lanes else 0):
        if lanes >> _U(lane) & _U(1):
            count = hypergeometric(
                stream,
                np.int64(simd.lane_of(total, lane)),
                np.int64(simd.lane_of(marked, lane)),
                np.int64(simd.lane_of(draws, lane)),
            )
            counts = simd.select(_lane(lane), np.float64(count), counts)
    return counts
