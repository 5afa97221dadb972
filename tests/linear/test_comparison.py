from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from tests.laws import FALSE_ALARM, assert_rate
from tests.linear import naive

Y, X, _ = naive.sample(14, 3)
DATA = {"y": Y, "x": X[:, 0], "z": X[:, 1]}


def models():
    return qx.linear_model("y ~ z", data=DATA), qx.linear_model("y ~ z + x", data=DATA)


def test_compare():
    null, full = models()
    line = qx.Likelihood(qx.Normal, "y", mu=lambda z, a, b: a + b * z, data=DATA)
    fit = line.fit(start={"a": 0, "b": 0})
    for criterion in ("aic", "aicc", "bic"):
        table = qx.compare(null=null, full=full, line=fit, criterion=criterion)
        assert_allclose(table.loc["null"], table.loc["line"], atol=1e-7)
        assert table.loc["full", criterion] == getattr(full, criterion)
    with pytest.raises(ValueError, match="different data"):
        qx.compare(plain=null, transformed=qx.linear_model("np.exp(y) ~ z", data=DATA))


def test_the_simulated_likelihood_ratio_test_is_the_f_test():
    null, full = models()
    f = full.f_test("x")
    assert qx.likelihood_ratio_test(null, full).statistic == pytest.approx(
        14 * np.log1p(f.statistic / 11)
    )
    test = qx.likelihood_ratio_test(null, full, n_resamples=20_000, rng=1)
    assert test.df == 1
    assert_rate(test.pvalue * 20_000, 20_000, f.pvalue)
    assert (
        stats.kstest(11 * np.expm1(test.null_distribution / 14), stats.f(1, 11).cdf).pvalue
        > FALSE_ALARM
    )
    with ThreadPoolExecutor(2) as executor:
        again = qx.likelihood_ratio_test(null, full, n_resamples=777, rng=1, executor=executor)
    assert_array_equal(again.null_distribution, test.null_distribution[:777])


def test_a_normal_likelihood_can_stand_on_either_side():
    null, full = qx.linear_model("y ~ 1", data=DATA), models()[0]
    line = qx.Likelihood(qx.Normal, "y", mu=lambda z, a, b: a + b * z, data=DATA)
    options = {"n_resamples": 100, "rng": 1}
    expected = qx.likelihood_ratio_test(null, full, **options)
    for pair in ((qx.fit(qx.Normal, Y), full), (null, line.fit(start={"a": 0, "b": 0}))):
        test = qx.likelihood_ratio_test(*pair, **options)
        assert test.statistic == pytest.approx(expected.statistic)
        assert_allclose(test.null_distribution, expected.null_distribution, atol=1e-5)


@pytest.mark.parametrize("counts", [None, 1 + np.arange(14) % 3])
@pytest.mark.parametrize("full", ["y ~ z", "y ~ z + x"])
def test_a_linear_null_lies_on_the_bound_of_a_students_df(full, counts):
    full = qx.fit(qx.StudentT, full, data=DATA, counts=counts)
    linear = qx.linear_model("y ~ z", data=DATA, counts=counts)
    normal = qx.fit(qx.Normal, "y ~ z", data=DATA, counts=counts)
    ours, wanted = (qx.likelihood_ratio_test(null, full) for null in (linear, normal))
    assert ours.on_bound == wanted.on_bound == ("df",)
    assert_allclose(ours.pvalue, wanted.pvalue, 1e-6)
