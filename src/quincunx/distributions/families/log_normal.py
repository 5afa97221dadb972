"""The log-normal distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import mirrored, normal_tail
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.normal import (
    mean_square,
    normal_constant,
    normal_maximum,
    standardized_derivatives,
)
from quincunx.distributions.laws import LogLaw
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.expressions import operations as op
from quincunx.jit.vector_math import exp, log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import normals


@Term
def _stretch(x: Vector) -> Vector:
    return -log(x)


@Term
def _square(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z = (log(x) - mu) / sigma
    return -0.5 * z * z


@_square.derivatives("mu", "sigma")
def _square_derivatives(x: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, ...]:
    z = (log(x) - mu) / sigma
    return standardized_derivatives(z, z * z, sigma)


@Sampler
def _draw(stream: Stream, mu: Vector, sigma: Vector) -> Vector:
    return exp(mu + sigma * normals(stream))


def _logged(sample: Sample) -> Sample:
    return Sample(np.log(sample.x), sample.counts)


class _Exponentiated(LogLaw):
    """SciPy's own log-normal takes exp(mu), which overflows where the quantiles need not."""

    def __init__(self, normal: Any) -> None:
        self._normal = normal

    def logcdf(self, x: Array) -> Array:
        return self._normal.logcdf(np.log(np.maximum(x, 0)))

    def logsf(self, x: Array) -> Array:
        return self._normal.logsf(np.log(np.maximum(x, 0)))

    def ppf(self, q: Array) -> Array:
        return np.exp(self._normal.ppf(q))

    def isf(self, q: Array) -> Array:
        return np.exp(self._normal.isf(q))


class LogNormal(Continuous):
    """A quantity whose logarithm is normal, with mean ``mu`` and standard deviation ``sigma``.

    >>> print(LogNormal(0, 1).ppf(0.5), LogNormal(0, 1).mean().round(4))
    1.0 1.6487
    """

    parameters = (Parameter("mu"), positive("sigma"))
    support = positive("x")
    terms = (normal_constant, _stretch, _square)
    sampler = _draw
    _has_log_tails = _has_one_censored_peak = True
    _mean_term = mean_square

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        super().__init__(mu, sigma)

    def _scipy(self, stats: Any) -> Any:
        return _Exponentiated(stats.norm(self.mu, self.sigma))

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        return normal_tail(mirrored((op.LOG(x) - values["mu"]) / values["sigma"], upper))

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        return op.EXP(values["mu"])

    def _moments(self) -> tuple[Any, Any, Any]:
        growth = np.expm1(self.sigma**2)  # SciPy's exp(...) - 1 cancels for a small sigma
        kurtosis = growth * (16 + growth * (15 + growth * (6 + growth)))
        return growth * self.mean() ** 2, (growth + 3) * np.sqrt(growth), kurtosis

    @staticmethod
    def _mean(values: Values) -> Any:
        return np.exp(values["mu"] + values["sigma"] ** 2 / 2)

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"mu": np.log(x)}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        return _logged(sample).centre_and_spread()

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        if "mu" in known:
            excess = np.log(sample.average(sample.x / np.exp(known["mu"])))
            return {"sigma": np.sqrt(2 * np.maximum(excess, 0))}
        sigma = known.get("sigma", np.sqrt(np.log1p((sample.std / sample.mean) ** 2)))
        return {"mu": np.log(sample.mean) - sigma**2 / 2, "sigma": sigma}

    @staticmethod
    def _maximum(sample: Sample, known: Values) -> Estimates:
        return normal_maximum(_logged(sample), known)

    _resistant_estimates = _maximum
