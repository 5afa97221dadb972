"""Whether a null model lies on a bound of a larger one, which changes the law of their test."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.parameters import domains_of
from quincunx.fitting.fits import Fit
from quincunx.fitting.maxima.solver import replaced
from quincunx.fitting.protocol import FittedModel
from quincunx.fitting.setup import Setup
from quincunx.fitting.stacked import Stacked
from quincunx.models.curve import python_function
from quincunx.models.family import FamilyModel
from quincunx.models.model import Model
from quincunx.models.objective import Objective
from quincunx.models.regression.links import quantity_of
from quincunx.models.summands import Operand, Summand, own_function

_SAME_HEIGHT = 1e-5
_SAME_ROWS = 1e-7  # the sum of squared differences of two models' log densities


@np.errstate(all="ignore")
def bounds_under_null(null: FittedModel, full: FittedModel) -> tuple[tuple[str, ...], bool]:
    """The parameters that the null puts on a bound, and whether the rest are identified there."""
    if isinstance(full, Stacked):
        return _bounds_in_groups(null.fits[0] if isinstance(null, Stacked) else null, full.fits[0])
    if not isinstance(full, Fit):
        return (), True
    setup, names, is_identified = full._setup, [], True
    model: Any = setup.model
    solver = setup.solver
    for index in np.flatnonzero(setup.free).tolist():
        ends = _ends(setup, index)
        if not ends.size or _is_free_in(null, model, index):
            continue
        held = replaced(full._peaks[0].point, index, ends)
        others = setup.free & (np.arange(setup.free.size) != index)
        tops = solver.maximise(held, others)
        for point, value, converged in zip(tops.points, tops.values, tops.converged):
            gain = value - null.loglik
            if abs(gain) < _SAME_HEIGHT or (gain > 0 and _can_match(null, full, point, others)):
                names.append(model.names[index])
                is_identified &= bool(converged)
                break
    for name in model.predictors:
        if _holds_at_an_end(null, model, name):  # which is at infinity on the link's scale
            names.append(name)
            is_identified &= int(setup.free[model.uses[name]].sum()) == 1
    # A parameter that is on its bound in the null's own fit is not one that the full model adds.
    shared = null.at_bound if isinstance(null, Fit) else ()
    return tuple(name for name in names if name not in shared), is_identified


def _ends(setup: Setup, index: int) -> Array:
    ends = np.array([setup.low[index], setup.high[index]])
    return ends[np.isfinite(ends) | setup.model.has_limit[index]]


def _holds_at_an_end(null: FittedModel, model: Any, name: str) -> bool:
    """Whether the null does without a parameter that has a formula, as a Poisson lacks ``zero``."""
    domain = domains_of(model.family)[name]
    ends = [domain.low] * domain.low_closed + [domain.high] * domain.high_closed
    if name == quantity_of(model.family) or not ends or null.response is None:
        return False
    if not isinstance(null, Fit):
        return True  # a linear model
    setup, other = null._setup, null._setup.model
    if not isinstance(other, FamilyModel):
        return False
    if name in other.slots:
        return not setup.free[other.slots[name]] and setup.start[other.slots[name]] in ends
    return name not in other.curves and bool(np.isin(other.known.get(name, ends), ends).all())


def _is_free_in(null: FittedModel, model: Model, index: int) -> bool:
    """Whether the null estimates the same parameter of the same family, so that it is not added."""
    if not isinstance(null, Fit):
        return False
    other, name = null._setup.model, model.names[index]
    return (
        isinstance(model, FamilyModel)
        and isinstance(other, FamilyModel)
        and other.family.__name__ == model.family.__name__
        and name in model.slots
        and name in other.slots
        and bool(null._setup.free[other.slots[name]])
    )


def _bounds_in_groups(null: FittedModel, group: Fit) -> tuple[tuple[str, ...], bool]:
    """The family's parameters that a group adds, and that can lie on a bound, as a t's df can.

    If the null puts them there it does so in every group, so the test is simulated.
    """
    model: Any = group._setup.model
    names = tuple(
        domain.name
        for domain in model.family.parameters
        if (domain.low_closed or domain.high_closed)
        and (index := model.slots.get(domain.name)) is not None
        and group._setup.free[index]
        and not _is_free_in(null, model, index)
    )
    return names, not names


def _can_match(null: FittedModel, full: Fit, start: Array, free: Array) -> bool:
    """Whether some values of these parameters give every row the log density that the null does."""
    if not hasattr(null, "_at_maximum"):
        return False
    model, (named, wanted) = full._setup.model, null._at_maximum()
    if wanted.size < 2 or wanted.shape != model.terms(start).shape:
        return False
    misfit = python_function(lambda _, point: -((model.terms(point) - wanted) ** 2).sum(), 1)
    terms = {"terms": Operand.function(misfit, tuple(range(start.size)))}
    solver = full._setup.solver_for(
        Objective([Summand(own_function, (), terms, 1, False)], start.size)
    )
    absent = start.copy()  # a term that the null lacks has a coefficient of zero
    for predictor in model.predictors.values():
        absent[[model.names.index(c) for c in predictor.parameters]] = 0.0
    alike = np.where(free, [named.get(*pair) for pair in zip(model.names, absent)], start)
    if solver.values(solver.clip(alike))[0] > -_SAME_ROWS:
        return True
    tops = solver.climb(solver.clip(np.array([start, alike])), free, steps=100)
    return bool(tops.values.max() > -_SAME_ROWS)
