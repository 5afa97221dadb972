"""``python -m quincunx --compile``. That the manual then compiles nothing is a step of .ci/run."""

import functools
import subprocess
import sys

import numba
import pytest

import quincunx as qx
from quincunx.__main__ import main
from quincunx.compiling import filling
from quincunx.jit import cache
from quincunx.jit.compile import kernel

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="this is about compiled code")


def printed_by(program):
    """In a new process, where no other test has loaded a kernel."""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def cache_in(monkeypatch):
    def move(folder):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(folder))

    return move


def test_the_jobs_reach_every_kernel():
    unreached = printed_by("""
import importlib, pkgutil, quincunx
from quincunx.compiling.jobs import JOBS
from quincunx.jit.inventory import cached_kernels, name_of
for job in JOBS:
    job()
for module in pkgutil.walk_packages(quincunx.__path__, "quincunx."):
    importlib.import_module(module.name)
print(*(name_of(kernel) for kernel in cached_kernels() if not kernel.signatures))
""")
    assert not unreached, "add calls to compiling/jobs.py, or delete kernels that nothing calls"


def test_a_small_job_leaves_nothing_to_compile_on_threads(tmp_path, cache_in, monkeypatch, capsys):
    cache_in(tmp_path)
    monkeypatch.setattr(filling, "JOBS", [functools.partial(qx.gene_flips, [0.5], 9)])
    main(["--compile"])
    assert str(tmp_path) in capsys.readouterr().out
    assert printed_by("""
import quincunx as qx
from numba.core import event
with event.install_recorder("numba:compile") as compilations:
    qx.gene_flips([0.3] * 5000, 10**5)
print(len(compilations.buffer))
""") == ["0"]


def test_a_folder_that_cannot_be_written_is_refused_at_once(tmp_path, cache_in):
    (tmp_path / "file").touch()  # which stops even root
    cache_in(tmp_path / "file")
    with pytest.raises(SystemExit, match=r"cannot be written.*file.*NUMBA_CACHE_DIR"):
        main(["--compile"])


def test_kernels_that_did_not_reach_the_disk_are_named(tmp_path, cache_in, monkeypatch):
    def twice(x):
        return 2 * x

    twice.__module__ = "quincunx.arrays"
    cache_in(tmp_path)
    compiled = kernel(twice)
    monkeypatch.setattr(filling.inventory, "cached_kernels", lambda: [compiled])
    assert filling.run(lambda: compiled(1)) == []
    monkeypatch.setattr(cache._Files, "save", lambda *arguments: None)
    assert filling.run(lambda: compiled(0.5))[0].endswith("twice")
