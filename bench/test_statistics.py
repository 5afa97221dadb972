"""The statistics of classifiers, ranks and tables, each beside the fastest way to get it elsewhere.

Rivals are timed on their resampling alone, and ours with the default interval or p-value.
"""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import quincunx as qx
from bench.agreement import same_law
from bench.timing import shortened

B = 9999


def scored(n):
    rng = np.random.default_rng(n)
    truth = 1 * (rng.random(n) < 0.3)
    return truth, truth + rng.normal(size=n)


def predicted(n, classes):
    rng = np.random.default_rng(n)
    truth = rng.integers(classes, size=n)
    return truth, np.where(rng.random(n) < 0.6, truth, rng.integers(classes, size=n))


def normal(n, count=2):
    return tuple(np.random.default_rng(n).normal(size=(count, n)))


def auc_of_counts(counts, truth):
    positives = counts * truth
    below = np.cumsum(counts - positives)
    return positives @ below / (positives.sum() * below[-1])


def precision_of_counts(counts, truth):
    positives = counts * truth
    found = np.cumsum(positives)
    return positives @ (found / np.maximum(np.cumsum(counts), 1)) / found[-1]


def sorted_once(truth, score, of_counts, count):
    rng, n = np.random.default_rng(1), truth.size
    truth = truth[np.argsort(score)]
    draws = (np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(count))
    return np.array([of_counts(counts, truth) for counts in draws])


def resampled(data, function, count):
    rng, n = np.random.default_rng(1), data[0].size
    draws = (rng.integers(n, size=n) for _ in range(count))
    return np.array([function(*(sample[rows] for sample in data)) for rows in draws])


@pytest.mark.parametrize(("n", "floor"), [(100, None), (50_000, 30)])
@pytest.mark.parametrize("name", ["auc", "average_precision"])
def test_bootstrap_scores(race, name, n, floor):
    truth, score = scored(n)
    of_counts, sign = (auc_of_counts, 1) if name == "auc" else (precision_of_counts, -1)
    metric = metrics.roc_auc_score if name == "auc" else metrics.average_precision_score
    rivals = {
        "NumPy, sorted once": shortened(
            lambda b: sorted_once(truth, sign * score, of_counts, b), B, 2e-5 + 1e-8 * n
        ),
        "scikit-learn": shortened(lambda b: resampled((truth, score), metric, b), B, 0.02),
    }
    race(
        lambda: qx.bootstrap((truth, score), name, rng=1).bootstrap_distribution,
        rivals,
        agree=same_law,
        floor=floor,
    )


def from_tables(name, tables):
    """A statistic of (replicates, classes, classes) counts."""
    hits, true, given = np.einsum("rii->ri", tables), tables.sum(2), tables.sum(1)
    n, chance = true.sum(1), (true * given).sum(1)
    if name == "accuracy":
        return hits.sum(1) / n
    if name == "kappa":
        return (n * hits.sum(1) - chance) / (n * n - chance)
    if name == "mcc":
        spreads = (n * n - (true * true).sum(1)) * (1.0 * n * n - (given * given).sum(1))
        return (n * hits.sum(1) - chance) / np.sqrt(spreads)
    if name == "chi2":
        return n * ((tables**2 / (true[:, :, None] * given[:, None])).sum((1, 2)) - 1)
    rates = hits / {"precision": given, "recall": true, "f1": (true + given) / 2}[name]
    return rates[:, 1] if rates.shape[1] == 2 else rates.mean(1)


def table_of(truth, given):
    """It takes the classes to be 0, 1, ..., and so is ten times as quick as SciPy's `crosstab`."""
    classes = max(truth.max(), given.max()) + 1
    return np.bincount(classes * truth + given, minlength=classes**2).reshape(classes, -1)


def multinomial_tables(data, name, count):
    table = table_of(*data)
    drawn = np.random.default_rng(1).multinomial(table.sum(), table.ravel() / table.sum(), count)
    return from_tables(name, drawn.reshape(count, *table.shape))


@pytest.mark.parametrize(("n", "classes"), [(100, 2), (5000, 10), (1_000_000, 2)])
@pytest.mark.parametrize("name", ["accuracy", "f1", "mcc", "chi2"])
def test_bootstrap_tables(race, name, n, classes):
    data = predicted(n, classes)
    race(
        lambda: qx.bootstrap(data, name, rng=1).bootstrap_distribution,
        {"NumPy, multinomial tables": lambda: multinomial_tables(data, name, B)},
        agree=same_law,
    )


def random_tables(data, name):
    table = table_of(*data)
    law = stats.random_table(table.sum(1), table.sum(0), seed=1)
    return from_tables(name, law.rvs(B))


@pytest.mark.parametrize(("n", "classes"), [(100, 2), (5000, 10), (1_000_000, 2)])
@pytest.mark.parametrize("name", ["kappa", "chi2"])
def test_permute_tables(race, name, n, classes):
    data = predicted(n, classes)
    race(
        lambda: qx.permutation_test(data, name, rng=1).null_distribution,
        {"SciPy, random tables": lambda: random_tables(data, name)},
        agree=same_law,
    )


