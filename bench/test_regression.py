"""Regressions by formula beside statsmodels, scikit-learn, glum and NumPy.

Our time is the whole call from a data frame, with standard errors.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import quincunx as qx
from bench.timing import shortened

OURS = {"binomial": qx.Binomial, "poisson": qx.Poisson}
STATSMODELS = {
    "binomial": (sm.families.Binomial, smf.logit),
    "poisson": (sm.families.Poisson, smf.poisson),
}
each_family = pytest.mark.parametrize("family", OURS)


def responses(rng, family, linear):
    return rng.binomial(1, expit(linear)) if family == "binomial" else rng.poisson(np.exp(linear))


def make(family, n, p):
    """A frame, its formula with p coefficients, and the columns as an array."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p - 1))
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(p - 1)])
    formula = "y ~ " + " + ".join(frame)
    frame["y"] = responses(rng, family, 0.3 + X @ rng.normal(0, 0.8 / np.sqrt(p), p - 1))
    return frame, formula, X


def with_factors(family, n, levels):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(count, size=n) for name, count in zip("abc", levels)}
    frame = pd.DataFrame({name: np.char.add(name, own.astype(str)) for name, own in codes.items()})
    frame["x"] = rng.normal(size=n)
    effects = sum(rng.normal(0, 0.2, own.max() + 1)[own] for own in codes.values())
    frame["y"] = responses(rng, family, 0.3 * frame["x"] + effects)
    return frame


def fitted(family, formula, frame):
    fit = qx.fit(OURS[family], formula, frame)
    return fit.params, fit.standard_error


def by_statsmodels(family, formula, frame):
    def answer(model, **options):
        fit = model.fit(**options)
        return fit.params, fit.bse

    kind, discrete = STATSMODELS[family]
    return {
        "statsmodels glm": lambda: answer(smf.glm(formula, frame, family=kind())),
        "statsmodels discrete": lambda: answer(discrete(formula, frame), disp=0),
    }


def same_fit(ours, theirs):
    for own, other in zip(ours, theirs):
        assert_allclose(own, other[own.index], rtol=1e-4, atol=1e-6)


def by_arrays(family, X, y):
    """Each rival's coefficients, at its default tolerance and without standard errors."""

    def answer(model):
        model.fit(X, y)
        return np.append(model.intercept_, model.coef_)

    if family == "binomial":
        scikit = LogisticRegression(C=np.inf, solver="newton-cholesky")
    else:
        scikit = PoissonRegressor(alpha=0, solver="newton-cholesky")
    return {
        "scikit-learn": lambda: answer(scikit),
        "glum": lambda: answer(GeneralizedLinearRegressor(family=family, alpha=0)),
    }


@each_family
@pytest.mark.parametrize(("n", "p"), [(2000, 20), (50, 3)])
def test_formula(race, family, n, p):
    frame, formula, _ = make(family, n, p)
    race(
        lambda: fitted(family, formula, frame),
        by_statsmodels(family, formula, frame),
        agree=same_fit,
        floor=2 if n == 2000 else None,
    )


@each_family
@pytest.mark.parametrize(
    ("n", "levels", "terms"),
    [(600, (4, 3, 2), "a * b + c * x"), (5000, (80, 20, 5), "a + b + c + x")],
)
def test_factors(race, family, n, levels, terms):
    frame, formula = with_factors(family, n, levels), f"y ~ {terms}"
    race(
        lambda: fitted(family, formula, frame),
        by_statsmodels(family, formula, frame),
        agree=same_fit,
    )


@each_family
@pytest.mark.parametrize(("n", "p"), [(200_000, 30), (500_000, 4), (5000, 250)])
def test_large(race, family, n, p):
    frame, formula, X = make(family, n, p)
    race(
        lambda: fitted(family, formula, frame),
        by_arrays(family, X, frame["y"].to_numpy(float)),
        agree=lambda ours, theirs: assert_allclose(ours[0], theirs, atol=5e-3),
        floor=1.2 if n == 200_000 else None,
    )


def irls(family, design, y, start):
    beta = start
    for _ in range(25):
        linear = design @ beta
        mean = expit(linear) if family == "binomial" else np.exp(linear)
        weights = mean * (1 - mean) if family == "binomial" else mean
        step = np.linalg.solve((design.T * weights) @ design, (y - mean) @ design)
        beta = beta + step
        if np.abs(step).max() < 1e-4:  # what is left is about its square
            break
    return beta


@each_family
@pytest.mark.parametrize(("n", "p", "count"), [(1000, 5, 9999), (100, 2, 9999), (5000, 25, 499)])
def test_row_refits(race, family, n, p, count):
    frame, formula, X = make(family, n, p)
    design, y = np.column_stack([np.ones(n), X]), frame["y"].to_numpy(float)

    def loop(replicates):
        rng, start = np.random.default_rng(1), irls(family, design, y, np.zeros(p))
        drawn = (rng.integers(n, size=n) for _ in range(replicates))
        return np.array([irls(family, design.take(rows, axis=0), y[rows], start) for rows in drawn])

    def ours():
        result = qx.fit(OURS[family], formula, frame).bootstrap(count, scheme="rows", rng=1)
        return result.standard_error, result.confidence_interval

    def same_errors(ours, theirs):
        tolerance = 5 * np.sqrt(0.5 / len(theirs) + 0.5 / count)
        assert_allclose(theirs.std(axis=0), ours[0], rtol=tolerance)

    race(
        ours,
        {"NumPy IRLS": shortened(loop, count, 5e-5 + 2e-8 * n * p)},
        agree=same_errors,
        floor=10 if n == 1000 else None,
    )
