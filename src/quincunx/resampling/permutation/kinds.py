"""Which kind of permutation a call means, and the words for it."""

from typing import Any, get_args

import numpy as np

from quincunx.data.frames import column, column_names, is_table, shown
from quincunx.data.options import as_choice, as_count, as_flag
from quincunx.data.samples import Samples
from quincunx.data.whole_rows import containers_in, names_in
from quincunx.statistics.base import PermutationType, Statistic

_KINDS = get_args(PermutationType)


def kind_of(
    statistic: Statistic, given: str | None, paired: bool | None, grouped: bool, several: bool
) -> str:
    if given is not None:
        kind = as_choice(given, "permutation_type", _KINDS)
    elif grouped:
        kind = "independent"
    elif statistic.arity > 1:
        kind = statistic.allowed_designs(grouped)[0]
    elif several and statistic.opaque and paired is None:
        raise ValueError(
            "a function of several columns needs permutation_type: 'pairings' shuffles the columns "
            "against each other, to test association; 'samples' swaps each row's values between "
            "the columns, to test a paired difference. Or name the one that moves with shuffle"
        )
    else:
        kind = "samples" if paired or several else "independent"
    needs_pairs = kind != "independent" or statistic.arity > 1
    if paired is not None and as_flag(paired, "paired") != needs_pairs:
        raise ValueError(f"paired={paired} contradicts permutation_type={kind!r}; leave it out")
    if grouped and kind != "independent":
        raise ValueError(
            f"permutation_type={kind!r} needs paired columns, but group makes independent samples; "
            "put each group in a column of its own, or name the pairs with strata"
        )
    return kind


def default_for_whole_rows(data: Any) -> int | None:
    """The container that is shuffled against the other, or None if rows move between them."""
    if is_table(data):
        raise ValueError(
            "a function of a whole table needs shuffle, the column that is to change rows; or "
            "group, to give it a table for each group; or columns, to give it arrays"
        )
    shapes = [
        part.shape if hasattr(part, "shape") else (len(part),) for part in containers_in(data)
    ]
    if len({shape[:1] for shape in shapes}) > 1:
        return None
    if len(shapes) == 2 and len(shapes[0]) != len(shapes[1]):
        return 1
    raise ValueError(
        "a function of whole rows needs to know what moves: shuffle=1 shuffles data[1] against the "
        'rest, to test association; permutation_type="independent" moves rows between the samples'
    )


def shuffled_in(
    data: Any, columns: Any, shuffle: Any, whole_rows: bool
) -> tuple[list[Any], list[Any]]:
    """What moves, as `on_donors` takes it, and labels that are equal where its values are."""
    if not is_table(data):
        parts = containers_in(data)
        if isinstance(shuffle, str) or len(parts) < 2:
            raise TypeError(
                f"shuffle is {shuffle!r:.40}, but must name a column of a data frame, or give the "
                "position of one of several samples"
            )
        moved = [as_count(at, "shuffle", least=-len(parts)) for at in np.ravel(shuffle).tolist()]
        if max(moved, default=len(parts)) >= len(parts):
            raise ValueError(f"shuffle is {shuffle!r}, but data holds {len(parts)} samples")
        moved = [at % len(parts) for at in moved]
        return moved, [labels for at in moved for labels in _labels_in(parts[at])]
    names = names_in(data, shuffle)
    labels = [column(data, name, "shuffle") for name in names]
    given = column_names(data) if columns is None else names_in(data, columns)
    if not names or not set(names) <= set(given) or set(names) == set(given):
        raise ValueError(
            f"shuffle names {shown(names) or 'nothing'}, but must name some and not all of the "
            f"columns that the statistic gets: {shown(given, 12)}"
        )
    return names if whole_rows else [given.index(name) for name in names], labels


def _labels_in(values: Any) -> list[Any]:
    """Each of its columns, or for a sparse matrix the numbers of its rows."""
    if is_table(values):
        return [values[name] for name in column_names(values)]
    if hasattr(values, "tocsr"):
        return [np.arange(values.shape[0])]
    return [values] if np.ndim(values) == 1 else list(np.reshape(values, (len(values), -1)).T)


def kind_under_shuffle(statistic: Statistic, given: Any, paired: Any, group: Any) -> str:
    """A named statistic of pairs has a design of its own for this."""
    if group is not None or given not in (None, "pairings") or paired is False:
        raise ValueError("shuffle says what moves, so leave out group, permutation_type and paired")
    if statistic.opaque:
        return "shuffle"
    if statistic.arity != 2:
        raise ValueError(
            f"shuffle is for your own functions and statistics of pairs; to test the "
            f"{statistic.name} between groups, name their column with group"
        )
    return "pairings"


def described(kind: str, statistic: Statistic, samples: Samples, shuffled: list[Any]) -> str:
    """What was shuffled."""
    unit = "clusters" if samples.clustered else "rows"
    if kind == "samples":
        moved = "paired values swapped" if len(samples.arrays) > 1 else "signs flipped"
        moved = "predictions swapped" if statistic.is_comparison(len(samples.arrays)) else moved
        return f"{moved} in each {unit[:-1]}"
    if kind == "shuffle":
        names = shuffled if len(samples.names) == 1 else [samples.names[at] for at in shuffled]
        text = f"{' and '.join(map(str, names))} shuffled among the {unit}"
    elif kind == "pairings":
        text = f"{unit} shuffled to break up the pairs"
    else:
        text = f"{unit} shuffled between independent samples"
    if samples.stratified:
        strata = np.bincount(np.concatenate([panel.strata for panel in samples.panels]))
        text += f", within {np.count_nonzero(strata):,} strata"
    return text
