"""How near two values of a user's function must be to count as a tie."""

from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array

PILOT = 32
_COARSE = 1e-6  # of the observed value: a wider tolerance ties values that share few digits
_WIDE = np.log(1e5)


def tolerance_for_function(
    observed: Array, pilot: Array, n: Any, offset: Any, cancelled: Any = 0.0
) -> Array:
    """How near a value of the user's function must be to the observed one to tie with it.

    Rounding the data moves a statistic by about epsilon * offset * sqrt(n) of its own spread,
    where ``offset`` is the size of the data over their spread. ``pilot`` holds a few replicates.
    ``cancelled`` is a further share of their spread that the statistic's own arithmetic may lose.

    A statistic such as a likelihood spans many orders of magnitude, and its values near zero have
    all their digits. There the same rule is applied to its logarithm.
    """
    tolerance = _of_spread(observed, pilot, n, offset, cancelled)
    is_coarse = tolerance > _COARSE * abs(observed)
    if not is_coarse.any():
        return tolerance
    values = np.column_stack([observed, pilot])
    logs = np.log(np.where(np.isfinite(values) & (values != 0), abs(values), np.nan))
    has_one_sign = ~((values < 0).any(axis=-1) & (values > 0).any(axis=-1))
    share = _of_spread(logs[:, 0], logs[:, 1:], n, offset, cancelled) + 100 * EPSILON
    relative = np.minimum(tolerance, share * abs(observed))
    return np.where(is_coarse & has_one_sign & _spans_magnitudes(logs), relative, tolerance)


def _spans_magnitudes(logs: Array) -> Array:
    """The widest gap does not count, since it may part rounded zeros from the other values."""
    gaps = np.nan_to_num(np.diff(np.sort(logs)))
    widest, places = gaps.argmax(axis=-1, keepdims=True), np.arange(gaps.shape[-1])
    below, above = (gaps.sum(axis=-1, where=side) for side in (places < widest, places > widest))
    return np.maximum(below, above) > _WIDE


def _of_spread(observed: Array, pilot: Array, n: Any, offset: Any, cancelled: Any) -> Array:
    with np.errstate(invalid="ignore"):
        distances = abs(pilot - observed[:, None])
    distances[~np.isfinite(distances)] = 0.0
    distances.sort(axis=-1)
    still = np.count_nonzero(distances == 0, axis=-1, keepdims=True)
    quartiles = still + (pilot.shape[-1] - still) * np.array([1, 3]) // 4
    near, far = np.take_along_axis(distances, np.minimum(quartiles, pilot.shape[-1] - 1), -1).T
    of_data = np.minimum(8 * EPSILON * offset * np.sqrt(n), 0.01) * far
    size = np.where(np.isfinite(observed), abs(observed), 0)
    return of_data + (1e-9 + cancelled) * near + 100 * EPSILON * size
