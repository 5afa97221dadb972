"""Deciding the replicates whose scores are too near the observed one for floats to tell."""

import decimal
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.permutation.decimals import as_decimals
from quincunx.resampling.tails import Tails

_PRECISION = decimal.Context(prec=120, traps=[])
_TIE = decimal.Decimal("1e-90")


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
            for index in np.argsort(replicates):  # in order, since masks are drawn a tile at a time
                outcome, replicate = int(outcomes[index]), int(replicates[index])
                known = None if sums is None else sums[:, outcome, replicate]
                scores[outcome, replicate] = self._verdict(
                    which, outcome, replicate, resample, known
                )

    def _verdict(
        self,
        which: int,
        outcome: int,
        replicate: int,
        resample: Callable[[int], list[Array]],
        sums: Array | None,
    ) -> float:
        """Resamples with the same exact sums, or else the same values, are judged once."""

        @functools.cache
        def samples() -> list[Array]:
            return [sample[outcome % len(sample)] for sample in resample(replicate)]

        parts = samples() if sums is None else [sums]
        key = (which, outcome, *(hashlib.blake2b(part.tobytes()).digest() for part in parts))
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(samples(), outcome, which)
        return self._verdicts[key]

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
