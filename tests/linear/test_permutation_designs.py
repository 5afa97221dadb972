"""Permutation tests of a term within strata and by cluster."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.laws import assert_rate, assert_same_law
from tests.linear import naive
from tests.linear.test_corrected import clustered
from tests.resampling.distances.naive import orders_within


def assert_is_exactly(test, expected):
    assert (test.exact, test.n_resamples) == (True, len(expected))
    assert test.statistic == pytest.approx(expected[0])
    assert_allclose(np.sort(test.null_distribution), np.sort(expected), rtol=1e-6, atol=1e-9)
    assert test.pvalue == pytest.approx(np.mean(expected >= expected[0] - 1e-9))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["classical", "HC1", "HC3"])
@pytest.mark.parametrize("tested", [[0], [0, 2]])
def test_strata_equal_a_refitting_loop_with_a_level_for_each(tested, kind, is_weighted):
    strata, (y, X, _) = np.array([0, 1, 2, 0, 1, 2, 0, 1, 1]), naive.sample(9, 4)
    w = np.linspace(1, 3, 9) ** is_weighted
    design = np.column_stack([X, np.eye(3)[strata]]) * np.sqrt(w)[:, None]
    expected = naive.freedman_lane(design, y * np.sqrt(w), tested, kind, orders_within(strata))
    for columns in (X, np.column_stack([X, np.eye(3)[strata, 1:]])):
        m = qx.linear_model(y, columns, covariance=kind, weights=w if is_weighted else None)
        terms = [f"x{j + 1}" for j in tested]
        assert_is_exactly(m.permutation_test(terms, strata=strata, alternative="greater"), expected)


def plots(levels, is_weighted):
    """Seven plots of unequal size in two blocks, with a treatment and two covariates."""
    cluster = np.random.default_rng(0).permutation(np.repeat(np.arange(7), [1, 2, 9, 3, 4, 2, 6]))
    y, X, _ = naive.sample(cluster.size, 3)
    w = np.linspace(1, 3, y.size) ** is_weighted
    return (
        y,
        X,
        cluster,
        np.array([0, 1, 0, 1, 0, 1, 1]),
        np.array([0, 1, 2, 2, 1, 0, 1]) % levels,
        w,
    )


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_strata", [False, True])
@pytest.mark.parametrize("levels", [2, 3])
def test_a_term_of_whole_clusters_equals_a_loop_that_reassigns_it(levels, has_strata, is_weighted):
    y, X, cluster, block, arm, w = plots(levels, is_weighted)
    block, root = block * has_strata, np.sqrt(w)
    fixed = np.column_stack([X, np.eye(1 + has_strata)[block[cluster]]])
    expected = [
        naive.cr2_statistic(
            np.column_stack([np.eye(levels)[np.take(given, cluster), 1:], fixed]) * root[:, None],
            y * root,
            list(range(levels - 1)),
            cluster,
        )
        for given in dict.fromkeys(tuple(arm[order]) for order in orders_within(block))
    ]
    data = {"y": y, "u": X[:, 0], "v": X[:, 1], "arm": arm[cluster]}
    m = qx.linear_model("y ~ u + C(arm) + v", data=data, weights=w if is_weighted else None)
    strata = block[cluster] if has_strata else None
    test = m.permutation_test("C(arm)", cluster=cluster, strata=strata, alternative="greater")
    assert_is_exactly(test, np.array(expected))
    assert "shuffled among 7 clusters" in test.design


@pytest.mark.parametrize("has_strata", [False, True])
@pytest.mark.parametrize("tested", [[1], [0, 1]])
def test_a_term_within_clusters_equals_a_loop_over_signs(tested, has_strata):
    y, X, cluster, block, _, w = plots(2, True)
    y += 4 * np.sin(cluster)
    m, root = qx.linear_model(y, X, weights=w, cluster=cluster), np.sqrt(w)
    design = np.column_stack([X, np.eye(1 + has_strata)[block[cluster] * has_strata]])
    design, y = design * root[:, None], y * root
    nuisance = np.delete(design, tested, axis=1)
    left, ones = y - nuisance @ naive.fit(nuisance, y), np.eye(7)[cluster] * root[:, None]
    means = naive.fit(ones, left)
    within = np.square(left - ones @ means).sum() / (y.size - 7)
    between = np.mean(means**2 - within / np.square(ones).sum(axis=0))
    assert between > 0
    whiten = np.linalg.inv(np.linalg.cholesky(within * np.eye(y.size) + between * ones @ ones.T))
    left = y - nuisance @ naive.fit(whiten @ nuisance, whiten @ y)
    expected = [
        naive.cr2_statistic(design, left * np.take(signs, cluster), tested, cluster)
        for signs in itertools.product([1, -1], repeat=7)
    ]
    options = {"strata": block[cluster] if has_strata else None, "alternative": "greater"}
    test = m.permutation_test([f"x{j + 1}" for j in tested], **options)
    assert_is_exactly(test, np.array(expected))
    assert repr(test).startswith("Sign-flip test")


@pytest.mark.parametrize("term", ["x1", "x2"])
def test_random_draws_have_the_exact_law_and_the_models_statistic(term):
    cluster = np.repeat(np.arange(14), [2, 3] * 7)
    y, X, _ = naive.sample(cluster.size, 3)
    X[:, 0] = cluster % 3 == 0
    m = qx.linear_model(y, X, cluster=cluster)
    exact = m.permutation_test(term, n_resamples=np.inf)
    drawn = m.permutation_test(term, n_resamples=2000, rng=1)
    assert (exact.exact, drawn.exact) == (True, False)
    assert exact.statistic == pytest.approx(m.statistic[term])
    assert_same_law(drawn.null_distribution, exact.null_distribution)


def test_mirrored_assignments_tie():
    y, X, _ = naive.sample(30, 3)
    cluster = np.repeat(np.arange(6), [2, 9, 3, 4, 7, 5])
    X[:, 0] = cluster < 3
    m = qx.linear_model(y + 50 * X[:, 0], X, cluster=cluster)
    assert m.permutation_test("x1", two_sided="absolute").pvalue == 2 / 20


def confounded_blocks(rng):
    """The blocks are not in the model, and move the term, a covariate and the response."""
    block = np.repeat(np.arange(6), [2, 2, 3, 4, 5, 8])
    z = rng.normal(size=24) + block
    y = 2 * z - 4 * block + rng.exponential(size=24)
    return y, np.column_stack([z + rng.normal(size=24), z]), {"strata": block}


def unequal_plots_in_blocks(rng):
    plot = np.repeat(np.arange(12), [1, 2, 20, 3, 2, 9, 1, 4, 30, 2, 5, 3])
    block = np.repeat([0, 1], [5, 7])
    arm = np.concatenate([rng.permutation(5) < 2, rng.permutation(7) < 2])
    z = rng.normal(size=plot.size)
    y = (rng.exponential(size=12) + 3 * block)[plot] + z + rng.normal(size=plot.size)
    return y, np.column_stack([arm[plot], z]), {"strata": block[plot], "cluster": plot}


def confounded_clusters(rng):
    cluster = np.repeat(np.arange(14), [2, 3, 5, 8, 12, 3, 4] * 2)
    z, x, noise = rng.normal(size=(3, 14))[:, cluster]
    y = 3 * z + noise + rng.normal(size=cluster.size)
    return y, np.column_stack([x + z, z]), {"cluster": cluster}


def slopes_that_differ(rng):
    cluster = np.repeat(np.arange(10), [3, 4, 6, 10, 20] * 2)
    x, z, noise = rng.normal(size=(3, cluster.size))
    level, slope = rng.normal(size=(2, 10))[:, cluster]
    return level + slope * x + z + noise, np.column_stack([x + z, z]), {"cluster": cluster}


def one_large_cluster(rng):
    y, x, cluster = clustered([5] * 15 + [100])(rng)
    return y, x[:, None], {"cluster": cluster}


DESIGNS = [
    confounded_blocks,
    unequal_plots_in_blocks,
    confounded_clusters,
    slopes_that_differ,
    one_large_cluster,
]


def rejections(make, trials):
    rng, count = np.random.default_rng(0), 0
    for _ in range(trials):
        y, X, labels = make(rng)
        test = qx.linear_model(y, X).permutation_test("x1", n_resamples=199, rng=rng, **labels)
        count += test.pvalue <= 0.05
    return count


@pytest.mark.parametrize("make", DESIGNS)
def test_level_holds(make):
    assert_rate(rejections(make, 600), 600, 0.05)


def test_thousands_of_pairs_need_no_columns_and_are_the_paired_t_test():
    y = naive.sample(40_000, 2)[0]
    m = qx.linear_model(y, np.arange(y.size) % 2)
    test = m.permutation_test("x", strata=np.arange(y.size) // 2, n_resamples=99, rng=1)
    assert test.statistic == pytest.approx(qx.t_test(y[1::2], y[::2], paired=True).statistic)


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("arm", {"strata": "plot"}, "does not vary within strata"),
        ("arm", {"strata": "plot", "cluster": "plot"}, "cluster=False"),
        ("arm", {"strata": "half", "cluster": "plot"}, "within one stratum"),
        ("first", {"cluster": "plot"}, "rests on a single cluster"),
        (["x", "arm"], {"cluster": "arm"}, "at least 4 clusters"),
    ],
)
def test_designs_that_cannot_be_tested(term, options, message):
    y, X, _ = naive.sample(24, 2)
    plot, half = np.arange(24) // 4, np.arange(24) % 2
    data = {"y": y, "x": X[:, 0], "plot": plot, "arm": plot % 2, "half": half}
    data["first"] = (plot == 0) * (2 * half - 1)
    with pytest.raises(ValueError, match=message):
        qx.linear_model("y ~ x + arm + first", data=data).permutation_test(term, **options)
