"""Rows with counts give the answers of the repeated rows, at the cost of the distinct ones."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling import repeats

R = np.random.default_rng(3)
TABLE = pd.DataFrame(
    {
        "x": R.integers(0, 7, 24) / 2,
        "y": R.integers(0, 5, 24) / 10 + 1,
        "arm": np.tile(["a", "a", "b", "b", "b", "a"], 4),
        "dose": np.tile([1, 2, 3], 8),
        "block": np.repeat([1, 0], 12),
        "plot": np.arange(24) // 2,
        "n": R.integers(0, 6, 24),
    }
).assign(side=lambda d: d["plot"] % 2, change=lambda d: d.x - 1.5)
TABLE["kind"], TABLE["guess"] = np.array(["cat", "dog", "eel"])[
    [TABLE.dose - 1, (TABLE.x % 3).astype(int)]
]
TABLE["third"] = np.digitize(TABLE["plot"], [2, 4]) + 1
TABLE["rival"] = np.where(TABLE.y > 1.2, "cat", TABLE.kind)
ROWS = TABLE.loc[TABLE.index.repeat(TABLE.n)].reset_index(drop=True)
FALSE_ALARM = 1e-5
DRAWS = 4000


@pytest.fixture
def never_repeated(monkeypatch):
    monkeypatch.setattr(repeats, "pays_to_repeat", lambda *_: False)


def both(call, statistic, **options):
    return (
        call(TABLE, statistic, counts="n", rng=1, **options),
        call(ROWS, statistic, rng=2, **options),
    )


def assert_same_law(first, second):
    """Along the last axis. Rounding keeps the two ways' arithmetic from splitting ties."""
    found = stats.ks_2samp(first.round(7), second.round(7), method="asymp", axis=-1)
    assert found.pvalue.min() > FALSE_ALARM


def over_spread(x, y):
    return (x.mean() - y.mean()) / np.sqrt(x.var(ddof=1) + y.var())


def less_median(x, y):
    return np.quantile(x, 0.6) - np.median(y) + len(x) * y.mean() / 100


TRACED = [
    (f, data)
    for f in (over_spread, less_median)
    for data in ({"columns": "x", "group": "arm"}, {"columns": ["x", "y"], "paired": True})
]
BOOTSTRAPS = [
    ("mean", {"columns": "x"}),
    ("sum", {"columns": "x", "group": "arm"}),
    ("std", {"columns": ["x", "y"], "group": "arm"}),
    ("t", {"columns": ["x", "y"]}),
    ("pearson", {"columns": ["x", "y"]}),
    ("median", {"columns": "x", "group": "arm"}),
    (qx.quantile([0.3, 0.6]), {"columns": "x"}),
    (qx.trimmed_mean(0.1), {"columns": ["x", "y"]}),
    ("spearman", {"columns": ["x", "y"]}),
    ("rank_sum", {"columns": "x", "group": "arm"}),
    ("iqr", {"columns": "x"}),
    (qx.quantile([0, 0.43, 1]), {"columns": "change", "group": "side"}),
    *[(s, {"columns": "x", "group": "arm"}) for s in ("cohen_d", "cliff_delta", "ks")],
    ("kruskal", {"columns": "x", "group": "dose"}),
    ("kendall", {"columns": ["x", "y"]}),
    ("average_precision", {"columns": ["arm", "x"]}),
    ("auc", {"columns": ["arm", "x", "y"]}),
    *[(s, {"columns": ["kind", "guess"]}) for s in ("chi2", "kappa", "accuracy")],
    ("f1", {"columns": ["kind", "guess", "rival"]}),
    (qx.from_means(lambda x, y: (x, x * y), lambda a, b: b / a), {"columns": ["x", "y"]}),
]
UNITS = [{}, {"strata": "block"}, {"cluster": "plot", "strata": "block"}, {"scheme": qx.Bayesian()}]


