import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from quincunx.runner import threads
from quincunx.statistics import choosing

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
threads._pool.work_in_all = np.inf  # or a test would get threads only after others had run


@pytest.fixture(autouse=True)
def _own_random_numbers(request):
    """Seed a module's ``RNG`` from each test's name, so that no test depends on which ran first."""
    rng = getattr(getattr(request, "module", None), "RNG", None)
    if rng is not None:
        seed = zlib.crc32(request.node.name.encode())
        rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state


@pytest.fixture
def untraced(monkeypatch):
    """Every function runs as written, for tests of the path that builds each resample."""
    monkeypatch.setattr(choosing, "traced", lambda function, *setting: function)


@pytest.fixture(params=["traced", "untraced"])
def both_ways(request):
    if request.param == "untraced":
        request.getfixturevalue("untraced")
