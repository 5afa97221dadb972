"""Tails for the families where those of ``scipy.stats`` do not keep their digits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.arrays import Array


def gamma_tail(shape: Any, x: Any, upper: bool) -> Array:
    """The incomplete gamma ratio.

    For a large shape SciPy's ``gammainc`` stops its series too soon, from 4.5 standard deviations
    below the mean. Its incomplete beta does not, and tends to the same limit.
    """
    from scipy import special

    shape, x = np.broadcast_arrays(shape, x)
    value = np.asarray((special.gammaincc if upper else special.gammainc)(shape, x))
    suspect = (shape > 1e4) & (shape < 1e40) & (x > 0) & (x < shape - 4 * np.sqrt(shape))
    shape, x = shape[suspect], x[suspect]
    lower = special.betainc(shape, 1e20 * shape, x / shape / 1e20)
    value[suspect] = 1 - lower if upper else lower
    return value


def log_exponential_cdf(log_x: Array) -> Array:
    """log(1 - exp(-x)), even where x itself would underflow."""
    x = np.exp(log_x)
    return np.where(x > 1, np.log1p(-np.exp(-x)), np.where(x < 1e-17, log_x, np.log(-np.expm1(-x))))


class Law:
    """Stands in for a frozen SciPy distribution on the numbers from 0 up."""

    def _tail(self, x: Array, upper: bool) -> Array:
        raise NotImplementedError

    def cdf(self, x: Array) -> Array:
        return np.where(x < 0, 0.0, np.where(x == np.inf, 1.0, self._tail(x, upper=False)))

    def sf(self, x: Array) -> Array:
        return np.where(x < 0, 1.0, np.where(x == np.inf, 0.0, self._tail(x, upper=True)))

    def logcdf(self, x: Array) -> Array:
        return np.log(self.cdf(x))

    def logsf(self, x: Array) -> Array:
        return np.log(self.sf(x))


class LogLaw:
    """Stands in for a frozen SciPy distribution whose tails are known on the log scale."""

    def logcdf(self, x: Array) -> Array:
        raise NotImplementedError

    def logsf(self, x: Array) -> Array:
        raise NotImplementedError

    def cdf(self, x: Array) -> Array:
        return np.exp(self.logcdf(x))

    def sf(self, x: Array) -> Array:
        return np.exp(self.logsf(x))


class TabulatedLaw(Law):
    """Running sums. ``masses(*values)`` gives a count, and the probabilities from that count up."""

    def __init__(self, masses: Callable[..., tuple[float, Array]], *values: Any) -> None:
        shape = np.broadcast_shapes(*map(np.shape, values))
        sets = np.array(np.broadcast_arrays(*values)).reshape(len(values), int(np.prod(shape))).T
        distinct, which = np.unique(sets, axis=0, return_inverse=True) if shape else (sets, 0)
        lowest, tables = zip(*(masses(*row) for row in distinct))
        tables = tuple(np.append(0.0, table) for table in tables)
        self._below = np.reshape(np.array(lowest)[which] - 1, shape)
        lengths = np.array([table.size for table in tables])
        self._last = np.reshape(lengths[which] - 1, shape)
        self._start = np.reshape((np.cumsum(lengths) - lengths)[which], shape)
        lower = np.concatenate([np.cumsum(table) for table in tables])
        upper = np.concatenate([np.append(np.cumsum(table[:0:-1])[::-1], 0) for table in tables])
        # Each sum is accurate while it is small.
        self._tails = (
            np.where(upper < 0.25, 1 - upper, lower),
            np.where(lower < 0.25, 1 - lower, upper),
        )

    def _tail(self, x: Array, upper: bool) -> Array:
        k = np.clip(np.floor(np.nan_to_num(x)) - self._below, 0, self._last).astype(np.intp)
        return np.where(np.isnan(x), np.nan, self._tails[upper][self._start + k])
