"""Models whose parameters are given by formulas."""
