"""Heavily tied rows are tested as a table, with the law and the answers of the rows themselves."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling.permutation.counted import merging
from tests.laws import Z, assert_same_law

RNG = np.random.default_rng(0)
N = 12_000
X, Y = RNG.integers(1, 4, (2, N)) / 10
STRATA = np.arange(N) % 2


def gap(x, y):
    return x.mean() - y.mean()


CASES = {
    "mean": ((X, Y[:5000]), "mean", {}),
    "absolute t": ((X, Y[:5000]), "t", {"two_sided": "absolute"}),
    "traced": ((X, Y), gap, {}),
    "traced, with a kink": ((X, Y), lambda x, y: abs(gap(x, y)) + np.median(x), {}),
    "trimmed": ((X, Y), qx.trimmed_mean(0.1), {}),
    "ranks in strata": ((X, Y), "rank_sum", {"strata": STRATA}),
    "f": ((X, Y, X[::2]), "f", {}),
    "paired": ((X, Y), "mean", {"paired": True}),
    "signed ranks": ((X, Y), "rank_sum", {"paired": True}),
    "spearman": ((X[:3000], Y[:3000]), "spearman", {}),
    "auc": ((X[:3000] > 0.1, Y[:3000]), "auc", {}),
}


@pytest.fixture
def merged(monkeypatch):
    """Whether each call of a test that could merge its rows did so."""
    calls, plain = [], merging._keeps_ties
    monkeypatch.setattr(merging, "_keeps_ties", lambda *a: calls.append(plain(*a)) or calls[-1])
    return calls


@pytest.mark.parametrize(("data", "statistic", "options"), CASES.values(), ids=CASES)
def test_the_law_is_that_of_the_rows(data, statistic, options, merged, monkeypatch):
    table = qx.permutation_test(data, statistic, rng=1, **options)
    assert merged == [True]
    monkeypatch.setattr(merging, "_SETTING_UP", np.inf)
    rows = qx.permutation_test(data, statistic, rng=2, **options)
    assert merged == [True]
    assert table.statistic == pytest.approx(rows.statistic, rel=1e-9)
    assert_same_law(table.null_distribution, rows.null_distribution)
    assert abs(table.pvalue - rows.pvalue) < Z * np.sqrt(2 / 9999)


@pytest.mark.parametrize("statistic", ["mean", gap])
def test_ties_count_and_the_interval_follows(statistic, merged):
    x, y = np.repeat([1, 0], [4, 9996]), np.repeat([1, 0], [1, 9999])
    found = qx.permutation_test((x, y), statistic, alternative="greater", rng=1)
    exact = stats.hypergeom.sf(3, 20_000, 5, 10_000)
    assert abs(found.pvalue - exact) < Z * np.sqrt(exact * (1 - exact) / 9999)
    interval = qx.permutation_test((X, Y), statistic, rng=1).interval()
    expected = stats.ttest_ind(X, Y).confidence_interval()
    assert interval == pytest.approx(expected, abs=0.05 * np.ptp(expected))
    assert merged == [True, True]


def test_values_far_apart_keep_their_exact_ties(merged):
    qx.permutation_test((X + 1e9, Y + 1e9), "mean", rng=1)
    assert merged == [False]


def test_sums_that_part_in_the_last_digit_are_no_ties():
    """Three thirds, as they are written, are less than one."""
    x, y = np.zeros((2, 6000))
    x[0], y[:3] = 1, 0.33333333333
    found = qx.permutation_test((x, y), "mean", alternative="greater", rng=1)
    # The first group must get the one. If the thirds tied with it, this would be 9 / 16.
    assert abs(found.pvalue - 1 / 2) < Z * np.sqrt(1 / 4 / 9999)


@pytest.mark.parametrize(
    ("data", "statistic", "expected"),
    [
        ((X + 900, Y[1:] + 900), "t", False),
        ((X + 900, Y + 900), "t", True),
        ((X > 0.1, Y[1:] > 0.1), "t", True),
        ((X + 900, Y + 900), "var", False),
        ((np.where(X > 0.2, 900, X), np.where(Y > 0.2, 900, Y)), "pearson", False),
        ((np.log(X), np.log(Y)), "mean", True),
    ],
    ids=["nearly balanced t", "balanced t", "binary t", "squares", "products", "not decimal"],
)
def test_rows_are_merged_only_if_the_statistic_moves_by_more_than_the_tolerance(
    data, statistic, expected, merged
):
    qx.permutation_test(data, statistic, rng=1)
    assert merged == [expected]


@pytest.mark.parametrize(("statistic", "is_counted"), [("mean", 0), ("mean", 1), (gap, 0)])
@pytest.mark.parametrize("paired", [False, True])
def test_decimals_keep_their_ties_after_a_trip_through_float32(statistic, is_counted, paired):
    """0.3 is more than 0.1 + 0.2 in float32. Of their 8 arrangements, 5 are at least as extreme."""
    x, y = np.float32([0.3, 0, 0, 0]), np.float32([0, 0.1, 0.2, 0])
    counts = np.array([1, 1, 1, 20_000])
    options = {"alternative": "greater", "paired": paired, "rng": 1}
    if is_counted:
        options["counts"] = counts if paired else (counts, counts)
    else:
        x, y = x.repeat(counts), y.repeat(counts)
    found = qx.permutation_test((x, y), statistic, **options)
    assert abs(found.pvalue - 5 / 8) < Z * np.sqrt(1 / 4 / 9999)
    assert found.statistic == pytest.approx(gap(*np.float64([x, y])) * len(x) / 20_003, 1e-6, 0)


@pytest.mark.parametrize("unit", [1e-200, np.pi * 1e-200, 1e100])
def test_extreme_units_change_no_pvalue(unit):
    x, y = (10 * X).round(), (10 * Y).round()
    x[200:], y[200:] = 0, 0
    found, plain = (qx.permutation_test((x * u, y * u), "kurtosis", rng=1) for u in (unit, 1))
    assert abs(found.pvalue - plain.pvalue) < Z * np.sqrt(2 / 9999)


def test_a_merged_group_has_one_answer():
    by = np.minimum(np.arange(N) // 50, 40)
    results = qx.permutation_test((X, Y), "mean", by=by, rng=1)
    assert results.summary().pvalue.tolist() == [results[label].pvalue for label in range(41)]


def test_outcomes_are_merged_together(merged, monkeypatch):
    data = np.c_[X, X + (Y > 0.2)], np.c_[Y, Y + (X > 0.2)]
    table = qx.permutation_test(data, "mean", rng=1)
    monkeypatch.setattr(merging, "_SETTING_UP", np.inf)
    rows = qx.permutation_test(data, "mean", rng=2)
    assert merged == [True]
    assert_same_law(table.null_distribution @ [3, -1], rows.null_distribution @ [3, -1])
    assert abs(table.adjusted_pvalue - rows.adjusted_pvalue).max() < Z * np.sqrt(2 / 9999)
