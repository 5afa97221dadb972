"""Sandwich variances of the coefficients for a tile of replicates, one to a vector lane.

A unit's score is linear in the replicate's change of fit. For a small unit it is added up over
``rows``, each of which starts with a residual and the p entries of its row of Q, and
``bounds`` says where the unit's rows start. If ``bounds`` is empty, each unit has instead p rows
that hold the linear function itself: one for each part of the score, with its constant first.
A call adds the terms of the units from ``first`` to ``end`` to ``sums``.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.linear.refits import dot
from quincunx.kernels.statistics.weighted_sums import PART, TILE, weights_at

_PIECE = 512  # rows, which stay in the first-level cache


@routine
def _stage(source: Array, column: int, lanes: Array) -> None:
    """Bring these replicates' values together, since a wide stride would crowd the cache."""
    for j in range(source.shape[0]):
        simd.store(lanes, j * PART, simd.load(source, j * source.shape[1] + column, PART))


@inline
def _left_over(values: Array, sign: Vector, shifts: Array, p: int) -> Vector:
    left = sign * values[0]
    for j in range(p):
        left = simd.multiply_add(simd.load(shifts, j * PART, PART), -values[1 + j], left)
    return left


@inline
def _score(
    rows: Array, bounds: Array, unit: int, sign: Vector, shifts: Array, first: int, score: Array
) -> None:
    """Over a unit's rows, the replicate's own residual times the p values from ``first``."""
    p = score.size // PART
    if bounds.size == 0:
        for j in range(p):
            simd.store(score, j * PART, _left_over(rows[unit * p + j], sign, shifts, p))
        return
    for row in range(bounds[unit], bounds[unit + 1]):
        residual = _left_over(rows[row], sign, shifts, p)
        for j in range(p):
            term = residual * rows[row, np.uint64(first + j)]
            if row > bounds[unit]:
                term = term + simd.load(score, j * PART, PART)
            simd.store(score, j * PART, term)


@kernel
def wild_variances(
    start: int,
    stop: int,
    masks: Array,
    first: int,
    end: int,
    bounds: Array,
    rows: Array,
    shifts: Array,
    sums: Array,
) -> None:
    """After each unit's residuals get a sign. A row ends with its influence on each coefficient.

    ``shifts`` is each replicate's change in the effects Q'y.
    """
    p, width = shifts.shape
    moved, influences, totals = np.empty(p * PART), np.empty(p * PART), np.empty(p * PART)
    for column in range(start * TILE, stop * TILE, PART):
        _stage(shifts, column, moved)
        _stage(sums, column, totals)
        for unit in range(first, end):
            sign = weights_at(masks[column // TILE], unit, column % TILE) * 2.0 - 1.0
            _score(rows, bounds, unit, sign, moved, 1 + p, influences)
            for at in range(0, p * PART, PART):
                influence = simd.load(influences, at, PART)
                simd.store(
                    totals, at, simd.multiply_add(influence, influence, simd.load(totals, at, PART))
                )
        for j in range(p):
            simd.store(sums, j * width + column, simd.load(totals, j * PART, PART))


@kernel
def redrawn_variances(
    start: int,
    stop: int,
    counts: Array,
    first: int,
    end: int,
    bounds: Array,
    rows: Array,
    solved: Array,
    sums: Array,
) -> None:
    """After units are redrawn. ``solved`` is what `solve_grams` gives beyond its first p rows."""
    p, width = sums.shape
    staged, scores, totals = np.empty(len(solved) * PART), np.empty(p * PART), np.empty(p * PART)
    for column in range(start * TILE, stop * TILE, PART):
        _stage(solved, column, staged)
        _stage(sums, column, totals)
        for unit in range(first, end):
            _score(rows, bounds, unit, simd.splat(1.0, PART), staged, 1, scores)
            copies = weights_at(counts[column // TILE], unit, column % TILE)
            for j in range(p):
                influence = simd.splat(0.0, PART)
                for k in range(p):
                    bread = simd.load(staged, ((1 + j) * p + k) * PART, PART)
                    influence = simd.multiply_add(
                        bread, simd.load(scores, k * PART, PART), influence
                    )
                total = simd.load(totals, j * PART, PART)
                simd.store(
                    totals, j * PART, simd.multiply_add(copies * influence, influence, total)
                )
        for j in range(p):
            simd.store(sums, j * width + column, simd.load(totals, j * PART, PART))


@kernel
def weigh_residuals(
    start: int, stop: int, residuals: Array, factors: Array, weights: Array, sums: Array
) -> None:
    """Multiply each row of ``weights`` by the residuals and the factors, and in the same pass
    write to ``sums`` its total, and the sum of its squares after the factors are applied again.
    """
    spare = np.empty(_PIECE)
    for j in range(start, stop):
        total = squares = 0.0
        for low in range(0, residuals.size, _PIECE):
            own, errors = weights[j, low : low + _PIECE], residuals[low : low + _PIECE]
            some = factors[low : low + _PIECE]
            total += dot(own, errors, some)
            for i in range(own.size):
                own[i] *= errors[i] * some[i]
                spare[i] = some[i] * some[i]
            squares += dot(own, own, spare)
        sums[0, j], sums[1, j] = total, squares
