"""Default intervals hold their level, and tests their size, on small and unbalanced data."""

import numpy as np
import pytest
from scipy import stats

import quincunx as qx

pytestmark = pytest.mark.filterwarnings("ignore::quincunx.QuincunxWarning")
RUNS = 300


def scores(positives, negatives, *shifts):
    def draw(rng, times=1):
        truth = np.repeat([1, 0], [positives * times, negatives * times])
        shared, *own = rng.normal(size=(1 + len(shifts), truth.size)) / np.sqrt(2)
        return truth, *(shift * truth + shared + noise for shift, noise in zip(shifts, own))

    return draw


def predictions(positives, negatives, shift, cut):
    def draw(rng, times=1):
        truth, score = scores(positives, negatives, shift)(rng, times)
        return truth, score > cut

    return draw


def groups(sizes, shifts):
    return lambda rng, times=1: [rng.normal(d, size=n * times) for n, d in zip(sizes, shifts)]


def assert_rare(count):
    assert count <= stats.binom.ppf(0.995, RUNS, 0.05)


@pytest.mark.parametrize(
    ("name", "draw"),
    [
        ("auc", scores(5, 45, 3)),
        ("auc", scores(25, 25, 3.3)),
        ("auc", scores(8, 40, 4, 2.7)),
        ("average_precision", scores(10, 190, 1.5)),
        ("average_precision", scores(8, 40, 4, 2.7)),
        ("f1", predictions(6, 54, 2.2, 1.6)),
        ("kappa", predictions(10, 40, 4.2, 2.3)),
        ("mcc", predictions(6, 54, 0, 1.3)),
        ("chi2", predictions(20, 20, 0, 0)),
        ("chi2", predictions(20, 20, 1, 0.5)),
        ("ks", groups((8, 8), (0, 0))),
        ("ks", groups((30, 30), (0.4, 0))),
        ("kruskal", groups((5, 10, 30), (1, 0, 0))),
        ("cliff_delta", groups((15, 15), (3, 0))),
    ],
)
def test_coverage(name, draw):
    rng, times = np.random.default_rng(0), 2000
    true = qx.bootstrap(draw(rng, times), name, n_resamples=2, method="percentile", rng=1).estimate
    true /= times if name in ("chi2", "kruskal") else 1
    true = 0 if abs(true) < 0.02 and name in ("chi2", "ks") else true
    results = (qx.bootstrap(draw(rng), name, n_resamples=640, rng=rng) for _ in range(RUNS))
    assert_rare(sum(true not in result.confidence_interval for result in results))


@pytest.mark.parametrize("name", ["auc", "average_precision"])
def test_equal_classifiers_on_other_scales_are_seldom_told_apart(name):
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(RUNS):
        truth, p, q = scores(6, 40, 1.5, 1.5)(rng)
        test = qx.permutation_test((truth, p, np.exp(3 * q)), name, n_resamples=199, rng=rng)
        rejected += test.pvalue <= 0.05
    assert_rare(rejected)


def test_scores_that_hardly_differ_keep_a_narrow_interval():
    rng = np.random.default_rng(0)
    truth, p = scores(100, 300, 1)(rng)
    result = qx.bootstrap((truth, p, p + 0.03 * rng.normal(size=400)), "auc", rng=1)
    assert np.ptp(result.confidence_interval) < 4.5 * result.standard_error
