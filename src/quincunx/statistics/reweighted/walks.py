"""Statistics that compare two classes of rows by the order of their values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from quincunx.arrays import Array
from quincunx.data.frames import shown
from quincunx.data.offsets import Offsets, in_every_row
from quincunx.data.samples import Samples
from quincunx.kernels.statistics.walks import pair_wins, precision_sums, widest_gaps
from quincunx.statistics.base import PermutationType, Statistic
from quincunx.statistics.reweighted.base import (
    Prepared,
    Reweighted,
    in_order,
    in_rows,
    unsorted,
    walk,
)
from quincunx.statistics.reweighted.classes import Classes
from quincunx.statistics.reweighted.ranking import argsort, midranks, runs_of_ties

_NO_GAPS = np.empty((0, 0))


class TwoClasses(Prepared):
    """(outcomes, rows) values in rising order, each of the first class or of the second."""

    def __init__(self, values: Array, first: Array, units: Array) -> None:
        self.order = argsort(values)
        self.values, self.units = in_order(values, self.order), in_order(in_rows(units), self.order)
        self.first = in_order(first, self.order)
        self.cost, self.footprint = 0.2 * values.size, 48 * len(values)

    @classmethod
    def of_groups(cls, samples: Sequence[Array], units: Sequence[Array]) -> Any:
        pool = in_rows(np.concatenate(samples, axis=-1))
        first = np.arange(pool.shape[1]) < samples[0].shape[-1]
        return cls(pool, first[None], np.concatenate(units, axis=-1))

    def _walk(self, worker: Any, tiles: Array, sums: int, *more: Array) -> Array:
        return walk(worker, tiles, sums, self.values, self.units, self.first, *more, cost=0.2)

    def _sizes(self, weights: Array) -> Array:
        return self._walk(pair_wins, weights, 3)[1:, :, 0]

    def _percentiles(self, weights: Array) -> Array:
        shape = self.values.shape
        tie = runs_of_ties(self.values) + shape[1] * np.arange(shape[0])[:, None]
        tied = np.bincount(tie.ravel(), weights[0][self.units].ravel(), tie.size).reshape(shape)
        shares = (tied.cumsum(axis=-1) - tied / 2) / tied.sum(axis=-1, keepdims=True)
        return unsorted(shares.take(tie), self.order)

    def disagreement(self, rival: Self, weights: Array) -> Array | float:
        """As far as they put any row so far. Scores of nested models hardly differ at all."""
        return np.asarray(abs(self._percentiles(weights) - rival._percentiles(weights)).max(-1))

    def without_each(self) -> Array:
        result = np.empty(self.values.shape)
        for values, first, out in zip(self.values, self.first, result):
            tie = runs_of_ties(values)
            firsts = np.bincount(tie, first)
            without = self._without(firsts, np.bincount(tie) - firsts)
            out[:] = np.where(first, without[0][tie], without[1][tie])
        return unsorted(result, self.order)

    def _without(self, firsts: Array, seconds: Array) -> tuple[Array, Array]:
        """From each tie's rows of either class, the statistic without one of them."""
        raise NotImplementedError


class Wins(TwoClasses):
    """The share of pairs in which the first class is the higher, with ties counted half."""

    def _from(self, wins: Any, firsts: Any, seconds: Any) -> Any:
        return wins / (firsts * seconds)

    def under(self, tiles: Array) -> Array:
        return np.asarray(self._from(*self._walk(pair_wins, tiles, 3)))

    def _without(self, firsts: Array, seconds: Array) -> tuple[Array, Array]:
        n, m = firsts.sum(), seconds.sum()
        beaten, beaten_by = seconds.cumsum() - seconds / 2, n - firsts.cumsum() + firsts / 2
        wins = (firsts * beaten).sum()
        return self._from(wins - beaten, n - 1, m), self._from(wins - beaten_by, n, m - 1)

    def trials(self, weights: Array) -> Array | float:
        """A new row that falls at random among the other class wins half its pairs."""
        return np.asarray(2 * self._sizes(weights).min(axis=0))


class Dominance(Wins):
    """Cliff's delta: the share of pairs that the first class wins, less the share that it loses."""

    def _from(self, wins: Any, firsts: Any, seconds: Any) -> Any:
        return (2 * wins - firsts * seconds) / (firsts * seconds)


class RankSums(Wins):
    def _from(self, wins: Any, firsts: Any, seconds: Any) -> Any:
        return wins + firsts * (firsts + 1) / 2

    def trials(self, weights: Array) -> Array | float:
        return np.inf


