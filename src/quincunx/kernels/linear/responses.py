"""The statistics of many responses under the same rearrangements, one response to a lane.

Rearranging the responses is the same as rearranging the model's few columns the other way. So the
responses stay where they are, and their effects under all replicates are one matrix product.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.linear.refits import COLLINEAR, add_multiple, dot
from quincunx.kernels.linear.walds import NOTHING_LEFT

_HALF = 16 if has_avx512() else 8  # two registers
LANES = 2 * _HALF
COLUMNS = 6  # at a time, so that their sums fill twelve registers
_LINE = 8  # numbers in a cache line


@kernel
def move_rows(start: int, stop: int, orders: Array, columns: Array, moved: Array) -> None:
    """``moved[r][:, orders[r]] = columns``."""
    for r in range(start, stop):
        order = orders[r]
        for j in range(columns.shape[0]):
            column, into = columns[j], moved[r, j]
            for i in range(order.size):
                into[order[i]] = column[i]


@kernel
def reflect_columns(start: int, stop: int, normals: Array, columns: Array, kept: Array) -> None:
    """Reflect by each of the k ``normals``, of length sqrt(2), and drop the first k entries."""
    k, n = normals.shape
    column, ones = np.empty(n), np.ones(n)
    for c in range(start, stop):
        given, into = columns[c], kept[c]
        for i in range(n):
            column[i] = given[i]
        for j in range(k):
            add_multiple(column, -dot(ones, normals[j], column), normals[j], n)
        rest = column[k:]
        for i in range(n - k):
            into[i] = rest[i]


@inline
def _get(vectors: Array, index: int) -> Vector:
    return simd.load(vectors, index * LANES, LANES)


@inline
def _put(vectors: Array, index: int, vector: Vector) -> None:
    simd.store(vectors, index * LANES, vector)


@inline
def project_columns(rows: Array, columns: Array, first: int, effects: Array) -> None:
    """``effects[first:] = columns[first:] @ rows``, for `COLUMNS` of them; the last may repeat."""
    last = columns.shape[0] - 1
    u, v, w = columns[first], columns[min(first + 1, last)], columns[min(first + 2, last)]
    x, y = columns[min(first + 3, last)], columns[min(first + 4, last)]
    z = columns[min(first + 5, last)]
    for half in range(0, LANES, _HALF):
        a = b = c = d = e = f = simd.splat(0.0, _HALF)
        for i in range(np.uint64(u.size)):
            row = simd.load(rows, np.int64(i) * LANES + half, _HALF)
            a, b = simd.multiply_add(row, u[i], a), simd.multiply_add(row, v[i], b)
            c, d = simd.multiply_add(row, w[i], c), simd.multiply_add(row, x[i], d)
            e, f = simd.multiply_add(row, y[i], e), simd.multiply_add(row, z[i], f)
        at = first * LANES + half
        simd.store(effects, at, a)
        simd.store(effects, at + LANES, b)
        simd.store(effects, at + 2 * LANES, c)
        simd.store(effects, at + 3 * LANES, d)
        simd.store(effects, at + 4 * LANES, e)
        simd.store(effects, at + 5 * LANES, f)


@inline
def _products(vectors: Array, left: int, right: int, count: int) -> Vector:
    total = simd.splat(0.0, LANES)
    for i in range(count):
        total = simd.multiply_add(_get(vectors, left + i), _get(vectors, right + i), total)
    return total


@inline
def _centre(rows: Array, levels: Array, edges: Array, centred: Array) -> Vector:
    """Take each stratum's weighted mean from the rows; gives the squares they lose."""
    lost = simd.splat(0.0, LANES)
    for stratum in range(edges.size - 1):
        mean = simd.splat(0.0, LANES)
        for i in range(edges[stratum], edges[stratum + 1]):
            mean = simd.multiply_add(_get(rows, i), levels[i], mean)
        for i in range(edges[stratum], edges[stratum + 1]):
            _put(centred, i, simd.multiply_add(mean, -levels[i], _get(rows, i)))
        lost = simd.multiply_add(mean, mean, lost)
    return lost


@routine
def _sandwich_scores(
    rows: Array,
    basis: Array,
    effects: Array,
    weights: Array,
    bounds: Array,
    scores: Array,
) -> None:
    """Each cluster's residuals times each row of ``weights``. The residuals go after those."""
    tested, count = weights.shape[0], bounds.size - 1
    residuals = scores[tested * count * LANES :]
    for i in range(basis.shape[1]):
        row = _get(rows, i)
        for j in range(basis.shape[0]):
            row = simd.multiply_add(_get(effects, j), -basis[j, i], row)
        _put(residuals, i, row)
    for k in range(tested):
        for g in range(count):
            score = simd.splat(0.0, LANES)
            for i in range(bounds[g], bounds[g + 1]):
                score = simd.multiply_add(_get(residuals, i), weights[k, np.uint64(i)], score)
            _put(scores, k * count + g, score)


