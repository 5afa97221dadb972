"""The default interval holds its level with few rows, few clusters and high leverage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quincunx as qx
from quincunx.linear.bootstrap.fixed import WildScheme
from quincunx.resampling.bootstrap.units import Units
from quincunx.seeds import key_from
from tests.laws import Z, assert_rate
from tests.linear import naive

pytestmark = [
    pytest.mark.filterwarnings("ignore:the columns are collinear"),
    pytest.mark.filterwarnings("ignore:an end of the interval"),
]


def treated(count, among):
    def make(rng):
        cluster = np.arange(5 * among) // 5
        return (
            rng.normal(size=among)[cluster] + rng.normal(size=5 * among),
            cluster < count,
            cluster,
        )

    return make


def clustered(sizes, fixed_effects=False):
    def make(rng):
        cluster = np.repeat(np.arange(len(sizes)), sizes)
        x, y, slope = rng.normal(size=(3, len(sizes)))[:, cluster]
        x, y = (x, y) + rng.normal(size=(2, cluster.size))
        if fixed_effects:
            return y + slope * x, np.column_stack([x, np.eye(len(sizes))[cluster, 1:]]), cluster
        return y, x, cluster

    return make


def high_leverage(rng):
    x = rng.lognormal(size=40)
    return x * rng.normal(size=40), x, None


def fifteen_rows(rng):
    x = rng.lognormal(size=15)
    return x * rng.normal(size=15), x, None


def six_rows(rng):
    return *rng.normal(size=(2, 6)), None


def covered(make, scheme, trials):
    rng, hits = np.random.default_rng(0), 0
    for _ in range(trials):
        y, X, cluster = make(rng)
        b = qx.linear_model(y, X).bootstrap(
            scheme=scheme, cluster=cluster, n_resamples=1999, rng=rng
        )
        low, high = b.confidence_interval
        hits += low.iloc[1] <= 0 <= high.iloc[1]
    return hits


@pytest.mark.filterwarnings("ignore:the estimate of 'Intercept', 'x2'")
@pytest.mark.parametrize("scheme", ["rows", "wild"])
@pytest.mark.parametrize(
    "make",
    [
        treated(3, 40),
        treated(3, 6),
        clustered([10] * 4),
        clustered([2, 2, 3, 3, 5, 5, 8, 10, 30, 60]),
        clustered([3, 4, 5, 6, 8, 10, 15, 30], fixed_effects=True),
    ],
    ids=["3 treated of 40", "3 treated of 6", "4 clusters", "unequal clusters", "fixed effects"],
)
def test_covers_with_few_clusters(make, scheme):
    assert_rate(covered(make, scheme, 500), 500, 0.95)


def test_two_treated_clusters_of_forty_reject_no_more_than_the_level():
    assert covered(treated(2, 40), "wild", 300) >= 0.95 * 300


@pytest.mark.parametrize(
    ("make", "scheme"), [(high_leverage, "rows"), (high_leverage, "wild"), (fifteen_rows, "wild")]
)
def test_covers_where_high_leverage_has_the_most_noise(make, scheme):
    assert_rate(covered(make, scheme, 1000), 1000, 0.95)


def test_redrawn_residuals_cover_with_six_rows():
    assert_rate(covered(six_rows, "residual", 600), 600, 0.95)


@pytest.mark.parametrize("scheme", ["rows", "wild"])
def test_one_treated_cluster_has_no_interval_and_spares_the_rest(scheme):
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(72), 6)
    data = {"state": state, "year": year, "treated": 1 * ((state == 4) & (year >= 3))}
    data |= {"x": rng.normal(size=72), "y": rng.normal(size=72)}
    m = qx.linear_model("y ~ treated + x + C(year) + C(state)", data=data)
    with pytest.warns(qx.DegenerateDataWarning, match="'treated'.* rests on a single cluster"):
        b = m.bootstrap(scheme=scheme, cluster="state", rng=1)
    table = b.summary()[["standard_error", "low", "high"]]
    is_spared = table.index.str.contains("x|year")
    assert np.isfinite(table[is_spared]).all(axis=None)
    assert table[~is_spared].isna().all(axis=None)
    assert_allclose(b.estimate, m.params)
    assert list(b.test(null=0).pvalue.notna()) == list(is_spared)
    assert "resting on a single cluster: 'Intercept', 'treated'" in repr(b)


def test_a_level_of_one_row_has_an_interval_only_if_errors_share_one_law():
    data = {"y": naive.sample(21, 2)[0], "g": [*"ab" * 10, "c"]}
    m = qx.linear_model("y ~ g", data=data)
    assert np.isfinite(m.bootstrap(scheme="residual", rng=1).confidence_interval).all()
    for scheme, method in [("rows", "corrected"), ("wild", "corrected"), ("wild", "percentile")]:
        with pytest.warns(qx.DegenerateDataWarning, match=r"of 'g\[T.c\]' rests on a single row"):
            low = m.bootstrap(scheme=scheme, method=method, rng=1).confidence_interval.low
        assert list(low.isna()) == [False, False, method == "corrected"]


@pytest.mark.parametrize(
    ("scheme", "size"), [("rows", 1), ("rows", 3), ("wild", 1), ("wild", 3), ("residual", 1)]
)
def test_never_narrows_the_textbook_interval_and_tends_to_it(scheme, size):
    for n in (24, 6000):
        m = qx.linear_model(*naive.sample(n, 3)[:2])
        b = m.bootstrap(scheme=scheme, cluster=np.arange(n) // size if size > 1 else None, rng=1)
        low, high = b.interval(method="BCa" if scheme == "rows" else "percentile")
        assert b.method == "corrected"
        assert (b.confidence_interval.low <= low).all()
        assert (b.confidence_interval.high >= high).all()
    assert_allclose(np.subtract(*b.confidence_interval), low - high, rtol=Z / np.sqrt(2 * 9999))


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize("n", [9, 512, 1100])
def test_the_wild_scheme_weighs_each_row_as_hc2_and_hc3_do(n, unit):
    y, X = naive.sample(n, 3)[:2]
    model = qx.linear_model(y * unit, X)
    fit, units = model._fit, Units.of_rows(n)
    scheme = WildScheme(fit, units, key_from(1), WildScheme.row_weights(fit))
    for kind, errors in ("HC2", scheme.own_errors()), ("HC3", scheme.jackknife_errors()):
        assert_allclose(errors / unit, qx.linear_model(y, X, covariance=kind).standard_error, 1e-12)


def test_random_signs_reach_as_far_as_the_t_interval():
    y, x, cluster = treated(3, 12)(np.random.default_rng(0))
    errors, df = naive.cr2(np.column_stack([np.ones(60), x]), y, cluster)
    low, high = (
        qx.linear_model(y, x).bootstrap(scheme="wild", cluster=cluster, rng=1).confidence_interval
    )
    assert_allclose((high - low) / 2, errors * stats.t.ppf(0.975, df), rtol=0.03)


@pytest.mark.parametrize("scheme", ["rows", "wild"])
@pytest.mark.parametrize("method", ["corrected", "percentile"])
def test_the_standard_error_of_clusters_is_at_least_cr2(scheme, method):
    y, x, cluster = treated(3, 12)(np.random.default_rng(0))
    errors = naive.cr2(np.column_stack([np.ones(60), x]), y, cluster)[0]
    b = qx.linear_model(y, x).bootstrap(scheme=scheme, cluster=cluster, method=method, rng=1)
    deviations = np.nanstd(b.bootstrap_distribution, axis=1, ddof=1)
    assert_allclose(b.standard_error, np.maximum(errors, deviations))
    assert errors[1] > 1.05 * deviations[1]


@pytest.mark.parametrize(
    ("scheme", "size"), [("rows", 1), ("rows", 4), ("wild", 1), ("wild", 4), ("residual", 1)]
)
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_null_at_an_end_of_the_interval_has_its_level_as_pvalue(scheme, size, level):
    m = qx.linear_model(*naive.sample(32, 3)[:2])
    b = m.bootstrap(scheme=scheme, cluster=np.arange(32) // size if size > 1 else None, rng=1)
    for end in b.interval(level):
        assert_allclose(b.test(null=end).pvalue, 1 - level, rtol=1e-6)
