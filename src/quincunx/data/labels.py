"""Labels (groups, strata, clusters) as whole-number codes."""

import unicodedata
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import is_instance, plain_integers
from quincunx.data.text import codes_at_hand
from quincunx.errors import warn
from quincunx.kernels.statistics.counting_sort import place_rows

_NUMPY_SCALARS = (np.number, np.bool_, np.str_)
_FEW_CODES, _LONG = 4, 2**12


def encode(labels: Any, name: str) -> tuple[Array, list[Any]]:
    """Codes from 0, with -1 where the label is missing, and the label of each code.

    Labels are in sorted order, or a categorical's own, and only those that occur are listed.
    """
    if (of_whole := _of_whole_numbers(labels)) is not None:
        return of_whole
    import pandas as pd

    if not isinstance(labels, list | tuple) and len(getattr(labels, "shape", (0,))) != 1:
        raise ValueError(
            f"{name} must be one label for each row, but its shape is {np.shape(labels)}"
        )
    if (at_hand := codes_at_hand(labels)) is not None:
        return at_hand[0], _checked(at_hand[1], name)
    values, present = _for_pandas(labels)
    codes, levels = pd.factorize(values, sort=True)
    codes, found = codes.astype(np.int64, copy=False), levels.tolist()
    if present is not None:
        codes = np.append(codes, -1)[np.where(present, np.cumsum(present) - 1, -1)]
    return codes, _checked(found, name) if levels.dtype.kind in "OUT" else found


def _of_whole_numbers(labels: Any) -> tuple[Array, list[Any]] | None:
    """As `encode`, for whole numbers or truth values with no gaps and in a narrow range."""
    if is_instance(labels, "polars", "Series") and not labels.null_count():
        is_whole = labels.dtype.is_integer() or is_instance(labels.dtype, "polars", "Boolean")
        labels = labels.to_numpy() if is_whole else None
    labels = plain_integers(labels)
    if labels is None or labels.ndim != 1 or not labels.size or labels.dtype == np.uint64:
        return None
    low, high = int(labels.min()), int(labels.max())
    if high - low > 4 * labels.size:
        return None
    codes, is_used = np.subtract(labels, low, dtype=np.int64), np.ones(high - low + 1, bool)
    if high - low > 1:
        is_used[:], is_used[codes] = False, True
    levels = (low + np.flatnonzero(is_used)).astype(labels.dtype).tolist()
    return codes if len(levels) == is_used.size else (np.cumsum(is_used) - 1)[codes], levels


def _checked(levels: list[Any], name: str) -> list[Any]:
    """Labels that may be of any type, as Python's own objects."""
    if set(map(type, levels)) != {str}:
        levels = [v.item() if isinstance(v, _NUMPY_SCALARS) else v for v in levels]
    require_distinct(levels, name)
    return levels


def _for_pandas(labels: Any) -> tuple[Any, Array | None]:
    """Labels as pandas can factorise them, and the rows that they are of if not of all.

    Nulls are set aside where they would turn long whole numbers into floats, which merges them.
    """
    import pandas as pd

    if is_instance(labels, "polars", "Series"):
        values, present = labels.drop_nulls().to_numpy(), labels.is_not_null().to_numpy()
        if is_instance(labels.dtype, "polars", "Enum"):
            return pd.Categorical(values, labels.dtype.categories.to_list()), present
        if zone := getattr(labels.dtype, "time_zone", None):
            return pd.DatetimeIndex(values, tz="UTC").tz_convert(zone), present
        return _for_pandas(values)[0], present
    if is_instance(labels, "pyarrow", "Array", "ChunkedArray"):
        return labels.drop_null().to_pandas(), np.asarray(labels.is_valid())
    if np.ma.isMaskedArray(labels):
        return _for_pandas(labels.compressed())[0], ~np.ma.getmaskarray(labels)
    if isinstance(labels, list | tuple | range):
        series = pd.Series(labels)
        return pd.Series(labels, dtype=object) if series.dtype.kind == "f" else series, None
    if not is_instance(labels, "pandas", "Series", "Index") and not hasattr(labels, "isna"):
        labels = np.asarray(labels)
        if labels.dtype.kind in "Mm" and np.datetime_data(labels.dtype)[0] not in "YMWD":
            return pd.Index(labels), None  # NumPy would list nanoseconds as whole numbers
    return labels, None


def _spelling(label: Any) -> str:
    text = " ".join(unicodedata.normalize("NFC", str(label)).split())
    return text if isinstance(label, str) else text.removesuffix(".0")


def require_distinct(levels: list[Any], name: str) -> None:
    """Refuse labels that a person would read as one, and warn of those that differ in case."""
    if set(map(type, levels)) == {str}:  # identifiers can be millions, and are seldom odd
        text = "".join(levels)
        is_plain = text.isascii() and text.split() == [text]
        if is_plain and len(set(map(str.lower, levels))) == len(levels):
            return
    seen: dict[str, Any] = {}
    for level in levels:
        if (other := seen.setdefault(_spelling(level), level)) is not level:
            raise ValueError(
                f"{name} holds both {other!r} and {level!r}, which look like one label but would "
                "count as two; make them the same, for example with .astype(str).str.strip()"
            )
    folded: dict[str, str] = {}
    for text in seen:
        if (other := folded.setdefault(text.casefold(), text)) != text:
            warn(f"{name} holds both {other!r} and {text!r}, which count as different labels")
            return


def compact(codes: Array) -> Array:
    """Codes renumbered from 0 with no gaps, in the same order."""
    if codes.size and codes.max() <= 4 * codes.size:
        return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    return np.unique(codes, return_inverse=True)[1]


def cross(outer: Array, inner: Array) -> Array:
    """A code for each combination of two codes that occurs, ordered by the first."""
    return compact(outer * (int(inner.max()) + 1) + inner)


def sort_by(codes: Array, least: int = 1) -> tuple[Array, Array]:
    """The stable order that brings equal codes together, and where each code's run starts.

    The starts end with the number of rows, so code c has ``order[starts[c]:starts[c + 1]]``. There
    are at ``least`` so many runs.
    """
    if codes.size > _LONG and least <= _FEW_CODES and (last := codes.max()) < _FEW_CODES:
        runs = [np.flatnonzero(codes == code) for code in range(max(least, last + 1))]
        return np.concatenate(runs), np.cumsum([0, *map(len, runs)])
    sizes = np.bincount(codes, minlength=least)
    starts = np.zeros(sizes.size + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:])
    if max(sizes.size, codes.size) <= 2**16:  # NumPy radix-sorts these, and needs no compiling
        return codes.astype(np.uint16).argsort(kind="stable"), starts
    order = np.empty(codes.size, np.int64)
    place_rows(np.require(codes, np.int64, ["C", "W"]), starts.copy(), order)
    return order, starts
