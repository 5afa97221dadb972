"""Permutation tests of simulated studies, one study to a vector lane."""
