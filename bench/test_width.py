"""The resampling interface across its width, at sizes that nothing was tuned for.

Each rival is the quickest plain NumPy or SciPy way that we know to get the same replicates, in
blocks that fit in cache. Rivals skip the interval or p-value, which ours includes.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from bench.timing import shortened

RNG = np.random.default_rng(0)
B = 9999
SIZES = {"small": 23, "large": 7001}
KINDS = {
    "continuous": lambda n: RNG.gamma(3, size=n),
    "tied": lambda n: RNG.integers(1, 8, n) * 1.0,
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::quincunx.errors.QuincunxWarning", "ignore::RuntimeWarning"
)


def centred(x):
    return x - x.mean(-1, keepdims=True)


def dot(x, y):
    return np.einsum("...i,...i", x, y)


def shape_moment(x, power):
    x = centred(x)
    squares = x * x
    return (
        dot(squares, x if power == 3 else squares) / x.shape[-1] / squares.mean(-1) ** (power / 2)
    )


def pearson(x, y):
    x, y = centred(x), centred(y)
    return dot(x, y) / np.sqrt(dot(x, x) * dot(y, y))


def trimmed(x):
    cut = x.shape[-1] // 10
    return np.sort(x)[..., cut : x.shape[-1] - cut].mean(-1)


def median(x):
    n = x.shape[-1]
    return np.sort(x)[..., [(n - 1) // 2, n // 2]].mean(-1)


def welch(x, y):
    error = x.var(-1, ddof=1) / x.shape[-1] + y.var(-1, ddof=1) / y.shape[-1]
    return (x.mean(-1) - y.mean(-1)) / np.sqrt(error)


ONE = {
    "mean": ("mean", lambda x: x.mean(-1)),
    "sum": ("sum", lambda x: x.sum(-1)),
    "var": ("var", lambda x: x.var(-1, ddof=1)),
    "std": ("std", lambda x: x.std(-1, ddof=1)),
    "skew": ("skew", lambda x: shape_moment(x, 3)),
    "kurtosis": ("kurtosis", lambda x: shape_moment(x, 4) - 3),
    "median": ("median", median),
    "trimmed": (qx.trimmed_mean(0.1), trimmed),
    "from_means": (qx.from_means(np.log, np.exp), lambda x: np.exp(np.log(x).mean(-1))),
}
PAIRS = {
    "covariance": lambda x, y: dot(centred(x), y) / (x.shape[-1] - 1),
    "pearson": pearson,
    "spearman": lambda x, y: pearson(stats.rankdata(x, axis=-1), stats.rankdata(y, axis=-1)),
    "slope": lambda x, y: dot(centred(x), y) / dot(centred(x), x),
    "paired_ratio": lambda x, y: x.sum(-1) / y.sum(-1),
}
GROUPS = {
    "t": welch,
    "rank_sum": lambda x, y: stats.rankdata(np.concatenate([x, y], -1), axis=-1)[
        ..., : x.shape[-1]
    ].sum(-1),
}


def numpy_rival(replicates, size, count=B):
    """``replicates(b)`` in blocks, for a part of the job if the whole would be slow."""
    block = max(1, 2**16 // size)

    def run(total):
        return np.concatenate(
            [replicates(min(block, total - done)) for done in range(0, total, block)]
        )

    return {"NumPy": shortened(run, count, 3e-8 * size)}


def rows(b, n):
    return RNG.integers(n, size=(b, n), dtype=np.int32)


def shuffled(b, pooled):
    return RNG.permuted(np.broadcast_to(pooled, (b, pooled.size)), axis=1)


every_size = pytest.mark.parametrize("n", SIZES.values(), ids=SIZES)
every_kind = pytest.mark.parametrize("draw", KINDS.values(), ids=KINDS)


@every_size
@every_kind
@pytest.mark.parametrize("name", ONE)
def test_width_bootstrap(race, name, draw, n):
    x, (statistic, twin) = draw(n), ONE[name]
    rivals = numpy_rival(lambda b: twin(x.take(rows(b, n))), n)
    race(lambda: qx.bootstrap(x, statistic, rng=1), rivals, agree=same_law, floor=2)


@every_size
@pytest.mark.parametrize("name", [*PAIRS, *GROUPS])
def test_width_bootstrap_two(race, name, n):
    x, y = RNG.gamma(3, size=(2, n))

    def replicates(b):
        drawn = rows(b, n)
        return (PAIRS | GROUPS)[name](x.take(drawn), y.take(drawn if name in PAIRS else rows(b, n)))

    race(
        lambda: qx.bootstrap((x, y), name, rng=1),
        numpy_rival(replicates, 2 * n),
        agree=same_law,
        floor=2,
    )


@every_size
@pytest.mark.parametrize("name", ["mean", "median"])
@pytest.mark.parametrize("design", ["strata", "cluster", "blocks", "bayesian", "studentized"])
def test_width_bootstrap_design(race, design, name, n):
    n -= n % 4
    x, labels, twin = RNG.gamma(3, size=n), np.arange(n) // 4, ONE[name][1]
    ordered = np.sort(x)

    def bayesian(b):
        weights = RNG.standard_exponential((b, n))
        if name == "mean":
            return weights @ x / weights.sum(1)
        ranks = np.cumsum(weights, axis=1)
        return (
            np.diff(
                np.clip(ranks * (n / ranks[:, -1:]), (n - 1) / 2, (n + 1) / 2), prepend=(n - 1) / 2
            )
            @ ordered
        )

    def studentized(b):
        samples = x.take(rows(b, n))
        if name == "mean":
            samples.std(-1)
        else:
            np.std([twin(np.take_along_axis(samples, rows(b, n), -1)) for _ in range(128)], axis=0)
        return twin(samples)

    options, replicates = {
        "strata": (
            {"strata": labels},
            lambda b: twin(x.take(4 * labels + RNG.integers(4, size=(b, n)))),
        ),
        "cluster": (
            {"cluster": labels},
            lambda b: twin(x.reshape(-1, 4)[rows(b, n // 4)].reshape(b, n)),
        ),
        "blocks": (
            {"scheme": qx.Blocks(4)},
            lambda b: twin(
                x.take(RNG.integers(n, size=(b, n // 4, 1)) + np.arange(4), mode="wrap").reshape(
                    b, n
                )
            ),
        ),
        "bayesian": ({"scheme": qx.Bayesian()}, bayesian),
        "studentized": ({"method": "studentized"}, studentized),
    }[design]
    nested = (design, name) == ("studentized", "median")
    count = 999 if nested else B
    rivals = numpy_rival(replicates, n, count)
    if nested:
        rivals = {"NumPy": shortened(replicates, count, 3e-6 * n)}
    race(
        lambda: qx.bootstrap(x, name, n_resamples=count, rng=1, **options),
        rivals,
        agree=same_law,
        floor=2,
    )


@pytest.mark.parametrize(
    ("n", "first"), [(27, 13), (7001, 3500), (7070, 70)], ids=["small", "large", "1:100"]
)
@every_kind
@pytest.mark.parametrize("name", ["mean", "std", "kurtosis", "median", "trimmed", "t", "rank_sum"])
def test_width_permutation(race, name, draw, n, first):
    pooled = draw(n)
    statistic, twin = ONE.get(name, (name, None))
    values = stats.rankdata(pooled) if name == "rank_sum" else pooled

    def replicates(b):
        if name in ("mean", "rank_sum") and n > 100 * first:  # only the small group is drawn
            sums = np.array([RNG.choice(values, first, replace=False).sum() for _ in range(b)])
            return (
                sums if name == "rank_sum" else sums / first - (values.sum() - sums) / (n - first)
            )
        x, y = np.split(shuffled(b, values), [first], axis=1)
        return twin(x) - twin(y) if twin else welch(x, y) if name == "t" else x.sum(-1)

    data = np.split(pooled, [first])
    race(
        lambda: qx.permutation_test(data, statistic, rng=1),
        numpy_rival(replicates, n),
        agree=same_law,
        floor=2,
    )


@every_size
@every_kind
@pytest.mark.parametrize(
    "design", ["signs", "paired median", "spearman", "strata", "cluster", "many groups"]
)
def test_width_permutation_design(race, design, draw, n):
    n = n + 1 if n < 100 else n - 1
    x, y, labels = draw(n), draw(n), np.arange(n) // 2
    ranks, both = (
        (centred(stats.rankdata(v)) for v in (x, y)),
        np.c_[x.reshape(-1, 2), y.reshape(-1, 2)],
    )
    first, second = (r / np.sqrt(r @ r) for r in ranks)
    cluster_sums, size = np.r_[x, y].reshape(-1, 2).sum(1), 4 if n < 100 else 50

    def paired_median(b):
        swap = RNG.integers(2, size=(b, n), dtype=bool)
        return median(np.where(swap, x, y)) - median(np.where(swap, y, x))

    def within_strata(b):
        chosen = RNG.permuted(np.broadcast_to(both, (b, *both.shape)), axis=2)[..., :2]
        return (2 * chosen.sum((1, 2)) - both.sum()) / n

    def f(b):
        between = n * shuffled(b, x).reshape(b, -1, size).mean(-1).var(-1)
        return between / (n / size - 1) / ((n * x.var() - between) / (n - n / size))

    data, statistic, options, replicates = {
        "signs": (
            (x, y),
            "mean",
            {"paired": True},
            lambda b: (2 * RNG.integers(2, size=(b, n), dtype=bool) @ (x - y) - (x - y).sum()) / n,
        ),
        "paired median": ((x, y), "median", {"paired": True}, paired_median),
        "spearman": ((x, y), "spearman", {}, lambda b: shuffled(b, first) @ second),
        "strata": ((x, y), "mean", {"strata": labels}, within_strata),
        "cluster": (
            (x, y),
            "mean",
            {"cluster": (labels, labels)},
            lambda b: (2 * shuffled(b, cluster_sums)[:, : n // 2].sum(1) - cluster_sums.sum()) / n,
        ),
        "many groups": (tuple(x.reshape(-1, size)), "f", {}, f),
    }[design]
    race(
        lambda: qx.permutation_test(data, statistic, rng=1, **options),
        numpy_rival(replicates, n),
        agree=same_law,
        floor=2,
    )


@pytest.mark.parametrize(
    "job",
    ["bootstrap mean", "bootstrap std", "bootstrap median", "permutation t", "permutation pearson"],
)
@every_kind
def test_width_columns(race, job, draw):
    n, width, count = 37, 2003, 999
    table, x = draw(n * width).reshape(n, width), draw(n)
    analysis, name = job.split()
    scaled = stats.zscore(table) / n

    def replicates(b):
        if name == "median":
            return median(table.T.take(rows(b, n), axis=1)).T
        if name == "pearson":
            return shuffled(b, stats.zscore(x)) @ scaled
        if name == "t":
            chosen = shuffled(b, 1.0 * (np.arange(n) < 15))
            sums, squares = chosen @ table, chosen @ table**2
            parts = [(sums, squares, 15), (table.sum(0) - sums, (table**2).sum(0) - squares, 22)]
            error = sum((q - s * s / k) / (k * (k - 1)) for s, q, k in parts)
            return (parts[0][0] / 15 - parts[1][0] / 22) / np.sqrt(error)
        weights = RNG.multinomial(n, np.full(n, 1 / n), b) / n
        means = weights @ table
        return means if name == "mean" else np.sqrt((weights @ table**2 - means**2) * n / (n - 1))

    def rival():
        """With so many columns the summaries are much of the work, so they are included."""
        values = np.concatenate([replicates(37) for _ in range(count // 37)])
        if analysis == "bootstrap":
            values.std(0), np.sort(values.T)[:, [25, -25]]
        else:
            (values >= values[0]).mean(0), np.maximum.accumulate(abs(values), axis=1).mean(0)
        return values

    def ours():
        if analysis == "bootstrap":
            return qx.bootstrap((table,), name, method="percentile", n_resamples=count, rng=1)
        data = (table[:15], table[15:]) if name == "t" else (x, table)
        return qx.permutation_test(data, name, n_resamples=count, rng=1)

    race(ours, {"NumPy": rival}, agree=same_law, floor=2)


@pytest.mark.parametrize("analysis", ["bootstrap", "permutation"])
def test_width_by(race, analysis):
    n = 300 * 41
    table = pd.DataFrame(
        {"y": RNG.normal(size=n), "site": RNG.permutation(n) % 300, "arm": RNG.random(n) < 0.5}
    )

    def ours():
        if analysis == "bootstrap":
            results = qx.bootstrap(table, "mean", columns="y", by="site", rng=1)
        else:
            results = qx.permutation_test(table, "mean", columns="y", group="arm", by="site", rng=1)
        return results.summary(), results[0]

    def one(part):
        y = part.y.to_numpy()
        if analysis == "bootstrap":
            return y.take(rows(B, y.size)).mean(1)
        first, second = np.split(shuffled(B, y), [(~part.arm).sum()], axis=1)
        return first.mean(1) - second.mean(1)

    parts = [part for _, part in table.groupby("site")]
    rivals = {"NumPy": shortened(lambda groups: [one(part) for part in parts[:groups]], 300, 5e-3)}
    race(ours, rivals, agree=lambda ours, theirs: same_law(ours[1], theirs[0]), floor=2)


@every_size
@pytest.mark.parametrize(
    "name", ["mean", "kurtosis", "median", "trimmed", "pearson", "spearman", "t", "rank_sum"]
)
def test_width_simulate(race, name, n):
    statistic, twin = ONE.get(name) or (name, (PAIRS | GROUPS)[name])
    samples, count = 1 if name in ONE else 2, B if n < 100 else 999
    rivals = numpy_rival(lambda b: twin(*RNG.standard_normal((samples, b, n))), samples * n, count)
    model = (qx.Normal(0, 1),) * samples
    race(
        lambda: qx.simulate(model, statistic, size=n, n_resamples=count, rng=1),
        rivals,
        agree=same_law,
        floor=2,
    )


@every_size
def test_width_monte_carlo_test(race, n):
    x = RNG.poisson(3.3, n)
    rivals = numpy_rival(lambda b: RNG.poisson(3.3, (b, n)).var(1, ddof=1), n)
    race(
        lambda: qx.monte_carlo_test(x, qx.Poisson(3.3), "var", rng=1),
        rivals,
        agree=same_law,
        floor=2,
    )


@pytest.mark.parametrize(("genes", "people"), [(7, 300_001), (100_003, 101)])
def test_width_gene_flips(race, genes, people):
    p = RNG.random(genes)
    rivals = numpy_rival(
        lambda b: np.count_nonzero(RNG.random((b, genes)) < p, axis=1), genes, people
    )
    race(lambda: qx.gene_flips(p, people, rng=1), rivals, agree=same_law, floor=2)
