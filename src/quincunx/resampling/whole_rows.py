"""Handing a function its rows, where the samples that are resampled are row numbers or codes."""

import contextlib
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba.extending import is_jitted

from quincunx.arrays import Array
from quincunx.data.frames import column_names, is_table, shown
from quincunx.data.numbers import refuse_missing
from quincunx.data.records import Records, records_of
from quincunx.data.samples import Samples
from quincunx.data.whole_rows import lacking
from quincunx.statistics.base import Statistic
from quincunx.statistics.naming import in_order, names_of
from quincunx.statistics.registry import RECOGNISED
from quincunx.statistics.rows import OfRows
from quincunx.statistics.user import Function, Repeatable, as_numbers

_VALUES_AT_ONCE, _FEWEST_AT_ONCE = 2**17, 4  # that are taken together, and their resamples
_ANY_SAMPLE = range(2**31)
_SAME_VALUE = 1e-4  # an iterative fit agrees with itself only so far once its groups are reordered


def reading_for(statistic: Statistic, data: Any, columns: Any) -> dict[str, Any]:
    """The fields of a `Request` that say what the statistic can be given besides numbers."""
    if not isinstance(statistic, Function):
        return {"labelled": statistic.labels, "same_classes": statistic.same_classes}
    function = statistic.function
    if isinstance(statistic, OfRows):
        return {"whole_rows": True}
    if is_jitted(function) or (isinstance(function, Hashable) and function in RECOGNISED):
        return {}
    if columns is None and is_table(data) and not statistic.vectorized and _is_for(function, data):
        return {"whole_rows": True}
    return {"labelled": _ANY_SAMPLE}


def _is_for(function: Callable[..., Any], table: Any) -> bool:
    """A table of one column is that sample, unless the function asks it for a column."""
    if len(names := column_names(table)) != 1:
        return True
    try:
        with np.errstate(all="ignore"):
            function(np.array(table[names[0]]))
    except Exception as error:
        return isinstance(error, AttributeError | IndexError)
    return False


