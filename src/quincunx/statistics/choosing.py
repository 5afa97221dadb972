"""From the user's ``statistic`` to one that fits their samples, or to an error."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from quincunx.data.frames import shown
from quincunx.data.numbers import first_position
from quincunx.data.options import as_choice, as_flag
from quincunx.data.samples import Samples
from quincunx.runner import require_memory
from quincunx.statistics.base import Statistic
from quincunx.statistics.metrics import recognised_metric
from quincunx.statistics.ranks import Ranked
from quincunx.statistics.registry import NAMED, RECOGNISED, Name
from quincunx.statistics.smooth import Smooth
from quincunx.statistics.tracing.finding import traced
from quincunx.statistics.tracing.setting import Resampling
from quincunx.statistics.user import Function, name_of_function, parameters_of

Contrast: TypeAlias = Literal["difference", "ratio"]
StatisticLike: TypeAlias = Name | Statistic | Callable[..., Any]

CONTRASTS = get_args(Contrast)
_ALWAYS_ROOM = 1000  # values

_OTHER_NAMES = {
    "sensitivity": '"recall"',
    "specificity": '"recall" of (truth == label, prediction == label), with the negative label',
}


def as_statistic(statistic: Any, vectorized: bool | None = None) -> Statistic:
    if vectorized is not None:
        vectorized = as_flag(vectorized, "vectorized")
    if isinstance(statistic, Statistic):
        return statistic
    if isinstance(statistic, str):
        if statistic in _OTHER_NAMES:
            raise ValueError(f"for the {statistic}, use {_OTHER_NAMES[statistic]}")
        return NAMED[as_choice(statistic, "statistic", NAMED)]
    if not callable(statistic):
        raise TypeError(
            f'statistic is {statistic!r:.40} but must be a function or a name like "mean"'
        )
    if (metric := recognised_metric(statistic)) is not None:
        return metric
    if vectorized is None:
        vectorized = "axis" in parameters_of(statistic)
    return Function(name=name_of_function(statistic), function=statistic, vectorized=vectorized)


def arity_of(statistic: Statistic) -> int | None:
    return None if statistic.opaque else statistic.arity


def pairing_for(statistic: Statistic, paired: bool | None) -> bool | None:
    """``paired`` as given, or as a statistic of pairs needs it."""
    if paired is not None:
        paired = as_flag(paired, "paired")
    if statistic.arity > 1 and paired is False:
        raise ValueError(f"{statistic.name} is a statistic of pairs, so paired cannot be False")
    return True if statistic.arity > 1 else paired


def fitted_to(
    statistic: Statistic,
    samples: Samples,
    resampling: Resampling,
    *,
    contrast: str = "difference",
    **ways: Any,
) -> Statistic:
    """The statistic as it applies to these samples. ``ways`` are fields of `Function`."""
    arrays = samples.arrays
    _require_room(statistic, samples)
    if isinstance(statistic, Function):
        if ways.get("weighted") and len(samples.panels) > 1:
            raise ValueError(
                "under qx.Bayesian() your own statistic gets one set of weights, so its samples "
                "must be paired; use a named statistic or qx.from_means for independent ones"
            )
        function = statistic.function
        if len(arrays) == 1 and isinstance(function, Hashable) and function in RECOGNISED:
            return fitted_to(RECOGNISED[function], samples, resampling, contrast=contrast)
        if contrast != "difference":
            raise ValueError("contrast is for named statistics; take the ratio in your function")
        dtypes = list(samples.dtypes)
        if ways.get("weighted"):
            arrays, dtypes = [*arrays, np.ones_like(arrays[0])], [*dtypes, np.float64]
        ready = traced(statistic.changed(**ways).tried_on(arrays, dtypes), samples, resampling)
        if ready.copies() > statistic.copies():
            _require_room(ready, samples)
        return ready
    if samples.paired:
        statistic = statistic.paired_form or statistic
    count = _count_groups(statistic, samples)
    statistic = statistic.checked_on(samples)
    if isinstance(statistic, Smooth) and statistic.variables is not None:
        _require_finite_features(statistic, samples)
    if contrast == "difference":
        return statistic
    if count != 2 or not statistic.is_contrast:
        raise ValueError(f'contrast="ratio" needs two samples with a {statistic.name} each')
    if isinstance(statistic, Ranked):
        statistic = replace(statistic, of_ranks=replace(statistic.of_ranks, contrast=contrast))
    return replace(statistic, contrast=contrast)


def _require_room(statistic: Statistic, samples: Samples) -> None:
    if (size := samples.size) < _ALWAYS_ROOM:
        return
    require_memory(
        8 * size * statistic.copies(),
        f"the {statistic.name} of {size:,} values",
        "use fewer rows or columns at a time",
    )


def _count_groups(statistic: Statistic, samples: Samples) -> int:
    width, arity = len(samples.panels[0].samples), statistic.arity
    if arity > 1 and width != arity and not statistic.is_comparison(len(samples.arrays)):
        wanted = f"{arity}{' or 3' * (statistic.compares and len(samples.panels) == 1)}"
        raise ValueError(f"{statistic.name} needs {wanted} paired samples or columns, not {width}")
    count, (least, most) = statistic.count_groups(len(samples.arrays)), statistic.groups
    if not least <= count <= most:
        names = list(dict.fromkeys(samples.names))
        hint = (
            '; pick two with order, or compare more groups with "f" or "kruskal"'
            if count > most
            else ""
        )
        if count > most and not samples.one_table:
            hint = '; use "f" to compare them, or pass (table,) to treat each column alone'
        raise ValueError(
            f"{statistic.name} takes {f'at most {most}' if count > most else f'at least {least}'} "
            f"groups, but data holds {count}: {shown(names, 12)}{hint}"
        )
    return count


def _require_finite_features(statistic: Smooth, samples: Samples) -> None:
    for group in statistic.variables_of(samples.arrays):
        for index, feature in enumerate(group):
            if not (finite := np.isfinite(feature)).all():
                raise ValueError(
                    f"feature {index + 1} is {feature[~finite][0]} at {first_position(~finite)}; "
                    "features must be finite for every row"
                )


def describe(statistic: Statistic, samples: Samples) -> str:
    """What was computed, in the user's names, and which group was taken from which."""
    names = [*map(str, samples.names)]
    if len(names) == 1 and samples.variable is None:
        return statistic.name if names[0] == "x" else f"{statistic.name} of {names[0]}"
    if statistic.is_comparison(len(samples.arrays)):
        rivals = (" / " if statistic.contrast == "ratio" else " - ").join(names[1:])
        return f"{statistic.name}, {rivals}, against {names[0]}"
    if samples.variable is not None:
        names = names[:: len(samples.panels[0].samples)]
    if len(names) > 4:
        names = [*names[:3], "..."]
    if len(names) == 2 and (
        statistic.odd or (statistic.is_contrast and len(samples.arrays) == 2 * statistic.arity)
    ):
        listed = (" / " if statistic.contrast == "ratio" else " - ").join(names)
    else:
        listed = ", ".join(names)
    if samples.variable is not None:
        return f"{statistic.name} of {samples.variable}, {listed}"
    return f"{statistic.name}, {listed}"


def quantity_names(statistic: Statistic, samples: Samples, shape: tuple[int, ...]) -> Any:
    """Names for the values of the statistic, if it gave them or there is one for each column."""
    if statistic.names is not None:
        return statistic.names if len(shape) == 1 else None
    outcomes = samples.outcomes
    one_each = outcomes is not None and shape == (len(outcomes),) == samples.shape
    return outcomes if one_each and statistic.components is None else None
