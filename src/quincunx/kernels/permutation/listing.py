"""Every table of counts that a permutation can make, with its chance, one cell after another.

Given the earlier cells, a cell's count is hypergeometric: its row draws from what the columns have
left. Where rows are split, it is binomial: each copy takes any of the ways that are left.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.statistics.weighted_sums import TILE

_LOG_OF_LEAST = -745.0  # a smaller chance is 0 as a float


@routine
def _log_ratio(k: float, draws: float, marked: float, others: float, is_split: bool) -> float:
    """The chance of k over that of k - 1, which unlike factorials keeps its digits."""
    if is_split:
        return math.log((draws - k + 1) / (k * others))
    return math.log((marked - k + 1) * (draws - k + 1) / (k * (others - draws + k)))


@routine
def _support(
    draws: float, marked: float, others: float, is_split: bool, floor: float
) -> tuple[float, float, float]:
    """The least and the greatest count that may reach a log chance, and that of the least."""
    least, greatest = max(draws - others, 0.0), min(marked, draws)
    mode = (draws + 1) * (marked + 1) / (marked + others + 2)
    if is_split:
        least, greatest, mode = 0.0 if others else draws, draws, (draws + 1) / (others + 1)
    low = high = min(max(np.floor(mode), least), greatest)
    below, above, total = 0.0, 0.0, 1.0
    while low > least and below > floor:
        below -= _log_ratio(low, draws, marked, others, is_split)
        low, total = low - 1, total + math.exp(below)
    while high < greatest and above > floor:
        above += _log_ratio(high + 1, draws, marked, others, is_split)
        high, total = high + 1, total + math.exp(above)
    return low, high, below - math.log(total)


@kernel
def list_tables(
    start: int,
    stop: int,
    sets: Array,
    steps: Array,
    margins: Array,
    is_split: bool,
    counts: Array,
    tiles: Array,
    chances: Array,
) -> None:
    """Count each data set's tables, up to one more than ``counts`` holds; list them if asked.

    A row of ``steps`` is a cell, the places of its row and its column in ``margins``, and the end
    of its table's columns there. Those of a data set lie between two ``sets``. ``tiles`` is (tiles,
    cells, 64) and ``chances`` is (sets, tables), or both are empty.
    """
    left, state = margins.astype(np.float64), np.empty((3, len(steps)))
    values, highs, logs = state[0], state[1], state[2]
    for own in range(start, stop):
        step, found, is_new = sets[own], 0, True
        while step >= sets[own] and found <= counts[own]:
            if step == sets[own + 1]:
                if chances.size:
                    chances[own, found] = math.exp(logs[step - 1])
                    for done in range(sets[own], step):
                        tiles[found // TILE, steps[done, 0], found % TILE] = values[done]
                step, found, is_new = step - 1, found + 1, False
                continue
            row, column, others = steps[step, 1], steps[step, 2], 0.0
            if not is_new:
                left[row] += values[step]
                left[column] += values[step]
            for later in range(column + 1, steps[step, 3]):
                others += 1.0 if is_split else left[later]
            draws, marked = left[row], left[column]
            if is_new:
                before = logs[step - 1] if step > sets[own] else 0.0
                floor = _LOG_OF_LEAST - before
                values[step], highs[step], first = _support(draws, marked, others, is_split, floor)
                logs[step] = before + first
            elif values[step] < highs[step]:
                values[step] += 1
                logs[step] += _log_ratio(values[step], draws, marked, others, is_split)
            else:
                step -= 1
                continue
            left[row] -= values[step]
            left[column] -= values[step]
            step, is_new = step + 1, True
        counts[own] = found
