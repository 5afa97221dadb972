"""A batch of groups gives the bits of a loop over them."""

import pickle
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import quincunx as qx
from quincunx.data.labels import sort_by
from quincunx.resampling.bootstrap import api, batched

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")


def table(sizes, seed=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    n, kind = site.size, site % 8
    x = np.select(
        [kind == 1, kind == 2, kind == 3, site == 4],
        [rng.integers(0, 2, n), 1e9 + rng.normal(size=n), rng.integers(0, 4, n), 2.5],
        rng.gamma(2, size=n),
    )
    arm, cluster = rng.integers(0, 2, n), rng.integers(0, 8, n)
    frame = pd.DataFrame({"site": site, "x": x, "y": x * (kind != 2) + rng.normal(size=n)})
    frame["arm"], frame["stratum"], frame["cluster"] = arm, cluster % 3 * (site != 5), cluster
    frame["apart"] = cluster + 8 * arm * (site % 2)  # in every other site no cluster has both arms
    frame["gaps"], frame["holes"] = (frame[v].mask(rng.random(n) < 0.1) for v in "xy")
    frame["truth"], frame["guess"] = rng.integers(0, 2, (2, n))
    frame["grade"], frame["mark"] = rng.integers(0, 3 + site % 9, (2, n))
    return frame.sample(frac=1, random_state=0)


DATA = table([20, 30, 25, 40, 9, 12, 1, 2, 3, 70, 4, 3, 12, 30, 1, 5, 64, 130, 20, 20])


def answer(data, statistic, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = qx.bootstrap(data, statistic, by="site", n_resamples=150, rng=1, **options)
    return results, [str(w.message) for w in caught if w.category is qx.QuincunxWarning]


def same_as_loop(monkeypatch, statistic, data=DATA, **options):
    seen, columns = [], batched.BatchedBootstrap.columns

    def spy(self, samples, keys, runner):
        seen.append(len(keys))
        return columns(self, samples, keys, runner)

    monkeypatch.setattr(batched.BatchedBootstrap, "columns", spy)
    batch, said = answer(data, statistic, **options)
    assert sum(seen) > len(batch) / 2
    monkeypatch.setattr(api.BatchedBootstrap, "of", lambda job, pilots: None)
    loop, expected = answer(data, statistic, **options)
    pd.testing.assert_frame_equal(batch.summary(), loop.summary(), check_exact=True)
    assert (said, batch.failures, list(batch)) == (expected, loop.failures, list(loop))
    for label in list(loop)[1:4]:
        assert repr(batch[label]) == repr(loop[label])
        ours, theirs = (found[label].bootstrap_distribution for found in (batch, loop))
        np.testing.assert_array_equal(ours, theirs)


def variation(x):
    return {"cv": x.std() / x.mean(), "above": x[x > 1].mean()}


def spread_of_two(x, y):
    return (np.median(x) - np.median(y)) / np.sqrt(x.var() + y.var())


ONE = {
    "mean": "mean",
    "sum": "sum",
    "kurtosis": "kurtosis",
    "median": "median",
    "quantiles": qx.quantile([0.9, 0.1, 0.12]),
    "trimmed": qx.trimmed_mean(0.2),
    "from_means": qx.from_means(lambda x: (x, np.log(x)), lambda a, b: np.log(a) - b),
    "traced": variation,
    "traced quantiles": lambda x: np.quantile(x, 0.8) - np.median(x),
    "traced mean": lambda x: np.mean(x > 1),
    "traced subset": lambda x: np.median(x[x > 0.5]),
}
DESIGNS = {
    "plain": {},
    "strata": {"strata": "stratum"},
    "clusters": {"cluster": "cluster"},
    "both": {"strata": "stratum", "cluster": "cluster"},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", ONE)
def test_one_sample(monkeypatch, name, design):
    same_as_loop(monkeypatch, ONE[name], columns="x", **DESIGNS[design])


@pytest.mark.parametrize("design", [{}, {"strata": "stratum"}, {"cluster": "apart"}], ids=str)
@pytest.mark.parametrize(
    "statistic", ["mean", "t", "iqr", ONE["quantiles"], ONE["trimmed"], spread_of_two]
)
def test_two_samples(monkeypatch, statistic, design):
    data = table([30, 40, 25, 40, 30, 22, 2, 6, 50, 31, 29, 33])
    same_as_loop(monkeypatch, statistic, data, columns="x", group="arm", **design)


@pytest.mark.parametrize("design", ["plain", "both"])
@pytest.mark.parametrize(
    "statistic", ["pearson", "paired_ratio", "std", "median", lambda x, y: x.sum() / y.std()]
)
def test_pairs(monkeypatch, statistic, design):
    same_as_loop(monkeypatch, statistic, columns=["x", "y"], **DESIGNS[design])


@pytest.mark.parametrize("statistic", ["mean", "var", "median", ONE["quantiles"]])
@pytest.mark.parametrize("columns", ["gaps", ["x", "y"], ["gaps", "y", "holes"]], ids=str)
def test_missing_values_and_many_outcomes(monkeypatch, statistic, columns):
    options = {"columns": columns, "group": "arm", "nan_policy": "omit"}
    same_as_loop(
        monkeypatch, statistic, DATA[DATA.site.isin([0, 1, 2, 3, 8, 9, 13, 16])], **options
    )


@pytest.mark.parametrize("design", ["plain", "both"])
@pytest.mark.parametrize(
    ("statistic", "columns"),
    [
        *((name, "x y") for name in ("spearman", "kendall")),
        *((name, "truth x") for name in ("auc", "average_precision")),
        ("auc", "truth x y"),
        ("precision", "truth guess"),
        ("accuracy", "truth guess arm"),
        *((name, "grade mark") for name in ("f1", "mcc", "chi2")),
    ],
)
def test_reweighted_pairs(monkeypatch, statistic, columns, design):
    same_as_loop(monkeypatch, statistic, columns=columns.split(), **DESIGNS[design])


@pytest.mark.parametrize(
    "options",
    [{"columns": "x", "cluster": "apart"}, {"columns": ["x", "y"]}],
    ids=["clusters", "outcomes"],
)
@pytest.mark.parametrize("statistic", ["rank_sum", "cliff_delta", "ks", "kruskal"])
def test_reweighted_groups(monkeypatch, statistic, options):
    data = table([30, 40, 25, 40, 30, 22, 2, 6, 50, 300, 29, 33])
    same_as_loop(monkeypatch, statistic, data, group="arm", **options)


@pytest.mark.parametrize(("statistic", "design"), [("mean", "plain"), ("sum", "both")])
def test_sampling_weights(monkeypatch, statistic, design):
    data = DATA.assign(w=DATA.grade * (DATA.site != 12), x=DATA.x.mask(DATA.site == 9, 1.0))
    same_as_loop(monkeypatch, statistic, data, columns="x", weights="w", **DESIGNS[design])


def test_a_function_that_skips_nan(monkeypatch):
    same_as_loop(monkeypatch, lambda x: np.nanmean(x) / np.nanstd(x), columns="gaps")


def test_a_ratio_of_counts(monkeypatch):
    same_as_loop(monkeypatch, lambda a, b: (a * b).sum() / b.sum(), columns=["x", "guess"])


@pytest.mark.parametrize(
    "options",
    [
        {"method": "BCa", "alternative": "less"},
        {"method": "basic", "confidence_level": 0.8},
        {"method": "normal"},
        {"scheme": qx.Bayesian(), "strata": "stratum"},
        {"group": "arm", "contrast": "ratio"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_options(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, columns="x", **options)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "x", "strata": "stratum", "cluster": "cluster"}),
        ("std", {"columns": ["x", "y"], "group": "arm"}),
        ("pearson", {"columns": ["x", "y"]}),
        (ONE["from_means"], {"columns": "x"}),
        (lambda x: x.std() / x.mean(), {"columns": "y", "strata": "stratum"}),
        ("median", {"columns": "x", "cluster": "cluster"}),
        (spread_of_two, {"columns": "y", "group": "arm"}),
        ("auc", {"columns": ["truth", "x"]}),
        ("mean", {"columns": "x", "scheme": qx.Blocks()}),
    ],
)
def test_studentized(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, method="studentized", **options)


def test_studentizing_leaves_the_replicates_as_they_are():
    ours, plain = (
        answer(DATA, "std", columns="y", method=m)[0][9] for m in ("studentized", "basic")
    )
    np.testing.assert_array_equal(ours.bootstrap_distribution, plain.bootstrap_distribution)
    assert ours.confidence_interval == plain.interval(method="studentized")


SERIES = table([60, 30, 25, 40, 90, 42, 1, 2, 3, 70, 40, 33, 400, 30, 60, 60]).sort_index()
SERIES["y"] = SERIES.y.rolling(4, min_periods=1).mean().mask(SERIES.index == 5, 1e12)


@pytest.mark.parametrize("scheme", [qx.Blocks(), qx.Stationary(), qx.Blocks(3)], ids=repr)
@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "y", "group": "arm", "strata": "truth"}),
        ("var", {"columns": ["x", "y"], "group": "arm"}),
        (variation, {"columns": "y"}),
        ("median", {"columns": "y"}),
        ("pearson", {"columns": ["x", "y"]}),
    ],
)
def test_blocks(monkeypatch, statistic, options, scheme):
    same_as_loop(monkeypatch, statistic, SERIES, scheme=scheme, **options)


