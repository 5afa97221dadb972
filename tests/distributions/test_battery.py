"""What holds for every family, with SciPy as the naive twin."""

import pickle

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import quincunx as qx
from quincunx import distributions, kernels
from quincunx.distributions.base import draw_samples
from quincunx.distributions.family import family_of
from quincunx.kernels.buffers import LENGTH
from quincunx.kernels.likelihood.grid import BLOCK, FEW_ROWS
from quincunx.seeds import key_from
from tests.distributions.families import CASES, assert_follows, every_family
from tests.laws import Z


def test_the_battery_covers_every_family():
    covered = {case.family.__name__ for case in CASES}
    assert set(distributions.__all__) - covered == {"Distribution", "Parameter", "PoissonBinomial"}


@every_family
def test_functions_agree_with_scipy(case):
    ours, twin = case.build(case.usual), case.twin(*case.usual)
    x = np.append(ours.rvs(20, rng=1), [-3, 0, 1, 40])
    assert_allclose(ours.log_density(x), case.log_density(x, case.usual), 1e-11)
    for method in ("cdf", "sf"):
        assert_allclose(getattr(ours, method)(x), getattr(twin, method)(x), 1e-9, 1e-15)
        assert_allclose(np.exp(getattr(ours, f"log{method}")(x)), getattr(ours, method)(x), 1e-12)
    q = np.array([1e-4, 0.13, 0.52, 0.9])
    assert_allclose([ours.ppf(q), ours.isf(q)], [twin.ppf(q), twin.isf(q)], 1e-8)
    moments = [ours.mean(), ours.var(), ours.skew(), ours.kurtosis()]
    assert_allclose(moments, twin.stats("mvsk"), 1e-9, 1e-12)
    assert ours.std() == pytest.approx(twin.std())


@every_family
def test_edges_of_the_line(case):
    law = case.build(case.usual)
    x = [-np.inf, np.inf, np.nan]
    assert_array_equal(law.log_density(x), [-np.inf, -np.inf, np.nan])
    assert_array_equal([law.cdf(x), law.sf(x)], [[0, 1, np.nan], [1, 0, np.nan]])
    assert_array_equal([law.logcdf(x), law.logsf(x)], [[-np.inf, 0, np.nan], [0, -np.inf, np.nan]])
    assert_array_equal(law.ppf([0, 1, np.nan]), [*case.twin(*case.usual).support(), np.nan])
    assert law.log_density([]).shape == law.ppf([]).shape == law.rvs(0).shape == (0,)
    if law.discrete:
        assert law.pmf(1.5) == 0
        k = np.unique(law.rvs(50, rng=1))
        assert_array_equal([law.ppf(law.cdf(k)), law.isf(law.sf(k))], [k, k])


@every_family
def test_parameters_broadcast(case):
    both = case.build(np.transpose([case.usual, case.nearby]))
    each = [case.build(values) for values in (case.usual, case.nearby)]
    x, q = each[0].rvs((5, 1), rng=1), np.array([[1e-20], [0.4]])
    for method, argument in [("log_density", x), ("logsf", x), ("ppf", q), ("isf", q)]:
        expected = np.hstack([getattr(law, method)(argument) for law in each])
        assert_allclose(getattr(both, method)(argument), expected, 1e-12)
    assert_allclose([both.mean(), both.var()], np.transpose([[d.mean(), d.var()] for d in each]))
    assert both.rvs(rng=1).shape == (2,)


@every_family
def test_draws_have_the_law_from_numbers_and_from_arrays(case):
    sets = [case.usual, case.nearby, *case.others]
    mixed = case.build(np.transpose(sets)).rvs((100_000, len(sets)), rng=2)
    for values, column in zip(sets, mixed.T):
        draws = case.build(values).rvs(100_000, rng=1)
        assert draws.dtype == (np.int64 if case.family.discrete else np.float64)
        assert_follows(draws, case.twin(*values))
        assert_follows(column, case.twin(*values))


@every_family
def test_draws_are_independent(case):
    law = case.build(case.usual)
    signs = np.where(law.rvs(400 * LENGTH, rng=1) > law.ppf(0.3), 1.0, -1.0)
    for lag in (1, 8, 16, LENGTH):
        assert abs(np.corrcoef(signs[lag:], signs[:-lag])[0, 1]) < Z / np.sqrt(signs.size)


@every_family
@pytest.mark.parametrize("size", [2, 700])
def test_a_replicate_depends_only_on_key_and_number(case, size):
    by_column = np.resize([case.usual, case.nearby], (size, len(case.usual))).T
    key, count, threads = key_from(1), 300_000 // size, numba.get_num_threads()
    for law in (case.build(case.usual), case.build(by_column)):
        whole = draw_samples(law, key, 0, count, size)
        assert_array_equal(law.rvs((9, size), rng=1), whole[:9])
        numba.set_num_threads(1)
        try:
            for start, stop in [(0, 1), (3, 4), (251, count)]:
                copy = pickle.loads(pickle.dumps(law))
                assert_array_equal(draw_samples(copy, key, start, stop, size), whole[start:stop])
        finally:
            numba.set_num_threads(threads)


