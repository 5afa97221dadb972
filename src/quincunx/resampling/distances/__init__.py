"""Permutation tests on matrices of distances."""

from quincunx.resampling.distances.correlation import mantel
from quincunx.resampling.distances.variance import permanova

__all__ = ["mantel", "permanova"]
