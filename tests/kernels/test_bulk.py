"""The quicker step is NumPy's SFC64, in every lane."""

import numba
import numpy as np

from quincunx.kernels.random.bulk import fill_bytes
from quincunx.kernels.random.streams import LANES, NARROW, WIDE


def test_each_lane_is_an_sfc64_generator_and_goes_on_where_it_stopped():
    stream = np.random.default_rng(0).integers(2**64, size=WIDE, dtype=np.uint64)
    states, words = stream[NARROW:].reshape(4, LANES).T.copy(), np.empty((2, 50, LANES), np.uint64)
    fill = numba.njit(lambda stream, fields: fill_bytes(stream, fields, fields.size))
    for half in words:
        fill(stream, half.view(np.uint8))
    for state, lane in zip(states, words.reshape(-1, LANES).T):
        generator = np.random.SFC64()
        generator.state = generator.state | {"state": {"state": state}}
        np.testing.assert_array_equal(lane, generator.random_raw(100))
