"""The log-likelihood of fixed rows, prepared once and then evaluated at any number of points."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from quincunx.arrays import Array, count
from quincunx.caching import cached_property
from quincunx.distributions.definition import Definition
from quincunx.distributions.sample import Sample
from quincunx.distributions.terms import ONCE, ZERO, Layout, Term, Values
from quincunx.kernels.buffers import WIDTH
from quincunx.kernels.likelihood.log_product import ProductKernels

_WORTH_MERGING = 0.9  # the share of rows that are distinct


def as_arrays(values: Values) -> dict[str, Array]:
    return {name: np.asarray(v, np.float64) for name, v in values.items()} if values else {}


def by_row(array: Array) -> bool:
    return array.ndim > 0 and array.shape[-1] > 1


def _any_by_row(values: Values, names: Iterable[str]) -> bool:
    for name in names:  # noqa: SIM110, since a generator takes twice as long
        if name in values and (shape := values[name].shape) and shape[-1] > 1:
            return True
    return False


@functools.lru_cache(maxsize=256)
def _roles(family: Any, *known: str) -> tuple[set[str], list[Term], list[Term], Term]:
    """The unknown parameters, the minor terms that take none, those that do, and the last term."""
    unknown, minor = {p.name for p in family.parameters}.difference(known), family._terms[:-1]
    fixed = [term for term in minor if unknown.isdisjoint(term.names)]
    return unknown, fixed, [term for term in minor if term not in fixed], family._terms[-1]


class SummedDensity:
    """See `Family.summed`. Inside, every result keeps a last axis of length 1.

    ``is_in_support`` is set by whoever has already checked the data, to save doing so again.
    """

    is_in_support = False

    def __init__(self, family: type[Definition], sample: Sample, known: Values) -> None:
        self.family: Any = family
        self.sample, self.known = sample, as_arrays(known)

    def __call__(self, **values: Any) -> Array:
        values = {**self.known, **as_arrays(values), "x": self.sample.x}
        rows, (unknown, _, minor, main) = self, _roles(self.family, *self.known)
        may_merge = self.family._has_ties and not _any_by_row(values, unknown)
        if may_merge and self.statistics is None:
            rows = self._distinct
            values |= {**rows.known, "x": rows.sample.x}
        total = rows._fixed_part
        for term in minor:
            total = rows.add(term, values, total)
        quick = (self.family._shortcut or SummedDensity._by_statistics)(rows, values, total)
        return (rows.add(main, values, total) if quick is None else quick)[..., 0]

    def _by_statistics(self, values: Values, base: Array) -> Array | None:
        """``base`` plus the sum of the last term, from sufficient statistics where they serve."""
        term = self.family._mean_term
        if term is None or _any_by_row(values, term.names):
            return None
        if self.statistics is None:
            return None
        return self.add(term, {**values, **self.statistics}, base)

    def add(self, term: Term, values: Values, base: Array) -> Array:
        """``base`` plus the sum of a term over the rows."""
        counts = self.sample.size
        if _any_by_row(values, term.names):
            counts = ONCE if self.sample.counts is None else self.sample.counts
        return term.total(values, self.family._domains, counts, base)

    def suits_products(self, *scales: Array) -> bool:
        """Whether a `log_product` kernel applies, given all parameters but the centre."""
        return self.sample.counts is None and not any(map(by_row, scales))

    @staticmethod
    def sum_products(kernels: ProductKernels, operands: list[Array], cost: float) -> Array:
        layout = Layout.of(operands)
        if layout.size * layout.rows == 0:
            return np.zeros((*layout.points, 1))
        if layout.rows >= kernels.lanes or kernels.by_points is None:
            return layout.run(kernels.by_rows, operands, cost=cost)
        return layout.run(
            kernels.by_points, operands, cost=3 * cost, items=-(-layout.size // WIDTH)
        )

    def recompute_overflowed(self, total: Array, values: Values, base: Array) -> Array:
        """A sum by products, with the points where one left the range of floats done row by row."""
        finite = np.isfinite(total)
        if count(finite) == finite.size:
            return total
        lost = ~finite & (base > -np.inf) & np.isfinite(values["mu"]).all(-1, keepdims=True)
        total, lost = np.where(finite, total, -np.inf), lost[..., 0]
        if count(lost):
            some = {
                name: np.broadcast_to(v, (*lost.shape, v.shape[-1]))[lost] if v.ndim > 1 else v
                for name, v in {**values, "_base": base}.items()
            }
            total[lost] = self.add(self.family._terms[-1], some, some["_base"])
        return total

    @cached_property
    @np.errstate(all="ignore")
    def statistics(self) -> Values | None:
        """The family's sufficient statistics, unless the data are impossible anyway."""
        family, x = self.family, self.sample.x
        if not self.is_in_support and count(family._outside_support(x, self.known)):
            return None
        return family._statistics(self.sample, self.known)

    @cached_property
    def _fixed_part(self) -> Array:
        total = ZERO
        for term in _roles(self.family, *self.known)[1]:
            total = self.add(term, {**self.known, "x": self.sample.x}, total)
        return total

    @cached_property
    def _distinct(self) -> "SummedDensity":
        """The same likelihood from the distinct rows and their counts."""
        x, counts = self.sample.x, self.sample.counts
        varying = {name: value for name, value in self.known.items() if by_row(value)}
        columns = [x, *varying.values()]
        if any(array.ndim > 1 for array in columns):
            return self
        if counts is None and not varying:
            x, counts = np.unique(x, return_counts=True)
            return SummedDensity(self.family, Sample(x, counts.astype(np.float64)), self.known)
        order = np.lexsort(columns)
        table = np.array([column[order] for column in columns])
        starts = np.flatnonzero(np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0)))
        if starts.size > _WORTH_MERGING * x.size:
            return self
        counts = np.ones(x.size) if counts is None else counts[..., order]
        counts = np.add.reduceat(counts, starts, axis=-1)
        x, *rest = np.ascontiguousarray(table[:, starts])
        return SummedDensity(self.family, Sample(x, counts), self.known | dict(zip(varying, rest)))
