"""Simulated studies of one size. Study i is a pure function of the key and i."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.offsets import Offsets
from quincunx.data.options import listed
from quincunx.distributions.base import Distribution
from quincunx.kernels.public import stream
from quincunx.resampling.simulation.sampling import Populations

_MISSING = (
    "the study function gave {}; to simulate missing values, leave them out of the samples, whose "
    "lengths may vary"
)


@dataclass(frozen=True)
class Studies:
    """For each sample, the values of several data sets end to end, and where each set starts.

    A data set is one study, or along a first axis, as outcomes, those that share arrangements.
    """

    values: tuple[Array, ...]
    offsets: tuple[Offsets, ...]

    @property
    def sizes(self) -> Array:
        """(samples, data sets)"""
        return np.array([own.sizes for own in self.offsets])

    def alone(self, number: int) -> tuple[Array, ...]:
        return self.take(np.array([number])).values

    def take(self, numbers: Array) -> "Studies":
        """Some data sets, in rising order."""
        if len(numbers) == self.offsets[0].count:
            return self
        rows, offsets = zip(*(own.take(numbers) for own in self.offsets))
        return Studies(tuple(v.take(at, axis=-1) for v, at in zip(self.values, rows)), offsets)


class Source(Protocol):
    @property
    def name(self) -> str:
        """For the printed form."""

    @property
    def width(self) -> int:
        """The studies in each data set."""

    @property
    def laws(self) -> Sequence[Distribution]:
        """That of each sample, if they are known."""

    def draw(self, start: int, stop: int) -> Studies:
        """The data sets with these numbers."""


@dataclass(frozen=True)
class FromPopulations:
    populations: Populations
    width: int

    @property
    def name(self) -> str:
        return listed([repr(law) for law in self.laws])

    @property
    def laws(self) -> Sequence[Distribution]:
        return self.populations.sources

    def draw(self, start: int, stop: int) -> Studies:
        width, values = self.width, []
        blocks = self.populations.draw(start * width, stop * width)
        for block, law in zip(blocks, self.laws):
            table = block.reshape(stop - start, width, -1).swapaxes(0, 1)
            table = np.ascontiguousarray(table, np.int64 if law.discrete else np.float64)
            values.append(table.reshape(width, -1) if width > 1 else table.ravel())
        offsets = (Offsets(n * np.arange(stop - start + 1)) for n in self.populations.sizes)
        return Studies(tuple(values), tuple(offsets))


@dataclass(frozen=True)
class FromFunction:
    """The user's ``study(rng, size)``, called once for each study with a stream of its own."""

    study: Callable[..., Any]
    size: int | tuple[int, ...]
    key: Key
    name = "your function"
    width = 1
    laws = ()

    def draw(self, start: int, stop: int) -> Studies:
        # The first study comes too, so that every chunk is held to the same number of samples.
        first, *studies = map(self._samples, [0, *range(start, stop)])
        if odd := [len(study) for study in studies if len(study) != len(first)]:
            raise ValueError(
                f"the study function gave {len(first)} sample(s) and then {odd[0]}, but must "
                "always give the same number"
            )
        samples = list(zip(*studies))
        values = tuple(map(np.concatenate, samples))
        if any(own.dtype.kind == "f" and not np.isfinite(own).all() for own in values):
            raise ValueError(_MISSING.format("NaN or an infinite value"))
        return Studies(values, tuple(Offsets.of_sizes(np.array([*map(len, s)])) for s in samples))

    def _samples(self, number: int) -> list[Array]:
        given = self.study(stream(self.key, number), self.size)
        is_several = isinstance(given, tuple | list) and any(map(np.ndim, given[:1]))
        given = given if is_several else [given]
        if np.ma.MaskedArray in map(type, given) and any(map(np.ma.is_masked, given)):
            raise ValueError(_MISSING.format("masked values"))
        samples = [np.array(sample) for sample in given]  # a function may refill the same array
        if odd := [sample.shape for sample in samples if sample.ndim != 1]:
            raise ValueError(
                f"the study function gave a sample of shape {odd[0]}, but must give a "
                "one-dimensional array or a tuple of them, one for each sample, as in "
                'return table["x"], table["y"]'
            )
        return samples
