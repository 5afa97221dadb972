"""Likelihood-ratio tests of a formula's terms."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.fitting.maxima.search import find_maxima
from quincunx.fitting.maxima.tops import Peak
from quincunx.fitting.setup import Setup
from quincunx.results.discoveries import with_qvalues

if TYPE_CHECKING:
    import pandas as pd


@np.errstate(all="ignore")
def anova(setup: Setup, peak: Peak) -> "pd.DataFrame":
    """Each term's type II test. A coefficient that was fixed stays so, and is not tested."""
    import pandas as pd
    from scipy.special import chdtrc

    model: Any = setup.model
    if not model.predictors:
        reason = "is a joint model" if hasattr(model, "parts") else "has no formula"
        raise ValueError(
            f"{model.title} {reason}, so it has no terms to test; fit the smaller model too, "
            "and use qx.likelihood_ratio_test"
        )
    # The data give starts for coefficients, since the fit's own may suit only the whole model.
    setup = replace(setup, start=np.where(setup.free & model.own, np.nan, peak.point))
    rows, heights = {}, {frozenset[int](): peak.value}
    for name in sorted(model.predictors, key=lambda name: name != model.quantity):
        predictor, slots = model.predictors[name], model.uses[name]
        for term in predictor.terms.places:
            hypothesis, own, known = predictor.terms.hypothesis(term), setup, heights
            if hypothesis.recoded is not None:
                own, known = _recoded(setup, name, term, hypothesis.recoded[0]), {}
            tested, aside = (
                frozenset(j for j in slots[columns].tolist() if setup.free[j])
                for columns in (hypothesis.tested, hypothesis.set_aside)
            )
            if tested:
                for dropped in {aside, aside | tested} - known.keys():
                    known[dropped] = _highest_without(own, list(dropped))
                gain = max(known[aside] - known[aside | tested], 0.0)
                rows[predictor.prefix + term] = 2 * gain, len(tested), chdtrc(len(tested), 2 * gain)
    index = pd.Index(rows, name="term", dtype="str")
    return with_qvalues(pd.DataFrame(list(rows.values()), index, ["statistic", "df", "pvalue"]))


def _highest_without(setup: Setup, dropped: list[int]) -> float:
    is_dropped = np.isin(np.arange(setup.free.size), dropped)
    for index in np.flatnonzero(is_dropped & ((setup.low > 0) | (setup.high < 0))).tolist():
        raise ValueError(
            f"the bounds of {setup.model.names[index]} leave out 0, so the model without it is no "
            "special case of this one; fit again without those bounds"
        )
    smaller = replace(
        setup,
        start=np.where(is_dropped, 0.0, setup.start),
        free=setup.free & ~is_dropped,
        low=np.where(is_dropped, -np.inf, setup.low),
        high=np.where(is_dropped, np.inf, setup.high),
    )
    return find_maxima(smaller).peaks[0].value


def _recoded(setup: Setup, name: str, term: str, columns: Array) -> Setup:
    """The same model, with other columns for one predictor that span the same space."""
    model: Any = setup.model
    slots = model.uses[name]
    if not setup.free[slots].all() or np.isfinite([setup.low[slots], setup.high[slots]]).any():
        raise ValueError(
            f"a test of {term!r} needs the formula's terms coded afresh, so its coefficients "
            "cannot be fixed or bounded; give the formula an intercept and all its lower terms"
        )
    return replace(setup, model=model.with_design(name, columns))
