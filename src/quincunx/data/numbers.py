"""Numbers in any container, as float64 arrays that the library owns."""

import decimal
import math
import numbers
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.frames import is_frame, is_instance, shown

_REAL = (numbers.Real, decimal.Decimal, np.bool_)
_FOR_FUNCTIONS = {"b": np.bool_, "i": np.int64, "u": np.int64}
_PLAIN = (float, int)
_FLOAT = np.dtype(np.float64)


def is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return bool(value != value)


def _from_objects(values: Array, name: str) -> Array:
    items = values.ravel().tolist()
    kinds = {kind for kind in set(map(type, items)) if not issubclass(kind, _REAL)}
    # Each is judged once, since callers try columns of labels as numbers first.
    others = {v if type(v) is str else id(v): v for v in items if type(v) in kinds}
    if odd := [v for v in others.values() if type(v) is str or np.ndim(v) or not is_missing(v)]:
        # Show first the text that is the reason a column was not read as numbers.
        texts = sorted(dict.fromkeys(f"{v!r:.30}" for v in odd), key=reads_as_number)
        raise TypeError(
            f"{name} must hold numbers but holds {', '.join(texts[:5])}; convert it first, "
            "for example with pandas.to_numeric"
        )
    floats = [np.nan if type(v) in kinds else float(v) for v in items]
    return np.array(floats, np.float64).reshape(values.shape)


def reads_as_number(text: str) -> bool:
    return text.strip("'").lstrip("-").replace(".", "", 1).isdigit()


def _unwrap(values: Any, name: str) -> Array:
    if is_instance(values, "pandas", "Series", "Index", "DataFrame"):
        dtypes = set(values.dtypes.tolist()) if values.ndim == 2 else [values.dtype]
        if all(dtype.kind in "biuf" for dtype in dtypes):
            if all(isinstance(dtype, np.dtype) for dtype in dtypes):  # so no NA
                return np.asarray(values.to_numpy(np.float64 if len(dtypes) > 1 else None))
            return np.asarray(values.astype(np.float64))
    if is_frame(values):
        return np.column_stack([to_floats(values[c], f"column {c!r}") for c in values.columns])
    if isinstance(values, Mapping | set | frozenset):
        raise TypeError(f"{name} is a {type(values).__name__} but must be an array or a list")
    if is_instance(values, "polars", "Series"):
        return np.asarray(values.to_numpy())
    if (
        isinstance(values, list | tuple)
        and values
        and isinstance(values[0], Sized)
        and not isinstance(values[0], str)
    ):
        values = [to_floats(row, name) for row in values]  # rows may be masked, or nullable
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; it must be an array") from None
    return np.asarray(values, object) if array.dtype.kind in "US" else array


def to_floats(values: Any, name: str) -> Array:
    """A new C-contiguous float64 array, with NaN for every kind of missing value."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values.astype(_FLOAT, "C")
    if type(values) in _PLAIN:
        return np.array(values, _FLOAT)
    if isinstance(values, np.ndarray) and np.ma.isMA(values):
        present = ~np.ma.getmaskarray(values)
        floats = np.full(values.shape, np.nan)
        floats[present] = to_floats(np.asarray(values)[present], name)
        return floats
    array = _unwrap(values, name)
    if array.dtype.kind == "O":
        return _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(
            f"{name} must hold real numbers but holds {array.dtype} values "
            f"({shown(array.ravel().astype(str), 3)}); convert it to numbers first"
        )
    return np.array(array, np.float64, order="C")


def for_kernels(values: Array) -> Array:
    """In the one form for which kernels are compiled: float64, C-contiguous and writable."""
    if values.dtype == _FLOAT and values.flags.carray:
        return values
    return np.array(values, _FLOAT, order="C")


def dtype_for_functions(values: Any) -> Any:
    """Whole numbers and truth values reach the user's function as such: they may be indices."""
    if type(values) is np.ndarray:
        return _FOR_FUNCTIONS.get(values.dtype.kind, np.float64)
    is_sequence = isinstance(values, (list, tuple, range))
    dtype: Any = np.asarray(values).dtype if is_sequence else getattr(values, "dtype", None)
    kind = dtype.kind if hasattr(dtype, "kind") else str(dtype)[0].lower()  # Polars has only names
    return _FOR_FUNCTIONS.get(kind, np.float64)


def first_position(mask: Array) -> str:
    """Where a mask is first true, for a message."""
    position = np.unravel_index(int(np.argmax(mask)), mask.shape)
    return f"position {', '.join(map(str, position))}" if position else "its only position"


def has_nan(values: Array) -> bool:
    """``argmax`` stops at the first, and needs no mask."""
    return values.size > 0 and math.isnan(values.item(values.argmax()))


def find_missing(values: Array, name: str) -> Array | None:
    """The mask of missing values, or None if there are none. Infinities are an error."""
    # Either extreme is NaN if any value is, and they need no mask.
    flat = values if values.ndim == 1 else values.ravel("K")  # or a transpose is copied twice
    if not flat.size or (
        math.isfinite(flat.item(flat.argmax())) and math.isfinite(flat.item(flat.argmin()))
    ):
        return None
    infinite = np.isinf(values)
    if infinite.any():
        raise ValueError(
            f"{name} holds {values[infinite][0]} at {first_position(infinite)}; remove infinite "
            "values, or mark them as missing"
        )
    return np.isnan(values)


def refuse_missing(missing: Array, name: str, *, has_policy: bool = True) -> None:
    """``missing`` has rows along its last axis, and the message gives the first such row."""
    total, rows = count(missing), np.asarray(missing.reshape(-1, missing.shape[-1]).any(axis=0))
    way_out = 'pass nan_policy="omit" to leave them out' if has_policy else "remove or fill them"
    raise ValueError(
        f"{name} has {total:,} missing value{'s' * (total > 1)} (NaN, NA, None or masked), the "
        f"first at {first_position(rows)}; {way_out}"
    )


def finite_floats(values: Any, name: str) -> Array:
    """`to_floats` for an argument that may not be empty, missing or infinite."""
    floats = to_floats(values, name)
    if floats.size == 0:
        raise ValueError(f"{name} is empty; it needs at least one value")
    if (missing := find_missing(floats, name)) is not None:
        refuse_missing(np.atleast_1d(missing).T, name, has_policy=False)
    return floats
