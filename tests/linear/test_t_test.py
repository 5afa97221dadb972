import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from tests.reference import case, field

X, Y = np.random.default_rng(0).normal([[1], [0]], [[1], [3]], (2, 12))


@pytest.mark.parametrize("name", ["howell_sex", "kangaroo_rat", "sleep_paired"])
def test_matches_r(name):
    record, frame = case(f"ttest_{name}")
    for kind, r in record["result"].items():
        options = {"columns": "x", "group": "g", "equal_var": kind == "pooled"}
        options = {"columns": ["x", "y"]} if kind == "paired" else options
        t = qx.t_test(frame, **options)
        expected = [np.subtract.reduce(r["estimate"]), r["t"], r["df"], *r["ci95"]]
        assert_allclose([t.estimate, t.statistic, t.df, *t.interval()], expected, rtol=1e-9)
        for side, pvalue in r["p"].items():
            sided = qx.t_test(frame, alternative=side.replace("_", "-"), **options)
            assert_allclose(sided.pvalue, pvalue, rtol=1e-9)


def test_kangaroo_rats():
    rats = field("portal_data").query("species == 'merriami'")
    t = qx.t_test(rats, columns="weight", group="sex", order=("M", "F"), nan_policy="omit")
    assert_allclose([t.estimate, t.statistic, t.df], [2.743449, 20.539, 9478.7], rtol=1e-5)
    assert t.n_omitted == len(rats) - 5808 - 4440
    assert repr(t).startswith("Welch t test of the mean of weight, M - F")


@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize(
    ("samples", "options", "rival"),
    [
        ((X, Y[:7]), {}, lambda **o: stats.ttest_ind(X, Y[:7], equal_var=False, **o)),
        ((X, Y[:7]), {"equal_var": True}, lambda **o: stats.ttest_ind(X, Y[:7], **o)),
        (((X, Y),), {"paired": True}, lambda **o: stats.ttest_rel(X, Y, **o)),
        ((X,), {"popmean": 0.5}, lambda **o: stats.ttest_1samp(X, 0.5, **o)),
    ],
)
def test_matches_scipy(samples, options, rival, alternative):
    ours = pickle.loads(pickle.dumps(qx.t_test(*samples, alternative=alternative, **options)))
    theirs = rival(alternative=alternative)
    assert_allclose([ours.statistic, ours.df, ours.pvalue], [theirs[0], theirs.df, theirs[1]])
    assert_allclose(ours.interval(0.9), theirs.confidence_interval(0.9))


def test_it_shares_its_statistic_with_the_permutation_test():
    permuted = qx.permutation_test((X, Y), "t", rng=1)
    assert qx.t_test(X, Y).statistic == pytest.approx(permuted.statistic)


@pytest.mark.parametrize("options", [{}, {"equal_var": True}, {"paired": True}])
def test_an_offset_changes_nothing(options):
    x, y = X + 1e9, Y + 1e9
    expected = qx.t_test(x - 1e9, y - 1e9, **options).statistic
    assert qx.t_test(x, y, **options).statistic == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.DataFrame, dict])
def test_groups_outcomes_and_by(holder):
    table = holder({"a": X, "b": Y, "g": list("uv") * 6, "site": [1] * 6 + [2] * 6})
    both = qx.t_test(table, columns=["a", "b"], group="g", order=("v", "u"))
    assert both.pvalue["b"] == pytest.approx(qx.t_test(Y[1::2], Y[::2]).pvalue)
    assert both.interval().low["a"] == pytest.approx(qx.t_test(X[1::2], X[::2]).interval().low)
    assert both.summary().index.name == "mean of 2 columns, v - u"
    sites = qx.t_test(table, columns="a", group="g", by="site").summary()
    assert sites.statistic[2] == pytest.approx(qx.t_test(X[6::2], X[7::2]).statistic)


def test_tables_of_outcomes():
    x, y = X.reshape(4, 3), Y.reshape(4, 3)
    for axis in (0, 1):
        expected = stats.ttest_ind(x, y, axis=axis, equal_var=False).pvalue
        assert_allclose(qx.t_test(x, y, axis=axis).summary().pvalue, expected)


def test_pairs_are_omitted_whole():
    t = qx.t_test([None, *X[1:]], Y, paired=True, nan_policy="omit")
    assert (t.pvalue, t.n_omitted) == (qx.t_test(X[1:] - Y[1:]).pvalue, 1)


@pytest.mark.parametrize(
    ("samples", "options", "pvalue"),
    [
        (([5, 5, 5], [5, 5]), {}, np.nan),
        (([5, 5, 5], [4, 4]), {}, 0),
        (([0.1] * 3,), {"popmean": 0.1}, np.nan),
        (([0.3, 0.8, 1.2], [0.2, 0.7, 1.1]), {"paired": True, "popmean": 0.1}, np.nan),
    ],
)
def test_constant_data_warn(samples, options, pvalue):
    with pytest.warns(qx.DegenerateDataWarning, match="constant"):
        t = qx.t_test(*samples, **options)
    assert_allclose(t.pvalue, pvalue)
    assert t.interval() == (t.estimate, t.estimate)


@pytest.mark.parametrize(
    ("samples", "options", "error", "message"),
    [
        (([1, 2, np.nan], Y), {}, ValueError, "nan_policy"),
        (([1], Y), {}, ValueError, "at least 2"),
        ((X * 1e200,), {}, ValueError, "overflows"),
        ((X, 5), {}, TypeError, "popmean="),
        ((X,), {"paired": True}, ValueError, "two paired samples"),
        ((X, Y[:5]), {"paired": True}, ValueError, "same length"),
        ((X, Y), {"paired": True, "equal_var": True}, ValueError, "independent samples"),
        ((X,), {"popmean": np.nan}, ValueError, "finite"),
        (({"x": X, "g": list("MmF") * 4},), {"columns": "x", "group": "g"}, ValueError, "'M', 'm'"),
    ],
)
@pytest.mark.filterwarnings("ignore:group holds both")
def test_bad_input(samples, options, error, message):
    with pytest.raises(error, match=message):
        qx.t_test(*samples, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"columns": "a"},
        {"columns": ["a", "b"]},
        {"columns": "a", "group": "arm"},
        {"columns": "a", "group": "arm", "equal_var": True, "by": "site"},
        {"columns": ["a", "b"], "group": "arm"},
    ],
    ids=str,
)
def test_counts_are_repeated_rows(options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(1e9 + rng.normal(size=(24, 2)), columns=["a", "b"])
    table["arm"], table["site"] = np.arange(24) % 2, np.arange(24) // 12
    table["k"], table.loc[3, "b"] = np.arange(24) % 5, np.nan
    counted = qx.t_test(table, counts="k", nan_policy="omit", **options)
    plain = qx.t_test(table.loc[table.index.repeat(table.k)], nan_policy="omit", **options)
    pd.testing.assert_frame_equal(counted.summary(), plain.summary(), rtol=1e-9)
    assert repr(counted) == repr(plain)


def test_counts_of_arrays():
    x, y, counts = [1, 2, 3], [2.5], ([4, 0, 10**12], [3])
    assert qx.t_test(x, y, counts=counts).df == pytest.approx(10**12 + 3)
    with pytest.warns(qx.DegenerateDataWarning, match="constant"):
        assert qx.t_test([0.1, 0.1], counts=[3, 7]).standard_error == 0
    with pytest.raises(ValueError, match=r"position 1.*whole"):
        qx.t_test(x, counts=[1, 0.5, 2])
