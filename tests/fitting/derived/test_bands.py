"""Confidence bands and prediction intervals, beside statsmodels and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special, stats

import quincunx as qx
from tests.fitting.models import TABLE, fitted, repeated
from tests.laws import assert_rate
from tests.reference import case

NEW = pd.DataFrame({"x": [0.1, 2, 9], "group": list("cab"), "exposure": [1, 5, 2.0]}, list("pqr"))
ENDS = ["low", "high"]


def assert_like(ours, theirs, rtol=1e-6):
    assert_allclose(ours, theirs[["mean", "mean_ci_lower", "mean_ci_upper"]], rtol)


def test_a_poisson_band_with_an_offset_is_that_of_statsmodels():
    record, data = case("model_insurance_offset")
    formula, offset = record["spec"]["formula"], np.log(data["Holders"])
    fit = qx.fit(qx.Poisson, formula, data, offset="np.log(Holders)")
    theirs = smf.glm(formula, data, family=sm.families.Poisson(), offset=offset).fit(tol=1e-13)
    table = theirs.get_prediction(data, offset=offset).summary_frame(0.1)
    for rows in None, data:
        assert_like(fit.predict(rows, interval="confidence", confidence_level=0.9), table)
    rates = fit.predict(data, interval="confidence", offset=0)
    assert_like(rates, theirs.get_prediction(data, offset=0 * offset).summary_frame())


def test_a_binomial_band_is_of_the_proportion_unless_there_are_trials():
    data = TABLE.assign(lived=TABLE.trials - TABLE.dead)
    theirs = smf.glm("dead + lived ~ x + group", data, family=sm.families.Binomial()).fit(tol=1e-13)
    band = fitted("binomial").predict(NEW, interval="confidence")
    assert_like(band, theirs.get_prediction(NEW).summary_frame())
    assert list(band.index) == list("pqr")
    assert_allclose(fitted("binomial").predict(NEW, interval="confidence", n=20), 20 * band)


@pytest.mark.parametrize("as_curve", [False, True])
def test_normal_errors_give_the_bands_of_least_squares(as_curve):
    data, line = TABLE[:7], {"mu": lambda x, a, b: a + b * x, "start": {"a": 0, "b": 0}}
    fit = qx.fit(qx.Normal, "y", data, **line) if as_curve else qx.fit(qx.Normal, "y ~ x", data)
    theirs = smf.ols("y ~ x", data).fit().get_prediction(NEW).summary_frame()
    assert_like(fit.predict(NEW, interval="confidence"), theirs, 2e-3)
    found = fit.predict(NEW, interval="prediction")[ENDS]
    assert_allclose(found, theirs[["obs_ci_lower", "obs_ci_upper"]], 2e-3)


def test_a_small_group_with_its_own_sigma_gets_its_own_t():
    data = {"y": TABLE.y[:44], "group": ["a"] * 4 + ["b"] * 40}
    band = qx.fit(qx.Normal, "y ~ group", data, sigma="~ group").predict(interval="confidence")
    assert_allclose(
        band[ENDS].iloc[0], stats.ttest_1samp(TABLE.y[:4], 0).confidence_interval(), 5e-3
    )


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_tracing_and_counts_change_nothing(interval):
    curve, untraced = (fitted(k).predict(NEW, interval=interval) for k in ("curve", "untraced"))
    assert_allclose(untraced, curve, 1e-3)
    whole = qx.fit(qx.Gamma, "time ~ x", repeated()).predict(NEW, interval=interval)
    assert_allclose(fitted("counts").predict(NEW, interval=interval), whole, 1e-6)


def test_a_group_with_no_events_gets_its_profile_interval():
    data = {"y": [0, 0, 0, 2, 5, 3], "group": list("aaabbb")}
    with pytest.warns(UserWarning, match="limit"):
        band = qx.fit(qx.Poisson, "y ~ group", data).predict(interval="confidence")
    assert_allclose(band.iloc[0], [0, 0, stats.chi2.ppf(0.95, 1) / 6], 1e-5, 1e-9)
    assert_allclose(
        band.iloc[3], 10 / 3 * np.exp(np.array([0, -1.959964, 1.959964]) / 10**0.5), 1e-5
    )


def test_profiled_rows_keep_their_own_trials_and_offsets():
    data = {"y": [0, 0, 2, 5], "group": list("aabb"), "n": [4, 16, 9, 9]}
    with pytest.warns(UserWarning, match="limit"):
        binomial = qx.fit(qx.Binomial, "y ~ group", data, n="n")
    with pytest.warns(UserWarning, match="limit"):
        poisson = qx.fit(qx.Poisson, "y ~ group", data, offset="np.log(n)")
    rate = stats.chi2.ppf(0.95, 1) / 40
    for fit, most in (binomial, -np.expm1(-rate)), (poisson, rate):
        assert_allclose(fit.predict(interval="confidence").high[:2], [4 * most, 16 * most], 1e-5)


def test_a_new_count_allows_for_the_error_of_its_mean():
    """Given one count, another with the same mean is binomial on their total."""
    _, low, high = qx.fit(qx.Poisson, [400]).predict(interval="prediction").to_numpy()[0]
    new = np.arange(300, 500)
    likely = new[np.abs(new - 400) < 1.96 * np.sqrt(new + 400)]
    assert_allclose([low, high], likely[[0, -1]], atol=2)
    known = qx.fit(qx.Poisson, [400], fixed={"rate": 400}).predict(interval="prediction")
    assert_allclose(known[ENDS].iloc[0], stats.poisson.interval(0.95, 400))


def test_a_missing_row_is_missing_and_omitted_rows_keep_their_labels():
    fit = fitted("formula")
    for interval in "confidence", "prediction":
        band = fit.predict(NEW.assign(x=[1, np.nan, 2]), interval=interval)
        assert band.isna().sum(axis=1).tolist() == [0, 3, 0]
    holes = TABLE.assign(x=TABLE.x.where(TABLE.index != 1))
    band = qx.fit(qx.Normal, "y ~ x", holes, nan_policy="omit").predict(interval="confidence")
    assert list(band.index[:2]) == [0, 2]


def test_refusals():
    for kind in "own", "joint":
        with pytest.raises(ValueError, match="no mean response"):
            fitted(kind).predict(interval="confidence")
    with pytest.raises(ValueError, match="moments"):
        qx.fit(qx.Gamma, TABLE.time, method="moments").predict(interval="confidence")
    with pytest.raises(ValueError, match="prediction"):
        fitted("formula").predict(interval="predict")
    with pytest.raises(ValueError, match="group"):
        fitted("formula").predict(NEW.assign(group="new"), interval="confidence")


X = np.array([0, 0.1, 0.15, 0.2, 0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1.4, 2])
TRUTHS = {
    "gamma": (qx.Gamma, lambda x: qx.Gamma(3, scale=np.exp(x) / 3)),
    "log-normal": (qx.LogNormal, lambda x: qx.LogNormal(x, 0.5)),
    "Weibull": (qx.Weibull, lambda x: qx.Weibull(2, scale=np.exp(x))),
    "Poisson": (qx.Poisson, lambda x: qx.Poisson(40 * np.exp(x))),
    "beta": (qx.BetaProportion, lambda x: qx.BetaProportion(special.expit(x - 1), 12)),
}


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
@pytest.mark.parametrize("name", TRUTHS)
def test_coverage_at_the_far_end_of_twelve_uneven_rows(name):
    family, law = TRUTHS[name]
    rng, new, truth, means, shares = np.random.default_rng(2), {"x": [2.0]}, law(2.0), [], []
    for _ in range(120):
        fit = qx.fit(family, "y ~ x", {"x": X, "y": law(X).rvs(rng=rng)})
        _, low, high = fit.predict(new, interval="confidence", confidence_level=0.8).to_numpy()[0]
        means.append(low < truth.mean() < high)
        _, low, high = fit.predict(new, interval="prediction").to_numpy()[0]
        shares.append(truth.cdf(high) - truth.cdf(low - truth.discrete))
    assert_rate(sum(means), len(means), 0.8)
    assert abs(np.mean(shares) - 0.95) < 3.3 * stats.sem(shares) + 0.01


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_maximum_on_an_edge_has_the_band_of_a_shifted_intercept(link):
    data = {"x": np.arange(8.0), "y": [1, 1, 3, 4, 6, 9, 10, 10]}
    fit = qx.fit(qx.Binomial, "y ~ x", data, n=10, link=link)
    assert fit.standard_error.isna().all()
    band = fit.predict({"x": [1.5, 5]}, interval="confidence")
    for x, ends in zip([1.5, 5], band[["low", "high"]].to_numpy()):
        shifted = qx.fit(qx.Binomial, f"y ~ I(x - {x})", data, n=10, link=link).interval()
        intercept = np.array(shifted)[:, 0]
        assert_allclose(ends, 10 * (np.exp(intercept) if link == "log" else intercept), 1e-4)


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", [qx.Poisson, qx.Binomial], ids=["counts", "trials"])
def test_a_band_and_an_interval_slide_alike_along_an_edge(family, seed):
    rng = np.random.default_rng(seed)
    data = {"x": (x := rng.uniform(0, 2, 45)), "g": np.arange(45) % 3}
    data["y"] = rng.poisson(3 * x * (x > 1)) if family is qx.Poisson else rng.random(45) < x / 2
    fit, shifted = (
        qx.fit(family, f"y ~ {term} + C(g)", data, link="identity") for term in ("x", "I(x - 0.5)")
    )
    assert fit.standard_error.isna().all()
    band = fit.predict({"x": 0.5, "g": 0}, interval="confidence").loc[0, ["low", "high"]]
    assert_allclose(np.ravel(shifted.interval(parameters="Intercept")), band, 1e-3)


def test_a_mean_that_the_family_cannot_have_gets_no_interval():
    data = {"x": np.arange(8.0), "y": [2, 3, 3, 6, 5, 8, 7, 11]}
    fit = qx.fit(qx.Poisson, "y", rate=lambda x, a, b: a + b * x, data=data, start={"a": 2, "b": 1})
    with pytest.warns(qx.QuincunxWarning, match="does not reach that far"):
        band = fit.predict({"x": [3, -50]}, interval="confidence")
    assert band[ENDS].isna().to_numpy().tolist() == [[False, False], [True, True]]
