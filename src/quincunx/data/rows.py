"""The one reader: from columns to complete rows, for every call in the library."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.frames import shared_index
from quincunx.data.numbers import refuse_missing


@dataclass
class Rows:
    """Columns that are matched row by row.

    Attributes
    ----------
    taken : each row's position in the user's data; None if these are all of them.
    n_omitted : the rows that `complete` left out.
    """

    columns: Mapping[Hashable, Column]
    size: int
    taken: Array | None = None
    n_omitted: int = 0

    @classmethod
    def read(cls, columns: Mapping[Any, Column], omit: bool | None) -> "Rows":
        """Check lengths, indexes and missing values. ``omit`` is None if it is no option."""
        first, size, indexes, incomplete = None, 0, [], None
        for name, values, missing, index, levels in columns.values():
            if first is None:
                first, size = name, values.shape[-1]
            elif values.shape[-1] != size:
                raise ValueError(
                    f"{name} has {values.shape[-1]:,} {'values' if levels is None else 'labels'} "
                    f"for {size:,} rows of {first}; they are matched row by row, so they must have "
                    "the same length"
                )
            if index is not None:
                indexes.append((name, index))
            if missing is not None and not omit:
                incomplete = incomplete or (missing, name)
        if indexes:
            shared_index(indexes)
        if incomplete:
            refuse_missing(*incomplete, has_policy=omit is not None)
        return cls(columns, size)

    def __getitem__(self, key: Hashable) -> Array:
        return self.columns[key].values

    def get(self, key: Hashable) -> Array | None:
        return self[key] if key in self.columns else None

    @property
    def positions(self) -> Array:
        return np.arange(self.size) if self.taken is None else self.taken

    @property
    def index(self) -> Any:
        """The index of the user's rows, while these are all of them."""
        return next((c.index for c in self.columns.values() if c.index is not None), None)

    @functools.cached_property
    def is_complete(self) -> Array:
        """Which rows have no missing value."""
        complete = np.ones(self.size, bool)
        for column in self.columns.values():
            if column.missing is not None and self.size:
                complete &= ~column.missing.reshape(-1, self.size).any(axis=0)
        return complete

    def take(self, rows: Array, n_omitted: int = 0) -> "Rows":
        columns = {key: column.take(rows) for key, column in self.columns.items()}
        return Rows(columns, rows.size, rows if self.taken is None else self.taken[rows], n_omitted)

    def complete(self) -> "Rows":
        for column in self.columns.values():
            if column.missing is not None:
                kept = np.flatnonzero(self.is_complete)
                return self.take(kept, self.size - kept.size)
        return self

    def require_some(self) -> "Rows":
        """The complete rows, of which there must be one at least."""
        rows = self.complete()
        if self.columns and not rows.size:
            if self.size:
                raise ValueError("every row has a missing value, so there are no complete rows")
            name = next(iter(self.columns.values())).name
            raise ValueError(f"{name} is empty; it needs at least one value")
        return rows
