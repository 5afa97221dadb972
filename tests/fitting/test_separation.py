"""Formulas whose likelihood is highest at infinity."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from quincunx.models.model import Resamples
from tests.reference import field
from tests.regressions import FAMILIES, FORMULA, sample

CUT = stats.chi2(1).ppf(0.95)


def in_the_limit(*arguments, **options):
    with pytest.warns(qx.QuincunxWarning, match="highest in the limit"):
        return qx.fit(*arguments, **options)


def diseases(baseline):
    frame = field("disease_distance")
    kinds = sorted(set(frame["ParaType"]), key=lambda kind: (kind != baseline, kind))
    return frame.assign(ParaType=pd.Categorical(frame["ParaType"], kinds))


def test_a_kind_of_parasite_that_never_kills():
    frame, formula = diseases("bacteria"), "Deaths ~ ParaType + scale(EvoIso)"
    fit, name = in_the_limit(qx.BetaBinomial, formula, frame, n="Cases"), "ParaType[T.fungi]"
    assert (fit.params[name], fit.at_bound) == (-np.inf, (name,))
    frame["isolation"] = stats.zscore(frame["EvoIso"], ddof=1)
    others = frame[frame["ParaType"] != "fungi"]
    rest = qx.fit(qx.BetaBinomial, "Deaths ~ ParaType + isolation", others, n="Cases")
    assert_allclose(fit.params.drop(name), rest.params, 1e-5)
    assert_allclose(fit.standard_error.drop(name), rest.standard_error, 1e-4)
    low, high = (end[name] for end in fit.interval(parameters=name))
    held = qx.fit(qx.BetaBinomial, formula, frame, n="Cases", fixed={name: high})
    assert_allclose([low, 2 * (fit.loglik - held.loglik)], [-np.inf, CUT], 1e-3)


def test_the_same_with_the_fungi_as_the_baseline():
    fit, usual = (
        in_the_limit(qx.BetaBinomial, "Deaths ~ ParaType + scale(EvoIso)", diseases(b), n="Cases")
        for b in ("fungi", "bacteria")
    )
    assert fit.params.iloc[:-2].tolist() == [-np.inf] + [np.inf] * (len(fit.params) - 3)
    assert fit.at_bound == tuple(fit.params.index[:-2])
    assert_allclose(fit.params.iloc[-2:], usual.params.iloc[-2:], 1e-5)
    assert_allclose(fit.standard_error.iloc[-2:], usual.standard_error.iloc[-2:], 1e-4)
    assert_allclose(fit.loglik, usual.loglik, 1e-10)
    assert_allclose(fit.predict(), usual.predict(), 1e-5, 1e-9)
    ends = fit.interval(parameters=["ParaType[T.bacteria]", "phi"])
    same = usual.interval(parameters=["ParaType[T.fungi]", "phi"])
    assert_allclose(np.array(ends)[:, 0], -np.array(same)[::-1, 0], 1e-3)
    assert_allclose(np.array(ends)[:, 1], np.array(same)[:, 1], 1e-4)


@pytest.mark.parametrize("level", ["a", "c"])
@pytest.mark.parametrize(
    ("family", "value", "options"),
    [
        (qx.Poisson, 0, {}),
        (qx.NegativeBinomial, 0, {}),
        (qx.ZeroInflatedPoisson, 0, {}),
        (qx.Geometric, 1, {}),
        *((qx.Binomial, v, {"link": k}) for v in (0, 12) for k in ("logit", "probit", "cloglog")),
        (qx.Weibull, 3, {"right_censored": "is_empty"}),
        (qx.LogNormal, 3, {"left_censored": "is_empty"}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_an_empty_level_leaves_the_others_as_they_would_be(family, value, options, level):
    frame, options = sample(family, 120), options | FAMILIES[family][3]
    frame["is_empty"] = frame["g"] == level
    frame.loc[frame["is_empty"], "y"] = value
    fit = in_the_limit(family, FORMULA, frame, **options)
    rest = qx.fit(family, FORMULA, frame[~frame["is_empty"]], **options)
    assert fit.at_bound == (("g[T.c]",) if level == "c" else ("Intercept", "g[T.b]", "g[T.c]"))
    finite = fit.params.index.drop(list(fit.at_bound))
    assert_allclose(fit.params[finite], rest.params[finite], 1e-5)
    assert_allclose(fit.standard_error[finite], rest.standard_error[finite], 1e-3)
    assert_allclose(fit.loglik, rest.loglik, 1e-9)


def test_outcomes_that_overlap_at_one_dose():
    frame = {"x": [1, 2, 3, 3, 3, 4, 5], "y": [0, 0, 0, 1, 1, 1, 1]}
    fit = in_the_limit(qx.Binomial, "y ~ x", frame)
    assert fit.params.tolist() == [-np.inf, np.inf]
    assert_allclose(fit.predict({"x": [2, 3, 4]}), [0, 2 / 3, 1], atol=1e-6)


def test_two_empty_levels_say_nothing_of_their_contrast():
    frame = sample(qx.Poisson, 60)
    frame.loc[frame["g"] != "c", "y"] = 0
    low, high = in_the_limit(qx.Poisson, FORMULA, frame).interval()
    assert (low["g[T.b]"], high["g[T.b]"]) == (-np.inf, np.inf)
    assert np.isfinite([high["Intercept"], low["g[T.c]"], low["x"], high["x"]]).all()


def test_a_level_with_no_extra_zeros():
    frame = sample(qx.ZeroInflatedPoisson, 200)
    frame = frame[(frame["h"] == "u") | (frame["y"] > 0)]
    fit = in_the_limit(qx.ZeroInflatedPoisson, FORMULA, frame, zero="~ h")
    assert (fit.at_bound, fit.params["zero.h[T.v]"]) == (("zero.h[T.v]",), -np.inf)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("size", [8, 3000])
def test_complete_separation_is_an_error(link, size):
    frame = sample(qx.Poisson, size).assign(y=lambda f: f["x"] + f["z"] > 1.5)
    with pytest.raises(qx.FitError, match="separate the outcomes of y completely"):
        qx.fit(qx.Binomial, "y ~ x + z", frame, link=link)


@pytest.mark.parametrize("family", [qx.Binomial, qx.Poisson])
def test_no_events_at_all_is_an_error(family):
    with pytest.raises(qx.FitError, match="every value of y"):
        qx.fit(family, FORMULA, sample(qx.Poisson, 30).assign(y=0))


def test_a_bound_stops_the_divergence():
    frame = {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}
    fit = qx.fit(qx.Binomial, "y ~ x", frame, bounds={"x": (-5, 5)})
    assert (fit.params["x"], fit.at_bound) == (5, ("x",))


def test_one_overlapping_pair_is_enough_for_a_finite_estimate():
    x = np.arange(400.0)
    fit = qx.fit(qx.Binomial, "y ~ x", {"x": x, "y": (x > 200) | (x == 199)})
    assert not fit.at_bound
    assert_allclose(-fit.params["Intercept"] / fit.params["x"], 199.5)


def test_refits_of_an_empty_level_keep_the_other_estimates():
    frame = sample(qx.Poisson, 90)
    frame.loc[frame["g"] == "c", "y"] = 0
    fit = in_the_limit(qx.Poisson, FORMULA, frame)
    with pytest.warns(qx.QuincunxWarning):
        replicates = fit.bootstrap(400, rng=1).bootstrap_distribution
    assert_allclose(replicates[:3].std(axis=1), fit.standard_error.iloc[:3], 5 / np.sqrt(800))


@pytest.mark.parametrize("rare", ["a", "c"])
def test_a_resample_that_loses_a_level_keeps_the_other_estimates(rare):
    frame = sample(qx.Poisson, 80)
    frame = frame.drop(frame.index[frame["g"] == rare][3:]).reset_index(drop=True)
    frame.loc[frame["g"] == rare, "y"] = 0, 0, 1
    fit, rng = qx.fit(qx.Poisson, FORMULA, frame), np.random.default_rng(1)
    counts = rng.multinomial(len(frame), np.full(len(frame), 1 / len(frame)), 40)
    found, lost = fit._refitter.estimates(Resamples(counts=1.0 * counts)), 0
    for estimates, own in zip(found, counts):
        with warnings.catch_warnings(action="ignore", category=qx.QuincunxWarning):
            alone = qx.fit(qx.Poisson, FORMULA, frame, counts=own).params
        if len(alone) < 4:  # without its baseline, only the slope means what it did
            alone = alone[["x"]] if rare == "a" else alone
        expected = alone.reindex(fit.params.index).replace([-np.inf, np.inf], np.nan)
        assert_allclose(estimates, expected, atol=1e-5)
        lost += expected.isna().any()
    assert 5 < lost < 35


@pytest.mark.parametrize("empty", ["a", "b"])
@pytest.mark.parametrize(
    ("family", "side", "limit"),
    [
        (qx.Normal, "right", np.inf),
        (qx.Normal, "left", -np.inf),
        (qx.Weibull, "right", np.inf),
        (qx.Gamma, "right", np.inf),
        (qx.LogNormal, "left", 0),
    ],
)
def test_a_level_that_is_all_censored_has_its_mean_at_the_limit(family, side, limit, empty):
    frame = sample(qx.Gamma, 60)
    fit = in_the_limit(family, FORMULA, frame, **{f"{side}_censored": frame["g"] == empty})
    rest, is_empty = qx.fit(family, FORMULA, frame[frame["g"] != empty]), frame["g"] == empty
    assert (fit.predict()[is_empty] == limit).all()
    assert_allclose(fit.predict()[~is_empty], rest.predict(), 1e-5)
    new = {"x": [0.5, np.nan], "g": empty}
    for interval in "confidence", "prediction":
        mean, low, high = fit.predict(new, interval=interval).to_numpy().T
        assert_allclose(mean, [limit, np.nan])
        assert_allclose(high[0] if side == "right" else low[0], limit)


@pytest.mark.parametrize("empty", ["a", "b"])
def test_an_empty_level_does_not_dilute_the_dispersion(empty):
    frame = pd.DataFrame({"g": np.repeat(["a", "b", "c"], 40)})
    frame["y"] = qx.NegativeBinomial(mu=8, size=8).rvs(120, rng=1)
    frame["times"] = np.where(frame["g"] == empty, 5, 1)
    frame.loc[frame["g"] == empty, "y"] = 0
    with pytest.warns(qx.OverdispersionWarning):
        rest = qx.fit(qx.Poisson, "y ~ g", frame[frame["g"] != empty])
    with pytest.warns(qx.OverdispersionWarning, match=f"{rest.dispersion:.1f} times"):
        fit = in_the_limit(qx.Poisson, "y ~ g", frame, counts="times")
    assert_allclose(fit.dispersion, rest.dispersion)
