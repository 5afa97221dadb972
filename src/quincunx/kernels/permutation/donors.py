"""From arrangements of units to the row that gives each row its shuffled value."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import kernel


@kernel
def deal_donors(
    start: int, stop: int, orders: Array, donors: Array, unit_of_rows: Array, dealt: Array
) -> None:
    """The unit in each place of an order gets that place's donor, for all of its rows."""
    of_unit = np.empty(donors.size, np.int64)
    for r in range(start, stop):
        for place in range(donors.size):
            of_unit[orders[r, place]] = donors[place]
        for row in range(unit_of_rows.size):
            dealt[r, row] = of_unit[unit_of_rows[row]]
