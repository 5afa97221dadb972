"""A function of a bootstrap's quantities is the bootstrap of that function."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import quincunx as qx

ROWS = np.random.default_rng(1).gamma(3, size=(24, 2))


def ratio(v):
    return v[0] / v[1]


@pytest.mark.parametrize(
    "design", [{}, {"cluster": np.arange(24) // 3}, {"strata": np.arange(24) % 2}], ids=list
)
@pytest.mark.parametrize("is_traced", [True, False])
def test_a_ratio_of_means_is_that_statistic(design, is_traced):
    means = qx.bootstrap((ROWS,), "mean", rng=1, **design)
    derived = means.derive(ratio if is_traced else lambda v: float(v[0]) / float(v[1]))
    statistic = qx.from_means(lambda x, y: (x, y), lambda a, b: a / b)
    direct = qx.bootstrap(tuple(ROWS.T), statistic, paired=True, rng=1, **design)
    assert_allclose(derived.bootstrap_distribution, direct.bootstrap_distribution)
    assert_allclose(derived.standard_error, direct.standard_error)
    assert_allclose(derived.interval(method="BCa"), direct.interval(method="BCa"))
    assert_allclose(derived.confidence_interval, direct.confidence_interval, 0.02)


def test_names_go_in_and_come_out():
    means = qx.bootstrap((pd.DataFrame(ROWS, columns=["a", "b"]),), "mean", rng=1)
    derived = means.derive(lambda v: {"sum": v["a"] + v["b"], "a": v["a"]})
    assert list(derived.estimate.index) == ["sum", "a"]
    assert_allclose(derived.standard_error["a"], means.standard_error["a"])
    twice = derived.derive(lambda v: v["sum"] - v["a"])
    assert_allclose(twice.estimate, means.estimate["b"])
    assert_allclose(twice.standard_error, means.standard_error["b"], 0.01)


def test_a_share_stays_between_0_and_1():
    means = qx.bootstrap(ROWS[:4, 0], "mean", rng=1)
    low, high = means.derive(lambda mean: 1 / (1 + np.exp(-mean))).confidence_interval
    assert 0 < low < high < 1


def test_undefined_values_are_counted():
    means = qx.bootstrap(ROWS[:, 0] - ROWS[:, 0].mean() + 0.3, "mean", rng=1)
    with pytest.warns(qx.DegenerateDataWarning, match="function is undefined"):
        logs = means.derive(np.log)
    assert logs.n_undefined == np.sum(means.bootstrap_distribution <= 0) > 0


def test_it_pickles_with_any_function():
    derived = qx.bootstrap((ROWS,), "mean", rng=1).derive(lambda v: v[0] * v[1])
    copy = pickle.loads(pickle.dumps(derived))
    assert_allclose(copy.interval(0.8), derived.interval(0.8))


def test_a_linear_models_coefficients():
    refits = qx.linear_model("y ~ x", data={"x": ROWS[:, 0], "y": ROWS[:, 1]}).bootstrap(rng=1)
    derived = refits.derive(lambda b: 2 * b["x"])
    low, high = refits.confidence_interval
    assert_allclose(derived.standard_error, 2 * refits.standard_error["x"])
    assert_allclose(np.ptp(derived.confidence_interval), 2 * (high["x"] - low["x"]), 0.03)


@pytest.mark.parametrize("scheme", [None, qx.Blocks(4)])
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_a_change_of_units_moves_the_corrected_interval(statistic, scheme):
    x = np.random.default_rng(1).normal(size=60)
    result = qx.bootstrap(x, statistic, scheme=scheme, rng=1)
    derived = result.derive(lambda value: 2 * value + 1)
    assert_allclose(derived.confidence_interval, 2 * np.array(result.confidence_interval) + 1)
