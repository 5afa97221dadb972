"""Reading ``data`` and its labels: one sample, several, or columns of a data frame."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.inputs.frames import (
    column,
    column_names,
    is_frame,
    name_of,
    require_aligned,
    shown,
)
from quincunx.inputs.labels import encode
from quincunx.inputs.numbers import refuse_missing, to_floats
from quincunx.inputs.options import as_count, suggestion
from quincunx.inputs.samples import Panel, Samples


@dataclass(frozen=True)
class Request:
    """The keywords that say which data to use, and what the statistic needs of them.

    ``arity`` is how many columns a named statistic takes at a time, or None for a function.
    """

    arity: int | None
    paired: bool | None = None
    axis: Any = 0
    strata: Any = None
    cluster: Any = None
    columns: Any = None
    group: Any = None
    order: Any = None
    omit: bool = False
    least: int = 1


def is_table(data: Any) -> bool:
    return is_frame(data) or isinstance(data, Mapping)


def read(data: Any, request: Request) -> Callable[[Array | None], Samples]:
    """Check and convert the data once. The function returned gives all rows (None) or some."""
    if is_table(data):
        return _Table(data, request).samples
    for name in ("columns", "group", "order"):
        if getattr(request, name) is not None:
            raise TypeError(f"{name} needs data to be a data frame, not a {type(data).__name__}")
    samples = _read_arrays(data, request).complete(request.omit, request.least)
    return lambda rows: samples


def _dtype_for_functions(values: Any) -> Any:
    """Whole numbers and truth values reach the user's function as such: they may be indices."""
    is_sequence = isinstance(values, list | tuple | range)
    dtype: Any = np.asarray(values).dtype if is_sequence else getattr(values, "dtype", None)
    kind = dtype.kind if hasattr(dtype, "kind") else str(dtype)[0].lower()  # Polars has only names
    return {"b": np.bool_, "i": np.int64, "u": np.int64}.get(kind, np.float64)


def _split(data: Any, request: Request) -> list[Any]:
    if isinstance(data, str) or not hasattr(data, "__len__") or getattr(data, "ndim", 1) == 0:
        raise TypeError(
            f"data is {data!r:.40} but must be a sequence of numbers, a sequence of arrays or a "
            "data frame"
        )
    if isinstance(data, list | tuple):
        first = data[0] if data else None
        return list(data) if isinstance(first, Sized) and not isinstance(first, str) else [data]
    if getattr(data, "ndim", 1) == 1:
        return [data]
    if request.arity is not None:
        raise ValueError(
            f"data has shape {np.shape(data)}, which could be several samples or several columns; "
            "write (X,) for columns, or tuple(X) for one sample in each row"
        )
    return list(data)


def _rows_last(arrays: list[Array], axis: Any) -> list[Array]:
    dimensions = max(array.ndim for array in arrays)
    axis = as_count(axis, "axis", least=-dimensions)
    if axis >= dimensions or min(array.ndim for array in arrays) == 0:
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


def _label_codes(labels: Any, name: str, owners: list[Any], sizes: list[int]) -> list[Any]:
    """Codes for each panel, in which equal labels have equal codes."""
    if labels is None:
        return [None] * len(sizes)
    if isinstance(labels, str) or not hasattr(labels, "__len__"):
        raise TypeError(f"{name} is {labels!r}, but a column can be named only in a data frame")
    nested = isinstance(labels, list | tuple) and len(labels) == len(sizes)
    nested = nested and all(np.ndim(part) == 1 for part in labels)
    parts = list(labels) if nested else [labels] * len(sizes)
    known: dict[Any, int] = {}
    result = []
    for part, owner, size in zip(parts, owners, sizes):
        if len(part) != size:
            hint = "; give a tuple with the labels of each sample" * (len(sizes) > 1 and not nested)
            raise ValueError(f"{name} has {len(part):,} labels for {size:,} rows{hint}")
        require_aligned({"data": owner, name: part})
        codes, levels = encode(part, name)
        if len(parts) > 1:
            codes = np.array([*(known.setdefault(v, len(known)) for v in levels), -1])[codes]
        result.append(codes)
    return result


def _require_same_length(arrays: list[Array]) -> None:
    sizes = [array.shape[-1] for array in arrays]
    if len(set(sizes)) > 1:
        raise ValueError(f"paired samples must have the same length, but have {shown(sizes)} rows")


