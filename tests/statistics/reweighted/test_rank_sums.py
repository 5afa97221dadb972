"""Spearman's correlation under weights, at the sizes where its kernel changes its ways."""

import numpy as np
import pytest
from scipy import stats

from quincunx.statistics.reweighted.kendall import concordance
from quincunx.statistics.reweighted.rank_sums import PairedRanks

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
@pytest.mark.parametrize(("n", "digits"), [(30, 0), (3000, 1), (70_000, 4)])
def test_spearman_is_that_of_the_repeated_rows(n, digits, dtype):
    x, noise = RNG.normal(size=(2, n))
    pairs, units = (x.round(digits), (x + noise).round(digits)), RNG.permutation(n)
    tiles = RNG.integers(3, size=(2, n, 64), dtype=np.uint8).astype(dtype)
    (found,) = PairedRanks(pairs, (units, units)).under(tiles)
    for replicate in (0, 31, 127):
        counts = tiles[replicate // 64, units, replicate % 64].astype(int)
        expected = stats.spearmanr(*np.repeat(pairs, counts, axis=1)).statistic
        assert found[replicate] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("values", [2, 20, 200])
def test_concordance_of_each_row(values):
    x, y = RNG.integers(1, values + 1, (2, 200))
    expected = (np.sign(x[:, None] - x) * np.sign(y[:, None] - y)).sum(axis=1)
    np.testing.assert_array_equal(concordance(x, y), expected)
