"""Cholesky's method for the solver's k by k matrices, of which only the lower triangle is read."""

import math

from quincunx.arrays import Pointer
from quincunx.jit import simd
from quincunx.jit.pointers import keep_small, pointer, pointer_routine
from quincunx.kernels.buffers import WIDTH

# A pivot below this share of its diagonal entry is rounding error, and the matrix is singular.
_SINGULAR = 2e-15


@pointer_routine
def dot(first: Pointer, second: Pointer, rows: int) -> float:
    """Of whole vectors."""
    sums = simd.splat(0.0, WIDTH)
    for i in range(0, rows, WIDTH):
        sums = simd.multiply_add(simd.load(first, i, WIDTH), simd.load(second, i, WIDTH), sums)
    return simd.total(sums)


@pointer_routine
def factor(k: int, matrix: Pointer, shift: float, diagonal: Pointer, root: Pointer) -> bool:
    """Factor ``matrix + shift * diag(diagonal)``, and say whether it was positive definite."""
    keep_small()
    for i in range(k):
        for j in range(i + 1):
            entry = rest = matrix[i * k + j]
            if j >= WIDTH:
                rest -= dot(pointer(root, i * k), pointer(root, j * k), j & -WIDTH)
            for m in range(j & -WIDTH, j):
                rest -= root[i * k + m] * root[j * k + m]
            if j < i:
                root[i * k + j] = rest / root[j * k + j]
            else:
                rest += shift * diagonal[i] if shift else 0.0
                if not math.inf > rest > _SINGULAR * abs(entry):
                    return False
                root[i * k + j] = math.sqrt(rest)
    return True


@pointer_routine
def solve_lower(k: int, root: Pointer, given: Pointer, out: Pointer) -> float:
    """Solve ``root @ out = given``, and give the squared length of the answer."""
    keep_small()
    length = 0.0
    for i in range(k):
        rest = given[i]
        for m in range(i):
            rest -= root[i * k + m] * out[m]
        out[i] = value = rest / root[i * k + i]
        length += value * value
    return length


@pointer_routine
def solve_upper(k: int, root: Pointer, vector: Pointer) -> None:
    """Solve ``root.T @ answer = vector`` in place."""
    keep_small()
    for back in range(k):
        i = k - 1 - back
        if vector[i]:  # a row of an inverse ends in zeros
            vector[i] = value = vector[i] / root[i * k + i]
            for m in range(0, i & -WIDTH, WIDTH):
                rest = simd.load(vector, m, WIDTH) - simd.load(root, i * k + m, WIDTH) * value
                simd.store(vector, m, rest)
            for m in range(i & -WIDTH, i):
                vector[m] -= root[i * k + m] * value
