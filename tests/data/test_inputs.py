"""Data as users hold it gives the answer of clean data, or a message that names the cause."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import quincunx as qx
from tests.naive import as_written

WHOLE = np.array([3, 1, 4, 1, 5, 9, 2, 6, 100, 120])
RNG = np.random.default_rng(0)
ANIMALS = {
    "weight": RNG.normal(40, 5, 60).round(1),
    "length": RNG.normal(10, 1, 60).round(1),
    "sex": ["M", "F"] * 30,
    "site": ["a"] * 20 + ["b"] * 20 + ["c"] * 20,
    "notes": [None] * 60,
}


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "strided": lambda v: np.repeat(v, 2)[::2],
    "reversed": lambda v: v[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda v: v.astype(">f8"),
    "objects": lambda v: v.astype(object),
    "decimals": lambda v: [Decimal(int(x)) for x in v],
    "masked": np.ma.masked_array,
    "index": pd.Index,
    "extension array": lambda v: pd.array(v, "Int64"),
    "polars": pl.Series,
    "polars decimal": lambda v: pl.Series(v).cast(pl.Decimal(10, 2)),
    "one column": lambda v: pd.DataFrame({"v": v}),
    **{
        dtype: lambda v, dtype=dtype: pd.Series(v, index=range(10, 0, -1)).astype(dtype)
        for dtype in ("UInt8", "Float32", "category", "int64[pyarrow]", "Sparse[int]")
    },
}


def below_the_greatest(x):
    return (x - x.max()).mean()


FUNCTIONS = below_the_greatest, as_written(below_the_greatest)


def answers(data):
    return (
        qx.bootstrap(data, "std", n_resamples=99, rng=1).confidence_interval,
        *(qx.bootstrap(data, f, n_resamples=99, rng=1).confidence_interval for f in FUNCTIONS),
        qx.permutation_test(data, "t", paired=True, n_resamples=99, rng=1).pvalue,
    )


@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(container):
    assert answers(CONTAINERS[container](WHOLE)) == answers(WHOLE.astype(float))


@given(
    st.lists(st.integers(0, 127), min_size=8, max_size=20, unique=True),
    st.sampled_from(["u1", "i1", "i2", "u8", "f2", "f4", "g"]),
)
def test_dtypes(values, dtype):
    assert answers(np.array(values, dtype)) == answers(np.array(values, float))


@pytest.mark.parametrize(
    ("data", "mean"),
    [
        (pd.Series([1, 2, pd.NA, 4], dtype="Int64"), 7 / 3),
        (pd.Series([True, False, pd.NA, True], dtype="boolean"), 2 / 3),
        (pd.Series([True, False, None, True], dtype="bool[pyarrow]"), 2 / 3),
        (pd.Series([1, 2, None, 4], dtype="category"), 7 / 3),
        (pl.Series([True, False, None, True]), 2 / 3),
        (pl.Series([1, 2, None, 4]), 7 / 3),
        (np.ma.masked_array([1, 2, np.inf, 4], [0, 0, 1, 0]), 7 / 3),
        ([1, 2, None, 4], 7 / 3),
        ([1, 2, pd.NA, 4], 7 / 3),
    ],
)
def test_missing_values(data, mean):
    with pytest.raises(ValueError, match=r"1 missing value.*position 2.*nan_policy"):
        qx.bootstrap(data, "mean")
    result = qx.bootstrap(data, "mean", nan_policy="omit", rng=1)
    assert (result.estimate, result.n_omitted) == (pytest.approx(mean), 1)


def test_pairs_lose_whole_rows_and_so_do_missing_labels():
    x, y, site = [1, 2, np.nan, 4, 7, 9], [2, np.nan, 1, 1, 1, 5], ["a", "a", "a", "a", "a", None]
    result = qx.bootstrap((x, y), "mean", paired=True, strata=site, nan_policy="omit", rng=1)
    assert (result.estimate, result.n_omitted) == (pytest.approx(8 / 3), 3)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.Series(["2", "3", "1,5"]), {}, "holds '1,5'"),
        ([1, 2, "three"], {}, "holds 'three'"),
        (pl.Series(["1,5", "2"]), {}, "holds '1,5'"),
        ([1, 2, np.inf], {"nan_policy": "omit"}, "inf at position 2"),
        ([], {}, "data is empty"),
        ([np.nan, 1], {"nan_policy": "omit"}, "once missing values are left out"),
        (5, {}, "sequence of numbers"),
        ([1j, 2j], {}, "complex"),
        (pd.Series(pd.date_range("2020", periods=3)), {}, "datetime"),
        (np.ones((5, 2)), {}, r"\(X,\)"),
        ((np.ones((5, 2)), np.ones((5, 3))), {}, "must match"),
        (
            (pd.Series([1, 2, 3]), pd.Series([1, 2, 4], [2, 1, 0])),
            {"paired": True},
            "indexes differ",
        ),
        (pd.Series([1, 2, 3]), {"strata": pd.Series([0, 0, 1], [2, 1, 0])}, "indexes differ"),
        (WHOLE, {"strata": [1, 2]}, "2 labels for 10 rows"),
        (WHOLE, {"strata": "site"}, "only in a data frame"),
        (WHOLE, {"by": "site"}, "data frame"),
        (WHOLE, {"nan_policy": "propagate"}, "nan_policy is"),
        (ANIMALS, {}, "columns must say"),
        (ANIMALS, {"columns": "Weight"}, "did you mean 'weight'"),
        (ANIMALS, {"columns": "sex"}, "column 'sex' must hold numbers"),
        (ANIMALS, {"columns": "weight", "group": "sex", "order": ("M", "f")}, "order names 'f'"),
        (ANIMALS, {"columns": "weight", "group": "sex", "paired": True}, "cannot be paired"),
        (ANIMALS, {"columns": "weight", "group": "notes"}, "group has 60 missing"),
        (
            ANIMALS | {"sex": ["M", "m", "F"] * 20},
            {"columns": "weight", "group": "sex"},
            "'F', 'M', 'm'",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:group holds both")
def test_bad_data_names_its_cause(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        qx.bootstrap(data, "mean", **options)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_frames_give_the_answer_of_arrays(frame):
    weight, site = ANIMALS["weight"], np.array(ANIMALS["site"])
    for analysis in (qx.bootstrap, qx.permutation_test):
        table = analysis(
            frame(ANIMALS),
            "t",
            columns="weight",
            group="sex",
            order=("M", "F"),
            strata="site",
            rng=1,
        )
        arrays = analysis((weight[::2], weight[1::2]), "t", strata=(site[::2], site[1::2]), rng=1)
        assert table.label == "t of weight, M - F"
        np.testing.assert_array_equal(table.summary(), arrays.summary())


def test_categories_set_the_order_and_unused_ones_are_ignored():
    table = pd.DataFrame(ANIMALS).astype({"sex": pd.CategoricalDtype(["M", "unknown", "F"])})
    assert qx.bootstrap(table, "mean", columns="weight", group="sex", rng=1).label.endswith("M - F")


def test_columns_of_outcomes_keep_their_names():
    table = pd.DataFrame(ANIMALS)
    tested = qx.permutation_test(table, "t", columns=["weight", "length"], group="sex", rng=1)
    alone = qx.permutation_test(table, "t", columns="length", group="sex", rng=1)
    assert tested.pvalue["length"] == alone.pvalue
    means = qx.bootstrap((table[["weight", "length"]],), "mean", rng=1)
    assert (
        means.confidence_interval.low["length"]
        < table.length.mean()
        < means.interval().high["length"]
    )


def test_by_reports_a_group_that_fails_and_warns_once():
    table = pd.DataFrame(ANIMALS).iloc[:41]
    before = table.copy()
    with pytest.warns(qx.QuincunxWarning, match="1 of 3 groups") as caught:
        results = qx.bootstrap(table, "mean", columns="weight", by="site", rng=1)
    summary = pickle.loads(pickle.dumps(results)).summary()
    assert len(caught) == 1
    assert list(results) == ["a", "b"]
    np.testing.assert_allclose(summary.estimate[:2], table.groupby("site").weight.mean()[:2])
    assert np.isnan(summary.estimate["c"])
    assert "at least 2" in summary.reason["c"]
    alone = qx.bootstrap(table[20:40], "mean", columns="weight", by="site", rng=1)
    assert alone["b"].confidence_interval == results["b"].confidence_interval
    pd.testing.assert_frame_equal(table, before)


def test_by_several_columns_with_a_vector_statistic():
    results = qx.bootstrap(
        pl.DataFrame(ANIMALS),
        qx.quantile([0.25, 0.75]),
        columns="weight",
        by=["site", "sex"],
        rng=1,
    )
    expected = np.quantile(ANIMALS["weight"][20:40:2], 0.75)
    assert results.summary().estimate["b", "M", 0.75] == pytest.approx(expected)


def test_labels_stay_text_in_html():
    table = ANIMALS | {"site": ["<b>&"] * 60, "<i>": ANIMALS["weight"]}
    for options in ({}, {"by": "site"}):
        html = qx.bootstrap(table, "mean", columns="<i>", rng=1, **options)._repr_html_()
        assert "&lt;" in html
        assert "<b>" not in html
        assert "<i>" not in html


@pytest.mark.parametrize("keyword", ["group", "by", "strata", "cluster"])
def test_labels_may_be_a_series_if_it_is_aligned(keyword):
    table = pd.DataFrame(ANIMALS)
    named, given = (
        qx.bootstrap(table, "mean", columns="weight", rng=1, **{keyword: labels})
        for labels in ("sex", table.sex)
    )
    pd.testing.assert_frame_equal(named.summary(), given.summary())
    with pytest.raises(ValueError, match="indexes differ"):
        qx.bootstrap(table[::-1], "mean", columns="weight", **{keyword: table.sex})


def test_clusters_must_lie_within_strata():
    table = ANIMALS | {"plot": np.arange(60) % 4}
    options = {"columns": "weight", "strata": "site", "rng": 1}
    with pytest.raises(ValueError, match="within one stratum"):
        qx.bootstrap(table, "mean", cluster="plot", **options)
    named, numbered = (
        qx.bootstrap(table, "mean", cluster=c, **options)
        for c in (["site", "plot"], np.arange(60) // 20 * 4 + table["plot"])
    )
    assert named.confidence_interval == numbered.confidence_interval


def test_one_array_of_clusters_is_shared_by_all_samples():
    x, litter = ANIMALS["weight"], np.arange(60) // 3
    shared, paired = (
        qx.bootstrap((x, x**2), "mean", cluster=litter, paired=p, rng=1) for p in (None, True)
    )
    assert shared.confidence_interval == paired.confidence_interval
    with pytest.raises(ValueError, match="more than one group"):
        qx.permutation_test((x, x), "mean", cluster=litter)


def test_masks_inside_a_list_count():
    rows = [np.ma.masked_equal([1, 2, 99], 99), [1, 2, 3]]
    with pytest.raises(ValueError, match="missing"):
        qx.bootstrap((rows,), "mean", axis=1)


def test_by_does_not_swallow_the_users_own_error():
    def picky(x):
        if x.size < 20:
            raise ValueError("mine")
        return x.mean()

    with pytest.raises(ValueError, match="mine"):
        qx.bootstrap(pd.DataFrame(ANIMALS)[:50], picky, columns="weight", by="site", n_resamples=9)


def test_by_may_list_series():
    table = pd.DataFrame(ANIMALS)
    named, given = (
        qx.bootstrap(table, "mean", columns="weight", by=by, rng=1)
        for by in (["site", "sex"], [table.site, "sex"])
    )
    pd.testing.assert_frame_equal(named.summary(), given.summary())


@pytest.mark.parametrize("analysis", [qx.bootstrap, qx.permutation_test])
def test_order_picks_groups_whatever_the_others_lack(analysis):
    table = pd.DataFrame({"y": np.arange(24.0) ** 2, "arm": list("abc") * 8, "site": 0})
    table.loc[table.arm == "b", ["y", "site"]] = np.nan, 1
    options = {"columns": "y", "group": "arm", "order": ["c", "a"], "by": "site", "rng": 1}
    picked, dropped = (analysis(t, "t", **options) for t in (table, table[table.arm != "b"]))
    pd.testing.assert_frame_equal(picked.summary(), dropped.summary())
    assert (picked[0].label, picked[0].n_omitted) == ("t of y, c - a", 0)
    for order, message in ((["a"], "two labels or more"), (["a", "c", "a"], "once at most")):
        with pytest.raises(ValueError, match=message):
            analysis(table, "t", columns="y", group="arm", order=order)
