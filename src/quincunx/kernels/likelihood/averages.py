"""The mean and the spread of each of many samples, whose rows may have counts."""

import math

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer_kernel, pointer_routine

AVERAGE, MEAN, RESIDUE, SPREAD = range(4)
_LANES = 8
_BLOCK = 128 * _LANES  # rows that are added up apart, so that rounding errors grow slowly
_LEAST_ROOT, _GREATEST_ROOT = 1e-140, 1e140  # beyond these, squares may have left the floats


@pointer_routine
def _sum(x: Array, counts: Array, origin: float, shift: float, unit: float) -> float:
    """That of x - origin - shift; or given a unit, of its square in that unit."""
    total, whole, factor = 0.0, x.size - x.size % _LANES, 1 / unit if unit else 1.0
    for block in range(0, whole, _BLOCK):
        lanes = simd.splat(0.0, _LANES)
        for i in range(block, block + _BLOCK if block + _BLOCK < whole else whole, _LANES):
            terms = (simd.load(x, i, _LANES) - origin - shift) * factor
            terms = terms * terms if unit else terms
            lanes = lanes + (terms * simd.load(counts, i, _LANES) if counts.size else terms)
        total += simd.total(lanes)
    for i in range(whole, x.size):
        term = (x[i] - origin - shift) * factor
        term = term * term if unit else term
        total += term * counts[i] if counts.size else term
    return total


@pointer_routine
def _root_mean_square(x: Array, counts: Array, origin: float, shift: float, n: float) -> float:
    root = math.sqrt(_sum(x, counts, origin, shift, 1.0) / n)
    if _LEAST_ROOT < root < _GREATEST_ROOT:
        return root
    unit = 1e-300
    for value in x:
        unit = abs(value - origin - shift) if abs(value - origin - shift) > unit else unit
    return unit * math.sqrt(_sum(x, counts, origin, shift, unit) / n)


@pointer_kernel
def summarise(
    start: int,
    stop: int,
    values: Array,
    counts: Array,
    rows: int,
    is_centred: bool,
    found: Array,
) -> None:
    """Fill as many of AVERAGE, MEAN, RESIDUE and SPREAD as ``found`` has rows for.

    There are ``values`` for each sample or one set for all, and likewise ``counts``, which is empty
    if each row occurs once. The mean is the average corrected by a second pass, the residue is what
    its rounding left out, and the spread is the root mean square about the two. If the values are
    ``is_centred``, the mean and the residue are zero.
    """
    for j in range(start, stop):
        at, counted = j * rows % max(values.size, 1), j * rows % max(counts.size, 1)
        x, own = values[at : at + rows], counts[counted : counted + rows]
        n = _sum(own, own[:0], 0.0, 0.0, 0.0) if own.size else float(rows)
        mean = 0.0
        for row in range(found.shape[0]):
            if row == SPREAD:
                found[row, j] = _root_mean_square(x, own, mean, found[RESIDUE, j], n)
            else:
                step = 0.0 if is_centred else _sum(x, own, mean, 0.0, 0.0) / n
                mean += 0.0 if row == RESIDUE else step
                found[row, j] = step if row == RESIDUE else mean
