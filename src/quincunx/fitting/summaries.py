"""The summaries of many fits in one table, made without a table for each."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.fitting.estimates import Estimates
from quincunx.results.base import names_index, summary_table

if TYPE_CHECKING:
    import pandas as pd


def summaries(fits: Mapping[int, Estimates], *batches: tuple[Any, ...]) -> "pd.DataFrame":
    """Under each fit's number and its parameters' names.

    A batch has the numbers of more fits, the names that they share, and their columns.
    """
    import pandas as pd

    names: dict[str, int] = {}
    parts = []
    lone = (([number], fit._setup.model.names, *fit._columns()) for number, fit in fits.items())
    for own, parameters, *columns in (*batches, *lone):
        places = [names.setdefault(name, len(names)) for name in parameters]
        index = np.repeat(own, len(places)), np.tile(np.array(places, np.int64), len(own))
        parts.append((*index, *map(np.ravel, columns)))
    numbers, *rest = map(np.concatenate, zip(*parts))
    order = numbers.argsort(kind="stable")
    codes, *columns = (values[order] for values in rest)
    index = pd.MultiIndex(
        [pd.RangeIndex(numbers.max(initial=0) + 1), names_index(tuple(names))],
        [numbers[order], codes],
        names=[None, "parameter"],
        verify_integrity=False,
    )
    return summary_table(dict(zip(("estimate", "standard_error", "at_bound"), columns)), index)
