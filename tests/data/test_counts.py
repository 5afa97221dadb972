import numpy as np
import pandas as pd
import polars as pl
import pytest

from quincunx.data.columns import read_numbers
from quincunx.data.counts import occurring_rows, read_counts, read_weights


@pytest.mark.parametrize(
    "counts",
    [
        [2, 0, 1],
        np.array([2, 0, 1], np.uint8),
        np.array([[2.0], [0], [1]], np.float16),
        pd.Series([2, 0, 1], dtype="Int64"),
        pd.Series([2, 0, 1], dtype="category"),
        pd.Series([2, 0, 1], dtype=object),
        pl.Series([2, 0, 1], dtype=pl.UInt32),
    ],
)
def test_counts_are_the_same_in_any_container(counts):
    assert read_counts(counts).values.tolist() == [2, 0, 1]
    assert read_counts("n", {"n": counts}).values.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("bad", "message"), [(-1, "negative"), (2.5, "whole numbers"), (np.inf, "infinite")]
)
def test_a_bad_count_is_named_with_its_column_and_row(bad, message):
    with pytest.raises(ValueError, match=f"column 'n'.* at position 1; .*{message}"):
        read_counts("n", pd.DataFrame({"n": [1, bad, 3]}))


def test_weights_may_be_fractions_but_not_negative():
    assert read_weights([0.5, 0]).values.tolist() == [0.5, 0]
    with pytest.raises(ValueError, match=r"weights holds -0\.5 at position 1"):
        read_weights([1, -0.5])
    with pytest.raises(TypeError, match="only in a data frame"):
        read_weights("w")


def test_a_row_that_does_not_occur_may_lack_values():
    x = read_numbers([1, np.nan, 3, np.nan], "x")
    rows = occurring_rows({0: x, "counts": read_counts([2, 0, 1, 0])}, omit=False).complete()
    assert (rows[0].tolist(), rows.positions.tolist(), rows.n_omitted) == ([1, 3], [0, 2], 0)
    with pytest.raises(ValueError, match=r"x has 1 missing value .* position 3"):
        occurring_rows({0: x, "counts": read_counts([2, 0, 1, 1])}, omit=False)
    with pytest.raises(ValueError, match="0 in every row"):
        occurring_rows({0: x, "counts": read_counts([0] * 4)}, omit=False)
