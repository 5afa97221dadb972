"""The bootstrap."""

from quincunx.resampling.bootstrap.api import bootstrap
from quincunx.resampling.bootstrap.schemes import Bayesian, Blocks, Stationary

__all__ = ["Bayesian", "Blocks", "Stationary", "bootstrap"]
