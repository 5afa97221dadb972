"""Likelihood-ratio tests of terms, each against two fits by statsmodels or by hand."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests.regressions import FORMULA, sample

COUNTS = sample(qx.Poisson)
PAIRS = {
    "x": ("g + h + g:h", "x + g + h + g:h", 1),
    "g": ("x + h", "x + g + h", 2),
    "h": ("x * g", "x * g + h", 1),
    "x:g": ("x + g * h", "x * g + g * h", 2),
    "g:h": ("x * g + h", "x * g + g * h", 2),
}


@pytest.mark.parametrize(
    "terms", ["x * g + g * h", "0 + x * g + g * h", "h + x + g + g:h + x:g"], ids=str
)
def test_a_term_is_tested_without_the_interactions_that_contain_it(terms):
    table = qx.fit(qx.Poisson, f"y ~ {terms}", COUNTS, offset="z").anova()
    assert list(table) == ["statistic", "df", "pvalue", "qvalue"]
    assert set(table.index) == set(PAIRS)
    for term, (*pair, df) in PAIRS.items():
        small, large = (smf.poisson(f"y ~ {t}", COUNTS, offset=COUNTS.z).fit(disp=0) for t in pair)
        statistic = 2 * (large.llf - small.llf)
        assert_allclose(
            table.loc[term, :"pvalue"], [statistic, df, stats.chi2.sf(statistic, df)], 1e-6
        )


def test_other_parameters_are_refitted_and_their_terms_tested():
    frame = sample(qx.Weibull).assign(late=lambda f: f["z"] > 1.8)

    def fit(terms, shape):
        return qx.fit(qx.Weibull, f"y ~ {terms}", frame, shape=shape, right_censored="late")

    full = fit("x + g", "~ h")
    smaller = {"x": fit("g", "~ h"), "g": fit("x", "~ h"), "shape.h": fit("x + g", None)}
    table = full.anova()
    assert list(table.index) == list(smaller)
    assert_allclose(table["statistic"], [2 * (full.loglik - f.loglik) for f in smaller.values()])


def test_a_fixed_coefficient_stays_so():
    table = qx.fit(qx.Poisson, FORMULA, COUNTS, fixed={"x": 0.2}).anova()
    assert_allclose(table, qx.fit(qx.Poisson, "y ~ g", COUNTS, offset="0.2 * x").anova(), 1e-6)


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_a_level_with_no_events():
    frame = COUNTS.assign(y=COUNTS["y"].where(COUNTS["g"] != "a", 0))
    with pytest.warns(qx.QuincunxWarning, match="limit"):
        fit = qx.fit(qx.Poisson, FORMULA, frame)
    rest = qx.fit(qx.Poisson, FORMULA, frame[frame["g"] != "a"])
    expected = (
        rest.anova().loc["x", "statistic"],
        2 * (rest.loglik - qx.fit(qx.Poisson, "y ~ x", frame).loglik),
    )
    assert_allclose(fit.anova()["statistic"], expected, 1e-6)


def test_a_model_without_terms():
    assert qx.fit(qx.Poisson, "y ~ 1", COUNTS).anova().empty
    with pytest.raises(ValueError, match="no formula"):
        qx.fit(qx.Poisson, "y", COUNTS).anova()


def test_idle_terms_are_rejected_at_the_stated_level():
    groups = 300
    frame = sample(qx.Poisson, 80 * groups).assign(site=np.arange(80 * groups) % groups)
    fits = qx.fit(qx.Poisson, "y ~ g + x * h", frame, by="site")
    pvalues = np.array([fit.anova().loc[["h", "x:h"], "pvalue"] for fit in fits.values()])
    assert all(stats.kstest(own, "uniform").pvalue > 1e-3 for own in pvalues.T)


def test_bounds_that_leave_out_zero_are_refused():
    with pytest.raises(ValueError, match="bounds of x leave out 0"):
        qx.fit(qx.Poisson, FORMULA, COUNTS, bounds={"x": (0.01, 2)}).anova()


def test_a_joint_model_is_refused_as_one():
    parts = [qx.Likelihood(qx.Poisson, FORMULA, COUNTS)] * 2
    with pytest.raises(ValueError, match="is a joint model"):
        qx.joint(*parts).fit().anova()
