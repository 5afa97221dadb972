"""Columns of text or categories: long ones are coded without a Python object for each row."""

import sys
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.distinct import Distinct, used_levels
from quincunx.data.frames import is_instance
from quincunx.kernels.statistics.text import LONGEST, match_labels
from quincunx.runner import spread

_LONG, _WORTH_A_QUERY = 1000, 5000  # rows
_GLANCED, _FEW = 200, 8


def is_long_text(values: Any) -> bool:
    """Whether a look at its first rows shows that it is not worth trying as numbers."""
    shape: Any = (len(values),) if isinstance(values, list) else getattr(values, "shape", ())
    is_numbers = getattr(getattr(values, "dtype", None), "kind", "O") in "biuf"
    if len(shape) != 1 or shape[0] < _LONG or is_numbers:
        return False
    return any(isinstance(value, str) for value in getattr(values, "iloc", values)[:8])


def codes_at_hand(labels: Any) -> tuple[Array, list[Any]] | None:
    """As `encode`, where the container has codes or can make them; and otherwise None."""
    if getattr(labels, "shape", (0,))[0] < _LONG:
        is_text = is_instance(getattr(labels, "dtype", None), "pandas", "StringDtype")
        return _of_short_text(labels.tolist()) if is_text else None
    if type(labels) is np.ndarray and labels.dtype.kind == "U":
        levels, codes = Distinct.of_text(labels).in_order_of(labels)
        return codes, levels.tolist()
    if is_instance(labels, "polars", "Series"):
        if is_instance(labels.dtype, "polars", "String", "Categorical"):
            if (found := _by_comparison(labels)) is not None or len(labels) < _WORTH_A_QUERY:
                return found
            levels = labels.unique().drop_nulls().cast(str).sort()
            labels = labels.cast(sys.modules["polars"].Enum(levels))
        if is_instance(labels.dtype, "polars", "Enum"):
            codes = labels.to_physical().cast(int).fill_null(-1).to_numpy()
            return _without_unused(codes, labels.dtype.categories.to_list())
    elif getattr(getattr(labels, "dtype", None), "storage", None) == "pyarrow":
        return _of_arrow(sys.modules["pyarrow"].array(getattr(labels, "array", labels)))
    elif is_instance(getattr(labels, "dtype", None), "pandas", "CategoricalDtype"):
        codes = getattr(labels, "array", labels).codes
        return _without_unused(codes, labels.dtype.categories.tolist())
    return None


def _by_comparison(labels: Any) -> tuple[Array, list[Any]] | None:
    """The codes of a Polars series, if its first rows show all of a few labels, and no nulls."""
    levels = set(labels.head(_GLANCED).to_list())
    if len(levels) > _FEW or labels.null_count():
        return None
    first, *others = sorted(levels)
    codes, seen = np.zeros(len(labels), np.int8), (labels == first).sum()
    for code, level in enumerate(others, 1):
        is_level = (labels == level).to_numpy()
        codes, seen = codes + np.int8(code) * is_level, seen + count(is_level)
    return (codes.astype(np.int64), sorted(levels)) if seen == len(labels) else None


def _of_arrow(text: Any) -> tuple[Array, list[Any]] | None:
    """As `_by_comparison`, for the text that pandas holds in Arrow's buffers."""
    if len(text) < _WORTH_A_QUERY or text.type != "large_string" or text.null_count:
        return None
    text = text.combine_chunks() if hasattr(text, "chunks") else text
    glanced = np.append(np.arange(_GLANCED), np.arange(0, len(text), len(text) // _GLANCED))
    levels = sorted(text.take(glanced).unique().to_pylist())
    encoded = [level.encode() for level in levels]
    lengths = np.array([*map(len, encoded)])
    if len(levels) > _FEW or lengths.max() > LONGEST:
        return None
    _, offsets, held = text.buffers()
    edges = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    edges.flags.writeable = False  # as some buffers are, so that the kernel has one form
    letters = np.frombuffer(
        bytearray().join([held[edges[0] : edges[-1]], bytes(LONGEST)]), np.uint8
    )
    known, codes = np.array(encoded, f"S{LONGEST}").view(np.uint8), np.empty(len(text), np.int64)
    arguments = letters, edges, known, lengths, codes
    spread(match_labels, len(text), *arguments, cost=0.5 * len(levels))
    return (codes, levels) if codes.min() >= 0 else None


def _of_short_text(texts: list[Any]) -> tuple[Array, list[Any]]:
    """Arrow takes longer to set about factorising and sorting than Python takes to finish."""
    levels = sorted(text for text in set(texts) if isinstance(text, str))
    codes = dict(zip(levels, range(len(levels))))
    return np.array([codes.get(text, -1) for text in texts], np.int64), levels


def _without_unused(codes: Array, levels: list[Any]) -> tuple[Array, list[Any]]:
    (codes,), levels = used_levels([codes.astype(np.int64)], levels)
    return codes, levels
