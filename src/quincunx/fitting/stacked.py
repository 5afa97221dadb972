"""The fits of ``by`` groups as one model of all their rows, to compare with a pooled one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.frames import shown
from quincunx.fitting.fits import Fit
from quincunx.models.censoring import limits_of
from quincunx.results.grouped import GroupedResults
from quincunx.seeds import derive_key


def as_one(fits: Any, name: str) -> Any:
    """`Stacked` for the result of ``by``, and anything else as it is."""
    if not (isinstance(fits, GroupedResults) and isinstance(next(iter(fits.values())), Fit)):
        return fits
    if fits.failures:
        raise ValueError(
            f"{name} lacks the groups that could not be fitted ({shown(list(fits.failures))}), so "
            "it is no model of all the rows; leave those rows out of every fit"
        )
    return Stacked(tuple(fits.values()))


@dataclass(frozen=True)
class Stacked:
    """A `FittedModel` in which every group has its own parameters. Rows are in the user's order."""

    fits: tuple[Fit, ...]

    @cached_property
    def loglik(self) -> float:
        return sum(fit.loglik for fit in self.fits)

    @cached_property
    def n_parameters(self) -> int:
        return sum(fit.n_parameters for fit in self.fits)

    @cached_property
    def n(self) -> int:
        return sum(fit.n or 0 for fit in self.fits)

    @property
    def discrete(self) -> bool:
        return self.fits[0].discrete

    @property
    def not_comparable(self) -> str | None:
        return self.fits[0].not_comparable

    @cached_property
    def _models(self) -> list[Any]:
        return [fit._setup.model for fit in self.fits]

    def _in_order(self, parts: list[Array]) -> Array:
        return np.concatenate(parts)[_order_of(self._models)]

    @cached_property
    def response(self) -> Array:
        return self._in_order([model.response for model in self._models])

    @cached_property
    def counts(self) -> Array:
        return self._in_order([model.occurrences for model in self._models])

    @cached_property
    def limits(self) -> list[Array] | None:
        found = [limits_of(model) for model in self._models]
        pairs = [own or (model.response,) * 2 for own, model in zip(found, self._models)]
        return [self._in_order(list(ends)) for ends in zip(*pairs)] if any(found) else None

    @cached_property
    def _places(self) -> list[Array]:
        """Where each group's repeated rows lie among all of them."""
        places = _order_of([model.repeated() for model in self._models]).argsort()
        return np.split(places, np.cumsum([model.n for model in self._models])[:-1])

    def simulate_responses(self, key: Key, start: int, stop: int) -> Array:
        responses = np.empty((stop - start, self.n))
        for number, (fit, places) in enumerate(zip(self.fits, self._places)):
            responses[:, places] = fit.simulate_responses(derive_key(key, number), start, stop)
        return responses

    def refit_logliks(self, responses: Array) -> Array:
        pairs = zip(self.fits, self._places)
        return np.sum(
            [fit.refit_logliks(responses.take(own, axis=1)) for fit, own in pairs], axis=0
        )


def _order_of(models: list[Any]) -> Array:
    return np.concatenate([model.origin.positions for model in models]).argsort(kind="stable")
