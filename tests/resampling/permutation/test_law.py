"""Random arrangements are uniform, and every scorer computes the statistic of its arrangement."""

import itertools

import numba
import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from tests import naive
from tests.laws import (
    Z,
    assert_integers_fit,
    assert_matches_enumeration,
    assert_same_law,
)

RNG = np.random.default_rng(0)


def null(data, statistic, n_resamples, **options):
    result = qx.permutation_test(data, statistic, n_resamples=n_resamples, rng=1, **options)
    assert not result.exact
    return result.null_distribution


def pooled_null(data, statistic, each, runs, **options):
    """Many runs that are each too short to be enumerated."""
    return np.concatenate(
        [
            qx.permutation_test(
                data, statistic, n_resamples=each, rng=seed, **options
            ).null_distribution
            for seed in range(runs)
        ]
    )


@pytest.mark.parametrize(("first", "second"), [(4, 5), (2, 11), (9, 3)])
@pytest.mark.parametrize("statistic", ["sum", lambda x, y, axis: x.sum(axis) - y.sum(axis)])
@pytest.mark.usefixtures("untraced")
def test_every_subset_is_equally_likely(first, second, statistic):
    values = 2.0 ** np.arange(first + second)
    outcomes = [2 * sum(c) - values.sum() for c in itertools.combinations(values, first)]
    draws = pooled_null((values[:first], values[first:]), statistic, len(outcomes) - 1, 120)
    assert_matches_enumeration(draws, outcomes)