def cohen_d(x, y, axis):
    return (x.mean(axis) - y.mean(axis)) / np.sqrt((x.var(axis, ddof=1) + y.var(axis, ddof=1)) / 2)


def cliff_delta(x, y, axis):
    u = stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic
    return 2 * u / (x.shape[axis] * y.shape[axis]) - 1


def ks(x, y, axis):
    """SciPy's own function spends most of its time on a p-value, which is not wanted here."""
    n, m = x.shape[axis], y.shape[axis]
    pool = np.concatenate([x, y], axis)
    order = pool.argsort(axis)
    gaps = np.where(order < n, 1 / n, -1 / m).cumsum(axis)[..., :-1]
    return abs(gaps * (np.diff(np.take_along_axis(pool, order, axis)) > 0)).max(axis)


FOR_SCIPY = {
    "cohen_d": cohen_d,
    "cliff_delta": cliff_delta,
    "ks": ks,
    "kruskal": lambda *groups, axis: stats.kruskal(*groups, axis=axis).statistic,
    "kendall": lambda x, y: stats.kendalltau(x, y, method="asymptotic").statistic,
    "iqr": lambda x, axis: stats.iqr(x, axis=axis),
    "auc": lambda t, s, axis: (
        ((stats.rankdata(s, axis=axis) * t).sum(axis) / t.sum(axis) - (t.sum(axis) + 1) / 2)
        / (1 - t).sum(axis)
    ),
}


def data_for(name, n):
    return scored(n) if name == "auc" else normal(n, {"iqr": 1, "kruskal": 4}.get(name, 2))


def in_scipy(resample, name, data, **options):
    size = sum(map(len, data))

    def call(count):
        batch = max(1, 2**17 // size)  # blocks that fit in cache are SciPy's fastest
        return resample(data, FOR_SCIPY[name], n_resamples=count, batch=batch, rng=1, **options)

    return shortened(call, B, 5e-4 * (name == "kendall") + 1e-7 * size)


@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("name", ["cohen_d", "cliff_delta", "ks", "kruskal", "kendall", "iqr"])
def test_bootstrap_ranks(race, name, n):
    data = data_for(name, n)
    race(
        lambda: qx.bootstrap(data, name, rng=1),
        {"SciPy": in_scipy(stats.bootstrap, name, data, paired=name == "kendall", method="basic")},
        agree=lambda *both: same_law(*(result.bootstrap_distribution for result in both)),
    )


@pytest.mark.parametrize("n", [30, 1000])
@pytest.mark.parametrize("name", ["cohen_d", "cliff_delta", "ks", "kruskal", "kendall", "auc"])
def test_permute_ranks(race, name, n):
    data, kind = data_for(name, n), "pairings" if name in ("kendall", "auc") else "independent"
    race(
        lambda: qx.permutation_test(data, name, rng=1),
        {"SciPy": in_scipy(stats.permutation_test, name, data, permutation_type=kind)},
        agree=lambda *both: same_law(*(result.null_distribution for result in both)),
        floor={"ks": 100, "kendall": 15}.get(name) if n == 1000 else None,
    )


@pytest.mark.parametrize("n", [100, 2000])
def test_permute_two_aucs(race, n):
    truth, p = scored(n)
    q = p + normal(n)[1]
    ranks, auc = stats.rankdata([p, q], axis=1), FOR_SCIPY["auc"]

    def rival(count):
        return stats.permutation_test(
            ranks,
            lambda a, b, axis: auc(truth, a, axis) - auc(truth, b, axis),
            permutation_type="samples",
            n_resamples=count,
            batch=max(1, 2**16 // n),
            rng=1,
        )

    race(
        lambda: qx.permutation_test((truth, p, q), "auc", rng=1),
        {"SciPy": shortened(rival, B, 2e-7 * n)},
        agree=lambda *both: same_law(*(result.null_distribution for result in both)),
    )


def test_clustered_median(race):
    rng, clusters = np.random.default_rng(0), 2000
    cluster = rng.integers(clusters, size=2_000_000)
    x = rng.normal(size=cluster.size) + 0.5 * rng.normal(size=clusters)[cluster]

    def rival(count):
        order = np.argsort(x)
        labels, medians = cluster[order], []
        for _ in range(count):
            drawn = np.bincount(rng.integers(clusters, size=clusters), minlength=clusters)
            ranks = np.cumsum(drawn[labels])
            medians.append(x[order[np.searchsorted(ranks, ranks[-1] / 2)]])
        return np.array(medians)

    race(
        lambda: qx.bootstrap(x, "median", cluster=cluster, rng=1).bootstrap_distribution,
        {"NumPy, sorted once": shortened(rival, B, 0.005)},
        agree=same_law,
    )
