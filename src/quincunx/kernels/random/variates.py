"""Exact samplers of one value from a stream, at a cost that does not grow with the parameters.

Parameters are not checked.
"""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, routine
from quincunx.kernels.random.streams import Stream, next_unit, next_word

_U = np.uint64
_INVERT_BELOW = 10.0  # the mean under which counting up from zero beats rejection
_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_LAYERS = 256
_TAIL_START = 3.6541528853610088


def _ziggurat() -> tuple[Array, Array]:
    """The right edges of layers of equal area under exp(-x^2 / 2), and the heights there."""
    height = math.exp(-0.5 * _TAIL_START**2)
    area = _TAIL_START * height + math.sqrt(math.pi / 2) * math.erfc(_TAIL_START / math.sqrt(2))
    edges = [area / height, _TAIL_START]
    while len(edges) < _LAYERS:
        height += area / edges[-1]
        edges.append(math.sqrt(-2 * math.log(height)))
    return np.array([*edges, 0.0]), np.exp(-0.5 * np.array([*edges, 0.0]) ** 2)


_EDGES, _HEIGHTS = _ziggurat()


@inline
def open_unit(stream: Stream) -> float:
    """Uniform between 0 and 1, and never either."""
    return np.int64((next_word(stream) >> _U(11)) | _U(1)) * 2.0**-53  # type: ignore[return-value]


@routine
def standard_exponential(stream: Stream) -> float:
    return -math.log(open_unit(stream))


@routine
def standard_normal(stream: Stream) -> float:
    """The ziggurat of Marsaglia and Tsang (2000), with layer and position from separate bits."""
    while True:
        word = next_word(stream)
        layer = np.int64(word & _U(_LAYERS - 1))
        x = (np.int64(word >> _U(11)) * 2.0**-52 - (1 - 2.0**-53)) * _EDGES[layer]
        if abs(x) < _EDGES[layer + 1]:
            return x
        while layer == 0:
            excess = standard_exponential(stream) / _TAIL_START
            if excess * excess < 2 * standard_exponential(stream):
                return math.copysign(_TAIL_START + excess, x)
        height = _HEIGHTS[layer] + next_unit(stream) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
        if height < math.exp(-0.5 * x * x):
            return x


@routine
def standard_gamma(stream: Stream, shape: float) -> float:
    """Marsaglia and Tsang (2000). A shape below 1 is raised by 1, and the draw shrunk."""
    centre = shape + 2 / 3 if shape < 1 else shape - 1 / 3
    step = 1 / math.sqrt(9 * centre)
    while True:
        x = standard_normal(stream)
        t, u = x * step, open_unit(stream)
        if t > -1 and (
            u < 1 - 0.0331 * (x * x) * (x * x)
            or math.log(u) < centre * (3 * (math.log1p(t) - t) + t * t * (1.5 - t))
        ):
            value = centre * (1 + t) * (1 + t) * (1 + t)
            return value * math.exp(-standard_exponential(stream) / shape) if shape < 1 else value


@routine
def beta(stream: Stream, a: float, b: float) -> float:
    """A ratio of gammas. Small shapes shrink theirs on the log scale, which cannot give 0 / 0."""
    odds = standard_gamma(stream, b + (b < 1)) / standard_gamma(stream, a + (a < 1))
    if a < 1 or b < 1:
        shrink_a = standard_exponential(stream) / a if a < 1 else 0.0
        odds *= np.exp(shrink_a - (standard_exponential(stream) / b if b < 1 else 0.0))
    return 1 - odds / (1 + odds) if odds < 1 else 1 / (1 + odds)


@routine
def _stirling_error(x: float) -> float:
    if x < 16:
        return math.lgamma(x) - (x - 0.5) * math.log(x) + x - _HALF_LOG_TWO_PI
    w = 1 / (x * x)
    return (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w / 1188)))) / x


@routine
def log_factorial_ratio(top: float, bottom: float) -> float:
    """log(top! / bottom!), with an error that grows with their gap and not with their size."""
    gap = top - bottom
    leading = gap * (math.log(top + 1) - 1) + (bottom + 0.5) * math.log1p(gap / (bottom + 1))
    return leading + _stirling_error(top + 1) - _stirling_error(bottom + 1)


@routine
def _binomial_by_inversion(stream: Stream, n: float, p: float) -> float:
    first, odds = math.exp(n * math.log1p(-p)), p / (1 - p)
    while True:  # again only if rounding leaves the probabilities short of the uniform
        u, k, mass = next_unit(stream), 0.0, first
        while u >= mass > 0:
            u -= mass
            mass *= odds * (n - k) / (k + 1)
            k += 1
        if mass > 0:
            return k


