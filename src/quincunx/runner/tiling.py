"""Tasks whose kernels work on whole tiles of replicates."""

from collections.abc import Callable
from dataclasses import dataclass

from quincunx.arrays import Array
from quincunx.kernels.statistics.weighted_sums import TILE


@dataclass
class Tiled:
    """Turns ``compute(first_tile, n_tiles)`` into a function of any range of replicates."""

    compute: Callable[[int, int], Array]

    def __call__(self, start: int, stop: int) -> Array:
        first, skipped = divmod(start, TILE)
        values = self.compute(first, -(-stop // TILE) - first)
        return values[..., skipped : skipped + stop - start]
