"""Student's t distribution."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import from_smaller, integral, mirrored
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.normal import median_and_mad, normal_moments
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import SummedDensity
from quincunx.distributions.terms import ZERO, Term, Values
from quincunx.distributions.traced import term_operation
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline
from quincunx.jit.simd import absolute, multiply_add, select, sqrt
from quincunx.jit.vector_math import at_most, log, log1p
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood.log_product import product_kernels
from quincunx.kernels.likelihood.special import (
    AS_IF_INFINITE,
    HALF_LOG_TWO_PI,
    deviance,
    digamma_excess_rise,
    factorial_excess,
)
from quincunx.kernels.likelihood.tail_integrals import tail_integral
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import gammas, normals

_POWER_LAW = 30.0  # in asinh(t / sqrt(df)): from here the density is a power of t, to rounding


@Term
def _constant(df: Vector, sigma: Vector) -> Vector:
    half = 0.5 * at_most(df, AS_IF_INFINITE)
    excess = factorial_excess(half + 0.5) - factorial_excess(half)
    return excess + ((half - 0.5) * log1p(0.5 / half) - 0.5) - HALF_LOG_TWO_PI - log(sigma)


@_constant.derivatives("df", "sigma")
def _constant_derivatives(df: Vector, sigma: Vector) -> tuple[Vector, ...]:
    half, inverse = 0.5 * at_most(df, AS_IF_INFINITE), 1.0 / sigma
    step = 0.0 * half + 0.5
    first, second = digamma_excess_rise(half, step)
    first = first - deviance(half, half + step, -step) / half
    second = second + 0.25 / (half * half * (half + 0.5))
    return 0.5 * first, -inverse, 0.25 * second, 0.0, inverse * inverse


@Term
def _decay(x: Vector, df: Vector, mu: Vector, sigma: Vector) -> Vector:
    df = at_most(df, AS_IF_INFINITE)
    distance, factor = absolute(x - mu), 1.0 / (sigma * sqrt(df))
    w = distance * factor
    huge = w > 1e100  # it or its square could overflow
    logarithm = log1p(select(huge, distance * 1e-70 * factor, w * w))
    return -(df + 1.0) * select(huge, logarithm + 70 * math.log(10), 0.5 * logarithm)


@_decay.derivatives("df", "mu", "sigma")
def _decay_derivatives(x: Vector, df: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, ...]:
    df = at_most(df, AS_IF_INFINITE)
    per_df, per_sigma = 1.0 / df, 1.0 / sigma
    z = (x - mu) * per_sigma
    inverse = 1.0 / (df + z * z)
    outer, inner = z * z * inverse, df * inverse  # shares that add up to 1
    weight = (df + 1.0) * inverse * per_sigma
    weight_by_df = (outer - inverse) * inverse * per_sigma
    return (
        0.5 * (outer * per_df - deviance(df + z * z, df, z * z) * inverse),
        weight * z,
        weight * z * z,
        0.5 * outer * per_df * (outer - (1.0 + inner) * per_df),
        weight_by_df * z,
        weight_by_df * z * z,
        weight * (outer - inner) * per_sigma,
        -2.0 * weight * z * inner * per_sigma,
        -weight * z * z * (1.0 + 2.0 * inner) * per_sigma,
    )


@inline
def _fold(state: tuple[Vector, Vector], w: Vector, a: Any, b: Any) -> tuple[Vector, Vector]:
    """The product of 1 + w^2, less 1: its terms are positive, so tiny squares keep their digits."""
    square = w * w
    return multiply_add(state[0], square + 1.0, square), state[1]


_by_products = product_kernels(_fold, inline(lambda state: log1p(state[0])))


@inline
def _integrand(r: Vector, z: float, root: float, df: float, at_z: float) -> tuple[Vector, ...]:
    """The density of u = asinh(t / sqrt(df)), which is cosh(u)^-df, at a distance r beyond z.

    ``root`` is sqrt(df + z^2). The scores are the rise of that in df from ``at_z``, and its slope.
    """
    reach = at_most(r, _POWER_LAW)
    growth = expm1(reach)
    cosh_less_one = 0.5 * growth * growth / (1.0 + growth)
    sinh = growth - cosh_less_one
    rise = cosh_less_one + z / root * sinh
    t, inverse = z + (z * cosh_less_one + root * sinh), 1.0 / (root * (1.0 + rise))
    scores, g = _decay_derivatives(t, df, 0.0, 1.0), -df * (log1p(rise) + (r - reach))
    by_df = (scores[0] - at_z) - (r - reach)
    return g, by_df, scores[3], df * t * inverse, (df * inverse) * (df * inverse)


_integrate, _decay_formula = tail_integral(_integrand), _decay.formula


@integral("z", "df")
def _tail_less_constant(z: float, df: float, needed: float) -> tuple[float, ...]:
    """The log of the integral of the last term's exponential from z up, for z of 0 or more."""
    if needed == 0.0 or not z < np.inf:
        return -np.inf if needed else 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    df = min(df, AS_IF_INFINITE)
    root, at_z = math.hypot(z, math.sqrt(df)), _decay_derivatives(z, df, 0.0, 1.0)
    bend = -math.log((z + root) / math.sqrt(df))
    mass, p, q, pp, _, _ = _integrate(
        (z, root, df, at_z[0]), df * (z / root), (df / root) ** 2, bend, bend
    )
    hazard = 1.0 / (root * mass)
    value = _decay_formula(z, df, 0.0, 1.0) - math.log(hazard)
    return value, -hazard, at_z[0] + p, hazard * (at_z[1] - hazard), hazard * p, pp + q


