"""Containers whose rows are taken whole: matrices, frames, arrays of labels, lists of anything."""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import is_instance
from quincunx.data.numbers import is_missing

_LONGEST_FIXED_TEXT = 64  # NumPy compares fixed-width text quickly, but pads it all to the longest


@dataclass(frozen=True, eq=False)
class Records:
    """The library's own copy of an array, dense or sparse. Whatever it hands out is new."""

    held: Any

    @property
    def size(self) -> int:
        return int(self.held.shape[0])

    @property
    def layout(self) -> Any:
        """What two containers must share for rows to move between them."""
        return type(self.held), self.held.shape[1:], self.held.dtype.kind in "OSUT"

    def take(self, rows: Array) -> Any:
        return self.held.take(rows, axis=0) if type(self.held) is np.ndarray else self.held[rows]

    @property
    def width(self) -> int:
        """The values in a row."""
        return math.prod(self.held.shape[1:])

    def split(self, taken: Any, count: int, size: int) -> Iterable[Any]:
        """What `take` gave, in so many pieces of one size. That is quicker than taking each."""
        if type(taken) is np.ndarray:
            return taken.reshape(count, size, *taken.shape[1:])
        return (taken[start : start + size] for start in range(0, count * size, size))

    def copy(self) -> Any:
        return self.held.copy()

    def put(self, table: Any, name: Hashable, values: Any) -> Any:
        """A table that `take` or `copy` gave, with other values in one of its columns."""
        table[name] = values
        return table

    def column(self, name: Hashable) -> "Records":
        return records_of(self.held[name])

    def columns(self) -> dict[Any, "Records"]:
        """Those of a table; anything else is its own only column, with no name."""
        return {None: self}

    def joined(self, others: Sequence["Records"]) -> "Records":
        parts = [self.held, *(other.held for other in others)]
        if hasattr(self.held, "tocsr"):
            return Records(sys.modules["scipy.sparse"].vstack(parts, "csr"))
        return type(self)((np.ma if np.ma.isMA(self.held) else np).concatenate(parts))

    def renumbered(self) -> "Records":
        """The same, but handing out rows without their labels."""
        return self

    def missing(self) -> Array:
        """Which rows lack a value."""
        if hasattr(self.held, "tocsr"):
            return np.isnan(self.held @ np.zeros(self.held.shape[1]))
        values, kind = np.asarray(self.held), self.held.dtype.kind
        if kind == "O":
            found = np.array([not np.ndim(v) and is_missing(v) for v in values.flat], bool)
        else:
            found = values != values if kind in "fcmM" else np.zeros(values.shape, bool)
        found = found.reshape(values.shape) | np.ma.getmask(self.held)
        return np.asarray(found.any(axis=tuple(range(1, found.ndim))))

    def numbers(self) -> Array | None:
        """Its values, if they are real numbers."""
        values = None if hasattr(self.held, "tocsr") else np.asarray(self.held)
        return values if values is not None and values.dtype.kind in "iuf" else None


class _List(Records):
    """Objects of any kind, which are handed out as a list."""

    def take(self, rows: Array) -> Any:
        return self.held[rows].tolist()

    def copy(self) -> Any:
        return self.held.tolist()


def _copies_on_write() -> bool:
    """From version 3 pandas itself copies whatever is written to."""
    return bool(sys.modules["pandas"].__version__ >= "3")


@dataclass(frozen=True, eq=False)
class _Pandas(Records):
    """An index of plain row numbers is made afresh, since repeats in it upset alignment."""

    keeps_index: bool = False

    @property
    def layout(self) -> Any:
        return type(self.held), self.held.ndim > 1 and list(self.held.columns)

    def take(self, rows: Array) -> Any:
        return self._indexed(self.held.take(rows))

    def _indexed(self, taken: Any) -> Any:
        if not self.keeps_index:
            taken.index = sys.modules["pandas"].RangeIndex(len(taken))
        return taken

    def split(self, taken: Any, count: int, size: int) -> Iterable[Any]:
        pieces = super().split(taken.iloc, count, size)
        return map(self._indexed, pieces if _copies_on_write() else (p.copy() for p in pieces))

    def copy(self) -> Any:
        return self.held.copy(deep=not _copies_on_write())

    def column(self, name: Hashable) -> Records:
        values = self.held[name]
        return Records(values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array)

    def columns(self) -> dict[Any, Records]:
        if self.held.ndim == 1:
            return {None: self}
        return {name: _Pandas(values) for name, values in self.held.items()}

    def joined(self, others: Sequence[Records]) -> Records:
        parts = [self.held, *(other.held for other in others)]
        return replace(self, held=sys.modules["pandas"].concat(parts))

    def renumbered(self) -> Records:
        return replace(self, keeps_index=False)

    def missing(self) -> Array:
        return np.asarray(np.reshape(self.held.isna().to_numpy(), (self.size, -1)).any(axis=1))


