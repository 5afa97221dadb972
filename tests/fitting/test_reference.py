"""Answers computed elsewhere: R's bbmle, NIST's certified values, and worked examples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.fitting import nist
from tests.reference import case, data_path, field, floats


def hill(age, a, b):
    return b * age / (a + age)


def recaptures(N):
    return 100 * 100 / N


def holling(Initial, a, h):
    return a / (1 + a * h * Initial)


# The family, the response, what is given, and our names for R's parameters.
CASES = {
    "aircondit_exponential": ("Exponential", "x", {}, {}),
    "boar_betabinomial": ("BetaBinomial", "deaths", {"n": "cases"}, {}),
    "boar_binomial": ("Binomial", "deaths", {"n": "cases"}, {}),
    "groundbeef_gamma": ("Gamma", "x", {"scale": lambda rate: 1 / rate}, {}),
    "groundbeef_lognormal": ("LogNormal", "x", {}, {"meanlog": "mu", "sdlog": "sigma"}),
    "howell_hill": ("Normal", "height", {"mu": hill}, {}),
    "howell_normal": ("Normal", "x", {}, {}),
    "markrecapture_5": ("Poisson", "k", {"rate": recaptures}, {}),
    "markrecapture_5_3_4": ("Poisson", "k", {"rate": recaptures}, {}),
    "newcomb_t": ("StudentT", "x", {"df": 4}, {}),
    "reedfrog_binomial": ("Binomial", "surv", {"n": "density"}, {}),
    "reedfrog_holling": ("Binomial", "Killed", {"n": "Initial", "p": holling}, {}),
    "rodent_loglog": ("Normal", "y", {"mu": lambda length, b0, b1: b0 + b1 * np.log(length)}, {}),
    "toxocara_negbin": ("NegativeBinomial", "x", {}, {}),
    "toxocara_poisson": ("Poisson", "x", {}, {"lambda": "rate"}),
}


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
@pytest.mark.parametrize("guided", [True, False], ids=["start and bounds", "ones"])
@pytest.mark.parametrize("name", CASES)
def test_cases_computed_in_r(name, guided):
    record, data = case(f"mle_{name}")
    family, response, given, renamed = CASES[name]
    if "mass" in data:
        data["y"] = np.log(data["mass"])
    spec, expected = record["spec"], record["result"]
    ours = {theirs: renamed.get(theirs, theirs) for theirs in spec["start"]}
    likelihood = qx.Likelihood(getattr(qx, family), response, data, **given)
    if guided:
        bounds = {ours[p]: tuple(floats([spec["lower"][p], spec["upper"][p]])) for p in ours}
        fit = likelihood.fit({ours[p]: v for p, v in spec["start"].items()}, bounds=bounds)
    else:
        fit = likelihood.fit(dict.fromkeys(likelihood.parameters, 1))

    names = list(ours.values())
    assert_allclose(fit.params[names], list(expected["estimate"].values()), 1e-7)
    assert_allclose(fit.standard_error[names], list(expected["se"].values()), 2e-5)
    scale = np.outer(*[fit.standard_error[names]] * 2)
    assert_allclose(fit.covariance.loc[names, names] / scale, expected["vcov"] / scale, atol=5e-5)
    assert_allclose([fit.loglik, fit.aic, fit.bic], [expected[k] for k in ("loglik", "aic", "bic")])
    intervals = {level: fit.interval(level) for level in (0.95, 0.99)}
    for profile in expected["profile"]:
        ends = [end[ours[profile["parameter"]]] for end in intervals[profile["level"]]]
        assert_allclose(ends, profile["ci"], 2e-6)
    assert fit.at_bound == ()


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", nist.CURVES)
def test_nist_nonlinear_regression(name, start):
    data, table, total = nist.read(data_path("nist", "nonlinear", f"{name}.dat"))
    starts = {parameter: row[start] for parameter, row in table.items()}
    fit = qx.fit(qx.Normal, "y", data, mu=nist.CURVES[name], start=starts)
    assert_allclose(fit.params[list(table)], [row[2] for row in table.values()], 1e-8)
    assert_allclose(fit.n * fit.params["sigma"] ** 2, total, 1e-8)


def test_boar_grid():
    data = field("disease_distance").query("Host == 'Sus_scrofa' and ParaFamily == 'Coronavirinae'")
    boars = qx.Likelihood(qx.Binomial, data["Deaths"], n=data["Cases"])
    assert_allclose(boars.loglik(p=0.2), -1502.624, atol=5e-4)
    assert_allclose(boars.loglik(p=0.1), -2045.098276, atol=5e-7)
    grid = boars.grid(p=np.linspace(0, 1, 1001))
    assert grid.loglik[0] == grid.loglik[-1] == -np.inf
    assert grid.best == {"p": pytest.approx(0.234)}
    assert_allclose(grid.loglik.max(), -1476.786, atol=5e-4)
    assert grid.support.max() == 1
    with pytest.warns(qx.OverdispersionWarning, match="251 times.*qx.BetaBinomial"):
        assert_allclose(boars.fit().params["p"], 1767 / 7560, 1e-15)


def test_heights_and_growth_from_a_hopeless_start():
    people = field("Howell1")
    adults = qx.fit(qx.Normal, people.query("age > 20")["height"], start={"mu": 1, "sigma": 1})
    assert_allclose(adults.params, [154.7477, 7.787552], 1e-6)
    moments = qx.fit(qx.Normal, people.query("age > 20")["height"], method="moments")
    assert_allclose(moments.distribution.cdf([170, 150]), [0.974743, 0.2713504], 1e-6)
    for start in ({"a": 1, "b": 1}, {"a": -30.5, "b": 1}, {"a": 1e6, "b": -1e-3}):
        growth = qx.fit(qx.Normal, "height", people, mu=hill, start=start)
        assert_allclose(growth.params, [2.28939979, 162.31582302, 14.32842733], 1e-8)
        assert_allclose(growth.loglik, -2220.1641082, 1e-10)
