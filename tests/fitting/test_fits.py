"""Fits that must be found, and fits that must be refused."""

import contextlib
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy import exp, log
from numpy.testing import assert_allclose
from scipy import optimize, stats

import quincunx as qx
from tests.fitting.curves import AB, COUNTS, compiled_hill, hill, line, logistic, saturating
from tests.laws import assert_rate

from_function = qx.Likelihood.from_function
FIVE = np.array([1.0, 2, 3, 5, 9])
X = np.linspace(1, 10, 20)
NOISE = np.random.default_rng(1).normal(size=20)


def assert_highest(likelihood, fit, near):
    """No higher than SciPy's simplex gets from the truth, which shares nothing with our search."""
    names, scale = list(near), np.array(list(near.values()), float)
    found = optimize.minimize(
        lambda ratios: -max(likelihood.loglik(**dict(zip(names, ratios * scale))), -1e300),
        np.ones(scale.size),
        method="Nelder-Mead",
    )
    assert fit.loglik > -found.fun - 1e-6
    assert fit.loglik == pytest.approx(likelihood.loglik(**fit.params), abs=1e-9)


LAWS = [
    (qx.Normal(150, 10), ()),
    (qx.LogNormal(-20, 0.4), ()),
    (qx.TruncatedNormal(1, 2, 0, 5), ("low", "high")),
    (qx.StudentT(3, 1e6, 2e3), ()),
    (qx.ContaminatedNormal(5, 1, 0.1, 8), ()),
    (qx.Uniform(2, 7), ()),
    (qx.Exponential(1e-7), ()),
    (qx.Gamma(0.3, scale=50), ()),
    (qx.Beta(0.4, 200), ()),
    (qx.BetaProportion(0.7, 9), ()),
    (qx.BetaBinomial(12, 0.3, 2), ("n",)),
    (qx.Binomial(30, 0.9), ("n",)),
    (qx.Poisson(4e5), ()),
    (qx.Geometric(0.02), ()),
    (qx.NegativeBinomial(mu=8, size=0.4), ()),
]


@pytest.mark.parametrize(("law", "given"), LAWS, ids=[type(law).__name__ for law, _ in LAWS])
def test_every_family_finds_its_maximum_and_covers_the_truth(law, given):
    truth = {name: value for name, value in law.params.items() if name not in given}
    known = {name: law.params[name] for name in given}
    likelihood = qx.Likelihood(type(law), law.rvs(300, rng=1), **known)
    fit = likelihood.fit()
    assert_highest(likelihood, fit, truth)
    # At a level of one half, intervals that are too wide fail as surely as those too narrow.
    runs, hits = 150, np.zeros((2, len(truth)))
    for x in law.rvs((runs, 300), rng=2):
        fit = qx.fit(type(law), x, **known)
        for row, level in zip(hits, (0.5, 0.95)):
            low, high = fit.interval(level)
            row += [low[name] <= value <= high[name] for name, value in truth.items()]
    for row, level in zip(hits, (0.5, 0.95)):
        for count in row:
            assert_rate(count, runs, level)


@pytest.mark.parametrize("power", range(-9, 10, 3))
def test_gamma_does_not_depend_on_units(power):
    fit = qx.fit(qx.Gamma, FIVE * 10.0**power)
    assert_allclose(fit.params, [2.026255, 1.974085 * 10.0**power], 1e-6)
    assert_allclose(fit.standard_error["shape"], 1.191108, 1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e6])
@pytest.mark.parametrize("total", [True, False])
def test_own_normal_likelihood_from_a_start_in_other_units(unit, total):
    def loglik(mu, sigma):
        terms = stats.norm.logpdf(FIVE * unit, mu, sigma)
        return terms.sum() if total else terms

    fit = from_function(loglik).fit({"mu": 0, "sigma": 1})
    assert_allclose(fit.params / unit, [4, 8**0.5], 1e-7)
    assert_allclose(fit.standard_error / unit, [(8 / 5) ** 0.5, 0.8**0.5], 1e-5)
    assert np.isnan(fit.bic) == total


