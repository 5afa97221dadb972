"""Reading a matrix of distances, and lining other things up with its labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column
from quincunx.data.frames import column_names, is_frame, is_instance, shown
from quincunx.data.groups import read_grouping
from quincunx.data.labels import compact
from quincunx.data.numbers import to_floats
from quincunx.data.rows import Rows
from quincunx.kernels.distances.checks import BAND, survey_bands
from quincunx.runner import require_memory, spread

_ROUNDING = 1e-6  # of the largest distance: single precision leaves this much asymmetry
_LEAST_UNITS = 3
_BYTES_PER_ENTRY = 24  # a copy of the matrix, and those that ranking or reordering it makes


@dataclass(frozen=True)
class Distances:
    """A symmetric matrix with a zero diagonal. It may be the user's own, so it is never changed.

    Attributes
    ----------
    labels : those of its rows, as a pandas index; None if it had none.
    """

    name: str
    matrix: Array
    largest: float
    labels: Any

    @property
    def size(self) -> int:
        return len(self.matrix)

    @property
    def scale(self) -> float:
        """A power of two that brings the distances near 1."""
        return math.ldexp(1.0, min(-math.frexp(self.largest)[1], 1000))

    def positions_in(self, labels: Any, name: str) -> Array | None:
        """Where each of its units is among other labels; None if those are in its own order."""
        if self.labels is None or labels is None or self.labels.equals(labels):
            return None
        ours, theirs = self.labels.map(str), labels.map(str)
        if ours.equals(theirs):
            return None
        way_out = "give both the same labels, or pass .to_numpy() to match by position"
        if _is_default(self.labels) or _is_default(labels):
            raise ValueError(
                f"the rows of {self.name} are {shown(self.labels)} and those of {name} are "
                f"{shown(labels)}, of which one is only a numbering; {way_out}"
            )
        for own, owner in ((ours, self.name), (theirs, name)):
            if not own.is_unique:
                twice = shown(own[own.duplicated()].unique())
                raise ValueError(f"{owner} has more than one row labelled {twice}; {way_out}")
        positions = theirs.get_indexer(ours)
        if (positions < 0).any():
            lacking = shown(self.labels[positions < 0])
            raise ValueError(f"{name} lacks {lacking}, which {self.name} has; {way_out}")
        return np.asarray(positions)

    def codes(self, **given: Any) -> list[Array | None]:
        """A code for each unit, from each argument's labels."""
        columns = {"": Column(self.name, np.empty(self.size))}
        for argument, labels in given.items():
            if labels is not None:
                aligned = self._aligned(labels, argument)
                columns[argument] = read_grouping(aligned, argument, None, self.size)[1]
        rows = Rows.read(columns, None)
        return [compact(rows[name]) if name in columns else None for name in given]

    def _aligned(self, labels: Any, name: str) -> Any:
        if isinstance(labels, list | tuple) and labels and hasattr(labels[0], "iloc"):
            return [self._aligned(part, name) for part in labels]
        if isinstance(labels, Mapping) and self.labels is not None:
            import pandas as pd

            labels = pd.Series(labels)
        if self.labels is None or not is_instance(labels, "pandas", "Series"):
            return labels
        positions = self.positions_in(labels.index, name)
        values = labels.to_numpy() if isinstance(labels.dtype, np.dtype) else labels.array
        return values if positions is None else values[positions]


def _is_default(labels: Any) -> bool:
    return is_instance(labels, "pandas", "RangeIndex") and (labels.start, labels.step) == (0, 1)


def reordered(matrix: Array, order: Array) -> Array:
    if (order == np.arange(order.size)).all():
        return matrix
    return matrix.take(order, axis=0).take(order, axis=1)