@every_family
@pytest.mark.parametrize("n", [1, 15, 16, FEW_ROWS, FEW_ROWS + 1, LENGTH + 3, BLOCK + 5])
def test_summed_log_likelihood_for_every_layout(case, n):
    rng = np.random.default_rng(n)
    x = case.build(case.usual).rvs(n, rng=rng).astype(float)
    sets = np.array([case.usual, case.nearby], float)
    for shape in [(), (n,), (3, 1), (2, n)]:
        # The last parameter has its own layout, and half the time is known from the start.
        for last_shape, counts in [((), None), ((n,), rng.integers(0, 4, n)), ((2, 1, 1), None)]:
            values = [column[rng.integers(0, 2, shape)] for column in sets.T]
            values[-1] = sets[rng.integers(0, 2, last_shape), -1]
            if n > BLOCK and case.family is qx.Hypergeometric:
                continue  # SciPy is slow
            terms = case.log_density(x, values)
            expected = (terms if counts is None else counts * terms).sum(axis=-1)
            named = case.named(values)
            *_, last = named
            known = {last: named[last]}
            free = {name: value for name, value in named.items() if name != last}
            assert_allclose(family_of(case.family).summed(x, counts)(**named), expected, 1e-11)
            assert_allclose(
                family_of(case.family).summed(x, counts, **known)(**free), expected, 1e-11
            )


@every_family
@pytest.mark.parametrize("n", [5, 300])
def test_a_point_has_the_same_bits_in_any_company(case, n):
    given, free = case.split(case.usual)
    summed = family_of(case.family).summed(case.build(case.usual).rvs(n, rng=1), **given)
    other = case.split(case.nearby)[1]
    alone = [summed(**free), summed(**other)]
    together = {name: np.resize([free[name], other[name]], (2 * LENGTH + 2, 1)) for name in free}
    assert_array_equal(summed(**together), alone * (LENGTH + 1))
    assert pickle.loads(pickle.dumps(summed))(**free) == alone[0]


@every_family
def test_many_data_sets_at_once(case):
    given, free = case.split(case.usual)
    x = case.build(case.usual).rvs((3, 60), rng=1)
    counts = np.random.default_rng(1).integers(0, 3, x.shape)
    terms = case.log_density(x, case.usual)
    assert_allclose(family_of(case.family).summed(x, **given)(**free), terms.sum(axis=1), 1e-11)
    assert_allclose(
        family_of(case.family).summed(x[0], counts, **given)(**free), counts @ terms[0], 1e-11
    )
    for method in (
        family_of(case.family).moment_estimates,
        family_of(case.family).maximum_likelihood,
    ):
        for name, estimates in (method(x, counts, **given) or {}).items():
            singly = [method(np.repeat(*pair), **given)[name] for pair in zip(x, counts)]
            assert_allclose(estimates, singly, 1e-8)


@every_family
def test_invalid_parameters_are_refused_or_give_minus_infinity(case):
    x = case.build(case.usual).rvs(70, rng=1)
    compiled, usual = kernels.log_density(case.family), case.named(map(float, case.usual))
    assert compiled(float(x[0]), *usual.values()) == pytest.approx(
        case.log_density(x[0], case.usual)
    )
    for p in case.family.parameters:
        candidates = np.array([np.nan, p.low, p.low - 1, p.high, p.high + 1, usual[p.name] + 0.5])
        for bad in candidates[~p.contains(candidates)]:
            values = {**usual, p.name: bad}
            with pytest.raises(ValueError, match=f"{p.name} is {bad} but must be"):
                case.family(**values)
            assert compiled(float(x[0]), *values.values()) == -np.inf
            assert (family_of(case.family).log_densities(x, **values) == -np.inf).all()
            summed = family_of(case.family).summed(x)
            points = summed(**{**usual, p.name: np.array([[bad], [usual[p.name]]])})
            assert points.tolist() == [-np.inf, summed(**usual)]
            assert summed(**{**usual, p.name: np.r_[[usual[p.name]] * 69, bad]}) == -np.inf


@every_family
def test_impossible_rows_are_found(case):
    given, free = case.split(case.usual)
    x = np.append(case.build(case.usual).rvs(9, rng=1), [-7.0, 0.5, 1e3])
    known = case.named(case.usual)
    impossible = family_of(case.family).outside_support(x, **known)
    if case.family.support.low > -np.inf or "low" in known:
        assert_array_equal(impossible, case.log_density(x, case.usual) == -np.inf)
    assert (family_of(case.family).summed(x, **given)(**free) == -np.inf) == impossible.any()


@every_family
def test_estimates_recover_the_parameters(case):
    """With every parameter free, and with each in turn known."""
    given, free = case.split(case.usual)
    x = case.build(case.usual).rvs(400_000, rng=1)
    choices = [given] + [{**given, name: free[name]} for name in free if len(free) > 1]
    for known in choices[case.family is qx.Hypergeometric :]:
        wanted = {name: value for name, value in free.items() if name not in known}
        assert family_of(case.family).moment_estimates(x, **known) == pytest.approx(
            wanted, rel=0.12
        )
        summed = family_of(case.family).summed(x[:500], **known)
        assert any(
            summed(**start) > -np.inf
            for start in family_of(case.family).starting_values(x[:500], **known)
        )
        best = family_of(case.family).maximum_likelihood(x[:500], **known) or {}
        for p in case.family.parameters:
            if p.name in best:
                steps = np.array([[-1], [0], [1]]) * (1 if p.whole else 1e-6 * best[p.name])
                assert summed(**{**best, p.name: best[p.name] + steps}).argmax() == 1


@every_family
def test_row_estimates_follow_the_data(case):
    x = np.unique(case.build(case.usual).rvs(30, rng=1)).astype(float)
    for estimates in family_of(case.family).row_estimates(x, **case.split(case.usual)[0]).values():
        assert np.isfinite(estimates).all()
        assert np.unique(estimates).size == x.size
