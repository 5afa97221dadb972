"""One battery for every registered statistic: its naive twin, and all that it declares."""

import itertools
import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose

import quincunx as qx
from quincunx.statistics.base import Sum
from quincunx.statistics.registry import NAMED, Name
from quincunx.statistics.smooth import Smooth
from tests import naive
from tests.laws import assert_same_law

RNG = np.random.default_rng(0)
every_statistic = pytest.mark.parametrize("statistic", NAMED.values(), ids=repr)
DESIGNS = [
    pytest.param(statistic, design, id=f"{statistic}-{design}")
    for statistic in NAMED.values()
    for design in dict.fromkeys(statistic.allowed_designs(False) + statistic.allowed_designs(True))
    if not (statistic.labels and design == "independent")  # a group would soon lack a class
]


def one_sample_t(x):
    return x.mean() / x.std(ddof=1) * np.sqrt(x.size)


def positive_rank_sum(x):
    return naive.ranks(abs(x))[x > 0].sum()


OF_DIFFERENCES = {"t": one_sample_t, "rank_sum": positive_rank_sum}


@np.errstate(all="ignore")
def twin(statistic, *samples):
    function, arity = naive.TWINS[statistic.name], statistic.arity
    if len(samples) == 1:
        function = OF_DIFFERENCES.get(statistic.name, function)
    if statistic.is_contrast and len(samples) > arity:
        return function(*samples[:arity]) - function(*samples[arity:])
    return function(*samples)


def with_labels(statistic, samples):
    """Where it takes labels: whether each value is above the median."""
    is_label = itertools.cycle(i in statistic.labels for i in range(statistic.arity))
    return [1.0 * (s > np.median(s)) if label else s for s, label in zip(samples, is_label)]


def samples_for(statistic, sizes):
    """Skewed and positive, and related within a group."""
    shared = [RNG.gamma(2, size=n) for n in sizes]
    samples = [p + RNG.gamma(2, size=p.size) for p in shared for _ in range(statistic.arity)]
    return with_labels(statistic, samples)


def smallest_case(statistic, n):
    return samples_for(statistic, [n] * statistic.groups[0])


def arrangements(statistic, design, sizes=(5, 3)):
    """Every rearrangement of some samples, the observed one first."""
    if design == "independent":
        samples, arity = samples_for(statistic, sizes), statistic.arity
        pool = [np.concatenate(samples[i::arity]) for i in range(arity)]
        labels = naive.relabellings(np.repeat([0, 1], sizes))
        return [[v[label == g] for g in (0, 1) for v in pool] for label in labels]
    x, y = with_labels(statistic, RNG.gamma(2, size=(2, 5)))
    if design == "pairings":
        return [[x[list(order)], y] for order in itertools.permutations(range(5))]
    swaps = itertools.product([False, True], repeat=5)
    return [[np.where(swap, y, x), np.where(swap, x, y)] for swap in swaps]


def value_under(statistic, design, samples):
    if design == "samples" and statistic.name in OF_DIFFERENCES:
        return OF_DIFFERENCES[statistic.name](samples[0] - samples[1])
    return twin(statistic, *samples)


def exact_test(statistic, design, samples, **options):
    if design != "independent" or statistic.arity == 1:
        return qx.permutation_test(samples, statistic, permutation_type=design, **options)
    table = {name: np.concatenate(samples[i::2]) for i, name in enumerate("xy")}
    group = np.repeat([0, 1], [samples[0].size, samples[2].size])
    return qx.permutation_test(table, statistic, columns=["x", "y"], group=group, **options)


def test_names_twins_and_annotations_agree():
    assert set(NAMED) == set(naive.TWINS) == set(get_args(Name))


@pytest.mark.parametrize(("statistic", "design"), DESIGNS)
@pytest.mark.parametrize("sizes", [(5, 3), (4, 4)], ids=str)
def test_every_design_has_the_null_of_the_twin(statistic, design, sizes):
    cases = arrangements(statistic, design, sizes)
    null = np.array([value_under(statistic, design, case) for case in cases])
    assert np.ptp(null) > 1e-6, "the design does not move it"
    result = exact_test(statistic, design, cases[0])
    assert result.alternative == statistic.alternative
    assert_allclose(result.statistic, null[0], 1e-10, 1e-14)
    copies = null.size // result.n_resamples  # equal labels are not told apart
    assert_allclose(np.sort(result.null_distribution).repeat(copies), np.sort(null), 1e-8, 1e-10)
    expected = naive.p_values(null[0], null, tolerance=1e-10)
    tail = statistic.alternative.replace("two-sided", "doubled")
    assert result.pvalue == pytest.approx(float(expected[tail]))


