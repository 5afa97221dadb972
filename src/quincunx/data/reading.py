"""Reading ``data`` and its labels: one sample, several, or columns of a data frame."""

import functools
from collections.abc import ValuesView
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.classes import read_samples, with_classes
from quincunx.data.columns import Column, of_floats
from quincunx.data.counts import READERS, occurring_rows
from quincunx.data.dataset import Dataset, Request
from quincunx.data.frames import column_names, is_frame, is_table, name_of
from quincunx.data.groups import read_grouping, with_shared_levels
from quincunx.data.numbers import dtype_for_functions
from quincunx.data.options import as_count
from quincunx.data.samples import Samples
from quincunx.data.tables import read_table
from quincunx.data.whole_rows import numbered_containers

_SEQUENCES = (tuple, list, ValuesView)


def read(data: Any, request: Request) -> Dataset:
    """Check and convert the data of a resampling call."""
    if is_table(data):
        dataset = read_table(data, request)
    elif not (request.columns is request.group is request.order is None):
        name = next(n for n in ("columns", "group", "order") if getattr(request, n) is not None)
        raise TypeError(f"{name} needs data to be a data frame, not a {type(data).__name__}")
    elif request.whole_rows:
        dataset = _with_labels(*numbered_containers(data, request), request)
    else:
        dataset = _read_arrays(data, request)
    return with_classes(dataset, request) if request.labelled and request.arity else dataset


def _split(data: Any, request: Request) -> list[Any]:
    if type(data) is np.ndarray and data.ndim == 1:
        return [data]
    if isinstance(data, _SEQUENCES):
        parts = list(data)
        is_nested = parts and hasattr(parts[0], "__len__") and not isinstance(parts[0], str)
        return parts if is_nested else [parts]
    if isinstance(data, str) or not hasattr(data, "__len__") or getattr(data, "ndim", 1) == 0:
        raise TypeError(
            f"data is {data!r:.40} but must be a sequence of numbers, a sequence of arrays or a "
            "data frame"
        )
    if getattr(data, "ndim", 1) == 1:
        return [data]
    if request.arity is not None:
        raise ValueError(
            f"data has shape {np.shape(data)}, which could be several samples or several columns; "
            "write (X,) for columns, or tuple(X) for one sample in each row"
        )
    return list(data)


def _rows_last(arrays: list[Array], axis: Any) -> list[Array]:
    ndims = [array.ndim for array in arrays]
    dimensions = max(ndims)
    axis = as_count(axis, "axis", least=-dimensions)
    if axis >= dimensions or 0 in ndims:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(f"axis is {axis}, but the samples have shapes {shapes}")
    if dimensions == 1:
        return arrays
    moved = [
        a if a.ndim == 1 else np.moveaxis(a[(None,) * (dimensions - a.ndim)], axis, -1)
        for a in arrays
    ]
    try:
        shape = np.broadcast_shapes(*(array.shape[:-1] for array in moved))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise ValueError(
            f"samples of shapes {shapes} must match except along axis {axis}"
        ) from None
    return [np.array(np.broadcast_to(a, (*shape, a.shape[-1])), order="C") for a in moved]


def _is_nested(labels: Any, panels: int) -> bool:
    """Whether each panel has labels of its own."""
    is_sequence = isinstance(labels, list | tuple) and len(labels) == panels
    return is_sequence and all(np.ndim(part) == 1 for part in labels)


def _labels_of_panels(labels: Any, name: str, sizes: list[int]) -> tuple[Any, list[Column]]:
    """The names of the labels, and their column in each panel."""
    nested = _is_nested(labels, len(sizes))
    if not nested:
        names, column = read_grouping(labels, name, None, sizes[0])
        if len(sizes) > 1 and {column.values.size} != set(sizes):
            size = next(size for size in sizes if size != column.values.size)
            raise ValueError(
                f"{name} has {column.values.size:,} labels for {size:,} rows; give a tuple with "
                "the labels of each sample"
            )
        return names, [column] * len(sizes)
    found, columns = zip(*(read_grouping(part, name, None, n) for part, n in zip(labels, sizes)))
    return found[0], with_shared_levels(columns)


def _amounts_of_panels(values: Any, name: str, sizes: list[int]) -> list[Column]:
    """The counts or the weights of each panel."""
    if _is_nested(values, len(sizes)):
        return [READERS[name](part) for part in values]
    if len(sizes) == 1:
        return [READERS[name](values)]
    if np.isscalar(values) or {len(values)} != set(sizes) or np.ndim(values) > 1:
        raise ValueError(
            f"{name} must be a tuple with the {name} of each of the {len(sizes)} samples"
        )
    return [READERS[name](values)] * len(sizes)


@functools.lru_cache(maxsize=64)
def _words_for(*own: str) -> tuple[list[str], tuple[str, ...], list[str]]:
    """From the samples' own names, if any: each as an argument, its name, and its title."""
    arguments = ["data"] if len(own) == 1 else [f"data[{i}]" for i in range(len(own))]
    defaults = ["x", "y"][: len(own)] if len(own) <= 2 else arguments
    names = [name or default for name, default in zip(own, defaults)]
    names = names if len(set(names)) == len(names) else defaults
    return arguments, tuple(names), ["data"] if names == ["x"] else [f"data ({n})" for n in names]


def _read_arrays(data: Any, request: Request) -> Dataset:
    given = _split(data, request)
    arguments, names, titles = _words_for(*[name_of(sample, "") for sample in given])
    floats, levels = read_samples(given, arguments, request, bool(request.paired))
    arrays = _rows_last(floats, request.axis)
    columns, dtypes, outcomes = [], [], None
    for at, sample in enumerate(given):
        columns.append(of_floats(arrays[at], titles[at], sample))
        dtypes.append(dtype_for_functions(sample))
    if arrays[0].ndim > 1 and request.axis in (0, -2):
        tables = [column_names(g) for g in given if is_frame(g)]
        if any(other != tables[0] for other in tables if len(other) == len(tables[0]) > 1):
            raise ValueError("the data frames must have the same columns, in the same order")
        outcomes = max(map(tuple, tables), key=len, default=None)
    about = Samples((), names, tuple(dtypes), outcomes)
    about.levels = levels
    return _with_labels(columns, about, request)


def _with_labels(columns: list[Column], about: Samples, request: Request) -> Dataset:
    """The samples in their panels, beside the labels, counts and weights of their rows."""
    panels: list[dict[Any, Column]]
    panels = [dict(enumerate(columns))] if request.paired else [{0: own} for own in columns]
    labels, amounts, titles = request.labels(), request.amounts(), {}
    if labels or amounts:
        sizes = [panel[0].values.shape[-1] for panel in panels]
        for argument, given in labels.items():
            titles[argument], found = _labels_of_panels(given, argument, sizes)
            for panel, column in zip(panels, found):
                panel[argument] = column
        for argument, given in amounts.items():
            for panel, column in zip(panels, _amounts_of_panels(given, argument, sizes)):
                panel[argument] = column
        if request.cluster is not None and _is_nested(request.cluster, len(sizes)):
            about = replace(about, shared_labels=False)
    omit = request.omit
    rows = tuple([occurring_rows(panel, omit) for panel in panels])
    return Dataset(rows, about, request.least, titles.get("by", ()))
