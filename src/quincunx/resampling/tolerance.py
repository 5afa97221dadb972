"""How near two values of a user's function must be to count as a tie."""

from typing import Any

import numpy as np

from quincunx.arrays import EPSILON, Array

PILOT = 32


def tolerance_for_function(
    observed: Array, pilot: Array, n: Any, offset: Any, cancelled: float = 0.0
) -> Array:
    """How near a value of the user's function must be to the observed one to tie with it.

    Rounding the data moves a statistic by about epsilon * offset * sqrt(n) of its own spread,
    where ``offset`` is the size of the data over their spread. ``pilot`` holds a few replicates.
    ``cancelled`` is a further share of their spread that the statistic's own arithmetic may lose.
    """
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
