"""The Weibull distribution."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.censored.pieces import either, exponential_tails
from quincunx.distributions.continuous import Continuous
from quincunx.distributions.definition import Estimates
from quincunx.distributions.families.extreme_value import standard_moments
from quincunx.distributions.laws import LogLaw, log_exponential_cdf
from quincunx.distributions.parameters import positive
from quincunx.distributions.sample import Sample
from quincunx.distributions.sampler import Sampler
from quincunx.distributions.summed import SummedDensity, by_row
from quincunx.distributions.terms import ZERO, Term, Values
from quincunx.distributions.traced import term_operation
from quincunx.jit.simd import select
from quincunx.jit.vector_math import any_lane, at_least, exp, exp_of_ordinary, log, log_of_ordinary
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import Stream
from quincunx.kernels.random.vector_variates import exponentials

_GUMBEL_SD = math.pi / math.sqrt(6)  # that of log(x), times the shape
_MANY_ROWS = 64
_WORTH_SORTING = 256  # rows, from which a pass over them costs more than finding equal shapes


@Term
def _log_ratio(x: Vector, scale: Vector) -> Vector:
    ratio = x / scale
    value, is_ordinary = log_of_ordinary(ratio), (ratio > 1e-300) & (ratio < 1e300)
    if any_lane(~is_ordinary):
        value = select(is_ordinary, value, log(x) - log(scale))
    return value


@_log_ratio.derivatives("scale")
def _log_ratio_derivatives(x: Vector, scale: Vector) -> tuple[Vector, Vector]:
    inverse = 1.0 / scale
    return -inverse, inverse * inverse


_log_of_quotient = _log_ratio.formula


@Term
def _constant(shape: Vector, scale: Vector) -> Vector:
    return log(shape) - log(scale)


@_constant.derivatives("shape", "scale")
def _constant_derivatives(shape: Vector, scale: Vector) -> tuple[Vector, ...]:
    """Those in the scale are left out, here and in the other term, where they cancel."""
    inverse = 1.0 / shape
    return inverse, 0.0, -inverse * inverse, 0.0, 0.0


@Term
def _decay(x: Vector, shape: Vector, scale: Vector) -> Vector:
    log_ratio = _log_of_quotient(x, scale)
    return select(shape == 1.0, 0.0, (shape - 1.0) * log_ratio) - exp(shape * log_ratio)


@_decay.derivatives("shape", "scale")
def _decay_derivatives(x: Vector, shape: Vector, scale: Vector) -> tuple[Vector, ...]:
    log_ratio, inverse = _log_of_quotient(x, scale), 1.0 / scale
    hazard = exp(shape * log_ratio)
    excess = hazard - 1.0
    return (
        -log_ratio * excess,
        shape * excess * inverse,
        -log_ratio * log_ratio * hazard,
        (excess + shape * log_ratio * hazard) * inverse,
        -shape * (excess + shape * hazard) * inverse * inverse,
    )


@Term
def _power(logs: Vector, shape: Vector) -> Vector:
    return exp_of_ordinary(at_least(shape * logs, -700.0))


@Term
def _mean_decay(top: Vector, mean: Vector, powers: Vector, shape: Vector, scale: Vector) -> Vector:
    """From the mean log of x / top, and the mean of its powers, which are at most 1."""
    shift = _log_of_quotient(top, scale)
    return (shape - 1.0) * (mean + shift) - exp(shape * shift + log(powers))


@Sampler
def _draw(stream: Stream, shape: Vector, scale: Vector) -> Vector:
    return scale * exp(log_of_ordinary(exponentials(stream)) / shape)


class _Tails(LogLaw):
    def __init__(self, shape: Any, scale: Any) -> None:
        self.shape, self.scale = shape, scale

    def _log_hazard(self, x: Array) -> Array:
        x = np.maximum(x, 0)
        value = np.log(x / self.scale)
        return self.shape * np.where(np.abs(value) < 700, value, np.log(x) - np.log(self.scale))

    def logcdf(self, x: Array) -> Array:
        return log_exponential_cdf(self._log_hazard(x))

    def logsf(self, x: Array) -> Array:
        return -np.exp(self._log_hazard(x))

    def ppf(self, q: Array) -> Array:
        return self.scale * (-np.log1p(-q)) ** (1 / self.shape)

    def isf(self, q: Array) -> Array:
        return self.scale * (-np.log(q)) ** (1 / self.shape)


class Weibull(Continuous):
    """A lifetime that outlasts x with probability ``exp(-(x / scale) ** shape)``.

    The hazard falls with age if ``shape`` is below 1, and rises if it is above.

    >>> print(Weibull(2, scale=10).sf(10).round(4))
    0.3679
    """

    parameters = (positive("shape"), positive("scale"))
    support = positive("x")
    terms = (_constant, _decay)
    sampler = _draw
    _has_log_tails = _has_one_peak = _has_one_censored_peak = True
    _checked_below = 0.0
    _starts_from_moments = False

    def __init__(self, shape: Any, *, scale: Any = 1.0) -> None:
        super().__init__(shape, scale)

    def _scipy(self, stats: Any) -> Any:
        return _Tails(self.shape, self.scale)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        log_hazard = values["shape"] * term_operation(_log_ratio)(x, values["scale"])
        return either(upper, *exponential_tails(log_hazard))

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        return values["scale"]

    @classmethod
    @np.errstate(invalid="ignore")
    def _shortcut(cls, rows: SummedDensity, values: Values, base: Array) -> Array | None:
        """The rows meet only the shape, so all the scales of a grid share one pass over them."""
        shape, scale = values["shape"], values["scale"]
        if values["x"].shape[-1] < _MANY_ROWS or by_row(shape) or by_row(scale):
            return None
        if (found := rows.statistics) is None:
            return None
        logs = found["logs"]
        places: Any = ...
        if logs.ndim == 1 and logs.size >= _WORTH_SORTING and shape.size > 1:
            distinct, inverse = np.unique(shape.ravel(), return_inverse=True)
            shape, places = distinct[:, None], inverse.reshape(shape.shape[:-1])
        powers = rows.add(_power, {"logs": logs, "shape": shape}, ZERO)[places] / rows.sample.size
        return rows.add(_mean_decay, {**values, **found, "powers": powers}, base)

    def _moments(self) -> tuple[Any, Any, Any]:
        """1 - x / scale is an extreme value with xi = -1 / shape, divided by the shape."""
        variance, skew, kurtosis = standard_moments(-1 / self.shape)
        return (self.scale / self.shape) ** 2 * variance, -skew, kurtosis

    @staticmethod
    def _mean(values: Values) -> Any:
        from scipy.special import gamma

        return values["scale"] * gamma(1 + 1 / values["shape"])

    @staticmethod
    def _statistics(sample: Sample, known: Values) -> Values | None:
        """Not sufficient ones, but what `_shortcut` needs of the rows at any point."""
        if not 1e-100 < sample.x.min() <= sample.x.max() < 1e100:
            return None
        logs = np.log(sample.x / sample.largest)
        return {"top": sample.largest, "logs": logs, "mean": sample.average(logs)}

    @staticmethod
    def _row_estimates(x: Array, others: Values) -> Estimates:
        return {"scale": x}

    @staticmethod
    def _from_moments(sample: Sample, known: Values) -> Estimates:
        """The coefficient of variation gives the shape."""
        from scipy.optimize.elementwise import find_root
        from scipy.special import gamma, gammaln

        shape = known.get("shape")
        if shape is None:
            scaled = Sample(sample.x / known.get("scale", 1.0), sample.counts)
            variation = scaled.std / scaled.mean
            shape = (
                1
                / find_root(
                    lambda c, target: gammaln(1 + 2 * c) - 2 * gammaln(1 + c) - target,
                    (0, 2 * variation),
                    args=(np.log1p(variation**2),),
                ).x
            )
        return {"shape": shape, "scale": sample.x / gamma(1 + 1 / shape)}

    @staticmethod
    def _resistant_estimates(sample: Sample, known: Values) -> Estimates:
        """The shape from the spread of the logs, and then the scale that is best for it."""
        logs = np.log(sample.x)
        if "scale" in known:
            spread = sample.root_mean_square(logs - np.log(known["scale"]))
            return {"shape": math.hypot(_GUMBEL_SD, np.euler_gamma) / spread}
        centre = sample.average(logs)
        logs = logs - centre
        shape = known.get("shape")
        shape = _GUMBEL_SD / np.sqrt(sample.average(logs * logs)) if shape is None else shape
        top = logs.max(axis=-1, keepdims=True)
        shift = np.log(sample.average(np.exp(shape * (logs - top)))) / sample.average(shape)
        return {"shape": shape, "scale": np.exp(centre + top + shift)}