@every_statistic
def test_the_bootstrap_has_the_law_of_the_twin(statistic):
    samples, arity = smallest_case(statistic, 25), statistic.arity
    result = qx.bootstrap(samples, statistic, n_resamples=2000, rng=1)
    plain = []
    for _ in range(1000):
        rows = np.repeat(RNG.integers(25, size=(len(samples) // arity, 25)), arity, axis=0)
        plain.append(twin(statistic, *map(np.take, samples, rows)))
    assert_allclose(result.estimate, twin(statistic, *samples), 1e-10)
    assert_same_law(result.bootstrap_distribution, plain)


@every_statistic
def test_range_and_least_rows(statistic):
    count = statistic.groups[0] * statistic.arity
    low, high = statistic.range_on(count)
    n = statistic.least_rows
    for size in (n, n + 1, 30):
        blocks = RNG.standard_cauchy((count, 300, size))
        if statistic.groups[0] > 1:  # the least is for one group, beside larger ones
            blocks = [blocks[0], *RNG.normal(size=(count - 1, 300, 5))]
        values = statistic(with_labels(statistic, blocks))
        values = values[~np.isnan(values)] if statistic.labels else values  # some lack a class
        assert ((values >= low - 1e-9) & (values <= high + 1e-9)).all()
    if n > 1 and statistic.groups[0] == 1:
        assert not np.isfinite(statistic(smallest_case(statistic, n - 1)))


@every_statistic
def test_dimension(statistic):
    samples = smallest_case(statistic, 9)
    units = np.array([3.0, 7.0])[: statistic.arity]
    units[[i for i in statistic.labels if i < units.size]] = 1
    scaled = [sample * unit for sample, unit in zip(samples, itertools.cycle(units))]
    factor = np.prod([unit**power for unit, power in zip(units, statistic.dimension)])
    assert_allclose(twin(statistic, *scaled), factor * twin(statistic, *samples), 1e-10)


@every_statistic
def test_shift_and_sign(statistic):
    first, *others = samples_for(statistic, [40] * (2 // statistic.arity))
    values = [twin(statistic, first + shift, *others) for shift in (-4, -2, 0, 2, 4)]
    if statistic.rises_with_shift:
        assert (np.diff(values) > 0).all()
    if statistic.odd:
        assert_allclose(twin(statistic, *others, first), -values[2])


@every_statistic
def test_null_value(statistic):
    if statistic.null_value is not None and statistic.alternative == "two-sided":
        count = statistic.groups[0] * statistic.arity
        centre = 10.0 * (statistic.null_value != 0)  # a ratio needs data away from zero
        sample = centre + RNG.normal(size=400)
        sample = np.concatenate([sample, 2 * centre - sample])
        others = [RNG.permutation(sample) for _ in range(count - 1)]
        value = twin(statistic, *with_labels(statistic, [sample, *others]))
        assert abs(value - statistic.null_value) < 5 / np.sqrt(800)
    elif statistic.null_value is not None:  # a distance, whose null value is its least
        assert statistic.null_value == statistic.range[0]


@every_statistic
def test_smooth_and_pivotal(statistic):
    if statistic.smooth:
        samples = smallest_case(statistic, 300)
        rows, arity = np.arange(300), statistic.arity
        variance = 0
        for group in range(len(samples) // arity):
            left = [
                twin(
                    statistic,
                    *(s[rows != i] if j // arity == group else s for j, s in enumerate(samples)),
                )
                for i in rows
            ]
            variance += 299 * np.var(left)
        error = qx.bootstrap(samples, statistic, n_resamples=2000, rng=1).standard_error
        assert 0.6 < np.sqrt(variance) / error < 1.7
    if statistic.pivotal:
        data = RNG.gamma(3, size=(2, 40, 3)) ** [1, 0.5, 1.5] * [1, 1e3, 1e-3]
        spreads = qx.permutation_test(tuple(data), statistic, rng=1).null_distribution.std(axis=0)
        assert spreads.max() < 1.2 * spreads.min()


@every_statistic
def test_signs_and_ones(statistic):
    if statistic.keeps_sign:
        assert twin(statistic, *smallest_case(statistic, 3)) >= 0
    ones = np.array([1.0, 0, 0, 1, 1])
    if statistic.share_of_ones or statistic.count_of_ones:
        assert twin(statistic, ones) == (3 if statistic.count_of_ones else 0.6)


def between_squares(*groups):
    return sum(group.sum() ** 2 / group.size for group in groups)


SUMS = {
    Sum.FIRST: ("independent", (5, 3), lambda x, y: x.sum()),
    Sum.UNCENTRED_FIRST: ("independent", (5, 3), lambda x, y: x.sum()),
    Sum.BALANCED_FIRST: ("independent", (4, 4), lambda x, y: x.sum()),
    Sum.STUDENTIZED: ("independent", (4, 4), lambda x, y: x.sum()),
    Sum.WELCH: ("independent", (5, 3), naive.welch),
    Sum.SIGNED: ("samples", (), lambda x, y: (x - y).sum()),
    Sum.PRODUCTS: ("pairings", (), np.dot),
    Sum.BETWEEN_SQUARES: ("independent", (5, 3), between_squares),
}


@pytest.mark.parametrize(
    ("statistic", "declared"), [(s, d) for s in NAMED.values() for d in s.rises_with], ids=str
)
def test_it_rises_with_the_sums_that_it_declares(statistic, declared):
    design, sizes, total = SUMS[declared]
    cases = sorted(arrangements(statistic, design, sizes), key=lambda case: total(*case))
    assert (np.diff([value_under(statistic, design, case) for case in cases]) > -1e-12).all()


R_SQUARED = Smooth(
    name="r2",
    arity=2,
    formula=lambda m: m.cross(0, 1) * m.cross(0, 1) / (m.squares(0) * m.squares(1)),
    products=((0, 0), (0, 1), (1, 1)),
)


@pytest.mark.parametrize("declared", [{}, {"dimension": (0, 0), "null_value": 0}], ids=str)
@pytest.mark.usefixtures("untraced")
def test_the_recipe_adds_r_squared(monkeypatch, declared):
    monkeypatch.setitem(NAMED, "r2", replace(R_SQUARED, **declared))
    x = RNG.normal(size=30).round(2)
    y = (RNG.normal(size=30) - 2 * x).round(1)
    options = {"alternative": "greater", "permutation_type": "pairings", "n_resamples": 999}
    named, plain = (
        qx.permutation_test((x, y), statistic, rng=1, **options)
        for statistic in ("r2", lambda x, y: naive.pearson(x, y) ** 2)
    )
    assert named.pvalue == plain.pvalue == 0.001
    assert_same_law(named.null_distribution, plain.null_distribution)
    assert qx.bootstrap((x, y), "r2", rng=1).estimate == pytest.approx(plain.statistic)


@pytest.mark.usefixtures("untraced")
def test_an_undeclared_dimension_leaves_the_data_in_their_units():
    odd = Smooth(name="odd", formula=lambda m: m.mean() * m.mean() + m.mean())
    x, y = RNG.normal(size=(2, 5)).round(2)
    named, plain = (
        qx.permutation_test((x, y), statistic)
        for statistic in (odd, naive.difference(lambda v: v.mean() ** 2 + v.mean()))
    )
    assert_allclose(np.sort(named.null_distribution), np.sort(plain.null_distribution), atol=1e-12)
    assert named.pvalue == plain.pvalue


def test_no_code_outside_asks_which_statistic_it_holds():
    package = Path(qx.__file__).parent
    asks = re.compile(
        r"import.*\b(NAMED|RECOGNISED)|statistics\.moments|statistic(\.name)? (==|!=|in [(_A-Z])"
        r"|(isinstance|[gh][ea][ts]attr)\((self\.|scorer\.)?(statistic|chosen)\b"
    )
    outside = [path for path in package.rglob("*.py") if package / "statistics" not in path.parents]
    outside.remove(package / "resampling" / "whole_rows.py")  # it wraps users' own functions
    outside.remove(package / "compiling" / "jobs.py")  # it runs every one, by its declarations
    assert not [path.name for path in outside if asks.search(path.read_text())]


@pytest.mark.parametrize(
    ("name", "way_out"),
    [("sensitivity", '"recall"'), ("specificity", "the negative label"), ("f1", 'use "auc"')],
)
def test_a_classifiers_wrong_statistic_is_shown_the_way(name, way_out):
    with pytest.raises((TypeError, ValueError), match=way_out):
        qx.bootstrap((["ill", "well"] * 2, [0.9, 0.2, 0.6, 0.4]), name)
