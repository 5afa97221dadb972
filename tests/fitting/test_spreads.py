"""Spreads that rest on too few rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.regressions import FORMULA, sample


@pytest.mark.parametrize("level", ["First", "last"])
@pytest.mark.parametrize(
    ("family", "spread"),
    [(qx.Normal, "sigma"), (qx.LogNormal, "sigma"), (qx.Gamma, "shape"), (qx.Weibull, "shape")],
)
def test_a_level_of_one_row_is_named(family, spread, level):
    frame = sample(qx.Gamma, 40).astype({"g": str})
    frame.loc[3, "g"] = level
    with pytest.raises(qx.FitError, match=f"where g is '{level}'.*the only response.* {spread} "):
        qx.fit(family, FORMULA, frame, **{spread: "~ g"})


def test_a_level_whose_responses_are_all_alike_is_named():
    data = {"y": [1, 4, 2, 5, 5, 5], "g": list("aaabbb")}
    with pytest.raises(qx.FitError, match=r"where g is 'b'.*all 3 responses"):
        qx.fit(qx.Normal, "y ~ g", data, sigma="~ g")


def with_heavy_tails(seed):
    frame = sample(qx.Normal, 90)
    return frame.assign(y=frame["x"] + np.random.default_rng(seed).standard_t(4, 90))


@pytest.mark.parametrize("seed", range(6))
def test_a_contaminated_regression_is_no_spike_on_a_few_rows(seed):
    frame = with_heavy_tails(seed)
    fit, right = (qx.fit(family, FORMULA, frame) for family in (qx.ContaminatedNormal, qx.StudentT))
    errors = right.standard_error.iloc[:4]
    assert_allclose((fit.params - right.params)[errors.index] / errors, 0, atol=2)
    assert_allclose(np.log(fit.standard_error[errors.index] / errors), 0, atol=np.log(2))


def test_a_mixture_that_the_user_bounds_may_have_few_good_rows():
    x = np.append(np.linspace(-0.01, 0.01, 6), np.random.default_rng(1).normal(0, 5, 24))
    fit = qx.fit(qx.ContaminatedNormal, x, bounds={"inflation": (1, 1e4)})
    assert_allclose(fit.params["fraction"], 0.8, atol=0.01)
