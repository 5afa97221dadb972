"""Inside other people's programs. Each test is a fresh process."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numba
import pytest

import quincunx as qx

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and resource limits"),
    pytest.mark.skipif(numba.config.DISABLE_JIT, reason="these are about compiled code"),
]

PACKAGE = Path(qx.__file__).parent
PRELUDE = """
import numba, numpy as np, quincunx as qx
qx.runner.threads._WORTH_THE_FIRST_LAUNCH = 0
x = np.random.default_rng(0).normal(size=3000)
def job(seed):
    return float(qx.bootstrap(x, "mean", rng=seed).standard_error)
"""


def start(folder, body, *, root=PACKAGE.parent, prelude=PRELUDE, **variables):
    script = folder / f"program_{len(list(folder.glob('program_*')))}.py"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    script.write_text(f"{prelude}\nif __name__ == '__main__':\n{body}")
    environment = os.environ | {"NUMBA_NUM_THREADS": "2", "PYTHONPATH": str(root)} | variables
    environment.pop("MALLOC_TRIM_THRESHOLD_", None)  # Dask leaves it behind in other tests
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, script], env=environment, text=True, **pipes)


def finish(process):
    try:
        output, errors = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


@pytest.fixture(params=["omp", "workqueue"])
def layer(request):
    if request.param == "omp":
        pytest.importorskip("numba.np.ufunc.omppool", exc_type=ImportError)
    return request.param


@pytest.fixture
def run(tmp_path, layer):
    return lambda body, **options: finish(
        start(tmp_path, body, NUMBA_THREADING_LAYER=layer, **options)
    )


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with nothing compiled."""
    shutil.copytree(
        PACKAGE, tmp_path / "site/quincunx", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path / "site"


def test_python_threads_and_process_pools(run, layer):
    body = """
    import concurrent.futures, joblib, multiprocessing
    expected = [job(seed) for seed in range(24)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        others = pool.map(job, range(24))
        assert [job(seed) for seed in range(24)] == list(others) == expected
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map_async(job, range(24)).get(120) == expected
    assert joblib.Parallel(2)(joblib.delayed(job)(seed) for seed in range(24)) == expected
    print(numba.threading_layer())
    """
    assert run(body) == layer


@pytest.mark.parametrize("imported", ["before", "after"])
def test_a_fork_after_the_hosts_own_parallel_loop(run, layer, imported):
    body = """
    x = np.random.default_rng(0).normal(size=3000)
    total = numba.njit(parallel=True)(lambda v: v.sum())
    total(x)
    if (child := os.fork()) == 0:
        import quincunx as qx
        print(qx.bootstrap(np.append(x, x + 1), "mean", n_resamples=99999).n_resamples)
        curve, data = numba.njit(lambda a, t: a * t + total(t)), {"y": x, "t": x}
        for call in (
            lambda: qx.bootstrap(x, numba.njit(lambda v: total(v[1:])), n_resamples=9),
            lambda: qx.Likelihood(qx.Normal, "y", data=data, mu=curve, sigma=1).grid(a=[1, 2]),
        ):
            try:
                call()
                print("answered")
            except RuntimeError as error:
                print("refused" if "spawn" in str(error) else error)
        sys.exit()
    print(os.waitpid(child, 0)[1])
    """
    prelude = "import os, sys, numba, numpy as np" + ", quincunx" * (imported == "before")
    outcome = "refused" if layer == "omp" else "answered"
    assert run(body, prelude=prelude).split() == ["99999", outcome, outcome, "0"]


def test_parallel_helpers_at_any_depth_under_workqueue(tmp_path):
    body = """
    import concurrent.futures
    total = numba.njit(parallel=True, cache=True)(lambda n: np.arange(n).sum())
    six = numba.njit(lambda: total(4))

    @numba.njit
    def by_way_of_python(v):
        with numba.objmode(n="int64"):
            n = total(4)
        return n * v[0]

    def replicates(statistic, **how):
        options = {"n_resamples": 2000, "method": "basic", "rng": 1}
        return qx.bootstrap(x, statistic, **options, **how).bootstrap_distribution

    statistic, expected = numba.njit(lambda v: six() * v[0]), replicates(lambda v: 6 * v[0])
    assert all((replicates(f) == expected).all() for f in (statistic, by_way_of_python))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert (replicates(statistic, executor=pool) == expected).all()
    print(qx.simulate(numba.njit(lambda rng: six()), n_resamples=500).values.mean())
    for mu in (numba.njit(lambda a, t: six() * a * t), lambda a, t: 6 * a * t):
        model = qx.Likelihood(qx.Normal, "y", data={"y": x[:99], "t": x[-99:]}, mu=mu, sigma=1)
        print(model.grid(a=x[:1500]).loglik.sum().round(3))
    """
    mean, ours, plain = finish(start(tmp_path, body, NUMBA_THREADING_LAYER="workqueue")).split()
    assert (mean, ours) == ("6.0", plain)


def test_only_threads_that_will_run_are_woken_or_given_memory(tmp_path):
    body = """
    from quincunx.jit import driver
    from quincunx.runner import host, memory
    host.usable_cpus, memory._room, drive, woken = lambda: 2, lambda: 2**26, driver.drive, set()
    driver.drive = lambda *arguments: (woken.add(numba.get_num_threads()), drive(*arguments))
    job(1)
    print(*woken, numba.get_num_threads())
    numba.set_num_threads(1)
    print(qx.simulate(qx.Normal(0, 1), "mean", size=2 * 10**6, n_resamples=2).values.size)
    """
    assert finish(start(tmp_path, body, NUMBA_NUM_THREADS="64")).split() == ["2", "64", "2"]


def test_the_hosts_allocator_still_returns_freed_memory(tmp_path):
    body = """
    import psutil
    qx.bootstrap(x[:30], "mean", n_resamples=99)
    before = psutil.Process().memory_info().rss
    arrays = [np.ones(2**19) for _ in range(40)]
    del arrays[:-1]  # on the heap, the last would pin the others
    print(psutil.Process().memory_info().rss - before)
    """
    assert int(finish(start(tmp_path, body))) < 8 * 2**22


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="this is about glibc's allocator")
def test_chunks_reuse_their_memory(tmp_path):
    body = """
    import resource
    gap = lambda a, b, axis: a.var(axis) - b.var(axis) + a[..., 0]  # which is not traced
    for call in (
        lambda: qx.permutation_test((x, x), gap, n_resamples=3000),
        lambda: qx.bootstrap((x, x), gap, n_resamples=3000, method="basic"),
        lambda: qx.simulate([qx.Normal(0, 1)] * 2, "t", size=(3000, 3000), n_resamples=3000),
    ):
        call()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        call()
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    """
    pages_built = 3000 * 6000 * 8 / 4096
    assert max(map(int, finish(start(tmp_path, body)).split())) < pages_built / 4


