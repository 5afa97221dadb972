"""Cutting a long run into chunks, so that it shows progress, answers Ctrl-C and can travel."""

import contextlib
import sys
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.runner.executors import check_executor, run_remotely
from quincunx.runner.host import start_method_left_open
from quincunx.runner.memory import require_memory
from quincunx.runner.threads import thread_count

_LOCAL_SECONDS = 0.1
_REMOTE_SECONDS = 0.4
_SECONDS_BEFORE_BAR = 2.0
_CHUNK_BYTES_PER_THREAD = 2**22
_LEAST_FOOTPRINT = 48  # whoever takes a chunk makes a few more arrays of its answers


@dataclass
class Task:
    """Work on numbered replicates (or grid cells), each a pure function of its number.

    Attributes
    ----------
    compute : ``compute(start, stop)`` gives the answer for that range. It must survive
        cloudpickle, so it holds no addresses of compiled functions.
    cost : a rough time for one replicate on one thread, in nanoseconds.
    footprint : the bytes of working memory that each replicate of a chunk takes.
    granule : chunks start and end on multiples of this, except at the ends of the run.
    batch : the most replicates in a chunk, if the user set a limit.
    room : the bytes that a chunk may take, if that is more than the threads' usual share.
    """

    compute: Callable[[int, int], Any]
    cost: float
    footprint: float = 8
    granule: int = 1
    batch: int | None = None
    room: float = 0


class _Pacer:
    """Cuts ranges that take about a set time, learning from those already run."""

    def __init__(self, task: Task, seconds: float) -> None:
        self.granule, self.seconds = min(task.granule, task.batch or task.granule), seconds
        self.threads = threads = thread_count()
        self.least = self.granule * threads
        room = max(_CHUNK_BYTES_PER_THREAD * threads, task.room)
        self.most = max(self.least, room / max(task.footprint, _LEAST_FOOTPRINT))
        self.most = min(self.most, task.batch or self.most)
        self.size = max(self.least, 1e9 * seconds / max(task.cost, 1e-3))

    def learn(self, count: int, seconds: float) -> None:
        self.size = max(self.least, count * min(8.0, self.seconds / max(seconds, 1e-9)))

    def following(
        self, answers: Generator[tuple[int, int, Any, float]]
    ) -> Generator[tuple[int, int, Any]]:
        try:
            for start, stop, answer, seconds in answers:
                self.learn(stop - start, seconds)
                yield start, stop, answer
        finally:
            answers.close()

    def ranges(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        while start < stop:
            granules = max(1, int(min(self.size, self.most)) // self.granule)
            if granules > self.threads:  # so that no thread waits while another does one more
                granules -= granules % self.threads
            end = min(stop, (start // self.granule + granules) * self.granule)
            yield start, end
            start = end


def _run_locally(
    compute: Callable[[int, int], Any], ranges: Iterator[tuple[int, int]]
) -> Generator[tuple[int, int, Any, float]]:
    for start, stop in ranges:
        began = time.perf_counter()
        answer = compute(start, stop)
        yield start, stop, answer, time.perf_counter() - began


def _whole(task: Task, start: int, stop: int) -> Generator[tuple[int, int, Any]]:
    yield start, stop, task.compute(start, stop)


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@dataclass(frozen=True)
class Runner:
    """Where tasks run, and whether they show a bar: the user's ``executor`` and ``progress``."""

    executor: Any = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.executor is not None:
            check_executor(self.executor)
        if self.progress not in (None, True, False):
            raise TypeError(f"progress is {self.progress!r} but must be None, True or False")

    def chunks(self, task: Task, count: int, *, first: int = 0) -> Generator[tuple[int, int, Any]]:
        """Yield ``(start, stop, answer)`` in order for ``count`` replicates from ``first``.

        The cuts depend on timing.
        """
        if self._runs_whole(task, count):
            return _whole(task, first, first + count)
        pacer = _Pacer(task, _LOCAL_SECONDS if self.executor is None else _REMOTE_SECONDS)
        ranges = pacer.ranges(first, first + count)
        if self.executor is None:
            answers = _run_locally(task.compute, ranges)
        else:
            answers = run_remotely(self.executor, task.compute, ranges)
        return self.shown(pacer.following(answers), count, first)

    def shown(
        self, chunks: Generator[tuple[int, int, Any]], count: int, first: int = 0
    ) -> Generator[tuple[int, int, Any]]:
        """The same chunks, under one bar. They may come from several tasks in turn."""
        bar, began = None, time.perf_counter()
        with contextlib.closing(chunks), contextlib.ExitStack() as stack:
            for start, stop, answer in chunks:
                if bar is not None:
                    bar.update(stop - start)
                elif self._wants_bar(time.perf_counter() - began, stop < first + count):
                    from tqdm.auto import tqdm

                    with start_method_left_open():
                        bar = tqdm(total=count, initial=stop - first, unit_scale=True, leave=False)
                    stack.enter_context(bar)
                yield start, stop, answer

    def _runs_whole(self, task: Task, count: int) -> bool:
        """Whether there is nothing to pace, and no time for a bar."""
        return (
            self.executor is None
            and not self.progress
            and 0 < count <= (task.batch or count)
            and count * task.cost <= 1e9 * _LOCAL_SECONDS
            and count * max(task.footprint, _LEAST_FOOTPRINT) <= _CHUNK_BYTES_PER_THREAD
        )

    def _wants_bar(self, seconds: float, unfinished: bool) -> bool:
        if self.progress is None:
            return unfinished and seconds > _SECONDS_BEFORE_BAR and _is_watched()
        return self.progress

    def collect(self, task: Task, count: int, *, first: int = 0) -> Array:
        """Join answers that are arrays with one replicate per position of their last axis.

        Callers check with `require_memory` first, in their own words.
        """
        if self._runs_whole(task, count):
            whole: Array = task.compute(first, first + count)
            return whole
        whole = np.empty(0)
        for start, stop, answer in self.chunks(task, count, first=first):
            if stop - start == count:
                whole = answer
                continue
            if start == first:
                size = answer[..., 0].nbytes * count
                require_memory(size, f"{count:,} results", "ask for fewer")
                whole = np.empty((*answer.shape[:-1], count), answer.dtype)
            if answer.shape[:-1] != whole.shape[:-1]:
                raise ValueError(
                    f"replicates have shapes {whole.shape[:-1]} and {answer.shape[:-1]}; a "
                    "function must return the same shape each time"
                )
            whole[..., start - first : stop - first] = answer
        return whole
