"""Functions of whole rows: of matrices, frames, or arrays of labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from quincunx.statistics.base import Statistic
from quincunx.statistics.user import Function, name_of_function


@dataclass(frozen=True, kw_only=True, repr=False)
class OfRows(Function):
    """A function whose arguments are not to be read as samples of numbers."""


def from_rows(function: Callable[..., Any]) -> Statistic:
    """A statistic of whole rows, such as a model's coefficients or a distance between tables.

    The function gets the same rows of each container in ``data``, as the kind that it is: an array
    of any shape and type, a sparse matrix, a pandas or Polars frame or Series, or a dict of
    columns. It gets copies, which it may change.

    Examples
    --------
    >>> import numpy as np, quincunx as qx
    >>> X = np.column_stack([np.ones(20), np.arange(20)])
    >>> y = X @ [1, 2] + np.cos(np.arange(20))
    >>> slope = qx.from_rows(lambda X, y: np.linalg.lstsq(X, y)[0][1])
    >>> print(round(qx.bootstrap((X, y), slope, n_resamples=999, rng=1).estimate, 1))
    2.0
    """
    if isinstance(function, Statistic) or not callable(function):
        raise TypeError(f"function is {function!r:.40} but must be a function of your own")
    return OfRows(name=name_of_function(function), function=function)
