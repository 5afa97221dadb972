"""The samples of a resampling call, once they are clean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.data.records import Records


@dataclass
class Panel:
    """Samples whose rows go together, with rows along the last axis, and the rows' labels.

    ``counts`` says how many times each row occurs, and ``weights`` are sampling weights.
    ``shuffled`` has codes for the values of the columns that a test shuffles. In a batch,
    ``offsets`` part the rows into data sets.
    """

    samples: tuple[Array, ...]
    strata: Array | None = None
    cluster: Array | None = None
    counts: Array | None = None
    weights: Array | None = None
    shuffled: Array | None = None
    offsets: Offsets | None = None

    @property
    def size(self) -> int:
        return self.samples[0].shape[-1]  # type: ignore[no-any-return]

    @property
    def sets(self) -> Offsets:
        """The offsets, with a lone data set as a batch of one."""
        return self.offsets or Offsets.of_one(self.samples[0].shape[-1])

    @property
    def occurrences(self) -> Array:
        """The counts, which are ones if none were given."""
        return np.ones(self.size, np.int64) if self.counts is None else self.counts

    @property
    def total(self) -> int:
        """The rows that it stands for."""
        return self.samples[0].shape[-1] if self.counts is None else int(self.counts.sum())

    @property
    def set_totals(self) -> Any:
        """`total`, or in a batch the rows of each data set."""
        if self.offsets is None:
            return self.total
        return self.offsets.sizes if self.counts is None else self.offsets.sum(self.counts)

    def take(self, rows: Array, offsets: Offsets | None = None) -> "Panel":
        beside = self.strata, self.cluster, self.counts, self.weights, self.shuffled
        taken: list[Any] = [None if values is None else values[rows] for values in beside]
        taken.append(offsets)
        samples = tuple(np.take(sample, rows, axis=-1) for sample in self.samples)
        return Panel(samples, *taken)

    def where(self, chosen: Array) -> "Panel":
        """The rows at which a mask is true."""
        return self.take(np.flatnonzero(chosen), self.offsets and self.offsets.of_chosen(chosen))

    def require_nested(self) -> None:
        if self.strata is None or self.cluster is None:
            return
        stratum_of = np.empty(self.cluster.max() + 1, np.int64)
        stratum_of[self.cluster] = self.strata
        if (stratum_of[self.cluster] != self.strata).any():
            raise ValueError(
                "a cluster must lie within one stratum, but a label of cluster occurs in several; "
                "leave out strata, or if those are different clusters give each its own label (in "
                "a data frame, cluster may be a list of columns)"
            )


@dataclass
class Samples:
    """Independent panels of samples.

    Attributes
    ----------
    names : what to call each sample.
    dtypes : for each sample, the type in which the user's own function expects it.
    outcomes : the names of the columns, when each sample is a table of outcomes.
    variable : the measured column, when the samples are groups of a data frame.
    shared_labels : a cluster's label means the same cluster in every panel.
    levels : for each sample of classes, those of the whole data, and otherwise None. Classes that
        are numbers stand for themselves, and any others are held as their positions here.
    sources : where a function takes whole rows, what each sample holds the row numbers of.
    cluster_column : the column of that table which has the clusters' labels.
    arrays, offsets : every sample, and its panel's offsets.
    size : the values in all the samples.
    shape : that of each sample without its rows: () for a single outcome.
    batch_shape : the last axis that answers have in a batch, for its data sets; () for a lone one.
    """

    panels: tuple[Panel, ...]
    names: tuple[Any, ...]
    dtypes: tuple[Any, ...]
    outcomes: tuple[Any, ...] | None = None
    variable: str | None = None
    shared_labels: bool = True
    n_omitted: int = 0
    levels: tuple[tuple[Any, ...] | None, ...] = ()
    sources: tuple[Records, ...] = ()
    cluster_column: Any = None

    def __post_init__(self) -> None:
        self.levels = self.levels or (None,) * len(self.names)
        if self.panels:
            first = self.panels[0]
            self.arrays: list[Array] = []
            self.offsets: list[Offsets | None] = []
            self.size = 0
            for panel in self.panels:
                self.arrays += panel.samples
                self.size += panel.samples[0].size * len(panel.samples)
                self.offsets += [panel.offsets] * len(panel.samples)
            self.shape, self.paired = first.samples[0].shape[:-1], len(first.samples) > 1
            self.batch_shape: tuple[int, ...] = (
                () if first.offsets is None else (first.offsets.count,)
            )
            self.clustered, self.stratified = first.cluster is not None, first.strata is not None
            self.counted, self.weighted = first.counts is not None, first.weights is not None

    @property
    def totals(self) -> list[Any]:
        """The rows that each sample stands for, in a batch for each data set."""
        return [panel.set_totals for panel in self.panels for _ in panel.samples]

    @property
    def set_sizes(self) -> Array:
        """The rows of each data set, in all the panels."""
        return np.asarray(sum(panel.sets.sizes for panel in self.panels))

    @property
    def set_totals(self) -> Any:
        """The rows that all the panels stand for, in a batch for each data set."""
        return sum(panel.set_totals for panel in self.panels)

    @property
    def interchangeable(self) -> bool:
        """Whether every sample is one outcome, whose rows are tied to nothing else."""
        return not (self.shape or self.paired or self.stratified or self.clustered)

    @property
    def one_table(self) -> bool:
        return self.variable is not None

    def with_panels(self, panels: Any, n_omitted: int | None = None) -> "Samples":
        return Samples(
            tuple(panels),
            self.names,
            self.dtypes,
            self.outcomes,
            self.variable,
            self.shared_labels,
            self.n_omitted if n_omitted is None else n_omitted,
            self.levels,
            self.sources,
            self.cluster_column,
        )

    def take(self, sets: Array) -> "Samples":
        """Some data sets of a batch, in rising order."""
        if len(sets) == self.panels[0].sets.count:
            return self
        return self.with_panels(panel.take(*panel.sets.take(sets)) for panel in self.panels)

    def alone(self, number: int) -> "Samples":
        """One data set of a batch."""
        return self.with_panels(
            panel.take(np.arange(*panel.sets.edges[number : number + 2])) for panel in self.panels
        )

    def outcome(self, index: tuple[int, ...]) -> "Samples":
        return self.with_panels(
            replace(panel, samples=tuple(sample[index] for sample in panel.samples))
            for panel in self.panels
        )


def owners_in(panels: Sequence[Panel]) -> Array:
    """The data set of each row of the panels laid end to end."""
    return np.concatenate([panel.sets.owners() for panel in panels])


def end_to_end(labels: Sequence[Any]) -> Array | None:
    """One of the columns that lie beside the panels' samples, if they have it."""
    return None if labels[0] is None else np.concatenate(labels)