COUNTED = DATA.assign(
    n=(1 + DATA.grade) * np.array([1, 500, 70, 10**6])[DATA.site % 4] * (DATA.x > 0)
)


@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        ("mean", {"columns": "truth", "group": "arm"}),
        ("mean", {"columns": "x", "weights": "mark", "strata": "stratum"}),
        ("std", {"columns": "gaps", "nan_policy": "omit", "method": "studentized"}),
        ("var", {"columns": ["x", "y"], "cluster": "cluster"}),
        ("var", {"columns": "x", "scheme": qx.Bayesian()}),
        ("median", {"columns": "x"}),
        ("median", {"columns": "x", "cluster": "cluster"}),
        (ONE["quantiles"], {"columns": "x", "group": "arm"}),
        (ONE["trimmed"], {"columns": "x", "strata": "stratum"}),
        (variation, {"columns": "x"}),
        (spread_of_two, {"columns": "y", "group": "arm"}),
        ("spearman", {"columns": ["grade", "mark"]}),
        ("kendall", {"columns": ["grade", "y"], "scheme": qx.Bayesian()}),
        ("auc", {"columns": ["truth", "grade", "x"], "strata": "stratum"}),
        ("kruskal", {"columns": "grade", "group": "arm"}),
        ("chi2", {"columns": ["grade", "mark"]}),
        ("recall", {"columns": ["truth", "guess"], "cluster": "cluster"}),
    ],
)
def test_counts(monkeypatch, statistic, options):
    same_as_loop(monkeypatch, statistic, COUNTED, counts="n", **options)


