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
    """A slow rival that does only this fraction of the job; its time is scaled up to the whole.

    ``least`` does almost none of the job. Its time is that of setting up, which is not scaled.
    """

    fraction: float
    call: object
    least: object = None

    def __call__(self):
        return self.call()


def whole_time(rival):
    seconds = best_time(rival)
    if not isinstance(rival, Share) or rival.fraction == 1:
        return seconds
    setup = min(best_time(rival.least), seconds / 2) if rival.least else 0
    return setup + (seconds - setup) / rival.fraction


def shortened(call, count, seconds_each):
    """``call(replicates)``, cut to about 0.15 s if the whole would take longer."""
    part = min(count, max(10, int(0.15 / seconds_each)))
    return Share(
        1 if part == count else (part - 2) / (count - 2), lambda: call(part), lambda: call(2)
    )
