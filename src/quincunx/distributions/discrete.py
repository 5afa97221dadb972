"""What the families of whole numbers share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.distributions.base import Distribution, masked
from quincunx.distributions.laws import TabulatedLaw
from quincunx.distributions.parameters import count
from quincunx.distributions.sampler import fill_from_table
from quincunx.distributions.tails import least_count, log_sum
from quincunx.kernels.random.draws import inversion_table
from quincunx.runner import require_memory

_LONGEST_TABLE = 2**13
_NEGLIGIBLE = 1e-25
_ROUNDING = 64 * EPSILON


def bell_range(mean: float, variance: float) -> tuple[float, float]:
    """Where a count with tails no heavier than a Poisson's has all but a negligible mass."""
    reach = 11 * math.sqrt(variance) + 30
    return mean - reach, mean + reach


class Discrete(Distribution):
    discrete = _has_ties = True
    support = count("x")

    def pmf(self, x: Any) -> Any:
        return self._density(x)

    def logpmf(self, x: Any) -> Any:
        return self.log_density(x)

    def _tabulated(self, ends: Callable[..., tuple[float, float]]) -> TabulatedLaw:
        """Tails as sums of our own probabilities, over the counts that ``ends`` gives."""

        def masses(*values: float) -> tuple[float, Array]:
            low, high = ends(*values)
            require_memory(64 * (high - low), f"the tails of {self!r}", "use a continuous family")
            logs = self._family.log_densities(
                np.arange(low, high + 1), **dict(zip(self.params, values))
            )
            return low, np.exp(logs)

        return TabulatedLaw(masses, *self.params.values())

    def _far_log_tail(self, x: Array, mask: Array, upper: bool) -> Array:
        first = np.floor(masked(x, mask)) + upper
        return log_sum(self._log_density, self._values_at(mask), first, 1 if upper else -1)

    @np.errstate(all="ignore")
    def _invert(self, method: str, q: Array) -> Array:
        """A search on the smaller tail, since SciPy's quantiles of counts fail far out."""
        from scipy.special import ndtri

        q = np.where((q == 0) | (q == 1), 0.5, q)
        upper = (q <= 0.5) == (method == "isf")
        # A q within rounding of a step counts as that step.
        tail = np.minimum(q, 1 - q) * (1 + np.where(upper, _ROUNDING, -_ROUNDING))

        def reached(k: Array) -> Array:
            lower_reached = self.cdf(k) >= tail if not upper.all() else False
            return np.where(upper, self.sf(k) <= tail if upper.any() else False, lower_reached)

        guess = self.mean() + np.nan_to_num(self.std()) * ndtri(q) * (1 if method == "ppf" else -1)
        k = least_count(reached, *self._range(self.params), guess)
        # So that ppf(cdf(k)) is k, though 1 - cdf(k) need not be sf(k) to the last bit.
        forward = self.cdf if method == "ppf" else self.sf
        return k - ((forward(k - 1) == q) & (forward(k - 2) != q))

    def _fits_integers(self) -> bool:
        low, high = self._range(self.params)
        bounded = np.all(np.maximum(-low, high) < 2.0**63)
        return bool(bounded or np.all(np.abs(self.mean()) < 1e16))

    def _likely_range(self) -> tuple[float, float]:
        """Where nearly all the mass should lie, if drawing from a table is quicker."""
        return -math.inf, math.inf

    @functools.cached_property
    @np.errstate(all="ignore")
    def _table(self) -> Array | None:
        """The cdf, if it is short. What it leaves out is far below the rounding of a uniform."""
        if self.batch_shape:
            return None
        least, greatest = self._range(self.params)
        low, high = self._likely_range()
        if high == math.inf:
            return None
        low, high = max(least, np.floor(low)), min(greatest, np.ceil(high))
        if not (high - low < _LONGEST_TABLE and high < 2.0**53):
            return None
        masses = self.pmf(np.arange(low, high + 1))
        edge = max(masses[0] * (low > least), masses[-1] * (high < greatest))
        if edge > _NEGLIGIBLE or not abs(masses.sum() - 1) < 1e-11:
            return None
        return inversion_table(low, masses)

    def _fill(self, out: Array, key: Key, first: int, shape: tuple[int, ...]) -> None:
        if self._table is None:
            super()._fill(out, key, first, shape)
        else:
            fill_from_table(out, key, first, self._table)
