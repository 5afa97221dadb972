"""A bootstrap of many groups, with its summary, beside a NumPy loop over them.

The loop finds only percentile intervals, and is given its groups already split.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from bench.timing import shortened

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
