"""Summaries of replicates, some of which may be NaN or infinite."""

from typing import Any

import numpy as np

from quincunx.arrays import Array

# Replicates this near the estimate, relative to their quartiles, equal it but for rounding.
_TIE = 1e-6


class Ordered:
    """Sorted replicates, of which the undefined ones (NaN) are set aside."""

    def __init__(self, replicates: Array) -> None:
        self.values = np.sort(replicates, axis=-1)
        self.count = np.full((len(replicates), 1), replicates.shape[-1])
        if np.isnan(self.values[:, -1]).any():
            self.count = self.count - np.isnan(self.values).sum(axis=-1, keepdims=True)
        self._rows = np.arange(len(replicates))[:, None]

    def quantiles(self, levels: Any) -> Array:
        """Linear interpolation, as in NumPy, that also allows infinite replicates."""
        position = np.fmax(np.fmin(levels, 1.0), 0.0) * np.maximum(self.count - 1, 0)
        below = position.astype(np.int64)
        share = position - below
        low, high = self.values[self._rows, below], self.values[self._rows, below + (share > 0)]
        return np.where((low == high) | np.isinf(low), low, low + share * (high - low))

    def share_below(self, estimate: Array) -> Array:
        """The share of replicates below the estimate, with ties counted half."""
        quartiles = self.values[self._rows, self.count * [1, 3] // 4]
        width = quartiles[:, 1:] - quartiles[:, :1]
        near = _TIE * np.where(width < np.inf, width, 0.0) + 2e-15 * abs(estimate)
        below = np.count_nonzero(self.values < estimate - near, axis=-1, keepdims=True)
        not_above = np.count_nonzero(self.values <= estimate + near, axis=-1, keepdims=True)
        return np.minimum(np.maximum(below + not_above, 1), 2 * self.count - 1) / (2 * self.count)


def finite_moments(replicates: Array) -> tuple[Array, Array, Any]:
    """The mean and standard deviation of the finite replicates, and the number of others."""
    count = replicates.shape[-1]
    with np.errstate(all="ignore"):
        # Taken from one replicate, so that equal replicates have exactly no spread.
        anchor = replicates[..., :1]
        deviations = replicates - anchor
        shift = np.add.reduce(deviations, axis=-1, keepdims=True) / count
        n_finite: Any = np.full(replicates.shape[:-1], count)
        if np.isfinite(shift).all():
            deviations -= shift
        else:
            finite = np.isfinite(replicates)
            n_finite = finite.sum(axis=-1)
            anchor = np.take_along_axis(replicates, finite.argmax(axis=-1)[..., None], axis=-1)
            deviations = np.where(finite, replicates - anchor, 0.0)
            shift = deviations.sum(axis=-1, keepdims=True) / n_finite[..., None]
            deviations = np.where(finite, deviations - shift, 0.0)
        squares = np.add.reduce(np.square(deviations, out=deviations), axis=-1)
        error = np.sqrt(squares / np.maximum(n_finite - 1, 0))
    n_undefined = count - n_finite
    return (anchor + shift)[..., 0], error, n_undefined if n_undefined.ndim else int(n_undefined)
