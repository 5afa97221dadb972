"""Running a compiled worker on Numba's threads, when that is safe and worth it."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np

from quincunx.jit import driver
from quincunx.jit.calls import address_of
from quincunx.jit.compile import JIT_ENABLED, Compiled, is_jitted
from quincunx.jit.user_functions import calls_python, compile_ahead, has_own_threads
from quincunx.runner import host

# In nanoseconds of work on one thread.
_WORTH_A_LAUNCH = 80e3
_WORTH_THE_FIRST_LAUNCH = 10e6  # of all jobs so far, since it loads or compiles the driver
_WORTH_A_LAUNCH_WHEN_BUSY = 20e6
_SHORTEST_PIECE = 15e3
_PIECES_PER_THREAD = 32
_SHORTEST_REST, _LONGEST_REST = 0.008, 0.5  # seconds without launches on a busy machine
_RECOUNT_SECONDS = 5.0  # affinity and quotas can change while a program runs


def _layer() -> str | None:
    try:
        return str(numba.threading_layer())
    except ValueError:  # no threads have been started
        return None


class _Pool:
    """What this process knows of Numba's thread pool."""

    def __init__(self) -> None:
        self.addresses: dict[tuple[Compiled, int], int] = {}
        self.work_in_all = 0.0
        self.reset(forked=host.is_forked())

    def reset(self, forked: bool = True) -> None:
        self.inherited_openmp = forked and host.has_gnu_openmp()
        # Numba then kills the child at any launch. Another library may never have used OpenMP.
        self.launch_is_fatal = self.inherited_openmp and _layer() == "omp"
        self.launching = threading.RLock()
        self.busy_until, self.rest, self.helped_last = -math.inf, _SHORTEST_REST, True
        self.cpus, self.recount_at = 1, 0.0

    def allowed(self, threads: int) -> int:
        """How many of the threads that Numba offers can be used."""
        # The workqueue layer aborts if two Python threads launch at once, ours or the user's.
        if threading.current_thread() is not threading.main_thread() and _layer() == "workqueue":
            return 1
        # GNU OpenMP waits for ever on threads that a fork left behind.
        if (self.inherited_openmp and _layer() == "omp") or not JIT_ENABLED:
            return 1
        if time.monotonic() >= self.recount_at:
            self.cpus, self.recount_at = host.usable_cpus(), time.monotonic() + _RECOUNT_SECONDS
        return min(threads, self.cpus)

    def record(self, helped: bool) -> None:
        """Threads that twice get no work are not merely waking up: they are waiting for a core.

        That is often brief, as when they have just started, so they rest long only if it recurs.
        """
        if not (helped or self.helped_last):
            now = time.monotonic()
            recurs = now < self.busy_until + _LONGEST_REST
            self.rest = min(4 * self.rest, _LONGEST_REST) if recurs else _SHORTEST_REST
            self.busy_until = now + self.rest
        self.helped_last = helped or not self.helped_last

    def is_worth_a_launch(self, work: float) -> bool:
        self.work_in_all += work
        if self.work_in_all < _WORTH_THE_FIRST_LAUNCH:
            return False
        is_idle = time.monotonic() >= self.busy_until
        return JIT_ENABLED and (is_idle or work >= _WORTH_A_LAUNCH_WHEN_BUSY)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def thread_count() -> int:
    """The most threads that a launch from this thread would use. Asking starts none."""
    # Nothing has been set if there is no pool, since `numba.set_num_threads` starts it.
    return _pool.allowed(numba.get_num_threads() if _layer() else numba.config.NUMBA_NUM_THREADS)


def _offered_threads() -> int:
    if _layer() is None:
        with host.start_method_left_open():
            numba.get_num_threads()  # starts the pool
    return int(numba.get_num_threads())


def spread(worker: Compiled, count: int, *arguments: Any, cost: float) -> None:
    """Run ``worker(start, stop, *arguments)`` over ``range(count)``.

    The worker is a `kernel` that returns nothing and writes only the slots of its own items.
    ``cost`` is a rough time for one item in nanoseconds; it decides only whether to use threads.
    """
    if count * cost >= _WORTH_A_LAUNCH and _pool.is_worth_a_launch(count * cost):
        _launch(worker, count, arguments, cost)
    else:
        worker(0, count, *arguments)


def _launch(worker: Compiled, count: int, arguments: tuple[Any, ...], cost: float) -> None:
    offered = _offered_threads()
    threads = min(count, _pool.allowed(offered))
    if threads < 2 or not _pool.launching.acquire(blocking=False):
        worker(0, count, *arguments)
        return
    # Numba wakes every thread that is set, and idle ones would spin the CPU quota away.
    too_many = offered > _pool.cpus
    try:
        if too_many:
            numba.set_num_threads(threads)  # holds for this Python thread alone
        frame = np.empty(driver.FRAME_WORDS, np.int64)
        entry = driver.pack(frame, arguments)
        if (address := _pool.addresses.get((worker, entry))) is None:
            kinds = [numba.typeof(argument) for argument in (0, 0, *arguments)]
            address = _pool.addresses[worker, entry] = address_of(worker, *kinds)
        step = max(1, count // (threads * _PIECES_PER_THREAD), int(_SHORTEST_PIECE / cost))
        ledger = np.zeros((threads, driver.LEDGER_WORDS), np.int64)
        driver.drive(entry, address, frame, count, step, ledger)
    finally:
        _pool.launching.release()
        if too_many:
            numba.set_num_threads(offered)
    rows = ledger.tolist()
    for row in rows:
        if row[driver.FAILED_TO]:
            # Threads cannot carry an exception out, so meet it again on this one.
            worker(row[driver.FAILED_FROM], row[driver.FAILED_TO], *arguments)
            raise RuntimeError("a compiled function raised an exception, and not when run again")
    if count >= 4 * step:
        _pool.record(helped=max(row[driver.DONE] for row in rows) < count)


@contextlib.contextmanager
def pool_lent_to(function: Any) -> Iterator[None]:
    """Make it safe to call a user's function, once compiled, that may launch Numba's threads."""
    launches = has_own_threads(function)
    if launches and _pool.launch_is_fatal:
        raise RuntimeError(
            "your function runs parallel=True code, which OpenMP cannot do in a process forked "
            'from one that had started it; remove parallel=True, or start processes with "spawn"'
        )
    with _pool.launching if launches and _layer() == "workqueue" else contextlib.nullcontext():
        yield


def call_users(function: Any, /, **keywords: Any) -> Any:
    """Call a user's function from Python, under `pool_lent_to` if it is compiled."""
    if not is_jitted(function):
        return function(**keywords)
    if not function.overloads:
        compile_ahead(function, keywords)
    with pool_lent_to(function):
        return function(**keywords)


def spread_users(worker: Compiled, count: int, *arguments: Any, cost: float) -> None:
    """`spread` for a worker that calls a user's function.

    A launch from inside a launch aborts the workqueue layer, and floods the others with threads.
    """
    if JIT_ENABLED and not worker.overloads:
        worker(0, 0, *arguments)  # compiles it
    if has_own_threads(worker) or calls_python(worker):
        with pool_lent_to(worker):
            worker(0, count, *arguments)
    else:
        spread(worker, count, *arguments, cost=cost)
