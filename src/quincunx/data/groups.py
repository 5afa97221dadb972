"""What ``by``, ``group``, ``strata`` and ``cluster`` mean, the same in every call."""

from collections.abc import Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, of_codes, read_labels
from quincunx.data.distinct import used_levels
from quincunx.data.frames import column, column_names, name_of, shown
from quincunx.data.labels import cross, require_distinct, sort_by
from quincunx.data.rows import Rows

Labels: TypeAlias = Sized | int  # a column's name, the labels themselves, or a list of either


def _sources(labels: Any, argument: str, table: Any, size: int) -> list[tuple[Any, Any]]:
    """The name and the values of each column of labels."""
    if np.isscalar(labels) or not isinstance(labels, Sized):
        if table is None:
            raise TypeError(
                f"{argument} is {labels!r}, but a column can be named only in a data frame; pass "
                f"a label for each of the {size:,} rows"
            )
        return [(labels, column(table, labels, argument))]
    if isinstance(labels, list | tuple):
        if not labels:
            raise ValueError(f"{argument} is empty; name a column")
        is_long = len(labels) == size
        # Labels may be tuples, but a list that is not one for each row can only be of columns.
        is_list = any(
            np.ndim(part) for part in labels[:8] if not (is_long and isinstance(part, tuple))
        )
        if table is not None and not is_list:
            names = column_names(table)
            is_list = not is_long or all(np.isscalar(v) and v in names for v in labels)
        if is_list:
            return [pair for part in labels for pair in _sources(part, argument, table, size)]
    if isinstance(labels, Set | Mapping):
        raise TypeError(f"{argument} is a {type(labels).__name__} but must be an array or a list")
    return [(name_of(labels, argument), labels)]


def read_grouping(
    labels: Any, argument: str, table: Any, size: int
) -> tuple[tuple[Any, ...], Column]:
    """The names of the columns of labels, and a code for each combination of them that occurs."""
    names, sources = zip(*_sources(labels, argument, table, size))
    if len(names) == 1:
        return names, read_labels(sources[0], argument)
    parts = [read_labels(v, f"{argument} ({name!r})") for name, v in zip(names, sources)]
    together = Rows.read(dict(enumerate(parts)), omit=True)
    rows = np.flatnonzero(together.is_complete)
    codes, levels = np.full(together.size, -1), []
    if rows.size:
        codes[rows] = 0
        for part in parts:
            codes[rows] = cross(codes[rows], part.values[rows])
        example = np.empty(codes.max() + 1, np.int64)
        example[codes[rows]] = rows
        levels = list(zip(*(part.take(example).decoded() for part in parts)))
    names = names if len(set(names)) == len(names) else tuple(range(len(names)))
    return names, of_codes(codes, levels, argument, together.index)


def with_shared_levels(columns: Sequence[Column]) -> list[Column]:
    """The labels of several samples, recoded so that equal labels have equal codes."""
    known: dict[Any, int] = {}
    codes = [
        np.array([*(known.setdefault(level, len(known)) for level in c.levels), -1])[c.values]
        for c in columns
    ]
    if len(known) > max(len(c.levels) for c in columns):
        require_distinct(list(known), columns[0].name)
    return [c._replace(values=new, levels=list(known)) for c, new in zip(columns, codes)]


def without_unused_levels(columns: Sequence[Column]) -> list[Column]:
    """Labels that share their levels, less the levels that no row has."""
    codes, levels = used_levels([c.values for c in columns], columns[0].levels)
    return [c._replace(values=new, levels=levels) for c, new in zip(columns, codes)]


@dataclass(frozen=True)
class Groups:
    """The rows of each ``by`` label, in each of one or more samples.

    Attributes
    ----------
    names : those of the grouping columns.
    layouts : for each sample, its labelled rows group by group, and where each group starts.
    n_omitted : the rows with no label.
    """

    names: tuple[Any, ...]
    labels: tuple[Any, ...]
    layouts: tuple[tuple[Array, Array], ...]
    n_omitted: int

    @classmethod
    def of(cls, names: tuple[Any, ...], columns: Sequence[Column]) -> "Groups":
        labels, layouts, n_omitted = tuple(columns[0].levels), [], 0
        if not labels:
            raise ValueError(f"no row has a label in {shown(names)}; there is nothing to analyse")
        for codes in (labelled.values for labelled in columns):
            gaps = int(codes.min(initial=0) < 0)  # rows with no label then come first
            order, starts = sort_by(codes + 1 if gaps else codes, len(labels) + gaps)
            unlabelled = starts.item(gaps)
            layouts.append((order[unlabelled:], starts[gaps:] - unlabelled))
            n_omitted += unlabelled
        return cls(names, labels, tuple(layouts), n_omitted)

    @classmethod
    def read(cls, by: Any, table: Any, rows: Rows, omit: bool) -> "Groups":
        """The groups of rows that were read already."""
        names, labels = read_grouping(by, "by", table, rows.size)
        Rows.read({**rows.columns, object(): labels}, omit)
        return cls.of(names, [labels])

    def rows(self, group: int) -> list[Array]:
        return [order[starts[group] : starts[group + 1]] for order, starts in self.layouts]
