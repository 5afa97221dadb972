"""Several data sets laid end to end along a last axis."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array

_ROWS_AT_ONCE = 2**20


class Offsets:
    """Data set i has the rows from ``edges[i]`` to ``edges[i + 1]``.

    What is known of each set lies along a last axis too. No set's answer depends, in any bit, on
    the sets beside it.
    """

    def __init__(self, edges: Array) -> None:
        self.edges, self.starts, self.count = edges, edges[:-1], len(edges) - 1
        self.sizes = edges[1:] - self.starts

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of_one(size: int) -> "Offsets":
        return Offsets(np.array([0, size]))

    @classmethod
    def of_sizes(cls, sizes: Array) -> "Offsets":
        return cls(np.concatenate([[0], np.cumsum(sizes)]))

    @classmethod
    def of_nested(cls, outer: Array, inner: Array) -> "Offsets":
        """The inner codes that each outer code holds. They run from 0, in the outer's order."""
        outer_of = np.empty(inner.max() + 1, np.int64)
        outer_of[inner] = outer
        return cls.of_sizes(np.bincount(outer_of))

    def spans(self) -> Array:
        """Each set's first row, end and number, as `tile_sums` takes them."""
        return np.array([self.starts, self.edges[1:], np.arange(self.count)]).T.copy()

    def owners(self) -> Array:
        """The set of each row."""
        return np.repeat(np.arange(self.count), self.sizes)

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        """A ufunc over each set's rows, of which it must have some."""
        return operation.reduceat(values, self.starts, -1)

    def sum(self, values: Array) -> Array:
        """Each set's total. It must have some rows."""
        return np.add.reduceat(values, self.starts, -1)

    def to_rows(self, values: Any, low: int = 0, high: int | None = None) -> Any:
        """Each set's value, in a form that broadcasts against the rows from ``low`` to ``high``."""
        if self.count == 1 or np.ndim(values) == 0:
            return values
        sizes = self.sizes if high is None else np.diff(np.clip(self.edges, low, high))
        return np.repeat(values, sizes, -1)

    def each(self, function: Callable[[Array], Array], values: Array) -> Array:
        """A function that reduces a last axis, on each set. It is called once for each size."""
        return on_each_set(lambda parts: function(*parts), [values], [self])

    def within(self, function: Callable[[Array], Array], values: Array) -> Array:
        """The same for a function that keeps the length of a last axis, as sorting does."""
        if self.count == 1:
            return function(values)
        found = np.empty_like(values, function(values[..., :1]).dtype, "C")
        for _, (rows,) in by_sizes([self]):
            found[..., rows] = function(values.take(rows, -1))
        return found

    def argsort(self, values: Array) -> Array:
        """The rows in the order that sorts each set."""
        order = self.within(np.argsort, values)
        return order if self.count == 1 else order + self.to_rows(self.starts)

    def of_chosen(self, chosen: Array) -> "Offsets":
        """Those of the rows where a mask is true, or of each row taken so many times."""
        return Offsets(np.concatenate([[0], np.cumsum(chosen)])[self.edges])

    def take(self, sets: Array) -> tuple[Array, "Offsets"]:
        """The rows of some sets, and their offsets."""
        taken = Offsets.of_sizes(self.sizes[sets])
        shifts = np.repeat(self.starts[sets] - taken.starts, taken.sizes)
        return np.arange(shifts.size) + shifts, taken


def by_sizes(
    samples: Sequence[Offsets], sets: Array | None = None
) -> Iterator[tuple[Array, list[Array]]]:
    """Positions among ``sets`` that have the same sizes, and their (sets, rows) in each sample."""
    sets = np.arange(samples[0].count) if sets is None else sets
    sizes = np.array([sample.sizes[sets] for sample in samples])
    order = np.lexsort(sizes)
    ends = np.flatnonzero(np.diff(sizes[:, order], append=-1).any(axis=0)) + 1
    for start, end in itertools.pairwise([0, *ends.tolist()]):
        own = sizes[:, order[start]].tolist()
        step = max(1, _ROWS_AT_ONCE // sum(own))
        for low in range(start, end, step):
            chosen = order[low : min(low + step, end)]
            yield (
                chosen,
                [s.starts[sets[chosen], None] + np.arange(n) for s, n in zip(samples, own)],
            )


def on_each_set(
    function: Callable[[Sequence[Array]], Array], samples: Sequence[Array], sets: Sequence[Offsets]
) -> Array:
    """`Offsets.each`, for a function of several samples."""
    if sets[0].count == 1:
        return function(samples)[..., None]
    parts = [
        (chosen, function([sample.take(own, -1) for sample, own in zip(samples, rows)]))
        for chosen, rows in by_sizes(sets)
    ]
    found = np.empty((*parts[0][1].shape[:-1], sets[0].count))
    for chosen, part in parts:
        found[..., chosen] = part
    return found


def in_every_row(mask: Array, offsets: Offsets | None) -> Array:
    """Whether it is true all along its last axis, or in a batch for each data set."""
    return (
        np.logical_and.reduce(mask, -1) if offsets is None else offsets.reduce(np.logical_and, mask)
    )
