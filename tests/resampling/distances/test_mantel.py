import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

import quincunx as qx
from quincunx.resampling.distances import correlation
from tests.laws import assert_rate, assert_same_law
from tests.resampling.distances import naive


@pytest.mark.parametrize("name", ["pearson", "spearman"])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("strata", [[0] * 5, [1, 0, 1, 2, 1, 0, 0, 1]])
def test_exact_test_equals_the_naive_loop(strata, tied, name):
    a, b = (naive.distances(len(strata), seed, tied) for seed in (1, 2))
    orders = naive.orders_within(np.array(strata))
    expected = np.array([naive.correlation(a, b, order, name) for order in orders])
    test = qx.mantel(a, b, name, strata=strata)
    assert (test.exact, test.n_resamples, test.alternative) == (True, expected.size, "greater")
    assert_allclose(np.sort(test.null_distribution), np.sort(expected), atol=1e-12)
    assert test.statistic == pytest.approx(expected[0])
    assert test.pvalue == pytest.approx(np.mean(expected >= expected[0] - 1e-9))
    far = abs(expected - expected.mean())
    both = qx.mantel(a, b, name, strata=strata, alternative="two-sided", two_sided="absolute")
    assert both.pvalue == pytest.approx(np.mean(far >= far[0] - 1e-9))


@pytest.mark.parametrize(("n", "blocks"), [(17, 1), (70, 4)])
def test_random_test_has_the_naive_law(n, blocks):
    rng, a, b = np.random.default_rng(0), naive.distances(n, 1), naive.distances(n, 2)
    strata = rng.integers(blocks, size=n)
    b += abs(strata - strata[:, None])
    expected = [naive.correlation(a, b, naive.random_order(strata, rng)) for _ in range(1000)]
    test = qx.mantel(a, b, strata=strata, rng=1)
    assert test.statistic == pytest.approx(naive.correlation(a, b, np.arange(n)))
    assert_same_law(test.null_distribution, expected)


@pytest.mark.parametrize("n", [3, 16, 17, 70])
def test_the_kernel_for_large_matrices_gives_the_same_replicates(n, monkeypatch):
    a, b = naive.distances(n, 1), naive.distances(n, 2)
    expected = qx.mantel(a, b, n_resamples=99, rng=1)
    monkeypatch.setattr(correlation, "_FEW_UNITS", 0)
    found = qx.mantel(a, b, n_resamples=99, rng=1)
    assert_allclose(found.null_distribution, expected.null_distribution, atol=1e-13)


@pytest.mark.parametrize("name", ["pearson", "spearman"])
@pytest.mark.parametrize("tied", [False, True])
def test_matches_scikit_bio(tied, name):
    skbio = pytest.importorskip("skbio.stats.distance")
    a, b = (naive.distances(40, seed, tied).round(12) for seed in (1, 2))
    ours = qx.mantel(a, b, name, rng=1)
    statistic, pvalue, _ = skbio.mantel(a, b, name, alternative="greater", seed=1)
    assert ours.statistic == pytest.approx(statistic)
    assert_rate(pvalue * 1000, 1000, ours.pvalue, slack=0.005)


def test_level_holds_when_both_follow_the_strata():
    rng, strata, rejected = np.random.default_rng(0), np.repeat([0, 1, 2], [2, 4, 9]), 0
    for _ in range(600):
        a, b = map(pdist, rng.exponential(size=(2, 15, 2)) + 2 * strata[:, None])
        rejected += qx.mantel(a, b, strata=strata, n_resamples=199, rng=rng).pvalue <= 0.05
    assert_rate(rejected, 600, 0.05)


def test_units_and_offsets_hide_no_ties():
    a, b = (naive.distances(6, seed, tied=True) for seed in (1, 2))
    far = (b + 1e6) * (1 - np.eye(6))
    assert qx.mantel(a * 1e200, far * 1e-200).pvalue == qx.mantel(a, b).pvalue


def test_results_print_travel_and_do_not_depend_on_how_they_ran():
    a, b = naive.distances(60, 1), naive.distances(60, 2)
    test = qx.mantel(a, b, rng=1)
    assert repr(test).startswith("Mantel test of the Pearson correlation of distances (9,999")
    assert repr(pickle.loads(pickle.dumps(test))) == repr(test)
    assert len(pickle.dumps(qx.mantel(a, b, n_resamples=9))) < a.nbytes / 4
    with ThreadPoolExecutor(2) as executor:
        elsewhere = qx.mantel(a, b, rng=1, executor=executor)
    assert_array_equal(elsewhere.null_distribution, test.null_distribution)
    assert_array_equal(
        qx.mantel(a, b, n_resamples=7, rng=1).null_distribution, test.null_distribution[:7]
    )


def test_equal_distances_have_no_correlation():
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        assert np.isnan(qx.mantel(np.full(10, 0.1), naive.distances(5)).pvalue)


def test_bad_options():
    a = naive.distances(4)
    with pytest.raises(ValueError, match="statistic"):
        qx.mantel(a, a, "kendall")
    with pytest.raises(ValueError, match="4 units and b has 5"):
        qx.mantel(a, naive.distances(5))
    with pytest.raises(ValueError, match="nothing can be permuted"):
        qx.mantel(a, a, strata=[1, 2, 3, 4])
