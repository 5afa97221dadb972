"""A function is traced only once if nothing can change its formula, and otherwise every time."""

import math
import types

import numpy as np
import pytest
from numpy import exp
from numpy.testing import assert_allclose
from scipy import special

import quincunx as qx
from quincunx.expressions.purity import fingerprint, is_pure
from quincunx.models import curve

SCALE, TABLE, SETTINGS = 1.0, np.ones(1), types.ModuleType("settings")
SETTINGS.e = 1.0
X = np.linspace(1, 9, 30)
Y = 6 * X + np.random.default_rng(0).normal(size=30)


def helper(x):
    return SCALE * x


def slope(function, x=X):
    fit = qx.fit(qx.Normal, Y, {"x": x}, mu=function, start={"a": 1})
    assert fit.traced
    return fit.params["a"]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, a: a * exp(x) + np.where(x > a, math.pi, abs(a)) + special.expit(a), True),
        (lambda x, a, k=2.0: SCALE * a * x**k, True),
        (lambda x, a: a * helper(x), False),
        (lambda x, a: a * x * TABLE[0], False),
        (lambda x, a: a * x * SETTINGS.e, False),
        (lambda x, a: a * x + np.random.default_rng().random(), False),
        (lambda x, a: a * x + id(x), False),
        (lambda x, a: a * (lambda: SCALE)(), False),
    ],
)
def test_which_functions_are_pure(function, expected):
    known = fingerprint(function)
    assert (known is not None and is_pure(*known)) == expected


def test_a_pure_function_is_recorded_once_for_any_data(monkeypatch):
    def function(x, a):
        return a * x * 1.234

    first = slope(function)
    monkeypatch.delattr(curve, "record")
    assert_allclose(slope(function, 2 * X), first / 2, 1e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a: a * x * SCALE,
        lambda x, a: a * helper(x),
        lambda x, a: a * x * TABLE[0],
        lambda x, a: a * x * SETTINGS.e,
    ],
    ids=["number", "helper", "array", "module"],
)
def test_a_changed_global_is_seen(function, monkeypatch):
    first = slope(function)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    monkeypatch.setitem(globals(), "TABLE", np.array([3.0]))
    monkeypatch.setattr(SETTINGS, "e", 3.0)
    assert_allclose(slope(function), first / 3, 1e-9)


def test_closures_and_defaults_of_one_code_are_kept_apart():
    for make in (lambda k: lambda x, a: a * x * k, lambda k: lambda x, a, k=k: a * x * k):
        assert_allclose(slope(make(3.3)), slope(make(1.1)) / 3, 1e-9)


@pytest.mark.parametrize(
    "function",
    [lambda x, a: a * x / x.mean(), lambda x, a: a * x / x[0], lambda x, a: a * x / max(x)],
)
def test_numbers_from_the_data_are_found_again(function):
    assert_allclose(slope(function, 2 * X), slope(function), 1e-9)


def test_a_fit_follows_the_array_behind_a_method():
    doses, data = np.ones(1), {"x": [1.0, 2.0, 3.0], "y": [2.0, 5.0, 6.0]}
    total = doses.sum
    for doses[0] in 1, 3:
        fit = qx.fit(qx.Normal, "y", data, mu=lambda x, a: a * x * total(), start={"a": 1})
        assert fit.params["a"] * total() == pytest.approx(30 / 14)
