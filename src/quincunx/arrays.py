"""Names for the array types in annotations, the precision of their floats, and masks."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Key: TypeAlias = NDArray[Any]  # two uint64 words that fix every random draw of a call
Pointer: TypeAlias = Any  # see `quincunx.jit.pointers`

EPSILON = sys.float_info.epsilon

_FEW, _BOOL = 1000, np.dtype(bool)


def count(mask: Array) -> int:
    """How many are true. On a small array this is several times quicker than ``any``."""
    if mask.size < _FEW and mask.dtype is _BOOL:
        return mask.tobytes().count(1)
    return int(np.count_nonzero(mask))


def indices(mask: Array) -> list[int]:
    """Where a vector is true."""
    return mask.nonzero()[0].tolist()  # type: ignore[no-any-return]
