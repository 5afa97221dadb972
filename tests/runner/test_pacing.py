"""How work is cut for the threads, and how long they rest on a busy machine."""

import types

import pytest

from quincunx.runner import Runner, Task, chunks, threads


@pytest.mark.parametrize("count", [2, 3, 8])
def test_chunks_give_every_thread_as_many_granules(monkeypatch, count):
    monkeypatch.setattr(chunks, "thread_count", lambda: count)
    task = Task(lambda start, stop: None, cost=1.0, granule=64, batch=19 * 64)
    sizes = [stop - start for start, stop, _ in Runner().chunks(task, 10_000)]
    assert sum(sizes) == 10_000
    assert set(sizes[:-1]) == {19 // count * count * 64}


def test_threads_rest_long_only_while_trouble_recurs(monkeypatch):
    clock = types.SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(threads, "time", clock)
    pool = threads._Pool()

    def rest_after_trouble():
        pool.record(helped=False)
        assert pool.busy_until <= clock.now  # they may have been asleep
        pool.record(helped=False)
        rest, clock.now = pool.busy_until - clock.now, pool.busy_until
        return rest

    rests = [rest_after_trouble() for _ in range(6)]
    assert rests[0] < 0.01
    assert rests[-2:] == pytest.approx([0.5, 0.5])
    clock.now += 1
    assert rest_after_trouble() < 0.01
