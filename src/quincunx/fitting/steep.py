"""Steep formulas for a parameter whose limit is a simpler family, as an infinite size is Poisson.

Data that are like the simpler family give such a model a peak wherever a few rows at one end of a
covariate differ from the rest: those rows get a value of their own, and the others the limit.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.fitting.maxima.starts import WORTH_FOLLOWING, best_few
from quincunx.fitting.setup import Setup
from quincunx.models.model import EXPLORED_ROWS
from quincunx.models.regression.links import quantity_of

# On the link's scale: a value well short of the limit, and a change that goes most of the way.
_INSIDE, _TO_THE_LIMIT = 1.0, 4.0
_AT_THE_LIMIT = 30.0
_STEEP = 10.0  # a range of the linear predictor, which is a factor of 20,000
_MOST_STARTS, _WITHIN_REACH = 6, 4.0  # and how far below the top each may lie


def _limited(model: Any) -> Iterator[tuple[str, int]]:
    """Such parameters, each with the sign that its linear predictor has at the limit."""
    for domain in model.family.parameters if model.predictors else ():
        if domain.name in model.predictors and domain.name != quantity_of(model.family):
            if domain.high == np.inf and domain.high_closed:
                yield domain.name, 1
            elif domain.low_closed:
                yield domain.name, -1


def _ramps(column: Array) -> Iterator[Array]:
    """Intercepts and slopes that keep the last 1, 2, 4... values of each end from the limit."""
    values = np.unique(column)
    for ordered in (values, values[::-1]) if values.size > 2 else ():
        last = 2 ** np.arange((values.size - 1).bit_length()) - 1
        gap, rest = ordered[last + 1] - ordered[last], ordered[-1] - ordered[last]
        slopes = _TO_THE_LIMIT / np.array([gap, rest * np.sqrt(gap / rest), rest / 2])
        yield np.stack([_INSIDE - slopes * ordered[last], slopes], axis=-1).reshape(-1, 2)


def steep_starts(setup: Setup, top: Array) -> Array:
    """Points near such peaks, of those that are about as high as a top."""
    model: Any = setup.model
    points = [top[None]]
    for name, side in _limited(model):
        slots, design = model.uses[name], model.predictors[name].design
        intercept = slots[(design == 1).all(axis=1)]
        if not (intercept.size and setup.free[slots].all()):
            continue
        flat = top.copy()
        flat[slots], flat[intercept[0]] = 0.0, side * _AT_THE_LIMIT
        if design.shape[1] > EXPLORED_ROWS:  # many rows that are plainly unlike the simpler family
            own, simpler = setup.solver.values(setup.solver.clip(np.array([top, flat])))
            if own > simpler + WORTH_FOLLOWING:
                continue
        for slot, column in zip(slots, design):
            for ramps in _ramps(column):
                points.append(np.tile(flat, (len(ramps), 1)))
                points[-1][:, [intercept[0], slot]] = side * ramps
    if len(points) == 1:
        return points[0][:0]
    table = setup.solver.clip(np.concatenate(points))
    own, *heights = setup.solver.values(table).tolist()
    return table[
        [1 + i for i in best_few(heights, _MOST_STARTS) if heights[i] > own - _WITHIN_REACH]
    ]


def steep_parameter(model: Any, point: Array) -> str | None:
    """The name of one whose formula is steep at a point.

    With several covariates there is a peak for every corner of the data, and no search finds all.
    """
    for name, _ in _limited(model):
        if np.ptp(model.linear_predictors(point)[name]) > _STEEP:
            return name
    return None