def test_users_compiled_functions(run):
    body = """
    @numba.njit
    def picky(v):
        if v[0] > 3 and v[1] > 1:
            raise KeyError("too large")
        return v.mean()

    @numba.njit
    def risky(rng):
        return 1 // int(rng.random() > 1e-3)

    for call, arguments in ((qx.bootstrap, (x, picky)), (qx.simulate, (risky,))):
        try:
            print(call(*arguments, n_resamples=10**5, rng=1))
        except Exception as error:
            print(type(error).__name__)
    threaded = numba.njit(parallel=True)(lambda v: v[1:].sum())
    print(qx.bootstrap(x, threaded, n_resamples=200, method="basic", rng=1).n_resamples, job(1) > 0)
    """
    assert run(body).split() == ["KeyError", "ZeroDivisionError", "200", "True"]


def test_ctrl_c_is_answered_and_leaves_the_library_usable(run):
    body = """
    import os, signal, threading, time
    expected, big = job(1), np.random.default_rng(0).normal(size=10**5)
    calls = [
        lambda n: qx.bootstrap(big, "mean", n_resamples=n),
        lambda n: qx.permutation_test((big, big), "t", n_resamples=n, keep=False),
        lambda n: qx.gene_flips(np.full(10**5, 0.3), n),
        lambda n: qx.simulate(qx.Normal(0, 1), "mean", size=10**5, n_resamples=n),
        lambda n: qx.power([qx.Normal(0, 1)] * 2, "t", size=100, n_simulations=n),
    ]
    for call in calls:
        call(300)
        threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT)).start()
        began = time.process_time()
        try:
            call(10**7)
        except KeyboardInterrupt:
            # Processor time, which a busy machine does not stretch.
            print(time.process_time() - began < 2 * (0.4 + 0.5))
    print(job(1) == expected)
    """
    assert run(body).split() == ["True"] * 6


def test_set_num_threads_is_respected_and_nothing_global_changes(run):
    body = """
    import multiprocessing, time
    numba.set_num_threads(1)
    job(1)
    wall, used = time.perf_counter(), time.process_time()
    qx.bootstrap(x, "mean", n_resamples=10**6, rng=1)
    print(time.process_time() - used < 1.2 * (time.perf_counter() - wall), numba.get_num_threads())
    """
    assert run(body, OPENBLAS_NUM_THREADS="1") == "True 1"


def test_the_host_can_still_choose_its_start_method(run):
    body = """
    import multiprocessing
    qx.bootstrap(x, "mean", progress=True)
    multiprocessing.set_start_method("spawn")
    print(multiprocessing.get_start_method())
    """
    assert run(body) == "spawn"


