"""Random bits for the kernels whose speed they decide.

These advance a stream's state by the step of SFC64 (Doty-Humphrey; NumPy has it too), which takes 9
AVX2 instructions where that of xoshiro256++ takes 14. Both steps permute the same four words.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, inline
from quincunx.jit.pointers import keep_small, pointer_routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.random.streams import LANES, State, Stream, load_lanes, save_lanes

_U = np.uint64
_BYTES = 8 * LANES
_ROOMY = has_avx512()


@inline
def sfc_step(state: State) -> tuple[State, Vector]:
    """The next state and the output, on scalars or on vectors."""
    a, b, c, counter = state
    output = a + b + counter
    rotated = (c << _U(24)) | (c >> _U(40))
    return (b ^ (b >> _U(11)), c + (c << _U(3)), rotated + output, counter + _U(1)), output


@pointer_routine
def fill_bytes(stream: Stream, fields: Array, count: int) -> None:
    """Fill ``count`` bytes, rounded up to a multiple of 64."""
    keep_small()
    state = load_lanes(stream)
    for offset in range(0, count, _BYTES):
        state, words = sfc_step(state)
        simd.store(fields, offset, simd.reinterpret(words, np.uint8))
    save_lanes(stream, state)


@inline
def begin_bytes(stream: Stream, room: Array, count: int) -> State:
    """The state for a loop that takes ``count`` bytes from `next_bytes`, and then saves it.

    AVX-512 draws them in the loop, whose other work hides the generator's latency. AVX2 has too
    few registers, and draws the same bytes beforehand into ``room``.
    """
    if not _ROOMY:
        fill_bytes(stream, room, count)
    return load_lanes(stream)


@inline
def next_bytes(state: State, room: Array, offset: int) -> tuple[State, Vector]:
    if not _ROOMY:
        return state, simd.load(room, offset, _BYTES)
    state, words = sfc_step(state)
    return state, simd.reinterpret(words, np.uint8)
