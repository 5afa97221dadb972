"""New errors for rows that stand for ``counts`` copies each, without making the copies.

Least squares needs only two numbers of the errors that a row's copies get: their sum over the root
of the count, which goes to ``responses``, and their sum of squares about their own mean, which
goes to ``scatter``. Both depend only on how many copies get each value.
"""

import math

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.random.streams import NARROW, next_word, seed
from quincunx.kernels.random.variates import binomial, hypergeometric

_MOST_TOSSED = 1024  # coins; beyond them a binomial draw is quicker than counting bits


@kernel
def signed_errors(
    start: int,
    stop: int,
    key: Key,
    first: int,
    values: Array,
    counts: Array,
    responses: Array,
    scatter: Array,
) -> None:
    """Each copy gets its row's value with a random sign."""
    stream = np.empty(NARROW, np.uint64)
    for r in range(start, stop):
        seed(stream, key, first + r)
        for i in range(counts.size):
            count, heads = counts[i], np.int64(0)
            if count > _MOST_TOSSED:
                heads = binomial(stream, count, 0.5)
            else:
                for left in range(count, 0, -64):
                    coins = next_word(stream) >> np.uint64(max(64 - left, 0))
                    heads += np.int64(simd.count_bits(coins))
            responses[r, i] = values[i] * (2 * heads - count) / math.sqrt(count)
            scatter[r, i] = 4 * values[i] ** 2 * heads * ((count - heads) / count)


@kernel
def dealt_errors(
    start: int,
    stop: int,
    key: Key,
    first: int,
    values: Array,
    counts: Array,
    edges: Array,
    replace: bool,
    responses: Array,
    scatter: Array,
) -> None:
    """Each copy gets the value of a random copy of its stratum, with replacement or without.

    A row's share of each value in turn is a conditional binomial, or a hypergeometric.
    """
    stream, left = np.empty(NARROW, np.uint64), np.empty(counts.size, np.int64)
    for r in range(start, stop):
        seed(stream, key, first + r)
        for stratum in range(edges.size - 1):
            low, high, size = edges[stratum], edges[stratum + 1], np.int64(0)
            for j in range(low, high):
                left[j] = counts[j]
                size += counts[j]
            for i in range(low, high):
                draws, others, total, squares = counts[i], size, 0.0, 0.0
                for j in range(low, high):
                    if draws and left[j]:
                        if replace:
                            taken = binomial(stream, draws, left[j] / others)
                        else:
                            taken = hypergeometric(stream, others, left[j], draws)
                        draws, others = draws - taken, others - left[j]
                        left[j] -= 0 if replace else taken
                        total += taken * values[j]
                        squares += taken * values[j] ** 2
                size -= 0 if replace else counts[i]
                responses[r, i] = total / math.sqrt(counts[i])
                scatter[r, i] = max(squares - responses[r, i] ** 2, 0.0)
