"""The generalised extreme value distribution.

With t = (x - mu) / sigma, the reduced variate y = log(1 + xi t) / xi is a standard Gumbel. It is t
itself at xi = 0, and everything here is written in terms of it.
"""

from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.distributions.censored.pieces import either, exponential_tails
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.laws import LogLaw, log_exponential_cdf
from quincunx.distributions.parameters import Parameter, positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import SummedDensity
from quincunx.distributions.terms import Term, Values
from quincunx.distributions.traced import term_operation
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline
from quincunx.jit.simd import absolute, multiply_add, select
from quincunx.jit.vector_math import (
    any_lane,
    at_least,
    exp,
    exp_of_ordinary,
    log,
    log_of_ordinary,
    polynomial,
)
from quincunx.jit.vector_type import Vector
from quincunx.kernels.expressions.functions import expm1
from quincunx.kernels.likelihood.log_product import product_kernels
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import exponentials

_NEAR_GUMBEL = 0.1  # for xi, or xi t: below this the closed forms cancel
_NEAR_THE_END = 1e-6  # for 1 + xi t: within this, rounding may decide whether a row is possible
# The first and second derivatives of log(1 + v) / v.
_FIRST_SERIES, _SECOND_SERIES = (
    tuple(np.polyder([(-1) ** k / (k + 1) for k in range(19, -1, -1)], order).tolist())
    for order in (1, 2)
)
# The trapezoidal rule for a Gumbel, whose error falls as exp(-pi^2 / step).
_STEP = 0.25
_NODES = np.arange(-4.5, 100, _STEP)
_WEIGHTS = _STEP * np.exp(-_NODES - np.exp(-_NODES))
_LOG_LOG_QUARTILES = -np.log(-np.log([0.25, 0.5, 0.75]))


@Term
def _reduced(t: Vector, xi: Vector) -> Vector:
    """Beyond an end of the support it is infinite. The rounding of 1 + xi t cancels."""
    base = multiply_add(xi, t, 1.0)
    y = t * select(base == 1.0, 1.0, log(base) / (base - 1.0))
    return select(base <= 0.0, t * np.inf, y)


_reduced_formula = _reduced.formula


@_reduced.derivatives("t", "xi")
def _reduced_derivatives(t: Vector, xi: Vector) -> tuple[Vector, ...]:
    v, base = xi * t, multiply_add(xi, t, 1.0)
    slope, is_near = 1.0 / base, absolute(v) < _NEAR_GUMBEL
    by_xi = t * t * polynomial(v, _FIRST_SERIES)
    xi_xi = t * t * t * polynomial(v, _SECOND_SERIES)
    if any_lane(~is_near):
        inverse, w = 1.0 / xi, t * slope
        by_xi = select(is_near, by_xi, (w - _reduced_formula(t, xi)) * inverse)
        xi_xi = select(is_near, xi_xi, -(w * w + 2.0 * by_xi) * inverse)
    return slope, by_xi, -xi * slope * slope, -t * slope * slope, xi_xi


@Term
def _constant(sigma: Vector) -> Vector:
    return -log(sigma)


@_constant.derivatives("sigma")
def _constant_derivatives(sigma: Vector) -> tuple[Vector, Vector]:
    inverse = 1.0 / sigma
    return -inverse, inverse * inverse


@Term
def _decay(x: Vector, mu: Vector, sigma: Vector, xi: Vector) -> Vector:
    t = (x - mu) / sigma
    y = _reduced_formula(t, xi)
    value = select(xi == -1.0, 0.0, -(1.0 + xi) * y) - exp(-y)
    return select(multiply_add(xi, t, 1.0) < 0.0, -np.inf, value)


@_decay.derivatives("mu", "sigma", "xi")
def _decay_derivatives(x: Vector, mu: Vector, sigma: Vector, xi: Vector) -> tuple[Vector, ...]:
    t, inverse = (x - mu) / sigma, 1.0 / sigma
    y = _reduced_formula(t, xi)
    y_t, y_xi, y_tt, y_txi, y_xixi = _reduced_derivatives(t, xi)
    tail = exp(-y)
    by_y = tail - (1.0 + xi)
    by_t, t_t = by_y * y_t, by_y * y_tt - tail * y_t * y_t
    t_xi = by_y * y_txi - (tail * y_xi + 1.0) * y_t
    return (
        -by_t * inverse,
        -by_t * t * inverse,
        by_y * y_xi - y,
        t_t * inverse * inverse,
        (t_t * t + by_t) * inverse * inverse,
        -t_xi * inverse,
        (t_t * t + 2.0 * by_t) * t * inverse * inverse,
        -t_xi * t * inverse,
        by_y * y_xixi - (tail * y_xi + 2.0) * y_xi,
    )


