"""Products of 16-bit integers give the very counts that doubles do."""

import pickle

import numpy as np
import pytest

import quincunx as qx
from quincunx.linear.permutation import rough

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
RNG = np.random.default_rng(0)
TAILS = [{}, {"two_sided": "absolute"}, {"alternative": "less"}, {"alternative": "greater"}]


def normal(n):
    X = RNG.normal(size=(n, 4))
    return RNG.normal(size=(n, 101)) + X[:, :1] * np.linspace(-1, 1, 101), X


def tied(n):
    """Most scores tie with others, some responses are copies, and one is constant."""
    Y = RNG.integers(0, 2, (n, 50)).astype(float)
    Y[:, 5], Y[:, 6:9] = 1.0, Y[:, :1]
    return Y, np.column_stack([np.arange(n) // 2**k % 2 for k in range(3)])


def spiky(n):
    """An outlier can meet a row of high leverage, and leave the nuisance nearly everything."""
    return RNG.standard_cauchy((n, 45)) ** 3, RNG.standard_cauchy((n, 3)) ** 3


def alike(n):
    """The responses differ by less than their rounding, so their maxima are always in doubt."""
    return RNG.normal(size=(n, 1)) + 1e-6 * RNG.normal(size=(n, 40)), RNG.normal(size=(n, 3))


def both_ways(monkeypatch, model, term, **options):
    for is_rough in (True, False):
        monkeypatch.setattr(rough, "_is_quicker", lambda *sizes, answer=is_rough: answer)
        yield model.permutation_test(term, n_resamples=499, rng=1, **options)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("term", ["x1", ["x1", "x3"]])
@pytest.mark.parametrize(
    ("make", "n"), [(normal, 9), (normal, 61), (normal, 700), (tied, 16), (spiky, 20), (alike, 30)]
)
def test_the_counts_are_those_of_doubles(make, n, term, tail, monkeypatch):
    ours, doubles = both_ways(monkeypatch, qx.linear_model(*make(n)), term, **tail)
    np.testing.assert_array_equal(ours._tally.counts, doubles._tally.counts)


def test_the_null_distribution_has_all_its_digits(monkeypatch):
    model, strata = qx.linear_model(*normal(40)), np.arange(40) % 3
    ours, doubles = both_ways(monkeypatch, model, "x2", strata=strata)
    np.testing.assert_array_equal(ours.adjusted_pvalue, doubles.adjusted_pvalue)
    copy = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(copy.null_distribution, doubles.null_distribution)
    assert next(both_ways(monkeypatch, model, "x2", keep=False)).null_distribution is None


def test_a_large_test_is_counted_roughly_and_a_tiny_one_is_not():
    assert rough._is_quicker(5000, 4, 60)
    assert rough._is_quicker(300, 8, 1000)
    assert not rough._is_quicker(5, 2, 30)
    assert not rough._is_quicker(300, 2, 50_000)
