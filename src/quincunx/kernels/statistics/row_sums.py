"""Sums along the rows of a block of samples."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.pointers import pointer
from quincunx.jit.vector_type import Vector

_LANES = 8
_DOT_LANES = 32


@inline
def _add_powers(sums: tuple[Vector, ...], value: Vector) -> tuple[Vector, ...]:
    square = value * value
    return (
        sums[0] + value,
        sums[1] + square,
        simd.multiply_add(square, value, sums[2]),
        simd.multiply_add(square, square, sums[3]),
    )


@kernel
def power_sums(start: int, stop: int, rows: Array, edges: Array, sums: Array) -> None:
    """Fill ``sums`` with each item's origin and then the sums of its powers about that origin.

    An item is the part of a row between two ``edges``. The origin is its mean, or zero if only the
    first power is wanted.
    """
    sets, degree = edges.size - 1, sums.shape[0] - 1
    zero = simd.splat(0.0, _LANES)
    for item in range(start, stop):
        row = item // sets
        low = edges[item - row * sets]
        values, n = pointer(rows, row * rows.shape[1] + low), edges[item - row * sets + 1] - low
        running, whole = zero, n - n % _LANES
        for i in range(0, whole, _LANES):
            running = running + simd.load(values, i, _LANES)
        total = simd.total(running)
        for i in range(whole, n):
            total += values[i]
        sums[0, item], sums[1, item] = 0.0, total
        if degree > 1:
            mean = total / n
            lanes = (zero, zero, zero, zero)
            for i in range(0, whole, _LANES):
                lanes = _add_powers(lanes, simd.load(values, i, _LANES) - mean)  # type: ignore[assignment]
            powers = (simd.total(lanes[0]), simd.total(lanes[1]), 0.0, 0.0)
            if degree > 2:
                powers = (powers[0], powers[1], simd.total(lanes[2]), simd.total(lanes[3]))
            for i in range(whole, n):
                powers = _add_powers(powers, values[i] - mean)  # type: ignore[assignment]
            sums[0, item] = mean
            for power in range(degree):
                sums[1 + power, item] = powers[power]


@routine
def dot_with(weights: Array, values: Array, n: int) -> float:
    """That of their first ``n``."""
    short, long = n - n % _LANES, n - n % _DOT_LANES
    wide, narrow = simd.splat(0.0, _DOT_LANES), simd.splat(0.0, _LANES)
    for i in range(0, long, _DOT_LANES):
        part = simd.load(weights, i, _DOT_LANES)
        wide = simd.multiply_add(part, simd.load(values, i, _DOT_LANES), wide)
    for i in range(long, short, _LANES):
        rest = simd.load(weights, i, _LANES)
        narrow = simd.multiply_add(rest, simd.load(values, i, _LANES), narrow)
    dot: float = simd.total(wide) + simd.total(narrow)
    for i in range(short, n):
        dot += weights[i] * values[i]
    return dot


@routine
def dots_in_order(
    order: Array, low: int, moved: Array, fixed: Array, shuffled: Array, dots: Array, item: int
) -> None:
    """``dots[j, item] = fixed[j, low:] @ moved[j, low + order]``. One ``moved`` may serve all j."""
    for j in range(fixed.shape[0]):
        if j < moved.shape[0]:
            values = moved[j, low:]
            for i in range(order.size):
                shuffled[i] = values[order[i]]
        dots[j, item] = dot_with(fixed[j, low:], shuffled, order.size)


@kernel
def permuted_dots(
    start: int, stop: int, orders: Array, edges: Array, moved: Array, fixed: Array, dots: Array
) -> None:
    """An item is one order of one data set, whose rows lie between ``edges`` and count from 0."""
    shuffled = np.empty(fixed.shape[1])
    for item in range(start, stop):
        own, r = divmod(item, len(orders))
        order = orders[r, edges[own] : edges[own + 1]]
        dots_in_order(order, edges[own], moved, fixed, shuffled, dots, item)
