"""Studies in lanes have the verdicts of `permutation_test`, or where it samples, their law."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx
from quincunx.resampling.power import lanes
from quincunx.resampling.power.deciding import REJECTED, UNDEFINED, deciding_count
from quincunx.resampling.simulation.sampling import Populations
from tests.laws import FALSE_ALARM, assert_rate

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.DegenerateDataWarning")
SHIFTED = qx.Normal(1, 1), qx.Normal(0, 1.5)
COUNTS = qx.Poisson(2), qx.Poisson(0.8)
RARE = qx.Binomial(1, 0.4), qx.Binomial(1, 0.05)
FAR = qx.Normal(1e9 + 1, 1), qx.Normal(1e9, 1)
APART = qx.Normal(1e9, 1), qx.Normal(0, 1)
TINY = qx.Normal(1e-41, 1e-41), qx.Normal(0, 1e-41)
HUGE = qx.Normal(1e200, 1e200), qx.Normal(0, 1e200)
WILD = qx.LogNormal(4, 5), qx.LogNormal(0, 5)
MANY = qx.Poisson(1e12 + 1e6), qx.Poisson(1e12)
PAIRED, SIGNS = {"paired": True}, {"permutation_type": "samples"}
TAILS = {
    "doubled": {"alternative": "two-sided"},
    "absolute": {"alternative": "two-sided", "two_sided": "absolute"},
    "less": {"alternative": "less"},
    "greater": {"alternative": "greater"},
}


def in_steps(offset, divisor, dtype=float, less=0.0):
    """A study function whose values tie only but for their rounding."""

    def study(rng, size):
        sizes = np.broadcast_to(size, 2)
        steps = (rng.integers(0, 4, n) + shift for n, shift in zip(sizes, (1, 0)))
        samples = [(offset + own / divisor).astype(dtype) for own in steps]
        return [sample - less for sample in samples] if less else samples

    return study


ROUNDED = {
    "decimals": (in_steps(370, 10), "t", (4, 6), {}),
    "decimals in singles": (in_steps(37, 10, np.float32), "mean", (6, 4), {}),
    "decimals after arithmetic": (in_steps(37, 10, less=36.8), "f", 5, {}),
    "paired decimals": (in_steps(37, 10), "rank_sum", 8, PAIRED),
    "correlated decimals": (in_steps(370, 10), "pearson", 5, {}),
    "thirds": (in_steps(1000, 3), "mean", (4, 6), {}),
    "correlated thirds": (in_steps(1000, 3), "slope", 5, {}),
    "truth values": (in_steps(0, 1, bool), "mean", 5, {}),
}
CASES = {
    "t": (SHIFTED, "t", 5, {}),
    "welch": (SHIFTED, "t", (3, 7), {}),
    "welch, the larger first": (SHIFTED, "t", (7, 4), {}),
    "welch on counts": (COUNTS, "t", (4, 7), {}),
    "welch on rare events": (RARE, "t", (4, 7), {}),
    "welch far apart": (APART, "t", (2, 5), {}),
    "welch on large counts": (MANY, "t", (4, 6), {}),
    "mean of rare events": (RARE, "mean", (7, 4), {}),
    "sum": (COUNTS, "sum", (4, 7), {}),
    "cohen_d": (RARE, "cohen_d", (4, 6), {}),
    "counts and reals": ((COUNTS[0], SHIFTED[1]), "mean", 5, {}),
    "far from zero": (FAR, "t", (4, 6), {}),
    "tiny": (TINY, "t", (4, 6), {}),
    "huge": (HUGE, "t", (4, 6), {}),
    "wild": (WILD, "mean", (4, 6), {}),
    "rank_sum": (COUNTS, "rank_sum", (6, 4), {}),
    "cliff_delta": (SHIFTED, "cliff_delta", (4, 6), {}),
    "f": ((*SHIFTED, qx.Normal()), "f", (3, 2, 3), {}),
    "f of two": (COUNTS, "f", (6, 4), {}),
    "f on rare events": ((*RARE, RARE[1]), "f", (3, 2, 2), {}),
    "kruskal": ((*RARE, RARE[1]), "kruskal", (2, 3, 2), {}),
    "one sample": (qx.Normal(0.5, 1), "t", 7, {}),
    "one sample of rare events": (RARE[0], "t", 6, {}),
    "signs": (qx.Normal(0.5, 1), "mean", 8, SIGNS),
    "paired": (RARE, "t", 6, PAIRED),
    "paired mean": (COUNTS, "mean", 7, PAIRED),
    "signed ranks": (COUNTS, "rank_sum", 8, PAIRED),
    "pearson": (SHIFTED, "pearson", 5, {}),
    "slope": ((RARE[0], RARE[0]), "slope", 5, {}),
    "covariance": (COUNTS, "covariance", 5, {}),
    "spearman": ((COUNTS[0], RARE[0]), "spearman", 5, {}),
}


@pytest.fixture
def found(monkeypatch):
    """The samples and the table of verdicts of each chunk that is tested in lanes."""
    seen, verdicts = [], lanes.InLanes.verdicts

    def recorded(self, samples, start):
        seen.append((samples, verdicts(self, samples, start)))
        return seen[-1][1]

    monkeypatch.setattr(lanes.InLanes, "verdicts", recorded)
    return seen


def pvalues_of(samples, statistic, options):
    return qx.permutation_test(tuple(samples), statistic, axis=-1, **options).pvalue


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("name", CASES | ROUNDED)
def test_an_exact_verdict_is_that_of_the_full_test(name, tail, found):
    model, statistic, size, options = (CASES | ROUNDED)[name]
    options = options | TAILS[tail]
    for level in (0.1, 0.25, 0.8):
        result = qx.power(
            model, statistic, size=size, n_simulations=70, significance=level, rng=1, **options
        )
        assert result.exact
    pvalues = pvalues_of(found[0][0], statistic, options)
    for level, (_, table) in zip((0.1, 0.25, 0.8), found, strict=True):
        np.testing.assert_array_equal(table[REJECTED], pvalues <= level)
        np.testing.assert_array_equal(table[UNDEFINED], np.isnan(pvalues))


@pytest.mark.parametrize("name", CASES)
def test_a_sampled_verdict_has_the_law_of_the_full_test(name, monkeypatch, found):
    """Every study has the same data, whose count of extreme arrangements is then binomial."""
    model, statistic, size, options = CASES[name]
    options = options | TAILS["absolute" if len(name) % 2 else "greater"]
    qx.power(model, statistic, size=size, n_simulations=30, rng=1, **options)
    pvalues = pvalues_of(samples := found[0][0], statistic, options)
    study = np.nanargmin(abs(pvalues - 0.2))

    def repeated(self, start, stop):
        return [np.tile(sample[study], (stop - start, 1)) for sample in samples]

    monkeypatch.setattr(Populations, "draw", repeated)
    monkeypatch.setattr(lanes, "studies_in_lanes", lambda *given: 1)
    count, level = 20 if name == "welch far apart" else 59, max(pvalues[study], 0.05)
    options |= {"n_resamples": count, "significance": level, "n_simulations": 4000}
    result = qx.power(model, statistic, size=size, rng=2, **options)
    chance = stats.binom.cdf(deciding_count(count, "less", level) - 1, count, pvalues[study])
    assert not result.exact
    assert_rate(result.power * 4000, 4000, chance)


@pytest.mark.parametrize(
    ("model", "statistic", "size", "options"),
    [
        (COUNTS, "t", (9, 14), {"significance": 0.02}),
        (WILD, "mean", 8, {"two_sided": "absolute"}),
        ((*RARE, RARE[1]), "f", 8, {}),
        (COUNTS, "rank_sum", 15, {"paired": True, "two_sided": "absolute"}),
        (COUNTS, "spearman", 30, {"two_sided": "absolute"}),
        ((qx.Normal(0.1), qx.Normal()), "t", (300, 500), {}),
    ],
)
def test_single_precision_changes_no_verdict(model, statistic, size, options, found, monkeypatch):
    for least in (lanes._LEAST_RANGE_OF_SINGLES, np.inf):
        monkeypatch.setattr(lanes, "_LEAST_RANGE_OF_SINGLES", least)
        qx.power(model, statistic, size=size, n_simulations=2000, n_resamples=199, rng=1, **options)
    singles, doubles = np.split(np.hstack([table for _, table in found]), 2, axis=1)
    np.testing.assert_array_equal(singles, doubles)
    assert 0 < singles[REJECTED].mean() < 1


@pytest.mark.parametrize(
    ("statistic", "outlier", "options"),
    [("mean", 1e14, {}), ("t", 1e13, {}), ("t", 1e14, PAIRED), ("pearson", 1e9, {})],
)
def test_decimals_beside_an_outlier_keep_their_exact_ties(statistic, outlier, options):
    """The outlier is in the first group, which the other values then show to be the higher."""
    x, y = np.array([outlier, 0.5, 0.6, 0.7, 0.8]), np.array([0.4, 0.0, 0.1, 0.2, 0.3])
    y[0] = outlier if statistic == "pearson" else y[0]
    options = options | TAILS["greater"]
    level = qx.permutation_test((x, y), statistic, **options).pvalue
    options |= {"size": 5, "n_simulations": 3, "significance": level}
    assert qx.power(lambda rng, size: (x, y), statistic, **options).power == 1


def test_a_study_of_unusual_size_is_tested_alone(found):
    def study(rng, size):
        """The few that are larger are the only ones that can reject."""
        n = size + 2 * (rng.random() < 0.005)
        sizes.append(n)
        return rng.normal(99, 1, n), rng.normal(0, 1, n)

    sizes = []
    result = qx.power(study, "t", size=3, n_simulations=1000, rng=2)
    assert found
    assert result.power == sizes.count(5) / 1000 > 0
    assert result.n_undefined == 0


def one_event(n):
    return qx.Binomial(1, np.eye(n)[0])


@pytest.mark.parametrize(
    ("model", "statistic", "size", "options", "is_binomial"),
    [
        ((qx.Normal(0.6), qx.Normal()), "t", 24, {}, True),
        (qx.Normal(0.7), "t", 10, {"n_resamples": 99}, True),
        # In these every p-value lies at the level, and one row decides it.
        ((one_event(4), qx.Binomial(1, 0)), "mean", (4, 156), {}, True),
        ((one_event(10), qx.Binomial(1, 0)), "mean", 10, {"significance": 0.5}, False),
    ],
)
def test_the_monte_carlo_error_is_the_spread_between_seeds(
    model, statistic, size, options, is_binomial
):
    options = {"n_resamples": 199, "n_simulations": 5000, "significance": 0.025} | options
    results = [
        qx.power(model, statistic, size=size, alternative="greater", rng=seed, **options)
        for seed in range(100)
    ]
    powers, errors = np.transpose([(r.power, r.monte_carlo_error) for r in results])
    chance = stats.chi2.cdf(100 * powers.var() / np.mean(errors**2), 99)
    assert FALSE_ALARM < chance < 1 - FALSE_ALARM
    binomial = np.sqrt(powers * (1 - powers) / 5000)
    assert np.allclose(np.median(errors / binomial), 1) == is_binomial
