"""Counts with extra zeros: a share ``zero`` of the rows are 0 whatever the count would be."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.definition import Estimates
from quincunx.distributions.discrete import Discrete
from quincunx.distributions.families import negative_binomial, poisson
from quincunx.distributions.families.negative_binomial import NegativeBinomial
from quincunx.distributions.families.poisson import Poisson
from quincunx.distributions.parameters import probability
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.jit.compile import inline
from quincunx.jit.simd import select
from quincunx.jit.vector_math import at_least, exp
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood.special import log_of_ratio
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import units

_LEAST_LOG = -350.0  # with no extra zeros, derivatives in their share stop here, short of overflow

# The plain families' first terms are 0 at x = 0, so only their last ones change.
_poisson_fall, _poisson_slopes = Poisson._terms[-1].formula, poisson.fall_derivatives
_mixed_fall = NegativeBinomial._terms[-1].formula
_mixed_slopes = negative_binomial.fall_derivatives
_poisson_draw, _mixed_draw = Poisson._sampler.draw, NegativeBinomial._sampler.draw


@inline
def _inflated(x: Vector, plain: Vector, zero: Vector) -> Vector:
    """From the plain family's log probability."""
    is_mixed = (x == 0.0) & (zero > 0.0)
    share = select(is_mixed, zero + (1.0 - zero) * exp(plain), 1.0 - zero)
    less_one = select(is_mixed, (1.0 - zero) * expm1(plain), -zero)
    return log_of_ratio(share, less_one) + select(is_mixed, 0.0, plain)


@inline
def _weights(x: Vector, plain: Vector, zero: Vector) -> tuple[Vector, ...]:
    """The derivatives of `_inflated`: in plain, twice in plain, in zero, and in both."""
    plain = select(zero < 1e-150, at_least(plain, _LEAST_LOG), plain)
    is_zero, mass = x == 0.0, exp(plain)
    inverse = 1.0 / select(is_zero, zero + (1.0 - zero) * mass, 1.0 - zero)
    weight = select(is_zero, (1.0 - zero) * mass * inverse, 1.0)
    return (
        weight,
        select(is_zero, weight * zero * inverse, 0.0),
        select(is_zero, -expm1(plain), -1.0) * inverse,
        select(is_zero, -mass * inverse * inverse, 0.0),
    )


@Term
def _poisson(x: Vector, rate: Vector, zero: Vector) -> Vector:
    return _inflated(x, _poisson_fall(x, rate), zero)


@_poisson.derivatives("rate", "zero")
def _poisson_derivatives(x: Vector, rate: Vector, zero: Vector) -> tuple[Vector, ...]:
    weight, variance, by_zero, mixed = _weights(x, _poisson_fall(x, rate), zero)
    first, second = _poisson_slopes(x, rate)
    return weight * first, by_zero, weight * second + variance, -mixed, -by_zero * by_zero


@Term
def _negative_binomial(x: Vector, mu: Vector, size: Vector, zero: Vector) -> Vector:
    return _inflated(x, _mixed_fall(x, mu, size), zero)


@_negative_binomial.derivatives("mu", "size", "zero")
def _negative_binomial_derivatives(
    x: Vector, mu: Vector, size: Vector, zero: Vector
) -> tuple[Vector, ...]:
    weight, variance, by_zero, mixed = _weights(x, _mixed_fall(x, mu, size), zero)
    by_mu, by_size, mu_mu, mu_size, size_size = _mixed_slopes(x, mu, size)
    return (
        weight * by_mu,
        weight * by_size,
        by_zero,
        weight * mu_mu + variance * by_mu * by_mu,
        weight * mu_size + variance * by_mu * by_size,
        mixed * by_mu,
        weight * size_size + variance * by_size * by_size,
        mixed * by_size,
        -by_zero * by_zero,
    )


@Sampler
def _draw_poisson(stream: Stream, rate: Vector, zero: Vector) -> Vector:
    return select(units(stream) < zero, 0.0, _poisson_draw(stream, rate))


@Sampler
def _draw_negative_binomial(stream: Stream, mu: Vector, size: Vector, zero: Vector) -> Vector:
    return select(units(stream) < zero, 0.0, _mixed_draw(stream, mu, size))


class _Tails:
    def __init__(self, plain: Discrete, zero: Any) -> None:
        self.plain, self.zero = plain, zero

    def cdf(self, x: Array) -> Array:
        return np.where(x < 0, 0.0, self.zero + (1 - self.zero) * self.plain.cdf(x))

    def sf(self, x: Array) -> Array:
        return np.where(x < 0, 1.0, (1 - self.zero) * self.plain.sf(x))

    def logcdf(self, x: Array) -> Array:
        mixed = np.logaddexp(np.log(self.zero), np.log1p(-self.zero) + self.plain.logcdf(x))
        return np.where(x < 0, -np.inf, mixed)

    def logsf(self, x: Array) -> Array:
        return np.where(x < 0, 0.0, np.log1p(-self.zero) + self.plain.logsf(x))


