"""Tabulated pairs give the null distribution that building each resample does."""

import itertools

import numpy as np
import pytest

import quincunx as qx

MEANS = qx.from_means(
    lambda x, y: (x, y * y, abs(x - y), x > y), lambda a, b, c, d: (a * c + d) / (1 + b)
)
NAIVE = {
    "pearson": lambda x, y: np.corrcoef(x, y)[0, 1],
    "slope": lambda x, y: np.polyfit(x, y, 1)[0],
    MEANS: lambda x, y: (x.mean() * abs(x - y).mean() + (x > y).mean()) / (1 + (y * y).mean()),
}


@pytest.mark.parametrize("statistic", NAIVE, ids=str)
@pytest.mark.parametrize("widths", [(1, 1), (2, 3)])
def test_every_pairing_of_clusters_within_strata(statistic, widths):
    rng = np.random.default_rng(0)
    cluster = rng.permutation(np.repeat(np.arange(7), np.repeat(widths, [4, 3])))
    x, y = (rng.normal(50, 2, (2, cluster.size, 2))).round()
    rows, null = [np.flatnonzero(cluster == c) for c in range(7)], []
    for parts in itertools.product(*map(itertools.permutations, (rows[:4], rows[4:]))):
        moved, fixed = np.concatenate(sum(parts, ())), np.concatenate(rows)
        null.append([NAIVE[statistic](x[moved, j], y[fixed, j]) for j in range(2)])
    labels = {"strata": cluster > 3, "cluster": cluster if max(widths) > 1 else None}
    test = qx.permutation_test((x, y), statistic, alternative="greater", **labels)
    np.testing.assert_allclose(np.sort(test.null_distribution, 0), np.sort(null, 0), atol=1e-9)
    np.testing.assert_allclose(test.pvalue, np.mean(null >= np.array(null[0]) - 1e-9, axis=0))


def test_a_feature_may_be_undefined_on_pairs_that_the_data_lack():
    x, y = np.array([2.0, 3, 5, 9]), np.array([1.0, 2.5, 1.5, 4])
    logs = qx.from_means(lambda x, y: np.log(x - y), lambda mean: mean)
    with pytest.warns(qx.DegenerateDataWarning, match="undefined on 16 of 24"):
        qx.permutation_test((x, y), logs)


def test_a_function_of_means_may_have_several_values():
    x, y = np.random.default_rng(1).normal(size=(2, 6))
    both = qx.from_means(lambda x, y: (x * y, abs(x - y)), lambda a, b: (a, b))
    np.testing.assert_allclose(
        qx.permutation_test((x, y), both).statistic, [np.mean(x * y), np.mean(abs(x - y))]
    )
