"""Traced functions on awkward data, and with each option of the calls."""

import pickle
from fractions import Fraction

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from quincunx.runner import memory
from tests import naive
from tests.laws import assert_rate, assert_same_law
from tests.naive import as_written
from tests.statistics.tracing.cases import (
    PAIRS,
    TWO_SAMPLES,
    assert_bootstrap_is_as_written,
    assert_close,
    assert_exact_test_is_as_written,
    cohen_d,
    skewness,
    welch,
)

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.DegenerateDataWarning")

SEEDED = np.random.default_rng(0)
X = SEEDED.gamma(2, size=30).round(1) + 0.1
Y = (X + SEEDED.normal(size=30) + 1).round(1)
COUNTS = SEEDED.integers(1, 5, size=30)
DIFFERENCE = TWO_SAMPLES["difference"]


@pytest.mark.parametrize("count", [999, 9999])
def test_constant_resamples_are_undefined_and_not_huge(count):
    data = [0.7, 1.1, 1.9], [0.1, 0.3, 0.8]
    ours, named = (qx.bootstrap(data, f, n_resamples=count, rng=1) for f in (cohen_d, "cohen_d"))
    assert ours.standard_error == pytest.approx(named.standard_error)
    assert ours.standard_error == pytest.approx(2.19, abs=0.3 if count < 1000 else 0.1)
    assert_rate(ours.n_undefined, count, 1 / 81)


@pytest.mark.parametrize(
    "function", [cohen_d, welch, TWO_SAMPLES["reversed"], lambda x, y: skewness(x, -1)]
)
def test_an_offset_takes_no_digits(function):
    x, y = np.rint(10 * X), np.rint(10 * Y)
    near, far = (qx.bootstrap((x + c, y + c), function, n_resamples=200, rng=1) for c in (0, 1e11))
    assert far.traced
    assert_close(far.bootstrap_distribution, near.bootstrap_distribution)
    assert_close(far.confidence_interval, near.confidence_interval)
    near, far = (qx.permutation_test((x + c, y + c), function, rng=1) for c in (0, 1e11))
    assert far.pvalue == near.pvalue


@pytest.mark.parametrize("function", [lambda x: x.std(), lambda x: skewness(x, -1), sum])
def test_an_outlier_does_not_spoil_the_resamples_without_it(function):
    assert_bootstrap_is_as_written((np.append(X[:9], 1e9),), function)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: (x + x).sum(), X > 2),
        (lambda x: (x * ~x + (x ^ True)).mean(), X > 2),
        (lambda x: x.sum() // 4 + (x // 3).sum() % 5 + (-x % 3).mean(), COUNTS),
        (lambda x: (x & 1).mean() + (x * 2**62 > 0).mean(), COUNTS),
        (lambda x: int(x.mean() * 2) + round(x.sum() / 7), COUNTS),
        (lambda x: 1 * (x.sum() > 70) + ((x.sum() > 75) | (x.sum() < 65)), COUNTS),
        (lambda x: (x.astype(np.int8) * 100).mean(), COUNTS),
        (lambda x: x.mean() == 2.5, COUNTS),
    ],
)
def test_whole_numbers_and_truth_values_keep_their_arithmetic(function, x):
    assert_bootstrap_is_as_written((x,), function, count=200)


def test_draws_keep_their_own_type():
    def function(x):
        return x.astype(int).mean() + int(x.sum())

    ours, theirs = (
        qx.monte_carlo_test(COUNTS, qx.Normal(2.5, 1), f, n_resamples=200, rng=1)
        for f in (function, as_written(function))
    )
    assert ours.traced
    assert_close(ours.null_distribution, theirs.null_distribution)
    assert ours.pvalue == theirs.pvalue


def test_missing_values_are_skipped_as_written():
    x = np.where(np.arange(30) % 7, X, np.nan)
    for function in (np.nanmean, lambda x: np.nanmedian(x) / np.nanstd(x, ddof=1)):
        ours, theirs = (
            qx.bootstrap(x, f, n_resamples=2000, rng=1) for f in (function, as_written(function))
        )
        assert ours.traced
        assert_same_law(ours.bootstrap_distribution, theirs.bootstrap_distribution)
        assert_close(ours.acceleration, theirs.acceleration)
    assert_exact_test_is_as_written((x[:5], x[5:10]), lambda x, y: np.nanmean(x) - np.nanmean(y))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["samples", "pairings"])
