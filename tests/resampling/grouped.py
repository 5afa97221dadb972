"""Setting a batch of groups beside a loop over them."""

import warnings
from typing import NamedTuple

import pandas as pd


class Noted(NamedTuple):
    results: object
    summary: pd.DataFrame
    notes: list


def with_notes(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = call()
        return Noted(results, results.summary(), [str(warning.message) for warning in caught])


def assert_same(batch, loop):
    pd.testing.assert_frame_equal(batch.summary, loop.summary, check_exact=True)
    assert (batch.results.failures, batch.notes) == (loop.results.failures, loop.notes)
