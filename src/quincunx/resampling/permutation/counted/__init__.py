"""Permutation tests of rows that come with counts, at the cost of the distinct rows."""
