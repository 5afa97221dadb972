"""The fits of groups beside a pooled fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from tests.regressions import sample

COUNTS = sample(qx.Poisson, 200).assign(k=np.arange(200) % 3)


@pytest.mark.parametrize("counts", [None, "k"])
@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_groups_are_the_model_with_every_interaction(counts):
    pooled, crossed = (qx.fit(qx.Poisson, f, COUNTS, counts=counts) for f in ("y ~ x", "y ~ x * h"))
    apart = qx.fit(qx.Poisson, "y ~ x", COUNTS, by="h", counts=counts)
    table = qx.compare(apart=apart, crossed=crossed, criterion="bic")
    assert_allclose(table.loc["apart"], table.loc["crossed"], atol=1e-7)
    for options in {}, {"n_resamples": 200, "rng": 1}:
        ours, same = (qx.likelihood_ratio_test(pooled, f, **options) for f in (apart, crossed))
        assert_allclose([ours.statistic, ours.df], [same.statistic, 2], 1e-6)
        assert_allclose(ours.pvalue, same.pvalue, 1e-6)
    assert_allclose(ours.null_distribution, same.null_distribution, atol=1e-5)


def test_groups_as_the_null():
    null, full = (qx.fit(qx.Poisson, f, COUNTS, by="g") for f in ("y ~ x", "y ~ x + z"))
    plain, simulated = (
        qx.likelihood_ratio_test(null, full, n_resamples=count, rng=1) for count in (None, 999)
    )
    assert plain.df == 3
    assert_allclose(simulated.pvalue, plain.pvalue, atol=4 * np.sqrt(0.25 / 999))


def test_censored_groups():
    frame = sample(qx.Weibull).assign(late=lambda f: f["z"] > 1.7)
    options = {"data": frame, "right_censored": "late"}
    pooled, apart = (qx.fit(qx.Weibull, "y", by=by, **options) for by in (None, "h"))
    crossed = qx.fit(qx.Weibull, "y ~ h", shape="~ h", **options)
    statistic = qx.likelihood_ratio_test(pooled, apart).statistic
    assert_allclose(statistic, 2 * (crossed.loglik - pooled.loglik), 1e-6)
    with pytest.raises(ValueError, match="censored differently"):
        qx.compare(apart=apart, exact=qx.fit(qx.Weibull, "y", frame))


@pytest.mark.filterwarnings("ignore::quincunx.OverdispersionWarning")
def test_groups_must_cover_the_pooled_rows():
    frame = COUNTS.assign(y=COUNTS["y"].where(COUNTS["g"] != "c", 0))
    pooled = qx.fit(qx.Poisson, "y ~ x", frame)
    with pytest.warns(qx.QuincunxWarning):
        apart = qx.fit(qx.Poisson, "y ~ x", frame, by="g")
    with pytest.raises(ValueError, match=r"could not be fitted \('c'\)"):
        qx.likelihood_ratio_test(pooled, apart)
    with pytest.raises(ValueError, match="different data"):
        qx.compare(pooled=pooled, apart=qx.fit(qx.Poisson, "y ~ x", frame[1:], by="h"))
