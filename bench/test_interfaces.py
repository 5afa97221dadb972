"""Classes, tied rows, many outcomes, traced functions and distances, as users hold their data.

Rivals are as in `test_width`. They count a frame's rows with the frame's own library.
"""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import quincunx as qx
from bench.agreement import same_law
from bench.test_statistics import from_tables, ks
from bench.test_width import centred, dot, numpy_rival, pearson, rows, shuffled
from bench.timing import best_time, shortened

RNG = np.random.default_rng(0)
B = 9999
FRAMES = {
    "pandas": pd.DataFrame,
    "categories": lambda columns: pd.DataFrame(columns, dtype="category"),
    "polars": pl.DataFrame,
}

pytestmark = pytest.mark.filterwarnings(
    "ignore::quincunx.errors.QuincunxWarning", "ignore::RuntimeWarning"
)
every_length = pytest.mark.parametrize("n", [5003, 200_003], ids=["short", "long"])


def crossed(table, first, second):
    """The table of counts, in which every cell must have some."""
    if isinstance(table, pl.DataFrame):
        counts = table.group_by(first, second).len().sort(first, second)["len"]
    else:
        counts = table.groupby([first, second]).size()
    counts = counts.to_numpy().astype(np.int64)
    return counts.reshape(round(counts.size**0.5), -1)


@every_length
@pytest.mark.parametrize("library", FRAMES)
def test_classes_as_text(race, library, n):
    truth, guess = np.array(["cat", "dog", "emu"])[RNG.integers(3, size=(2, n))]
    table = FRAMES[library]({"truth": truth, "said": np.where(RNG.random(n) < 0.6, truth, guess)})

    def rival():
        drawn = RNG.multinomial(n, crossed(table, "truth", "said").ravel() / n, B)
        return from_tables("f1", drawn.reshape(B, 3, 3))

    race(
        lambda: qx.bootstrap(table, "f1", columns=["truth", "said"], rng=1),
        {"NumPy, multinomial tables": rival},
        agree=same_law,
    )


