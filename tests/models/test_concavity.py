"""A curve gets one start only if it is a generalised linear model."""

import numpy as np
import pytest
from scipy import special

import quincunx as qx

X = np.linspace(-1, 2, 40)
COUNTS = np.random.default_rng(0).binomial(5, special.expit(X))


def has_one_peak(family, **given):
    model = qx.Likelihood(family, COUNTS, {"x": X}, **given)._model
    return model.traced(np.full(len(model.names), 0.3)).has_one_peak


@pytest.mark.parametrize(
    ("family", "given"),
    [
        (qx.Binomial, {"n": 5, "p": lambda x, a, b: 1 / (1 + np.exp(-a - b * x))}),
        (qx.Binomial, {"n": 5, "p": lambda x, a, b: special.expit(a + b * x**2)}),
        (qx.Poisson, {"rate": lambda x, a, b: np.exp(a + b * x)}),
        (qx.Normal, {"mu": lambda x, a, b, c: a + b * x + c * np.sin(x)}),
    ],
)
def test_a_link_of_a_linear_sum_has_one_peak(family, given):
    assert has_one_peak(family, **given)


@pytest.mark.parametrize(
    ("family", "given"),
    [
        (qx.Binomial, {"n": 5, "p": lambda x, a, b, top: top * special.expit(a + b * x)}),
        (qx.Binomial, {"n": 5, "p": lambda x, a, b: 0.1 + 0.8 * special.expit(a + b * x)}),
        (qx.Poisson, {"rate": lambda x, a, b: np.exp(a + np.sin(b * x))}),
        (qx.Poisson, {"rate": lambda x, a, b: (a + b * x) ** 2}),
        (qx.Normal, {"mu": lambda x, a, b: np.exp(a + b * x)}),
        (qx.Normal, {"mu": lambda x, a, b: np.abs(a + b * x)}),
        (qx.Normal, {"mu": lambda x, a: a * x, "sigma": lambda x, b: np.exp(b * x)}),
        (qx.StudentT, {"mu": lambda x, a, b: a + b * x, "df": 2}),
    ],
)
def test_other_curves_may_have_several(family, given):
    assert not has_one_peak(family, **given)
