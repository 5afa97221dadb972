"""Fits, profile intervals, groups and refits beside iminuit and SciPy.

Our side is a whole call with a plain Python function. Rivals also get compiled functions and
Jacobians written by hand, and the fastest counts.
"""

import functools

import numba
import numpy as np
import pandas as pd
import pytest
from iminuit import Minuit
from numpy import exp, log
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import quincunx as qx
from bench.test_start_up import seconds_to_run
from bench.timing import Share
from tests.fitting.corpus.curves import dose, taking

REFITS, GROUPS = 9999, 10_000
TIMED = 300  # the refits or groups that a rival's loop really does
POSITIVE = {"sigma", "shape", "scale"}

fast = functools.cache(numba.njit(fastmath=True, error_model="numpy"))


@pytest.fixture
def sized(benchmark):
    """The size of a job, which is small when only the answers are checked."""
    return lambda whole, small: small if benchmark.disabled else whole


def hill(age, a, b):
    return b * age / (a + age)


def hill_jacobian(age, a, b):
    share = age / (a + age)
    return np.stack((-b * share / (a + age), share)).T


def logistic(x, a, b):
    return 1 / (1 + exp(-a - b * x))


def weibull(t, shape, scale):
    return log(shape / t) + shape * log(t / scale) - (t / scale) ** shape


compiled_hill = numba.njit(hill)


def growth(n):
    """Heights by age, in whole years for adults, as in a census."""
    rng = np.random.default_rng(1)
    age = rng.exponential(29, n)
    age = np.where(age > 12, age.round(), age.round(1))
    return {"age": age, "height": hill(age, 2.3, 162) + rng.normal(0, 14, n)}


# Costs for iminuit, without constants. Each runs as it stands, and compiled.


def normal_cost(x, mu, sigma):
    return np.sum((x - mu) ** 2) / (2 * sigma**2) + x.size * log(sigma)


def student_cost(x, mu, sigma):
    return 2.5 * np.sum(np.log1p((x - mu) ** 2 * (0.25 / sigma**2))) + x.size * log(sigma)


def hill_cost(age, height, a, b, sigma):
    return np.sum((height - b * age / (a + age)) ** 2) / (2 * sigma**2) + age.size * log(sigma)


def logistic_cost(x, sign, a, b):
    return np.sum(log(1 + exp(sign * (a + b * x))))


def weibull_cost(log_t, shape, scale):
    power = shape * (log_t - log(scale))
    return np.sum(exp(power) - power) - log_t.size * log(shape)


def both_ways(cost, *columns):
    return {
        "iminuit": functools.partial(cost, *columns),
        "iminuit, njit": functools.partial(fast(cost), *columns),
    }


def race_minuit(race, likelihood, start, costs, floor):
    def minuit(cost):
        search = Minuit(cost, *start.values(), name=list(start))
        search.errordef, search.strategy = Minuit.LIKELIHOOD, 0
        for name in POSITIVE & set(start):
            search.limits[name] = (1e-9, None)
        search.migrad().minos(cl=0.95)
        errors = [(error.lower, error.upper) for error in search.merrors.values()]
        return np.array(search.values) + np.transpose(errors)

    def agree(ours, theirs):
        width = ours[1] - ours[0]
        assert_allclose(ours / width, theirs / width, atol=0.01)

    rivals = {name: functools.partial(minuit, cost) for name, cost in costs.items()}
    race(lambda: np.array(likelihood().fit(start).interval()), rivals, agree=agree, floor=floor)


@pytest.mark.parametrize("n", [331, 100_000])
@pytest.mark.parametrize("name", ["normal", "gamma", "student_t"])
def test_family_with_profile_intervals(race, name, n):
    rng = np.random.default_rng(1)
    if name == "normal":
        x, start = rng.normal(155, 8, n), {"mu": 150, "sigma": 10}
        model, costs = functools.partial(qx.Likelihood, qx.Normal, x), both_ways(normal_cost, x)
    elif name == "student_t":
        x, start = 27 + 5 * rng.standard_t(4, n), {"mu": 25, "sigma": 6}
        model = functools.partial(qx.Likelihood, qx.StudentT, x, df=4)
        costs = both_ways(student_cost, x)
    else:
        x, start = rng.gamma(4, 18, n), {"shape": 3, "scale": 20}
        logs = log(x)

        def cost(shape, scale):
            constant = special.gammaln(shape) + shape * log(scale)
            return x.sum() / scale - (shape - 1) * logs.sum() + n * constant

        model, costs = functools.partial(qx.Likelihood, qx.Gamma, x), {"iminuit": cost}
    race_minuit(race, model, start, costs, floor=1)


