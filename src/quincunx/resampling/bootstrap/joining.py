"""One result from those of outcomes that kept different rows."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from quincunx.arrays import Array
from quincunx.resampling.bootstrap.correction import NUMBERS, Correction
from quincunx.resampling.bootstrap.design import Apart
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.results.base import crossed
from quincunx.results.outcomes import Outcomes
from quincunx.runner import Runner

Parts: TypeAlias = Sequence[tuple[Array, BootstrapDistribution]]


def joined_result(parts: Sequence[tuple[Array, Any]], about: Outcomes) -> Any:
    first = parts[0][1]
    distribution = _distribution([(at, p._distribution) for at, p in parts], about)
    ends = about.join((at, part.confidence_interval) for at, part in parts)
    names, components = about.names_for(distribution.estimate.shape), first._components
    if names is not None and first._source.positional:
        names, components = None, names
    return replace(
        first,
        n_omitted=about.n_omitted,
        _description=[f"each outcome keeps its own rows; the first has {first.description[0]}"],
        _distribution=distribution,
        _error=about.join((at, part._error) for at, part in parts),
        _names=names,
        _components=crossed(components, about.names, distribution.estimate.shape),
        _source=Apart.of([part for _, part in parts]),
        _ends=list(ends),
        _deriving=None,
    )


def _distribution(parts: Parts, about: Outcomes) -> BootstrapDistribution:
    def join(name: str, fill: Any = np.nan) -> Array:
        return about.join(((at, getattr(part, name)) for at, part in parts), fill)

    joins = {"acceleration": _acceleration, "pivots": _pivots, "correction": _correction}
    refinements: dict[str, Any] = {
        name: functools.partial(function, parts, about)
        for name, function in joins.items()
        if getattr(parts[0][1].refinements, name) is not None
    }
    return BootstrapDistribution(
        join("estimate"),
        _replicates([(at, part.replicates) for at, part in parts], about),
        join("bias"),
        join("deviation"),
        join("n_undefined", 0),
        Refinements(**refinements),
    )


def _replicates(parts: Sequence[tuple[Array, Array]], about: Outcomes) -> Array:
    whole = about.join((at, np.moveaxis(values, -1, 0)) for at, values in parts)
    return np.ascontiguousarray(np.moveaxis(whole, 0, -1))


def _acceleration(parts: Parts, about: Outcomes, runner: Runner) -> Array:
    return about.join((at, part.refinements.get("acceleration", runner)) for at, part in parts)


def _pivots(parts: Parts, about: Outcomes, runner: Runner) -> tuple[Array, Array]:
    found: list[Any] = [(at, part, *part.refinements.get("pivots", runner)) for at, part in parts]
    errors = ((at, part.deviation if own is None else own) for at, part, _, own in found)
    return _replicates([(at, pivots) for at, _, pivots, _ in found], about), about.join(errors)


def _correction(parts: Parts, about: Outcomes, runner: Runner) -> Correction:
    found: list[Correction] = [part.refinements.get("correction", runner) for _, part in parts]
    numbers: dict[str, Any] = {
        name: about.join(
            (at, np.broadcast_to(getattr(known, name), part.estimate.shape))
            for (at, part), known in zip(parts, found)
        )
        for name in NUMBERS
        if name != "distance_power"
    }
    usable = next((known for known in found if not known.reason), found[0])
    return replace(usable, **numbers, reason=max(known.reason for known in found))
