"""The corrected interval: its coverage, its promises, and the variance behind it."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from bench import coverage_study
from quincunx.resampling.bootstrap.correction import Correction
from quincunx.resampling.bootstrap.methods import Refinements
from quincunx.runner import Runner
from tests.laws import Z, assert_rate

RNG = np.random.default_rng(0)
STUDY = {" | ".join(case.name): case for case in coverage_study.CASES}
degenerate = pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")


def own_mean(x, axis):
    return x.mean(axis)


@pytest.mark.parametrize(
    "name",
    [
        "mean | normal | 5",
        "own mean | normal | 6",
        "own median | normal | 15",
        "difference of means | normal, spreads 2:1 | 6 and 40",
        "slope | unequal spread | 40 pairs",
        "mean | normal | 30 strata of 2",
        "own mean | normal | 10 strata of 3",
        "mean | normal | 3 clusters of 10",
        "mean | normal | 4 strata of 2 clusters of 5",
        "mean | normal | 10, Bayesian",
        "mean | AR(1), 0.3 | 60, `Blocks()`",
        "`mu` of a fit | normal | 8, parametric",
        "`mu` of a fit | normal | 8, rows",
    ],
)
def test_small_samples_and_designs_are_covered(name):
    covered, _ = coverage_study.measure(STUDY[name], 600, 639, rival=False)
    assert_rate(round(600 * covered), 600, 0.95, slack=0.005)


@pytest.mark.parametrize("alternative", ["less", "greater"])
def test_one_sided_intervals_are_covered(alternative):
    options = {"alternative": alternative, "confidence_level": 0.9, "n_resamples": 639, "rng": RNG}
    samples = RNG.normal(size=(5, 3000))
    covered = qx.bootstrap((samples,), "mean", **options).confidence_interval.contains(0)
    assert_rate(covered.sum(), 3000, 0.9, slack=0.005)


DESIGNS = {
    "rows": lambda n: {},
    "strata": lambda n: {"strata": np.arange(n) % 3},
    "clusters": lambda n: {"cluster": np.arange(n) // 2},
    "blocks": lambda n: {"scheme": qx.Blocks(2)},
    "stationary": lambda n: {"scheme": qx.Stationary(2)},
    "bayesian": lambda n: {"scheme": qx.Bayesian()},
}


def textbook(result, *level, **options):
    method = "BCa" if result.scheme is None else "percentile"
    return result.interval(*level, method=method, **options)


@degenerate
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("statistic", ["mean", "std", "skew", "t", "median", np.average])
def test_it_never_narrows_the_textbook_interval_and_grows_with_the_level(design, statistic):
    samples = RNG.lognormal(size=(12, 20))
    result = qx.bootstrap((samples,), statistic, n_resamples=999, rng=1, **DESIGNS[design](12))
    for alternative in ("two-sided", "less", "greater"):
        before = qx.Interval(np.inf, -np.inf)
        for level in (0.1, 0.5, 0.8, 0.95, 0.999):
            ours = result.interval(level, alternative=alternative)
            for inner in (textbook(result, level, alternative=alternative), before):
                assert not (ours.low > inner.low).any()
                assert not (ours.high < inner.high).any()
            before = ours


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("statistic", ["mean", "std", "median"])
def test_it_tends_to_the_textbook_interval(design, statistic):
    result = qx.bootstrap(RNG.gamma(4, size=6000), statistic, rng=1, **DESIGNS[design](6000))
    (low, high), (inner_low, inner_high) = result.confidence_interval, textbook(result)
    # The series' own standard error has 1,500 degrees of freedom, and the replicates' 10,000.
    noise = np.sqrt(1 / 20_000 + (design in ("blocks", "stationary")) / 3000)
    assert 1 <= (high - low) / (inner_high - inner_low) < 1.005 + Z * noise


@degenerate
@pytest.mark.parametrize("n", [4, 6, 10])
def test_it_stays_in_the_range(n):
    x, noise = RNG.lognormal(0, 1.5, size=(2, n, 200))
    y, ones = x + 0.3 * noise, 1.0 * (noise > 1)
    least = n * (n + 1) / 2
    for data, statistic, options, low, high in [
        ((x, y), "pearson", {}, -1, 1),
        ((x, y), "spearman", {}, -1, 1),
        ((x,), "var", {}, 0, np.inf),
        ((x,), np.std, {"scheme": qx.Bayesian()}, 0, np.inf),
        ((x,), "kurtosis", {}, -2 - 1e-10, np.inf),
        ((x, noise), "f", {}, 0, np.inf),
        ((x, noise), "paired_ratio", {}, 0, np.inf),
        ((x, noise), "mean", {"contrast": "ratio"}, 0, np.inf),
        ((x, noise), qx.quantile([0.3, 0.5]), {"contrast": "ratio"}, 0, np.inf),
        ((x, noise), "rank_sum", {}, least, least + n * n),
        ((ones,), "mean", {"cluster": np.arange(n) // 2}, 0, 1),
        ((ones, 1.0 * (x > 9)), "mean", {}, -1, 1),
    ]:
        ends = qx.bootstrap(data, statistic, n_resamples=499, rng=1, **options).interval(0.99)
        assert low <= np.nanmin(ends.low), statistic
        assert np.nanmax(ends.high) <= high, statistic


@pytest.mark.usefixtures("both_ways")
def test_a_function_of_ten_rows_stays_among_its_own_values():
    x = RNG.normal(size=10)
    y = x + 0.1 * RNG.normal(size=10)
    result = qx.bootstrap((x, y), lambda x, y: np.corrcoef(x, y)[0, 1], paired=True, rng=1)
    assert textbook(result).high < result.confidence_interval.high <= 1


def test_strata_of_two_have_no_more_degrees_of_freedom_than_there_are_strata():
    result = qx.bootstrap([0, 1, 5, 6, 9, 10], "mean", strata=[0, 0, 1, 1, 2, 2], rng=1)
    (low, high), (inner_low, inner_high) = result.confidence_interval, textbook(result)
    expected = np.sqrt(2) * stats.t.ppf(0.975, 3) / stats.norm.ppf(0.975)
    assert (high - low) / (inner_high - inner_low) == pytest.approx(expected, rel=Z / np.sqrt(2e4))


@pytest.mark.usefixtures("untraced")
def test_a_function_of_few_rows_is_stretched_from_the_start():
    result = qx.bootstrap(RNG.normal(size=6), own_mean, rng=1)
    ours, theirs = np.array([result.confidence_interval, textbook(result)]) - result.estimate
    factor = np.sqrt(6 / 5) * stats.t.ppf(0.975, 5) / stats.norm.ppf(0.975)
    assert ours == pytest.approx(factor * theirs)


def test_a_correlation_is_stretched_on_fishers_scale():
    x = RNG.normal(size=12)
    result = qx.bootstrap((x, x + RNG.normal(size=12)), "pearson", rng=1)
    ours, theirs = np.arctanh([result.confidence_interval, textbook(result)])
    low, high = (ours - np.arctanh(result.estimate)) / (theirs - np.arctanh(result.estimate))
    assert low == pytest.approx(high, rel=1e-9)
    assert low > stats.t.ppf(0.975, 11) / 1.96


@pytest.mark.parametrize("statistic", ["median", qx.trimmed_mean(0.2), own_mean])
@pytest.mark.usefixtures("untraced")
def test_statistics_not_known_to_be_smooth_are_widened_by_the_counts_alone(statistic):
    result = qx.bootstrap(RNG.lognormal(size=25), statistic, rng=1)
    level = 2 * stats.norm.cdf(np.sqrt(25 / 24) * stats.t.ppf(0.975, 24)) - 1
    assert result.confidence_interval == pytest.approx(textbook(result, level), rel=1e-9)


@pytest.mark.parametrize(("hits", "n"), [(0, 20), (1, 20), (7, 12), (15, 15), (3, 5000)])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_a_proportion_gets_wilsons_interval(hits, n, alternative):
    result = qx.bootstrap(np.arange(n) < hits, np.mean, alternative=alternative, rng=1)
    expected = stats.binomtest(hits, n, alternative=alternative).proportion_ci(method="wilson")
    assert np.clip(result.confidence_interval, 0, 1) == pytest.approx(tuple(expected), rel=1e-12)
    assert result.monte_carlo_error == (0, 0)
    total = qx.bootstrap(np.arange(n) < hits, "sum", alternative=alternative, rng=1)
    assert total.confidence_interval == pytest.approx(n * np.array(result.confidence_interval))


@pytest.mark.parametrize(("first", "second"), [((0, 10), (0, 20)), ((0, 15), (60, 4000))])
def test_a_difference_of_rare_proportions_holds_newcombes_interval(first, second):
    proportion = pytest.importorskip("statsmodels.stats.proportion")
    result = qx.bootstrap([np.arange(n) < hits for hits, n in (first, second)], "mean", rng=1)
    low, high = proportion.confint_proportions_2indep(*first, *second, method="newcomb")
    inner = textbook(result)
    assert result.confidence_interval == pytest.approx((min(low, inner.low), max(high, inner.high)))
    assert result.test(result.confidence_interval.high).pvalue == pytest.approx(0.05)


@pytest.mark.parametrize(("design", "units"), [("strata", 30), ("clusters", 15)])
def test_no_successes_in_a_design_is_not_a_point(design, units):
    result = qx.bootstrap(np.zeros(30), "mean", rng=1, **DESIGNS[design](30))
    expected = stats.binomtest(0, units).proportion_ci(method="wilson")
    assert result.confidence_interval == pytest.approx(tuple(expected))


def test_only_the_columns_of_zeros_and_ones_are_proportions():
    table = np.stack([np.zeros(20), np.arange(20) % 3], axis=1)
    low, high = qx.bootstrap((table,), "mean", rng=1).confidence_interval
    assert (low[0], high[0]) == pytest.approx((0, 0.16112515805))
    alone = qx.bootstrap(table[:, 1], "mean", rng=1).confidence_interval
    assert (low[1], high[1]) == pytest.approx(alone)


@pytest.mark.parametrize("statistic", ["mean", "sum"])
@pytest.mark.parametrize("method", ["corrected", "percentile"])
def test_the_standard_error_of_strata_is_the_survey_formula(statistic, method):
    sizes = np.array([2, 2, 3, 5, 30])
    strata = np.repeat(np.arange(5), sizes)
    x = RNG.normal(size=42) * np.array([5, 1, 3, 1, 0.5])[strata] + 10 * strata
    expected = np.sqrt(sum(n * x[strata == h].var(ddof=1) for h, n in enumerate(sizes)))
    result = qx.bootstrap(x, statistic, strata=strata, method=method, n_resamples=10**5, rng=1)
    expected /= 42 if statistic == "mean" else 1
    assert result.standard_error == pytest.approx(expected, rel=Z / np.sqrt(2e5))


@pytest.mark.parametrize("statistic", ["mean", own_mean])
@pytest.mark.usefixtures("untraced")
def test_the_standard_error_of_clusters_is_that_of_their_means(statistic):
    x = RNG.normal(size=(3, 10))
    result = qx.bootstrap(x.ravel(), statistic, cluster=np.arange(30) // 10, rng=1)
    assert result.standard_error == pytest.approx(stats.sem(x.mean(1)), rel=Z / np.sqrt(2e4))


def test_without_a_design_the_standard_error_is_the_replicates_own():
    result = qx.bootstrap(RNG.normal(size=5), "mean", rng=1)
    assert result.standard_error == pytest.approx(result.bootstrap_distribution.std(ddof=1))


@pytest.mark.parametrize("statistic", ["mean", own_mean])
@pytest.mark.usefixtures("untraced")
def test_strata_of_one_are_taken_to_vary_as_the_others(statistic):
    strata = np.concatenate([np.arange(20) // 4, 5 + np.arange(20)])
    with pytest.warns(qx.QuincunxWarning, match="20 of the 25 strata hold a single"):
        result = qx.bootstrap(
            (RNG.normal(size=(40, 1500)),), statistic, strata=strata, n_resamples=639, rng=1
        )
    assert_rate(result.confidence_interval.contains(0).sum(), 1500, 0.95, slack=0.015)
    assert np.mean(result.standard_error**2) == pytest.approx(1 / 40, rel=0.1)


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_nothing_but_strata_of_one_gives_no_interval(statistic):
    with pytest.warns(qx.DegenerateDataWarning, match="every stratum"):
        result = qx.bootstrap(RNG.normal(size=6), statistic, strata=np.arange(6), rng=1)
    assert np.isnan(
        [*result.confidence_interval, result.standard_error, result.test().pvalue]
    ).all()


def test_a_caller_gives_standard_errors_and_degrees_of_freedom():
    replicates = np.tile(stats.norm.ppf((np.arange(10**5) + 0.5) / 10**5), (2, 1))
    known = Correction(np.array([3, 3]), np.array([2, np.nan]), reason="it rests on one cluster")
    with pytest.warns(qx.DegenerateDataWarning, match="rests on one cluster"):
        low, high = qx.BootstrapResult.from_replicates(
            np.zeros(2),
            replicates,
            label="coefficient",
            refinements=Refinements(correction=lambda runner: known),
            runner=Runner(),
        ).confidence_interval
    assert (low[0], high[0]) == pytest.approx(stats.t.interval(0.95, 3, scale=2), rel=1e-3)
    assert np.isnan([low[1], high[1]]).all()


def test_refits_are_widened_only_for_an_estimated_spread():
    x = RNG.normal(size=8)
    options = {"n_resamples": 50_000, "rng": 1}
    free = qx.fit(qx.Normal, x).bootstrap(**options)
    expected = stats.t.interval(0.95, 7, x.mean(), stats.sem(x))
    for end, error, wanted in zip(free.confidence_interval, free.monte_carlo_error, expected):
        assert end["mu"] == pytest.approx(wanted, abs=Z * error["mu"] + 0.02 * stats.sem(x))
    for fit in (qx.fit(qx.Normal, x, fixed={"sigma": 1}), qx.fit(qx.Poisson, [3, 1, 4, 1, 5])):
        result = fit.bootstrap(rng=1)
        np.testing.assert_allclose(result.confidence_interval, textbook(result), rtol=1e-6)
