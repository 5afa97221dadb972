"""The warnings of a bootstrap. Each method gives the gravest that applies, or nothing."""

from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution, Found
from quincunx.resampling.bootstrap.methods import VOIDED
from quincunx.runner import Runner


@dataclass(frozen=True)
class Diagnosis:
    distribution: BootstrapDistribution
    found: Found
    method: str
    label: str

    def _which(self, flags: Array) -> str:
        count = int(np.count_nonzero(flags))
        if flags.size == 1:
            return f"the {self.label}"
        return f"{'each of ' * (count > 1)}{count:,} of the {flags.size:,} values"

    def of_replicates(self, undefined: str) -> str:
        distribution, count = self.distribution, self.distribution.replicates.shape[-1]
        if np.count_nonzero(np.isnan(distribution.estimate)):
            return f"the {self.label} is undefined on the data; are they constant?"
        if np.count_nonzero(distribution.n_undefined):
            worst = np.max(distribution.n_undefined)
            return (
                f"{undefined} on {worst:,} of {count:,} resamples (see n_undefined); the standard "
                "error leaves them out, and the interval leaves out those that are NaN"
            )
        still = distribution.deviation.ravel() == 0
        if not np.count_nonzero(still):
            return ""
        if self.method == "corrected":
            known = distribution.refinements.get("correction", Runner())
            still &= np.ravel(~known.has_width & ~np.isnan(known.df + known.standard_error))
        if count > 1 and still.any():
            return (
                f"{self._which(still)} is the same in every resample, so its interval is a single "
                "point: the data are constant, or too tied for this statistic"
            )
        return ""

    def of_interval(self) -> str:
        found, count = self.found, self.distribution.replicates.shape[-1]
        if np.count_nonzero(found.astray):
            end = "there is no interval" if self.method in VOIDED else "the interval is misplaced"
            return (
                f"{self._which(found.astray)} lies beyond nearly all of its replicates, so "
                f"resampling does not imitate how it varies and {end}. That happens when it counts "
                "distinct values, as richness and entropy do, or needs the rows of its samples "
                "kept together, which takes paired=True"
            )
        if self.method == "corrected" and np.count_nonzero(np.isnan(found.ends)):
            return str(self.distribution.refinements.get("correction", Runner()).reason)
        if np.count_nonzero(found.extreme):
            return (
                f"an end of the interval for {self._which(found.extreme)} is only the most extreme "
                f"of {count:,} replicates, so it may stop short; raise n_resamples"
            )
        return ""
