"""Each study's verdict is that of `permutation_test`, run to its end on the same study and key."""

import numba
import numpy as np
import pytest

import quincunx as qx
from quincunx.resampling.power.deciding import EXACT, REJECTED, UNDEFINED
from quincunx.resampling.power.lanes import InLanes
from quincunx.resampling.power.verdicts import Verdicts

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.DegenerateDataWarning")
SHIFTED = qx.Normal(1, 1), qx.Normal(0, 1.5)
COUNTS = qx.Poisson(2), qx.Poisson(0.8)
RARE = qx.Binomial(1, 0.3), qx.Binomial(1, 0.02)


class Keyed(np.random.Generator):
    """An ``rng`` that gives a test this very key."""

    def __init__(self, key):
        super().__init__(np.random.PCG64())
        self.key = key

    def bytes(self, length):
        return self.key.tobytes()


def pairs(rng, size):
    x = rng.normal(size=size)
    return x + 0.5, 0.7 * x + rng.normal(size=size)


def dropouts(rng, size):
    """Some studies are enumerated, some are sampled, and some are too small to test."""
    x, y = (rng.normal(mean, 1, rng.integers(1, size)).round(1) for mean in (1.5, 0))
    return x, y


def scores(rng, size):
    truth = rng.random(size) < 0.15
    return truth, 2 * truth + rng.normal(size=size)


def guesses(rng, size):
    truth = rng.random(size) < 0.12
    return truth, truth ^ (rng.random(size) < 0.1)


def named_guesses(rng, size):
    """Many studies lack a class."""
    truth = rng.choice(["ant", "bee", "cat"], size, p=[0.08, 0.46, 0.46])
    return truth, np.where(rng.random(size) < 0.6, truth, rng.permutation(truth))


def plain(x, y):
    return sorted(x)[1] - sorted(y)[1]


@numba.njit
def compiled(x, y):
    return x.sum() - y.max()


CASES = {
    "t": (SHIFTED, "t", 12, {}),
    "unbalanced t": (SHIFTED, "t", (8, 25), {"two_sided": "absolute"}),
    "greater": (SHIFTED, "mean", 12, {"alternative": "greater", "significance": 0.033}),
    "less": (SHIFTED[::-1], "median", 12, {"alternative": "less"}),
    "absolute median": (SHIFTED, "median", (9, 14), {"two_sided": "absolute"}),
    "ranks with ties": (COUNTS, "rank_sum", 10, {}),
    "rare events": (RARE, "t", (16, 20), {"significance": 0.1}),
    "shared by many": (SHIFTED, "t", 12, {"n_resamples": 999}),
    "wide median": (COUNTS, "median", 12, {"n_resamples": 599, "two_sided": "absolute"}),
    "pairings": (COUNTS, "spearman", 12, {"significance": 0.3}),
    "kendall": (COUNTS, "kendall", 12, {"significance": 0.3}),
    "signed ranks": (COUNTS, "rank_sum", 12, {"paired": True}),
    "ks": (SHIFTED, "ks", 15, {}),
    "three groups": ((*SHIFTED, qx.Normal(0, 1)), "f", (10, 12, 9), {}),
    "enumerated": (SHIFTED, "t", (4, 5), {"significance": 0.2}),
    "enumerated ties": (COUNTS, "mean", (4, 5), {"alternative": "greater"}),
    "endless": (SHIFTED, "rank_sum", 7, {"n_resamples": np.inf}),
    "one sample": (qx.Normal(0.5, 1), "t", 15, {}),
    "signs": (qx.Normal(0.8, 1), "mean", 7, {"permutation_type": "samples"}),
    "paired": (pairs, "t", 15, {"paired": True}),
    "correlation": (pairs, "pearson", 12, {}),
    "ragged": (dropouts, "t", 10, {}),
    "auc": (scores, "auc", 14, {}),
    "f1": (guesses, "f1", 16, {"alternative": "greater"}),
    "accuracy": (guesses, "accuracy", 16, {"alternative": "greater"}),
    "kappa": (named_guesses, "kappa", 12, {}),
    "traced": (SHIFTED, lambda x, y: np.log(x.var() / y.var()), 20, {}),
    "vectorized": (COUNTS, lambda x, y, axis: x.mean(axis) - y.mean(axis), 10, {}),
    "plain": (SHIFTED, plain, 8, {}),
    "compiled": (SHIFTED, compiled, 8, {}),
}


@pytest.fixture
def studies(monkeypatch):
    """The data, key and verdicts of each, on the general path."""
    seen, compute = [], Verdicts.compute

    def recorded(self, start, stop):
        table = compute(self, start, stop)
        for number in range(start, stop):
            own, outcome = divmod(number, self.source.width)
            data = tuple(np.atleast_2d(v)[outcome] for v in self.source.draw(own, own + 1).values)
            seen.append((data, self.keys(own, own + 1)[0], table[:, number - start]))
        return table

    monkeypatch.setattr(Verdicts, "compute", recorded)
    monkeypatch.setattr(InLanes, "of", lambda *given: None)
    return seen


def full_tests(studies, statistic, options):
    for data, key, _ in studies:
        try:
            test = qx.permutation_test(data, statistic, rng=Keyed(key), **options)
            yield test.pvalue, test.exact
        except ValueError:
            yield np.nan, False


@pytest.mark.parametrize(
    ("name", "sharing"),
    [(name, False) for name in CASES]
    + [(name, True) for name, case in CASES.items() if not any(map(callable, case))],
)
def test_each_verdict_is_that_of_the_full_test(name, sharing, studies, monkeypatch):
    if sharing:
        monkeypatch.setattr("quincunx.resampling.power.sharing._FEWEST_SETS", 1)
    model, statistic, size, options = CASES[name]
    options = {"n_resamples": 199, **options}
    result = qx.power(model, statistic, size=size, n_simulations=80, rng=1, **options)
    level = options.pop("significance", 0.05)
    pvalues, exact = np.transpose(list(full_tests(studies, statistic, options)))
    table, defined = np.transpose([own for *_, own in studies]), ~np.isnan(pvalues)
    np.testing.assert_array_equal(table[REJECTED], pvalues <= level)
    np.testing.assert_array_equal(table[UNDEFINED], ~defined)
    np.testing.assert_array_equal(table[EXACT][defined], exact[defined])
    assert 0 < result.power == np.mean(pvalues <= level) < 1
    assert result.n_undefined == np.sum(~defined)
    assert result.exact == exact[defined].all()


def test_a_long_enumeration_is_not_cut_short_by_random_arrangements(studies, monkeypatch):
    for module in ("permutation.running", "permutation.batch_kinds", "power.verdicts"):
        monkeypatch.setattr(f"quincunx.resampling.{module}.ALWAYS_ENUMERATED", 10)
    options = {"n_resamples": 70, "alternative": "greater"}
    qx.power(SHIFTED, "t", size=4, n_simulations=100, significance=0.1, rng=1, **options)
    pvalues, _ = np.transpose(list(full_tests(studies, "t", options)))
    np.testing.assert_array_equal([own[REJECTED] for *_, own in studies], pvalues <= 0.1)


def test_a_study_that_cannot_reject_stops_early():
    calls = []

    def counted(x, y):
        calls.append(None)
        return plain(x, y)

    qx.power([qx.Normal()] * 2, counted, size=20, n_simulations=20, n_resamples=1999, rng=1)
    assert len(calls) < 20 * 1999 / 2
