"""From null replicates to p-values, for permutation and Monte Carlo tests alike."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.inputs.options import ALTERNATIVES, as_choice
from quincunx.kernels.tallies import count_step_down, count_tails
from quincunx.runner import spread
from quincunx.runner.threads import thread_count
from quincunx.statistics import named
from quincunx.statistics.base import Statistic

EPSILON = float(np.finfo(np.float64).eps)
PILOT = 32
LESS, GREATER, OUTSIDE, UNDEFINED, FAMILY = range(5)  # the columns of a table of counts

_WRONG_SIDE = 1e-6  # the chance that stopping early lands on the other side than an endless run
_PIECE = 2**14


def as_tail(alternative: str | None, two_sided: str, statistic: Statistic) -> str:
    """One of "less", "greater", "doubled" and "absolute"."""
    rule = as_choice(two_sided, "two_sided", ("doubled", "absolute"))
    default = "greater" if statistic == named.F else "two-sided"
    alternative = as_choice(alternative or default, "alternative", ALTERNATIVES)
    return rule if alternative == "two-sided" else alternative


def tolerance_for_function(observed: Array, pilot: Array, n: int, offset: float) -> Array:
    """How near a value of the user's function must be to the observed one to tie with it.

    Rounding the data moves a statistic by about epsilon * offset * sqrt(n) of its own spread,
    where ``offset`` is the size of the data over their spread. ``pilot`` holds a few replicates.
    """
    with np.errstate(invalid="ignore"):
        distances = abs(pilot - observed[:, None])
    distances[~np.isfinite(distances)] = 0.0
    distances.sort(axis=-1)
    still = np.count_nonzero(distances == 0, axis=-1, keepdims=True)
    quartiles = still + (pilot.shape[-1] - still) * np.array([1, 3]) // 4
    near, far = np.take_along_axis(distances, np.minimum(quartiles, pilot.shape[-1] - 1), -1).T
    of_data = min(8 * EPSILON * offset * math.sqrt(n), 0.01) * far
    return of_data + 1e-9 * near + 100 * EPSILON * np.where(np.isfinite(observed), abs(observed), 0)


@dataclass(frozen=True)
class Tails:
    """What counts as extreme. Every array has one value for each outcome.

    Attributes
    ----------
    observed : the data's score, which is the statistic or rises with it.
    centre : the score's null value.
    tolerance : scores this near the observed one, or its mirror image, tie with it.
    scale : makes the scores of different outcomes comparable; None if they were not drawn
        together.
    """

    tail: str
    observed: Array
    centre: Array
    tolerance: Array
    scale: Array | None

    @property
    def mirror(self) -> Array:
        return 2 * self.centre - self.observed

    @functools.cached_property
    def cuts(self) -> Array:
        low, high = np.minimum(self.observed, self.mirror), np.maximum(self.observed, self.mirror)
        slack = self.tolerance
        return np.array(
            [self.observed + slack, self.observed - slack, low + slack, high - slack]
        ).T.copy()

    @functools.cached_property
    def _step_down(self) -> tuple[Array, Array]:
        """The defined outcomes from weakest to strongest, and the rules for the kernel."""
        scale = np.asarray(self.scale)
        above = -scale if self.tail == "less" else scale
        below = scale if self.tail == "greater" else -scale
        with np.errstate(invalid="ignore"):
            distance = self.observed - self.centre
            strength = distance * np.where(distance > 0, above, below)
            # Different outcomes can tie with each other only as nearly as their scales are known.
            slack = self.tolerance * scale + 1e-10 * np.nan_to_num(abs(strength), posinf=0)
        order = np.argsort(strength)[: np.count_nonzero(~np.isnan(strength))]
        return order, np.array([self.centre, above, below, strength - slack]).T.copy()

    def count(self, scores: Array) -> Array:
        """The table of counts for (outcomes, replicates) scores."""
        scores = np.require(scores, np.float64, ["C", "W"])
        outcomes, n = scores.shape
        parts = np.empty((-(-n // _PIECE), outcomes, 4), np.int64)
        cost = 5 + 0.3 * min(n, _PIECE)
        spread(count_tails, len(parts) * outcomes, scores, self.cuts, parts, cost=cost)
        counts = np.zeros((outcomes, 5), np.int64)
        counts[:, :FAMILY] = parts.sum(axis=0)
        if outcomes > 1 and self.scale is not None:
            parts = np.zeros((max(thread_count(), n // 1024), outcomes), np.int64)
            cost = 0.3 * scores.size / len(parts)
            spread(count_step_down, len(parts), scores, *self._step_down, parts, cost=cost)
            counts[:, FAMILY] = parts.sum(axis=0)
        return counts

    def weigh(self, scores: Array, probabilities: Array) -> Array:
        """The table, out of a total of 1, for one outcome whose exact law is known."""
        at_most, at_least, low, high = self.cuts[0]
        events = scores <= at_most, scores >= at_least, (scores <= low) | (scores >= high)
        # A tail holds the observed arrangement, even if its chance is too small for a float.
        tails = [max(probabilities[event].sum(), 5e-324) for event in events]
        return np.array([[*np.divide(tails, probabilities.sum()), 0, 0]])


@dataclass(frozen=True)
class Tally:
    """``counts`` out of ``total`` replicates, which are all the arrangements if ``exact``."""

    tails: Tails
    counts: Array
    total: float
    exact: bool

    @property
    def _sides(self) -> int:
        return 2 if self.tails.tail == "doubled" else 1

    @property
    def _defined(self) -> Array:
        return self.total - self.counts[:, UNDEFINED]

    @property
    def _extreme(self) -> Array:
        if self.tails.tail == "doubled":
            return np.minimum(self.counts[:, LESS], self.counts[:, GREATER])
        return self.counts[
            :, {"less": LESS, "greater": GREATER, "absolute": OUTSIDE}[self.tails.tail]
        ]

    def _finish(self, share: Array) -> Array:
        return np.where(np.isnan(self.tails.observed), np.nan, np.minimum(self._sides * share, 1.0))

    @property
    def pvalue(self) -> Array:
        extra = 0 if self.exact else 1  # the data are one more draw from the null
        with np.errstate(invalid="ignore"):
            return self._finish((self._extreme + extra) / (self._defined + extra))

    @property
    def adjusted_pvalue(self) -> Array:
        """Step-down max-T (Westfall and Young 1993), never below the outcome's own p-value.

        Without the outcomes' joint law, it is Holm's adjustment.
        """
        adjusted, extra = self.pvalue, 0 if self.exact else 1
        if self.tails.scale is None:
            order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
            holm = np.maximum.accumulate(adjusted[order] * np.arange(order.size, 0, -1))
            adjusted[order] = np.minimum(holm, 1.0)
        elif adjusted.size > 1:
            order = self.tails._step_down[0][::-1]
            family = (self.counts[order, FAMILY] + extra) / (self.total + extra)
            adjusted[order] = np.maximum(np.maximum.accumulate(family), adjusted[order])
        return adjusted

    @property
    def unmoved(self) -> Array:
        """The outcomes on which every replicate tied with the data."""
        return np.minimum(self.counts[:, LESS], self.counts[:, GREATER]) >= self._defined

    def tail_shares(self, outcome: int) -> tuple[float, float]:
        """The shares of one outcome's null, at its low and its high end, that were counted."""
        less, greater, outside = self.counts[outcome, :UNDEFINED] / max(self._defined[outcome], 1)
        if self.tails.tail == "absolute":
            is_low = self.tails.observed[outcome] < self.tails.centre[outcome]
            return (less, outside - less) if is_low else (outside - greater, greater)
        is_low = less < greater if self.tails.tail == "doubled" else self.tails.tail == "less"
        return (less, 0.0) if is_low else (0.0, greater)

    def interval(self, sequential: bool) -> tuple[Array, Array]:
        """95% Clopper-Pearson limits for the endless run's p-value.

        After sequential stopping they are widened to hold Robbins's confidence sequence.
        """
        from scipy.special import betaincinv

        if self.exact:
            return self.pvalue, self.pvalue
        tail = 0.05 / (self.total + 1) if sequential else 0.025
        hits, misses = self._extreme, self._defined - self._extreme
        low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)
        high = np.where(misses > 0, 1 - betaincinv(np.maximum(misses, 1), hits + 1, tail), 1.0)
        return self._finish(low), self._finish(high)

    def settles(self, level: float) -> bool:
        """Whether every p-value is known to lie on one side of the level.

        This is the confidence sequence method of Ding, Gandy and Hahn (2020): a share p is ruled
        out once (n + 1) Binomial(n, p).pmf(hits) is tiny (Robbins 1970), whenever one looks.
        """
        from scipy.special import betaln

        def side(hits: Array, n: Array | float, share: float) -> Array:
            log_pmf = hits * math.log(share) + (n - hits) * math.log1p(-share)
            is_ruled_out = log_pmf - betaln(hits + 1, n - hits + 1) <= math.log(_WRONG_SIDE)
            return is_ruled_out * np.sign(hits - share * n)

        known = side(self._extreme, self._defined, level / self._sides) != 0
        if known.size > 1:
            order = self.tails._step_down[0][::-1]
            family = np.maximum.accumulate(self.counts[order, FAMILY])
            known[order] &= side(family, self.total, level) != 0
        return bool((known | np.isnan(self.tails.observed)).all())