def _factorial_moments(sample: Sample) -> tuple[Array, Array]:
    """The means of x (x - 1), with ddof 1, and of x (x - 1) (x - 2).

    The k-th is the plain family's times 1 - zero, so their ratios do not involve ``zero``.
    """
    x, mean = sample.x, sample.mean
    return sample.std**2 + mean * (mean - 1), sample.average(x * (x - 1) * (x - 2))


def _with_share(sample: Sample, known: Values, name: str, guess: Array) -> Estimates:
    """The plain mean and ``zero`` that give the sample's mean, from a guess at the first."""
    if "zero" in known and name not in known:
        guess = sample.mean / (1 - sample.average(known["zero"]))
    mean = known.get(name, np.fmax(guess, sample.mean))
    zero = np.fmax(1 - sample.mean / sample.average(mean), 0)
    return {name: mean, "zero": known.get("zero", zero)}


def _halfway(sample: Sample, known: Values, name: str) -> Estimates:
    """A start inside the bounds, at which half the zeros are extra ones."""
    zero = np.clip(sample.average(sample.x == 0) / 2, 0.01, 0.5)
    return {name: sample.mean / (1 - sample.average(known.get("zero", zero))), "zero": zero}


class _ZeroInflated(Discrete):
    _has_log_tails = True

    def _plain(self) -> Discrete:
        raise NotImplementedError

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self._plain(), self.zero)

    def _moments(self) -> tuple[Any, Any, Any]:
        """Each part's moments about the common mean."""
        plain, zero, mean = self._plain(), self.zero, self.mean()
        variance, skew, kurtosis = plain._moments()
        third = np.where(variance > 0, skew * variance**1.5, 0.0)
        fourth = np.where(variance > 0, (kurtosis + 3) * variance**2, 0.0)
        gap = zero * plain.mean()
        fourth = (1 - zero) * (fourth + gap * (4 * third + gap * (6 * variance + gap**2)))
        third = (1 - zero) * (third + gap * (3 * variance + gap**2)) - zero * mean**3
        second = (1 - zero) * (variance + gap**2) + zero * mean**2
        return second, third / second**1.5, (fourth + zero * mean**4) / second**2 - 3

    def _fits_integers(self) -> bool:
        return self._plain()._fits_integers()

    def _likely_range(self) -> tuple[float, float]:
        return 0.0, self._plain()._likely_range()[1]


class ZeroInflatedPoisson(_ZeroInflated):
    """0 with probability ``zero``, and otherwise a `Poisson` count, which may be 0 too.

    >>> print(ZeroInflatedPoisson(4, 0.25).mean(), ZeroInflatedPoisson(4, 0.25).pmf(0).round(4))
    3.0 0.2637
    """

    parameters = (*Poisson.parameters, probability("zero"))
    terms = (Poisson._terms[0], _poisson)
    sampler = _draw_poisson

    def __init__(self, rate: Any, zero: Any) -> None:
        super().__init__(rate, zero)

    def _plain(self) -> Discrete:
        return Poisson(self.rate)

    @staticmethod
    def _mean(values: Values) -> Any:
        return (1 - values["zero"]) * values["rate"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"rate": x}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return _with_share(sample, known, "rate", _factorial_moments(sample)[0] / sample.mean)

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        return _halfway(sample, known, "rate")


class ZeroInflatedNegativeBinomial(_ZeroInflated):
    """0 with probability ``zero``, and otherwise a `NegativeBinomial` count with mean ``mu``.

    >>> print(ZeroInflatedNegativeBinomial(mu=4, size=2, zero=0.25).pmf(0).round(4))
    0.3333
    """

    parameters = (*NegativeBinomial.parameters, probability("zero"))
    terms = (NegativeBinomial._terms[0], _negative_binomial)
    sampler = _draw_negative_binomial

    def __init__(self, *, mu: Any, size: Any, zero: Any) -> None:
        super().__init__(mu, size, zero)

    def _plain(self) -> Discrete:
        return NegativeBinomial(mu=self.mu, size=self.size)

    @staticmethod
    def _mean(values: Values) -> Any:
        return (1 - values["zero"]) * values["mu"]

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        """The ratios of factorial moments are mu (1 + 1 / size) and then mu (1 + 2 / size)."""
        second, third = _factorial_moments(sample)
        ratio = second / sample.mean
        guess = np.fmin(2 * ratio - third / second, ratio)
        if "size" in known:
            guess = ratio / (1 + sample.average(1 / known["size"]))
        found = _with_share(sample, known, "mu", guess)
        excess = second / sample.average((1 - found["zero"]) * found["mu"] ** 2) - 1
        return {**found, "size": np.where(excess > 0, 1 / excess, np.inf)}

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        return {**_halfway(sample, known, "mu"), "size": 2.0}
