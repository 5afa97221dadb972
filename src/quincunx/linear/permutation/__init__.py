"""The permutation test of a linear model's term: of rows, within strata, or by cluster."""
