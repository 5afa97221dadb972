"""The partial r-squared of many responses under shuffles, computed exactly only where that counts.

The residuals and the model's columns have length 1, and are rounded to 16 bits. Their products are
then exact integers, which differ from the true effects by a known bound. A score is found again in
doubles if that leaves it in doubt beside its own observed score, or if it may be the strongest so
far of its replicate, as responses are visited from the weakest. So no count of a tail, or of the
step-down max-T, can tell these scores from the true ones.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline, kernel, routine
from quincunx.jit.narrow import pair_products
from quincunx.jit.pointers import pointer
from quincunx.jit.prefetch import prefetch
from quincunx.jit.vector_type import Vector
from quincunx.kernels.linear.responses import partial_share
from quincunx.kernels.random.bounded import lowest_lane

LANES = 32 if has_avx512() else 16  # replicates, in two registers
ONE = 2**15 - 1  # as it is rounded
TOGETHER = 6  # responses, so that their sums fill twelve registers
_SINGLES = 1e-6  # more than their relative rounding, in the few steps from an effect to a score
_LINE = 64  # bytes


@inline
def _get(vectors: Array, index: int) -> Vector:
    return simd.load(vectors, index * LANES, LANES)


@routine
def _move(columns: Array, orders: Array, first: int, moved: Array) -> None:
    """A lane for each order from ``first``, with two rows in each word. The last may repeat."""
    for j in range(len(columns)):
        into, column = pointer(moved, j * columns.shape[1] * LANES), pointer(columns[j], 0)
        for lane in range(LANES):
            order = pointer(orders[min(first + lane, len(orders) - 1)], 0)
            for i in range(orders.shape[1]):
                place = np.int64(order[i])
                into[(place >> 1) * 2 * LANES + (place & 1) + 2 * lane] = column[i]


@inline
def _add_square(sums: Array, response: int, products: Vector, is_signed: bool) -> None:
    effect = simd.convert(products, np.float32)
    factor = simd.absolute(effect) if is_signed else effect
    simd.store(sums, response * LANES, simd.multiply_add(effect, factor, _get(sums, response)))


@inline
def _add_effects(words: Array, column: Array, n: int, is_signed: bool, sums: Array) -> None:
    """Add the squared effects of `TOGETHER` responses, along one moved column, to their sums."""
    a = b = c = d = e = f = simd.splat(np.int32(0), LANES)
    for i in range(n):
        row, own = _get(column, i), pointer(words, i * TOGETHER)
        a, b = a + pair_products(row, own[0]), b + pair_products(row, own[1])
        c, d = c + pair_products(row, own[2]), d + pair_products(row, own[3])
        e, f = e + pair_products(row, own[4]), f + pair_products(row, own[5])
    _add_square(sums, 0, a, is_signed)
    _add_square(sums, 1, b, is_signed)
    _add_square(sums, 2, c, is_signed)
    _add_square(sums, 3, d, is_signed)
    _add_square(sums, 4, e, is_signed)
    _add_square(sums, 5, f, is_signed)


@routine
def _squared_effects(words: Array, moved: Array, n: int, p: int, tested: int, sums: Array) -> None:
    """For `TOGETHER` responses those of the nuisance, and then the tested ones', signed if one."""
    for response in range(2 * TOGETHER):
        simd.store(sums, response * LANES, simd.splat(np.float32(0), LANES))
    for j in range(p):
        column = pointer(moved, j * n * LANES)
        if j < p - tested:
            _add_effects(words, column, n, False, sums)
        else:
            _add_effects(words, column, n, tested == 1, pointer(sums, TOGETHER * LANES))


@inline
def _strength(score: Vector, signs: tuple[float, float]) -> Vector:
    up, down = score * signs[0], score * signs[1]
    return simd.select(up > down, up, down)