@pytest.mark.filterwarnings("ignore::quincunx.DegenerateDataWarning")
@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("units", UNITS, ids=lambda units: "-".join(units))
@pytest.mark.parametrize(("statistic", "data"), BOOTSTRAPS, ids=str)
def test_a_bootstrap_is_that_of_the_repeated_rows(statistic, data, units):
    counted, rows = both(qx.bootstrap, statistic, n_resamples=DRAWS, **data, **units)
    np.testing.assert_allclose(counted.estimate, rows.estimate, 1e-12, 1e-14)
    assert_same_law(counted.bootstrap_distribution, rows.bootstrap_distribution)
    if "scheme" not in units:
        np.testing.assert_allclose(counted.acceleration, rows.acceleration, atol=1e-9)
    ours, theirs = (r._distribution.refinements._known["correction"] for r in (counted, rows))
    for name in ("df", "standard_error", "inflation", "low", "high"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8)


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("units", UNITS[:3], ids=lambda units: "-".join(units))
@pytest.mark.parametrize(("statistic", "data"), TRACED)
def test_a_traced_function_is_bootstrapped_as_on_the_repeated_rows(statistic, data, units):
    test_a_bootstrap_is_that_of_the_repeated_rows(statistic, data, units)


@pytest.mark.parametrize(
    ("call", "options"),
    [
        (qx.bootstrap, {"group": "arm", "columns": "x"}),
        (qx.permutation_test, {"group": "arm", "columns": "x"}),
        (qx.permutation_test, {"paired": True, "columns": ["x", "y"]}),
        (qx.permutation_test, {"permutation_type": "pairings", "columns": ["x", "y"]}),
    ],
)
def test_a_traced_function_needs_only_the_distinct_rows(call, options):
    def statistic(x, y):
        return x.mean() / y.std() if "group" in options else (x * y - x).mean()

    table, scale = TABLE.assign(n=TABLE.n * 10**10), {"n_resamples": 199, "rng": 1}
    found, rows = (
        call(d, statistic, **options, **scale, counts=n) for d, n in ((table, "n"), (ROWS, None))
    )
    np.testing.assert_allclose(found.summary().iloc[0, 0], rows.summary().iloc[0, 0])


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("units", UNITS[:3], ids=lambda units: "-".join(units))
@pytest.mark.parametrize("statistic", ["pearson", "spearman"])
def test_studentized_pivots_have_the_law_of_the_repeated_rows(statistic, units):
    options = {"columns": ["x", "y"], "method": "studentized", "n_resamples": 600, **units}
    found = both(qx.bootstrap, statistic, **options)
    ours, theirs = (r._distribution.refinements._known["pivots"] for r in found)
    assert_same_law(ours[0], theirs[0])
    assert ours[1] is theirs[1] is None or ours[1] == pytest.approx(theirs[1])


@pytest.mark.parametrize("units", [{}, {"strata": "block"}, {"cluster": "plot"}])
def test_a_function_gets_the_repeated_rows_and_leaves_out_one_copy_of_each(units):
    sizes = []

    def spread(x, y):
        sizes.append(len(x))
        return float(np.abs(np.subtract.outer(x, y)).mean())

    options = {"columns": "x", "group": "arm", "n_resamples": 200, "rng": 1, **units}
    counted = qx.bootstrap(TABLE, spread, counts="n", **options)
    assert len(sizes) < 200 + len(TABLE) + 15
    pd.testing.assert_frame_equal(
        counted.summary(), qx.bootstrap(ROWS, spread, **options).summary()
    )


def test_blocks_keep_the_order_of_the_repeated_rows():
    options = {"columns": "x", "scheme": qx.Blocks(4), "rng": 1}
    counted = qx.bootstrap(TABLE, "mean", counts="n", **options)
    assert counted.confidence_interval == qx.bootstrap(ROWS, "mean", **options).confidence_interval


