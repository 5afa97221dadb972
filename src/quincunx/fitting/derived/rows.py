"""A fitted family on some rows: its mean and its parameters, as functions of the estimates."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.distributions.family import family_of
from quincunx.fitting.derived.penalty import Quantity
from quincunx.fitting.derived.scales import InRange, OnLink, Scaled
from quincunx.models.family import FamilyModel
from quincunx.models.regression.links import models_the_mean


class NewRows:
    """A fitted family on the rows of some data, or on its own."""

    def __init__(
        self, model: FamilyModel, point: Array, data: Any, given: Mapping[str, Any], whole: bool
    ) -> None:
        self.model, self.point, self.data, self.given = model, point, data, given
        self.values_at, self.size = model.values_on(point, data, given, whole=whole)
        self.values = self.values_at(point[None])
        self.known = {n: v for n, v in self.values.items() if n in model.known or n in given}
        self.low, self.high = model.family._range(self.known)

    def value_of(self, name: str, points: Array) -> Array:
        return self.values_at(points)[name] + np.zeros((len(points), self.size))

    def mean_at(self, points: Array) -> Array:
        mean = family_of(self.model.family).mean_of(**self.values_at(points))
        return mean + np.zeros((len(points), self.size))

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
        offset = self.given.get("offset") if name == self.model.quantity else None
        design, offsets = self.model.predictors[name].design_on(self.data, offset)
        return OnLink(design, offsets, self.model.uses[name], back)

    def _mean_from(self, known: Mapping[str, Any], linear: Array) -> Array:
        """The mean at some values of the formula's linear predictor."""
        family, name = self.model.family, str(self.model.quantity)
        value = self.model.predictors[name].link.inverse(linear)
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
        domain = next(p for p in model.family.parameters if p.name == name)
        return InRange(partial(self.value_of, name), domain.low, domain.high)

    def quantity(self, row: int, free: Array) -> Quantity:
        """One row's mean. A formula gives it without the other rows."""
        if not isinstance(mean := self.mean, OnLink):
            slots = np.flatnonzero(free)
            return Quantity.as_written(lambda at: self.mean_at(at)[:, row], slots, self.point)
        known = {name: v[row] if np.size(v) > 1 else v for name, v in self.known.items()}
        weights = np.zeros(free.size)
        weights[mean.uses] = mean.design[:, row]
        used, offset = np.flatnonzero(weights), np.broadcast_to(mean.offsets, self.size)[row]
        return Quantity.as_written(
            lambda points: self._mean_from(known, points[:, used] @ weights[used] + offset),
            used[free[used]],
            self.point,
        )
