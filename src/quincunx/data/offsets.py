"""Several data sets laid end to end along a last axis."""

import functools
from typing import Any

import numpy as np

from quincunx.arrays import Array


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

    def of_chosen(self, chosen: Array) -> "Offsets":
        """Those of the rows where a mask is true."""
        return Offsets(np.concatenate([[0], np.cumsum(chosen)])[self.edges])

    def take(self, sets: Array) -> tuple[Array, "Offsets"]:
        """The rows of some sets, and their offsets."""
        taken = Offsets.of_sizes(self.sizes[sets])
        shifts = np.repeat(self.starts[sets] - taken.starts, taken.sizes)
        return np.arange(shifts.size) + shifts, taken
