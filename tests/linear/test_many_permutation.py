"""Permutation tests of many responses: each one's own test, and max-T across them."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quincunx as qx
from quincunx.linear.permutation.responses import Scoring
from quincunx.results.pvalues import holm
from quincunx.runner import chunks
from tests.laws import Z, assert_rate
from tests.linear import naive

N = 48
ROWS = np.arange(N)
CLUSTER = np.repeat(np.arange(12), [1, 2, 3, 3, 3, 3, 4, 4, 4, 5, 6, 10])
STRATA, WEIGHTS, BY_CLUSTER = {"strata": ROWS % 5}, {"weights": 1 + ROWS % 7}, {"cluster": CLUSTER}
# x1 and x2 belong to whole clusters. Each design has the model's options, the term and the test's.
DESIGNS = {
    "t": ({}, "x3", {}),
    "t, one-sided": ({}, "x1", {"alternative": "less"}),
    "t, no intercept": ({"intercept": False}, "x3", {"two_sided": "absolute"}),
    "F, no smaller model": ({"intercept": False}, ["x1", "x2", "x3", "x4"], {}),
    "F": ({}, ["x1", "x3"], {}),
    "F of all": ({}, ["x1", "x2", "x3", "x4"], {}),
    "HC3 t": ({"covariance": "HC3"}, "x3", {}),
    "HC0 F": ({"covariance": "HC0"}, ["x1", "x3", "x4"], {}),
    "strata": ({}, "x3", STRATA),
    "weights": (WEIGHTS, "x3", {}),
    "weights in strata": (WEIGHTS, ["x3", "x4"], STRATA),
    "weights in strata, HC2": (WEIGHTS | {"covariance": "HC2"}, "x3", STRATA),
    "small counts": ({"counts": 1 + ROWS % 3}, "x3", STRATA),
    "large counts": ({"counts": 1000 + ROWS}, "x3", STRATA),
    "reassigned": (BY_CLUSTER, "x1", {}),
    "reassigned F": (BY_CLUSTER | WEIGHTS, ["x1", "x2"], {"strata": CLUSTER % 2}),
    "signs": (BY_CLUSTER, "x3", {}),
    "signs F": (BY_CLUSTER | {"counts": 1 + ROWS % 3}, ["x3", "x4"], {"strata": CLUSTER % 2}),
}


def sample(count, seed=0):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(12, 2))[CLUSTER], rng.normal(size=(N, 2))])
    Y = rng.exponential(size=(N, count)) + rng.normal(size=(12, count))[CLUSTER]
    return (Y + X @ rng.normal(0, 0.3, (4, count))) * 10.0 ** rng.integers(-5, 5, count), X


@pytest.mark.parametrize("count", [2, 403])
@pytest.mark.parametrize("design", DESIGNS)
def test_each_response_gets_its_own_models_test(design, count):
    (Y, X), (options, term, given) = sample(count), DESIGNS[design]
    given = given | {"n_resamples": 70, "rng": 1}
    Y = Y[:, :5] if design == "large counts" else Y  # which go one response at a time
    test = qx.linear_model(Y, X, **options).permutation_test(term, **given)
    for j in (0, -1):
        own = qx.linear_model(Y[:, j], X, **options).permutation_test(term, **given)
        assert_allclose(test.statistic[j], own.statistic, rtol=1e-9)
        assert_allclose(test.null_distribution[:, j], own.null_distribution, 1e-7, 1e-10)
        assert (test.pvalue[j], test.design) == (own.pvalue, own.design)


@pytest.mark.parametrize(("kind", "copies"), [("classical", 1), ("classical", 20), ("HC3", 1)])
@pytest.mark.parametrize("tested", [[1], [1, 2]])
def test_an_exact_test_is_a_naive_loop_with_westfall_and_youngs_steps(tested, kind, copies):
    rng, x = np.random.default_rng(3), np.array([0, 0, 0, 1, 1, 1.0])
    design = np.column_stack([np.ones(6), x, [0, 1, 3, 0, 1, 3]])
    Y = rng.integers(0, 30, (6, 4)) + np.outer(x, [0, 9, 25, 60])
    orders = list(itertools.permutations(range(6)))
    null = abs(np.array([naive.freedman_lane(design, y, tested, kind, orders) for y in Y.T]))
    needed, expected, so_far = null[:, 0] * (1 - 1e-9), np.empty(4), 0.0
    for k, j in enumerate(ranking := np.argsort(-needed)):
        expected[j] = so_far = max(so_far, np.mean(null[ranking[k:]].max(axis=0) >= needed[j]))
    models = qx.linear_model(np.tile(Y, copies), design[:, 1:], covariance=kind)
    test = models.permutation_test([f"x{j}" for j in tested], two_sided="absolute")
    assert test.exact
    assert_allclose(test.pvalue[-4:], np.mean(null >= needed[:, None], axis=1))
    assert_allclose(test.adjusted_pvalue, np.tile(expected, copies))


@pytest.mark.parametrize("term", ["x1", "x2"])
def test_exact_tests_by_cluster_count_the_same_ties(term):
    rng, cluster = np.random.default_rng(0), np.repeat(np.arange(8), 3)
    X, Y = np.column_stack([cluster % 2, np.tile([0, 1, 2], 8)]), rng.integers(0, 3, (24, 6))
    test = qx.linear_model(Y, X, cluster=cluster).permutation_test(term)
    own = [qx.linear_model(y, X, cluster=cluster).permutation_test(term).pvalue for y in Y.T]
    assert test.exact
    assert_array_equal(test.pvalue, own)


@pytest.mark.parametrize("design", ["t", "HC3 t", "reassigned", "signs"])
def test_chunks_and_executors_change_no_bit(design, monkeypatch):
    (Y, X), (options, term, _) = sample(20), DESIGNS[design]
    models = qx.linear_model(Y, X, **options)
    expected = models.permutation_test(term, n_resamples=300, rng=1)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES_PER_THREAD", 1)
    with ThreadPoolExecutor(2) as pool:
        found = models.permutation_test(term, n_resamples=300, rng=1, executor=pool)
    assert_array_equal(found.null_distribution, expected.null_distribution)
    assert_array_equal(found.adjusted_pvalue, expected.adjusted_pvalue)


@pytest.mark.parametrize("design", ["t, no intercept", "HC3 t", "reassigned", "signs"])
def test_responses_that_stop_are_dropped_and_the_rest_go_on_as_their_own(design, monkeypatch):
    (Y, X), (options, term, given) = sample(2000), DESIGNS[design]
    Y[:, 0] += 3 * Y[:, 0].std() * X[:, int(term[1]) - 1]
    given, scorer, sizes = (
        given | {"n_resamples": 4000, "stop_after": 5, "rng": 1},
        Scoring.scorer,
        [],
    )
    monkeypatch.setattr(
        Scoring, "scorer", lambda s, at=None: sizes.append(np.size(at)) or scorer(s, at)
    )
    test = qx.linear_model(Y, X, **options).permutation_test(term, **given)
    assert 0 < max(sizes[1:]) < 2000
    for j in (0, 1, 1999):
        own = qx.linear_model(Y[:, j], X, **options).permutation_test(term, **given)
        assert (test.pvalue[j], test.n_resamples[j]) == (own.pvalue, own.n_resamples)


def correlated(rng, rows, share=0.5):
    """Twenty responses."""
    shared, own = rng.normal(size=(rows, 1)), rng.normal(size=(rows, 20))
    return share**0.5 * shared + (1 - share) ** 0.5 * own


def skewed_with_a_covariate(rng):
    z = rng.normal(size=16)
    x = z + rng.normal(size=16)
    Y = np.exp(correlated(rng, 16)) + np.outer(z, np.arange(20))
    return qx.linear_model(Y, np.column_stack([x, z])), {}


def unequal_strata(rng):
    strata = np.repeat(np.arange(5), [2, 3, 4, 6, 9])
    x = strata + rng.normal(size=24)
    return qx.linear_model(correlated(rng, 24) + strata[:, None], x[:, None]), {"strata": strata}


def treated_clusters(rng):
    x = rng.permutation(np.arange(12) < 5)[CLUSTER]
    Y = correlated(rng, N) + correlated(rng, 12)[CLUSTER]
    return qx.linear_model(Y, np.column_stack([x, rng.normal(size=N)]), cluster=CLUSTER), {}


def slopes_that_differ_by_cluster(rng):
    x, cluster = rng.normal(size=80), np.arange(80) // 5
    Y = correlated(rng, 80) + x[:, None] * correlated(rng, 16)[cluster]
    return qx.linear_model(Y, x[:, None], cluster=cluster), {}


@pytest.mark.parametrize(
    "make",
    [skewed_with_a_covariate, unequal_strata, treated_clusters, slopes_that_differ_by_cluster],
)
def test_the_family_wise_error_is_the_level(make):
    rng, trials, rejected = np.random.default_rng(1), 300, 0
    for _ in range(trials):
        models, options = make(rng)
        test = models.permutation_test(
            "x1", n_resamples=59, two_sided="absolute", rng=rng, **options
        )
        rejected += test.adjusted_pvalue.min() <= 0.2  # a high level shows a fault in fewer trials
    assert_rate(rejected, trials, 0.2)


def test_max_t_finds_more_than_holm_and_holds_its_level_among_real_effects():
    rng, trials, found, by_holm, wrong = np.random.default_rng(2), 300, 0, 0, 0
    for _ in range(trials):
        X = rng.normal(size=(30, 2))
        Y = correlated(rng, 30, 0.9) + X[:, 1:] + np.outer(X[:, 0], [0.5, 5] + [0] * 18)
        test = qx.linear_model(Y, X).permutation_test("x1", n_resamples=999, rng=rng)
        assert test.adjusted_pvalue[1] <= 0.05
        found += test.adjusted_pvalue[0] <= 0.05
        by_holm += holm(test.pvalue)[0] <= 0.05
        wrong += test.adjusted_pvalue[2:].min() <= 0.05
    assert found - by_holm > Z * np.sqrt(found - by_holm) > 0
    assert_rate(wrong, trials, 0.05)
