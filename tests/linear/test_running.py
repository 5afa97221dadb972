"""Threads, chunks and executors change no bit."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quincunx as qx
from quincunx.runner import chunks, steps
from tests.linear import naive

CLUSTER = np.arange(300) % 40
JOBS = {
    "rows": {},
    "residual": {"scheme": "residual", "method": "studentized"},
    "wild": {"scheme": "wild", "method": "studentized"},
    "rows of clusters": {"cluster": CLUSTER, "method": "studentized"},
    "jackknife of clusters": {"cluster": np.arange(300) // 2, "method": "BCa"},
    "wild clusters": {"scheme": "wild", "cluster": CLUSTER, "method": "studentized"},
    "corrected": {"scheme": "wild", "cluster": CLUSTER},
    "classical": None,
    "HC3": None,
}
BY_CLUSTER, COUNTS = {"cluster": CLUSTER}, {"counts": 10**4 + np.arange(300)}
IN_PAIRS = {"strata": np.arange(300) // 2}
DESIGNS = {
    "weights in strata": ({"weights": 1 + CLUSTER}, "x2", IN_PAIRS),
    "counts in strata": (COUNTS | {"covariance": "HC3"}, "x2", IN_PAIRS),
    "reassigned": (BY_CLUSTER, "x1", {}),
    "signs": (BY_CLUSTER, ["x1", "x2"], {}),
    "counted rows": (COUNTS, None, {"method": "studentized"}),
    "counted signs": (COUNTS, None, {"method": "studentized", "scheme": "wild"}),
}


def run(job, p, count=700, **options):
    """The replicates, and what was made of them."""
    y, X, _ = naive.sample(300, p)
    y[0] = 1e6  # so that some resamples are refitted
    options |= {"n_resamples": count, "rng": 1}
    if JOBS[job] is None:
        test = qx.linear_model(y, X, covariance=job).permutation_test("x1", **options)
        return test.null_distribution, test.pvalue
    b = qx.linear_model(y, X).bootstrap(**JOBS[job], **options)
    return b.bootstrap_distribution.T, np.array(b.confidence_interval)


def assert_same(first, second):
    assert_array_equal(first[0], second[0])
    assert_array_equal(first[1], second[1])


@pytest.mark.parametrize("p", [3, 12])
@pytest.mark.parametrize("job", JOBS)
def test_threads_and_chunks(job, p, monkeypatch):
    expected, threads = run(job, p), numba.get_num_threads()
    assert_array_equal(run(job, p, 65)[0], expected[0][:65])
    numba.set_num_threads(1)
    try:
        assert_same(run(job, p), expected)
    finally:
        numba.set_num_threads(threads)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES_PER_THREAD", 1)
    assert_same(run(job, p), expected)
    with ThreadPoolExecutor(2) as executor:
        assert_same(run(job, p, executor=executor), expected)


@pytest.mark.parametrize("design", DESIGNS)
def test_designs_in_other_chunks(design, monkeypatch):
    (y, X, _), (stated, term, options) = naive.sample(300, 9), DESIGNS[design]
    X[:, 0] = CLUSTER % 3
    m, options = qx.linear_model(y, X, **stated), options | {"n_resamples": 300, "rng": 1}

    def replicates(**more):
        if term is None:
            return m.bootstrap(**options, **more).bootstrap_distribution
        return m.permutation_test(term, **options, **more).null_distribution

    expected = replicates()
    monkeypatch.setattr(chunks, "_CHUNK_BYTES_PER_THREAD", 1)
    with ThreadPoolExecutor(2) as executor:
        assert_array_equal(replicates(executor=executor), expected)


@pytest.mark.parametrize("job", JOBS)
def test_the_length_of_a_kernels_step(job, monkeypatch):
    expected = run(job, 12, 130)
    monkeypatch.setattr(steps, "_STEP", 1)
    assert_same(run(job, 12, 130), expected)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("job", ["rows", "HC3"])
def test_ctrl_c_is_heard_within_a_second_in_a_wide_model(job):
    run(job, 12)
    levels, y = np.arange(6000) % 300, np.random.default_rng(0).normal(size=6000)
    heard = [time.thread_time()]  # processor time, which a busy machine does not stretch

    def listen(*_):
        heard.append(time.thread_time())
        if heard[-1] > heard[0] + 1.5:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    def work():
        m = qx.linear_model(y, np.eye(300)[levels, 1:], covariance="HC3")
        if job == "rows":
            m.bootstrap(method="studentized")
        m.permutation_test(list(m.params.index[1:]))

    previous = signal.signal(signal.SIGVTALRM, listen)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert np.diff(heard).max() < 1


def test_a_large_fit_ignores_the_threads_of_numba_and_blas():
    script = """
import hashlib, numpy as np, quincunx as qx
data = np.random.default_rng(0).normal(size=(20_001, 50))
m = qx.linear_model(data[:, 0], data[:, 1:], covariance="HC3")
b = m.bootstrap(scheme="wild", n_resamples=64, rng=1)
cluster = np.maximum(np.arange(20_001) // 40, 100)
ends = m.bootstrap(scheme="wild", cluster=cluster, n_resamples=64, rng=1).confidence_interval
table = np.column_stack([m.summary(), b.bootstrap_distribution, *ends])
print(hashlib.sha1(table.tobytes()).hexdigest())
"""
    names = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")
    digests = [
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | dict.fromkeys(names, n)
        )
        for n in "12"
    ]
    assert digests[0] == digests[1]


def test_another_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        for job in JOBS:
            assert_same(run(job, 12, executor=executor), run(job, 12))


@pytest.mark.parametrize("job", ["rows", "classical"])
def test_progress(job, capsys):
    run(job, 3, progress=True)
    assert "700" in capsys.readouterr().err


def test_resamples_go_by_position_as_for_a_fit():
    assert qx.linear_model(np.sin(CLUSTER), CLUSTER).bootstrap(999, rng=1).n_resamples == 999
