"""What cannot be traced safely runs as written, and the result says why."""

import contextlib
import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from tests.naive import as_written
from tests.statistics.tracing.cases import assert_exact_test_is_as_written

X = np.random.default_rng(0).gamma(2, size=15).round(1)
GENERATOR = np.random.default_rng(1)
CALLS = 0


def catching(x):
    try:
        return x.mean() if x.mean() < 2.6 else 0.0
    except BaseException:
        return x.mean()


def suppressing(x):
    with contextlib.suppress(Exception):
        if x.mean() > 2.6:
            return 0.0
    return x.mean()


def counting(x):
    global CALLS
    CALLS += 1
    return x.mean()


def remembering(x, seen=[]):  # noqa: B006
    seen.append(1)
    return x.mean()


def tallying(x, tally=np.zeros(1)):  # noqa: B008
    tally[0] += 1
    return x.mean()


def typed_guard(x):
    mean = x.mean()
    return 0.0 if isinstance(mean, float) and mean > 2.6 else mean


def scalar_guard(x):
    mean = x.mean()
    return 0.0 if np.isscalar(mean) and mean > 2.6 else mean


def assigning(x):
    x[x > 3] = 3
    return x.mean()


class Model:
    def __call__(self, x):
        return x.mean()


REFUSED = {
    "mean deviation": (lambda x: abs(x - x.mean()).mean(), "other than polynomially"),
    "above the mean": (lambda x: (x > x.mean()).mean(), "other than polynomially"),
    "over a deviation": (lambda x: (1 / (x - x.mean() + 9)).sum(), "other than polynomially"),
    "median deviation": (lambda x: np.median(x - x.mean()), "fed back"),
    "branch": (lambda x: x.mean() if x.mean() < 2.6 else 0.0, "branches"),
    "branch on the size": (lambda x: x.mean() if len(x) == 15 else x.std(), "length"),
    "caught": (catching, "catches"),
    "suppressed": (suppressing, "calls suppress"),
    "caught by numpy": (lambda x: x.mean() + np.array_equiv(x, X), "calls array_equiv"),
    "type": (typed_guard, "type"),
    "scalar": (scalar_guard, "type"),
    "global": (counting, "state"),
    "list": (remembering, "state"),
    "array": (tallying, "state"),
    "object": (Model(), "state"),
    "position": (lambda x: x[1:].mean(), "position"),
    "order": (lambda x: np.diff(x).std(), "calls diff"),
    "loop": (lambda x: sum(value**2 for value in x), "loops"),
    "assignment": (assigning, "assigns"),
    "outside array": (lambda x: (x * X[: x.size]).sum(), "length"),
    "single precision": (lambda x: x.astype(np.float32).mean(), "float32"),
    "unsigned": (lambda x: x.astype(np.uint8).sum() % 7, "uint"),
    "truth plus truth": (lambda x: (x.sum() > 30) + (x.sum() > 35), "add on bool"),
    "overflow": (lambda x: x.astype(int).sum() ** 8 * 10**9, "overflow"),
    "infinite rows": (lambda x: np.tanh((1 / (x - X[0])).mean()), "infinite"),
    "other quantiles": (lambda x: np.quantile(x, 0.3, method="lower"), "method 'lower'"),
    "scipy": (lambda x: stats.shapiro(x).statistic, "calls shapiro"),
    "p-value": (lambda x: stats.ttest_1samp(x, 2).pvalue, "pvalue"),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REFUSED)
def test_it_runs_as_written_and_says_why(name):
    function, reason = REFUSED[name]
    ours, theirs = (
        qx.bootstrap(X, f, n_resamples=40, rng=1) for f in (function, as_written(function))
    )
    assert not ours.traced
    assert reason in ours.why_not_traced
    assert ours.why_not_traced in repr(ours)
    np.testing.assert_array_equal(ours.bootstrap_distribution, theirs.bootstrap_distribution)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.mean() + (GENERATOR.random() < 1e-9),
        lambda x: x.mean() + (np.random.default_rng().random() < 1e-9),
        lambda x: x.mean() + (random.random() < 1e-9),
        lambda x, draw=GENERATOR.random: x.mean() + (draw() < 1e-9),
    ],
)
def test_a_random_draw_that_trials_would_miss_is_found(function):
    assert "random" in qx.bootstrap(X, function, n_resamples=40, rng=1).why_not_traced


def test_tracing_leaves_no_symbol_in_the_users_state():
    seen = []

    def recording(x):
        seen.append(x.mean())
        return seen[-1]

    qx.bootstrap(X, recording, n_resamples=40, method="basic", rng=1)
    assert len(seen) > 40
    assert all(isinstance(value, float) for value in seen)


def test_a_changed_closure_is_traced_afresh():
    for power in (1, 2, 3):
        result = qx.bootstrap(X, lambda x: (x**power).mean(), n_resamples=40)  # noqa: B023
        assert result.traced
        assert result.estimate == pytest.approx(np.mean(X**power))


def test_a_changed_global_or_container_is_traced_afresh(monkeypatch):
    cuts, array = {"low": 0}, np.zeros(1)
    functions = lambda x: (x > CALLS).mean(), lambda x: (x > cuts["low"] + array[0]).mean()
    for function in functions:
        for cut in (-1.0, -2.0, 2.0):
            monkeypatch.setitem(globals(), "CALLS", cut)
            cuts["low"] = array[0] = cut / 2
            # On the data the first two cuts agree, so only resamples could show a stale formula.
            assert_exact_test_is_as_written((X[:6],), function, permutation_type="samples")


def test_trials_are_not_degenerate_where_the_data_are():
    def aliased(x):  # symbols take the copy for a view, and constant data hide the difference
        copy = x.flatten()
        copy -= x.mean()
        copy *= 2
        return x.var()

    with pytest.warns(qx.DegenerateDataWarning):
        assert "disagrees" in qx.bootstrap(np.ones(5), aliased, n_resamples=40).why_not_traced


def test_rows_of_samples_that_are_not_paired_are_not_matched():
    result = qx.permutation_test((X[:4], X[4:8]), lambda x, y: (x * y).mean())
    assert "not paired" in result.why_not_traced


def test_a_function_across_outcomes_runs_as_written():
    table = np.column_stack([X, X**2])
    result = qx.bootstrap((table,), lambda x, axis: x.mean(axis).sum(0), n_resamples=40)
    assert "across outcomes" in result.why_not_traced


def test_every_kind_of_result_says_which_way_it_ran():
    def results(f):
        yield qx.bootstrap(X, f, n_resamples=40)
        yield qx.permutation_test(X, f, permutation_type="samples", n_resamples=40)
        yield qx.simulate(qx.Normal(0, 1), f, size=5, n_resamples=40)
        yield qx.monte_carlo_test(X, qx.Normal(0, 1), f, n_resamples=40)

    for result in (*results("mean"), *results(lambda x: x.mean() / x.std())):
        assert (result.traced, result.why_not_traced) == (True, None)
    for result in results(lambda x: x[0]):
        assert not result.traced
        assert "runs as written, since it picks rows by their position" in repr(result)
    whole = qx.bootstrap(pd.DataFrame({"a": X, "b": X}), lambda t: t.a.mean(), n_resamples=40)
    assert "whole rows" in whole.why_not_traced
