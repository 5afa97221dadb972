"""The Poisson distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.definition import Estimates
from quincunx.distributions.discrete import Discrete, bell_range
from quincunx.distributions.laws import Law, gamma_tail
from quincunx.distributions.parameters import non_negative
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.jit.compile import inline
from quincunx.jit.simd import floor
from quincunx.jit.vector_type import Vector
from quincunx.kernels.likelihood.special import deviance, factorial_excess, log_power_derivatives
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_counts import count_sampler


@Term
def _peak(x: Vector) -> Vector:
    return -factorial_excess(x)


@Term
def _fall(x: Vector, rate: Vector) -> Vector:
    return -deviance(x, rate, x - rate)


@_fall.derivatives("rate")
def fall_derivatives(x: Vector, rate: Vector) -> tuple[Vector, Vector]:
    first, second = log_power_derivatives(x, rate)
    return first - 1.0, second


@Term
def _mean_fall(centre: Vector, at_centre: Vector, rate: Vector) -> Vector:
    return at_centre - deviance(centre, rate, centre - rate)


@_mean_fall.derivatives("rate")
def _mean_fall_derivatives(
    centre: Vector, at_centre: Vector, rate: Vector
) -> tuple[Vector, Vector]:
    return fall_derivatives(centre, rate)


_counts = count_sampler(
    inline(lambda k, rate: -factorial_excess(k) - deviance(k, rate, k - rate)),
    inline(lambda k, rate: rate / (k + 1.0)),
)


@inline
def poissons(stream: Stream, rate: Vector) -> Vector:
    return _counts(stream, rate, rate, floor(rate), (rate,))


@Sampler
def _draw(stream: Stream, rate: Vector) -> Vector:
    return poissons(stream, rate)


class _Tails(Law):
    def __init__(self, rate: Any) -> None:
        self.rate = rate

    def _tail(self, x: Array, upper: bool) -> Array:
        return gamma_tail(np.floor(x) + 1, self.rate, not upper)


class Poisson(Discrete):
    """The number of events when ``rate`` are expected.

    >>> print(Poisson(3).pmf([0, 3]).round(4))
    [0.0498 0.224 ]
    """

    parameters = (non_negative("rate"),)
    terms = (_peak, _fall)
    sampler = _draw
    _mean_term = _mean_fall

    def __init__(self, rate: Any) -> None:
        super().__init__(rate)

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self.rate)

    def _moments(self) -> tuple[Any, Any, Any]:
        return self.rate, self.rate**-0.5, 1 / self.rate

    def _likely_range(self) -> tuple[float, float]:
        return bell_range(self.rate, self.rate)

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["rate"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"rate": x}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        return {"centre": sample.mean, "at_centre": sample.mean_of_term(_fall, rate=sample.mean)}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return {"rate": sample.average(sample.x)}

    _maximum = _from_moments
