"""A mean, or a family's parameter, on the scale where its estimate is nearest to normal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from quincunx.arrays import Array

_STEP = 1e-4  # in standard errors: a central difference then errs by about its square
_LEAST_CHANGE = 1e-8  # of a parameter's size, so that half its digits are left to a difference
_LOST_DIGITS = 1e-9  # this near a bound, relative to its size, a difference is mostly rounding


def slopes_along(root: Array, point: Array, values_at: Callable[[Array], Array]) -> Array:
    """The change in some values for one step along each row of a root: (rows, values).

    ``values_at`` gives a row for each point. A column's length is the delta method's error.
    """
    errors = np.hypot.reduce(root, axis=0)
    sizes = np.abs(point[errors > 0]) / errors[errors > 0]
    step = min(max(_STEP, _LEAST_CHANGE * sizes.max(initial=0)), 0.1)
    values = values_at(point + step * np.concatenate([root, -root]))
    return (values[: len(root)] - values[len(root) :]) / (2 * step)


class Scaled:
    """Values on some rows, which ``back`` gives from their scale."""

    def at(self, points: Array) -> Array:
        """On the scale, with a row for each point. NaN where that is not known to any use."""
        raise NotImplementedError

    def back(self, scaled: Array) -> Array:
        raise NotImplementedError

    def slopes(self, root: Array, point: Array) -> Array:
        return slopes_along(root, point, self.at)


class OnLink(Scaled):
    """A formula's linear predictor."""

    def __init__(
        self, design: Array, offsets: Any, uses: Array, back: Callable[[Array], Array]
    ) -> None:
        self.design, self.uses, self._back = design, uses, back
        self.offsets = 0.0 if offsets is None else offsets

    def at(self, points: Array) -> Array:
        return np.asarray(points[:, self.uses] @ self.design + self.offsets)

    def back(self, scaled: Array) -> Array:
        return np.asarray(self._back(scaled))

    def slopes(self, root: Array, point: Array) -> Array:
        return np.asarray(root[:, self.uses] @ self.design)


class InRange(Scaled):
    """Values as they are, or their logarithm if they have one bound, or their logit if two."""

    def __init__(
        self, values_at: Callable[[Array], Array], low: Any = -np.inf, high: Any = np.inf
    ) -> None:
        self.values_at, self.low, self.high = values_at, low, high
        self.has_low, self.has_high = np.isfinite(low), np.isfinite(high)

    def at(self, points: Array) -> Array:
        return self.of(self.values_at(points))

    def of(self, values: Array) -> Array:
        if not (self.has_low | self.has_high).any():
            return values
        above, below = (
            np.where(has, np.log(np.where(gap > _LOST_DIGITS * np.abs(end), gap, np.nan)), 0)
            for has, gap, end in (
                (self.has_low, values - self.low, self.low),
                (self.has_high, self.high - values, self.high),
            )
        )
        return np.where(self.has_low | self.has_high, above - below, values)

    def back(self, scaled: Array) -> Array:
        low, high = self.low, self.high
        return np.where(
            self.has_low,
            low + np.where(self.has_high, (high - low) / (1 + np.exp(-scaled)), np.exp(scaled)),
            np.where(self.has_high, high - np.exp(-scaled), scaled),
        )
