"""Monte Carlo tests whose null comes from the user's own function."""

import time
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import quincunx as qx

RNG = np.random.default_rng(0)
RUNS = np.repeat([True, False] * 3, 5)


def changes(a, axis):
    return np.diff(a, axis=axis).sum(axis)


@pytest.mark.parametrize(
    "rvs",
    [
        lambda size: RNG.random(size) < 0.5,
        lambda size: RNG.integers(2, size=size, dtype=np.int8),
        qx.Binomial(1, 0.5),
    ],
    ids=["truth values", "small integers", "a distribution"],
)
def test_truth_values_are_compared_with_truth_values(rvs):
    seed = {} if callable(rvs) else {"rng": 1}
    result = qx.monte_carlo_test(RUNS, rvs, changes, alternative="less", **seed)
    assert result.null_distribution.mean() == pytest.approx(14.5, abs=0.2)
    assert result.pvalue < 0.0015  # exactly 0.00027


def test_draws_of_any_whole_type_can_index():
    def commonest(x):
        return np.bincount(x).max()

    rvs = lambda size: RNG.integers(6, size=size, dtype=np.uint8)  # noqa: E731
    assert qx.monte_carlo_test([0] * 12, rvs, commonest, n_resamples=99).pvalue == 0.02


def test_a_function_that_is_seeded_afresh_is_refused():
    def rvs(size):
        return stats.norm.rvs(size=size, random_state=1)

    with pytest.raises(ValueError, match="same draws twice"):
        qx.monte_carlo_test(RNG.normal(size=2000), rvs, "mean")
    with pytest.raises(ValueError, match="same draws twice"):
        qx.monte_carlo_test(tuple(RNG.normal(size=(2, 9))), (rvs, rvs), "t")
    whole = qx.monte_carlo_test(RNG.normal(size=9), rvs, "mean", batch=10)
    assert np.unique(whole.null_distribution).size == 9999


def test_fixed_and_nearly_constant_samples_are_not_repeats():
    x = RNG.normal(size=3000)
    sources = (lambda size: np.broadcast_to(x, size), lambda size: RNG.poisson(1e-7, size))
    result = qx.monte_carlo_test((x, np.arange(3000) == 0), sources, "mean", n_resamples=200)
    assert result.pvalue < 0.05


def test_no_draw_depends_on_timing_or_batch():
    data = tuple(RNG.normal(size=(2, 700)))

    def run(pause, batch=None):
        def gap(x, y, axis):
            time.sleep(pause)
            return x.mean(axis) - y.mean(axis)

        g = np.random.default_rng(1)
        return qx.monte_carlo_test(data, (g.normal, g.normal), gap, n_resamples=999, batch=batch)

    first = run(0).null_distribution
    assert np.unique(first).size == 999
    assert_array_equal(run(0.03).null_distribution, first)
    assert_allclose(run(0, batch=7).null_distribution, first, atol=1e-15)


@pytest.mark.usefixtures("both_ways")
def test_spellings_that_scipy_takes():
    def gap(x, y, axis):
        return x.mean(axis) - y.mean(axis)

    table, row = RNG.normal(size=(3, 2)), RNG.normal(size=2)
    ours, theirs = (
        library.monte_carlo_test((table, row), (RNG.normal, RNG.normal), gap)
        for library in (qx, stats)
    )
    assert_allclose(ours.statistic, theirs.statistic)
    assert_allclose(ours.pvalue, theirs.pvalue, atol=0.06)
    old_name = qx.monte_carlo_test(sample=row, rvs=RNG.normal, statistic=np.mean)
    assert old_name.statistic == row.mean()
    samples = {"a": [1, 2, 4], "b": [3, 5, 9]}
    assert qx.permutation_test(samples.values(), gap).pvalue == 0.2


def test_a_filter_on_scipys_warning_catches_ours():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", stats.DegenerateDataWarning)
        assert qx.bootstrap([1, 1, 1], np.mean, method="percentile").standard_error == 0


@pytest.mark.parametrize("name", ["median", "iqr", "mean", "ks", "spearman"])
def test_a_sample_with_nan_has_no_named_statistic(name):
    rng, spoilt = np.random.default_rng(0), []

    def rvs(size):
        draws = rng.normal(size=size)
        draws[rng.random(size) < 0.02] = np.nan
        spoilt.append(np.isnan(draws).any(axis=-1))
        return draws

    data, sources = [np.arange(11.0)], [rvs]
    if name in ("ks", "spearman"):
        data, sources = data * 2, [rvs, np.random.default_rng(1).normal]
    with pytest.warns(qx.errors.DegenerateDataWarning):
        found = qx.monte_carlo_test(data, sources, name, n_resamples=200)
    np.testing.assert_array_equal(np.isnan(found.null_distribution), np.hstack(spoilt)[:200])
