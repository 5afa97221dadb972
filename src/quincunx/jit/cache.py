"""A disk cache for kernels that is never stale and is safe to fill from many processes.

Numba's own cache watches only the file that defines a function, so it misses edits to callees,
and its numbered data files can be swapped by two processes compiling different signatures. Here
each signature has a file of its own, stamped with every source file the kernel could reach.
And a folder that cannot be written, as in a container, is still read.
"""

import contextlib
import functools
import hashlib
import pickle
import re
import sys
import tempfile
import uuid
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (quincunx[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _read(module: str) -> tuple[str, tuple[str, ...]]:
    """The digest of a module's source, and the modules of this package that it may import."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return "", ()
    source = path.read_text(encoding="utf-8")
    imported = []
    for parent, names in _IMPORT.findall(source):
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return hashlib.sha256(source.encode()).hexdigest(), tuple(imported)


def _modules_of(function: Any) -> Iterator[str]:
    yield function.__module__
    for cell in function.__closure__ or ():
        if hasattr(cell.cell_contents, "py_func"):
            yield from _modules_of(cell.cell_contents.py_func)


def is_own(function: Callable[..., Any]) -> bool:
    """Whether it is the package's, and so are the compiled functions in its closure."""
    return all(module.startswith("quincunx.") for module in _modules_of(function))


def _source_stamp(function: Callable[..., Any]) -> str:
    reached: set[str] = set()
    waiting = list(_modules_of(function))
    while waiting:
        module = waiting.pop()
        if module not in reached:
            reached.add(module)
            waiting += _read(module)[1]
    digests = "".join(_read(module)[0] for module in sorted(reached))
    return hashlib.sha256(digests.encode()).hexdigest()


def _release() -> str:
    return f"quincunx-{sys.modules['quincunx'].__version__}"


def first_folder() -> Path:
    if numba.config.CACHE_DIR:
        return Path(numba.config.CACHE_DIR, _release())
    return _ROOT / "quincunx" / "__pycache__" / "kernels"


def users_folder() -> Path:
    """For what the first lacks, if that cannot be written."""
    return Path(user_cache_dir("numba", appauthor=False), _release())


def is_writable(folder: Path) -> bool:
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        return True
    return False


class _Files:
    """One file for each signature and processor, replaced atomically and checked when read."""

    def __init__(self, name: str, stamp: str) -> None:
        self._name, self._stamp = name, stamp.encode()

    @functools.cached_property
    def _folder(self) -> Path:
        return first_folder()

    def _paths(self, key: str) -> Iterator[Path]:
        name = f"{self._name}.{hashlib.sha256(key.encode()).hexdigest()[:20]}.nbc"
        yield self._folder / name
        if not is_writable(self._folder):
            yield users_folder() / name

    def _header(self, payload: bytes) -> bytes:
        # Damaged machine code can still unpickle, and would then crash or give wrong answers.
        return b"%s %d" % (self._stamp, zlib.crc32(payload))

    def load(self, key: str) -> bytes | None:
        for path in self._paths(key):
            with contextlib.suppress(OSError):
                header, _, payload = path.read_bytes().partition(b"\n")
                if header == self._header(payload):
                    return payload
        return None

    def save(self, key: str, payload: bytes) -> None:
        for path in self._paths(key):
            draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
            with contextlib.suppress(OSError):  # a full disk costs a later compilation, no more
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._header(payload) + b"\n" + payload)
                draft.replace(path)
                return


class _KernelCache(NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        name = re.sub(r"[<>]", "", f"{function.__module__}.{function.__qualname__}")
        self._cache_file = _Files(
            f"{name}-{function.__code__.co_firstlineno}", _source_stamp(function)
        )

    def _key(self, kinds: Any, codegen: Any) -> str:
        releases = sys.implementation.cache_tag, numba.__version__
        return repr((str(kinds), codegen.magic_tuple(), releases, numba.config.BOUNDSCHECK))

    def holds(self, kinds: Any, context: Any) -> bool:
        return self._cache_file.load(self._key(kinds, context.codegen())) is not None

    def load_overload(self, kinds: Any, context: Any) -> Any:
        """Numba's own first imports all that it can compile, which takes a third of a second."""
        payload = self._cache_file.load(self._key(kinds, context.codegen()))
        if payload is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, kinds: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # addresses, which hold in this process only
            self._cache_file.save(self._key(kinds, compiled.codegen), dumps(compiled._reduce()))


def cache_for(function: Callable[..., Any]) -> Any:
    """The cache of one kernel; none for code outside the package."""
    return _KernelCache(function) if is_own(function) else NullCache()
