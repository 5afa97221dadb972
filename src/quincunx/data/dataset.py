"""What a resampling call asks for, and all that it reads."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.columns import Column, of_floats
from quincunx.data.counts import stood_for
from quincunx.data.groups import Groups, without_unused_levels
from quincunx.data.labels import sort_by
from quincunx.data.options import NanPolicy, omits_missing
from quincunx.data.rows import Rows
from quincunx.data.samples import Panel, Samples


@dataclass
class Request:
    """The keywords that say which data to use, and what the statistic needs of them.

    Attributes
    ----------
    arity : how many columns a named statistic takes at a time, or None for a function.
    labelled : the samples of a panel, by position, that may hold labels in place of numbers.
    same_classes : those samples share one set of codes.
    whole_rows : the statistic takes the containers themselves, row by row.
    shuffled : the columns that a test shuffles, to be read as labels.
    regroups : rows will change groups.
    """

    arity: int | None
    paired: bool | None = None
    axis: Any = 0
    strata: Any = None
    cluster: Any = None
    columns: Any = None
    group: Any = None
    order: Any = None
    by: Any = None
    nan_policy: NanPolicy | None = None
    least: int = 1
    counts: Any = None
    weights: Any = None
    labelled: Container[int] = ()
    same_classes: bool = False
    whole_rows: bool = False
    shuffled: list[Any] | None = None
    regroups: bool = False

    @property
    def omit(self) -> bool:
        return self.nan_policy is not None and omits_missing(self.nan_policy)

    def labels(self) -> dict[str, Any]:
        """Those of the keywords for labelling rows that were given."""
        if self.strata is self.cluster is self.by is self.shuffled is None:
            return {}
        given = {"strata": self.strata, "cluster": self.cluster, "by": self.by}
        given["shuffle"] = self.shuffled
        return {name: labels for name, labels in given.items() if labels is not None}

    def amounts(self) -> dict[str, Any]:
        """Those of ``counts`` and ``weights`` that were given."""
        if self.counts is self.weights is None:
            return {}
        given = {"counts": self.counts, "weights": self.weights}
        return {name: values for name, values in given.items() if values is not None}


@dataclass
class Dataset:
    """All that a resampling call read, before its ``by`` groups are parted and rows left out.

    Attributes
    ----------
    panels : the rows of each panel. Samples are the columns 0, 1, ..., beside any labels.
    about : the samples' names and types, with no panels yet.
    least : the fewest rows that a panel must keep.
    unassigned : the rows that have no label of ``group``.
    """

    panels: tuple[Rows, ...]
    about: Samples
    least: int
    by: tuple[Any, ...] = ()
    unassigned: tuple[Rows, ...] = ()

    def groups(self) -> Groups:
        tables = self.panels + self.unassigned
        labels = without_unused_levels([rows.columns["by"] for rows in tables])
        unlabelled = sum(stood_for(rows, rows["by"] < 0) for rows in tables)
        return replace(Groups.of(self.by, labels), n_omitted=unlabelled)

    def take(self, picks: Sequence[Array]) -> "Dataset":
        """Some rows of each panel, and of the unassigned."""
        parts, split = tuple(map(Rows.take, self.panels + self.unassigned, picks)), len(self.panels)
        return Dataset(parts[:split], self.about, self.least, (), parts[split:])

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the outcomes."""
        return self.panels[0].columns[0].values.shape[:-1]

    @property
    def width(self) -> int:
        """The samples in each panel."""
        return len(self.about.names) // len(self.panels)

    @property
    def is_complete(self) -> bool:
        columns = (c for rows in self.panels for c in rows.columns.values())
        return not self.unassigned and all(column.missing is None for column in columns)

    def with_columns(self, change: Callable[[Column], Column]) -> "Dataset":
        """The same labels, beside changed samples."""
        panels = []
        for rows in self.panels:
            changed: dict[Any, Column] = {
                index: change(rows.columns[index]) for index in range(self.width)
            }
            panels.append(replace(rows, columns={**rows.columns, **changed}))
        return replace(self, panels=tuple(panels))

    def patterns(self) -> list[Array]:
        """The outcomes, by flat position, in sets that miss the same rows."""
        count, masks = math.prod(self.shape), []
        for rows in self.panels:
            found = [rows.columns[index].missing for index in range(self.width)]
            if missing := [mask.reshape(count, -1) for mask in found if mask is not None]:
                masks.append(np.packbits(np.logical_or.reduce(missing), axis=-1))
        if not masks:
            return [np.arange(count)]
        order, starts = sort_by(np.unique(np.hstack(masks), axis=0, return_inverse=True)[1].ravel())
        return np.split(order, starts[1:-1])

    def of_outcomes(self, positions: Array) -> "Dataset":
        def chosen(column: Column) -> Column:
            values = column.values.reshape(math.prod(self.shape), -1)[positions]
            return of_floats(values, column.name)

        return replace(self.with_columns(chosen), about=replace(self.about, outcomes=None))

    @property
    def n_omitted(self) -> int:
        """The rows that lack a value."""
        if self.is_complete:
            return 0
        return sum(stood_for(rows, ~rows.is_complete) for rows in self.panels + self.unassigned)

    def panel_of(self, rows: Rows) -> Panel:
        """That of some complete rows."""
        columns = rows.columns
        panel = Panel(tuple([columns[index].values for index in range(self.width)]))
        if len(columns) > len(panel.samples):
            panel.strata, panel.cluster = rows.get("strata"), rows.get("cluster")
            panel.weights, panel.shuffled = rows.get("weights"), rows.get("shuffle")
            panel.counts = rows["counts"].astype(np.int64) if "counts" in columns else None
        return panel

    def samples(self) -> Samples:
        """The complete rows."""
        panels, is_whole = [], not self.unassigned
        for given in self.panels:
            panels.append(panel := self.panel_of(rows := given.complete()))
            is_whole = is_whole and rows is given
            if panel.total < self.least or panel.samples[0].size == 0:
                held = "is empty" if rows[0].size == 0 else f"has {rows.size} value"
                after = " once missing values are left out" * bool(rows.n_omitted)
                raise ValueError(
                    f"{rows.columns[0].name} {held}{after}; it needs at least {self.least}"
                )
        for panel in panels:  # last, since groups that lack rows in one way share one reason
            panel.require_nested()
        return self.about.with_panels(panels, 0 if is_whole else self.n_omitted)
