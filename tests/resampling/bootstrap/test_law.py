"""Every fast path has the law of the naive loop."""

import itertools

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from tests import naive
from tests.laws import (
    FALSE_ALARM,
    Z,
    assert_counts_fit,
    assert_integers_fit,
    assert_matches_enumeration,
    assert_same_law,
)

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=24).round(1)
Y = (X + RNG.normal(size=24) + 3).round(1)
STRATA, CLUSTER = RNG.integers(3, size=24), RNG.integers(9, size=24)
DESIGNS = {
    "rows": {},
    "strata": {"strata": STRATA},
    "cluster": {"cluster": CLUSTER},
    "both": {"strata": CLUSTER % 2, "cluster": CLUSTER},
    "blocks": {"scheme": qx.Blocks(5)},
    "stationary": {"scheme": qx.Stationary(3.5)},
}


def replicates(data, statistic, n_resamples=20_000, **options):
    options = {"rng": 1, "method": "percentile"} | options
    return qx.bootstrap(data, statistic, n_resamples=n_resamples, **options).bootstrap_distribution


def naive_rows(design, count=3000):
    rng = np.random.default_rng(2)
    if design == "blocks":
        return [naive.draw_blocks(rng, 24, 5) for _ in range(count)]
    if design == "stationary":
        return [naive.draw_stationary(rng, 24, 3.5) for _ in range(count)]
    layout = naive.units(24, **DESIGNS[design])
    return [naive.draw_rows(rng, layout) for _ in range(count)]


