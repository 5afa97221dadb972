"""What the numbers of units alone say of a design's variance."""

import math

from quincunx.arrays import Array
from quincunx.jit.pointers import keep_small, pointer, pointer_kernel
from quincunx.jit.simd import select, sqrt

# The rows of a table of strata. `jackknife_summaries` reads the first four.
FIRST, END, FACTOR, SHOWN, SIZE, TOTAL = range(6)


@pointer_kernel
def describe_strata(
    spans: Array,
    groups: Array,
    copies: Array,
    worth: Array,
    weighted: float,
    strata: Array,
    counts: Array,
) -> int:
    """Fill the table of strata, and ``counts`` with each group's degrees of freedom and inflation.

    Those are right for a mean of units that vary alike. A stratum of one unit cannot show its
    variance, and is taken to vary as its sample's others do. If a sample has no others, its group's
    degrees of freedom are NaN; the number of such samples is returned.

    ``spans`` has each stratum's first unit, end and sample, and ``groups`` where each group's
    strata start. Unless empty, ``copies`` counts each unit's rows, and ``worth`` each stratum's
    independent units. ``weighted`` is 1 for Dirichlet's weights, and otherwise 0.
    """
    keep_small()
    width, n_groups = strata.shape[1], counts.shape[1]
    span, out, n_alone = pointer(spans, 0), pointer(strata, 0), 0
    group, first = 0, 0
    while group < n_groups:
        end, variance, noise, seen = pointer(groups, 1)[group], 0.0, 0.0, 0.0
        while first < end:
            last, total, informative = first, 0.0, 0.0
            while last < end and span[3 * last + 2] == span[3 * first + 2]:
                unit, limit = span[3 * last], span[3 * last + 1]
                out[FIRST * width + last], out[END * width + last] = unit, limit
                size = 1.0 * (limit - unit)
                while (unit < limit) & (copies.size > 0):
                    size += pointer(copies, 0)[unit] - 1.0
                    unit += 1
                out[SIZE * width + last] = size
                total, informative = total + size, informative + size * (size > 1.0)
                last += 1
            n_alone += informative == 0.0
            variance += select(informative == 0.0, math.nan, 0.0)
            filled = total / select(informative > 1.0, informative, 1.0)
            # Leaving a unit out moves a mean by its deviation over (total - 1), in any stratum.
            shrink = 1.0 - 1.0 / total
            while first < last:
                size = out[SIZE * width + first]
                factor = size / select(size > 2.0, size - 1.0, 1.0) * (shrink * shrink)
                units = pointer(worth, 0)[first] if worth.size else size
                shown = (units - 1.0) / (units + weighted)
                out[FACTOR * width + first] = factor * filled
                out[SHOWN * width + first], out[TOTAL * width + first] = shown / filled, total
                part = (units > 1.0) * size / (total * total)
                whole = part * filled
                variance, seen = variance + whole, seen + part * shown
                noise += whole * whole / select(units > 2.0, units - 1.0, 1.0)
                first += 1
        own = pointer(counts, group)
        own[0] = variance * variance / noise
        own[n_groups] = select(variance == variance, sqrt(variance / seen), 1.0)
        group += 1
    return n_alone
