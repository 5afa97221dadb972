"""Functions whose formula cannot change, and so need be traced only once.

A function's globals and closure can change between calls. But if all that it names are numbers and
mathematical functions, then those and its code settle its formula.
"""

import dis
import functools
import math
from collections.abc import Hashable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from quincunx.expressions.operations import RULES

_NUMBERS = frozenset({float, int, np.float64, NoneType})  # a built-in name is None in the globals
_KINDS = _NUMBERS | {np.ufunc, type(np.where), BuiltinFunctionType, ModuleType}
_MODULES = {"numpy", "math", "scipy", "scipy.special"}
_MATHEMATICS = {*RULES, *dir(math), "where", "clip", "sum", "mean", "special", "abs", "min", "max"}
_MATHEMATICS -= {name for name in _MATHEMATICS if name.startswith("_")}


@functools.lru_cache(maxsize=256)
def _globals_of(code: CodeType) -> tuple[str, ...] | None:
    """The global names that code reads; None if it could reach anything else."""
    names = []
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            names.append(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MATHEMATICS:
            continue
        elif step.opcode in dis.hasname or step.opname in ("STORE_DEREF", "MAKE_FUNCTION"):
            return None
    return tuple(names)


def fingerprint(function: Any) -> tuple[CodeType, tuple[Any, ...]] | None:
    """A function's code and the values that it names, if those are of kinds that never change."""
    if type(function) is not FunctionType or function.__kwdefaults__:
        return None
    if (names := _globals_of(function.__code__)) is None:
        return None
    values = *map(function.__globals__.get, names), *(function.__defaults__ or ())
    try:
        for cell in function.__closure__ or ():
            values += (cell.cell_contents,)
    except ValueError:  # a variable of the enclosing function has no value yet
        return None
    return (function.__code__, values) if _KINDS.issuperset(map(type, values)) else None


def is_pure(code: CodeType, values: tuple[Hashable, ...]) -> bool:
    """Whether a `fingerprint` names nothing that is random or has state."""
    built_in = (name for name, value in zip(_globals_of(code) or (), values) if value is None)
    named: Any = (value for value in values if type(value) not in _NUMBERS)
    return _MATHEMATICS.issuperset(built_in) and all(
        value.__name__ in (_MODULES if type(value) is ModuleType else _MATHEMATICS)
        and isinstance(getattr(value, "__self__", None), ModuleType | None)  # not an array's `sum`
        for value in named
    )
