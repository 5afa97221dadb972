"""Sandwich Wald statistics of rearranged data, one replicate at a time."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.linear.refits import add_multiple, dot, orthogonalise

NODES = 16  # of the quadrature for an inverse square root, one to a vector lane
NOTHING_LEFT = 1e-13  # of the residuals' sum of squares, once the nuisance columns have theirs
_NOTHING_NEW = 1e-14  # of a column's sum of squares, left once the other columns are taken out


@kernel
def partial_r_squared(
    start: int, stop: int, walds: Array, df: float, signed: bool, scores: Array
) -> None:
    """Those that Wald statistics imply."""
    given, made = walds[start:stop], scores[start:stop]
    for i in range(given.size):
        score = 1 / (1 + df / abs(given[i]))
        made[i] = math.copysign(score, given[i]) if signed else score


@routine
def _wald(weights: Array, scores: Array, effects: Array, transform: Array, squares: Array) -> float:
    """Of effects whose covariance is the weighted products of the scores; inf if that is singular.

    It has the sign of the first effect.
    """
    wald = np.inf
    if orthogonalise(weights, scores, effects.size, transform, squares):
        wald = 0.0
        for j in range(effects.size):
            along = 0.0
            for k in range(j + 1):
                along += transform[j, k] * effects[k]
            wald += along * along / squares[j]
    return math.copysign(wald, effects[0])


@kernel
def shuffled_row_walds(
    start: int,
    stop: int,
    orders: Array,
    values: Array,
    scatter: Array,
    basis: Array,
    shifts: Array,
    factors: Array,
    tested: int,
    walds: Array,
) -> None:
    """Of the last ``tested`` effects, for the response ``values[orders[r]]``.

    ``shifts[r]`` is Q' times that response, and ``factors`` scales its squared residuals. Unless
    ``scatter`` is empty, ``scatter[r]`` is first added to those.
    """
    p, n = basis.shape
    columns, weights = np.empty((tested, n)), np.empty(n)
    transform, squares = np.empty((tested, tested)), np.empty(2 * tested)
    for r in range(start, stop):
        for i in range(n):
            weights[i] = values[orders[r, i]]
        for j in range(p):
            add_multiple(weights, -shifts[r, j], basis[j], n)
        for i in range(n):
            weights[i] *= weights[i] * factors[i]
        for i in range(n if scatter.size else 0):
            weights[i] += scatter[r, i] * factors[i]
        for j in range(tested):
            column, source = columns[j], basis[p - tested + j]
            for i in range(n):
                column[i] = source[i]
        walds[r] = _wald(weights, columns, shifts[r, p - tested :], transform, squares)


@kernel
def flipped_cluster_walds(
    start: int, stop: int, kept: Array, parts: Array, own: Array, slopes: Array, walds: Array
) -> None:
    """Of the last effects by CR2, when clusters that are not ``kept[r]`` change sign.

    ``parts[j, g]`` is cluster g's part of effect j. Its score for tested effect k is its sign times
    ``own[k, g]``, less ``slopes[k, :, g]`` times the effects.
    """
    (p, count), tested = parts.shape, own.shape[0]
    signs, ones, effects = np.empty(count), np.empty(count), np.empty(p)
    scores, transform = np.empty((tested, count)), np.empty((tested, tested))
    squares = np.empty(2 * tested)
    for r in range(start, stop):
        for g in range(count):
            signs[g], ones[g] = 2.0 * kept[r, g] - 1.0, 1.0
        for j in range(p):
            effects[j] = dot(ones, signs, parts[j])
        for k in range(tested):
            for g in range(count):
                scores[k, g] = signs[g] * own[k, g]
            for j in range(p):
                add_multiple(scores[k], -effects[j], slopes[k, j], count)
        walds[r] = _wald(ones, scores, effects[p - tested :], transform, squares)


@routine
def _deal_column(
    values: Array, masses: Array, edges: Array, bounds: Array, ones: Array, column: Array
) -> None:
    """Give each cluster's rows its value, less the mean of its stratum."""
    for stratum in range(edges.size - 1):
        mean = 0.0
        for g in range(edges[stratum], edges[stratum + 1]):
            mean += masses[g] * values[g]
        for g in range(edges[stratum], edges[stratum + 1]):
            for i in range(bounds[g], bounds[g + 1]):
                column[np.uint64(i)] = (values[g] - mean) * ones[np.uint64(i)]


@inline
def _entry(system: Array, size: int, row: int, column: int) -> Vector:
    return simd.load(system, (row * size + column) * NODES, NODES)


