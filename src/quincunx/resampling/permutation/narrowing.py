"""Scoring only some of a test's outcomes, once the others have stopped."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.errors import gathered_warnings
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.resampling.tolerance import PILOT
from quincunx.statistics.base import Statistic

_SAME = 1e-9  # relative to a score


@dataclass(frozen=True)
class Narrowing:
    """``scorer_of(positions)`` makes a test's scorer for some of the data's ``n_outcomes``."""

    n_outcomes: int
    scorer_of: Callable[[Array], Scorer | None]

    @classmethod
    def of_samples(
        cls,
        statistic: Statistic,
        samples: Samples,
        scorer_for: Callable[..., Scorer | None],
    ) -> "Narrowing":
        def scorer_of(positions: Array) -> Scorer | None:
            some = samples.outcome(np.unravel_index(positions, samples.shape))  # type: ignore[arg-type]
            return scorer_for(statistic.tried_on(some.arrays, some.dtypes), some)

        return cls(math.prod(samples.shape), scorer_of)


class Narrower:
    """Gives a scorer of fewer outcomes only if it is seen to score them as the whole one does.

    A user's function may let outcomes borrow from each other, as a moderated t does, or fail on a
    part of its table. All the outcomes are then scored to the end.
    """

    def __init__(self, whole: Scorer, narrowing: Narrowing | None, key: Key) -> None:
        self._whole, self._narrowing, self._key = whole, narrowing, key

    def _trial(self, scorer: Scorer) -> Array:
        scores = scorer.task(scorer.shuffles(self._key)).compute(0, PILOT)
        return np.column_stack([scorer.tails.observed, scores])

    @functools.cached_property
    def _expected(self) -> Array:
        return self._trial(self._whole)

    def __call__(self, wanted: Array) -> tuple[Array, Scorer] | None:
        """Rows of the whole scorer's scores that include those ``wanted``, and their scorer."""
        whole, size = self._whole, self._whole.tails.observed.size
        if self._narrowing is None or size % (count := self._narrowing.n_outcomes):
            return None
        positions = np.unique(wanted % count)
        if positions.size == count:
            return None
        # Several values of a statistic, such as quantiles, share one outcome's data.
        rows = np.add.outer(np.arange(0, size, count), positions).ravel()
        try:
            with gathered_warnings():  # the whole test has given them
                part = self._narrowing.scorer_of(positions)
            if part is None or part.tails.observed.size != rows.size:
                return None
            if whole.tail == "absolute" and not whole.knows_its_null:
                part.measure_from(whole.tails.centre[rows], np.ones(rows.size))
            part.tails = replace(part.tails, scale=None)
            found = self._trial(part)
        except Exception:
            if whole.is_opaque:
                return None
            raise
        slack = np.nan_to_num(np.broadcast_to(whole.rounding, size)[rows, None])
        is_same = np.isclose(found, self._expected[rows], _SAME, slack, equal_nan=True)
        return (rows, part) if is_same.all() else None
