"""A statistic of sums with many outcomes and few rows, whose sums are too many for the cache."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.permutation.masks import BLOCK
from quincunx.kernels.statistics.outcomes import TOGETHER
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.runner import Task
from quincunx.statistics.programs import Bound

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
    """It gives the very bits of `Program.run`, so a data set may take either way."""

    bound: Bound
    features: Array

    @classmethod
    def of(cls, bound: Bound, features: Array) -> "ManyOutcomes":
        """From a program of one value, and (terms * outcomes, units) features."""
        outcomes, units = len(bound.constants), features.shape[1]
        ordered = np.zeros((outcomes + -outcomes % TOGETHER, len(features) // outcomes, units))
        ordered[:outcomes] = features.reshape(-1, outcomes, units).swapaxes(0, 1)
        return cls(bound, ordered.reshape(len(ordered) // TOGETHER, -1, units))

    def task(self, compute: Callable[[int, int], Array], cost: float) -> Task:
        return wide_task(compute, cost, TOGETHER * len(self.features), self.features.shape[-1])

    def values(self, weights: Array, spans: Array, width: int) -> tuple[Array, Array | None]:
        """Those of each outcome, and where their sums have cancelled; see `run_on_outcomes`."""
        program, constants, places = self.bound
        return program.run_under(constants, places, weights, spans, self.features, width)
