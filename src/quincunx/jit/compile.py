"""Compile options, in one place. Nothing compiles until it is first called.

There is no fast-math: NaN and infinity keep their meaning, and additions keep their order.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from numba.core.codegen import get_host_cpu_features
from numba.core.dispatcher import Dispatcher

from quincunx.jit.cache import cache_for
from quincunx.jit.pipelines import KernelCompiler, RoutineCompiler

Compiled: TypeAlias = Any

JIT_ENABLED = not numba.config.DISABLE_JIT
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def has_avx512() -> bool:
    """Whether the processor that kernels are compiled for has 32 wide registers, and masks."""
    features = numba.config.CPU_FEATURES
    return "+avx512f" in (get_host_cpu_features() if features is None else features)


def is_jitted(function: Any) -> bool:
    """Whether it is Numba's. Numba's own test takes ten times as long."""
    return Dispatcher in type(function).__mro__


def kernel(function: Callable[..., Any], *, parallel: bool = False, **options: Any) -> Compiled:
    """An entry point, called from Python and cached on disk.

    A closure is cached under its ``__qualname__``, which its factory must make unique.
    """
    compiled = numba.njit(
        function, parallel=parallel, pipeline_class=KernelCompiler, **_OPTIONS, **options
    )
    if JIT_ENABLED:
        compiled._cache = cache_for(function)
    return compiled


def parallel_kernel(function: Callable[..., Any]) -> Compiled:
    """An entry point with a ``prange`` loop."""
    return kernel(function, parallel=True)


def routine(function: Callable[..., Any], *, forceinline: bool = False, **options: Any) -> Compiled:
    """A step called from compiled code only.

    It counts no references, which makes passing arrays free. So it can neither allocate an
    array nor return one. Nor has it an address: it is compiled into its callers.
    """
    return numba.njit(
        function,
        _nrt=False,
        pipeline_class=RoutineCompiler,
        no_cpython_wrapper=True,
        forceinline=forceinline,
        **_OPTIONS,
        **options,
    )


def inline(function: Callable[..., Any]) -> Compiled:
    """A `routine` that is always inlined, as any that takes or returns vectors should be."""
    return routine(function, forceinline=True)


def scalar(function: Callable[..., Any]) -> Compiled:
    """A function of numbers or streams that Python and compiled code can both call."""
    return numba.njit(function, pipeline_class=KernelCompiler, **_OPTIONS)
