"""Validity, many outcomes, early stopping, shift intervals and calls written for SciPy."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from tests import naive
from tests.laws import assert_counts_fit, assert_rate, assert_same_law

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=12) + 1, RNG.normal(size=9)
PLOT = np.arange(40) // 4

NULLS = {
    "t": lambda rng: ((rng.exponential(size=8), rng.exponential(size=15)), "t", {}),
    "pairs": lambda rng: (tuple(rng.exponential(size=(2, 12))), "median", {"paired": True}),
    "association": lambda rng: (tuple(rng.exponential(size=(2, 12))), "pearson", {}),
    "f": lambda rng: (tuple(rng.exponential(size=(4, 5))), "f", {}),
    "cluster": lambda rng: (
        tuple(rng.normal(size=(2, 40)) + 3 * rng.normal(size=(2, 10))[:, PLOT]),
        "t",
        {"cluster": (PLOT, PLOT)},
    ),
    "strata": lambda rng: (
        (rng.normal(size=20) + 9 * (PLOT[:20] > 0), rng.normal(size=20) + 9 * (PLOT[:20] > 3)),
        "mean",
        {"strata": (PLOT[:20] > 0, PLOT[:20] > 3)},
    ),
}


@pytest.mark.filterwarnings("ignore::quincunx.errors.DegenerateDataWarning")
@pytest.mark.parametrize("design", NULLS)
def test_null_p_values_are_uniform(design):
    rng, ranks = np.random.default_rng(1), []
    for _ in range(1000):
        data, statistic, options = NULLS[design](rng)
        options |= {"n_resamples": 9, "alternative": "greater", "rng": rng}
        result = qx.permutation_test(data, statistic, **options)
        ties = np.count_nonzero(result.null_distribution == result.statistic)
        ranks.append(round(10 * result.pvalue) - 1 - rng.integers(ties + 1))
    assert_counts_fit(np.bincount(ranks), np.ones(10))


def test_an_undefined_column_harms_nothing():
    table = np.array([[1, 2, 3, 4], [0, 0, 0, 0]]).T
    with pytest.warns(qx.DegenerateDataWarning, match="undefined in 1 of 2"):
        result = qx.permutation_test((table,), "t", permutation_type="samples")
    np.testing.assert_array_equal(result.pvalue, [2 / 16, np.nan])
    np.testing.assert_array_equal(result.adjusted_pvalue, [2 / 16, np.nan])


@pytest.mark.parametrize("tail", ["absolute", "greater", "less"])
@pytest.mark.parametrize("design", ["welch", "balanced", "mean", "flips", "pearson", "function"])
@pytest.mark.usefixtures("untraced")
def test_step_down_matches_the_naive_procedure(tail, design):
    table = (
        RNG.normal(size=(8, 5)) * [1, 2, 30, 4, 5] + np.outer(np.arange(8) < 4, [3, -5, 0, 4, 0])
    ).round(1)
    table[:, 4] = 2 * table[:, 0]
    first = np.arange(8) < (4 if design == "balanced" else 3)
    data, statistic, options = (table[first], table[~first]), "t", {}
    twin = naive.difference(np.mean) if design == "mean" else naive.welch
    null = [[twin(column[s], column[~s]) for column in table.T] for s in naive.relabellings(first)]
    statistic = {"mean": "mean", "function": naive.welch}.get(design, "t")
    if design == "flips":
        data, options = (table,), {"permutation_type": "samples"}
        flipped = np.array(list(itertools.product([1, -1], repeat=8)))[:, :, None] * table
        null = stats.ttest_1samp(flipped, 0, axis=1).statistic
    if design == "pearson":
        data, statistic = (X[:5], table[:5]), "pearson"
        null = [
            [naive.pearson(np.array(o), c) for c in table[:5].T]
            for o in itertools.permutations(X[:5])
        ]
    result = qx.permutation_test(data, statistic, **options, **naive.tail_options(tail))
    strength = {"absolute": np.abs, "greater": np.positive, "less": np.negative}[tail]
    centre, spread = 0, 1
    if design in ("mean", "function"):  # these are not known to be free of units
        spread = np.std(null, axis=0)
        centre = np.mean(null, axis=0) * (tail != "absolute")
    null, observed = (strength((np.array(v) - centre) / spread) for v in (null, result.statistic))
    order = np.argsort(-observed)
    steps = [
        np.mean(null[:, order[i:]].max(axis=1) >= observed[j] - 1e-9) for i, j in enumerate(order)
    ]
    np.testing.assert_allclose(result.adjusted_pvalue[order], np.maximum.accumulate(steps))
    assert (result.adjusted_pvalue >= result.pvalue).all()


def test_family_wise_error_holds_beside_true_effects():
    rng, errors = np.random.default_rng(2), 0
    for _ in range(1000):
        x, y = rng.normal(size=(2, 10, 20)) + rng.normal(size=(2, 10, 1))
        x[:, :3] += 20
        test = qx.permutation_test((x, y), "t", two_sided="absolute", n_resamples=199, rng=rng)
        errors += (test.adjusted_pvalue[3:] <= 0.1).any()
    assert_rate(errors, 1000, 0.1)


def test_early_stopping_keeps_the_level_and_the_decision():
    rng, rejected, used = np.random.default_rng(3), 0, []
    for seed in range(600):
        data = tuple(rng.normal(size=(2, 15)))
        early = qx.permutation_test(data, "mean", n_resamples=20_000, stop_at=0.1, rng=seed)
        full = qx.permutation_test(data, "mean", n_resamples=20_000, rng=seed)
        assert (early.pvalue <= 0.1) == (full.pvalue <= 0.1)
        np.testing.assert_array_equal(
            early.null_distribution, full.null_distribution[: early.n_resamples]
        )
        if early.stopped_early:
            assert not early.pvalue_interval.low < 0.1 < early.pvalue_interval.high
        rejected += early.pvalue <= 0.1
        used.append(early.n_resamples)
    assert_rate(rejected, 600, 0.1)
    assert np.median(used) < 500


def test_counts_alone_give_the_same_p_value_and_its_binomial_limits():
    kept, counted = (
        qx.permutation_test((X, Y), "t", alternative="less", keep=k, rng=1) for k in (True, False)
    )
    assert counted.null_distribution is None
    hits = np.count_nonzero(kept.null_distribution <= kept.statistic)
    assert kept.pvalue == counted.pvalue == (hits + 1) / 10_000
    assert counted.pvalue_interval == pytest.approx(
        tuple(stats.binomtest(hits, 9999).proportion_ci())
    )


@pytest.mark.parametrize("statistic", ["mean", lambda x, y: y.mean() - x.mean()])
@pytest.mark.usefixtures("untraced")
def test_shift_interval_has_its_closed_form(statistic):
    x, y = X[:5], Y[:4]
    crossings = sorted(
        np.mean(a) - np.mean(b)
        for k in range(1, 5)
        for a in itertools.combinations(x, k)
        for b in itertools.combinations(y, k)
    )
    tail = int(0.05 * 126) - 1
    interval = pickle.loads(pickle.dumps(qx.permutation_test((x, y), statistic))).interval(0.9)
    assert interval == pytest.approx((crossings[tail], crossings[-1 - tail]), abs=1e-7)


def test_rank_intervals_are_those_of_hodges_and_lehmann():
    x, y = RNG.normal(size=(2, 12))
    # The tabled two-sided 5% critical values: 37 for Mann-Whitney, and 13 for signed ranks.
    gaps = np.sort(np.subtract.outer(x, y), axis=None)
    result = qx.permutation_test((x, y), "rank_sum", n_resamples=np.inf)
    assert result.interval() == pytest.approx((gaps[37], gaps[-38]), abs=1e-7)
    walsh = np.sort(np.add.outer(x - y, x - y)[np.triu_indices(12)] / 2)
    result = qx.permutation_test((x, y), "rank_sum", paired=True)
    assert result.interval() == pytest.approx((walsh[13], walsh[-14]), abs=1e-7)


@pytest.mark.parametrize("tail", ["doubled", "absolute", "greater", "less"])
@pytest.mark.parametrize("name", ["t", "median"])
def test_the_test_changes_its_verdict_at_the_ends_of_the_interval(tail, name):
    def test(shift):
        return qx.permutation_test((X - shift, Y), name, rng=1, **naive.tail_options(tail))

    for end, outward in zip(test(0).interval(), (-1e-6, 1e-6)):
        if (tail, outward > 0) in (("greater", True), ("less", False)):
            assert end == outward * np.inf
        else:
            assert test(end + outward).pvalue <= 0.05 < test(end - outward).pvalue


def test_too_few_arrangements_give_an_endless_interval():
    assert qx.permutation_test(([1, 2], [4, 6]), "mean").interval() == (-np.inf, np.inf)


def mean_difference(x, y, axis):
    return x.mean(axis) - y.mean(axis)


SCIPY_CALLS = {
    "independent": ((X, Y), mean_difference, {"batch": 50}),
    "exact": ((X[:4], Y[:5]), mean_difference, {"alternative": "less"}),
    "one sample": ((X,), np.mean, {"permutation_type": "samples"}),
    "exact pairs": ((X[:7], Y[:7]), mean_difference, {"permutation_type": "Samples"}),
    "three in rows": (
        (X[:3], Y[:3], X[3:6]),
        lambda a, b, c: a[0] * b[1] + c.sum(),
        {"permutation_type": "samples"},
    ),
    "pairings of one": ((X[:5],), lambda x: x @ Y[:5], {"permutation_type": "pairings"}),
    "pairings of two": ((X[:4], Y[:4]), lambda x, y: x @ y, {"permutation_type": "pairings"}),
    "three groups": ((X[:3], Y[:2], X[3:5]), naive.anova, {"n_resamples": np.inf}),
    "columns": ((X.reshape(3, 4), Y.reshape(3, 3)), mean_difference, {"axis": 1}),
    "columns, not vectorized": ((X.reshape(4, 3), Y.reshape(3, 3)), naive.welch, {}),
    "vector": ((X, Y), lambda x, y, axis: np.stack([x.max(axis), y.std(axis)], axis=-1), {}),
}


@pytest.mark.parametrize("name", SCIPY_CALLS)
@pytest.mark.usefixtures("both_ways")
def test_scipy_calls_mean_the_same(name):
    data, statistic, options = SCIPY_CALLS[name]
    options = {"n_resamples": 2000, "random_state": 1} | options
    ours, theirs = (library.permutation_test(data, statistic, **options) for library in (qx, stats))
    assert ours.null_distribution.shape == theirs.null_distribution.shape
    assert np.shape(ours.pvalue) == np.shape(theirs.pvalue)
    np.testing.assert_allclose(ours.statistic, theirs.statistic)
    nulls = [
        result.null_distribution.reshape(len(ours.null_distribution), -1).T
        for result in (ours, theirs)
    ]
    if ours.exact:
        np.testing.assert_allclose(ours.pvalue, theirs.pvalue)
        np.testing.assert_allclose(*np.sort(nulls), atol=1e-12)
    for pair in zip(*nulls):
        assert_same_law(*pair)


@pytest.mark.usefixtures("both_ways")
def test_a_function_that_the_design_cannot_move_is_reported():
    with pytest.warns(qx.DegenerateDataWarning, match="cannot move"):
        result = qx.permutation_test((X, Y), lambda x, y: x.sum() + y.sum(), rng=1)
    assert result.pvalue == 1


def test_undefined_arrangements_are_counted():
    with pytest.warns(qx.DegenerateDataWarning, match="undefined on 8 of 20"):
        result = qx.permutation_test(([1, 1, 5], [1, 1, 2]), "skew")
    assert result.n_undefined == 8


@pytest.mark.parametrize(
    ("data", "statistic", "options", "message"),
    [
        (([1, 2, np.nan], [4, 5, 6]), "mean", {}, "nan_policy"),
        ((X, X), "pearson", {"permutation_type": "samples"}, "does not move"),
        ((X, X), "pearson", {"permutation_type": "independent"}, "does not move"),
        ((X, X), "mean", {"permutation_type": "pairings"}, "does not move"),
        ((X, X), "paired_ratio", {"permutation_type": "pairings"}, "permutation_type='samples'"),
        ((X, Y), "mean", {"paired": True}, "same length"),
        (X, "mean", {}, "two samples or more"),
        ((X, Y), "mean", {"strata": (np.zeros(12), np.ones(9))}, "nothing can be permuted"),
        ((X, Y), "mean", {"stop_at": 5}, "try 0.05"),
        ((X, Y), "mean", {"two_sided": "both"}, "two_sided is"),
        ((X, [1]), "t", {}, "at least 2"),
        ((np.arange(40), np.arange(40)), "t", {"n_resamples": 10**12, "keep": True}, "keep=False"),
        (
            {"x": X, "g": X > 1, "c": np.arange(12) % 2},
            "t",
            {"columns": "x", "group": "g", "cluster": "c"},
            "more than",
        ),
    ],
)
def test_bad_calls_name_their_cause(data, statistic, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qx.permutation_test(data, statistic, **options)


def test_only_statistics_of_location_have_a_shift():
    with pytest.raises(ValueError, match="location"):
        qx.permutation_test((X, Y), "std", rng=1).interval()
    with pytest.raises(ValueError, match="does not rise or fall"):
        qx.permutation_test(
            (X, Y), lambda x, y: abs(x.mean() - y.mean()), n_resamples=99, rng=1
        ).interval()


@pytest.mark.parametrize("statistic", ["rank_sum", "median", qx.trimmed_mean(0.2)])
def test_the_size_of_an_outlier_does_not_move_a_robust_interval(statistic):
    x = np.arange(1.0, 21)
    near, far = (
        qx.permutation_test((np.r_[x, o], x + 5.5), statistic, rng=1).interval()
        for o in (1e3, 1e12)
    )
    assert far == pytest.approx(near, abs=1e-7)


def test_a_ratios_interval_is_the_nearest_one():
    x = np.arange(101.0, 121)
    ratio, gap = (
        qx.permutation_test((x, x + 5.5), function, rng=1).interval()
        for function in (lambda x, y, axis: x.mean(axis) / y.mean(axis), mean_difference)
    )
    assert ratio == pytest.approx(gap)


def test_max_t_finds_the_null_of_a_function_that_is_never_zero():
    x = np.arange(20.0)
    data = np.c_[x - 30, x, x], np.c_[x, x + 0.5, x - 0.5]
    for samples in (data, data[::-1]):
        test = qx.permutation_test(
            samples,
            lambda x, y, axis: stats.mannwhitneyu(x, y, axis=axis)[0],
            n_resamples=199,
            rng=1,
        )
        assert test.adjusted_pvalue[0] == 2 / 200


@pytest.mark.parametrize("scale", [1e-170, 1e160])
def test_means_at_the_ends_of_the_range_of_floats(scale):
    for analysis, read in ((qx.permutation_test, "pvalue"), (qx.bootstrap, "standard_error")):
        plain, scaled = (getattr(analysis((X * s, Y * s), "mean", rng=1), read) for s in (1, scale))
        assert scaled / (1 if read == "pvalue" else scale) == pytest.approx(plain)


def test_the_t_of_one_sample_flips_signs_unasked():
    asked = qx.permutation_test((X,), "t", permutation_type="samples")
    assert qx.permutation_test(X, "t").pvalue == asked.pvalue
    assert qx.permutation_test({"x": X}, "t", columns="x").design == "signs flipped in each row"
