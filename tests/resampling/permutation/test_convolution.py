"""Exact tests of many outcomes give each the answer that it has alone."""

import pickle

import numpy as np
import pytest
from scipy import stats

import quincunx as qx

RNG = np.random.default_rng(3)
X, Y = RNG.normal(size=(2, 24, 5)) + [[[0, 0.3, 1, 3, 50]], [[0, 0, 0, 0, 50]]]
X[:, 1], Y[:, 1] = X[:, 0] + 7, Y[::-1, 0] + 7  # the same law, shifted


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {}),
        ("t", {"two_sided": "absolute"}),
        ("rank_sum", {"alternative": "greater"}),
        ("mean", {"strata": (np.arange(24) % 2, np.arange(24) // 15)}),
    ],
)
def test_each_outcome_has_its_own_exact_answer(statistic, options):
    x, y, options = X.round(1), Y.round(1), {"n_resamples": np.inf, **options}
    test = pickle.loads(pickle.dumps(qx.permutation_test((x, y), statistic, **options)))
    alone = [qx.permutation_test(pair, statistic, **options) for pair in zip(x.T, y.T)]
    np.testing.assert_allclose(test.pvalue, [one.pvalue for one in alone], 1e-12)
    assert (test.exact, test.n_resamples) == (True, alone[0].n_resamples)
    assert test.adjusted_pvalue.min() == pytest.approx(5 * test.pvalue.min())
    assert "Holm" in repr(test)
    assert test.plot(quantity=2).get_xlim() == alone[2].plot().get_xlim()


def test_many_rank_sums_agree_with_scipy():
    x, y = RNG.normal(size=(2, 30, 400))
    test = qx.permutation_test((x, y), "rank_sum", n_resamples=np.inf)
    np.testing.assert_allclose(test.pvalue, stats.mannwhitneyu(x, y, method="exact").pvalue)


def test_a_constant_outcome_does_not_stop_the_others():
    x = np.column_stack([RNG.integers(-5, 9, 60), np.zeros(60)])
    with pytest.warns(qx.DegenerateDataWarning, match="1 of 2 outcomes"):
        test = qx.permutation_test((x,), "t", n_resamples=np.inf)
    alone = qx.permutation_test(x[:, 0], "t", n_resamples=np.inf)
    np.testing.assert_allclose(test.pvalue, [alone.pvalue, np.nan])


def test_a_quick_enumeration_is_preferred_for_its_max_t():
    test = qx.permutation_test((X[:11].round(), Y[:12].round()), "mean", n_resamples=np.inf)
    assert "max-T" in repr(test)
