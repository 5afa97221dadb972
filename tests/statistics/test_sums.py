"""The two-pass sums, against exact arithmetic."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from quincunx.data.offsets import Offsets
from quincunx.statistics.sums import central_sums

SIZES = np.array([1, 7, 8, 9, 1024, 2500])


@pytest.mark.parametrize("products", [(), ((0, 0), (0, 1), (1, 1)), ((0, 0, 0), (1, 1, 1, 1))])
def test_each_data_set_gets_its_own_sums(products):
    variables = np.random.default_rng(0).gamma(2, size=(2, 3, SIZES.sum())) + 1e6
    sets = Offsets.of_sizes(SIZES)
    found = central_sums(variables, sets, products).reshape(-1, 3, sets.count)
    for own, (low, high) in enumerate(zip(sets.starts, sets.edges[1:])):
        rows = variables[..., low:high]
        alone = central_sums(rows, Offsets.of_one(high - low), products)
        assert_array_equal(found[..., own], alone)
        assert_allclose(alone[:2], rows.mean(axis=-1) * bool(products), 1e-15)
        centred = rows - alone[:2, :, None]
        terms = [*centred, *(centred[list(product)].prod(axis=0) for product in products)]
        exact = np.apply_along_axis(math.fsum, -1, terms)
        assert (abs(alone[2:] - exact) <= 1e-15 * np.abs(terms).sum(axis=-1)).all()
