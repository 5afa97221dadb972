"""From counts of extreme replicates to p-values, for permutation and Monte Carlo tests alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.kernels.permutation.pvalues import find_pvalues
from quincunx.results.outcomes import Outcomes
from quincunx.results.tails import DECIDING, FAMILY, GREATER, LESS, UNDEFINED, Tails

_WRONG_SIDE = 1e-6  # the chance that stopping early lands on the other side than an endless run
_WORTH_SORTING = 100


def holm(pvalues: Array) -> Array:
    """Holm's (1979) adjustment, which holds the family-wise error under any dependence."""
    adjusted = np.array(pvalues, np.float64)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))]
    adjusted[order] = np.maximum.accumulate(adjusted[order] * np.arange(order.size, 0, -1))
    return np.minimum(adjusted, 1.0)


def _beta_quantile(a: Array, b: Array, level: Array) -> Array:
    """For whole ``a`` and ``b``, which among many tests repeat."""
    from scipy.special import betaincinv

    if a.size < _WORTH_SORTING:
        return betaincinv(a, b, level)
    _, first, which = np.unique(a + 1j * (b + level), return_index=True, return_inverse=True)
    found = betaincinv(a.flat[first], b.flat[first], np.broadcast_to(level, a.shape).flat[first])
    return found[which].reshape(a.shape)


@dataclass
class Tally:
    """``counts`` out of ``total`` replicates, which are all the arrangements if ``exact``.

    Those two have a value for each outcome if the outcomes were tested apart, or if each was to
    stop at ``stop_after`` extreme replicates. So has ``cut_short``: whether ``stop_at`` ended it.

    Attributes
    ----------
    pvalue : that of each outcome.
    stopped : the outcomes whose last replicate brought them to ``stop_after`` extreme ones.
    unmoved : those on which every replicate tied with the data, unless they had only a few.
    degenerate : those that are unmoved, or undefined on the data or on some replicate.
    """

    tails: Tails
    counts: Array
    total: Any
    exact: Any
    stop_after: int | None = None
    cut_short: Any = False

    def __post_init__(self) -> None:
        deciding, count = DECIDING[self.tails.tail], self.counts.shape[0]
        self.pvalue, flags = np.empty(count), np.empty((3, count), bool)
        find_pvalues(
            np.ascontiguousarray(self.counts),
            for_kernels(self.tails.observed),
            np.array(self.total, np.float64, ndmin=1),
            np.array(self.exact, bool, ndmin=1),
            (deciding[0], deciding[-1], 1.0 * (self.stop_after or math.inf)),
            self.pvalue,
            flags,
        )
        self.stopped, self.unmoved, self.degenerate = flags[0], flags[1], flags[2]

    @classmethod
    def joined(cls, parts: Sequence[tuple[Array, "Tally"]], about: Outcomes) -> "Tally":
        def join(pick: Callable[[Tally], Any], fill: Any = np.nan) -> Array:
            found = ((at, np.broadcast_to(pick(t), len(t.counts))) for at, t in parts)
            return about.join(((at, v.reshape(-1, at.size)) for at, v in found), fill).ravel()

        observed, centre = join(lambda t: t.tails.observed), join(lambda t: t.tails.centre)
        tails = Tails(parts[0][1].tails.tail, observed, centre, np.zeros(centre.size), None)
        tables = ((at, t.counts.T.reshape(FAMILY + 1, -1, at.size)) for at, t in parts)
        counts = about.join(tables, 0.0).reshape(FAMILY + 1, -1).T
        total, exact = join(lambda t: t.total, 1.0), join(lambda t: t.exact, False)
        stop_after = max(t.stop_after or 0 for _, t in parts) or None  # exact parts have none
        return cls(tails, counts, total, exact, stop_after, join(lambda t: t.cut_short, False))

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
        return self.counts[:, DECIDING[self.tails.tail][0]]

    @property
    def at_floor(self) -> Array:
        """The outcomes whose p-value is the least that their number of replicates can give."""
        return (self._extreme == 0) & np.logical_not(self.exact) & ~np.isnan(self.tails.observed)

    def _finish(self, share: Array) -> Array:
        return np.where(np.isnan(self.tails.observed), np.nan, np.minimum(self._sides * share, 1.0))

    @property
    def adjusted_pvalue(self) -> Array:
        """Step-down max-T (Westfall and Young 1993), never below the outcome's own p-value.

        Without the outcomes' joint law, it is Holm's adjustment.
        """
        if self.tails.scale is None:
            return holm(self.pvalue)
        adjusted, extra = self.pvalue.copy(), 0 if self.exact else 1
        if adjusted.size > 1:
            order = self.tails.ranking[::-1]
            family = (self.counts[order, FAMILY] + extra) / (self.total + extra)
            adjusted[order] = np.maximum(np.maximum.accumulate(family), adjusted[order])
        return adjusted

    def tail_shares(self, outcome: int) -> tuple[float, float]:
        """The shares of one outcome's null, at its low and its high end, that were counted."""
        less, greater, outside = self.counts[outcome, :UNDEFINED] / max(self._defined[outcome], 1)
        if self.tails.tail == "absolute":
            is_low = self.tails.observed[outcome] < self.tails.centre[outcome]
            return (less, outside - less) if is_low else (outside - greater, greater)
        is_low = less < greater if self.tails.tail == "doubled" else self.tails.tail == "less"
        return (less, 0.0) if is_low else (0.0, greater)

    def interval(self) -> tuple[Array, Array]:
        """95% Clopper-Pearson limits for the endless run's p-value.

        Where ``stop_at`` ended the run, they are widened to hold Robbins's confidence sequence.
        Where ``stop_after`` did, they are the negative binomial's.
        """
        if self.exact is not False and np.all(self.exact):
            return self.pvalue.copy(), self.pvalue.copy()
        tail = np.where(self.cut_short, 0.05 / (self.total + 1), 0.025)
        hits = self._extreme
        misses = self._defined - hits
        free = hits - self.stopped  # a last hit that stopped the run was bound to be one
        counts = np.array([hits, misses], np.float64)
        ends = _beta_quantile(np.maximum(counts, 1.0), np.array([misses, free]) + 1.0, tail)
        ends[counts <= 0] = 0.0
        ends[1] = 1 - ends[1]
        ends = np.where(self.exact, self.pvalue, self._finish(ends))
        return ends[0], ends[1]

    def settled(self, level: float) -> Array:
        """The outcomes whose p-values are known to lie on one side of the level.

        This is the confidence sequence method of Ding, Gandy and Hahn (2020): a share p is ruled
        out once (n + 1) Binomial(n, p).pmf(hits) is tiny (Robbins 1970), whenever one looks.
        """
        from scipy.special import betaln

        def side(hits: Array, n: Array | float, share: float) -> Array:
            log_pmf = hits * math.log(share) + (n - hits) * math.log1p(-share)
            is_ruled_out = log_pmf - betaln(hits + 1, n - hits + 1) <= math.log(_WRONG_SIDE)
            return is_ruled_out * np.sign(hits - share * n)

        known = side(self._extreme, self._defined, level / self._sides) != 0
        if known.size > 1 and self.tails.scale is not None:
            order = self.tails.ranking[::-1]
            total = np.broadcast_to(self.total, known.size)[order]
            floors = -(order % self.tails.n_sets) * np.max(self.total)  # each set starts afresh
            family = np.maximum.accumulate(self.counts[order, FAMILY] + floors) - floors
            known[order] &= side(family, total, level) != 0
        return known | np.isnan(self.tails.observed)
