"""Which null replicates count as extreme, and counting them."""

import functools
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import for_kernels
from quincunx.data.options import ALTERNATIVES, Alternative, as_choice
from quincunx.kernels.permutation.stopping import WORD, mark_tails
from quincunx.kernels.permutation.tallies import (
    Known,
    count_step_down,
    count_tails,
    weigh_tails,
)
from quincunx.runner import spread
from quincunx.runner.threads import thread_count

TwoSided: TypeAlias = Literal["doubled", "absolute"]

LESS, GREATER, OUTSIDE, UNDEFINED, FAMILY = range(5)  # the columns of a table of counts
_PIECE = 2**14
_RULES = get_args(TwoSided)
# The p-value comes from the least of these counts.
DECIDING = {"less": [LESS], "greater": [GREATER], "absolute": [OUTSIDE], "doubled": [LESS, GREATER]}


@dataclass
class Tails:
    """What counts as extreme. Every array has one value for each outcome.

    Attributes
    ----------
    observed : the data's score, which is the statistic or rises with it.
    centre : the score's null value.
    tolerance : scores this near the observed one, or its mirror image, tie with it.
    scale : makes the scores of different outcomes comparable; None if they were not drawn
        together.
    n_sets : the data sets, whose outcomes are compared only within each. They take turns in the
        arrays.
    mean : the score's null value for max-T, where the ``centre`` depends on the observed score.
    """

    tail: str
    observed: Array
    centre: Array
    tolerance: Array
    scale: Array | None
    n_sets: int = 1
    mean: Array | None = None

    @property
    def mirror(self) -> Array:
        return 2 * self.centre - self.observed

    @property
    def _known(self) -> Known:
        return for_kernels(self.observed), for_kernels(self.centre), for_kernels(self.tolerance)

    @functools.cached_property
    def _step_down(self) -> tuple[Array, Array]:
        """Each set's defined outcomes from weakest to strongest, and the rules for the kernel."""
        scale, mean = np.asarray(self.scale), self.centre if self.mean is None else self.mean
        above = -scale if self.tail == "less" else scale
        below = scale if self.tail == "greater" else -scale
        with np.errstate(invalid="ignore"):
            distance = self.observed - mean
            strength = distance * np.where(distance > 0, above, below)
            # Different outcomes can tie with each other only as nearly as their scales are known.
            slack = self.tolerance * scale + 1e-10 * np.nan_to_num(abs(strength), posinf=0)
        order = np.argsort(strength)[: np.count_nonzero(~np.isnan(strength))]
        if self.n_sets > 1:
            order = order[np.argsort(order % self.n_sets, kind="stable")]
        return order, np.array([mean, above, below, strength - slack]).T.copy()

    @property
    def ranking(self) -> Array:
        """The defined outcomes, in the order in which max-T visits them: the weakest first."""
        return self._step_down[0]

    def count(self, scores: Array) -> Array:
        """The table of counts for (outcomes, replicates) scores."""
        scores = for_kernels(scores)
        outcomes, n = scores.shape
        parts = np.zeros((pieces := -(-n // _PIECE), outcomes, FAMILY + 1), np.int64)
        cost = 5 + 0.3 * n / pieces
        spread(count_tails, pieces * outcomes, scores, self._known, parts, cost=cost)
        counts = parts[0] if pieces == 1 else parts.sum(axis=0)
        if outcomes > 1 and self.scale is not None:
            parts = np.zeros((max(thread_count(), n // 1024), outcomes), np.int64)
            (order, rules), items = self._step_down, len(parts) * self.n_sets
            edges = np.searchsorted(order % self.n_sets, np.arange(self.n_sets + 1))
            arguments = scores, order, edges, rules, parts
            spread(count_step_down, items, *arguments, cost=0.3 * scores.size / items)
            counts[:, FAMILY] = parts.sum(axis=0)
        return counts

    def marks(self, scores: Array) -> Array:
        """Which replicates `count` would count: the bits of (outcomes, words, columns)."""
        scores = for_kernels(scores)
        marks = np.empty((len(scores), -(-scores.shape[1] // WORD), FAMILY), np.uint64)
        spread(mark_tails, marks.size // FAMILY, scores, self._known, marks, cost=0.3 * WORD)
        return marks

    def counts_to_stop(self, stop_after: int) -> Array:
        """The least counts with which a sequential test stops."""
        needed = np.zeros(UNDEFINED, np.int64)
        needed[DECIDING[self.tail]] = stop_after
        return needed

    def of_rows(self, rows: Array) -> "Tails":
        """Those of some outcomes, each on its own."""
        arrays = np.broadcast_arrays(self.observed, self.centre, self.tolerance)
        observed, centre, tolerance = (array[rows] for array in arrays)
        return Tails(self.tail, observed, centre, tolerance, None)

    def weigh(self, scores: Array, probabilities: Array) -> Array:
        """The table, out of a total of 1, for scores of known (data sets, values) probabilities."""
        counts = np.zeros((len(scores), FAMILY + 1))
        arguments = for_kernels(scores), for_kernels(probabilities), self._known, counts
        spread(weigh_tails, len(scores), *arguments, cost=2.0 * scores.shape[1])
        if len(scores) > 1 and self.scale is not None:
            (order, rules), strongest = self._step_down, -np.inf
            for outcome, (centre, above, below, needed) in zip(order, rules[order]):
                distance = scores[outcome] - centre
                strongest = np.fmax(strongest, distance * np.where(distance > 0, above, below))
                counts[outcome, FAMILY] = np.average(strongest >= needed, weights=probabilities[0])
        return counts


def as_tail(alternative: str | None, two_sided: str, default: Alternative) -> str:
    """One of "less", "greater", "doubled" and "absolute"."""
    rule = as_choice(two_sided, "two_sided", _RULES)
    alternative = as_choice(alternative or default, "alternative", ALTERNATIVES)
    return rule if alternative == "two-sided" else alternative
