"""The negative binomial distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.definition import Estimates
from quincunx.distributions.discrete import Discrete
from quincunx.distributions.families.poisson import poissons
from quincunx.distributions.laws import Law
from quincunx.distributions.parameters import Parameter, non_negative, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import by_row
from quincunx.distributions.terms import Term, Values
from quincunx.jit.vector_math import at_most, log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.likelihood.special import (
    AS_IF_INFINITE,
    binomial_deviance,
    binomial_peak,
    deviance,
    digamma_excess_rise,
    log_power_derivatives,
)
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import gammas

_POISSON_BEYOND = 1e20  # times the mean


@Term
def _peak(x: Vector, size: Vector) -> Vector:
    size = at_most(size, AS_IF_INFINITE)
    return binomial_peak(size, x) + log(size / (size + x))


@_peak.derivatives("size")
def _peak_derivatives(x: Vector, size: Vector) -> tuple[Vector, Vector]:
    return digamma_excess_rise(at_most(size, AS_IF_INFINITE), x)


@Term
def _fall(x: Vector, mu: Vector, size: Vector) -> Vector:
    size = at_most(size, AS_IF_INFINITE)
    p, q = size / (size + mu), mu / (size + mu)
    return -binomial_deviance(size, x, p, q, (mu - x) * p)


@_fall.derivatives("mu", "size")
def fall_derivatives(x: Vector, mu: Vector, size: Vector) -> tuple[Vector, ...]:
    size = at_most(size, AS_IF_INFINITE)
    inverse = 1.0 / (size + mu)
    p, q, gap = size * inverse, mu * inverse, (x - mu) * inverse
    first, second = log_power_derivatives(x, mu)
    return (
        p * (first - 1.0),
        -deviance(size + mu, size + x, mu - x) * inverse,
        p * (second * (1.0 + q) + inverse),
        gap * inverse,
        gap * gap / (size + x),
    )


@Sampler
def _draw(stream: Stream, mu: Vector, size: Vector) -> Vector:
    size = at_most(size, AS_IF_INFINITE)
    return poissons(stream, mu * (gammas(stream, size) / size))


class _Tails(Law):
    """SciPy's nbinom takes p = size / (size + mu), which rounds to 1 near the Poisson limit."""

    def __init__(self, mu: Any, size: Any) -> None:
        self.mu, self.size = mu, np.minimum(size, _POISSON_BEYOND * (1 + mu))

    def _tail(self, x: Array, upper: bool) -> Array:
        from scipy.special import betainc, betaincc

        same, other = (betaincc, betainc) if upper else (betainc, betaincc)
        k, mu, size = np.floor(x) + 1, self.mu, self.size
        by_p, by_q = same(size, k, size / (size + mu)), other(k, size, mu / (size + mu))
        return np.where(size < mu, by_p, by_q)


class NegativeBinomial(Discrete):
    """A count with mean ``mu`` and variance ``mu + mu**2 / size``. ``size=inf`` is the Poisson.

    It is also the number of failures before success number ``size``; see `from_successes`.

    >>> print(NegativeBinomial(mu=2, size=0.8).var())
    7.0
    """

    parameters = (non_negative("mu"), positive("size", or_infinite=True))
    terms = (_peak, _fall)
    sampler = _draw

    def __init__(self, *, mu: Any, size: Any) -> None:
        super().__init__(mu, size)

    @classmethod
    def from_successes(cls, r: Any, p: Any) -> "NegativeBinomial":
        """The failures before the r-th success, when each trial succeeds with probability p."""
        r, p = positive("r").check(r), Parameter("p", 0.0, 1.0, high_closed=True).check(p)
        return cls(mu=r * (1 - p) / p, size=r)

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self.mu, self.size)

    def _moments(self) -> tuple[Any, Any, Any]:
        variance = self.mu + self.mu**2 / self.size
        skew = (1 + 2 * self.mu / self.size) / np.sqrt(variance)
        return variance, skew, 6 / self.size + 1 / variance

    def _likely_range(self) -> tuple[float, float]:
        reach = 11 * self.std() + 60 * (1 + self.mu / self.size)
        return self.mu - reach, self.mu + reach

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        mu, deviation = sample.mean_and_std(known.get("mu"))
        excess = deviation**2 - sample.average(mu)
        return {"mu": mu, "size": np.where(excess > 0, sample.average(mu**2) / excess, np.inf)}

    @staticmethod
    def _maximum(sample: Sample, known: Values) -> Estimates:
        return {"mu": sample.mean} if "size" in known and not by_row(known["size"]) else {}
