"""A model with ``cluster`` has CR2 errors and Satterthwaite's degrees of freedom throughout."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from quincunx.linear import cluster_robust
from tests.laws import assert_rate
from tests.linear import naive
from tests.linear.test_cluster_robust import shuffled
from tests.linear.test_corrected import clustered, treated


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("sizes", [[2, 3] * 12, [30, 9, 12, 11], [1, 2, 4, 5, 40, 4, 1, 17, 3]])
def test_tests_intervals_and_bands_match_the_textbook(sizes, is_weighted):
    cluster = shuffled(sizes)
    y, X, design = naive.sample(cluster.size, 4)
    w = np.random.default_rng(0).uniform(0.5, 2, y.size) ** is_weighted
    m = qx.linear_model(y, X, cluster=cluster, weights=w if is_weighted else None)
    rows, design, y = design[:5], design * np.sqrt(w)[:, None], y * np.sqrt(w)
    errors, df = naive.cr2(design, y, cluster)
    table = m.summary()
    assert_allclose(table[["standard_error", "df"]].T, [errors, df])
    assert_allclose(np.diag(m.covariance), errors**2)
    assert_allclose(table.pvalue, 2 * stats.t.sf(abs(m.params / errors), df))
    assert_allclose(table.high - table.estimate, errors * stats.t.ppf(0.975, df))
    assert_allclose(m.anova().pvalue, table.pvalue[1:])
    test = m.f_test(["x1", "x3"])
    assert_allclose([test.statistic, test.df[1]], naive.hotelling(design, y, [1, 3], cluster))
    band, (errors, df) = (
        m.predict(X[:5], interval="confidence"),
        naive.cr2(design, y, cluster, rows),
    )
    assert_allclose(band.high - band["mean"], errors * stats.t.ppf(0.975, df))
    assert f"in {len(sizes)} clusters, CR2" in repr(m)


def test_a_cluster_of_extreme_leverage_costs_no_digits():
    cluster = np.arange(60) // 3
    y, X, design = naive.sample(60, 4)
    X[0, 1] = design[0, 2] = 3e4
    m = qx.linear_model(y, X, cluster=cluster)
    assert_allclose(m.df, naive.cr2(design, y, cluster)[1], rtol=1e-5)
    test = m.f_test(["x1", "x3"])
    assert_allclose(test.df[1], naive.hotelling(design, y, [1, 3], cluster)[1], rtol=1e-5)


def test_two_arms_of_equal_clusters_are_a_welch_test_of_their_means():
    y, x, cluster = treated(4, 11)(np.random.default_rng(0))
    means = y.reshape(11, 5).mean(axis=1)
    m = qx.linear_model(y, x, cluster=cluster)
    assert_allclose(m.statistic["x"], stats.ttest_ind(means[:4], means[4:], equal_var=False)[0])
    assert_allclose(m.df["x"], (1 / 4 + 1 / 7) ** 2 / (1 / 4**2 / 3 + 1 / 7**2 / 6))


@pytest.mark.parametrize(
    "make",
    [treated(3, 40), clustered([10] * 4), clustered([2, 2, 3, 3, 5, 5, 8, 10, 30, 60])],
    ids=["3 treated of 40", "4 clusters", "unequal clusters"],
)
def test_intervals_cover_with_few_clusters(make):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(600):
        y, x, cluster = make(rng)
        hits += qx.linear_model(y, x, cluster=cluster).pvalue["x"] > 0.05
    assert_rate(hits, 600, 0.95)


def test_f_tests_and_prediction_intervals_hold_their_level():
    rng, rejected, inside = np.random.default_rng(0), 0, 0
    cluster = np.repeat(np.arange(15), [2, 5, 9, 4, 12] * 3)
    X = np.eye(3)[np.searchsorted([3, 7], cluster, "right"), 1:]
    for _ in range(600):
        y = rng.normal(size=15)[cluster] + rng.normal(size=cluster.size)
        m = qx.linear_model(y, X, cluster=cluster)
        rejected += m.f_test().pvalue < 0.05
        _, low, high = m.predict(X[:1], interval="prediction").iloc[0]
        inside += low < rng.normal(0, np.sqrt(2)) < high
    assert_rate(rejected, 600, 0.05)
    assert_rate(inside, 600, 0.95)


def test_fixed_effects_have_no_errors_and_say_why():
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(48), 4)
    data = {"state": state, "year": year, "x": rng.normal(size=48), "y": rng.normal(size=48)}
    with pytest.warns(qx.DegenerateDataWarning, match="'Intercept'.*rests on a single cluster"):
        m = qx.linear_model("y ~ x + C(year) + C(state)", data=data, cluster="state")
    with pytest.warns(qx.DegenerateDataWarning, match=r"cannot test .* of C\(state\)"):
        table = m.anova()
    assert list(table.pvalue.notna()) == [True, True, False]
    design = np.column_stack([data["x"], np.eye(4)[year, 1:], np.eye(12)[state]])
    expected = naive.hotelling(design, data["y"], [1, 2, 3], state)
    assert_allclose(table.loc["C(year)", ["statistic", "df_residual"]], expected)
    assert m.covariance.notna().to_numpy().sum() == 16
    assert "resting on a single cluster" in repr(m)


@pytest.mark.filterwarnings("ignore:the columns are collinear")
def test_resampling_is_by_the_models_clusters_unless_told_otherwise():
    y, x, cluster = treated(5, 12)(np.random.default_rng(0))
    m, plain = qx.linear_model(y, x, cluster=cluster), qx.linear_model(y, x, covariance="HC2")
    for ours, theirs in [({}, {"cluster": cluster}), ({"cluster": False}, {})]:
        assert repr(m.bootstrap(rng=1, **ours)) == repr(plain.bootstrap(rng=1, **theirs))
        tests = m.permutation_test("x", rng=1, **ours), plain.permutation_test("x", rng=1, **theirs)
        assert repr(tests[0]) == repr(tests[1])


@pytest.mark.parametrize("count", [40, 2000])
def test_long_bands_are_at_most_a_little_wider(count, monkeypatch):
    y, X, _ = naive.sample(3 * count, 3)
    m = qx.linear_model(y, X, cluster=np.arange(y.size) // 3)
    exact = m.predict(X[:50], interval="confidence")
    monkeypatch.setattr(cluster_robust, "_MOST_EXACT_WORK", 0)
    quick = m.predict(X[:50], interval="confidence")
    ratio = (quick.high - quick.low) / (exact.high - exact.low)
    assert 1 - 1e-9 < ratio.min() <= ratio.max() < 1.01


def test_a_line_through_the_origin_has_no_band_there():
    y, X, _ = naive.sample(30, 2)
    m = qx.linear_model(y, X, intercept=False, cluster=np.arange(30) // 3)
    assert_allclose(m.predict([0], interval="confidence"), 0)
    assert m.predict([], interval="confidence").empty


def test_missing_labels_follow_the_policy():
    y, X, _ = naive.sample(30, 2)
    table = pd.DataFrame({"y": y, "x": X[:, 0], "site": [None, *"abcde" * 5, *"abcd"]})
    with pytest.raises(ValueError, match="cluster has 1 missing"):
        qx.linear_model("y ~ x", data=table, cluster="site")
    m = qx.linear_model("y ~ x", data=table, cluster="site", nan_policy="omit")
    assert (m.n, m.n_omitted, m.n_clusters) == (29, 1, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": [1] * 6}, "single label"),
        ({"cluster": [1, 2]}, "2 labels for 6 rows"),
        ({"covariance": "CR2"}, "needs cluster"),
        ({"cluster": [1, 2] * 3, "covariance": "HC3"}, "leave covariance out"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        qx.linear_model(*naive.sample(6, 2)[:2], **options)