TESTS = [
    *[(s, {"columns": "x", "group": "arm"}) for s in ("mean", "t", "var", "median", "rank_sum")],
    ("t", {"columns": ["x", "y"], "group": "arm"}),
    ("f", {"columns": "x", "group": "dose"}),
    ("pearson", {"columns": ["x", "y"], "group": "arm"}),
    ("slope", {"columns": ["x", "y"]}),
    ("spearman", {"columns": ["x", "y"]}),
    *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum", "paired_ratio")],
    ("f", {"columns": ["x", "y", "dose"]}),
    *[(s, {"columns": "x", "group": "arm"}) for s in ("cohen_d", "cliff_delta", "ks", "iqr")],
    *[(s, {"columns": ["x", "y"]}) for s in ("cliff_delta", "kendall")],
    ("kruskal", {"columns": "x", "group": "dose"}),
    *[(s, {"columns": ["arm", "x"]}) for s in ("auc", "average_precision")],
    ("auc", {"columns": ["arm", "x", "y"]}),
    *[(s, {"columns": ["kind", "guess"]}) for s in ("chi2", "kappa")],
    ("mcc", {"columns": ["kind", "guess", "rival"]}),
    *TRACED,
    ("t", {"columns": "change"}),
    ("rank_sum", {"columns": "change", "permutation_type": "samples"}),
]


@pytest.mark.usefixtures("never_repeated")
@pytest.mark.parametrize("strata", [None, "block"])
@pytest.mark.parametrize(("statistic", "data"), TESTS, ids=str)
def test_a_permutation_test_is_that_of_the_repeated_rows(statistic, data, strata):
    options = {"n_resamples": DRAWS, "two_sided": "absolute", "strata": strata, **data}
    counted, rows = both(qx.permutation_test, statistic, **options)
    np.testing.assert_allclose(counted.statistic, rows.statistic, 1e-12, 1e-14)
    assert_same_law(counted.null_distribution.T, rows.null_distribution.T)
    # With no formula, the centre is the mean of DRAWS / 10 more; the mirror moves twice as far.
    of_centre = 2 * (2 * stats.norm.pdf(0)) ** 2 * 10 * (statistic == "average_precision")
    error = np.sqrt((0.5 + of_centre) / DRAWS)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, atol=4.5 * error)


@pytest.mark.parametrize("two_sided", ["doubled", "absolute"])
@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        *[(s, {"columns": "x", "group": "side"}) for s in ("mean", "sum", "median", "rank_sum")],
        ("t", {"columns": ["x", "y"], "group": "side", "strata": "block"}),
        ("chi2", {"columns": ["side", "guess"]}),
        ("accuracy", {"columns": ["third", "dose"]}),
        ("auc", {"columns": ["side", "x"]}),
        ("auc", {"columns": ["arm", "x", "y"]}),
        *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum")],
    ],
    ids=str,
)
def test_clusters_move_with_their_counts(statistic, data, two_sided):
    counted, rows = both(
        qx.permutation_test, statistic, cluster="plot", two_sided=two_sided, **data
    )
    assert (counted.exact, counted.n_resamples) == (True, rows.n_resamples)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, 1e-12)
    np.testing.assert_allclose(counted.adjusted_pvalue, rows.adjusted_pvalue, 1e-12)


@pytest.mark.parametrize("two_sided", ["doubled", "absolute"])
@pytest.mark.parametrize(
    ("statistic", "data"),
    [
        *[(s, {"columns": "x", "group": "arm"}) for s in ("mean", "t", "median", "rank_sum")],
        ("mean", {"columns": "x", "group": "arm", "strata": "block"}),
        ("t", {"columns": ["x", "y"], "group": "arm"}),
        ("f", {"columns": "x", "group": "dose"}),
        ("pearson", {"columns": ["x", "y"], "strata": "block"}),
        ("ks", {"columns": "x", "group": "arm"}),
        ("chi2", {"columns": ["arm", "x"], "strata": "block"}),
        ("auc", {"columns": ["arm", "x"]}),
        ("average_precision", {"columns": ["arm", "x"]}),
        ("auc", {"columns": ["arm", "x", "y"]}),
        *[(s, {"columns": ["x", "y"]}) for s in ("t", "median", "rank_sum")],
        ("f", {"columns": ["x", "y", "dose"]}),
    ],
    ids=str,
)
def test_listed_tables_give_the_p_value_of_all_arrangements(
    statistic, data, two_sided, monkeypatch
):
    table = pd.DataFrame(
        {
            "x": [0.1, 0.3, 0.2, 0.3, 0.7, 0.1],
            "y": [0.3, 0.3, 0.1, 0.6, 0.2, 0.4],
            "arm": list("aabbba"),
            "dose": [1, 1, 2, 2, 3, 3],
            "block": [0, 0, 0, 1, 1, 1],
            "n": [1] * 6 if "dose" in data["columns"] else [3, 1, 2, 1, 2, 2],
        }
    )
    options = {"n_resamples": np.inf, "two_sided": two_sided, **data}
    rows = qx.permutation_test(table.loc[table.index.repeat(table.n)], statistic, **options)
    monkeypatch.setattr("quincunx.resampling.permutation.counted.testing.is_small", lambda _: False)
    counted = qx.permutation_test(table, statistic, counts="n", **options)
    assert counted.null_distribution is None
    assert (counted.exact, counted.n_resamples) == (True, rows.n_resamples)
    np.testing.assert_allclose(counted.pvalue, rows.pvalue, 1e-10)
    np.testing.assert_allclose(counted.adjusted_pvalue, rows.adjusted_pvalue, 1e-10)