@pytest.mark.parametrize("n", [331, 100_000])
@pytest.mark.parametrize("name", ["hill", "logistic", "own_weibull"])
def test_function_with_profile_intervals(race, name, n):
    rng = np.random.default_rng(1)
    if name == "hill":
        data, start = growth(n), {"a": 2, "b": 150, "sigma": 10}
        model = functools.partial(qx.Likelihood, qx.Normal, "height", data, mu=hill)
        costs = both_ways(hill_cost, *data.values())
    elif name == "logistic":
        x, start = rng.normal(size=n), {"a": 0, "b": 1}
        y = rng.random(n) < logistic(x, -0.5, 1.2)
        model = functools.partial(qx.Likelihood, qx.Binomial, y, {"x": x}, n=1, p=logistic)
        costs = both_ways(logistic_cost, x, 1.0 - 2 * y)
    else:
        t, start = 300 * rng.weibull(2, n), {"shape": 1.5, "scale": 250}
        model = functools.partial(qx.Likelihood.from_function, weibull, {"t": t})
        costs = both_ways(weibull_cost, log(t))
    race_minuit(race, model, start, costs, floor=2)


def curve_fitters(curve, jacobian):
    """Ways to call ``curve_fit(x, y, start)``."""
    ways = {
        "curve_fit": (curve, None),
        "curve_fit, njit": (fast(curve), None),
        "curve_fit, njit Jacobian": (fast(curve), fast(jacobian)),
    }
    return {
        name: functools.partial(optimize.curve_fit, function, jac=jac, check_finite=False)
        for name, (function, jac) in ways.items()
    }


def dose_jacobian(x, bottom, top, ec50, slope):
    share = 1 / (1 + (x / ec50) ** slope)
    steepness = (top - bottom) * share * (1 - share)
    return np.stack((1 - share, share, steepness * slope / ec50, -steepness * log(x / ec50))).T


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")  # the rival tries ec50 < 0
def test_dose_curves_by_group(race, sized):
    rng, count = np.random.default_rng(1), sized(GROUPS, 20)
    x = np.repeat(np.geomspace(0.01, 100, 8), 3)
    truth = rng.uniform([0, 90, 0.3, 0.8], [10, 110, 3, 1.6], (count, 4))
    y = rng.normal(dose(x, *truth.T[:, :, None]), 4)
    compounds = np.repeat(np.arange(count), x.size)
    table = pd.DataFrame({"compound": compounds, "x": np.tile(x, count), "y": y.ravel()})
    start, looped = {"bottom": 1, "top": 100, "ec50": 1, "slope": 1}, y[:TIMED]

    def loop(fit_one):
        return [fit_one(x, row, list(start.values()))[0] for row in looped]

    def agree(ours, theirs):
        rows = ours.loc[[(group, name) for group in range(len(looped)) for name in start]]
        assert_allclose(
            (rows["estimate"] - np.ravel(theirs)) / rows["standard_error"], 0, atol=0.01
        )

    rivals = {
        name: Share(len(looped) / count, functools.partial(loop, fit_one))
        for name, fit_one in curve_fitters(dose, dose_jacobian).items()
    }
    race(
        lambda: qx.fit(qx.Normal, "y", table, mu=dose, start=start, by="compound").summary(),
        rivals,
        agree=agree,
        floor=5,
    )


def same_spread(ours, theirs):
    """The refits have the same law, to within their Monte Carlo error."""
    for mine, other in zip(ours.bootstrap_distribution, np.transpose(theirs)):
        assert stats.ks_2samp(mine, other).pvalue > 1e-5


def refit_loop(refit_one):
    def loop():
        rng = np.random.default_rng(2)
        return [refit_one(rng) for _ in range(TIMED)]

    return Share(TIMED / REFITS, loop)


@pytest.mark.parametrize("scheme", ["parametric", "rows"])
def test_hill_refits(race, sized, scheme):
    data = growth(544)
    age, height = data.values()
    fit = qx.fit(qx.Normal, "height", data, mu=hill, start={"a": 2, "b": 150})
    *best, sigma = fit.params
    fitted, count = fit.predict(), sized(REFITS, 999)

    def refit(fit_one, rng):
        if scheme == "parametric":
            return fit_one(age, fitted + sigma * rng.standard_normal(age.size), best)[0]
        rows = rng.integers(age.size, size=age.size)
        return fit_one(age[rows], height[rows], best)[0]

    rivals = {
        name: refit_loop(functools.partial(refit, fit_one))
        for name, fit_one in curve_fitters(hill, hill_jacobian).items()
    }
    race(lambda: fit.bootstrap(count, scheme=scheme, rng=1), rivals, agree=same_spread, floor=15)


def test_gamma_refits(race, sized):
    fit = qx.fit(qx.Gamma, np.random.default_rng(1).gamma(4, 18, 250))
    (shape, scale), count = fit.params, sized(REFITS, 999)
    rival = refit_loop(lambda rng: stats.gamma.fit(rng.gamma(shape, scale, 250), floc=0)[::2])
    race(lambda: fit.bootstrap(count, rng=1), {"gamma.fit": rival}, agree=same_spread, floor=10)


