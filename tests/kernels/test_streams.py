import numba
import numpy as np
import pytest
from scipy import stats

from quincunx.jit import simd
from quincunx.kernels.random import streams
from quincunx.seeds import derive_key, key_from
from tests.laws import FALSE_ALARM, Z, assert_counts_fit


@numba.njit
def scalar_words(stream, count):
    return np.array([streams.next_word(stream) for _ in range(count)])


@numba.njit
def vector_words(stream, count):
    words = np.empty((count, 8), np.uint64)
    for step in range(count):
        state, output = streams.advance(streams.load_lanes(stream))
        streams.save_lanes(stream, state)
        simd.store(words, 8 * step, output)
    return words


@numba.njit
def first_draws(key, count, bound):
    stream = np.empty(streams.NARROW, np.uint64)
    draws = np.empty(count, np.int64)
    for index in range(count):
        streams.seed(stream, key, index)
        draws[index] = streams.next_below(stream, bound)
    return draws


def test_generator_gives_the_published_xoshiro256_plus_plus_outputs():
    words = scalar_words(np.array([1, 2, 3, 4], np.uint64), 6)
    assert words.tolist() == [
        41943041,
        58720359,
        3588806011781223,
        3591011842654386,
        9228616714210784205,
        9973669472204895162,
    ]


def test_each_lane_is_the_scalar_generator():
    stream = np.random.default_rng(0).integers(0, 2**64, streams.WIDE, np.uint64)
    expected = [scalar_words(stream[4 + lane :: 8].copy(), 20) for lane in range(8)]
    np.testing.assert_array_equal(vector_words(stream, 20).T, expected)


def test_bounded_integers_are_unbiased_where_rejection_matters():
    # Without rejection, two of every three neighbouring values would be half as likely again.
    draws = first_draws(key_from(1), 30_000, 3 * 2**61)
    assert_counts_fit(np.bincount(draws % 3), [1, 1, 1])


@pytest.mark.parametrize("other", [key_from(2), derive_key(key_from(1), 0)])
def test_neighbouring_seeds_share_nothing(other):
    first, second = (first_draws(key, 50_000, 2**62) for key in (key_from(1), other))
    assert np.intersect1d(first, second).size == 0
    assert abs(np.corrcoef(first, second)[0, 1]) < Z / np.sqrt(50_000)
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < Z / np.sqrt(50_000)
    assert stats.kstest(first / 2**62, "uniform").pvalue > FALSE_ALARM


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState])
def test_generators_are_advanced(kind):
    rng = kind(1)
    first = key_from(rng)
    assert (first == key_from(kind(1))).all()
    assert (first != key_from(rng)).all()


@pytest.mark.parametrize("rng", [-1, 1.5, "one"])
def test_bad_seeds_are_named(rng):
    with pytest.raises((TypeError, ValueError), match="rng is"):
        key_from(rng)


def test_a_whole_number_gives_the_key_of_its_seed_sequence():
    drawn = np.random.default_rng(0).integers(2**63, size=200) >> np.arange(200) % 63
    # The first few of a process are hashed by NumPy itself.
    for seed in [*drawn.tolist(), 0, 1, 2**32 - 1, 2**32, 2**63 - 1, 2**63, 2**100]:
        assert key_from(seed).tolist() == key_from(np.random.SeedSequence(seed)).tolist()
