"""Labels as the text from which their groups' keys are derived."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

import numpy as np


def _plain(label: Any) -> Any:
    """One form for equal labels, such as 1, 1.0 and True."""
    if type(label) is float:
        return int(label) if label.is_integer() else label
    if isinstance(label, tuple):
        return tuple(map(_plain, label))
    if isinstance(label, np.number | np.bool_ | np.str_):
        label = label.item()
    if isinstance(label, Number):
        for kind in (int, float):
            with contextlib.suppress(OverflowError, TypeError):
                if (same := kind(label)) == label:  # type: ignore[call-overload, arg-type]
                    return same
    return label


def spellings(labels: Sequence[Any]) -> Iterable[str]:
    """The same for equal labels: a missing one in another row turns whole numbers into floats."""
    parts: Iterable[Any] = labels
    if {*map(type, labels)} == {tuple}:
        parts = itertools.chain.from_iterable(labels)
    return map(repr, labels if {*map(type, parts)} <= {int, str} else map(_plain, labels))
