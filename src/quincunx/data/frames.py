"""Data frames, pandas or Polars, read without importing either."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.options import suggestion

_NO_TABLES = (np.ndarray, tuple, list)
_MAPPINGS = (dict, Mapping)  # the abstract test alone is ten times slower


def is_instance(value: Any, library: str, *classes: str) -> bool:
    """``isinstance`` for a library that is slow to import: if not loaded, the answer is no."""
    module = sys.modules.get(library)
    if module is not None:
        for name in classes:
            if isinstance(value, getattr(module, name, ())):
                return True
    return False


def is_frame(value: Any) -> bool:
    if type(value) in _NO_TABLES:
        return False
    return is_instance(value, "pandas", "DataFrame") or is_instance(value, "polars", "DataFrame")


def is_table(data: Any) -> bool:
    return type(data) not in _NO_TABLES and (is_frame(data) or isinstance(data, _MAPPINGS))


def column_names(table: Any) -> list[Any]:
    """The columns of a data frame, or of a mapping from names to arrays."""
    if isinstance(table, _MAPPINGS):
        return list(table)
    if not is_frame(table):
        raise TypeError(
            f"data is a {type(table).__name__} but must be a data frame for columns to be named"
        )
    names = table.columns  # to iterate over a pandas index of text is slow
    return list(names if isinstance(names, list) else names.tolist())


def column(table: Any, label: Hashable, argument: str) -> Any:
    """The column that ``argument`` names, as the table holds it."""
    if type(label) is str and is_instance(table, "pandas", "DataFrame"):  # quick, however wide
        values = table.get(label)
        if values is not None and values.ndim == 1:
            return values
    names = column_names(table)
    found = names.count(label)
    if found > 1:
        raise ValueError(f"{argument} names {label!r}, and {found} columns have that name")
    if not found:
        raise ValueError(
            f"{argument} names {label!r}, which is not among the columns {shown(names, 12)}"
            + suggestion(label, names)
        )
    return table[label]


def name_of(values: Any, default: str) -> str:
    """A Series' own name, if it has one."""
    name = getattr(values, "name", None)
    return default if name is None or name == "" else str(name)


def shown(values: Any, most: int = 5) -> str:
    """The first few values, for a message."""
    items = [repr(v.item() if hasattr(v, "item") else v) for v in list(values[:most])]
    return ", ".join(items) + (", ..." if len(values) > most else "")


def index_of(values: Any) -> Any:
    """The labels of the rows of a pandas or xarray object; None for anything else."""
    if type(values) is np.ndarray:
        return None
    if is_instance(values, "pandas", "Series", "DataFrame"):
        return values.index
    if is_instance(values, "xarray", "DataArray") and values.ndim:
        return values.indexes.get(values.dims[0])
    return None


def plain_integers(values: Any) -> Array | None:
    """Whole numbers or truth values that NumPy holds, and so without gaps; otherwise None."""
    if is_instance(values, "pandas", "Series") and isinstance(values.dtype, np.dtype):
        values = values.to_numpy() if values.dtype.kind in "biu" else None
    return values if type(values) is np.ndarray and values.dtype.kind in "biu" else None


def shared_index(indexes: Iterable[tuple[str, Any]]) -> Any:
    """The one index of named columns that are matched by position. Some may have none."""
    indexed = [(name, index) for name, index in indexes if index is not None]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} are matched row by row, but their indexes differ; "
                "align them first, or pass .to_numpy() to match by position"
            )
    return indexed[0][1] if indexed else None


def require_aligned(named: Mapping[str, Any]) -> None:
    shared_index((name, index_of(values)) for name, values in named.items())


def snapshot(table: Any) -> Any:
    """The table's present columns, without copying their values."""
    if isinstance(table, _MAPPINGS):
        return dict(table)
    return table.copy(deep=False) if hasattr(table, "iloc") else table.clone()


def with_scalars_repeated(table: Any, used: Iterable[Any]) -> tuple[Any, int]:
    """New data in which a single number stands for a whole column, and their number of rows."""
    names = column_names(table)
    if not isinstance(table, _MAPPINGS):
        return table, len(table)
    columns = [table[name] for name in set(used).intersection(names) or names]
    size = max((len(values) for values in columns if np.ndim(values)), default=1)
    return {name: v if np.ndim(v) else [v] * size for name, v in table.items()}, size
