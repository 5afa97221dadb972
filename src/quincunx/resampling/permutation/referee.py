"""Deciding the replicates whose scores are too near the observed one for floats to tell."""

import decimal
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.permutation.decimals import as_decimals
from quincunx.resampling.tails import Tails

_PRECISION = decimal.Context(prec=120, traps=[])
_TIE = decimal.Decimal("1e-90")
_MOST_REMEMBERED = 100_000


class Referee:
    """Moves each doubtful score onto its target if they tie, and else to the right side of it.

    The targets are the observed score and, for the absolute rule, its mirror image. A score
    within ``band`` of one is computed again from its resample: in floats, and if it is then still
    within ``doubt``, in Decimals. Outcomes that are not ``decimal`` tie at that second step.

    ``score(samples, outcome)`` works on floats and Decimals alike; ``centre(outcome)`` is exact.
    """

    def __init__(
        self,
        tails: Tails,
        band: Array,
        doubt: Array,
        is_decimal: Array,
        observed: Sequence[Array],
        score: Callable[[Sequence[Array], int], Any],
        centre: Callable[[int], Any],
    ) -> None:
        self.tails, self.band, self.doubt, self.is_decimal = tails, band, doubt, is_decimal
        self.observed, self.score, self.centre = observed, score, centre
        self.targets = [tails.observed, tails.mirror][: 1 + (tails.tail == "absolute")]
        self._verdicts: dict[Any, float] = {}
        self._exact_observed: dict[int, Any] = {}

    def settle(
        self,
        scores: Array,
        resample: Callable[[int], list[Array]],
        sums: Array | None = None,
        observed_sums: Array | None = None,
    ) -> None:
        """``sums``, if given, are exact (features, outcomes, replicates) that fix the scores."""
        for which, target in enumerate(self.targets):
            with np.errstate(invalid="ignore"):
                near = abs(scores - target[:, None]) <= self.band[:, None]
            outcomes, replicates = np.nonzero(near)
            if sums is not None and observed_sums is not None:
                same = (sums[:, outcomes, replicates] == observed_sums[:, outcomes]).all(axis=0)
                scores[outcomes[same], replicates[same]] = self.tails.observed[outcomes[same]]
                outcomes, replicates = outcomes[~same], replicates[~same]
            for outcome, replicate in sorted(
                zip(outcomes.tolist(), replicates.tolist()), key=lambda pair: pair[1]
            ):
                key = (
                    None
                    if sums is None
                    else (which, outcome, sums[:, outcome, replicate].tobytes())
                )
                if key not in self._verdicts:
                    samples = [sample[outcome % len(sample)] for sample in resample(replicate)]
                    key = key or (which, outcome, *(sample.tobytes() for sample in samples))
                    self._remember(key, samples, outcome, which)
                scores[outcome, replicate] = self._verdicts[key]

    def _remember(self, key: Any, samples: list[Array], outcome: int, which: int) -> None:
        if key in self._verdicts:
            return
        if len(self._verdicts) * (1 + samples[0].size // 100) > _MOST_REMEMBERED:
            self._verdicts = {}
        self._verdicts[key] = self._judge(samples, outcome, which)

    def _judge(self, samples: list[Array], outcome: int, which: int) -> float:
        target, again = self.targets[which][outcome], float(self.score(samples, outcome))
        if not abs(again - target) <= self.doubt[outcome]:
            return again
        if not self.is_decimal[outcome]:
            return float(target)
        with decimal.localcontext(_PRECISION):
            if outcome not in self._exact_observed:
                observed = as_decimals([sample[outcome % len(sample)] for sample in self.observed])
                self._exact_observed[outcome] = self.score(observed, outcome)
            exact = self._exact_observed[outcome]
            exact = 2 * self.centre(outcome) - exact if which else exact
            gap = self.score(as_decimals(samples), outcome) - exact
            if not abs(gap) > _TIE * (abs(exact) + decimal.Decimal(self.band[outcome])):
                return float(target)
        return float(np.nextafter(target, np.inf if gap > 0 else -np.inf))
