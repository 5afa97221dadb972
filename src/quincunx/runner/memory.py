"""Memory: refusing, before any work, what could not fit, and reusing what is freed."""

import contextlib
import functools
from pathlib import Path

import numpy as np

_ALWAYS_FITS = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def _room() -> float:
    """The least that the machine, the container and the process's own limit leave."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            rooms.append(limit - used.vms)
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            rooms.append(int(Path(path).read_text()) - used.rss)
    return float(min(rooms))


def require_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Raise unless ``n_bytes`` more can be allocated."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (room := _room()):
        raise ValueError(
            f"{what} would need {n_bytes / 2**30:,.1f} GiB of memory, and "
            f"{room / 2**30:,.1f} GiB is free; {way_out}"
        )


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each chunk's arrays back to the system, which can double the time.

    It keeps up to twice the largest block that was ever freed. This one is never touched.
    """
    np.empty(2**24, np.uint8)