@inline
def _fold(state: tuple[Vector, Vector], v: Vector, a: Any, b: Any) -> tuple[Vector, Vector]:
    """The sum of minus `_decay`, less 1, at an ordinary v = xi t. a is -1 / xi, and b is 1 - a."""
    base = 1.0 + v
    # What rounding took from v matters only near zero, where the logarithm's slope is 1.
    logarithm = log_of_ordinary(base) + select(v < 1.0, v - (base - 1.0), 0.0)
    tail = exp_of_ordinary(at_least(logarithm * a, -700.0))
    return state[0] + multiply_add(logarithm, b, tail - 1.0), state[1]


_by_sums = product_kernels(_fold, inline(lambda state: state[0]), lanes=64)


@Sampler
def _draw(stream: Stream, mu: Vector, sigma: Vector, xi: Vector) -> Vector:
    y = -log_of_ordinary(exponentials(stream))
    return mu + sigma * select(absolute(xi) < 1e-100, y, expm1(xi * y) / xi)


def _expanded(y: Any, xi: Any) -> Any:
    """t from the reduced variate."""
    return np.where(np.abs(xi) < 1e-100, y, np.expm1(xi * y) / xi)


def _standard_mean(xi: Any) -> Any:
    from scipy.special import gammaln, zeta

    powers = np.arange(18.0, 1.0, -1.0)
    series = np.polyval([*zeta(powers) / powers, np.euler_gamma], xi)
    mean = _expanded(np.where(np.abs(xi) < _NEAR_GUMBEL, series, gammaln(1 - xi) / xi), xi)
    return np.where(xi < 1, mean, np.inf)


def standard_moments(xi: Any) -> tuple[Array, Array, Array]:
    """The variance, skewness and excess kurtosis when sigma is 1, for xi below 1/2, 1/3 and 1/4."""
    from scipy.special import gammaln

    xi = np.asarray(xi)
    # Those of exp(xi y) over its mean, which is 1 + xi t rescaled.
    g2, g3, g4 = (np.expm1(gammaln(1 - k * xi) - k * gammaln(1 - xi)) for k in (2, 3, 4))
    variance = np.array(g2 * np.exp(2 * gammaln(1 - xi)) / xi**2)
    skew = np.array(np.sign(xi) * (g3 - 3 * g2) / g2**1.5)
    kurtosis = np.array((g4 - 4 * g3 + 6 * g2) / g2**2 - 3)
    if (near := np.abs(xi) < _NEAR_GUMBEL).any():
        small, sums = xi[near], np.zeros((3, np.count_nonzero(near)))
        mean = _standard_mean(small)
        for y, weight in zip(_NODES, _WEIGHTS):
            gap = _expanded(y, small) - mean
            sums += weight * gap * gap * np.array([np.ones(gap.size), gap, gap * gap])
        variance[near], skew[near] = sums[0], sums[1] / sums[0] ** 1.5
        kurtosis[near] = sums[2] / sums[0] ** 2 - 3
    return variance, skew, kurtosis


class _Tails(LogLaw):
    def __init__(self, mu: Any, sigma: Any, xi: Any) -> None:
        self.mu, self.sigma, self.xi = mu, sigma, xi

    def _reduced(self, x: Array) -> Array:
        t, xi = (x - self.mu) / self.sigma, self.xi
        return np.where(np.abs(xi) < 1e-100, t, np.log1p(np.maximum(xi * t, -1)) / xi)

    def logcdf(self, x: Array) -> Array:
        return -np.exp(-self._reduced(x))

    def logsf(self, x: Array) -> Array:
        return log_exponential_cdf(-self._reduced(x))

    def ppf(self, q: Array) -> Array:
        return self.mu + self.sigma * _expanded(-np.log(-np.log(q)), self.xi)

    def isf(self, q: Array) -> Array:
        return self.mu + self.sigma * _expanded(-np.log(-np.log1p(-q)), self.xi)