def test_counts_in_blocks_and_in_nested_resamples(monkeypatch):
    options = {"columns": "x", "counts": "mark"}
    with monkeypatch.context() as patch:
        same_as_loop(patch, "mean", SERIES, scheme=qx.Blocks(), **options)
    data = table([4, 5, 3, 6, 4]).assign(mark=1000)
    same_as_loop(monkeypatch, "median", data, method="studentized", **options)


LONG = table([300, 30, 280, 40, 700, 22, 2, 6, 500, 257, 256, 33])


@pytest.mark.parametrize(
    ("data", "design"),
    [
        (LONG, {}),
        (LONG, {"scheme": qx.Bayesian()}),
        (DATA, {"scheme": qx.Bayesian(), "cluster": "cluster"}),
    ],
    ids=["long", "long Bayesian", "Bayesian clusters"],
)
@pytest.mark.parametrize(
    ("statistic", "options"),
    [
        *((name, {"columns": ["grade", "x"]}) for name in ("spearman", "kendall")),
        ("average_precision", {"columns": ["truth", "grade"]}),
        *((name, {"columns": "grade", "group": "arm"}) for name in ("ks", "kruskal", "rank_sum")),
        *((name, {"columns": ["grade", "mark"]}) for name in ("f1", "chi2")),
    ],
)
def test_reweighted_rows_that_are_many_or_have_real_weights(
    monkeypatch, statistic, options, data, design
):
    same_as_loop(monkeypatch, statistic, data, **options, **design)


@pytest.mark.parametrize("statistic", ["accuracy", "f1", "kappa", "mcc", "chi2"])
def test_many_classes(monkeypatch, statistic):
    data = DATA.assign(grade=DATA.grade + 3 * DATA.site, mark=DATA.mark + 3 * DATA.site)
    same_as_loop(monkeypatch, statistic, data, columns=["grade", "mark"])


def guarded(x):
    if len(x) < 3:
        return np.nan
    return x.std() / np.sqrt(x.size) if len(x) < 28 else np.median(x)


@pytest.mark.parametrize("design", [{}, {"counts": "n"}], ids=str)
def test_a_function_that_branches_on_its_rows(monkeypatch, design):
    data = DATA.assign(n=DATA.mark + 90 * DATA.site.isin([4, 9]))
    same_as_loop(monkeypatch, guarded, data, columns="y", **design)


def test_a_guard_on_the_rows_of_clusters(monkeypatch):
    same_as_loop(
        monkeypatch, lambda x: x.mean() if len(x) > 1 else 0, columns="y", cluster="cluster"
    )


