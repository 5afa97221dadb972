"""The width of fits: transforms, families, groups and tests, at sizes that nothing is tuned for.

Both sides start from the same frame, and give standard errors.
"""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.othermod.betareg import BetaModel

import quincunx as qx
from bench.timing import Share
from tests.fitting.corpus.curves import dose

TIMED = 20  # the groups that a rival's loop really does
each_size = pytest.mark.parametrize("rows", [83, 9_100])


@functools.cache
def table(rows, groups=1):
    rng, size = np.random.default_rng(0), rows * groups
    data = pd.DataFrame({"x": rng.normal(size=size), "z": rng.uniform(1, 3, size)})
    data["a"], data["b"] = np.resize([*"abc"], size), np.resize([*"uvwx"], size)
    data["group"], linear = np.arange(size) // rows, 0.5 + 0.4 * data.x
    mean, share = np.exp(linear), special.expit(linear)
    data["count"], data["clumped"] = rng.poisson(mean), rng.negative_binomial(1, 1 / (1 + mean))
    data["zeros"] = rng.poisson(2 * mean) * (rng.random(size) > 0.3)
    data["amount"], data["share"] = rng.gamma(3, mean / 3), rng.beta(8 * share, 8 - 8 * share)
    life, end = mean * rng.weibull(1.5, size), rng.exponential(4, size)
    return data.assign(time=np.minimum(life, end), alive=life > end, hit=1 * (life > 1.3))


def estimates(fit):
    return fit.params, fit.bse if hasattr(fit, "bse") else fit.standard_error


def same_coefficients(ours, theirs):
    """Patsy counts a spline's columns from 0, and formulaic from 1."""
    shared = [name for name in theirs[0].index if name in ours[0].index and "bs(" not in name]
    assert len(shared) > 1
    assert_allclose((ours[0] - theirs[0])[shared] / ours[1][shared], 0, atol=0.01)


@pytest.mark.parametrize(("frame", "rows"), [("pandas", 83), ("polars", 83), ("polars", 9100)])
@pytest.mark.parametrize("terms", ["a * b + x", "np.log(z) + I(x ** 2) + x", "bs(z, df=4) + a + x"])
def test_terms(race, terms, frame, rows):
    data, formula = table(rows), f"count ~ {terms}"
    given = data if frame == "pandas" else pl.from_pandas(data)
    race(
        lambda: estimates(qx.fit(qx.Poisson, formula, given)),
        {"statsmodels": lambda: estimates(smf.poisson(formula, data).fit(disp=0))},
        agree=same_coefficients,
    )


FAMILIES = {
    "negative binomial": (qx.NegativeBinomial, "clumped", {}, smf.negativebinomial),
    "probit": (qx.Binomial, "hit", {"link": "probit"}, smf.probit),
    "beta": (qx.BetaProportion, "share", {}, BetaModel.from_formula),
    "zero-inflated": (qx.ZeroInflatedPoisson, "zeros", {}, sm.ZeroInflatedPoisson.from_formula),
}


@each_size
@pytest.mark.parametrize("name", FAMILIES)
def test_families(race, name, rows):
    family, response, given, rival = FAMILIES[name]
    data, formula = table(rows), f"{response} ~ x + z"
    race(
        lambda: estimates(qx.fit(family, formula, data, **given)),
        {"statsmodels": lambda: estimates(rival(formula, data).fit(disp=0))},
        agree=same_coefficients,
    )


def weibull_newton(data):
    """Written for this one model, in the parameters in which it is concave."""
    columns = np.c_[-np.ones(len(data)), -data["x"].to_numpy(), np.log(data["time"].to_numpy())]
    events, point, step = 1.0 - data["alive"].to_numpy(), np.array([0.0, 0, 1]), np.inf
    while np.abs(step).max() > 1e-4:
        hazards = np.exp(columns @ point)
        score, information = (events - hazards) @ columns, columns.T * hazards @ columns
        score[-1] += events.sum() / point[-1]
        information[-1, -1] += events.sum() / point[-1] ** 2
        point = point + (step := np.linalg.solve(information, score))
    return np.append(point[:2] / point[2], point[2]), np.linalg.inv(information)


