"""Fits of the Weibull, extreme value and zero-inflated families, against other programs'."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx


@pytest.mark.parametrize("shape", [0.2, 1, 40])
def test_a_weibull_agrees_with_scipy(shape):
    x = qx.Weibull(shape, scale=7).rvs(25, rng=1)
    expected = stats.weibull_min.fit(x, shape, floc=0, scale=7)[::2]
    assert_allclose(qx.fit(qx.Weibull, x).params, expected, 1e-4)


@pytest.mark.parametrize("xi", [-0.4, 0, 0.7])
def test_an_extreme_value_agrees_with_scipy_in_any_units(xi):
    x = qx.GeneralizedExtremeValue(10, 3, xi).rvs(50, rng=1)
    c, mu, sigma = stats.genextreme.fit(x, -xi, loc=10, scale=3)
    for shift, unit in [(0, 1), (1e6, 1e3), (0, 1e-6)]:
        fit = qx.fit(qx.GeneralizedExtremeValue, shift + unit * x)
        assert_allclose((fit.params - [shift, 0, 0]) / [unit, unit, 1], [mu, sigma, -c], atol=3e-4)


def test_an_extreme_value_piled_against_its_end_stops_at_the_bound():
    """There the law is an exponential that runs down from the largest value."""
    x = 10 - np.linspace(0, 1, 12) ** 4
    fit = qx.fit(qx.GeneralizedExtremeValue, x)
    assert "xi" in fit.at_bound
    assert_allclose(fit.params, [x.mean(), 10 - x.mean(), -1], 1e-5)


def test_counts_that_vary_too_little_give_the_zero_inflated_poisson():
    x = [0] * 8 + [3, 4, 4, 5, 5, 5, 6, 7]
    fit, limit = qx.fit(qx.ZeroInflatedNegativeBinomial, x), qx.fit(qx.ZeroInflatedPoisson, x)
    assert fit.at_bound == ("size",)
    assert_allclose(fit.params, [4.836311, np.inf, 0.496000], 1e-6)
    assert_allclose(fit.params[["mu", "zero"]], limit.params, 1e-7)
    assert_allclose(fit.standard_error[["mu", "zero"]], limit.standard_error, 1e-5)


def test_too_few_zeros_give_the_plain_family():
    x = [0, 1, 2, 2, 3, 4, 9, 1, 1]
    fit, plain = qx.fit(qx.ZeroInflatedNegativeBinomial, x), qx.fit(qx.NegativeBinomial, x)
    assert fit.at_bound == ("zero",)
    assert_allclose([*fit.params, fit.loglik], [*plain.params, 0, plain.loglik], 1e-6)


def test_a_zero_inflated_poisson_regression_agrees_with_statsmodels():
    from statsmodels.discrete.count_model import ZeroInflatedPoisson

    x = np.linspace(-1, 1, 150)
    y = qx.ZeroInflatedPoisson(np.exp(1 + x), 1 / (1 + np.exp(0.5 + x))).rvs(rng=1)
    fit = qx.fit(qx.ZeroInflatedPoisson, "y ~ x", {"y": y, "x": x}, zero="~ x")
    design = np.column_stack([np.ones(x.size), x])
    theirs = ZeroInflatedPoisson(y, design, design).fit(gtol=1e-9, maxiter=200, disp=False)
    assert_allclose(fit.params, np.roll(theirs.params, 2), 1e-6)
    assert_allclose(fit.loglik, theirs.llf, 1e-11)
    assert_allclose(fit.predict(), theirs.predict(), 1e-6)
