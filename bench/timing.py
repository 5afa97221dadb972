"""Timing rivals."""

import timeit
from dataclasses import dataclass

_SECONDS_PER_RIVAL = 0.15


def best_time(call):
    """The fastest of several calls, after the warming one; at least two are timed."""
    first = timeit.timeit(call, number=1)
    repeats = max(1, min(200, int(_SECONDS_PER_RIVAL / first)))
    return min(first, *timeit.repeat(call, number=1, repeat=repeats))


@dataclass
class Share:
    """A slow rival that does only this fraction of the job; its time is scaled up to the whole."""

    fraction: float
    call: object

    def __call__(self):
        return self.call()


def shortened(call, count, seconds_each):
    """``call(replicates)``, cut to about 0.15 s if the whole would take longer."""
    part = min(count, max(8, int(0.15 / seconds_each)))
    return Share(part / count, lambda: call(part))
