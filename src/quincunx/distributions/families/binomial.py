"""The binomial distribution."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.definition import Estimates
from quincunx.distributions.discrete import Discrete, bell_range
from quincunx.distributions.parameters import probability, trials
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.jit.compile import inline
from quincunx.jit.simd import floor, select
from quincunx.jit.vector_math import any_lane
from quincunx.jit.vector_type import Vector
from quincunx.kernels.likelihood.special import (
    binomial_deviance,
    binomial_peak,
    log_power_derivatives,
)
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.table_cells import steps_from_mode
from quincunx.kernels.random.vector_counts import INVERT_BELOW, count_sampler


@Term
def peak(x: Vector, n: Vector) -> Vector:
    return binomial_peak(x, n - x)


@inline
def _derivatives_in_p(hits: Vector, misses: Vector, p: Vector) -> tuple[Vector, Vector]:
    up, down = log_power_derivatives(hits, p), log_power_derivatives(misses, 1.0 - p)
    return up[0] - down[0], up[1] + down[1]


@Term
def _fall(x: Vector, n: Vector, p: Vector) -> Vector:
    gap = select(p > 0.5, n * (1.0 - p) - (n - x), x - n * p)
    return -binomial_deviance(x, n - x, p, 1.0 - p, gap)


@_fall.derivatives("p")
def _fall_derivatives(x: Vector, n: Vector, p: Vector) -> tuple[Vector, Vector]:
    return _derivatives_in_p(x, n - x, p)


@Term
def _fall_at_best(x: Vector, n: Vector, hits: Vector, misses: Vector) -> Vector:
    """At the pooled share. It counts the rarer outcome, whose share keeps its digits."""
    rarer = select(hits > misses, n - x, x)
    p = select(hits + misses > 0.0, select(hits > misses, misses, hits) / (hits + misses), 0.0)
    return -binomial_deviance(rarer, n - rarer, p, 1.0 - p, rarer - n * p)


@Term
def _mean_fall(hits: Vector, misses: Vector, at_best: Vector, p: Vector) -> Vector:
    return at_best - binomial_deviance(hits, misses, p, 1.0 - p, hits * (1.0 - p) - misses * p)


@_mean_fall.derivatives("p")
def _mean_fall_derivatives(
    hits: Vector, misses: Vector, at_best: Vector, p: Vector
) -> tuple[Vector, Vector]:
    return _derivatives_in_p(hits, misses, p)


@inline
def _log_mass(k: Vector, n: Vector, p: Vector) -> Vector:
    return binomial_peak(k, n - k) - binomial_deviance(k, n - k, p, 1.0 - p, k - n * p)


_counts = count_sampler(_log_mass, inline(lambda k, n, p: (n - k) * p / ((k + 1.0) * (1.0 - p))))


@inline
def binomials(stream: Stream, n: Vector, p: Vector) -> Vector:
    rarer = select(p > 0.5, 1.0 - p, p)
    mean, mode = n * rarer, floor((n + 1.0) * rarer)
    large, variance, odds = mean >= INVERT_BELOW, mean * (1.0 - rarer), rarer / (1.0 - rarer)
    count = mode + steps_from_mode(stream, large, mean - mode, variance, odds, (mode,), (n - mode,))
    if any_lane(~large):
        few = _counts(
            stream, select(large, 0.0, mean), variance, mode, (select(large, 0.0, n), rarer)
        )
        count = select(large, count, few)
    return select(p > 0.5, n - count, count)


@Sampler
def _draw(stream: Stream, n: Vector, p: Vector) -> Vector:
    return binomials(stream, n, p)


def pooled_share(sample: Sample, n: Array) -> Array:
    return sample.average(sample.x) / sample.average(n)


class Binomial(Discrete):
    """The number of successes in ``n`` trials that each succeed with probability ``p``.

    >>> print(Binomial(8, 0.5).sf(6))
    0.03515625
    """

    parameters = (trials("n"), probability("p"))
    terms = (peak, _fall)
    sampler = _draw
    _mean_term = _mean_fall

    def __init__(self, n: Any, p: Any) -> None:
        super().__init__(n, p)

    def _scipy(self, stats: Any) -> Any:
        return stats.binom(self.n, self.p)

    def _likely_range(self) -> tuple[float, float]:
        return bell_range(self.n * self.p, self.n * self.p * (1 - self.p))

    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        return cls.support.low, values.get("n", np.inf)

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
        hits, misses = sample.mean, sample.average(n - sample.x)
        at_best = sample.mean_of_term(_fall_at_best, n=n, hits=hits, misses=misses)
        return {"hits": hits, "misses": misses, "at_best": at_best}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return {"p": pooled_share(sample, known["n"])}

    _maximum = _from_moments
