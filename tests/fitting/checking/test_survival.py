"""The picture of a censored fit."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from tests.models.test_censoring import STATEMENTS, patients


def lines_of(fit):
    return fit.plot(ax=Figure().subplots()).lines


def test_the_fitted_curve_lies_over_kaplan_and_meiers():
    data = patients()
    fit = qx.fit(qx.Weibull, "time", data, right_censored="alive")
    steps, marks, curve, key = lines_of(fit)
    assert (curve.get_label(), key.get_label()) == ("fitted Weibull", "Kaplan-Meier")
    assert_allclose(curve.get_ydata(), fit.distribution.sf(curve.get_xdata()))
    assert_array_equal(marks.get_xdata(), np.sort(data.time[data.alive]))
    expected = stats.ecdf(stats.CensoredData.right_censored(data.time, data.alive)).sf
    x = np.linspace(0, 20, 99)
    assert_allclose(np.interp(x, *steps.get_data()), expected.evaluate(x))


def test_each_level_has_a_curve_averaged_over_its_rows():
    data = patients()
    fit = qx.fit(qx.Weibull, "low ~ age + arm", data, upper="high")
    lines = {line.get_label(): line for line in lines_of(fit)}
    assert "Turnbull" in lines
    for arm in ("new", "old"):
        x, y = lines[f"arm = {arm}"].get_data()
        assert_allclose(y, fit.distribution.sf(x[:, None])[:, data.arm == arm].mean(axis=1))


@STATEMENTS
@pytest.mark.parametrize("terms", ["", " ~ age + arm"])
def test_counts_are_drawn_as_repeated_rows(terms, y, keywords):
    data = patients()
    counted = qx.fit(qx.LogNormal, y + terms, data, counts="k", **keywords)
    repeated = qx.fit(qx.LogNormal, y + terms, data.loc[data.index.repeat(data.k)], **keywords)
    for ours, expected in zip(lines_of(counted), lines_of(repeated), strict=True):
        assert_allclose(ours.get_xydata(), expected.get_xydata(), atol=1e-6)


def test_a_life_table_of_billions_is_drawn_from_its_rows():
    rng = np.random.default_rng(1)
    table = patients(2500).assign(age=rng.normal(size=2500), k=rng.integers(1, 10**7, 2500))
    fit = qx.fit(qx.Exponential, "time ~ age", table, right_censored="alive", counts="k")
    x, y = lines_of(fit)[-2].get_data()
    assert_allclose(y, np.average(fit.distribution.sf(x[:, None]), 1, table.k), atol=1e-4)
