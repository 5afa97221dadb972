"""Intervals: reference answers, acceleration, degenerate data and coverage."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import quincunx as qx
from quincunx.resampling.bootstrap.methods import METHODS
from tests import naive
from tests.laws import Z, assert_rate
from tests.reference import case, data_path, field

RNG = np.random.default_rng(0)
X = RNG.gamma(2, size=30).round(1)
Y = (X + RNG.normal(size=30) + 3).round(0)
STRATA, CLUSTER = RNG.integers(2, size=30), RNG.integers(8, size=30)
BCA = {"method": "BCa", "rng": 1}

CASES = {
    "aircondit_mean": lambda d: (d.x, "mean"),
    "cars_slope": lambda d: ((d.x, d.y), "slope"),
    "city_ratio": lambda d: ((d.x, d.u), "paired_ratio"),
    "gravity_diff": lambda d: ((d.x[d.g == 1], d.x[d.g == 2]), "mean"),
    "howell_mean": lambda d: (d.x, "mean"),
    "howell_sd": lambda d: (d.x, "std"),
    "law_correlation": lambda d: ((d.x, d.y), "pearson"),
    "rivers_median": lambda d: (d.x, "median"),
    "spatial_variance": lambda d: (d.x, np.var),
}


@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_r(name):
    record, table = case(f"boot_{name}")
    expected = record["result"]
    result = qx.bootstrap(*CASES[name](table), n_resamples=200_000, rng=1)
    allowed = 1.2 * Z * np.sqrt(2)  # both runs have Monte Carlo error, itself known to a fifth
    assert result.estimate == pytest.approx(expected["estimate"], rel=1e-12)
    assert result.standard_error == pytest.approx(
        expected["se"], abs=allowed * expected["se_mc_se"]
    )
    assert result.bias == pytest.approx(expected["bias"], abs=allowed * expected["bias_mc_se"])
    assert result.acceleration == pytest.approx(expected["acceleration"], abs=1e-9)
    # A discrete distribution's quantile may step to the next value while showing no error.
    values = np.unique(result.bootstrap_distribution.round(9))
    for row in expected["intervals"]:
        if name == "rivers_median" and row["method"].lower() == "bca":
            continue  # R counts ties as above the estimate
        ends = result.interval(row["level"], method=row["method"])
        for end, wanted, error in zip(ends, row["ci"], row["mc_se"]):
            nearest = np.sort(
                abs(values - (wanted if row["method"] != "basic" else 2 * result.estimate - wanted))
            )
            step = nearest[1] + 1e-9 if values.size < 2000 else 0
            assert end == pytest.approx(wanted, abs=allowed * error + step), row


def test_adult_heights():
    people = field("Howell1")
    heights = people.height[people.age > 20]
    assert qx.bootstrap(heights, "mean", rng=1).estimate == pytest.approx(154.7477, abs=5e-5)
    assert qx.bootstrap(heights, "std", rng=1).estimate == pytest.approx(7.799343, abs=5e-7)


@pytest.mark.parametrize(
    ("number", "mean", "sd"),
    [(1, 10000002, 1), (2, 1.2, 0.1), (3, 1000000.2, 0.1), (4, 10000000.2, 0.1)],
)
@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
def test_nist_certified_mean_and_sd(number, mean, sd):
    text = data_path("nist", "univariate", f"NumAcc{number}.dat").read_text()
    x = np.array(text.rsplit("---", 1)[1].split(), float)
    assert qx.bootstrap(x, "mean", rng=1).estimate == pytest.approx(mean, rel=1e-15)
    result = qx.bootstrap(x, "std", rng=1)
    assert result.estimate == pytest.approx(sd, rel=1e-8)
    centred = qx.bootstrap(x - x[0], "std", rng=1)
    np.testing.assert_allclose(result.bootstrap_distribution, centred.bootstrap_distribution, 1e-12)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [5, 0.1])
def test_constant_data(method, value):
    with pytest.warns(qx.DegenerateDataWarning, match="constant"):
        result = qx.bootstrap([value] * 6, "mean", method=method, rng=1)
    assert result.confidence_interval == pytest.approx((value, value), rel=1e-15)


@pytest.mark.usefixtures("untraced")
def test_ties_count_half():
    assert qx.bootstrap([1, 2, 3, 3, 3, 4, 5], "median", **BCA).confidence_interval == (2, 4)
    assert qx.bootstrap([0] * 5 + [1] * 5, "mean", **BCA).confidence_interval == (0.2, 0.8)
    rounded = qx.bootstrap([36.9] * 5 + [37.0] * 5, lambda x: x.mean(), **BCA)
    assert rounded.confidence_interval == pytest.approx((36.92, 36.98))


def test_acceleration_of_two_samples():
    result = qx.bootstrap(([1, 2, 6], [0, 1, 2, 3, 14]), "mean", rng=1)
    assert result.acceleration == pytest.approx(-0.0620143, abs=5e-8)


def test_paired_and_unpaired():
    x = np.array([10, 20, 30, 40])
    with pytest.warns(qx.DegenerateDataWarning):
        assert qx.bootstrap((x, x + 1), "mean", paired=True, rng=1).confidence_interval == (-1, -1)
    unpaired = qx.bootstrap((x, x + 1), "mean", n_resamples=10**5, rng=1)
    assert unpaired.standard_error == pytest.approx(7.906, rel=Z / np.sqrt(2e5))


def test_jackknife_of_two_million_values():
    x = RNG.exponential(size=2_000_000)
    result = qx.bootstrap(x, "mean", n_resamples=64, rng=1)
    assert result.acceleration == pytest.approx(stats.skew(x) / 6 / np.sqrt(x.size), rel=1e-6)


@numba.njit
def compiled_skewness(x):
    return np.mean((x - x.mean()) ** 3)


@pytest.mark.parametrize(
    "design",
    [{}, {"strata": STRATA}, {"cluster": CLUSTER}, {"strata": CLUSTER % 2, "cluster": CLUSTER}],
    ids=["rows", "strata", "cluster", "both"],
)
@pytest.mark.usefixtures("untraced")
def test_estimates_and_accelerations_match_the_naive_jackknife(design):
    jobs = [
        *((name, (X,), twin) for name, twin in naive.ONE_SAMPLE.items()),
        *((name, (X, Y), twin) for name, twin in naive.PAIRS.items()),
        (qx.quantile(0.27), (X,), lambda x: np.quantile(x, 0.27)),
        (qx.quantile(1), (X,), np.max),
        (qx.trimmed_mean(0.2), (X,), naive.trimmed(0.2)),
        (qx.trimmed_mean(0.2), (X, Y), naive.difference(naive.trimmed(0.2))),
        ("t", (X, Y), lambda x, y: stats.ttest_rel(x, y).statistic),
        ("rank_sum", (X, Y), None),
        (qx.from_means(lambda x: (x, x * x), lambda a, b: b / a), (X,), lambda x: x @ x / x.sum()),
        (compiled_skewness, (X,), compiled_skewness.py_func),
        (lambda x, y: np.ptp(x * y), (X, Y), lambda x, y: np.ptp(x * y)),
    ]
    for statistic, data, twin in jobs:
        twin = twin or naive.GROUPS[statistic]
        result = qx.bootstrap(data, statistic, paired=True, n_resamples=100, rng=1, **design)
        left_out = naive.leave_out(
            lambda rows, twin=twin, data=data: twin(*(s[rows] for s in data)),
            30,
            naive.units(30, **design),
        )
        varies = np.ptp(np.concatenate(left_out)) > 1e-12
        assert result.estimate == pytest.approx(twin(*data), rel=1e-12), statistic
        expected = naive.acceleration(left_out) if varies else 0
        assert result.acceleration == pytest.approx(expected, abs=1e-9), statistic


@pytest.mark.parametrize("name", [*naive.GROUPS, "std", "median"])
@pytest.mark.usefixtures("untraced")
def test_acceleration_of_independent_samples(name):
    twin, y = naive.GROUPS.get(name) or naive.difference(naive.ONE_SAMPLE[name]), Y[:17]
    left_out = [
        [twin(np.delete(X, i), y) for i in range(30)],
        [twin(X, np.delete(y, i)) for i in range(17)],
    ]
    for statistic in (name, twin):
        result = qx.bootstrap((X, y), statistic, n_resamples=100, rng=1)
        assert result.estimate == pytest.approx(twin(X, y), rel=1e-12)
        assert result.acceleration == pytest.approx(naive.acceleration(left_out), abs=1e-9)


def test_many_clusters_of_ranks_agree_with_leaving_them_out_to_first_order():
    x = RNG.normal(size=600)
    y, cluster = x + RNG.normal(size=600), np.arange(600) // 2
    twins = ("spearman", lambda x, y: stats.spearmanr(x, y).statistic)
    fast, slow = (
        qx.bootstrap((x, y), s, paired=True, cluster=cluster, n_resamples=9, rng=1) for s in twins
    )
    assert fast.acceleration == pytest.approx(slow.acceleration, rel=0.02)


@pytest.mark.parametrize("method", ["bca", "percentile", "basic"])
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
def test_ends_equal_scipys_on_the_same_replicates(method, alternative):
    x = RNG.lognormal(size=25)
    options = {"method": method, "alternative": alternative, "confidence_level": 0.9}
    ours = qx.bootstrap((x,), np.std, rng=1, **options)
    theirs = stats.bootstrap((x,), np.std, n_resamples=0, bootstrap_result=ours, **options)
    assert ours.confidence_interval == pytest.approx(tuple(theirs.confidence_interval), rel=1e-12)
    assert ours.standard_error == pytest.approx(theirs.standard_error, rel=1e-12)


def test_undefined_resamples_are_counted():
    with pytest.warns(qx.DegenerateDataWarning, match="undefined"):
        result = qx.bootstrap(([0.1, 0.2, 0.3, 0.7], [2.2, 1.1, 4.4, 3.3]), "pearson", rng=1)
    assert_rate(result.n_undefined, 9999, 4 / 4**4)
    assert np.isnan(result.bootstrap_distribution).sum() == result.n_undefined
    assert np.nanmax(abs(result.bootstrap_distribution)) <= 1
    assert "undefined" in repr(result)


def test_a_zero_denominator_is_infinite_and_not_merely_large():
    with pytest.warns(qx.DegenerateDataWarning):
        result = qx.bootstrap(
            ([1, 2, 3, 4, 5], [0, 0, 0.3, 0.3, 0]), "paired_ratio", method="percentile", rng=1
        )
    assert_rate(result.n_undefined, 9999, 0.6**5)
    assert result.confidence_interval.high == np.inf


@pytest.mark.parametrize("scheme", [None, qx.Blocks(3)])
@pytest.mark.parametrize("trouble", ["offset", "outlier", "two far groups"])
@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
def test_sums_do_not_cancel(trouble, scheme):
    x, y = RNG.normal(size=(2, 8))
    x += {
        "offset": 1e9,
        "outlier": 1e12 * (np.arange(8) == 2),
        "two far groups": 1e9 * (np.arange(8) < 3),
    }[trouble]
    options = {"n_resamples": 2000, "scheme": scheme, "rng": 1}
    counts = qx.bootstrap((np.eye(8),), "sum", **options).bootstrap_distribution.T.astype(int)
    for name, data, twin in [
        ("mean", (x,), np.mean),
        ("std", (x,), naive.ONE_SAMPLE["std"]),
        ("t", (x,), lambda x: x.mean() / stats.sem(x)),
        ("pearson", (x, y), naive.pearson),
    ]:
        expected = [twin(*(np.repeat(sample, count) for sample in data)) for count in counts]
        result = qx.bootstrap(data, name, **options)
        np.testing.assert_allclose(result.bootstrap_distribution, expected, rtol=1e-9, atol=1e-11)
        if scheme is None and trouble != "offset":
            left_out = [twin(*(np.delete(sample, i) for sample in data)) for i in range(8)]
            assert result.acceleration == pytest.approx(naive.acceleration([left_out]), abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_monte_carlo_error_is_the_spread_over_seeds(method):
    x = RNG.gamma(2, size=40)
    results = [qx.bootstrap(x, "mean", n_resamples=2000, method=method, rng=s) for s in range(300)]
    spread = np.std([result.confidence_interval for result in results], axis=0)
    claimed = np.mean([result.monte_carlo_error for result in results], axis=0)
    np.testing.assert_allclose(claimed, spread, rtol=Z / np.sqrt(600))


@pytest.mark.parametrize("statistic", [qx.trimmed_mean(0), lambda x, axis: x.mean(axis)])
@pytest.mark.parametrize("design", [{}, {"strata": STRATA}, {"cluster": np.arange(30) // 2}])
@pytest.mark.usefixtures("untraced")
def test_nested_studentizing_agrees_with_the_delta_method(statistic, design):
    delta = qx.bootstrap(X, "mean", method="studentized", rng=1, **design)
    nested = qx.bootstrap(X, statistic, method="studentized", n_resamples=1500, rng=2, **design)
    difference = np.subtract(delta.confidence_interval, nested.confidence_interval)
    assert (abs(difference) < Z * np.hypot(delta.monte_carlo_error, nested.monte_carlo_error)).all()


@pytest.mark.parametrize("scheme", [qx.Blocks(3), qx.Stationary(3), qx.Bayesian()])
def test_schemes_without_a_sound_bca_say_so(scheme):
    assert qx.bootstrap(X, "mean", scheme=scheme, rng=1).method == "corrected"
    with pytest.raises(ValueError, match="no sound form"):
        qx.bootstrap(X, "mean", scheme=scheme, method="BCa")


def autoregressive(rng):
    return signal.lfilter([1], [1, -0.5], rng.normal(size=1100))[100:]


GROUP = np.arange(300) // 5
COVERED = {
    "rows": (lambda rng: rng.normal(size=200), {}),
    "studentized": (lambda rng: rng.exponential(size=60) - 1, {"method": "studentized"}),
    "two samples": (lambda rng: (rng.normal(size=150), 3 * rng.normal(size=100)), {}),
    "paired": (
        lambda rng: tuple(rng.normal(size=(2, 200)) + 5 * rng.normal(size=200)),
        {"paired": True},
    ),
    "strata": (lambda rng: rng.normal(size=300) + 9 * (GROUP % 3 - 1), {"strata": GROUP % 3}),
    "cluster": (lambda rng: rng.normal(size=300) + rng.normal(size=60)[GROUP], {"cluster": GROUP}),
    "blocks": (autoregressive, {"scheme": qx.Blocks(25)}),
    "stationary": (autoregressive, {"scheme": qx.Stationary(15)}),
    "bayesian": (lambda rng: rng.normal(size=200), {"scheme": qx.Bayesian()}),
}


@pytest.mark.parametrize("design", COVERED)
def test_coverage(design):
    draw, options = COVERED[design]
    rng, covered = np.random.default_rng(5), 0
    for _ in range(1000):
        low, high = qx.bootstrap(
            draw(rng), "mean", confidence_level=0.9, n_resamples=640, rng=rng, **options
        ).confidence_interval
        covered += low < 0 < high
    # Blocks lose the dependence across their joins, about 5% of the variance here.
    assert_rate(covered, 1000, 0.9, slack=0.02 if design in ("blocks", "stationary") else 0.005)


@given(
    st.integers(-(10**9), 10**9),
    st.integers(-60, 60),
    st.sampled_from(["mean", "std", "median", "skew", qx.trimmed_mean(0.1)]),
)
def test_shift_and_scale(shift, power, statistic):
    x, scale = np.arange(20.0) ** 2, 2.0**power
    plain, moved = (
        qx.bootstrap(v, statistic, n_resamples=500, rng=1) for v in (x, (x + shift) * scale)
    )
    ends = np.array(moved.confidence_interval) / (1 if statistic == "skew" else scale)
    ends -= 0 if statistic in ("std", "skew") else shift
    np.testing.assert_allclose(ends, plain.confidence_interval, atol=1e-5)


def test_studentizing_covers_with_strata_of_two():
    rng, strata, covered = np.random.default_rng(6), np.arange(100) // 2, 0
    for _ in range(600):
        options = {"strata": strata, "method": "studentized", "n_resamples": 640, "rng": rng}
        low, high = qx.bootstrap(rng.normal(size=100), "mean", **options).confidence_interval
        covered += low < 0 < high
    assert_rate(covered, 600, 0.95)
