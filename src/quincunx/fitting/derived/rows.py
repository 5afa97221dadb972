"""A fitted family on some rows: its mean and its parameters, as functions of the estimates."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.caching import cached_property
from quincunx.distributions.family import family_of
from quincunx.distributions.parameters import domains_of
from quincunx.expressions.graph import Formula
from quincunx.expressions.symbols import Symbol, Tracer
from quincunx.fitting.derived.geometry import Geometry
from quincunx.fitting.derived.penalty import Quantity
from quincunx.fitting.derived.ranges import Piece, Range
from quincunx.fitting.derived.scales import InRange, OnLink, Scaled
from quincunx.models.family import FamilyModel
from quincunx.models.regression.links import Link, models_the_mean
from quincunx.models.regression.objective import sum_of_products
from quincunx.models.summands import Operand


class NewRows:
    """A fitted family on the rows of some data, or on its own."""

    def __init__(
        self, model: FamilyModel, point: Array, data: Any, given: Mapping[str, Any], whole: bool
    ) -> None:
        self.model, self.point, self.given = model, point, given
        self.values_at = model.values_on(point, data, given, whole=whole)
        self.size, self.mean_at = self.values_at.size, self.values_at.means
        self.values = self.values_at(point[None])
        self.known = {n: v for n, v in self.values.items() if n in model.known or n in given}
        self.low, self.high = model.family._range(self.known)

    def value_of(self, name: str, points: Array) -> Array:
        return self.values_at(points)[name] + np.zeros((len(points), self.size))

    def move_the_mean(self) -> list[str]:
        """The family's estimated parameters that the mean depends on."""
        needed, mean_of = [], family_of(self.model.family).mean_of
        for name in self.values.keys() - self.known.keys():
            try:
                mean_of(**{other: v for other, v in self.values.items() if other != name})
            except KeyError:
                needed.append(name)
        return needed

    def _on_link(self, name: str, back: Any) -> OnLink:
        predictor = self.values_at.curves[name]
        return OnLink(predictor.design, predictor.offsets, self.model.uses[name], back)

    def _mean_from(self, known: Mapping[str, Any], linear: Array) -> Array:
        """The mean at some values of the formula's linear predictor."""
        link = self.model.predictors[str(self.model.quantity)].link
        return self._mean_of(known, link.inverse(linear))

    def _mean_of(self, known: Mapping[str, Any], value: Array) -> Array:
        """The same at some values of what the formula gives."""
        family, name = self.model.family, str(self.model.quantity)
        if models_the_mean(family):
            return np.maximum(value, 0)
        value = np.clip(value, *family._domains[name][:2])
        return np.asarray(family_of(family).mean_of(**known, **{name: value}))

    @cached_property
    def mean(self) -> Scaled:
        """On the link's scale if the formula alone decides it, and otherwise on its range's."""
        if (name := self.model.quantity) is not None and name not in self.given:
            with suppress(KeyError):  # the mean needs another parameter too
                self._mean_from(self.known, np.zeros(1))
                return self._on_link(name, partial(self._mean_from, self.known))
        return InRange(self.mean_at, self.low, self.high)

    def parameter(self, name: str) -> Scaled:
        model = self.model
        if name in model.predictors and not (
            name == model.quantity and models_the_mean(model.family)
        ):
            return self._on_link(name, model.predictors[name].link.inverse)
        domain = domains_of(model.family)[name]
        return InRange(partial(self.value_of, name), domain.low, domain.high)

    def profiled(self, row: int, geometry: Geometry, drop: float, estimate: float) -> Piece:
        """The ends of the profile interval for one row's mean, whose ``estimate`` is given."""
        free = geometry.setup.free
        if not isinstance(mean := self.mean, OnLink):
            limits = [np.broadcast_to(end, self.size).item(row) for end in (self.low, self.high)]
            slots = np.flatnonzero(free)
            quantity = Quantity.as_written(lambda at: self.mean_at(at)[:, row], slots, self.point)
            pieces = Range(geometry, quantity, drop).pieces(estimate, limits)
            return pieces[0][0], pieces[-1][1]
        # The formula's own parameter has exact derivatives, without which climbs crawl on an edge.
        name, weights = str(self.model.quantity), np.zeros(free.size)
        weights[mean.uses] = mean.design[:, row]
        offset = np.broadcast_to(mean.offsets, self.size)[row]
        quantity = _through_link(self.model.predictors[name].link, weights, offset)
        limits = list(self.model.family._domains[name][:2])
        pieces = Range(geometry, quantity, drop).pieces(
            quantity.at(self.point[None]).item(), limits
        )
        known = {name: v[row] if np.size(v) > 1 else v for name, v in self.known.items()}
        ends = [
            end._replace(value=self._mean_of(known, np.array([end.value])).item())
            for end in (pieces[0][0], pieces[-1][1])
        ]
        return (ends[1], ends[0]) if ends[1].value < ends[0].value else (ends[0], ends[1])


def _through_link(link: Link, weights: Array, offset: float) -> Quantity:
    """The inverse link of a weighted sum of the parameters."""
    used = np.flatnonzero(weights)
    inputs = tuple(np.append(weights[used], offset)[:, None])
    operand = Operand(_linked_sum(link, used.size), tuple(range(used.size)), inputs)
    return Quantity(lambda at: link.inverse(at[:, used] @ weights[used] + offset), used, operand)


@cache
def _linked_sum(link: Link, width: int) -> Formula:
    tracer = Tracer()
    total = tracer.graph.include(sum_of_products(width, True), tuple(range(width)), 0, 0)
    return tracer.graph.formula(link.inverse(Symbol(tracer, total)).node)