@pytest.mark.parametrize("family", [qx.Normal, qx.StudentT, qx.LogNormal])
@pytest.mark.parametrize(("across", "up"), [(1e-7, 1e9), (1e8, 1e-6)])
def test_curves_do_not_depend_on_units(family, across, up):
    data = saturating()
    given = {"mu": (lambda x, a, b: log(hill(x, a, b))) if family is qx.LogNormal else hill}
    given |= {"df": 4} if family is qx.StudentT else {}
    plain = qx.fit(family, "y", data, start=AB, **given)
    scaled = qx.fit(family, data["y"] * up, {"x": data["x"] * across}, start=AB, **given)
    units = [across, up, 1 if family is qx.LogNormal else up]
    assert_allclose(scaled.params / units, plain.params, 1e-7)
    assert_allclose(scaled.standard_error / units, plain.standard_error, 1e-4)
    assert_allclose(np.array(scaled.interval()) / units, plain.interval(), 1e-5)


def field_models():
    rng, year, age = np.random.default_rng(3), np.arange(1980, 2021.0), np.linspace(0, 10, 40)
    stamp = 1.7e9 + 600 * np.arange(60)

    def drawn(family, name, function, columns, truth, **given):
        own = {k: v for k, v in truth.items() if k in ("sigma", "size", "shape")}
        curve = {k: v for k, v in truth.items() if k not in own}
        y = family(**{name: function(*columns.values(), **curve)}, **own, **given).rvs(rng=rng)
        return qx.Likelihood(family, y, columns, **{name: function}, **given), truth, curve

    yield drawn(qx.Binomial, "p", logistic, {"x": year}, {"a": -400, "b": 0.2}, n=20)
    trend = {"a": 1e-42, "b": 0.05, "size": 5}
    yield drawn(qx.NegativeBinomial, "mu", lambda x, a, b: a * exp(b * x), {"x": year}, trend)
    yield drawn(
        qx.Normal,
        "mu",
        lambda t, K, t0, s: K / (1 + exp((t0 - t) / s)),
        {"t": stamp},
        {"K": 3e-6, "t0": stamp[25], "s": 3000, "sigma": 1e-7},
    )
    yield drawn(
        qx.LogNormal,
        "mu",
        lambda age, L, k, t0: log(L * (1 - exp(-k * (age - t0)))),
        {"age": age},
        {"L": 800, "k": 0.3, "t0": -0.5, "sigma": 0.1},
    )
    ricker = {"a": 1e-3, "b": 4e-5, "shape": 5}
    stock = {"x": 1e3 + 1e4 * age}
    yield drawn(qx.Gamma, "scale", lambda x, a, b: a * x * exp(-b * x), stock, ricker)
    stick = {"a": 1, "b": 2, "k": 4, "sigma": 1}
    yield drawn(qx.Normal, "mu", lambda x, a, b, k: a + b * np.minimum(x, k), {"x": age}, stick)


@pytest.mark.parametrize("number", range(6))
def test_field_models_from_a_start_of_ones(number):
    likelihood, truth, curve = list(field_models())[number]
    assert_highest(likelihood, likelihood.fit(dict.fromkeys(curve, 1)), truth)


def test_compiled_and_plain_functions_agree():
    fits = [qx.fit(qx.Normal, "y", saturating(), mu=f, start=AB) for f in (hill, compiled_hill)]
    assert_allclose(fits[0].params, fits[1].params, 1e-9)


@pytest.mark.parametrize("uses_every_row", [False, True])
def test_large_data_match_least_squares(uses_every_row):
    data = saturating(20_000)
    mean = (lambda x, a, b: hill(x, a, b) + x.mean()) if uses_every_row else hill
    fit = qx.fit(qx.Normal, "y", data, mu=mean, start={"a": -5.05, "b": 1})
    expected = optimize.curve_fit(mean, data["x"], data["y"], [2, 30], ftol=1e-15, xtol=1e-15)[0]
    assert_allclose(fit.params[:2], expected, 1e-6)


