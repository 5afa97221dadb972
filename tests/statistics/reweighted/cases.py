"""Tied data for each statistic of reweighted rows, and its twin on any number of samples."""

import numpy as np

from tests import naive

OF_GROUPS = ["cliff_delta", "ks", "kruskal", "rank_sum"]
OF_PAIRS = ["kendall", "spearman", "chi2"]
CLASSIFIERS = [*naive.SCORES, *naive.PREDICTIONS]
# (name, classes or groups, samples in a row)
CASES = [
    *((name, 2, 1) for name in OF_GROUPS),
    ("kruskal", 4, 1),
    *((name, 3, 2) for name in OF_PAIRS),
    *((name, 2, width) for name in CLASSIFIERS for width in (2, 3)),
    *((name, 4, width) for name in naive.PREDICTIONS for width in (2, 3)),
]


def samples_of(rng, name, classes, width, n):
    """Groups of unequal sizes, or paired samples in which every class occurs."""
    if width == 1:
        return [(rng.normal(size=n + 2 * g) + g / 2).round(1) for g in range(classes)]
    truth = rng.permutation(np.arange(n) % classes) * 1.0
    if name in naive.PREDICTIONS or name == "chi2":
        rivals = [np.where(rng.random(n) < 0.4, truth, rng.permutation(truth)) for _ in "pq"]
    else:
        rivals = [(truth + rng.normal(size=n)).round(1), (truth + 2 * rng.normal(size=n)).round()]
    return [truth, *rivals[: width - 1]]


@np.errstate(all="ignore")
def twin(name, *samples):
    function = naive.TWINS[name]
    if name in CLASSIFIERS and len(samples) == 3:
        return function(*samples[:2]) - function(samples[0], samples[2])
    return function(*samples)
