"""Exact samplers of sixteen values at a time from a wide stream. Parameters are not checked."""

import math

import numpy as np

from quincunx.jit import simd
from quincunx.jit.compile import inline
from quincunx.jit.vector_math import any_lane, at_most, cosine, exp, log1p, log_of_ordinary, sine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream, advance, load_lanes, save_lanes

_U = np.uint64
_ONE_BITS = _U(0x3FF0000000000000)


@inline
def _two_words(stream: Stream) -> tuple[Vector, Vector]:
    state, first = advance(load_lanes(stream))
    state, second = advance(state)
    save_lanes(stream, state)
    return first, second


@inline
def _to_unit(words: Vector) -> Vector:
    return simd.reinterpret((words >> _U(12)) | _ONE_BITS, np.float64) - (1 - 2.0**-53)


@inline
def units(stream: Stream) -> Vector:
    """Uniform between 0 and 1, and never either."""
    first, second = _two_words(stream)
    return simd.concatenate(_to_unit(first), _to_unit(second))


@inline
def exponentials_from(words: Vector) -> Vector:
    """For kernels that keep their stream's state in registers."""
    return -log_of_ordinary(_to_unit(words))


@inline
def exponentials(stream: Stream) -> Vector:
    return -log_of_ordinary(units(stream))


@inline
def normals(stream: Stream) -> Vector:
    """Box and Muller (1958). The angle covers a quarter turn, and two spare bits choose which."""
    first, second = _two_words(stream)
    radius = simd.sqrt(-2.0 * log_of_ordinary(_to_unit(first)))
    radius = simd.select((second & _U(1)) == _U(0), radius, -radius)
    angle = (_to_unit(second) - 0.5) * (math.pi / 2)
    x, y = radius * cosine(angle), radius * sine(angle)
    swap = (second & _U(2)) == _U(0)
    return simd.concatenate(simd.select(swap, x, y), simd.select(swap, y, x))


@inline
def _raised_gammas(stream: Stream, shape: Vector) -> Vector:
    """Marsaglia and Tsang (2000), with shapes below 1 raised by 1. Each lane keeps its first hit.

    A proposal passes if log u < 3 c (log(1 + t) - t + t^2/2 - t^3/3). That series is at least
    -t^4 / (4 min(1, 1 + t)), and log u < u - 1, which settles most lanes without a logarithm.
    """
    centre = simd.select(shape < 1.0, shape + 2 / 3, shape - 1 / 3)
    step = 1.0 / simd.sqrt(9.0 * centre)
    root, waiting = centre, centre > 0.0
    while any_lane(waiting):
        t, u = normals(stream) * step, units(stream)
        passed = (1.0 - u) * at_most(1.0 + t, 1.0) > 0.75 * centre * (t * t) * (t * t)
        if any_lane(waiting & ~passed):
            bound = centre * (3.0 * (log1p(t) - t) + t * t * (1.5 - t))
            passed = passed | (log_of_ordinary(u) < bound)
        root = simd.select(waiting, 1.0 + t, root)
        waiting = waiting & ~passed
    return centre * root * root * root


@inline
def gammas(stream: Stream, shape: Vector) -> Vector:
    if not any_lane(shape != 1.0):
        return exponentials(stream)
    value = _raised_gammas(stream, shape)
    if any_lane(shape < 1.0):
        value = simd.select(shape < 1.0, value * exp(-exponentials(stream) / shape), value)
    return value


@inline
def betas(stream: Stream, a: Vector, b: Vector) -> Vector:
    """A ratio of gammas. Small shapes shrink theirs on the log scale, which cannot give 0 / 0."""
    odds = _raised_gammas(stream, b) / _raised_gammas(stream, a)
    if any_lane((a < 1.0) | (b < 1.0)):
        shrink_a = simd.select(a < 1.0, exponentials(stream) / a, 0.0)
        odds = odds * exp(shrink_a - simd.select(b < 1.0, exponentials(stream) / b, 0.0))
    return simd.select(odds < 1.0, 1.0 - odds / (1.0 + odds), 1.0 / (1.0 + odds))
