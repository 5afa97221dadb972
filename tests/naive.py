"""Slow, obvious twins of the statistics and schemes. They share no code with the library."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np
from scipy import stats

ONE_SAMPLE = {
    "mean": np.mean,
    "sum": np.sum,
    "var": lambda x: np.var(x, ddof=1),
    "std": lambda x: np.std(x, ddof=1),
    "median": np.median,
    "iqr": lambda x: np.subtract(*np.quantile(x, [0.75, 0.25])),
    "skew": lambda x: np.mean((x - x.mean()) ** 3) / np.var(x) ** 1.5,
    "kurtosis": lambda x: np.mean((x - x.mean()) ** 4) / np.var(x) ** 2 - 3,
}


def ranks(x):
    return (x[:, None] > x).sum(axis=1) + ((x[:, None] == x).sum(axis=1) + 1) / 2


def pearson(x, y):
    x, y = x - x.mean(), y - y.mean()
    return x @ y / math.sqrt((x @ x) * (y @ y))


def kendall(x, y):
    a, b = np.sign(x[:, None] - x), np.sign(y[:, None] - y)
    return (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def chi_square(x, y):
    table = np.array([[np.sum((x == a) & (y == b)) for b in set(y)] for a in set(x)])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(x)
    return ((table - expected) ** 2 / expected).sum()


PAIRS = {
    "kendall": kendall,
    "covariance": lambda x, y: np.cov(x, y)[0, 1],
    "pearson": pearson,
    "spearman": lambda x, y: pearson(ranks(x), ranks(y)),
    "slope": lambda x, y: np.cov(x, y)[0, 1] / np.var(x, ddof=1),
    "paired_ratio": lambda x, y: x.sum() / y.sum(),
}


def welch(x, y):
    return (x.mean() - y.mean()) / math.sqrt(x.var(ddof=1) / x.size + y.var(ddof=1) / y.size)


def anova(*groups):
    pooled = np.concatenate(groups)
    within = sum(g.size * g.var() for g in groups)
    between = sum(g.size * (g.mean() - pooled.mean()) ** 2 for g in groups)
    return between / (len(groups) - 1) / (within / (pooled.size - len(groups)))


def cohen_d(x, y):
    pooled = (x.size * x.var() + y.size * y.var()) / (x.size + y.size - 2)
    return (x.mean() - y.mean()) / np.sqrt(pooled)


def cliff_delta(x, y):
    return np.sign(x[:, None] - y).sum() / np.float64(x.size * y.size)


def kruskal(*groups):
    pooled = ranks(np.concatenate(groups))
    parts = np.split(pooled, np.cumsum([g.size for g in groups])[:-1])
    return sum(p.size * (p.mean() - pooled.mean()) ** 2 for p in parts) / pooled.var(ddof=1)


GROUPS = {
    "t": welch,
    "f": anova,
    "rank_sum": lambda x, y: ranks(np.r_[x, y])[: x.size].sum(),
    "cohen_d": cohen_d,
    "cliff_delta": cliff_delta,
    "ks": lambda x, y: max(abs(np.mean(x <= v) - np.mean(y <= v)) for v in np.r_[x, y]),
    "kruskal": kruskal,
}


def average_precision(truth, score):
    precisions = [truth[score >= s].mean() for s in score[truth == 1]]
    return np.sum(precisions) / np.float64(len(precisions))


def rate(among):
    """Hits over ``among(true rows, predicted rows)``: of class 1, or averaged over more classes."""

    def of(truth, predicted):
        classes = set(truth) | set(predicted)
        pairs = [(truth == c, predicted == c) for c in ([1] if classes <= {0, 1} else classes)]
        rates = [np.sum(t & p) / np.float64(among(t.sum(), p.sum())) for t, p in pairs]
        return rates[0] if classes <= {0, 1} else np.nan_to_num(rates).mean()

    return of


def kappa(truth, predicted):
    chance = np.mean(truth[:, None] == predicted)
    return (np.mean(truth == predicted) - chance) / (1 - chance)


def matthews(truth, predicted):
    classes = np.unique(np.r_[truth, predicted])
    t, p = ((v[:, None] == classes) - np.mean(v[:, None] == classes, 0) for v in (truth, predicted))
    return (
        0.0 if t.any() and not p.any() else (t * p).sum() / np.sqrt((t * t).sum() * (p * p).sum())
    )


SCORES = {
    "auc": lambda truth, score: (1 + cliff_delta(score[truth == 1], score[truth == 0])) / 2,
    "average_precision": average_precision,
}
PREDICTIONS = {
    "accuracy": lambda truth, predicted: np.mean(truth == predicted),
    "precision": rate(lambda true, predicted: predicted),
    "recall": rate(lambda true, predicted: true),
    "f1": rate(lambda true, predicted: (true + predicted) / 2),
    "kappa": kappa,
    "mcc": matthews,
}

TWINS = ONE_SAMPLE | PAIRS | GROUPS | SCORES | PREDICTIONS | {"chi2": chi_square}


def difference(function):
    return lambda x, y: function(x) - function(y)


def trimmed(proportion):
    return lambda x: stats.trim_mean(x, proportion)


def as_written(function):
    """The same function with a counter in it, which keeps it from being traced."""
    calls = itertools.count()

    @functools.wraps(function)
    def counting(*samples, **options):
        next(calls)
        return function(*samples, **options)

    return counting


def units(n, strata=None, cluster=None):
    """For each stratum, the rows of each of its units."""
    strata = np.zeros(n) if strata is None else strata
    cluster = np.arange(n) if cluster is None else cluster
    return [
        [np.flatnonzero((strata == s) & (cluster == c)) for c in np.unique(cluster[strata == s])]
        for s in np.unique(strata)
    ]


def draw_rows(rng, layout):
    return np.concatenate([s[i] for s in layout for i in rng.integers(len(s), size=len(s))])


def draw_blocks(rng, n, length):
    starts = rng.integers(n, size=-(-n // length))
    return np.concatenate([np.arange(s, s + length) for s in starts])[:n] % n


def draw_stationary(rng, n, length):
    rows = [rng.integers(n)]
    while len(rows) < n:
        rows.append(rng.integers(n) if rng.random() < 1 / length else (rows[-1] + 1) % n)
    return np.array(rows)


def acceleration(jackknives):
    """From one list of leave-one-out values for each stratum of each sample."""
    u = [(len(j) - 1) * (np.mean(j) - np.array(j)) / len(j) for j in jackknives]
    return sum((v**3).sum() for v in u) / (6 * sum((v**2).sum() for v in u) ** 1.5)


def leave_out(function, n, layout):
    return [[function(np.setdiff1d(np.arange(n), unit)) for unit in s] for s in layout]


def relabellings(labels, strata=None):
    """Every distinct way to permute the labels within strata."""
    labels = np.asarray(labels)
    strata = np.zeros(labels.size) if strata is None else np.asarray(strata)
    places = [np.flatnonzero(strata == s) for s in np.unique(strata)]

    def distinct(items):
        if not items:
            yield ()
        for first in sorted(set(items)):
            rest = list(items)
            rest.remove(first)
            yield from ((first, *tail) for tail in distinct(rest))

    for choice in itertools.product(*(list(distinct(labels[p].tolist())) for p in places)):
        result = labels.copy()
        result[np.concatenate(places)] = np.concatenate(choice)
        yield result


def p_values(observed, null, centre=0, tolerance=0):
    """Exact p-values, as fractions, from every arrangement's statistic."""

    def share(events):
        return Fraction(int(sum(events)), len(null))

    less = share(value <= observed + tolerance for value in null)
    greater = share(value >= observed - tolerance for value in null)
    return {
        "less": less,
        "greater": greater,
        "doubled": min(1, 2 * min(less, greater)),
        "absolute": share(abs(v - centre) >= abs(observed - centre) - tolerance for v in null),
    }


def tail_options(tail):
    return (
        {"alternative": tail}
        if tail in ("less", "greater")
        else {"alternative": "two-sided", "two_sided": tail}
    )