@pytest.mark.parametrize(
    "table",
    [
        [[12, 30], [25, 19]],
        [[8, 2 * 10**8], [21, 10**8]],
        [[10**8, 10**8], [10**8 + 30_000, 10**8]],
    ],
)
def test_the_exact_test_of_two_proportions_is_fishers(table):
    table = np.array(table)
    (a, b), (c, _) = table
    ours = qx.permutation_test(
        ([1, 0], [1, 0]), "mean", counts=tuple(table), alternative="less", n_resamples=np.inf
    )
    assert ours.pvalue == pytest.approx(stats.hypergeom.cdf(a, table.sum(), a + c, a + b), rel=1e-6)
    assert "exact" in repr(ours)


def test_a_contingency_table_costs_the_same_as_counts_or_as_rows():
    table = np.array([[3000, 2000], [2900, 2150]])
    cells = np.repeat(["f", "m"], 2), np.tile(["no", "yes"], 2)
    rows = tuple(np.repeat(labels, table.ravel()) for labels in cells)
    found = qx.permutation_test(cells, "chi2", counts=table.ravel(), n_resamples=np.inf)
    assert found.pvalue == qx.permutation_test(rows, "chi2", n_resamples=np.inf).pvalue
    law, first = stats.hypergeom(table.sum(), 5900, 5000), np.arange(5001)
    is_as_far = abs(first - law.mean()) >= 3000 - law.mean()
    assert found.pvalue == pytest.approx(law.pmf(first)[is_as_far].sum(), rel=1e-9)
    vast = qx.permutation_test(cells, "chi2", counts=table.ravel() * 10**5, rng=1)
    assert vast.statistic == pytest.approx(1e5 * stats.chi2_contingency(table, False).statistic)
    assert stats.kstest(vast.null_distribution, stats.chi2(1).cdf).pvalue > FALSE_ALARM


def test_a_class_that_never_occurs_is_no_class():
    truth, guess = ["ill", "ill", "well", "well", "dead"], ["ill", "well", "ill", "well", "ill"]
    counts = [30, 10, 5, 55, 0]
    rows = np.repeat(truth, counts), np.repeat(guess, counts)
    found = qx.bootstrap((truth, guess), "f1", counts=counts, rng=1)
    pd.testing.assert_frame_equal(found.summary(), qx.bootstrap(rows, "f1", rng=1).summary())


def test_the_exact_test_of_paired_proportions_is_mcnemars():
    ours = qx.permutation_test(
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        "mean",
        paired=True,
        counts=[3 * 10**8, 5000, 5200, 10**8],
        n_resamples=np.inf,
    )
    assert ours.pvalue == pytest.approx(stats.binomtest(5000, 10200).pvalue, rel=1e-9)