class _Polars(Records):
    @property
    def layout(self) -> Any:
        return type(self.held), getattr(self.held, "columns", None)

    def take(self, rows: Array) -> Any:
        """Unsigned numbers spare Polars a search for negative ones."""
        return self.held[rows.astype(np.uint32)]

    def copy(self) -> Any:
        return self.held.clone()

    def put(self, table: Any, name: Hashable, values: Any) -> Any:
        series = sys.modules["polars"].Series(name, values)
        return table.replace_column(table.get_column_index(name), series)

    def columns(self) -> dict[Any, Records]:
        if not hasattr(self.held, "columns"):
            return {None: self}
        return {values.name: _Polars(values) for values in self.held}

    def joined(self, others: Sequence[Records]) -> Records:
        parts = [self.held, *(other.held for other in others)]
        how = "vertical_relaxed" if hasattr(self.held, "columns") else "vertical"
        return _Polars(sys.modules["polars"].concat(parts, how=how, rechunk=True))

    def missing(self) -> Array:
        columns = (c.held for c in self.columns().values())
        found = [(c.fill_nan(None) if c.dtype.is_float() else c).is_null() for c in columns]
        return np.any([mask.to_numpy() for mask in found], axis=0)


class _Columns(Records):
    """A dict of columns, each held as records of its own."""

    @property
    def size(self) -> int:
        return int(next(iter(self.held.values())).size)

    @property
    def layout(self) -> Any:
        return {name: values.layout for name, values in self.held.items()}

    def take(self, rows: Array) -> Any:
        return {name: values.take(rows) for name, values in self.held.items()}

    @property
    def width(self) -> int:
        return sum(values.width for values in self.held.values())

    def split(self, taken: Any, count: int, size: int) -> Iterable[Any]:
        columns = (values.split(taken[name], count, size) for name, values in self.held.items())
        return (dict(zip(self.held, piece)) for piece in zip(*columns))

    def copy(self) -> Any:
        return {name: values.copy() for name, values in self.held.items()}

    def column(self, name: Hashable) -> Records:
        return self.held[name]

    def columns(self) -> dict[Any, Records]:
        return dict(self.held)

    def joined(self, others: Sequence[Records]) -> Records:
        return _Columns({k: v.joined([o.held[k] for o in others]) for k, v in self.held.items()})

    def renumbered(self) -> Records:
        return _Columns({name: values.renumbered() for name, values in self.held.items()})

    def missing(self) -> Array:
        return np.any([values.missing() for values in self.held.values()], axis=0)


def records_of(data: Any) -> Records:
    """A copy, so that nothing the user does later can change a result."""
    if is_instance(data, "pandas", "Series", "DataFrame"):
        index = data.index
        is_plain = index.dtype.kind in "iu" and index.name is None
        return _Pandas((data.reset_index(drop=True) if is_plain else data).copy(), not is_plain)
    if is_instance(data, "polars", "Series", "DataFrame"):
        return _Polars(data.rechunk().clone())
    if isinstance(data, Mapping):
        return _Columns({name: records_of(values) for name, values in data.items()})
    if hasattr(data, "tocsr"):
        return Records(data.tocsr(copy=True))
    if isinstance(data, list | tuple):
        if all(isinstance(item, str) for item in data):
            is_short = max(map(len, data), default=0) <= _LONGEST_FIXED_TEXT
            return Records(np.array(data, str if is_short else object))
        if (numbers := _as_numbers(data)) is None:
            return _List(np.fromiter(data, object, len(data)))
        return Records(numbers)
    return Records(data.copy() if np.ma.isMA(data) else np.array(data, order="C"))


def _as_numbers(items: Sequence[Any]) -> Array | None:
    try:
        values = np.array(items)
    except ValueError:  # rows of different lengths
        return None
    return values if values.dtype.kind in "biufc" else None
