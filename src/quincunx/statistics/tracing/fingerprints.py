"""What settles a function's formula, so that a loop of small calls traces it only once."""

import dis
import functools
from collections.abc import Hashable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

_LITERALS = frozenset({int, float, bool, str, NoneType, np.float64, np.int64})
_LIBRARIES = ("numpy", "scipy", "math", "builtins")  # whose contents are taken not to change
_LIBRARY_KINDS = (FunctionType, BuiltinFunctionType, type(np.mean), type)
_DEEPEST = 6


class _ChangeableError(Exception):
    """The function names something whose contents could differ at the next call."""


@functools.lru_cache(maxsize=256)
def _global_names(code: CodeType) -> tuple[str, ...] | None:
    """None if the code imports, and so can reach anything."""
    steps = list(dis.get_instructions(code))
    inner = [_global_names(own) for own in code.co_consts if isinstance(own, CodeType)]
    if None in inner or any(step.opname == "IMPORT_NAME" for step in steps):
        return None
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return tuple(sorted(names.union(*filter(None, inner))))


def fingerprint(function: Any) -> Hashable | None:
    """Its code with the values of all that it names, or None if any of those can be changed."""
    try:
        return _key(function, _DEEPEST)
    except (_ChangeableError, ValueError):  # a variable of an enclosing function may be unset
        return None


def _key(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _LITERALS:
        return kind, repr(value)
    home = value.__name__ if kind is ModuleType else None
    if kind in _LIBRARY_KINDS and isinstance(getattr(value, "__self__", None), ModuleType | None):
        home = value.__module__
    if kind is np.ufunc or (home or "").partition(".")[0] in _LIBRARIES:
        return value
    if kind is tuple:
        return tuple, *(_key(item, depth) for item in value)
    if kind is functools.partial:
        return kind, _key((value.func, value.args, *value.keywords.items()), depth)
    names = _global_names(value.__code__) if kind is FunctionType else None
    if names is None or vars(value) or not depth:
        raise _ChangeableError
    named = [(name, value.__globals__[name]) for name in names if name in value.__globals__]
    cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
    defaults = value.__defaults__, *(value.__kwdefaults__ or {}).items()
    return value.__code__, _key((cells, defaults, *named), depth - 1)