def read_distances(given: Any, name: str) -> Distances:
    """From a square or condensed array, a data frame, or one of scikit-bio's matrices."""
    labels = None
    if hasattr(type(given), "redundant_form") and hasattr(given, "ids"):
        import pandas as pd

        given, labels = given.data, pd.Index(given.ids)
        labels = pd.RangeIndex(len(labels)) if labels.equals(_numerals(len(labels))) else labels
    if is_instance(given, "scipy.sparse", "spmatrix", "sparray"):
        raise TypeError(f"{name} is sparse, but every pair needs a distance; pass a dense array")
    if shape := getattr(given, "shape", None):
        entries = math.prod(shape) * (2 if len(shape) == 1 else 1)
        require_memory(_BYTES_PER_ENTRY * entries, f"{name}, of shape {shape},", "use fewer units")
    # To ask a frame for its columns' types takes longer than to see what they have in common.
    values = given.to_numpy() if is_instance(given, "pandas", "DataFrame") else given
    is_ready = type(values) is np.ndarray and values.dtype == np.float64
    matrix = np.require(values, requirements=["C", "W"]) if is_ready else to_floats(given, name)
    matrix = _square(matrix, name)
    if is_frame(given):
        matrix, labels = _with_columns_in_order(matrix, given, name)
    return Distances(name, *_checked(matrix, labels, name), labels)


def _numerals(count: int) -> Any:
    """The labels that scikit-bio gives a matrix which has none."""
    import pandas as pd

    return pd.Index([str(i) for i in range(count)])


def _square(values: Array, name: str) -> Array:
    if values.ndim == 1:
        from scipy.spatial.distance import squareform

        n = (1 + math.isqrt(1 + 8 * values.size)) // 2
        if n * (n - 1) // 2 != values.size:
            raise ValueError(
                f"{name} has {values.size:,} values, but the condensed distances of n units "
                "number n(n - 1)/2; pass them as from scipy.spatial.distance.pdist"
            )
        values = squareform(values)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(
            f"{name} has shape {values.shape} but must be square, or condensed; from a table of "
            "measurements, compute distances first with scipy.spatial.distance.pdist"
        )
    if len(values) < _LEAST_UNITS:
        raise ValueError(f"{name} has {len(values)} unit(s) but needs at least {_LEAST_UNITS}")
    return values


def _with_columns_in_order(matrix: Array, frame: Any, name: str) -> tuple[Array, Any]:
    """A frame's values with the columns in the order of the rows, and the labels of both."""
    import pandas as pd

    if isinstance(frame, pd.DataFrame):
        index, columns = frame.index, frame.columns
    else:
        index, columns = pd.RangeIndex(len(matrix)), pd.Index(column_names(frame))
    if _is_default(index) or _is_default(columns):
        return matrix, index if _is_default(columns) else columns
    rows = Distances(f"the index of {name}", matrix, 0.0, index)
    order = rows.positions_in(columns, f"the header of {name}")
    return matrix if order is None else matrix.take(order, axis=1), index


def _checked(matrix: Array, labels: Any, name: str) -> tuple[Array, float]:
    """The matrix without the flaws that rounding leaves, and its largest entry."""

    def entry(i: int, j: int) -> str:
        where = f"{i}, {j}" if labels is None else shown(labels[[i, j]])
        return f"{matrix[i, j]:.6g} at ({where})"

    def worst(flaws: Array) -> tuple[int, int]:
        return divmod(int(flaws.argmax()), len(matrix))

    found = np.empty((-(-len(matrix) // BAND), 3))
    spread(survey_bands, len(found), matrix, found, cost=0.5 * BAND * len(matrix))
    least, largest, gap = found[:, 0].min(), found[:, 1].max(), found[:, 2].max()
    if not np.isfinite([least, largest, gap]).all() and not np.isfinite(matrix).all():
        raise ValueError(
            f"{name} holds {entry(*worst(~np.isfinite(matrix)))}, but every pair needs a finite "
            "distance; leave out the units that have none"
        )
    rounding, diagonal = _ROUNDING * largest, abs(matrix.diagonal())
    if least < -rounding:
        raise ValueError(f"{name} holds {entry(*worst(-matrix))}, but distances cannot be negative")
    if gap > rounding:
        i, j = worst(abs(matrix - matrix.T))
        raise ValueError(
            f"{name} is not symmetric: it holds {entry(i, j)} and {entry(j, i)}; if only one "
            "triangle is filled in, add its transpose"
        )
    if diagonal.max() > rounding:
        raise ValueError(
            f"{name} holds {entry(*[int(diagonal.argmax())] * 2)}, but a unit's distance from "
            "itself is 0; turn similarities into distances first"
        )
    if gap or least < 0 or diagonal.any():
        matrix = np.maximum(matrix / 2 + matrix.T / 2, 0.0)
        np.fill_diagonal(matrix, 0.0)
    return matrix, float(largest)
