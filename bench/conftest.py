"""The ``race`` fixture, and the table of ratios that ends a run."""

from dataclasses import dataclass

import numpy as np
import pytest

from bench.timing import whole_time


@dataclass
class Row:
    job: str
    seconds: float
    rivals: dict
    floor: float | None

    @property
    def ratio(self):
        return min(self.rivals.values()) / self.seconds


# Until glibc has freed one large block, it maps each temporary array afresh, which makes NumPy and
# SciPy up to three times slower than in a program that has run for a while.
np.empty(30_000_000, np.uint8)

_rows = []
_figures = {}


@pytest.fixture
def figures():
    """Measurements that are no race, by name, for the end of the report."""
    return _figures


@pytest.fixture
def timed(request):
    """``benchmark``, for a test that checks nothing and is skipped when timing is off."""
    if request.config.getoption("benchmark_disable"):
        pytest.skip("measures time alone")
    return request.getfixturevalue("benchmark")


@pytest.fixture
def race(benchmark, request):
    """Time our call beside its rivals, and check that each answer agrees with ours.

    ``race(ours, {"name": rival}, agree=check, floor=8)``: all are calls without arguments, and
    ``check(our_answer, their_answer)`` asserts. The floor is printed, never asserted. With
    ``--benchmark-disable`` everything runs once, for the checks alone.
    """

    def run(ours, rivals, *, agree, floor=None):
        answer = ours()
        for rival in rivals.values():
            agree(answer, rival())
        if benchmark.disabled:
            return benchmark(lambda: answer)
        benchmark(ours)
        times = {name: whole_time(rival) for name, rival in rivals.items()}
        benchmark.extra_info.update(times)
        job = request.node.name.removeprefix("test_")
        _rows.append(Row(job, benchmark.stats.stats.min, times, floor))
        return answer

    return run


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    if _figures:
        terminalreporter.section("other figures")
        for name, figure in _figures.items():
            write(f"{name}: {figure}")
    if not _rows:
        return
    terminalreporter.section("ratios to the fastest rival, worst first")
    width = max(len(row.job) for row in _rows)
    write(f"{'job':{width}}  {'ours, ms':>10}  {'ratio':>8}  {'floor':>12}  rivals, ms")
    for row in sorted(_rows, key=lambda row: row.ratio):
        floor = "" if row.floor is None else f"{row.floor:g}{' SHORT' * (row.ratio < row.floor)}"
        ranked = sorted(row.rivals.items(), key=lambda item: item[1])
        rivals = "; ".join(f"{name} {1e3 * seconds:.4g}" for name, seconds in ranked)
        write(
            f"{row.job:{width}}  {1e3 * row.seconds:10.4g}  {row.ratio:8.2f}  {floor:>12}  {rivals}"
        )
