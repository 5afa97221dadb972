import pytest

from quincunx.resampling import repeats


@pytest.fixture
def never_repeated(monkeypatch):
    monkeypatch.setattr(repeats, "pays_to_repeat", lambda *_: False)
