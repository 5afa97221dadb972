"""Values that a user's function gives with names: a dict, a Series or a named tuple."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quincunx.data.frames import is_instance, shown
from quincunx.results.base import OrPositions


def names_of(value: Any) -> tuple[Any, ...] | None:
    """The names of its values, if it has any. Those of a one-row Polars frame are its columns."""
    if isinstance(value, Mapping):
        return tuple(value) or None
    if isinstance(value, tuple):
        fields = getattr(value, "_fields", ())
        return OrPositions(fields) if fields and len(fields) == len(value) else None
    if is_instance(value, "pandas", "Series"):
        index = value.index
        is_plain = index.dtype.kind in "iu" and index.name is None
        return None if is_plain or index.empty or not index.is_unique else OrPositions(index)
    if is_instance(value, "polars", "DataFrame") and len(value) == 1:
        return tuple(value.columns)
    return None


def in_order(value: Any, names: tuple[Any, ...] | None, who: str, *, may_lack: bool = True) -> Any:
    """Its values in the order of ``names``. One that it lacks, as a group can be absent, is NaN."""
    if names is None or isinstance(value, tuple):
        return value
    if isinstance(value, Mapping):
        found, values = tuple(value), list(value.values())
    elif hasattr(value, "iloc"):
        found, values = tuple(value.index.tolist()), value.to_numpy()
    elif names_of(value):
        found, values = tuple(value.columns), value.row(0)
    else:
        return value
    if found == names:
        return values
    given = dict(zip(found, values))
    if len(given) < len(found) or not (
        set(given) <= set(names) if may_lack else set(given) == set(names)
    ):
        raise ValueError(
            f"{who} gave values named {shown(names)} and then {shown(found)}; it must give the "
            "same names each time, or an array"
        )
    return [given.get(name, np.nan) for name in names]
