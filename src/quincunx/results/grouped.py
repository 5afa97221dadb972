"""``by``: the same analysis for each group of a data frame."""

import html
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeVar

import numpy as np

from quincunx.data.frames import shown
from quincunx.data.groups import Groups
from quincunx.data.options import as_choice
from quincunx.errors import FitError, gathered_warnings, is_from_users_code, warn
from quincunx.results.base import MOST_ROWS, Result
from quincunx.results.discoveries import Discoveries, benjamini_hochberg, warn_of_floor
from quincunx.results.plots.canvas import PALETTE, Axes, position_of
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
            label, error = next(iter(errors.items()))
            error.add_note(
                f"None of the {len(errors):,} groups could be analysed; this was {label!r}."
            )
            raise error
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

    # A mapping would compare every group's result, and those may be made anew.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __getitem__(self, label: Any) -> R:
        if label in self.failures:
            raise KeyError(f"group {label!r} could not be analysed: {self.failures[label]}")
        return self._results[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        table = self.summary()
        if self.failures:
            table = table[table.pop("reason") == ""]
        text = table.to_string(max_rows=MOST_ROWS, min_rows=10)
        lines = [self._heading, *(f"  {line}".rstrip() for line in text.splitlines())]
        if failed := list(self.failures):
            lines.append(f"  not analysed: {len(failed):,} ({shown(failed)}); .failures says why")
        return "\n".join(lines + self._footnotes(0, self.n_omitted))

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._heading)}</p>\n{super()._repr_html_()}"

    @property
    def _heading(self) -> str:
        count = f"{len(self.labels):,} group{'s' * (len(self.labels) > 1)}"
        by = "label" if self.by == ("by",) else ", ".join(map(str, self.by))
        return f"{self._first._heading}, by {by} ({count})"

    @property
    def _first(self) -> Any:
        return self[next(iter(self))]

    def __contains__(self, label: object) -> bool:
        return label in self._results

    def _table_by_number(self, **options: Any) -> "pd.DataFrame":
        """The summaries of the groups that were analysed, under their numbers."""
        import pandas as pd

        results: Mapping[Any, Any] = self._results
        with gathered_warnings() as caught:
            if self._tabulate is not None and not options:
                table = self._tabulate()
            else:
                pairs = ((g, at) for g, at in enumerate(self.labels) if at in results)
                table = pd.concat({g: results[at].summary(**options) for g, at in pairs})
        # A group's own q-values may warn, but those over all the groups replace them.
        if caught and not isinstance(self._first, Discoveries):
            for message, category in caught:
                warn(message, category)
        return table

    def summary(self, confidence_level: float | None = None) -> "pd.DataFrame":
        """Every group's summary in one table; a failed group has a row of NaN and a reason.

        For tests, ``adjusted_pvalue`` (Holm's) and ``qvalue`` are over every row of the table.
        A ``confidence_level`` goes to each group's own summary, and gives fits their intervals.
        """
        import pandas as pd

        options = {} if confidence_level is None else {"confidence_level": confidence_level}
        table = self._table_by_number(**options)
        inner = table.index.names[1]
        has_inner = inner is not None or len(table) > len(self)
        if self.failures:
            reasons = np.array([*map(self.failures.get, self.labels, itertools.repeat(""))], object)
            failed = np.flatnonzero([*map(self.failures.__contains__, self.labels)])
            blank = pd.DataFrame(index=pd.MultiIndex.from_product([failed, [None]]))
            table = pd.concat([table, blank])
        group = table.index.levels[0].to_numpy(np.int64)[table.index.codes[0]]
        if (group[1:] < group[:-1]).any():
            table, group = table.iloc[group.argsort(kind="stable")], np.sort(group)
        index = self._index(group, table.index if has_inner else None, inner)
        if "pvalue" in table:
            table = _adjusted_over_rows(table)
        if self.failures:
            table["reason"] = reasons[group].tolist()
        table.index = index
        return table

    def _index(self, group: Any, by_number: Any, inner: Any) -> "pd.Index":
        """The labels of these groups, and the inner level of an index by their numbers."""
        import pandas as pd

        if self.by[1:]:
            columns = (pd.Index(values, tupleize_cols=False) for values in zip(*self.labels))
            outer = pd.MultiIndex.from_arrays(list(columns))
            levels, codes = list(outer.levels), [own[group] for own in outer.codes]
        else:
            levels, codes = [pd.Index(self.labels, name=self.by[0], tupleize_cols=False)], [group]
            if by_number is None:
                return levels[0][group]
        names = list(self.by)
        if by_number is not None:
            levels.append(by_number.levels[1])
            codes.append(by_number.codes[1])
            names.append(inner)
        return pd.MultiIndex(levels, codes, names=names, verify_integrity=False)

    @property
    def qvalue(self) -> "pd.Series[float]":
        """For tests, the Benjamini-Hochberg adjustment over all groups, as in `summary`."""
        table = self.summary()
        if "qvalue" not in table:
            raise AttributeError("these results have no p-values, and so no qvalue")
        return table["qvalue"]

    def _each(self, answer: Callable[[Any], Any]) -> "GroupedResults[Any]":
        """Each group's answer to a further question. One that had failed keeps its reason."""
        found = Findings[Any]()
        for number, label in enumerate(self.labels):
            if label in self:
                found.add(number, label, lambda at: answer(self[self.labels[at]]))
        answers = found.gathered(Groups(self.by, self.labels, (), self.n_omitted))
        return replace(answers, failures={**self.failures, **answers.failures})

    def _stacked(self, answer: "Callable[[Any], pd.DataFrame]") -> "pd.DataFrame":
        """The table that each group gives, laid out as in `summary`."""
        import pandas as pd

        answers = self._each(answer)
        tables = {g: answers[at] for g, at in enumerate(self.labels) if at in answers}
        return replace(answers, _tabulate=lambda: pd.concat(tables)).summary()

    def derive(self, function: Callable[[Any], Any]) -> "GroupedResults[Any]":
        """For fits and bootstraps, each group's own ``derive(function)``."""
        return self._each(lambda result: result.derive(function))

    def test(self, null: Any = None, **options: Any) -> "GroupedResults[Any]":
        """For bootstraps, each group's own ``test``. The summary adjusts across the groups."""
        return self._each(lambda result: result.test(null, **options))

    def anova(self) -> "pd.DataFrame":
        """For fits by formula, a row for each group and term, adjusted across all the rows."""
        return self._stacked(lambda fit: fit.anova())

    def predict(self, data: Any = None, **options: Any) -> "pd.DataFrame":
        """For fits, every group's ``mean`` at every row of ``data``, or else at its own rows.

        ``options`` are those of `Fit.predict`; an ``interval`` adds ``low`` and ``high``.
        """
        import pandas as pd

        def predicted(fit: Any) -> "pd.DataFrame":
            found = fit.predict(data, **options)
            table = found if np.ndim(found) == 2 else pd.DataFrame({"mean": found})
            return table.reset_index(drop=True).rename_axis("row")

        return self._stacked(predicted)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        quantity: Any = 0,
        kind: Literal["forest", "fit"] = "forest",
    ) -> Axes:
        """A forest plot: each group's estimate and interval, or its statistic and p-value.

        Where groups have several quantities or parameters, ``quantity`` picks one, by its label in
        the summary or by number. A group that lacks it has an empty row. For fits, ``kind="fit"``
        draws each group's curve and band over its rows instead.
        """
        if as_choice(kind, "kind", ("forest", "fit")) == "fit":
            return self._plot_fits(ax)
        is_fit = (
            getattr(self._first, "method", None) == "likelihood"
        )  # its intervals are on request
        table = self._table_by_number(**{"confidence_level": 0.95} if is_fit else {})
        codes, quantities = table.index.get_level_values(1).factorize()
        row, label = position_of(quantity, quantities), getattr(self._first, "label", "")
        name = label if list(quantities) == [label] else f"{label}: {quantities[row]}".lstrip(": ")
        table = table[codes == row].droplevel(1).reindex(range(len(self.labels)))
        ends = (table.low, table.high) if "low" in table else None
        centres = table.estimate if "estimate" in table else table.statistic
        pvalues = table.get("pvalue", [None] * len(table))
        notes = [
            "not analysed" if label in self.failures else "" if p is None else f"p = {p:.2g}"
            for label, p in zip(self.labels, pvalues)
        ]
        names = name, ", ".join(map(str, self.by))
        return forest(ax, self.labels, centres, ends, names, notes if any(notes) else None)

    def _plot_fits(self, ax: Axes | None) -> Axes:
        if len(self) > len(PALETTE) or not hasattr(self._first, "_plot_together"):
            raise ValueError(
                f'kind="fit" is for the fits of up to {len(PALETTE)} groups; draw one group with '
                "results[label].plot()"
            )
        fits = {}
        for label, fit in self.items():
            pairs = zip(self.by, label if self.by[1:] else [label])
            fits[", ".join(f"{name} = {value}" for name, value in pairs)] = fit
        return self._first._plot_together(ax, fits)


