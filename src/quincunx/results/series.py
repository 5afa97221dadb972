"""Imported only when needed, as pandas is slow to load."""

from typing import Any

import numpy as np
import pandas as pd

from quincunx.arrays import Array


class SeriesOrArray(pd.Series):  # type: ignore[misc]
    """A Series that can be indexed by position too, as the array that SciPy gives in its place."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer) and not (
            self.index.dtype.kind in "iuO" and key in self
        ):
            return self.iloc[key]
        return super().__getitem__(key)


def series(values: Array, names: Any, by_position_too: bool) -> pd.Series:
    index = names.view() if isinstance(names, pd.Index) else list(names)
    return (SeriesOrArray if by_position_too else pd.Series)(values, index, copy=False)
