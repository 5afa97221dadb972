"""The search for the highest maximum: a closed form, or else many climbs and a diagnosis."""

from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array, count
from quincunx.errors import FitError
from quincunx.fitting.maxima.collapse import find_collapse, is_needle
from quincunx.fitting.maxima.diagnosis import examine, no_maximum, smooth_peak
from quincunx.fitting.maxima.multistart import Multistart
from quincunx.fitting.maxima.tops import SAME_HEIGHT, Peak, Tops
from quincunx.fitting.separation import peak_at_infinity
from quincunx.fitting.setup import Setup
from quincunx.fitting.steep import steep_starts
from quincunx.models.joint import JointModel

CLEARLY_HIGHER = 1e-3


class Maxima(NamedTuple):
    """
    Attributes
    ----------
    setup : the problem, with the noise that was found in it.
    peaks : the highest maximum, and then its rivals.
    higher : a point above them that is no maximum. The user's own function may mean nothing there,
        as with a mixture's weight above 1, so this is reported and not refused.
    """

    setup: Setup
    peaks: tuple[Peak, ...]
    higher: Array | None = None


def find_maxima(setup: Setup, starts: Array | None = None) -> Maxima:
    """The maxima of a traced model, or a `FitError`. ``starts`` are some known to be good."""
    solver, free = setup.solver, setup.free
    exact = setup.model.closed_forms(None, setup.start, free) if count(free) else setup.start
    if exact is not None and not count(exact != solver.clip(exact)):
        peak = solver.climb(exact, free, steps=3, precise=True, roots=True).peak()
        if peak.value > -np.inf or not count(free):
            return Maxima(setup, (Peak(exact, peak.value, peak.root),))
    search = Multistart(setup)
    tops = None if starts is None else search.join(None, starts)
    if setup.model.predictors and not setup.model.functions():  # separation is seen at once
        tops = tops or search.first_round()
        if len(tops) and len(steep := steep_starts(setup, tops.points[0])):
            tops = search.join(tops, steep)
        if len(tops) and not tops.first_converged and (limit := peak_at_infinity(setup, tops)):
            return Maxima(setup, (limit,))
    if tops is None or not tops.first_converged:
        tops = search.tops() if tops is None else search.ranked(tops + search.tops())
    return _proved(search.setup, tops)


def _proved(setup: Setup, tops: Tops) -> Maxima:
    """The tops that are maxima. Only those above every regular one need a diagnosis."""
    model, solver, free = setup.model, setup.solver, setup.free
    if not len(tops):
        raise FitError(
            "the likelihood is zero or undefined at the start, and wherever else it was "
            "tried; give a start at which the model can produce these data"
        )
    if (spurious := setup.spurious) and spurious.among(tops.points[0]):
        raise FitError(spurious.message)
    found = [smooth_peak(solver, tops, row, model.n or 1) for row in range(len(tops))]
    if found[0] is not None and found[0].is_regular(free):
        return Maxima(setup, tuple(filter(None, found)))
    passed_over, refusal = [], None
    for row, point in enumerate(tops.points):
        others = [p.value for i, p in enumerate(found) if p and (i < row or p.is_regular(free))]
        if tops.values[row] <= max(others, default=-np.inf) + SAME_HEIGHT:
            continue
        if found[row] is None and (collapse := find_collapse(solver, point, free)):
            # Mixtures have spikes on single rows, and the maximum wanted is a proper one.
            refusal = refusal or collapse.error(model.names)
        elif found[row] is None and is_needle(solver, point, free):
            passed_over.append(point)
        else:
            try:
                found[row] = examine(solver, model, tops[[row]], free)
            except FitError:
                if model.is_proper or not others:
                    raise
                found[row] = None
                passed_over.append(point)
    peaks = [peak for peak in found if peak and not (spurious and spurious.among(peak.point))]
    if not peaks:
        only = FitError(spurious.message) if spurious and any(found) else None
        raise only or refusal or no_maximum(model.names, free)
    best = max(peak.value for peak in peaks)
    peaks.sort(key=lambda peak: -min(peak.value, best - 10 * SAME_HEIGHT))
    higher = (p for p in passed_over if solver.values(p)[0] > best + CLEARLY_HIGHER)
    return Maxima(setup, tuple(peaks), next(higher, None))


@np.errstate(all="ignore")
def own_maxima(model: JointModel, start: Array) -> Array:
    """Each doubted part's highest log-likelihood on its own, even if on a ridge or at infinity."""
    heights = np.zeros(len(model.parts))
    for i in np.flatnonzero(model.doubt).tolist():
        part, own = model.parts[i], start[model.slots[i]]
        own = np.where(np.isnan(own) & ~part.own, 1.0, own)
        setup = Setup(part, own, np.ones(own.size, bool), part.low, part.high).traced()
        try:
            heights[i] = find_maxima(setup).peaks[0].value
        except FitError:
            tops = Multistart(setup).tops()
            if not len(tops) or find_collapse(setup.solver, tops.points[0], setup.free):
                raise
            heights[i] = tops.values[0]
    return heights
