"""Running chunks on a Dask cluster or any ``concurrent.futures.Executor``."""

import collections
import concurrent.futures
import functools
import itertools
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterator
from typing import Any

import cloudpickle

_CHUNKS_PER_WORKER = 4
_ASSUMED_WORKERS = 16


def _is_dask(executor: Any) -> bool:
    return "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client)


def check_executor(executor: Any) -> None:
    if not (isinstance(executor, concurrent.futures.Executor) or _is_dask(executor)):
        raise TypeError(
            f"executor is {executor!r} but must be a dask.distributed.Client or a "
            "concurrent.futures.Executor; leave it out to use this machine's cores"
        )


@functools.lru_cache(maxsize=1)
def _unpack(parcel: bytes) -> Any:
    return cloudpickle.loads(parcel)


def _timed(compute: Any, start: int, stop: int) -> tuple[Any, float]:
    if isinstance(compute, bytes):
        compute = _unpack(compute)
    began = time.perf_counter()
    return compute(start, stop), time.perf_counter() - began


def _connect(executor: Any, compute: Any) -> tuple[Callable[[int, int], Any], Callable[[], int]]:
    """How to submit a range, and how to count the workers."""
    if _is_dask(executor):
        # As a task's result the data go to each worker once, and unlike scattered data they
        # are rebuilt if every worker that held them dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            parcel = cloudpickle.dumps(compute)
            shared = executor.submit(bytes, parcel, key=f"quincunx-data-{uuid.uuid4().hex}")
        return (
            functools.partial(executor.submit, _timed, shared, pure=False),
            lambda: max(1, sum(executor.nthreads().values())),
        )
    if not isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        compute = cloudpickle.dumps(compute)
    return (
        functools.partial(executor.submit, _timed, compute),
        lambda: getattr(executor, "_max_workers", _ASSUMED_WORKERS),
    )


def run_remotely(
    executor: Any, compute: Callable[[int, int], Any], ranges: Iterator[tuple[int, int]]
) -> Generator[tuple[int, int, Any, float]]:
    """Yield ``(start, stop, answer, seconds)`` in order, keeping every worker supplied."""
    submit, count_workers = _connect(executor, compute)
    pending: collections.deque[tuple[int, int, Any]] = collections.deque()
    window = 0
    try:
        for done in itertools.count():
            if done % max(window, 1) == 0:  # a cluster may grow as it runs
                window = _CHUNKS_PER_WORKER * count_workers()
            for start, stop in itertools.islice(ranges, max(0, window - len(pending))):
                pending.append((start, stop, submit(start, stop)))
            if not pending:
                return
            start, stop, future = pending[0]
            answer, seconds = future.result()
            pending.popleft()
            yield start, stop, answer, seconds
    finally:
        for _, _, future in pending:
            future.cancel()
