"""Reweighted rows give what the rows, built and repeated, would give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import quincunx as qx
from quincunx.data.samples import Panel, Samples
from quincunx.resampling.bootstrap.plans import reweighted
from quincunx.resampling.bootstrap.schemes import Scheme
from quincunx.runner import Runner
from quincunx.statistics.choosing import as_statistic, fitted_to
from tests.laws import assert_same_law
from tests.statistics.reweighted.cases import CASES, samples_of, twin

RNG = np.random.default_rng(0)
KEY = np.array([1, 2], np.uint64)
every_case = pytest.mark.parametrize(("name", "classes", "width"), CASES)


def plan_of(name, samples, width, design, scheme=None):
    def panel(arrays):
        labels = RNG.permutation(np.arange(arrays[0].shape[-1]))
        given = {"strata": {"strata": labels % 3}, "cluster": {"cluster": labels % 11}}
        return Panel(tuple(arrays), **given.get(design, {}))

    panels = [panel(samples)] if width > 1 else [panel([sample]) for sample in samples]
    data = Samples(tuple(panels), ("x",) * len(samples), (np.float64,) * len(samples))
    statistic = fitted_to(as_statistic(name), data, "bootstrap")
    return reweighted.ReweightedPlan(statistic, data, scheme or Scheme(), KEY)


def repeated(plan, weights, outcome=()):
    return [np.repeat(s[outcome], weights[p.unit_of_rows()]) for s, p in plan.placed]


@every_case
@pytest.mark.parametrize("design", ["rows", "strata", "cluster"])
def test_replicates_and_jackknife_are_those_of_the_built_rows(
    name, classes, width, design, monkeypatch
):
    plan = plan_of(name, samples_of(RNG, name, classes, width, 40), width, design)
    tiles, ones = plan.resampler.tiles(0, 2), np.ones(plan.units.count, int)
    assert_allclose(plan.estimate(), twin(name, *repeated(plan, ones)), 1e-12, 1e-14)
    lanes = [0, 17, 63, 64, 127]
    built = [twin(name, *repeated(plan, tiles[r // 64, :, r % 64])) for r in lanes]
    assert_allclose(plan.on_tiles(tiles)[lanes], built, 1e-11, 1e-13)
    assert_allclose(plan.on_tiles(1.0 * tiles), plan.on_tiles(tiles), 1e-14)
    without = [twin(name, *repeated(plan, ones - row)) for row in np.eye(ones.size, dtype=int)]
    assert_allclose(plan.jackknife(Runner()), without, 1e-11, 1e-13)
    if design != "cluster":  # and by the formulas that serve many rows
        monkeypatch.setattr(reweighted, "_MOST_LEFT_OUT", 0)
        assert_allclose(plan.jackknife(Runner()), without, 1e-11, 1e-13)


@every_case
@pytest.mark.parametrize("most", [0, 256])
def test_each_outcome_is_computed_as_if_alone(name, classes, width, most, monkeypatch):
    monkeypatch.setattr(reweighted, "_MOST_LEFT_OUT", most)
    outcomes = [samples_of(RNG, name, classes, width, 30) for _ in range(3)]
    plan = plan_of(name, [np.array(sample) for sample in zip(*outcomes)], width, "rows")
    tiles = plan.resampler.tiles(0, 2)
    for index, samples in enumerate(outcomes):
        alone = plan_of(name, samples, width, "rows")
        assert_allclose(plan.statistic(plan.samples.arrays)[index], alone.estimate(), 1e-12, 1e-14)
        assert_allclose(plan.on_tiles(tiles)[index], alone.on_tiles(tiles), 1e-12, 1e-14)
        assert_allclose(plan.jackknife(Runner())[index], alone.jackknife(Runner()), 1e-12, 1e-14)


@pytest.mark.parametrize("name", ["auc", "average_precision", "kendall", "kappa", "cliff_delta"])
def test_many_clusters_are_left_out_to_first_order(name, monkeypatch):
    monkeypatch.setattr(reweighted, "_MOST_LEFT_OUT", 100)
    width = 1 if name == "cliff_delta" else 2
    samples = samples_of(RNG, name, 2, width, 900)
    cluster = tuple(RNG.integers(300, size=sample.size) for sample in samples[: 3 - width])
    options = {"cluster": cluster if width == 1 else cluster[0], "n_resamples": 99, "rng": 1}
    quick = qx.bootstrap(samples, name, **options)
    monkeypatch.setattr(reweighted, "_MOST_LEFT_OUT", 1000)
    exact = qx.bootstrap(samples, name, **options)
    assert quick.acceleration != exact.acceleration
    assert quick.acceleration == pytest.approx(exact.acceleration, abs=1e-3)
    assert quick.standard_error == pytest.approx(exact.standard_error, rel=0.01)


def weighted_kendall(x, y, sample_weight):
    pairs = np.outer(sample_weight, sample_weight)
    a, b = np.sign(x[:, None] - x), np.sign(y[:, None] - y)
    return (pairs * a * b).sum() / np.sqrt((pairs * a * a).sum() * (pairs * b * b).sum())


def weighted_chi_square(x, y, sample_weight):
    table = metrics.confusion_matrix(x, y, sample_weight=sample_weight)
    return stats.chi2_contingency(table, correction=False).statistic


@pytest.mark.parametrize(
    ("name", "oracle"),
    {
        "auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "f1": metrics.f1_score,
        "kappa": metrics.cohen_kappa_score,
        "mcc": metrics.matthews_corrcoef,
        "kendall": weighted_kendall,
        "chi2": weighted_chi_square,
    }.items(),
)
def test_bayesian_weights_are_sample_weights(name, oracle):
    samples = samples_of(RNG, name, 2, 2, 50)
    plan = plan_of(name, samples, 2, "rows", qx.Bayesian())
    tiles = plan.resampler.tiles(0, 1)
    expected = [oracle(*samples, sample_weight=tiles[0, :, lane]) for lane in range(3)]
    assert_allclose(plan.on_tiles(tiles)[:3], expected, 1e-10)


def residuals(x, y):
    table = np.array([[np.sum((x == a) & (y == b)) for b in range(4)] for a in range(4)])
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / x.size
    return (table - expected) / np.sqrt(np.maximum(expected, 1e-300))


def test_departures_measure_resamples_from_the_data():
    x, y = samples_of(RNG, "ks", 2, 1, 12)

    def gaps(a, b):
        return np.array([np.mean(a <= v) - np.mean(b <= v) for v in np.r_[x, y]])

    labels = samples_of(RNG, "chi2", 4, 2, 14)  # with empty cells, and classes that drop out
    for plan, distance in (
        (plan_of("ks", [x, y], 1, "rows"), lambda s: abs(gaps(*s) - gaps(x, y)).max()),
        (
            plan_of("chi2", labels, 2, "rows"),
            lambda s: ((residuals(*s) - residuals(*labels)) ** 2).sum(),
        ),
    ):
        tiles = plan.resampler.tiles(0, 1)
        found = plan.prepared[0].departures(tiles, np.ones((1, plan.units.count)))
        assert_allclose(found[0], [distance(repeated(plan, w)) for w in tiles[0].T], 1e-10)


@pytest.mark.parametrize("name", ["auc", "average_precision"])
@pytest.mark.parametrize("most", [2, 9, 256])  # the larger counts overflow a block's 16 bits
def test_blocks_of_untied_rows_between_ties(name, most):
    truth = 1.0 * (RNG.random(700) < 0.4)
    score = truth + RNG.normal(size=700)
    score[:6] = score[6:12]
    plan = plan_of(name, [truth, score], 2, "rows")
    tiles = RNG.integers(most, size=(2, 700, 64), dtype=np.uint8)
    oracle = metrics.roc_auc_score if name == "auc" else metrics.average_precision_score
    assert_allclose(plan.on_tiles(tiles), plan.on_tiles(1.0 * tiles), 1e-13)
    assert_allclose(plan.on_tiles(tiles)[-1], oracle(truth, score, sample_weight=tiles[1, :, -1]))


def test_many_rows_are_sorted_with_their_pairs():
    truth = RNG.random(9000) < 0.4
    score = truth + RNG.normal(size=9000)
    options = {"n_resamples": 640, "rng": 1}
    result = qx.bootstrap((truth, score), "auc", **options)
    unsorted = qx.bootstrap((truth, score), "auc", cluster=np.arange(9000), **options)
    assert result.estimate == pytest.approx(metrics.roc_auc_score(truth, score))
    assert_same_law(result.bootstrap_distribution, unsorted.bootstrap_distribution)
