"""Each lane adds its own rows in order, whichever way the weights become floats."""

import numpy as np
import pytest

from quincunx.kernels.statistics.weighted_sums import TILE, tile_sums

RNG = np.random.default_rng(0)
BITS = RNG.integers(2, size=(2, 90, TILE), dtype=np.uint8)


@pytest.mark.parametrize(
    ("weights", "stored"),
    [
        pytest.param(*[RNG.integers(64, size=(2, 90, TILE), dtype=np.uint8)] * 2, id="counts"),
        pytest.param(*[RNG.integers(-99, 99, size=(2, 90, TILE)) / 4] * 2, id="reals"),
        pytest.param(BITS, np.packbits(BITS, -1, "little").view("<u8")[..., 0], id="masks"),
    ],
)
@pytest.mark.parametrize("count", [1, 2, 7])
def test_sums_have_the_bits_of_a_plain_loop(weights, stored, count):
    # Products of these are exact, so that fusing them changes nothing, but their sums are not.
    features = RNG.integers(-999, 999, (count, 90)) * 2.0 ** RNG.integers(-40, 40, (count, 90))
    sums = np.zeros((1, count, 2 * TILE))
    tile_sums(0, 2, stored, np.array([[5, 90, 0]]), features, sums)
    expected = sum(features[:, row, None] * weights[:, row].ravel() for row in range(5, 90))
    np.testing.assert_array_equal(sums[0], expected)
