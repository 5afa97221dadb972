"""What every result shares: intervals, tables, pickling and plots."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import cloudpickle
import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.results.plots.canvas import position_of

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 30  # that a printed table shows whole


class Interval(NamedTuple):
    """The ends of an interval: floats, arrays, or Series where the quantities have names."""

    low: Any
    high: Any

    def __contains__(self, value: object) -> bool:
        """Whether the value lies between the ends; with several quantities, those of every one.

        Where those disagree the question has no one answer, and `contains` gives each its own.
        """
        inside = np.asarray(self.contains(value))
        if inside.any() and not inside.all():
            raise ValueError(
                f"the value lies in {inside.sum():,} of these {inside.size:,} intervals; "
                ".contains(value) says which"
            )
        return bool(inside.all())

    def contains(self, value: Any) -> Any:
        """For each quantity, whether the value lies between its ends, which count as inside."""
        return (self.low <= value) & (self.high >= value)

    def __repr__(self) -> str:
        if np.ndim(self.low) == np.ndim(self.high) == 0:
            return f"Interval(low={brief(self.low)}, high={brief(self.high)})"
        low, high = np.broadcast_arrays(self.low, self.high)
        index = quantity_index("", low.shape, self.low.index if hasattr(self.low, "iloc") else None)
        return "\n".join(tabulated({"low": low, "high": high}, index))


def tabulated(columns: dict[str, Any], index: "pd.Index") -> list[str]:
    """The lines of a table with a row for each quantity, or the first and last few of many."""
    text = summary_table(columns, index).to_string(
        max_rows=MOST_ROWS, min_rows=10, float_format="{:.6g}".format, index_names=False
    )
    return [line.rstrip() for line in text.splitlines()]


def brief(value: Any) -> str:
    """A number, array or Series in a few digits, on one line."""
    if isinstance(value, float) or np.ndim(value) == 0:
        return f"{value:.6g}"
    if hasattr(value, "items"):
        items = [f"{label}: {number:.6g}" for label, number in value.iloc[:6].items()]
        return "{" + ", ".join(items + ["..."] * (len(value) > 6)) + "}"
    formats: Any = {"float_kind": "{:.6g}".format}
    text = np.array2string(np.asarray(value), threshold=6, separator=", ", formatter=formats)
    return " ".join(text.split())


def how_many(mask: Array, names: Any) -> str:
    """For a warning, the outcomes that it is about, if there are several."""
    if mask.size == 1:
        return ""
    which = "" if names is None else f" ({shown([names[i] for i in np.flatnonzero(mask)[:6]])})"
    return f" in {mask.sum():,} of {mask.size:,} outcomes{which}"


class OrPositions(tuple[Any, ...]):
    """Names for values that SciPy would give as an array, whose positions must work too."""


class _Crossed(tuple[Any, ...]):
    """Labels for the first axis of some values, which carry those of the second."""

    outcomes: tuple[Any, ...]


def crossed(components: Any, outcomes: tuple[Any, ...] | None, shape: tuple[int, ...]) -> Any:
    """A statistic's components, for a table that also names the column that each value is of."""
    if components is None or outcomes is None or shape != (len(components), len(outcomes)):
        return components
    labels = _Crossed(components)
    labels.outcomes = outcomes
    return labels


def labelled(values: Any, names: Any = None) -> Any:
    """Values as users get them: a float, or a read-only array, as a Series if they have names."""
    values = np.asarray(values)
    if not values.ndim:
        return np.float64(values)
    if names is None:
        return read_only(values)
    from quincunx.results.series import series

    return series(read_only(values.copy()), names, type(names) is OrPositions)


@functools.lru_cache(maxsize=64)
def names_index(names: tuple[Any, ...]) -> "pd.Index":
    """For names that come again and again. Users get a view, whose own name they may change."""
    import pandas as pd

    return pd.Index(names)


def quantity_index(label: str, shape: tuple[int, ...], labels: Any = None) -> "pd.Index":
    """The rows of a summary: one for a scalar, else one for each value, named by ``labels``."""
    import pandas as pd

    if not shape:
        return names_index((label,)).view()
    levels: list[Any] = [range(size) for size in shape]
    if isinstance(labels, _Crossed):
        levels = [pd.Index(own, tupleize_cols=False) for own in (tuple(labels), labels.outcomes)]
    elif labels is not None:
        levels[0] = labels
    if len(shape) > 1:
        return pd.MultiIndex.from_product(levels).to_flat_index().rename(label)
    return pd.Index(levels[0], name=label, tupleize_cols=False)


def summary_table(numbers: dict[str, Any], index: "pd.Index", **shared: Any) -> "pd.DataFrame":
    """From values shaped as the quantities, and then numbers or words that all the rows share."""
    import pandas as pd

    values = [np.asarray(own).flatten() for own in numbers.values()]
    values += [_repeated(value, len(index)) for value in shared.values()]
    table = pd.DataFrame(dict(enumerate(values)), index, copy=False)
    table.columns = names_index((*numbers, *shared)).view()
    return table


def _repeated(value: Any, size: int) -> Any:
    """To make a column of text is much of the time that pandas takes for a table of one row."""
    if isinstance(value, str):
        return names_index((value,)).array.copy() if size == 1 else value
    return np.full(size, value)


def read_only(array: Array) -> Array:
    view = array.view()
    view.setflags(False)  # type: ignore[call-arg]  # not writable; a keyword doubles the time
    return view


class Result:
    """The base of the frozen result classes."""

    @classmethod
    def _with_fields(cls, **fields: Any) -> Self:
        """A frozen class's own constructor takes three times as long."""
        result = cls.__new__(cls)
        object.__setattr__(result, "__dict__", fields)
        return result

    def summary(self) -> "pd.DataFrame":
        """The result as a tidy table."""
        raise NotImplementedError

    @property
    def _heading(self) -> str:
        """What was done, in words that hold for every group of ``by``."""
        raise NotImplementedError

    def _quantity(self, quantity: Any, label: str) -> tuple[int, str]:
        """The row of the summary that a picture is to show, and a name for its axis."""
        rows = list(self.summary().index)
        row = position_of(quantity, rows)
        return row, label if rows == [label] else f"{label}: {rows[row]}".lstrip(": ")

    def _table(self, *columns: str) -> list[str]:
        """Lines for the printed form: some columns of the summary."""
        table = self.summary()
        lines = tabulated({c: table[c] for c in columns}, table.index)
        if "qvalue" in columns and len(table) > MOST_ROWS:  # the rows shown may hold none of them
            found, tested = (table["qvalue"] <= 0.05).sum(), table["qvalue"].count()
            lines.append(f"q-values of 0.05 or less: {found:,} of {tested:,}")
        return [f"  {line}" for line in lines]

    @staticmethod
    def _footnotes(n_undefined: Any, n_omitted: int, note: str | None = None) -> list[str]:
        """Lines for the printed form, about what the answer leaves out and how it was computed."""
        counts = {"undefined resamples": np.max(n_undefined), "rows omitted": n_omitted}
        lines = [f"  {what}: {count:,}" for what, count in counts.items() if count]
        return [*lines, f"  {note}"] if note else lines

    def _repr_html_(self) -> str:
        return str(self.summary().to_html(escape=True, max_rows=60))

    # Results keep the user's functions for later questions, and pickle alone refuses a lambda.
    def __getstate__(self) -> bytes:
        return bytes(cloudpickle.dumps(self.__dict__))

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(cloudpickle.loads(state))
