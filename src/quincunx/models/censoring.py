"""Responses that are known only to lie between limits: reading them, and what they rule out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.columns import Column, read_numbers
from quincunx.data.frames import column, column_names
from quincunx.data.rows import Rows
from quincunx.distributions.censored.family import LOWER, UPPER

_RIGHT, _LEFT, _HIGH = "right_censored", "left_censored", "upper"


class Limits(NamedTuple):
    """Each row's limits: equal where its value is exact, and infinite where a side is open."""

    lower: Array
    upper: Array

    def described(self, counts: Array | None) -> str:
        has_lower, has_upper = self.lower > -np.inf, self.upper < np.inf
        kinds = {
            "right": ~has_upper,
            "left": has_upper & ~has_lower,
            "interval": has_lower & has_upper & (self.lower < self.upper),
        }
        return ", ".join(
            f"{found if counts is None else int(counts @ rows):,} {kind}-censored"
            for kind, rows in kinds.items()
            if (found := count(rows))
        )


def _shown(value: float) -> str:
    return str(value).removesuffix(".0")


def _read_flags(values: Any, name: str, keyword: str) -> Column:
    side = "a lower" if keyword == _RIGHT else "an upper"
    rule = f"must be True or 1 where the value is only {side} limit, and otherwise False or 0"
    try:
        flags = read_numbers(values, name)
    except TypeError:
        first = next((v for v in values if isinstance(v, str)), None)
        held = "" if first is None else f" holds {str(first)!r} but"
        raise TypeError(f"{name}{held} {rule}; compare it first, as in status == 'alive'") from None
    wrong = (flags.values != 0) & (flags.values != 1)
    if count(wrong := wrong if flags.missing is None else wrong & ~flags.missing):
        row = int(wrong.argmax())
        raise ValueError(
            f"{name} holds {_shown(flags.values[row])} in row {row} but {rule}; for codes such as "
            "R's, where 1 is censored and 2 is dead, give status == 1"
        )
    return flags


def read_censoring(
    family: Any, data: Any, right_censored: Any, left_censored: Any, upper: Any
) -> dict[str, Column]:
    """The columns that these keywords give, to be matched with the response's rows."""
    given = {_RIGHT: right_censored, _LEFT: left_censored, _HIGH: upper}
    given = {keyword: value for keyword, value in given.items() if value is not None}
    if _HIGH in given and len(given) > 1:
        raise TypeError(
            f"upper and {next(iter(given))} were both given; use upper alone, with np.inf for "
            "an open upper end and -np.inf in the response for an open lower one"
        )
    columns = {}
    for keyword, values in given.items():
        name = keyword
        if isinstance(values, str):
            if data is None:
                raise TypeError(f"{keyword} is {values!r}, a column name, so data= is needed")
            if keyword != _HIGH and set(values) & set("~=<>") and values not in column_names(data):
                # The nearest column's name would be a poor hint: its flags may mean the opposite.
                raise ValueError(
                    f"{keyword} is {values!r}, but text must name a column; work the flags out "
                    "first, as in ~df['dead'] or df['status'] == 0"
                )
            name, values = f"{keyword} (column {values!r})", column(data, values, keyword)
        elif np.isscalar(values):
            raise TypeError(
                f"{keyword} is {values!r} but must be a column name, or have a value for each row"
            )
        if family.discrete:
            raise TypeError(
                f"{name} was given, but {family.__name__} is a family of whole numbers and only "
                "continuous ones can be censored; use Likelihood.from_function with its logsf"
            )
        columns[keyword] = (
            read_numbers(values, name, may_be_infinite=True)
            if keyword == _HIGH
            else _read_flags(values, name, keyword)
        )
    return columns


def require_both_limits(response: Column, columns: Mapping[Any, Column]) -> None:
    """R marks an open end as missing. To omit such rows would bias the fit, so they are refused."""
    upper = columns.get(_HIGH)
    if upper is None or upper.values.shape != response.values.shape:
        return
    for one, other, end in (upper, response, "np.inf"), (response, upper, "-np.inf"):
        if one.missing is not None and (alone := one.missing & ~np.isnan(other.values)).any():
            raise ValueError(
                f"{one.name} is missing in row {alone.argmax()}, where {other.name} is not "
                f"({alone.sum():,} such rows); write {end} for an open end, as with "
                f".fillna({end}), or make both limits missing to omit the row"
            )


def _stated_limits(x: Array, rows: Rows, name: str) -> Limits:
    if (upper := rows.get(_HIGH)) is not None:
        if (wrong := upper < x).any():
            row = int(wrong.argmax())
            raise ValueError(
                f"{rows.columns[_HIGH].name} holds {_shown(upper[row])} in row "
                f"{rows.positions[row]}, below the lower limit {_shown(x[row])} in {name}; the "
                f"limits are in the wrong order in {wrong.sum():,} of {x.size:,} rows"
            )
        return Limits(x, upper)
    right, left = rows.get(_RIGHT), rows.get(_LEFT)
    if right is not None and left is not None and (both := right * left).any():
        raise ValueError(
            f"{rows.columns[_RIGHT].name} and {rows.columns[_LEFT].name} are both true in row "
            f"{rows.positions[both.argmax()]}, but its value can be only one limit; for a value "
            "between two limits use upper="
        )
    return Limits(
        x if left is None else np.where(left, -np.inf, x),
        x if right is None else np.where(right, np.inf, x),
    )


