"""Data that were recorded to a few decimals, as the whole numbers that they stand for."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from quincunx.arrays import EPSILON, Array, count
from quincunx.data.numbers import for_kernels
from quincunx.data.offsets import Offsets
from quincunx.kernels.permutation.decimals import scale_to_whole
from quincunx.resampling.permutation.assembly import interleaved
from quincunx.runner import spread


class Decimals:
    """One variable, in units in which its decimal columns are whole.

    A column is one outcome of one data set, and they are numbered outcome after outcome.

    Attributes
    ----------
    scaled : (outcomes, rows), the values times their column's ``scale``.
    is_decimal : the columns whose ties must be decided exactly.
    is_whole : those among them whose scaled values floats hold exactly.
    is_scaled : whether any value may have changed.
    """

    def __init__(self, values: Array, sets: Offsets | None = None) -> None:
        sets = sets or Offsets.of_one(values.shape[-1])
        values = for_kernels(values).reshape(-1, values.shape[-1])
        columns = values.shape[0] * sets.count
        self.scaled, self.scale = np.empty(values.shape), np.empty(columns)
        flags = np.empty((3, columns), bool)
        arguments = (values, sets.edges, self.scaled, self.scale, flags)
        spread(scale_to_whole, columns, *arguments, cost=500 + 3 * values.size / columns)
        self.is_decimal, self.is_whole = flags[0], flags[1]
        self.is_scaled = count(flags[2]) > 0


@np.errstate(over="ignore")
def size_in_gaps(values: Array) -> Array:
    """The largest size along the last axis, over the least gap between two distinct values."""
    gaps = np.diff(np.sort(values))
    return np.asarray(abs(values).max(axis=-1) / gaps.min(-1, where=gaps > 0, initial=np.inf))


def as_written(values: Array, sets: Offsets | None = None) -> Array:
    """Decimals without the blur of float32 or of a subtraction. If they have none, this array."""
    sets = sets or Offsets.of_one(values.shape[-1])
    if not (found := Decimals(values, sets)).is_scaled:
        return values
    written = (found.scaled / sets.to_rows(found.scale.reshape(-1, sets.count))).reshape(
        values.shape
    )
    is_blurred = abs(written - values) > 4 * EPSILON * abs(written)
    return np.where(is_blurred, written, values) if count(is_blurred) else values


def as_decimals(arrays: Sequence[Array]) -> list[Array]:
    """Each float as the shortest decimal that reads back as it."""
    result = []
    for array in arrays:
        distinct, which = np.unique(array, return_inverse=True)
        result.append(np.array([Decimal(repr(value)) for value in distinct.tolist()])[which])
    return result


def differences(first: Array, second: Array, sets: Offsets | None = None) -> Array:
    """``first - second``; of decimals, the float nearest to their exact difference."""
    sets = sets or Offsets.of_one(first.shape[-1])
    both = Decimals(interleaved([first, second]), Offsets(2 * sets.edges))
    scale = sets.to_rows(both.scale.reshape(-1, sets.count))
    return ((both.scaled[:, ::2] - both.scaled[:, 1::2]) / scale).reshape(first.shape)
