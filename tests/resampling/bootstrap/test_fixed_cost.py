"""A small bootstrap's time goes on Python's calls, so those are counted."""

import numpy as np
import pytest

import quincunx as qx
from quincunx.resampling import summing
from quincunx.runner import threads
from tests.calls import count_calls

RNG = np.random.default_rng(0)


def bootstrap_calls(data, statistic, **options):
    return count_calls(lambda: qx.bootstrap(data, statistic, n_resamples=199, **options))


@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
@pytest.mark.parametrize(
    ("samples", "statistic", "most"),
    [(1, "mean", 335), (1, "median", 335), (2, "mean", 425), (2, "pearson", 375)],
)
def test_a_small_bootstrap_makes_few_calls(samples, statistic, most):
    assert bootstrap_calls(tuple(RNG.normal(size=(samples, 30))), statistic) <= most


@pytest.mark.parametrize("method", ["corrected", "BCa", "percentile", "basic", "normal"])
def test_another_interval_makes_few_calls_however_many_outcomes_it_has(method):
    for outcomes in (1, 40):
        result = qx.bootstrap((RNG.normal(size=(30, outcomes)),), "mean", n_resamples=199, rng=1)
        assert count_calls(lambda result=result: result.interval(0.8, method=method)) <= 55


def test_the_smallest_jobs_get_threads_only_once_they_are_repeated():
    pool = threads._Pool()
    launches = [pool.is_worth_a_launch(threads._WORTH_A_LAUNCH) for _ in range(200)]
    assert (launches[0], launches[-1]) == (False, threads.JIT_ENABLED)
    assert threads._Pool().is_worth_a_launch(1e7) == threads.JIT_ENABLED


@pytest.mark.parametrize("statistic", ["mean", "sum"])
def test_numpy_and_the_program_give_means_the_same_bits(statistic, monkeypatch):
    samples = tuple(np.random.default_rng(0).normal(1e4, size=(2, 70)))
    results = [qx.bootstrap(samples, statistic, rng=1)]
    monkeypatch.setattr(summing, "_FEW_SUMS", 0)
    results.append(qx.bootstrap(samples, statistic, rng=1))
    np.testing.assert_equal(*((r.bootstrap_distribution, *r.confidence_interval) for r in results))
