"""The intervals of named quantities, whose Series are built when they are asked for."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.results.base import Interval, labelled, names_index


class NamedInterval(Interval):
    """Two Series take a fifth of a small fit's time, and ``np.array(interval)`` needs neither."""

    _ends: Array
    _names: tuple[Any, ...]

    @classmethod
    def of(cls, ends: Array, names: tuple[Any, ...]) -> Interval:
        """``ends`` has a row of low ends and a row of high ones."""
        interval = tuple.__new__(cls, (ends[0], ends[1]))
        interval._ends, interval._names = ends, names
        return interval

    @functools.cached_property
    def _plain(self) -> Interval:
        return Interval(*(labelled(end, names_index(self._names)) for end in self._ends))

    low: Any = property(lambda self: self._plain.low)
    high: Any = property(lambda self: self._plain.high)
    _make = Interval._make  # type: ignore[assignment]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._plain)

    def __getitem__(self, key: Any) -> Any:
        return self._plain[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._ends, dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return Interval, tuple(self._plain)
