"""A copy of the user's function that can reach nothing random, and change nothing of theirs.

Trial calls alone would miss a random draw that seldom matters, and would move the user's counters
and generators. So the copy has its own globals and closure, in which each thing that it names is
one that cannot change, a copy that is watched, or a reason to run as written. Functions such as
``len`` and ``np.asarray``, which would refuse a symbol, are replaced on the way.
"""

import builtins
import dis
import functools
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType, NoneType, SimpleNamespace
from typing import Any

import numpy as np
from numba.extending import is_jitted

from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.tracing.functions import STAND_INS, either
from quincunx.statistics.tracing.scipy_stats import FORMULAS
from quincunx.statistics.tracing.symbols import Traceable

STATEFUL = "it keeps state between calls"
_RANDOM = "it draws random numbers"
_MOST_COPIED = 1000  # items of a list or dict

_CONSTANTS = (int, float, str, bytes, NoneType, range, slice, np.generic, np.dtype, np.ufunc)
_BUILT_IN = "abs all any bool dict enumerate filter list map pow range reversed round"
_BUILT_IN += " set slice sorted str tuple zip"
_PURE = {id(getattr(builtins, name)) for name in _BUILT_IN.split()} | {id(functools.reduce)}
_PURE_PACKAGES = {"numpy", "math", "_operator", "itertools"}
_IMPURE_IN_NUMPY = ("load", "save", "from", "genfrom", "empty", "set", "memmap", "datetime")
_LIBRARIES = {"scipy", "sklearn", "statsmodels", "pandas", "polars", "numba", "quincunx"}


@functools.lru_cache(maxsize=256)
def _catches(code: CodeType) -> bool:
    """Whether code has an ``except``, which is a branch that no symbol sees."""
    names = [step.opname for step in dis.get_instructions(code)] if code.co_exceptiontable else []
    return names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START") or any(
        _catches(inner) for inner in code.co_consts if isinstance(inner, CodeType)
    )


class _Globals(dict[str, Any]):
    """Names are looked at when they are used, so a branch that is not taken does no harm."""

    def __init__(self, isolation: "Isolation", real: dict[str, Any]) -> None:
        super().__init__(__builtins__={"__import__": isolation.imported})
        self.isolation, self.real = isolation, real

    def __missing__(self, name: str) -> Any:
        return self.isolation(self.real[name] if name in self.real else vars(builtins)[name])


class _Module:
    def __init__(self, isolation: "Isolation", real: ModuleType) -> None:
        self.__isolation, self.__real = isolation, real

    def __getattr__(self, name: str) -> Any:
        return self.__isolation(getattr(self.__real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_Module"):
            raise UntraceableError(STATEFUL)
        vars(self)[name] = value


class Isolation:
    """Calling it gives what the copy sees in place of a value."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, Any]] = {}
        self._watched: list[tuple[Callable[[], list[Any]], list[Any]]] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, _CONSTANTS) or value is Ellipsis or id(value) in _PURE:
            return value
        if id(value) in STAND_INS:
            return STAND_INS[id(value)]
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._isolated(value)
        return self._seen[id(value)][1]

    def imported(self, *arguments: Any) -> Any:
        return self(builtins.__import__(*arguments))

    def _watch(self, contents: Callable[[], list[Any]]) -> None:
        self._watched.append((contents, contents()))

    def require_unchanged(self) -> None:
        for contents, before in self._watched:
            if list(map(id, contents())) != list(map(id, before)):
                raise UntraceableError(STATEFUL)

    def _isolated(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return _Module(self, value)
        if type(value) is np.ndarray and value.dtype != object:
            view = value.view()
            view.flags.writeable = False
            return view
        if isinstance(value, tuple | frozenset) or type(value) in (
            list,
            set,
            dict,
            SimpleNamespace,
        ):
            return self._container(value)
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if isinstance(value, type) and (hasattr(value, "_fields") or issubclass(value, Exception)):
            return value
        return self._callable(value.py_func if is_jitted(value) else value)

    def _container(self, value: Any) -> Any:
        if isinstance(value, SimpleNamespace):
            copy: Any = SimpleNamespace(**self._container(vars(value)))
            self._watch(lambda: list(vars(copy).values()))
        elif len(value) > _MOST_COPIED:
            raise UntraceableError(f"it uses a {type(value).__name__} from outside")
        elif isinstance(value, dict):
            copy = {key: self(item) for key, item in value.items()}
            self._watch(lambda: [*copy, *copy.values()])
        else:
            copy = getattr(value, "_make", type(value))(map(self, value))
            self._watch(lambda: list(copy))
        return copy

    def _callable(self, value: Any) -> Any:
        owner = getattr(value, "__self__", None)
        is_method = owner is not None and not isinstance(owner, ModuleType)
        named = owner if is_method else value
        module = getattr(named if callable(named) else type(named), "__module__", None) or ""
        name, package = getattr(value, "__name__", None), module.partition(".")[0]
        if package in ("random", "_random", "secrets") or module.startswith("numpy.random"):
            raise UntraceableError(_RANDOM)
        if name is None or not callable(value):
            raise UntraceableError(f"it uses a {type(value).__name__}, which may hold state")
        if isinstance(owner, np.ufunc):
            return value
        if package in _PURE_PACKAGES and not (is_method or name.startswith(_IMPURE_IN_NUMPY)):
            return value
        if name in FORMULAS and value is getattr(sys.modules.get("scipy.stats"), name, None):
            return either(value, FORMULAS[name])
        if name == "Series" and package == "pandas":
            return _series
        if package in _LIBRARIES or not isinstance(value, FunctionType):
            raise UntraceableError(f"it calls {name}")
        return self._function(value)

    def _function(self, function: FunctionType) -> FunctionType:
        if _catches(function.__code__):
            raise UntraceableError("it catches exceptions, which is a branch on the data")
        scope, real = _Globals(self, function.__globals__), function.__closure__ or ()
        cells = tuple(CellType() for _ in real)
        copy = FunctionType(function.__code__, scope, None, None, cells)
        self._seen[id(function)] = function, copy  # it may name itself
        for cell, own in zip(cells, real):
            cell.cell_contents = self(own.cell_contents)
        copy.__defaults__ = self(function.__defaults__)
        copy.__kwdefaults__ = self(function.__kwdefaults__)
        own_state = (k for k in vars(function) if not k.startswith("__"))
        vars(copy).update({key: self(vars(function)[key]) for key in own_state})
        self._watch(lambda: [*scope, *(c.cell_contents for c in cells), *vars(copy).values()])
        return copy


def _series(data: Any, index: Any = None) -> dict[Any, Any] | list[Any]:
    """Named values, as a function may return them."""
    if isinstance(data, Traceable):  # its methods would have NumPy's meaning, such as ddof 0
        raise UntraceableError("it makes a pandas Series of a sample")
    if index is None:
        return data if isinstance(data, dict) else list(data)
    return dict(zip(index, data, strict=True))
