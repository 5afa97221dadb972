"""The truncated normal distribution.

Far from mu both the density and the mass between the limits underflow. So each is measured against
the density at the anchor, which is the point between the limits that is nearest to mu.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba.extending import register_jitable

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import either
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.normal import (
    normal_moments,
    standardized_derivatives,
)
from quincunx.distributions.laws import LogLaw
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.terms import Term, Values
from quincunx.distributions.traced import traced_terms
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline, routine
from quincunx.jit.simd import absolute, load, select, splat, sqrt, total
from quincunx.jit.vector_math import any_lane, at_least, at_most, exp_of_ordinary, polynomial
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import exponentials, normals, units

_ROOT_HALF, _ROOT_HALF_PI = math.sqrt(0.5), math.sqrt(math.pi / 2)
_MILLS_SERIES = (2027025.0, -135135.0, 10395.0, -945.0, 105.0, -15.0, 3.0, -1.0, 1.0)
_FEW_NODES, _FEW_WEIGHTS = (array / 2 for array in np.polynomial.legendre.leggauss(8))
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_NEGLIGIBLE_FALL = 55.0  # in log density


@routine
def _mills_ratio(z: float) -> float:
    if z < 20:
        return _ROOT_HALF_PI * math.erfc(z * _ROOT_HALF) * math.exp(0.5 * z * z)
    return polynomial(1 / (z * z), _MILLS_SERIES) / z


@functools.partial(Term, lanes=1)
def _constant(mu: float, sigma: float, low: float, high: float) -> float:
    if not low < high:
        return -np.inf
    near, width = (low - mu if mu < low else mu - high) / sigma, (high - low) / sigma
    fall = width * (near + width / 2)
    if low <= mu <= high:
        scale = _ROOT_HALF / sigma
        mass = _ROOT_HALF_PI * (math.erf((high - mu) * scale) + math.erf((mu - low) * scale))
    elif fall < 0.25:  # the two tails would cancel
        mass = 0.0
        for i in range(_FEW_NODES.size):
            offset = width * (_FEW_NODES[i] + 0.5)
            mass += width * _FEW_WEIGHTS[i] * math.exp(-offset * (near + offset / 2))
    else:
        mass = _mills_ratio(near) - _mills_ratio(near + width) * math.exp(-fall)
    return -np.log(sigma * mass)


@register_jitable(error_model="numpy")
def _window(mu: Any, sigma: Any, low: Any, high: Any) -> tuple[Any, Any, Any]:
    """In units of sigma: the anchor less mu, and the middle and radius of the mass from there."""
    anchor = np.minimum(np.maximum(mu, low), high)
    near = (anchor - mu) / sigma
    reach = 2 * _NEGLIGIBLE_FALL / (np.abs(near) + np.hypot(near, math.sqrt(2 * _NEGLIGIBLE_FALL)))
    left = np.maximum((low - anchor) / sigma, -reach)
    right = np.minimum((high - anchor) / sigma, reach)
    return near, (left + right) / 2, (right - left) / 2


@_constant.derivatives("mu", "sigma")
def _constant_derivatives(mu: float, sigma: float, low: float, high: float) -> tuple[float, ...]:
    """From the moments of u = (x - anchor) / sigma, by the same rule as `_quadrature`."""
    near, middle, radius = _window(mu, sigma, low, high)
    mass = first = second = third = fourth = splat(0.0, 8)
    for i in range(0, _NODES.size, 8):
        u = middle + radius * load(_NODES, i, 8)
        weight = load(_WEIGHTS, i, 8) * exp_of_ordinary(-u * (near + 0.5 * u))
        mass, first, second = mass + weight, first + weight * u, second + weight * u * u
        third, fourth = third + weight * u * u * u, fourth + weight * u * u * u * u
    scale = 1.0 / total(mass)
    m1, m2, m3, m4 = (
        scale * total(first),
        scale * total(second),
        scale * total(third),
        scale * total(fourth),
    )
    # Twice the fall in log density from the anchor is u (u + 2 near).
    fall, variance, skew = m2 + 2.0 * near * m1, m2 - m1 * m1, m3 - m1 * m2
    covariance = skew + 2.0 * near * variance
    fall_variance = (m4 - m2 * m2) + 2.0 * near * (skew + covariance)
    inverse = 1.0 / sigma
    return (
        -m1 * inverse,
        -fall * inverse,
        -variance * inverse * inverse,
        (2.0 * m1 - covariance) * inverse * inverse,
        (3.0 * fall - fall_variance) * inverse * inverse,
    )


@inline
def _anchored_derivatives(
    offset: Vector, square: Vector, distance: Vector, sigma: Vector
) -> tuple[Vector, ...]:
    """The anchor is held still here and in the constant, since its movement cancels in the sum."""
    at = standardized_derivatives(offset, square + 2.0 * offset * (distance / sigma), sigma)
    return at[0], at[1], 0.0, at[3], at[4]


@Term
def _decay(x: Vector, mu: Vector, sigma: Vector, low: Vector, high: Vector) -> Vector:
    anchor = at_most(at_least(mu, low), high)
    offset = (x - anchor) / sigma
    value = -offset * ((anchor - mu) / sigma + 0.5 * offset)
    return select((low <= x) & (x <= high), value, -np.inf)


@_decay.derivatives("mu", "sigma")
def _decay_derivatives(
    x: Vector, mu: Vector, sigma: Vector, low: Vector, high: Vector
) -> tuple[Vector, ...]:
    anchor = at_most(at_least(mu, low), high)
    offset = (x - anchor) / sigma
    return _anchored_derivatives(offset, offset * offset, anchor - mu, sigma)


@Term
def _mean_decay(
    centre: Vector,
    residue: Vector,
    spread: Vector,
    mu: Vector,
    sigma: Vector,
    low: Vector,
    high: Vector,
) -> Vector:
    anchor = at_most(at_least(mu, low), high)
    offset, w = ((centre - anchor) + residue) / sigma, spread / sigma
    return -offset * ((anchor - mu) / sigma + 0.5 * offset) - 0.5 * w * w


@_mean_decay.derivatives("mu", "sigma")
def _mean_decay_derivatives(
    centre: Vector,
    residue: Vector,
    spread: Vector,
    mu: Vector,
    sigma: Vector,
    low: Vector,
    high: Vector,
) -> tuple[Vector, ...]:
    anchor = at_most(at_least(mu, low), high)
    offset, w = ((centre - anchor) + residue) / sigma, spread / sigma
    return _anchored_derivatives(offset, offset * offset + w * w, anchor - mu, sigma)


@Sampler
def _draw(stream: Stream, mu: Vector, sigma: Vector, low: Vector, high: Vector) -> Vector:
    """Rejection from a uniform, normal or exponential (Robert 1995); over 40% are accepted."""
    anchor = at_most(at_least(mu, low), high)
    near = at_most(absolute(anchor - mu) / sigma, 1e150)
    rate = 0.5 * (near + sqrt(near * near + 4.0))
    narrow = (high - low) * rate < 1.5 * sigma
    central, outward = ~narrow & (near == 0.0), select(anchor < mu, -sigma, sigma)
    value, waiting = anchor, sigma > 0.0
    while any_lane(waiting):
        x, fall = anchor, near
        if any_lane(waiting & narrow):
            x = low + (high - low) * units(stream)
            offset = absolute(x - anchor) / sigma
            fall = offset * (near + 0.5 * offset)
        if any_lane(waiting & ~narrow & ~central):
            offset, peak = exponentials(stream) / rate, 1.0 / rate
            x = select(narrow, x, anchor + outward * offset)
            fall = select(narrow, fall, 0.5 * (offset - peak) * (offset - peak))
        if any_lane(waiting & central):
            x = select(central, mu + sigma * normals(stream), x)
        passed = (low <= x) & (x <= high)
        if any_lane(waiting & ~central):
            passed = passed & (central | (fall < exponentials(stream)))
        value, waiting = select(waiting, x, value), waiting & ~passed
    return value


def _quadrature(values: Values) -> Iterator[tuple[Array, Array]]:
    """Values of (x - anchor) / sigma with their weights, from which to work out moments.

    The closed forms cancel badly in a far tail and on a narrow interval.
    """
    near, middle, radius = _window(*(values[name] for name in _constant.names))
    for node, weight in zip(_NODES, _WEIGHTS):
        offset = middle + radius * node
        yield offset, weight * np.exp(-offset * (near + offset / 2))


def _raw_moments(values: Values, origin: Any, most: int) -> list[Array]:
    """The means of (x - origin) / sigma and of its powers up to ``most``."""
    shift = (np.clip(values["mu"], values["low"], values["high"]) - origin) / values["sigma"]
    sums: list[Any] = [0.0] * (most + 1)
    for offset, weight in _quadrature(values):
        for power in range(most + 1):
            sums[power], weight = sums[power] + weight, weight * (offset + shift)
    return [total / sums[0] for total in sums[1:]]


def _clipped(x: Any, low: Any, high: Any) -> Any:
    """`np.clip` for a graph in which it leaves no kink."""
    return op.WHERE(op.BELOW(x, low), low, op.WHERE(op.BELOW(high, x), high, x))


class _Tails(LogLaw):
    """Truncating further divides the density by the share that is kept, and so reveals it."""

    def __init__(self, values: Values, frozen: Any) -> None:
        self.values, self.ppf, self.isf = values, frozen.ppf, frozen.isf

    def logcdf(self, x: Array) -> Array:
        return self._log_share(x, "high")

    def logsf(self, x: Array) -> Array:
        return self._log_share(x, "low")

    def _log_share(self, x: Array, limit: str) -> Array:
        part = {**self.values, limit: np.clip(x, self.values["low"], self.values["high"])}
        anchor = np.clip(part["mu"], part["low"], part["high"])
        whole, kept = (
            TruncatedNormal._family.log_densities(anchor, **v) for v in (self.values, part)
        )
        return np.where(part["low"] == part["high"], -np.inf, np.minimum(whole - kept, 0.0))


class TruncatedNormal(Continuous):
    """``Normal(mu, sigma)`` given that it lies between ``low`` and ``high``, in the data's units.

    ``mu`` and ``sigma`` are those of the normal before truncation. A limit may be infinite.

    >>> print(TruncatedNormal(0, 1, 9, np.inf).mean().round(4))
    9.1085
    """

    parameters = (
        Parameter("mu"),
        positive("sigma"),
        Parameter("low", low_closed=True, given=True),
        Parameter("high", high_closed=True, given=True),
    )
    terms = (_constant, _decay)
    sampler = _draw
    _has_log_tails = _has_costly_tails = True
    _checked_below = 1.0
    _mean_term = _mean_decay
    _resistant_estimates = staticmethod(normal_moments)

    def __init__(self, mu: Any, sigma: Any, low: Any = -np.inf, high: Any = np.inf) -> None:
        super().__init__(mu, sigma, low, high)
        self._require(self.low < self.high, "low must be below high")

    def _scipy(self, stats: Any) -> Any:
        limits = ((limit - self.mu) / self.sigma for limit in (self.low, self.high))
        return _Tails(self.params, stats.truncnorm(*limits, self.mu, self.sigma))

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        """As in `_Tails`. The ratio of densities is the same at any point, which is held still."""
        x = _clipped(x, values["low"], values["high"])
        low, high = either(upper, x, values["low"]), either(upper, values["high"], x)
        part = {**values, "low": low, "high": high}
        anchor = _clipped(values["mu"], low, high)
        whole, kept = (sum(traced_terms(cls._terms, {**v, "x": anchor})) for v in (values, part))
        return op.WHERE(op.BELOW(low, high), whole - kept, -np.inf)

    @classmethod
    def _distances_to_ends(cls, lower: Any, upper: Any, values: Values) -> list[Any]:
        return [upper - values["low"], values["high"] - lower]

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        """About the mean: the normal's own, or that of an exponential from the nearer limit."""
        mu, sigma, low, high = (values[name] for name in _constant.names)
        beyond = _clipped(mu, low, high) - mu
        margin = _clipped(sigma * sigma / (sigma + op.SQRT(beyond * beyond)), 0, high - low) / 2
        return _clipped(mu, low + margin, high - margin)

    def _moments(self) -> tuple[Any, Any, Any]:
        miss, second, third, fourth = _raw_moments(self.params, self.mean(), 4)
        second, third = second - miss**2, third - 3 * miss * second  # the mean was rounded
        return self.sigma**2 * second, third / second**1.5, fourth / second**2 - 3

    @classmethod
    def _range(cls, values: Values) -> tuple[Any, Any]:
        return values.get("low", -np.inf), values.get("high", np.inf)

    @staticmethod
    def _mean(values: Values) -> Any:
        anchor = np.clip(values["mu"], values["low"], values["high"])
        return anchor + values["sigma"] * _raw_moments(values, anchor, 1)[0]

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values | None:
        return sample.centre_and_spread() if "low" in known and "high" in known else None

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        """Newton's method on the natural parameters; NaN if no truncated normal has such moments.

        In standard units y, the density is exp(a y - b y^2 / 2). The slopes of the moments with
        respect to a and b are covariances. A known parameter leaves one moment to match.
        """
        centre, unit = sample.mean, sample.std
        limits = {name: (known[name] - centre) / unit for name in ("low", "high")}
        mu = (known.get("mu", centre) - centre) / unit
        b = (unit / known.get("sigma", unit)) ** 2
        for _ in range(60):
            sigma = 1 / np.sqrt(b)
            raw = _raw_moments({"mu": mu, "sigma": sigma, **limits}, mu * ("mu" in known), 4)
            m1, m2, m3, m4 = (sample.average(m * sigma**k) for k, m in enumerate(raw, 1))
            v11, v12, v22 = m2 - m1**2, m3 - m1 * m2, m4 - m2**2
            if "sigma" in known:
                miss, step_a, step_b = m1, -m1 / v11, 0 * m1
            elif "mu" in known:
                miss = m2 / sample.average((sample.x - known["mu"]) ** 2) * unit**2 - 1
                step_b = 2 * m2 * miss / (1 + miss) / v22
                step_a = mu * step_b
            else:
                miss, determinant = np.hypot(m1, m2 - 1), v11 * v22 - v12**2
                step_a = (v12 * (m2 - 1) - v22 * m1) / determinant
                step_b = 2 * (v11 * (m2 - 1) - v12 * m1) / determinant
            if not (np.abs(miss) > 1e-11).any():
                break
            damping = np.where(step_b < -b / 2, -b / 2 / step_b, 1.0)
            mu, b = (mu * b + damping * step_a) / (b + damping * step_b), b + damping * step_b
        unit = np.where(np.abs(miss) < 1e-9, unit, np.nan)
        return {"mu": centre + unit * mu, "sigma": unit / np.sqrt(b)}
