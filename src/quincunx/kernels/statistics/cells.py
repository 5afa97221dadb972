"""The cells of two-way tables: their totals under weights."""

from quincunx.arrays import Array
from quincunx.jit.compile import kernel
from quincunx.kernels.statistics.lanes import add_to, whole_row
from quincunx.kernels.statistics.weighted_sums import TILE


@kernel
def cell_totals(
    start: int, stop: int, tiles: Array, units: Array, cells: Array, out: Array
) -> None:
    """Add each row's weights to its cell. ``out`` is (tiles, outcomes) tiles, of cells.

    ``units`` has those of each outcome's rows in turn, or of one outcome's if all are alike.
    """
    lanes = 1 if tiles.ndim == 2 else TILE
    for item in range(start, stop):
        index, j = divmod(item, len(cells))
        tile, totals = tiles[index], out[item]
        first = j * cells.shape[1] if units.size > cells.shape[1] else 0
        for i in range(cells.shape[1]):
            add_to(tile, totals, cells[j, i] * lanes, whole_row(tile, units[first + i], 0))
