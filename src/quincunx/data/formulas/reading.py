"""From formulas and the user's data to design matrices, on the rows where all are defined."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import count
from quincunx.data.columns import Column
from quincunx.data.formulas.columns import read_variables
from quincunx.data.formulas.design import DesignMatrix, places_of, rows_beside
from quincunx.data.formulas.matrices import Matrix, matrix_of, undefined_rows
from quincunx.data.formulas.parsing import Side, parse
from quincunx.data.frames import column_names, shown, snapshot
from quincunx.data.rows import Rows


def read_sides(data: Any, sides: Sequence[Side]) -> tuple[list[Side], dict[Any, Column]]:
    """The sides, agreed on the type of each column, and those columns."""
    wanted: dict[str, bool] = {}
    for name, own_type in (pair for side in sides for pair in side.wanted.items()):
        wanted[name] = own_type or wanted.get(name, False)
    columns = read_variables(data, wanted)
    sizes = [found.values.size for found in columns.values()]
    for name, value in (pair for side in sides for pair in side.borrowed.items()):
        if np.ndim(value) and len(value) in sizes:
            raise ValueError(f"the formula uses {name!r}, which is not in data; make it a column")
    return [Side(terms, {n: wanted[n] for n in own}, rest) for terms, own, rest in sides], columns


def matrices_of(sides: Sequence[Side], rows: Rows, omit: bool) -> tuple[list[Matrix], Rows]:
    """Each side's matrix, and the rows that these are of. The rows given are complete."""
    matrices, undefined = [matrix_of(side, rows) for side in sides], np.zeros(rows.size, bool)
    for matrix in matrices:
        if matrix.encoder.is_computed:
            undefined |= undefined_rows(matrix.columns, matrix.terms.names, rows, omit)
    if not count(undefined):
        return matrices, rows
    if undefined.all():
        raise ValueError("data has no complete rows, so there is nothing to fit")
    rows = rows.take(np.flatnonzero(~undefined))
    matrices = [matrix_of(side, rows) for side in sides]  # for the levels and knots of these rows
    for matrix in matrices:
        if not (defined := np.isfinite(matrix.columns).all(axis=1)).all():
            raise ValueError(
                f"{matrix.terms.names[int(defined.argmin())]} depends on other rows, so its "
                "missing values cannot be omitted; compute it first, as a column of data"
            )
    return matrices, rows


def require_one_column(matrix: Matrix, role: str) -> None:
    if len(matrix.columns) != 1 or matrix.encoder.factors:
        raise TypeError(f"{role} must be one column of numbers, but is {shown(matrix.terms.names)}")


def from_formula(
    text: str,
    data: Any,
    caller: Mapping[str, Any],
    omit: bool,
    beside: Mapping[str, Column] | None = None,
    reserved: Collection[str] = (),
) -> DesignMatrix:
    sides, columns = read_sides(data, parse(text, column_names(data), caller, reserved))
    if not columns:
        raise ValueError(f"the formula {text!r} uses no column of data")
    beside = beside or {}
    given = rows_beside(columns, beside, omit)
    if not (rows := given.complete()).size:
        raise ValueError("data has no complete rows, so there is nothing to fit")
    (left, right), rows = matrices_of(sides, rows, omit)
    require_one_column(left, "the response")
    sole_variable, predictors = None, sides[1].wanted
    if len(predictors) == 1 and not right.encoder.levels and not any(predictors.values()):
        (name,) = predictors
        sole_variable = name, np.asarray(rows[name,], np.float64)
    return DesignMatrix(
        sole_variable=sole_variable,
        response=left.columns[0],
        columns=right.columns,
        response_name=left.terms.names[0],
        terms=right.terms,
        **places_of(given, rows, next(iter(columns.values())).values.size, beside),
        index=Rows(columns, 0).index,
        table=snapshot(data),
        columns_of=right.encoder,
    )
