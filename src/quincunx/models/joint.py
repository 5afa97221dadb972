"""Several data sets that share parameters."""

import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import suggestion
from quincunx.models.curve import Curve
from quincunx.models.model import Model, Resamples
from quincunx.models.objective import Objective
from quincunx.models.summands import Operand, Summand, doubted, with_doubt
from quincunx.seeds import derive_key


def _part_names(parts: Sequence[Model], shared: Sequence[str]) -> list[list[str]]:
    """Each part's parameters under their joint names."""
    everyone = [name for part in parts for name in part.names]
    for name in shared:
        if everyone.count(name) < 2:
            raise ValueError(
                f"shared names {name!r}, which is a parameter of {everyone.count(name)} of the "
                "likelihoods but must be one of at least 2"
                + suggestion(name, set(everyone) - {name})
            )
    return [
        [
            f"{name}_{number}" if own and name not in shared and everyone.count(name) > 1 else name
            for name, own in zip(part.names, part.own)
        ]
        for number, part in enumerate(parts, 1)
    ]


class JointModel(Model):
    """The product of likelihoods, each of which may be doubted.

    Attributes
    ----------
    slots : for each part, where its parameters lie among the joint ones.
    tops : when there is doubt, each part's highest log-likelihood on its own.
    """

    def __init__(self, parts: Sequence[Model], shared: Sequence[str], doubt: Array) -> None:
        self.parts, self.doubt, self.tops = parts, doubt, np.zeros(len(parts))
        self.shared, names = shared, _part_names(parts, shared)
        self.unbounded(tuple(dict.fromkeys(itertools.chain(*names))))
        self.slots = [np.array([self.names.index(name) for name in own], int) for own in names]
        self.has_limit[:] = True
        for part, slots in zip(parts, self.slots):
            self.low[slots] = np.maximum(self.low[slots], part.low)
            self.high[slots] = np.minimum(self.high[slots], part.high)
            self.has_limit[slots] &= part.has_limit
            self.own[slots] |= part.own
            self.positive[slots] |= part.positive
            self.whole[slots] |= part.whole
        for part in parts:
            if part.objective_of is not Objective:  # it knows what to do with any summand
                self.objective_of = part.objective_of
        self.discrete = all(part.discrete for part in parts)
        self.title = " and ".join(part.title for part in parts)
        self.title += f", with doubt {', '.join(map('{:g}'.format, doubt))}" * bool(doubt.any())
        self.is_density = not doubt.any() and all(part.is_density for part in parts)
        self.is_proper = all(part.is_proper for part in parts)
        self.n_omitted = sum(part.n_omitted for part in parts)
        self.arguments = {name: v for part in parts for name, v in part.arguments.items()}
        self.available = tuple(name for part in parts for name in part.available)
        responses = [part.response for part in parts if part.response is not None]
        if len(responses) == len(parts):
            self.response = np.concatenate(responses)
        if any(part.counts is not None for part in parts) and self.n:
            self.counts = np.concatenate(
                [np.ones(part.n or 0) if part.counts is None else part.counts for part in parts]
            )

    @property
    def n(self) -> int | None:  # type: ignore[override]
        sizes = [part.n or 0 for part in self.parts]
        return sum(sizes) if all(sizes) else None

    @property
    def cost(self) -> float:  # type: ignore[override]
        return sum(part.cost for part in self.parts)

    def functions(self) -> list[Curve]:
        return [curve for part in self.parts for curve in part.functions()]

    def traced(self, point: Array) -> Self:
        model = self.copy()
        model.parts = [part.traced(point[slots]) for part, slots in zip(self.parts, self.slots)]
        return model

    def repeated(self) -> Model:
        parts = [part.repeated() for part in self.parts]
        if parts == list(self.parts):
            return self
        model = JointModel(parts, self.shared, self.doubt)
        model.tops = self.tops
        return model

    def loglik(self, points: Array) -> Array:
        total = np.zeros(len(points))
        for part, slots, doubt, top in zip(self.parts, self.slots, self.doubt, self.tops):
            value = part.loglik(points[:, slots])
            total += with_doubt(value, doubt, top) if doubt else value
        return total

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        if resamples is not None:
            self._refuse_doubt()
        summands = []
        for part, own, run, doubt, top in zip(
            self.parts, self.slots, self._runs(), self.doubt, self.tops
        ):
            found = part.summands(
                slots[own], resamples and resamples.pick(slice(None), run), barrier
            )
            if doubt:
                rule, options, operands = found[0][:3]
                operands = {**operands, "_doubt": Operand.data(doubt), "_top": Operand.data(top)}
                found = [Summand(doubted, (rule, *options), operands, *found[0][3:])]
            summands += found
        return summands

    def stopped_by_a_row(self, point: Array, beyond: Array, index: int) -> bool:
        return any(
            part.stopped_by_a_row(point[slots], beyond[slots], slots.tolist().index(index))
            for part, slots in zip(self.parts, self.slots)
            if index in slots
        )

    def _runs(self) -> list[slice]:
        sizes = ((part.n or 0) if part.counts is None else part.counts.size for part in self.parts)
        edges = np.cumsum([0, *sizes])
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        tables = [
            part.terms(point[slots], None if responses is None else responses[:, run])
            for part, slots, run in zip(self.parts, self.slots, self._runs())
        ]
        return np.concatenate(tables, axis=-1)

    def columns(self) -> list[Array]:
        return [values for part in self.parts for values in part.columns()]

    def completions(self, start: Array) -> list[Array]:
        point = start.copy()
        for part, slots in sorted(zip(self.parts, self.slots), key=lambda p: not p[0].own.all()):
            point[slots] = part.completions(point[slots])[0]
        return [point]

    def _refuse_doubt(self) -> None:
        if not self.is_density:
            raise ValueError(
                "a likelihood with doubt describes no way of making data, so it cannot be "
                "resampled; use profile intervals or a posterior"
            )

    def simulate(self, point: Array, key: Key, start: int, stop: int) -> Array:
        self._refuse_doubt()
        return np.hstack(
            [
                part.simulate(point[slots], derive_key(key, i), start, stop)
                for i, (part, slots) in enumerate(zip(self.parts, self.slots))
            ]
        )

    def strata(self) -> list[int]:
        self._refuse_doubt()
        return [size for part in self.parts for size in part.strata()]
