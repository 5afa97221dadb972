"""The names agree with scikit-learn and SciPy, and scikit-learn's functions keep their meaning."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import quincunx as qx
from quincunx.data.samples import Panel, Samples
from quincunx.statistics.choosing import fitted_to
from quincunx.statistics.metrics import recognised_metric
from tests.statistics.reweighted.cases import samples_of

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")
RNG = np.random.default_rng(0)
RATES = [metrics.precision_score, metrics.recall_score, metrics.f1_score]
OF_SCORES = {"auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
OF_CLASSES = {
    "accuracy": metrics.accuracy_score,
    "kappa": metrics.cohen_kappa_score,
    "mcc": metrics.matthews_corrcoef,
}
BINARY = dict(zip(["precision", "recall", "f1"], RATES))


def chi_square(x, y):
    return stats.chi2_contingency(stats.contingency.crosstab(x, y).count, False).statistic


def cohen_d(x, y):
    return stats.ttest_ind(x, y).statistic * np.sqrt(1 / x.size + 1 / y.size)


ORACLES = [
    *((name, 2, 2, oracle) for name, oracle in (OF_SCORES | OF_CLASSES | BINARY).items()),
    *((name, 4, 2, oracle) for name, oracle in OF_CLASSES.items()),
    *((name, 4, 2, partial(oracle, average="macro")) for name, oracle in BINARY.items()),
    ("chi2", 4, 2, chi_square),
    ("kendall", 4, 2, lambda x, y: stats.kendalltau(x, y).statistic),
    ("kruskal", 4, 1, lambda *groups: stats.kruskal(*groups).statistic),
    ("ks", 2, 1, lambda x, y: stats.ks_2samp(x, y).statistic),
    ("cliff_delta", 2, 1, lambda x, y: 2 * stats.mannwhitneyu(x, y)[0] / x.size / y.size - 1),
    ("cohen_d", 2, 1, cohen_d),
    ("iqr", 2, 1, lambda x, y: stats.iqr(x) - stats.iqr(y)),
]


@pytest.mark.parametrize(("name", "classes", "width", "oracle"), ORACLES)
def test_each_name_on_tied_data(name, classes, width, oracle):
    samples = samples_of(RNG, name, classes, width, 80)
    expected = pytest.approx(oracle(*samples))
    assert qx.bootstrap(samples, name, rng=1).estimate == expected
    assert qx.permutation_test(samples, name, n_resamples=99, rng=1).statistic == expected


def test_exact_tests_are_the_classical_ones():
    x, y = RNG.normal(size=(2, 7))
    for data, name, classical in (
        ((x, y + 1), "ks", stats.ks_2samp(x, y + 1, method="exact")),
        ((x, y + 1), "cliff_delta", stats.mannwhitneyu(x, y + 1, method="exact")),
        ((x, x + y), "kendall", stats.kendalltau(x, x + y, method="exact")),
    ):
        assert qx.permutation_test(data, name).pvalue == pytest.approx(classical.pvalue)
    rows = np.repeat(["a", "b"], 20), np.repeat(["x", "y", "x", "y"], [15, 5, 4, 16])
    exact = qx.permutation_test(rows, "chi2", n_resamples=np.inf)
    assert exact.pvalue == pytest.approx(stats.fisher_exact([[15, 5], [4, 16]]).pvalue)


@pytest.mark.parametrize(
    ("metric", "classes"),
    [
        *((metric, 2) for metric in (OF_SCORES | OF_CLASSES | BINARY).values()),
        *((metric, 3) for metric in OF_CLASSES.values()),
        (partial(metrics.average_precision_score, pos_label=0), 2),
        *((partial(rate, pos_label=0, zero_division=1), 2) for rate in RATES),
        *(
            (partial(rate, average=average, zero_division=undefined), 3)
            for rate in RATES
            for average, undefined in [
                ("micro", 0),
                ("weighted", 0),
                ("macro", "warn"),
                ("macro", 1),
                ("macro", np.nan),
            ]
        ),
    ],
)
def test_metrics_keep_their_meaning_on_resamples_that_lose_classes(metric, classes):
    truth, other = RNG.integers(classes, size=(2, 25, 3)) * 1.0
    truth[0], other[0] = np.arange(3) % classes, np.arange(3) % classes
    statistic = fitted_to(
        recognised_metric(metric),
        Samples((Panel((truth[0], other[0])),), ("x", "y"), (np.float64,) * 2),
        "bootstrap",
    )
    assert not statistic.opaque
    assert_allclose(statistic((truth, other)), list(map(metric, truth, other)), atol=1e-14)


@pytest.mark.parametrize("categories", [["no", "yes"], ["yes", "no"]])
def test_the_positive_category(categories):
    truth, score = samples_of(RNG, "auc", 2, 2, 60)
    labels = pd.Series(np.where(truth, "yes", "no"), dtype=pd.CategoricalDtype(categories))
    own = qx.bootstrap((labels, score), metrics.roc_auc_score, rng=1)
    assert own.estimate == pytest.approx(metrics.roc_auc_score(labels, score))
    named = qx.bootstrap((labels, score), "auc", rng=1)
    assert named.estimate == pytest.approx(metrics.roc_auc_score(labels == categories[-1], score))
    assert f"for class {categories[-1]!r}" in str(named)


def test_what_is_not_recognised_runs_as_written():
    def f1_score(truth, predicted):
        return 0.0

    assert recognised_metric(f1_score) is None
    truth, predicted = samples_of(RNG, "kappa", 4, 2, 60)
    weighted = partial(metrics.cohen_kappa_score, weights="quadratic")
    result = qx.permutation_test(
        (truth, predicted), weighted, permutation_type="pairings", n_resamples=9, rng=1
    )
    assert result.statistic == weighted(truth, predicted)


@pytest.mark.parametrize(
    ("data", "statistic", "message"),
    [
        (([0.1, 0.7, 0.4], [0, 1, 1]), "auc", "Pass the truth first"),
        (([1, 1, 1], [0.1, 0.7, 0.4]), "auc", "both classes"),
        (([0, 1, 1], [0.1, 0.7, 0.4]), "f1", "turn scores into classes"),
        (([0, 1, 2], [0, 1, 1]), metrics.f1_score, 'average="macro"'),
        ((list("aba"), list("abb")), metrics.f1_score, "pos_label"),
    ],
)
def test_misuse_is_named(data, statistic, message):
    with pytest.raises(ValueError, match=message):
        qx.bootstrap(data, statistic)


def test_scikit_learn_is_not_imported():
    code = (
        "import sys; from quincunx.statistics.choosing import as_statistic; "
        "as_statistic(lambda x: x); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