def test_a_rare_group_that_a_subsample_would_miss():
    rng, rare = np.random.default_rng(1), np.arange(20_000) < 4
    y = np.where(rare, [1, 0, 1, 1] * 5000, rng.random(rare.size) < 0.3)
    fit = qx.fit(qx.Binomial, y, {"x": rare}, n=1, p=logistic, start=AB)
    assert_allclose(fit.predict()[[0, -1]], [0.75, y[~rare].mean()], 1e-7)


@pytest.mark.parametrize("own", [True, False])
def test_cauchy_leaves_its_lower_peak(own):
    x = np.array([-10, -9.5, 9, 9.5, 10])
    likelihood = qx.Likelihood(qx.StudentT, x, df=1, sigma=1)
    if own:
        likelihood = from_function(lambda mu: -np.log1p((x - mu) ** 2))
    fit = likelihood.fit({"mu": -9})
    assert_allclose([fit.params["mu"], fit.other_optima[0]["mu"]], [9.44693, -9.65542], 1e-6)


def test_a_mixture_from_a_start_in_which_the_components_coincide():
    rng = np.random.default_rng(1)
    x = np.r_[rng.normal(0, 1, 120), rng.normal(4, 0.5, 60)]

    def loglik(x, w, m1, s1, m2, s2):
        first, second = (exp(-0.5 * ((x - m) / s) ** 2) / s for m, s in ((m1, s1), (m2, s2)))
        return log(w * first + (1 - w) * second)

    likelihood = from_function(loglik, x)
    bounds = {"w": (0, 1), "s1": (0, None), "s2": (0, None)}
    fit = likelihood.fit({"w": 0.5, "m1": 1, "s1": 1, "m2": 1, "s2": 1}, bounds=bounds)
    assert_highest(likelihood, fit, {"w": 0.66, "m1": 0.1, "s1": 1, "m2": 4, "s2": 0.5})
    low, high = fit.interval()
    assert (high - low).max() < 0.5, "the same mixture with its labels swapped is no rival"


def test_a_curve_that_fits_to_13_digits():
    fit = qx.fit(qx.Normal, hill(X, 2, 3) + 1e-13 * NOISE, {"x": X}, mu=hill, start=AB)
    assert_allclose(fit.params[:2], [2, 3], 1e-11)
    low, high = fit.interval()
    assert_allclose((high - low)[:2], 4.1 * fit.standard_error[:2], 0.02)
    assert_allclose(fit.bootstrap(200, rng=1).standard_error[:2], fit.standard_error[:2], 0.25)


def test_a_negative_binomial_that_is_a_poisson():
    fit = qx.fit(qx.NegativeBinomial, COUNTS)
    assert_allclose(fit.params, [3, np.inf])
    assert_allclose(fit.loglik, -12.5427450, 1e-8)
    assert fit.at_bound == ("size",)
    assert np.isnan(fit.standard_error["size"])
    assert fit.interval().high["size"] == np.inf


@pytest.mark.parametrize("own", [True, False])
def test_no_successes(own):
    likelihood = qx.Likelihood(qx.Binomial, 0, n=10)
    if own:
        likelihood = from_function(lambda p: 0 * log(p) + 10 * log(1 - p))
    fit = likelihood.fit({"p": 0.5}, bounds={"p": (0, 1)})
    assert (fit.params["p"], fit.at_bound) == (0, ("p",))
    assert_allclose(np.ravel(fit.interval()), [0, 0.174753], 2e-6)


