"""The columns of a formula, read as every other column is, and handed over as a clean frame."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from quincunx.arrays import Array
from quincunx.data.columns import Column, read_labels, read_variable
from quincunx.data.frames import column, is_instance, shown
from quincunx.data.numbers import to_floats
from quincunx.data.rows import Rows

_MANY, _LONG = 12, 20_000  # columns, and rows for which a second copy costs more than it saves
_NUMBER = re.compile(
    r"\s*[-+<>~$€£]{0,2}\s*(?P<digits>\d*[.,]?\d[\d.,]*(e[-+]?\d+)?)"
    r"(?P<unit>\s*(%|°?[^\W\d][\w/]{0,6}))?\s*",
    re.IGNORECASE,
)


def is_categorical(values: Any) -> bool:
    dtype = getattr(values, "dtype", None)
    return isinstance(dtype, pd.CategoricalDtype) or is_instance(
        dtype, "polars", "Categorical", "Enum"
    )


def _read_column(values: Any, name: str, own_type: bool) -> Column:
    if is_categorical(values):
        return read_labels(values, name)
    is_text = isinstance(getattr(values, "dtype", None), pd.StringDtype) or is_instance(
        getattr(values, "dtype", None), "polars", "String"
    )
    found = (read_labels if is_text else read_variable)(values, name)
    if found.levels is None:
        # Floats would merge long identifiers.
        is_long = own_type and (abs(found.values) >= 2**53).any()
        return read_labels(values, name) if is_long else found
    if not own_type:
        if not any(isinstance(level, str) for level in found.levels):
            to_floats(values, name)  # it says what they are, if not numbers
        _require_words(found.levels, name)
    return found


def _for_formulaic(found: Column, own_type: bool) -> Any:
    if found.levels is not None:
        return pd.Categorical.from_codes(found.values, found.levels).remove_unused_categories()
    return own_values(found.values) if own_type else found.values.astype(np.float64, copy=False)


def own_values(values: Array) -> Array:
    """Whole numbers as integers, which is how they read in the names of levels."""
    is_whole = values.dtype != bool and (values == np.floor(values)).all()
    return values.astype(np.int64) if is_whole else values


def read_variables(data: Any, wanted: Mapping[str, bool]) -> dict[Any, Column]:
    """The wanted columns, under keys that nothing else in their `Rows` has."""
    floats = _floats_at_once(data, [name for name, own_type in wanted.items() if not own_type])
    return {
        (name,): floats.get(name)
        or _read_column(column(data, name, "the formula"), f"column {name!r}", own_type)
        for name, own_type in wanted.items()
    }


def _floats_at_once(data: Any, names: list[str]) -> dict[str, Column]:
    """The columns of finite floats in a wide pandas frame. Each alone takes 50 microseconds."""
    is_wide = len(names) > _MANY and isinstance(data, pd.DataFrame) and len(data) < _LONG
    if not (is_wide and data.columns.is_unique):
        return {}
    kinds = enumerate(zip(data.columns.tolist(), data.dtypes.tolist()))
    places = {name: place for place, (name, dtype) in kinds if dtype == "float64"}
    names = [name for name in names if name in places]
    table = np.array(data.take([places[name] for name in names], axis=1).to_numpy().T, order="C")
    finite = compress(zip(names, table), np.isfinite(table).all(axis=1))
    return {name: Column(f"column {name!r}", values, None, data.index) for name, values in finite}


def frame_of(rows: Rows, wanted: Mapping[str, bool]) -> Any:
    """Complete rows for formulaic, without the levels that they lack."""
    clean = {name: _for_formulaic(rows.columns[name,], own) for name, own in wanted.items()}
    return pd.DataFrame(clean, index=range(rows.size))


def _require_words(levels: list[Any], name: str) -> None:
    """Refuse text that is more likely numbers, badly stored, than the levels of a factor."""
    matches = [match for level in levels if (match := _NUMBER.fullmatch(str(level)))]
    # "1a", "1b" and "2nd" are labels, but "3.5kg", "10 mg" and a unit that all share are amounts.
    is_shared = len({match["unit"] for match in matches if match["unit"]}) == 1
    numeric = [
        is_shared or not (match["digits"].isdigit() and (match["unit"] or " ")[0].isalpha())
        for match in matches
    ]
    if not all(isinstance(level, str) for level in levels) or 2 * sum(numeric) > len(levels):
        odd = sorted(levels, key=lambda level: str(level).replace(".", "", 1).isdigit())
        raise TypeError(
            f"{name} holds {shown(odd)}, which are not stored as numbers; convert it, for "
            "example with pandas.to_numeric, or write C(...) around it if these are labels"
        )
