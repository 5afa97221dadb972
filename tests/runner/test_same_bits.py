"""Threads, chunks and executors only hand out ranges."""

import concurrent.futures
import multiprocessing
import os
import signal
import threading
import time

import numba
import numpy as np
import pytest
from distributed import Client, LocalCluster

import quincunx as qx
from quincunx.runner import Runner, Task, chunks
from tests.runner.jobs import JOBS, X, Y


@pytest.mark.parametrize("name", JOBS)
def test_threads_chunks_and_length_change_nothing(name, monkeypatch):
    whole, threads = JOBS[name](3000), numba.get_num_threads()
    np.testing.assert_allclose(
        JOBS[name](101), whole[:101], rtol=1e-14 if "vectorized" in name else 0
    )
    numba.set_num_threads(1)
    monkeypatch.setattr(chunks, "_CHUNK_BYTES_PER_THREAD", 3000)
    try:
        np.testing.assert_array_equal(JOBS[name](3000), whole)
    finally:
        numba.set_num_threads(threads)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
    elif request.param == "threads":
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            yield pool
    else:
        with concurrent.futures.ProcessPoolExecutor(
            2, multiprocessing.get_context("spawn")
        ) as pool:
            yield pool


def test_executors_change_nothing(executor):
    for name, job in JOBS.items():
        np.testing.assert_array_equal(job(1500, executor=executor), job(1500), name)
    for options in ({"n_resamples": 10**6, "stop_at": 0.05}, {"n_resamples": 10**5}):
        there, here = (
            qx.permutation_test((Y[:8], Y[8:17]), "std", rng=1, executor=e, **options)
            for e in (executor, None)
        )
        assert (there.pvalue, there.n_resamples) == (here.pvalue, here.n_resamples)
    model, options = (qx.Normal(1), qx.Normal()), {"size": [4, 9], "n_simulations": 500, "rng": 1}
    there, here = (qx.power(model, "t", executor=e, **options) for e in (executor, None))
    np.testing.assert_array_equal(there.power, here.power)


def test_a_workers_exception_is_the_users_own(executor):
    def statistic(x):
        if x[0] == x[1] == x[2]:
            raise KeyError("three alike")
        return x.mean()

    with pytest.raises(KeyError, match="three alike"):
        qx.bootstrap(X[:5], statistic, rng=1, executor=executor)


def test_a_worker_with_another_version_is_refused(executor, monkeypatch):
    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        pytest.skip("threads share one version")
    theirs = qx.__version__
    monkeypatch.setattr(qx, "__version__", "99.0")
    with pytest.raises(
        RuntimeError, match=rf"worker has quincunx {theirs} and this process has 99"
    ):
        qx.bootstrap(X, "mean", executor=executor)


def test_a_worker_whose_version_lacks_our_modules_is_refused_alike(tmp_path, monkeypatch):
    (tmp_path / "quincunx.py").write_text("__version__ = '0.0.1'")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        pytest.raises(RuntimeError, match=r"worker has quincunx 0\.0\.1"),
    ):
        qx.bootstrap(X, "mean", executor=pool)


@pytest.mark.filterwarnings("error")
def test_large_data_reach_dask_whole_and_without_a_warning(client):
    data = np.arange(3e6)
    task = Task(lambda start, stop: data[::30_000][start:stop], cost=1, batch=50)
    np.testing.assert_array_equal(Runner(client).collect(task, 100), data[::30_000])


def test_a_killed_worker_changes_nothing(client, tmp_path):
    flag, parent = tmp_path / "killed", os.getpid()

    def experiment(rng):
        value = rng.random()
        if value < 0.002 and os.getpid() != parent and not flag.exists():
            flag.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return value

    there, here = (
        qx.simulate(experiment, n_resamples=5000, rng=1, executor=e) for e in (client, None)
    )
    assert flag.exists()
    np.testing.assert_array_equal(there.values, here.values)


def test_data_reach_each_dask_worker_once(client, tmp_path):
    def unpacked(folder):
        with (folder / str(os.getpid())).open("a") as log:
            log.write("x")
        return lambda start, stop: np.arange(start, stop)

    class Parcel:
        def __reduce__(self):
            return unpacked, (tmp_path,)

    numbers = Runner(client).collect(Task(Parcel(), cost=1, batch=10), 500)
    np.testing.assert_array_equal(numbers, np.arange(500))
    assert {log.read_text() for log in tmp_path.iterdir()} == {"x"}


def test_progress_shows_time_left_only_when_wanted(capsys):
    def slow(start, stop):
        time.sleep(0.06)
        return np.zeros(stop - start)

    for progress in (None, False, True):
        Runner(progress=progress).collect(Task(slow, cost=1, batch=1), 5)
        assert ("<00:00" in capsys.readouterr().err) == bool(progress)


def test_numpy_and_numba_keep_their_global_state():
    before = np.random.get_state()[1].copy(), np.geterr(), numba.get_num_threads()  # noqa: NPY002
    first, second = (qx.bootstrap(X, "mean").standard_error for _ in range(2))
    assert first != second
    np.testing.assert_array_equal(np.random.get_state()[1], before[0])  # noqa: NPY002
    assert (np.geterr(), numba.get_num_threads()) == before[1:]


def test_bad_runners_are_refused():
    with pytest.raises(TypeError, match="executor is"):
        qx.bootstrap(X, "mean", executor=threading.Thread())
    with pytest.raises(TypeError, match="progress is"):
        qx.bootstrap(X, "mean", progress="yes")
