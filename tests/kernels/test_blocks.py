"""Blocks cover each series exactly, and sums are those under the counts."""

import numpy as np
import pytest

from quincunx.kernels.bootstrap.blocks import block_counts, block_sums, tabulate_series
from quincunx.kernels.statistics.weighted_sums import TILE


@pytest.mark.parametrize("geometric", [False, True])
@pytest.mark.parametrize(
    ("n", "length"), [(7, 7), (7, 1), (99, 3), (100, 3), (1000, 4), (40_000, 999)]
)
def test_sums_are_those_under_counts_of_the_right_total(n, length, geometric):
    features, spans = np.random.default_rng(0).normal(size=(2, n)), np.array([[0, n, 0]])
    lengths, running, whole = np.array([float(length)]), np.zeros((2, 2 * n)), np.empty((2, n))
    tabulate_series(spans, np.array([0, 1]), lengths, features, running, whole, np.zeros(1, bool))
    law = (0, 2, np.array([1, 2], np.uint64), 0, spans, np.array([0, 1]), lengths, geometric)
    sums, counts = np.zeros((1, 2, 2 * TILE)), np.zeros((2, n, TILE), np.uint8)
    block_sums(*law, running, whole, sums)
    block_counts(*law, counts)
    assert (counts.sum(axis=1) == n).all()
    np.testing.assert_allclose(sums[0], np.hstack(features @ counts), atol=1e-9)
