"""The absolute rule and max-T measure from the null's own centre, in its own spread."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from tests import naive
from tests.laws import Z, assert_rate

RNG = np.random.default_rng(0)
STRATA = (np.repeat([0, 1], [12, 8]), np.repeat([0, 1], [8, 12]))


def median_gap(x, y, axis):
    return np.median(x, axis) - np.median(y, axis)


def mean_gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def stratified(rng, effect, outcomes=2):
    a, b = (rng.normal(size=(20, outcomes)) + 3 * labels[:, None] for labels in STRATA)
    a[:, 0] += effect
    return a, b


def test_strata_move_the_centre_of_t():
    data = stratified(np.random.default_rng(0), 1.7)
    doubled = qx.permutation_test(data, "t", strata=STRATA, rng=1)
    absolute = qx.permutation_test(data, "t", strata=STRATA, two_sided="absolute", rng=1)
    assert doubled.null_distribution[:, 0].mean() == pytest.approx(-1.02, abs=0.05)
    assert max(doubled.adjusted_pvalue[0], absolute.adjusted_pvalue[0]) <= 0.007 + Z * 0.0011
    assert absolute.pvalue[0] <= 0.004


@pytest.mark.parametrize(
    "statistic",
    ["t", "mean", "median", qx.trimmed_mean(0.1), qx.from_means(np.exp, np.log), mean_gap],
)
@pytest.mark.usefixtures("both_ways")
def test_an_exact_test_measures_from_the_mean_of_all_arrangements(statistic):
    strata = (np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, 1, 1, 1]))
    data = [(RNG.normal(size=s.size) + 4 * s).round(1) for s in strata]
    result = qx.permutation_test(data, statistic, strata=strata, two_sided="absolute")
    null = result.null_distribution
    assert null.mean() < -null.std()
    expected = naive.p_values(result.statistic, null, null.mean(), 1e-9)["absolute"]
    assert result.pvalue == pytest.approx(float(expected))


@pytest.mark.parametrize("statistic", ["median", qx.trimmed_mean(0.2), median_gap])
@pytest.mark.usefixtures("untraced")
def test_an_effect_that_cancels_the_strata_is_found(statistic):
    strata = tuple(np.repeat(labels, 8) for labels in STRATA)
    a, b = (RNG.normal(size=(160, 2)) + 3 * labels[:, None] for labels in strata)
    a[:, 0] += 1.1
    options = {"strata": strata, "two_sided": "absolute", "n_resamples": 1999, "rng": 1}
    result = qx.permutation_test((a, b), statistic, **options)
    assert abs(result.statistic[0]) < abs(result.null_distribution[:, 0].mean())
    assert result.adjusted_pvalue[0] < 0.01


@pytest.mark.parametrize("statistic", ["t", "median"])
def test_the_level_holds_when_the_centre_is_estimated(statistic):
    runs, options = 400, {"strata": STRATA, "two_sided": "absolute", "n_resamples": 199}
    results = [
        qx.permutation_test(stratified(RNG, 0, 4), statistic, rng=run, **options)
        for run in range(runs)
    ]
    assert_rate(sum(result.pvalue[0] <= 0.2 for result in results), runs, 0.2)
    assert_rate(sum(result.adjusted_pvalue.min() <= 0.2 for result in results), runs, 0.2)


def test_clusters_of_one_row_change_nothing():
    rng, g = np.random.default_rng(0), np.repeat([0, 1], 20)
    z = rng.normal(size=40)
    data = (3 * g + z, 3 * g - z + 0.3 * rng.normal(size=40))
    for cluster in (None, np.arange(40)):
        options = {"strata": g, "two_sided": "absolute", "cluster": cluster, "rng": 1}
        assert qx.permutation_test(data, "pearson", **options).pvalue == 0.0001


@pytest.mark.usefixtures("both_ways")
def test_a_ratio_is_not_measured_from_zero():
    x, y = RNG.normal(8, 1, 20), RNG.normal(10, 1, 20)
    options = {"two_sided": "absolute", "n_resamples": 999, "rng": 1}
    assert qx.permutation_test((x, y), lambda x, y: x.mean() / y.mean(), **options).pvalue < 0.01


def test_ratios_of_pairs_in_two_groups_differ_from_zero():
    table = {"a": RNG.gamma(9, size=10).round(1), "b": RNG.gamma(9, size=10).round(3)}
    options = {"columns": ["a", "b"], "group": np.arange(10) % 2, "two_sided": "absolute"}
    result = qx.permutation_test(table, "paired_ratio", **options)
    null = result.null_distribution
    assert abs(null).max() < 1.5
    assert result.pvalue == pytest.approx(np.mean(abs(null) >= abs(result.statistic) - 1e-12))


@pytest.mark.parametrize("statistic", ["mean", "median", "std", "covariance", mean_gap])
@pytest.mark.parametrize("tail", ["doubled", "greater"])
@pytest.mark.usefixtures("both_ways")
def test_max_t_ignores_the_units_of_each_outcome(statistic, tail):
    a, b = RNG.normal(size=(2, 30, 6))
    a[:, 0] = 4 * a[:, 0] + 5 + 6 * b[:, 0] * (statistic == "covariance")
    units = np.array([1, 1024, 1, 1 / 1024, 1, 1])
    plain, scaled = (
        qx.permutation_test(data, statistic, n_resamples=1999, rng=1, **naive.tail_options(tail))
        for data in ((a, b), (a * units, b * units))
    )
    np.testing.assert_allclose(scaled.adjusted_pvalue, plain.adjusted_pvalue)
    assert scaled.adjusted_pvalue[0] < 0.05


def test_max_t_of_a_monte_carlo_test_ignores_units_too():
    def moments(x, axis):
        return np.stack([x.mean(axis), 1e6 * x.std(axis)])

    result = qx.monte_carlo_test(RNG.normal(1, 1, 40), qx.Normal(), moments, rng=1)
    assert result.adjusted_pvalue[0] < 0.001


def test_a_function_of_two_columns_must_say_what_to_shuffle():
    table = pd.DataFrame({"mass": RNG.normal(50, 5, 20), "ph": RNG.normal(7, 0.3, 20)})
    options = {"columns": ["mass", "ph"], "n_resamples": 999, "rng": 1}
    with pytest.raises(ValueError, match="needs permutation_type: 'pairings'"):
        qx.permutation_test(table, naive.pearson, **options)
    own = qx.permutation_test(table, naive.pearson, permutation_type="pairings", **options)
    named = qx.permutation_test(table, "pearson", **options)
    assert abs(own.pvalue - named.pvalue) < 2 * Z * np.sqrt(2 * 0.25 / 999)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "rows shuffled between independent samples\n"),
        ({"strata": STRATA}, "between independent samples, within 2 strata"),
        ({"cluster": (np.arange(20) // 2,) * 2}, "clusters shuffled between"),
        ({"paired": True}, "paired values swapped in each row"),
        ({"paired": True, "cluster": np.arange(20) // 2}, "swapped in each cluster"),
        ({"statistic": "pearson"}, "rows shuffled to break up the pairs"),
        ({}, "twice the smaller tail"),
        ({"two_sided": "absolute"}, "by distance from the null's centre"),
    ],
)
def test_the_result_says_what_was_done(options, said):
    data = tuple(RNG.normal(size=(2, 20)))
    assert said in repr(qx.permutation_test(data, **{"statistic": "t", "rng": 1} | options))


def test_a_table_of_groups_by_strata_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr("quincunx.runner.memory._room", lambda: 6 * 2**30)
    rows = np.arange(100_000)
    table = {"y": RNG.normal(size=rows.size), "g": rows % 20_000, "s": rows // 2}
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="20,000 groups within 50,000 strata would need"):
            qx.permutation_test(table, "f", columns="y", group="g", strata="s")
        assert tracemalloc.get_traced_memory()[1] < 2**29
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("statistic", ["t", "cohen_d"])
@pytest.mark.parametrize("alternative", ["less", "two-sided"])
def test_one_sum_serves_equal_groups_in_lopsided_strata(statistic, alternative):
    values, strata = (
        np.array([1, 2, 4, 3, 9, 3, 7, 8, 6, 8.0]),
        np.repeat([0, 1, 0, 1], [4, 1, 1, 4]),
    )
    first = np.arange(10) < 5
    data, labels = (values[first], values[~first]), (strata[first], strata[~first])
    test = qx.permutation_test(data, statistic, strata=labels, alternative=alternative)
    factor = 1 if statistic == "t" else np.sqrt(2 / 5)
    null = [factor * naive.welch(values[s], values[~s]) for s in naive.relabellings(first, strata)]
    np.testing.assert_allclose(np.sort(test.null_distribution), np.sort(null), atol=1e-12)
    expected = naive.p_values(test.statistic, null, 0, 1e-9)
    assert test.pvalue == pytest.approx(
        float(expected[alternative.replace("two-sided", "doubled")])
    )
