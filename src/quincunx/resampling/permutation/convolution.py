"""The exact law of the first group's sum of whole numbers, without visiting any arrangement."""

import functools

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.permutation.subset_sums import add_item
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.linear import LinearScorer, PairingScorer
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.tails import FAMILY
from quincunx.runner import Runner, Task, require_memory

_SPARSE = 32
_CONVERTED_AT_ONCE = 2**18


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

    def __init__(self, values: Array, design: Design) -> None:
        whole = values.astype(np.int64)
        floors = np.minimum.reduceat(whole, design.edges[:-1])
        whole -= np.repeat(floors, np.diff(design.edges))
        self.step = max(1, int(np.gcd.reduce(whole)))
        parts = np.split(whole // self.step, design.edges[1:-1])
        strata = [_Stratum(*pair) for pair in zip(parts, design.sizes[:, 0].tolist())]
        self.strata = sorted(strata, key=lambda stratum: stratum.widths[-1])
        self.least = int(floors @ design.sizes[:, 0]) + self.step * sum(s.least for s in strata)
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


class Convolutions:
    """The law of each outcome's score. Those of the same values, such as ranks, share one."""

    def __init__(self, scorer: LinearScorer, members: list[Array], cost: float) -> None:
        self._scorer, self._members, self._cost = scorer, members, cost

    @classmethod
    def of(cls, scorer: Scorer, budget: float) -> "Convolutions | None":
        """None unless the scores are sums of whole numbers, and take under ``budget`` ns."""
        if not isinstance(scorer, LinearScorer) or isinstance(scorer, PairingScorer):
            return None
        features, design = scorer.features, scorer.design
        defined = np.flatnonzero(~np.isnan(scorer.tails.observed))
        if not (scorer.is_whole & (abs(features).sum(axis=-1) < 2**52))[defined].all():
            return None
        strata = np.repeat(np.arange(len(design.sizes)), np.diff(design.edges))
        alike: dict[bytes, list[int]] = {}
        for row in defined.tolist():
            values = features[row, np.lexsort((features[row], strata))]
            alike.setdefault((values - values[0]).tobytes(), []).append(row)
        cost = n_bytes = 0.0
        for rows in alike.values():
            convolution = Convolution(features[rows[0]], design)
            cost, n_bytes = cost + convolution.cost, max(n_bytes, convolution.n_bytes)
            if cost >= budget:
                return None
        way_out = "round the data to fewer decimals, or use a finite n_resamples"
        require_memory(n_bytes, "this exact test", way_out)
        return cls(scorer, list(map(np.array, alike.values())), cost)

    @functools.cached_property
    def _shifts(self) -> Array:
        """Rows with one law differ by a constant, which moves each sum by as much as this."""
        design = self._scorer.design
        return self._scorer.features[:, : design.edges[1]].min(axis=-1) * design.sizes[:, 0].sum()

    def _weighed(self, start: int, stop: int) -> list[Array]:
        tables, scorer = [], self._scorer
        for rows in self._members[start:stop]:
            sums, chances = Convolution(scorer.features[rows[0]], scorer.design).law()
            for row, shift in zip(rows, self._shifts[rows] - self._shifts[rows[0]]):
                tables.append(
                    scorer.tails.of_rows(row[None]).weigh((sums + shift)[None], chances[None])[0]
                )
        return tables

    def weigh(self, runner: Runner) -> Array:
        """The table of counts, out of a total of 1."""
        counts, laws = np.zeros((len(self._scorer.features), FAMILY + 1)), len(self._members)
        for start, stop, tables in runner.chunks(
            Task(self._weighed, self._cost / (laws or 1)), laws
        ):
            counts[np.concatenate(self._members[start:stop])] = tables
        return counts

    def law(self, row: int) -> tuple[Array, Array]:
        """The values of one outcome's statistic, and their chances."""
        scorer = self._scorer
        sums, chances = Convolution(scorer.features[row], scorer.design).law()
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
