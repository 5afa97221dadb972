"""Counted rows give every answer of the repeated rows, and never make the copies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.linear import repeating
from quincunx.linear.bootstrap import api as bootstraps
from quincunx.linear.permutation import api as permutations
from quincunx.runner import Runner
from tests.laws import Z, assert_same_law

FORMULA = "y ~ x * g"
KINDS = [{"covariance": kind} for kind in ("classical", "HC0", "HC1", "HC2", "HC3")]


def tables(n=18, most=6):
    """Rows with counts, some of them zero, and the rows that they stand for."""
    rng = np.random.default_rng(3)
    x, site = rng.normal(size=n), np.arange(n) // 2
    table = pd.DataFrame({"x": x, "g": np.resize(list("abc"), n), "site": site, "arm": site % 2})
    table["y"], table["w"] = x + rng.exponential(size=n) * (1 + abs(x)), rng.uniform(0.3, 3, n)
    table["block"], table["k"] = site // 5, rng.integers(1, most, n) * (np.arange(n) != 4)
    return table, table.loc[table.index.repeat(table.k)]


def both(formula=FORMULA, **options):
    table, rows = tables()
    counted = qx.linear_model(formula, data=table, counts="k", **options)
    return counted, qx.linear_model(formula, data=rows, **options)


@pytest.fixture
def never_repeated(monkeypatch):
    for module in (bootstraps, permutations):
        monkeypatch.setattr(module, "is_worth_repeating", lambda *arguments: False)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("options", [*KINDS, {"cluster": "site"}], ids=str)
def test_every_number_is_that_of_the_repeated_rows(options, weights):
    counted, plain = both(weights=weights, **options)
    for name in ("n", "df_residual", "sigma", "adjusted_r_squared", "loglik", "aicc", "bic"):
        assert_allclose(getattr(counted, name), getattr(plain, name), err_msg=name)
    for name in ("fitted", "residuals", "leverage", "cooks_distance"):
        own = getattr(plain, name)
        assert_allclose(getattr(counted, name).loc[own.index], own, err_msg=name)
    assert_allclose(counted.summary(), plain.summary())
    assert_allclose(counted.covariance, plain.covariance)
    assert_allclose(counted.anova(), plain.anova())
    new = pd.DataFrame({"x": [0, 2], "g": ["a", "c"], "w": [1, 4]})
    for interval in ("confidence", "prediction"):
        assert_allclose(*(m.predict(new, interval=interval) for m in (counted, plain)))
    assert counted.n_omitted == 0


@pytest.mark.parametrize("formula", ["y ~ scale(x)", "y ~ poly(x, 2)", "y ~ 0 + g + x"])
def test_transforms_and_recoded_terms_see_the_repeated_rows(formula):
    counted, plain = both(formula)
    assert_allclose(counted.summary(), plain.summary())
    assert_allclose(counted.anova(), plain.anova())
    assert_allclose(counted.f_test().statistic, plain.f_test().statistic)


@pytest.mark.filterwarnings("ignore:the columns are collinear")
@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("scheme", ["rows", "wild", "residual"])
def test_bootstraps_have_the_law_of_the_repeated_rows(scheme, weights):
    ours, theirs = (
        m.bootstrap(scheme=scheme, method="studentized", n_resamples=8000, rng=seed)
        for seed, m in enumerate(both("y ~ x + g", weights=weights))
    )
    for pair in zip(ours.bootstrap_distribution, theirs.bootstrap_distribution):
        assert_same_law(*pair)
    # An end that is a 2.5% quantile has an error of 2.7 / sqrt(resamples) standard errors.
    slack = 2 * Z * 2.7 * np.sqrt(2 / 8000) * theirs.standard_error.to_numpy()
    for method in ("studentized", "corrected"):
        assert (
            abs(np.subtract(*(b.interval(method=method) for b in (ours, theirs)))) < slack
        ).all()


@pytest.mark.filterwarnings("ignore:the columns are collinear")
@pytest.mark.parametrize("scheme", ["rows", "wild", "residual"])
def test_the_parts_of_a_bootstrap_that_are_not_random_are_equal(scheme, never_repeated):
    ours, theirs = (
        m.bootstrap(scheme=scheme, n_resamples=999, rng=1)._distribution.refinements
        for m in both("y ~ x + g", weights="w")
    )
    runner = Runner()
    assert_allclose(ours.pivots(runner)[1], theirs.pivots(runner)[1])
    assert_allclose(*(r.correction(runner).standard_error for r in (ours, theirs)))
    if scheme != "wild":
        assert_allclose(*(r.correction(runner).df for r in (ours, theirs)))
    if scheme == "rows":
        assert_allclose(ours.acceleration(runner), theirs.acceleration(runner))


@pytest.mark.filterwarnings("ignore:the columns are collinear")
@pytest.mark.parametrize(
    ("scheme", "cluster"),
    [("rows", None), ("wild", None), ("residual", None), ("rows", "site"), ("wild", "site")],
)
def test_small_counts_and_clusters_give_the_same_draws(scheme, cluster):
    ours, theirs = (
        m.bootstrap(scheme=scheme, n_resamples=999, rng=1)
        for m in both("y ~ x", weights="w", cluster=cluster)
    )
    assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_allclose(ours.confidence_interval, theirs.confidence_interval, rtol=1e-6)


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize(("strata", "weights"), [(None, None), ("block", None), ("block", "w")])
@pytest.mark.parametrize(("term", "kind"), [("x", "classical"), ("x", "HC3"), ("g", "HC1")])
def test_permutations_have_the_law_of_the_repeated_rows(term, kind, strata, weights):
    ours, theirs = (
        m.permutation_test(term, strata=strata, n_resamples=8000, rng=1)
        for m in both(covariance=kind, weights=weights)
    )
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert_same_law(ours.null_distribution, theirs.null_distribution)


@pytest.mark.parametrize(("term", "cluster"), [("x", None), ("x", "site"), ("arm", "site")])
def test_small_counts_and_clusters_give_the_same_pvalue(term, cluster):
    ours, theirs = (
        m.permutation_test(term, strata="block", rng=1)
        for m in both("y ~ x + arm", cluster=cluster)
    )
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert ours.pvalue == theirs.pvalue


def test_a_table_of_counts_ties_as_fishers_test_does():
    from scipy import stats

    m = qx.linear_model([0, 1, 0, 1], [0, 0, 1, 1], counts=[200, 100, 185, 115])
    test = m.permutation_test("x", alternative="greater", n_resamples=10**5, rng=1)
    exact = stats.fisher_exact([[200, 100], [185, 115]], alternative="greater").pvalue
    assert abs(test.pvalue - exact) < Z * np.sqrt(exact * (1 - exact) / 10**5)


def test_billions_of_rows_are_never_made(monkeypatch):
    monkeypatch.setattr(repeating, "solve", None)
    table = tables()[0]
    m = qx.linear_model("y ~ x", data=table, counts=table.k * 10**9, covariance="HC3")
    assert m.n == table.k.sum() * 10**9
    assert f"{m.n:,} rows counted from 17" in repr(pickle.loads(pickle.dumps(m)))
    for scheme in ("rows", "wild"):
        found = m.bootstrap(scheme=scheme, n_resamples=2000, rng=1).standard_error
        assert_allclose(found, m.standard_error, rtol=Z / np.sqrt(4000))
    assert m.bootstrap(scheme="residual", n_resamples=999, rng=1).n_undefined.sum() == 0
    null = m.permutation_test("x", n_resamples=2000, rng=1).null_distribution
    assert_allclose(null.std(), 1, rtol=Z / np.sqrt(4000))


def test_a_simulated_likelihood_ratio_is_that_of_the_repeated_rows():
    ours, theirs = (
        qx.likelihood_ratio_test(null, full, n_resamples=200, rng=1)
        for null, full in zip(both("y ~ x", weights="w"), both(weights="w"))
    )
    assert ours.statistic == pytest.approx(theirs.statistic)
    assert_allclose(ours.null_distribution, theirs.null_distribution)


def test_as_many_distinct_rows_as_coefficients_are_fitted_exactly():
    with pytest.warns(qx.DegenerateDataWarning, match="exactly"):
        assert qx.linear_model([1, 3], [0, 1], counts=[4, 5]).df_residual == 7
    with pytest.raises(ValueError, match="collinear"):
        qx.linear_model([1, 3], [[0, 2], [1, 7]], counts=[4, 5])


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (-1, "'k'.* position 2.*negative"),
        (1.5, "'k'.* position 2.*whole"),
        (np.nan, "'k'.*missing"),
    ],
)
def test_bad_counts_are_named(count, message):
    table = {"y": [1, 2, 4, 3], "x": [0, 1, 2, 3], "k": [1, 2, count, 1]}
    with pytest.raises(ValueError, match=message):
        qx.linear_model("y ~ x", data=table, counts="k")


def test_a_dot_leaves_out_the_columns_that_keywords_name():
    y, x = np.random.default_rng(0).normal(size=(2, 12))
    table = {"y": y, "x": x, "n": 1 + np.arange(12) % 3, "w": np.exp(x), "site": np.arange(12) // 2}
    m = qx.linear_model("y ~ .", data=table, counts="n", weights="w", cluster="site")
    assert list(m.params.index) == ["Intercept", "x"]