@routine
def _exactly(residuals: Array, order: Array, basis: Array, tested: int, shuffled: Array) -> float:
    """``basis`` and ``shuffled`` are filled out with zeros to whole vectors."""
    total = simd.splat(0.0, LANES)
    for i in range(order.size):
        pointer(shuffled, i)[0] = residuals[order[np.uint64(i)]]
    for i in range(shuffled.size // LANES):
        total = simd.multiply_add(_get(shuffled, i), _get(shuffled, i), total)
    left, explained, effect = simd.total(total), 0.0, 0.0
    for j in range(len(basis)):
        total = simd.splat(0.0, LANES)
        for i in range(shuffled.size // LANES):
            total = simd.multiply_add(_get(basis[j], i), _get(shuffled, i), total)
        effect = simd.total(total)
        if j < len(basis) - tested:
            left -= effect * effect
        else:
            explained += effect * effect
    return float(partial_share(effect * abs(effect) if tested == 1 else explained, left))


@kernel
def rough_shares(
    start: int,
    stop: int,
    orders: Array,
    basis: Array,
    columns: Array,
    tested: int,
    residuals: Array,
    words: Array,
    ranking: Array,
    cuts: Array,
    error: float,
    signs: tuple[float, float],
    found: Array,
) -> None:
    """Fill the rows of ``found`` that are in the ``ranking``. An item is `LANES` of the orders.

    ``columns`` is the ``basis`` rounded, and ``words`` the ``residuals``, in the order of the
    ranking, as (groups, pairs of rows, `TOGETHER`). No effect is then out by more than ``error``.
    A row of ``cuts`` is the size of an observed score and its tolerance. A score's strength is its
    greater product with the two ``signs``.
    """
    p, n, width = len(basis), words.shape[1], found.shape[1]
    memory, shuffled = np.empty(p * n * LANES + _LINE, np.int32), np.zeros(basis.shape[1])
    moved = memory[-np.int64(memory.ctypes.data) % _LINE // 4 :][: p * n * LANES]
    sums = np.empty(2 * TOGETHER * LANES, np.float32)
    of_tested, of_nuisance = error * np.sqrt(tested), error * np.sqrt(p - tested)
    # The square of nuisance effects of length v is out by e (2 v + e), and 2 v <= v^2 / c + c.
    usual = np.sqrt((p - tested + 1) / orders.shape[1])
    slope = of_nuisance / usual + p * _SINGLES
    least = of_nuisance * (usual + of_nuisance) + p * _SINGLES
    for item in range(start, stop):
        first, strongest = item * LANES, simd.splat(np.float32(-np.inf), LANES)
        _move(columns, orders, first, moved.view(np.int16))
        for group in range(len(words)):
            low = group * TOGETHER
            responses, count = pointer(ranking, low), min(TOGETHER, ranking.size - low)
            for own in range(count):  # their rows lie far apart
                for lane in range(0, LANES + 1, _LINE // 8):
                    prefetch(found, responses[own] * width + first + lane)
            _squared_effects(pointer(words, low * n), moved, n, p, tested, sums)
            for own in range(count):
                response, cut = responses[own], pointer(cuts, 2 * (low + own))
                nuisance = _get(sums, own) * (1 / ONE**4)
                explained = _get(sums, TOGETHER + own) * (1 / ONE**4)
                inverse = 1.0 / simd.absolute(1.0 - nuisance)
                score, length = explained * inverse, simd.sqrt(simd.absolute(explained))
                size, drift = simd.absolute(score), (nuisance * slope + least) * inverse
                # The divisor's true inverse is at most 1 / (1 - drift) of this one.
                band = (of_tested * (2.0 * length + of_tested) * inverse + size * drift) * 1.125
                is_clear = (simd.absolute(size - cut[0]) > band + cut[1]) & (drift < 0.1)
                doubts = simd.to_bits(~(is_clear & (_strength(score, signs) + band < strongest)))
                row = pointer(found, response * width + first)
                simd.store(row, 0, simd.convert(score, np.float64))
                if doubts:
                    while doubts:
                        lane, doubts = lowest_lane(doubts), doubts & (doubts - np.uint64(1))
                        order = orders[min(first + lane, len(orders) - 1)]
                        row[lane] = _exactly(residuals[response], order, basis, tested, shuffled)
                    strength = _strength(simd.convert(_get(row, 0), np.float32), signs)
                    strongest = simd.select(strength > strongest, strength, strongest)
