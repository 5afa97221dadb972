"""The normal distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import mirrored, normal_tail
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import SummedDensity, by_row
from quincunx.distributions.terms import Term, Values
from quincunx.jit.compile import inline
from quincunx.jit.vector_math import log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.likelihood.special import HALF_LOG_TWO_PI
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import normals


@Term
def normal_constant(sigma: Vector) -> Vector:
    return -log(sigma) - HALF_LOG_TWO_PI


@normal_constant.derivatives("sigma")
def _normal_constant_derivatives(sigma: Vector) -> tuple[Vector, Vector]:
    inverse = 1.0 / sigma
    return -inverse, inverse * inverse


@inline
def standardized_derivatives(z: Vector, square: Vector, sigma: Vector) -> tuple[Vector, ...]:
    """Those of -z^2 / 2 in mu and sigma, given z = (x - mu) / sigma and z^2, or their means."""
    inverse = 1.0 / sigma
    by_mu, by_sigma = z * inverse, square * inverse
    return by_mu, by_sigma, -inverse * inverse, -2.0 * inverse * by_mu, -3.0 * inverse * by_sigma


@Term
def _square(x: Vector, mu: Vector, sigma: Vector) -> Vector:
    z = (x - mu) / sigma
    return -0.5 * z * z


@_square.derivatives("mu", "sigma")
def _square_derivatives(x: Vector, mu: Vector, sigma: Vector) -> tuple[Vector, ...]:
    z = (x - mu) / sigma
    return standardized_derivatives(z, z * z, sigma)


@Term
def mean_square(
    centre: Vector, residue: Vector, spread: Vector, mu: Vector, sigma: Vector
) -> Vector:
    z, w = ((centre - mu) + residue) / sigma, spread / sigma
    return -0.5 * (z * z + w * w)


@mean_square.derivatives("mu", "sigma")
def _mean_square_derivatives(
    centre: Vector, residue: Vector, spread: Vector, mu: Vector, sigma: Vector
) -> tuple[Vector, ...]:
    z, w = ((centre - mu) + residue) / sigma, spread / sigma
    return standardized_derivatives(z, z * z + w * w, sigma)


@Sampler
def _draw(stream: Stream, mu: Vector, sigma: Vector) -> Vector:
    return mu + sigma * normals(stream)


def _by_precision(sample: Sample, sigma: Array) -> tuple[Sample, Array]:
    """Rows of unequal sigma as a weighted sample, and the one sigma that then stands for all."""
    unit = sample.least(sigma)
    weights = (unit / sigma) ** 2
    weighted = Sample(sample.x, weights if sample.counts is None else weights * sample.counts)
    return weighted, unit / np.sqrt(sample.average(weights))


def normal_moments(sample: Sample, known: Values) -> Estimates:
    return dict(zip(("mu", "sigma"), sample.mean_and_std(known.get("mu"))))


def normal_maximum(sample: Sample, known: Values) -> Estimates:
    if "mu" in known:
        return normal_moments(sample, known)
    if "sigma" in known and by_row(known["sigma"]):
        sample = _by_precision(sample, known["sigma"])[0]
    return {"mu": sample.mean, "sigma": sample.spread}


def median_and_mad(sample: Sample, known: Values) -> Estimates:
    mu = known["mu"] if "mu" in known else sample.median(sample.x)
    sigma = 1.4826 * sample.median(np.abs(sample.x - mu))
    return {"mu": mu, "sigma": np.where(sigma > 0, sigma, sample.spread)}


class Normal(Continuous):
    """The normal distribution with mean ``mu`` and standard deviation ``sigma``.

    >>> print(Normal(150, 10).cdf(170).round(4))
    0.9772
    """

    parameters = (Parameter("mu"), positive("sigma"))
    terms = (normal_constant, _square)
    sampler = _draw
    _has_log_tails = _has_one_censored_peak = True
    _mean_term = mean_square
    _from_moments = staticmethod(normal_moments)
    _maximum = staticmethod(normal_maximum)

    def __init__(self, mu: Any = 0.0, sigma: Any = 1.0) -> None:
        super().__init__(mu, sigma)

    def _scipy(self, stats: Any) -> Any:
        return stats.norm(self.mu, self.sigma)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        return normal_tail(mirrored((x - values["mu"]) / values["sigma"], upper))

    def std(self) -> Any:
        return self.sigma + np.zeros(self.batch_shape)

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        if "sigma" in known and by_row(known["sigma"]):
            weighted, sigma = _by_precision(sample, known["sigma"])
            return {**weighted.centre_and_spread(), "sigma": sigma}
        return sample.centre_and_spread()

    @classmethod
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        sigma = values["sigma"]
        if (by_row(sigma) and "sigma" not in rows.known) or rows.statistics is None:
            return None
        if not by_row(values["mu"]):
            return rows.add(mean_square, {**values, **rows.statistics}, base)
        if "sigma" in rows.known:
            return None
        # One sum of squares for each curve serves every sigma.
        unit = np.where(rows.statistics["spread"] > 0, rows.statistics["spread"], 1.0)
        squares = rows.add(_square, {**values, "sigma": unit}, np.zeros(1))
        with np.errstate(all="ignore"):
            return np.fmax(base + squares * (unit / sigma) * (unit / sigma), -np.inf)
