"""Reading data whose rows a function takes whole. Their samples are then row numbers."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.dataset import Request
from quincunx.data.frames import column, column_names, index_of, name_of, shown
from quincunx.data.records import Records, records_of
from quincunx.data.rows import Rows
from quincunx.data.samples import Samples


def names_in(table: Any, given: Any) -> list[Any]:
    """One name, or a list of them, as a list."""
    if isinstance(given, str):
        return [given]
    single = np.ndim(given) == 0 or (isinstance(given, tuple) and given in column_names(table))
    return [given] if single else list(given)


def containers_in(data: Any) -> list[Any]:
    """A tuple is several containers, and so is a list of arrays or frames."""
    if isinstance(data, list | tuple) and data:
        first = data[0]
        is_row = isinstance(first, str) or (isinstance(data, list) and not hasattr(first, "shape"))
        if not is_row and (isinstance(first, Sized) or hasattr(first, "shape")):
            return list(data)
    return [data]


def lacking(records: Records, rows: Array | None, name: str) -> tuple[str, Array | None]:
    """Which of these rows lack a value, if any do, and a name that says in which columns."""
    masks = {key: values.missing() for key, values in records.columns().items()}
    masks = {key: mask if rows is None else mask[rows] for key, mask in masks.items()}
    if not (found := [key for key, mask in masks.items() if mask.any()]):
        return name, None
    name += f" (column{'s' * (len(found) > 1)} {shown(found)})" * (found != [None])
    return name, np.any([masks[key] for key in found], axis=0)


def _numbered(data: Any, name: str, request: Request) -> tuple[Column, Records]:
    if request.axis != 0:
        raise ValueError(f"axis is {request.axis}, but whole rows lie along the first; transpose")
    for values in data.values() if isinstance(data, Mapping) else [data]:
        has_rows = values.shape if hasattr(values, "shape") else isinstance(values, Sized)
        if not has_rows or isinstance(values, str | set | frozenset):
            raise TypeError(f"{name} holds {values!r:.40} where an array or a frame should be")
    records, index = records_of(data), index_of(data)
    if isinstance(data, Mapping):
        parts = {
            key: Column(f"column {key!r}", np.empty(own.size), None, index_of(data[key]))
            for key, own in records.columns().items()
        }
        index = Rows.read(parts, omit=None).index
    missing = None
    if request.nan_policy is not None and records.size:
        name, missing = lacking(records, None, name)
    return Column(name, np.arange(float(records.size)), missing, index), records


def numbered_containers(data: Any, request: Request) -> tuple[list[Column], Samples]:
    given = containers_in(data)
    titles = ["data"] if len(given) == 1 else [f"data[{i}]" for i in range(len(given))]
    columns, sources = zip(*(_numbered(*pair, request) for pair in zip(given, titles)))
    if request.paired and len(sizes := {records.size for records in sources}) > 1:
        raise ValueError(
            f"the function is to get the same rows of each of its arguments, but they have "
            f"{shown(sorted(sizes))} rows; if they are independent samples, pass paired=False"
        )
    names = ["rows"] if len(given) == 1 else list(map(name_of, given, titles))
    return list(columns), Samples((), tuple(names), (np.int64,) * len(given), sources=sources)


def numbered_table(table: Any, request: Request) -> tuple[list[Column], Samples]:
    """The columns that were asked for, or all but those that resampling would make untrue."""
    names = available = column_names(table)
    if request.columns is not None:
        names = names_in(table, request.columns)
        for name in names:
            column(table, name, "columns")
    else:
        spent = [request.counts, request.group if request.regroups else None]
        spent = [name for name in spent if np.isscalar(name)]
        names = [name for name in available if name not in spent]
    if not names:
        raise ValueError("data has no columns to analyse")
    if names != available:
        table = (
            {name: table[name] for name in names} if isinstance(table, Mapping) else table[names]
        )
    rows, records = _numbered(table, "data", request)
    about = Samples((), ("rows",), (np.int64,), sources=(records,))
    cluster = request.cluster
    cluster = cluster[-1] if isinstance(cluster, list) and cluster else cluster
    cluster = getattr(cluster, "name", cluster)
    if np.isscalar(cluster) and cluster in names:
        about = replace(about, cluster_column=cluster)
    return [rows], about
