"""``qx.mantel``."""

import functools
from typing import Any, Literal

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.data.options import Alternative, as_choice
from quincunx.kernels.distances.products import (
    TOGETHER,
    reordered_products,
    small_reordered_products,
)
from quincunx.resampling.distances.matrices import Distances, read_distances, reordered
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.resampling.permutation.design import Design
from quincunx.resampling.permutation.labels import design_of_labels
from quincunx.resampling.permutation.running import Run
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.tails import Tails, TwoSided, as_tail
from quincunx.runner import Runner, Task, spread
from quincunx.seeds import Seed, key_from
from quincunx.statistics.ranks import midranks

_FEW_UNITS = 512  # up to here the ends of rows cost more than reading a matrix for each order
_LONGEST_ITEM = 2e8  # nanoseconds, since Ctrl-C is heard only between kernels


def _standardised(matrix: Array, scale: float, ranked: bool) -> tuple[Array, float]:
    """The condensed distances, centred and of length 1, and their mean over their spread."""
    from scipy.spatial.distance import squareform

    values = squareform(matrix, checks=False)
    if ranked:
        values = midranks(values)
    else:
        values *= scale
    mean = values.mean()
    values -= mean
    values -= values.mean()
    length = np.sqrt(np.einsum("i,i", values, values))
    spread = length / np.sqrt(values.size)
    if not spread > 4 * EPSILON * mean:  # all are equal, but for rounding
        return values * np.nan, 0.0
    values /= length
    return values, 0.0 if ranked else mean / spread


class _Correlation(Scorer):
    """Both matrices are in the order of the design's units. The second is the one reordered."""

    knows_its_null = True

    def __init__(
        self, fixed: Array, moved: Array, offset: float, design: Design, tail: str
    ) -> None:
        from scipy.spatial.distance import squareform

        self.design, self.fixed, self.moved, n = design, fixed, squareform(moved), design.count
        self.cost = 10.0 * n + 0.3 * fixed.size
        self.together = int(np.clip(_LONGEST_ITEM // self.cost, 1, TOGETHER))
        observed = self._products(np.arange(n, dtype=np.uint32)[None])
        centre = self._null_mean(squareform(fixed)) if tail == "absolute" else 0.0
        # Rounding the distances moves a correlation, and so does adding up its terms.
        tolerance = np.array([8 * EPSILON * (2 + offset + np.sqrt(n))])
        self.tails = Tails(tail, observed, np.array([centre]), tolerance, np.ones(1))

    def _null_mean(self, fixed: Array) -> float:
        """A pair is as likely to become any other pair of the same two strata."""
        starts, sizes = self.design.edges[:-1], np.diff(self.design.edges)
        first, second = (
            np.add.reduceat(np.add.reduceat(matrix, starts, axis=1), starts, axis=0)
            for matrix in (fixed, self.moved)
        )
        pairs = np.outer(sizes, sizes) - np.diag(sizes)
        return float((first * second / np.maximum(pairs, 1)).sum() / 2)

    def task(self, arrangements: Arrangements) -> Task:
        compute = functools.partial(self._scores, arrangements)
        return Task(compute, self.cost, 4 * self.design.count, self.together)

    def _scores(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        return self._products(arrangements.orders(start, stop))[None]

    def _products(self, orders: Array) -> Array:
        sums, items = np.empty(len(orders)), -(-len(orders) // self.together)
        arguments = (self.together, orders, self.fixed, self.moved, sums)
        kernel = reordered_products if len(self.moved) > _FEW_UNITS else small_reordered_products
        spread(kernel, items, *arguments, cost=self.together * self.cost)
        return sums

    def values(self, scores: Array) -> Array:
        return np.asarray(np.clip(scores, -1.0, 1.0))


def _in_order_of(first: Distances, second: Distances) -> Array:
    """For each unit of the first matrix, its row of the second."""
    positions = first.positions_in(second.labels, second.name)
    if positions is not None:
        second.positions_in(first.labels, first.name)  # neither may have a unit to spare
    if first.size != second.size:
        raise ValueError(
            f"{first.name} has {first.size:,} units and {second.name} has {second.size:,}, but "
            "they must be distances between the same units"
        )
    return np.arange(first.size) if positions is None else positions


def mantel(
    a: Any,
    b: Any,
    statistic: Literal["pearson", "spearman"] = "pearson",
    *,
    strata: Any = None,
    alternative: Alternative = "greater",
    two_sided: TwoSided = "doubled",
    n_resamples: float = 9999,
    stop_at: float | None = None,
    stop_after: int | None = None,
    keep: bool | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> NullTestResult:
    """Test whether two sets of distances between the same units are correlated.

    The units of one matrix are shuffled, its rows and columns together. The null hypothesis is that
    they are exchangeable, which they are not if both matrices follow space or a phylogeny.

    Parameters
    ----------
    a, b : square matrices, condensed ones as from ``scipy.spatial.distance.pdist``, data frames, or
        scikit-bio's. If both have labels, units are matched by them.
    statistic : "pearson", or "spearman" to correlate the ranks of the distances.
    strata : a label for each unit, in the order of ``a``, or a Series to look up by the matrices'
        labels. Units are shuffled only within a stratum.
    alternative : by default "greater": units that are near in one matrix are near in the other.
    two_sided, n_resamples, stop_at, stop_after, keep, rng, executor, progress : as in
        `permutation_test`. If there are no more orders than ``n_resamples``, all are counted.

    References
    ----------
    Mantel (1967), The detection of disease clustering and a generalized regression approach, Cancer
    Research 27, 209-220.

    Examples
    --------
    >>> import quincunx as qx
    >>> from scipy.spatial.distance import pdist
    >>> km, pitch = [[0], [1], [3], [7], [12]], [[4.1], [4.4], [4.3], [5.2], [5.9]]
    >>> test = qx.mantel(pdist(km), pdist(pitch))
    >>> print(round(test.statistic, 2), round(test.pvalue * 120))
    0.95 3
    """
    name = as_choice(statistic, "statistic", ("pearson", "spearman"))
    tail, key = as_tail(alternative, two_sided, "greater"), key_from(rng)
    run = Run.checked(n_resamples, keep, stop_at, None, Runner(executor, progress), stop_after)
    first, second = read_distances(a, "a"), read_distances(b, "b")
    positions = _in_order_of(first, second)
    (blocks,) = (second if first.labels is None else first).codes(strata=strata)
    words = f"{first.size:,} units shuffled"
    if blocks is not None:
        if blocks.max() + 1 == first.size:
            raise ValueError("every stratum holds a single unit, so nothing can be permuted")
        words += f" within {blocks.max() + 1:,} strata"
    design = design_of_labels(None, blocks, first.size)
    (fixed, offset), (moved, other) = (
        _standardised(reordered(read.matrix, order), read.scale, name == "spearman")
        for read, order in ((first, design.pool[0]), (second, positions[design.pool[0]]))
    )
    scorer = _Correlation(fixed, moved, offset + other, design, tail)
    outcome = run.of(scorer, scorer.values(scorer.tails.observed[0]), key)
    del scorer.fixed, scorer.moved  # the result keeps the scorer, for its null distribution
    return outcome.result(
        title="Mantel test", label=f"{name.capitalize()} correlation of distances", design=words
    )
