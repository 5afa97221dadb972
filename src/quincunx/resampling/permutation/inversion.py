"""An interval for the shift: every shift that, once taken out, the test does not reject."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.resampling.permutation.counted.testing import outcome_of
from quincunx.resampling.permutation.running import Run
from quincunx.results.tails import GREATER, LESS
from quincunx.statistics.base import Statistic

_BEYOND_THE_DATA = 1e6
_DIGITS = 10


def can_invert(statistic: Statistic, samples: Samples, kind: str, shape: tuple[int, ...]) -> bool:
    return (
        kind != "pairings"
        and len(samples.arrays) <= 2
        and shape == samples.shape
        and statistic.rises_with_shift is not False
    )


@dataclass
class Inversion:
    """Runs the test again, on the same arrangements, with the first sample shifted."""

    statistic: Statistic
    samples: Samples
    kind: str
    tail: str
    run: Run
    key: Key

    def __call__(self, level: float) -> Array:
        ends = [
            self._one_outcome(index)._ends(1 - level) for index in np.ndindex(self.samples.shape)
        ]
        return np.array(ends).T

    def _one_outcome(self, index: tuple[int, ...]) -> "Inversion":
        samples = self.samples.outcome(index)
        statistic = self.statistic.tried_on(samples.arrays, [np.float64] * len(samples.arrays))
        return replace(self, samples=samples, statistic=statistic)

    def _shifted(self, shift: float) -> Samples:
        first, *others = self.samples.panels
        first = replace(first, samples=(first.samples[0] - shift, *first.samples[1:]))
        return self.samples.with_panels([first, *others])

    def _direction(self, middle: float, width: float) -> int:
        """1 if the statistic rises with the first sample, and -1 if it falls."""
        if self.statistic.rises_with_shift:
            return 1
        shifts = middle + width * np.array([2, 1, 0, -1, -2])
        steps = np.diff([self.statistic(self._shifted(shift).arrays) for shift in shifts])
        if (steps > 0).any() == (steps < 0).any() or np.isnan(steps).any():
            raise ValueError(
                f"the {self.statistic.name} does not rise or fall with a shift of the first "
                "sample, so its test gives no interval; use a signed statistic, or qx.bootstrap"
            )
        return 1 if (steps > 0).any() else -1

    def _rejects(self, alpha: float, tail: str, shift: float) -> bool:
        """Whether the test rejects this shift, and for lying in that tail."""
        shifted = self._shifted(shift)
        tally = outcome_of(self.statistic, shifted, self.kind, self.tail, self.run, self.key).tally
        is_low = tally.counts[0, LESS] < tally.counts[0, GREATER]
        in_tail = self.tail == tail or is_low == (tail == "less")
        return bool(in_tail and tally.pvalue[0] <= alpha * (1 + 1e-12))

    def _ends(self, alpha: float) -> list[float]:
        arrays = self.samples.arrays
        if self.kind == "samples" and len(arrays) == 2:
            arrays = [arrays[0] - arrays[1]]
        arrays = [array[~np.isnan(array)] for array in arrays]  # a function may skip them
        middle = float(np.median(arrays[0]) - (np.median(arrays[1]) if len(arrays) > 1 else 0))
        deviations = np.concatenate([abs(array - np.median(array)) for array in arrays])
        width = (
            float(np.median(deviations[deviations > 0])) if deviations.any() else abs(middle) or 1.0
        )
        reach = _BEYOND_THE_DATA * (deviations.max() + width)
        direction, ends = self._direction(middle, width), []
        for side in (-1, 1):
            tail, other = ("less", "greater")[:: side * direction]
            if self.tail == other:
                ends.append(side * math.inf)
            else:
                rejects = functools.partial(self._rejects, alpha, tail)
                ends.append(_crossing(rejects, middle, side * width, reach))
        return ends


def _crossing(rejects: Callable[[float], bool], start: float, step: float, reach: float) -> float:
    """The nearest shift at which rejection begins, going the way of ``step``.

    It is infinite if the test has too few arrangements to reject any.
    """
    at_start, near = rejects(start), start
    step = -step if at_start else step
    while rejects(start + step) == at_start:
        if abs(step) > reach:
            return math.copysign(math.inf, step)
        near, step = start + step, 2 * step
    far = start + step
    for _ in range(math.ceil((_DIGITS + 1) * math.log2(10))):
        middle = (near + far) / 2
        near, far = (middle, far) if rejects(middle) == at_start else (near, middle)
    return round((near + far) / 2, _DIGITS - math.ceil(math.log10(abs(step)))) + 0.0
