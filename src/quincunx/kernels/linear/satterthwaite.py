"""CR2 variances and their Satterthwaite degrees of freedom, from clusters with orthogonal rows.

Under independent errors of one variance, a contrast's CR2 variance is a quadratic form whose
matrix B has a row and a column for each cluster, and the degrees of freedom are tr(B)² / tr(B²).
With w the contrast's weights on the responses, B[g, g] is the sum of w² over cluster g. Elsewhere
B[g, h] is -u[g] · u[h], where u[g] adds up the cluster's rows of Q times w / sqrt(1 - leverage).
A cluster stands for ``copies`` equal ones.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.linear.refits import dot

# Summing over pairs by U'U and then removing the diagonal magnifies rounding by the square of this.
MOST_COUPLING = 1e3


@routine
def _add_up(weights: Array, basis: Array, inflation: Array, bounds: Array, sums: Array) -> None:
    """Each cluster's u, as a column of ``sums``."""
    for k in range(basis.shape[0]):
        for g in range(bounds.size - 1):
            total = 0.0
            for row in range(bounds[g], bounds[g + 1]):
                i = np.uint64(row)
                total += weights[i] * inflation[i] * basis[k, i]
            sums[k, g] = total


@routine
def _pairs_with_chosen(sums: Array, copies: Array, chosen: Array, entries: Array) -> float:
    """The sum of B[g, h]² over the pairs of clusters of which at least one is chosen."""
    count, total = chosen.size, 0.0
    for g in range(count):
        if chosen[g]:
            for h in range(count):
                entries[h] = 0.0
            for k in range(sums.shape[0]):
                row, own = sums[k], sums[k, g]
                for h in range(count):
                    entries[h] += own * row[h]
            part, entries[g] = entries[g] ** 2 * (copies[g] - 1), 0.0
            for h in range(count):
                part += entries[h] ** 2 * (2 - chosen[h]) * copies[h]
            total += part * copies[g]
    return total


@routine
def _other_pairs(sums: Array, copies: Array, chosen: Array, others: Array) -> float:
    """The same sum over the remaining pairs: the squares of UU' add up as do those of U'U."""
    total = 0.0
    for g in range(chosen.size):
        others[g], square = 0.0 if chosen[g] else copies[g], 0.0
        for k in range(sums.shape[0]):
            square += sums[k, g] ** 2
        total -= others[g] * square**2
    for j in range(sums.shape[0]):
        for k in range(j + 1):
            total += (1 + (k < j)) * dot(others, sums[j], sums[k]) ** 2
    return total


@kernel
def variances_and_df(
    start: int,
    stop: int,
    weights: Array,
    basis: Array,
    residuals: Array,
    inflation: Array,
    bounds: Array,
    coupling: Array,
    copies: Array,
    tolerance: float,
    answers: Array,
) -> None:
    """For each row of ``weights``: the variance, the degrees of freedom and tr(B).

    ``inflation`` is 1 / sqrt(1 - leverage), or 0 where the leverage is 1. Among any set of
    clusters, the squares off the diagonal add up to at most the sum of ``coupling`` times B[g, g]².
    That bound stands in for the clusters where it adds under ``tolerance`` to 1 / df in all.
    """
    count = coupling.size
    diagonal, chosen, spare = np.empty(count), np.empty(count, np.uint8), np.empty(count)
    sums = np.empty((basis.shape[0], count))
    for j in range(start, stop):
        weight = weights[j]
        if count == weight.size:  # single rows, in a loop that the compiler vectorises
            for g in range(count):
                spare[g] = weight[g] * inflation[g] * residuals[g]
                diagonal[g] = weight[g] * weight[g] * (inflation[g] > 0)
        else:
            for g in range(count):
                spare[g] = diagonal[g] = 0.0
                for row in range(bounds[g], bounds[g + 1]):
                    i = np.uint64(row)
                    spare[g] += weight[i] * inflation[i] * residuals[i]
                    diagonal[g] += weight[i] * weight[i] * (inflation[i] > 0)
        variance, squares = dot(copies, spare, spare), dot(copies, diagonal, diagonal)
        for g in range(count):
            spare[g] = 1.0
        trace = dot(copies, spare, diagonal)
        for g in range(count):
            spare[g] = coupling[g] * diagonal[g]
        bound = dot(copies, spare, diagonal)
        if bound > tolerance * trace**2:
            _add_up(weight, basis, inflation, bounds, sums)
            bound = 0.0
            if tolerance > 0:
                for g in range(count):
                    chosen[g] = diagonal[g] * coupling[g] > tolerance * trace
                    bound += 0.0 if chosen[g] else diagonal[g] ** 2 * copies[g] * coupling[g]
            else:
                for g in range(count):
                    chosen[g] = coupling[g] > MOST_COUPLING
                bound = _other_pairs(sums, copies, chosen, spare)
            bound += _pairs_with_chosen(sums, copies, chosen, spare)
        answers[j, 0], answers[j, 2] = variance, trace
        answers[j, 1] = max(1.0, trace**2 / (squares + bound)) if squares > 0 else np.nan
