"""t tests of a batch of groups give the bits of lone tests."""

import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from quincunx.linear.student import _TTest
from tests.calls import count_calls
from tests.resampling.grouped import assert_same, with_notes


def table(groups):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat(np.arange(groups), 1 + np.arange(groups) % 30)})
    frame["x"], frame["y"] = rng.normal(1e3, 1, (2, len(frame)))
    frame["arm"], frame["n"] = frame.index % 2, rng.integers(4, size=len(frame))
    frame["z"] = frame.y.mask(frame.index % 11 == 0)
    frame.loc[frame.site == 7, ["x", "y"]] = 0.1
    frame.loc[frame.site == 8, "x"] *= 1e200
    frame.loc[frame.site == 9, "arm"] = 0
    return frame


ARMS = {"columns": "x", "group": "arm"}


@pytest.mark.parametrize(
    "options",
    [
        ARMS,
        ARMS | {"equal_var": True, "alternative": "less"},
        ARMS | {"counts": "n"},
        {"columns": "x", "popmean": 1e3, "alternative": "greater"},
        {"columns": ["x", "z"], "paired": True, "nan_policy": "omit"},
        {"columns": ["x", "y"], "group": "arm"},
        {"columns": ["y", "z"], "group": "arm", "nan_policy": "omit"},
    ],
    ids=str,
)
def test_a_batch_gives_the_bits_of_the_loop(options, monkeypatch):
    frame = table(24)
    batch = with_notes(lambda: qx.t_test(frame, by="site", **options))
    alone = qx.t_test(frame[frame.site == 20], **options)
    np.testing.assert_array_equal(batch.summary.pvalue[20], alone.pvalue)
    monkeypatch.setattr(_TTest, "together", lambda *given: None)
    assert_same(batch, with_notes(lambda: qx.t_test(frame, by="site", **options)))


def test_further_groups_cost_no_python():
    def calls(frame):
        return count_calls(lambda: with_notes(lambda: qx.t_test(frame, by="site", **ARMS)))

    assert calls(table(1200)) - calls(table(200)) < 5 * 1000
