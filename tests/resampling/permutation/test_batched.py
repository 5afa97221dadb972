"""A batch of groups gives the bits of a loop over them."""

import functools
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from quincunx.resampling.permutation.batched import BatchedTest
from quincunx.resampling.permutation.testing import PermutationTest
from tests.calls import count_calls
from tests.resampling.grouped import assert_same, with_notes


@functools.cache
def table(groups=24, most=30):
    """Groups of every size from 4 rows up, holding continuous, rounded, far or few values."""
    rng = np.random.default_rng(0)
    sizes = np.concatenate([[4, 5, 6, 8, 8, 10, 12, 140], rng.integers(9, most, groups - 8)])
    site = np.repeat(np.arange(groups), sizes)
    place = np.arange(site.size) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    x, y = rng.normal(size=(2, site.size))
    x += 0.5 * y + (place % 2) * (site % 3)

    def recorded(values):
        ways = [values, values.round(1), values.round().clip(0, 1), (values + 300).round(2)]
        return np.choose(site % 4, ways)

    frame = pd.DataFrame({"site": site, "x": recorded(x), "y": recorded(y), "z": x - y})
    frame["arm"] = np.where(place < 4, place % 2, np.where(site % 3, place % 3 > 0, place % 2))
    frame["three"], frame["block"], frame["pair"] = place % 3, place // 6, place // 2
    frame["family"] = 2 * (place // (4 + site % 2)) + frame.arm
    frame["litter"] = np.where(site % 5 == 4, frame.pair, frame.family)
    frame["grade"] = (frame.z > 0) + 1 * (frame.z > 1.5)
    frame["far"] = np.where(site % 3, (x + 10.0 ** (3 + site % 5)).round(1), x + 1e5)
    for name, classes in {"yes": 2, "six": 6, "many": 40}.items():
        frame[name] = rng.integers(classes, size=site.size)
        for guess in "12":
            is_right = rng.random(site.size) < 0.5
            frame[name + guess] = np.where(is_right, frame[name], rng.permutation(frame[name]))
    frame["few"] = rng.integers(4, size=site.size)
    frame["lots"] = rng.integers(1, 3.0 ** (1 + site % 8))
    frame["even"] = np.where(place < (sizes - sizes % 6)[site], place // 6, -1)
    frame["twin"] = np.where(frame.even < 0, 1000 + place, place // (2 + frame.even % 2))
    frame["twin"] += 2000 * (frame.even + 1)
    return frame.iloc[rng.permutation(len(frame))]


def outcome(frame, statistic, options):
    options = {"by": "site", "rng": 1, "n_resamples": 199, **options}
    return with_notes(lambda: qx.permutation_test(frame, statistic, **options))


def gap(x, y):
    return x.mean() - y.mean()


def spread_ratio(x, y):
    return np.log(1 + x.var()) - np.log(1 + y.var())


def median_gap(x, y):
    return np.median(x) - np.median(y)


def product(x, y):
    return np.mean(x * y) - x.mean() * y.mean()


def skewness(x):
    return np.mean(x**3) / (1 + np.mean(x**2))


def about_medians(x, y):
    return np.mean(x * y) - np.median(x) * np.quantile(y, 0.3)


def distance(x, y):
    return np.mean(abs(x - y))


def triple(x, y, z):
    return np.mean(x * y * z) + np.mean(x - 2 * y)


def triple_gap(x, arm, y):
    return (x - y)[arm == 1].mean() - (x - y)[arm == 0].mean() + np.median(y)


SLOPE = qx.from_means(lambda x, y: (x, y, x * y, x * x), lambda a, b, c, d: (c - a * b) / (1 + d))
TWINS, XYZ = {"cluster": "twin", "strata": "even"}, {"columns": ["x", "y", "z"]}
ARMS, PAIRS = {"columns": "x", "group": "arm"}, {"columns": ["x", "y"]}
SWAPS, REPAIRED = ({**PAIRS, "permutation_type": kind} for kind in ("samples", "pairings"))
FLIPS = {"columns": "x", "permutation_type": "samples"}
ABSOLUTE = {"two_sided": "absolute"}
GRADES, LOTS, EXACT = ARMS | {"columns": "grade"}, {"counts": "lots"}, {"n_resamples": np.inf}
DEALT = {"columns": ["x", "arm", "y"], "shuffle": "arm"}
SETTLING = {"stop_at": 0.2, "n_resamples": 6000}
CASES = {
    "mean": ("mean", ARMS),
    "t": ("t", ARMS),
    "absolute t": ("t", ARMS | ABSOLUTE),
    "absolute mean in strata": ("mean", ARMS | ABSOLUTE | {"strata": "block"}),
    "absolute std in strata": ("std", ARMS | ABSOLUTE | {"strata": "block"}),
    "rank sum": ("rank_sum", ARMS | {"alternative": "less"}),
    "rank sum of clusters": ("rank_sum", ARMS | {"cluster": "family"}),
    "mean of clusters": ("mean", ARMS | {"cluster": "family"}),
    "split clusters": ("sum", ARMS | {"cluster": "litter"}),
    "f": ("f", {"columns": "x", "group": "three"}),
    "kruskal": ("kruskal", {"columns": "x", "group": "three"}),
    "outcomes": ("t", {"columns": ["x", "y", "z"], "group": "arm"}),
    "median": ("median", ARMS),
    "quantiles of outcomes": (qx.quantile([0.25, 0.6]), {"columns": ["x", "z"], "group": "arm"}),
    "trimmed clusters": (qx.trimmed_mean(0.2), ARMS | {"cluster": "family"}),
    "pearson": ("pearson", PAIRS),
    "absolute spearman in strata": ("spearman", PAIRS | ABSOLUTE | {"strata": "block"}),
    "flipped t": ("t", FLIPS),
    "paired t of clusters": ("t", SWAPS | {"cluster": "pair"}),
    "signed ranks": ("rank_sum", SWAPS),
    "swapped medians": ("median", SWAPS),
    "from means": (qx.from_means(lambda x: (x, x * x), lambda a, b: b - a * a), ARMS),
    "traced sum": (gap, ARMS),
    "traced swaps": (gap, SWAPS),
    "traced moments": (spread_ratio, ARMS),
    "traced medians": (median_gap, ARMS),
    "traced pairs": (product, REPAIRED),
    "traced flips": (skewness, FLIPS),
    "ks": ("ks", ARMS),
    "ks of clusters": ("ks", ARMS | {"cluster": "family"}),
    "kendall in strata": ("kendall", PAIRS | {"strata": "block"}),
    "auc": ("auc", {"columns": ["arm", "x"]}),
    "average precision": ("average_precision", {"columns": ["arm", "x"]}),
    "chi2": ("chi2", {"columns": ["grade", "arm"]}),
    "kappa": ("kappa", {"columns": ["grade", "three"]}),
    "kendall between groups": ("kendall", PAIRS | {"group": "arm"}),
    "spearman between groups": ("spearman", PAIRS | {"group": "arm"}),
    "rival accuracies": ("accuracy", {"columns": ["yes", "yes1", "yes2"]}),
    "rival kappas of clusters": ("kappa", {"columns": ["six", "six1", "six2"], "cluster": "pair"}),
    "rival precisions": ("precision", {"columns": ["yes", "yes1", "yes2"]} | ABSOLUTE),
    "rival f1 of clusters": ("f1", {"columns": ["six", "six1", "six2"], "cluster": "pair"}),
    "absolute rival aucs": ("auc", {"columns": ["arm", "x", "y"]} | ABSOLUTE),
    "chi2 of six classes": ("chi2", {"columns": ["six", "six1"], "strata": "arm"}),
    "chi2 of many classes": ("chi2", {"columns": ["many", "yes"]}),
    "absolute f1 of six classes": ("f1", {"columns": ["six", "six1"]} | ABSOLUTE),
    "mcc of clustered classes": ("mcc", {"columns": ["arm", "yes"], "cluster": "family"}),
    "kappa of mixed clusters": ("kappa", {"columns": ["yes", "yes1"]} | TWINS),
    "auc of mixed clusters": ("auc", {"columns": ["arm", "x"]} | TWINS),
    "pearson of clusters": ("pearson", PAIRS | TWINS),
    "kendall of uneven clusters": ("kendall", PAIRS | {"cluster": "pair"}),
    "paired means": (SLOPE, PAIRS),
    "paired means of clusters": (SLOPE, PAIRS | TWINS | ABSOLUTE),
    "two functions of means": (qx.from_means(lambda x: (x, x * x), lambda a, b: (a, b)), ARMS),
    "traced medians of pairs": (about_medians, REPAIRED),
    "traced distances": (distance, REPAIRED | {"strata": "block"}),
    "traced pairs of clusters": (product, REPAIRED | TWINS),
    "traced pairs in full": (product, REPAIRED | {"n_resamples": 15_000}),
    "traced triples": (triple, REPAIRED | XYZ),
    "traced swaps of three": (triple, SWAPS | XYZ),
    "traced moments far from zero": (spread_ratio, ARMS | {"columns": "far"}),
    "traced pairs far from zero": (about_medians, REPAIRED | {"columns": ["far", "y"]}),
    "a shuffled column": ("pearson", PAIRS | {"shuffle": "y"}),
    "few counts": ("t", ARMS | {"counts": "few", "strata": "block"}),
    "counts of clusters": ("rank_sum", ARMS | {"counts": "few", "cluster": "family"}),
    "counted means": ("mean", GRADES | LOTS),
    "absolute counted t in strata": ("t", GRADES | LOTS | ABSOLUTE | {"strata": "yes"}),
    "counted medians of outcomes": ("median", GRADES | LOTS | {"columns": ["grade", "six"]}),
    "counted traced moments": (spread_ratio, GRADES | LOTS),
    "counted chi2": ("chi2", LOTS | {"columns": ["grade", "yes"], "stop_after": 20}),
    "counted spearman": ("spearman", LOTS | {"columns": ["grade", "six"], "strata": "arm"}),
    "counted signed ranks": ("rank_sum", LOTS | SWAPS | {"columns": ["grade", "three"]}),
    "counted rivals": ("auc", LOTS | {"columns": ["arm", "grade", "three"]}),
    "exact chi2": ("chi2", EXACT | {"columns": ["yes", "yes1"]}),
    "exact absolute f1": ("f1", EXACT | ABSOLUTE | {"columns": ["yes", "three"], "strata": "arm"}),
    "exact rivals": ("accuracy", EXACT | {"columns": ["yes", "yes1", "yes2"]}),
    "exact proportions": ("mean", EXACT | LOTS | {"columns": "yes", "group": "arm"}),
    "a traced shuffle": (triple_gap, DEALT),
    "an absolute traced shuffle": (triple_gap, DEALT | ABSOLUTE | {"strata": "pair"}),
    "a traced shuffle of counts": (product, PAIRS | {"shuffle": "x", "counts": "few"}),
    "outcomes that settle": ("t", ARMS | XYZ | SETTLING),
    "measured outcomes that settle": ("median", ARMS | PAIRS | SETTLING | {"strata": "yes"}),
    "linear outcomes that settle": ("mean", ARMS | XYZ | SETTLING | ABSOLUTE),
    "counted outcomes that settle": ("var", ARMS | LOTS | SETTLING | {"columns": ["yes", "six"]}),
    "stop_at": ("mean", ARMS | {"stop_at": 0.05, "n_resamples": 5000}),
    "absolute stop_at": ("var", ARMS | ABSOLUTE | {"stop_at": 0.05, "n_resamples": 3000}),
    "stop_after": ("t", ARMS | {"stop_after": 10, "n_resamples": 5000}),
    "outcomes that stop": ("mean", ARMS | PAIRS | {"stop_after": 5, "n_resamples": 3000}),
}


def assert_same_as_loop(monkeypatch, frame, statistic, options, most_alone):
    alone, test = [], PermutationTest.test
    monkeypatch.setattr(PermutationTest, "test", lambda *given: alone.append(1) or test(*given))
    batch = outcome(frame, statistic, options)
    assert len(alone) <= most_alone + len(batch.results.failures)
    monkeypatch.setattr(BatchedTest, "of", lambda *given: None)
    loop = outcome(frame, statistic, options)
    assert_same(batch, loop)
    batch, loop = batch.results, loop.results
    last = list(loop)[-1]
    np.testing.assert_array_equal(batch[last].null_distribution, loop[last].null_distribution)


@pytest.mark.parametrize("case", CASES)
def test_a_batch_gives_the_bits_of_the_loop(case, monkeypatch):
    assert_same_as_loop(monkeypatch, table(), *CASES[case], most_alone=3)


@pytest.mark.parametrize("statistic", ["chi2", "f1", "auc", "average_precision"])
@pytest.mark.parametrize("truths", [["arm", "arm"], ["arm", "yes"]])
def test_classes_with_several_outcomes(statistic, truths, monkeypatch):
    frame = table()[lambda frame: frame.groupby("site").yes.transform("nunique") == 2]
    others = ["yes1", "yes2"] if statistic in ("chi2", "f1") else ["x", "y"]
    data, options = (frame[truths].to_numpy(), frame[others].to_numpy()), {"by": frame.site}
    assert_same_as_loop(monkeypatch, data, statistic, options, most_alone=1)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("rank_sum", ARMS),
        ("rank_sum", SWAPS | ABSOLUTE),
        ("mean", GRADES | {"strata": "three"}),
        (gap, GRADES | ABSOLUTE),
    ],
)
def test_exact_laws_of_sums(statistic, options, monkeypatch):
    frame = table(16, 60)[lambda frame: frame.site != 7]
    assert_same_as_loop(monkeypatch, frame, statistic, options | EXACT, most_alone=1)


def test_a_group_that_lacks_an_arm_is_not_given_the_fault_of_another():
    frame = pd.DataFrame({"site": np.repeat([0, 1, 2], 4), "x": np.arange(12.0)})
    frame["arm"], frame["block"] = [0] * 10 + [1, 1], [0, 1] * 6
    frame["family"] = [0, 0, 1, 1, *range(2, 10)]
    results = outcome(frame, "mean", ARMS | {"strata": "block", "cluster": "family"}).results
    assert "is empty" in results.failures[1]


def test_long_enumerations_of_a_function_are_not_kept(monkeypatch):
    monkeypatch.setattr("quincunx.resampling.permutation.batch_kinds.ALWAYS_ENUMERATED", 100)
    frame = pd.DataFrame({"x": np.random.default_rng(4).normal(size=160)})
    frame["site"], frame["arm"] = frame.index // 16, frame.index % 2
    results = outcome(frame, spread_ratio, ARMS | EXACT).results
    assert len(cloudpickle.dumps(results)) < 4 * 8 * results[5].null_distribution.size


def test_one_large_group_does_not_widen_the_shuffles_of_the_others():
    frame = pd.DataFrame(np.random.default_rng(4).normal(size=(11_000, 2)), columns=["x", "y"])
    frame["site"], options = np.minimum(frame.index // 8, 1000), PAIRS | {"shuffle": "x"}
    outcome(frame[-3100:], product, options)
    tracemalloc.start()
    outcome(frame, product, options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 3000 * 8


def test_many_samples_in_each_group(monkeypatch):
    frame = pd.DataFrame({"site": np.repeat(range(5), 60), "arm": np.arange(300) % 17})
    frame["x"] = np.random.default_rng(1).poisson(3, 300)
    assert_same_as_loop(monkeypatch, frame, "f", ARMS, most_alone=1)


@pytest.mark.parametrize(
    ("statistic", "columns"), [("t", ["x", "z"]), ("median", "z"), (spread_ratio, "x")]
)
def test_groups_that_fail_or_warn_are_reported_as_by_the_loop(statistic, columns, monkeypatch):
    frame = table().copy()
    frame.loc[frame.site == 9, "x"] = 0.1
    frame.loc[frame.site == 10, "arm"] = 0
    frame.loc[frame.site == 11, "block"] = frame.arm
    frame.loc[(frame.site == 12) & (frame.three == 0), "z"] = np.nan
    options = {"columns": columns, "group": "arm", "strata": "block", "nan_policy": "omit"}
    assert_same_as_loop(monkeypatch, frame, statistic, options, most_alone=10)


@pytest.mark.parametrize("stopping", [{"stop_after": 5}, SETTLING], ids=str)
def test_outcomes_with_their_own_rows_stop_on_their_own(stopping, monkeypatch):
    frame = table().assign(z=lambda frame: frame.z.mask(frame.index % 7 == 0))
    options = {"columns": ["x", "z"], "group": "arm", "nan_policy": "omit"} | stopping
    assert_same_as_loop(monkeypatch, frame, "mean", options, most_alone=6)


def test_a_group_does_not_depend_on_the_others_or_on_the_executor():
    frame, own = table(40), ["statistic", "pvalue", "pvalue_low", "exact"]
    whole = outcome(frame, "t", ARMS)[1][own]
    some = outcome(frame[frame.site % 3 == 1], "t", ARMS)[1][own]
    pd.testing.assert_frame_equal(some, whole.loc[some.index], check_exact=True)
    with ThreadPoolExecutor(2) as executor:
        results, dealt, _ = outcome(frame, "t", ARMS | {"executor": executor})
    pd.testing.assert_frame_equal(dealt[own], whole, check_exact=True)
    # The work travels to other processes as these do, and an executor cannot.
    assert pickle.loads(cloudpickle.dumps(results))[20].pvalue == whole.pvalue[20]


@pytest.mark.parametrize("case", ["mean", "rank sum", "pearson", "median", "traced moments", "auc"])
def test_further_groups_cost_no_python(case):
    rng = np.random.default_rng(2)

    def calls(groups):
        frame = pd.DataFrame(rng.normal(size=(20 * groups, 2)), columns=["x", "y"])
        frame["site"], frame["arm"] = frame.index // 20, frame.index % 2
        return count_calls(lambda: outcome(frame, *CASES[case]))

    assert calls(1200) - calls(200) < 5 * 1000  # a lone test makes hundreds


@pytest.mark.parametrize(
    ("statistic", "rows", "most"),
    [("mean", 15, 380), ("t", 12, 465), ("rank_sum", 15, 400), ("pearson", 15, 395)],
)
def test_a_small_test_makes_few_calls(statistic, rows, most):
    x, y = np.random.default_rng(3).normal(size=(2, 15))
    assert (
        count_calls(lambda: qx.permutation_test((x, y[:rows]), statistic, n_resamples=99)) <= most
    )


def test_reading_groups_holds_five_numbers_a_row():
    rows = 3 * 10**6
    frame = pd.DataFrame({"x": np.random.default_rng(4).normal(size=rows)})
    frame["site"], frame["arm"] = frame.index // 300, frame.index % 2
    options = ARMS | {"by": "site", "n_resamples": 9, "rng": 1}
    qx.permutation_test(frame[:90_000], "mean", **options)
    tracemalloc.start()
    qx.permutation_test(frame, "mean", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * rows


def test_nulls_are_not_kept():
    frame = pd.DataFrame({"x": np.random.default_rng(4).normal(size=40_000)})
    frame["site"], frame["arm"] = frame.index // 20, frame.index % 2
    outcome(frame[:100], "mean", ARMS)
    tracemalloc.start()
    results = qx.permutation_test(frame, "mean", **ARMS, by="site", rng=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(results) == 2000
    assert peak < 2000 * 9999 * 8 / 4
