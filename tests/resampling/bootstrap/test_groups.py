"""What `by` promises of labels, results on demand, executors and memory."""

import pickle
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import quincunx as qx
from quincunx.data.labels import sort_by
from quincunx.resampling.bootstrap import batched
from tests.resampling.bootstrap.grouped import DATA, answer, same_as_loop, table, variation

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")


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