def test_branches_that_give_different_quantities():
    def shapes(x):
        return {"mean": x.mean()} if len(x) < 35 else {"mean": x.mean(), "sd": x.std()}

    found = answer(table([20, 20, 20, 50, 50]), shapes, columns="y")[0].summary()
    assert found.index.get_level_values(0).tolist() == [0, 1, 2, 3, 3, 4, 4]


@pytest.mark.parametrize(("statistic", "columns"), [("mean", "truth"), ("kendall", "truth mark")])
def test_heavily_tied_groups(monkeypatch, statistic, columns):
    data = table([2000, 2000, 30, 1700, 1900, 2500, 2000, 1600, 9000])
    same_as_loop(monkeypatch, statistic, data, columns=columns.split())


def test_large_and_heavily_tied_groups_among_small_ones(monkeypatch):
    data = table([20, 2000, 30, 17_000, 9, 12, 2000, 20, 17_000, 15, 20, 11])
    same_as_loop(monkeypatch, "std", data, columns="x")


def test_an_answer_depends_on_the_label_and_not_on_the_other_groups():
    whole = answer(DATA, "std", columns="x")[0].summary()
    some = answer(DATA[DATA.site.isin([3, 9, 13])], "std", columns="x")[0].summary()
    pd.testing.assert_frame_equal(some, whole.loc[[3, 9, 13], some.columns], check_exact=True)


