"""One rearranged variable against many outcomes, as a matrix product."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel
from quincunx.kernels.linear.responses import COLUMNS, LANES, project_columns
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def many_dots(
    start: int, stop: int, picks: Array, moved: Array, outcomes: Array, scores: Array
) -> None:
    """``scores[:, r] = outcomes @ moved[picks[r]]``, for an item of `LANES` replicates.

    With nothing ``moved``, ``picks`` are (tiles, units) masks, and the chosen units are added up.
    Scores are only written, so no thread waits for another's cache.
    """
    (count, width), units = scores.shape, outcomes.shape[1]
    rows, dots = np.empty((units, LANES)), np.empty((count + COLUMNS, LANES))
    for item in range(start, stop):
        first = item * LANES
        lanes = min(LANES, width - first)
        if moved.size:
            for lane in range(LANES):
                order = picks[first + min(lane, lanes - 1)]
                for unit in range(units):
                    rows[unit, lane] = moved[order[unit]]
        else:
            for unit in range(units):
                word = np.int64(picks[first // TILE, unit]) >> first % TILE
                for lane in range(LANES):
                    rows[unit, lane] = word >> lane & 1
        for j in range(0, count, COLUMNS):
            project_columns(rows, outcomes, j, dots)
        for j in range(count):
            own = scores[j, first:]
            for lane in range(lanes):
                own[lane] = dots[j, lane]
