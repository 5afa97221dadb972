"""With many outcomes, each keeps its own rows; and functions that skip NaN get them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx
from quincunx.results.pvalues import holm
from tests.laws import assert_rate

RNG = np.random.default_rng(0)
A = np.array([[np.nan, 2, 3], [4, np.nan, 5], [6, 7, np.nan], [5, 9, 8], [7, 8, 6]])
B = np.array([[1, 2, 1], [2, 1, 3], [0, 3, 2], [3, 0, 0]], float)
OMIT = {"nan_policy": "omit"}


def test_t_tests():
    result = qx.t_test(A, B, **OMIT)
    assert_allclose(result.pvalue, [0.00465921, 0.04106669, 0.02223047], atol=1e-8)
    assert result.n_omitted == 3
    paired = qx.t_test(A[1:], B, paired=True, **OMIT)
    assert_allclose(paired.pvalue, stats.ttest_rel(A[1:], B, **OMIT).pvalue)


@pytest.mark.parametrize(
    "statistic", ["t", "median", lambda x, y, axis: x.mean(axis) - y.mean(axis)]
)
@pytest.mark.parametrize("n_resamples", [9999, 100])
def test_permutation_tests_are_those_of_each_outcome_alone(statistic, n_resamples):
    a, b = np.column_stack([A, [3, 1, 4, 1, 5]]), np.column_stack([B, [9, 2, 6, 5]])
    options = {"n_resamples": n_resamples, "rng": 1, **OMIT}
    result = pickle.loads(pickle.dumps(qx.permutation_test((a, b), statistic, **options)))
    alone = [qx.permutation_test(pair, statistic, **options) for pair in zip(a.T, b.T)]
    assert_allclose(result.statistic, [one.statistic for one in alone])
    assert_allclose(result.pvalue, [one.pvalue for one in alone])
    assert_allclose(result.pvalue_interval, np.transpose([one.pvalue_interval for one in alone]))
    assert_allclose(result.interval(0.8), np.transpose([one.interval(0.8) for one in alone]))
    assert_allclose(result.adjusted_pvalue, holm(result.pvalue))
    assert_allclose(result.null_distribution[:70, 0], alone[0].null_distribution)
    assert np.isnan(result.null_distribution[70:, 0]).all()
    assert result.exact == (n_resamples > 126)
    assert "Holm" in repr(result)
    assert result.plot(quantity=0).patches or result.plot().collections


def test_holm():
    assert_allclose(holm([0.04, 0.01, np.nan, 0.03, 0.5]), [0.09, 0.04, np.nan, 0.09, 0.5])


def test_names_components_and_monte_carlo_tests():
    table = pd.DataFrame(np.vstack([A, B]), columns=list("abc")).assign(g=[0] * 5 + [1] * 4)
    options = {"columns": list("abc"), "group": "g", **OMIT}
    assert qx.t_test(table, **options).pvalue["b"] == pytest.approx(0.04106669)
    both = qx.permutation_test(table, qx.quantile([0.25, 0.75]), **options)
    upper = qx.permutation_test(table, qx.quantile(0.75), **options)
    assert_array_equal(both.pvalue[1], upper.pvalue[list("abc")])
    drawn = qx.monte_carlo_test((A,), qx.Normal(5, 2), "mean", rng=1, **OMIT)
    alone = qx.monte_carlo_test(A[:, 1], qx.Normal(5, 2), "mean", rng=1, **OMIT)
    assert drawn.pvalue[1] == alone.pvalue


def test_the_level_holds_when_one_group_loses_more_values():
    a, b = RNG.normal(size=(2, 20, 500))
    a[RNG.random(a.shape) < 0.6] = np.nan
    a[:3] = RNG.normal(size=(3, 500))
    result = qx.permutation_test((a, b), "mean", n_resamples=399, rng=1, **OMIT)
    assert_rate(np.count_nonzero(result.pvalue <= 0.2), 500, 0.2)


def test_an_outcome_with_too_few_values_is_nan():
    a = np.column_stack([A, [np.nan] * 5])
    with pytest.warns(qx.DegenerateDataWarning, match="1 of 4 outcomes.*is empty"):
        result = qx.permutation_test((a, B[:, [0, 1, 2, 2]]), "t", **OMIT)
    assert_array_equal(np.isnan(result.summary().adjusted_pvalue), [False, False, False, True])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, axis: x[0].mean(axis) / x[1].mean(axis),
        lambda x, axis: x.mean(axis) / x.mean(axis).sum(axis=0),
    ],
)
def test_a_function_that_joins_the_columns_gets_whole_rows(function):
    table = np.vstack([A, B + 1])
    result = qx.bootstrap((table,), function, method="percentile", n_resamples=99, rng=1, **OMIT)
    assert_allclose(result.estimate, function(table[3:].T, -1))


def test_by_adjusts_over_all_groups():
    table = pd.DataFrame(RNG.normal(size=(800, 2)), columns=["u", "v"])
    options = {"columns": ["u", "v"], "group": np.arange(800) % 2, "by": np.arange(800) // 20}
    for results in (qx.permutation_test(table, "t", rng=1, **options), qx.t_test(table, **options)):
        summary = results.summary()
        assert len(summary) == 80
        assert summary.adjusted_pvalue.min() == pytest.approx(min(1, 80 * summary.pvalue.min()))


def gap(x, y, axis):
    return np.nanmean(x, axis) - np.nanmean(y, axis)


@pytest.mark.usefixtures("both_ways")
def test_a_function_that_skips_nan_gives_what_scipy_does():
    x, y = A[:, 0], B[:, 0]
    assert qx.permutation_test((x, y), gap).pvalue == stats.permutation_test((x, y), gap).pvalue
    x = np.where(np.arange(40) % 9, RNG.normal(size=40), np.nan)
    result = qx.bootstrap((x,), np.nanmean, method="BCa", rng=1)
    theirs = stats.bootstrap((x,), np.nanmean, rng=1)
    assert_allclose(result.confidence_interval, theirs.confidence_interval, atol=0.03)
    ours, theirs = (
        library.monte_carlo_test(x, np.random.default_rng(1).normal, np.nanmean, n_resamples=999)
        for library in (qx, stats)
    )
    assert ours.pvalue == theirs.pvalue


@pytest.mark.parametrize(
    ("function", "options"),
    [(np.mean, {}), (lambda x: (x > 4).mean(), {}), (np.nanmean, {"nan_policy": "raise"})],
)
def test_other_functions_do_not_get_nan(function, options):
    with pytest.raises(ValueError, match="1 missing value"):
        qx.bootstrap(A[:, 0], function, **options)


def test_several_outcomes_print_as_a_table():
    table = pd.DataFrame(RNG.normal(size=(12, 2)), columns=["mass", "length"])
    results = [
        qx.t_test((table,)),
        qx.permutation_test((table,), "t", paired=True),
        qx.simulate(lambda rng: {"mass": rng.random(), "length": rng.random()}, n_resamples=50),
    ]
    for result in results:
        assert [line.split()[0] for line in repr(result).splitlines()[-2:]] == list(table)