def _adjusted_over_rows(table: "pd.DataFrame") -> "pd.DataFrame":
    names, pvalues = table.columns.tolist(), table["pvalue"].to_numpy(np.float64)
    if own := [name for name in names if name in ("adjusted_pvalue", "qvalue")]:
        table = table.drop(columns=own)
    place = names.index("pvalue") + 1
    table.insert(place, "adjusted_pvalue", holm(pvalues))
    table.insert(place + 1, "qvalue", qvalues := benjamini_hochberg(pvalues))
    if "pvalue_low" in table:  # which is 0 if no resample was as extreme as the data
        warn_of_floor(pvalues, qvalues, table["pvalue_low"].to_numpy(np.float64) == 0)
    return table


@dataclass
class Findings(Generic[R]):
    """Under each group's number: its result or its error, and its first warning."""

    results: dict[int, R] = field(default_factory=dict)
    errors: dict[int, Exception] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)

    def add(self, number: int, label: Any, analyse: Callable[[int], R]) -> None:
        """Callers check their options and columns first, so only the group's data can fail here."""
        with gathered_warnings() as caught:
            try:
                self.results[number] = analyse(number)
            except (ValueError, FitError) as error:
                if is_from_users_code(error):
                    error.add_note(f"This was in the group {label!r}.")
                    raise
                self.errors[number] = error.with_traceback(None)  # whose frames hold its data
        if caught:
            self.notes[number] = caught[0][0]

    def update(self, other: Self) -> None:
        self.results |= other.results
        self.errors |= other.errors
        self.notes |= other.notes

    def gathered(
        self,
        groups: Groups,
        results: Mapping[Any, R] | None = None,
        tabulate: "Callable[[], pd.DataFrame] | None" = None,
    ) -> GroupedResults[R]:
        """`GroupedResults.of` these, or of other ``results`` that stand for their own."""

        def by_label(found: dict[int, Any]) -> dict[Any, Any]:
            return {groups.labels[number]: found[number] for number in sorted(found)}

        results = by_label(self.results) if results is None else results
        return GroupedResults.of(
            groups, results, by_label(self.errors), by_label(self.notes), tabulate
        )