def test_arrangements_that_are_undefined_are_so_alone(kind):
    x, y = np.array([1.0, 2.0, 3.0, 5.0]), np.array([0.5, 1.0, 2.5, 1.5])
    function = lambda x, y: np.log(x - y + 1).mean()  # noqa: E731
    assert_exact_test_is_as_written((x, y), function, permutation_type=kind)
    options = {"permutation_type": kind, "counts": [1, 1, 1, 9000], "n_resamples": 64, "rng": 1}
    counted = qx.permutation_test((x, np.array([0.5, 1.0, 2.5, 4.5])), function, **options)
    assert np.isfinite(counted.statistic)


@pytest.mark.parametrize("name", ["difference", "cohen", "median and mean", "shares"])
def test_random_permutations_have_the_law_of_the_loop(name):
    ours, theirs = (
        qx.permutation_test((X, Y[:21]), f, n_resamples=1500, rng=1)
        for f in (TWO_SAMPLES[name], as_written(TWO_SAMPLES[name]))
    )
    assert_same_law(ours.null_distribution, theirs.null_distribution)


@pytest.mark.parametrize("kind", ["samples", "pairings"])
@pytest.mark.parametrize("name", ["slope", "by a mask", "absolute error"])
def test_random_permutations_of_pairs_in_strata(name, kind):
    options = {"permutation_type": kind, "strata": X > 2, "n_resamples": 1500, "rng": 1}
    ours, theirs = (
        qx.permutation_test((X, Y), f, **options) for f in (PAIRS[name], as_written(PAIRS[name]))
    )
    assert_same_law(ours.null_distribution, theirs.null_distribution)


def test_one_sample_is_paired_anew_with_an_outside_array():
    def statistic(x):
        return stats.pearsonr(x, Y[:5]).statistic

    assert_exact_test_is_as_written((X[:5],), statistic, permutation_type="pairings")


def test_ties_are_those_of_exact_arithmetic():
    x, y = ["1000.1", "1000.2", "1000.4", "1000.3"], ["1000.3", "1000.1", "1000.2", "1000.5"]
    pool = np.array([Fraction(value) for value in x + y])

    def function(x, y):
        return (x**2).sum() / y.sum() - y.sum()

    labels = np.arange(8) < 4
    null = [function(pool[chosen], pool[~chosen]) for chosen in naive.relabellings(labels)]
    expected = naive.p_values(function(pool[:4], pool[4:]), null)
    for tail in ("less", "greater"):
        ours = qx.permutation_test(np.array([x, y], float), function, alternative=tail)
        assert ours.traced
        assert ours.pvalue == pytest.approx(float(expected[tail]), 1e-12)


def test_a_difference_of_means_has_an_exact_test_of_any_size():
    ours, named = (qx.permutation_test((X, Y), f, n_resamples=np.inf) for f in (DIFFERENCE, "mean"))
    assert ours.pvalue == pytest.approx(named.pvalue, 1e-12)


@pytest.mark.parametrize("name", ["difference", "welch", "reversed"])
def test_the_interval_for_a_shift(name):
    x, y = np.rint(3 * X[:6]).astype(int), np.rint(3 * Y[6:11]).astype(int)
    ours, theirs = (
        qx.permutation_test((x, y), f).interval(0.9)
        for f in (TWO_SAMPLES[name], as_written(TWO_SAMPLES[name]))
    )
    np.testing.assert_allclose(ours, theirs, 1e-6, 1e-6)


@pytest.mark.parametrize("name", ["slope", "median difference", "by a mask"])
def test_counts_are_repeated_rows_in_the_bootstrap(name):
    counts, function = 300 * COUNTS[:8], PAIRS[name]
    rows = X[:8].repeat(counts), Y[:8].repeat(counts)
    options = {"paired": True, "n_resamples": 500, "rng": 1}
    ours = qx.bootstrap((X[:8], Y[:8]), function, counts=counts, **options)
    theirs = qx.bootstrap(rows, as_written(function), method="basic", **options)
    assert ours.traced
    assert_close(ours.estimate, theirs.estimate)
    assert_same_law(ours.bootstrap_distribution, theirs.bootstrap_distribution)


