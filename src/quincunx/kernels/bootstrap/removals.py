"""The jackknife of sums, and of quantiles and trimmed means."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel
from quincunx.jit.prefetch import AHEAD, prefetch

_SEEN, _LOWER, _UPPER, _REMOVED = range(4)


@pointer_kernel
def sums_without_each(
    features: Array,
    totals: Array,
    origins: Array,
    sizes: Array,
    first_unit: int,
    owners: Array,
    low: int,
    high: int,
    table: Array,
) -> None:
    """Fill (rows, outcomes, places) with one group's origins, size, sums and any whole sums.

    Places from ``low`` to ``high`` are counted through the data sets, each whole, and then through
    the units, each left out of its set in ``owners``. The last is repeated to fill the table. The
    group's own units start at ``first_unit``. With no ``sizes``, its last sum counts its rows.
    """
    rows, outcomes, width = table.shape
    sets = owners[-1] + 1 if owners.size else 1
    variables, terms = origins.size // (outcomes * sets), totals.size // (outcomes * sets)
    count = features.size // (outcomes * terms)
    for row in range(rows):
        term = (row - variables - 1) % terms  # which for the size is the last
        is_size, is_sum = (
            (row == variables) & (sizes.size > 0),
            variables <= row <= variables + terms,
        )
        for j in range(outcomes):
            whole = pointer(totals, (term * outcomes + j) * sets)
            whole = pointer(origins, (row * outcomes + j) * sets) if row < variables else whole
            own = pointer(features, (term * outcomes + j) * count)
            out = pointer(table, (row * outcomes + j) * width)
            for i in range(width):
                place = low + i if low + i < high else high - 1
                unit = place - sets - first_unit
                at = place if place < sets else pointer(owners, place - sets)[0] if sets > 1 else 0
                value = np.float64(pointer(sizes, at)[0]) if is_size else whole[at]
                if is_sum and 0 <= unit < count:
                    value -= 1.0 if is_size else own[unit]
                out[i] = value


@pointer_kernel
def windows_without_each(
    start: int,
    stop: int,
    ordered: Array,
    units: Array,
    edges: Array,
    first_unit: int,
    unit_edges: Array,
    left: Array,
    ends: Array,
    means: Array,
) -> None:
    """Window means of sorted values without each unit in turn, in O(n) for all of them.

    An item is an outcome of a data set. ``left`` counts the rows that each unit leaves, and
    ``ends`` is (windows, 2, units); both may have one value for all the units. A window is a
    quantile's, of width 1, or has whole ends. Without a unit, the row of rank r lies further on by
    as many of the unit's rows as have at most r rows of other units below them.
    """
    sets, count = edges.size - 1, means.shape[2]
    step = 1 if left.size > 1 else 0
    for item in range(start, stop):
        outcome, own = item // sets, item % sets
        n, base = edges[own + 1] - edges[own], unit_edges[own]
        m, at = unit_edges[own + 1] - base, outcome * ordered.shape[1] + edges[own]
        x, unit, rest = pointer(ordered, at), pointer(units, at), pointer(left, base * step)
        work = np.empty(4 * m + n + 1)
        running = pointer(work, 4 * m)  # after four numbers for each unit, in one cache line
        for w in range(ends.shape[0]):
            low = pointer(ends, 2 * w * left.size + base * step)
            high = pointer(ends, (2 * w + 1) * left.size + base * step)
            # Values that no window reaches are pulled in, so that outliers cannot swamp the sums.
            lowest, highest = n - 1.0, 0.0
            for u in range(m):
                tally = pointer(work, 4 * u)
                tally[_SEEN] = tally[_LOWER] = tally[_UPPER] = tally[_REMOVED] = 0.0
                reach = high[u * step] + (n - 1 - rest[u * step])
                lowest = low[u * step] if low[u * step] < lowest else lowest
                highest = reach if reach > highest else highest
            least = x[np.int64(lowest) if lowest > 0.0 else 0]
            most, origin = x[np.int64(highest) if highest < n else n - 1], x[n // 2]
            running[0] = 0.0
            for i in range(n):
                u = unit[i] - first_unit - base
                tally = pointer(work, 4 * u)
                if i + AHEAD < n:
                    prefetch(work, 4 * (unit[i + AHEAD] - first_unit - base))
                value = (least if x[i] < least else most if x[i] > most else x[i]) - origin
                running[i + 1], others = running[i] + value, i - tally[_SEEN]
                a, b = low[u * step], high[u * step]
                in_lower, in_upper = others <= a, others <= (math.ceil(a) if b - a < 1.5 else b)
                tally[_SEEN] += 1.0
                tally[_LOWER] += in_lower
                tally[_UPPER] += in_upper
                tally[_REMOVED] += value if in_upper and not in_lower else 0.0
            out = pointer(means, (w * means.shape[1] + outcome) * count + base)
            for u in range(m):
                a, b, tally = low[u * step], high[u * step], pointer(work, 4 * u)
                first = np.int64(a + tally[_LOWER])
                if rest[u * step] <= 0:
                    out[u] = math.nan
                elif b - a < 1.5:
                    below, last = (
                        x[math.floor(a) + np.int64(tally[_LOWER])],
                        math.ceil(a) + np.int64(tally[_UPPER]),
                    )
                    out[u] = below + (a - math.floor(a)) * (x[last] - below)
                else:
                    total = running[np.int64(b + tally[_UPPER])] - running[first] - tally[_REMOVED]
                    out[u] = origin + total / (b - a)
        work[0] = 0.0  # keeps it alive for its pointers
