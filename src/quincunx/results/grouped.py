"""``by``: the same analysis for each group of a data frame."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from quincunx.data.frames import shown
from quincunx.data.groups import Groups
from quincunx.errors import FitError, gathered_warnings, is_from_users_code, warn
from quincunx.results.base import Result
from quincunx.results.plots.canvas import Axes
from quincunx.results.plots.forest import forest
from quincunx.results.pvalues import holm

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R", bound=Result, covariant=True)


@dataclass(frozen=True, eq=False, repr=False)
class GroupedResults(Result, Mapping[Any, R]):
    """A mapping from each group's label to its result.

    Attributes
    ----------
    by : the names of the grouping columns.
    labels : every group, in order, analysed or not.
    failures : the reason for each group that could not be analysed.
    n_omitted : rows left out because their label was missing.
    """

    by: tuple[Any, ...]
    labels: tuple[Any, ...]
    failures: Mapping[Any, str]
    n_omitted: int
    _results: Mapping[Any, R]
    _tabulate: "Callable[[], pd.DataFrame] | None" = None

    @classmethod
    def of(
        cls,
        groups: Groups,
        results: Mapping[Any, R],
        errors: Mapping[Any, Exception],
        notes: Mapping[Any, str],
        tabulate: "Callable[[], pd.DataFrame] | None" = None,
    ) -> "GroupedResults[R]":
        """Gather the groups, and warn once of those that failed or have a note.

        ``results`` may build each on demand. ``tabulate()`` then gives their summaries in one
        table, which is indexed by the group's number and the index of its own summary.
        """
        if not results:
            raise next(iter(errors.values()))
        failures = {label: str(error) for label, error in errors.items()}
        parts = [
            f"{len(found)} of {len(groups.labels)} groups {what} ({shown(list(found))}); "
            f"the first: {next(iter(found.values()))}"
            for what, found in (("could not be analysed", failures), ("gave a warning", notes))
            if found
        ]
        if parts:
            warn(". ".join(parts))
        return cls(groups.names, groups.labels, failures, groups.n_omitted, results, tabulate)

    def __getitem__(self, label: Any) -> R:
        if label in self.failures:
            raise KeyError(f"group {label!r} could not be analysed: {self.failures[label]}")
        return self._results[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return str(self.summary().to_string(max_rows=12))

    def summary(self, **options: Any) -> "pd.DataFrame":
        """Every group's summary in one table; a failed group has a row of NaN and a reason.

        For tests, ``adjusted_pvalue`` is Holm's adjustment over every row of the table.
        ``options`` go to each group's own summary, as a fit's ``confidence_level`` does.
        """
        import pandas as pd

        failed = [g for g, label in enumerate(self.labels) if label in self.failures]
        if self._tabulate is None or options:
            results: Mapping[Any, Any] = self._results
            kept = {g: results[label] for g, label in enumerate(self.labels) if label in results}
            tables = {g: result.summary(**options) for g, result in kept.items()}
            table = pd.concat(tables)
        else:
            table = self._tabulate()
        inner = next(iter(self.values())).summary().index
        if failed:
            blank = pd.concat({g: pd.DataFrame(index=[None]) for g in failed})
            table = pd.concat([table, blank])
            table = table.iloc[np.argsort(table.index.get_level_values(0), kind="stable")]
        group = table.index.get_level_values(0)
        labels = [label if len(self.by) > 1 else (label,) for label in self.labels]
        levels = [
            pd.Index(values, name=name, tupleize_cols=False)[group]
            for name, values in zip(self.by, zip(*labels))
        ]
        if len(inner) > 1 or inner.name is not None:
            levels.append(table.index.get_level_values(1).rename(inner.name))
        if "pvalue" in table:
            place = list(table).index("pvalue") + 1
            table = table.drop(columns="adjusted_pvalue", errors="ignore")
            table.insert(place, "adjusted_pvalue", holm(table["pvalue"].to_numpy(np.float64)))
        if self.failures:
            table["reason"] = [self.failures.get(self.labels[g], "") for g in group]
        table.index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
        return table

    def plot(self, ax: Axes | None = None, *, quantity: Any = 0) -> Axes:
        """A forest plot: each group's estimate and interval, or its statistic and p-value.

        Where each group has several quantities, ``quantity`` picks one.
        """
        import pandas as pd

        first = next(iter(self.values()))
        row, name = first._quantity(quantity, getattr(first, "label", ""))
        found: list[Any] = [
            self[g].summary().iloc[row] if g in self._results else {} for g in self.labels
        ]
        table = pd.DataFrame(map(dict, found))
        ends: Any = None
        if "low" in table:
            ends = table.low, table.high
        elif "estimate" in table:  # fits work out their intervals only when asked
            fits: Mapping[Any, Any] = self
            pairs = [fits[g].interval() if g in self._results else None for g in self.labels]
            ends = tuple([p[side].iloc[row] if p else np.nan for p in pairs] for side in (0, 1))
        centres = table.estimate if "estimate" in table else table.statistic
        pvalues = table.get("pvalue", [None] * len(table))
        notes = [
            "not analysed" if label in self.failures else "" if p is None else f"p = {p:.2g}"
            for label, p in zip(self.labels, pvalues)
        ]
        return forest(ax, self.labels, centres, ends, (name, ", ".join(map(str, self.by))), notes)


def analyse_by(groups: Groups, analyse: Callable[[int], R]) -> GroupedResults[R]:
    """Call ``analyse`` with each group's number, and warn once for them all.

    Callers check their options and columns first, so that only a group's own data can fail here.
    """
    results, errors, notes = {}, {}, {}
    with gathered_warnings() as caught:
        for group, label in enumerate(groups.labels):
            before = len(caught)
            try:
                results[label] = analyse(group)
            except (ValueError, FitError) as error:
                if is_from_users_code(error):
                    error.add_note(f"This was in the group {label!r}.")
                    raise
                errors[label] = error
            if len(caught) > before:
                notes[label] = caught[before][0]
    return GroupedResults.of(groups, results, errors, notes)
