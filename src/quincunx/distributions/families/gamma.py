"""The gamma distribution."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import from_smaller, integral
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.laws import Law, gamma_tail
from quincunx.distributions.parameters import positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.distributions.traced import traced_terms
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline
from quincunx.jit.simd import multiply_add, select
from quincunx.jit.vector_math import log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood.special import (
    deviance,
    digamma_excess,
    factorial_excess,
    log_of_ratio,
)
from quincunx.kernels.likelihood.tail_integrals import tail_integral
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import gammas

_NEWTON_STEPS = 4  # from within 1.5%, the error squares at each


@Term
def _constant(shape: Vector) -> Vector:
    return log(shape) - factorial_excess(shape)


@_constant.derivatives("shape")
def _constant_derivatives(shape: Vector) -> tuple[Vector, Vector]:
    first, second = digamma_excess(shape)
    return -first, -second


@Term
def _decay(x: Vector, shape: Vector, scale: Vector) -> Vector:
    fall = deviance(shape * scale, x, multiply_add(shape, scale, -x)) / scale
    fall = select(x == 0.0, select(shape == 1.0, -1.0, (shape - 1.0) * np.inf), fall)
    return -log(select(x == 0.0, scale, x)) - fall


@_decay.derivatives("shape", "scale")
def _decay_derivatives(x: Vector, shape: Vector, scale: Vector) -> tuple[Vector, ...]:
    per_shape, rate = 1.0 / shape, 1.0 / scale
    gap = -multiply_add(shape, scale, -x) * rate
    by_shape = log_of_ratio(x * rate * per_shape, gap * per_shape)
    return by_shape, gap * rate, -per_shape, -rate, -(shape + 2.0 * gap) * rate * rate


@Term
def _mean_decay(centre: Vector, log_gap: Vector, shape: Vector, scale: Vector) -> Vector:
    fall = deviance(shape * scale, centre, multiply_add(shape, scale, -centre)) / scale
    return (1.0 - shape) * log_gap - log(centre) - fall


@_mean_decay.derivatives("shape", "scale")
def _mean_decay_derivatives(
    centre: Vector, log_gap: Vector, shape: Vector, scale: Vector
) -> tuple[Vector, ...]:
    at = _decay_derivatives(centre, shape, scale)
    return at[0] - log_gap, at[1], at[2], at[3], at[4]


@Term
def _shortfall(x: Vector, centre: Vector) -> Vector:
    return deviance(centre, x, centre - x) / centre


@inline
def _integrand(r: Vector, y: float, shape: float, side: float) -> tuple[Vector, ...]:
    """The density of log(x) at a distance r from log(y), where the scale is 1."""
    step = side * r
    rise = y * expm1(step)
    return shape * step - rise, step, rise, side * (rise + (y - shape)), y + rise


_integrate = tail_integral(_integrand)


@integral("shape", "scale")
def _tail_over_density(x: float, shape: float, scale: float, side: float) -> tuple[float, ...]:
    """The log of a tail over x f(x). ``side`` is 1 for the upper, -1 for the lower, 0 to skip."""
    y, inverse = x / scale, 1.0 / scale
    if side == 0.0 or not y < np.inf:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    bend = -side * math.log(y)
    first, last = (bend, np.inf) if side > 0.0 else (-np.inf, bend)
    mass, p, q, pp, pq, qq = _integrate((y, shape, side), side * (y - shape), y, first, last)
    return math.log(mass), p, q * inverse, pp, pq * inverse, (qq - 2.0 * q) * inverse * inverse


@Sampler
def _draw(stream: Stream, shape: Vector, scale: Vector) -> Vector:
    return scale * gammas(stream, shape)


def log_gap(sample: Sample) -> Array:
    """log(mean x) - mean(log x), as a mean of terms that are all positive."""
    return sample.mean_of_term(_shortfall, centre=sample.mean)


def _shape_for(gap: Array) -> Array:
    """Solve log(a) - digamma(a) = gap by Newton's method in 1 / a (Minka 2002)."""
    from scipy.special import digamma, zeta

    a = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(_NEWTON_STEPS):
        w = 1 / a
        series = w * (1 / 2 + w * (1 / 12 - w * w * (1 / 120 - w * w / 252)))
        value = np.where(a > 100, series, np.log(a) - digamma(a))
        slope = np.where(a > 100, 1 / 2 + w / 6, a * a * zeta(2, a) - a)
        a = 1 / (w - (value - gap) / slope)
    return a


class _Tails(Law):
    def __init__(self, shape: Any, scale: Any, frozen: Any) -> None:
        self.shape, self.scale = shape, scale
        self.ppf, self.isf, self.stats = frozen.ppf, frozen.isf, frozen.stats

    def _tail(self, x: Array, upper: bool) -> Array:
        return gamma_tail(self.shape, x / self.scale, upper)


class Gamma(Continuous):
    """The gamma distribution, with mean ``shape * scale``. A rate is ``scale=1 / rate``.

    >>> print(Gamma(2, scale=3).var())
    18.0
    """

    parameters = (positive("shape"), positive("scale"))
    support = positive("x")
    terms = (_constant, _decay)
    sampler = _draw
    _mean_term = _mean_decay
    _has_one_censored_peak = _has_costly_tails = True

    def __init__(self, shape: Any, *, scale: Any = 1.0) -> None:
        super().__init__(shape, scale)

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self.shape, self.scale, stats.gamma(self.shape, scale=self.scale))

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        shape, scale = values["shape"], values["scale"]
        is_above = op.BELOW(cls._traced_middle(values), x)
        rest = _tail_over_density(x, shape, scale, needed * (2 * is_above - 1))
        density = sum(traced_terms(cls._terms, {**values, "x": x}))
        return from_smaller(density + op.LOG(x) + rest, is_above, upper)

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        return values["scale"] * values["shape"] * op.EXP(-0.5 / values["shape"])

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["shape"] * values["scale"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"scale": x / others.get("shape", 1.0), "shape": x / others.get("scale", 1.0)}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        return {"centre": sample.mean, "log_gap": log_gap(sample)}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        if "scale" in known:
            return {"shape": sample.x / known["scale"]}
        shape = sample.average(known["shape"]) if known else (sample.mean / sample.std) ** 2
        return {"shape": shape, "scale": sample.mean / shape}

    @staticmethod
    def _maximum(sample: Sample, known: Values) -> Estimates:
        if "scale" in known:
            return {}
        shape = sample.average(known["shape"]) if known else _shape_for(log_gap(sample))
        return {"shape": shape, "scale": sample.mean / shape}
