"""Pictures show the result's own numbers, under the user's names."""

import itertools
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import quincunx as qx

matplotlib.use("Agg")

RNG = np.random.default_rng(0)
ODD = r"cost in $\frac$"  # as mathematics this would not parse
TABLE = pd.DataFrame({"dose": RNG.uniform(1, 9, 90), "site": ["$a_$", "b", "c"] * 30})
TABLE[ODD] = 2 * TABLE.dose + RNG.normal(size=90)
TABLE["trials"] = RNG.integers(5, 30, 90)
TABLE["deaths"] = RNG.binomial(TABLE.trials, TABLE.dose / 10)
X = TABLE[ODD]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def normal_grid():
    return qx.Likelihood(qx.Normal, X).grid(
        mu=np.linspace(6, 14, 161), sigma=np.linspace(3, 8, 151)
    )


def curve(family, response, **given):
    return qx.fit(family, response, TABLE, start={"a": 0.05}, **given)


PICTURES = {
    "bootstrap": (lambda: qx.bootstrap(X, "mean", rng=1), ODD, "density"),
    "discrete bootstrap": (lambda: qx.bootstrap(TABLE.trials, "median", rng=1), "trials", "share"),
    "several quantities": (lambda: qx.bootstrap(X, qx.quantile([0.2, 0.8]), rng=1), ODD, ""),
    "exact law": (
        lambda: qx.permutation_test((X, X + 1), "rank_sum", n_resamples=np.inf),
        "rank_sum",
        "density",
    ),
    "outcomes": (
        lambda: qx.monte_carlo_test(TABLE[["dose", ODD]] - 5, qx.Normal(0, 3), "mean", rng=1),
        ODD,
        "density",
    ),
    "groups": (lambda: qx.bootstrap(TABLE, "mean", columns=ODD, by="site", rng=1), ODD, "site"),
    "grouped fits": (lambda: qx.fit(qx.Normal, ODD, TABLE, by="site"), "mu", "site"),
    "grouped t tests": (lambda: qx.t_test(TABLE, columns=ODD, by="site"), ODD, "site"),
    "density": (lambda: qx.Gamma([0.5, 3], scale=2), "x", "density"),
    "probabilities": (lambda: qx.Poisson(3), "x", "probability"),
    "simulation": (lambda: qx.simulate(qx.Poisson(2), "sum", size=3, rng=1), "Poisson", "share"),
    "genes": (lambda: qx.gene_flips([0.5] * 2000, rng=1), "genes", "density"),
    "grid": (normal_grid, "mu", "sigma"),
    "posterior": (lambda: normal_grid().posterior(), "mu", "sigma"),
    "chain": (lambda: qx.Likelihood(qx.Normal, X).sample_posterior(rng=1), "mu", "sigma"),
    "profile": (lambda: qx.fit(qx.Normal, X).profile("sigma"), "sigma", "log-likelihood"),
    "fitted density": (lambda: qx.fit(qx.Normal, X), ODD, "density"),
    "fitted counts": (lambda: qx.fit(qx.NegativeBinomial, TABLE.deaths), "deaths", "share"),
    "fitted curve": (lambda: curve(qx.Normal, ODD, mu=lambda dose, a: a * dose), "dose", ODD),
    "fitted shares": (
        lambda: curve(qx.Binomial, "deaths", n="trials", p=lambda dose, a: a * dose),
        "dose",
        "deaths / trials",
    ),
    "line": (lambda: qx.linear_model(X, TABLE.dose), "dose", ODD),
    "polynomial": (lambda: qx.linear_model("deaths ~ poly(dose, 2)", data=TABLE), "dose", "deaths"),
    "residuals": (
        lambda: qx.linear_model("deaths ~ dose + site", data=TABLE),
        "deaths",
        "residual",
    ),
}


@pytest.mark.parametrize("name", PICTURES)
def test_every_picture_renders_on_the_given_axes_with_its_names(name):
    make, x, y = PICTURES[name]
    result, ax = make(), pyplot.subplots()[1]
    figures = pyplot.get_fignums()
    assert result.plot(ax) is ax
    ax.figure.canvas.draw()
    assert x in ax.get_xlabel()
    assert y in ax.get_ylabel()
    assert ax.has_data()
    assert pyplot.get_fignums() == figures
    assert isinstance(result, qx.Distribution) or "<table" in result._repr_html_()


def test_a_bootstrap_marks_its_estimate_and_ends():
    result = qx.bootstrap(X, "mean", rng=1)
    marks = [line.get_xdata()[0] for line in result.plot().lines]
    assert marks == [result.estimate, *result.confidence_interval]


@pytest.mark.parametrize(
    "options", [{"alternative": "less"}, {"alternative": "greater"}, {"two_sided": "absolute"}]
)
def test_the_shaded_bars_add_up_to_the_p_value(options):
    test = qx.permutation_test(([3, 5, 6, 9], [1, 2, 2, 4, 7, 7]), "mean", **options)
    _, shaded = test.plot().containers
    assert sum(bar.get_height() for bar in shaded) == pytest.approx(test.pvalue)


def test_a_far_observed_value_does_not_squash_the_null():
    ax = qx.permutation_test((X + 100, X), "t", rng=1).plot()
    assert ax.get_xlim()[1] < 10
    assert "off the scale" in ax.get_legend().get_texts()[-1].get_text()


def test_many_p_values_are_set_against_those_of_no_effects():
    x, y = np.random.default_rng(1).normal(size=(2, 20, 300))
    x[:, :4] += 3
    test = qx.permutation_test((x, y), "t", keep=False, rng=1)
    ax, found = test.plot(), np.count_nonzero(test.qvalue <= 0.05)
    assert found == len(ax.lines[1].get_xdata()) >= 4
    points = np.vstack([line.get_xydata() for line in ax.lines[1:]])
    np.testing.assert_allclose(10 ** -points[:, 0], np.arange(1, 301) / 301)
    np.testing.assert_allclose(10 ** -points[:, 1], np.sort(test.pvalue))
    kept = qx.permutation_test((x, y), "t", rng=1)
    assert kept.plot().get_ylabel() == "density"
    assert kept.plot(kind="qq").get_ylabel() == ax.get_ylabel()


def test_contours_lie_at_likelihood_ratio_levels():
    grid = normal_grid()
    mu, sigma = grid.plot().collections[3].get_paths()[0].vertices.T  # the 95% line
    falls = grid.loglik.max() - qx.Likelihood(qx.Normal, X).loglik(mu=mu, sigma=sigma)
    np.testing.assert_allclose(2 * falls, 5.991, rtol=0.01)


def test_what_cannot_be_drawn_says_why(monkeypatch):
    with pytest.raises(ValueError, match="keep=True"):
        qx.permutation_test((X, X), "mean", keep=False).plot()
    with pytest.raises(ValueError, match="did you mean 'sigma'"):
        normal_grid().plot(parameters="sigm")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        qx.Poisson(3).plot()


def test_a_crowded_forest_plot_labels_only_some_rows():
    table = pd.DataFrame({"x": np.sin(np.arange(600)), "shop": np.arange(600) % 60})
    tests = qx.t_test(table, columns="x", by="shop")
    assert len(tests.plot().get_yticks()) == 60
    ax = tests.plot(pyplot.subplots(figsize=(4, 3))[1])
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert len(ax.lines[0].get_xdata()) == 60 > len(boxes) == len(ax.texts) > 10
    assert not any(above.overlaps(below) for above, below in itertools.pairwise(boxes))
    assert [text.get_text() for text in ax.get_yticklabels()] == list(map(str, ax.get_yticks()))
