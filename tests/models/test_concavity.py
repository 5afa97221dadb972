"""Curves that are generalised linear models, written by hand."""

import numpy as np
import pytest
from numpy import exp
from numpy.testing import assert_allclose
from scipy import special

import quincunx as qx
from quincunx.expressions.tracing import trace
from quincunx.models.concavity import link_of

X = np.linspace(0.1, 3, 40)


@pytest.mark.parametrize(
    ("function", "link"),
    [
        (lambda x, a, b: a + b * np.sin(x), "identity"),
        (lambda x, a, b: exp(a - b * x + 2.7), "log"),
        (lambda x, a, b: 1 / (1 + exp(-a - b * x)), "logit"),
        (lambda x, a, b: exp(a + b * x) / (1 + exp(a + b * x)), "logit"),
        (lambda x, a, b: special.ndtr(a + b * x), "probit"),
        (lambda x, a, b: 1 - exp(-exp(a + b * x)), "cloglog"),
        (lambda x, a, b: 1 / (1 + exp(-b * (x - a))), None),
        (lambda x, a, b: 0.5 + 0.5 * special.expit(a + b * x), None),
        (lambda x, a, b: special.expit(a + b * x) * np.cos(x), None),
        (lambda x, a, b: a * special.expit(a + b * x), None),
        (lambda x, a, b: np.minimum(exp(a + b * x), 1e9), None),
        (lambda x, a, b: np.sin(a + b * x), None),
    ],
)
def test_links_are_recognised(function, link):
    found = link_of(trace(function, {"x": X}, ("a", "b"), X.size).formula, 2)
    assert (found and found.name) == link


@pytest.mark.parametrize("start", [(0, 1), (30, -50), (-900, 0), (1e6, 1e6)])
def test_one_peak_is_found_from_any_start(start):
    data = {"x": X, "y": np.random.default_rng(0).random(40) < special.expit(X - 1.5)}
    options = {"n": 1, "start": dict(zip("ab", start))}
    ours = qx.fit(qx.Binomial, "y", data, p=lambda x, a, b: 1 / (1 + exp(-a - b * x)), **options)
    assert ours._setup.model.has_one_peak
    assert_allclose(ours.params, qx.fit(qx.Binomial, "y ~ x", data).params, 1e-6)


def test_heavy_tails_about_a_line_may_have_several_peaks():
    data, start = {"x": X, "y": X + np.sin(9 * X)}, {"a": 0, "b": 1}
    fit = qx.fit(qx.StudentT, "y", data, mu=lambda x, a, b: a + b * x, df=1, start=start)
    assert not fit._setup.model.has_one_peak