def _read_arrays(data: Any, request: Request) -> Samples:
    given = _split(data, request)
    arguments = ["data"] if len(given) == 1 else [f"data[{i}]" for i in range(len(given))]
    arrays = _rows_last([to_floats(*pair) for pair in zip(given, arguments)], request.axis)
    groups: list[tuple[Array, ...]] = [(array,) for array in arrays]
    owners = given
    if request.paired and len(given) > 1:
        _require_same_length(arrays)
        require_aligned(dict(zip(arguments, given)))
        groups, owners = [tuple(arrays)], [next((g for g in given if hasattr(g, "iloc")), None)]
    sizes = [group[0].shape[-1] for group in groups]
    strata = _label_codes(request.strata, "strata", owners, sizes)
    cluster = _label_codes(request.cluster, "cluster", owners, sizes)
    defaults = ["x", "y"] if len(given) <= 2 else arguments
    names = [name_of(*pair) for pair in zip(given, defaults)]
    tables = [column_names(g) for g in given if is_frame(g) and request.axis in (0, -2)]
    if any(other != tables[0] for other in tables if len(other) == len(tables[0]) > 1):
        raise ValueError("the data frames must have the same columns, in the same order")
    return Samples(
        panels=tuple(map(Panel, groups, strata, cluster)),
        names=tuple(names if len(set(names)) == len(names) else defaults),
        dtypes=tuple(map(_dtype_for_functions, given)),
        outcomes=max(map(tuple, tables), key=len, default=None),
    )


class _Table:
    """The columns of a data frame that a call uses, converted once for all ``by`` groups."""

    def __init__(self, table: Any, request: Request) -> None:
        self.request = request
        names = self._chosen_columns(table)
        given = [column(table, name, "columns") for name in names]
        arrays = [to_floats(values, f"column {name!r}") for values, name in zip(given, names)]
        if any(array.ndim != 1 for array in arrays):
            raise ValueError(f"each of the columns {shown(names)} must be one-dimensional")
        _require_same_length(arrays)
        self.size, owner = arrays[0].size, given[0]
        strata, cluster = (
            _label_codes(self._labels(table, name), name, [owner], [self.size])[0]
            for name in ("strata", "cluster")
        )
        whole = Panel(tuple(arrays), strata, cluster)
        whole.missing_rows([f"column {name!r}" for name in names], request.omit)
        self.whole = Samples((whole,), tuple(names), tuple(map(_dtype_for_functions, given)))
        if request.group is not None:
            self._read_groups(table)
        elif request.order is not None:
            raise TypeError("order needs group, the column whose labels it puts in order")

    def _chosen_columns(self, table: Any) -> list[Any]:
        request, available = self.request, column_names(table)
        if request.columns is None and len(available) > 1:
            raise ValueError(f"columns must say which to analyse among {shown(available, 12)}")
        names = available if request.columns is None else request.columns
        single = np.ndim(names) == 0 or (isinstance(names, tuple) and names in available)
        names = [names] if single else list(names)
        if not names:
            raise ValueError("columns is empty; name at least one")
        if len(names) > 1 and request.paired is False:
            raise ValueError(
                "several columns are always paired; pass arrays to leave them unpaired"
            )
        if len(names) == 1 and request.paired and request.group is not None and request.arity != 2:
            raise ValueError(
                "the rows of different groups cannot be paired; put each group in a column of its "
                "own, or name the pairs with strata or cluster"
            )
        return names

    def _labels(self, table: Any, argument: str) -> Any:
        labels = getattr(self.request, argument)
        return column(table, labels, argument) if np.isscalar(labels) else labels

    def _read_groups(self, table: Any) -> None:
        self.codes, levels = encode(self._labels(table, "group"), "group")
        if self.codes.size != self.size:
            raise ValueError(f"group has {self.codes.size:,} labels for {self.size:,} rows")
        if not self.request.omit and (self.codes < 0).any():
            refuse_missing(self.codes < 0, "group")
        order = levels if self.request.order is None else list(self.request.order)
        for label in order:
            if label not in levels:
                raise ValueError(
                    f"order names {label!r}, which is not among the groups {shown(levels, 12)}"
                    + suggestion(label, levels)
                )
        if len(order) != len(levels) or len(set(order)) != len(order):
            raise ValueError(
                f"order is {shown(order, 12)}, but must name each of the groups "
                f"{shown(levels, 12)} once; correct the labels, or drop their rows first"
            )
        if len(order) < 2:
            raise ValueError(f"group needs two labels or more, but has {shown(levels) or 'none'}")
        self.groups = {label: levels.index(label) for label in order}

    def samples(self, rows: Array | None) -> Samples:
        request, samples = self.request, self.whole
        panel = samples.panels[0]
        if request.group is None:
            samples = samples if rows is None else samples.with_panels([panel.take(rows)])
            return samples.complete(request.omit, request.least)
        rows = np.arange(self.size) if rows is None else rows
        codes = self.codes[rows]
        panels = [panel.take(rows[codes == code]) for code in self.groups.values()]
        variable = ", ".join(map(str, samples.names))
        if request.arity == 1 and len(samples.names) > 1:
            panels = [replace(p, samples=(np.stack(p.samples),)) for p in panels]
            samples = replace(samples, outcomes=samples.names, dtypes=(np.float64,))
            variable = f"{len(samples.names)} columns"
        return replace(
            samples,
            panels=tuple(panels),
            names=tuple(label for label in self.groups for _ in samples.dtypes),
            dtypes=samples.dtypes * len(panels),
            variable=variable,
            one_table=True,
            n_omitted=int((codes < 0).sum()),
        ).complete(request.omit, request.least)
