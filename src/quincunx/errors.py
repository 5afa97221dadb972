"""The library's own exception and warnings."""

import contextlib
import contextvars
import functools
import sys
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any

_NOT_THE_USER = ("quincunx", "numpy", "functools", "contextlib")
_gathered: contextvars.ContextVar[list[tuple[str, type]] | None] = contextvars.ContextVar(
    "gathered", default=None
)


class FitError(RuntimeError):
    """A fit that cannot be trusted: unbounded, not identifiable, or not at a maximum."""


class QuincunxWarning(UserWarning):
    """An answer was given, and it needs a second look."""


class DegenerateDataWarning(QuincunxWarning, RuntimeWarning):
    """The data are constant, or the statistic is undefined on some resamples."""


class OverdispersionWarning(QuincunxWarning):
    """Counts vary far more than their Poisson or binomial model allows."""


@functools.cache
def _both(ours: type, theirs: type) -> type:
    def reduce(warning: Warning) -> tuple[Any, ...]:
        return ours, warning.args

    return type(ours.__name__, (ours, theirs), {"__module__": __name__, "__reduce__": reduce})


def warn(message: str, category: type = QuincunxWarning) -> None:
    """Issue a warning that points at the user's own line."""
    if (gathered := _gathered.get()) is not None:
        gathered.append((message, category))
        return
    # Filters on SciPy's class should catch ours, and exist only if that slow import has been made.
    theirs = getattr(sys.modules.get("scipy.stats"), category.__name__, None)
    if theirs is not None:
        category = _both(category, theirs)
    # NumPy's and functools' decorators can stand between our own frames.
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] in _NOT_THE_USER:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextlib.contextmanager
def gathered_warnings() -> Iterator[list[tuple[str, type]]]:
    """Collect what `warn` is given in this thread. Python's own filters are shared by all."""
    gathered: list[tuple[str, type]] = []
    token = _gathered.set(gathered)
    try:
        yield gathered
    finally:
        _gathered.reset(token)


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Mark what is raised inside as the user's own, which must reach them whatever the context."""
    try:
        yield
    except Exception as error:
        error.__dict__["_from_users_code"] = True
        raise


def is_from_users_code(error: Exception) -> bool:
    return hasattr(error, "_from_users_code")
