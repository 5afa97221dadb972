"""Which values of a user's function tie with the observed one."""

import numpy as np
import pytest

import quincunx as qx
from tests.naive import as_written

EITHER_WAY = pytest.mark.parametrize("way", [lambda f: f, as_written], ids=["traced", "written"])
X, Y = np.array([5, 7, 4, 9, 3, 6]), np.array([2, 5, 0, 1, 4, 3])


@EITHER_WAY
@pytest.mark.parametrize("rate", [3, 20, 60])
@pytest.mark.parametrize("counts", [None, ([1, 1, 1, 1, 1, 2], [1] * 6)], ids=["rows", "counts"])
def test_an_exponential_keeps_the_pvalue(way, rate, counts):
    def likelihood(x, y):
        return np.exp(-rate * (x.mean() - y.mean()) ** 2)

    expected = qx.permutation_test((X, Y), "mean", two_sided="absolute", counts=counts)
    test = qx.permutation_test((X, Y), way(likelihood), alternative="less", counts=counts)
    assert test.pvalue == pytest.approx(expected.pvalue)


@EITHER_WAY
def test_a_likelihood_has_the_monte_carlo_pvalue_of_its_logarithm(way):
    x, null = 1.1 * qx.Normal(0, 1).rvs(400, rng=2), qx.Normal(0, 1)
    pvalues = [
        qx.monte_carlo_test(x, null, way(f), alternative="less", n_resamples=999, rng=1).pvalue
        for f in (lambda x: -(x**2).sum(), lambda x: np.exp(-(x**2).sum()))
    ]
    assert pvalues[0] == pvalues[1] < 0.05


@EITHER_WAY
@pytest.mark.parametrize("power", [1, 2])
def test_zeros_that_rounding_spoils_still_tie(way, power):
    x, y = np.array([1, 2, 7, 8, 3, 6]), np.array([3, 4, 5, 6, 9, 0])

    def gap(x, y):
        return abs(x.sum() - y.sum()) ** power

    tenths, whole = (
        qx.permutation_test(data, way(gap), alternative="less").pvalue
        for data in ((x / 10, y / 10), (x, y))
    )
    assert tenths == whole
