"""Deciding the replicates whose scores are too near the observed one for floats to tell."""

import decimal
import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.kernels.permutation.rounding import find_near
from quincunx.resampling.permutation.decimals import as_decimals
from quincunx.resampling.permutation.design import Design
from quincunx.results.tails import Tails
from quincunx.runner import spread

Resample: TypeAlias = Callable[[int, int], list[Array]]  # the samples of a replicate and an outcome
# Sums that are exact, and equal only in resamples whose scores are equal: the (features, pairs) of
# some outcomes and replicates, and the data's (features, outcomes).
ExactSums: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

_PRECISION = decimal.Context(prec=120, traps=[])
_NONE = np.empty(0, np.int64)
_TIE = decimal.Decimal("1e-90")


class TieResolver:
    """Moves each nearly tied score onto its target if they tie, and else to the right side of it.

    The target is the observed score or, for the absolute rule, whichever of that and its mirror
    image is on the same side. A score within ``band`` of it is computed again from its resample:
    in floats, and if it is then still within ``rounding_error``, in Decimals. Outcomes that are not
    decimal tie at that second step. In a batch, each outcome of each data set counts as one.

    ``score(samples, outcome)`` works on floats and Decimals alike; ``centre(outcome)`` is exact,
    and is needed only where the float in ``tails`` is not.
    """

    def __init__(
        self,
        tails: Tails,
        band: Array,
        rounding_error: Array,
        is_decimal: Array,
        design: Design,
        score: Callable[[Sequence[Array], int], Any],
        centre: Callable[[int], Any] | None,
    ) -> None:
        self.tails, self.band = tails, band
        self.rounding_error, self.is_decimal = rounding_error, is_decimal
        self.design, self.score, self.centre = design, score, centre
        self.folded = tails.tail == "absolute"
        self._decided: dict[tuple[Any, ...], float] = {}
        self._exact_observed: dict[int, Any] = {}
        if self.folded:
            self._separate_targets()
        self._targets = (tails.observed, tails.mirror) if self.folded else (tails.observed,)

    def _exact_centre(self, outcome: int) -> Any:
        if self.centre is not None:
            return self.centre(outcome)
        return decimal.Decimal(self.tails.centre[outcome])

    def _separate_targets(self) -> None:
        """Leave room between a score and its mirror image unless they are truly equal."""
        observed, centre = self.tails.observed, self.tails.centre
        for outcome in np.flatnonzero(
            self.is_decimal & (abs(observed - centre) <= self.rounding_error)
        ).tolist():
            lead = float(self._exact_lead(outcome))
            room = self.rounding_error[outcome] * (abs(lead) > float(self._least_gap(outcome)))
            observed[outcome] = centre[outcome] + (room if lead > 0 else -room)

    def _least_gap(self, outcome: int) -> decimal.Decimal:
        return _TIE * decimal.Decimal(self.band[outcome])

    def _exact(self, samples: Sequence[Array], outcome: int) -> Any:
        with decimal.localcontext(_PRECISION):
            value = self.score(as_decimals(samples), outcome)
            return value - self._exact_centre(outcome) if self.folded else value

    def _exact_lead(self, outcome: int) -> Any:
        if outcome not in self._exact_observed:
            self._exact_observed[outcome] = self._exact(
                self.design.column(outcome)[0].samples(), outcome
            )
        return self._exact_observed[outcome]

    def _distance(self, scores: Any, outcomes: Any) -> Any:
        observed, centre = self.tails.observed[outcomes], self.tails.centre[outcomes]
        with np.errstate(invalid="ignore"):
            if self.folded:
                return abs(abs(scores - centre) - abs(observed - centre))
            return abs(scores - observed)

    def _near(self, scores: Array) -> tuple[Array, Array]:
        """The outcomes and replicates of the scores that lie within the band."""
        count, cost = len(scores), 5 + 0.2 * scores.shape[1]
        targets = for_kernels(self._targets[0]), for_kernels(self._targets[-1])
        counts = np.empty(count, np.int64)
        spread(find_near, count, scores, *targets, self.band, counts, _NONE, cost=cost)
        if not counts.nonzero()[0].size:
            return _NONE, _NONE
        outcomes = np.repeat(np.arange(count), counts)
        replicates, edges = np.empty_like(outcomes), np.append(0, counts.cumsum())
        spread(find_near, count, scores, *targets, self.band, edges, replicates, cost=cost)
        return outcomes, replicates

    def settle(
        self, scores: Array, resample: Resample, exact_sums: ExactSums | None = None
    ) -> None:
        outcomes, replicates = self._near(scores)
        if outcomes.size == 0:
            return
        outcomes, replicates = self._snap_rounded(scores, outcomes, replicates)
        sums = None
        if exact_sums and outcomes.size:
            sums, observed = exact_sums(outcomes, replicates)
            same = (sums == observed[:, outcomes]).all(axis=0)
            scores[outcomes[same], replicates[same]] = self.tails.observed[outcomes[same]]
            outcomes, replicates, sums = outcomes[~same], replicates[~same], sums[:, ~same]
        # In order of replicate, since masks are drawn a tile at a time.
        for replicate, outcome, at in sorted(
            zip(replicates.tolist(), outcomes.tolist(), range(outcomes.size))
        ):
            # Resamples with the same exact sums, or else the same values, are judged once.
            parts = resample(replicate, outcome) if sums is None else [sums[:, at]]
            key = (outcome, *(hashlib.blake2b(part.tobytes()).digest() for part in parts))
            if key not in self._decided:
                samples = parts if sums is None else resample(replicate, outcome)
                self._decided[key] = self._decide(samples, outcome)
            scores[outcome, replicate] = self._decided[key]

    @np.errstate(invalid="ignore")  # an infinite score may meet its like
    def _snap_rounded(
        self, scores: Array, outcomes: Array, replicates: Array
    ) -> tuple[Array, Array]:
        """Where nothing is exact, scores within rounding tie. This gives the others."""
        found: Array = scores[outcomes, replicates]
        observed: Array = self._targets[0][outcomes]
        mirror: Array = self._targets[-1][outcomes]
        targets = np.where(abs(found - mirror) < abs(found - observed), mirror, observed)
        tied = ~self.is_decimal[outcomes] & (abs(found - targets) <= self.rounding_error[outcomes])
        scores[outcomes[tied], replicates[tied]] = targets[tied]
        return outcomes[~tied], replicates[~tied]

    def _decide(self, samples: list[Array], outcome: int) -> float:
        again, tails = float(self.score(samples, outcome)), self.tails
        if not self._distance(again, outcome) <= self.rounding_error[outcome]:
            return again
        target, side, gap = tails.observed[outcome], again - tails.centre[outcome], 0
        if self.is_decimal[outcome]:
            side, observed = self._exact(samples, outcome), self._exact_lead(outcome)
            with decimal.localcontext(_PRECISION):
                gap = abs(side) - abs(observed) if self.folded else side - observed
                gap = (gap > self._least_gap(outcome)) - (gap < -self._least_gap(outcome))
                side = float(side)
        if self.folded:
            low, high = sorted((target, tails.mirror[outcome]))
            target, gap = (low, -gap) if side < 0 else (high, gap)
        return float(np.nextafter(target, gap * np.inf) if gap else target)
