"""Parameters and their domains."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.numbers import first_position, to_floats
from quincunx.results.base import read_only


@dataclass(frozen=True)
class Parameter:
    """A named quantity and the values that it can take.

    Attributes
    ----------
    low, high : the ends of the domain.
    low_closed, high_closed : whether that end is itself allowed. An infinite end that is closed is
        a proper limit: a Student t with infinite df is a normal.
    whole : whether it is a whole number.
    given : whether the user must state it, as for trial counts and truncation limits.
    fitted_from : the least value that a fit tries, if the likelihood is unbounded below it.
    """

    name: str
    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = False
    high_closed: bool = False
    whole: bool = False
    given: bool = False
    fitted_from: float = -math.inf

    @functools.cached_property
    def least_fitted(self) -> float:
        return max(self.low, self.fitted_from)

    @functools.cached_property
    def limits(self) -> tuple[float, float, bool]:
        """The least and the greatest float allowed, and whether it must be whole."""
        return (
            self.low if self.low_closed else math.nextafter(self.low, math.inf),
            self.high if self.high_closed else math.nextafter(self.high, -math.inf),
            self.whole,
        )

    def contains(self, values: Any) -> Array:
        low, high, whole = self.limits
        inside = (values >= low) & (values <= high)
        return inside & (np.floor(values) == values) if whole else inside

    @property
    def requirement(self) -> str:
        """The domain in words, to follow "must be"."""
        ends = []
        if math.isfinite(self.low):
            ends.append(f"{'at least' if self.low_closed else 'above'} {self.low:g}")
        if math.isfinite(self.high):
            ends.append(f"{'at most' if self.high_closed else 'below'} {self.high:g}")
        finite = math.isinf(self.high) and not self.high_closed
        kind = "a whole number" if self.whole else "a finite number" if finite else "a number"
        return f"{kind} {' and '.join(ends)}".rstrip()

    def check(self, value: Any) -> Any:
        """The user's value as a float or a read-only array, or an error that shows the fault."""
        values = to_floats(value, self.name)[()]
        inside = self.contains(values)
        if values.ndim == 0:
            if not inside:
                raise ValueError(f"{self.name} is {value} but must be {self.requirement}")
            return values
        if not inside.all():
            raise ValueError(
                f"{self.name} holds {values[~inside][0]:g} at {first_position(~inside)} but must "
                f"be {self.requirement}"
            )
        return read_only(values)


def positive(name: str, *, or_infinite: bool = False) -> Parameter:
    return Parameter(name, 0.0, high_closed=or_infinite)


def non_negative(name: str) -> Parameter:
    return Parameter(name, 0.0, low_closed=True)


def probability(name: str) -> Parameter:
    return Parameter(name, 0.0, 1.0, low_closed=True, high_closed=True)


def count(name: str, *, least: float = 0.0) -> Parameter:
    return Parameter(name, least, low_closed=True, whole=True)


def trials(name: str, *, given: bool = True) -> Parameter:
    """A count up to 2**53, beyond which floats skip whole numbers."""
    return Parameter(name, 0.0, 2.0**53, True, True, whole=True, given=given)


def _by_name(family: Any) -> dict[str, Parameter]:
    return {parameter.name: parameter for parameter in family.parameters}


# Typed by hand, since mypy takes a family's class to be unhashable.
domains_of: Callable[[Any], dict[str, Parameter]] = functools.cache(_by_name)