@inline
def _cr2_scores(
    columns: Array, low: int, high: int, resolvents: Array, rule: Array, system: Array, out: Array
) -> None:
    """-V'(D - VV')^(-1/2) e over a cluster's rows, where ``columns`` holds V and then e.

    An inverse square root is a weighted sum of the inverses (D + t - VV')^-1 over nodes t. With
    M = (D + t)^-1, the diagonal ``resolvents``, Woodbury's identity turns each of its terms into
    (I - V'MV)^-1 V'Me. That system is as small as the tested term, and needs no pivoting.
    """
    q, size = out.size, out.size + 1
    for j in range(q):
        for k in range(j, size):
            entry = simd.splat(1.0 if j == k else 0.0, NODES)
            for row in range(low, high):
                product = -columns[j, np.uint64(row)] * columns[k, np.uint64(row)]
                entry = simd.multiply_add(simd.load(resolvents, row * NODES, NODES), product, entry)
            for i in range(j):
                above = _entry(system, size, i, j) * _entry(system, size, i, i)
                entry = entry - above * _entry(system, size, i, k)
            simd.store(system, (j * size + k) * NODES, 1.0 / entry if j == k else entry)
    for j in range(q - 1, -1, -1):
        entry = _entry(system, size, j, q)
        for k in range(j + 1, q):
            entry = entry - _entry(system, size, j, k) * _entry(system, size, k, q)
        entry = entry * _entry(system, size, j, j)
        simd.store(system, (j * size + q) * NODES, entry)
        out[j] = simd.total(entry * simd.load(rule, 0, NODES))


@routine
def _deal_basis(
    order: Array,
    values: Array,
    masses: Array,
    edges: Array,
    bounds: Array,
    table: Array,
    ones: Array,
    columns: Array,
    transform: Array,
    squares: Array,
    spare: Array,
) -> bool:
    """Orthonormal columns for what the dealt values add to the ``table``; false if collinear.

    The last of the ``columns`` is a response, which is left with its residuals.
    """
    (q, count), n = values.shape, table.shape[1]
    unit, dealt, before = ones[:n], spare[:count], spare[count:]
    for k in range(q):
        for g in range(count):
            dealt[order[g]] = values[k, g]
        _deal_column(dealt, masses, edges, bounds, table[0], columns[k])
        before[k] = dot(unit, columns[k], columns[k])
        for j in range(1, table.shape[0]):
            add_multiple(columns[k], -dot(unit, table[j], columns[k]), table[j], n)
    is_defined = orthogonalise(unit, columns, q, transform, squares)
    for k in range(q):
        is_defined &= squares[k] > _NOTHING_NEW * before[k]
        scale = 1 / math.sqrt(squares[k])
        for i in range(n):
            columns[k, i] *= scale
    return bool(is_defined)


@kernel
def reassigned_cluster_walds(
    start: int,
    stop: int,
    orders: Array,
    values: Array,
    masses: Array,
    edges: Array,
    bounds: Array,
    table: Array,
    resolvents: Array,
    rule: Array,
    residuals: Array,
    walds: Array,
) -> None:
    """Of columns that give cluster ``orders[r, g]`` the ``values[:, g]``; NaN if collinear.

    ``table`` has the strata's columns of Q as one, and then its others. Each cluster's rows are
    rotated so that its block of their hat matrix is diagonal. ``masses`` are the clusters' shares
    of their stratum, and ``edges`` says where each stratum starts.
    """
    (q, count), n = values.shape, table.shape[1]
    columns, ones, spare = np.empty((q + 1, n)), np.empty(max(n, count)), np.empty(count + q)
    transform, squares = np.empty((q + 1, q + 1)), np.empty(2 * q + 2)
    scores, score, effects = np.empty((q, count)), np.empty(q), np.empty(q)
    system = np.empty(q * (q + 1) * NODES)
    for i in range(ones.size):
        ones[i] = 1.0
    for r in range(start, stop):
        for i in range(n):
            columns[q, i] = residuals[i]
        walds[r] = np.nan
        if _deal_basis(
            orders[r],
            values,
            masses,
            edges,
            bounds,
            table,
            ones,
            columns,
            transform,
            squares,
            spare,
        ):
            for k in range(q):
                effects[k] = dot(ones[:n], columns[k], residuals)
            for g in range(count):
                _cr2_scores(columns, bounds[g], bounds[g + 1], resolvents, rule, system, score)
                for k in range(q):
                    scores[k, g] = score[k]
            walds[r] = _wald(ones[:count], scores, effects, transform, squares)


@kernel
def reassigned_weights(
    start: int,
    stop: int,
    orders: Array,
    values: Array,
    masses: Array,
    edges: Array,
    bounds: Array,
    table: Array,
    resolvents: Array,
    rule: Array,
    bases: Array,
    weights: Array,
) -> None:
    """The same for any response: the tested columns of Q, and each residual's part in the scores.

    The scores are linear in the residuals, so a row's part is the score of a 1 in that row alone.
    """
    (q, count), n = values.shape, table.shape[1]
    columns, ones, spare = np.zeros((q + 1, n)), np.empty(n), np.empty(count + q)
    transform, squares = np.empty((q + 1, q + 1)), np.empty(2 * q + 2)
    score, system = np.empty(q), np.empty(q * (q + 1) * NODES)
    for i in range(n):
        ones[i] = 1.0
    for r in range(start, stop):
        is_defined = _deal_basis(
            orders[r],
            values,
            masses,
            edges,
            bounds,
            table,
            ones,
            columns,
            transform,
            squares,
            spare,
        )
        for g in range(count):
            for i in range(bounds[g], bounds[g + 1]):
                columns[q, i] = 1.0
                _cr2_scores(columns, bounds[g], bounds[g + 1], resolvents, rule, system, score)
                columns[q, i] = 0.0
                for k in range(q):
                    bases[r, k, i] = columns[k, i] if is_defined else np.nan
                    weights[r, k, i] = score[k]
