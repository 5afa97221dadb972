"""In lopsided strata, the absolute rule measures t and d from their own mean, by one sum."""

import numpy as np
import pandas as pd
import pytest

import quincunx as qx
from tests import naive
from tests.laws import Z, assert_rate

RNG = np.random.default_rng(0)
ABSOLUTE = {"two_sided": "absolute", "rng": 1}


def lopsided(n, shape=(), gap=2.0, decimals=12):
    strata = np.repeat([0, 1], [3 * n // 4, n // 4]), np.repeat([0, 1], [n // 4, 3 * n // 4])
    noise = RNG.exponential(size=(2, *shape, n))
    return tuple(
        np.round(noise + gap * np.array(strata)[:, *[None] * len(shape)], decimals)
    ), strata


def test_a_small_test_of_cohens_d_measures_from_its_own_mean():
    for _ in range(10):
        (x, y), strata = lopsided(8)
        values, first = np.concatenate([x, y]), np.arange(16) < 8
        moves = naive.relabellings(first, np.concatenate(strata))
        null = np.array([naive.welch(values[s], values[~s]) for s in moves])
        distances = abs(null - null.mean())
        expected = np.mean(distances >= abs(naive.welch(x, y) - null.mean()) - 1e-9)
        test = qx.permutation_test((x, y), "cohen_d", strata=strata, **ABSOLUTE)
        assert test.pvalue == pytest.approx(expected)


@pytest.mark.parametrize(("gap", "decimals"), [(0.5, 12), (2, 1), (6, 12)])
@pytest.mark.parametrize(("statistic", "sizes"), [("t", slice(None)), ("cohen_d", slice(2, None))])
def test_the_mirror_image_is_taken_about_the_statistics_mean(statistic, sizes, gap, decimals):
    """Within a fiftieth of a standard deviation, as 2,500 arrangements would find it."""
    (x, y), strata = lopsided(24, (20,), gap, decimals)
    options = {"strata": (strata[0][sizes], strata[1]), "axis": -1, "n_resamples": 49_999}
    test = qx.permutation_test((x[:, sizes], y), statistic, **options, **ABSOLUTE)
    null, observed = test.null_distribution, test.statistic
    slack = null.std(axis=0) * (0.02 + Z / np.sqrt(len(null)))
    shares = [
        (1 + np.sum(abs(null - centre) >= abs(observed - centre), axis=0)) / (1 + len(null))
        for centre in (null.mean(axis=0) - slack, null.mean(axis=0) + slack)
    ]
    is_apart = abs(observed - null.mean(axis=0)) > slack
    assert (np.min(shares, axis=0) <= test.pvalue).all()
    assert (test.pvalue <= np.max(shares, axis=0))[is_apart].all()


def test_mirror_images_tie_where_the_null_is_centred_on_zero():
    x = np.array([1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0]) * 0.1
    y = np.array([1, 1, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]) * 0.1
    strata = np.repeat([0, 1], [16, 8]), np.repeat([0, 1], [8, 16])
    t, mean = (qx.permutation_test((x, y), s, strata=strata, **ABSOLUTE) for s in ("t", "mean"))
    assert t.pvalue == mean.pvalue


def test_the_level_and_the_family_wise_error_are_kept():
    options = {"n_resamples": 19, "two_sided": "absolute", "axis": -1}
    tests = [
        qx.permutation_test(data, "t", strata=strata, rng=RNG, **options)
        for data, strata in (lopsided(20, (5,), 4) for _ in range(1000))
    ]
    assert_rate(sum(test.pvalue[0] <= 0.2 for test in tests), 1000, 0.2)
    assert_rate(sum(test.adjusted_pvalue.min() <= 0.2 for test in tests), 1000, 0.2, slack=0.01)


def test_groups_on_either_side_of_a_million_arrangements_have_their_own_answers():
    parts = []
    for site, n in enumerate([12, 24, 12, 28]):
        (x, y), strata = lopsided(n)
        columns = {"y": np.r_[x, y], "s": np.concatenate(strata), "g": np.repeat([0, 1], n)}
        parts.append(pd.DataFrame(columns | {"site": site}))
    options = {"columns": "y", "group": "g", "strata": "s", "n_resamples": 999} | ABSOLUTE
    tests = qx.permutation_test(pd.concat(parts), "t", by="site", **options)
    np.testing.assert_array_equal(tests.summary().pvalue, [tests[site].pvalue for site in tests])