@Sampler
def _draw(stream: Stream, df: Vector, mu: Vector, sigma: Vector) -> Vector:
    half = 0.5 * at_most(df, AS_IF_INFINITE)
    return mu + sigma * normals(stream) * sqrt(half / gammas(stream, half))


class StudentT(Continuous):
    """Student's t with ``df`` degrees of freedom, centred on ``mu`` and scaled by ``sigma``.

    ``sigma`` is not the standard deviation. ``df=1`` is the Cauchy and ``df=inf`` the normal.

    >>> print(StudentT(9).ppf(0.975).round(3))
    2.262
    """

    parameters = (positive("df", or_infinite=True), Parameter("mu"), positive("sigma"))
    terms = (_constant, _decay)
    sampler = _draw
    _has_costly_tails = True

    def __init__(self, df: Any, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        super().__init__(df, mu, sigma)

    def _scipy(self, stats: Any) -> Any:
        return stats.t(self.df, self.mu, self.sigma)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        df, is_above = values["df"], op.BELOW(values["mu"], x)
        z = mirrored((x - values["mu"]) / values["sigma"], is_above)
        tail = term_operation(_constant)(df, x.tracer.one) + _tail_less_constant(z, df, needed)
        return from_smaller(tail, is_above, upper)

    def mean(self) -> Any:
        """NaN where df is 1 or less. (A fitted curve is still the centre, ``mu``.)"""
        return np.where(self.df > 1, super().mean(), np.nan)[()]

    def _far_log_tail(self, x: Array, mask: Array, upper: bool) -> Array:
        distance = np.abs(x - self.mu)
        power_law = (self.logpdf(x) + np.log(distance) - np.log(self.df))[mask]
        exact = (distance / self.sigma > 1e9 * np.sqrt(self.df + 1))[mask]
        return np.where(
            exact, power_law, power_law if exact.all() else super()._far_log_tail(x, mask, upper)
        )

    @classmethod
    @np.errstate(all="ignore")
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        df, sigma = values["df"], values["sigma"]
        if not rows.suits_products(df, sigma):
            return None
        df = np.minimum(df, AS_IF_INFINITE)
        arrays = [values["x"], values["mu"], np.asarray(1 / np.sqrt(df) / sigma), ZERO, ZERO]
        logs = rows.sum_products(_by_products, arrays, 0.15)
        return rows.recompute_overflowed(base - (df + 1) / 2 * logs, values, base)

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        mu, deviation = normal_moments(sample, known).values()
        if "df" in known:
            df = known["df"]
        elif "sigma" in known:
            df = 2 / np.maximum(1 - sample.average(known["sigma"] ** 2) / deviation**2, 0)
        else:
            squares = ((sample.x - mu) / deviation) ** 2
            df = 4 + 6 / np.maximum(
                sample.average(squares**2) / sample.average(squares) ** 2 - 3, 0
            )
        return {"df": df, "mu": mu, "sigma": deviation * np.sqrt(1 - 2 / df)}

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        return {"df": 4.0, **median_and_mad(sample, known)}