@pytest.mark.parametrize(
    "n", [63, 64, 65, 1023, 1024, 1025, 5000, 65_535, 65_536, 131_070, 150_000]
)
@pytest.mark.parametrize("share", [0.43, 0.01])
def test_marked_rows_are_hypergeometric_and_group_sizes_fixed(n, share):
    # Independent coins with no correction would fail every column.
    first = max(5, int(share * n))
    marks = np.zeros((n, 4))
    marks[: n // 2, 0], marks[-(n // 5) :, 1], marks[::3, 2] = 1, 1, 1
    marks[:, 3] = 1 - marks[:, 0]
    counts = (null((marks[:first], marks[first:]), "sum", 8000) + marks.sum(axis=0)) / 2
    for column in range(3):
        assert_integers_fit(
            counts[:, column], stats.hypergeom(n, int(marks[:, column].sum()), first)
        )
    assert (counts[:, 0] + counts[:, 3] == first).all()


def test_large_strata_and_three_groups_share_their_places_exactly():
    sizes, strata = (60_000, 50_000, 40_000), np.arange(150_000) % 50 == 0
    marks = np.arange(150_000) < 70_000
    options = {
        "strata": tuple(np.split(strata, np.cumsum(sizes)[:-1])),
        "n_resamples": 2000,
        "rng": 1,
    }
    data = np.split(marks & ~strata, np.cumsum(sizes)[:-1])
    fast = qx.permutation_test(data, "f", **options).null_distribution
    counts = RNG.multivariate_hypergeometric([58_800, 49_000, 39_200], 68_600, 5000)
    between = (counts**2 / sizes).sum(axis=1) - 68_600**2 / 150_000
    assert_same_law(fast, between / 2 / ((68_600 * (1 - 68_600 / 150_000) - between) / 149_997))


@pytest.mark.parametrize("n", [15, 16, 17, 2048, 2049])
@pytest.mark.usefixtures("untraced")
def test_shuffles_for_functions_are_hypergeometric(n):
    marks = np.arange(n) >= n // 3
    counts = null((marks[: n // 2], marks[n // 2 :]), lambda x, y, axis: x.sum(axis), 5000)
    assert_integers_fit(counts, stats.hypergeom(n, marks.sum(), n // 2))


@pytest.mark.parametrize("n", [15, 16, 17, 1023, 1024, 1025, 2100])
def test_signs_are_fair_coins(n):
    total = null(np.ones(n), "sum", 10_000, permutation_type="samples")
    assert_integers_fit((total + n) / 2, stats.binom(n, 0.5))


def test_replicates_in_a_tile_are_uncorrelated():
    lanes = null(tuple(RNG.normal(size=(2, 200))), "mean", 64 * 2000).reshape(-1, 64)
    correlations = np.corrcoef(lanes.T)[np.triu_indices(64, 1)]
    assert abs(correlations.mean()) < Z / np.sqrt(2000 * correlations.size)


@numba.njit
def compiled_gap(x, y):
    return x.max() - y.mean()


BETWEEN = [
    *((name, naive.difference(twin)) for name, twin in naive.ONE_SAMPLE.items()),
    *naive.GROUPS.items(),
    (qx.quantile(0.3), naive.difference(lambda x: np.quantile(x, 0.3))),
    (qx.trimmed_mean(0.25), naive.difference(naive.trimmed(0.25))),
    (qx.from_means(np.square, np.sqrt), naive.difference(lambda x: np.sqrt(np.mean(x**2)))),
    (compiled_gap, compiled_gap.py_func),
    (compiled_gap.py_func, compiled_gap.py_func),
]


def assert_law(data, statistic, outcomes, **options):
    """The exact test lists these outcomes, and the random one draws from them."""
    exact = qx.permutation_test(data, statistic, n_resamples=np.inf, **options)
    assert exact.exact
    np.testing.assert_allclose(np.sort(exact.null_distribution), np.sort(outcomes), atol=1e-9)
    draws = pooled_null(data, statistic, len(outcomes) - 1, 3000 // len(outcomes) + 1, **options)
    values = np.sort(outcomes)
    nearest = values[np.searchsorted(values, draws - 1e-9)]
    np.testing.assert_allclose(draws, nearest, atol=1e-9)
    assert_matches_enumeration(nearest, outcomes, decimals=7)
    return exact


@pytest.mark.parametrize("design", ["plain", "balanced", "strata", "cluster"])
@pytest.mark.parametrize("decimals", [1, 15])
@pytest.mark.usefixtures("untraced")
def test_statistics_between_groups(design, decimals):
    n = 20 if design == "cluster" else 10
    values = (RNG.permutation(n) + RNG.random(n) / 2).round(decimals)
    cluster = np.sort(np.r_[np.arange(n) % 8]) if design == "cluster" else np.arange(n)
    strata = np.arange(10) % 2 if design == "strata" else None
    labels = np.arange(cluster.max() + 1) < (5 if design == "balanced" else 4)
    first = labels[cluster]
    options = {}
    if design in ("strata", "cluster"):
        codes = cluster if strata is None else strata
        options[design] = (codes[first], codes[~first])
    splits = [chosen[cluster] for chosen in naive.relabellings(labels, strata)]
    for statistic, twin in BETWEEN:
        outcomes = np.array([twin(values[s], values[~s]) for s in splits])
        observed = twin(values[first], values[~first])
        if statistic == "rank_sum":  # corrected to the observed group size
            outcomes += [(first.sum() - s.sum()) * (n + 1) / 2 for s in splits]
        result = assert_law(
            (values[first], values[~first]), statistic, outcomes, alternative="less", **options
        )
        assert result.statistic == pytest.approx(observed)
        assert result.pvalue == float(naive.p_values(observed, outcomes, tolerance=1e-10)["less"])


@pytest.mark.parametrize("cluster", [None, np.array([0, 0, 1, 2, 3, 3, 3, 4, 5])])
@pytest.mark.usefixtures("untraced")
def test_statistics_within_pairs(cluster):
    x, y = RNG.gamma(9, size=(2, 9)).round(2)
    unit = np.arange(9) if cluster is None else cluster
    swaps = [np.array(s)[unit] for s in itertools.product([False, True], repeat=unit.max() + 1)]

    def signed_ranks(x, y):
        return naive.ranks(abs(x - y).round(9))[x > y].sum()

    twins = dict(BETWEEN) | {
        "t": lambda x, y: (x - y).mean() / stats.sem(x - y),
        "rank_sum": signed_ranks,
    }
    for statistic, twin in (twins | {"paired_ratio": naive.PAIRS["paired_ratio"]}).items():
        outcomes = [twin(np.where(s, y, x), np.where(s, x, y)) for s in swaps]
        assert_law((x, y), statistic, outcomes, permutation_type="samples", cluster=cluster)
    for statistic in ("mean", "median", "skew"):
        outcomes = [naive.ONE_SAMPLE[statistic](np.where(s, -x, x)) for s in swaps]
        assert_law(x, statistic, outcomes, permutation_type="samples", cluster=cluster)


@pytest.mark.parametrize("statistic", ["f", naive.anova])
@pytest.mark.usefixtures("untraced")
def test_three_groups_and_three_repeated_measures(statistic):
    values, labels = RNG.normal(size=9), np.arange(9) % 3
    groups = tuple(values[labels == g] for g in range(3))
    for options, strata in (({}, None), ({"permutation_type": "samples"}, np.arange(9) // 3)):
        outcomes = [
            naive.anova(*(values[s == g] for g in range(3)))
            for s in naive.relabellings(labels, strata)
        ]
        assert_law(groups, statistic, outcomes, **options)


def two_pass_f(*groups, axis):
    """Of equal groups. SciPy's one pass loses digits where these tests look."""
    table = np.array(groups, float)
    between = table.shape[-1] * table.mean(axis=-1).var(axis=0, ddof=1)
    return between / table.var(axis=-1, ddof=1).mean(axis=0)


@pytest.mark.parametrize("groups", [15, 16, 40])
def test_many_groups(groups):
    values, strata = RNG.integers(5, size=(groups, 4)), np.arange(4) % 2
    values[0] += 10**6  # so that some sums cancel, and are redone from the masks
    fast, slow = (
        null(tuple(values), statistic, 3000, strata=strata) for statistic in ("f", two_pass_f)
    )
    assert_same_law(fast, slow, decimals=4)
    if groups > 15:  # these shuffle whole rows, as for a function
        np.testing.assert_allclose(fast, slow, rtol=1e-9)


def test_one_variable_against_many_outcomes():
    x, table = RNG.normal(size=30), RNG.normal(size=(30, 9)).round(1)
    together = null((x, table), "slope", 200)
    np.testing.assert_allclose(together[:, 8], null((x, table[:, 8]), "slope", 200), atol=1e-12)


@pytest.mark.parametrize("name", ["covariance", "pearson", "spearman", "slope"])
@pytest.mark.parametrize("design", ["plain", "strata", "cluster"])
def test_association(name, design):
    n = {"plain": 5, "strata": 7, "cluster": 10}[design]
    x, y = RNG.normal(size=(2, n)).round(2)
    if design == "cluster":
        options = {"cluster": np.arange(10) % 5}
        orders = [np.r_[order, order + 5] for order in naive.relabellings(np.arange(5))]
    else:
        options = {"strata": np.arange(n) % 2} if design == "strata" else {}
        orders = naive.relabellings(np.arange(n), **options)
    assert_law((x, y), name, [naive.PAIRS[name](x[order], y) for order in orders], **options)


@pytest.mark.parametrize("name", ["pearson", "spearman", "slope"])
def test_a_difference_of_associations_moves_whole_rows(name):
    x, y = RNG.normal(size=(2, 9)).round(2)
    first, twin = np.arange(9) < 4, naive.PAIRS[name]
    outcomes = [twin(x[s], y[s]) - twin(x[~s], y[~s]) for s in naive.relabellings(first)]
    table = {"x": x, "y": y, "second": ~first}
    assert_law(table, name, outcomes, columns=["x", "y"], group="second")
