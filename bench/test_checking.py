"""Tests of fit, derived quantities, bands and refits by cluster, beside SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from iminuit import Minuit
from numpy.testing import assert_allclose
from scipy import special, stats

import quincunx as qx
from bench.timing import Share


def poisson_table(rows, columns):
    rng = np.random.default_rng(1)
    names = [f"x{j}" for j in range(columns)]
    data = pd.DataFrame(rng.normal(size=(rows, columns)), columns=names)
    data["y"] = rng.poisson(np.exp(1 + data.sum(axis=1) / (2 * columns)))
    return data.assign(site=np.arange(rows) % 40), "y ~ " + " + ".join(names)


@pytest.mark.parametrize(
    ("family", "rows"), [("gamma", 100), ("gamma", 1000), ("normal", 100), ("Weibull", 100)]
)
def test_goodness_of_fit(race, benchmark, family, rows):
    ours, theirs, known, share = {
        "gamma": (qx.Gamma, stats.gamma, {"loc": 0}, 1),
        "normal": (qx.Normal, stats.norm, {}, 1),
        "Weibull": (qx.Weibull, stats.weibull_min, {"loc": 0}, 0.01),  # SciPy searches for each
    }[family]
    x = np.random.default_rng(1).gamma(30, size=rows)
    count = 199 if benchmark.disabled or rows > 100 else 9999

    def scipy(samples):
        return lambda: stats.goodness_of_fit(
            theirs, x, known_params=known, n_mc_samples=samples, rng=1
        )

    def agree(a, b):
        assert_allclose(a.statistic, b.statistic, 0.05 if family == "normal" else 1e-3)  # its n - 1
        assert abs(a.pvalue - b.pvalue) < 3 / np.sqrt(b.null_distribution.size)

    race(
        lambda: qx.fit(ours, x).goodness_of_fit(count, rng=1),
        {"SciPy": scipy(count) if share == 1 else Share(99 / count, scipy(99))},
        agree=agree,
        floor=6 if (family, rows) == ("gamma", 100) else None,
    )


@pytest.mark.parametrize("rows", [30, 3000])
def test_profile_of_an_ld50(race, rows):
    """iminuit is given the model rewritten with the LD50 as a parameter, and its gradient."""
    x = np.linspace(0, 6, rows)
    dead = np.random.default_rng(1).binomial(10, special.expit(x - 3))

    def cost(middle, slope):
        eta = slope * (x - middle)
        return 10 * np.logaddexp(0, eta).sum() - dead @ eta

    def gradient(middle, slope):
        misses = 10 * special.expit(slope * (x - middle)) - dead
        return -slope * misses.sum(), misses @ (x - middle)

    def minuit():
        found = Minuit(cost, 2, 1, grad=gradient)
        found.errordef = Minuit.LIKELIHOOD
        error = found.migrad().minos("middle", cl=0.95).merrors["middle"]
        return found.values["middle"] + np.array([error.lower, error.upper])

    def ours():
        fit = qx.fit(qx.Binomial, "dead ~ x", {"dead": dead, "x": x}, n=10)
        return fit.derive(lambda p: -p["Intercept"] / p["x"]).interval()

    race(ours, {"iminuit": minuit}, agree=lambda a, b: assert_allclose(a, b, 1e-3))


@pytest.mark.parametrize(
    ("rows", "columns", "sign"), [(100, 2, "+"), (83, 3, "*"), (50_000, 10, "+")]
)
def test_confidence_band(race, rows, columns, sign):
    data, formula = poisson_table(rows, columns)
    formula = formula.replace("+", sign)
    fit = qx.fit(qx.Poisson, formula, data)
    theirs = smf.glm(formula, data, family=sm.families.Poisson()).fit()
    race(
        lambda: fit.predict(data, interval="confidence"),
        {"statsmodels": lambda: theirs.get_prediction(data).conf_int()},
        agree=lambda a, b: assert_allclose(a[["low", "high"]], b, 1e-5),
    )


@pytest.mark.parametrize(("rows", "columns"), [(200, 2), (4000, 8)])
def test_refits_by_cluster(race, benchmark, rows, columns):
    data, formula = poisson_table(rows, columns)
    fit, count = qx.fit(qx.Poisson, formula, data), 999 if benchmark.disabled else 1999
    design, y = np.c_[np.ones(rows), data.iloc[:, :columns]], data["y"].to_numpy()
    start, site = fit.params.to_numpy(), data["site"].to_numpy()

    def newton():
        rng, found = np.random.default_rng(1), []
        for counts in rng.multinomial(40, np.full(40, 1 / 40), 200):
            weights, point, step = counts[site], start, np.inf
            while np.abs(step).max() > 1e-6:
                means = weights * np.exp(design @ point)
                step = np.linalg.solve(design.T * means @ design, (weights * y - means) @ design)
                point = point + step
            found.append(point)
        return np.std(found, axis=0)

    race(
        lambda: fit.bootstrap(count, cluster="site", rng=1),
        {"NumPy, warm-started": Share(200 / count, newton)},
        agree=lambda a, b: assert_allclose(a.standard_error, b, 0.25),
    )
