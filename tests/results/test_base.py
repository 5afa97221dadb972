"""Tables and warnings name the columns that they are about."""

import pickle

import numpy as np
import pandas as pd
import pytest

import quincunx as qx


def genes(gap=False):
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 3)), columns=["a", "b", "c"])
    return table.assign(a=table.a.mask(table.index == 1)) if gap else table


def both(x, axis=0):
    return {"mean": x.mean(axis=axis), "std": x.std(axis=axis)}


@pytest.mark.parametrize("gap", [False, True])
def test_named_values_of_several_columns_have_both_names(gap):
    table, options = genes(gap), {"nan_policy": "omit", "n_resamples": 999}
    expected = {("mean", column): table[column].mean() for column in table}
    expected |= {("std", column): table[column].std(ddof=0) for column in table}
    result = qx.bootstrap((table,), both, **options, rng=1)
    for found in [
        pickle.loads(pickle.dumps(result)).summary().estimate,
        result.test().summary().estimate,
        qx.permutation_test((table,), both, permutation_type="samples", **options, rng=1)
        .summary()
        .statistic,
        qx.monte_carlo_test(table, qx.Normal(0, 1), both, **options, rng=1).summary().statistic,
    ]:
        assert found.to_dict() == pytest.approx(expected)


def test_quantiles_of_several_columns_have_both_names():
    table = genes().assign(site=[0, 1] * 15)
    result = qx.bootstrap(table, qx.quantile([0.4, 0.6]), columns=["a", "b"], group="site", rng=1)
    assert list(result.summary().index) == [(0.4, "a"), (0.4, "b"), (0.6, "a"), (0.6, "b")]


def test_a_warning_names_the_constant_column():
    table = genes().assign(c=0.0)
    halves = table[:15], table[15:]
    with pytest.warns(qx.DegenerateDataWarning, match=r"in 1 of \d outcomes \('c'\)"):
        qx.permutation_test(halves, "t", rng=1)
    with pytest.warns(qx.DegenerateDataWarning, match=r"in 1 of \d outcomes \('c'\)"):
        printed = repr(qx.t_test(*halves))
    assert "qvalue" in printed


def test_a_long_screen_prints_how_many_were_found():
    first, second = np.random.default_rng(1).normal(size=(2, 20, 100))
    first[:, 40:47] += 3
    for test in qx.t_test(first, second), qx.permutation_test((first, second), "t", rng=1):
        assert (found := np.sum(test.qvalue <= 0.05)) >= 7
        assert repr(test).endswith(f"q-values of 0.05 or less: {found} of 100")


def test_a_summary_is_the_users_own_to_change():
    x = genes()["a"].to_numpy()
    grid = qx.Likelihood(qx.Normal, x).grid(mu=[0, 1, 2], sigma=[1, 2])
    for result in qx.bootstrap(x, "mean", rng=1), qx.permutation_test(x, "t", rng=1), grid:
        table, kept = result.summary(), result.summary().copy()
        for place, value in enumerate(table.iloc[0]):
            table.iloc[0, place] = "other" if isinstance(value, str) else type(value)(not value)
        table.columns.name = "changed"
        pd.testing.assert_frame_equal(result.summary(), kept)
