"""The design matrix of a linear model, and how it is read from arrays."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.data.columns import Column, of_floats, read_numbers
from quincunx.data.counts import occurring_rows
from quincunx.data.formulas.terms import INTERCEPT, Terms
from quincunx.data.frames import (
    column,
    column_names,
    is_table,
    name_of,
)
from quincunx.data.numbers import to_floats
from quincunx.data.origin import Origin, rows_lost
from quincunx.data.rows import Rows
from quincunx.runner import require_memory

_BYTES_PER_ENTRY = 32  # the design matrix, and the copies that a fit or a prediction makes


@functools.lru_cache(maxsize=64)
def _index(names: tuple[Any, ...]) -> Any:
    import pandas as pd

    return pd.Index(names, tupleize_cols=False)


@dataclass(frozen=True)
class DesignMatrix:
    """A response and the columns of its design matrix, with rows along the last axis.

    Attributes
    ----------
    terms : the names of the columns, and the terms that they belong to.
    kept : for each of the user's rows, whether it is among these.
    n_omitted : how many rows had missing values.
    beside : the ``"counts"``, ``"weights"`` or ``"cluster"`` of each row, as far as given.
    index : the pandas index of the user's rows, if they had one.
    table : the user's data, in which a column of clusters may be named later.
    columns_of : gives the columns for new data.
    sole_variable : the name and values of a numeric column, if all the terms are made from it.
    """

    response: Array
    columns: Array
    response_name: str
    terms: Terms
    kept: Array
    n_omitted: int
    beside: Mapping[str, Array]
    index: Any
    table: Any
    columns_of: Callable[[Any], Array]
    sole_variable: tuple[str, Array] | None = None

    @property
    def names(self) -> tuple[Any, ...]:
        return self.terms.names

    @cached_property
    def labels(self) -> Any:
        """The names as an index, which is slow to make."""
        is_text = all(type(name) is str for name in self.names)  # to a cache, 1 and 1.0 are one
        return _index(self.names).view() if is_text else _index.__wrapped__(self.names)

    def single_predictor(self) -> tuple[Any, Array, Callable[[Array], Array]] | None:
        """If only one thing varies: its name, its values, and the columns at other values."""
        varies = np.ptp(self.columns, axis=1) > 0
        if varies.sum() == 1:
            index = int(varies.argmax())
            return (
                self.names[index],
                self.columns[index],
                lambda x: np.where(varies[:, None], x, self.columns[:, :1]),
            )
        if self.sole_variable is None:
            return None
        name, values = self.sole_variable
        return name, values, lambda x: self.columns_of({name: x})

    def codes(self, labels: Any, argument: str) -> Array:
        """A code for each row, from labels of all the user's rows or of those that were kept."""
        origin = Origin(self.table, self.kept.size, self.index, np.flatnonzero(self.kept))
        return origin.codes(labels, argument)


def rows_beside(
    columns: Mapping[Any, Column], beside: Mapping[str, Column], omit: bool | None
) -> Rows:
    """The rows of a design and of the columns beside it, less those of count or weight zero."""
    columns = {**columns, **beside}
    if "counts" in beside and "weights" in beside:
        both = np.where(beside["counts"].values == 0, 0.0, beside["weights"].values)
        return occurring_rows(
            {**columns, "both": beside["weights"]._replace(values=both)}, omit, "both"
        )
    return occurring_rows(columns, omit, "weights" if "weights" in beside else "counts")


def places_of(given: Rows, used: Rows, size: int, beside: Iterable[str]) -> dict[str, Any]:
    """The fields of a `DesignMatrix` that say which of the user's ``size`` rows it has."""
    kept = np.zeros(size, bool)
    kept[... if used.taken is None else used.taken] = True
    found = {name: used[name] for name in beside}
    return {"kept": kept, "n_omitted": rows_lost(given, used), "beside": found}


@dataclass(frozen=True)
class _Predictors:
    """Reads ``X``: by the names of its columns if it has any, and otherwise by position."""

    labels: tuple[Any, ...] | None
    intercept: bool
    width: int | None = None

    def read(self, values: Any, argument: str) -> dict[Any, Column]:
        if shape := getattr(values, "shape", None):
            what = f"a design matrix from {argument}, of shape {shape},"
            require_memory(_BYTES_PER_ENTRY * math.prod(shape), what, "use fewer rows or columns")
        if self.labels is not None and is_table(values):
            return {
                j: read_numbers(column(values, label, "the model"), f"column {label!r}")
                for j, label in enumerate(self.labels)
            }
        is_floats = type(values) is np.ndarray and values.dtype == np.float64
        table = values if is_floats else to_floats(values, argument)  # `matrix` copies it
        shape = table.shape
        if table.ndim < 2:
            table = table.reshape((-1, 1) if self.width in (None, 1) else (1, -1))
        if table.ndim > 2 or self.width not in (None, table.shape[1]):
            raise ValueError(
                f"{argument} has shape {shape} but must be (rows, {self.width or 'columns'})"
            )
        return {0: of_floats(table.T, argument, values)}

    def matrix(self, rows: Rows) -> Array:
        found = [c.values for key, c in rows.columns.items() if type(key) is int]
        blocks = [values if values.ndim == 2 else values[None] for values in found]
        matrix = np.empty((self.intercept + sum(map(len, blocks)), rows.size))
        matrix[: self.intercept] = 1.0
        np.concatenate(blocks, out=matrix[self.intercept :])
        return matrix

    def __call__(self, data: Any) -> Array:
        return self.matrix(Rows.read(self.read(data, "data"), None))


def from_arrays(
    y: Any, X: Any, intercept: bool, omit: bool, beside: Mapping[str, Column] | None = None
) -> DesignMatrix:
    labels = tuple(column_names(X)) if is_table(X) else None
    if labels == ():
        raise ValueError("X has no columns; for the mean alone, use the formula 'y ~ 1'")
    reader = _Predictors(labels, intercept)
    read, beside = {"y": read_numbers(y, "y"), **reader.read(X, "X")}, beside or {}
    given = rows_beside(read, beside, omit)
    rows = given.complete()
    columns = reader.matrix(rows)
    width = len(columns) - intercept
    if labels is not None:
        names = list(labels)
    else:
        names = [name_of(X, "x")] if np.ndim(X) == 1 else [f"x{j + 1}" for j in range(width)]
    reader = _Predictors(tuple(names), intercept, width)
    if intercept and INTERCEPT in names:
        raise ValueError(f"X has a column {INTERCEPT!r} of its own; pass intercept=False")
    places = {name: (j,) for j, name in enumerate(names, intercept)}
    return DesignMatrix(
        response=rows["y"],
        columns=columns,
        response_name=name_of(y, "y"),
        terms=Terms((*[INTERCEPT] * intercept, *names), places),
        **places_of(given, rows, read["y"].values.size, beside),
        index=Rows(dict(read), 0).index,
        table=None,
        columns_of=reader,
    )
