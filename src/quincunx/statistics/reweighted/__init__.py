"""Statistics of rows that are sorted or tabulated once, so that a resample only reweights them."""
