"""Tests of fit, simulated responses and quantile residuals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import quincunx as qx
from tests.fitting.models import KINDS, TABLE, fitted, repeated
from tests.laws import assert_rate
from tests.reference import case

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
SIMULATED = [kind for kind in KINDS if kind not in ("censored", "own")]


def test_a_gamma_has_the_statistic_and_the_null_of_scipy():
    test = fitted("family").goodness_of_fit(3999, rng=1)
    theirs = stats.goodness_of_fit(
        stats.gamma, TABLE.time, known_params={"loc": 0}, n_mc_samples=999, rng=1
    )
    assert_allclose(test.statistic, theirs.statistic, 1e-7)
    assert stats.ks_2samp(test.null_distribution, theirs.null_distribution).pvalue > 0.001
    assert test.pvalue == (1 + np.sum(test.null_distribution >= test.statistic)) / 4000


@pytest.mark.parametrize("kind", ["curve", "untraced", "formula", "offset", "binomial"])
def test_each_replicate_is_the_statistic_of_a_fresh_fit(kind):
    fit = fitted(kind)
    response = {"formula": "count", "offset": "events", "binomial": "dead"}.get(kind, "y")
    null = fit.goodness_of_fit(3, rng=5).null_distribution
    for drawn, replicate in zip(fit.simulate(3, rng=5), null):
        law = KINDS[kind](TABLE.assign(**{response: drawn})).distribution
        if law.discrete:
            naive = np.sum((drawn - law.mean()) ** 2 / law.var())
        else:
            u, rank = np.sort(law.cdf(drawn)), np.arange(1, 61)
            naive = -60 - np.mean((2 * rank - 1) * np.log(u * (1 - u[::-1])))
        assert_allclose(replicate, naive, 1e-4)


X = np.array([0, 0.1, 0.15, 0.2, 0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1.4, 2])
TRIALS = np.array([2, 30, 1, 5, 8, 3, 40, 2, 6, 9, 4, 12])
NULLS = {
    "gamma": (qx.Gamma(2, scale=np.exp(X)), X, {}),
    "Poisson": (qx.Poisson(np.exp(X)), X, {}),
    "binomial": (qx.Binomial(TRIALS, special.expit(X - 1)), X, {"n": TRIALS}),
    "binary": (qx.Binomial(1, special.expit(np.linspace(-1, 2, 50))), np.linspace(-1, 2, 50), {}),
    "negative binomial": (qx.NegativeBinomial(mu=5 * np.exp([*X, *X]), size=2), [*X, *X], {}),
}


@pytest.mark.parametrize("name", NULLS)
def test_the_level_holds_in_small_uneven_designs(name):
    (law, x, given), rng, pvalues = NULLS[name], np.random.default_rng(1), []
    for _ in range(200):
        fit = qx.fit(type(law), "y ~ x", {"x": x, "y": law.rvs(rng=rng)}, **given)
        pvalues.append(fit.goodness_of_fit(39, rng=rng).pvalue)
    assert_rate(np.sum(np.array(pvalues) <= 0.1), 200, 0.1)
    assert_rate(np.sum(np.array(pvalues) <= 0.5), 200, 0.5)


def test_wrong_models_are_rejected():
    rng = np.random.default_rng(1)
    x = rng.uniform(-2, 2, 400)
    data = {"x": x, "skewed": x + rng.exponential(size=400)}
    data["bent"] = rng.binomial(1, special.expit(x * x - 1))
    data["zeros"] = rng.poisson(20, 400) * (rng.random(400) < 0.7)
    _, quine = case("model_quine_negbin")
    for fit, statistic in [
        (qx.fit(qx.Normal, "skewed ~ x", data), None),
        (qx.fit(qx.Binomial, "bent ~ x", data), None),
        (qx.fit(qx.NegativeBinomial, "zeros", data), None),
        (qx.fit(qx.NegativeBinomial, "zeros", data), "anderson-darling"),
        (qx.fit(qx.Poisson, "Days ~ Eth + Sex + Age + Lrn", quine), None),
    ]:
        assert fit.goodness_of_fit(199, statistic=statistic, rng=1).pvalue <= 0.01


@pytest.mark.parametrize("kind", SIMULATED)
def test_every_kind_of_model_simulates_and_is_tested(kind):
    fit = fitted(kind)
    drawn = fit.simulate(500, rng=1)
    assert drawn.shape == (500, fit.n)
    assert drawn.dtype.kind == ("i" if fit.discrete else "f")
    assert_array_equal(fit.simulate(rng=1), drawn[0])
    if kind not in ("joint", "counts"):
        scores = (drawn.mean(axis=0) - fit.predict()) / stats.sem(drawn)
        assert np.abs(scores).max() < 4.5
    assert np.isfinite(fit.goodness_of_fit(19, rng=1).null_distribution).all()


def test_counts_are_repeated_rows():
    fit, whole = fitted("counts"), qx.fit(qx.Gamma, "time ~ x", repeated())
    assert_allclose(fit.simulate(rng=1), whole.simulate(rng=1), 1e-6)
    assert_allclose(fit.quantile_residuals(), whole.quantile_residuals(), 1e-6)
    ours, theirs = (one.goodness_of_fit(99, rng=1) for one in (fit, whole))
    assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], 1e-6)


@pytest.mark.parametrize("kind", ["family", "binomial"])
def test_threads_change_no_replicate(kind):
    many, few = (
        fitted(kind).goodness_of_fit(count, statistic="anderson-darling", rng=1).null_distribution
        for count in (2999, 500)
    )
    assert_array_equal(many[:500], few)


def test_moments_are_refitted_by_moments():
    fit = qx.fit(qx.Gamma, TABLE.time, method="moments")
    again = qx.fit(qx.Gamma, fit.simulate(rng=1), method="moments").goodness_of_fit(1)
    assert_allclose(fit.goodness_of_fit(1, rng=1).null_distribution, again.statistic)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("censored").goodness_of_fit(), "cannot be simulated"),
        (lambda: fitted("censored").simulate(), "cannot be simulated"),
        (lambda: fitted("own").goodness_of_fit(), "state the model with a family"),
        (lambda: fitted("own").quantile_residuals(), "state the model with a family"),
        (lambda: fitted("own").simulate(), "cannot simulate"),
        (lambda: fitted("family").goodness_of_fit(statistic="pearson"), "for counts"),
        (lambda: fitted("family").simulate(10**12), "memory|GiB"),
        (lambda: qx.fit(qx.Binomial, "died ~ group", TABLE).goodness_of_fit(), "nothing to test"),
        (lambda: qx.fit(qx.Normal, [1, 2]).goodness_of_fit(), "nothing to test"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        call()


def test_normal_residuals_are_standardised_even_far_out():
    y = np.append(TABLE.y - 7, 60)
    assert_allclose(qx.fit(qx.Normal, y, sigma=2).quantile_residuals(), (y - y.mean()) / 2, 1e-8)


def test_residuals_of_counts_and_of_censored_rows_are_normal():
    rng = np.random.default_rng(1)
    x, life, end = rng.uniform(size=3000), rng.weibull(2, 3000), rng.exponential(size=3000)
    data = {"x": x, "k": rng.poisson(np.exp(x - 1)), "t": np.fmin(life, end), "alive": life > end}
    fits = qx.fit(qx.Poisson, "k ~ x", data), qx.fit(qx.Weibull, "t", data, right_censored="alive")
    for fit in fits:
        assert stats.kstest(fit.quantile_residuals(rng=1), "norm").pvalue > 0.01


def test_single_trials_at_few_doses_are_added_up_by_dose():
    dose, dead = np.repeat([0.0, 1, 2, 3], 15), np.array([2, 9, 6, 13])
    rows = {"dose": dose, "dead": 1 * (np.arange(15) < dead[:, None]).ravel()}
    fit = qx.fit(qx.Binomial, "dead ~ dose", data=rows)
    p = fit.predict({"dose": [0, 1, 2, 3]})
    pearson = ((dead - 15 * p) ** 2 / (15 * p * (1 - p))).sum()
    assert_allclose(fit.goodness_of_fit(99, rng=1).statistic, pearson)


def test_the_rows_on_a_fitted_end_have_the_residuals_of_their_ranks():
    x = np.sort(np.random.default_rng(1).random(20))
    residuals = qx.fit(qx.Uniform, x).quantile_residuals()
    assert_allclose(residuals[[0, -1]], special.ndtri([0.025, 0.975]))
