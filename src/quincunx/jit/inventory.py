"""The cached kernels that exist in this process, and what each has been compiled for."""

import gc
from typing import Any

from numba import types
from numba.core.dispatcher import Dispatcher

from quincunx.jit import driver
from quincunx.jit.compile import Compiled


def instances_of(kind: type) -> list[Any]:
    """Every one that is alive, wherever it is kept: in a module, a class or a closure."""
    return [found for found in gc.get_objects() if issubclass(type(found), kind)]


def cached_kernels() -> list[Compiled]:
    return [kernel for kernel in instances_of(Dispatcher) if hasattr(kernel._cache, "holds")]


def name_of(kernel: Compiled) -> str:
    return f"{kernel.py_func.__module__}.{kernel.py_func.__qualname__}"


def is_on_disk(kernel: Compiled) -> bool:
    return all(kernel._cache.holds(kinds, kernel.targetctx) for kinds in kernel.signatures)


def compile_launches() -> None:
    """Compile what the workers that have run on one thread would need to run on several."""
    words = types.int64[::1]
    driver.drive.compile(
        (types.intp, types.intp, words, types.intp, types.intp, types.int64[:, ::1])
    )
    for kernel in instances_of(Dispatcher):
        if kernel.py_func.__code__.co_varnames[:2] == ("start", "stop"):
            for kinds in kernel.signatures:
                driver.pack.compile((words, types.BaseTuple.from_types(kinds[2:])))
