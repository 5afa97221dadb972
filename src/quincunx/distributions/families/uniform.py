"""The uniform distributions, continuous and discrete."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import either
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.discrete import Discrete
from quincunx.distributions.parameters import Parameter
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.expressions import operations as op
from quincunx.jit.simd import floor, select
from quincunx.jit.vector_math import any_lane, at_most, log
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import units

_EXACT = 1e15


@Term
def _flat(x: Vector, low: Vector, high: Vector) -> Vector:
    return select((low <= x) & (x <= high) & (low < high), -log(high - low), -np.inf)


@_flat.derivatives("low", "high")
def _flat_derivatives(x: Vector, low: Vector, high: Vector) -> tuple[Vector, ...]:
    inverse = 1.0 / (high - low)
    return inverse, -inverse, inverse * inverse, -inverse * inverse, inverse * inverse


@Term
def _mean_flat(smallest: Vector, largest: Vector, low: Vector, high: Vector) -> Vector:
    return select((low <= smallest) & (largest <= high) & (low < high), -log(high - low), -np.inf)


@_mean_flat.derivatives("low", "high")
def _mean_flat_derivatives(
    smallest: Vector, largest: Vector, low: Vector, high: Vector
) -> tuple[Vector, ...]:
    return _flat_derivatives(smallest, low, high)


@Term
def _steps(x: Vector, low: Vector, high: Vector) -> Vector:
    return select((low <= x) & (x <= high), -log(high - low + 1.0), -np.inf)


@Term
def _mean_steps(smallest: Vector, largest: Vector, low: Vector, high: Vector) -> Vector:
    return select((low <= smallest) & (largest <= high), -log(high - low + 1.0), -np.inf)


@Sampler
def _draw(stream: Stream, low: Vector, high: Vector) -> Vector:
    return at_most(low + (high - low) * units(stream), high)


@Sampler
def _draw_whole(stream: Stream, low: Vector, high: Vector) -> Vector:
    """Each value has the same number of the 2**52 uniforms, and the few left over are redrawn."""
    each = floor(2.0**52 / (high - low + 1.0))
    value = high + 1.0
    while any_lane(value > high):
        value = select(value > high, low + floor(floor(units(stream) * 2.0**52) / each), value)
    return value


def _ends(sample: Sample, known: Values, width: Array) -> tuple[Array, Array]:
    """The ends that give the sample's mean: around it, or opposite the one that is known."""
    low = 2 * sample.mean - known["high"] if "high" in known else sample.mean - width / 2
    return low, 2 * sample.mean - known.get("low", low)


class _BetweenEnds:
    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        return values.get("low", -np.inf), values.get("high", np.inf)

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["low"] / 2 + values["high"] / 2

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"low": x, "high": x}

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values:
        return {"smallest": sample.smallest, "largest": sample.largest}

    @staticmethod
    def _maximum(sample: Sample, known: Values) -> Estimates:
        return {"low": sample.smallest, "high": sample.largest}

    _resistant_estimates = _maximum


class Uniform(_BetweenEnds, Continuous):
    """Any value from ``low`` to ``high``, all equally likely.

    >>> print(Uniform(18, 35).mean())
    26.5
    """

    parameters = (Parameter("low"), Parameter("high"))
    terms = (_flat,)
    sampler = _draw
    _mean_term = _mean_flat

    def __init__(self, low: Any = 0.0, high: Any = 1.0) -> None:
        super().__init__(low, high)
        self._require(self.low < self.high, "low must be below high")
        self._require(self.high / 2 - self.low / 2 < 2.0**1023, "the width overflows")

    def _scipy(self, stats: Any) -> Any:
        return stats.uniform(self.low, self.high - self.low)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        low, high = values["low"], values["high"]
        share = np.clip(either(upper, high - x, x - low) / (high - low), 0, 1)
        return op.WHERE(op.BELOW(low, high), op.LOG(share), -np.inf)

    @classmethod
    def _distances_to_ends(cls, lower: Any, upper: Any, values: Values) -> list[Any]:
        return [upper - values["low"], values["high"] - lower]

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        return (values["low"] + values["high"]) / 2

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        return dict(zip(("low", "high"), _ends(sample, known, math.sqrt(12) * sample.std)))


class DiscreteUniform(_BetweenEnds, Discrete):
    """Any whole number from ``low`` to ``high``, both included, all equally likely.

    >>> print(DiscreteUniform(1, 6).mean())
    3.5
    """

    parameters = tuple(
        Parameter(name, -_EXACT, _EXACT, True, True, whole=True) for name in ("low", "high")
    )
    support = Parameter("x", whole=True)
    terms = (_steps,)
    sampler = _draw_whole
    _mean_term = _mean_steps

    def __init__(self, low: Any, high: Any) -> None:
        super().__init__(low, high)
        self._require(self.low <= self.high, "low must not be above high")

    def _scipy(self, stats: Any) -> Any:
        return stats.randint(self.low, self.high + 1)

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        low, high = _ends(sample, known, np.sqrt(12 * sample.std**2 + 1) - 1)
        return {"low": np.round(low), "high": np.round(high)}
