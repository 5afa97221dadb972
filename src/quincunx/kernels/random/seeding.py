"""The key of an integer seed: the words that NumPy's ``SeedSequence`` gives for it.

This is O'Neill's ``seed_seq_fe`` with a pool of four words, as NumPy has it. To make a
``SeedSequence`` itself takes a tenth of a small call.
"""

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel

_WORD = 2**32 - 1


@pointer_kernel
def hash_seed(seed: int, words: Array) -> None:
    """Fill four uint32 words, from a seed of at most 63 bits.

    Each round hashes a value into every word: first the seed's own words, then in turn each word
    of the pool into the others, and last each word into itself.
    """
    pool, factor, growth = pointer(words, 0), 0x43B0D7E5, 0x931E8875
    for source in range(-1, 5):
        if source == 4:
            factor, growth = 0x8B51F9DD, 0x58F38DED
        for target in range(4):
            if source != target:
                value = seed & _WORD if source < 0 else int(pool[source if source < 4 else target])
                value, factor, seed = value ^ factor, factor * growth & _WORD, seed >> 32
                value = value * factor & _WORD
                value ^= value >> 16
                if 0 <= source < 4:
                    own = 0xCA01F9DD * int(pool[target]) & _WORD
                    value = own - (0x4973F715 * value & _WORD) & _WORD
                    value ^= value >> 16
                pool[target] = value