def test_memory_under_a_cap(tmp_path):
    body = """
    import psutil, resource
    qx.permutation_test((x[:20], x[20:45]), "mean", n_resamples=10**6, keep=False)
    job(1), qx.Likelihood(qx.Normal, x).grid(mu=[0, 1], sigma=[1, 2])
    cap = psutil.Process().memory_info().vms + 300 * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    axis = np.linspace(1, 2, 10**4)
    for call in (
        lambda: qx.bootstrap(x, "mean", n_resamples=10**8),
        lambda: qx.permutation_test((x, x), "mean", n_resamples=10**8, keep=True),
        lambda: qx.permutation_test(np.split(x[:120].round(5), 2), "mean", n_resamples=np.inf),
        lambda: qx.Likelihood(qx.Normal, x).grid(mu=axis, sigma=axis),
    ):
        try:
            call()
        except ValueError as error:
            print("GiB" in str(error))
    huge = qx.permutation_test((x[:20], x[20:45]), "mean", n_resamples=10**9, keep=False)
    print(huge.n_resamples)
    """
    assert finish(start(tmp_path, body)).split() == ["True"] * 4 + [str(10**9)]


def test_importing_compiles_nothing_and_new_inputs_nothing_more(tmp_path):
    body = """
    import sys
    from numba.core import event
    with event.install_recorder("numba:compile") as importing:
        [getattr(qx, name) for name in qx.__all__]
    print(len(importing.buffer), "pandas" in sys.modules, "scipy.stats" in sys.modules)
    qx.runner.threads._BUSY_SECONDS = 0  # or the first launch of a kernel may come late
    def analyse(data):
        for name in ("mean", "std", "skew", "t"):
            qx.bootstrap(data, name), qx.permutation_test((data, data[:999]), name)
    frozen = x.copy()
    frozen.flags.writeable = False
    inputs = x.astype("f4"), (9 * x).astype("i2"), frozen, x[::2]
    for data in inputs:  # the values, and the statistics, decide which kernels are needed
        analyse(np.array(data, float))
    with event.install_recorder("numba:compiler_lock") as later:
        for data in inputs:
            analyse(data)
    print(len(later.buffer))
    """
    assert finish(start(tmp_path, body)).split() == ["0", "False", "False", "0"]


def test_a_cold_cache_is_filled_by_several_at_once_and_never_goes_stale(tmp_path, installed, layer):
    body = """
    from quincunx.kernels.bootstrap.counts import count_sums
    print(job(1), len(count_sums.stats.cache_hits))
    """

    def launch():
        return start(
            tmp_path, body, root=installed, NUMBA_THREADING_LAYER=layer, NUMBA_CACHE_DIR=""
        )

    (answer,) = {finish(process).split()[0] for process in [launch() for _ in range(3)]}
    assert finish(launch()).split() == [answer, "1"]
    callee = installed / "quincunx/kernels/random/streams.py"
    callee.write_text(callee.read_text().replace("0x9E3779B97F4A7C15", "0x9E3779B97F4A7C17"))
    edited, hits = finish(launch()).split()
    assert (edited != answer, hits) == (True, "0")


def test_no_folder_is_writable(run, installed, tmp_path):
    # Files where the folders should be refuse even root.
    for folder in [path for path in installed.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home/cache")}
    assert float(run("print(job(1))", root=installed, NUMBA_CACHE_DIR="", **home)) == pytest.approx(
        3000**-0.5, rel=0.1
    )
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_plain_twins_give_the_same_answers_without_compilation(tmp_path):
    body = """
    np.seterr(over="ignore")
    v = x[:70]
    print(qx.bootstrap(v, "std", n_resamples=64, rng=1).standard_error)
    print(qx.permutation_test((v[:30], v[30:]), "t", n_resamples=64, rng=1).null_distribution.std())
    print(qx.bootstrap(v, "mean", n_resamples=64, rng=1).standard_error)
    groups = np.split(x[:330], [100, 200])
    print(qx.permutation_test(groups, "f", n_resamples=64, rng=1).null_distribution.std())
    print(qx.gene_flips(abs(v) / 9, 64, effects=v, rng=1).totals.std())
    """
    plain, compiled = (finish(start(tmp_path, body, NUMBA_DISABLE_JIT=off)).split() for off in "10")
    assert list(map(float, plain)) == pytest.approx(list(map(float, compiled)), rel=1e-12)


def test_fits_need_no_compilation(tmp_path):
    body = """
    for rate in (lambda a: np.exp(a), lambda a: np.exp(float(a))):
        fit = qx.fit(qx.Poisson, [3, 5, 4], rate=rate, start={"a": 1})
        print(np.exp(fit.params["a"]), np.exp(fit.interval().low["a"]))
    """
    printed = finish(start(tmp_path, body, NUMBA_DISABLE_JIT="1")).split()
    assert list(map(float, printed)) == pytest.approx([4, 2.14214] * 2, rel=1e-4)


def test_a_processor_without_mask_registers_draws_the_same_resamples(tmp_path):
    body = """
    print(job(1))
    for name, parts in (("mean", 2), ("kurtosis", 2), ("median", 2), ("f", 3)):
        print(qx.permutation_test(np.split(x, parts), name, rng=1).null_distribution.std())
    """
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    plain, native = (finish(start(tmp_path, body, **cpu)).split() for cpu in (generic, {}))
    assert list(map(float, plain)) == pytest.approx(list(map(float, native)), rel=1e-10)
