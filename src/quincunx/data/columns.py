"""One column of the user's data, as numbers, truth values or labels."""

from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.frames import index_of, plain_integers
from quincunx.data.labels import encode
from quincunx.data.numbers import find_missing, to_floats
from quincunx.data.text import is_long_text

_LONG = 2**15  # values; fewer are sooner searched than their container is asked


class Column(NamedTuple):
    """
    Attributes
    ----------
    name : what messages call it.
    values : with rows along the last axis. Labels are codes, from 0.
    missing : which values are missing; None if none is.
    index : the labels that the user's container gave its rows, if any.
    levels : the label of each code.
    """

    name: str
    values: Array
    missing: Array | None = None
    index: Any = None
    levels: Any = None

    def take(self, rows: Array) -> "Column":
        missing = None if self.missing is None else self.missing.take(rows, axis=-1)
        return Column(self.name, self.values.take(rows, axis=-1), missing, None, self.levels)

    def decoded(self) -> Array:
        """The values, with labels in place of codes."""
        if self.levels is None:
            return self.values
        return np.fromiter([*self.levels, None], object)[self.values]


def of_floats(floats: Array, name: str, source: Any = None) -> Column:
    """Floats that were read from ``source``. NaN is missing, and an infinity is an error."""
    is_whole = floats.size > _LONG and plain_integers(source) is not None
    return Column(name, floats, None if is_whole else find_missing(floats, name), index_of(source))


def of_codes(codes: Array, levels: Any, name: str, index: Any) -> Column:
    missing = codes < 0
    return Column(name, codes, missing if count(missing) else None, index, levels)


def read_numbers(values: Any, name: str, *, may_be_infinite: bool = False) -> Column:
    floats = to_floats(values, name)
    if floats.ndim > 1 and floats.shape[1:] != (1,):
        raise ValueError(f"{name} has shape {floats.shape} but must have one value for each row")
    floats = floats.ravel()
    if may_be_infinite and count(np.isinf(floats)):
        return of_floats(np.sign(floats), name, values)._replace(values=floats)
    return of_floats(floats, name, values)


def read_labels(values: Any, name: str) -> Column:
    return of_codes(*encode(values, name), name, index_of(values))


def read_variable(values: Any, name: str, *, may_be_infinite: bool = False) -> Column:
    """Numbers if it holds numbers, truth values if it holds those, and otherwise labels."""
    if is_long_text(values):
        return read_labels(values, name)
    try:
        column = read_numbers(values, name, may_be_infinite=may_be_infinite)
    except TypeError:
        return read_labels(values, name)
    if getattr(getattr(values, "dtype", None), "kind", "O") in "fiu":
        return column
    if column.missing is None and column.values[:1].tolist() not in ([0], [1]):
        return column
    ones = column.values == 1
    present = ones | (column.values == 0)
    if not (present if column.missing is None else present | column.missing).all():
        return column
    # Truth values with gaps are stored as objects, so the dtype does not tell.
    first = np.asarray(values).flat[present.argmax()] if present.any() else None
    return column._replace(values=ones) if isinstance(first, bool | np.bool_) else column
