"""The results of groups of which only a summary's numbers were kept."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from quincunx.arrays import Array
from quincunx.results.base import Result

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R", bound=Result)

_MOST_REMEMBERED = 32


@dataclass(frozen=True, eq=False)
class OnDemand(Mapping[Any, R]):
    """The groups' results, by label. The other attributes go by their numbers.

    Attributes
    ----------
    again : makes a result that was not ``kept``.
    columns : have a row for every group, which is filled if it is among the ``tabulated``.
    columns_of : gives those of a result, if it calls functions that may have changed since.
    """

    labels: tuple[Any, ...]
    again: Callable[[int], R]
    analysed: Array
    kept: dict[int, R]
    tabulated: Array
    columns: dict[str, Array]
    columns_of: Callable[[R], dict[str, Array] | None] | None
    recent: dict[int, R] = field(default_factory=dict)

    @functools.cached_property
    def _numbers(self) -> dict[Any, int]:
        return dict(zip(self, self.analysed.tolist()))

    def __getitem__(self, label: Any) -> R:
        return self._numbered(self._numbers[label])

    def _numbered(self, number: int) -> R:
        if (result := self.kept.get(number, self.recent.get(number))) is None:
            if len(self.recent) >= _MOST_REMEMBERED:
                self.recent.clear()
            self._require_same(number, result := self.again(number))
            self.recent[number] = result
        return result

    def _require_same(self, number: int, result: R) -> None:
        found = self.columns_of and self.columns_of(result)
        if found:
            name, now = next(iter(found.items()))
            if not np.allclose(now[0], self.columns[name][number], 1e-6, 0, equal_nan=True):
                raise RuntimeError(
                    f"the {name} of group {self.labels[number]!r} is no longer that in the "
                    "summary, so your function has changed since the call; if it names a variable "
                    "that changes, bind the value, as in lambda x, k=k: ..."
                )

    def __contains__(self, label: object) -> bool:
        return label in self._numbers

    def __iter__(self) -> Iterator[Any]:
        return map(self.labels.__getitem__, self.analysed.tolist())

    def __len__(self) -> int:
        return self.analysed.size

    def table(self) -> "pd.DataFrame":
        """Every group's summary, under its number. One result gives what is the same in all."""
        import pandas as pd

        tabulated, columns = self.tabulated, self.columns
        at_hand = tabulated[np.isin(tabulated, list(self.kept))]
        own = self._numbered(int(at_hand[0] if at_hand.size else tabulated[0])).summary()
        rows = np.tile(np.arange(len(own)), tabulated.size)
        inner, quantities = own.index.factorize()
        codes = np.repeat(np.arange(tabulated.size), len(own)), inner[rows]
        index = pd.MultiIndex(
            [tabulated, quantities], codes, names=[None, own.index.name], verify_integrity=False
        )
        values = (
            columns[name][tabulated].ravel() if name in columns else own[name].array.take(rows)
            for name in own.columns.tolist()
        )
        table = pd.DataFrame(dict(enumerate(values)), index, copy=False)
        table.columns = own.columns
        if (others := np.setdiff1d(self.analysed, tabulated, assume_unique=True)).size:
            tables = {number: self.kept[number].summary() for number in others.tolist()}
            table = pd.concat([table, pd.concat(tables)])
        return table
