"""The absolute rule in lopsided strata, for a statistic that rises with one sum along a curve.

Cohen's d, and t with groups of equal size, are multiples of r / sqrt(1 - r^2). Here r is the
correlation of the values with their group, which is linear in the first group's sum. So the sum
alone is scored, and only the observed statistic's mirror image is taken along the curve.
"""

import math
from dataclasses import replace

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.permutation.linear import LinearScorer

_NODES = np.array([[-math.sqrt(3)], [0.0], [math.sqrt(3)]])  # Gauss and Hermite's
_WEIGHTS = 1 / 6, 2 / 3, 1 / 6
_NEARLY_ONE = 1 - 1e-15
_ROUNDING = 1e-10  # of a correlation, in its null's standard deviations


def _along_curve(r: Array) -> Array:
    r = np.clip(r, -_NEARLY_ONE, _NEARLY_ONE)
    return np.asarray(r / np.sqrt(1 - r * r))


class CurvedScorer(LinearScorer):
    """The statistic's null mean comes by quadrature from the sum's exact mean and variance.

    That does not depend on which arrangement was observed, so the test keeps its level.
    """

    def _decide_ties(self, error: Array) -> None:
        """The centre goes halfway from the observed sum to that of the mirror image."""
        tails, sets, (values,) = self.tails, self.design.row_sets, self.centred
        first = self.design.sample_sets[0].sizes
        means = sets.sum(values) / sets.sizes
        squares = sets.sum(np.square(values - sets.to_rows(means)))
        zero, unit = (first * means).ravel(), np.sqrt(squares * first * (1 - first / sets.sizes))
        unit, scale = np.where(unit > 0, unit, 1.0).ravel(), np.asarray(tails.scale)
        width = np.divide(1 / unit, scale, out=np.zeros(unit.size), where=scale > 0)
        observed, centre = (tails.observed - zero) / unit, (tails.centre - zero) / unit
        reach = np.minimum(width, (1 - abs(centre)) / 2)  # which keeps the nodes within (-1, 1)
        mean = sum(w * g for w, g in zip(_WEIGHTS, _along_curve(centre + _NODES * reach)))
        mirror = 2 * mean - _along_curve(observed)
        half = (observed - mirror / np.sqrt(1 + mirror * mirror)) / 2
        # A little nearer to the data, so that rounding cannot hide a tie with their mirror image.
        half -= np.clip(half, -_ROUNDING * width, _ROUNDING * width)
        self.tails = replace(tails, centre=tails.observed - half * unit, mean=tails.centre)
        self._tolerate_or_resolve(error, None, self._score)
