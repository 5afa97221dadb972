"""Rows with counts: when the distinct rows can stand for the repeated ones."""

from collections.abc import Iterable

import numpy as np

from quincunx.arrays import Array
from quincunx.data.rows import Rows
from quincunx.expressions.symbols import UntraceableError
from quincunx.expressions.tracing import trace
from quincunx.models.curve import Curve
from quincunx.runner import require_memory

_PROBED_ROWS = 50_000  # about as many repeats as a function is tried on
_BYTES_PER_VALUE = 48


def counted_rows(rows: Rows, curves: Iterable[Curve]) -> Rows:
    """The rows that a model with these curves should have: with their ``"counts"``, or repeated."""
    counts = rows["counts"]
    if not all(_is_rowwise(curve, counts) for curve in curves):
        return repeated_rows(rows)
    if rows.size > 1:
        return rows
    if counts[0] <= 2:
        return repeated_rows(rows)
    twice = rows.take(np.zeros(2, np.intp))  # to the kernels, one count is no column of weights
    split = twice.columns["counts"]._replace(values=np.array([1, counts[0] - 1]))
    return Rows({**twice.columns, "counts": split}, 2, twice.taken)


def repeated_rows(rows: Rows) -> Rows:
    counts = rows["counts"].astype(np.int64)
    require_memory(
        _BYTES_PER_VALUE * int(counts.sum()) * len(rows.columns),
        f"repeating the rows as often as counts says, to {counts.sum():,},",
        "write the function so that it can be traced, and each row's value comes from that row",
    )
    others = {key: found for key, found in rows.columns.items() if key != "counts"}
    return Rows(others, rows.size, rows.taken).take(np.arange(rows.size).repeat(counts))


@np.errstate(all="ignore")
def _is_rowwise(curve: Curve, counts: Array) -> bool:
    """Whether a function is known to give a row the same value however often the others occur.

    It does if its formula has no sum, and repeats change nothing that it works out from the data.
    """
    if not curve.columns:
        return True
    repeats = np.ceil(counts * min(1, _PROBED_ROWS / counts.sum())).astype(np.int64)
    rows = np.arange(counts.size).repeat(repeats)
    probe = curve.on_some(rows)
    try:
        few, many = (trace(c.function, c.columns, c.parameters, c.rows) for c in (curve, probe))
    except UntraceableError:
        return False
    return (
        few.formula == many.formula
        and few.by_row
        and not few.sums_rows
        and all(
            np.array_equal(ours, theirs, equal_nan=True)
            for ours, theirs in zip(few.take(rows).inputs, many.inputs)
        )
    )


def repeated_curve(curve: Curve, rows: Array) -> Curve:
    """A curve whose rows are their own affair, on repeats of them."""
    if curve.trace is None:
        return curve.on_some(rows)
    found = curve.take(rows, np.empty(0))
    assert found is not None
    return found
