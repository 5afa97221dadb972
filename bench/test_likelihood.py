"""Fits and refits beside iminuit and SciPy."""

import numba
import numpy as np
import pytest
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import quincunx as qx
from bench.timing import Share

REFITS = 9999
TIMED = 300  # refits that a rival's loop really does


def hill(age, a, b):
    return b * age / (a + age)


def logistic(x, a, b):
    return 1 / (1 + np.exp(-a - b * x))


compiled_hill = numba.njit(hill)


def growth(n):
    """Heights by age, in whole years for adults, as in a census."""
    rng = np.random.default_rng(1)
    age = rng.exponential(29, n)
    age = np.where(age > 12, age.round(), age.round(1))
    return {"age": age, "height": hill(age, 2.3, 162) + rng.normal(0, 14, n)}


def same_spread(ours, theirs):
    """Medians and quartile ranges of the refits agree to within their Monte Carlo error."""
    theirs = np.transpose(theirs)
    ours = ours.bootstrap_distribution[: len(theirs)]
    for mine, other in zip(ours, theirs):
        assert stats.ks_2samp(mine, other).pvalue > 1e-5


def refit_loop(refit_one):
    def loop():
        rng = np.random.default_rng(2)
        return [refit_one(rng) for _ in range(TIMED)]

    return Share(TIMED / REFITS, loop)


def test_gamma_refits(race):
    fit = qx.fit(qx.Gamma, np.random.default_rng(1).gamma(4, 18, 250))
    shape, scale = fit.params
    rival = refit_loop(lambda rng: stats.gamma.fit(rng.gamma(shape, scale, 250), floc=0)[::2])
    race(lambda: fit.bootstrap(REFITS, rng=1), {"gamma.fit": rival}, agree=same_spread, floor=10)


@pytest.mark.parametrize("scheme", ["parametric", "rows"])
@pytest.mark.parametrize("mean", [compiled_hill, hill], ids=["njit", "plain"])
def test_hill_refits(race, mean, scheme):
    data = growth(544)
    age, height = data.values()
    fit = qx.fit(qx.Normal, "height", data, mu=mean, start={"a": 2, "b": 150})
    *best, sigma = fit.params
    fitted = fit.predict()

    def refit_with(function):
        def refit_one(rng):
            if scheme == "parametric":
                return optimize.curve_fit(function, age, rng.normal(fitted, sigma), best)[0]
            rows = rng.integers(age.size, size=age.size)
            return optimize.curve_fit(function, age[rows], height[rows], best)[0]

        return refit_loop(refit_one)

    rivals = {"curve_fit": refit_with(hill), "curve_fit, njit": refit_with(compiled_hill)}
    floor = 10 if mean is compiled_hill and scheme == "parametric" else None
    race(
        lambda: fit.bootstrap(REFITS, scheme=scheme, rng=1), rivals, agree=same_spread, floor=floor
    )


def test_beta_refits(race):
    fit = qx.fit(qx.Beta, np.random.default_rng(1).beta(2, 5, 250))
    a, b = fit.params
    rival = refit_loop(lambda rng: stats.beta.fit(rng.beta(a, b, 250), floc=0, fscale=1)[:2])
    race(lambda: fit.bootstrap(REFITS, rng=1), {"beta.fit": rival}, agree=same_spread)


def normal_cost(x, mu, sigma):
    residuals = x - mu
    return residuals @ residuals / (2 * sigma**2) + x.size * np.log(sigma)


def problem(name, n):
    """Our likelihood, a start near the answer, and the same cost in NumPy with its bounds."""
    rng = np.random.default_rng(1)
    if name == "normal":
        x = rng.normal(155, 8, n)
        start = {"mu": 150, "sigma": 10}
        return lambda: qx.Likelihood(qx.Normal, x), start, lambda *p: normal_cost(x, *p)
    if name == "gamma":
        x = rng.gamma(4, 18, n)
        logs = np.log(x)

        def cost(shape, scale):
            constant = special.gammaln(shape) + shape * np.log(scale)
            return (x / scale - (shape - 1) * logs).sum() + n * constant

        return lambda: qx.Likelihood(qx.Gamma, x), {"shape": 3, "scale": 20}, cost
    if name == "student_t":
        x = 27 + 5 * rng.standard_t(4, n)

        def cost(mu, sigma):
            return 2.5 * np.log1p(((x - mu) / sigma) ** 2 / 4).sum() + n * np.log(sigma)

        return lambda: qx.Likelihood(qx.StudentT, x, df=4), {"mu": 25, "sigma": 6}, cost
    if name == "logistic":
        x = rng.normal(size=n)
        y = rng.random(n) < logistic(x, -0.5, 1.2)

        def cost(a, b):
            p = logistic(x, a, b)
            return -np.log(np.where(y, p, 1 - p)).sum()

        start = {"a": 0, "b": 1}
        return lambda: qx.Likelihood(qx.Binomial, y, {"x": x}, n=1, p=logistic), start, cost
    data, mean = growth(n), compiled_hill if name == "hill_njit" else hill
    return (
        lambda: qx.Likelihood(qx.Normal, "height", data, mu=mean),
        {"a": 2, "b": 150, "sigma": 10},
        lambda a, b, sigma: normal_cost(data["height"], mean(data["age"], a, b), sigma),
    )


@pytest.mark.parametrize("n", [331, 100_000])
@pytest.mark.parametrize("name", ["normal", "gamma", "student_t", "hill", "hill_njit", "logistic"])
def test_fit_with_profile_intervals(race, name, n):
    likelihood, start, cost = problem(name, n)

    def minuit():
        search = Minuit(cost, *start.values(), name=list(start))
        search.errordef = Minuit.LIKELIHOOD
        for positive in set(start) & {"sigma", "shape", "scale"}:
            search.limits[positive] = (1e-9, None)
        search.migrad().minos(cl=0.95)
        errors = [(error.lower, error.upper) for error in search.merrors.values()]
        return np.array(search.values) + np.transpose(errors)

    def agree(ours, theirs):
        width = np.asarray(ours.high - ours.low)
        assert_allclose(np.array(ours) / width, theirs / width, atol=0.01)

    floor = 1 if n == 100_000 else None
    race(lambda: likelihood().fit(start).interval(), {"iminuit": minuit}, agree=agree, floor=floor)
