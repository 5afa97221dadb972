"""``qx.permanova``."""

import functools
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import EPSILON, Array
from quincunx.data.labels import cross, sort_by
from quincunx.kernels.distances.within import (
    TOGETHER,
    WORD,
    deal_labels,
    row_squares,
    within_by_pairs,
    within_by_tables,
)
from quincunx.resampling.distances.matrices import Distances, read_distances
from quincunx.resampling.null_result import NullTestResult
from quincunx.resampling.permutation.arrangements import Arrangements
from quincunx.resampling.permutation.labels import design_of_labels
from quincunx.resampling.permutation.running import Run
from quincunx.resampling.permutation.scorers import Scorer
from quincunx.results.base import brief
from quincunx.results.tails import Tails
from quincunx.runner import Runner, Task, spread
from quincunx.runner.steps import steps
from quincunx.seeds import Seed, key_from

if TYPE_CHECKING:
    import pandas as pd

_CACHED_UNITS = 256  # the most whose matrix stays in the second-level cache
_MOST_LABELS = 2**16  # they are held in 16 bits
_SHARING_TABLES = 512  # replicates, enough that making the tables is a small part of their time


@dataclass(frozen=True, eq=False, repr=False)
class PermanovaResult(NullTestResult):
    """A `NullTestResult` whose statistic is the pseudo-F.

    Attributes
    ----------
    r_squared : the share of the sum of squared distances that lies between the groups.
    df : of the pseudo-F's numerator and denominator.
    """

    r_squared: float
    df: tuple[int, int]

    def summary(self) -> "pd.DataFrame":
        """One row: the pseudo-F, r-squared, and the p-value with its Monte Carlo limits."""
        table = super().summary()
        table.insert(1, "r_squared", self.r_squared)
        return table

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n  r-squared {brief(self.r_squared)}"


