"""Samples from the columns of a data frame."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from quincunx.arrays import Array
from quincunx.data.classes import read_samples
from quincunx.data.columns import Column, of_floats, read_numbers
from quincunx.data.counts import READERS, occurring_rows, rows_where
from quincunx.data.dataset import Dataset, Request
from quincunx.data.frames import column, column_names, shown
from quincunx.data.groups import Groups, read_grouping, without_unused_levels
from quincunx.data.numbers import dtype_for_functions
from quincunx.data.options import suggestion
from quincunx.data.rows import Rows
from quincunx.data.samples import Samples
from quincunx.data.whole_rows import names_in, numbered_table


def read_table(table: Any, request: Request) -> Dataset:
    if request.whole_rows:
        return _with_labels(table, *numbered_table(table, request), request)
    names = _chosen_columns(table, request)
    given = [column(table, name, "columns") for name in names]
    titles = [f"column {name!r}" for name in names]
    floats, levels = read_samples(given, titles, request, paired=True)
    columns = list(map(_as_column, floats, titles, given))
    about = Samples((), tuple(names), tuple(map(dtype_for_functions, given)), levels=levels)
    return _with_labels(table, columns, about, request)


def _as_column(floats: Array, name: str, source: Any) -> Column:
    return of_floats(floats, name, source) if floats.ndim == 1 else read_numbers(floats, name)


def _with_labels(table: Any, samples: list[Column], about: Samples, request: Request) -> Dataset:
    """The samples beside the labels, counts and weights of their rows, split by ``group``."""
    columns: dict[Any, Column] = dict(enumerate(samples))
    size, titles = columns[0].values.size, {}
    for argument, labels in {**request.labels(), "group": request.group}.items():
        if labels is not None:
            titles[argument], columns[argument] = read_grouping(labels, argument, table, size)
    for argument, values in request.amounts().items():
        columns[argument] = READERS[argument](values, table)
    by = titles.get("by", ())
    if request.group is None:
        if request.order is not None:
            raise TypeError("order needs group, the column whose labels it puts in order")
        return Dataset((occurring_rows(columns, request.omit),), about, request.least, by)
    if len(titles["group"]) > 1:
        raise ValueError("group names several columns; combine them into one first")
    rows, order = _rows_of_groups(columns, request)
    return _split_by_group(Dataset((rows,), about, request.least, by), order, request)


def _chosen_columns(table: Any, request: Request) -> list[Any]:
    names = column_names(table) if request.columns is None else names_in(table, request.columns)
    if request.columns is None and len(names) > 1:
        hint = "; or wrap a function of the whole table in qx.from_rows" * (request.arity is None)
        raise ValueError(f"columns must say which to analyse among {shown(names, 12)}{hint}")
    if not names:
        raise ValueError("columns is empty; name at least one")
    if len(names) > 1 and request.paired is False:
        raise ValueError("several columns are always paired; pass arrays to leave them unpaired")
    if len(names) == 1 and request.paired and request.group is not None and request.arity != 2:
        raise ValueError(
            "the rows of different groups cannot be paired; put each group in a column of its "
            "own (in a bootstrap, cluster can name the pairs instead)"
        )
    return names


def _in_order(levels: list[Any], given: Any) -> list[Any]:
    order = levels if given is None else list(given)
    known = set(levels)
    for label in order:
        if label not in known:
            raise ValueError(
                f"order names {label!r}, which is not among the groups {shown(levels, 12)}"
                + suggestion(label, levels)
            )
    if len(set(order)) != len(order):
        raise ValueError(f"order is {shown(order, 12)}, but must name each group once at most")
    if len(order) < 2:
        argument = "group" if given is None else "order"
        raise ValueError(f"{argument} needs two labels or more, but has {shown(order) or 'none'}")
    return order


def _rows_of_groups(columns: dict[Any, Column], request: Request) -> tuple[Rows, list[Any]]:
    """The groups in order, and all the rows but those of other groups."""
    group = columns["group"]
    if request.order is None and request.counts is None:
        return Rows.read(columns, request.omit), _in_order(group.levels, None)
    (occurring,) = without_unused_levels([occurring_rows(columns, omit=True).columns["group"]])
    order = _in_order(occurring.levels, request.order)
    picked = set(order)
    wanted = np.array([*(label in picked for label in group.levels), True])[group.values]
    if request.counts is not None:
        wanted &= columns["counts"].values != 0
    if wanted.all():
        return Rows.read(columns, request.omit), order
    return rows_where(wanted, columns, request.omit), order


def _split_by_group(whole: Dataset, order: list[Any], request: Request) -> Dataset:
    """A panel for each group. For a one-sample statistic, several columns become outcomes."""
    (rows,), about = whole.panels, whole.about
    missing, levels = rows.columns["group"].missing, rows.columns["group"].levels
    unassigned = () if missing is None else (rows.take(np.flatnonzero(missing)),)
    # The codes are freed before the other columns are copied, which is when most is held.
    columns, width = cast(dict[Any, Column], rows.columns), len(about.names)
    layout = Groups.of(("group",), [columns.pop("group")])
    variable = ", ".join(map(str, about.names))
    if request.arity == 1 and width > 1:
        stacked = np.stack([columns.pop(index).values for index in range(width)])
        columns[0], variable = of_floats(stacked, "data"), f"{width} columns"
        about = replace(about, outcomes=about.names, dtypes=(np.float64,), levels=(None,))
    panels = []
    codes = {label: code for code, label in enumerate(levels)}
    for label in order:
        named = columns | {0: columns[0]._replace(name=f"data ({variable}, group {label!r})")}
        panels.append(Rows(named, rows.size).take(layout.rows(codes[label])[0]))
    about = replace(
        about,
        names=tuple(label for label in order for _ in about.dtypes),
        dtypes=about.dtypes * len(order),
        levels=about.levels * len(order),
        sources=about.sources * len(order),
        variable=variable,
    )
    return replace(whole, panels=tuple(panels), about=about, unassigned=unassigned)
