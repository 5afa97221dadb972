"""Spreads that rest on too few rows: a level's own, or one on the way to a spike."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions import LogNormal
from quincunx.errors import FitError
from quincunx.fitting.maxima.collapse import find_collapse
from quincunx.fitting.maxima.tops import SAME_HEIGHT
from quincunx.fitting.setup import Setup
from quincunx.models.censoring import limits_of

_SPREADS = "sigma", "shape", "phi"
_ROUNDING = 1e-10


def spike_beyond(setup: Setup, point: Array) -> str | None:
    """What happens on the way up from a point, if that way leads to a spike and not to a fit."""
    solver, free = setup.solver, setup.free
    top = solver.maximise(point, free)
    if collapse := find_collapse(solver, top.points[0], free):
        return collapse.words(setup.model.names)
    if (spurious := setup.spurious) and spurious.among(point):
        return spurious.cause
    # No one parameter leads up an extreme-value spike. Rounding stops the climb against it.
    is_needle = not top.first_converged and top.noises[0] > SAME_HEIGHT
    is_known = setup.model.is_proper and solver.objective.is_exact
    return "the density piles up on one value" if is_needle and is_known else None


def unbounded_spread(setup: Setup) -> FitError | None:
    """The error, if a spread's formula singles out rows that the mean can match exactly."""
    model: Any = setup.model
    name = next(filter(model.predictors.__contains__, _SPREADS), None)
    if name is None or model.discrete:
        return None
    predictor, limits = model.predictors[name], limits_of(model)
    for level, rows in _levels(model, predictor):
        is_exact = limits is None or (limits.lower == limits.upper)[rows].all()
        if is_exact and _is_matched(model, rows) and _spans(predictor.design, 1.0 * rows):
            count = int(rows.sum())
            return FitError(
                f"the likelihood is unbounded: where {level} the model can match "
                f"{'the only response' if count == 1 else f'all {count:,} responses'} exactly, "
                f"which leaves nothing to estimate {name} from; merge that level with another, "
                f"leave its rows out, or simplify the formula for {name}"
            )
    return None


def _levels(model: Any, predictor: Any) -> Iterator[tuple[str, Array]]:
    """The rows at each level of a formula's factors, and then at each combination of levels."""
    factors = {n: v.tolist() for n, v in predictor.columns.items() if n in model.levels}
    for names in [[name] for name in factors] + [list(factors)] * (len(factors) > 1):
        codes: dict[Any, int] = {}
        own = np.array([codes.setdefault(v, len(codes)) for v in zip(*map(factors.get, names))])
        for labels, code in codes.items():
            yield " and ".join(f"{n} is {v!r}" for n, v in zip(names, labels)), own == code


def _is_matched(model: Any, rows: Array) -> bool:
    target = np.log(model.response) if issubclass(model.family, LogNormal) else model.response
    if model.quantity is None:
        return bool(np.ptp(target[rows]) == 0)
    predictor = model.predictors[model.quantity]
    target = predictor.link(target) - (0 if predictor.offsets is None else predictor.offsets)
    return _spans(predictor.design[:, rows], target[rows])


def _spans(design: Array, target: Array) -> bool:
    if not np.isfinite(target).all():
        return False
    left = target - np.linalg.lstsq(design.T, target)[0] @ design
    return bool(np.abs(left).max() <= _ROUNDING * np.abs(target).max())
