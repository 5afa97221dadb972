"""The corrected ends of proportions, and of other quantities that few trials stand behind."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine
from quincunx.jit.simd import select, sqrt
from quincunx.jit.special import ndtri
from quincunx.jit.vector_math import at_least, at_most
from quincunx.kernels.intervals import columns as c


@pointer_routine
def _wilson(share: float, trials: float, z: float) -> float:
    """The proportion from which ``share`` lies z of its own standard errors (Wilson 1927)."""
    z /= sqrt(trials)
    share = at_most(at_least(share, 0.0), 1.0)  # a sum of two shares may round past 1
    end = (share + z * z / 2.0 + z * sqrt(share * (1.0 - share) + z * z / 4.0)) / (1.0 + z * z)
    return select(share == (z > 0.0), share, end)  # exactly 0 or 1, where rounding might miss it


@pointer_routine
def reaching_unseen_rows(q: Any, side: int, end: float) -> float:
    """An end at least as far out as z² more rows of the worst kind would move the estimate.

    Resamples hold only the kinds of row that were seen, so a classifier that made no mistake makes
    none in any of them. For a proportion of 0 or 1 this is Wilson's end. It shrinks as 1 / n, so
    with more rows, or away from the ends of the range, the replicates reach further.
    """
    z, estimate = ndtri(q[c.TAIL + side]), q[c.ESTIMATE]
    trials = q[c.LEAST_TRIALS] / select(side == 0, 1.0, q[c.UPWARD])
    reach = estimate + (q[c.LOW + side] - estimate) * (z * z) / (trials + z * z)
    is_further = (2 * side - 1) * (reach - end) > 0.0
    return select((trials < math.inf) & (z < 0.0) & is_further, reach, end)


@pointer_kernel
def score_ends(start: int, stop: int, table: Array) -> None:
    """Mend the ends of the rows that are flagged as having few trials."""
    for row in range(start, stop):
        q = pointer(table, row * c.WIDTH)
        if not int(q[c.FLAGS]) & c.FEW_TRIALS:
            continue
        estimate, less = q[c.ESTIMATE], q[c.LESS]
        for side in range(2):
            end, outward, tail = q[c.END + side], 2.0 * side - 1.0, q[c.TAIL + side]
            if q[c.TRIALS] > 0.0:
                z = -outward * ndtri(tail)
                end = q[c.WHOLE] * _wilson(estimate / q[c.WHOLE] + less, q[c.TRIALS], z)
                if q[c.LESS_TRIALS] > 0.0:
                    # Newcombe (1998) adds the squares of the proportions' distances to their ends.
                    second = _wilson(less, q[c.LESS_TRIALS], -z) - less
                    reach = np.hypot(end - estimate - less, second)
                    end = estimate + outward * select(tail < 0.5, reach, -reach)
                    textbook = q[c.TEXTBOOK + side]
                    end = select(outward * (end - textbook) > 0.0, end, textbook)
                    end = at_most(at_least(end, -1.0), 1.0)
            q[c.END + side] = reaching_unseen_rows(q, side, end)
