"""The user's own statistics, and calls written for SciPy."""

import pickle

import numba
import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from tests.laws import assert_rate, assert_same_law

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=20), RNG.normal(size=14)
TABLE = RNG.normal(size=(3, 20, 2))


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


def extremes(x, axis=-1):
    return np.stack([x.min(axis), x.max(axis)])


SCIPY_CALLS = {
    "numpy function": ((X,), np.std, {}),
    "scipy function": ((X,), stats.skew, {"method": "basic"}),
    "two samples": ((X, Y), mean_difference, {"batch": 7}),
    "three samples": ((X, Y, X[:5]), lambda a, b, c: a.std() + b.std() * c.mean(), {}),
    "paired": ((X, X**3), lambda x, y: np.corrcoef(x, y)[0, 1], {"paired": True}),
    "axis": ((TABLE,), np.median, {"axis": 1}),
    "axis, not vectorized": ((TABLE,), lambda x: x.std(), {"axis": -2, "vectorized": False}),
    "broadcast": ((TABLE[..., 0], Y), mean_difference, {"axis": -1}),
    "vector": ((X,), extremes, {"method": "percentile"}),
    "vector, not vectorized": ((X,), lambda x: (x.mean(), x.std()), {"method": "percentile"}),
    "vector on columns": ((TABLE,), extremes, {"axis": 1, "method": "percentile"}),
    "rows of an array": (TABLE[:2, :, 0], mean_difference, {}),
    "indices": ((np.arange(20),), lambda rows: X[rows].mean(), {}),
    "mask": ((X, X < 1), lambda x, keep, axis: np.mean(x, axis, where=keep), {"paired": True}),
    "lists": ([X.tolist()], np.mean, {"alternative": "Less", "method": "bca"}),
}


@pytest.mark.parametrize("name", SCIPY_CALLS)
@pytest.mark.usefixtures("both_ways")
def test_scipy_calls_mean_the_same(name):
    data, statistic, options = SCIPY_CALLS[name]
    ours, theirs = (
        library.bootstrap(data, statistic, n_resamples=1500, random_state=1, **options)
        for library in (qx, stats)
    )
    assert ours.bootstrap_distribution.shape == theirs.bootstrap_distribution.shape
    assert np.shape(ours.confidence_interval.low) == np.shape(theirs.confidence_interval.low)
    assert np.shape(ours.standard_error) == np.shape(theirs.standard_error)
    for pair in zip(*(r.bootstrap_distribution.reshape(-1, 1500) for r in (ours, theirs))):
        assert_same_law(*pair)
    assert len(ours.summary()) == np.size(ours.estimate)


@pytest.mark.parametrize("statistic", ["mean", "median", "skew", lambda x: x.std()])
@pytest.mark.usefixtures("untraced")
def test_a_result_continues_at_the_next_replicate(statistic):
    first = qx.bootstrap(X, statistic, n_resamples=100, rng=1)
    whole = qx.bootstrap(X, statistic, n_resamples=333, rng=1)
    for rng in (1, None):
        more = qx.bootstrap(X, statistic, n_resamples=233, bootstrap_result=first, rng=rng)
        np.testing.assert_array_equal(more.bootstrap_distribution, whole.bootstrap_distribution)
    again = qx.bootstrap(X, statistic, n_resamples=0, bootstrap_result=whole, method="basic")
    assert again.confidence_interval == whole.interval(method="basic")


