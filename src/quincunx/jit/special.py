"""SciPy's own special functions of floats, called from kernels.

Call `link` before any kernel that uses them: the cache holds their names, and not their addresses.
"""

import functools
import importlib
import re
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from quincunx.jit.compile import Compiled
from quincunx.jit.simd import with_twin

_MODULE = "scipy.special.cython_special"
_NAMES = ("ndtr", "ndtri", "log_ndtr", "stdtrit", "gammainc", "gammaincc")


@functools.cache
def link() -> None:
    """Cython exports a function of several types under numbered names; the capsule has the type."""
    exports = {
        exported.removeprefix("__pyx_fuse_").lstrip("0123456789"): exported
        for exported, capsule in importlib.import_module(_MODULE).__pyx_capi__.items()
        if re.search(r'"double \((double, )+int ', repr(capsule))
    }
    for name in _NAMES:
        binding.add_symbol(f"quincunx_{name}", get_cython_function_address(_MODULE, exports[name]))


def _call(name: str, *kinds: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        values = [*values, ir.IntType(32)(0)]  # Cython's flag for methods, which functions ignore
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"quincunx_{name}")
        return builder.call(function, values)

    return types.float64(*[types.float64] * len(kinds)), lower


def _special(name: str, arity: int = 1) -> Compiled:
    def twin(*values: float) -> Any:
        return getattr(importlib.import_module("scipy.special"), name)(*values)

    if arity == 1:
        return with_twin(twin)(lambda typer, x: _call(name, x))
    return with_twin(twin)(lambda typer, a, x: _call(name, a, x))


ndtr, ndtri, log_ndtr = map(_special, _NAMES[:3])
stdtrit, gammainc, gammaincc = (_special(name, 2) for name in _NAMES[3:])