@pytest.mark.parametrize(
    "options", [{"counts": "n"}, {"scheme": qx.Stationary()}], ids=["counts", "blocks"]
)
def test_gaps_in_one_group_do_not_part_the_outcomes_of_another(monkeypatch, options):
    data = table([60] * 9).sort_index().assign(n=1000, arm=np.arange(540) // 30 % 2)
    data["y"] = data.y.rolling(5, min_periods=1).mean().round()
    data.loc[[3, 70, 310], "truth"] = data.loc[[3, 130, 311], "y"] = np.nan
    data.loc[data.site == 5, "arm"] = 0
    columns = {"columns": ["truth", "guess", "y"], "group": "arm", "nan_policy": "omit"}
    same_as_loop(monkeypatch, "mean", data, **columns, **options)


def test_features_that_look_across_rows_see_only_their_own_group():
    variance = qx.from_means(lambda x: (x - x.mean()) ** 2, lambda mean: mean)
    data = table([20] * 5).assign(y=lambda frame: frame.y + 10 * frame.site)
    found = answer(data, variance, columns="y")[0].summary().estimate
    np.testing.assert_allclose(found, data.groupby("site").y.var(ddof=0))


def test_groups_that_fail_do_not_keep_the_others_apart(monkeypatch):
    data = table([20] * 9 + [21] * 3 + [22] * 9)
    data["truth"] *= ~data.site.isin([9, 10, 11, 12])
    same_as_loop(monkeypatch, "auc", data, columns=["truth", "y"])


@pytest.mark.parametrize("kind", [float, bool, np.float32, Decimal, "Int64", "category"], ids=str)
def test_equal_labels_have_one_answer(kind):
    data = table([20, 20]).assign(all="a")
    other = data.site.map(kind) if kind is Decimal else data.site.astype(kind)
    for by in ("site", ["all", "site"]):
        options = {"columns": "y", "by": by, "n_resamples": 99, "rng": 1}
        ours, theirs = (qx.bootstrap(d, "mean", **options) for d in (data, data.assign(site=other)))
        np.testing.assert_array_equal(ours.summary().low, theirs.summary().low)


def test_a_missing_label_changes_no_other_answer():
    gappy = DATA.assign(site=DATA.site.mask(DATA.site == 0))
    ours, theirs = (answer(d, "mean", columns="y", nan_policy="omit")[0] for d in (DATA, gappy))
    np.testing.assert_array_equal(ours.summary().low[1:], theirs.summary().low)
    assert theirs.n_omitted == 20


def test_a_function_of_means_that_has_changed_is_not_passed_off_as_the_same():
    power = 1
    results = answer(DATA, qx.from_means(lambda x: x**power, lambda mean: mean), columns="y")[0]
    before, power = results[3].estimate, 2
    assert results.summary().estimate[3] == before
    with pytest.raises(RuntimeError, match="changed since the call"):
        results[9]


def test_results_equal_only_themselves():
    ours, theirs = (answer(table([12] * 50), "mean", columns="y")[0] for _ in range(2))
    assert [ours == other for other in (ours, theirs)] == [True, False]


def test_an_error_says_that_every_group_failed():
    with pytest.raises(ValueError, match="None of the 3 groups"):
        answer(table([1] * 3), "mean", columns="y")


def test_a_result_on_demand_is_of_the_data_and_function_as_they_were():
    data, level = DATA.copy(), 0.2
    results = answer(data, lambda x: np.quantile(x, level), columns="x")[0]
    data["x"], level = 0.0, 0.9
    for found in (results, pickle.loads(pickle.dumps(results))):
        assert found[9].summary().low.item() == results.summary().low[9]
        assert found[9].estimate == pytest.approx(DATA.x[DATA.site == 9].quantile(0.2))


@pytest.mark.parametrize("groups", [5, 900])
def test_an_executor_changes_nothing(groups):
    data = table([12] * groups)
    with ThreadPoolExecutor(2) as executor:
        remote = answer(data, "mean", columns="y", executor=executor)[0]
    assert remote.summary().equals(answer(data, "mean", columns="y")[0].summary())
    assert remote[3].estimate == remote.summary().estimate[3]


def test_ctrl_c_stops_the_whole_call(monkeypatch):
    chunks = []

    def interrupted(self, samples, keys, runner):
        chunks.append(len(keys))
        raise KeyboardInterrupt

    monkeypatch.setattr(batched.BatchedBootstrap, "columns", interrupted)
    with pytest.raises(KeyboardInterrupt):
        qx.bootstrap(table([12] * 900), "mean", columns="y", by="site", rng=1)
    assert len(chunks) == 1
    assert chunks[0] < 450


def test_a_plot_shows_any_quantity():
    results = answer(DATA, qx.quantile([0.25, 0.75]), columns="y")[0]
    drawn = results.plot(Figure().subplots(), quantity=0.75).lines[0].get_xdata()
    assert drawn[9] == results[9].estimate[1]
    assert np.isnan(drawn[6])  # a single row


def test_one_bar_counts_the_groups(capsys):
    answer(table([12] * 40), lambda x: sorted(x)[1], columns="y", progress=True)
    shown = capsys.readouterr().err
    assert "/40.0" in shown
    assert "/150" not in shown


@pytest.mark.parametrize("statistic", ["mean", "median", variation])
def test_more_groups_take_no_more_python_calls(statistic):
    def calls(data):
        events = []
        sys.setprofile(lambda frame, event, _: events.append(event == "call"))
        try:
            answer(data, statistic, columns="y")[0].summary()
        finally:
            sys.setprofile(None)
        return sum(events)

    few, many = table([1, 30] + [20] * 300), table([1, 30] * 300 + [20] * 1200)
    # A kernel's first launch loads code, and on a busy machine it may come in any call.
    least, more = (min(calls(data) for _ in range(5)) for data in (few, many))
    assert more < least + 4 * 1500  # a lone bootstrap makes hundreds


def test_replicates_are_not_kept():
    data = table([10] * 2000)
    qx.bootstrap(DATA, "mean", columns="y", by="site", rng=1)
    tracemalloc.start()
    results = qx.bootstrap(data, "mean", columns="y", by="site", rng=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(results) == 2000
    assert peak < 2000 * 9999 * 8 / 4


def test_the_rows_of_very_many_groups_are_held_three_times_at_most():
    rng, rows = np.random.default_rng(0), 3 * 10**6
    data = pd.DataFrame({"site": rng.integers(70_000, size=rows), "y": rng.random(rows)})
    sort_by(data.site.to_numpy()[:1000])  # compiled beforehand
    answer(DATA, "mean", columns="y")
    tracemalloc.start()
    results = qx.bootstrap(data, "mean", columns="y", by="site", n_resamples=64, rng=1)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    np.testing.assert_allclose(results.summary().estimate, data.groupby("site").y.mean())
    assert held < 1.6 * 8 * rows
    assert peak < 3.6 * 8 * rows


@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        (lambda x: x.std() / x.mean(), table([10] * 12).assign(y=lambda d: d.y * (d.site % 2))),
        ("median", table([17_000] * 12)),
    ],
    ids=["undefined", "large"],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_nor_are_those_of_groups_that_ran_alone(statistic, data):
    results = qx.bootstrap(data, statistic, columns="y", by="site", n_resamples=10**5, rng=1)
    assert len(pickle.dumps(results)) < 8 * (len(data) + 2.5 * 10**5)
    assert results[4].standard_error == pytest.approx(
        results.summary().standard_error[4], nan_ok=True
    )
