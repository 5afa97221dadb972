import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist

import quincunx as qx
from quincunx.resampling.distances.matrices import read_distances
from quincunx.resampling.distances.variance import _WithinGroups
from tests.laws import Z, assert_rate, assert_same_law
from tests.resampling.distances import naive


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("strata", [[0] * 7, [1, 0, 1, 1, 0, 0, 1]])
def test_exact_test_equals_the_naive_loop(strata, tied):
    matrix, groups = naive.distances(7, 1, tied), np.array([2, 0, 1, 0, 2, 2, 0])
    labellings = dict.fromkeys(tuple(groups[o]) for o in naive.orders_within(np.array(strata)))
    expected = np.array([naive.pseudo_f(matrix, np.array(labels)) for labels in labellings])
    test = qx.permanova(matrix, groups, strata=strata)
    assert (test.exact, test.n_resamples, test.df) == (True, expected.size, (2, 4))
    assert_allclose(np.sort(test.null_distribution), np.sort(expected), atol=1e-12)
    assert test.statistic == pytest.approx(expected[0])
    assert test.pvalue == pytest.approx(np.mean(expected >= expected[0] - 1e-9))


@pytest.mark.parametrize("n", [5, 63, 64, 65, 130, 300])
@pytest.mark.parametrize("count", [2, 4, 40])
def test_both_kernels_equal_the_naive_sum_to_within_a_tie(n, count):
    rng, matrix = np.random.default_rng(n), naive.distances(n)
    groups = np.unique(np.append(rng.integers(count, size=n - 3), [0, 0, 1]), return_inverse=True)[
        1
    ]
    scorer = _WithinGroups(read_distances(matrix, "d"), groups, np.arange(n) % 2)
    orders = scorer.shuffles(np.ones(2, np.uint64)).orders(0, 1100)
    by_tables, by_pairs = scorer._by_tables(orders), scorer._by_pairs(orders)
    assert_allclose(by_tables, by_pairs, rtol=scorer.tails.tolerance[0] / -scorer.tails.observed[0])
    assert_array_equal(scorer._by_tables(orders[1000:1037]), by_tables[1000:1037])
    labels = np.empty(n, int)
    labels[scorer.order[orders[-1]]] = scorer.groups
    assert scorer.values(-by_tables[-1]) == pytest.approx(naive.pseudo_f(matrix, labels))


@pytest.mark.parametrize(("count", "blocks"), [(3, 1), (3, 5), (20, 2)])
def test_random_test_has_the_naive_law(count, blocks):
    rng, matrix = np.random.default_rng(0), naive.distances(70)
    groups, strata = np.arange(70) % count, rng.integers(blocks, size=70)
    expected = [naive.pseudo_f(matrix, groups[naive.random_order(strata, rng)]) for _ in range(600)]
    assert_same_law(qx.permanova(matrix, groups, strata=strata, rng=1).null_distribution, expected)


@pytest.mark.parametrize("tied", [False, True])
def test_matches_scikit_bio(tied):
    skbio = pytest.importorskip("skbio.stats.distance")
    matrix, groups = skbio.DistanceMatrix(naive.distances(40, 2, tied)), np.arange(40) % 3
    ours, theirs = qx.permanova(matrix, groups, rng=1), skbio.permanova(matrix, groups, seed=1)
    assert ours.statistic == pytest.approx(theirs["test statistic"])
    assert_rate(theirs["p-value"] * 1000, 1000, ours.pvalue, slack=0.005)


def test_one_variable_gives_the_analysis_of_variance():
    y, groups = np.random.default_rng(0).normal(size=30), np.arange(30) % 4
    test = qx.permanova(pdist(y[:, None]), groups, rng=1)
    assert test.statistic == pytest.approx(stats.f_oneway(*(y[groups == g] for g in range(4)))[0])
    assert test.r_squared == pytest.approx(qx.linear_model(y, np.eye(4)[groups, 1:]).r_squared)


def test_a_table_of_counts_ties_as_fishers_test_does():
    y, groups = np.repeat([0, 0.3, 0, 0.3], [60, 40, 49, 51]), np.repeat([0, 1], 100)
    exact = stats.fisher_exact([[60, 40], [49, 51]]).pvalue
    found = qx.permanova(pdist(y[:, None]), groups, n_resamples=40_000, rng=1).pvalue
    assert abs(found - exact) < Z * np.sqrt(exact * (1 - exact) / 40_000)


def test_level_holds_when_strata_differ_and_are_unbalanced():
    rng, strata, rejected = np.random.default_rng(0), np.repeat([0, 1, 2], [5, 7, 12]), 0
    groups = np.repeat([0, 1, 0, 1, 2, 1, 2], [4, 1, 2, 3, 2, 2, 10])
    for _ in range(600):
        points = rng.exponential(size=(24, 3)) + 3 * strata[:, None]
        test = qx.permanova(pdist(points), groups, strata=strata, n_resamples=199, rng=rng)
        rejected += test.pvalue <= 0.05
    assert_rate(rejected, 600, 0.05)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_change_nothing(unit):
    matrix, groups = naive.distances(80), np.arange(80) % 2
    assert repr(qx.permanova(matrix * unit, groups, rng=1)) == repr(
        qx.permanova(matrix, groups, rng=1)
    )


def test_results_print_travel_and_do_not_depend_on_how_they_ran():
    matrix, groups = naive.distances(80), np.arange(80) % 3
    test = qx.permanova(matrix, groups, rng=1)
    assert repr(test).startswith("PERMANOVA of the pseudo-F (9,999 resamples)\n  3 groups shuffled")
    assert repr(pickle.loads(pickle.dumps(test))) == repr(test)
    assert len(pickle.dumps(qx.permanova(matrix, groups, n_resamples=9))) < matrix.nbytes / 4
    assert list(test.summary())[:3] == ["statistic", "r_squared", "pvalue"]
    with ThreadPoolExecutor(2) as executor:
        elsewhere = qx.permanova(matrix, groups, rng=1, executor=executor)
    assert_array_equal(elsewhere.null_distribution, test.null_distribution)
    assert qx.permanova(matrix, groups, rng=1, keep=False).pvalue == test.pvalue
    assert qx.permanova(matrix, groups, n_resamples=10**9, stop_at=0.001, rng=1).stopped_early


def test_degenerate_distances():
    groups = np.arange(8) % 2
    apart = qx.permanova(groups != groups[:, None], groups)
    assert (apart.statistic, apart.r_squared, apart.pvalue) == (np.inf, 1, 2 / 70)
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        assert np.isnan(qx.permanova(np.zeros(28), groups).pvalue)
    with pytest.warns(qx.DegenerateDataWarning, match="same on every resample"):
        assert qx.permanova(np.full(28, 0.3), groups).pvalue == 1


@pytest.mark.parametrize(
    ("groups", "strata", "message"),
    [
        ([1] * 4, None, "at least two groups"),
        ([1, 2, 3, 4], None, "several units"),
        ([1, 2, 1], None, "3 labels for 4 rows"),
        ([1, 2, None, 1], None, "groups has 1 missing"),
        ([1, 2, 1, 2], [5, 6, 5, 6], "nothing can be permuted"),
    ],
)
def test_bad_labels(groups, strata, message):
    with pytest.raises(ValueError, match=message):
        qx.permanova(naive.distances(4), groups, strata=strata)
