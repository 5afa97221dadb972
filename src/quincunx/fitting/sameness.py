"""Whether fitted models are of the same data, so that their likelihoods can be compared."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.fitting.fits import Fit
from quincunx.fitting.protocol import FittedModel
from quincunx.models.censoring import limits_of


class Tally(NamedTuple):
    """Values, and how often each occurs."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, values: Array, fit: Any) -> "Tally":
        counts = getattr(fit, "counts", None)
        values = values if values.dtype.kind == "f" else values.astype(str)
        return cls(values, np.ones(values.size) if counts is None else counts)

    def sorted(self) -> "Tally":
        order = np.argsort(self.values)
        return Tally(self.values[order], self.counts[order])

    def matches(self, other: "Tally") -> bool:
        """Whether the two would be the same row by row, if their values were repeated."""
        ends = self.counts.cumsum(), other.counts.cumsum()
        if ends[0][-1] != ends[1][-1] or self.values.dtype.kind != other.values.dtype.kind:
            return False
        rows = np.union1d(*ends)
        ours, theirs = (t.values[end.searchsorted(rows)] for t, end in zip((self, other), ends))
        return bool(
            np.allclose(ours, theirs, 1e-12, 0)
            if ours.dtype.kind == "f"
            else (ours == theirs).all()
        )


def _differ(first: Any, second: Any) -> str | None:
    """How two fits' data differ, as far as can be told."""
    if first.n and second.n and first.n != second.n:
        return f"{first.n:,} rows and {second.n:,}"
    # The user's own function does not say which of its columns is the response.
    ours, theirs = (
        {name: Tally.of(values, fit).sorted() for name, values in _columns(fit).items()}
        for fit in (first, second)
    )
    if any(not ours[name].matches(theirs[name]) for name in ours.keys() & theirs.keys()):
        return "their values differ"
    pairs = list(itertools.product(ours.values(), theirs.values()))
    if pairs and not any(one.matches(other) for one, other in pairs):
        return "their values differ"
    if first.response is None or second.response is None:
        return None
    limits = [_limits_in(fit) for fit in (first, second)]
    if any(limits) and not (
        all(limits)
        and all(
            Tally.of(one, first).sorted().matches(Tally.of(other, second).sorted())
            for one, other in zip(*limits)
        )
    ):
        return "they are censored differently"
    return None


def _columns(fit: Any) -> Mapping[Any, Array]:
    return getattr(fit, "columns", {}) if fit.response is None else {None: fit.response}


def _limits_in(fit: Any) -> Any:
    """The lower and upper limits of a fit's responses, if any is censored."""
    return limits_of(fit._setup.model) if isinstance(fit, Fit) else getattr(fit, "limits", None)


def is_censored(fit: Any) -> bool:
    return _limits_in(fit) is not None


def require_comparable(fits: Mapping[str, Any]) -> None:
    for name, fit in fits.items():
        if reason := getattr(fit, "not_comparable", None):
            raise ValueError(f"{name} cannot be compared: {reason}")
        if not isinstance(fit, FittedModel):
            raise TypeError(
                f"{name} is a {type(fit).__name__} but must be a fitted model, as from qx.fit, "
                "Likelihood.fit or qx.linear_model"
            )
    for (one, first), (other, second) in itertools.combinations(fits.items(), 2):
        if difference := _differ(first, second):
            raise ValueError(
                f"{one} and {other} were fitted to different data ({difference}), so their "
                "likelihoods cannot be compared; fit the same rows, and the same response on the "
                "same scale (qx.LogNormal in place of a normal model of logarithms)"
            )
    if any(getattr(fit, "discrete", False) for fit in fits.values()):
        for name, fit in fits.items():
            # A density stands in for the chance of a count only if it is spread over several.
            is_density = fit.response is not None and not getattr(fit, "discrete", False)
            if is_density and fit.loglik > -(fit.n or 0):
                raise ValueError(
                    f"{name} is a continuous model, and too narrow for its density to be compared "
                    "with the probabilities of counts; compare families of counts with each other"
                )