@routine
def _binomial_by_rejection(stream: Stream, n: float, p: float) -> float:
    """Transformed rejection with a squeeze: BTRS of Hormann (1993)."""
    deviation = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = open_unit(stream) - 0.5, open_unit(stream)
        edge = 0.5 - abs(u)
        k = np.floor((2 * a / edge + b) * u + n * p + 0.5)
        if edge >= 0.07 and v * b <= 0.92 * b - 4.2:
            return k
        if 0 <= k <= n:
            mode = np.floor((n + 1) * p)
            height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b)
            ways = log_factorial_ratio(mode, k) + log_factorial_ratio(n - mode, n - k)
            if math.log(height) <= ways + (k - mode) * math.log(p / (1 - p)):
                return k


@routine
def binomial(stream: Stream, n: int, p: float) -> np.int64:
    """Successes in n trials, for n up to 2**53."""
    trials, rarer = np.float64(n), (1 - p if p > 0.5 else p)
    if trials * rarer < _INVERT_BELOW:
        count = _binomial_by_inversion(stream, trials, rarer)
    else:
        count = _binomial_by_rejection(stream, trials, rarer)
    return np.int64(trials - count if p > 0.5 else count)


@routine
def poisson(stream: Stream, rate: float) -> float:
    """Inversion, or PTRS of Hormann (1993). The count is a float, as it may pass 2**63."""
    while rate < _INVERT_BELOW:
        u, k, mass = next_unit(stream), 0.0, math.exp(-rate)
        while u >= mass > 0:
            u -= mass
            k += 1
            mass *= rate / k
        if mass > 0:
            return k
    if not rate < 1e32:  # the standard deviation is less than the spacing of floats
        return rate
    b = 0.931 + 2.53 * math.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = open_unit(stream) - 0.5, open_unit(stream)
        edge = 0.5 - abs(u)
        k = np.floor((2 * a / edge + b) * u + rate + 0.43)
        if edge >= 0.07 and v * (b - 2) <= 0.9277 * (b - 2) - 3.6224:
            return k
        if k >= 0 and (edge >= 0.013 or v <= edge):
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            gap = k + 1 - rate
            log_mass = gap - k * math.log1p(gap / rate) - _stirling_error(k + 1) - _HALF_LOG_TWO_PI
            if math.log(height * math.sqrt(k + 1)) <= log_mass:
                return k


@inline
def hat_width(variance: Any) -> Any:
    """Of the ratio of uniforms for counts, by Stadlober's (1990) bound; for numbers or vectors."""
    return simd.sqrt(8 / math.e * (variance + 0.5)) + (3 - math.sqrt(12 / math.e))


@routine
def _hypergeometric_of_minorities(stream: Stream, total: float, marked: float, n: float) -> float:
    """Inversion, or the ratio of uniforms of Stadlober (1990)."""
    mean, spare = n * marked / total if n > 0 else 0.0, total - marked - n
    few, many = (n, marked) if n < marked else (marked, n)
    while mean < _INVERT_BELOW:
        none = log_factorial_ratio(total - many, spare) - log_factorial_ratio(total, total - few)
        u, k, mass = next_unit(stream), 0.0, math.exp(none)
        while u >= mass > 0:
            u -= mass
            mass *= (marked - k) * (n - k) / ((k + 1) * (spare + k + 1))
            k += 1
        if mass > 0:
            return k
    variance = mean * (1 - marked / total) * (total - n) / (total - 1)
    width = hat_width(variance)
    mode = np.floor((n + 1) * (marked + 1) / (total + 2))
    while True:
        u = open_unit(stream)
        k = np.floor(mean + 0.5 + width * (open_unit(stream) - 0.5) / u)
        if 0 <= k <= few and 2 * math.log(u) <= (
            log_factorial_ratio(mode, k)
            + log_factorial_ratio(marked - mode, marked - k)
            + log_factorial_ratio(n - mode, n - k)
            + log_factorial_ratio(spare + mode, spare + k)
        ):
            return k


@routine
def hypergeometric(stream: Stream, population: int, marked: int, draws: int) -> np.int64:
    """The marked items among ``draws`` taken without replacement."""
    total = np.float64(population)
    other_kind, left_behind = 2 * marked > population, 2 * draws > population
    kind = total - marked if other_kind else np.float64(marked)
    n = total - draws if left_behind else np.float64(draws)
    count = _hypergeometric_of_minorities(stream, total, kind, n)
    count = kind - count if left_behind else count
    return np.int64(draws - count if other_kind else count)
