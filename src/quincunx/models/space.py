"""The parameter space of a model, which is worked out once for each way of stating one."""

import functools
from typing import Any

import numpy as np

from quincunx.distributions.definition import Definition
from quincunx.models.model import Model
from quincunx.results.base import read_only

Functions = tuple[tuple[str, tuple[str, ...]], ...]  # each one's role, and its parameters


def _shared(model: Model) -> dict[str, Any]:
    """A model's attributes, for many models to have."""
    state = {**vars(model), "kinds": model.kinds}
    return {k: read_only(v) if isinstance(v, np.ndarray) else v for k, v in state.items()}


@functools.lru_cache(maxsize=256)
def unbounded_space(names: tuple[str, ...]) -> dict[str, Any]:
    """The attributes of a `Model` whose parameters have no limits."""
    model = Model()
    model.unbounded(names)
    return _shared(model)


@functools.lru_cache(maxsize=256)
def family_space(
    family: type[Definition], known: tuple[str, ...], curves: Functions, first: str | None
) -> dict[str, Any]:
    """The same for a family, with the positions of its parameters. One curve's may come first."""
    taken, model = dict(curves), Model()
    unknown = [p for p in family.parameters if p.name not in known]
    groups = [taken.get(first or "", ()), *(taken.get(p.name, (p.name,)) for p in unknown)]
    model.unbounded(tuple(dict.fromkeys(name for group in groups for name in group)))
    places, slots = {name: index for index, name in enumerate(model.names)}, {}
    for domain in unknown:
        if domain.name not in taken:
            slots[domain.name] = index = places[domain.name]
            model.low[index], model.high[index] = domain.least_fitted, domain.high
            model.has_limit[index] = domain.high == np.inf and domain.high_closed
            model.own[index], model.whole[index] = True, domain.whole
            is_open_at_zero = domain.low == 0 and not domain.low_closed
            model.positive[index] = is_open_at_zero and domain.high == np.inf
    uses = {role: np.array([places[name] for name in names], int) for role, names in curves}
    in_curves = np.bincount([i for some in uses.values() for i in some], minlength=len(places)) > 0
    return {**_shared(model), "slots": slots, "uses": uses, "in_curves": read_only(in_curves)}
