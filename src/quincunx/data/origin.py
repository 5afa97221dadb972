"""Where a model's rows lie in the user's data, so that labels can be given for them later."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.frames import snapshot
from quincunx.data.groups import read_grouping
from quincunx.data.labels import compact
from quincunx.data.numbers import refuse_missing
from quincunx.data.rows import Rows


class Origin(NamedTuple):
    """
    Attributes
    ----------
    table : the user's data, in which a column may be named; size, index : those of its rows.
    positions : each of the model's rows among the user's; None if it has each once, in order.
    """

    table: Any
    size: int
    index: Any
    positions: Array | None

    def take(self, rows: Array) -> "Origin":
        return self._replace(positions=rows if self.positions is None else self.positions[rows])

    def codes(self, labels: Any, argument: str) -> Array:
        """A code for each row's label, from 0 and with no gaps."""
        return compact(self.labels(labels, argument).values)

    def labels(self, labels: Any, argument: str) -> Column:
        """Each row's label, from labels of all the user's rows or of those that were kept."""
        positions = np.arange(self.size) if self.positions is None else self.positions
        kept, places = np.unique(positions, return_inverse=True)
        is_of_kept = isinstance(labels, Sized) and len(labels) == kept.size
        size = kept.size if is_of_kept else self.size
        found = read_grouping(labels, argument, self.table, size)[1]
        data = Column("data", np.empty(self.size, bool), index=self.index)
        if found.values.size == kept.size < self.size:
            data = Column("data", kept, index=None if self.index is None else self.index[kept])
        rows = Rows.read({"data": data, argument: found}, omit=True)
        if rows.size > kept.size:
            rows = rows.take(kept)
        if not rows.is_complete.all():
            refuse_missing(~rows.is_complete, argument, has_policy=False)
        return rows.columns[argument].take(places)


def origin_of(data: Any, columns: Mapping[Any, Column], positions: Array | None = None) -> Origin:
    """Of some rows of the columns that were read from the user's data."""
    index = None
    for column in columns.values():
        index = column.index if index is None else index
    return Origin(None if data is None else snapshot(data), column.values.size, index, positions)


def occurrences(rows: Rows) -> Any:
    """How often each row occurs: once, unless it has a count."""
    return np.nan_to_num(rows["counts"], nan=1) if "counts" in rows.columns else 1


def rows_lost(given: Rows, used: Rows) -> int:
    """How many rows were left out, each as often as it occurs."""
    if "counts" not in given.columns:
        return given.size - used.size
    return int(occurrences(given).sum() - used["counts"].sum())
