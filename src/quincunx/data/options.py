"""Checks on keyword options."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

Alternative: TypeAlias = Literal["two-sided", "less", "greater"]
NanPolicy: TypeAlias = Literal["raise", "omit"]

ALTERNATIVES, _NAN_POLICIES = get_args(Alternative), get_args(NanPolicy)
_REUSABLE = (tuple, dict)
_REAL = (float, int, numbers.Real)


def suggestion(value: Any, candidates: Iterable[Any]) -> str:
    """A hint to end a message with, if the value looks like a misspelt candidate."""
    spellings = {str(candidate).lower(): candidate for candidate in candidates}
    close = difflib.get_close_matches(str(value).lower(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""


def as_choice(value: Any, name: str, choices: Iterable[str]) -> str:
    """The choice that the value names, in any letter case."""
    if type(value) is str and type(choices) in _REUSABLE and value in choices:
        return value
    choices = tuple(choices)
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    listed = ", ".join(map(repr, choices))
    raise ValueError(f"{name} is {value!r} but must be one of {listed}{suggestion(value, choices)}")


def as_flag(value: Any, name: str) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} is {value!r} but must be True or False")
    return bool(value)


def as_real(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, _REAL):
        raise TypeError(f"{name} is {value!r} but must be a number")
    return float(value)


def _as_number(value: Any, name: str) -> float:
    """`as_real` for the options that SciPy has too, where text is a ValueError."""
    if isinstance(value, str):
        raise ValueError(f"{name} is {value!r} but must be a number")
    return as_real(value, name)


def as_count(value: Any, name: str, *, least: int = 1) -> int:
    """A whole number, which may be written as a float such as 1e6."""
    if type(value) is int and value >= least:
        return value
    number = _as_number(value, name)
    if not math.isfinite(number) or number != int(number) or number < least:
        raise ValueError(f"{name} is {value!r} but must be a whole number, at least {least}")
    return int(value)


def as_level(value: Any, name: str = "confidence_level") -> float:
    """A probability strictly between 0 and 1."""
    level = value if type(value) is float else _as_number(value, name)
    if not 0 < level < 1:
        hint = f"; try {level / 100:g}" if 1 < level < 100 else ""
        raise ValueError(f"{name} is {value!r} but must lie between 0 and 1{hint}")
    return level


def omits_missing(nan_policy: Any) -> bool:
    return as_choice(nan_policy, "nan_policy", _NAN_POLICIES) == "omit"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
