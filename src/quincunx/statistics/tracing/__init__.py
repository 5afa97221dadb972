"""Plain functions as formulas of sums and quantiles, found by calling them on symbols."""
