"""Slow, obvious statistics of distances, and data to try them on."""

import itertools

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform


def distances(n, seed=0, tied=False):
    """Euclidean ones, or city blocks on a coarse grid of tenths, which tie."""
    rng = np.random.default_rng(seed)
    if tied:
        return squareform(pdist(rng.integers(0, 3, (n, 2)) / 10 + 0.7, "cityblock"))
    return squareform(pdist(rng.normal(size=(n, 3))))


def pseudo_f(matrix, groups):
    n, labels = len(matrix), np.unique(groups)
    within = sum(
        np.square(matrix[np.ix_(groups == g, groups == g)]).sum() / (2 * np.sum(groups == g))
        for g in labels
    )
    between = np.square(matrix).sum() / (2 * n) - within
    return between / (labels.size - 1) / (within / (n - labels.size))


def correlation(a, b, order, name="pearson"):
    upper = np.triu_indices(len(a), 1)
    x, y = a[upper], b[np.ix_(order, order)][upper]
    if name == "spearman":
        x, y = stats.rankdata(x.round(12)), stats.rankdata(y.round(12))
    return np.corrcoef(x, y)[0, 1]


def orders_within(strata):
    """Every order that keeps each unit in its stratum, beginning with the identity."""
    groups = [np.flatnonzero(strata == s) for s in np.unique(strata)]
    for parts in itertools.product(*map(itertools.permutations, groups)):
        order = np.empty(strata.size, int)
        order[np.concatenate(groups)] = np.concatenate(parts)
        yield order


def random_order(strata, rng):
    order = np.empty(strata.size, int)
    order[np.argsort(strata, kind="stable")] = np.lexsort((rng.random(strata.size), strata))
    return order
