"""The interval methods, and what each needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from quincunx.arrays import Array
from quincunx.data.options import as_choice
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.runner import Runner

Method: TypeAlias = Literal[
    "corrected", "BCa", "bca", "percentile", "basic", "normal", "studentized"
]
METHODS = ("corrected", "BCa", "percentile", "basic", "normal", "studentized")


def choose_method(method: str | None, allowed: tuple[str, ...]) -> str:
    """The interval method that was named, or else the first that the scheme allows."""
    method = allowed[0] if method is None else as_choice(method, "method", METHODS)
    if method not in allowed:
        raise ValueError(
            f"method {method!r} has no sound form for this scheme; use one of "
            + ", ".join(map(repr, allowed))
        )
    return method


@dataclass
class Refinements:
    """What the better intervals need. Each is computed when first asked for; None rules it out.

    Attributes
    ----------
    acceleration : gives BCa's acceleration, shaped as the estimate (see `acceleration_from`).
    pivots : gives (replicate - estimate) / (its own standard error) for each replicate, and the
        estimate's standard error, or None to use the bootstrap's.
    correction : gives a trustworthy standard error and its degrees of freedom. The corrected
        interval widens BCa by them, or the percentile interval if there is no acceleration.
    """

    acceleration: Callable[[Runner], Array] | None = None
    pivots: Callable[[Runner], tuple[Array, Array | None]] | None = None
    correction: Callable[[Runner], Correction] | None = None
    _known: dict[str, Any] = field(default_factory=dict)

    @property
    def methods(self) -> tuple[str, ...]:
        return (
            ("corrected",) * (self.correction is not None)
            + ("BCa",) * (self.acceleration is not None)
            + ("percentile", "basic", "normal")
            + ("studentized",) * (self.pivots is not None)
        )

    def get(self, name: str, runner: Runner) -> Any:
        if name not in self._known:
            self._known[name] = getattr(self, name)(runner)
        return self._known[name]
