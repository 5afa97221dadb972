"""20,000 genes by 60 rows with 20 real effects. Each rival is our own simpler call."""

import numpy as np
import pytest

import quincunx as qx

pytestmark = pytest.mark.filterwarnings("ignore:.*stop_after:quincunx.QuincunxWarning")
REAL = 20
STRATA = {
    "shared": (np.arange(30) % 5, np.arange(30) % 5),
    "lopsided": (np.arange(30) // 8, np.arange(30) // 10),
    "pairs": (np.arange(30), np.arange(30)),
}


@pytest.fixture
def calls(benchmark):
    """The default call and the sequential one, with their summaries; smaller if not timed."""
    genes, count = (2000, 10**6) if benchmark.disabled else (20_000, 10**7)
    data = np.random.default_rng(1).normal(size=(2, 30, genes))
    data[0, :, :REAL] += 2

    def default(**options):
        return qx.permutation_test(tuple(data), "t", rng=1, **options).summary()

    return default, lambda **options: default(n_resamples=count, stop_after=50, **options)


def finds_the_real_effects(ours, theirs):
    np.testing.assert_allclose(ours.statistic, theirs.statistic)
    assert (ours.qvalue[:REAL] < 0.05).all()
    assert (ours.qvalue[REAL:] < 0.05).sum() <= 5


def test_stopping_beside_the_default_call(race, calls):
    default, sequential = calls
    race(sequential, {"9,999 resamples": default}, agree=finds_the_real_effects, floor=1 / 3)


@pytest.mark.parametrize("strata", STRATA)
def test_stopping_in_strata(race, calls, strata):
    _, sequential = calls
    race(
        lambda: sequential(strata=STRATA[strata]),
        {"no strata": sequential},
        agree=finds_the_real_effects,
        floor=1 / 1.5,
    )


def test_the_absolute_rule_in_lopsided_strata(race, calls):
    _, sequential = calls
    race(
        lambda: sequential(strata=STRATA["lopsided"], two_sided="absolute"),
        {"no strata": lambda: sequential(two_sided="absolute")},
        agree=finds_the_real_effects,
        floor=1 / 1.5,
    )
