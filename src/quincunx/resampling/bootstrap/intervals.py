"""One method's intervals, at any level, from one set of replicates."""

import copy
import operator
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.special import link
from quincunx.kernels.intervals import columns as c
from quincunx.kernels.intervals.distances import distance_ends
from quincunx.kernels.intervals.ends import interval_ends
from quincunx.kernels.intervals.proportions import score_ends
from quincunx.resampling.bootstrap.correction import NUMBERS, Correction
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.replicates import as_rows
from quincunx.runner import Runner, spread

OUTWARD = np.array([-1.0, 1.0])
USED = {"two-sided": slice(2), "greater": slice(1), "less": slice(1, 2)}  # which ends
_SIDES = {"two-sided": 0b11, "greater": 0b01, "less": 0b10}
_BITS = {
    "corrected": c.CORRECTED,
    "BCa": 0,
    "percentile": 0,
    "basic": c.REFLECTED,
    "normal": c.NORMAL,
    "studentized": c.REFLECTED | c.STUDENTIZED,
}
_SORTED_AT_ONCE = 2**20

_numbers_of = operator.attrgetter(*NUMBERS)
_UNCORRECTED = Correction(np.inf)
_DEFAULTS = _numbers_of(_UNCORRECTED)
_BLANK = np.zeros((1, c.WIDTH))
_BLANK[0, : len(NUMBERS)], _BLANK[0, c.COUNT] = _DEFAULTS, -1.0


def tail_of(level: float, alternative: str) -> float:
    """The chance beyond each end that the alternative uses."""
    return (1 - level) / 2 if alternative == "two-sided" else 1 - level


class Intervals:
    """``rows`` has each quantity's replicates or pivots, and ``table`` its `columns`.

    ``columns`` is a view of the table, with each column shaped as the estimate.
    """

    is_sorted = False

    def __init__(self, distribution: BootstrapDistribution, method: str, runner: Runner) -> None:
        link()
        known, self.rows = distribution.refinements, as_rows(distribution.replicates)
        self.table = _BLANK.repeat(len(self.rows), 0)
        self.columns = columns = self.table.T.reshape(c.WIDTH, *distribution.estimate.shape)
        self.method, self.correction = _BITS[method], _UNCORRECTED
        if method in ("corrected", "BCa") and known.acceleration is not None:
            columns[c.ACCELERATION] = known.get("acceleration", runner)
            self.method |= c.ACCELERATED
        if method == "corrected":
            self.correction = known.get("correction", runner)
            numbers = _numbers_of(self.correction)
            for column in compress(range(len(NUMBERS)), map(operator.is_not, numbers, _DEFAULTS)):
                columns[column] = numbers[column]
            if self.correction.distance_power:
                self.method = c.CORRECTED | c.DISTANCE
        columns[c.ESTIMATE], columns[c.BIAS] = distribution.estimate, distribution.bias
        columns[c.DEVIATION] = columns[c.UNIT] = distribution.deviation
        columns[c.N_UNDEFINED] = distribution.n_undefined
        if method == "studentized":
            pivots, own_error = known.get("pivots", runner)
            columns[c.UNIT] = distribution.deviation if own_error is None else own_error
            self.rows = np.where(self.table[:, c.UNIT, None] == 0, 0.0, as_rows(pivots))

    def pair(self, column: int) -> Array:
        """A view of the table's columns for the low end and the high."""
        return self.table[:, column : column + 2]

    def at(self, tail: Any, alternative: str = "two-sided") -> Array:
        """The ends that leave this chance beyond them: one number, or one for each end.

        They are a view of the table, which the next call fills again.
        """
        table, rows = self.table, self.rows
        table[:, c.TAIL : c.TAIL + 2] = tail
        arguments = rows, table, self.method, _SIDES[alternative], self.is_sorted
        cost = 1000 + (0 if self.is_sorted else 1.5 * rows.shape[1])
        spread(interval_ends, len(rows), *arguments, cost=cost)
        return self.mended()

    def mended(self) -> Array:
        """The ends, after those of distances and proportions have been put right."""
        table, known = self.table, self.correction
        if self.method & c.DISTANCE:
            spread(distance_ends, len(table), table, cost=2e4)
        elif (
            known.trials is not _UNCORRECTED.trials
            or known.least_trials is not _UNCORRECTED.least_trials
        ):
            spread(score_ends, len(table), table, cost=200)
        return table[:, c.END : c.END + 2]

    @property
    def is_by_formula(self) -> Array:
        """Which quantities have ends that are not quantiles of the replicates, in a column."""
        is_wilson = (self.table[:, c.TRIALS] > 0) & (self.table[:, c.LESS_TRIALS] == 0)
        return is_wilson[:, None] | bool(self.method & (c.NORMAL | c.DISTANCE))

    def sorted_parts(self) -> Iterator[tuple[slice, "Intervals"]]:
        """Some quantities at a time, with sorted rows, for reading at many levels."""
        step = max(1, _SORTED_AT_ONCE // self.rows.shape[1])
        for start in range(0, len(self.rows), step):
            part, rows = copy.copy(self), slice(start, start + step)
            part.rows, part.table, part.is_sorted = np.sort(self.rows[rows]), self.table[rows], True
            yield rows, part
