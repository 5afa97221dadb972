import numpy as np

from quincunx.data.offsets import Offsets

SETS = Offsets.of_sizes(np.array([3, 1, 200, 9]))
VALUES = np.random.default_rng(0).normal(size=(2, 213))


def test_a_sum_has_the_bits_of_the_set_alone():
    for number, part in enumerate(np.split(VALUES, SETS.edges[1:-1], axis=-1)):
        alone = Offsets.of_one(part.shape[-1]).sum(part[1].copy())
        assert SETS.sum(VALUES)[1, number] == alone[0]


def test_values_reach_any_stretch_of_rows():
    assert SETS.to_rows(np.arange(4), 2, 6).tolist() == [0, 1, 2, 2]
    assert np.array_equal(SETS.to_rows(np.arange(4)), SETS.owners())


def test_taking_sets_and_choosing_rows():
    rows, taken = SETS.take(np.array([1, 3]))
    assert rows.tolist() == [3, *range(204, 213)]
    assert taken.edges.tolist() == [0, 1, 10]
    assert SETS.of_chosen(np.arange(213) % 2 == 0).sizes.tolist() == [2, 0, 100, 5]
