"""A normal distribution with a share of outliers."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import from_smaller, mirrored, normal_tail
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.normal import median_and_mad, normal_constant
from quincunx.distributions.laws import LogLaw
from quincunx.distributions.parameters import Parameter, positive, probability
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import SummedDensity
from quincunx.distributions.terms import Term, Values
from quincunx.expressions import operations as op
from quincunx.jit.compile import inline
from quincunx.jit.simd import multiply_add, select
from quincunx.jit.vector_math import at_least, exp, exp_of_ordinary, log, log_of_ordinary
from quincunx.jit.vector_type import Vector
from quincunx.kernels.likelihood.log_product import product_kernels
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import normals, units

_LEAST_EXPONENT = -700.0  # its exponential and the inverse of that are both ordinary floats


@Term
def _mixture(x: Vector, mu: Vector, sigma: Vector, fraction: Vector, inflation: Vector) -> Vector:
    """The wide part has the heavier tails, so it is factored out."""
    shrink = select(fraction == 0.0, 1.0, 1.0 / inflation)
    z = (x - mu) / sigma
    narrow = exp(-0.5 * z * z * (1.0 - shrink * shrink))
    return log(fraction * shrink + (1.0 - fraction) * narrow) - 0.5 * (z * shrink) * (z * shrink)


@_mixture.derivatives("mu", "sigma", "fraction", "inflation")
def _mixture_derivatives(
    x: Vector, mu: Vector, sigma: Vector, fraction: Vector, inflation: Vector
) -> tuple[Vector, ...]:
    """Means of the two parts' derivatives under their posterior weights, plus their covariances."""
    shrink, per_sigma = 1.0 / inflation, 1.0 / sigma
    z, lost = (x - mu) / sigma, 1.0 - shrink * shrink
    narrow = exp_of_ordinary(at_least(-0.5 * z * z * lost, _LEAST_EXPONENT))
    inverse = 1.0 / (fraction * shrink + (1.0 - fraction) * narrow)
    narrow, wide = narrow * inverse, shrink * inverse  # each part's density over the mixture's
    narrow_weight, weight = (1.0 - fraction) * narrow, fraction * wide
    precision = (narrow_weight + weight * shrink * shrink) * per_sigma
    # The wide part's first derivatives less the narrow part's:
    by_mu, wide_square = -z * lost * per_sigma, (z * shrink) * (z * shrink)
    by_sigma, by_inflation = z * by_mu, (wide_square - 1.0) * shrink
    variance, by_fraction = narrow_weight * weight, wide - narrow
    mu_inflation = (
        variance * by_mu * by_inflation - 2.0 * weight * z * shrink * shrink * shrink * per_sigma
    )
    return (
        precision * z,
        precision * z * z,
        by_fraction,
        weight * by_inflation,
        variance * by_mu * by_mu - precision * per_sigma,
        variance * by_mu * by_sigma - 2.0 * precision * z * per_sigma,
        narrow * wide * by_mu,
        mu_inflation,
        variance * by_sigma * by_sigma - 3.0 * precision * z * z * per_sigma,
        narrow * wide * by_sigma,
        z * mu_inflation,
        -by_fraction * by_fraction,
        narrow * wide * by_inflation,
        variance * by_inflation * by_inflation
        + weight * shrink * shrink * (1.0 - 3.0 * wide_square),
    )


@inline
def _fold(
    state: tuple[Vector, Vector], w: Vector, wide_share: Any, steepness: Any
) -> tuple[Vector, Vector]:
    """Against its peak, the density is exp(-w^2) times a factor of at most 1."""
    narrow = exp_of_ordinary(at_least(-steepness * (w * w), _LEAST_EXPONENT))
    factor = multiply_add(narrow, 1.0 - wide_share, wide_share)
    return multiply_add(w, w, state[0]), state[1] * factor


@inline
def _finish(state: tuple[Vector, Vector]) -> Vector:
    return select(state[1] > 1e-280, log_of_ordinary(state[1]) - state[0], np.nan)


_by_products = product_kernels(_fold, _finish)


@Sampler
def _draw(stream: Stream, mu: Vector, sigma: Vector, fraction: Vector, inflation: Vector) -> Vector:
    return mu + select(units(stream) < fraction, sigma * inflation, sigma) * normals(stream)


def _lower_log_tail(z: Array, fraction: Array, inflation: Array) -> Array:
    from scipy.special import log_ndtr

    return np.logaddexp(
        np.log1p(-fraction) + log_ndtr(z), np.log(fraction) + log_ndtr(z / inflation)
    )


class _Mixture(LogLaw):
    def __init__(self, mu: Any, sigma: Any, *mixing: Any) -> None:
        self.mu, self.sigma, self.mixing = mu, sigma, mixing

    def logcdf(self, x: Array) -> Array:
        return _lower_log_tail((x - self.mu) / self.sigma, *self.mixing)

    def logsf(self, x: Array) -> Array:
        return _lower_log_tail((self.mu - x) / self.sigma, *self.mixing)

    def ppf(self, q: Array) -> Array:
        return self.mu + self.sigma * self._standard_quantile(q)

    def isf(self, q: Array) -> Array:
        return self.mu - self.sigma * self._standard_quantile(q)

    def _standard_quantile(self, q: Array) -> Array:
        from scipy.optimize.elementwise import find_root
        from scipy.special import ndtri

        tail = np.minimum(q, 1 - q)
        root = find_root(
            lambda z, target, *mixing: _lower_log_tail(z, *mixing) - target,
            ((ndtri(tail) - 1) * self.mixing[1], 1.0),
            args=(np.log(tail), *self.mixing),
        )
        return root.x * np.sign(0.5 - q)


