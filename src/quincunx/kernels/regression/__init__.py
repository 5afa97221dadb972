"""Likelihoods whose parameters are linear in their coefficients, through links."""
