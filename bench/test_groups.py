"""A bootstrap of many groups, with its summary, beside a NumPy loop over them.

The loop finds only percentile intervals, and is given its groups already split.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import shortened
from quincunx.resampling.bootstrap.block_length import optimal_lengths

RNG = np.random.default_rng(0)
B = 999
SIZES = {
    "small": RNG.integers(10, 51, 2000),
    "tiny": RNG.integers(4, 9, 2000),
    "medium": RNG.integers(200, 1000, 100),
    "unequal": np.minimum(8 + RNG.pareto(0.8, 1000) * 5, 20_000).astype(int),
}

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")


def pearson(x, y, axis):
    x, y = (v - v.mean(axis, keepdims=True) for v in (x, y))
    return np.vecdot(x, y) / np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))


def variation(x, axis=-1):
    return x.std(axis=axis) / x.mean(axis=axis)


def spearman(x, y, axis):
    return pearson(stats.rankdata(x, axis=axis), stats.rankdata(y, axis=axis), axis)


def median(x, axis):
    x.sort(axis)  # quicker than np.median on short rows
    return (x[:, (x.shape[1] - 1) // 2] + x[:, x.shape[1] // 2]) / 2


def numpy_loop(groups, function):
    rng, widths = np.random.default_rng(1), []
    for samples in groups:
        rows = rng.integers(samples[0].size, size=(B, samples[0].size))
        replicates = np.sort(function(*(sample.take(rows) for sample in samples), axis=-1))
        widths.append(replicates[974] - replicates[24])
    return np.array(widths)


@pytest.mark.parametrize(
    ("statistic", "function", "sizes", "floor"),
    [
        ("mean", np.mean, "small", 5),
        ("mean", np.mean, "tiny", None),
        ("mean", np.mean, "medium", 5),
        ("mean", np.mean, "unequal", 5),
        ("median", median, "small", 5),
        ("pearson", pearson, "small", 5),
        ("spearman", spearman, "small", 5),
        (variation, variation, "small", 5),
    ],
)
def test_groups(race, statistic, function, sizes, floor):
    counts, columns = SIZES[sizes], ["x", "y"] if function in (pearson, spearman) else ["x"]
    site = np.repeat(np.arange(counts.size), counts)
    table = pd.DataFrame({"site": site, **{c: RNG.gamma(4, size=site.size) for c in columns}})
    groups = list(zip(*(np.split(table[c].to_numpy(), counts.cumsum()[:-1]) for c in columns)))

    def agree(summary, widths):
        ratios = (summary.high - summary.low)[: widths.size] / widths
        assert 0.95 < ratios.median() < (2 if sizes == "tiny" else 1.4)  # ours hold their level

    def loop(count):
        return numpy_loop(groups[:count], function)

    options = {"columns": columns, "by": "site", "n_resamples": B, "rng": 1}
    race(
        lambda: qx.bootstrap(table, statistic, **options).summary(),
        {"NumPy loop": shortened(loop, counts.size, 1e-9 if sizes == "unequal" else 5e-4)},
        agree=agree,
        floor=floor,
    )


def drawn(rng, x):
    return rng.integers(x.size, size=(B, x.size))


def bootstrap_t(rng, x):
    values = x.take(drawn(rng, x))
    means = values.mean(-1)
    values -= means[:, None]
    return (means - x.mean()) * x.std() / np.sqrt(np.vecdot(values, values) / x.size)


def bootstrap_t_of_median(rng, x):
    values = x.take(drawn(rng, x))
    inner = median(values.take(drawn(rng, x)[:127], -1).reshape(-1, x.size), -1).reshape(B, -1)
    errors = np.maximum(inner.std(-1), 1e-9)
    return (median(values, -1) - np.median(x)) / errors * median(values, -1).std()


def repeated_mean(rng, x, n):
    x = x.repeat(n)
    return x.take(drawn(rng, x)).mean(-1)


def counted_mean(rng, x, n):
    return rng.multinomial(n.sum(), n / n.sum(), B) @ x / n.sum()


def counted_median(rng, x, n):
    order = np.argsort(x)
    below = rng.multinomial(n.sum(), n[order] / n.sum(), B).cumsum(-1) <= n.sum() // 2
    return x[order[below.sum(-1)]]


def block_mean(rng, x, length=3):
    sums = np.append(0, np.append(x, x).cumsum())
    whole, rest = divmod(x.size, length)
    starts = rng.integers(x.size, size=(whole + 1, B))
    blocks, last = (sums[n : n + x.size] - sums[: x.size] for n in (length, rest))
    return (blocks.take(starts[1:]).sum(0) + last.take(starts[0])) / x.size


def stationary_mean(rng, x, length=3):
    places, starts = np.arange(x.size)[:, None], drawn(rng, x).reshape(-1, B)
    began = np.maximum.accumulate(places * (rng.random((x.size, B), np.float32) < 1 / length))
    return np.append(x, x).take(np.take_along_axis(starts, began, 0) + places - began).mean(0)


def chosen_stationary_mean(rng, x):
    return stationary_mean(rng, x, max(1, optimal_lengths((x - x.mean())[None], True)[0]))


def bayesian_auc(rng, truth, x):
    order = np.argsort(x)
    weights, truth = rng.standard_exponential((x.size, B)), truth[order, None]
    ones, zeros = weights * truth, weights * (1 - truth)
    return np.vecdot(ones, zeros.cumsum(0), axis=0) / (ones.sum(0) * zeros.sum(0))


def auc(rng, truth, x):
    places = drawn(rng, x) * B + np.arange(B)[:, None]
    counts, truth = np.bincount(places.ravel(), minlength=x.size * B), truth[np.argsort(x)]
    counts = counts.reshape(-1, B)
    ones, below = counts[truth == 1], counts[truth == 0].cumsum(0)
    beaten = np.vstack([0 * below[:1], below])[np.cumsum(truth == 0)[truth == 1]]
    return np.vecdot(ones, beaten, axis=0) / (ones.sum(0) * below[-1])


def kappa(rng, label, guess):
    rows, k = drawn(rng, label), max(label.max(), guess.max()) + 1
    margins = [
        np.bincount((v.take(rows) + k * np.arange(B)[:, None]).ravel(), minlength=k * B)
        for v in (label, guess)
    ]
    chance = np.vecdot(*(margin.reshape(B, k) for margin in margins)) / label.size**2
    return ((label == guess).take(rows).mean(-1) - chance) / (1 - chance)


def guarded(x, axis=-1):
    return np.nan if x.shape[axis] < 3 else variation(x, axis)


CASES = {
    "studentized mean": ("mean", "x", {"method": "studentized"}, bootstrap_t),
    "studentized median": ("median", "x", {"method": "studentized"}, bootstrap_t_of_median),
    "few counts": ("mean", "x", {"counts": "few"}, repeated_mean),
    "large counts": ("mean", "x", {"counts": "many"}, counted_mean),
    "median of counts": ("median", "x", {"counts": "many"}, counted_median),
    "blocks": ("mean", "x", {"scheme": qx.Blocks(3)}, block_mean),
    "stationary": ("mean", "x", {"scheme": qx.Stationary(3)}, stationary_mean),
    "chosen length": ("mean", "x", {"scheme": qx.Stationary()}, chosen_stationary_mean),
    "Bayesian auc": ("auc", "truth x", {"scheme": qx.Bayesian()}, bayesian_auc),
    "auc of 300 rows": ("auc", "truth x", {}, auc),
    "30 classes": ("kappa", "label guess", {}, kappa),
    "guarded function": (guarded, "x", {}, lambda rng, x: variation(x.take(drawn(rng, x)))),
}


@pytest.mark.parametrize("case", CASES)
def test_groups_with(race, case):
    (statistic, names, options, replicates), rng = CASES[case], np.random.default_rng(0)
    counts = {
        "large counts": SIZES["small"][:400],
        "auc of 300 rows": SIZES["small"][:200] + 270,
        "studentized median": SIZES["small"][:40],
    }
    counts = counts.get(case, SIZES["small"])
    site = np.repeat(np.arange(counts.size), counts)
    table = pd.DataFrame({"site": site, "x": rng.gamma(4, size=site.size)})
    table["truth"], table["label"] = np.arange(site.size) % 2, rng.integers(30, size=site.size)
    table["guess"] = table.label.mask(rng.random(site.size) < 0.5, table.label.to_numpy()[::-1])
    table["few"], table["many"] = rng.integers(1, [10, 10**4], (site.size, 2)).T
    given = [*names.split(), *filter(None, [options.get("counts")])]
    groups = list(zip(*(np.split(table[c].to_numpy(), counts.cumsum()[:-1]) for c in given)))

    def loop(count):
        with np.errstate(all="ignore"):
            ordered = (np.sort(replicates(rng, *samples)) for samples in groups[:count])
            return np.array([values[974] - values[24] for values in ordered])

    def agree(summary, widths):
        ours = (summary.high - summary.low)[: widths.size]
        assert 0.9 < ours.mean() / np.nanmean(widths) < 1.7  # ours hold their level

    options = {**options, "columns": names.split(), "by": "site", "n_resamples": B, "rng": 1}
    race(
        lambda: qx.bootstrap(table, statistic, **options).summary(),
        {"NumPy loop": shortened(loop, counts.size, 0.02 if counts.size < 50 else 1e-3)},
        agree=agree,
        floor=5,
    )