def test_batch_limits_what_a_function_is_given():
    sizes = []

    def statistic(x, axis):
        sizes.append(x.size // x.shape[-1])
        return x.mean(axis)

    qx.bootstrap(X, statistic, n_resamples=100, batch=7, rng=1)
    assert max(sizes) == 7


@numba.njit
def spreads(x, y):
    return x.std(), np.abs(x - y).max()


@pytest.mark.parametrize("design", [{}, {"cluster": np.arange(20) % 7}])
@pytest.mark.usefixtures("untraced")
def test_compiled_and_plain_functions_see_the_same_resamples(design):
    data = (TABLE[0], TABLE[1])
    compiled, plain = (
        qx.bootstrap(data, function, paired=True, n_resamples=200, rng=1, **design)
        for function in (spreads, spreads.py_func)
    )
    assert compiled.bootstrap_distribution.shape == (2, 2, 200)
    np.testing.assert_allclose(compiled.bootstrap_distribution, plain.bootstrap_distribution)
    np.testing.assert_allclose(compiled.acceleration, plain.acceleration)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_a_function_that_numba_cannot_compile_gets_a_short_message():
    with pytest.raises(TypeError, match=r"cannot compile.*trim_mean.*remove @njit") as caught:
        qx.bootstrap(X, numba.njit(lambda x: stats.trim_mean(x, 0.1)))
    assert len(str(caught.value)) < 400


def test_strata_keep_their_places_for_a_function():
    site = np.arange(20) % 3
    moved = qx.bootstrap(
        (site + X / 100,), lambda v: abs(v - site).max(), strata=site, method="percentile", rng=1
    )
    assert moved.bootstrap_distribution.max() < 0.1


@pytest.mark.usefixtures("untraced")
def test_functions_cannot_change_the_data():
    def range_in_place(x):
        x.sort()
        x -= x[0]
        return x[-1]

    x = X.copy()
    ours, clean = (qx.bootstrap(x, f, n_resamples=99, rng=1) for f in (range_in_place, np.ptp))
    np.testing.assert_array_equal(x, X)
    assert ours.confidence_interval == clean.confidence_interval


@pytest.mark.usefixtures("both_ways")
def test_results_are_frozen_picklable_and_keep_their_own_data():
    x = X.copy()
    result = qx.bootstrap(x, lambda x: x.mean(), method="percentile", n_resamples=99, rng=1)
    expected = qx.bootstrap(x, lambda x: x.mean(), n_resamples=99, rng=1).confidence_interval
    x[:] = 0
    assert pickle.loads(pickle.dumps(result)).interval(method="corrected") == expected
    with pytest.raises(AttributeError):
        result.estimate = 0
    with pytest.raises(ValueError, match="read-only"):
        result.bootstrap_distribution[0] = 0


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        (X, "meen", {}, "did you mean 'mean'"),
        (X, 3, {}, "must be a function or a name"),
        (X, "mean", {"confidence_level": 95}, "try 0.95"),
        (X, "mean", {"n_resamples": 0}, "at least 1"),
        (X, "mean", {"n_resamples": 10**13}, "GiB.*lower n_resamples"),
        (X, "mean", {"method": "bc"}, "method is 'bc'"),
        (X, "mean", {"contrast": "ratio"}, "two samples"),
        (X, "mean", {"scheme": "blocks"}, "qx.Blocks"),
        (X, "mean", {"scheme": qx.Blocks(20)}, "longer"),
        (X, "mean", {"scheme": qx.Blocks(2), "cluster": X > 0}, "cannot be combined"),
        (X, "mean", {"cluster": np.ones(20)}, "single label"),
        (X, "pearson", {}, "needs 2 paired"),
        ((X, X), "pearson", {"paired": False}, "statistic of pairs"),
        ((X, X, X), "mean", {}, "at most 2"),
        ((X, Y), np.mean, {}, "takes one sample, but data holds 2"),
        (X, lambda x: None, {}, "must return a number"),
        (X, lambda x: "big", {}, "must return a number"),
        (X, lambda x, axis: x.mean(), {}, "vectorized=False"),
        (X, lambda x: x.mean(), {"scheme": qx.Bayesian()}, "weights"),
        (X, qx.from_means(np.log, np.exp), {}, "must be finite"),
        (X, "mean", {"rng": 1, "random_state": 1}, "only rng"),
    ],
)
@pytest.mark.usefixtures("untraced")
def test_bad_calls_name_their_cause(data, statistic, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qx.bootstrap(data, statistic, **options)


def test_a_function_may_reuse_its_output_array():
    shared = np.zeros(2)

    def reusing(x):
        shared[:] = x.mean(), x.std()
        return shared

    ours, fresh = (
        qx.bootstrap(X, f, n_resamples=99, rng=1) for f in (reusing, lambda x: reusing(x).copy())
    )
    np.testing.assert_array_equal(ours.summary(), fresh.summary())


@pytest.mark.parametrize(
    "statistic", ["median", lambda x, y: x.mean() - y.mean(), numba.njit(lambda x, y: x[0] - y[0])]
)
@pytest.mark.usefixtures("both_ways")
def test_a_resample_that_leaves_a_group_empty_is_undefined(statistic):
    table = {"x": X, "group": np.arange(20) < 16, "litter": np.r_[np.arange(16) // 4, 0, 0, 1, 1]}
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        result = qx.bootstrap(
            table, statistic, columns="x", group="group", cluster="litter", n_resamples=999, rng=1
        )
    assert_rate(result.n_undefined, 999, 1 / 16)


def test_only_the_same_analysis_can_be_continued():
    with pytest.raises(ValueError, match="same data and statistic"):
        qx.bootstrap(X, "mean", bootstrap_result=qx.bootstrap(X, "median", rng=1))