@every_length
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("job", ["conversions", "ratings", "trimmed ratings"])
def test_tied_rows(race, job, library, n):
    arm, hit = RNG.choice(["new", "old"], n), RNG.random(n) < 0.1
    first, second = RNG.integers(1, 6, (2, n))
    table = FRAMES[library]({"arm": arm, "hit": hit, "first": first, "second": second})

    def conversions():
        counts = crossed(table, "arm", "hit")
        (size, other), hits = counts.sum(1), counts[:, 1].sum()
        drawn = RNG.hypergeometric(hits, n - hits, size, B)
        return drawn / size - (hits - drawn) / other

    def ratings():
        counts = crossed(table, "first", "second")
        margins = counts.sum(1), counts.sum(0)
        ranks = [np.cumsum(m) - (m + n) / 2 for m in margins]
        across, down = (r / np.sqrt(m @ r**2) for r, m in zip(ranks, margins))
        return stats.random_table(*margins, seed=1).rvs(B) @ down @ across

    def trimmed():
        ends = RNG.multinomial(n, np.bincount(table["first"].to_numpy()) / n, B).cumsum(1)
        return np.diff(ends.clip(n // 10, n - n // 10)) @ np.arange(1, 6) / (n - n // 10 * 2)

    call, statistic, options, rival = {
        "conversions": (
            qx.permutation_test,
            "mean",
            {"columns": "hit", "group": "arm"},
            conversions,
        ),
        "ratings": (qx.permutation_test, "spearman", {"columns": ["first", "second"]}, ratings),
        "trimmed ratings": (qx.bootstrap, qx.trimmed_mean(0.1), {"columns": "first"}, trimmed),
    }[job]
    race(lambda: call(table, statistic, rng=1, **options), {"tables": rival}, agree=same_law)


def aucs(counts, truth):
    """From (replicates, ..., rows) counts of rows in the order of their scores."""
    positives = counts * truth
    below = np.cumsum(counts - positives, -1)
    return dot(positives, below) / (positives.sum(-1) * below[..., -1])


def cv(x, axis=-1):
    return x.std(axis) / x.mean(axis)


@pytest.mark.parametrize(("n", "width"), [(29, 1201), (601, 149)], ids=["wide", "tall"])
@pytest.mark.parametrize("job", ["mean", "paired", "rank_sum", "spearman", "auc", "traced"])
def test_many_outcomes(race, benchmark, job, n, width):
    table, x = RNG.gamma(3, size=(n, width)), RNG.normal(size=n)
    frame, half, count = pd.DataFrame(table), n // 2, 200 if benchmark.disabled else 1000
    chosen = 1.0 * (np.arange(n) < half)

    def prepared():
        """The function that gives a block of replicates."""
        if job == "auc":
            order = np.argsort(table.T)
            truth = chosen.astype(np.int32)[order]
            return lambda b: aucs(RNG.multinomial(n, [1 / n] * n, b)[:, order], truth)
        if job == "traced":
            return lambda b: np.sqrt(
                (w := RNG.multinomial(n, [1 / n] * n, b) / n) @ table**2 / (w @ table) ** 2 - 1
            )
        if job == "paired":
            return lambda b: RNG.choice([-1 / n, 1 / n], (b, n)) @ table
        values = table if job == "mean" else stats.rankdata(table, axis=0)
        values = stats.zscore(values) if job == "spearman" else values
        moved = {"mean": (n * chosen - half) / (half * (n - half)), "rank_sum": chosen}
        weights = moved.get(job, stats.zscore(stats.rankdata(x)) / n)
        return lambda b: shuffled(b, weights) @ values

    def rival(total):
        replicates, block = prepared(), 2 if job == "auc" else 100
        values = np.concatenate([replicates(block) for _ in range(max(1, total // block))])
        if job in ("auc", "traced"):
            values.std(0), np.sort(values.T)
        else:
            (values >= values[0]).mean(0), np.maximum.accumulate(abs(values), axis=1).mean(0)
        return values

    def ours():
        options = {"n_resamples": count, "rng": 1}
        if job in ("auc", "traced"):
            data, statistic = ((chosen, frame), job) if job == "auc" else ((frame,), cv)
            return qx.bootstrap(data, statistic, method="percentile", **options)
        if job == "paired":
            return qx.permutation_test((frame,), "mean", paired=True, **options)
        data = (x, frame) if job == "spearman" else (frame[:half], frame[half:])
        return qx.permutation_test(data, job, **options)

    timed = shortened(rival, count, 2e-8 * table.size) if job == "auc" else lambda: rival(count)
    race(ours, {"NumPy": timed}, agree=same_law, floor=2)


def quartile_ratio(x, axis=-1):
    return np.percentile(x, 75, axis=axis) / np.percentile(x, 25, axis=axis)


def quartiles_of_sorted(x):
    x, n = np.sort(x), x.shape[-1] - 1
    return x[..., 3 * n // 4] / x[..., n // 4]


TRACED = {
    "cv": (cv, cv),
    "share": (lambda x: np.mean(x > 3), lambda x: (x > 3).mean(-1)),
    "quartiles": (quartile_ratio, quartiles_of_sorted),
    "corrcoef": (lambda x, y: np.corrcoef(x, y)[0, 1], pearson),
}


@pytest.mark.parametrize("n", [29, 6001], ids=["small", "large"])
@pytest.mark.parametrize("name", TRACED)
def test_traced_on_frames(race, name, n):
    (function, twin), columns = TRACED[name], RNG.gamma(3, size=(1 + (name == "corrcoef"), n))
    table = pl.DataFrame(dict(zip("xy", columns)))
    race(
        lambda: qx.bootstrap(table, function, columns=table.columns, rng=1),
        numpy_rival(lambda b: twin(*columns.take(rows(b, n), 1)), columns.size),
        agree=same_law,
        floor=2,
    )


@pytest.mark.parametrize("job", ["auc", "weights", "counts"])
def test_by_on_frames(race, benchmark, job):
    groups, count = 20 if benchmark.disabled else 151, 1999
    n, site = groups * 83, RNG.permutation(groups * 83) % groups
    y, truth, amounts = RNG.normal(size=n), 1 * (RNG.random(n) < 0.4), RNG.integers(1, 300, n)
    table = pl.DataFrame({"y": y, "truth": truth, "amount": amounts, "site": site})
    name, options = ("auc", {"columns": ["truth", "y"]}) if job == "auc" else ("mean", {})

    def ours():
        given = options or {"columns": "y", job: "amount"}
        results = qx.bootstrap(table, name, by="site", n_resamples=count, rng=1, **given)
        return results.summary(), results[0]

    def one(own):
        values, weights, size = y[own], amounts[own], own.size
        if job == "counts":
            return RNG.multinomial(total := weights.sum(), weights / total, count) @ values / total
        drawn = rows(count, size)
        if job == "weights":
            return (values * weights).take(drawn).sum(1) / weights.take(drawn).sum(1)
        counts = np.bincount((drawn + size * np.arange(count)[:, None]).ravel(), None, drawn.size)
        return aucs(counts.reshape(count, size), truth[own[np.argsort(values)]])

    parts = np.argsort(site).reshape(groups, -1)
    rival = shortened(lambda some: list(map(one, parts[:some])), groups, 1e-2)
    race(ours, {"NumPy": rival}, agree=lambda a, b: same_law(a[1], b[0]), floor=2)


def cliff_delta(x, y):
    n = x.shape[-1]
    ranks = (np.concatenate([x, y], -1).argsort() < n) @ np.arange(2.0 * n)
    return 2 * (ranks - n * (n - 1) / 2) / n**2 - 1


SIMULATED = {
    "iqr": lambda x: np.diff(np.sort(x)[..., np.array([1, 3]) * (x.shape[-1] // 4)])[..., 0],
    "cliff_delta": cliff_delta,
    "ks": lambda x, y: ks(x, y, -1),
    "slope": lambda x, y: dot(centred(x), y) / dot(centred(x), x),
}


@pytest.mark.parametrize("n", [29, 1501], ids=["small", "large"])
@pytest.mark.parametrize("name", SIMULATED)
def test_simulated_statistics(race, name, n):
    samples, count = 1 + (name != "iqr"), B if n < 100 else 499
    race(
        lambda: qx.simulate((qx.Normal(0, 1),) * samples, name, size=n, n_resamples=count, rng=1),
        numpy_rival(lambda b: SIMULATED[name](*RNG.standard_normal((samples, b, n))), n, count),
        agree=same_law,
        floor=2,
    )


@pytest.mark.parametrize("n", [39, 411], ids=["small", "large"])
@pytest.mark.parametrize("job", ["permanova", "mantel"])
def test_labelled_distances(race, job, n):
    names, count = [f"plot {i}" for i in range(n)], 999
    a, b = (squareform(pdist(RNG.normal(size=(n, 4)))) for _ in range(2))
    first, second = (pd.DataFrame(matrix, names, names) for matrix in (a, b))
    groups = pd.Series(np.arange(n) % 3, names)
    squares, upper = a * a, np.triu_indices(n, 1)
    scores = [squareform(stats.zscore(matrix[upper])) for matrix in (a, b)]

    def pseudo_f(block):
        members = 1.0 * (shuffled(block, groups.to_numpy())[:, None] == np.arange(3)[:, None])
        within = dot((members.reshape(-1, n) @ squares).reshape(members.shape), members).sum(1)
        return (squares.sum() / (3 * within) - 1) * (n - 3) / 2

    def correlation(block):
        moved = (scores[0].take(order, 0).take(order, 1) for order in shuffled(block, np.arange(n)))
        return np.array([np.vdot(own, scores[1]) for own in moved]) / (n * (n - 1))

    if job == "permanova":
        call, data, rivals = qx.permanova, (first, groups), numpy_rival(pseudo_f, n, count)
    else:
        call, data = qx.mantel, (first, second)
        rivals = {"NumPy": shortened(correlation, count, 5e-9 * n * n)}
    race(lambda: call(*data, n_resamples=count, rng=1), rivals, agree=same_law, floor=2)


def _spearman(n):
    pairs = tuple(RNG.normal(size=(2, n)))
    return lambda count: qx.bootstrap(pairs, "spearman", n_resamples=count, method="basic", rng=1)


def _stratified_median(n):
    x, strata = RNG.normal(size=n), RNG.integers(10, size=n)
    options = {"strata": strata, "method": "basic", "rng": 1}
    return lambda count: qx.bootstrap(x, "median", n_resamples=count, **options)


def _studentized_f(n):
    groups = tuple(RNG.normal(size=(n // 20, 20)))
    return lambda count: qx.bootstrap(groups, "f", n_resamples=count, method="studentized", rng=1)


@pytest.mark.parametrize(
    ("job", "sizes"),
    [
        (_spearman, (10**4, 10**5, 10**6)),
        (_stratified_median, (10**4, 10**5, 10**6)),
        (_studentized_f, (200, 1000, 5000)),
    ],
    ids=["spearman", "stratified median", "studentized f"],
)
def test_growth(figures, request, job, sizes):
    costs = []
    for n in sizes[: 1 if request.config.getoption("benchmark_disable") else None]:
        call, count = job(n), min(B, max(512, 2 * 10**7 // n))
        assert np.isfinite(call(count).standard_error)
        costs.append(f"{1e9 * best_time(lambda: call(count)) / (n * count):.2f} at {n:,}")  # noqa: B023
    figures[f"{request.node.callspec.id}, ns for each row of a replicate"] = "; ".join(costs)
