"""What families write their tails with, as graphs; see `Continuous._traced_tail`."""

import functools
import math
from collections.abc import Callable
from typing import Any

from quincunx.distributions.terms import Term
from quincunx.distributions.traced import term_operation
from quincunx.expressions import operations as op
from quincunx.jit.simd import absolute, select
from quincunx.jit.vector_math import any_lane, exp
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood import term_loops
from quincunx.kernels.likelihood.special import HALF_LOG_TWO_PI, log_of_ratio
from quincunx.kernels.likelihood.special_functions import erfcx_of_positive, log_ndtr

_FAR_NORMAL = 30.0  # from here the hazard less z comes from Laplace's continued fraction
_TINY_HAZARD = -40.0  # the log of a cumulative hazard that equals its probability to rounding


@Term
def _log_rest(log_p: Vector) -> Vector:
    return log_of_ratio(-expm1(log_p), -exp(log_p))


@_log_rest.derivatives("log_p")
def _log_rest_derivatives(log_p: Vector) -> tuple[Vector, Vector]:
    odds = exp(log_p) / -expm1(log_p)
    return -odds, -odds * (1.0 + odds)


@Term
def _normal_tail(z: Vector) -> Vector:
    return log_ndtr(-z)


@_normal_tail.derivatives("z")
def _normal_tail_derivatives(z: Vector) -> tuple[Vector, Vector]:
    mills = math.sqrt(math.pi / 2) * erfcx_of_positive(absolute(z) * math.sqrt(0.5))
    density = exp(-0.5 * z * z - HALF_LOG_TWO_PI)
    hazard = select(z < 0.0, density, 1.0) / select(z < 0.0, 1.0 - density * mills, mills)
    excess = hazard - z
    if any_lane(z > _FAR_NORMAL):
        fraction = z
        for k in range(9, 1, -1):
            fraction = z + float(k) / fraction
        excess = select(z > _FAR_NORMAL, 1.0 / fraction, excess)
    return -hazard, -hazard * excess


log_complement = term_operation(_log_rest)  # log(1 - p) from log(p)
normal_tail = term_operation(_normal_tail)  # the log probability that a normal is above z


class _Integral(Term):
    def __init__(self, function: Callable[..., Any], wrt: tuple[str, ...]) -> None:
        super().__init__(function, lanes=1)
        self.wrt = wrt

    def _loop_for(self, n_results: int) -> int:
        return self._address(term_loops.joint_loop(self.formula, len(self.names), n_results))

    @functools.cached_property
    def value_loop(self) -> int:
        return self._loop_for(1)

    @functools.cached_property
    def derivative_loop(self) -> int:
        return self._loop_for(math.comb(len(self.wrt) + 2, 2))


def integral(*wrt: str) -> Callable[[Callable[..., Any]], op.Operation]:
    """Make an operation of a function of numbers that gives its value and then its derivatives."""
    return lambda function: term_operation(_Integral(function, wrt))


def either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`WHERE`, which leaves the other branch out of the program if the condition is a constant."""
    if isinstance(condition, bool):
        return chosen if condition else otherwise
    return op.WHERE(condition, chosen, otherwise)


def mirrored(z: Any, upper: Any) -> Any:
    """Where the upper tail of a symmetric law begins that is equal to the one wanted."""
    return either(upper, z, -z)


def from_smaller(log_tail: Any, is_upper: Any, upper: Any) -> Any:
    """The tail that is wanted, from the smaller one, which ``is_upper`` or not."""
    other = log_complement(log_tail)
    return either(upper, op.WHERE(is_upper, log_tail, other), op.WHERE(is_upper, other, log_tail))


def exponential_tails(log_x: Any) -> tuple[Any, Any]:
    """The logs of a standard exponential's upper and lower tails at x."""
    upper = -op.EXP(log_x)
    return upper, op.WHERE(op.BELOW(log_x, _TINY_HAZARD), log_x, log_complement(upper))
