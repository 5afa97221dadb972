"""Permutation tests."""

from quincunx.resampling.permutation.api import permutation_test

__all__ = ["permutation_test"]