@inline
def _wald(scores: Array, tested: int, count: int, effects: Array, squares: Array) -> Vector:
    """By modified Gram-Schmidt on the clusters' scores; inf if their covariance is singular."""
    wald = simd.splat(0.0, LANES)
    for j in range(tested):
        _put(squares, j, _products(scores, j * count, j * count, count))
    is_singular = wald > 0.0
    for j in range(tested):
        square = _products(scores, j * count, j * count, count) if j else _get(squares, 0)
        is_singular = is_singular | (square <= COLLINEAR**2 * _get(squares, j))
        effect = _get(effects, j)
        wald = wald + effect * effect / square
        for k in range(j + 1, tested):
            factor = -_products(scores, j * count, k * count, count) / square
            _put(effects, k, simd.multiply_add(factor, effect, _get(effects, k)))
            for g in range(count):
                own, other = _get(scores, j * count + g), _get(scores, k * count + g)
                _put(scores, k * count + g, simd.multiply_add(factor, own, other))
    return simd.select(is_singular, np.inf, wald)


@inline
def _less_squares(left: Vector, effects: Array, start: int, stop: int) -> Vector:
    for j in range(start, stop):
        left = simd.multiply_add(-_get(effects, j), _get(effects, j), left)
    return left


@inline
def _if_defined(answer: Vector, left: Vector) -> Vector:
    """Where the nuisance columns explain everything, the statistic is 0 / 0."""
    return simd.select(left > NOTHING_LEFT, answer, np.nan)


@inline
def partial_share(explained: Vector, left: Vector) -> Vector:
    """The partial r-squared, from the tested effects' squares and what the nuisance has left."""
    share = simd.select(explained > left, 1.0, explained / left)
    return _if_defined(simd.select(share < -1.0, -1.0, share), left)


@routine
def _r_squared(effects: Array, count: int, p: int, tested: int, answers: Array) -> None:
    """The partial r-squared of each replicate, in place of its sum of squares in ``answers``."""
    for r in range(count):
        own = r * p + p - tested
        if tested == 1:
            explained = _get(effects, own) * simd.absolute(_get(effects, own))
        else:
            explained = _products(effects, own, own, tested)
        left = _less_squares(_get(answers, r), effects, r * p, own)
        _put(answers, r, partial_share(explained, left))


@kernel
def rearranged_statistics(
    start: int,
    stop: int,
    together: int,
    table: Array,
    totals: Array,
    tested: int,
    bases: Array,
    weights: Array,
    bounds: Array,
    levels: Array,
    edges: Array,
    found: Array,
) -> None:
    """``found[:, r]`` tests the last effects on ``bases[r]`` of each column of ``table``.

    It is their partial r-squared, or with ``weights[r]`` their Wald statistic, signed if one is
    tested. A cluster's scores are its residuals times those weights, and ``bounds`` says where
    each starts. ``totals`` is each response's sum of squares. With ``levels[r]``, the strata from
    ``edges`` lose their means. An item is ``together`` replicates of `LANES` responses.
    """
    responses, (count, p, n) = found.shape[0], bases.shape
    pieces, clusters = (count + together - 1) // together, bounds.size - 1
    rows, centred = np.empty(n * LANES), np.empty(n * LANES if levels.size else 0)
    effects, squares = np.empty((together * p + COLUMNS) * LANES), np.empty(tested * LANES)
    scores = np.empty((tested * clusters + n) * LANES if weights.size else 0)
    answers, every_column = np.empty((together, LANES)), bases.reshape(count * p, n)
    for item in range(start, stop):
        first, low = item // pieces * LANES, item % pieces * together
        size, lanes = min(together, count - low), min(LANES, responses - first)
        columns = every_column[low * p : (low + size) * p]
        for i in range(n if item == start or low == 0 else 0):
            _put(rows, i, simd.load(table, i * table.shape[1] + first, LANES))
        for done in range(0, size * p, COLUMNS):
            project_columns(rows, columns, done, effects)
            # Writing to a row of answers now fetches its cache lines while the next sums are made.
            for r in range(0, size if done < lanes * COLUMNS else 0, _LINE):
                found[first + done // COLUMNS, low + r] = 0.0
        for r in range(size):
            total = simd.load(totals, first, LANES)
            if levels.size:
                total = total - _centre(rows, levels[low + r, 0], edges, centred)
            _put(answers, r, total)
            if weights.size:
                given, fit = centred if levels.size else rows, effects[r * p * LANES :]
                _sandwich_scores(given, bases[low + r], fit, weights[low + r], bounds, scores)
                wald = _wald(scores, tested, clusters, fit[(p - tested) * LANES :], squares)
                wald = simd.select(_get(fit, p - 1) < 0.0, -wald, wald) if tested == 1 else wald
                _put(answers, r, _if_defined(wald, _less_squares(total, fit, 0, p - tested)))
        if not weights.size:
            _r_squared(effects, size, p, tested, answers)
        for lane in range(lanes):
            row = found[first + lane, low:]
            for r in range(size):
                row[r] = answers[r, lane]