def test_counts_are_never_repeated():
    data, counts = (X[:5], Y[:5]), (COUNTS[:5] * 10**10, COUNTS[5:10] * 10**10)
    for call in (qx.bootstrap, qx.permutation_test):
        ours, named = (call(data, f, counts=counts, n_resamples=99, rng=1) for f in (welch, "t"))
        field = "confidence_interval" if call is qx.bootstrap else "null_distribution"
        np.testing.assert_allclose(getattr(ours, field), getattr(named, field), 1e-6, 1e-6)


@pytest.mark.parametrize("kind", ["independent", "samples", "pairings"])
def test_counts_are_repeated_rows_in_tests(kind):
    x, y, counts = np.array([0.0, 1, 1, 3]), np.array([1.0, 0, 1, 0]), 2000 * COUNTS[:4]
    function = cohen_d if kind == "independent" else PAIRS["slope"]
    options = {"permutation_type": kind, "n_resamples": 300, "rng": 1}
    given = (counts, counts) if kind == "independent" else counts
    ours = qx.permutation_test((x, y), function, counts=given, **options)
    theirs = qx.permutation_test((x.repeat(counts), y.repeat(counts)), function, **options)
    assert_close(ours.statistic, theirs.statistic)
    assert_same_law(ours.null_distribution, theirs.null_distribution)


def weighted_variation(x, y, weights):
    centre = np.average(x, weights=weights)
    return np.sqrt(np.average((x - centre) ** 2, weights=weights)) / centre


@pytest.mark.parametrize("design", [{}, {"strata": X > 2}, {"cluster": np.arange(30) % 7}])
@pytest.mark.parametrize(
    "function",
    [
        weighted_variation,
        lambda x, y, weights: (weights * x).sum() / (y @ weights),
        lambda x, y, weights: np.sum(weights * x * y) + weights.sum() - weights[x > 2].sum(),
        lambda x, y, weights: np.cov(x, y, aweights=weights, ddof=0)[0, 1],
    ],
)
def test_bayesian_weights(function, design):
    options = {"scheme": qx.Bayesian(), "paired": True, "n_resamples": 64, "rng": 1, **design}
    ours, theirs = (qx.bootstrap((X, Y), f, **options) for f in (function, as_written(function)))
    assert ours.traced, ours.why_not_traced
    np.testing.assert_allclose(ours.bootstrap_distribution, theirs.bootstrap_distribution, 1e-5)


@pytest.mark.parametrize(
    "function", [lambda x, weights: (weights**2 * x).sum(), lambda x, weights: x.mean()]
)
def test_weights_that_are_not_a_plain_factor_run_as_written(function):
    result = qx.bootstrap(X, function, scheme=qx.Bayesian(), n_resamples=64, rng=1)
    assert "weights" in result.why_not_traced


def test_by_groups_are_as_they_are_alone():
    def function(x):
        return x.std() / len(x) if len(x) > 8 else x.mean()

    table = pd.DataFrame({"x": X, "site": np.repeat(list("abc"), [5, 12, 13])})
    for site, result in qx.bootstrap(table, function, columns="x", by="site", rng=1).items():
        assert result.traced
        assert result.estimate == pytest.approx(function(table.x[table.site == site].to_numpy()))


@pytest.mark.parametrize("method", ["corrected", "BCa", "studentized"])
@pytest.mark.parametrize(
    ("name", "function", "data"),
    [
        ("mean", DIFFERENCE, (X, Y)),
        ("std", lambda x: x.std(ddof=1), (X,)),
        ("pearson", PAIRS["corrcoef"], (X, Y)),
        ("mean", lambda x: x.sum() / x.size, (X > 5,)),
    ],
)
def test_intervals_are_those_of_the_name(name, function, data, method):
    options = {"paired": name == "pearson", "method": method, "n_resamples": 999, "rng": 1}
    ours, named = (qx.bootstrap(data, f, **options) for f in (function, name))
    np.testing.assert_allclose(ours.confidence_interval, named.confidence_interval, 1e-4)


