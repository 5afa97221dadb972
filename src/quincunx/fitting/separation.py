"""Coefficients that run to infinity because some rows are separated from the rest.

A climb that does so stalls where those rows' terms have reached their limits. The other rows pin
the coefficients down, but for the null space of their design matrix. The likelihood has its
supremum at infinity if some direction in that space takes every such row further towards its limit
(Albert and Anderson 1984; Geyer 2009), which is a linear program. Nothing is profiled.
"""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.errors import FitError
from quincunx.fitting.maxima.solver import Solver
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Limit, Peak, Tops
from quincunx.fitting.setup import Setup

_AT_ITS_LIMIT = 1e-7  # a row's term is this near; a stalled climb has left far less
_ALL_THE_WAY = 100.0  # a change in a linear predictor that takes any row to its limit
_NULL = 1e-10  # the share of a direction's squared length that lies in the pinned rows
_NO_PART = 1e-6  # a coefficient's, or a row's, in the null space: the rest is rounding
_NEAR, _FAR = 0.05, 1e-9  # what is left to gain, on the way out
_ROWS_AT_A_TIME = 200  # of the linear program, most of whose constraints are slack


def peak_at_infinity(setup: Setup, top: Tops) -> Peak | None:
    """The fit in the limit, if separation is why a climb stalled. If complete it is an error."""
    model: Any = setup.model
    solver, point = setup.solver, top.points[0]
    direction, held = np.zeros(point.size), np.zeros(point.size, bool)
    for name, (sides, unit) in _limits_of_rows(model, point).items():
        slots = model.uses[name]
        moves = (setup.free & ~solver.on_bound(point))[slots]
        if not (moves.any() and np.nan_to_num(sides).any()):
            continue
        is_open = np.isinf([setup.low[slots], setup.high[slots]]).all()
        if name == model.quantity and sides.all() and is_open:
            raise _complete(model, sides)
        found = _recession(model.predictors[name].design[moves], sides)
        if found is not None:
            direction[slots[moves]], held[slots[moves]] = unit * found[0], found[1]
    signs = np.sign(direction)
    if not held.any() or np.isfinite(np.where(signs > 0, setup.high, setup.low)[signs != 0]).any():
        return None
    near, far = _on_the_way(solver, point, direction, top.values[0])
    best = solver.maximise(far, setup.free & ~held, roots=True)
    peak = best.peak()
    if peak.root is None or peak.value < top.values[0] - SAME_HEIGHT:
        return None
    return Peak(peak.point, peak.value, peak.root * (signs == 0), Limit(signs, held, near))


def _limits_of_rows(model: Any, point: Array) -> dict[str, tuple[Array, float]]:
    """For each predictor, the side to which each row can go for nothing, and a unit of distance.

    The side is 0 for a row that is pinned, and NaN for one that says nothing, as no trials do.
    """
    linear, found = model.linear_predictors(point), {}
    terms = model.terms_at(point, linear)
    is_silent = model.terms_at(point, {name: 0 * eta for name, eta in linear.items()}) == 0
    for name, eta in linear.items():
        is_plain = model.predictors[name].link.name == "identity"
        unit = float(np.ptp(model.response)) / 10 if is_plain else 1.0
        # A row that has gone far is not moved, since its parameter might overflow.
        down, up = (
            np.abs(model.terms_at(point, linear | {name: end}) - terms) < _AT_ITS_LIMIT
            for end in (
                side * np.maximum(side * eta, np.minimum(side * eta, 0) + _ALL_THE_WAY * unit)
                if not is_plain
                else eta + side * (_ALL_THE_WAY * unit + np.ptp(eta))
                for side in (-1, 1)
            )
        )
        sides = np.where(up & down, np.sign(eta), 1.0 * up - down)
        found[name] = np.where(is_silent & up & down, np.nan, sides), unit
    return found


