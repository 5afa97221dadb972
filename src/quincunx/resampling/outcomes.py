"""A named statistic of many outcomes and few rows, whose sums are too many for the cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.permutation.masks import BLOCK
from quincunx.kernels.statistics.outcomes import TOGETHER
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.resampling.summing import Summands
from quincunx.runner import Task

_LEAST_OUTCOMES = 64
_ROOM = 2**25


def is_wide(outcomes: int, units: int, sets: int) -> bool:
    """Whether a data set is alone, and has many outcomes whose sums round as in a batch."""
    return outcomes >= _LEAST_OUTCOMES and units <= BLOCK and sets == 1


def wide_task(compute: Callable[[int, int], Array], cost: float, outcomes: int, units: int) -> Task:
    """``compute(first_tile, width)`` gives just so many replicates, which are then not copied."""

    def of_range(start: int, stop: int) -> Array:
        return compute(start // TILE, stop - start + start % TILE)[..., start % TILE :]

    return Task(of_range, cost, 9 * outcomes + 8 * units, TILE, room=_ROOM)


@dataclass
class ManyOutcomes:
    """It gives the very bits of `Summands.values`, so a data set may take either way."""

    summands: Summands
    features: Array

    @classmethod
    def of(cls, summands: Summands, features: Array) -> "ManyOutcomes | None":
        """From (terms * outcomes, units) features, if they are of a lone data set that gains."""
        *shape, sets = summands.origins[0].shape[1:]
        outcomes, units = math.prod(shape), features.shape[1]
        if not is_wide(outcomes, units, sets) or summands.statistic.users_own:
            return None
        ordered = np.zeros((outcomes + -outcomes % TOGETHER, len(features) // outcomes, units))
        ordered[:outcomes] = features.reshape(-1, outcomes, units).swapaxes(0, 1)
        return cls(summands, ordered.reshape(len(ordered) // TOGETHER, -1, units))

    def task(self, compute: Callable[[int, int], Array], cost: float) -> Task:
        return wide_task(compute, cost, TOGETHER * len(self.features), self.features.shape[-1])

    def values(self, weights: Array, spans: Array, width: int) -> tuple[Array, Array | None]:
        """As `Summands.values`, with the outcomes along one axis; see `run_on_outcomes`."""
        program, constants = self.summands.program
        return program.run_under(constants, weights, spans, self.features, width)