@dataclass(frozen=True, eq=False)
class OnRows(Repeatable):
    """``__wrapped__`` as a function of row numbers. A sample with no source is passed as it is.

    ``note`` is added to whatever it raises, to say what it was given.
    """

    __wrapped__: Callable[..., Any]
    sources: tuple[Records | None, ...]
    note: str

    def containers(self) -> list[Records]:
        return [source for source in self.sources if source is not None]

    def arguments(self, samples: Sequence[Array]) -> list[Any]:
        pairs = zip(self.sources, samples)
        return [sample if source is None else source.take(sample) for source, sample in pairs]

    def arguments_of_each(self, blocks: Sequence[Array]) -> Iterable[Sequence[Any]]:
        """`arguments` for each of a few resamples, whose rows are taken together."""
        pairs = zip(self.sources, blocks)
        return zip(*(b if s is None else s.split(s.take(b.ravel()), *b.shape) for s, b in pairs))

    def each(self, blocks: Sequence[Array], typed: Callable[[Any], list[Array]]) -> Iterator[Any]:
        width = sum(source.width for source in self.containers())
        step = _VALUES_AT_ONCE // max(1, width * max(block.shape[1] for block in blocks))
        given: Iterable[Sequence[Any]] = map(self.arguments, map(typed, zip(*blocks)))
        if min(step, count := len(blocks[0])) >= _FEWEST_AT_ONCE:
            parts = ([block[at : at + step] for block in blocks] for at in range(0, count, step))
            given = itertools.chain.from_iterable(map(self.arguments_of_each, map(typed, parts)))
        with self._noted():
            yield from itertools.starmap(self.__wrapped__, given)

    def __call__(self, *samples: Array, **options: Any) -> Any:
        arguments = self.arguments(samples)
        with self._noted():
            return self.__wrapped__(*arguments, **options)

    @contextlib.contextmanager
    def _noted(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.note:
                error.add_note(self.note)
            raise


@dataclass(frozen=True, eq=False)
class OnClusters(OnRows):
    """The same, with a label of its own in ``column`` for each copy of a cluster that is drawn.

    ``codes`` and ``counts`` have the cluster and the count of each row number.
    """

    column: Hashable
    codes: Array
    counts: Array

    def labels(self, rows: Array) -> Array:
        order = np.argsort(rows, kind="stable")
        times = np.bincount(rows)
        earlier = np.empty_like(rows)
        earlier[order] = np.arange(rows.size) - (np.cumsum(times) - times)[rows[order]]
        # They fall as the labels rise, so that a trial shows whether the order of those matters.
        return (earlier // self.counts[rows] + 2) * self.codes.size - self.codes[rows]

    def arguments(self, samples: Sequence[Array]) -> list[Any]:
        sources: Any = self.sources
        return [
            source.put(source.take(rows), self.column, self.labels(rows))
            for source, rows in zip(sources, samples)
        ]

    def arguments_of_each(self, blocks: Sequence[Array]) -> Iterable[Sequence[Any]]:
        return map(self.arguments, zip(*blocks))


def labels_copies_apart(statistic: Statistic) -> bool:
    return isinstance(statistic, Function) and isinstance(statistic.function, OnClusters)


def has_sources(statistic: Statistic, samples: Samples) -> bool:
    return isinstance(statistic, Function) and any((*samples.sources, *samples.levels))


def with_sources(
    statistic: Statistic, samples: Samples, kind: str | None = None
) -> tuple[Statistic, Samples]:
    """A function of row numbers, and those. ``kind`` is that of the permutations, in a test."""
    assert isinstance(statistic, Function)
    note = ""
    sources: Sequence[Records | None] = samples.sources
    if not sources:
        made = {id(labels): records_of(labels) if labels else None for labels in samples.levels}
        sources = [made[id(labels)] for labels in samples.levels]
        text = next(filter(None, samples.levels), None)
        note = f"The statistic was given text: {shown(text)}." if text else ""
    elif not isinstance(statistic, OfRows):
        note = "The statistic was given the whole table; to give it arrays, name them in columns."
    if kind in ("independent", "samples"):
        sources, samples = _pooled(sources, samples)
    elif kind is not None and len(sources) > 1:  # pandas would align the rows again
        sources = [source and source.renumbered() for source in sources]
    dtypes = tuple(own if s is None else np.int64 for s, own in zip(sources, samples.dtypes))
    function = OnRows(statistic.function, tuple(sources), note)
    if samples.cluster_column is not None and kind is None:
        function = _with_copies_apart(function, samples)
    refusal = "it takes whole rows or text"
    statistic = replace(statistic, function=function, rises_with_shift=False, refusal=refusal)
    return statistic, replace(samples, dtypes=dtypes)


def _pooled(sources: Sequence[Any], samples: Samples) -> tuple[list[Records | None], Samples]:
    """One source for all, as rows are to move between the samples."""
    first, *others = sources
    if not others:
        raise ValueError("whole rows and text have no sign to flip; give two samples or more")
    if any(other is None or first is None or other.layout != first.layout for other in others):
        raise ValueError(
            "this test moves rows between the samples, so they must be of one kind and have the "
            'same columns; to test their association, pass permutation_type="pairings"'
        )
    if all(other is first for other in others):
        return list(sources), samples
    starts = iter(np.cumsum([0, *(source.size for source in sources)]).tolist())
    panels = [
        replace(panel, samples=tuple(rows + next(starts) for rows in panel.samples))
        for panel in samples.panels
    ]
    return [first.joined(others)] * len(sources), samples.with_panels(panels)


def _with_copies_apart(plain: OnRows, samples: Samples) -> OnRows:
    """A function that groups by cluster would merge the copies of one, and so vary too little.

    They get labels of their own if it uses the labels, but only to tell the clusters apart.
    """
    source: Any = plain.sources[0]
    name, numbers = samples.cluster_column, [rows.astype(np.int64) for rows in samples.arrays]
    codes, counts = np.zeros((2, source.size), np.int64)
    for rows, panel in zip(numbers, samples.panels):
        codes[rows], counts[rows] = panel.cluster, panel.occurrences
    apart = OnClusters(plain.__wrapped__, plain.sources, plain.note, name, codes, counts)

    def value(arguments: list[Any]) -> Any:
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            found = plain.__wrapped__(*arguments)
            return as_numbers(in_order(found, names_of(found), "statistic"), "statistic")
        return None

    def agrees(arguments: list[Any]) -> bool:
        found = value(arguments)
        is_alike = found is not None and found.shape == observed.shape
        return is_alike and np.allclose(found, observed, _SAME_VALUE, 0, equal_nan=True)

    if (observed := value(plain.arguments(numbers))) is None:
        return plain
    labels = source.column(name)
    as_one = [source.put(source.take(r), name, labels.take(0 * r + r[0])) for r in numbers]
    ignores_labels = np.array_equal(value(as_one), observed)
    return plain if ignores_labels or not agrees(apart.arguments(numbers)) else apart


def refuse_undefined(statistic: Statistic, samples: Samples) -> None:
    """Whole rows are passed on with what they lack, unless the function cannot bear that."""
    if samples.sources and np.isnan(statistic.estimate(samples.arrays)).any():
        for source, rows in zip(samples.sources, samples.arrays):
            name, missing = lacking(source, rows.astype(np.int64), "data")
            if missing is not None:
                placed = np.zeros(source.size, bool)
                placed[rows[missing].astype(np.int64)] = True
                refuse_missing(placed, f"the {statistic.name} is NaN, and {name}")


def offset_of(statistic: Statistic) -> float:
    """The size of the numbers in whole rows over their spread, at worst, for judging ties."""
    worst, function = 1.0, getattr(statistic, "function", None)
    for source in function.containers() if isinstance(function, OnRows) else ():
        for values in (c.numbers() for c in source.columns().values()):
            if values is not None:
                values = np.nan_to_num(values.astype(np.float64), posinf=0, neginf=0)
                spread = abs(values - values[0]).mean(axis=0)
                sizes = abs(values).mean(axis=0) / np.where(spread > 0, spread, np.inf)
                worst = float(np.max(sizes, initial=worst))
    return worst
