"""The binomial distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.discrete import Discrete, bell_range
from quincunx.distributions.family import Estimates
from quincunx.distributions.formulas import Sampler, Term, Values
from quincunx.distributions.parameters import probability, trials
from quincunx.distributions.sample import Sample
from quincunx.kernels import variates
from quincunx.kernels.simd import select
from quincunx.kernels.special import binomial_deviance, binomial_peak
from quincunx.kernels.streams import Stream
from quincunx.kernels.vector_type import Vector


@Term
def peak(x: Vector, n: Vector) -> Vector:
    return binomial_peak(x, n - x)


@Term
def _fall(x: Vector, n: Vector, p: Vector) -> Vector:
    gap = select(p > 0.5, n * (1.0 - p) - (n - x), x - n * p)
    return -binomial_deviance(x, n - x, p, 1.0 - p, gap)


@Term
def _mean_fall(hits: Vector, misses: Vector, at_best: Vector, p: Vector) -> Vector:
    return at_best - binomial_deviance(hits, misses, p, 1.0 - p, hits * (1.0 - p) - misses * p)


def _draw(stream: Stream, n: float, p: float) -> float:
    return np.float64(variates.binomial(stream, np.int64(n), p))


def pooled_share(sample: Sample, n: Array) -> Array:
    return sample.average(sample.x) / sample.average(n)


class Binomial(Discrete):
    """The number of successes in ``n`` trials that each succeed with probability ``p``.

    >>> print(Binomial(8, 0.5).sf(6))
    0.03515625
    """

    parameters = (trials("n"), probability("p"))
    terms = (peak, _fall)
    sampler = Sampler(_draw, lanes=1)
    _mean_term = _mean_fall

    def __init__(self, n: Any, p: Any) -> None:
        super().__init__(n, p)

    def _scipy(self, stats: Any) -> Any:
        return stats.binom(self.n, self.p)

    def _likely_range(self) -> tuple[float, float]:
        return bell_range(self.n * self.p, self.n * self.p * (1 - self.p))

    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        return 0.0, values.get("n", np.inf)

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["n"] * values["p"]

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"p": np.where(others["n"] > 0, x / others["n"], 0.5)}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values | None:
        if "n" not in known:
            return None
        n = known["n"]
        at_best = sample.mean_of_term(_fall, n=n, p=np.nan_to_num(pooled_share(sample, n)))
        return {"hits": sample.mean, "misses": sample.average(n - sample.x), "at_best": at_best}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return {"p": pooled_share(sample, known["n"])}

    _maximum = _from_moments
