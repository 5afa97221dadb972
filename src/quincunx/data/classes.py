"""Samples that hold classes, such as "cat" and "dog", where numbers would be."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.data.columns import Column
from quincunx.data.dataset import Dataset, Request
from quincunx.data.distinct import few_values
from quincunx.data.frames import is_frame, shown
from quincunx.data.labels import encode, require_distinct
from quincunx.data.numbers import reads_as_number, to_floats
from quincunx.data.text import is_long_text

_MERGED = 2.0**53


def read_samples(
    given: Sequence[Any], names: Sequence[str], request: Request, paired: bool
) -> tuple[list[Array], tuple[Any, ...]]:
    """Each sample as floats, and the labels of those that are codes. NaN is missing."""
    if not request.labelled:
        return [*map(to_floats, given, names)], (None,) * len(given)
    arrays: list[Array] = []
    levels: list[Any] = []
    labelled = [i for i in range(len(given)) if i * paired in request.labelled]
    for index, (values, name) in enumerate(zip(given, names)):
        floats, found = (
            _read_classes(values, name, request)
            if index in labelled
            else (to_floats(values, name), None)
        )
        arrays.append(floats)
        levels.append(found)
    if (request.same_classes or (request.arity and not paired)) and any(levels):
        shared = _shared_levels([levels[i] for i in labelled], [names[i] for i in labelled])
        codes = {label: code for code, label in enumerate(shared)}
        for index in labelled:
            if levels[index] != shared:
                new = np.array([*(codes[label] for label in levels[index]), np.nan])
                arrays[index] = new[np.nan_to_num(arrays[index], nan=-1).astype(np.int64)]
            levels[index] = shared
    return arrays, tuple(levels)


def with_classes(dataset: Dataset, request: Request) -> Dataset:
    """The data with the classes that occur in the rows that will be used, and no others."""
    levels = list(dataset.about.levels[: dataset.width])
    labelled = [index for index in range(dataset.width) if index in request.labelled]
    used = [rows if dataset.shape else rows.complete() for rows in dataset.panels]
    panels = [dict(rows.columns) for rows in dataset.panels]
    is_whole = request.group is request.counts is request.weights is None
    for together in [labelled] if request.same_classes else [[index] for index in labelled]:
        if dataset.is_complete and is_whole and all(levels[index] for index in together):
            continue  # only labels that occur were given codes
        held = [_classes_in(rows.columns[i]) for rows in used for i in together]
        values = np.unique(np.concatenate(held))
        values = values[~np.isnan(values)]
        for index in together:
            if (named := levels[index]) is None:
                levels[index] = tuple(values.tolist())
            elif values.size < len(named):
                levels[index] = tuple(named[int(code)] for code in values)
                for columns in panels:
                    old = columns[index].values
                    new = np.where(np.isnan(old), np.nan, np.searchsorted(values, old))
                    columns[index] = columns[index]._replace(values=new)
    return replace(
        dataset,
        panels=tuple(replace(rows, columns=new) for rows, new in zip(dataset.panels, panels)),
        about=replace(dataset.about, levels=tuple(levels) * len(panels)),
    )


def _classes_in(column: Column) -> Array:
    classes = few_values(column.values)
    if count(abs(classes) >= _MERGED):
        raise ValueError(
            f"{column.name} holds classes of size 2**53 or more, which floats cannot tell apart; "
            "give every sample's classes as text, as with .astype(str)"
        )
    return classes


def _read_classes(values: Any, name: str, request: Request) -> tuple[Array, tuple[Any, ...] | None]:
    """Numbers stand for themselves, and anything else is coded."""
    if is_long_text(values) and (coded := _coded(values, name, request)) is not None:
        return coded
    try:
        return to_floats(values, name), None
    except TypeError:
        if (coded := _coded(values, name, request)) is None:
            raise
        return coded


def _coded(values: Any, name: str, request: Request) -> tuple[Array, tuple[Any, ...]] | None:
    """Codes and their labels. None for what a function was more likely meant to get as numbers."""
    if isinstance(values, dict | set | frozenset):
        return None
    shape: tuple[int, ...] = (-1,)
    if is_frame(values) or getattr(values, "ndim", 1) > 1:
        shape, values = values.shape, np.asarray(values).ravel()
    codes, levels = encode(values, name)
    if request.arity is None and not _are_words(levels):
        return None
    floats = codes.astype(np.float64)
    if codes.min(initial=0) < 0:
        floats[codes < 0] = np.nan
    return floats.reshape(shape), tuple(levels)


def _are_words(labels: list[Any]) -> bool:
    """Text of which most does not read as numbers."""
    is_text = all(isinstance(label, str) for label in labels)
    return is_text and 2 * sum(map(reads_as_number, labels)) < len(labels)


def _shared_levels(levels: list[Any], names: list[str]) -> tuple[Any, ...]:
    """Every sample's labels: in the order of one that has them all, or else sorted."""
    if None in levels:
        text = next(index for index, found in enumerate(levels) if found)
        raise TypeError(
            f"{names[text]} holds {shown(levels[text])} and {names[levels.index(None)]} holds "
            "numbers, but they must name the same classes; recode one of them, or for scores "
            'use "auc"'
        )
    shared = list(dict.fromkeys(label for found in levels for label in found))
    if len(shared) == len(widest := max(levels, key=len)):
        return tuple(widest)
    require_distinct(shared, " with ".join(names))
    with contextlib.suppress(TypeError):  # labels of mixed types have no order
        shared = sorted(shared)
    return tuple(shared)
