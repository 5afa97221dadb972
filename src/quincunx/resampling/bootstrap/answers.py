"""What a bootstrap reports of each quantity, in columns, and the warnings that go with them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.kernels.intervals import columns as c
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.intervals import Intervals, tail_of
from quincunx.runner import Runner

UNDEFINED = "the statistic is undefined or infinite"
_OF_INTERVALS = c.ASTRAY | c.NO_END | c.EXTREME


@dataclass
class Answers:
    """Arrays shaped as the estimate. Each quantity's depend on its own replicates alone.

    Attributes
    ----------
    faults : the sum of those flags of `columns` that call for a warning, or 0.
    reason : why a quantity may have no corrected interval.
    """

    estimate: Array
    standard_error: Array
    bias: Array
    low: Array
    high: Array
    n_undefined: Any
    faults: Array
    method: str
    n_resamples: int
    reason: str

    @classmethod
    def of(
        cls,
        distribution: BootstrapDistribution,
        runner: Runner,
        level: float,
        method: str,
        alternative: str,
        understated: bool = False,
    ) -> "Answers":
        """If ``understated``, the standard error is the correction's, as for strata or clusters."""
        error = distribution.deviation
        if understated:
            error = distribution.refinements.get("correction", runner).error_given(error)
        intervals = Intervals(distribution, method, runner)
        intervals.at(tail_of(level, alternative), alternative)
        columns = intervals.columns
        if alternative == "greater":
            columns[c.END + 1] = np.inf
        elif alternative == "less":
            columns[c.END] = -np.inf
        low, high, faults = columns[c.END], columns[c.END + 1], columns[c.FAULTS]
        if columns.ndim > 1:  # views would keep the whole table
            low, high, faults = low.copy(), high.copy(), faults.copy()
        return cls(
            distribution.estimate,
            error,
            distribution.bias,
            low,
            high,
            distribution.n_undefined,
            faults,
            method,
            distribution.replicates.shape[-1],
            intervals.correction.reason,
        )

    def warning(self, label: str, undefined: str | None = UNDEFINED) -> str:
        """The gravest that applies, or nothing.

        ``undefined`` words the warning about failures. None asks only about the interval.
        """
        faults = self.faults
        if not (faults.any() if faults.ndim else faults):
            return ""
        faults = faults.astype(np.int64)
        found = int(np.bitwise_or.reduce(faults, axis=None))
        found &= _OF_INTERVALS if undefined is None else ~0

        def which(fault: int) -> str:
            if faults.size == 1:
                return f"the {label}"
            many = count(np.asarray(faults & fault > 0))
            return f"{'each of ' * (many > 1)}{many:,} of the {faults.size:,} values"

        if found & c.NO_ESTIMATE:
            return f"the {label} is undefined on the data; are they constant?"
        if found & c.FAILURES:
            worst = np.max(self.n_undefined)
            return (
                f"{undefined} on {worst:,} of {self.n_resamples:,} resamples (see n_undefined); "
                "the standard error leaves them out, and the interval leaves out those that are NaN"
            )
        if found & c.STILL:
            return (
                f"{which(c.STILL)} is the same in every resample, so its interval is a single "
                "point: the data are constant, or too tied for this statistic"
            )
        if found & c.ASTRAY:
            is_void = self.method in ("corrected", "BCa")
            end = "there is no interval" if is_void else "the interval is misplaced"
            return (
                f"{which(c.ASTRAY)} lies beyond nearly all of its replicates, so "
                f"resampling does not imitate how it varies and {end}. That happens when it counts "
                "distinct values, as richness and entropy do, or needs the rows of its samples "
                "kept together, which takes paired=True"
            )
        if found & c.NO_END:
            return self.reason
        if found & c.EXTREME:
            return (
                f"an end of the interval for {which(c.EXTREME)} is only the most extreme "
                f"of {self.n_resamples:,} replicates, so it may stop short; raise n_resamples"
            )
        return ""
