"""Equal rows and long columns of text are coded as sorting would code them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quincunx as qx
from quincunx.data import text
from quincunx.data.distinct import Distinct, few_values, first_and_counts
from quincunx.data.labels import encode, sort_by

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("n", "values"), [(1, 2), (50, 3), (20_000, 4), (20_000, 300)])
def test_distinct_rows(n, values):
    x = RNG.integers(values, size=(2, n)) * RNG.choice([-0.5, 0.5], n)  # with zeros of both signs
    labels = RNG.integers(3, size=n, dtype=np.uint8)
    seen = {}
    codes = [seen.setdefault(row, len(seen)) for row in zip(*x.tolist(), labels.tolist())]
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    for found, expected in zip(Distinct.of([labels, x]), (codes, first, counts), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("n", [50, 8192, 300_001])
@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("values", [1, 2, 3, 20, 1000, 5000])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_rows_are_tallied_as_they_are_coded(n, width, values, is_sorted):
    x = RNG.integers(values, size=(width, n)) * 0.1
    x = np.sort(x) if is_sorted else x
    x[0, RNG.integers(n, size=5)] = -0.0, 0.0, -7, -7, 1e300  # which few blocks of rows hold
    variables = [*x[:-1], (10 * x[-1]).astype(np.int16)] if width > 1 else [x[0]]
    for found, expected in zip(
        first_and_counts(variables), Distinct.of(variables)[1:], strict=True
    ):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series])
@pytest.mark.parametrize(
    "pool",
    [
        *([True], [False, True], [7], [-1, 0], [3, 5], [-40, 2, 3, 90], [0, 2**40]),
        *(np.int8([-128, 127]), np.uint8([1, 255]), np.uint64([2**63, 2**63 + 1])),
        *([2**63 - 2, 2**63 - 1], [-(2**63), 2**63 - 1]),
    ],
)
def test_whole_numbers_are_coded_in_order(container, pool):
    labels = RNG.choice(pool, 500)
    codes, levels = encode(container(labels), "labels")
    expected, places = np.unique(labels, return_inverse=True)
    np.testing.assert_array_equal(codes, places, strict=True)
    assert repr(levels) == repr(expected.tolist())


@pytest.mark.parametrize(("pool", "least"), [([0], 1), ([0, 1], 3), ([1, 3], 1), ([0, 4], 1)])
def test_a_long_column_of_few_codes_is_sorted_stably(pool, least):
    order, starts = sort_by(codes := RNG.choice(pool, 9000), least)
    np.testing.assert_array_equal(order, codes.argsort(kind="stable"), strict=True)
    np.testing.assert_array_equal(np.diff(starts), np.bincount(codes, minlength=least))


@pytest.mark.parametrize(
    "gap", [np.ma.masked_equal, lambda x, at: pd.Series(x, dtype="Int64").mask(x == at)]
)
def test_long_whole_numbers_may_still_be_missing(gap):
    with pytest.raises(ValueError, match="1 missing value"):
        qx.bootstrap(gap(np.arange(40_000), 39_000), "mean")


@pytest.mark.parametrize("rare", [1.0, 7.0, np.nan])
def test_no_rare_value_is_missed(rare):
    values = np.arange(10_000) // 7 % 2.0
    values[4321] = rare
    np.testing.assert_array_equal(few_values(values), np.unique(values))


WORDS = np.array(["pear", "Äpfel", "", "fig", "figs", "a longer name", "大豆"])
ORDER = ["unused", *WORDS.tolist()]
CONTAINERS = {
    "numpy": lambda s: s.dropna().to_numpy(str)[::-1],
    "category": lambda s: s.astype(pd.CategoricalDtype(ORDER)),
    "categorical": lambda s: pd.Categorical(s),
    "numbers": lambda s: s.str.len().astype("category"),
    "polars": pl.from_pandas,
    "polars categorical": lambda s: pl.from_pandas(s).cast(pl.Categorical),
    "polars enum": lambda s: pl.from_pandas(s).cast(pl.Enum(ORDER)),
    "polars, few": lambda s: pl.from_pandas(s).drop_nulls(),
    "polars, few categories": lambda s: pl.from_pandas(s).drop_nulls().cast(pl.Categorical),
    "polars, late": lambda s: pl.from_pandas(s).drop_nulls().sort(),
    "polars nulls": lambda s: pl.Series([None] * len(s), dtype=pl.String),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_long_columns_are_coded_as_short_ones(container, monkeypatch):
    labels = container(pd.Series(RNG.choice(WORDS, 8000)).mask(RNG.random(8000) < 0.1))
    assert text.codes_at_hand(labels) is not None
    codes, levels = encode(labels, "labels")
    monkeypatch.setattr(text, "_LONG", np.inf)
    expected = encode(labels, "labels")
    np.testing.assert_array_equal(codes, expected[0], strict=True)
    assert list(map(repr, levels)) == list(map(repr, expected[1]))


FEW_WORDS = {
    "prefixes": ["", "fig", "figs", "fig\0", "Äpfel", "大豆"],
    "longest": ["x" * 32, "x" * 31 + "y", "x" * 31],
    "empty": [""],
    "too long": ["x" * 33, "x" * 32 + "y"],
}
LAYOUTS = {
    "whole": lambda s: s,
    "sliced": lambda s: s[1234:-5],
    "chunks": lambda s: pd.concat([s, s[7:]]),
    "sorted": pd.Series.sort_values,
    "index": pd.Index,
    "late": lambda s: pd.concat([s[:1001], s[:1] + "z" * 40, s]),
    "null": lambda s: s.mask(s.index == 25_000),
}


@pytest.mark.parametrize("words", FEW_WORDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_text_that_arrow_holds(words, layout):
    pool = np.array(FEW_WORDS[words], object)
    labels = LAYOUTS[layout](pd.Series(RNG.choice(pool, 30_000), dtype="string[pyarrow]"))
    is_declined = words == "too long" or layout in ("late", "null")
    assert (text.codes_at_hand(labels) is None) == is_declined
    codes, levels = encode(labels, "labels")
    expected, found = pd.factorize(labels, sort=True)
    np.testing.assert_array_equal(codes, expected, strict=True)
    assert levels == found.tolist()


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_long_text_as_classes(container):
    truth, predicted = RNG.integers(3, size=2000), RNG.integers(1, 3, size=2000)
    words = [container(np.array(list("abc"))[codes].tolist()) for codes in (truth, predicted)]
    as_text, as_numbers = (
        qx.bootstrap(data, "kappa", rng=1) for data in (words, (truth, predicted))
    )
    assert as_text.confidence_interval == as_numbers.confidence_interval
    with pytest.raises(TypeError, match="must hold numbers"):
        qx.bootstrap(container(["1", "2"] * 1000), lambda x: x.sum())
    with pytest.raises(ValueError, match="look like one label"):
        qx.bootstrap((container(["a", "a "] * 1000), words[0]), "kappa")
