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
from quincunx.models.family import FamilyModel


@np.errstate(all="ignore")
def check_fits(fits: Mapping[Any, Estimates]) -> None:
    labels, sums, model = [], [], None
    for label, fit in fits.items():
        if can_be_overdispersed(fit._setup.model) and fit.n_parameters:
            model = fit._setup.model
            assert isinstance(model, FamilyModel)
            rows = FittedRows.at(model, fit._peaks[0].point[None])
            labels.append(label)
            sums.append(Excess.of(rows, [0], fit.n_parameters))
    if isinstance(model, FamilyModel):
        _warn(model, labels, Excess(*np.hstack(sums)))


@np.errstate(all="ignore")
def check_batch(
    model: FamilyModel, spans: Array, points: Array, fits: Mapping[Any, Estimates], kept: list[int]
) -> None:
    """`check_fits` from a point for each span of one model's rows, so that no fit is built.

    ``kept`` has the numbers of the groups that are in ``fits``.
    """
    if not can_be_overdispersed(model):
        return
    traces: dict[str, Any] = {name: curve.trace for name, curve in model.curves.items()}
    if None in traces.values():
        return check_fits(fits)
    by_row = points.T.repeat(spans[:, 1], axis=1)
    values = {name: by_row[index] for name, index in model.slots.items()}
    values |= {name: trace(by_row[model.uses[name]]) for name, trace in traces.items()}
    parameters = next(iter(fits.values())).n_parameters
    excess = Excess.of(FittedRows(model, {**model.known, **values}), spans[:, 0], parameters)
    _warn(model, list(fits), Excess(*(sums[kept] for sums in excess)))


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
