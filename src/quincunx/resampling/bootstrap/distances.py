"""The corrected interval of a distance, such as the Kolmogorov-Smirnov statistic or chi-square.

Noise adds to a distance, and again to its replicates, so no quantile of those ever reaches a true
distance of 0. The noise itself is imitated well: it is how far resamples lie from the data. So the
interval holds the true distances which, with that noise, could have given the estimate.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.correction import Correction, reaching_unseen_rows
from quincunx.resampling.bootstrap.intervals import OUTWARD

PILOT = 2048  # resamples that measure the noise
_HALVINGS = 40
_FAR = 40.0  # standard deviations beyond which no tail is a float
_GUMBEL_DEVIATION = np.pi / np.sqrt(6)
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


@dataclass(frozen=True)
class DistanceEnds:
    tail: Any
    estimate: Array
    correction: Correction

    def _of_widest_gap(self, z: Array) -> Array:
        """A gap exceeds the true one by at most the widest noise, which is about Gumbel's.

        It falls short by at most the noise at the one place where the true gap is widest.
        """
        from scipy.special import log_ndtr

        known = self.correction
        gumbel = (-np.log(-log_ndtr(z)) - np.euler_gamma) / _GUMBEL_DEVIATION
        noise = np.maximum(known.noise + known.noise_deviation * gumbel, z * known.error_along)
        return self.estimate + known.inflation * np.where(
            OUTWARD < 0, -noise, z * known.error_along
        )

    def _of_squared_length(self, z: Array) -> Array:
        """Invert the gamma law with the right mean and variance (Patnaik 1949), by bisection.

        Empty cells and groups that do not overlap show no noise, though a weaker association would
        have it. So as the distance falls to 0, the noise rises to that of the null's chi-square.
        """
        from scipy.special import gammainc, gammaincc, ndtr

        known, tail = self.correction, ndtr(-z)
        scale, error = known.inflation**2, known.inflation * known.error_along
        measured = scale * known.noise, (scale * known.noise_deviation) ** 2, error**2
        at_zero = known.null_df, 2 * known.null_df, 1.0
        more = [np.maximum(null - own, 0.0) for null, own in zip(at_zero, measured)]
        length = np.sqrt(self.estimate)
        inner = np.zeros(np.broadcast_shapes(self.estimate.shape, np.shape(z), (2,)))
        outer = inner + length + _FAR * error
        for _ in range(_HALVINGS):
            middle = (inner + outer) / 2
            share = np.where(middle < length, 1 - middle**2 / self.estimate, 0.0)
            noise, spread, along = (own + share * extra for own, extra in zip(measured, more))
            mean = middle**2 + noise
            rate = mean / (4 * middle**2 * along + spread)
            law = mean * rate, self.estimate * rate
            is_short = np.where(OUTWARD < 0, gammaincc(*law) < tail, gammainc(*law) > tail)
            inner, outer = np.where(is_short, middle, inner), np.where(is_short, outer, middle)
        # An estimate below its own noise would otherwise rule out every distance.
        return np.maximum(inner, (OUTWARD > 0) * z * error) ** 2

    def values(self) -> Array:
        from scipy.special import stdtrit

        known = self.correction
        z = -stdtrit(known.df, self.tail)
        ends = self._of_widest_gap(z) if known.distance_power == 1 else self._of_squared_length(z)
        ends = reaching_unseen_rows(ends, self.estimate, self.tail, known)
        return np.clip(ends, known.low, known.high)

    def errors(self) -> Array:
        """From the standard error of each of the noise's three numbers, as of a normal sample."""
        known, ends = self.correction, self.values()
        steps = {
            "noise": known.noise_deviation,
            "noise_deviation": known.noise_deviation,  # its law has a long tail
            "error_along": known.error_along / np.sqrt(2),
        }
        squares = np.zeros(ends.shape)
        for name, step in steps.items():
            moved = replace(known, **{name: getattr(known, name) + step / np.sqrt(PILOT)})
            squares += (replace(self, correction=moved).values() - ends) ** 2
        return np.sqrt(squares)

    def overshoots(self) -> Array:
        return np.zeros((len(self.estimate), 2), bool)
