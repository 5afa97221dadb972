"""Threads, start-up and clusters."""

import multiprocessing
import os
import subprocess
import sys
import time
import timeit

import numba
import numpy as np
import pytest
from distributed import Client, LocalCluster

import quincunx as qx
from bench.timing import best_time

RNG = np.random.default_rng(0)
X = RNG.normal(size=50_000)


@pytest.fixture
def timed(request):
    if request.config.getoption("benchmark_disable"):
        pytest.skip("measures time alone")
    return request.getfixturevalue("benchmark")


def on_threads(count, call):
    def run():
        before = numba.get_num_threads()
        numba.set_num_threads(count)
        try:
            return call()
        finally:
            numba.set_num_threads(before)

    return run


LARGE = {
    "bootstrap": lambda: qx.bootstrap(X, "mean", n_resamples=30_000, rng=1).bootstrap_distribution,
    "permutation": lambda: (
        qx.permutation_test(
            (X[:20_000], X[20_000:]), "t", n_resamples=30_000, rng=1
        ).null_distribution
    ),
    "grid": lambda: (
        qx.Likelihood(qx.StudentT, X, df=4).grid(mu=X[:200], sigma=1 + X[:100] ** 2).loglik
    ),
    "genes": lambda: qx.gene_flips(np.full(20_000, 0.3), 100_000, rng=1).totals,
    "simulation": lambda: (
        qx.simulate(qx.Normal(0, 1), "std", size=1000, n_resamples=10**5, rng=1).values
    ),
}


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
@pytest.mark.parametrize("job", LARGE)
def test_two_threads(race, job):
    rivals = {"one thread": on_threads(1, LARGE[job])}
    race(on_threads(2, LARGE[job]), rivals, agree=np.testing.assert_array_equal, floor=1.8)


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


@pytest.mark.parametrize("machine", ["idle", "busy"])
@pytest.mark.parametrize("n", [30, 350, 2000])
def test_small_jobs(timed, figures, n, machine):
    """Mean times, since on a busy machine the harm lies in a few long waits."""

    def job():
        return qx.bootstrap(X[:n], "mean", rng=1).standard_error

    assert timed(job) == on_threads(1, job)()
    spawn = multiprocessing.get_context("spawn")
    spinners = [
        spawn.Process(target=spin, args=(30,)) for _ in range(os.cpu_count() * (machine == "busy"))
    ]
    for spinner in spinners:
        spinner.start()
    try:
        time.sleep(len(spinners))
        calls = (job, on_threads(1, job))
        threaded, serial = np.sum(
            [[timeit.timeit(call, number=200) for call in calls] for _ in range(3)], axis=0
        )
    finally:
        for spinner in spinners:
            spinner.kill()
    figures[f"n = {n}, {machine} machine"] = f"{threaded / serial:.2f} of one thread's time"


def seconds_to_run(program, **variables):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | variables)
    return time.perf_counter() - began


def test_start_up(timed, figures, tmp_path):
    data = "import numpy as np; x = np.random.default_rng(0).normal(size=1000); "
    check = ".standard_error < 0.04"
    ours = data + "import quincunx as qx; assert qx.bootstrap(x, 'mean')" + check
    theirs = data + "from scipy import stats; assert stats.bootstrap((x,), np.mean)" + check
    scipy = min(seconds_to_run(theirs) for _ in range(4))
    cold = seconds_to_run(ours, NUMBA_CACHE_DIR=str(tmp_path))
    timed.pedantic(lambda: seconds_to_run(ours, NUMBA_CACHE_DIR=str(tmp_path)), rounds=4)
    for name, seconds, most in (
        ("first time ever", cold, 5),
        ("warm cache", timed.stats.stats.min, 1.25),
    ):
        figures[f"start-up, {name}"] = (
            f"{seconds:.2f} s, {seconds / scipy:.2f} of SciPy's (at most {most})"
        )


FIRST_CALLS = [
    "bootstrap(x, 'mean')",
    "bootstrap(x, 'median')",
    "permutation_test((x, x[:99]), 't')",
    "gene_flips(x / 9)",
    "simulate(qx.Normal(0, 1), 'mean', size=100)",
    "monte_carlo_test(x, qx.Gamma(2, scale=1), 'var')",
    "Gamma(2, scale=1).rvs(100)",
    "Likelihood(qx.StudentT, x, df=4).grid(mu=x[:50], sigma=x[:50])",
    "fit(qx.Gamma, x).interval()",
    "fit(qx.StudentT, x).bootstrap(n_resamples=99)",
    "linear_model('y ~ x', data={'x': x, 'y': x[::-1]}).bootstrap()",
    "t_test(x, x[:99])",
]


@pytest.mark.parametrize("call", FIRST_CALLS)
def test_first_call(timed, figures, tmp_path, call):
    program = f"import numpy as np, quincunx as qx; x = np.linspace(1, 3, 1000)**2; qx.{call}"
    cold = seconds_to_run(program, NUMBA_CACHE_DIR=str(tmp_path))
    warm = timed.pedantic(lambda: seconds_to_run(program, NUMBA_CACHE_DIR=str(tmp_path)))
    figures[f"a new process and {call}"] = f"{cold:.1f} s the first time ever, then {warm:.1f} s"


def test_dask_overhead(timed, figures):
    def job(count, executor=None):
        options = {"n_resamples": count, "keep": False, "rng": 1, "executor": executor}
        return qx.permutation_test((X[:20_000], X[20_000:]), "mean", **options).pvalue

    count = int(30 * 10**5 / best_time(lambda: job(10**5)))
    began = time.perf_counter()
    answer = job(count)
    local = time.perf_counter() - began
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=numba.get_num_threads(), **options) as cluster,
        Client(cluster) as client,
    ):
        job(10**6, client)
        assert timed.pedantic(job, (count, client)) == answer
    figures["Dask"] = f"{timed.stats.stats.min / local - 1:+.1%} on a job of {local:.0f} s"
