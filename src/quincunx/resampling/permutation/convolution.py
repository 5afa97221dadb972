"""The exact law of the first group's sum of whole numbers, without visiting any arrangement."""

from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.data.offsets import Offsets
from quincunx.kernels.permutation.subset_sums import add_item
from quincunx.resampling.permutation.linear import LinearScorer, PairingScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.tails import FAMILY
from quincunx.runner import Runner, Task, require_memory

_SPARSE = 32
_CONVERTED_AT_ONCE = 2**18
_QUICK = 1e7  # nanoseconds: less than any enumeration that convolution may replace


class _Stratum:
    """The sum of ``chosen`` of the ``values``, which are whole and start from zero."""

    def __init__(self, values: Array, chosen: int) -> None:
        self.values, self.size = np.sort(values), min(chosen, values.size - chosen)
        self.by_complement = self.size < chosen
        self.lowest = np.concatenate([[0], np.cumsum(self.values[: self.size])])
        highest = np.concatenate([[0], np.cumsum(self.values[::-1][: self.size])])
        self.widths = highest - self.lowest + 1
        self.least = int(self.values[:chosen].sum())

    def law(self) -> Array:
        """The chances of the sums from `least` up."""
        if self.size == 1:
            law = np.bincount(self.values - self.values[0]) / self.values.size
            return law[::-1] if self.by_complement else law
        table = np.zeros(self.widths.sum())
        zeros = np.cumsum(self.widths) - self.widths - self.lowest
        reach, scales = np.zeros((self.size + 1, 2), np.int64), np.ones(self.size + 1)
        table[0] = 1.0
        # Typical values first: the sums then stay in a narrow range for longest.
        order = np.argsort(abs(self.values - self.values[self.values.size // 2]), kind="stable")
        for seen, value in enumerate(self.values[order].tolist(), 1):
            add_item(seen, value, self.size - (order.size - seen), zeros, reach, scales, table)
        law = table[-self.widths[-1] :] * scales[-1]
        return law[::-1] if self.by_complement else law


class Convolution:
    """``cost`` (nanoseconds) and ``n_bytes`` say beforehand what `law` would take."""

    def __init__(self, values: Array, sizes: Array) -> None:
        """``sizes`` are those of the two groups in each stratum."""
        whole, sets, chosen = values.astype(np.int64), Offsets.of_sizes(sizes.sum(1)), sizes[:, 0]
        floors = sets.reduce(np.minimum, whole)
        whole -= sets.to_rows(floors)
        self.step = max(1, int(np.gcd.reduce(whole)))
        strata = list(map(_Stratum, np.split(whole // self.step, sets.starts[1:]), chosen.tolist()))
        self.strata = sorted(strata, key=lambda stratum: stratum.widths[-1])
        self.least = int(floors @ chosen) + self.step * sum(s.least for s in strata)
        self.cost, length = 0.0, 1.0
        for stratum in self.strata:
            width = float(stratum.widths[-1])
            is_sparse = stratum.size == 1 and stratum.values.size <= _SPARSE
            self.cost += 0.1 * stratum.values.size * stratum.widths.sum(dtype=float) + 1e4
            self.cost += length * (2 * stratum.values.size if is_sparse else 0.15 * width)
            length += width - 1
        self.n_bytes = 8 * max(s.widths.sum(dtype=float) for s in strata) + 40 * length

    def law(self) -> tuple[Array, Array]:
        """The possible sums and their chances."""
        law = np.ones(1)
        for stratum in self.strata:
            law = _convolve(law, stratum.law())
        return self.least + self.step * np.arange(float(law.size)), law


def _are_whole(scorer: Scorer) -> Array:
    """For each column, whether its score is a group's sum of whole numbers, or is undefined."""
    if not isinstance(scorer, LinearScorer) or isinstance(scorer, PairingScorer):
        return np.zeros(scorer.tails.observed.size, bool)
    is_exact = scorer.design.unit_sets.sum(abs(scorer.features)).ravel() < 2**52
    return np.asarray((scorer.is_whole & is_exact) | np.isnan(scorer.tails.observed))


def are_quick_to_convolve(scorer: Any) -> Array:
    """For each data set of one outcome, whether `Convolutions` surely beat a long enumeration."""
    if not (found := _are_whole(scorer)).any():
        return found
    (values,) = scorer.features
    strata = Offsets(scorer.design.edges)
    sets = scorer.design.strata_sets
    chosen = scorer.design.sizes.min(axis=1)
    widths = 1 + chosen * (strata.reduce(np.maximum, values) - strata.reduce(np.minimum, values))
    joining = np.where(strata.sizes == 2, 4, np.maximum(0.15 * widths, 2 * strata.sizes))
    length = sets.to_rows(np.where(sets.sizes > 1, sets.sum(widths), 1))
    costs = 0.1 * strata.sizes * (chosen + 1) * widths + 1e4 + length * joining
    return np.asarray(found & (sets.sum(costs) < _QUICK))


class Convolutions:
    """The law of each column's score. Those of the same values, such as ranks, share one."""

    def __init__(self, scorer: LinearScorer) -> None:
        self._scorer, design, features = scorer, scorer.design, scorer.features
        strata = np.broadcast_to(Offsets(design.edges).owners(), features.shape)
        self._sorted = np.take_along_axis(features, np.lexsort((features, strata)), -1)
        # Columns with one law differ by a constant, which moves each sum by as much as this.
        chosen = design.strata_sets.sum(design.sizes[:, 0])
        self._shifts = (self._sorted[:, design.unit_sets.starts] * chosen).ravel()
        alike: dict[tuple[bytes, bytes], list[int]] = {}
        for column in np.flatnonzero(~np.isnan(scorer.tails.observed)).tolist():
            values, sizes = self._of_column(column)
            alike.setdefault(((values - values[0]).tobytes(), sizes.tobytes()), []).append(column)
        self._members, self._cost = list(map(np.array, alike.values())), 0.0

    def _of_column(self, column: int) -> tuple[Array, Array]:
        design = self._scorer.design
        (outcome, own), strata = divmod(column, design.n_sets), design.strata_sets.edges
        units = slice(*design.unit_sets.edges[own : own + 2])
        return self._sorted[outcome, units], design.sizes[strata[own] : strata[own + 1]]

    @classmethod
    def of(cls, scorer: Any, budget: float) -> "Convolutions | None":
        """None unless the scores are sums of whole numbers, and take under ``budget`` ns.

        A batch must be of data sets that `are_quick_to_convolve`.
        """
        if not _are_whole(scorer).all():
            return None
        found, n_bytes = cls(scorer), 0.0
        if scorer.design.n_sets > 1:
            found._cost = _QUICK * len(found._members)
            return found
        for columns in found._members:
            convolution = Convolution(*found._of_column(columns[0]))
            found._cost, n_bytes = found._cost + convolution.cost, max(n_bytes, convolution.n_bytes)
            if found._cost >= budget:
                return None
        way_out = "round the data to fewer decimals, or use a finite n_resamples"
        require_memory(n_bytes, "this exact test", way_out)
        return found

    def _weighed(self, start: int, stop: int) -> list[Array]:
        tables, tails = [], self._scorer.tails
        for columns in self._members[start:stop]:
            sums, chances = Convolution(*self._of_column(columns[0])).law()
            step = max(1, _CONVERTED_AT_ONCE // sums.size)
            for low in range(0, columns.size, step):
                own = columns[low : low + step]
                shifts = self._shifts[own, None] - self._shifts[columns[0]]
                tables.append(tails.of_rows(own).weigh(sums + shifts, chances[None]))
        return tables

    def weigh(self, runner: Runner) -> Array:
        """The table of counts, out of a total of 1."""
        counts, laws = np.zeros((self._shifts.size, FAMILY + 1)), len(self._members)
        task = Task(self._weighed, self._cost / (laws or 1))
        for start, stop, tables in runner.chunks(task, laws):
            counts[np.concatenate(self._members[start:stop])] = np.concatenate(tables)
        return counts

    def law(self, row: int) -> tuple[Array, Array]:
        """The values of one outcome's statistic, and their chances."""
        scorer = self._scorer
        sums, chances = Convolution(*self._of_column(row)).law()
        step = max(1, _CONVERTED_AT_ONCE // len(scorer.features))
        pieces = np.split(sums, range(step, sums.size, step))
        # A scorer converts the scores of all its outcomes together.
        values = [
            scorer.values(np.tile(piece, (len(scorer.features), 1)))[row].copy() for piece in pieces
        ]
        return np.concatenate(values), chances


def _convolve(law: Array, other: Array) -> Array:
    """Directly and not by FFT, so that far tails keep their digits; in pieces, for Ctrl-C."""
    result = np.zeros(law.size + other.size - 1)
    shifts = np.flatnonzero(other)
    if shifts.size <= _SPARSE:
        for shift in shifts:
            result[shift : shift + law.size] += other[shift] * law
        return result
    piece = max(1024, 2**28 // law.size)
    for start in range(0, other.size, piece):
        part = np.convolve(law, other[start : start + piece])
        result[start : start + part.size] += part
    return result
