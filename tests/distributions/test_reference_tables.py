"""Every value against 60-digit tables, which include far tails and extreme parameters."""

import json

import numpy as np
import pytest

import quincunx as qx
from tests.reference import data_path, floats

# Each takes R's parameters in R's order.
BUILDERS = {
    "beta": qx.Beta,
    "beta_mean_precision": lambda size, mean: qx.BetaProportion(mean, size),
    "binomial": qx.Binomial,
    "exponential": qx.Exponential,
    "gamma": lambda shape, scale: qx.Gamma(shape, scale=scale),
    "geometric": qx.Geometric,
    "hypergeometric": lambda m, n, k: qx.Hypergeometric(m + n, m, k),
    "lognormal": qx.LogNormal,
    "negative_binomial": qx.NegativeBinomial.from_successes,
    "negative_binomial_mu": lambda size, mu: qx.NegativeBinomial(mu=mu, size=size),
    "normal": qx.Normal,
    "poisson": qx.Poisson,
    "student_t": qx.StudentT,
    "truncated_normal": qx.TruncatedNormal,
    "uniform": qx.Uniform,
}


def sets_of(name, kind):
    record = json.loads(data_path("distributions", f"dist_{name}.json").read_text())
    for entry in record["sets"]:
        if entry["class"] == kind:
            yield floats(list(entry["params"].values())), entry


def regular(name):
    shift = name == "geometric"  # R counts failures
    for values, entry in sets_of(name, "regular"):
        exact = {key: floats(column) for key, column in entry["high_precision"].items()}
        yield BUILDERS[name](*values), floats(entry["x"]) + shift, entry, exact, shift


@pytest.mark.parametrize("name", BUILDERS)
def test_log_densities(name):
    for law, x, _, exact, _ in regular(name):
        found = law.log_density(x)
        np.testing.assert_allclose(found, exact["logpdf"], 1e-10, 1e-12, err_msg=repr(law))


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("method", ["cdf", "sf", "logcdf", "logsf"])
def test_tails(name, method):
    for law, x, _, exact, _ in regular(name):
        found = getattr(law, method)(x)
        np.testing.assert_allclose(found, exact[method], 1e-9, 1e-300, err_msg=repr(law))


@pytest.mark.parametrize("name", BUILDERS)
@pytest.mark.parametrize("method", ["ppf", "isf"])
def test_quantiles(name, method):
    for law, _, entry, exact, shift in regular(name):
        slack = np.full(len(entry["p"]), 1e-300)
        slack[entry.get("on_a_step", {}).get(method, [])] = 1
        found, expected = getattr(law, method)(floats(entry["p"])), exact[method] + shift
        close = np.isclose(found, expected, rtol=1e-9 * (not law.discrete), atol=slack)
        assert close.all(), (law, floats(entry["p"])[~close], found[~close], expected[~close])


@pytest.mark.parametrize("name", BUILDERS)
def test_what_r_calls_invalid_is_refused(name):
    for values, _ in sets_of(name, "invalid"):
        with pytest.raises(ValueError, match=r"must be|impossible"):
            BUILDERS[name](*values)
