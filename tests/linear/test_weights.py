"""Weights are precisions, as in statsmodels' WLS and R's lm."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.laws import assert_rate
from tests.linear import naive

sm = pytest.importorskip("statsmodels.api")


def sample(n=40, p=3):
    return *naive.sample(n, p), np.random.default_rng(1).lognormal(size=n)


@pytest.mark.parametrize("kind", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_matches_statsmodels(kind):
    y, X, design, w = sample()
    m = qx.linear_model(y, X, weights=w, covariance=kind)
    theirs = sm.WLS(y, design, w).fit(cov_type=kind.replace("classical", "nonrobust"), use_t=True)
    assert_allclose(m.params, theirs.params)
    assert_allclose(m.covariance, theirs.cov_params())
    assert_allclose(m.pvalue, theirs.pvalues)
    assert_allclose(m.residuals, theirs.resid)
    assert_allclose(m.fitted, theirs.fittedvalues)
    assert_allclose(m.predict(), theirs.fittedvalues)
    assert_allclose(
        [m.loglik, m.r_squared, m.adjusted_r_squared, m.sigma**2, m.f_test().statistic],
        [theirs.llf, theirs.rsquared, theirs.rsquared_adj, theirs.scale, theirs.fvalue],
    )
    for ours, bands in [
        (m.predict(interval="prediction"), theirs.get_prediction()),
        (
            m.predict(X[:2], interval="prediction", weights=[2, 5]),
            theirs.get_prediction(design[:2], weights=np.array([2, 5])),
        ),
    ]:
        assert_allclose(ours[["low", "high"]], bands.conf_int(obs=True))
    assert ("taken as precisions" in repr(m)) == (kind == "classical")


def test_influence_and_resampling_are_those_of_the_scaled_rows():
    y, X, design, w = sample()
    m, root = qx.linear_model(y, X, weights=w), np.sqrt(w)
    scaled = qx.linear_model(y * root, design * root[:, None], intercept=False)
    assert_allclose(m.leverage, scaled.leverage)
    assert_allclose(m.cooks_distance, scaled.cooks_distance)
    for scheme in ("rows", "wild", "residual"):
        ours, theirs = (k.bootstrap(scheme=scheme, n_resamples=999, rng=1) for k in (m, scaled))
        assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution)
        assert_allclose(ours.confidence_interval, theirs.confidence_interval)
        assert_allclose(*(b.interval(method="studentized") for b in (ours, theirs)))
        assert ("precisions" in repr(ours)) == (scheme == "residual")
    assert m.permutation_test("x1", rng=1).pvalue == scaled.permutation_test("x2", rng=1).pvalue


def test_rows_of_weight_zero_are_not_there():
    y, X, _, w = sample()
    table = pd.DataFrame({"y": y, "x": X[:, 0], "g": [*"ab" * 19, "c", "a"], "w": w})
    table.loc[38:, "w"], table.loc[39, "y"] = 0, np.nan
    m, without = (qx.linear_model("y ~ x + g", data=t, weights="w") for t in (table, table[:38]))
    assert (m.n, m.df_residual, m.n_omitted) == (38, 35, 0)
    assert repr(m) == repr(without)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_only_sigma_depends_on_their_unit(unit):
    y, X, _, w = sample()
    m, other = (qx.linear_model(y, X, weights=w * k) for k in (1, unit))
    assert_allclose(other.summary(), m.summary())
    assert_allclose([other.loglik, other.sigma], [m.loglik, m.sigma * unit**0.5])


def test_a_large_offset_loses_no_digits():
    y, _, _, w = sample()
    x = np.arange(40.0)
    near, far = (qx.linear_model(y, x + offset, weights=w) for offset in (0, 1e11))
    assert_allclose(far.summary().loc["x"], near.summary().loc["x"], rtol=1e-9)


def test_new_rows_take_their_weights_from_the_same_column():
    y, X, _, w = sample()
    m = qx.linear_model("y ~ x", data={"y": y, "x": X[:, 0], "w": w}, weights="w")
    by_name = m.predict({"x": [0, 1], "w": [4, 4]}, interval="prediction")
    assert_allclose(by_name, m.predict({"x": [0, 1]}, interval="prediction", weights=4))
    with pytest.warns(qx.QuincunxWarning, match="taken to have 1"):
        assumed = m.predict({"x": [0, 1]}, interval="prediction")
    assert_allclose(assumed, m.predict({"x": [0, 1]}, interval="prediction", weights=1))
    assert_allclose(m.predict(interval="prediction", weights="w"), m.predict(interval="prediction"))
    for weights, message in [([1, 2, 3], "3 values for 2 rows"), ([1, -2], "negative")]:
        with pytest.raises(ValueError, match=message):
            m.predict({"x": [0, 1]}, interval="prediction", weights=weights)


@pytest.mark.parametrize(("kind", "are_precisions"), [("classical", True), ("HC3", False)])
def test_intervals_cover(kind, are_precisions):
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(600):
        x, w = rng.normal(size=60), rng.lognormal(0, 0.8, 60)
        m = qx.linear_model(
            rng.normal(size=60) / np.sqrt(w) ** are_precisions, x, weights=w, covariance=kind
        )
        covered += m.pvalue.to_numpy() > 0.05
    for hits in covered:
        assert_rate(hits, 600, 0.95)


def test_a_simulated_likelihood_ratio_has_the_law_of_the_f_test():
    y, X, _, w = sample(12, 2)
    null = qx.linear_model("y ~ 1", data={"y": y}, weights=w)
    full = qx.linear_model(y, X, weights=w)
    test = qx.likelihood_ratio_test(null, full, n_resamples=20_000, rng=1)
    assert_rate(test.pvalue * 20_000, 20_000, full.pvalue["x1"])
