"""Statistics, each defined once for the bootstrap, permutation tests and simulation."""

from quincunx.statistics.smooth import from_means
from quincunx.statistics.windows import quantile, trimmed_mean

__all__ = ["from_means", "quantile", "trimmed_mean"]
