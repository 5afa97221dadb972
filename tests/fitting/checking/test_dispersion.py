"""Pearson's dispersion, and the warning when it is plainly too large."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import quincunx as qx
from tests.fitting.models import TABLE, fitted, repeated
from tests.reference import case


def warnings_of(*args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        qx.fit(*args, **options)
    return [str(w.message) for w in caught if w.category is qx.OverdispersionWarning]


def test_the_boars_say_so_when_fitted_and_when_printed():
    _, boars = case("mle_boar_binomial")
    with pytest.warns(qx.OverdispersionWarning, match="251 times.*qx.BetaBinomial") as caught:
        fit = qx.fit(qx.Binomial, "deaths", boars, n="cases")
    assert caught[0].filename == __file__
    assert round(fit.dispersion) == 251
    assert "251 times" in repr(fit)
    assert not warnings_of(qx.BetaBinomial, "deaths", boars, n="cases")


def test_it_is_that_of_statsmodels():
    record, quine = case("model_quine_negbin")
    formula = record["spec"]["formula"]
    with pytest.warns(qx.OverdispersionWarning, match="13 times.*qx.NegativeBinomial"):
        fit = qx.fit(qx.Poisson, formula, quine)
    theirs = smf.glm(formula, quine, family=sm.families.Poisson()).fit(tol=1e-13)
    assert_allclose(fit.dispersion, theirs.pearson_chi2 / theirs.df_resid)

    data = TABLE.assign(lived=TABLE.trials - TABLE.dead)
    theirs = smf.glm("dead + lived ~ x + group", data, family=sm.families.Binomial()).fit(tol=1e-13)
    assert_allclose(fitted("binomial").dispersion, theirs.pearson_chi2 / theirs.df_resid)


def test_other_kinds_of_model():
    assert_allclose(fitted("curve").dispersion, 60 / 57)
    assert_allclose(
        fitted("counts").dispersion, qx.fit(qx.Gamma, "time ~ x", repeated()).dispersion
    )
    assert_allclose(fitted("joint").dispersion, (60 + 58 * fitted("family").dispersion) / 116)
    assert np.isnan(qx.fit(qx.Poisson, [3]).dispersion)
    assert np.isnan(qx.fit(qx.StudentT, TABLE.y, df=2).dispersion)
    for kind, message in ("own", "with a family"), ("censored", "no Pearson residuals"):
        with pytest.raises(ValueError, match=message):
            _ = fitted(kind).dispersion


@pytest.mark.parametrize(("size", "mean"), [(4, 20), (12, 2), (100, 0.1), (300, 0.02), (40, 500)])
def test_right_models_almost_never_warn(size, mean):
    """At the promised rate of 1 in 10,000, two alarms among these have a chance of 1 in 2,000."""
    rng, x, alarms = np.random.default_rng(size), np.linspace(-1, 1, size), 0
    trials = rng.integers(1, 4 * mean + 4, size)
    for _ in range(150):
        counts = rng.poisson(mean * np.exp(x))
        dead = rng.binomial(trials, special.expit(np.log(mean / trials.mean())))
        if counts[: size // 2].any() and counts[size // 2 :].any():
            alarms += len(warnings_of(qx.Poisson, "y ~ x", {"x": x, "y": counts}))
        alarms += len(warnings_of(qx.Binomial, dead, n=trials))
    assert alarms <= 1


@pytest.mark.parametrize(("size", "mean"), [(15, 50), (60, 3), (600, 0.2)])
def test_five_times_the_variance_nearly_always_warns(size, mean):
    counts = qx.NegativeBinomial(mu=mean, size=mean / 4).rvs((50, size), rng=1)
    assert sum(len(warnings_of(qx.Poisson, row)) for row in counts) >= 35


def test_curves_counts_moments_and_joint_models_warn_too():
    data = TABLE.assign(many=TABLE.trials**2)
    for curve in (lambda x, a: a + 0 * x), (lambda x, a: a + 0 * x if a > 0 else x):
        assert warnings_of(qx.Poisson, "many", data, rate=curve, start={"a": 1})
    assert warnings_of(qx.Poisson, "many", data, method="moments")
    assert warnings_of(qx.Poisson, [0, 1, 7], counts=[50, 20, 10])
    both = qx.joint(qx.Likelihood(qx.Normal, "y", data), qx.Likelihood(qx.Poisson, "many", data))
    with pytest.warns(qx.OverdispersionWarning, match="many varies"):
        both.fit()


def test_a_slight_excess_does_not_matter_however_sure_it_is():
    assert not warnings_of(qx.Poisson, qx.NegativeBinomial(mu=10, size=40).rvs(20_000, rng=1))


@pytest.mark.parametrize("groups", [4, 30], ids=["one by one", "as a batch"])
@pytest.mark.parametrize(
    ("response", "given"),
    [("y", {}), ("y ~ x", {}), ("y", {"rate": lambda x, a: a + x, "start": {"a": 9}})],
    ids=["family", "formula", "curve"],
)
def test_groups_warn_once_and_name_the_worst(groups, response, given):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"g": np.arange(20 * groups) % groups, "x": rng.random(20 * groups)})
    data["y"] = rng.poisson(20 + 9 * data.g + data.x)
    assert not warnings_of(qx.Poisson, response, data, by="g", **given)
    data.loc[data.g == 1, "y"] = rng.negative_binomial(2, 0.05, 20)
    (message,) = warnings_of(qx.Poisson, response, data, by="g", **given)
    (alone,) = warnings_of(qx.Poisson, response, data[data.g == 1], **given)
    assert message == f"in 1 of {groups} groups (1) {alone}"


def test_many_tiny_groups_warn_by_their_total():
    y = qx.NegativeBinomial(mu=20, size=20).rvs(600, rng=1)
    (message,) = warnings_of(qx.Poisson, y, by=np.arange(600) // 3)
    assert "groups" in message