def _opened(ends: Array, is_open: Array, infinity: float) -> Array:
    """A limit at or beyond the end of the support is no limit."""
    return np.where(is_open, infinity, ends) if count(is_open & (ends != infinity)) else ends


@np.errstate(invalid="ignore")
def censor(
    family: Any, x: Array, known: Mapping[str, Any], rows: Rows, name: str
) -> tuple[Any, Array, Mapping[str, Any], str]:
    """The family, response and known parameters that stand for these rows, and words for a title.

    They are as given if no row is censored. See `quincunx.distributions.censored.family`.
    """
    lower, upper = _stated_limits(x, rows, name)
    is_censored = lower < upper
    if not count(is_censored):
        return family, x, known, ""
    least, greatest = family._range(known)
    wrong = (upper <= least) | (lower >= greatest)
    if _HIGH not in rows.columns:  # a limit beyond the support, such as a negative time
        wrong |= (x < least) | (x > greatest)
    if count(wrong := wrong & is_censored):
        row, (least, greatest, _) = int(wrong.argmax()), np.broadcast_arrays(least, greatest, x)
        raise ValueError(
            f"{name} is censored between {_shown(lower[row])} and {_shown(upper[row])} in row "
            f"{rows.positions[row]}, but {family.__name__} lies between {least[row]:g} and "
            f"{greatest[row]:g}; correct such rows ({wrong.sum():,} of {x.size:,}), or change "
            "family"
        )
    limits = Limits(
        _opened(lower, is_censored & (lower <= least), -np.inf),
        _opened(upper, is_censored & (upper >= greatest), np.inf),
    )
    has_lower, has_upper = limits.lower > -np.inf, limits.upper < np.inf
    if count(has_lower) == x.size and not count(has_upper & is_censored):
        censored = family._censored.right
    else:
        is_interval = has_lower & has_upper & is_censored
        censored = family._censored.intervals if is_interval.any() else family._censored.sides
        x = np.where(is_interval, lower / 2 + upper / 2, np.where(has_lower, lower, upper))
        if not (says := has_lower | has_upper).all():  # any possible value will do for the rest
            if not says.any():
                raise ValueError(f"every row of {name} is censored on both sides, so says nothing")
            x = np.where(says, x, np.clip(np.median(x[says]), least, greatest))
    note = f", {limits.described(rows.get('counts'))}"
    return censored, x, {**known, LOWER: limits.lower, UPPER: limits.upper}, note


def _own_limits(model: Any) -> Limits | None:
    known = getattr(model, "known", {})
    return Limits(known[LOWER], known[UPPER]) if LOWER in known else None


def uncounted(title: str) -> str:
    """A family model's title without its numbers of censored rows, which differ between groups."""
    return title[: title.rindex(")") + 1]


def limits_of(model: Any) -> Limits | None:
    """The limits of each of a model's responses; None if all are exact."""
    if not hasattr(model, "parts"):
        return _own_limits(model)
    parts = [part for part in model.parts if part.response is not None]
    found = [limits_of(part) for part in parts]
    if not any(found):
        return None
    pairs = [limits or (part.response, part.response) for part, limits in zip(parts, found)]
    return Limits(*map(np.concatenate, zip(*pairs)))


def refuse_simulation(model: Any) -> None:
    if limits_of(model) is not None:
        raise ValueError(
            "censored responses cannot be simulated, since the model does not say how rows come "
            'to be censored. For intervals use .interval() or .bootstrap(scheme="rows"), for a '
            "test the chi-square p-value, and to judge the fit .plot(). .distribution.rvs() draws "
            "uncensored values, which you can censor as your study did"
        )


def require_estimable(model: Any, free: Array, method: str) -> None:
    """Refuse a fit that censoring rules out. A grid, a posterior or a joint fit may still work."""
    limits = limits_of(model)
    if limits is None:
        return
    if method == "moments":
        raise ValueError('censored values have no sample moments; use method="likelihood"')
    if hasattr(model, "parts") or not count(free):
        return
    for side, ends, keyword in ("right", limits.upper, _RIGHT), ("left", limits.lower, _LEFT):
        if count(np.isinf(ends)) == ends.size:
            raise ValueError(
                f"every row of {model.label} is censored on the {side} ({keyword} is true, or that "
                "end is open), so the likelihood has no maximum; check that the flags mark the "
                "censored rows and not the observed ones, or use a Likelihood's grid with a prior"
            )
