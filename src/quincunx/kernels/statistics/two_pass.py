"""Sums of products of deviations from the mean, for each outcome of each data set.

An item is one outcome of one data set, whose rows lie between ``edges``. The order of additions
depends only on the number of those rows.
"""

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine

_LANES = 8
_BLOCK = 128 * _LANES  # rows that are added up apart, so that rounding errors grow slowly


@pointer_routine
def _sum(variables: Array, at: int, size: int, factors: Array, sums: Array, item: int) -> float:
    """That of one product over ``size`` rows, about the origins that lead ``sums``."""
    total, step = 0.0, variables.shape[1] * variables.shape[2]
    whole = at + size - size % _LANES
    for block in range(at, whole, _BLOCK):
        lanes = simd.splat(0.0, _LANES)
        for i in range(block, block + _BLOCK if block + _BLOCK < whole else whole, _LANES):
            products = simd.splat(1.0, _LANES)
            for v in factors:
                products = products * (simd.load(variables, v * step + i, _LANES) - sums[v, item])
            lanes = lanes + products
        total += simd.total(lanes)
    for i in range(whole, at + size):
        product = 1.0
        for v in factors:
            product *= pointer(variables, v * step)[i] - sums[v, item]
        total += product
    return total


@pointer_kernel
def two_pass_sums(
    start: int, stop: int, variables: Array, edges: Array, factors: Array, ends: Array, sums: Array
) -> None:
    """``sums`` gets the origin of each of the (variables, outcomes, rows), then each term's sum.

    Term t is the product of the variables ``factors[ends[t] : ends[t + 1]]``, and the first terms
    are the variables alone. The origins are the means, or zero if there are no other terms.
    """
    count, terms, sets = variables.shape[0], ends.size - 1, edges.size - 1
    for item in range(start, stop):
        at = item // sets * variables.shape[2] + edges[item % sets]
        size = edges[item % sets + 1] - edges[item % sets]
        for v in range(count):
            sums[v, item] = 0.0
            if terms > count:
                sums[v, item] = _sum(variables, at, size, factors[v : v + 1], sums, item) / size
        for t in range(terms):
            own = factors[ends[t] : ends[t + 1]]
            sums[count + t, item] = _sum(variables, at, size, own, sums, item)
