"""What the statistics of reweighted rows have in common."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.data.samples import Samples
from quincunx.jit.compile import Compiled
from quincunx.kernels.statistics.weighted_sums import TILE
from quincunx.runner import spread
from quincunx.statistics.base import Kernel, Statistic


class Prepared:
    """The rows of one group, or of groups that are taken jointly, ready to be weighted.

    Each row has the weight of its unit. ``tiles`` are (tiles, units, 64) weights, or (1, units)
    floats for a single replicate; ``weights`` are the data's own, in that second form. Answers
    have the outcomes along their first axis.

    Attributes
    ----------
    cost, footprint : nanoseconds and bytes for one replicate.
    """

    cost: float
    footprint: float = 64

    def under(self, tiles: Array) -> Array:
        """The statistic of each replicate."""
        raise NotImplementedError

    def without_each(self) -> Array:
        """The statistic without each row in turn. Joint groups' rows follow each other."""
        raise NotImplementedError

    def trials(self, weights: Array) -> Array | float:
        """How many rows stand behind it: a new one moves it by 1 / trials of its range."""
        return math.inf

    def disagreement(self, rival: Self, weights: Array) -> Array | float:
        """How far apart it and a rival on the same rows may put a new row, from 0 to 1."""
        return 1.0

    def departures(self, tiles: Array, weights: Array) -> Array:
        """For a distance, how far each replicate lies from the data, in the statistic's units."""
        raise NotImplementedError

    def null_df(self) -> Array:
        """For a distance, the degrees of freedom of its chi-square law under the null, or 0."""
        raise NotImplementedError


def lanes_of(tiles: Array) -> int:
    return TILE if tiles.ndim == 3 else 1


def walk(worker: Compiled, tiles: Array, sums: int, *arrays: Array, cost: float) -> Array:
    """Run a kernel over each tile and outcome; its answer is (sums, outcomes, replicates).

    The first array is (outcomes, rows), and ``cost`` is for one row and replicate.
    """
    (outcomes, rows), lanes = arrays[0].shape, lanes_of(tiles)
    out = np.empty((sums, outcomes, len(tiles) * lanes))
    spread(worker, len(tiles) * outcomes, tiles, *arrays, out, cost=cost * rows * max(lanes, 16))
    return out


def in_rows(sample: Array) -> Array:
    """A sample as (outcomes, rows)."""
    return sample.reshape(-1, sample.shape[-1])


def in_order(values: Array, order: Array) -> Array:
    """Each outcome's values in its own order."""
    return values[0].take(order) if len(values) == 1 else values.take(_flat(order))


def _flat(order: Array) -> Array:
    """As places in a flat array, which NumPy follows several times as fast as along an axis."""
    return np.asarray(order + order.shape[1] * np.arange(len(order))[:, None])


def filled_out(
    sample: Array, units: Array, sets: Offsets, blank: int, length: Any = 0
) -> tuple[Array, Array]:
    """A batch's sample and its units with the data sets as further outcomes, all of one length.

    That is by default the longest's. The added rows repeat their set's first, under the unit
    ``blank``, whose weight must be zero.
    """
    places = np.arange(length or sets.sizes.max())
    is_real = places < sets.sizes[:, None]
    rows = sets.starts[:, None] + is_real * places
    sample, units = sample.take(rows, -1), np.where(is_real, units[rows], blank)
    return sample, np.array(np.broadcast_to(units, sample.shape), order="C")


def unsorted(values: Array, order: Array) -> Array:
    """The inverse of `in_order`."""
    result = np.empty(values.shape, values.dtype)
    result.ravel()[_flat(order)] = values
    return result


@dataclass(frozen=True, kw_only=True, repr=False)
class Reweighted(Statistic):
    """A statistic that a `Prepared` computes, on the data and on resamples alike.

    Attributes
    ----------
    joint : it takes all its groups at once.
    distance_power : it is this power of the length of a vector of estimates, so that noise can
        only add to it; 0 if it is nothing of the kind.
    is_proportion : it is the share of successes among its `Prepared.trials`.
    upward : how many times as far a new row can raise it as lower it, relative to the room left.
    """

    kernel: ClassVar[Kernel] = "walk"
    dimension: tuple[int, ...] | None = ()
    rises_with_shift: bool | None = False
    joint: bool = False
    distance_power: int = 0
    is_proportion: bool = False
    upward: float = 1.0

    @property
    def is_contrast(self) -> bool:
        return not self.joint

    @property
    def has_exact_ties(self) -> bool:
        return False  # only the order of the data matters, or their equality

    def applies_to(self, batch: Samples) -> Any:
        """What it makes of labels depends on their classes, which must be the whole data's."""
        return not self.labels or batch.levels[0] is not None

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        """``samples`` are one of `parts`, and ``units`` has the unit of each row of each.

        Those are the same for every outcome, or shaped as the samples.
        """
        raise NotImplementedError

    def parts(self, samples: Sequence[Any]) -> list[Sequence[Any]]:
        """The samples that are prepared together."""
        return [samples] if self.joint else self.grouped(samples)

    def prepared(self, samples: Sequence[Array], units: Sequence[Array]) -> list[Prepared]:
        return list(map(self.prepare, self.parts(samples), self.parts(units)))

    def under(self, prepared: Sequence[Prepared], tiles: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.contrasted([part.under(tiles) for part in prepared])

    def __call__(self, samples: Sequence[Array]) -> Array:
        units = [np.zeros(sample.shape[-1], np.int64) for sample in samples]
        values = self.under(self.prepared(samples, units), np.ones((1, 1)))
        return values.reshape(samples[0].shape[:-1])

    def cost_on(self, size: int) -> float:
        return 25.0 * size
