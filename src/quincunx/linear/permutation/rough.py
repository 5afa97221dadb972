"""Counting the tails and max-T of many responses from products of 16-bit integers."""

import functools
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.linear.rough_responses import LANES, ONE, TOGETHER, rough_shares
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.results.tails import Tails
from quincunx.runner import Task, spread

_ROWS_PER_COLUMN = 4  # with fewer, the nuisance often leaves too little to divide by
_SINGLE = float(np.finfo(np.float32).eps)
_SIGNS = {"less": (-1.0, -1.0), "greater": (1.0, 1.0)}
ROOM = 2**24  # bytes of a chunk, whose scores are then counted from the last-level cache


def _is_quicker(responses: int, p: int, n: int) -> bool:
    """In processor cycles for each score, as measured.

    Some are found again: a few maxima of each replicate, and a share that grows with the rows,
    since the bound on rounding rises as the effects fall.
    """
    saved, doubted = 0.1 * p * n - 6, 4 / responses + 4e-5 * n
    return n >= _ROWS_PER_COLUMN * p and saved > doubted * (60 + n * (2 + p / 4))


def _rounded(rows: Array, spare: int) -> tuple[Array, float]:
    """Rows of length 1, filled out to an even length, and how far any of them has moved."""
    count, n = rows.shape
    scaled, whole = rows * ONE, np.zeros((count + spare, n + n % 2), np.int16)
    scaled -= np.rint(scaled, out=whole[:count, :n], casting="unsafe")
    return whole, float(np.sqrt(np.einsum("ji,ji->j", scaled, scaled).max())) / ONE


def rough_task(
    residuals: Array, basis: Array, tested: int, tails: Tails, arrangements: Arrangements
) -> Task | None:
    """`Scorer.rough_task` for Freedman and Lane's test with classical errors, if it is quicker."""
    (p, n), ranking = basis.shape, tails.ranking
    if not ranking.size or not _is_quicker(ranking.size, p, n):
        return None
    columns, of_columns = _rounded(basis, 0)
    whole, of_words = _rounded(residuals[ranking], -ranking.size % TOGETHER)
    words = whole.view(np.int32).reshape(-1, TOGETHER, (n + 1) // 2).swapaxes(1, 2).copy()
    error = of_columns + of_words + of_columns * of_words + 4 * _SINGLE
    size = abs(tails.observed[ranking])
    cuts = np.column_stack([size, tails.tolerance[ranking] + 4 * _SINGLE * size]).astype(np.float32)
    model = (np.pad(basis, [(0, 0), (0, -n % LANES)]), columns, tested)
    responses = (np.ascontiguousarray(residuals), words, ranking, cuts)
    given = (*model, *responses, error, _SIGNS.get(tails.tail, (1.0, -1.0)))
    cost = (10 + 0.5 * p) * n + ranking.size * (1 + 0.015 * p * n)
    compute = functools.partial(_scores, arrangements, np.isnan(tails.observed), given, cost)
    return Task(compute, cost, 8 * len(residuals) + 4 * n, LANES, room=ROOM)


def _scores(
    arrangements: Arrangements, undefined: Array, given: Any, cost: float, start: int, stop: int
) -> Array:
    tiles = -(-(stop - start) // LANES)
    found = np.empty((undefined.size, tiles * LANES))
    found[undefined] = np.nan
    spread(rough_shares, tiles, arrangements.orders(start, stop), *given, found, cost=cost * LANES)
    return found[:, : stop - start]