def test_the_jackknife_of_many_rows_calls_nothing():
    x = np.random.default_rng(1).gamma(2, size=300_000)
    ours, named = (qx.bootstrap(x, f, n_resamples=64, rng=1) for f in (stats.skew, "skew"))
    assert ours.traced
    assert ours.acceleration == pytest.approx(named.acceleration, 1e-4)


def test_a_compiled_function_is_traced_too():
    assert_bootstrap_is_as_written((X,), numba.njit(lambda x: x.sum() / len(x)))


def test_results_survive_pickling():
    result = qx.bootstrap((X, Y), TWO_SAMPLES["log ratio of variances"], n_resamples=99, rng=1)
    copy = pickle.loads(pickle.dumps(result))
    assert copy.interval(method="studentized") == result.interval(method="studentized")
    test = qx.permutation_test((X[:5], Y[:5]), welch)
    assert pickle.loads(pickle.dumps(test)).interval(0.9) == test.interval(0.9)


def test_a_ratio_of_counts_stays_among_its_own_values():
    truth, guess = np.arange(25) > 1, np.arange(25) % 3 > 0
    result = qx.bootstrap((truth, guess), lambda t, p: (t & p).sum() / p.sum(), paired=True, rng=1)
    assert result.traced
    assert result.estimate < result.confidence_interval.high <= 1


def test_a_formula_whose_sums_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda: 2.0**27)
    with pytest.raises(ValueError, match="1,000,000 values"):
        qx.bootstrap(np.arange(1e6), lambda x: [np.sin(k * x).var() for k in range(1, 7)])


@pytest.mark.parametrize("offset", [10**4, 10**10])
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (welch, {}),
        (welch, {"strata": (np.arange(6) % 2,) * 2}),
        (TWO_SAMPLES["median and mean"], {"cluster": ([0, 0, 1, 2, 3, 3], [4, 5, 5, 6, 7, 8])}),
        (welch, {"permutation_type": "samples"}),
        (PAIRS["slope"], {"permutation_type": "pairings", "strata": np.arange(6) % 2}),
    ],
)
def test_ties_of_decimals_far_from_zero(function, options, offset):
    for whole in np.random.default_rng(1).integers(8, size=(4, 2, 6)):
        near, far = (
            qx.permutation_test(tuple(values), function, **options)
            for values in (whole, (10 * offset + whole) / 10)
        )
        assert far.traced
        assert far.pvalue == near.pvalue


def test_equal_means_of_whole_numbers_are_equal():
    x, y = 1000 + COUNTS[:6], 1001 + COUNTS[6:12]
    assert_bootstrap_is_as_written((x, y), lambda x, y: x.mean() - y.mean() >= -1, count=300)


@pytest.mark.parametrize("rows", [lambda x, y: x + 0 * y.min(), lambda x, y: np.fmax(x, y)])
def test_a_formula_that_re_pairing_cannot_move_always_ties(rows):
    result = qx.permutation_test(
        (100 + 0.1 * np.array([7, 5, 8, -3]), Y[:4]),
        lambda x, y: np.mean((rows(x, y) - x.mean()) ** 3),
        permutation_type="pairings",
        strata=[0, 1, 1, 0],
    )
    assert result.traced
    assert result.pvalue == 1


@pytest.mark.parametrize("shuffle", [1, [0, 2], 2], ids=str)
def test_a_shuffled_column_has_the_null_of_the_function_as_written(shuffle):
    def effect(y, treated, age):
        return np.mean(y[treated == 1]) - np.mean(y * treated) / np.std(age) + np.mean(age**2 * y)

    data = [1.2, 0.4, 2.2, 0.4, 3.0, 1.1, 2.5], [0, 0, 1, 0, 1, 0, 1], [3, 5, 4, 4, 6, 3, 3]
    options = {"shuffle": shuffle, "strata": [0, 1, 0, 1, 0, 1, 1]}
    traced = qx.permutation_test(data, effect, **options)
    written = qx.permutation_test(data, qx.from_rows(effect), **options)
    assert (traced.traced, written.traced) == (True, False)
    assert (traced.pvalue, traced.n_resamples) == (written.pvalue, written.n_resamples)
    np.testing.assert_allclose(traced.null_distribution, written.null_distribution)
