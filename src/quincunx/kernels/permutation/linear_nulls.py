"""A sum of products under rearrangement: its value, its exact mean and variance, and its rounding.

Each unit's feature is multiplied by a fixed partner, which for two groups is 1 in the places of the
first and 0 elsewhere. Within a stratum of n units, the sum's mean is the product of their totals
over n, and its variance is the product of their squared deviations over n - 1.
"""

import math

from quincunx.arrays import EPSILON, Array
from quincunx.jit.compile import inline, kernel, routine

_STILL = 10  # a null whose spread is within this many rounding errors does not move


@inline
def _plus(total: tuple[float, float], value: float) -> tuple[float, float]:
    """A sum, beside what its rounding has lost (Knuth's two-sum)."""
    rounded = total[0] + value
    part = rounded - total[0]
    return rounded, total[1] + ((total[0] - (rounded - part)) + (value - part))


@routine
def _total_and_squares(values: Array) -> tuple[float, float]:
    total, squares = (0.0, 0.0), 0.0
    for value in values:
        total = _plus(total, value)
    mean = (total[0] + total[1]) / values.size
    for value in values:
        squares += (value - mean) * (value - mean)
    return total[0] + total[1], squares


@routine
def _norm(values: Array) -> float:
    squares = 0.0
    for value in values:
        squares += value * value
    return math.sqrt(squares)


@kernel
def linear_nulls(
    start: int,
    stop: int,
    rows: Array,
    features: Array,
    partners: Array,
    origins: tuple[Array, Array],
    layout: tuple[Array, Array, Array, Array],
    is_decimal: Array,
    is_whole: Array,
    needs_spread: tuple[bool, bool],
    found: Array,
) -> None:
    """``found`` gets the observed sum, its mean, 1 / its standard deviation, and its error.

    An item is one outcome of one data set. The ``rows`` and ``partners``, which for two groups are
    empty, are about their ``origins``; ``features`` are each unit's total of its rows. The
    ``layout`` has each set's strata and rows, each stratum's units, and the groups' sizes. The
    observed sum is NaN if a variable that ``needs_spread`` has none.
    """
    strata, row_edges, edges, sizes = layout
    for item in range(start, stop):
        j, own = divmod(item, strata.size - 1)
        observed, centre, variance = (0.0, 0.0), (0.0, 0.0), 0.0
        for stratum in range(strata[own], strata[own + 1]):
            at = edges[stratum]
            if edges[stratum + 1] == at + 2 and sizes[stratum, 0] == 1 and not partners.size:
                first, second = features[j, at], features[j, at + 1]  # a pair needs no division
                observed, centre = _plus(observed, first), _plus(centre, (first + second) / 2)
                variance += (first - second) * (first - second) / 4
                continue
            units, chosen = features[j, edges[stratum] : edges[stratum + 1]], sizes[stratum, 0]
            total, squares = _total_and_squares(units)
            weight, spread = float(chosen), chosen * (1 - chosen / units.size)
            if partners.size:
                paired = partners[j, edges[stratum] : edges[stratum + 1]]
                weight, spread = _total_and_squares(paired)
                for i in range(units.size):
                    observed = _plus(observed, units[i] * paired[i])
            else:
                for i in range(chosen):
                    observed = _plus(observed, units[i])
            centre = _plus(centre, total * weight / units.size)
            variance += squares * spread / (units.size - 1) if units.size > 1 else 0.0
        low, high = row_edges[own], row_edges[own + 1]
        norm, root = _norm(rows[j, low:high]), math.sqrt(high - low)
        other = _norm(partners[j, low:high]) if partners.size else root
        largest, of_data = norm * other, norm + abs(origins[0][j, own]) * other
        if partners.size:
            of_data += largest - norm + abs(origins[1][j, own]) * norm
        # Sums of small whole numbers are exact; other errors grow as a random walk.
        is_exact = is_whole[item] and largest < 2.0**53
        additions = 2.0 if is_exact or not is_decimal[item] else 4 * root
        error = EPSILON * ((0.0 if is_whole[item] else 2 * of_data) + additions * largest)
        is_undefined = (needs_spread[0] and norm == 0) or (needs_spread[1] and other == 0)
        width = math.sqrt(variance)
        found[0, item] = math.nan if is_undefined else observed[0] + observed[1]
        found[1, item] = centre[0] + centre[1]
        found[2, item], found[3, item] = 1 / width if width > _STILL * error else 0.0, error
