"""Missing values in a resampling call: for whom they are left in, and which rows go out."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from quincunx.arrays import Array
from quincunx.data.dataset import Dataset, Request
from quincunx.data.reading import read
from quincunx.errors import DegenerateDataWarning, gathered_warnings, is_from_users_code, warn
from quincunx.results.outcomes import Outcomes
from quincunx.statistics.base import Statistic

R = TypeVar("R")


def _arrays(dataset: Dataset) -> list[Array]:
    return [rows[index] for rows in dataset.panels for index in range(dataset.width)]


def _trial(statistic: Statistic, arrays: Sequence[Array]) -> Array:
    """The value on samples that the user did not give; NaN if it has none."""
    with contextlib.suppress(Exception), np.errstate(all="ignore"):
        return statistic.with_dtypes([np.float64] * len(arrays))(arrays)
    return np.array(np.nan)


def _agree(first: Array, second: Array) -> bool:
    is_same = first.shape == second.shape and np.allclose(first, second, 1e-9, 0, equal_nan=True)
    return bool(is_same and not np.isnan(first).all())


def _skips_missing(statistic: Statistic, dataset: Dataset) -> bool:
    """Whether a function gives the same with NaN as without them, as ``np.nanmean`` does."""
    table = [array.reshape(-1, array.shape[-1]) for array in _arrays(dataset)]
    worst = np.argmax(sum(np.isnan(array).any(axis=-1) for array in table))
    arrays = [array[worst] for array in table]
    value, masks = _trial(statistic, arrays), [~np.isnan(array) for array in arrays]
    if _agree(value, _trial(statistic, list(map(np.compress, masks, arrays)))):
        return True
    return len(dataset.panels) == 1 and _agree(
        value, _trial(statistic, [array[np.all(masks, axis=0)] for array in arrays])
    )


def read_for(statistic: Statistic | None, data: Any, request: Request) -> Dataset:
    """Read the data. With no ``nan_policy``, a function that skips NaN gets them, as in SciPy."""
    is_function = statistic is not None and statistic.opaque and not request.whole_rows
    if statistic is not None and is_function and request.nan_policy is None:
        dataset = read(data, replace(request, nan_policy="omit"))
        if dataset.is_complete:
            return dataset
        passed = dataset.with_columns(lambda column: column._replace(missing=None))
        is_numbers = not any(dataset.about.levels)
        if passed.is_complete and is_numbers and _skips_missing(statistic, dataset):
            return passed
    return read(data, request)


def _keeps_outcomes_apart(statistic: Statistic | None, dataset: Dataset) -> bool:
    """A function of a whole table, such as a ratio of two columns, needs whole rows."""
    if statistic is None or not statistic.opaque:
        return True
    arrays = [np.where(np.isnan(a), np.nanmean(a), a) for a in _arrays(dataset) if a.size]
    whole = _trial(statistic, arrays)
    if whole.shape[max(0, whole.ndim - len(dataset.shape)) :] != dataset.shape:
        return False
    last = _trial(statistic, [array.reshape(-1, array.shape[-1])[-1:] for array in arrays])
    return _agree(last.ravel(), whole.reshape(-1, np.prod(dataset.shape))[:, -1])


def on_observed_rows(
    dataset: Dataset, statistic: Statistic | None, run: Callable[..., R], *arguments: Any
) -> R:
    """Call ``run(samples, *arguments)`` so that each outcome keeps all the rows that it has."""
    patterns = dataset.patterns() if dataset.shape and not dataset.is_complete else []
    if len(patterns) < 2 or not _keeps_outcomes_apart(statistic, dataset):
        return run(dataset.samples(), *arguments)
    parts = each_apart(patterns, lambda at: run(dataset.of_outcomes(at).samples(), *arguments))
    about = Outcomes(dataset.shape, dataset.about.outcomes, dataset.n_omitted)
    return parts[0][1].joined(parts, about)


def each_apart(patterns: Sequence[Array], run: Callable[[Array], Any]) -> list[tuple[Array, Any]]:
    """Run on each set of outcomes' positions. Those that fail are left out, with one warning."""
    parts, failures = [], []
    with gathered_warnings() as notes:
        for positions in patterns:
            try:
                parts.append((positions, run(positions)))
            except ValueError as error:
                if is_from_users_code(error):
                    raise
                failures += [error] * positions.size
    if not parts:
        raise failures[0]
    if failures:
        count = sum(map(len, patterns))
        warn(
            f"{len(failures):,} of {count:,} outcomes could not be analysed, and are NaN; the "
            f"first: {failures[0]}",
            DegenerateDataWarning,
        )
    elif notes:
        message, category = notes[0]
        warn(f"among the outcomes that share one set of rows, {message}", category)
    return parts
