"""A traced function gives what it gives as written, resample by resample."""

import numpy as np
import pytest

import quincunx as qx
from tests.laws import assert_same_law
from tests.naive import as_written
from tests.statistics.tracing.cases import (
    ONE_SAMPLE,
    PAIRS,
    QUANTILES,
    TWO_SAMPLES,
    assert_bootstrap_is_as_written,
    assert_close,
    assert_exact_test_is_as_written,
    value_of,
)

pytestmark = pytest.mark.filterwarnings("ignore")

SEEDED = np.random.default_rng(0)
X = SEEDED.gamma(2, size=24).round(1) + 0.1
Y = (X + SEEDED.normal(size=24) + 1).round(1)
STRATA, CLUSTER = np.arange(24) % 3, SEEDED.integers(9, size=24)
DESIGNS = [{}, {"strata": STRATA}, {"cluster": CLUSTER}, {"scheme": qx.Blocks(5)}]
# Decimals with ties, which floats do not hold exactly.
U, V = np.array([2.1, 0.3, 3.3, 1.2, 2.1, 0.7]), np.array([1.2, 2.4, 0.6, 2.1, 3.0, 0.9])
BETWEEN = TWO_SAMPLES | QUANTILES


@pytest.mark.parametrize("name", ONE_SAMPLE)
def test_bootstrap_of_one_sample(name):
    for design in DESIGNS:
        assert_bootstrap_is_as_written((X,), ONE_SAMPLE[name], **design)


@pytest.mark.parametrize("name", PAIRS)
def test_bootstrap_of_pairs(name):
    for design in DESIGNS:
        assert_bootstrap_is_as_written((X, Y), PAIRS[name], paired=True, **design)


@pytest.mark.parametrize("name", BETWEEN)
def test_bootstrap_of_two_samples(name):
    designs = [{"strata": (STRATA, STRATA[:17])}, {"cluster": (CLUSTER, CLUSTER[:17])}]
    for design in designs + [{}] * (name not in QUANTILES):
        assert_bootstrap_is_as_written((X, Y[:17]), BETWEEN[name], **design)


@pytest.mark.parametrize("name", QUANTILES)
def test_bootstrap_by_order_statistics(name):
    ours, theirs = (
        qx.bootstrap((X, Y[:17]), function, n_resamples=500, rng=1)
        for function in (QUANTILES[name], as_written(QUANTILES[name]))
    )
    assert ours.traced
    assert_same_law(ours.bootstrap_distribution, theirs.bootstrap_distribution)
    assert_close(ours.acceleration, theirs.acceleration)


@pytest.mark.parametrize("name", BETWEEN)
def test_exact_tests_between_groups(name):
    function = BETWEEN[name]
    assert_exact_test_is_as_written((U[:5], V[:4]), function, alternative="greater")
    assert_exact_test_is_as_written((U[:4], V[:4]), function, two_sided="absolute")
    assert_exact_test_is_as_written((U[:5], V[:4]), function, strata=(STRATA[:5], STRATA[:4]))
    cluster = [0, 0, 0, 1, 2, 2], [3, 3, 4, 5, 5, 6]
    assert_exact_test_is_as_written((U, V), function, cluster=cluster, alternative="less")


@pytest.mark.parametrize("name", ONE_SAMPLE)
def test_exact_tests_by_changes_of_sign(name):
    assert_exact_test_is_as_written((U,), ONE_SAMPLE[name], permutation_type="samples")


@pytest.mark.parametrize("name", PAIRS)
def test_exact_tests_of_pairs(name):
    function = PAIRS[name]
    assert_exact_test_is_as_written((U, V), function, permutation_type="samples")
    cluster = [0, 0, 1, 2, 3, 3]
    assert_exact_test_is_as_written((U, V), function, permutation_type="samples", cluster=cluster)
    assert_exact_test_is_as_written((U[:4], V[:4]), function, permutation_type="pairings")


@pytest.mark.parametrize("name", [*ONE_SAMPLE, *(f"{name} of two" for name in BETWEEN)])
def test_simulations_see_the_same_draws(name):
    function = ONE_SAMPLE.get(name) or BETWEEN[name.removesuffix(" of two")]
    models = (qx.Normal(2, 1), qx.Poisson(3))[: 1 + (name not in ONE_SAMPLE)]
    ours, theirs = (
        qx.simulate(models, f, size=(12, 15)[: len(models)], n_resamples=50, rng=1)
        for f in (function, as_written(function))
    )
    assert ours.traced, ours.why_not_traced
    assert_close(ours.values, theirs.values)


@pytest.mark.parametrize("name", ["difference", "welch", "stacked", "cohen", "medians"])
def test_each_outcome_is_as_it_is_alone(name):
    function, x, y = BETWEEN[name], np.column_stack([X, Y, X * Y]), np.column_stack([Y, X, X + Y])
    options = {"strata": (STRATA, STRATA), "n_resamples": 200, "rng": 1}
    together = qx.bootstrap((x, y), function, **options)
    assert together.traced
    for column in range(3):
        alone = qx.bootstrap((x[:, column], y[:, column]), function, **options)
        assert_close(together.bootstrap_distribution[..., column, :], alone.bootstrap_distribution)
        assert_close(together.confidence_interval.low[..., column], alone.confidence_interval.low)
        assert_close(together.estimate[..., column], value_of(function, (x.T[column], y.T[column])))
    assert_exact_test_is_as_written((x[:5], y[:4]), function)
