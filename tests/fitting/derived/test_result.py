"""Derived quantities. The oracle of a profile is the model with the quantity as a parameter."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import quincunx as qx
from tests.fitting.models import KINDS, TABLE, fitted
from tests.laws import assert_rate
from tests.reference import case

CUT = stats.chi2.ppf(0.95, 1)


def ends_of(fit, name, level=0.95):
    return [end[name] for end in fit.interval(level, parameters=name)]


def as_written(function):
    return lambda p: function(p) if p.iloc[0] > -np.inf else 0.0


def ld50(p):
    return -p["Intercept"] / p["x"]


@pytest.mark.parametrize("level", [0.8, 0.999])
@pytest.mark.parametrize("is_traced", [True, False])
def test_an_ld50_is_that_of_the_model_written_with_it(is_traced, level):
    derived = qx.fit(qx.Binomial, "died ~ x", TABLE).derive(ld50 if is_traced else as_written(ld50))
    other = qx.fit(
        qx.Binomial,
        "died",
        TABLE,
        n=1,
        p=lambda x, m, b: special.expit(b * (x - m)),
        start={"m": 2, "b": 1},
    )
    assert derived.traced == is_traced
    assert_allclose(derived.estimate, other.params["m"], 1e-7)
    assert_allclose(derived.standard_error, other.standard_error["m"], 1e-6)
    assert_allclose(derived.interval(level), ends_of(other, "m", level), 1e-5)
    wald = [end["m"] for end in other.interval(level, method="wald")]
    assert_allclose(derived.interval(level, method="wald"), wald, 1e-5)


@pytest.mark.parametrize("kind", ["curve", "untraced"])
def test_a_point_of_a_curve(kind):
    other = qx.fit(
        qx.Normal, "y", TABLE, mu=lambda x, at9, b: at9 * (x / 9) ** b, start={"at9": 9, "b": 1}
    )
    derived = fitted(kind).derive(lambda p: p["a"] * 9 ** p["b"])
    assert_allclose(derived.interval(), ends_of(other, "at9"), 1e-5)


def test_a_censored_median():
    _, lung = case("model_lung_weibull")
    fit = qx.fit(qx.Weibull, "time", lung, right_censored="alive")
    other = qx.fit(
        qx.Weibull,
        "time",
        lung,
        right_censored="alive",
        shape=lambda k: k,
        scale=lambda median, k: median / np.log(2) ** (1 / k),
        start={"median": 300, "k": 1},
    )
    median = fit.derive(lambda p: p["scale"] * np.log(2) ** (1 / p["shape"]))
    assert_allclose(median.interval(), ends_of(other, "median"), 1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_a_falling_function_of_one_parameter_turns_its_interval_round(kind):
    fit = fitted(kind)
    derived = fit.derive(lambda p: np.exp(-p[1]))
    assert_allclose(derived.interval(), np.exp(-np.array(fit.interval())[::-1, 1]), 2e-5)
    assert_allclose(derived.standard_error, derived.estimate * fit.standard_error.iloc[1], 1e-6)


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
@pytest.mark.parametrize("name", ["snails_probit", "birthwt_logit", "titanic_counts"])
def test_doubled_coefficients_of_published_models(name):
    record, data = case(f"model_{name}")
    spec, expected = record["spec"], record["result"]
    fit = qx.fit(qx.Binomial, spec["formula"], data, **spec["options"])
    doubled = fit.derive(lambda p: 2 * p)
    assert_allclose(doubled.interval(), 2 * np.array(fit.interval()), 1e-6, 1e-8)
    assert_allclose(doubled.standard_error, 2 * np.array(list(expected["se"].values())), 1e-4)


def test_a_ratio_has_fiellers_interval_or_its_two_pieces():
    def ratio_of(top, bottom):
        data = {"y": [top, bottom], "first": [1.0, 0.0]}
        mean = lambda first, a, b: first * a + (1 - first) * b  # noqa: E731
        fit = qx.fit(qx.Normal, "y", data, mu=mean, sigma=1, start={"a": 1, "b": 1})
        roots = np.roots([bottom**2 - CUT, -2 * top * bottom, top**2 - CUT])
        return fit.derive(lambda p: p["a"] / p["b"]), np.sort(roots)

    for top, bottom in (5, 3), (-1, 2.1), (0.5, -40):
        ratio, roots = ratio_of(top, bottom)
        assert_allclose(ratio.interval(), roots, 1e-5)
    for top, bottom in (6, 1), (3, -0.2), (-20, 1.9), (2.5, 0.5), (-3.12, 0.124):
        ratio, roots = ratio_of(top, bottom)
        with pytest.warns(UserWarning, match="separate pieces") as caught:
            assert tuple(ratio.interval()) == (-np.inf, np.inf)
        gap = re.search(r"-inf to (\S+), (\S+) to inf", str(caught[0].message)).groups()
        assert_allclose(np.array(gap, float), roots, 1e-4)
    assert tuple(ratio_of(1, 1)[0].interval()) == (-np.inf, np.inf)


def test_a_quantity_that_turns_round_stops_at_its_own_limit():
    fit = qx.fit(qx.Normal, [-1, 0.5, 1.1], sigma=1)
    assert_allclose(fit.derive(lambda p: p["mu"] ** 2).interval(), [0, ends_of(fit, "mu")[1] ** 2])


def test_parameters_on_a_bound_or_at_infinity():
    none = qx.fit(qx.Binomial, [0], n=10)
    any_of_five = none.derive(lambda p: 1 - (1 - p["p"]) ** 5)
    assert np.isnan(any_of_five.standard_error)
    assert_allclose(any_of_five.interval(), [0, 1 - np.exp(-CUT / 4)], 1e-5)

    data = {"y": [0, 0, 0, 2, 5, 3], "group": list("aaabbb")}
    with pytest.warns(UserWarning, match="limit"):
        fit = qx.fit(qx.Poisson, "y ~ group", data)
    rates = fit.derive(lambda p: {"a": np.exp(p[0]), "b": np.exp(p[0] + p[1])})
    assert_allclose(rates.estimate, [0, 10 / 3], 1e-6)
    assert_allclose(rates.standard_error, [np.nan, 10**0.5 / 3], 1e-5)
    alone = ends_of(qx.fit(qx.Poisson, [2, 5, 3]), "rate")
    assert_allclose(np.transpose(rates.interval()), [[0, CUT / 6], alone], 1e-5)


def test_a_function_that_calls_a_solver():
    def quantile(p):
        return optimize.brentq(lambda t: special.gammainc(p[0], t / p[1]) - 0.9, 0, 99, xtol=1e-14)

    other = qx.fit(
        qx.Gamma,
        "time",
        TABLE,
        shape=lambda k: k,
        scale=lambda q, k: q / special.gammaincinv(k, 0.9),
        start={"q": 3, "k": 2},
    )
    assert_allclose(fitted("family").derive(quantile).interval(), ends_of(other, "q"), 1e-5)


def test_several_values_keep_their_names_and_have_a_covariance():
    fit = fitted("formula")
    weights = pd.DataFrame([[0, 0, 1, -1], [1, 2, 0, 0]], ["b - c", "at 2"], fit.params.index)
    derived = fit.derive(lambda p: {name: (row * p).sum() for name, row in weights.iterrows()})
    assert_allclose(derived.covariance, weights @ fit.covariance @ weights.T, 1e-7)
    table = derived.summary()
    assert list(table.index) == ["b - c", "at 2"]
    assert list(table) == ["estimate", "standard_error", "low", "high"]
    grid = fit.derive(lambda p: p[0] + p[1] * np.array([0.0, 2.0]))
    assert_allclose(np.array(grid.interval())[:, 1], table.loc["at 2", ["low", "high"]], 1e-6)
    assert "95% profile intervals" in repr(derived)


def test_fixed_parameters_are_constants():
    fit = qx.fit(qx.Normal, "y", TABLE, fixed={"sigma": 3})
    derived = fit.derive(lambda p: [p["mu"] / p["sigma"], p["sigma"]])
    assert_allclose(np.transpose(derived.interval()), [np.divide(ends_of(fit, "mu"), 3), [3, 3]])


def test_it_prints_and_pickles():
    derived = pickle.loads(pickle.dumps(fitted("binary").derive(ld50)))
    assert repr(derived).startswith("ld50, from died ~")
    assert_allclose(derived.interval(), fitted("binary").derive(ld50).interval())


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        ("x", TypeError, "needs a function"),
        (lambda p: p["intercept"], KeyError, "Intercept"),
        (lambda p: "x", TypeError, "must return a number"),
        (lambda a, b: a / b, TypeError, "one argument"),
    ],
)
def test_bad_functions(function, error, message):
    with pytest.raises(error, match=message):
        fitted("binary").derive(function)


def test_only_some_parameters_and_a_summary_with_intervals():
    fit = fitted("formula")
    whole, some = fit.interval(0.9), fit.interval(0.9, parameters=["group[T.c]", "x"])
    pd.testing.assert_series_equal(some.high, whole.high[["group[T.c]", "x"]])
    assert_allclose(fit.summary(confidence_level=0.9)[["low", "high"]].T, whole)
    assert "low" not in fit.summary()
    with pytest.raises(ValueError, match="group"):
        fit.interval(parameters=["group"])
    groups = qx.fit(qx.Gamma, "time", TABLE, by="group")
    assert_allclose(groups.summary(confidence_level=0.9)["low"][2:4], groups["b"].interval(0.9).low)


@pytest.mark.filterwarnings("ignore:the likely values lie in separate pieces")
def test_the_profile_of_an_ld90_covers_in_a_small_unbalanced_assay():
    rng, hits = np.random.default_rng(1), []
    x, n = np.arange(5.0), np.array([20, 12, 8, 5, 4])
    for dead in rng.binomial(n, special.expit(x - 2), (200, 5)):
        fit = qx.fit(qx.Binomial, "dead ~ x", {"dead": dead, "x": x}, n=n)
        ends = fit.derive(lambda p: (np.log(9) - p["Intercept"]) / p["x"]).interval()
        hits.append(2 + np.log(9) in ends)
    assert_rate(sum(hits), len(hits), 0.95)


def test_the_kernel_finds_the_ends_of_the_walk(monkeypatch):
    """Ratios with a pole nearby are among these, and must be left to the walk."""
    from quincunx.fitting.derived import ranges

    rng, smooth_ends, taken = np.random.default_rng(1), ranges.smooth_ends, []
    functions = (
        ld50,
        lambda p: np.exp(p["x"]) * p["sigma"],
        lambda p: np.sin(p["Intercept"]) + p["z"],
    )
    for trial in range(40):
        data = {"x": rng.normal(size=15), "z": rng.normal(size=15)}
        data["y"] = rng.normal(1 + trial / 20 * data["x"])
        fit = qx.fit(qx.Normal, "y ~ x + z", data, fixed={"z": 0.2} if trial % 2 else None)
        for function in functions:
            monkeypatch.setattr(ranges, "smooth_ends", lambda *_: None)
            walked = fit.derive(function)._profile_ends(0.95)
            monkeypatch.setattr(
                ranges, "smooth_ends", lambda *a: taken.append(smooth_ends(*a)) or taken[-1]
            )
            ends, gaps = fit.derive(function)._profile_ends(0.95)
            assert_allclose(ends, walked[0], 1e-5, 1e-6)
            assert gaps == walked[1]
    assert 60 < sum(ends is not None for ends in taken) < 115


def test_a_remembered_formula_follows_the_names_and_the_closure():
    data = {"y": [1, 3, 2, 7, 6, 9], "u": [0, 1, 2, 3, 4, 6], "v": [1, 0, 2, 1, 4, 2]}
    for formula, times in ("u + v", 2.0), ("v + u", 2.0), ("v + u", 3.0):
        fit = qx.fit(qx.Poisson, f"y ~ {formula}", data)
        for _ in range(2):
            derived = fit.derive(lambda p, times=times: times * p["u"])
            assert derived.traced
            assert_allclose(
                derived.interval(), times * np.ravel(fit.interval(parameters="u")), 1e-4
            )


def test_a_function_of_an_infinite_parameter_has_the_ends_of_its_interval():
    fit = qx.fit(qx.NegativeBinomial, np.random.default_rng(1).binomial(10, 0.4, 80))
    assert fit.params["size"] == np.inf
    low, high = fit.derive(lambda p: 1 / p["size"]).interval()
    assert_allclose([low, high], [0, 1 / ends_of(fit, "size")[0]], 1e-4)


def test_a_pole_on_a_bound():
    wait = qx.fit(qx.Poisson, [0] * 10).derive(lambda p: 1 / p["rate"])
    assert_allclose(wait.interval(), [20 / CUT, np.inf], 1e-4)


def test_what_has_no_value_or_no_error():
    with pytest.warns(qx.DegenerateDataWarning, match="undefined at the estimates"):
        qx.fit(qx.Normal, TABLE.x).derive(lambda p: np.log(-p["sigma"]))
    mean = qx.fit(qx.Gamma, TABLE.time, method="moments").derive(lambda p: p["shape"] * p["scale"])
    assert_allclose(mean.summary().iloc[0], [TABLE.time.mean(), np.nan])
