"""Sampling distributions, Monte Carlo tests and gene flips."""

from quincunx.simulation.genes import gene_flips
from quincunx.simulation.monte_carlo import monte_carlo_test
from quincunx.simulation.simulate import simulate

__all__ = ["gene_flips", "monte_carlo_test", "simulate"]
