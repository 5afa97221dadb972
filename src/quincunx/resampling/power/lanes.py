"""Studies of equal sizes, and a statistic that rises with sums: one kernel tests them whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from quincunx.arrays import EPSILON, Array, Key
from quincunx.data.samples import Samples
from quincunx.distributions.base import Distribution
from quincunx.kernels.power import scores
from quincunx.kernels.power.verdicts import OPEN, REJECTS, Rule, find_verdicts
from quincunx.resampling.permutation.arrangements import Enumeration
from quincunx.resampling.permutation.decimals import Decimals, differences, size_in_gaps
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.testing import PermutationTest
from quincunx.resampling.power.deciding import deciding_count
from quincunx.resampling.power.sharing import BLOCK, studies_in_lanes
from quincunx.runner import spread
from quincunx.statistics.base import PermutationType, Statistic, Sum
from quincunx.statistics.smooth import Smooth

_MIRRORED = {"less": "greater", "greater": "less"}
_MOST_LISTED = 2**23  # rows of all the arrangements of an exact test
_MOST_LOPSIDED = 1000  # beyond this ratio of sizes, the bound on the rounding of Welch's t is loose
_LONGEST_SET = 1e9  # nanoseconds, since Ctrl-C is heard only between kernels
_LARGEST_SET = 2**22  # values
_MOST_COUNTED = 2**24  # by a single
_MOST_PICKED = 3500  # rows; longer sums outgrow the cache, and singles leave most verdicts open
_LEAST_RANGE_OF_SINGLES = 1e-30  # nearer to their underflow they have fewer digits
_WIDEST = 1e6  # least gaps; the squares of larger decimals part by less than doubles can tell
_NONE_LISTED = np.empty((0, 0), np.uint32)


def _form_of(statistic: Statistic, kind: str, sizes: list[int]) -> int | None:
    """The score that rises with a statistic, whose ranks or differences have been taken."""
    sums = statistic.rises_with
    if kind == "samples":
        return scores.SIGNED if Sum.SIGNED in sums else None
    if kind == "pairings":
        return scores.PRODUCTS if Sum.PRODUCTS in sums else None
    if Sum.BETWEEN_SQUARES in sums:
        return scores.BETWEEN if max(sizes) > 1 else None
    if Sum.FIRST in sums or (Sum.BALANCED_FIRST in sums and sizes[0] == sizes[1]):
        return scores.SUM
    return scores.WELCH if Sum.WELCH in sums and max(sizes) <= _MOST_LOPSIDED * min(sizes) else None


def _listed(form: int, sizes: list[int], picked: int, most: float) -> Array | None:
    """Every arrangement as the kernel takes it, if the test is exact. None if they are too many."""
    cells = {scores.SIGNED: [[1, 1]] * picked, scores.PRODUCTS: [[picked]]}.get(form, [sizes])
    design = Design((), np.array(cells), (), ordered=form == scores.PRODUCTS)
    if (count := design.arrangements[0]) > most:
        return _NONE_LISTED
    if count * design.count > _MOST_LISTED:
        return None
    orders = Enumeration(design).orders(0, int(count))
    listed = np.full((len(orders), picked + 1), picked, np.uint32)
    if form == scores.SIGNED:
        is_flipped = orders[:, ::2] % 2 == 1
        orders, listed[:, -1] = np.argsort(is_flipped), picked - is_flipped.sum(axis=1)
    listed[:, :-1] = orders[:, :picked] * scores.LANES
    return listed


@dataclass(frozen=True)
class InLanes:
    """The tests of the studies of one size. The kernel takes their samples in this ``order``.

    Values that are not ``drawn`` from distributions may be decimals, whose sums must tie exactly.
    """

    sizes: list[int]
    drawn: bool
    statistic: Statistic
    kind: PermutationType
    order: list[int]
    scoring: scores.Scoring
    rule: Rule
    listed: Array
    width: int
    cost: float
    key: Key

    @classmethod
    def of(
        cls,
        laws: Sequence[Distribution],
        job: PermutationTest,
        example: Samples,
        significance: float,
        n_studies: int,
        key: Key,
    ) -> "InLanes | None":
        """None if the statistic or the design needs the general path. There may be no ``laws``."""
        if job.statistic.users_own or job.statistic.labels:
            return None
        job, given = job.settled_by(example), [len(sample) for sample in example.arrays]
        sizes = given
        statistic, kind = job.fitted(job.statistic, example), cast(Any, job.kind)
        if kind == "samples":
            if statistic.of_differences is None or len(sizes) > 2:
                return None
            statistic, sizes = statistic.of_differences, sizes[:1]
        summed = statistic.ranked_once(example.arrays[: len(sizes)], kind)[0]
        if (form := _form_of(summed, kind, sizes)) is None:
            return None
        order = sorted(range(len(sizes)), key=sizes.__getitem__)
        picked = sum(sizes) - max(sizes) or sizes[0]
        if (listed := _listed(form, sorted(sizes), picked, job.run.n_resamples)) is None:
            return None
        count, exact = len(listed) or int(job.run.n_resamples), len(listed) > 0
        cost = 10 * sum(sizes) + count * (0.3 + 0.03 * picked)
        most = min(_LONGEST_SET / cost, _LARGEST_SET / sum(sizes))
        if most < BLOCK or count > _MOST_COUNTED or picked > _MOST_PICKED:
            return None
        width = int(min(most, studies_in_lanes(n_studies, min(sizes), count, exact)))

        is_mirrored = form in (scores.SUM, scores.WELCH) and order[0] == 1
        tail = _MIRRORED.get(job.tail, job.tail) if is_mirrored else job.tail
        enough = deciding_count(count, tail, significance, exact)
        rule = Rule(count, enough, lower=tail in ("less", "doubled"), upper=tail != "less")
        first, second = (0.0 if needs else -1.0 for needs in cast(Smooth, summed).needs_spread)
        is_whole = summed is not statistic or {law.discrete for law in laws} == {True}
        scoring = scores.Scoring(
            form, np.sort(sizes), is_whole, tail == "absolute", (first, second), EPSILON
        )
        cost *= 1 + 2 * BLOCK / width  # for idle lanes, and drawing the arrangements
        return cls(
            given, bool(laws), statistic, kind, order, scoring, rule, listed, width, cost, key
        )

    def keeps_ties(self, samples: Sequence[Array]) -> Array:
        """Which studies need no exact arithmetic, as decimals beside a huge outlier do."""
        kept = np.ones(len(samples[0]), bool)
        if self.statistic.kernel == "sums":
            for values in samples if self.kind == "pairings" else [np.hstack(samples)]:
                if (wide := np.flatnonzero(size_in_gaps(values) > _WIDEST)).size:
                    kept[wide] &= ~Decimals(values[wide]).is_decimal
        return kept

    def verdicts(self, samples: Sequence[Array], start: int) -> Array:
        """The table, from (studies, rows) samples whose first study, ``start``, begins a set."""
        first, second = self._picked_and_others(self._summed(samples))
        verdicts = np.full(len(first), OPEN, np.int8)

        def settle(scoring: scores.Scoring, precision: type) -> None:
            sets = (self.key, start // self.width, self.width, first, second)
            blank: Array = np.empty(0, precision)
            given = (*sets, scoring, self.rule, self.listed, blank, verdicts)
            spread(find_verdicts, -(-len(first) // self.width), *given, cost=self.cost * self.width)

        least, epsilon = (_LEAST_RANGE_OF_SINGLES,) * 2, float(np.finfo(np.float32).eps)
        settle(self.scoring._replace(least_range=least, epsilon=epsilon), np.float32)
        if OPEN in verdicts:
            settle(self.scoring, np.float64)
        exact = np.full(len(first), len(self.listed) > 0)
        return np.array([verdicts == REJECTS, verdicts == OPEN, exact])

    def _summed(self, samples: Sequence[Array]) -> Sequence[Array]:
        """The values that the kernel adds up: differences, ranks, or decimals made whole."""
        if self.kind == "samples":
            if len(samples) == 2:
                samples = [(np.subtract if self.drawn else differences)(samples[0], samples[1])]
            return self.statistic.ranked_once(self._whole(samples), self.kind)[1]
        ranked = self.statistic.ranked_once(samples, self.kind)[1]
        if self.kind == "pairings":  # each variable has units of its own
            return [*self._whole(ranked[:1]), *self._whole(ranked[1:])]
        return self._whole(ranked)

    def _whole(self, samples: Sequence[Array]) -> Sequence[Array]:
        if self.drawn:
            return samples
        ends = np.cumsum([sample.shape[1] for sample in samples[:-1]], dtype=np.int64)
        return np.split(Decimals(np.concatenate(samples, axis=1)).scaled, ends, axis=1)

    def _picked_and_others(self, samples: Sequence[Array]) -> tuple[Array, Array]:
        *smaller, largest = (np.ascontiguousarray(samples[at]) for at in self.order)
        if not smaller:
            return largest, np.empty((len(largest), 0))
        return smaller[0] if len(smaller) == 1 else np.concatenate(smaller, axis=1), largest
