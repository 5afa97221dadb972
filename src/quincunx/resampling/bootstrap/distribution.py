"""An estimate with its replicates, as plain arrays: the numbers behind a `BootstrapResult`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.resampling.replicates import finite_moments


@dataclass
class BootstrapDistribution:
    """``replicates`` lie along the last axis, and ``deviation`` is their standard deviation."""

    estimate: Array
    replicates: Array
    bias: Array
    deviation: Array
    n_undefined: Any
    refinements: Refinements

    @classmethod
    def of(
        cls, estimate: Array, replicates: Array, refinements: Refinements
    ) -> "BootstrapDistribution":
        estimate = np.array(estimate, np.float64)
        mean, deviation, n_undefined = finite_moments(replicates)
        return cls(estimate, replicates, mean - estimate[()], deviation, n_undefined, refinements)
