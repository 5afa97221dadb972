"""Coding text whose few labels are known."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel

LONGEST = 32  # bytes of a label


@pointer_kernel
def match_labels(
    start: int, stop: int, letters: Array, edges: Array, labels: Array, lengths: Array, codes: Array
) -> None:
    """Give each row the number of the label that it equals, or -1.

    Row i has the ``letters`` from ``edges[i]`` to ``edges[i + 1]``, which count from
    ``edges[0]``, and `LONGEST` more follow the last row's. ``labels`` has that many for each
    label, of which ``lengths`` say how many are its own.
    """
    ends, sizes, found = pointer(edges, 0), pointer(lengths, 0), pointer(codes, 0)
    first = edges[0]
    for row in range(start, stop):
        own, code = simd.load(letters, ends[row] - first, LONGEST), -1
        length = ends[row + 1] - ends[row]
        counted = (1 << min(length, LONGEST)) - 1
        for label in range(lengths.size):
            differ = np.int64(simd.to_bits(own != simd.load(labels, label * LONGEST, LONGEST)))
            unlike = differ & counted | length ^ sizes[label]
            code += unlike - 1 >> 63 & label + 1  # a test for zero would become a branch
        found[row] = code
