"""Labels in any container are those that pandas would hold, and near twins are not let by."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import quincunx as qx
from quincunx.data.labels import encode

RNG = np.random.default_rng(0)
X = RNG.normal(size=60)
IDS = pd.Series(17 * 10**17 + np.arange(60) // 5, dtype="Int64").mask(np.arange(60) == 7)
TIMES = pd.Series(pd.to_datetime(17 * 10**17 + np.arange(60) // 5)).mask(np.arange(60) == 7)
LABELS = {
    "long": IDS,
    "nanoseconds": TIMES,
    "zoned": TIMES.dt.tz_localize("Asia/Tokyo"),
    "durations": TIMES - TIMES[0],
    "text": IDS.astype("string"),
    "truth": (IDS % 2 == 0),
}
OPTIONS = {"columns": "x", "nan_policy": "omit", "method": "percentile", "rng": 1}


def answers(labels):
    table = {"x": X, "g": labels}
    grouped = qx.bootstrap(table, "mean", by="g", **OPTIONS)
    clustered = qx.bootstrap(table, "mean", cluster="g", **OPTIONS)
    model = qx.linear_model("x ~ C(g)", data=table, nan_policy="omit")
    return list(grouped), grouped.summary().low.tolist(), clustered.standard_error, model.sigma


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(
    "container",
    [pl.from_pandas, pa.array, lambda s: pa.chunked_array([pa.array(s)]), list],
    ids=["polars", "arrow", "chunked", "list"],
)
def test_containers(kind, container):
    expected = answers(LABELS[kind])
    assert len(expected[0]) == (2 if kind == "truth" else 12)
    assert answers(container(LABELS[kind])) == expected


def test_numpy_containers_and_none():
    masked = np.ma.masked_array(IDS.fillna(0).to_numpy(np.int64), IDS.isna())
    assert answers(masked) == answers(masked.tolist()) == answers(IDS)
    assert answers(TIMES.to_numpy()) == answers(TIMES)


def test_xarray_coordinates_must_agree():
    a = xr.DataArray(X, {"row": np.arange(60)})
    for data, options in [
        ((a, a.sortby(a)), {}),
        ({"a": a, "b": a.sortby(a)}, {"columns": ["a", "b"]}),
    ]:
        with pytest.raises(ValueError, match="indexes differ"):
            qx.bootstrap(data, "pearson", **options)
    assert qx.bootstrap((a, a**3), "pearson", rng=1).estimate == pytest.approx(
        np.corrcoef(X, X**3)[0, 1]
    )


USES = {
    **{
        k: lambda g, k=k: qx.bootstrap({"x": X}, "mean", rng=1, **{k: g})
        for k in ("by", "strata", "cluster")
    },
    "group": lambda g: qx.permutation_test({"x": X}, "f", group=g, rng=1),
    "two samples": lambda g: qx.bootstrap((X[:15], X[15:]), "mean", strata=(g[:15], g[15:]), rng=1),
    "formula": lambda g: qx.linear_model("x ~ C(g)", data={"x": X, "g": g}),
    "fit": lambda g: qx.fit(qx.Normal, X, by=g),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@pytest.mark.parametrize(
    "twins",
    [("t", "t "), (4, "4"), (4.0, "4"), ("a b", "a\u00a0b"), ("\u00e9", "e\u0301")],
    ids=repr,
)
def test_labels_that_look_alike_are_refused(use, twins):
    with pytest.raises(ValueError, match="look like one label") as caught:
        use([label for label in (*twins, "y", "z") for _ in range(15)])
    assert all(repr(label) in str(caught.value) for label in twins)


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_labels_that_differ_in_case_are_kept_with_a_warning(use):
    with pytest.warns(qx.QuincunxWarning, match="both '[Aa]a' and '[Aa]a'"):
        use(list(np.repeat(["Aa", "aa", "y", "z"], 15)))


@pytest.mark.parametrize(
    "levels",
    [
        ["3.5 kg", "4.1 kg", "900 g"],
        ["10mg", "20mg", "40mg"],
        ["$3", "$4", "$9"],
        ["3°C", "4°C", "?"],
    ],
    ids=str,
)
def test_amounts_with_units_are_not_a_factor(levels):
    table = {"x": X, "g": levels * 20}
    with pytest.raises(TypeError, match="not stored as numbers"):
        qx.linear_model("x ~ g", data=table)
    assert qx.linear_model("x ~ C(g)", data=table).params.size == 3


@pytest.mark.parametrize("levels", [["1a", "1b", "2a"], ["1st", "2nd", "3rd"], ["A1", "A2", "A3"]])
def test_codes_with_digits_are_a_factor(levels):
    assert qx.linear_model("x ~ g", data={"x": X, "g": levels * 20}).params.size == 3


@pytest.mark.parametrize("dtype", ["string[python]", "string[pyarrow]", object])
def test_text_is_coded_alike_however_pandas_holds_it(dtype):
    codes, levels = encode(pd.Series(["é", "b", None, "Z", "b", "a1"], dtype=dtype), "group")
    assert (codes.tolist(), levels) == ([3, 2, -1, 0, 2, 1], ["Z", "a1", "b", "é"])