def test_beta_refits(race, sized):
    fit = qx.fit(qx.Beta, np.random.default_rng(1).beta(2, 5, 250))
    (a, b), count = fit.params, sized(REFITS, 999)
    rival = refit_loop(lambda rng: stats.beta.fit(rng.beta(a, b, 250), floc=0, fscale=1)[:2])
    race(lambda: fit.bootstrap(count, rng=1), {"beta.fit": rival}, agree=same_spread)


def same_estimates(fit, theirs):
    gaps = (fit.params.to_numpy()[: len(theirs)] - theirs) / fit.standard_error.iloc[: len(theirs)]
    assert_allclose(gaps, 0, atol=0.01)


def spectrum(x, base, *peaks):
    for height, centre, width in zip(peaks[::3], peaks[1::3], peaks[2::3]):
        base = base + height * exp(-0.5 * ((x - centre) / width) ** 2)
    return base


def spectrum_jacobian(x, values):
    height, centre, width = values[1:].reshape(-1, 3).T[:, :, None]
    z = (x - centre) / width
    columns = np.ones((values.size, x.size))
    columns[1::3] = exp(-0.5 * z * z)
    columns[2::3] = columns[1::3] * z * (height / width)
    columns[3::3] = columns[2::3] * z
    return columns.T


def test_curve_with_40_parameters(race, sized):
    rng, count = np.random.default_rng(1), sized(13, 3)
    x = np.linspace(0, count + 1, 2000)
    guess = np.array([1, *(value for peak in range(count) for value in (5, peak + 1, 0.2))])
    truth = guess + rng.uniform(-1, 1, guess.size) * [0.5, *[2, 0.1, 0.05] * count]
    y = rng.normal(spectrum(x, *truth), 0.2)
    names = [
        "base",
        *(f"{n}{peak}" for peak in range(count) for n in ("height", "centre", "width")),
    ]
    curve, start = taking(["x", *names], spectrum), dict(zip(names, guess))

    def rival(method, jacobian):
        def residuals(values):
            return spectrum(x, *values) - y

        return lambda: optimize.least_squares(residuals, guess, jacobian, method=method).x

    rivals = {
        f"least_squares, {method}{label}": rival(method, jacobian)
        for method in ("lm", "trf")
        for label, jacobian in (("", "2-point"), (", Jacobian", lambda v: spectrum_jacobian(x, v)))
    }
    race(
        lambda: qx.fit(qx.Normal, y, {"x": x}, mu=curve, start=start),
        rivals,
        agree=same_estimates,
        floor=1,
    )


def branching_hill(age, a, b):
    if a > 0:
        return hill(age, a, b)
    return b + 0 * age


def test_untraceable_branch_with_profile_intervals(race):
    data = growth(331)

    def cost(a, b, sigma):
        residuals = data["height"] - branching_hill(data["age"], a, b)
        return residuals @ residuals / (2 * sigma**2) + residuals.size * log(sigma)

    model = functools.partial(qx.Likelihood, qx.Normal, "height", data, mu=branching_hill)
    race_minuit(race, model, {"a": 2, "b": 150, "sigma": 10}, {"iminuit": cost}, floor=None)


def eliminated(t, most, half):
    """What is left of a dose of 10, when its removal saturates."""

    def change(level, _):
        return -most * level / (half + level)

    return integrate.odeint(change, 10.0, np.append(0, t), rtol=1e-10, atol=1e-10)[1:, 0]


def test_untraceable_differential_equation(race):
    t = np.linspace(0.5, 12, 24)
    y = np.random.default_rng(1).normal(eliminated(t, 2, 4), 0.1)
    start = {"most": 1.5, "half": 3}
    bounds = dict.fromkeys(start, (0.1, 50))
    race(
        lambda: qx.fit(qx.Normal, y, {"t": t}, mu=eliminated, start=start, bounds=bounds),
        {"curve_fit": lambda: optimize.curve_fit(eliminated, t, y, list(start.values()))[0]},
        agree=same_estimates,
    )


def test_first_fit_ever(benchmark, figures, tmp_path):
    if benchmark.disabled:
        pytest.skip("measures time alone")
    data = (
        "import numpy as np; x = np.linspace(1, 9, 300); hill = lambda x, a, b: b * x / (a + x); "
        "y = np.random.default_rng(0).normal(hill(x, 2, 30)); "
    )
    ours = data + (
        "import quincunx as qx; "
        "fit = qx.fit(qx.Normal, y, {'x': x}, mu=hill, start={'a': 1, 'b': 1}); "
        "assert 29 < fit.params['b'] < 31"
    )
    theirs = (
        data + "from scipy.optimize import curve_fit; assert 29 < curve_fit(hill, x, y)[0][1] < 31"
    )
    scipy = min(seconds_to_run(theirs) for _ in range(4))
    cold = benchmark.pedantic(lambda: seconds_to_run(ours, NUMBA_CACHE_DIR=str(tmp_path)))
    figures["first fit ever"] = f"{cold:.2f} s, {cold / scipy:.1f} times SciPy's (at most 10)"
