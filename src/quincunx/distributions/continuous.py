"""What the continuous families share."""

from typing import Any, ClassVar

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.base import NEAR_UNDERFLOW, Distribution, masked
from quincunx.distributions.censored.family import Censored
from quincunx.distributions.tails import least_float, log_integral
from quincunx.distributions.terms import Values


class Continuous(Distribution):
    _checked_below = 1e-3  # the tail probability under which SciPy's quantiles need checking
    _has_one_censored_peak = False  # whether one start will do for censored rows
    _has_costly_tails = False  # whether it pays to look for censored rows that repeat
    _censored: ClassVar[Censored]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._censored = Censored(cls)

    @classmethod
    def _traced_tail(cls, x: Any, upper: Any, needed: Any, values: Values) -> Any:
        """The log of the probability above x, or below it, as a graph of symbols.

        ``upper`` is True, or a symbol that is 1 or 0. Where the symbol ``needed`` is 0 the result
        is not used, so costly work can be skipped.
        """
        raise TypeError(f"{cls.__name__} defines no _traced_tail, so it cannot be censored")

    @classmethod
    def _traced_middle(cls, values: Values) -> Any:
        """A point at which neither tail is very small."""
        return values["mu"]

    def pdf(self, x: Any) -> Any:
        return self._density(x)

    def logpdf(self, x: Any) -> Any:
        return self.log_density(x)

    def _far_log_tail(self, x: Array, mask: Array, upper: bool) -> Array:
        ends = masked(x, mask), masked(self._range(self.params)[upper], mask)
        unit = masked(np.abs(x - self.ppf(0.5)), mask) / -NEAR_UNDERFLOW
        return log_integral(self._log_density, self._values_at(mask), *ends, unit)

    @np.errstate(all="ignore")
    def _invert(self, method: str, q: Array) -> Array:
        """SciPy's quantiles. Those in a tail are checked, and the wrong ones found by search."""
        x = np.array(self._ask(method, q))
        tail = np.minimum(q, 1 - q) + np.zeros(x.shape)
        for upper in (False, True):
            mask = np.array(
                (tail > 0)
                & ((tail < self._checked_below) | np.isnan(x))
                & (((q < 0.5) == (method == "isf")) == upper)
            )
            if mask.any():
                found = self._part(mask)._log_tail(x[mask], upper)
                mask[mask] = ~(np.abs(found - np.log(tail[mask])) < 1e-10)
            if mask.any():
                x[mask] = self._part(mask)._search(np.log(tail[mask]), upper)
        return x

    def _part(self, mask: Array) -> "Continuous":
        return type(self)(**self._values_at(mask)) if self.batch_shape else self

    def _search(self, log_tail: Array, upper: bool) -> Array:
        def reached(x: Array) -> Array:
            return (self._log_tail(x, upper) > log_tail) != upper

        return least_float(
            reached, *(np.full(log_tail.size, end) for end in self._range(self.params))
        )
