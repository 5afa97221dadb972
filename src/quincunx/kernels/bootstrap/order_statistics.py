"""Order statistics of resamples, without sorting any."""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit.compile import kernel
from quincunx.kernels.random.streams import NARROW, seed
from quincunx.kernels.random.variates import standard_gamma


@kernel
def bootstrap_order_statistics(
    start: int,
    stop: int,
    key: Key,
    first: int,
    ordered: Array,
    ends: Array,
    ranks: Array,
    values: Array,
) -> None:
    """The values at rising ``ranks`` (from 0) of bootstrap resamples, in O(1) time each.

    A draw is ``ordered[floor(n U)]``, which rises with the uniform U, so only the order
    statistics of n uniforms are needed. Their gaps are gamma variates over their common total.
    Unless ``ends`` is empty, the values have counts, of which those are the running totals.
    """
    stream, n = np.empty(NARROW, np.uint64), ends[-1] if ends.size else ordered.size
    for r in range(start, stop):
        seed(stream, key, first + r)
        total, previous = 0.0, -1
        for j in range(ranks.size):
            total += standard_gamma(stream, float(ranks[j] - previous))
            values[j, r], previous = total, ranks[j]
        scale = n / (total + standard_gamma(stream, float(n - previous)))
        for j in range(ranks.size):
            row = int(values[j, r] * scale)
            row = row if row < n else n - 1
            if ends.size:
                rank, row, high = row, 0, ends.size - 1
                while row < high:
                    middle = (row + high) // 2
                    row, high = (middle + 1, high) if ends[middle] <= rank else (row, middle)
            values[j, r] = ordered[row]