class GeneralizedExtremeValue(Continuous):
    """The law of a maximum, with location ``mu``, scale ``sigma`` and shape ``xi``.

    ``xi > 0`` gives a heavy upper tail, ``xi = 0`` the Gumbel, and ``xi < 0`` an upper end at
    ``mu - sigma / xi``. SciPy's ``c`` is ``-xi``. A fit looks for ``xi`` from -1 up, since below
    that the likelihood is unbounded for any data.

    >>> print(GeneralizedExtremeValue(3.87, 0.198, -0.05).isf(1 / 100).round(2))
    4.68
    """

    parameters = (Parameter("mu"), positive("sigma"), Parameter("xi", fitted_from=-1.0))
    terms = (_constant, _decay)
    sampler = _draw
    _has_log_tails = True
    _checked_below = 0.0
    _starts_from_moments = False

    def __init__(self, mu: Any, sigma: Any, xi: Any) -> None:
        super().__init__(mu, sigma, xi)

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self.mu, self.sigma, self.xi)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        y = term_operation(_reduced)((x - values["mu"]) / values["sigma"], values["xi"])
        is_inside = op.BELOW(-np.inf, y) * op.BELOW(y, np.inf)
        below, above = exponential_tails(-y)
        beyond = op.WHERE(either(upper, op.BELOW(0, y), op.BELOW(y, 0)), -np.inf, 0)
        return op.WHERE(is_inside, either(upper, above, below), beyond)

    @classmethod
    @np.errstate(all="ignore")
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        x, mu, sigma, xi = (values[name] for name in _decay.names)
        if x.shape[-1] < _by_sums.lanes or not rows.suits_products(mu, sigma, xi):
            return None
        xi = np.where(abs(xi) < 1e-150, 1e-150, xi)
        factor, a = xi / sigma, -1 / xi
        sums = rows.sum_products(_by_sums, [x, mu, *map(np.asarray, (factor, a, 1 - a))], 0.7)
        # The outermost rows show whether all are ordinary, or one is plainly beyond an end.
        v = (np.concatenate([rows.sample.smallest, rows.sample.largest], -1) - mu) * factor
        y = np.log1p(v) / xi
        is_ordinary = (v > _NEAR_THE_END - 1) & (y > -700) & (y < 1e100) & (abs(factor) > 1e-300)
        total = base - (sums + x.shape[-1])
        if count(is_ordinary) == is_ordinary.size:
            return np.asarray(total)
        is_beyond = ((v < -1 - _NEAR_THE_END) & (v > -np.inf)).any(-1, keepdims=True)
        total = np.where(is_ordinary.all(-1, keepdims=True), total, np.nan)
        return rows.recompute_overflowed(total, values, np.where(is_beyond, -np.inf, base))

    def _moments(self) -> tuple[Any, Any, Any]:
        variance, skew, kurtosis = standard_moments(self.xi)
        return (
            np.where(self.xi < 1 / 2, self.sigma**2 * variance, np.inf),
            np.where(self.xi < 1 / 3, skew, np.nan),
            np.where(self.xi < 1 / 4, kurtosis, np.nan),
        )

    @classmethod
    @np.errstate(all="ignore")
    def _range(cls, values: Values) -> tuple[Any, Any]:
        if not {"mu", "sigma", "xi"} <= values.keys():
            return -np.inf, np.inf
        xi = values["xi"]
        end = values["mu"] - np.divide(values["sigma"], xi)
        return np.where(xi > 0, end, -np.inf), np.where(xi < 0, end, np.inf)

    @classmethod
    def _distances_to_ends(cls, lower: Any, upper: Any, values: Values) -> list[Any]:
        """Only at an upper end can the density stay above zero."""
        rise = values["xi"] * (lower - values["mu"]) / values["sigma"]
        return [op.WHERE(op.BELOW(values["xi"], 0) * op.BELOW(values["mu"], lower), 1 + rise, 1)]

    @staticmethod
    def _mean(values: Values) -> Any:
        return values["mu"] + values["sigma"] * _standard_mean(values["xi"])

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        """The skewness gives xi, and rises with it from -2 at xi = -1."""
        from scipy.optimize.elementwise import find_root

        centre, deviation, xi = sample.mean, sample.std, known.get("xi")
        if xi is None:
            skew = sample.average(((sample.x - centre) / sample.spread) ** 3)
            xi = find_root(lambda xi, s: standard_moments(xi)[1] - s, (-1, 0.3333), args=(skew,)).x
            xi = np.where(skew <= -2, -1.0, xi)
        unit = np.where(xi < 1 / 2, np.sqrt(standard_moments(xi)[0]), np.nan)
        sigma = known.get("sigma", deviation / unit)
        return {"mu": centre - sigma * _standard_mean(xi), "sigma": sigma, "xi": xi}

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        """From the quartiles, with xi or else sigma changed so that every row is well inside."""
        x = sample.x - known.get("mu", 0.0)
        low, middle, high = (sample.quantile(x, q) for q in (0.25, 0.5, 0.75))
        ratio = (high - middle) / (middle - low)  # about 1.27 exp(0.79 xi)
        xi = known.get("xi", np.clip(np.nan_to_num(np.log(ratio / 1.27) / 0.79), -0.3, 1.0))
        first, second, third = (_expanded(y, xi) for y in _LOG_LOG_QUARTILES)
        sigma = known.get(
            "sigma", np.where(high > low, high - low, sample.spread) / (third - first)
        )
        mu = 0.0 if "mu" in known else middle - sigma * second
        # No row may lie far down the lower tail, where the log density falls exponentially.
        depth = -sample.least((x - mu) / sigma)
        sigma = sigma if "sigma" in known else sigma * np.maximum(depth / 3, 1)
        excess = np.maximum(-sample.least(xi * (x - mu) / sigma) / 0.8, 1)
        if "xi" not in known:
            xi = xi / excess
        elif "sigma" not in known:
            sigma = sigma * excess
        else:
            mu = mu - np.sign(xi) * (excess - 1) * sigma / np.fmax(np.abs(xi), 1e-100)
        return {"mu": mu, "sigma": sigma, "xi": xi}
