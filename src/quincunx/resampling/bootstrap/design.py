"""What one call resampled: to say so, to continue it, and to see whether it suits the statistic."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.samples import Samples
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.resampling.bootstrap.units import Units
from quincunx.statistics.base import Statistic

_MOST_LISTED = 4


@dataclass
class Sampling:
    """``positional`` marks a call that SciPy takes too, which gives arrays even for frames."""

    samples: Samples
    scheme: Scheme
    key: Key
    positional: bool

    def units(self) -> Units:
        return Units.of_panels(self.samples.panels, self.samples.shared_labels)

    def words(self, units: Units) -> str:
        """The rows, clusters, strata and scheme, in a line."""
        samples = self.samples
        sizes = [f"{panel.total:,}" for panel in samples.panels]
        sizes[_MOST_LISTED:] = ["..."] * (len(sizes) > _MOST_LISTED)
        words = f"{(' and ' if len(sizes) == 2 else ', ').join(sizes)} "
        words += "paired rows" if samples.paired else "rows"
        if len(sizes) > 1:
            words = f"{'independent ' * (units.slots > 1)}samples of {words}"
        if samples.clustered:
            words += f" in {units.count:,} {'shared ' * (units.slots < len(sizes))}clusters"
        if samples.stratified:
            count = len(units.spans)
            if samples.shared_labels and units.slots > 1:
                codes: Any = [panel.strata for panel in samples.panels]
                count = np.unique(np.concatenate(codes)).size
            words += f" within {count:,} {'strata' if count > 1 else 'stratum'}"
        words += self.scheme.words
        words = f"{sizes[0]} independent rows" if words == f"{sizes[0]} rows" else words
        words += ", given by counts" * samples.counted
        return words + ", under sampling weights" * samples.weighted

    def require_same_as(self, earlier: Any) -> None:
        """Replicates of two designs must not be pooled. SciPy's results have no design."""
        before = getattr(earlier, "_source", None)
        if isinstance(before, Sampling):
            fits = before.scheme == self.scheme and before.units().same_as(self.units())
            fits &= _amounts(before.samples) == _amounts(self.samples)
            what = before.words(before.units())
        else:
            plain = not (self.samples.clustered or self.samples.stratified or self.samples.weighted)
            fits, what = plain and self.scheme == Scheme(), "rows one by one"
        if not fits:
            raise ValueError(
                f"bootstrap_result resampled {what}, and this call would resample "
                f"{self.words(self.units())}; continue a result with the same paired, strata, "
                "cluster, counts, weights and scheme"
            )


@dataclass(frozen=True)
class Apart:
    """The results of outcomes that were resampled apart, each to be found again by its data."""

    key: Key
    results: dict[bytes, Any]

    @classmethod
    def of(cls, results: Sequence[Any]) -> "Apart":
        return cls(results[0]._source.key, {_digest(r._source.samples): r for r in results})


def _amounts(samples: Samples) -> bytes:
    found = [values for panel in samples.panels for values in (panel.counts, panel.weights)]
    return b"".join(values.tobytes() for values in found if values is not None)


def _digest(samples: Samples) -> bytes:
    values = np.concatenate(samples.arrays, axis=None).tobytes()
    return hashlib.blake2b(values + _amounts(samples)).digest()


def part_to_continue(earlier: Any, samples: Samples) -> Any:
    source = getattr(earlier, "_source", None)
    return source.results.get(_digest(samples), earlier) if isinstance(source, Apart) else earlier


def unequal_sizes_error(statistic: Statistic, samples: Samples) -> Exception | None:
    """What a function of equally long, unpaired samples raises when one of them is shorter.

    A function that needs equal sizes nearly always matches row with row.
    """
    sizes = {panel.size for panel in samples.panels}
    if not statistic.opaque or len(samples.panels) == 1 or len(sizes) > 1:
        return None
    first, *others = (sample[..., 1:] for sample in samples.arrays)
    error = _error_from(statistic, [first, *samples.arrays[1:]])
    # It may only need more rows, and then it fails too when all are shorter.
    return error if error and not _error_from(statistic, [first, *others]) else None


def _error_from(statistic: Statistic, samples: list[Array]) -> Exception | None:
    try:
        with np.errstate(all="ignore"):
            statistic(samples)
    except Exception as error:
        return error
    return None
