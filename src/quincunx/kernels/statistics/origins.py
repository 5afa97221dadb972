"""Values to take sums about."""

import math

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel

_SAMPLED = 31
_FAR = 16.0  # times their range


@pointer_kernel
def find_origins(
    start: int,
    stop: int,
    values: Array,
    edges: Array,
    only_if_far: bool,
    origins: Array,
    deviations: Array,
) -> None:
    """The median of a few rows of each outcome and data set, with NaN sorted last.

    If ``only_if_far`` it is zero, unless those rows lie far from zero and no row is zero.
    ``deviations``, unless it is empty, gets the values less their origins.
    """
    sets = edges.size - 1
    for item in range(start, stop):
        edge = pointer(edges, item % sets)
        size, first = edge[1] - edge[0], item // sets * edges[sets] + edge[0]
        row = pointer(values, first)
        step = (size + _SAMPLED - 1) // _SAMPLED
        count, low, high, i = (size + step - 1) // step, row[0], row[0], 0
        while i < count:
            value = row[i * step]
            low = value if value < low else low
            high = value if (value > high) | (value != value) else high
            i += 1
        least = _FAR * (high - low) if only_if_far else -1.0
        middle, i = math.nan, 0 if (least < high) | (least < -low) | (not only_if_far) else count
        while i < count:
            value, below, through, j = row[i * step], 0, 0, 0
            while j < count:
                below += row[j * step] < value
                through += row[j * step] <= value
                j += 1
            i += 1
            if below <= count // 2 < through:
                middle, i = value, count
        if only_if_far:
            i = 0
            while (i < size) & (least < abs(middle)):
                middle = middle if row[i] != 0.0 else math.nan
                i += 1
            middle = middle if least < abs(middle) else 0.0
        pointer(origins, item)[0], i = middle, 0 if deviations.size else size
        while i < size:
            pointer(deviations, first)[i] = row[i] - middle
            i += 1
