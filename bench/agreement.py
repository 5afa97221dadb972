"""Checks that a rival's answer is ours, within Monte Carlo error."""

import numpy as np

from tests.laws import assert_same_law


def replicates_of(answer):
    """The replicates in any library's result, one row for each quantity."""
    for name, axis in (
        ("bootstrap_distribution", -1),
        ("boot_samples", -1),
        ("null_distribution", 0),
        ("totals", 0),
    ):
        if hasattr(answer, name):
            values = np.moveaxis(getattr(answer, name), axis, -1)
            return values.reshape(-1, values.shape[-1])
    values = np.asarray(getattr(answer, "values", answer))
    return values.reshape(len(values), -1).T


def same_law(ours, theirs):
    for first, second in list(zip(replicates_of(ours), replicates_of(theirs), strict=True))[:5]:
        assert_same_law(first[np.isfinite(first)], second[np.isfinite(second)])
