"""Refits by cluster and stratum, and functions of refits."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import quincunx as qx
from tests.fitting.models import KINDS, TABLE, fitted, repeated
from tests.laws import assert_rate

pytestmark = [
    pytest.mark.filterwarnings("ignore:an end of the interval"),
    pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning"),
]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "group"])
def test_each_replicate_is_a_fit_to_whole_clusters(kind):
    """Three clusters of unequal size can be drawn in ten ways."""
    labels = np.digitize(TABLE.index, [15, 35])
    draws = itertools.combinations_with_replacement(range(3), 3)
    fits = [KINDS[kind](pd.concat([TABLE[labels == k] for k in draw])).params for draw in draws]
    data = TABLE.assign(third=labels)
    replicates = KINDS[kind](data).bootstrap(299, cluster="third", rng=1).bootstrap_distribution
    misses = np.abs(np.asarray(replicates).T[:, None] - np.array(fits)).max(axis=2)
    assert misses.min(axis=1).max() < 1e-4
    assert_rate(np.sum(misses.argmin(axis=1) == 4), 299, 6 / 27)


def test_strata_keep_their_sizes():
    data = {"y": [1.0, 1, 1, 5, 5, 7, 9], "block": list("aaabbcc")}
    fit = qx.fit(qx.Normal, "y", data, sigma=1)
    totals = 7 * np.ravel(fit.bootstrap(199, strata="block", rng=1).bootstrap_distribution)
    assert set(totals.round(6)) == {27, 29, 31}


def test_a_mean_has_the_error_of_the_plain_bootstrap():
    design = {"cluster": "site", "strata": TABLE.site % 2, "rng": 1}
    refits = qx.fit(qx.Normal, "y", TABLE, sigma=1).bootstrap(**design)
    plain = qx.bootstrap(TABLE, "mean", columns="y", **design)
    assert_allclose(refits.standard_error, plain.standard_error, 0.03)
    miss = np.ravel(refits.confidence_interval) - plain.confidence_interval
    assert np.abs(miss).max() < 0.15 * plain.standard_error


@pytest.mark.parametrize("clusters", [200, 1200], ids=["jackknife", "scores"])
def test_many_clusters_give_the_sandwich_of_statsmodels(clusters):
    rng, site = np.random.default_rng(1), np.arange(3 * clusters) // 3
    data = pd.DataFrame({"site": site, "x": rng.normal(size=clusters)[site]})
    data["y"] = rng.poisson(np.exp(1 + 0.2 * data.x + 0.5 * rng.normal(size=clusters)[site]))
    ours = qx.fit(qx.Poisson, "y ~ x", data).bootstrap(1999, cluster="site", rng=1)
    theirs = smf.glm("y ~ x", data, family=sm.families.Poisson())
    theirs = theirs.fit(cov_type="cluster", cov_kwds={"groups": site})
    assert_allclose(ours.standard_error, theirs.bse, 0.07)


@pytest.mark.parametrize("design", [{}, {"strata": "group"}, {"cluster": "site"}], ids=str)
def test_counts_are_repeated_rows(design):
    fits = fitted("counts"), qx.fit(qx.Gamma, "time ~ x", repeated())
    ours, whole = (fit.bootstrap(3999, scheme="rows", rng=1, **design) for fit in fits)
    assert_allclose(ours.standard_error, whole.standard_error, 0.07)
    misses = np.subtract(ours.confidence_interval, whole.confidence_interval)
    assert (np.abs(misses) < 0.4 * whole.standard_error.to_numpy()).all()


def test_six_unequal_clusters_cover():
    rng, site = np.random.default_rng(1), np.arange(6).repeat([3, 4, 6, 8, 12, 17])
    slopes, ratios = [], []
    for _ in range(200):
        x = rng.normal(size=site.size)
        odds = 0.3 + (0.6 + 0.4 * rng.normal(size=6))[site] * x
        y = rng.normal(odds + 0.5 * rng.normal(size=6)[site], 0.5)
        refits = qx.fit(qx.Normal, "y ~ x", {"x": x, "y": y}).bootstrap(399, cluster=site, rng=rng)
        low, high = refits.confidence_interval
        slopes.append(low["x"] < 0.6 < high["x"])
        chance = refits.derive(lambda p: special.expit(p["Intercept"] + p["x"]))
        ratios.append(special.expit(0.9) in chance.confidence_interval)
    assert_rate(sum(slopes), len(slopes), 0.95, 0.01)
    assert_rate(sum(ratios), len(ratios), 0.95, 0.01)


def test_a_term_that_rests_on_one_cluster_has_no_interval():
    data = TABLE.assign(treated=(TABLE.site == 0) * 1.0)
    with pytest.warns(qx.DegenerateDataWarning, match="treated.* rests on a single cluster"):
        refits = qx.fit(qx.Normal, "y ~ x + treated", data).bootstrap(499, cluster="site", rng=1)
    assert refits.confidence_interval.low.isna().tolist() == [False, False, True, False]


def test_labels_follow_omitted_rows_and_groups():
    holes = TABLE.assign(x=TABLE.x.where(TABLE.index % 7 > 0))
    clean = qx.fit(qx.Gamma, "time ~ x", holes.dropna())
    omitted = qx.fit(qx.Gamma, "time ~ x", holes, nan_policy="omit")
    own = qx.fit(qx.Gamma, "time ~ x", TABLE[TABLE.group == "b"])
    for fit, twin, labels in (omitted, clean, TABLE.site), (fitted("group"), own, "site"):
        ours = fit.bootstrap(99, cluster=labels, rng=1).standard_error
        assert_allclose(ours, twin.bootstrap(99, cluster="site", rng=1).standard_error, 1e-5)


@pytest.mark.parametrize(
    "design", [{}, {"scheme": "rows"}, {"cluster": "site"}, {"strata": "group"}], ids=str
)
def test_a_linear_function_of_refits_moves_their_interval(design):
    refits = fitted("formula").bootstrap(999, rng=1, **design)
    derived = refits.derive(lambda p: 3 - 2 * p["x"])
    assert_allclose(
        derived.bootstrap_distribution, 3 - 2 * np.array(refits.bootstrap_distribution)[1]
    )
    for method in "corrected", "BCa", "percentile":
        low, high = refits.interval(method=method)
        assert_allclose(
            derived.interval(method=method), [3 - 2 * high["x"], 3 - 2 * low["x"]], 1e-3
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "parametric", "cluster": "site"}, 'scheme="rows"'),
        ({"cluster": "sight"}, "sight"),
        ({"cluster": [1, 2]}, "cluster"),
        ({"cluster": np.zeros(60)}, "cluster"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises((ValueError, KeyError), match=message):
        fitted("formula").bootstrap(**options)


def test_a_joint_fit_takes_labels_for_each_data_set_or_for_all():
    x, litter = TABLE.x.to_numpy()[:48], np.arange(48) // 3
    fit = qx.joint(*(qx.Likelihood(qx.Normal, half) for half in np.split(x, 2)), shared="mu").fit()
    whole, apart, rows = (
        fit.bootstrap(99, scheme="rows", cluster=labels, rng=1)
        for labels in (litter, tuple(np.split(litter, 2)), None)
    )
    assert "16 clusters" in whole.description[0]
    assert_allclose(whole.bootstrap_distribution, apart.bootstrap_distribution)
    assert not np.allclose(whole.bootstrap_distribution, rows.bootstrap_distribution)


def test_parametric_refits_cover_the_ends_of_a_uniform():
    """Every refit lies inside the estimates, so an interval of their own quantiles never would."""
    runs, covered = 200, np.zeros(3)
    for seed, sample in enumerate(np.random.default_rng(1).uniform(2, 5, (runs, 100))):
        refits = qx.fit(qx.Uniform, sample).bootstrap(999, rng=seed)
        width = refits.derive(lambda p: p["high"] - p["low"]).confidence_interval
        covered += [*refits.confidence_interval.contains([2, 5]), 3 in width]
    for hits in covered:
        assert_rate(hits, runs, 0.95)


@pytest.mark.parametrize(
    "options", [{"scheme": "rows"}, {"cluster": np.arange(60) // 3}, {"method": "corrected"}]
)
def test_only_what_rests_on_the_end_of_a_support_lacks_an_interval(options):
    def shifted(y, onset, scale):
        return np.where(y >= onset, (onset - y) / scale - np.log(scale), -np.inf)

    y = 4 + np.random.default_rng(1).exponential(2, 60)
    if "method" in options:
        fit, void = qx.fit(qx.Uniform, y), [True, True]
    else:
        likelihood = qx.Likelihood.from_function(shifted, data={"y": y})
        fit, void = likelihood.fit(start={"onset": 3, "scale": 1}), [True, False]
    with pytest.warns(qx.DegenerateDataWarning, match="an observation stops"):  # noqa: PT031
        refits = fit.bootstrap(199, rng=1, **options)
        assert refits.confidence_interval.low.isna().tolist() == void
        derived = refits.derive(lambda p: [p[0] + p[1], 2 * p[1]])
        assert np.isnan(derived.confidence_interval.low).tolist() == void