@each_size
def test_censored_regression(race, rows):
    data = table(rows)
    race(
        lambda: estimates(qx.fit(qx.Weibull, "time ~ x", data, right_censored="alive")),
        {"NumPy, Newton by hand": lambda: weibull_newton(data)},
        agree=lambda ours, theirs: assert_allclose(ours[0], theirs[0], 1e-5),
    )


def poisson_of(data):
    return sm.Poisson(data["count"].to_numpy(), np.c_[np.ones(len(data)), data["x"]]).fit(disp=0)


BY = {
    "Poisson": ((qx.Poisson, "count ~ x"), {}, lambda data: estimates(poisson_of(data))[0]),
    "censored": (
        (qx.Weibull, "time ~ x"),
        {"right_censored": "alive"},
        lambda data: weibull_newton(data)[0],
    ),
    "gamma": ((qx.Gamma, "amount"), {}, lambda data: stats.gamma.fit(data["amount"], floc=0)[::2]),
}


@pytest.mark.parametrize(("rows", "groups"), [(47, 9), (130, 170)])
@pytest.mark.parametrize("name", BY)
def test_fits_by_group(race, name, rows, groups):
    (model, given, rival), data = BY[name], table(rows, groups)
    some = data[: rows * TIMED]

    def loop():
        return np.ravel([rival(part) for _, part in some.groupby("group")])

    race(
        lambda: qx.fit(*model, data, by="group", **given).summary(),
        {"loop": Share(len(some) / len(data), loop)},
        agree=lambda ours, theirs: assert_allclose(ours.estimate[: theirs.size], theirs, 1e-4),
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "is_dead", [np.arange(30) % 3 == 0, np.arange(1000) % 10 != 1], ids=["10 of 30", "900 of 1000"]
)
def test_a_screen_in_which_many_compounds_do_nothing(race, is_dead):
    """The rival does not say which curves have no maximum."""
    rng, x = np.random.default_rng(1), np.repeat(np.geomspace(0.01, 100, 8), 3)
    count = is_dead.size
    truth = rng.uniform([0, 90, 0.3, 0.8], [10, 110, 3, 1.6], (count, 4))
    truth[is_dead, 1] = truth[is_dead, 0]
    y, start = rng.normal(dose(x, *truth.T[:, :, None]), 4), {"bottom": 1, "top": 100}
    start |= {"ec50": 1, "slope": 1}
    compound, some = np.arange(count).repeat(x.size), y[:100]
    data = pd.DataFrame({"compound": compound, "x": np.tile(x, count), "y": y.ravel()})

    def fit_one(row):
        try:
            return optimize.curve_fit(dose, x, row, list(start.values()))[0]
        except RuntimeError:
            return None

    race(
        lambda: qx.fit(qx.Normal, "y", data, mu=dose, start=start, by="compound"),
        {"curve_fit": Share(len(some) / count, lambda: [fit_one(row) for row in some])},
        agree=lambda ours, theirs: assert_allclose(ours[1].params[:4], theirs[1], 1e-3),
    )


@each_size
def test_anova_of_counts(race, rows):
    data = table(rows)

    def rival():
        whole = smf.poisson("count ~ a + b + x", data)
        height, design = whole.fit(disp=0).llf, whole.exog
        dropped = (np.delete(design, own, axis=1) for own in ([1, 2], [3, 4, 5], [6]))
        return [2 * (height - sm.Poisson(whole.endog, X).fit(disp=0).llf) for X in dropped]

    race(
        lambda: qx.fit(qx.Poisson, "count ~ a + b + x", data).anova().statistic,
        {"statsmodels": rival},
        agree=lambda ours, theirs: assert_allclose(ours, theirs, 1e-6, 1e-6),
    )


@each_size
def test_anova_of_a_linear_model(race, rows):
    data, formula = table(rows), "amount ~ a * b + x"
    race(
        lambda: qx.linear_model(formula, data).anova().statistic,
        {"statsmodels": lambda: sm.stats.anova_lm(smf.ols(formula, data).fit(), typ=2).F},
        agree=lambda ours, theirs: assert_allclose(ours, theirs[ours.index]),
    )
