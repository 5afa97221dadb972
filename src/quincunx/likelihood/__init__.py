"""Likelihood inference: grids, fits, profiles, refits, comparisons and posteriors."""

from quincunx.likelihood.api import Likelihood, fit, joint
from quincunx.likelihood.comparison import compare, likelihood_ratio_test
from quincunx.likelihood.hypotheses import bayes

__all__ = ["Likelihood", "bayes", "compare", "fit", "joint", "likelihood_ratio_test"]
