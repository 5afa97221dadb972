"""Q-values, and the warning that p-values at their floor stop a discovery."""

import numpy as np
import pandas as pd
import pytest

import quincunx as qx

pytestmark = pytest.mark.filterwarnings("error::quincunx.QuincunxWarning")


def genes(count, real, seed=1):
    x, y = np.random.default_rng(seed).normal(size=(2, 30, count))
    x[:, :real] += 2
    return x, y


def naive_qvalues(pvalues):
    known = [p for p in np.ravel(pvalues) if not np.isnan(p)]
    rates = {level: level * len(known) / sum(p <= level for p in known) for level in known}
    return [
        min((rate for level, rate in rates.items() if level >= p), default=np.nan)
        for p in np.ravel(pvalues)
    ]


def in_groups(x, y):
    values, count = np.vstack([x, y]).T.ravel(), x.shape[1]
    arm, gene = np.tile(np.arange(60) < 30, count), np.repeat(range(count), 60)
    return pd.DataFrame({"level": values, "arm": arm, "gene": gene})


BY_GENE = {"columns": "level", "group": "arm", "by": "gene"}


def test_every_result_of_several_pvalues_has_qvalues():
    x, y = (pd.DataFrame(a, columns=list("abcdefgh")) for a in genes(8, 2))
    for test in (
        qx.permutation_test((x, y), "t", rng=1),
        qx.monte_carlo_test(x, qx.Normal(0, 1), "mean", rng=1),
        qx.t_test(x, y),
        qx.bootstrap((x,), "mean", rng=1).test(null=0),
    ):
        np.testing.assert_allclose(test.qvalue, naive_qvalues(test.pvalue))
        assert list(test.qvalue.index) == list("abcdefgh")
        np.testing.assert_array_equal(test.summary().qvalue, test.qvalue)
    for model in (qx.linear_model("a ~ b + c + d", x), qx.fit(qx.Normal, "a ~ b + c + d", x)):
        table = model.anova()
        np.testing.assert_allclose(table.qvalue, naive_qvalues(table.pvalue))


def test_an_intercept_does_not_lower_the_bar_for_the_other_coefficients():
    x, y = genes(6, 0)
    model = qx.linear_model(y[:, 0] + 100, x)
    np.testing.assert_allclose(model.qvalue, [np.nan, *naive_qvalues(model.pvalue[1:])])
    model = qx.linear_model(y[:, 0], x, intercept=False)
    np.testing.assert_allclose(model.qvalue, naive_qvalues(model.pvalue))


def test_the_floor_of_a_bootstrap_test_is_blamed_too():
    test = qx.bootstrap(genes(600, 20), "mean", n_resamples=399, rng=1).test()
    with pytest.warns(qx.QuincunxWarning, match=r"\(0.005\).*permutation test.*stop_after"):
        assert test.qvalue.min() > 0.05
    assert "Bootstrap test" in repr(test)


def test_a_warning_about_some_outcomes_does_not_pass_for_one_about_all():
    x, y = genes(4, 0)
    x[0, 0], x[:, 3], y[:, 3] = np.nan, 1.0, 1.0
    with pytest.warns(qx.DegenerateDataWarning, match="share one set of rows.* 1 of 3 outcomes"):
        test = qx.permutation_test((x, y[:20]), "t", nan_policy="omit", rng=1)
    assert "undefined resamples" not in repr(test)


def test_one_pvalue_is_its_own_qvalue():
    test = qx.permutation_test([a[:, 0] for a in genes(1, 0)], "t", rng=1)
    assert test.qvalue == test.pvalue
    assert "qvalue" not in test.summary()


def test_undefined_pvalues_are_left_out_and_the_shape_is_kept():
    x, y = genes(12, 3)
    x[:, 5] = y[:, 5] = 0
    with pytest.warns(qx.DegenerateDataWarning):
        test = qx.permutation_test((x.reshape(30, 3, 4), y.reshape(30, 3, 4)), "t", rng=1)
    np.testing.assert_allclose(test.qvalue, np.reshape(naive_qvalues(test.pvalue), (3, 4)))


def test_qvalues_are_over_all_groups():
    table = in_groups(*genes(9, 2)).assign(other=lambda t: t.level**2).iloc[:-45]
    with pytest.warns(qx.QuincunxWarning, match="could not be analysed"):
        tests = qx.permutation_test(table, "t", **BY_GENE | {"columns": ["level", "other"]}, rng=1)
    found = tests.summary()
    assert found.qvalue.isna().sum() == 1
    np.testing.assert_allclose(found.qvalue, naive_qvalues(found.pvalue))
    pd.testing.assert_series_equal(tests.qvalue, found.qvalue)


def test_twenty_real_effects_among_20_000_are_found_only_by_stopping():
    data = genes(20_000, 20)
    default = qx.permutation_test(data, "t", rng=1)
    with pytest.warns(qx.QuincunxWarning, match=r"n_resamples=10\*\*7 with stop_after=50"):
        assert default.qvalue.min() > 0.05
    assert "stop_after" in repr(default)
    test = qx.permutation_test(data, "t", n_resamples=10**6, stop_after=50, rng=1)
    found = np.flatnonzero(test.summary().qvalue <= 0.05)
    assert found[:20].tolist() == list(range(20))
    assert found.size <= 25
    assert "stop_after" not in repr(test)


def test_the_floor_is_not_blamed_when_it_stops_nothing():
    for data, options in (
        (genes(2000, 0), {"n_resamples": 999}),  # a few reach it by chance
        (genes(2000, 200), {"n_resamples": 999}),  # so many reach it that they are found
        ([a[:4] * 9 for a in genes(500, 50)], {}),  # an exact test can go no lower
    ):
        test = qx.permutation_test(data, "t", rng=1, **options)
        assert (test.summary().pvalue == test.pvalue.min()).sum() > 1
        assert "stop_after" not in repr(test)


def test_one_effect_that_max_t_finds_is_enough_to_blame_the_floor():
    test = qx.permutation_test(genes(100, 1), "t", n_resamples=999, rng=1)
    with pytest.warns(qx.QuincunxWarning, match="1 of 100 p-values"):
        test.summary()


def test_the_floor_is_blamed_across_groups():
    tests = qx.permutation_test(in_groups(*genes(40, 6)), "t", **BY_GENE, n_resamples=99, rng=1)
    with pytest.warns(qx.QuincunxWarning, match="stop_after") as caught:
        tests.summary()
    assert len(caught) == 1
