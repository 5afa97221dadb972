"""Sandwich variances of the coefficients for a tile of replicates, one to a vector lane.

Each of ``rows`` starts with a row's residual and its p places in the basis of the full fit.
``bounds`` says where each unit's rows start.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels import simd
from quincunx.kernels.compile import inline, kernel, routine
from quincunx.kernels.vector_type import Vector
from quincunx.kernels.weighted_sums import PART, TILE, weights_at


@routine
def _stage(source: Array, column: int, lanes: Array) -> None:
    """Bring these replicates' values together, since a wide stride would crowd the cache."""
    for j in range(source.shape[0]):
        simd.store(lanes, j * PART, simd.load(source, j * source.shape[1] + column, PART))


@inline
def _unit_sums(
    rows: Array, low: int, high: int, sign: Vector, shifts: Array, p: int, first: int, sums: Array
) -> None:
    """Over a unit's rows, the replicate's own residual times the p values from ``first``."""
    for row in range(low, high):
        values = rows[row]
        residual = sign * values[0]
        for j in range(p):
            residual = simd.multiply_add(
                simd.load(shifts, j * PART, PART), -values[1 + j], residual
            )
        for j in range(p):
            term = residual * values[np.uint64(first + j)]
            simd.store(
                sums, j * PART, term if row == low else term + simd.load(sums, j * PART, PART)
            )


@kernel
def wild_variances(
    start: int, stop: int, masks: Array, bounds: Array, rows: Array, shifts: Array, sums: Array
) -> None:
    """After each unit's residuals get a sign. A row ends with its p pulls on the coefficients.

    ``shifts`` is each replicate's change of fit in the basis, and ``sums`` starts at zero.
    """
    p, width = shifts.shape
    moved, pulls, totals = np.empty(p * PART), np.empty(p * PART), np.empty(p * PART)
    for column in range(start * TILE, stop * TILE, PART):
        _stage(shifts, column, moved)
        _stage(sums, column, totals)
        for unit in range(bounds.size - 1):
            sign = weights_at(masks[column // TILE], unit, column % TILE) * 2.0 - 1.0
            _unit_sums(rows, bounds[unit], bounds[unit + 1], sign, moved, p, 1 + p, pulls)
            for at in range(0, p * PART, PART):
                pull = simd.load(pulls, at, PART)
                simd.store(totals, at, simd.multiply_add(pull, pull, simd.load(totals, at, PART)))
        for j in range(p):
            simd.store(sums, j * width + column, simd.load(totals, j * PART, PART))


@kernel
def redrawn_variances(
    start: int, stop: int, counts: Array, bounds: Array, rows: Array, solved: Array, sums: Array
) -> None:
    """After units are redrawn. ``solved`` is what `solve_grams` gives beyond its first p rows."""
    p, width = sums.shape
    staged, scores, totals = np.empty(len(solved) * PART), np.empty(p * PART), np.empty(p * PART)
    for column in range(start * TILE, stop * TILE, PART):
        _stage(solved, column, staged)
        _stage(sums, column, totals)
        for unit in range(bounds.size - 1):
            unsigned = simd.splat(1.0, PART)
            _unit_sums(rows, bounds[unit], bounds[unit + 1], unsigned, staged, p, 1, scores)
            copies = weights_at(counts[column // TILE], unit, column % TILE)
            for j in range(p):
                pull = simd.splat(0.0, PART)
                for k in range(p):
                    bread = simd.load(staged, ((1 + j) * p + k) * PART, PART)
                    pull = simd.multiply_add(bread, simd.load(scores, k * PART, PART), pull)
                total = simd.load(totals, j * PART, PART)
                simd.store(totals, j * PART, simd.multiply_add(copies * pull, pull, total))
        for j in range(p):
            simd.store(sums, j * width + column, simd.load(totals, j * PART, PART))
