"""An interval for the shift: every shift that, once taken out, the test does not reject."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.inputs.samples import Samples
from quincunx.resampling.permutation.planning import scorer_for
from quincunx.resampling.permutation.running import Run
from quincunx.resampling.tails import GREATER, LESS, Tally
from quincunx.statistics.base import Statistic
from quincunx.statistics.windows import Windowed

_LOCATIONS = ("mean", "sum", "t", "rank_sum")
_DOUBLINGS = 20
_DIGITS = 9


def can_invert(statistic: Statistic, samples: Samples, kind: str, shape: tuple[int, ...]) -> bool:
    of_location = statistic.name in _LOCATIONS or isinstance(statistic, Windowed)
    return (
        kind != "pairings"
        and len(samples.arrays) <= 2
        and shape == samples.shape
        and (of_location or statistic.users_own)
    )


@dataclass(frozen=True)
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
        samples, statistic = self.samples.outcome(index), self.statistic
        if hasattr(statistic, "tried_on"):
            statistic = statistic.tried_on(samples.arrays, [np.float64] * len(samples.arrays))
        return replace(self, samples=samples, statistic=statistic)

    def _test(self, shift: float) -> Tally:
        first, *others = self.samples.panels
        first = replace(first, samples=(first.samples[0] - shift, *first.samples[1:]))
        samples = self.samples.with_panels([first, *others])
        return self.run.of(
            *scorer_for(self.statistic, samples, self.kind, self.tail), self.key
        ).tally

    def _ends(self, alpha: float) -> tuple[float, float]:
        arrays = self.samples.arrays
        middle = float(np.median(arrays[0]) - (np.median(arrays[1]) if len(arrays) > 1 else 0))
        width = float(sum(np.mean(abs(a - np.median(a))) for a in arrays)) or abs(middle) or 1.0
        far = 4 * (sum(np.ptp(array) for array in arrays) + width)
        leans = [
            np.diff(self._test(middle + s * far).counts[0, [LESS, GREATER]])[0] for s in (-1, 1)
        ]
        if leans[0] * leans[1] >= 0:
            raise ValueError(
                f"the {self.statistic.name} does not rise or fall with a shift of the first "
                "sample, so its test gives no interval; use a signed statistic, or qx.bootstrap"
            )
        ends = []
        for side, lean in zip((-1, 1), leans):
            if self.tail == ("less" if lean < 0 else "greater"):
                ends.append(side * math.inf)
                continue

            def rejects(distance: float, side: int = side, lean: int = lean) -> bool:
                tally = self._test(middle + side * distance)
                on_this_side = lean * np.diff(tally.counts[0, [LESS, GREATER]])[0] > 0
                is_one_sided = self.tail in ("less", "greater")
                return bool(
                    tally.pvalue[0] <= alpha * (1 + 1e-12) and (on_this_side or is_one_sided)
                )

            end = middle + side * _crossing(rejects, width, far)
            ends.append(
                round(end, _DIGITS - 1 - math.ceil(math.log10(width)))
                if math.isfinite(end)
                else end
            )
        return ends[0], ends[1]


def _crossing(rejects: Callable[[float], bool], width: float, far: float) -> float:
    """The distance at which rejection begins; infinite if the test has too few arrangements."""
    low, high = -far, far
    for _ in range(_DOUBLINGS):
        if rejects(high):
            break
        low, high = high, 2 * high
    else:
        return math.inf
    for _ in range(math.ceil(math.log2((high - low) / width * 10 ** (_DIGITS + 1)))):
        middle = (low + high) / 2
        low, high = (low, middle) if rejects(middle) else (middle, high)
    return (low + high) / 2
