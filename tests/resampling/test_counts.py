"""Rows with counts give the answers of the repeated rows, at the cost of the distinct ones."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import quincunx as qx
from tests.resampling.counted import (
    DRAWS,
    ROWS,
    TABLE,
    TRACED,
    assert_same_law,
    both,
    name_of,
)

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
@pytest.mark.parametrize(
    ("statistic", "data", "units"),
    [(*case, units) for case in BOOTSTRAPS for units in UNITS]
    + [(*case, units) for case in TRACED for units in UNITS[:3]],
    ids=name_of,
)
def test_a_bootstrap_is_that_of_the_repeated_rows(statistic, data, units):
    counted, rows = both(qx.bootstrap, statistic, n_resamples=DRAWS, **data, **units)
    np.testing.assert_allclose(counted.estimate, rows.estimate, 1e-12, 1e-14)
    assert_same_law(counted.bootstrap_distribution, rows.bootstrap_distribution)
    if "scheme" not in units:
        np.testing.assert_allclose(counted.acceleration, rows.acceleration, atol=1e-9)
    ours, theirs = (r._distribution.refinements._known["correction"] for r in (counted, rows))
    for name in ("df", "standard_error", "inflation", "low", "high"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-8)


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


@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_billion_rows_have_the_textbooks_interval(origin):
    x, counts = origin + np.arange(5.0) * 30, np.array([1, 3, 2, 3, 1]) * 10**8
    error = np.sqrt(np.cov(x, fweights=counts // 10**8, ddof=0) / counts.sum())
    for statistic in ("mean", qx.trimmed_mean(0)):
        low, high = qx.bootstrap(x, statistic, counts=counts, rng=1).confidence_interval
        assert high - low == pytest.approx(2 * 1.96 * error, rel=0.04)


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
