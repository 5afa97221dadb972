"""Coefficients that run to infinity because some rows are separated from the rest.

A climb that does so stalls where those rows' terms have reached their limits. The other rows pin
the coefficients down, but for the null space of their design matrix. The likelihood has its
supremum at infinity if some direction in that space takes every such row further towards its limit
(Albert and Anderson 1984; Geyer 2009), which is a linear program. Nothing is profiled.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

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
_NEAR, _FAR = 0.005, 1e-9  # what is left to gain, on the way out
_ON_ITS_WAY = 0.05  # a row's move towards the limit, as a share of the fastest fitted row's
_NUDGE, _BACK = 0.3, 1e-4  # in standard errors
_LADDER = 1.5 ** np.arange(24)  # distances along the way out
_ROWS_AT_A_TIME = 200  # of the linear program, most of whose constraints are slack


def peak_at_infinity(setup: Setup, top: Tops) -> Peak | None:
    """The fit in the limit, if separation is why a climb stalled. If complete it is an error."""
    model: Any = setup.model
    solver, point = setup.solver, top.points[0]
    direction, held = np.zeros(point.size), np.zeros(point.size, bool)
    base, either_way = point.copy(), []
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
            own, (basis, weights, pivots, margins) = slots[moves], found
            direction[own], held[own[pivots]] = unit * basis @ weights, True
            either_way += own[_either_way(basis, weights, margins)].tolist()
            # The climb wandered in the null space, where all that matters is the way out.
            base[own] -= basis @ np.linalg.solve(basis[pivots], point[own[pivots]])
    signs = np.sign(direction)
    if not held.any() or np.isfinite(np.where(signs > 0, setup.high, setup.low)[signs != 0]).any():
        return None
    near, far = _on_the_way(solver, base, direction, top.values[0])
    best = solver.maximise(far, setup.free & ~held, roots=True)
    peak = best.peak()
    if peak.root is None or peak.value < top.values[0] - SAME_HEIGHT:
        return None
    limit = Limit(signs, held, near, tuple(either_way))
    return Peak(peak.point, peak.value, peak.root * (signs == 0), limit)


def ways_of_rows(model: Any, peak: Peak, data: Any = None, offset: Any = None) -> Array | None:
    """The sign of the infinity that each row's linear predictor reaches, or 0 if it stays finite.

    It is None if the response's formula has no infinite coefficient.
    """
    if peak.limit is None or (name := getattr(model, "quantity", None)) is None:
        return None
    predictor, slots = model.predictors[name], model.uses[name]
    step = np.where(peak.limit.signs != 0, peak.point - peak.limit.near, 0.0)[slots]
    if not step.any():
        return None
    moves = step @ predictor.design_on(data, offset)[0]
    least = _ON_ITS_WAY * np.abs(step @ predictor.design).max()
    return np.where(np.abs(moves) > least, np.sign(moves), 0.0)


def means_at(model: Any, peak: Peak, data: Any, given: Mapping[str, Any]) -> Array:
    """The mean responses at a peak. One with no limit would be arbitrary at the peak's point."""
    means: Array = model.predict(peak.point, data, given)
    if (ways := ways_of_rows(model, peak, data, given.get("offset"))) is None:
        return means
    ends = model.predict(peak.point, data, {**given, "offset": np.copysign(np.inf, ways)})
    return np.where((ways != 0) & ~np.isnan(ends + 0 * means), ends, means)


def determined(setup: Setup, solver: Solver, tops: Tops, sets: Array, errors: Array) -> Array:
    """Which estimates stalled refits have all the same: those that come back after a nudge.

    A level that a resample lacks, or separates, leaves only its own coefficients without one.
    ``errors`` are the standard errors of the fit, and zero for a parameter that has none.
    """
    nudge = _NUDGE * errors * np.cos(np.arange(1, 1 + errors.size))
    again = solver.maximise(solver.clip(tops.points + nudge), setup.free, sets)
    is_back = np.isclose(again.points, tops.points, 0, _BACK * errors)
    is_as_high = np.abs(again.values - tops.values) < SAME_HEIGHT
    return np.asarray((is_back & is_as_high[:, None]) | ~setup.free)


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


class _Recession(NamedTuple):
    """The ways out to infinity.

    Attributes
    ----------
    basis : its columns span the null space of the pinned rows; pivots : as many independent rows.
    margins : how far each column moves the other rows towards their limits, for each such row.
    weights : of the columns, in a direction that moves each of those rows by about 1 or more, and
        every coefficient that the pinned rows leave undetermined.
    """

    basis: Array
    weights: Array
    pivots: Array
    margins: Array


def _recession(design: Array, sides: Array) -> _Recession | None:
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
    margins = np.unique((margins[sizes > _NO_PART * sizes.max()] / sizes.max()).round(12), axis=0)
    weights = _positive_combination(margins)
    if weights is None:
        return None
    # Off the program's vertex, so that no coefficient's part is zero by chance.
    nudge = np.cos(np.arange(1, 1 + weights.size))
    weights = weights + nudge / (10 * np.abs(margins @ nudge).max())
    pivots = qr(basis.T, mode="r", pivoting=True)[1][: weights.size]
    return _Recession(basis / lengths[:, None] / sizes.max(), weights, pivots, margins)


def _either_way(basis: Array, weights: Array, margins: Array) -> Array:
    """Which coefficients could as well go the other way, as a contrast of two empty levels can."""
    found, units = np.zeros(len(basis), bool), margins / np.linalg.norm(margins, axis=1)[:, None]
    for j in np.flatnonzero(basis.any(axis=1)).tolist():
        own = basis[j] * np.sign(basis[j] @ weights) / np.linalg.norm(basis[j])
        if (units @ own).max() < 1 - _NULL:  # or else one row alone forces it
            found[j] = _positive_combination(np.vstack([margins, -own])) is not None
    return found


def _positive_combination(margins: Array) -> Array | None:
    """Weights with ``margins @ weights >= 1``, if there are any."""
    size = margins.shape[1]
    if size == 1:
        least = margins[np.abs(margins).argmin()]
        return 1 / least if (margins * least > 0).all() else None
    from scipy.optimize import linprog

    weights, chosen = np.zeros(size), np.zeros(len(margins), bool)
    while (short := np.flatnonzero(margins @ weights < 0.5)).size:
        chosen[short[np.argsort(margins[short] @ weights)[:_ROWS_AT_A_TIME]]] = True
        some = margins[chosen]
        found = linprog(some.sum(axis=0), -some, -np.ones(len(some)), bounds=(None, None))
        if not found.success:
            return None
        weights = found.x
    return weights


def _on_the_way(solver: Solver, base: Array, direction: Array, height: float) -> list[Array]:
    """Two points on a line to the limit: one that still has a slope, and one that has arrived."""

    def first_within(gap: float, steps: Array) -> int:
        return int(np.argmax(solver.values(base + steps[:, None] * direction) > height - gap))

    steps = np.concatenate([-_LADDER[::-1], _LADDER])
    for _ in range(3):
        found = max(first_within(_NEAR, steps), 1)
        steps = np.linspace(steps[found - 1], steps[found], 9)
    near = steps[-1]
    reach = _LADDER[first_within(_FAR + 1e-13 * abs(height), near + _LADDER)]
    # What is left falls exponentially, so twice as far out it is beyond the precision of floats.
    fars = near + np.array([2 * reach, reach])
    return [base + step * direction for step in (near, fars[first_within(SAME_HEIGHT, fars)])]