def test_bounds_hold_an_estimate_and_let_go_of_a_start():
    falling = qx.fit(qx.Normal, NOISE - X, {"x": X}, mu=line, start=AB, bounds={"b": (0, None)})
    assert falling.at_bound == ("b",)
    assert_allclose(falling.params, [np.mean(NOISE - X), 0, np.std(NOISE - X)], 1e-7)
    wide = {"a": (-1e30, 1e30), "b": (0, 1e12)}
    rising = qx.fit(qx.Normal, NOISE + X, {"x": X}, mu=line, start={"a": 1, "b": 0}, bounds=wide)
    assert_allclose(rising.params[:2], np.polyfit(X, NOISE + X, 1)[::-1], 1e-8)


def test_a_maximum_on_the_edge_of_what_is_possible():
    y, x = np.array([0, 0, 0, 1, 2, 5, 6, 9]), np.arange(8.0)
    fit = qx.fit(qx.Poisson, y, {"x": x}, rate=line, start=AB)
    assert_allclose(fit.params, [0, y.sum() / x.sum()], atol=1e-5)
    assert fit.at_bound == ("a",)


def test_a_maximum_at_a_kink():
    x = NOISE[:19]
    fit = from_function(lambda x, m, b: -abs(x - m) / b - log(2 * b), x).fit({"m": 9, "b": 1})
    assert_allclose(fit.params, [np.median(x), np.mean(abs(x - np.median(x)))], 1e-5)
    assert fit.standard_error.isna().all()
    assert "not smooth" in repr(fit)


def test_a_noisy_function():
    def loglik(x, mu, sigma):
        return stats.norm.logpdf(x, mu, sigma).astype(np.float32).sum()

    fit, exact = from_function(loglik, NOISE).fit({"mu": 1, "sigma": 2}), qx.fit(qx.Normal, NOISE)
    assert_allclose(fit.params, exact.params, atol=2e-3)
    assert_allclose(fit.standard_error, exact.standard_error, 0.05)


def test_a_function_that_raises_outside_its_domain():
    fit = from_function(lambda p: 3 * math.log(p) + 7 * math.log(1 - p)).fit({"p": 0.99})
    assert_allclose(fit.params, 0.3, 1e-8)


def test_a_function_that_is_higher_where_it_means_nothing():
    with pytest.warns(qx.QuincunxWarning, match="is higher at"):
        fit = from_function(lambda a: -((a - 1) ** 2) + np.maximum(-a, 0) ** 3).fit({"a": 1.2})
    assert_allclose(fit.params, 1, 1e-8)


def binary(y, x):
    return qx.Likelihood(qx.Binomial, y, {"x": x}, n=1, p=logistic)


