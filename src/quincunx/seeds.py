"""From the user's ``rng`` to the 128-bit key that fixes every draw."""

import functools
import hashlib
import itertools
import os
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit.pointers import pointer_kernel

Seed: TypeAlias = (
    "int | np.random.SeedSequence | np.random.Generator | np.random.RandomState | None"
)

_WORD = 2**32 - 1
_WORTH_A_KERNEL = 20  # seeds in all, so that a first call has no more to load or compile
_whole_seeds = itertools.count()


@pointer_kernel
def _hash_seed(seed: int, key: Key) -> None:
    """The key, as four uint32 words, that a ``SeedSequence`` gives for a seed of up to 63 bits.

    To make one takes a tenth of a small call. This is O'Neill's ``seed_seq_fe``, as NumPy has it.
    Each round hashes a value into every word: first the seed's own words, then in turn each word
    of the pool into the others, and last each word into itself.
    """
    pool, factor, growth = key.view(np.uint32), 0x43B0D7E5, 0x931E8875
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


def key_from(rng: Seed, random_state: Seed = None) -> Key:
    """The key of a seed. Generators are advanced; NumPy's global state is never used.

    ``random_state`` is SciPy's older spelling of ``rng``.
    """
    if random_state is not None:
        if rng is not None:
            raise TypeError("rng and random_state are the same option; give only rng")
        rng = random_state
    if type(rng) is int and 0 <= rng < 2**63 and next(_whole_seeds) >= _WORTH_A_KERNEL:
        _hash_seed(rng, key := np.empty(2, np.uint64))
        return key
    if rng is None:
        return np.frombuffer(bytearray(os.urandom(16)), np.uint64)
    if isinstance(rng, np.random.BitGenerator):
        rng = np.random.Generator(rng)
    if isinstance(rng, (np.random.Generator, np.random.RandomState)):
        return np.frombuffer(rng.bytes(16), np.uint64).copy()
    if not isinstance(rng, np.random.SeedSequence):
        try:
            rng = np.random.SeedSequence(rng)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"rng is {rng!r} but must be None, a whole number from 0 up, a SeedSequence, "
                "a Generator or a RandomState; try rng=1"
            ) from None
    return rng.generate_state(2, np.uint64)


def derive_keys(key: Key, labels: Iterable[str]) -> Array:
    """Independent keys for parts of a job, one to a row."""
    hashed = functools.partial(hashlib.blake2b, digest_size=16, key=key.tobytes())
    digests = map(hashlib.blake2b.digest, map(hashed, map(str.encode, labels)))
    return np.frombuffer(bytearray().join(digests), np.uint64).reshape(-1, 2)


def derive_key(key: Key, label: int | str) -> Key:
    """An independent key for one part of a job."""
    return derive_keys(key, [str(label)]).ravel()
