"""Short runs of one kernel."""

from collections.abc import Iterable

from quincunx.runner.threads import thread_count

_STEP = 5e7  # nanoseconds of work for each thread


def steps(count: int, cost: float, *, shared: bool = True) -> Iterable[slice]:
    """Cut ``range(count)`` into short runs, since Ctrl-C is heard only between kernels.

    ``cost`` is one item's time in nanoseconds. Threads share a run's items, or else each does all.
    """
    size = max(1, int(_STEP / cost))
    if 0 < count <= size:
        return [slice(0, count)]
    size *= thread_count() if shared else 1
    return (slice(low, min(count, low + size)) for low in range(0, count, size))
