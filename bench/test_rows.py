"""Counts, weights and functions of whole rows, beside the best loops that a user could write."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import quincunx as qx
from bench.agreement import same_law
from bench.timing import shortened

RNG = np.random.default_rng(0)
B = 9999


def in_blocks(draw, count, size):
    """``draw(rng, replicates)`` on blocks that fit in cache, which are NumPy's fastest."""
    rng, step = np.random.default_rng(1), max(1, 2**17 // size)
    return np.concatenate([draw(rng, min(step, count - at)) for at in range(0, count, step)])


def histogram(distinct, each):
    return np.sort(RNG.gamma(2, size=distinct)), RNG.poisson(each - 1, distinct) + 1


HISTOGRAMS = [(10, 10**5), (300, 5), (300, 200), (300, 10**5), (10_000, 1000)]


@pytest.mark.parametrize(("distinct", "each"), HISTOGRAMS)
def test_bootstrap_mean_with_counts(race, distinct, each):
    x, counts = histogram(distinct, each)
    n, count = counts.sum(), min(B, 5 * 10**6 // distinct)

    def multinomial(rng, b):
        return rng.multinomial(n, counts / n, b) @ x / n

    def repeated(rng, b):
        return np.repeat(x, counts)[rng.integers(n, size=(b, n))].mean(axis=1)

    rivals = {
        "multinomial": shortened(
            lambda b: in_blocks(multinomial, b, distinct), count, 1e-7 * distinct
        )
    }
    if each < 20:
        rivals["repeated rows"] = lambda: in_blocks(repeated, count, n)
    race(
        lambda: qx.bootstrap(x, "mean", counts=counts, n_resamples=count, rng=1),
        rivals,
        agree=same_law,
    )


@pytest.mark.parametrize(("distinct", "each"), [(300, 200), (1000, 10**4)])
def test_bootstrap_median_with_counts(race, distinct, each):
    x, counts = histogram(distinct, each)
    counts[0] += 1 - counts.sum() % 2
    n = counts.sum()

    def multinomial(rng, b):
        return x[(rng.multinomial(n, counts / n, b).cumsum(axis=1) <= n // 2).sum(axis=1)]

    rival = shortened(lambda b: in_blocks(multinomial, b, distinct), B, 1e-7 * distinct)
    race(
        lambda: qx.bootstrap(x, "median", counts=counts, method="percentile", rng=1),
        {"multinomial": rival},
        agree=same_law,
    )


@pytest.mark.parametrize(("distinct", "each"), [(5, 10**5), (200, 10), (200, 10**4)])
def test_permute_mean_with_counts(race, distinct, each):
    x = np.arange(float(distinct))
    first, second = RNG.poisson(each, (2, distinct))
    n, m, pool = first.sum(), second.sum(), first + second

    def hypergeometric(rng, b):
        sums = rng.multivariate_hypergeometric(pool, n, b) @ x
        return sums / n - (pool @ x - sums) / m

    rival = shortened(lambda b: in_blocks(hypergeometric, b, distinct), B, 2e-7 * distinct)
    race(
        lambda: qx.permutation_test((x, x), "mean", counts=(first, second), rng=1),
        {"hypergeometric": rival},
        agree=same_law,
    )


@pytest.mark.parametrize(("side", "each"), [(2, 1000), (8, 10), (8, 10**4)])
def test_chi2_of_a_table(race, side, each):
    table = RNG.poisson(each, (side, side))
    expected, cells = stats.contingency.expected_freq(table), np.indices(table.shape)

    def patefield():
        law = stats.random_table(table.sum(axis=1), table.sum(axis=0))
        tables = law.rvs(B, method="patefield", random_state=1)
        return ((tables - expected) ** 2 / expected).sum(axis=(1, 2))

    pairs = tuple(cells.reshape(2, -1))
    race(
        lambda: qx.permutation_test(pairs, "chi2", counts=table.ravel(), rng=1),
        {"SciPy's random_table": patefield},
        agree=same_law,
    )


@pytest.mark.parametrize("n", [100, 20_000])
def test_bootstrap_weighted_mean(race, n):
    x, weights = RNG.gamma(2, size=(2, n))
    products = x * weights

    def gathered(rng, b):
        rows = rng.integers(n, size=(b, n))
        return products.take(rows).sum(axis=1) / weights.take(rows).sum(axis=1)

    race(
        lambda: qx.bootstrap(x, "mean", weights=weights, rng=1),
        {"NumPy": shortened(lambda b: in_blocks(gathered, b, n), B, 1e-8 * n)},
        agree=same_law,
    )


def trial(library, n):
    columns = {f"x{j}": RNG.normal(size=n) for j in range(4)}
    columns |= {"treated": np.arange(n) % 2, "site": RNG.choice(list("abcdef"), n)}
    return {"pandas": pd, "polars": pl}[library].DataFrame(columns)


def gap(table):
    y, treated = table["x0"].to_numpy(), table["treated"].to_numpy() == 1
    return y[treated].mean() - y[~treated].mean()


FRAMES = [(library, n) for library in ("pandas", "polars") for n in (200, 20_000)]


@pytest.mark.parametrize(("library", "n"), FRAMES)
def test_bootstrap_function_of_a_frame(race, library, n):
    table, count = trial(library, n), 499
    take = table.take if library == "pandas" else table.__getitem__

    def loop():
        rng = np.random.default_rng(1)
        return [gap(take(rng.integers(n, size=n))) for _ in range(count)]

    race(
        lambda: qx.bootstrap(table, gap, n_resamples=count, method="percentile", rng=1),
        {"loop": loop},
        agree=same_law,
    )


@pytest.mark.parametrize(("library", "n"), FRAMES)
def test_shuffle_a_column_of_a_frame(race, library, n):
    table, count = trial(library, n), 499
    treated = table["treated"].to_numpy()
    assign = table.assign if library == "pandas" else table.with_columns

    def loop():
        rng = np.random.default_rng(1)
        return [gap(assign(treated=rng.permutation(treated))) for _ in range(count)]

    race(
        lambda: qx.permutation_test(table, gap, shuffle="treated", n_resamples=count, rng=1),
        {"loop": loop},
        agree=same_law,
    )


def test_bootstrap_function_of_a_matrix(race):
    n, count = 500, 1999
    matrix, y = RNG.normal(size=(n, 5)), RNG.normal(size=n)

    def solve(matrix, y):
        return np.linalg.solve(matrix.T @ matrix, matrix.T @ y)

    def loop():
        draws = np.random.default_rng(1).integers(n, size=(count, n))
        return [solve(matrix.take(rows, axis=0), y.take(rows)) for rows in draws]

    options = {"n_resamples": count, "method": "percentile", "rng": 1}
    race(
        lambda: qx.bootstrap((matrix, y), qx.from_rows(solve), **options),
        {"loop": loop},
        agree=same_law,
    )
