"""The columns that a test against a null distribution gives to a summary of groups."""

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.batches import Columns, flags_by_set
from quincunx.resampling.null_result import NullTestResult
from quincunx.results.pvalues import Tally
from quincunx.statistics.base import Statistic

_NAMES = ("statistic", "pvalue", "pvalue_low", "pvalue_high", "n_resamples", "exact")
_MOST_COUNTED = 2**62  # only a test with no limit has more, and its summary does not count them


def columns_of_batch(statistic: Statistic, observed: Array, tally: Tally) -> tuple[Columns, Array]:
    """Those of the data sets along the last axis of ``observed``, and which sets would warn."""
    each = (np.full(observed.size, values) for values in (tally.total, tally.exact))
    found = zip(_NAMES, (observed, tally.pvalue, *tally.interval(), *each))
    columns = {name: np.moveaxis(values.reshape(observed.shape), -1, 0) for name, values in found}
    columns["n_resamples"] = columns["n_resamples"].astype(np.int64)
    return columns, flags_by_set(statistic, observed, tally.degenerate)


def columns_of_result(result: NullTestResult) -> Columns | None:
    """None for a function that ran as written, whose values may have any shape."""
    if not result.traced:
        return None
    shape, count = (1, *np.shape(result.statistic)), result.n_resamples
    count = count if np.ndim(count) else min(count, _MOST_COUNTED)
    found = (result.statistic, result.pvalue, *result.pvalue_interval, count)
    exact = np.resize(result._tally.exact, shape)
    return dict(zip(_NAMES, (*(np.broadcast_to(values, shape) for values in found), exact)))
