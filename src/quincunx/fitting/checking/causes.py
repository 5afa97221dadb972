"""Mistakes that make a fit fail, though its model has a maximum."""

import numpy as np

from quincunx.errors import FitError
from quincunx.fitting.setup import Setup
from quincunx.models.summands import Summand, negated

_LARGEST = 1e140


def other_cause(setup: Setup) -> FitError | None:
    """Why there seemed to be no maximum, if that is the data's units or the function's sign."""
    for column in setup.model.columns():
        size = np.abs(column[np.isfinite(column)]).max(initial=0)
        if size and not 1 / _LARGEST < size < _LARGEST:
            return FitError(
                f"the data hold values of size {size:.3g}, whose squares are beyond the range of "
                "floats; change their units"
            )
    if setup.model.is_proper:
        return None
    summands = setup.model.summands(np.arange(setup.free.size), None, 0.0)
    summands = [Summand(negated, (s.rule, *s.options), *s[2:]) for s in summands]
    solver = setup.solver_for(setup.model.objective_of(summands, setup.free.size))
    top = solver.climb(setup.plain_start, setup.free)
    if not top.first_converged or solver.on_bound(top.points[0])[setup.free].any():
        return None
    return FitError(
        f"the function has no maximum, but it has a minimum at {setup.shown(top.points[0])}. Is it "
        "a negative loglik? Return the log-likelihood itself, with its own sign: it is maximised"
    )
