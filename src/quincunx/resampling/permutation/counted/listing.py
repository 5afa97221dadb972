"""Every table of counts that a test can make, with its chance, listed one cell at a time."""

from collections.abc import Callable

import numpy as np

from quincunx.arrays import Array

_LOG_OF_LEAST = -745.0  # a smaller chance is 0 as a float
# No count of these laws lies further from its mean, in standard deviations and then in ones,
# with a chance that a float can hold.
_DEVIATIONS, _MARGIN = 40, 200


class TooManyTablesError(Exception):
    pass


class Listing:
    """(tables, cells) and the log of each table's chance. It holds ``most`` values at most."""

    def __init__(self, cells: int, most: int) -> None:
        self.tables, self.log_chances, self.most = np.zeros((1, cells)), np.zeros(1), most

    def hypergeometric(self, cell: int, total: Array, marked: Array, draws: Array) -> None:
        """The cell counts the marked items among draws without replacement."""
        spare, share = total - marked - draws, marked / np.maximum(total, 1)
        variance = draws * share * (1 - share) * (total - draws) / np.maximum(total - 1, 1)
        self._branch(
            cell,
            (np.maximum(-spare, 0), np.minimum(marked, draws), draws * share, variance),
            lambda k, t: (marked[t] - k + 1) * (draws[t] - k + 1) / (k * (spare[t] + k)),
        )

    def binomial(self, cell: int, trials: Array, ways: int) -> None:
        """The cell counts the trials that take one of so many ways."""
        self._branch(
            cell,
            (trials * (ways == 1), trials, trials / ways, trials * (ways - 1) / ways**2),
            lambda k, t: (trials[t] - k + 1) / (k * (ways - 1)),
        )

    def _branch(
        self, cell: int, law: tuple[Array, ...], ratio: Callable[[Array, Array], Array]
    ) -> None:
        """Follow each table with every count that its cell can have.

        ``law`` is the least and the greatest count, the mean and the variance, for each table.
        ``ratio(k, tables)`` is the chance of k over that of k - 1, which unlike factorials keeps
        its digits for large counts.
        """
        least, greatest, mean, variance = law
        reach = _DEVIATIONS * np.sqrt(variance) + _MARGIN
        low = np.maximum(least, np.floor(mean - reach))
        sizes = (np.minimum(greatest, np.ceil(mean + reach)) - low + 1).astype(np.int64)
        if sizes.sum() == sizes.size:
            self.tables[:, cell] = low
            return
        if sizes.sum(dtype=float) * self.tables.shape[1] > self.most:
            raise TooManyTablesError
        parent, starts = np.repeat(np.arange(sizes.size), sizes), np.cumsum(sizes) - sizes
        counts = low[parent] + np.arange(parent.size) - starts[parent]
        with np.errstate(all="ignore"):
            steps = np.log(ratio(counts, parent))
        steps[starts] = 0.0
        steps[starts[1:]] = -np.add.reduceat(steps, starts)[:-1]  # so that the running sum is small
        logs = np.cumsum(steps)
        logs -= np.maximum.reduceat(logs, starts)[parent]
        logs += (self.log_chances - np.log(np.add.reduceat(np.exp(logs), starts)))[parent]
        kept = logs > _LOG_OF_LEAST
        self.tables, self.log_chances = self.tables[parent[kept]], logs[kept]
        self.tables[:, cell] = counts[kept]
