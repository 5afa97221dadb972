"""How far rounding can move a score, and which scores are that near the observed one.

A column is one outcome of one data set, and they are numbered outcome after outcome.
"""

import math

from quincunx.arrays import EPSILON, Array
from quincunx.jit.pointers import pointer_kernel

_BAND = 1e-8  # sums that `Moments.cancelled` lets pass keep more digits than this


@pointer_kernel
def take_in_spreads(
    variable: Array, edges: Array, power: float, is_first: bool, scales: Array
) -> None:
    """Bring one more variable's spread into each column's scales.

    Those are the size that its dimension gives the statistic, and the data's offset in spreads.
    """
    sets = edges.size - 1
    for column in range(scales.shape[1]):
        x = variable[column // sets, edges[column % sets] : edges[column % sets + 1]]
        # About the first row, the sum of squares is at most n times that about the mean.
        first, total, squares = x[0], 0.0, 0.0
        for i in range(x.size):
            total, squares = total + (x[i] - first), squares + (x[i] - first) ** 2
        squares = abs(squares - total * (total / x.size)) if squares < math.inf else squares
        spread = math.sqrt(squares / x.size) if squares != 0 else 1.0
        offset = abs(first) / spread
        unit, worst = (1.0, 1.0) if is_first else (scales[0, column], scales[1, column])
        scales[0, column] = unit * spread**power
        scales[1, column] = offset if offset > worst else worst


@pointer_kernel
def bound_errors(
    observed: Array, scales: Array, rows: Array, is_decimal: Array, null: float, found: Array
) -> None:
    """``found`` gets each score's rounding error, the band that holds any tie, ``null`` and 0.

    The error of decimal data has to be a sure bound, since scores beyond it are not decided again.
    """
    for j in range(observed.size):
        size = abs(observed[j]) if math.isfinite(observed[j]) else 0.0
        column, root = j % scales.shape[1], math.sqrt(rows[j % rows.size])
        unit, offset = scales[0, column], scales[1, column]
        error = 4 * EPSILON * (size + unit * (offset + root))
        error *= 4 * root if is_decimal[j % is_decimal.size] else 1.0
        found[0, j], found[1, j] = error, error + _BAND * (size + unit)
        found[2, j], found[3, j] = null, 0.0


@pointer_kernel
def tolerate(
    error: Array,
    resolution: Array,
    is_decimal: Array,
    is_whole: Array,
    tolerance: Array,
    band: Array,
) -> bool:
    """Make each error a ``tolerance`` if that decides ties exactly, and otherwise a ``band``.

    It says whether there is any band. The others are negative.
    """
    has_band = False
    for j in range(error.size):
        is_safe = not is_decimal[j] or (
            is_whole[j] and 4 * error[j] < resolution[j % resolution.size]
        )
        tolerance[j], band[j] = (error[j], -1.0) if is_safe else (0.0, error[j])
        has_band |= not is_safe
    return has_band


@pointer_kernel
def find_near(
    start: int,
    stop: int,
    scores: Array,
    targets: Array,
    others: Array,
    band: Array,
    counts: Array,
    places: Array,
) -> None:
    """Count, in each row of ``scores``, those within the band of either of its two targets.

    If there is room for their ``places``, list them instead; ``counts`` then has the rows' edges.
    """
    for j in range(start, stop):
        low, high, row = targets[j] - band[j], targets[j] + band[j], scores[j]
        least, most, near = others[j] - band[j], others[j] + band[j], 0
        if places.size == 0:
            for r in range(row.size):
                near += (row[r] >= low) & (row[r] <= high) | (row[r] >= least) & (row[r] <= most)
            counts[j] = near
            continue
        near, r = counts[j], 0
        while near < counts[j + 1]:
            places[near], score, r = r, row[r], r + 1
            near += (score >= low) & (score <= high) | (score >= least) & (score <= most)
