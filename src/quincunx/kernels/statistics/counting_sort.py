"""Bringing rows with equal codes together."""

from quincunx.arrays import Array
from quincunx.jit.compile import kernel


@kernel
def place_rows(codes: Array, places: Array, order: Array) -> None:
    """Put each row at the next of its code's ``places``, which begin as where its run starts."""
    for row in range(codes.size):
        order[places[codes[row]]] = row
        places[codes[row]] += 1
