"""The rows of each unit that a bootstrap draws."""

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.units import Units


def bounds_of(units: Units) -> Array:
    """Where each unit's rows start, once the rows are in the order of their units."""
    bounds = units.placements[0].bounds
    return np.arange(units.count + 1) if bounds is None else bounds


def condensed(variables: Array, units: Units) -> tuple[Array, Array]:
    """As (rows, variables) and bounds, fewer rows that have each unit's sums of products.

    A large cluster gives way to the triangle of its QR, so a replicate's cost ignores its size.
    """
    rows, bounds = np.array(units.placements[0].in_order(variables).T, order="C"), bounds_of(units)
    sizes, width = np.diff(bounds), len(variables)
    kept = np.ones(len(rows), bool)
    for unit in np.flatnonzero(sizes > 2 * width):
        low, high = bounds[unit : unit + 2]
        rows[low : low + width] = np.linalg.qr(rows[low:high], mode="r")
        kept[low + width : high], sizes[unit] = False, width
    return rows[kept], np.concatenate([[0], np.cumsum(sizes)])