def test_rare_events_among_many_rows_tie_with_their_mirror_image():
    counts = ([5, 10**8 - 5], [12, 10**8 - 12])
    options = {"counts": counts, "n_resamples": np.inf, "two_sided": "absolute"}
    for statistic in ("mean", "t", "f", "rank_sum"):
        found = qx.permutation_test(([2.3, 2.1], [2.3, 2.1]), statistic, **options)
        assert found.pvalue == pytest.approx(stats.binomtest(5, 17).pvalue, rel=1e-5)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_billion_rows_have_the_textbooks_interval(origin):
    x, counts = origin + np.arange(5.0) * 30, np.array([1, 3, 2, 3, 1]) * 10**8
    error = np.sqrt(np.cov(x, fweights=counts // 10**8, ddof=0) / counts.sum())
    for statistic in ("mean", qx.trimmed_mean(0)):
        low, high = qx.bootstrap(x, statistic, counts=counts, rng=1).confidence_interval
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.04)


def test_the_interval_for_a_shift_allows_for_counts(never_repeated):
    counted, rows = both(qx.permutation_test, "mean", columns="x", group="arm", n_resamples=DRAWS)
    np.testing.assert_allclose(counted.interval(0.9), rows.interval(0.9), atol=0.06)


def test_a_proportion_has_wilsons_interval():
    ours = qx.bootstrap([1, 0], "mean", counts=[3, 10**8], rng=1).confidence_interval
    np.testing.assert_allclose(ours, stats.binomtest(3, 10**8 + 3).proportion_ci(method="wilson"))


def test_a_lone_row_may_stand_for_a_whole_sample():
    data, counts = ([2.0], [1.0, 3.0, 4.0]), ([10**6], [10**6, 10**3, 10**6])
    assert qx.bootstrap(data, "median", counts=counts, method="percentile", rng=1).estimate == -1


@pytest.mark.parametrize("call", [qx.bootstrap, qx.permutation_test])
def test_a_function_whose_rows_do_not_fit_is_refused_at_once(call):
    with pytest.raises(ValueError, match=r"2,000,000,000,002 rows that counts .* runs as written"):
        call(([1, 2], [1, 3]), lambda x, y: x[9] - len(set(y)), counts=[1, 10**12])


def test_an_exact_test_of_too_many_tables_is_refused():
    with pytest.raises(ValueError, match="too many tables"):
        qx.permutation_test((range(5), range(5)), "t", counts=[10**8] * 5, n_resamples=np.inf)


def test_rows_that_do_not_occur_leave_no_trace():
    more = pd.DataFrame({"x": [np.nan, 1], "arm": ["c", None], "block": [7, 8], "n": [0, 0]})
    table = pd.concat([TABLE, more], ignore_index=True).astype({"block": int})
    options = {"columns": "x", "group": "arm", "by": "block", "rng": 1}
    for data in (table, pl.DataFrame(table[list(more)].replace({np.nan: None}).to_dict("list"))):
        found = qx.bootstrap(data, "mean", counts="n", **options).summary()
        pd.testing.assert_frame_equal(found, qx.bootstrap(ROWS, "mean", **options).summary())


def test_omitted_rows_are_counted_as_often_as_they_occur():
    x, counts = [1, 2, np.nan, 4, 5], pd.array([2, 3, 7, None, 1], "Int64")
    found = qx.bootstrap(x, "mean", counts=counts, nan_policy="omit", rng=1)
    assert (found.estimate, found.n_omitted) == (pytest.approx(13 / 6), 8)
    assert found.description == ("6 independent rows, given by counts",)
    with pytest.raises(ValueError, match="counts has 1 missing value"):
        qx.bootstrap(range(5), "mean", counts=counts)


@pytest.mark.parametrize("statistic", ["var", qx.trimmed_mean(0.2)], ids=str)
def test_counted_runs_travel_and_continue(statistic):
    x, options = np.arange(9.0) ** 2, {"counts": np.arange(1, 10) * 10**6, "rng": 1}
    whole = qx.bootstrap(x, statistic, n_resamples=1000, **options)
    with ThreadPoolExecutor(2) as pool:
        first = qx.bootstrap(x, statistic, n_resamples=700, executor=pool, **options)
    first = pickle.loads(pickle.dumps(first))
    again = qx.bootstrap(x, statistic, n_resamples=300, bootstrap_result=first, **options)
    np.testing.assert_array_equal(again.bootstrap_distribution, whole.bootstrap_distribution)
    with pytest.raises(ValueError, match="same paired, strata, cluster, counts"):
        qx.bootstrap(x, statistic, counts=options["counts"] * 2, bootstrap_result=first)
