"""The beta distribution, by its two shapes or by mean and precision."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import from_smaller, integral
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.gamma import log_gap
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.distributions.traced import traced_terms
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline
from quincunx.jit.simd import select
from quincunx.jit.vector_math import at_most, log, log1p
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood.special import (
    binomial_deviance,
    binomial_peak,
    digamma_excess,
    log_of_ratio,
)
from quincunx.kernels.likelihood.tail_integrals import tail_integral
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import betas

_NEAR_ZERO = 1e-300


@inline
def _height(a: Vector, b: Vector) -> Vector:
    return log(a * (b / (a + b))) + binomial_peak(a, b)


@inline
def _fall(x: Vector, y: Vector, a: Vector, b: Vector) -> Vector:
    """The rest of the log density at x = 1 - y. At an end it is the limit from inside."""
    shape, at_end = select(x == 0.0, a, b), (x == 0.0) | (y == 0.0)
    x, y = select(x == 0.0, _NEAR_ZERO, x), select(y == 0.0, _NEAR_ZERO, y)
    value = -log(x * y) - binomial_deviance(a, b, x, y, a * y - b * x)
    return select(at_end & (shape != 1.0), (1.0 - shape) * np.inf, value)


@inline
def _fall_derivatives(x: Vector, y: Vector, a: Vector, b: Vector) -> tuple[Vector, ...]:
    per_a, per_b, per_sum, gap = 1.0 / a, 1.0 / b, 1.0 / (a + b), a * y - b * x
    by_a = log_of_ratio((a + b) * per_a * x, -gap * per_a)
    by_b = log_of_ratio((a + b) * per_b * y, gap * per_b)
    return by_a, by_b, -b * per_a * per_sum, per_sum, -a * per_b * per_sum


@inline
def _fall_by_mean_derivatives(x: Vector, y: Vector, mu: Vector, phi: Vector) -> tuple[Vector, ...]:
    nu = 1.0 - mu
    gap = mu * y - nu * x
    log_odds_ratio = log_of_ratio((x * nu) / (y * mu), -gap / (y * mu))
    by_phi = -binomial_deviance(mu, nu, x, y, gap)
    return phi * log_odds_ratio, by_phi, -phi / (mu * nu), log_odds_ratio, 0.0


@Term
def _constant(a: Vector, b: Vector) -> Vector:
    return _height(a, b)


@_constant.derivatives("a", "b")
def _constant_derivatives(a: Vector, b: Vector) -> tuple[Vector, ...]:
    (a1, a2), (b1, b2), (sum1, sum2) = digamma_excess(a), digamma_excess(b), digamma_excess(a + b)
    return sum1 - a1, sum1 - b1, sum2 - a2, sum2, sum2 - b2


@Term
def _decay(x: Vector, a: Vector, b: Vector) -> Vector:
    return _fall(x, 1.0 - x, a, b)


@_decay.derivatives("a", "b")
def _decay_derivatives(x: Vector, a: Vector, b: Vector) -> tuple[Vector, ...]:
    return _fall_derivatives(x, 1.0 - x, a, b)


@Term
def _mean_decay(
    centre: Vector, rest: Vector, centre_gap: Vector, rest_gap: Vector, a: Vector, b: Vector
) -> Vector:
    return _fall(centre, rest, a, b) + (1.0 - a) * centre_gap + (1.0 - b) * rest_gap


@_mean_decay.derivatives("a", "b")
def _mean_decay_derivatives(
    centre: Vector, rest: Vector, centre_gap: Vector, rest_gap: Vector, a: Vector, b: Vector
) -> tuple[Vector, ...]:
    at = _fall_derivatives(centre, rest, a, b)
    return at[0] - centre_gap, at[1] - rest_gap, at[2], at[3], at[4]


@Sampler
def _draw(stream: Stream, a: Vector, b: Vector) -> Vector:
    return betas(stream, a, b)


@Term
def _constant_by_mean(mu: Vector, phi: Vector) -> Vector:
    return _height(mu * phi, (1.0 - mu) * phi)


@_constant_by_mean.derivatives("mu", "phi")
def _constant_by_mean_derivatives(mu: Vector, phi: Vector) -> tuple[Vector, ...]:
    nu = 1.0 - mu
    (a1, a2), (b1, b2) = digamma_excess(mu * phi), digamma_excess(nu * phi)
    sum1, sum2 = digamma_excess(phi)
    return (
        phi * (b1 - a1),
        sum1 - mu * a1 - nu * b1,
        -phi * phi * (a2 + b2),
        (b1 - a1) + phi * (nu * b2 - mu * a2),
        sum2 - mu * mu * a2 - nu * nu * b2,
    )


@Term
def _decay_by_mean(x: Vector, mu: Vector, phi: Vector) -> Vector:
    return _fall(x, 1.0 - x, mu * phi, (1.0 - mu) * phi)


@_decay_by_mean.derivatives("mu", "phi")
def _decay_by_mean_derivatives(x: Vector, mu: Vector, phi: Vector) -> tuple[Vector, ...]:
    return _fall_by_mean_derivatives(x, 1.0 - x, mu, phi)


@Term
def _mean_decay_by_mean(
    centre: Vector, rest: Vector, centre_gap: Vector, rest_gap: Vector, mu: Vector, phi: Vector
) -> Vector:
    a, b = mu * phi, (1.0 - mu) * phi
    return _fall(centre, rest, a, b) + (1.0 - a) * centre_gap + (1.0 - b) * rest_gap


@_mean_decay_by_mean.derivatives("mu", "phi")
def _mean_decay_by_mean_derivatives(
    centre: Vector, rest: Vector, centre_gap: Vector, rest_gap: Vector, mu: Vector, phi: Vector
) -> tuple[Vector, ...]:
    at, tilt = _fall_by_mean_derivatives(centre, rest, mu, phi), rest_gap - centre_gap
    by_phi = at[1] - mu * centre_gap - (1.0 - mu) * rest_gap
    return at[0] + phi * tilt, by_phi, at[2], at[3] + tilt, at[4]


@Sampler
def _draw_by_mean(stream: Stream, mu: Vector, phi: Vector) -> Vector:
    return betas(stream, mu * phi, (1.0 - mu) * phi)


@inline
def _integrand(r: Vector, x: float, y: float, a: float, b: float) -> tuple[Vector, ...]:
    """The density of logit(x) at a distance r below. The scores are rises in log x and log y."""
    reach, small = at_most(r, 700.0), min(x, y)
    growth = expm1(-reach if x < y else reach)
    larger_rise = -log1p(small * growth)  # that of the larger of x and y
    moved = small * (1.0 + growth) / (1.0 + small * growth)
    if x < y:
        p, q, share = larger_rise - r, larger_rise, moved
    else:
        p, q, share = larger_rise - (r - reach), larger_rise + reach, 1.0 - moved
    return a * p + b * q, p, q, a - (a + b) * share, (a + b) * moved * (1.0 - moved)


_integrate = tail_integral(_integrand)


@integral("a", "b")
def _tail_over_density(x: float, a: float, b: float, side: float) -> tuple[float, ...]:
    """The log of a tail over x (1 - x) f(x); ``side`` is as for the gamma."""
    y = 1.0 - x
    if side == 0.0 or not 0.0 < x < 1.0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    if side > 0.0:
        x, y, a, b = y, x, b, a
    logit, reach = math.log(x / y), math.log(max(a + b, 1.0))
    mass, p, q, pp, pq, qq = _integrate(
        (x, y, a, b), a * y - b * x, (a + b) * x * y, logit - reach, logit + reach
    )
    if side > 0.0:
        p, q, pp, qq = q, p, qq, pp
    return math.log(mass), p, q, pp, pq, qq


def _log_gaps(sample: Sample, known: Values) -> Values:
    rest = Sample(1 - sample.x, sample.counts)
    gaps = {"centre_gap": log_gap(sample), "rest_gap": log_gap(rest)}
    return {"centre": sample.mean, "rest": rest.mean, **gaps}


def _mean_and_precision(sample: Sample, known: Values) -> Estimates:
    mu, deviation = sample.mean_and_std(known.get("mu"))
    return {"mu": mu, "phi": np.maximum(sample.average(mu * (1 - mu)) / deviation**2 - 1, 0)}


class _OnUnitInterval(Continuous):
    support = Parameter("x", 0.0, 1.0)
    _statistics = staticmethod(_log_gaps)
    _has_one_censored_peak = _has_costly_tails = True

    @staticmethod
    def _shapes(values: Values) -> tuple[Any, Any]:
        return values["a"], values["b"]

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        is_above = op.BELOW(cls._traced_middle(values), x)
        rest = _tail_over_density(x, *cls._shapes(values), needed * (2 * is_above - 1))
        density = sum(traced_terms(cls._terms, {**values, "x": x}))
        return from_smaller(density + op.LOG(x * (1 - x)) + rest, is_above, upper)

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        a, b = cls._shapes(values)
        return a / (a + b * op.EXP(0.5 / a - 0.5 / b))

    def _scipy(self, stats: Any) -> Any:
        return stats.beta(*self._shapes(self.params))

    def _ask(self, method: str, *arguments: Any) -> Any:
        from scipy.special import betainccinv, betaincinv

        # Far in a tail their search fails and ours takes over; scipy.stats would also warn.
        inverse = {"ppf": betaincinv, "isf": betainccinv}.get(method)
        return inverse(*self._law.args, *arguments) if inverse else super()._ask(method, *arguments)


class Beta(_OnUnitInterval):
    """A proportion, with shapes ``a`` and ``b``. The mean is ``a / (a + b)``.

    >>> print(Beta(6, 4).mean())
    0.6
    """

    parameters = (positive("a"), positive("b"))
    terms = (_constant, _decay)
    sampler = _draw
    _mean_term = _mean_decay

    def __init__(self, a: Any, b: Any) -> None:
        super().__init__(a, b)

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["a"] / (values["a"] + values["b"])

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"a": others.get("b", 1.0) * x / (1 - x), "b": others.get("a", 1.0) * (1 - x) / x}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        mu, phi = _mean_and_precision(sample, {}).values()
        if known:
            phi = known["a"] / mu if "a" in known else known["b"] / (1 - mu)
        return {"a": mu * phi, "b": (1 - mu) * phi}


class BetaProportion(_OnUnitInterval):
    """The beta distribution with mean ``mu`` and precision ``phi``, which is ``a + b``.

    >>> print(BetaProportion(0.6, 10).pdf(0.5).round(3), Beta(6, 4).pdf(0.5).round(3))
    1.969 1.969
    """

    parameters = (Parameter("mu", 0.0, 1.0), positive("phi"))
    terms = (_constant_by_mean, _decay_by_mean)
    sampler = _draw_by_mean
    _mean_term = _mean_decay_by_mean
    _from_moments = staticmethod(_mean_and_precision)

    def __init__(self, mu: Any, phi: Any) -> None:
        super().__init__(mu, phi)

    @staticmethod
    def _shapes(values: Values) -> tuple[Any, Any]:
        return values["mu"] * values["phi"], (1 - values["mu"]) * values["phi"]
