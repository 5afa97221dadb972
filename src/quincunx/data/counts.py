"""Rows that stand for more than one: ``counts`` and ``weights``, the same in every call."""

from collections.abc import Callable, Mapping, Sized
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, read_numbers
from quincunx.data.frames import column
from quincunx.data.numbers import first_position
from quincunx.data.rows import Rows

_MOST_ROWS = 2**53  # floats hold every whole number up to here


def read_weights(weights: Any, table: Any = None, argument: str = "weights") -> Column:
    """An array, or the name of a column of ``table``, as floats of which none is negative."""
    name = argument
    if np.isscalar(weights) or not isinstance(weights, Sized):
        if table is None:
            raise TypeError(
                f"{argument} is {weights!r}, but a column can be named only in a data frame; pass "
                "a number for each row"
            )
        weights, name = column(table, weights, argument), f"{argument} (column {weights!r})"
    found = read_numbers(weights, name)
    _refuse(found, found.values < 0, f"{argument} cannot be negative")
    return found


def read_counts(counts: Any, table: Any = None) -> Column:
    """`read_weights` for how many times each row occurs: whole numbers, held as floats."""
    found = read_weights(counts, table, "counts")
    _refuse(
        found,
        found.values % 1 > 0,
        "counts say how many times each row occurs, so they must be whole numbers",
    )
    if (total := np.nansum(found.values)) >= _MOST_ROWS:
        raise ValueError(f"{found.name} adds up to {total:.3g}; the most is {_MOST_ROWS:.3g}")
    return found


READERS: dict[str, Callable[..., Column]] = {"counts": read_counts, "weights": read_weights}


def _refuse(found: Column, wrong: Array, rule: str) -> None:
    if wrong.any():
        raise ValueError(
            f"{found.name} holds {found.values[wrong][0].item()!r} at {first_position(wrong)}; "
            f"{rule}"
        )


def occurring_rows(columns: Mapping[Any, Column], omit: bool | None, key: Any = "counts") -> Rows:
    """`Rows.read`, less the rows in which ``columns[key]``, if there is one, is zero.

    Those rows do not occur, so what they lack is no error and is not counted as omitted.
    """
    if key not in columns or (occurs := columns[key].values != 0).all():
        return Rows.read(columns, omit)
    if not occurs.any():
        raise ValueError(f"{columns[key].name} is 0 in every row, so there are no data")
    return rows_where(occurs, columns, omit)


def rows_where(wanted: Array, columns: Mapping[Any, Column], omit: bool | None) -> Rows:
    """`Rows.read` for some of the rows, whatever the others lack."""
    Rows.read(columns, omit=True)  # lengths and indexes
    present = {name: _only_where(found, wanted) for name, found in columns.items()}
    return Rows.read(present, omit).take(np.flatnonzero(wanted))


def stood_for(rows: Rows, chosen: Array) -> int:
    """How many rows the chosen ones stand for. One whose count is missing stands for itself."""
    counts = rows.get("counts")
    return int(chosen.sum() if counts is None else np.nan_to_num(counts[chosen], nan=1).sum())


def _only_where(found: Column, occurs: Array) -> Column:
    if found.missing is None:
        return found
    missing = found.missing & occurs
    return found._replace(missing=missing if missing.any() else None)
