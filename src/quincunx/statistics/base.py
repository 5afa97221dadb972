"""What every statistic offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from quincunx.arrays import Array


@dataclass(frozen=True, kw_only=True, repr=False)
class Statistic:
    """A function of samples that have their rows along the last axis.

    Attributes
    ----------
    arity : how many consecutive samples make one group: 2 for a statistic of pairs.
    groups : the least and the most groups that it takes.
    contrast : how its values on two groups are set against each other.
    users_own : it runs the user's code, so it cannot be traced or computed in Decimals.
    """

    name: str
    arity: int = 1
    groups: tuple[int, float] = (1, 2)
    contrast: str = "difference"
    users_own: bool = False

    def __call__(self, samples: Sequence[Array]) -> Array:
        """The statistic, straight from the data. A vector statistic's own axis comes first."""
        raise NotImplementedError

    def on_resamples(self, blocks: Sequence[Any]) -> Array:
        """Its values, along the last axis, on (outcomes, replicates, rows) blocks."""
        return self(blocks)

    def __repr__(self) -> str:
        return self.name

    @property
    def components(self) -> tuple[Any, ...] | None:
        """Labels for the values of a vector statistic, if it has any."""
        return None

    def grouped(self, samples: Sequence[Any]) -> list[Sequence[Any]]:
        return [samples[i : i + self.arity] for i in range(0, len(samples), self.arity)]

    def contrasted(self, values: Sequence[Array]) -> Array:
        if len(values) == 1:
            return values[0]
        return values[0] / values[1] if self.contrast == "ratio" else values[0] - values[1]
