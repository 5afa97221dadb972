"""Traced formulas and their derivatives, beside NumPy and mpmath."""

import functools
import math
import pickle

import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from quincunx.expressions.derivatives import Derivatives
from quincunx.expressions.evaluation import rows_at
from quincunx.expressions.graph import Graph
from quincunx.expressions.operations import RULES
from quincunx.expressions.symbols import UntraceableError
from quincunx.expressions.tracing import Trace, trace

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.random.default_rng(1).uniform(-3, 3, 150)
POINTS = np.array([[0.7, 1.3], [-0.4, 2.0], [25.0, -0.5]])
TRUTH = {"bitwise_and", "bitwise_or", "invert"}


def function_named(name):
    return getattr(np, name, None) or getattr(special, name)


def traced(function, x=X):
    return trace(function, {"x": x}, ("a", "b"), x.size)


def applied(name):
    function = function_named(name)
    if name in TRUTH:
        return lambda x, a, b: 1.0 * function(*(a * x > 0, x < b)[: function.nin])
    return lambda x, a, b: 1.0 * function(*(a * x, b + x / 4)[: function.nin])


def slope_of(found, *parameters):
    graph = Graph()
    node, derivative = graph.include(found.formula, range(2), 0, 0), Derivatives(graph)
    for parameter in parameters:
        node = derivative(node, parameter)
    return Trace(graph.formula(node), found.inputs, True, found.rows)


@pytest.mark.parametrize("name", RULES)
def test_every_function_has_the_values_of_its_namesake(name):
    function = applied(name)
    expected = np.array([function(X, *point) for point in POINTS])
    known = np.isfinite(expected) & ((name != "beta") | (expected > 0))
    found = traced(function)
    assert known.mean() > 0.15
    for values in (rows_at(found, POINTS), np.array([found(point) for point in POINTS])):
        assert_allclose(values[known], expected[known], 1e-12, 1e-13)
        assert not np.isfinite(values[~np.isfinite(expected)]).any()


@pytest.mark.parametrize("name", RULES)
def test_every_function_has_its_first_and_second_derivatives(name):
    function, point, x = applied(name), np.array([0.31, 1.13]), np.linspace(0.4, 2.9, 7)
    found, step = traced(function, x), 1e-5 * np.eye(2)

    def differences(of, j):
        return (of(point + step[j]) - of(point - step[j])) / 2e-5

    def exact(*parameters):
        return lambda at: rows_at(slope_of(found, *parameters), np.array([at, at]))[0]

    for i in range(2):
        assert_allclose(exact(i)(point), differences(lambda p: function(x, *p), i), 1e-6, 1e-8)
        for j in range(2):
            assert_allclose(exact(i, j)(point), differences(exact(i), j), 1e-6, 1e-8)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "expm1"])
def test_own_vector_functions_keep_their_digits(name):
    x = np.outer([1, -1], np.geomspace(1e-12, 500, 200)).ravel()
    ours = rows_at(traced(lambda x, a, b: getattr(np, name)(a * x), x), np.ones((2, 2)))[0]
    assert_allclose(ours, [float(getattr(mpmath, name)(v)) for v in x], 2e-15)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, -2, 0.5, -1.5, 2.5, 17, 40.0])
def test_powers_of_any_base(exponent):
    x = np.array([-2.0, -0.5, 0, 0.5, 3])
    for function in (lambda x, a, b: (a * x) ** exponent, lambda x, a, b: (a * x) ** b):
        ours = rows_at(traced(function, x), np.array([[1, exponent]] * 2, float))[0]
        assert_allclose(ours, x ** float(exponent), 1e-13)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, a, b: 1 / (1 + np.exp(1000 * (a - x) * b)),
        lambda x, a, b: np.where(x > 0, np.log(a * x), b),
        lambda x, a, b: b * np.sqrt(np.maximum(a - x, 0)),
        lambda x, a, b: np.maximum(x, 0) ** (a + b),
    ],
    ids=["overflow", "branch not taken", "root of zero", "power of zero"],
)
def test_what_does_not_count_spoils_no_derivative(function):
    for parameters in ((0,), (1,), (0, 0), (0, 1), (1, 1)):
        slopes = rows_at(slope_of(traced(function), *parameters), POINTS[[0, 0]])
        assert np.isfinite(slopes).all()


@numba.njit
def helper(z):
    return math.log1p(max(z, 0.0))


@pytest.mark.parametrize(
    "function",
    [
        numba.njit(lambda x, a, b: math.exp(-a * x) + helper(b * x) + min(a, x, b)),
        lambda x, a, b: math.sqrt(b) * x + math.log(b, 10) + math.pi * max(a, 0),
        functools.partial(lambda x, a, b, c: math.lgamma(b) + c * x * a, c=3),
        lambda x, a, b: np.select([x < a, x < b], [a, b * x], 7) + np.clip(a * x, -1, None),
        lambda x, a, b: (a * x - (a * x).mean()) / np.sum(np.exp(b * x)),
        lambda x, a, b: a * np.cumsum(x) + b * (x > np.median(x)),
    ],
    ids=["compiled", "math", "partial", "select", "sums", "any work on the data"],
)
def test_ways_of_writing_a_formula(function):
    whole = np.vectorize(function.py_func) if hasattr(function, "py_func") else function
    found = pickle.loads(pickle.dumps(traced(function)))
    assert_allclose(rows_at(found, POINTS[:2]), [whole(X, *p) for p in POINTS[:2]], 1e-12, 1e-15)
    assert isinstance(math.exp, type(abs)), "the user's own modules are untouched"


def swallowed(x, a, b):
    try:
        return x if a > 0 else -x
    except Exception:
        return b * x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x, a, b: x if a > 0 else b, "branches"),
        (swallowed, "branches"),
        (lambda x, a, b: special.j0(a * x), "calls j0"),
        (lambda x, a, b: np.interp(x, [0, 1], [a, b]), "in an array"),
        (lambda x, a, b: np.cumsum(a * x), "calls cumsum"),
        (lambda x, a, b: (a * x)[::-1], "indexes"),
        (lambda x, a, b: (a * np.outer(x, x)).sum(), "matrix"),
        (lambda x, a, b: functools.reduce(lambda z, _: z * a + x, range(3000), b), "steps"),
    ],
)
def test_what_cannot_be_traced_says_why(function, reason):
    with pytest.raises(UntraceableError, match=reason):
        traced(function)


def test_formulas_that_differ_only_in_their_data_are_equal():
    first, second = (traced(lambda x, a, b, c=c: a * np.exp(c * x) + b * c) for c in (0.1, 0.37))
    assert first.formula == second.formula


def test_a_column_that_changes_later_keeps_its_values():
    def function(x, a, b):
        shifted = x + 1
        result = a * shifted
        shifted *= 0
        return result

    assert_array_equal(traced(function)([1.0, 0.0]), X + 1)


@pytest.mark.parametrize(
    "function",
    [lambda x, a, b: (a * x - b) @ x, lambda x, a, b: (a * x).clip(-1, b).astype(float)],
)
def test_the_methods_of_arrays(function):
    assert_allclose(np.squeeze(traced(function)(POINTS[0])), function(X, *POINTS[0]))
