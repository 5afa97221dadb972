"""The power of permutation tests, by simulation."""

from quincunx.resampling.power.api import power

__all__ = ["power"]
