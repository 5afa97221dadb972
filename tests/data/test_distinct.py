"""Equal rows and long columns of text are coded as sorting would code them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quincunx as qx
from quincunx.data import text
from quincunx.data.distinct import Distinct, few_values
from quincunx.data.labels import encode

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


@pytest.mark.parametrize("rare", [1.0, 7.0, np.nan])
def test_a_glance_misses_no_rare_value(rare):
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
