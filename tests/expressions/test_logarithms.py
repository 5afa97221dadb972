"""Logarithms of scaled columns, taken apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from quincunx.expressions import operations as op
from quincunx.expressions.evaluation import rows_at
from quincunx.expressions.graph import SHARED, Graph
from tests.expressions.test_tracing import slope_of, traced

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FUNCTIONS = {
    "quotient": lambda x, a, b: 1 / (1 + (x / a) ** b),
    "inverse": lambda x, a, b: 1 / (1 + (a / x) ** b),
    "product": lambda x, a, b: np.log(b * (a * x) / 3),
    "twice inverted": lambda x, a, b: np.log(b / (a / x)),
}
COLUMNS = {
    "positive": np.geomspace(0.01, 50, 40),
    "with zeros": np.linspace(0, 9, 40),
    "either sign": np.linspace(-3, 9, 40),
    "negative": -np.geomspace(0.01, 50, 40),
    "with infinity": np.append(np.linspace(1, 9, 39), np.inf),
    "past the range of a ratio": np.geomspace(1e-200, 1e200, 40),
}


def takes_logarithms_by_row(found):
    graph = Graph()
    graph.include(found.formula, range(2), 0, 0)
    kinds = {node[0] for node, part in zip(graph.nodes, graph.parts) if part != SHARED}
    return bool(kinds & {op.LOG, op.LOG_ABSOLUTE})


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_are_numpys_whatever_the_signs(name, column):
    function, x = FUNCTIONS[name], COLUMNS[column]
    points = np.array([[2.0, 1.3], [2.0, -1.3], [-2.0, 2.0], [-2.0, -3.0], [-2.0, 1.3]])
    expected = np.array([function(x, *point) for point in points])
    ordinary = np.isfinite(x) & (x != 0) | (points[:, :1] > 0)  # NumPy has a power of -inf
    ours = rows_at(traced(function, x), points)
    assert_allclose(ours[ordinary], expected[ordinary], 1e-12, 1e-14)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_logarithm_is_left_in_the_rows(name):
    assert not takes_logarithms_by_row(traced(FUNCTIONS[name], COLUMNS["positive"]))
    assert takes_logarithms_by_row(traced(FUNCTIONS[name], COLUMNS["either sign"]))


@pytest.mark.parametrize("unit", [1e-250, 1.0, 1e250])
def test_a_steep_power_keeps_its_digits_in_any_units(unit):
    x, point = unit * np.linspace(0.999, 1.001, 40), np.array([unit, 1000.0])
    ours = rows_at(traced(FUNCTIONS["quotient"], x), np.array([point, point]))[0]
    assert_allclose(ours, FUNCTIONS["quotient"](x, *point), 2e-12)


@pytest.mark.parametrize("power", [1.5, -1.5])
def test_a_dose_of_zero_spoils_no_derivative(power):
    found = traced(FUNCTIONS["quotient"], COLUMNS["with zeros"])
    for parameters in ((0,), (1,), (0, 0), (0, 1), (1, 1)):
        slopes = rows_at(slope_of(found, *parameters), np.array([[2, power]] * 2))[0]
        assert slopes[0] == 0
        assert np.isfinite(slopes).all()
