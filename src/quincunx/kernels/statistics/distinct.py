"""Finding equal rows, by hashing."""

from typing import Any

import numpy as np

from quincunx.arrays import Array, Pointer
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine

WORD, EARLIER, FIRST, COUNT, FIELDS = range(5)  # what is known of each code
MOST_TALLIED = 2**10
_SLOTS, _BLOCK = 4 * MOST_TALLIED, 256
_MOST_COMPARED = 9  # pairs; with more, one look in a hash table is quicker than a vector for each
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


@pointer_routine
def _matches(words: Pointer, others: Pointer, word: int, other: int) -> int:
    total = 0
    for row in range(_BLOCK):
        total += (words[row] == word) & (others[row] == other)
    return total


@pointer_kernel
def tally_pairs(start: int, stop: int, words: Array, others: Array, found: Array) -> None:
    """List the distinct pairs of words in each piece of the rows, writing nothing for each row.

    ``found`` is (pieces, MOST_TALLIED, FIELDS) zeros. A piece that has more pairs is given up, so
    its counts fall short. While there are few, a block of rows is compared with each in turn, and
    is hashed only if some row matched none.
    """
    slots, matches = np.empty(_SLOTS, np.int32), np.empty(_MOST_COMPARED, np.int64)
    length = -(-words.size // len(found))
    for piece in range(start, stop):
        for slot in range(_SLOTS):
            slots[slot] = -1
        known, count = pointer(found, piece * MOST_TALLIED * FIELDS), 0
        end = min(piece * length + length, words.size)
        for low in range(piece * length, end, _BLOCK):
            first, second, left = pointer(words, low), pointer(others, low), min(_BLOCK, end - low)
            if left == _BLOCK and count <= _MOST_COMPARED:
                for code in range(count):
                    at = code * FIELDS
                    matches[code] = _matches(first, second, known[at + WORD], known[at + EARLIER])
                    left -= matches[code]
                if left == 0:
                    for code in range(count):
                        known[code * FIELDS + COUNT] += matches[code]
                    continue
            for row in range(min(_BLOCK, end - low)):
                word, other = first[row], second[row]
                mixed = (word ^ word >> 32) * _ODD + (other ^ other >> 32) * _OTHER_ODD
                slot = mixed >> 52 & _SLOTS - 1
                while True:
                    at = int(slots[slot])
                    if at < 0:
                        if count == MOST_TALLIED:
                            return
                        slots[slot] = at = count * FIELDS
                        known[at + WORD], known[at + EARLIER] = word, other
                        known[at + FIRST], count = low + row, count + 1
                    if (known[at + WORD] == word) & (known[at + EARLIER] == other):
                        break
                    slot = slot + 1 & _SLOTS - 1
                known[at + COUNT] += 1