REFUSED = {
    "constant": (lambda: qx.Likelihood(qx.Normal, [5] * 6), "unbounded.* sigma"),
    "one value": (lambda: qx.Likelihood(qx.Gamma, [5]), "unbounded.* (scale|shape)"),
    "constant t": (lambda: qx.Likelihood(qx.StudentT, [5] * 6, df=3), "unbounded.* sigma"),
    "exact": (lambda: qx.Likelihood(qx.Normal, 2 * X + 1, {"x": X}, mu=line), "unbounded.* sigma"),
    "separated": (lambda: binary([0, 0, 0, 1, 1, 1], range(6)), "unbounded.* b goes to \\+inf"),
    "nearly": (lambda: binary([0, 0, 1, 0, 1, 1], [1, 2, 3, 3, 5, 6]), "unbounded.* b goes"),
    "sum": (lambda: qx.Likelihood(qx.Normal, NOISE, mu=lambda a, b: a + b), "^a and b are not id"),
    "product": (
        lambda: qx.Likelihood(qx.Poisson, COUNTS, rate=lambda a, b: a * b),
        "^a and b are not identifiable",
    ),
    "unused": (lambda: qx.Likelihood(qx.Normal, NOISE, mu=lambda a, b: a), "^b is not ident"),
    "no outliers": (lambda: qx.Likelihood(qx.ContaminatedNormal, X), "inflation.* not ident"),
    "nowhere": (lambda: qx.Likelihood(qx.Poisson, [1], rate=lambda a, b: -a * a), "zero or undef"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_maximum_is_refused(name):
    build, message = REFUSED[name]
    likelihood = build()
    with pytest.raises(qx.FitError, match=message):
        likelihood.fit(AB if "a" in likelihood.parameters else None)


def test_a_ridge_that_ends_on_a_bound_is_refused():
    likelihood = qx.Likelihood(qx.Normal, NOISE, mu=lambda a, b: a + b)
    with pytest.raises(qx.FitError, match="not identifiable"):
        likelihood.fit({"a": 0, "b": 1}, bounds={"a": (0, None)})


def test_a_curve_that_never_levels_off_is_refused():
    y = X + 0.02 * X**2 + 0.1 * NOISE
    with pytest.raises(qx.FitError, match=r"unbounded.* a goes to \+inf"):
        qx.fit(qx.Normal, y, {"x": X}, mu=hill, start=AB, bounds={"a": (0, None)})


def test_fixed_parameters_and_criteria():
    fit = qx.fit(qx.Normal, FIVE, fixed={"sigma": 2})
    assert_allclose(fit.params, [4, 2])
    assert_allclose(fit.standard_error, [2 / 5**0.5, 0], 1e-7)
    loglik = stats.norm.logpdf(FIVE, 4, 2).sum()
    assert_allclose([fit.aic, fit.aicc, fit.bic], np.array([2, 2 + 4 / 3, log(5)]) - 2 * loglik)
    assert qx.fit(qx.Normal, FIVE, mu=4, sigma=2).loglik == pytest.approx(loglik)


def test_known_errors_give_weighted_least_squares():
    data = {"x": X, "y": X + NOISE * X / 3, "error": X / 3}
    fit = qx.fit(qx.Normal, "y", data, mu=line, sigma="error", start=AB)
    slopes, covariance = np.polyfit(X, data["y"], 1, w=3 / X, cov="unscaled")
    assert_allclose(fit.params, slopes[::-1], 1e-9)
    assert_allclose(fit.covariance, covariance[::-1, ::-1], 1e-7)


def test_moments():
    fit = qx.fit(qx.Gamma, FIVE, method="moments")
    assert_allclose([fit.distribution.mean(), fit.distribution.var()], [4, 10])
    with pytest.raises(ValueError, match=r"use .bootstrap"):
        fit.interval()
    with pytest.raises(qx.FitError, match="moments"):
        qx.fit(qx.Normal, [1], method="moments")


def test_predict():
    data = pd.DataFrame({"x": X, "trials": 10, "y": np.round(10 * logistic(X, -3, 0.6))})
    fit = qx.fit(qx.Binomial, "y", data, n="trials", p=logistic, start=AB)
    chance = logistic(np.array([2, np.nan]), *fit.params)
    assert_allclose(fit.predict(), 10 * logistic(X, *fit.params))
    assert_allclose(fit.predict({"x": [2, None], "trials": [4, 4]}), 4 * chance)
    assert_allclose(fit.predict(pd.DataFrame({"x": [2, np.nan]}), n=1), chance)
    assert_allclose(fit.predict({"x": [2]}), chance[:1])
    with pytest.raises(ValueError, match="'x'"):
        fit.predict({"trials": [2]})


def test_groups():
    data = pd.DataFrame({"w": [*FIVE, *2 * FIVE, 4, 4], "kind": list("aaaaabbbbbcc")})
    with pytest.warns(qx.QuincunxWarning, match="1 of 3 groups"):
        fits = qx.fit(qx.Normal, "w", data, by="kind")
    assert_allclose(fits["b"].params, 2 * fits["a"].params)
    assert "unbounded" in fits.failures["c"]
    assert fits.summary().loc[("b", "mu"), "estimate"] == 8


def test_fits_and_likelihoods_pickle():
    likelihood = qx.Likelihood(qx.Normal, "y", saturating(), mu=lambda x, a, b: hill(x, a, b))
    for fit in (pickle.loads(pickle.dumps(likelihood)).fit(AB), qx.fit(qx.Gamma, FIVE)):
        copy = pickle.loads(pickle.dumps(fit))
        assert repr(copy) == repr(fit)
        assert_allclose(copy.interval(), fit.interval())


def test_a_chance_that_reaches_one_at_the_last_row():
    x, y = np.arange(1.0, 7), np.array([2, 3, 6, 9, 10, 10])
    fit = qx.fit(qx.Binomial, y, {"x": x}, n=10, p=lambda x, a, b: a * x**b, start=AB)
    along_edge = optimize.minimize_scalar(
        lambda b: -stats.binom.logpmf(y, 10, (x / 6) ** b).sum(),
        bounds=(0.1, 3),
        options={"xatol": 1e-9},
    )
    assert_allclose(fit.params, [6**-along_edge.x, along_edge.x], 2e-4)
    assert_allclose(fit.loglik, -along_edge.fun, atol=1e-6)
    assert fit.at_bound == ("a", "b")


def test_a_start_at_which_the_curve_ignores_its_parameters():
    def gompertz(x, A, b, c):
        return A * exp(-b * exp(-c * x))

    data = {"x": 500 * X, "y": gompertz(X, 12, 3, 0.6) + 0.1 * NOISE}
    fit = qx.fit(qx.Normal, "y", data, mu=gompertz, start={"A": 1, "b": 1, "c": 1})
    assert_allclose(fit.params[:3], [12, 3, 0.6 / 500], 0.1)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("family", [qx.Poisson, qx.Normal])
def test_a_phase_stays_in_the_cycle_of_its_start(family, seed):
    def season(t, a, b, c):
        return np.exp(a + b * np.cos(2 * np.pi * (t - c) / 365))

    rng, start = np.random.default_rng(seed), {"a": 2, "b": 1, "c": 200}
    t = rng.uniform(0, 730, 60)
    data = {"t": t, "y": rng.poisson(season(t, **start))}
    model = qx.Likelihood(family, "y", data, **{family.parameters[0].name: season})
    within = model.fit(start, bounds={"c": (150, 250)})
    assert_allclose(model.fit(start).params, within.params, rtol=1e-5)


def test_one_visit_cannot_tell_abundance_from_detection():
    def n_mixture(y, mean, p):
        present = np.arange(60)
        return np.log(stats.binom.pmf(y[:, None], present, p) @ stats.poisson.pmf(present, mean))

    model = qx.Likelihood.from_function(n_mixture, [3, 1, 4, 2, 5, 3, 0, 2])
    with pytest.raises(qx.FitError, match="mean and p are not identifiable"):
        model.fit({"mean": 5, "p": 0.5})


def test_a_negative_log_likelihood_is_suspected():
    model = qx.Likelihood.from_function(lambda y, mu: (y - mu) ** 2 / 2, [1, 2, 4])
    with pytest.raises(qx.FitError, match="negative loglik"):
        model.fit({"mu": 1})


def test_editing_what_a_fit_returned_changes_nothing_later():
    fit = qx.fit(qx.Normal, "y", saturating(), mu=hill, start=AB)

    def answers():
        ends = (*fit.interval(), *fit.interval(method="wald"))
        return fit.params, fit.standard_error, *ends, fit.covariance, fit.summary(), fit.predict()

    before = pickle.loads(pickle.dumps(answers()))
    for answer in answers():
        with contextlib.suppress(ValueError):
            getattr(answer, "iloc", answer)[0] = 0.0 if np.ndim(answer) == 1 else answer.iloc[1]
        if isinstance(answer, pd.Series):
            answer.index.name = "mine"
    for now, then in zip(answers(), before):
        assert pd.DataFrame(now).equals(pd.DataFrame(then))
    assert fit.params.index.name is None


def test_a_cubic_in_the_calendar_year_has_standard_errors():
    year = np.arange(1980.0, 2021)
    y = np.random.default_rng(1).normal(1e-3 * (year - 2000) ** 3)

    def cubic(x, a, b, c, d):
        return a + b * x + c * x**2 + d * x**3

    raw, centred = (
        qx.fit(qx.Normal, y, {"x": x}, mu=cubic, start=dict.fromkeys("abcd", 0))
        for x in (year, year - 2000)
    )
    assert_allclose(raw.summary().iloc[3:, :2], centred.summary().iloc[3:, :2], 1e-3)


def test_a_hinge_whose_knot_lands_on_a_row_has_standard_errors():
    def hinge(x, a, b, c):
        return a + b * np.maximum(x - c, 0)

    x, landed = np.linspace(0, 10, 101), 0
    for y in np.random.default_rng(1).normal(hinge(x, 2, 1.5, 5), 0.8, (25, x.size)):
        fit = qx.fit(qx.Normal, y, {"x": x}, mu=hinge, start={"a": 1, "b": 1, "c": 4})
        landed += np.abs(x - fit.params["c"]).min() < 1e-6
        low, high = fit.interval()
        assert_allclose(3.92 * fit.standard_error, high - low, 0.3)
    assert landed


def test_median_regression_reaches_the_linear_programs_optimum():
    rng = np.random.default_rng(1)
    u, v, w = x = rng.normal(size=(3, 200))
    y = x.sum(axis=0) + rng.laplace(size=200)
    model = from_function(lambda a, b, c: -abs(y - a * u - b * v - c * w))
    best = optimize.linprog(-y, A_eq=x, b_eq=np.zeros(3), bounds=(-1, 1))
    assert_allclose(model.fit(dict.fromkeys("abc", 0)).loglik, best.fun, atol=1e-6)


@pytest.mark.parametrize("traced", [True, False])
def test_edges_that_no_one_parameter_can_follow(traced):
    def loglik(x, centre, reach):
        if traced:
            return np.where(abs(x - centre) <= reach, -log(2 * reach), -np.inf)
        return stats.uniform.logpdf(x, centre - reach, 2 * reach)

    fit = from_function(loglik, NOISE).fit({"centre": 1, "reach": 10})
    assert_allclose(fit.params, [(NOISE.max() + NOISE.min()) / 2, np.ptp(NOISE) / 2], atol=1e-4)
    assert fit.at_bound == ("centre", "reach")


def test_data_whose_squares_overflow_are_told_so():
    with pytest.raises(qx.FitError, match="change their units"):
        qx.fit(qx.Normal, 1e200 * NOISE)


def test_refits_of_a_fit_at_infinity_keep_the_finite_estimates():
    data = {"y": [13, 14, 9, 12, 0, 0], "x": [0, 0, 0, 0, 1, 1]}
    with pytest.warns(qx.QuincunxWarning, match="b goes to -inf"):
        fit = qx.fit(qx.Poisson, "y", data, rate=lambda x, a, b: exp(a + b * x), start=AB)
    with pytest.warns(qx.DegenerateDataWarning):
        a, b = fit.bootstrap(50, rng=1).bootstrap_distribution
    assert_allclose(exp(a), fit.simulate_responses(qx.kernels.key(1), 0, 50)[:, :4].mean(1), 1e-5)
    assert not np.isfinite(b).any()


def test_only_rivals_that_could_matter_are_printed():
    for far, is_printed in ((3, True), (30, False)):
        x = np.r_[np.full(far, 10.0), -10, -9.5] + np.linspace(0, 0.1, far + 2)
        fit = qx.fit(qx.StudentT, x, df=1, sigma=0.3, start={"mu": -9.7})
        assert ("other optima" in repr(fit)) == is_printed
        assert fit.other_optima or not is_printed
