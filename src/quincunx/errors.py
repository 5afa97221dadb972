"""The library's own exception and warnings."""

import sys
import warnings
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent)


class FitError(RuntimeError):
    """A fit that cannot be trusted: unbounded, not identifiable, or not at a maximum."""


class QuincunxWarning(UserWarning):
    """An answer was given, and it needs a second look."""


class DegenerateDataWarning(QuincunxWarning):
    """The data are constant, or the statistic is undefined on some resamples."""


def warn(message: str, category: type[Warning] = QuincunxWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
