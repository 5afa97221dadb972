"""Tests of data so long, or so far apart, that they leave the usual path."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests.laws import FALSE_ALARM


def test_a_stratum_that_is_cut_into_pieces_is_shuffled_whole():
    rng, n = np.random.default_rng(1), 150_000
    x, is_first = np.arange(n) / n + rng.random(n) / 10, rng.random(n) < 0.3
    data = pd.DataFrame({"x": x, "second": ~is_first, "block": np.arange(n) >= 140_000})
    test = qx.permutation_test(
        data, "sum", columns="x", group="second", strata="block", n_resamples=2000, rng=1
    )
    blocks = data.assign(first=is_first).groupby("block")
    chosen, share = blocks["first"].sum(), blocks["first"].mean()
    law = stats.norm(chosen @ blocks.x.mean(), np.sqrt((chosen * (1 - share)) @ blocks.x.var()))
    assert stats.kstest((test.null_distribution + x.sum()) / 2, law.cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("huge", [1e16, 1e14 + 0.1, 123456789012.123])
def test_the_mirror_image_of_decimals_beside_huge_ones_is_exact(huge):
    x, y = [0.1, huge, 0.3, 0.7], [0.2, huge, 0.5, 0.4, 0.00001]
    pool = [Fraction(repr(value)) for value in x + y]
    distances = [abs(sum(some) - sum(pool) * 4 / 9) for some in itertools.combinations(pool, 4)]
    expected = np.mean([distance >= distances[0] for distance in distances])
    assert_allclose(qx.permutation_test((x, y), "mean", two_sided="absolute").pvalue, expected)


def test_repaired_sums_that_cancel_are_found_from_their_rows():
    def spread(x, y):
        return np.std(x[y < 3])

    x, y = np.array([0.3, 0.1, 1e9 + 0.5, 0.8, 1e9 + 0.25, 1e9]), np.arange(6.0)
    test = qx.permutation_test({"x": x, "y": y}, spread, columns=["x", "y"], shuffle="y")
    expected = [spread(x, np.array(order)) for order in itertools.permutations(y)]
    assert test.traced
    assert_allclose(np.sort(test.null_distribution), np.sort(expected), 1e-6)
