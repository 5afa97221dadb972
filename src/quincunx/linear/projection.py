"""Sums of features against rearranged residuals."""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.normal_equations import gathered_sums
from quincunx.kernels.statistics.row_sums import permuted_dots
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.runner import Task, require_memory, spread
from quincunx.runner.threads import thread_count

# With more features, reading them once for a tile of replicates beats reading them for each.
_MOST_DOTS = 6


def require_tiles(footprint: float, n: int) -> None:
    """Refuse a run whose threads could not each hold a tile of replicates."""
    require_memory(
        footprint * TILE * thread_count(),
        f"resampling a linear model of {n:,} rows",
        "use fewer rows, or set NUMBA_NUM_THREADS lower",
    )


def project(orders: Array, values: Array, features: Array, *, alone: bool = False) -> Array:
    """``features @ values[orders].T``, with bits that do not depend on the other orders.

    An order that is always taken ``alone`` is spared the work of a whole tile.
    """
    count, cost = len(orders), _cost(features)
    if alone or len(features) <= _MOST_DOTS:
        sums = np.empty((len(features), count))
        edges = np.array([0, features.shape[1]])
        spread(permuted_dots, count, orders, edges, values[None], features, sums, cost=cost)
        return sums
    tiles = -(-count // TILE)
    sums = np.zeros((len(features), tiles * TILE))
    spread(gathered_sums, tiles, orders, values, features, sums, cost=TILE * cost)
    return sums[:, :count]


def _cost(features: Array) -> float:
    return 20 + features.shape[1] * (0.4 + 0.04 * len(features))


def projecting_task(compute: object, features: Array, passes: float = 2) -> Task:
    """A task whose ``compute`` draws orders and calls `project`."""
    p, n = features.shape
    footprint, granule = 4 * n + 32 * p, 1
    if p > _MOST_DOTS:
        require_tiles(footprint, n)
        granule = TILE
    return Task(compute, passes * _cost(features), footprint, granule)  # type: ignore[arg-type]
