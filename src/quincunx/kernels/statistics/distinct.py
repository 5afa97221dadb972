"""Finding equal rows, by hashing."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel

WORD, EARLIER, FIRST, COUNT, FIELDS = range(5)  # what is known of each code
_MINUS_ZERO = -(2**63)
_ODD, _OTHER_ODD = 0x2545F4914F6CDD1D, 0x61C8864680B583EB


@pointer_kernel
def split_codes(words: Array, codes: Array, slots: Array, found: Array) -> int:
    """Give rows the same code only if they had one and have the same word; return how many codes.

    They are numbered as they occur, and each has a row of ``found``. ``slots`` is a hash table with
    linear probing: zeros at first, and longer than the rows. The floats 0.0 and -0.0 are one word.
    """
    column, numbers, table = pointer(words, 0), pointer(codes, 0), pointer(slots, 0)
    count, size = 0, slots.size
    for row in range(words.size):
        word, earlier = simd.select(column[row] == _MINUS_ZERO, 0, column[row]), numbers[row]
        mixed = ((word ^ word >> 32) * _ODD + earlier) * _OTHER_ODD
        slot: Any = np.int64(
            simd.multiply_high(simd.reinterpret(mixed, np.uint64), np.uint64(size))
        )
        while True:
            if table[slot] == 0:
                new = pointer(found, count * FIELDS)
                new[WORD], new[EARLIER], new[FIRST], new[COUNT] = word, earlier, row, 0
                table[slot] = count = count + 1
            code = np.int64(table[slot]) - 1
            known = pointer(found, code * FIELDS)
            if (known[WORD] == word) & (known[EARLIER] == earlier):
                break
            slot = slot + 1 if slot + 1 < size else 0
        numbers[row] = code
        known[COUNT] += 1
    return count
