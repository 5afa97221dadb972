"""Sums over the pairs of a matrix of distances."""
