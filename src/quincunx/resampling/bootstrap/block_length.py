"""The block length that minimises the mean squared error of a mean's bootstrap variance.

Politis and White (2004), Automatic block-length selection for the dependent bootstrap, Econometric
Reviews 23, 53-70, as corrected by Patton, Politis and White (2009), the same journal, 28, 372-375.
"""

import functools
import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import cross, sort_by
from quincunx.data.samples import Panel, Samples
from quincunx.statistics.base import Statistic

_QUIET_RUN = 5  # so many negligible autocorrelations in a row mark the end of the dependence


def lengths_for(statistic: Statistic, samples: Samples, geometric: bool) -> Array:
    """For each data set, the longest that any series calls for, to a third of the shortest stratum.

    A statistic of sums has a series for each thing that it adds up: a variance depends on the
    memory of the squares. A sample's strata are centred and pooled.
    """
    found = [
        p.sets.each(functools.partial(_longest, statistic, p, geometric), np.arange(p.size))
        for p in samples.panels
    ]
    longest, shortest = np.swapaxes(found, 0, 1)
    return np.asarray(np.maximum(np.minimum(longest.max(axis=0), shortest.min(axis=0) / 3), 1.0))


def _longest(statistic: Statistic, panel: Panel, geometric: bool, rows: Array) -> Array:
    """The longest length and the shortest stratum, for data sets with these (..., n) rows."""
    n = rows.shape[-1]
    order: Any = slice(None)
    edges = np.arange(0, rows.size + 1, n)
    if panel.strata is not None:
        order, edges = sort_by(cross(np.arange(rows.size) // n, panel.strata[rows.ravel()]))
    sizes, lengths = np.diff(edges), []
    for values in statistic.terms_of([sample.take(rows, -1) for sample in panel.samples]):
        values = values.reshape(-1, rows.size)[:, order]
        means = np.add.reduceat(values, edges[:-1], axis=-1) / sizes
        centred = values - np.repeat(means, sizes, axis=-1)
        lengths.append(optimal_lengths(centred.reshape(-1, n), geometric).reshape(len(values), -1))
    shortest = np.minimum.reduceat(sizes, np.flatnonzero(edges[:-1] % n == 0))
    return np.reshape([np.concatenate(lengths).max(axis=0), shortest], (2, *rows.shape[:-1]))


@np.errstate(all="ignore")
def optimal_lengths(centred: Array, geometric: bool) -> Array:
    """For each row, the mean length of stationary blocks, or the length of circular ones."""
    from scipy import fft

    n = centred.shape[-1]
    most_lags = math.ceil(math.sqrt(n)) + _QUIET_RUN
    size = fft.next_fast_len(n + most_lags + _QUIET_RUN, real=True)
    power = abs(fft.rfft(centred / abs(centred).max(axis=-1, keepdims=True), size)) ** 2
    sums = fft.irfft(power, size)[:, : most_lags + _QUIET_RUN]
    correlations = sums[:, 1:] / sums[:, :1]

    # The flat-top window is twice as wide as the first lag of a quiet run.
    quiet = abs(correlations) < 2 * math.sqrt(math.log10(n) / n)
    runs = np.lib.stride_tricks.sliding_window_view(quiet, _QUIET_RUN, axis=-1).all(axis=-1)
    first = np.where(runs.any(axis=-1), 1 + runs.argmax(axis=-1), most_lags)
    lags = np.arange(1, correlations.shape[-1] + 1)
    width = np.minimum(2 * first, most_lags)[:, None]
    weighted = np.clip(2 * (1 - lags / width), 0, 1) * correlations

    # Blocks of length b bias the variance by -reach/b of itself, and add noise of order b/n.
    reach = 2 * (weighted * lags).sum(axis=-1) / (1 + 2 * weighted.sum(axis=-1))
    lengths = np.cbrt((1 if geometric else 1.5) * n * reach**2)
    return np.minimum(np.nan_to_num(lengths, nan=1.0), math.ceil(min(3 * math.sqrt(n), n / 3)))
