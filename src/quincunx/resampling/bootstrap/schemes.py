"""The schemes that users choose among, and the intervals that each allows."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_count, as_real
from quincunx.data.samples import Samples
from quincunx.resampling.bootstrap.block_length import lengths_for
from quincunx.resampling.bootstrap.methods import METHODS
from quincunx.resampling.bootstrap.resamplers import (
    BlockResampler,
    CountedDirichlet,
    CountedRowResampler,
    Dirichlet,
    Resampler,
    RowResampler,
)
from quincunx.resampling.bootstrap.units import Units
from quincunx.statistics.base import Statistic


@dataclass(frozen=True)
class Scheme:
    """The ordinary bootstrap, and the base of the others."""

    methods: ClassVar[tuple[str, ...]] = METHODS

    @property
    def words(self) -> str:
        """What it adds to a description of the rows."""
        return ""

    def fitted_to(self, statistic: Statistic, samples: Samples) -> Self:
        """The scheme, with whatever it leaves to the data filled in."""
        return self

    def resampler(self, units: Units, key: Key, copies: Array | None = None) -> Resampler:
        """``copies`` counts the equal rows that each unit stands for."""
        return (
            RowResampler(units, key) if copies is None else CountedRowResampler(units, key, copies)
        )


@dataclass(frozen=True)
class Bayesian(Scheme):
    """Rubin's Bayesian bootstrap: rows get Dirichlet weights and none is left out.

    The percentile interval is a credible interval. Your own statistic must take ``weights``.
    """

    methods = ("corrected", "percentile", "basic", "normal")

    @property
    def words(self) -> str:
        return ", with Bayesian weights"

    def resampler(self, units: Units, key: Key, copies: Array | None = None) -> Resampler:
        return Dirichlet(units, key) if copies is None else CountedDirichlet(units, key, copies)


def _shortest(units: Units) -> Array:
    """The rows of each data set's shortest stratum."""
    return units.sets.reduce(np.minimum, units.spans[:, 1] - units.spans[:, 0])


@dataclass(frozen=True)
class SeriesScheme(Scheme):
    """Once it is fitted to a batch, a length that was chosen is an array, by data set."""

    length: Any = None
    _chosen: bool = field(default=False, compare=False, repr=False, kw_only=True)
    methods = ("corrected", "percentile", "basic", "normal", "studentized")
    geometric: ClassVar[bool]

    @property
    def words(self) -> str:
        kind = "stationary blocks of mean" if self.geometric else "circular blocks of"
        return f", in {kind} length {self.length:.4g}" + " (chosen from the data)" * self._chosen

    def memory(self, units: Units) -> Any:
        """The span of dependence to allow for in each stratum.

        The rule for the length overlooks correlations that are lost in their own noise, so what it
        chose counts for at least the cube root of the size, the rate at which best lengths grow.
        """
        lengths, rows = units.sets.to_rows(self.length), units.spans[:, 1] - units.spans[:, 0]
        return np.maximum(lengths, np.cbrt(rows)) if self._chosen else lengths

    def suits(self, units: Units) -> Array:
        """Which data sets have only series that are longer than a block can be."""
        return np.asarray(_shortest(units) > (self.length or 1))

    def fitted_to(self, statistic: Statistic, samples: Samples) -> Self:
        if samples.clustered:
            raise ValueError(f"{self} cannot be combined with cluster; use strata for each series")
        if self.length is not None:
            return self
        lengths = lengths_for(statistic, samples, self.geometric)
        lengths = lengths if self.geometric else np.rint(lengths).astype(np.int64)
        return replace(
            self, length=lengths if samples.batch_shape else lengths.item(), _chosen=True
        )

    def resampler(self, units: Units, key: Key, copies: Array | None = None) -> Resampler:
        assert copies is None  # a series is given its repeated rows
        lengths, shortest = np.full(units.sets.count, self.length, np.float64), _shortest(units)
        if (lengths >= shortest).any():
            raise ValueError(
                f"{self} needs a series longer than that, but one has {shortest.min()} rows"
            )
        return BlockResampler(units, key, lengths, self.geometric)


@dataclass(frozen=True)
class Blocks(SeriesScheme):
    """The circular block bootstrap of Politis and Romano (1992), in blocks of ``length`` rows.

    Without a length, Politis and White's rule chooses it, and the result's ``scheme`` holds it.
    """

    geometric = False

    def __post_init__(self) -> None:
        if self.length is not None and not self._chosen:
            as_count(self.length, "length")


@dataclass(frozen=True)
class Stationary(SeriesScheme):
    """The stationary bootstrap of Politis and Romano (1994): blocks of mean ``length`` rows.

    Without a length, Politis and White's rule chooses it, and the result's ``scheme`` holds it.
    """

    geometric = True

    def __post_init__(self) -> None:
        if self.length is None or self._chosen:
            return
        if not 1 <= as_real(self.length, "length") < np.inf:
            raise ValueError(f"length is {self.length!r} but must be at least 1")