def _complete(model: Any, sides: Array) -> FitError:
    if np.nanmin(sides) == np.nanmax(sides):
        end = "lowest" if np.nanmax(sides) < 0 else "highest"
        cause = f"every value of {model.label} is what the {end} linear predictor would give"
        return FitError(f"the estimate is unbounded: {cause}, so the data say nothing of any term")
    return FitError(
        f"the estimate is unbounded: the terms separate the outcomes of {model.label} completely, "
        "so the likelihood keeps rising as the coefficients go to infinity, and they are not "
        "identifiable from these data; drop or merge terms, add bounds, or give them priors in "
        "Likelihood.sample_posterior"
    )


def _recession(design: Array, sides: Array) -> tuple[Array, Array] | None:
    """A direction that moves no pinned row, and any other by 1 or more; and coefficients to hold.

    Every coefficient that the pinned rows leave undetermined has a part in it.
    """
    from scipy.linalg import eigh, qr

    lengths = np.linalg.norm(design, axis=1)
    pinned, loose = (design[:, rows] / lengths[:, None] for rows in (sides == 0, abs(sides) == 1))
    products = pinned @ pinned.T
    try:
        shares, basis = eigh(products, products + loose @ loose.T)
    except np.linalg.LinAlgError:
        return None
    basis = basis[:, shares < _NULL]
    if not basis.size:
        return None
    parts = np.linalg.norm(basis, axis=1)
    basis[parts < _NO_PART * parts.max()] = 0.0
    margins = loose.T @ basis * sides[abs(sides) == 1, None]
    sizes = np.linalg.norm(margins, axis=1)
    margins = margins[sizes > _NO_PART * sizes.max()] / sizes.max()
    weights = _positive_combination(margins)
    if weights is None:
        return None
    # Off the program's vertex, so that no coefficient's part is zero by chance.
    nudge = np.cos(np.arange(1, 1 + weights.size))
    weights = weights + nudge / (10 * np.abs(margins @ nudge).max())
    held = np.zeros(len(design), bool)
    held[qr(basis.T, mode="r", pivoting=True)[1][: weights.size]] = True
    return basis @ weights / lengths / sizes.max(), held


def _positive_combination(margins: Array) -> Array | None:
    """Weights with ``margins @ weights >= 1``, if there are any."""
    size = margins.shape[1]
    if size == 1:
        least = margins[np.abs(margins).argmin()]
        return 1 / least if (margins * least > 0).all() else None
    from scipy.optimize import linprog

    margins, weights = np.unique(margins.round(12), axis=0), np.zeros(size)
    chosen = np.zeros(len(margins), bool)
    while (short := np.flatnonzero(margins @ weights < 0.5)).size:
        chosen[short[np.argsort(margins[short] @ weights)[:_ROWS_AT_A_TIME]]] = True
        some = margins[chosen]
        found = linprog(some.sum(axis=0), -some, -np.ones(len(some)), bounds=(None, None))
        if not found.success:
            return None
        weights = found.x
    return weights


def _on_the_way(solver: Solver, top: Array, direction: Array, height: float) -> tuple[Array, Array]:
    """Two points on the line through a top: one that still has a slope, and one at the limit."""

    def first_within(gap: float, steps: Array) -> int:
        is_within = solver.values(top + steps[:, None] * direction) > height - gap
        return int(is_within.argmax()) if is_within.any() else steps.size - 1

    steps = np.append(-(4.0 ** np.arange(20, -1, -1)), 0)
    for _ in range(4):
        found = max(first_within(_NEAR, steps), 1)
        steps = np.linspace(steps[found - 1], steps[found], 17)
    start, reaches = steps[-1], 1.5 ** np.arange(20)
    # What is left falls exponentially, so twice as far out it is beyond the precision of floats.
    ends = start + reaches[first_within(_FAR + 1e-13 * abs(height), start + reaches)] * np.array(
        [2, 1]
    )
    return top + start * direction, top + ends[first_within(SAME_HEIGHT, ends)] * direction
