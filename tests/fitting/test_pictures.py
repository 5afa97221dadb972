"""A fit's picture shows its own rows, means and bands."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

import quincunx as qx
from tests.fitting.models import KINDS, TABLE, fitted

matplotlib.use("Agg")
B = TABLE[TABLE.group == "b"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("kind", "response", "divisor", "given"),
    [("binomial", "dead", "trials", {}), ("offset", "events", "exposure", {"offset": 0})],
)
def test_each_level_has_its_curve_its_band_and_dots_sized_by_their_weight(
    kind, response, divisor, given
):
    ax = fitted(kind).plot()
    assert legend_of(ax) == ["group = a", "group = b", "group = c", "95% confidence band"]
    assert len({line.get_color() for line in ax.lines}) == 3
    x, means = ax.lines[1].get_data()
    band = fitted(kind).predict({"x": x, "group": "b"}, interval="confidence", **given)
    assert_allclose(means, band["mean"])
    dots, shade = ax.collections[2:4]
    assert np.isin(band[["low", "high"]].round(9), shade.get_paths()[0].vertices.round(9)).all()
    assert_allclose(dots.get_offsets(), np.c_[B.x, B[response] / B[divisor]])
    areas = dots.get_sizes() / B[divisor]
    assert_allclose(areas, areas.iloc[0])


def test_factors_alone_give_a_mean_at_each_level_in_the_models_order():
    data = TABLE.assign(group=pd.Categorical(TABLE.group, ["c", "a", "b"]))
    ax = qx.fit(qx.Normal, "y ~ group", data).plot()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["c", "a", "b"]
    assert_allclose(ax.lines[0].get_ydata(), data.groupby("group", observed=True).y.mean())


def test_doubling_doses_get_a_log_scale_and_single_trials_are_pooled():
    data = TABLE.assign(dose=4.0 ** (TABLE.x // 1))
    ax = qx.fit(qx.Binomial, "died ~ np.log(dose)", data).plot()
    assert ax.get_xscale() == "log"
    assert_allclose(ax.collections[0].get_offsets()[:, 1], data.groupby("dose").died.mean())


def test_a_control_at_dose_0_stays_on_the_log_scale():
    doses = {"dose": [0, 1, 3, 10, 30, 100], "dead": [1, 2, 4, 9, 15, 19]}
    ax = qx.fit(qx.Binomial, "dead ~ np.log1p(dose)", doses, n=20).plot()
    assert ax.get_xscale() == "symlog"
    assert ax.get_xlim()[0] < 0 == ax.lines[0].get_xdata()[0]


def test_two_numbers_give_residuals():
    fit = qx.fit(qx.Normal, "y ~ x + time", TABLE)
    dots = fit.plot().collections[0].get_offsets()
    assert_allclose(dots, np.c_[fit.predict(), TABLE.y - fit.predict()])


def test_residuals_of_unequal_variance_are_pearsons():
    fit = qx.fit(qx.Poisson, "events ~ x + group + time", TABLE, offset="np.log(exposure)")
    ax, means = fit.plot(), fit.predict()
    assert ax.get_ylabel() == "Pearson residual"
    assert_allclose(ax.collections[0].get_offsets()[:, 1], (TABLE.events - means) / np.sqrt(means))


def test_a_curve_that_looks_across_rows_is_drawn_at_them():
    curve = {"mu": lambda x, a, b: a + b * (x - x.mean()), "start": {"a": 1, "b": 1}}
    fit = qx.fit(qx.Normal, "y", TABLE, **curve)
    assert_allclose(fit.plot().lines[0].get_ydata(), np.sort(fit.predict()))


def test_labels_stay_text():
    data = TABLE.assign(group=TABLE.group.map({"a": r"$\frac$", "b": "_b", "c": "$c_$"}))
    ax = qx.fit(qx.Normal, "y ~ x + group", data).plot()
    ax.figure.canvas.draw()
    assert r"group = $\frac$" in legend_of(ax)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_is_drawn_or_refused(kind):
    fit, ax = fitted(kind), pyplot.subplots()[1]
    if kind in ("own", "joint"):
        with pytest.raises(ValueError, match="no one response"):
            fit.plot()
    else:
        assert fit.plot(ax).lines
    if kind != "own":
        dots = fit.plot(ax, kind="qq", rng=1).collections[-1].get_offsets()
        assert_allclose(dots[:, 1], np.sort(fit.quantile_residuals(rng=1)))


def test_groups_are_drawn_together_each_in_its_colour():
    vials = {"dose": [0, 1, 3, 10, 30, 100] * 2, "strain": ["a"] * 6 + ["b"] * 6}
    vials["dead"] = [1, 2, 4, 9, 15, 19, 0, 1, 1, 4, 8, 14]
    fits = qx.fit(qx.Binomial, "dead ~ np.log1p(dose)", vials, n=20, by="strain")
    ax = fits.plot(kind="fit")
    assert legend_of(ax) == ["strain = a", "strain = b", "95% confidence band"]
    assert ax.get_xscale() == "symlog"
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    for line, fit in zip(ax.lines, fits.values(), strict=True):
        assert_allclose(line.get_ydata(), fit.predict({"dose": line.get_xdata()}, n=1))


@pytest.mark.parametrize(
    "results",
    [
        lambda: qx.fit(qx.Normal, "y ~ x + time", TABLE, by="group"),
        lambda: qx.fit(qx.Normal, "y ~ x", TABLE, by=np.arange(len(TABLE)) % 9),
        lambda: qx.t_test(TABLE, columns="y", by="group"),
    ],
    ids=["two numbers", "nine groups", "no fits"],
)
def test_groups_that_cannot_share_a_picture_say_how_to_draw_one(results):
    with pytest.raises(ValueError, match=r"\[label\].plot"):
        results().plot(kind="fit")
