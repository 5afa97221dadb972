"""Threads and clusters."""

import multiprocessing
import os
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
