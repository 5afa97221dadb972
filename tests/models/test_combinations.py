"""Formulas beside functions, and joint models, against the same model stated in one way."""

import math

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.normal(size=60), "z": RNG.random(60), "c": 1 + np.arange(60) % 3})
DATA["y"] = 1 + DATA.x + RNG.normal(size=60) * np.exp(DATA.z)
DATA["k"] = RNG.poisson(np.exp(0.5 + 0.3 * DATA.x))
SPREADS = {
    "traced": lambda z, s, t: np.exp(s + t * z),
    "as written": lambda z, s, t: np.array([math.exp(s + t * value) for value in z]),
    "compiled": numba.njit(lambda z, s, t: math.exp(s + t * z)),
}


def assert_same_fit(ours, theirs):
    assert_allclose(ours.loglik, theirs.loglik, 1e-9)
    assert_allclose(ours.params, theirs.params, 1e-5)
    assert_allclose(ours.standard_error, theirs.standard_error, 1e-4)
    assert_allclose(np.array(ours.interval()), np.array(theirs.interval()), 1e-4)


@pytest.mark.parametrize("kind", SPREADS)
def test_a_function_beside_a_formula(kind):
    mixed = qx.Likelihood(qx.Normal, "y ~ x", sigma=SPREADS[kind], data=DATA)
    formulas = qx.Likelihood(qx.Normal, "y ~ x", sigma="~ z", data=DATA)
    assert_same_fit(mixed.fit(start={"s": 0, "t": 0}), formulas.fit())
    axes = [0.0, 1.0], 1.0, [0.0, 0.1], 1.0
    grids = (model.grid(**dict(zip(model.parameters, axes))).loglik for model in (mixed, formulas))
    assert_allclose(*grids)


@pytest.mark.parametrize("doubt", [0, 0.1])
def test_a_formula_joined_to_a_plain_family(doubt):
    plain = qx.Likelihood(qx.Poisson, DATA.k[:20])
    formula = qx.Likelihood(qx.Poisson, "k ~ x", data=DATA)
    curve = qx.Likelihood(qx.Poisson, "k", rate=lambda x, a, b: np.exp(a + b * x), data=DATA)
    assert_same_fit(
        qx.joint(formula, plain, doubt=doubt).fit(),
        qx.joint(curve, plain, doubt=doubt).fit(start={"a": 0, "b": 0}),
    )


def test_a_joint_model_of_counted_rows_simulates_the_repeated_ones():
    counted = qx.Likelihood(qx.Poisson, "k", counts="c", data=DATA)
    repeated = qx.Likelihood(qx.Poisson, DATA.k.repeat(DATA.c))
    other = qx.Likelihood(qx.Poisson, DATA.k[:9])
    fits = (qx.joint(first, other, shared="rate").fit() for first in (counted, repeated))
    assert_allclose(*(fit.bootstrap(99, rng=1).bootstrap_distribution for fit in fits))


def test_an_end_of_the_support_has_one_interval_however_it_is_stated():
    u = 2 * DATA.z.to_numpy()
    halves = (qx.Likelihood(qx.Uniform, half, low=0) for half in np.split(u, 2))
    total = qx.Likelihood.from_function(
        lambda u, high: -u.size * np.log(high) if high >= u.max() else -np.inf, data={"u": u}
    )
    for fit in qx.joint(*halves, shared="high").fit(), total.fit(start={"high": 3}):
        assert_allclose(np.ravel(fit.interval()), u.max() * 0.05 ** np.array([0, -1 / 60]), 1e-5)


def test_a_function_of_many_rows_is_explored_on_some_and_fitted_to_all():
    y = np.random.default_rng(2).normal(3, 2, 5000)
    own = qx.Likelihood.from_function(lambda y, m, s: -(((y - m) / s) ** 2) / 2 - np.log(s), y)
    assert_allclose(own.fit(start={"m": 0, "s": 1}).params, [y.mean(), y.std()], 1e-6)