class _WithinGroups(Scorer):
    """The score is minus the sum of squares within groups, with which the pseudo-F rises."""

    knows_its_null = True

    def __init__(self, distances: Distances, groups: Array, strata: Array | None) -> None:
        self.design, self.matrix = design_of_labels(groups, strata), distances.matrix
        self.scale, self.order, n = distances.scale, self.design.pool[0], distances.size
        self.groups, self.sizes = groups[self.order], np.bincount(groups)
        self.df = (self.sizes.size - 1, n - self.sizes.size)
        squares = np.empty(n)
        spread(row_squares, n, self.matrix, self.scale, squares, cost=0.2 * n)
        self.total = squares.sum() / n
        # In nanoseconds: a pair that is fetched, and a row's look-ups for one word of columns.
        pairs = (self.sizes * (self.sizes - 1) / 2).sum()
        by_pairs = 3.0 * n + pairs * (0.6 if n <= _CACHED_UNITS else 2.0)
        by_tables = 2.0 * n + 2.5 * (n + WORD) * n / (2 * WORD)
        self.uses_tables = by_tables < by_pairs and self.sizes.size <= _MOST_LABELS
        self.cost = by_tables if self.uses_tables else by_pairs
        within = self._by_pairs(np.arange(n, dtype=np.uint32)[None])
        observed = -within if self.total else within * np.nan
        # Rounding errors grow as the root of the number of terms that are added in turn.
        tolerance = 8 * EPSILON * (2 + np.sqrt(n)) * within
        self.tails = Tails("greater", observed, np.zeros(1), tolerance, np.ones(1))

    def task(self, arrangements: Arrangements) -> Task:
        compute, n = functools.partial(self._scores, arrangements), len(self.matrix)
        if not self.uses_tables:
            return Task(compute, self.cost + n, 4 * n)
        return Task(compute, self.cost + n, 6.2 * n, _SHARING_TABLES)

    def _scores(self, arrangements: Arrangements, start: int, stop: int) -> Array:
        orders = arrangements.orders(start, stop)
        return -(self._by_tables if self.uses_tables else self._by_pairs)(orders)[None]

    def _by_pairs(self, orders: Array) -> Array:
        sums, given = np.empty(len(orders)), (*sort_by(self.groups), self.order, self.matrix)
        spread(within_by_pairs, len(orders), orders, *given, self.scale, sums, cost=self.cost)
        return sums

    def _by_tables(self, orders: Array) -> Array:
        (count, n), items = orders.shape, -(-len(orders) // TOGETHER)
        labels = np.empty((n, items * TOGETHER), np.uint16)
        spread(deal_labels, items, orders, self.order, self.groups, labels, cost=TOGETHER * n)
        # Early columns have the most rows below them, so long and short items take turns.
        columns = np.arange(0, n - 1, WORD)
        columns = np.column_stack([columns, columns[::-1]]).ravel()[: columns.size]
        sums, cost = np.zeros((columns.size, count)), self.cost * count / columns.size
        for some in steps(columns.size, cost):
            given = (columns[some], self.matrix, self.scale, labels, 1 / self.sizes, sums[some])
            spread(within_by_tables, len(sums[some]), *given, cost=cost)
        return np.asarray(sum(sums))

    def values(self, scores: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray((self.total + scores) / abs(scores) * (self.df[1] / self.df[0]))


def permanova(
    distances: Any,
    groups: Any,
    *,
    strata: Any = None,
    n_resamples: float = 9999,
    stop_at: float | None = None,
    stop_after: int | None = None,
    keep: bool | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> PermanovaResult:
    """Test whether groups differ, from the distances between their units.

    The pseudo-F compares squared distances between and within groups as an analysis of variance
    does, and is that F for the Euclidean distances of one variable. The null hypothesis is that the
    labels are exchangeable, so groups that differ only in spread can be found to differ too.

    Parameters
    ----------
    distances : a square matrix, a condensed one as from ``scipy.spatial.distance.pdist``, a data
        frame, or a scikit-bio ``DistanceMatrix``.
    groups : the label of each unit. A Series or dict is looked up by the matrix's own labels.
    strata : likewise. Labels are shuffled only within a stratum.
    n_resamples, stop_at, stop_after, keep, rng, executor, progress : as in `permutation_test`. If
        there are no more arrangements than ``n_resamples``, all are counted.

    Returns
    -------
    A `PermanovaResult`, with ``statistic``, ``r_squared`` and ``pvalue``.

    References
    ----------
    Anderson (2001), A new method for non-parametric multivariate analysis of variance, Austral
    Ecology 26, 32-46.

    Examples
    --------
    >>> import quincunx as qx
    >>> from scipy.spatial.distance import pdist
    >>> species = [[9, 0, 2], [7, 1, 3], [8, 2, 0], [1, 6, 4], [0, 9, 3], [2, 5, 6]]
    >>> test = qx.permanova(pdist(species, "braycurtis"), ["dry"] * 3 + ["wet"] * 3)
    >>> print(round(test.r_squared, 2), test.pvalue, test.exact)
    0.85 0.1 True
    """
    run = Run.checked(n_resamples, keep, stop_at, None, Runner(executor, progress), stop_after)
    key = key_from(rng)
    read = read_distances(distances, "distances")
    labels, blocks = read.codes(groups=groups, strata=strata)
    if labels is None:
        raise TypeError("groups is None but must have a label for each unit")
    count = int(labels.max()) + 1
    if count in (1, read.size):
        raise ValueError(
            f"groups has {count:,} different label(s) for {read.size:,} units, but needs at least "
            "two groups, and one of them with several units"
        )
    design = f"{count:,} groups shuffled among {read.size:,} units"
    if blocks is not None:
        if cross(blocks, labels).max() == blocks.max():
            raise ValueError("no stratum holds more than one group, so nothing can be permuted")
        design += f" within {blocks.max() + 1:,} strata"
    scorer = _WithinGroups(read, labels, blocks)
    score = scorer.tails.observed[0]
    result = run.of(scorer, scorer.values(score), key).result(
        title="PERMANOVA", label="pseudo-F", design=design
    )
    del scorer.matrix  # the result keeps the scorer, for its null distribution
    shared = {field.name: getattr(result, field.name) for field in fields(result)}
    share = float(1 + score / scorer.total) if scorer.total else np.nan
    return PermanovaResult(**shared, r_squared=share, df=scorer.df)
