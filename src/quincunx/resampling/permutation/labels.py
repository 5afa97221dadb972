"""Designs in which labels are shuffled among numbered units."""

import numpy as np

from quincunx.arrays import Array
from quincunx.data.labels import cross, sort_by
from quincunx.resampling.permutation.design import Design

_MOST_CELLS_PER_UNIT = 64  # of the table of strata by labels; with more, nearly all labels differ


def design_of_labels(labels: Array | None, strata: Array | None, count: int = 0) -> Design:
    """Its one variable is the number of each unit. Both codes run from 0 without gaps.

    Without labels, each of ``count`` units has its own.
    """
    count = count if labels is None else labels.size
    strata = np.zeros(count, np.int64) if strata is None else strata
    shape = (int(strata.max()) + 1, 1 if labels is None else int(labels.max()) + 1)
    units = sort_by(strata if labels is None else cross(strata, labels))[0]
    if labels is None or shape[0] * shape[1] > _MOST_CELLS_PER_UNIT * count:
        return Design((units,), np.bincount(strata)[:, None], (np.arange(count),), ordered=True)
    sizes = np.bincount(strata * shape[1] + labels, minlength=shape[0] * shape[1])
    return Design((units,), sizes.reshape(shape), (np.arange(count),))
