"""The argument of a user's compiled experiment."""

from typing import Any

from quincunx import kernels
from quincunx.arrays import Key
from quincunx.kernels.compile import scalar


@scalar
def stream_argument(key: Key, first: int, row: int) -> tuple[Any]:
    return (kernels.stream(key, first + row),)
