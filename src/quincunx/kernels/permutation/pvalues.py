"""From each outcome's counts to its p-value."""

import math

from quincunx.arrays import Array
from quincunx.jit.compile import kernel

_ENOUGH_TO_SEE_MOVEMENT = 20


@kernel
def find_pvalues(
    counts: Array,
    observed: Array,
    totals: Array,
    exact: Array,
    rule: tuple[int, int, float],
    pvalues: Array,
    flags: Array,
) -> None:
    """``flags`` gets whether each outcome stopped, never moved, and is degenerate in any way.

    ``counts`` are those of `count_tails`. The ``rule`` has the two columns whose lesser count is
    the extreme one, doubled if they differ, and the count at which an outcome stops. There are
    ``totals`` and ``exact`` for each outcome, or one for all.
    """
    first, second, stop_after = rule
    for j in range(pvalues.size):
        total, is_exact = totals[j % totals.size], exact[j % exact.size]
        defined, extreme = total - counts[j, 3], min(counts[j, first], counts[j, second])
        is_stopped = extreme >= stop_after and not is_exact
        # The data are one more draw from the null. Besag and Clifford's h / L allows for that.
        extra = 0.0 if is_exact or is_stopped else 1.0
        share = (1 if first == second else 2) * ((extreme + extra) / (defined + extra))
        is_undefined = math.isnan(observed[j])
        pvalues[j] = math.nan if is_undefined else 1.0 if share > 1 else share
        is_tied = counts[j, 0] >= defined and counts[j, 1] >= defined
        is_unmoved = is_tied and (is_exact or total >= _ENOUGH_TO_SEE_MOVEMENT)
        flags[0, j], flags[1, j] = is_stopped, is_unmoved
        flags[2, j] = is_unmoved or is_undefined or counts[j, 3] > 0
