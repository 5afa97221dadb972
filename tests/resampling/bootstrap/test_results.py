"""What a result says and tests, when it warns, and that nothing can change it."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling.bootstrap.methods import METHODS
from quincunx.runner import memory
from tests.laws import assert_rate

RNG = np.random.default_rng(0)
X, Y = RNG.gamma(2, size=(2, 24))
FRAME = pd.DataFrame({"a": X, "b": Y})
PAIRS, HALVES = np.arange(24) // 2, np.arange(24) // 12


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("alternative", ["two-sided", "less", "greater"])
@pytest.mark.parametrize("statistic", ["std", qx.trimmed_mean(0.1)])
def test_the_pvalue_is_the_level_at_which_the_interval_reaches_the_null(
    method, alternative, statistic
):
    result = qx.bootstrap((FRAME,), statistic, method=method, alternative=alternative, rng=1)
    for level in (0.3, 0.9, 0.95):
        for end in result.interval(level):
            if np.isfinite(end).all():
                assert result.test(null=end).pvalue.to_list() == pytest.approx(
                    [1 - level] * 2, 2e-3
                )


def test_pvalues_hold_their_level_and_claim_no_more_than_the_replicates_show():
    result = qx.bootstrap((RNG.normal(size=(6, 3000)),), "mean", n_resamples=639, rng=1)
    rejected = result.test(null=0).pvalue < 0.05
    assert_rate(rejected.sum(), 3000, 0.05, slack=0.005)
    assert (rejected != result.confidence_interval.contains(0)).all()
    assert qx.bootstrap(X, "mean", rng=1).test(-100).pvalue == pytest.approx(2 / 10_000)
    assert qx.bootstrap(X, "mean", rng=1).test(-100, alternative="less").pvalue == 1


def test_a_test_takes_its_null_by_name_or_from_the_statistic():
    assert qx.bootstrap((X, Y), "mean", contrast="ratio", rng=1).test().null == 1
    result = qx.bootstrap((FRAME,), "mean", rng=1)
    test = pickle.loads(pickle.dumps(result.test({"b": 2, "a": 1.5})))
    assert test.summary()["null"].to_dict() == {"a": 1.5, "b": 2}
    assert test.pvalue["b"] == result.test(2).pvalue["b"]
    assert len(repr(test).splitlines()) == 4
    for null, words in [({"a": 1}, "must name"), ([1, 2, 3], "shape"), (np.nan, "null")]:
        with pytest.raises(ValueError, match=words):
            result.test(null)


def entropy(z):
    return stats.entropy(np.unique(z, return_counts=True)[1])


@pytest.mark.parametrize("statistic", [lambda z: len(np.unique(z)), entropy])
@pytest.mark.parametrize("method", ["corrected", "BCa"])
def test_an_estimate_beyond_its_replicates_has_no_interval(statistic, method):
    with pytest.warns(qx.DegenerateDataWarning, match="no interval.*distinct values"):
        result = qx.bootstrap(np.arange(30), statistic, method=method, n_resamples=300, rng=1)
    assert np.isnan([result.confidence_interval, result.monte_carlo_error]).all()
    assert np.isnan(result.test(20).pvalue)
    with pytest.warns(qx.DegenerateDataWarning, match="misplaced"):
        assert result.interval(method="percentile").high < result.estimate


@pytest.mark.parametrize("method", [m for m in METHODS if m != "normal"])
def test_an_end_that_is_the_most_extreme_replicate_is_warned_of(method):
    options = {"method": method, "n_resamples": 999, "rng": 1}
    with pytest.warns(qx.DegenerateDataWarning, match="most extreme of 999"):
        result = qx.bootstrap(X.round(), "mean", confidence_level=0.999999, **options)
    assert 0 < min(result.monte_carlo_error) <= max(result.monte_carlo_error) < np.inf


@pytest.mark.filterwarnings("error")
def test_ordinary_ends_are_not_warned_of():
    qx.bootstrap((RNG.lognormal(size=(30, 100)),), "mean", rng=1)
    qx.bootstrap((RNG.lognormal(size=(30, 100)),), "median", n_resamples=999, rng=1)


def auc(truth, score):
    if len(truth) != len(score):
        raise ValueError("inconsistent numbers of samples")
    return np.mean(score[truth == 1][:, None] > score[truth == 0])


def test_a_function_of_pairs_without_paired_names_it():
    truth, options = np.arange(60) % 2, {"n_resamples": 300, "rng": 1}
    data = truth, RNG.normal(size=60) + 0.1 * truth
    with pytest.warns(qx.QuincunxWarning, match="paired=True"):
        qx.bootstrap(data, auc, method="percentile", **options)
    for method in ("corrected", "BCa"):
        with pytest.raises(ValueError, match=r"inconsistent numbers.*paired=True"):
            qx.bootstrap(data, auc, method=method, **options)
    qx.bootstrap(data, auc, paired=True, **options)
    qx.bootstrap(data, auc, paired=False, method="percentile", **options)
    with pytest.warns(qx.DegenerateDataWarning, match="paired=True"):  # it takes any sizes
        qx.bootstrap((X, X), lambda x, y: sum(a == b for a, b in zip(x, y)), **options)


DESIGNS = [
    {},
    {"paired": True},
    {"cluster": PAIRS},
    {"cluster": np.arange(24) % 12},
    {"strata": HALVES},
    {"scheme": qx.Blocks(3)},
    {"scheme": qx.Blocks(4)},
    {"scheme": qx.Stationary(3)},
    {"scheme": qx.Bayesian()},
]


@pytest.mark.parametrize("first", DESIGNS)
def test_a_result_continues_only_under_its_own_design(first):
    earlier = qx.bootstrap((X, Y), "mean", n_resamples=100, rng=1, **first)
    for second in DESIGNS:
        refusal = pytest.raises(ValueError, match="same paired, strata, cluster")
        with contextlib.nullcontext() if second is first else refusal:
            qx.bootstrap((X, Y), "mean", n_resamples=100, bootstrap_result=earlier, **second)


def test_scipys_result_continues_only_without_a_design():
    earlier = stats.bootstrap((X,), np.mean, n_resamples=100, rng=1)
    with pytest.raises(ValueError, match="12 clusters"):
        qx.bootstrap(X, "mean", cluster=PAIRS, bootstrap_result=earlier)


def test_a_scipy_call_on_a_frame_gives_arrays():
    frame = FRAME.set_axis([1, 0], axis=1)
    result = qx.bootstrap((frame,), np.mean, rng=1)
    assert result.estimate[0] == pytest.approx(X.mean())
    assert type(result.confidence_interval.low) is type(result.standard_error) is np.ndarray
    assert list(result.summary().index) == [1, 0]
    assert qx.bootstrap((frame,), "mean", rng=1).estimate[0] == pytest.approx(Y.mean())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("statistic", ["mean", qx.quantile([0.4, 0.6]), np.std])
def test_each_outcome_keeps_its_own_rows(method, statistic):
    frame = FRAME.assign(c=X > 2, d=X * Y).astype(float)
    frame.iloc[[0, 1, 2], 0] = frame.iloc[[0, 1, 2], 3] = frame.iloc[5, 1] = np.nan
    options = {"nan_policy": "omit", "n_resamples": 500, "rng": 1}
    frame = frame if statistic == "mean" else frame.drop(columns="c")
    whole = pickle.loads(pickle.dumps(qx.bootstrap((frame,), statistic, **options)))
    assert whole.n_omitted == 4

    def answers(result):
        numbers = (result.estimate, result.standard_error, result.acceleration)
        tests = (result.test(1.5, method=method).pvalue, *result.monte_carlo_error)
        return np.array(
            [*numbers, *result.confidence_interval, *result.interval(method=method), *tests]
        )

    for column in range(frame.shape[1]):
        alone = qx.bootstrap((frame.iloc[:, [column]].dropna(),), statistic, **options)
        np.testing.assert_allclose(answers(whole)[..., [column]], answers(alone), 1e-6, 1e-9)
    longer = qx.bootstrap((frame,), statistic, bootstrap_result=whole, **options)
    at_once = qx.bootstrap((frame,), statistic, **options | {"n_resamples": 1000})
    np.testing.assert_array_equal(longer.bootstrap_distribution, at_once.bootstrap_distribution)


def test_an_outcome_without_rows_is_nan():
    with pytest.warns(qx.DegenerateDataWarning, match="1 of 3 outcomes"):
        result = qx.bootstrap((FRAME.assign(c=np.nan),), "mean", nan_policy="omit", rng=1)
    assert result.interval(0.9).low.isna().to_dict() == {"a": False, "b": False, "c": True}
    assert result.test().pvalue.isna().sum() == 1
    assert "own rows" in repr(result)


@pytest.mark.parametrize("statistic", [lambda x: x.mean(), "median"])
@pytest.mark.usefixtures("untraced")
def test_nested_studentizing_that_cannot_fit_is_refused_before_any_work(statistic, monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda: 2.0**30)
    with pytest.raises(ValueError, match=r"studentizing .* 2,000,000 values"):
        qx.bootstrap(np.arange(2e6), statistic, method="studentized", rng=1)


def test_editing_an_answer_changes_nothing():
    result = qx.bootstrap((FRAME,), "mean", method="normal", rng=1)
    before = repr(result), result.interval(0.9).low.to_list()
    for answer in (result.standard_error, result.estimate, *result.confidence_interval):
        with pytest.raises(ValueError, match="read-only"):
            answer["a"] = 100.0
        answer *= 2
        answer.index = ["c", "d"]
    assert (repr(result), result.interval(0.9).low.to_list()) == before
    test = qx.t_test(FRAME, FRAME + 1)
    with pytest.raises(ValueError, match="read-only"):
        test.pvalue["a"] = 0.0


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (X, {}, "24 independent rows"),
        ((X, Y[:9]), {}, "independent samples of 24 and 9 rows"),
        ((X, Y), {"paired": True}, "24 paired rows"),
        (X, {"strata": HALVES, "cluster": PAIRS}, "24 rows in 12 clusters within 2 strata"),
        ((X, Y), {"cluster": PAIRS}, "samples of 24 and 24 rows in 12 shared clusters"),
        ((X, Y), {"strata": HALVES}, "independent samples of 24 and 24 rows within 2 strata"),
        (X, {"scheme": qx.Blocks(3)}, "24 rows, in circular blocks of length 3"),
        (X, {"scheme": qx.Stationary(2.5)}, "24 rows, in stationary blocks of mean length 2.5"),
        (X, {"scheme": qx.Bayesian()}, "24 rows, with Bayesian weights"),
    ],
)
def test_a_result_says_what_was_resampled(data, options, words):
    assert repr(qx.bootstrap(data, "mean", rng=1, **options)).splitlines()[1].strip() == words


def test_several_quantities_print_a_row_each():
    result = qx.bootstrap((FRAME,), "mean", rng=1)
    low, high = result.confidence_interval
    for text in (repr(result), repr(result.confidence_interval)):
        for name, line in zip("ab", text.splitlines()[-2:]):
            first, *_, printed_low, printed_high = line.split()
            assert (first, printed_low, printed_high) == (
                name,
                f"{low[name]:.6g}",
                f"{high[name]:.6g}",
            )


def test_in_asks_whether_a_value_lies_between_the_ends():
    assert 0 in qx.Interval(-1.0, 1.0)
    assert 1 in qx.Interval(-np.inf, 1.0)
    assert 2 not in qx.Interval(-1.0, 1.0)
    assert 0 not in qx.Interval(np.nan, np.nan)
    for kind in (np.array, pd.Series):
        several = qx.Interval(kind([-1.0, 0.5]), kind([1.0, 2.0]))
        assert 0.7 in several
        assert [0, 2] in several
        assert 5 not in several
        assert list(several.contains(0)) == [True, False]
        with pytest.raises(ValueError, match="1 of these 2"):
            0 in several  # noqa: B015


def test_a_summary_is_the_users_own_to_change():
    result = qx.bootstrap(np.arange(20.0), "mean", rng=1)
    before, table = result.summary().copy(), result.summary()
    assert before.dtypes.tolist() == pd.DataFrame(before.to_dict("list")).dtypes.tolist()
    table.index.name, table.columns.name = "rows", "columns"
    table.loc["mean", ["method", "estimate"]] = "changed", 0.0
    table.iloc[0, -1] = "again"
    after = result.summary()
    assert (after.index.name, after.columns.name) == (None, None)
    assert after.loc["mean", ["method", "estimate"]].tolist() == ["corrected", 9.5]


def test_the_monte_carlo_error_of_a_distance_is_its_spread_over_seeds():
    x, y = np.random.default_rng(1).normal([[0], [1]], size=(2, 40))
    results = [qx.bootstrap((x, y), "ks", n_resamples=999, rng=seed) for seed in range(40)]
    spread = np.std([result.confidence_interval for result in results], axis=0, ddof=1)
    ratios = np.mean([result.monte_carlo_error for result in results], axis=0) / spread
    assert (abs(np.log(ratios)) < np.log(2)).all(), ratios


def test_accuracies_of_two_groups_differ_as_two_proportions_do():
    truth, guess, site = np.random.default_rng(1).random((3, 60)) < 0.5
    data = {"truth": truth, "guess": guess, "site": site, "right": truth == guess}
    accuracy = qx.bootstrap(data, "accuracy", columns=["truth", "guess"], group="site", rng=1)
    mean = qx.bootstrap(data, "mean", columns="right", group="site", rng=1)
    np.testing.assert_allclose(accuracy.confidence_interval, mean.confidence_interval)