class Precisions(TwoClasses):
    """The mean, over the first class, of its share of the rows that score at least as high."""

    of_none = np.nan  # where the first class has no rows

    def __init__(self, values: Array, first: Array, units: Array) -> None:
        super().__init__(-values, first, units)

    def _mean(self, total: Array, firsts: Any) -> Array:
        return np.where(firsts > 0, total / firsts, self.of_none)

    def under(self, tiles: Array) -> Array:
        total, firsts = self._walk(precision_sums, tiles, 2)
        return self._mean(total, firsts)

    def _without(self, firsts: Array, seconds: Array) -> tuple[Array, Array]:
        found, rows = firsts.cumsum(), (firsts + seconds).cumsum()
        terms, fewer = firsts * found / rows, np.maximum(rows - 1, 1)
        before, n = terms.cumsum() - terms, found[-1]

        def from_here(values: Array) -> Array:
            return values[::-1].cumsum()[::-1]

        lowered = (found - 1) / fewer
        return (
            self._mean(before + from_here(firsts * lowered) - lowered, n - 1),
            self._mean(before + from_here(firsts * found / fewer), n),
        )

    def trials(self, weights: Array) -> Array | float:
        return np.asarray(self._sizes(weights)[0])


class Gaps(TwoClasses):
    """The widest gap between the two classes' distribution functions."""

    def under(self, tiles: Array) -> Array:
        return np.asarray(self._walk(widest_gaps, tiles, 1, _NO_GAPS)[0])

    def null_df(self) -> Array:
        return np.zeros(len(self.values))

    def departures(self, tiles: Array, weights: Array) -> Array:
        own = weights[0][self.units]
        firsts, seconds = (np.cumsum(own * side, axis=-1) for side in (self.first, ~self.first))
        gaps = firsts / firsts[:, -1:] - seconds / seconds[:, -1:]
        return np.asarray(self._walk(widest_gaps, tiles, 1, gaps)[0])

    def _without(self, firsts: Array, seconds: Array) -> tuple[Array, Array]:
        def shortened(own: Array, other: Array) -> Array:
            n, shares = own[-1] - 1 or np.nan, other / other[-1]
            before = np.maximum.accumulate(np.append(0.0, abs(own / n - shares)[:-1]))
            after = np.maximum.accumulate(abs((own - 1) / n - shares)[::-1])[::-1]
            return np.maximum(before, after)

        first, second = firsts.cumsum(), seconds.cumsum()
        return shortened(first, second), shortened(second, first)


@dataclass(frozen=True, kw_only=True, repr=False)
class KolmogorovSmirnov(Reweighted):
    kernel = "gaps"

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        prepared: Prepared = Gaps.of_groups(samples, units)
        return prepared


@dataclass(frozen=True, kw_only=True, repr=False)
class OfScores(Reweighted):
    """A statistic of (truth, score), in which the positive rows are the first class.

    Attributes
    ----------
    pos_label : the positive class, if the user chose it; ``positive`` is its value in the samples.
    """

    rows: type[TwoClasses]
    pos_label: Any = None
    positive: float = 1.0
    arity: int = 2
    labels: tuple[int, ...] = (0,)
    compares: bool = True
    least_rows: int = 2
    designs: tuple[PermutationType, ...] | None = ("pairings",)
    range: tuple[float, float] = (0, 1)
    smooth: bool = True

    def checked_on(self, samples: Samples) -> "OfScores":
        classes = Classes.of(samples, self.labels)
        if len(classes.labels) > 2:
            raise ValueError(
                f"{self.name} takes (truth, score), and truth must have two classes, but it has "
                f"{len(classes.labels):,}: {shown(classes.labels)}. Pass the truth first, and for "
                "one class against the rest pass truth == label"
            )
        name, positive = classes.positive(self.name, self.pos_label)
        for panel in samples.panels:
            if np.ptp(panel.samples[0], axis=-1).max() == 0:
                raise ValueError(f"{self.name} needs rows of both classes, but truth has only one")
        return replace(self, name=name, positive=positive)

    def applies_to(self, batch: Samples) -> Any:
        """Where the truth has both classes."""
        lacking = [
            in_every_row((panel.samples[0] == self.positive) == side, panel.offsets)
            for panel in batch.panels
            for side in (False, True)
        ]
        has_both = ~np.reshape(lacking, (-1, *batch.batch_shape)).any(axis=0)
        return has_both & super().applies_to(batch)

    def ranked_once(
        self, samples: Sequence[Array], design: PermutationType, sets: Sequence[Offsets] = ()
    ) -> tuple[Statistic, Sequence[Array]]:
        """Rival scores have their own scales, so it is their ranks that can change places."""
        if self.is_comparison(len(samples)):
            own = sets[0] if sets else Offsets.of_one(samples[0].shape[-1])
            return self, [samples[0], *(own.within(midranks, scores) for scores in samples[1:])]
        return self, samples

    def prepare(self, samples: Sequence[Array], units: Sequence[Array]) -> Prepared:
        truth, score = map(in_rows, samples)
        return self.rows(score, truth == self.positive, units[0])


KS = KolmogorovSmirnov(
    name="ks",
    joint=True,
    groups=(2, 2),
    null_value=0,
    alternative="greater",
    range=(0, 1),
    distance_power=1,
)
