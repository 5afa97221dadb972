"""The noise in a distance, from which `distance_ends` finds its corrected interval."""

from typing import Any

import numpy as np

from quincunx.arrays import Array

PILOT = 2048  # resamples that measure the noise
_AT_ZERO = 1e-6  # a squared length under this share of its noise points nowhere


def noise_of(estimate: Array, replicates: Array, departures: Array, power: int) -> dict[str, Any]:
    """The fields of a `Correction`, from replicates and their distances from the data.

    A squared length is |v + e|² = |v|² + 2 v·e + |e|², which gives e's variance along v.
    """
    defined = np.isfinite(replicates + departures)
    count = np.maximum(defined.sum(axis=-1), 1)

    def moments(values: Array) -> tuple[Array, Array]:
        mean = np.sum(values, axis=-1, where=defined) / count
        return mean, np.sqrt(np.sum((values - mean[..., None]) ** 2, -1, where=defined) / count)

    mean, deviation = moments(departures)
    if power == 1:
        error = moments(replicates)[1]
    else:
        along = moments(replicates - departures)[1] / (2 * np.sqrt(estimate))
        error = np.where(estimate > _AT_ZERO * mean, along, deviation / np.sqrt(2 * mean))
    return {"noise": mean, "noise_deviation": deviation, "error_along": np.nan_to_num(error)}
