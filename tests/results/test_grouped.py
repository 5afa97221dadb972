"""What the results of ``by`` print, and the further questions that they answer."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control

import quincunx as qx

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def plots():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"site": np.repeat(["<a>", "b", "c"], 40), "soil": ["clay", "sand"] * 60})
    table["rain"] = rng.normal(size=120)
    return table.assign(plants=rng.poisson(np.exp(1.5 + 0.2 * table.rain)))


@pytest.fixture(scope="module")
def fits(plots):
    return qx.fit(qx.Poisson, "plants ~ soil + rain", plots, by="site")


@pytest.fixture(scope="module")
def gaps(plots):
    return qx.bootstrap(plots, "mean", columns="plants", group="soil", by="site", rng=1)


def test_the_printout_says_what_was_taken_from_what(plots, gaps):
    options = {"columns": "plants", "group": "soil", "by": "site"}
    for results, start in [
        (gaps, "Bootstrap of the mean"),
        (gaps.test(), "Bootstrap test of the mean"),
        (qx.permutation_test(plots, "t", **options, rng=1), "Permutation test of the t"),
        (qx.t_test(plots, **options), "Welch t test of the mean"),
    ]:
        heading = f"{start} of plants, clay - sand, by site (3 groups)"
        assert repr(results).splitlines()[0] == heading
        assert heading in results._repr_html_()
    named = qx.t_test(plots.rename(columns={"plants": "<b>"}), columns="<b>", by="site")
    assert "<b>" not in named._repr_html_()


def test_the_printout_of_fits_counts_no_one_groups_censored_rows(plots):
    lives = plots.assign(time=np.exp(plots.rain), site=plots.site.mask(plots.index < 2))
    options = {"right_censored": lives.plants > 6, "by": "site", "nan_policy": "omit"}
    first, *_, last = repr(qx.fit(qx.Weibull, "time", lives, **options)).splitlines()
    assert first == "Maximum likelihood: time ~ Weibull(shape, scale), by site (3 groups)"
    assert last == "  rows omitted: 2"


def test_anova_is_each_groups_own_with_qvalues_over_all(plots, fits):
    table = fits.anova()
    assert table.index.names == ["site", "term"]
    for site, rows in plots.groupby("site"):
        own = qx.fit(qx.Poisson, "plants ~ soil + rain", rows).anova()
        columns = ["statistic", "df", "pvalue"]
        pd.testing.assert_frame_equal(table.loc[site, columns], own[columns])
    np.testing.assert_allclose(table.qvalue, false_discovery_control(table.pvalue))


def test_derived_quantities_are_each_groups_own(fits):
    ratios = fits.derive(lambda p: np.exp(p["rain"]))
    rain = fits.summary(0.9).xs("rain", level="parameter")[["estimate", "low", "high"]]
    pd.testing.assert_frame_equal(ratios.summary(0.9)[list(rain)], np.exp(rain))
    assert repr(pickle.loads(pickle.dumps(ratios))).startswith("Derived quantity, from plants ~")
    assert len(ratios.plot().get_yticks()) == 3


def test_every_group_predicts_every_row(fits):
    new = pd.DataFrame({"soil": "sand", "rain": [0.0, 1.0]})
    band = fits.predict(new, interval="confidence", confidence_level=0.8)
    for site, fit in fits.items():
        own = fit.predict(new, interval="confidence", confidence_level=0.8)
        np.testing.assert_array_equal(band.loc[site], own)
    np.testing.assert_allclose(fits.predict(new)["mean"], band["mean"])
    assert fits.predict().shape == (120, 1)


def test_a_failed_group_keeps_its_reason_and_does_not_warn_again(plots):
    barren = plots.assign(plants=plots.plants * (plots.site != "b"))
    with pytest.warns(qx.QuincunxWarning, match="1 of 3 groups"):
        fits = qx.fit(qx.Poisson, "plants ~ rain", barren, by="site")
    for table in fits.anova(), fits.predict({"rain": [0]}), fits.derive(np.exp).summary():
        assert table.loc["b", "reason"].tolist() == [fits.failures["b"]]
        assert table.loc["c"].notna().all(axis=None)
    assert "NaN" not in repr(fits)
    assert repr(fits).endswith("not analysed: 1 ('b'); .failures says why")


def test_bootstraps_give_other_levels_and_tests(gaps):
    narrow, tests = gaps.summary(0.8), gaps.test(0.5, alternative="less")
    for site, own in gaps.items():
        assert tuple(narrow.loc[site, ["low", "high"]]) == own.interval(0.8)
        assert tests[site].pvalue == own.test(0.5, alternative="less").pvalue
    assert (narrow.confidence_level == 0.8).all()
    np.testing.assert_allclose(tests.qvalue, false_discovery_control(tests.summary().pvalue))
    assert len(tests.plot().texts) == 3


def test_t_tests_give_other_levels(plots):
    tests = qx.t_test(plots, columns="plants", by="site")
    assert tuple(tests.summary(0.8).loc["b", ["low", "high"]]) == tests["b"].interval(0.8)


def test_fits_by_moments_are_drawn_without_intervals(plots):
    fits = qx.fit(qx.Poisson, plots.plants, method="moments", by=plots.site.to_numpy())
    np.testing.assert_allclose(fits.plot().lines[0].get_xdata(), fits.summary().estimate)
    assert repr(fits).startswith("Method of moments: plants ~ Poisson(rate), by label (3 groups)")
