"""The summaries that estimates and sufficient statistics are made from."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quincunx.distributions.sample import Sample


@pytest.mark.parametrize("n", [1, 7, 8, 1500])
@pytest.mark.parametrize("unit", [1.0, 1e-200, 1e200])
@pytest.mark.filterwarnings("ignore:overflow")  # as NumPy warns without compilation
def test_counts_stand_for_repeated_rows_in_any_unit(n, unit):
    rng = np.random.default_rng(n)
    x, counts = rng.normal(5, size=(2, 1, n)), rng.integers(1, 4, (3, n))
    sample = Sample(unit * x, counts.astype(float))
    mean, spread = (np.broadcast_to(v, (2, 3, 1)) for v in (sample.mean, sample.spread))
    for i, j in np.ndindex(2, 3):
        rows = x[i, 0].repeat(counts[j])
        assert_allclose(mean[i, j] / unit, rows.mean(), 1e-14)
        assert_allclose(spread[i, j] / unit, rows.std(), 1e-13, 1e-14)


def test_the_residue_is_what_the_mean_lost_to_rounding():
    x = 1e12 + np.random.default_rng(0).normal(size=101)
    found = Sample(x).centre_and_spread()
    lost = sum(map(Fraction, x.tolist())) / x.size - Fraction(found["centre"].item())
    assert_allclose(found["residue"], float(lost), 1e-9)
    assert_allclose(found["spread"], (x - 1e12).std(), 1e-14)


def test_constant_data_have_their_own_mean_and_no_spread():
    sample = Sample(np.full(1001, 0.1))
    assert (sample.mean, sample.spread) == (0.1, 0)
