import collections
import pickle

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from quincunx import kernels
from tests import naive
from tests.laws import FALSE_ALARM, Z, assert_counts_fit, assert_rate, assert_same_law

RNG = np.random.default_rng(0)


def test_means_of_a_hundred_normal_draws():
    result = qx.simulate(qx.Normal(150, 10), "mean", size=100, n_resamples=100_000, rng=1)
    error = np.sqrt(0.05 * 0.95 / 100_000) / stats.norm.pdf(1.64485)
    assert result.quantile([0.05, 0.95]) == pytest.approx([148.35515, 151.64485], abs=Z * error)
    assert result.standard_error == pytest.approx(1, rel=Z / np.sqrt(200_000))
    assert result.interval(0.9) == pytest.approx(tuple(np.quantile(result.values, [0.05, 0.95])))


@pytest.mark.parametrize(
    ("model", "statistic", "size", "law"),
    [
        (qx.Normal(0, 1), "t", 5, stats.t(4)),
        (qx.Normal(1e9, 1), "var", 11, stats.chi2(10, scale=0.1)),
        ((qx.Normal(3, 2),) * 3, "f", (4, 9, 17), stats.f(2, 27)),
        ((qx.Normal(0, 1),) * 2, "pearson", 8, stats.beta(3, 3, loc=-1, scale=2)),
        (qx.Uniform(0, 1), "median", 9, stats.beta(5, 5)),
        (qx.Exponential(2), "sum", 7, stats.gamma(7, scale=0.5)),
        (qx.Uniform(0, 1), np.max, 6, stats.beta(6, 1)),
        (qx.Uniform(0, 1), numba.njit(lambda x: x.min()), 6, stats.beta(1, 6)),
        (qx.Normal([1, 2, 3], [1, 2, 2]), "sum", None, stats.norm(6, 3)),
    ],
)
def test_textbook_sampling_distributions(model, statistic, size, law):
    values = qx.simulate(model, statistic, size=size, rng=1).values
    assert stats.kstest(values, law.cdf).pvalue > FALSE_ALARM


@pytest.mark.parametrize("size", [3, 8, 21])
@pytest.mark.usefixtures("untraced")
def test_named_statistics_equal_their_twins_on_the_same_samples(size):
    one, two = qx.Gamma(2, scale=3), (qx.Gamma(2, scale=3), qx.Normal(5, 1))
    for model, twins in ((one, naive.ONE_SAMPLE), (two, naive.PAIRS | naive.GROUPS)):
        for name, twin in twins.items():
            fast, slow = (
                qx.simulate(model, s, size=size, n_resamples=50, rng=1).values
                for s in (name, lambda *samples, twin=twin: twin(*samples))
            )
            np.testing.assert_allclose(fast, slow, atol=1e-10, err_msg=name)


def z_test_rejects(rng):
    return rng.normal(0.5, 1.0, 16).mean() * 4 > 1.644854


Pair = collections.namedtuple("Pair", ["count", "share"])


@pytest.mark.parametrize("experiment", [z_test_rejects, numba.njit(z_test_rejects)])
def test_a_power_study(experiment):
    result = qx.simulate(experiment, n_resamples=5000, rng=1)
    assert_rate(result.values.sum(), 5000, stats.norm.sf(1.644854 - 2))
    assert result.monte_carlo_error == pytest.approx(stats.sem(result.values))
    shorter = qx.simulate(experiment, n_resamples=77, rng=1)
    np.testing.assert_array_equal(shorter.values, result.values[:77])


@pytest.mark.parametrize(
    "experiment",
    [
        lambda rng: {"count": rng.poisson(3), "share": rng.random()},
        numba.njit(lambda rng: Pair(kernels.poisson(rng, 3.0), rng.random())),
    ],
)
def test_an_experiment_may_name_its_values(experiment):
    result = pickle.loads(pickle.dumps(qx.simulate(experiment, n_resamples=2000, rng=1)))
    assert result.values.shape == (2000, 2)
    assert result.mean["count"] == pytest.approx(3, abs=Z * np.sqrt(3 / 2000))
    assert list(result.summary().index) == ["count", "share"]


def test_undefined_replicates_are_counted():
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        result = qx.simulate(qx.Binomial(1, 0.5), "skew", size=3, rng=1)
    assert_rate(result.n_undefined, 9999, 0.25)


@pytest.mark.usefixtures("both_ways")
def test_monte_carlo_p_values_count_ties():
    x = [5, 2, 6, 4]
    for statistic in ("mean", lambda x: (x / 10).sum()):
        result = qx.monte_carlo_test(x, qx.Poisson(3), statistic, alternative="greater", rng=1)
        assert_rate(result.pvalue * 10_000 - 1, 9999, stats.poisson(12).sf(16))
    assert (
        qx.monte_carlo_test([99, 98], qx.Poisson(3), "mean", alternative="greater", rng=1).pvalue
        == 1e-4
    )


