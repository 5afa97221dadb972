"""Permutations of reweighted rows: every arrangement, and random ones, against the naive loop."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests import naive
from tests.laws import assert_matches_enumeration, assert_same_law
from tests.statistics.reweighted.cases import CLASSIFIERS, samples_of, twin

RNG = np.random.default_rng(0)
OF_LABELS = [
    *((name, 2) for name in [*CLASSIFIERS, "chi2"]),
    *((name, 3) for name in [*naive.PREDICTIONS, "chi2"]),
]


def assert_null(data, name, null, count=None, **options):
    """``null`` has the statistic of equally likely arrangements, and the data's first."""
    null = np.array(null)
    assert np.ptp(null) > 0
    for tail in ("less", "greater"):
        result = qx.permutation_test(data, name, alternative=tail, **options)
        assert result.n_resamples == (count or null.size)
        assert result.pvalue == pytest.approx(naive.p_values(null[0], null, 0, 1e-10)[tail])
    assert_allclose(result.statistic, null[0], atol=1e-12)
    copies = np.repeat(np.sort(result.null_distribution), null.size // result.n_resamples)
    assert_allclose(copies, np.sort(null), atol=1e-12)
    if result.n_resamples > 100:
        fewer = result.n_resamples - 1
        draws = [
            qx.permutation_test(data, name, n_resamples=fewer, rng=s, **options) for s in range(4)
        ]
        assert_matches_enumeration(
            np.concatenate([d.null_distribution for d in draws]) + np.pi, null + np.pi
        )


def observed_first(labels, strata=None):
    return sorted(naive.relabellings(labels, strata), key=lambda new: (new != labels).any())


@pytest.mark.parametrize(("name", "classes"), OF_LABELS)
@pytest.mark.parametrize("stratified", [False, True])
def test_labels_are_shuffled_among_their_distinct_arrangements(name, classes, stratified):
    n = (10 if classes == 2 else 7) + 2 * stratified
    truth, other = samples_of(RNG, name, classes, 2, n)
    strata = np.arange(n) % 2 if stratified else None
    null = [twin(name, labels, other) for labels in observed_first(truth, strata)]
    assert_null((truth, other), name, null, strata=strata)


@pytest.mark.parametrize(("name", "classes"), OF_LABELS)
def test_unequal_clusters_of_one_class_each_are_relabelled_whole(name, classes):
    cluster = RNG.permutation(np.repeat(np.arange(7), [1, 2, 3, 4, 2, 5, 3]))
    own = 1.0 * (np.arange(7) % classes)
    other = samples_of(RNG, name, classes, 2, cluster.size)[1]
    null = [twin(name, labels[cluster], other) for labels in observed_first(own)]
    assert_null((own[cluster], other), name, null, cluster=cluster)


@pytest.mark.parametrize("name", ["auc", "kappa", "chi2", "kendall"])
def test_mixed_clusters_are_repaired_whole(name):
    x, y = samples_of(RNG, name, 2, 2, 16)
    orders = itertools.permutations(range(4))
    null = [twin(name, x.reshape(4, 4)[list(order)].ravel(), y) for order in orders]
    assert_null((x, y), name, null, cluster=np.arange(16) // 4)


@pytest.mark.parametrize(("name", "classes"), [case for case in OF_LABELS if case[0] != "chi2"])
@pytest.mark.parametrize("clustered", [False, True])
def test_rivals_swap_predictions_or_midranks_and_leave_the_truth(name, classes, clustered):
    n = 24 if clustered else 9
    truth, p, q = samples_of(RNG, name, classes, 3, n)
    a, b = (naive.ranks(p), naive.ranks(q)) if name in naive.SCORES else (p, q)
    unit = np.arange(n) % 8 if clustered else np.arange(n)
    swaps = np.array(list(itertools.product([False, True], repeat=unit.max() + 1)))[:, unit]
    null = [twin(name, truth, np.where(s, b, a), np.where(s, a, b)) for s in swaps]
    count = 2 ** np.unique(unit[a != b]).size
    assert_null((truth, p, q), name, null, count, cluster=unit if clustered else None)


def test_two_accuracies_have_mcnemars_exact_test():
    truth = RNG.integers(2, size=150)
    p, q = truth.copy(), truth.copy()
    p[:22], q[20:31] = 1 - p[:22], 1 - q[20:31]
    p[:17] = truth[:17]
    result = qx.permutation_test((truth, p, q), "accuracy")
    assert result.pvalue == pytest.approx(stats.binomtest(3, 12).pvalue)


def test_rescaling_one_score_changes_no_comparison():
    truth, p, q = samples_of(RNG, "auc", 2, 3, 60)
    first, second = (qx.permutation_test((truth, p, s), "auc", rng=1) for s in (q, 50 + np.exp(q)))
    assert first.pvalue == second.pvalue


def test_rivals_that_always_agree_do_not_differ():
    truth, p = samples_of(RNG, "f1", 2, 2, 30)
    with pytest.warns(qx.DegenerateDataWarning, match="the same on every resample"):
        assert qx.permutation_test((truth, p, p), "f1").pvalue == 1


@pytest.mark.parametrize("name", ["ks", "cliff_delta", "kruskal", "cohen_d", "iqr"])
@pytest.mark.parametrize("design", ["rows", "strata", "cluster"])
def test_tied_groups(name, design):
    function = naive.difference(naive.TWINS[name]) if name == "iqr" else naive.TWINS[name]
    unit = np.arange(10) if design != "cluster" else np.repeat(np.arange(10), [1, 2, 3] * 3 + [4])
    strata, labels = np.arange(10) % 2 if design == "strata" else None, 1 * (np.arange(10) > 5)
    x = (2 * RNG.normal(size=unit.size) + labels[unit]).round() / 10
    null = [function(x[g[unit] == 0], x[g[unit] == 1]) for g in observed_first(labels, strata)]
    options = {"strata": strata, "cluster": unit if design == "cluster" else None}
    assert_null({"x": x}, name, null, group=labels[unit], **options)


@pytest.mark.parametrize("stratified", [False, True])
def test_kendall_with_ties_in_both(stratified):
    x, y = np.array([[1, 2, 2, 3, 5, 5], [0.3, 0.1, 0.1, 0.7, 0.3, 0.9]])
    strata = np.array([0, 1, 0, 0, 1, 0]) if stratified else None
    null = [naive.kendall(x[order], y) for order in observed_first(np.arange(6), strata)]
    assert_null((x, y), "kendall", null, strata=strata)


@pytest.mark.parametrize("n", [15, 16, 255, 256, 4200])
def test_kendall_through_every_level_of_the_tree(n):
    x, y = RNG.normal(size=(2, n))
    y = (y + x).round(2)
    result = qx.permutation_test((x, y), "kendall", n_resamples=300, rng=1)
    assert result.statistic == pytest.approx(stats.kendalltau(x, y).statistic)
    built = [stats.kendalltau(RNG.permutation(x), y).statistic for _ in range(100)]
    assert_same_law(result.null_distribution, built)


@pytest.mark.parametrize("name", ["auc", "average_precision", "f1", "kendall"])
def test_two_groups_of_pairs(name):
    truth, other = samples_of(RNG, name, 2, 2, 9)
    truth[:], group = [0, 1, 1, 0, 1, 1, 0, 1, 0], 1 * (np.arange(9) > 3)
    null = [
        twin(name, truth[g == 0], other[g == 0]) - twin(name, truth[g == 1], other[g == 1])
        for g in naive.relabellings(group, truth)
    ]
    table = {"truth": truth, "other": other}
    result = qx.permutation_test(table, name, columns=list(table), group=group, strata="truth")
    assert_allclose(np.sort(result.null_distribution), np.sort(null), atol=1e-12)


@pytest.mark.parametrize("name", ["auc", "average_precision", "mcc", "kendall", "chi2"])
@pytest.mark.parametrize("same_truth", [True, False])
def test_outcomes_are_tested_as_if_alone(name, same_truth):
    truth, p, q = samples_of(RNG, name, 2, 3, 7)
    truths = np.column_stack([truth, truth if same_truth else truth[::-1]])
    together = qx.permutation_test((truths, np.column_stack([p, q])), name)
    alone = [qx.permutation_test(pair, name).pvalue for pair in zip(truths.T, (p, q))]
    assert_allclose(together.pvalue, alone)
