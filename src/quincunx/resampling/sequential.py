"""Tests that stop early, by ``stop_after`` or by ``stop_at``.

Replicate r is the same for an outcome whichever others are scored beside it. So those that have
stopped can be left out from time to time, and when that happens changes no answer.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.permutation.stopping import count_marks
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.results.pvalues import Tally
from quincunx.results.tails import FAMILY, Tails
from quincunx.runner import Runner, Task

_MOST_KEPT = 2**22  # values of a null distribution, unless the user asks for more
# Preparing to score an outcome afresh takes about as long as this many of its replicates.
_PREPARATION = 512


class Scoring(NamedTuple):
    """A task that gives (rows, replicates) scores for some ``rows`` of all, and their tails."""

    rows: Array
    tails: Tails
    task: Task


def checkpoints(count: int) -> list[int]:
    """Where to look at a run of ``count`` replicates: at whole tiles, ever further apart."""
    looks, tiles = [], 1
    while TILE * tiles < count:
        looks.append(TILE * tiles)
        tiles += -(-tiles // 2)
    return looks


class _Stopping:
    """``scoring_of(rows)`` scores at least those rows, or is None if they need all the others.

    With ``keep=None`` the scores are kept if the run turns out to be short.
    """

    def __init__(
        self,
        tails: Tails,
        task: Task,
        scoring_of: Callable[[Array], Scoring | None],
        rule: Any,
        keep: bool | None,
    ) -> None:
        size = tails.observed.size
        self._whole, self._scoring_of = Scoring(np.arange(size), tails, task), scoring_of
        self._rule = rule
        self._longest_kept = {True: math.inf, False: -1, None: _MOST_KEPT // size}[keep]
        self._counts = np.zeros((size, FAMILY + 1), np.int64)
        self._totals, self._running = np.zeros(size, np.int64), ~np.isnan(tails.observed)
        self._kept: list[tuple[Array, int, Array]] = []

    def run(self, count: int, runner: Runner) -> tuple[Tally, Callable[[], Array] | None]:
        """The tally, and if they were kept, a function that gives the scores."""
        for _ in runner.shown(self._chunks(count, replace(runner, progress=False)), count):
            pass
        is_kept = self._totals.max() <= self._longest_kept
        scores = functools.partial(_padded, self._kept, self._totals) if is_kept else None
        return self._tally(), scores

    def _tally(self) -> Tally:
        raise NotImplementedError

    def _reader(self, tails: Tails) -> Callable[[Array], Array]:
        """What is made of a chunk's scores, wherever they were computed."""
        raise NotImplementedError

    def _take(self, read: Array, rows: Array, n: int, count: int, is_look: bool) -> None:
        """Add ``n`` of the ``count`` replicates to the rows that are running, and stop some."""
        raise NotImplementedError

    def _chunks(self, count: int, runner: Runner) -> Generator[tuple[int, int, None]]:
        scoring, running = self._whole, self._running
        for first, end in itertools.pairwise([0, *checkpoints(count), count]):
            left = np.count_nonzero(running)
            if not left:
                return
            if (scoring.rows.size - left) * min(first, count - first) > _PREPARATION * left:
                scoring = self._scoring_of(np.flatnonzero(running)) or scoring
            (rows, tails, task), keep = scoring, first < self._longest_kept
            compute = functools.partial(_read, self._reader(tails), task.compute, keep)
            task = replace(task, compute=compute)
            with contextlib.closing(runner.chunks(task, end - first, first=first)) as chunks:
                for start, stop, (read, scores) in chunks:
                    if keep:
                        self._kept.append((rows[running[rows]], start, scores[running[rows]]))
                    self._take(read, rows, stop - start, count, is_look=stop == end)
                    yield start, stop, None
                    if not running[rows].any():
                        return


class SequentialTest(_Stopping):
    """Each outcome stops at its h-th extreme replicate (Besag and Clifford 1991); h is the rule."""

    def _tally(self) -> Tally:
        tails = replace(self._whole.tails, scale=None)
        return Tally(tails, self._counts, self._totals, False, self._rule)

    def _reader(self, tails: Tails) -> Callable[[Array], Array]:
        return tails.marks

    def _take(self, read: Array, rows: Array, n: int, count: int, is_look: bool) -> None:
        needed = self._whole.tails.counts_to_stop(min(self._rule, count + 1))
        count_marks(read, n, rows, needed, self._counts, self._totals, self._running)


class SettlingTest(_Stopping):
    """An outcome stops at a checkpoint once its side of a level, the rule, is settled.

    A data set's outcomes that are adjusted by max-T stop together.
    """

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._running[:], self._count = True, 0

    def _tally(self) -> Tally:
        tails = self._whole.tails
        total = self._totals if tails.scale is None or tails.n_sets > 1 else int(self._totals[0])
        return Tally(tails, self._counts, total, False, cut_short=total < self._count)

    def _reader(self, tails: Tails) -> Callable[[Array], Array]:
        return tails.count

    def _take(self, read: Array, rows: Array, n: int, count: int, is_look: bool) -> None:
        running, tails, self._count = self._running, self._whole.tails, count
        self._counts[rows] += read * running[rows, None]
        self._totals += n * running
        if is_look:
            settled = self._tally().settled(self._rule)
            sets = settled.size if tails.scale is None else tails.n_sets
            running.reshape(-1, sets)[:] &= ~settled.reshape(-1, sets).all(axis=0)


def _read(
    reader: Callable[[Array], Array],
    score: Callable[[int, int], Array],
    keep: bool,
    start: int,
    stop: int,
) -> tuple[Array, Any]:
    scores = score(start, stop)
    return reader(scores), scores if keep else None


def _padded(pieces: list[tuple[Array, int, Array]], totals: Array) -> Array:
    """(outcomes, replicates) scores, which are NaN after an outcome has stopped."""
    table = np.empty((totals.size, totals.max()))
    for rows, start, scores in pieces:
        table[rows, start : start + scores.shape[1]] = scores[:, : table.shape[1] - start]
    table[np.arange(table.shape[1]) >= totals[:, None]] = np.nan
    return table
