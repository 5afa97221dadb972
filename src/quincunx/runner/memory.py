"""Refusing, before any work, what could not fit in memory, and allocating what does."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from quincunx.arrays import Array
from quincunx.runner import cgroups

_ALWAYS_FITS = 2**26
_LINE = 8  # floats in a cache line


def _room() -> float:
    """The least that the machine, its control groups and the process's own limit leave."""
    import psutil

    process = psutil.Process()
    rooms = [psutil.virtual_memory().available, cgroups.free_memory()]
    if hasattr(psutil, "RLIMIT_AS"):
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
    return float(min(rooms))


def require_memory(n_bytes: float, what: str | Callable[[], str], way_out: str) -> None:
    """Raise unless ``n_bytes`` more can be allocated. A function puts off wording ``what``."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (room := _room()):
        raise ValueError(
            f"{what() if callable(what) else what} would need {n_bytes / 2**30:,.1f} GiB of "
            f"memory, and {room / 2**30:,.1f} GiB is free; {way_out}"
        )


def empty_together(shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Float arrays that share one allocation, for the samples of a chunk.

    glibc returns freed memory to the system once it passes twice the largest block. A chunk made
    of several like blocks is thus paged in afresh each time, which can triple its time.
    """
    if len(shapes) == 1:
        return [np.empty(shapes[0])]
    sizes = [math.prod(shape) for shape in shapes]
    starts = [0, *itertools.accumulate(size + -size % _LINE for size in sizes)]
    block = np.empty(starts[-1])
    return [block[at : at + size].reshape(shape) for at, size, shape in zip(starts, sizes, shapes)]