def test_monte_carlo_p_values_are_uniform_under_the_null():
    options = {"n_resamples": 9, "alternative": "less", "rng": RNG}
    tests = [
        qx.monte_carlo_test(RNG.exponential(size=9), qx.Exponential(1), "skew", **options)
        for _ in range(800)
    ]
    assert_counts_fit(np.bincount([round(10 * test.pvalue) - 1 for test in tests]), np.ones(10))


@pytest.mark.parametrize(
    ("data", "count", "statistic", "options"),
    [
        (RNG.normal(size=20), None, stats.skew, {"alternative": "less", "batch": 300}),
        (RNG.normal(size=(3, 20)), None, stats.skew, {"axis": 1}),
        (RNG.normal(size=(20, 2)), None, lambda x: x.std(), {}),
        (np.arange(-3, 4), None, lambda x: x.std(), {}),
        ((RNG.normal(size=9), RNG.normal(size=5)), 2, naive.welch, {}),
    ],
)
@pytest.mark.usefixtures("both_ways")
def test_scipy_calls_mean_the_same(data, count, statistic, options):
    rvs = np.random.default_rng(1).normal
    rvs = rvs if count is None else (rvs,) * count
    ours, theirs = (
        lib.monte_carlo_test(data, rvs, statistic, n_resamples=2000, **options)
        for lib in (qx, stats)
    )
    assert ours.null_distribution.shape == theirs.null_distribution.shape
    np.testing.assert_allclose(ours.statistic, theirs.statistic)
    np.testing.assert_allclose(ours.pvalue, theirs.pvalue, atol=Z * np.sqrt(2 / 2000))
    assert_same_law(ours.null_distribution.ravel(), theirs.null_distribution.ravel())


def test_separate_outcomes_get_holms_adjustment():
    result = qx.monte_carlo_test(np.ones((4, 3)) * [1.5, 0.9, 0.1], qx.Normal(0, 1), "mean", rng=1)
    np.testing.assert_allclose(result.adjusted_pvalue, result.pvalue * [3, 2, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: qx.simulate(qx.Normal, "mean", size=5), "distribution such as"),
        (lambda: qx.simulate(qx.Normal(0, 1), "mean"), "size is None"),
        (lambda: qx.simulate(qx.Normal(0, 1), size=5), "statistic is None"),
        (lambda: qx.simulate(qx.Normal([0, 1], 1), "mean", size=5), "each of the sample's 5"),
        (lambda: qx.simulate((qx.Normal(0, 1),) * 2, "pearson", size=(4, 5)), "equal sizes"),
        (lambda: qx.simulate(qx.Normal(0, 1), "mean", size=10**12), "GiB"),
        (lambda: qx.simulate(z_test_rejects, "mean"), "takes no statistic"),
        (lambda: qx.simulate(lambda rng: None), "must return a number"),
        (lambda: qx.monte_carlo_test([1, 2], RNG.normal, "mean", rng=1), "owns its randomness"),
        (lambda: qx.monte_carlo_test([1, 2], stats.norm(), "mean"), "callable|rvs"),
        (lambda: qx.monte_carlo_test([1, np.nan], qx.Poisson(1), "mean"), "nan_policy"),
    ],
)
def test_bad_calls_name_their_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_series_is_read_by_its_labels():
    def tosses(rng):
        return pd.Series(rng.choice(["H", "T"], 41)).value_counts()

    means = qx.simulate(tosses, n_resamples=400, rng=1).mean
    assert means["H"] == pytest.approx(20.5, abs=Z * np.sqrt(41 / 4 / 400))


def test_an_experiment_must_keep_its_shape():
    with pytest.raises((TypeError, ValueError), match="same shape"):
        qx.simulate(lambda rng: np.bincount(rng.random(3) < 0.3), n_resamples=30, rng=7)
    with pytest.raises(ValueError, match="same names"):
        qx.simulate(lambda rng: {rng.integers(2): 1}, n_resamples=30, rng=1)


def test_counts_reach_a_function_as_whole_numbers():
    for rvs, seed in ((qx.Poisson(3), 1), (np.random.default_rng(1).poisson, None)):
        test = qx.monte_carlo_test(
            [1, 2, 3], rvs, lambda x: np.bincount(x).max(), alternative="greater", rng=seed
        )
        assert test.pvalue == 1


def test_a_tuple_with_one_sample_is_that_sample():
    x = RNG.normal(size=9)
    assert (
        len(
            {qx.monte_carlo_test(data, qx.Normal(0, 1), "mean", rng=1).pvalue for data in (x, (x,))}
        )
        == 1
    )
