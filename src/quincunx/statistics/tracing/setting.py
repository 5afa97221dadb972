"""What a trace must hold for: the samples' types, which go together, and how their sizes vary."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from quincunx.data.samples import Samples
from quincunx.statistics.base import PermutationType

Resampling: TypeAlias = Literal["bootstrap", "simulation"] | PermutationType

_ANY_SIZE = range(1, 2**53)


@dataclass(frozen=True)
class Setting:
    """
    Attributes
    ----------
    groups : the samples whose rows go together.
    outcomes : the shape of each sample without its rows.
    vectorized, weighted : as for `Function`.
    has_nan : the data have NaN, which the function skips, or will be drawn and may have.
    """

    resampling: Resampling
    groups: tuple[tuple[int, ...], ...]
    dtypes: tuple[Any, ...]
    outcomes: tuple[int, ...]
    vectorized: bool
    weighted: bool
    has_nan: bool
    samples: Samples

    @classmethod
    def of(
        cls,
        samples: Samples,
        resampling: Resampling,
        dtypes: Sequence[Any],
        vectorized: bool,
        weighted: bool,
    ) -> "Setting":
        # Simulated samples are built whole, so any two of one size can be set side by side.
        keys = [
            panel.size if resampling == "simulation" else index
            for index, panel in enumerate(samples.panels)
            for _ in panel.samples
        ]
        groups = [tuple(i for i, k in enumerate(keys) if k == key) for key in dict.fromkeys(keys)]
        has_nan = resampling == "simulation" or any(np.isnan(a).any() for a in samples.arrays)
        ways = samples.shape, vectorized, weighted, has_nan
        return cls(resampling, tuple(groups), tuple(dtypes[: len(keys)]), *ways, samples)

    @property
    def kind(self) -> Hashable:
        """What is equal for settings in which a function has one formula, its sizes apart."""
        ways = self.vectorized, self.weighted, self.has_nan, self.samples.clustered
        return self.resampling, self.groups, self.dtypes, self.outcomes, *ways

    @property
    def sizes(self) -> list[int]:
        arrays = self.samples.arrays
        return [arrays[group[0]].shape[-1] for group in self.groups]

    @property
    def keeps_places(self) -> bool:
        """Whether a resample has a value in each place that the data have one."""
        samples = self.samples
        is_plain = not (samples.clustered or samples.counted)
        return is_plain and self.resampling in ("pairings", "samples", "simulation")

    def size_range(self, group: int) -> range:
        """The sizes that a group may have in a resample or in the jackknife, and perhaps more."""
        samples = self.samples
        if samples.counted and samples.clustered:
            return _ANY_SIZE
        size = samples.totals[self.groups[group][0]]
        is_bootstrap = self.resampling == "bootstrap"
        if not samples.clustered or self.resampling not in ("bootstrap", "independent"):
            return range(size - is_bootstrap, size + 1)
        labels: Any = [panel.cluster for panel in samples.panels]
        rows = [np.unique(own, return_counts=True)[1] for own in labels]
        count, everyone = rows[group].size, np.concatenate(rows)
        if not is_bootstrap:
            return range(count * everyone.min(), count * everyone.max() + 1)
        if samples.shared_labels and np.unique(np.concatenate(labels)).size < everyone.size:
            return range(everyone.size * rows[group].max() + 1)  # a group may draw none of its own
        return range((count - 1) * rows[group].min(), count * rows[group].max() + 1)