class ContaminatedNormal(Continuous):
    """``Normal(mu, sigma)``, except that a ``fraction`` of values have sd ``sigma * inflation``.

    >>> print(ContaminatedNormal(0, 1, fraction=0.1, inflation=3).var().round(6))
    1.8
    """

    parameters = (
        Parameter("mu"),
        positive("sigma"),
        probability("fraction"),
        Parameter("inflation", 1.0, low_closed=True),
    )
    terms = (normal_constant, _mixture)
    sampler = _draw
    _has_log_tails = True

    def __init__(self, mu: Any, sigma: Any, fraction: Any, inflation: Any) -> None:
        super().__init__(mu, sigma, fraction, inflation)

    def _scipy(self, stats: Any) -> Any:
        return _Mixture(*self.params.values())

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        """As in the density, the wide part is factored out, unless it has no share."""
        fraction, is_above = values["fraction"], op.BELOW(values["mu"], x)
        z = mirrored((x - values["mu"]) / values["sigma"], is_above)
        narrow, wide = normal_tail(z), normal_tail(z / values["inflation"])
        factor = fraction + (1 - fraction) * op.EXP(narrow - wide)
        tail = op.WHERE(
            op.BELOW(fraction, 1e-300) * op.BELOW(factor, 1e-150), narrow, wide + op.LOG(factor)
        )
        return from_smaller(tail, is_above, upper)

    def _moments(self) -> tuple[Any, Any, Any]:
        extra, fraction = self.inflation**2 - 1, self.fraction
        growth = 1 + fraction * extra
        return self.sigma**2 * growth, 0.0, 3 * fraction * (1 - fraction) * (extra / growth) ** 2

    @classmethod
    @np.errstate(all="ignore")
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        x, mu, sigma, fraction, inflation = (values[name] for name in _mixture.names)
        if not rows.suits_products(sigma, fraction, inflation):
            return None
        valid = cls.parameters[2].contains(fraction) & cls.parameters[3].contains(inflation)
        base, peak = np.where(valid, base, -np.inf), 1 - fraction + fraction / inflation
        scales = math.sqrt(0.5) / (sigma * inflation), fraction / inflation / peak, inflation**2 - 1
        arrays = [x, mu, *map(np.asarray, scales)]
        total = rows.sum_products(_by_products, arrays, 0.5)
        return rows.recompute_overflowed(base + x.shape[-1] * np.log(peak) + total, values, base)

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        mu, deviation = sample.mean_and_std(known.get("mu"))
        squares = ((sample.x - mu) / sample.root_mean_square(sample.x - mu)) ** 2
        # In these units the variance is `narrow` or `narrow + gap`, with mean 1. Its own scatter
        # and skewness follow from the data's fourth and sixth moments.
        scatter = np.maximum(sample.average(squares**2) / 3 - 1, 0)
        skew = (sample.average(squares**3) / 15 - 3 * scatter - 1) / scatter**1.5
        fraction = np.where(scatter > 0, (1 - skew / np.sqrt(4 + skew**2)) / 2, 0.0)
        extra = known.get("inflation", np.nan) ** 2 - 1
        if "sigma" in known:
            narrow = (known["sigma"] / deviation) ** 2
            rest = np.maximum(1 - narrow, 1e-100)
            gap = rest / known["fraction"] if "fraction" in known else rest + scatter / rest
            gap = narrow * extra if "inflation" in known else gap
            fraction = np.minimum(rest / gap, 1)
        elif "inflation" in known:
            # Two fractions give this scatter, and the skewness chooses between them.
            middle = extra - 2 * scatter
            root = np.sqrt(np.maximum(extra**2 - 4 * scatter * (extra + 1), 0))
            divisor = 2 * extra * (1 + scatter)
            fraction = (middle + np.copysign(root, fraction * divisor - middle)) / divisor
            fraction = known.get("fraction", np.clip(fraction, 0, 1))
            narrow = 1 / (1 + fraction * extra)
            gap = narrow * extra
        else:
            fraction = known.get("fraction", fraction)
            gap = np.nan_to_num(np.sqrt(scatter / (fraction * (1 - fraction))), posinf=0.0)
            narrow = np.maximum(1 - fraction * gap, 0)
        sigma, inflation = deviation * np.sqrt(narrow), np.sqrt(1 + gap / narrow)
        return {"mu": mu, "sigma": sigma, "fraction": fraction, "inflation": inflation}

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        mu, sigma = median_and_mad(sample, known).values()
        inflation = np.maximum(3.0, math.sqrt(10) * sample.spread / sigma)
        return {"mu": mu, "sigma": sigma, "fraction": 0.1, "inflation": inflation}
