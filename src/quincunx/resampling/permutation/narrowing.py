"""Scoring only some of a test's outcomes or data sets, once the others have stopped."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT
from quincunx.statistics.base import Statistic

_SAME = 1e-9  # relative to a score


class Narrowing(NamedTuple):
    """``scorer_of(positions)`` makes a test's scorer for some of its ``size`` outcomes.

    In a batch the positions are those of data sets.
    """

    size: int
    scorer_of: Callable[[Array], Scorer | None]

    @classmethod
    def of_samples(
        cls, statistic: Statistic, samples: Samples, scorer_for: Callable[..., Scorer | None]
    ) -> "Narrowing":
        if samples.batch_shape:
            return cls(
                samples.batch_shape[0], lambda sets: scorer_for(statistic, samples.take(sets))
            )

        def scorer_of(positions: Array) -> Scorer | None:
            some = samples.outcome(np.unravel_index(positions, samples.shape))  # type: ignore[arg-type]
            return scorer_for(statistic.tried_on(some.arrays, some.dtypes), some)

        return cls(math.prod(samples.shape), scorer_of)


class Part(NamedTuple):
    """The ``scorer`` of some ``rows`` of the whole one's scores, and the key of its shuffles."""

    rows: Array
    scorer: Scorer
    key: Key


class Narrower:
    """Gives a scorer of fewer outcomes only if it is seen to score them as the whole one does.

    A user's function may let outcomes borrow from each other, as a moderated t does, or fail on a
    part of its table. All the outcomes are then scored to the end. A batch is narrowed to
    fewer data sets, which never borrow.
    """

    def __init__(self, whole: Scorer, narrowing: Narrowing | None, key: Key) -> None:
        self._whole, self._narrowing, self._key = whole, narrowing, key

    def _trial(self, scorer: Scorer) -> Array:
        scores = scorer.task(scorer.shuffles(self._key)).compute(0, PILOT)
        return np.column_stack([scorer.tails.observed, scores])

    @functools.cached_property
    def _expected(self) -> Array:
        return self._trial(self._whole)

    def __call__(self, wanted: Array) -> Part | None:
        """One whose rows include those ``wanted``."""
        size, narrowing = self._whole.tails.observed.size, self._narrowing
        if narrowing is None:
            return None
        count = narrowing.size
        if size % count or (positions := np.unique(wanted % count)).size == count:
            return None
        # Several values of a statistic, such as quantiles, share one outcome's data.
        rows = np.add.outer(np.arange(0, size, count), positions).ravel()
        if self._key.ndim == 1:
            return self._of_outcomes(narrowing, positions, rows)
        part = narrowing.scorer_of(positions)
        assert part is not None
        return Part(rows, self._measured(part, rows), self._key[positions])

    def _measured(self, part: Scorer, rows: Array) -> Scorer:
        whole, tails = self._whole, self._whole.tails
        if tails.scale is not None:  # as in a batch under max-T
            if not whole.knows_its_null:
                part.measure_from(tails.centre[rows], tails.scale[rows])
            part.tails = replace(part.tails, n_sets=part.design.n_sets)
            return part
        if whole.tail == "absolute" and not whole.knows_its_null:
            part.measure_from(tails.centre[rows], np.ones(rows.size))
        part.tails = replace(part.tails, scale=None)
        return part

    def _of_outcomes(self, narrowing: Narrowing, positions: Array, rows: Array) -> Part | None:
        whole, size = self._whole, self._whole.tails.observed.size
        try:
            with gathered_warnings():  # the whole test has given them
                part = narrowing.scorer_of(positions)
            if part is None or part.tails.observed.size != rows.size:
                return None
            found = self._trial(self._measured(part, rows))
        except Exception:
            if whole.is_opaque:
                return None
            raise
        slack = np.nan_to_num(np.broadcast_to(whole.rounding, size)[rows, None])
        is_same = np.isclose(found, self._expected[rows], _SAME, slack, equal_nan=True)
        return Part(rows, part, self._key) if is_same.all() else None
