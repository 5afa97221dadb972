"""The rows of many ``by`` groups, sorted by group."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quincunx.arrays import Array
from quincunx.data.dataset import Dataset
from quincunx.data.distinct import Distinct
from quincunx.data.groups import Groups
from quincunx.data.labels import cross, sort_by
from quincunx.data.offsets import Offsets
from quincunx.data.rows import Rows
from quincunx.data.samples import Samples


def _with_panels(dataset: Dataset, change: Callable[[Rows], Rows]) -> Dataset:
    return replace(dataset, panels=tuple(map(change, dataset.panels)))


def _without_labels(rows: Rows) -> Rows:
    return replace(rows, columns={name: c for name, c in rows.columns.items() if name != "by"})


@dataclass(frozen=True)
class Batch:
    """A copy of the data, missing values and all, with the groups' offsets in each of its tables.

    Those are its panels, and then any rows that have no label of ``group``.
    """

    dataset: Dataset
    offsets: tuple[Offsets, ...]

    @classmethod
    def of(cls, dataset: Dataset) -> tuple["Batch", Groups]:
        """The batch and its labels. Each array is freed once it has served, unless it is held."""
        groups = dataset.groups()
        dataset = _with_panels(dataset, _without_labels)
        orders, edges = zip(*groups.layouts)
        dataset = _with_panels(dataset.take(orders), lambda rows: replace(rows, taken=None))
        return cls(dataset, tuple(map(Offsets, edges))), replace(groups, layouts=())

    def group(self, number: int) -> Dataset:
        return self.dataset.take([np.arange(*s.edges[number : number + 2]) for s in self.offsets])

    def take(self, numbers: Array) -> "Batch":
        """Some groups, in rising order."""
        if len(numbers) == self.offsets[0].count:
            return self
        rows, offsets = zip(*(sets.take(numbers) for sets in self.offsets))
        return Batch(self.dataset.take(rows), offsets)

    def by_pattern(self) -> list[tuple[Array, "Batch"]]:
        """The outcomes that miss the same rows, by flat position, and their batch."""
        dataset = self.dataset
        if not dataset.shape or dataset.is_complete or len(patterns := dataset.patterns()) < 2:
            return [(np.empty(0), self)]
        return [(at, replace(self, dataset=dataset.of_outcomes(at))) for at in patterns]

    def alike_in_patterns(self) -> list[Array]:
        """The groups, in sets whose outcomes would be parted in one way `by_pattern`."""
        count = self.offsets[0].count
        if len(parts := self.by_pattern()) == 1:
            return [np.arange(count)]
        # Rows get random words, so equal sums mean equal sets of rows but for a chance of 2**-64.
        rng, sums = np.random.default_rng(0), np.zeros((count, len(parts)), np.int64)
        for panel, (rows, sets) in enumerate(zip(self.dataset.panels, self.offsets)):
            words = rng.bit_generator.random_raw(rows.size).view(np.int64)
            for pattern, (_, part) in enumerate(parts):
                own = part.dataset.panels[panel]
                missing = np.any([np.isnan(own[i][0]) for i in range(self.dataset.width)], axis=0)
                sums[:, pattern] += np.diff(np.append(0, np.cumsum(words * missing))[sets.edges])
        owners = np.repeat(np.arange(count), len(parts))
        codes = Distinct.of([owners, sums.ravel()]).codes.reshape(sums.shape)
        order, edges = sort_by(Distinct.of([(codes - codes[:, :1]).T]).codes)
        return np.split(order, edges[1:-1])

    @functools.cached_property
    def _complete(self) -> Sequence[Offsets]:
        """The offsets of each panel's complete rows."""
        if self.dataset.is_complete:
            return self.offsets
        pairs = zip(self.offsets, self.dataset.panels)
        return [sets.of_chosen(rows.is_complete) for sets, rows in pairs]

    def totals(self) -> list[Array]:
        """For each panel, how many complete rows each group stands for."""
        return [
            complete.sizes
            if (counts := rows.get("counts")) is None
            else sets.of_chosen(np.where(rows.is_complete, counts, 0).astype(np.int64)).sizes
            for rows, sets, complete in zip(self.dataset.panels, self.offsets, self._complete)
        ]

    def shortfalls(self) -> Array:
        """0 for a group with enough complete rows; equal for those that lack them in one way."""
        codes, least = np.zeros(self.offsets[0].count, np.int64), self.dataset.least
        for panel, totals in reversed([*enumerate(self.totals())]):
            sets, complete = self.offsets[panel], self._complete[panel]
            own = 1 + 2 * (panel * least + complete.sizes) + (complete.sizes < sets.sizes)
            codes = np.where(totals < least, own, codes)
        return codes

    def usable(self) -> Array:
        """The groups that have enough complete rows, and no cluster in two strata of a panel."""
        usable = self.shortfalls() == 0
        for rows, sets in zip(self.dataset.panels, self._complete):
            if "strata" in rows.columns and "cluster" in rows.columns and sets.edges[-1]:
                rows, owners = rows.complete(), sets.owners()
                clusters = cross(owners, rows["cluster"])
                stratum_of = np.empty(clusters.max() + 1, np.int64)
                stratum_of[clusters] = rows["strata"]
                usable[owners[stratum_of[clusters] != rows["strata"]]] = False
        return usable

    def samples(self) -> Samples:
        """The complete rows, as a batch of data sets. Every group must be `usable`."""
        pairs = zip(self.dataset.panels, self._complete)
        panels = [replace(self.dataset.panel_of(rows.complete()), offsets=at) for rows, at in pairs]
        return self.dataset.about.with_panels(panels)
