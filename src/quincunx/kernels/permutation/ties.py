"""Finding the scores that may tie with the observed one."""

from quincunx.arrays import Array
from quincunx.jit.compile import kernel


@kernel
def count_near(
    start: int, stop: int, scores: Array, targets: Array, band: Array, counts: Array
) -> None:
    """Count each row's scores that lie within its ``band`` of either of its two ``targets``."""
    for j in range(start, stop):
        row, first, second, reach, near = scores[j], targets[0, j], targets[1, j], band[j], 0
        for r in range(row.size if reach >= 0 else 0):
            near += (abs(row[r] - first) <= reach) | (abs(row[r] - second) <= reach)
        counts[j] = near
