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
        if outcomes < _LEAST_OUTCOMES or units > BLOCK or sets > 1 or summands.statistic.users_own:
            return None
        ordered = np.zeros((outcomes + -outcomes % TOGETHER, len(features) // outcomes, units))
        ordered[:outcomes] = features.reshape(-1, outcomes, units).swapaxes(0, 1)
        return cls(summands, ordered.reshape(len(ordered) // TOGETHER, -1, units))

    def task(self, compute: Callable[[int, int], Array], cost: float) -> Task:
        """``compute(first_tile, width)`` gives so many replicates, which are then never copied."""

        def of_range(start: int, stop: int) -> Array:
            return compute(start // TILE, stop - start + start % TILE)[..., start % TILE :]

        footprint = 9 * TOGETHER * len(self.features) + 8 * self.features.shape[-1]
        return Task(of_range, cost, footprint, TILE, room=_ROOM)

    def values(self, weights: Array, spans: Array, width: int) -> tuple[Array, Array | None]:
        """As `Summands.values`, with the outcomes along one axis; see `run_on_outcomes`."""
        program, constants = self.summands.program
        return program.run_under(constants, weights, spans, self.features, width)