@pytest.mark.parametrize(
    ("statistic", "twin"),
    [
        *((name, naive.ONE_SAMPLE[name]) for name in ("sum", "std", "median")),
        (qx.quantile(0.3), lambda x: np.quantile(x, 0.3)),
        (qx.trimmed_mean(0.25), lambda x: np.sort(x)[x.size // 4 : x.size - x.size // 4].mean()),
        (lambda x: x[0] - 2 * x[-1], lambda x: x[0] - 2 * x[-1]),
    ],
)
@pytest.mark.parametrize("n", [2, 4, 5])
def test_small_samples_match_full_enumeration(statistic, twin, n):
    x = 7.0 ** np.arange(n)
    outcomes = [twin(np.array(rows)) for rows in itertools.product(x, repeat=n)]
    assert_matches_enumeration(replicates(x, statistic), outcomes, decimals=6)


@pytest.mark.parametrize("n", [15, 16, 17, 55, 56, 57, 64, 65, 1000, 16384, 16385, 32769, 70_000])
def test_marked_rows_are_binomial_and_the_total_is_fixed(n):
    # Columns keep the tied-data shortcut away. A Poisson bootstrap fails on the wide marks.
    marks = np.zeros((n, 5))
    marks[: n // 2, 0], marks[n // 3 :, 1], marks[0, 2], marks[-1, 3] = 1, 1, 1, 1
    marks[:, 4] = 1 - marks[:, 0]
    counts = replicates((marks,), "sum", 10_000)
    for column in range(4):
        assert_integers_fit(counts[column], stats.binom(n, marks[:, column].mean()))
    assert (counts[0] + counts[4] == n).all()


@pytest.mark.parametrize("n", [2047, 2048, 2049, 4100])
@pytest.mark.usefixtures("untraced")
def test_rows_drawn_for_functions_are_binomial(n):
    marked = replicates(np.arange(n) >= n // 3, lambda x, axis: x.sum(axis), 5000)
    assert_integers_fit(marked, stats.binom(n, 1 - (n // 3) / n))


@pytest.mark.parametrize("n", [1599, 1600, 10**6])
def test_tied_data_are_multinomial(n):
    x = np.arange(n) % 4 == 0
    assert_integers_fit(replicates(x, "sum"), stats.binom(n, x.mean()))


def test_tied_pairs_within_strata():
    n = 30_000
    x, strata = np.arange(n) % 3 == 0, np.arange(n) < 300
    x[strata] = True
    tied = qx.bootstrap((x, np.ones(n)), "paired_ratio", strata=strata, rng=1)
    assert_integers_fit(tied.bootstrap_distribution * n - 300, stats.binom(n - 300, 1 / 3))
    columns = qx.bootstrap((x[:, None],), "mean", strata=strata, n_resamples=64, rng=1)
    assert tied.acceleration == pytest.approx(columns.acceleration[0], rel=1e-6)


@pytest.mark.parametrize("n", [101, 10_000])
def test_order_statistics_have_their_closed_form_law(n):
    rank = (n - 1) // 4
    drawn = replicates(np.arange(n), qx.quantile(rank / (n - 1)))
    at_most = stats.binom.sf(rank, n, np.arange(n + 1) / n)
    assert_counts_fit(
        np.bincount(np.rint(drawn).astype(int), minlength=n), np.diff(at_most).clip(1e-300)
    )


def test_several_quantiles_come_from_one_resample():
    low, high = replicates(X, qx.quantile([0.3, 0.45]))
    expected = [np.ptp(np.quantile(X[rows], [0.3, 0.45])) for rows in naive_rows("rows")]
    assert_same_law(high - low, expected)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.usefixtures("untraced")
def test_every_kind_of_statistic_under_every_design(design):
    rows, options = naive_rows(design), DESIGNS[design]
    for statistic, data, twin in [
        ("mean", (X,), np.mean),
        ("skew", (X,), naive.ONE_SAMPLE["skew"]),
        (qx.quantile(0.7), (X,), lambda x: np.quantile(x, 0.7)),
        (
            qx.trimmed_mean(0.1),
            (X,),
            lambda x: np.sort(x)[x.size // 10 : x.size - x.size // 10].mean(),
        ),
        ("slope", (X, Y), naive.PAIRS["slope"]),
        ("spearman", (X, Y), naive.PAIRS["spearman"]),
        ("median", (X, Y), naive.difference(np.median)),
        ("rank_sum", (X, Y), naive.GROUPS["rank_sum"]),
        (lambda x, y: (x * y).max(), (X, Y), lambda x, y: (x * y).max()),
    ]:
        expected = [twin(*(sample[r] for sample in data)) for r in rows]
        assert_same_law(replicates(data, statistic, 10_000, paired=True, **options), expected)


@pytest.mark.parametrize(
    ("statistic", "contrast", "twin"),
    [
        ("var", "ratio", lambda x, y: x.var(ddof=1) / y.var(ddof=1)),
        ("median", "difference", naive.difference(np.median)),
        *((name, "difference", twin) for name, twin in naive.GROUPS.items()),
    ],
)
def test_independent_samples(statistic, contrast, twin):
    rng = np.random.default_rng(3)
    expected = [twin(rng.choice(X, 24), rng.choice(Y[:15], 15)) for _ in range(3000)]
    assert_same_law(replicates((X, Y[:15]), statistic, contrast=contrast), expected)


def test_blocks_match_full_enumeration():
    x = 7.0 ** np.arange(5)
    sums = [x[np.r_[a, a + 1, b, b + 1, c] % 5].sum() for a, b, c in np.ndindex(5, 5, 5)]
    assert_matches_enumeration(replicates(x, "sum", scheme=qx.Blocks(2)), sums)


@pytest.mark.parametrize(
    ("scheme", "draw"),
    [(qx.Blocks, naive.draw_blocks), (qx.Stationary, naive.draw_stationary)],
    ids=["fixed", "geometric"],
)
@pytest.mark.usefixtures("untraced")
def test_series_of_more_blocks_than_are_drawn_at_once(scheme, draw):
    rng, x = np.random.default_rng(5), np.sin(np.arange(4201) / 9) + np.arange(4201) / 900
    expected = x[[draw(rng, x.size, 2) for _ in range(150)]]
    for statistic, twin in [("sum", np.sum), ("median", np.median), (np.average, np.mean)]:
        assert_same_law(replicates(x, statistic, 640, scheme=scheme(2)), twin(expected, axis=1))


@pytest.mark.parametrize("n", [5, 48, 49, 200])
@pytest.mark.parametrize("statistic", ["mean", np.average])
@pytest.mark.usefixtures("untraced")
def test_bayesian_weights_are_dirichlet(n, statistic):
    share = replicates(np.arange(n) < 2, statistic, scheme=qx.Bayesian())
    assert stats.kstest(share, stats.beta(2, n - 2).cdf).pvalue > FALSE_ALARM


def test_bayesian_strata_keep_their_weight():
    share = replicates([1, 0, 0, 0, 0, 0], "mean", scheme=qx.Bayesian(), strata=[0, 0, 1, 1, 1, 1])
    assert stats.kstest(3 * share, "uniform").pvalue > FALSE_ALARM


def test_replicates_in_a_tile_are_uncorrelated():
    lanes = replicates(RNG.normal(size=500), "mean", 64 * 2000).reshape(-1, 64)
    correlations = np.corrcoef(lanes.T)[np.triu_indices(64, 1)]
    assert abs(correlations.mean()) < Z / np.sqrt(2000 * correlations.size)
    assert abs(correlations).max() < stats.norm.isf(FALSE_ALARM / correlations.size) / np.sqrt(2000)


def test_a_cluster_that_spans_groups_is_drawn_once_for_both():
    litter = np.repeat(np.arange(12), 4)
    sex = np.tile(list("FFMM"), 12)
    weight = RNG.normal(size=12)[litter] * 100 + RNG.normal(size=48)
    table = {"weight": weight, "sex": sex, "litter": litter}
    drawn = replicates(table, "mean", columns="weight", group="sex", cluster="litter")
    gaps = weight.reshape(12, 4) @ [0.5, 0.5, -0.5, -0.5]
    assert_same_law(drawn, np.random.default_rng(4).choice(gaps, (5000, 12)).mean(axis=1))
