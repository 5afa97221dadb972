"""The exponential distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import either, exponential_tails
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.parameters import non_negative, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.expressions import operations as op
from quincunx.jit.vector_math import log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import exponentials


@Term
def _constant(rate: Vector) -> Vector:
    return log(rate)


@_constant.derivatives("rate")
def _constant_derivatives(rate: Vector) -> tuple[Vector, Vector]:
    inverse = 1.0 / rate
    return inverse, -inverse * inverse


@Term
def _decay(x: Vector, rate: Vector) -> Vector:
    return -rate * x


@_decay.derivatives("rate")
def _decay_derivatives(x: Vector, rate: Vector) -> tuple[Vector, Vector]:
    return -x, 0.0


@Term
def _mean_decay(centre: Vector, rate: Vector) -> Vector:
    return -rate * centre


@_mean_decay.derivatives("rate")
def _mean_decay_derivatives(centre: Vector, rate: Vector) -> tuple[Vector, Vector]:
    return -centre, 0.0


@Sampler
def _draw(stream: Stream, rate: Vector) -> Vector:
    return exponentials(stream) / rate


class Exponential(Continuous):
    """The wait for an event that comes at a constant ``rate``. The mean is ``1 / rate``.

    >>> print(Exponential(0.5).mean(), Exponential(0.5).logsf(3))
    2.0 -1.5
    """

    parameters = (positive("rate"),)
    support = non_negative("x")
    terms = (_constant, _decay)
    sampler = _draw
    _has_log_tails = _has_one_censored_peak = True
    _mean_term = _mean_decay

    def __init__(self, rate: Any = 1.0) -> None:
        super().__init__(rate)

    def _scipy(self, stats: Any) -> Any:
        return stats.expon(scale=1 / self.rate)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        rate = values["rate"]
        return either(upper, -rate * x, exponential_tails(op.LOG(rate) + op.LOG(x))[1])

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        return 1 / values["rate"]

    @staticmethod
    def _mean(values: Values) -> Any:
        return 1 / values["rate"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"rate": 1 / np.where(x > 0, x, x.mean())}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        return {"centre": sample.mean}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return {"rate": 1 / sample.mean}

    _maximum = _from_moments
