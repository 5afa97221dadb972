"""The package's own pipeline gives what Numba's does, with the same types."""

import gc
import sys
import types

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python as nrt
from numba.core.runtime import rtsys

from quincunx.jit import compile as compiling

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="this is about compiled code")


@pytest.fixture
def own(monkeypatch):
    """Compile a function as if it were the package's, and keep it off the disk."""
    monkeypatch.setattr(compiling, "cache_for", lambda function: numba.core.caching.NullCache())

    def compiled(function, decorator=compiling.kernel, **options):
        copy = types.FunctionType(function.__code__, function.__globals__)
        copy.__module__ = "quincunx.arrays"
        return decorator(copy, **options)

    return compiled


def elements(a, i, u, small):
    a[i, -1] = i
    small[u] = a[-2, i] * 3
    small[-1] += 200
    return a[u, 0], a[i, i], small[i], a[::2][0, i], a.shape[-1], a.shape[0], a.size


def numbers(x, y, i, u):
    truths = bool(x), bool(y), bool(i + 7), bool(u), bool(x > 0)
    floats = min(x, y), max(x, y), min(y, x), max(y, x), max(i, x), float(i), float(np.float32(x))
    return (
        truths,
        floats,
        int(x),
        int(u),
        int(x < 0),
        min(i, 2),
        max(u, u + u),
        i // 2,
        i % 3,
        u >> 1,
        u + i,
        x / 0,
    )


def branches(n, step):
    if n > 2:
        sometimes = n * step
    total = carried = 0
    for i in range(n):
        double = 2 * i
        if i % 2:
            total += double + carried
        carried = double + step
    return total + (sometimes if n > 2 else 0)


def allocations(n, m):
    return np.empty(n), np.empty((n, m), np.uint8), np.empty((2, m, n), np.int32)


CALLS = [
    (elements, np.arange(12.0).reshape(3, 4), -3, np.uint8(2), np.full(4, 99, np.uint8)),
    (numbers, -2.7, np.nan, -7, np.uint8(200)),
    (branches, 6, 3),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_same_as_numba(own, call):
    answers = []
    for compiled in own(call[0]), numba.njit(call[0], error_model="numpy"):
        arguments = [x.copy() if isinstance(x, np.ndarray) else x for x in call[1:]]
        answer = compiled(*arguments)
        answers.append((answer, arguments, str(compiled.nopython_signatures[0].return_type)))
    np.testing.assert_equal(*answers)


def test_new_arrays(own):
    allocate = own(allocations)
    for ours, theirs in zip(allocate(5, 3), allocations(5, 3), strict=True):
        assert (ours.shape, ours.strides, ours.dtype) == (
            theirs.shape,
            theirs.strides,
            theirs.dtype,
        )
        assert ours.ctypes.data % 32 == 0
    for sizes in (3, -1), (3, 2**62):
        with pytest.raises(ValueError, match="negative or too large"):
            allocate(*sizes)


def test_bounds_are_checked_on_request(own):
    last = own(lambda a, i: a[0, i], boundscheck=True)
    assert last(np.eye(2), -2) == 1
    with pytest.raises(IndexError):
        last(np.eye(2), 2)


def scratch_work(given, n):
    total, outer = 0.0, np.empty(n)
    for i in range(n):
        inner = np.empty(i + 1) if i % 2 else given[i:]
        inner[0] = outer[i] = i
        total += inner[0] + outer[i]
    return total


def test_no_memory_or_reference_is_lost(own):
    work, given = own(scratch_work), np.zeros(9)
    work(given, 1)
    gc.collect()
    references = sys.getrefcount(given)
    nrt.memsys_enable_stats()
    try:
        assert work(given, 6) == 30
        counts = rtsys.get_allocation_stats()
    finally:
        nrt.memsys_disable_stats()
    assert (counts.mi_alloc, counts.mi_free, sys.getrefcount(given)) == (4, 4, references)
