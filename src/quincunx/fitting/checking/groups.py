"""One warning of overdispersion for all the groups of a fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.errors import OverdispersionWarning, warn
from quincunx.fitting.checking.dispersion import Excess, advice, can_be_overdispersed, times
from quincunx.fitting.checking.rows import FittedRows
from quincunx.fitting.estimates import Estimates
from quincunx.fitting.setup import Setup
from quincunx.models.curve import Curve
from quincunx.models.family import FamilyModel
from quincunx.models.regression.predictor import Predictor


def _excess_of(fit: Estimates) -> Excess:
    model = fit._setup.model
    assert isinstance(model, FamilyModel)
    return Excess.at(model, fit._peaks[0], slice(None), fit.n_parameters)


@np.errstate(all="ignore")
def check_fits(fits: Mapping[Any, Estimates]) -> None:
    fits = {
        label: fit
        for label, fit in fits.items()
        if can_be_overdispersed(fit._setup.model) and fit.n_parameters
    }
    if fits:
        model = next(iter(fits.values()))._setup.model
        assert isinstance(model, FamilyModel)
        _warn(model, list(fits), Excess(*np.hstack([*map(_excess_of, fits.values())])))


@np.errstate(all="ignore")
def check_batch(
    setup: Setup,
    spans: Array,
    points: Array,
    made: Mapping[int, Estimates],
    numbers: Mapping[Any, int],
) -> None:
    """`check_fits` from a point for each span of one model's rows, so that no fit is built.

    The groups in ``made`` were fitted alone. ``numbers`` has those of all that have a fit.
    """
    if not can_be_overdispersed(model := setup.model) or not numbers:
        return
    assert isinstance(model, FamilyModel)
    values = {name: points[:, i].repeat(spans[:, 1]) for name, i in model.slots.items()}
    for name, curve in model.curves.items():
        values[name] = _by_span(curve, points[:, model.uses[name]], spans)
    rows = FittedRows(model, {**model.known, **values})
    sums = np.array(Excess.of(rows, spans[:, 0], int(setup.free.sum())))
    for group, fit in made.items():
        sums[:, group] = np.ravel(_excess_of(fit))
    _warn(model, list(numbers), Excess(*sums[:, list(numbers.values())]))


def _by_span(curve: Curve, points: Array, spans: Array) -> Array:
    """A traced curve or a formula, with each span of its rows at a point of its own."""
    columns = (column.repeat(spans[:, 1]) for column in points.T)
    if not isinstance(curve, Predictor):
        assert curve.trace is not None
        return curve.trace(np.array([*columns]))
    design, offsets = curve.design_on(None)
    linear = sum(row * column for row, column in zip(design, columns))
    return np.asarray(curve.link.inverse(linear + (0 if offsets is None else offsets)))


def _warn(model: FamilyModel, labels: Sequence[Any], excess: Excess) -> None:
    """Of the groups that are plain alone, or else of their total."""
    is_plain, allowed = excess.is_plain(), f"as much as its {model.family.__name__} model allows"
    total = Excess(*(sums[excess.df > 0].sum(keepdims=True) for sums in excess))
    if is_plain.any():
        worst = np.flatnonzero(is_plain)[np.argsort(-excess.ratio[is_plain])]
        message = (
            f"in {worst.size:,} of {is_plain.size:,} groups ({shown([labels[g] for g in worst])}) "
            f"{model.label} varies {'up to ' * (worst.size > 1)}{times(excess.ratio[worst[0]])}"
        )
    elif total.is_plain().item():
        message = f"within its groups {model.label} varies {times(total.ratio.item())}"
    else:
        return
    warn(f"{message} {allowed}, {advice(model.family)}", OverdispersionWarning)
