"""An interval whose Series are built on demand behaves as one that has them."""

import pickle

import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from quincunx.results.named_interval import NamedInterval

ENDS = np.array([[1.0, -3.0], [2.0, 5.0]])
LOW, HIGH = (pd.Series(end, ["a", "b"]) for end in ENDS)


@pytest.mark.parametrize(
    "read",
    [
        lambda interval: (interval.low, interval.high),
        lambda interval: (interval[0], interval[-1]),
        lambda interval: interval[:],
        lambda interval: interval._asdict().values(),
        lambda interval: interval._replace(high=HIGH),
        lambda interval: pickle.loads(pickle.dumps(interval)),
        tuple,
    ],
)
def test_the_ends_are_series_however_they_are_read(read):
    low, high = read(NamedInterval.of(ENDS, ("a", "b")))
    pd.testing.assert_series_equal(low, LOW)
    pd.testing.assert_series_equal(high, HIGH)


def test_it_prints_and_contains_as_any_interval():
    interval = NamedInterval.of(ENDS, ("a", "b"))
    assert isinstance(interval, qx.Interval)
    assert repr(interval) == repr(qx.Interval(LOW, HIGH))
    assert interval.contains(0).to_dict() == {"a": False, "b": True}


def test_an_array_of_it_is_a_copy():
    interval = NamedInterval.of(ENDS.copy(), ("a", "b"))
    np.asarray(interval)[:] = 0
    np.testing.assert_array_equal(np.array(interval), ENDS)
