"""Running the jobs in a process for each core, and making sure that their kernels were kept."""

import concurrent.futures
import contextlib
import io
import multiprocessing
from collections.abc import Callable
from pathlib import Path

import numba
from tqdm import tqdm

from quincunx.compiling.jobs import JOBS
from quincunx.jit import cache, inventory
from quincunx.runner import host

_MOST_PROCESSES = 8  # each takes half a gigabyte, and the longest job sets the time anyway


def run(job: Callable[[], None]) -> list[str]:
    """Run a job, and name the kernels of this process that did not reach the disk."""
    with contextlib.redirect_stderr(io.StringIO()):  # the data are made to draw warnings too
        job()
    inventory.compile_launches()
    return [inventory.name_of(k) for k in inventory.cached_kernels() if not inventory.is_on_disk(k)]


def destination() -> Path:
    """A folder that was asked for by name must be the one: an image would not hold another."""
    folder = cache.first_folder()
    return folder if numba.config.CACHE_DIR or cache.is_writable(folder) else cache.users_folder()


def fill(folder: Path) -> None:
    if not cache.is_writable(folder):
        raise OSError(f"no file can be made in {folder}")
    pool = concurrent.futures.ProcessPoolExecutor(
        min(host.usable_cpus(), _MOST_PROCESSES), multiprocessing.get_context("spawn")
    )
    try:
        running = concurrent.futures.as_completed([pool.submit(run, job) for job in JOBS])
        for finished in tqdm(running, "compiling", len(JOBS), unit="job", smoothing=0):
            if lost := finished.result():
                raise OSError(f"{lost[0]} was not saved, so the disk may be full")
    finally:
        pool.shutdown(cancel_futures=True)
