"""The user's own experiment, run once for each replicate with a stream of its own."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from quincunx.arrays import Array, Key
from quincunx.kernels.experiments import first_replicate, stream_argument
from quincunx.kernels.generators import StreamType
from quincunx.kernels.public import stream
from quincunx.kernels.user_functions import compile_or_explain, has_own_threads, row_worker
from quincunx.runner import Task, spread
from quincunx.statistics.functions import as_numbers

_SLOW = 1e8  # nanoseconds


def _in_python(
    experiment: Callable[..., Any], key: Key, names: Any, start: int, stop: int
) -> Array:
    values = [experiment(stream(key, replicate)) for replicate in range(start, stop)]
    if isinstance(values[0], Mapping):
        values = [[value[name] for name in names] for value in values]
    return np.moveaxis(as_numbers(values, "experiment"), 0, -1)


def _in_kernel(experiment: Any, key: Key, shape: tuple[int, ...], start: int, stop: int) -> Array:
    values = np.empty((stop - start, math.prod(shape)))
    worker = row_worker(experiment, stream_argument, shape == ())
    spread(
        worker, len(values), key, start, values, cost=0 if has_own_threads(experiment) else _SLOW
    )
    return values.T.reshape(*shape, -1)


def experiment_task(experiment: Callable[..., Any], key: Key) -> tuple[Task, Any]:
    """The task, and the names of the experiment's values if it gives a dict or a named tuple."""
    compiled = is_jitted(experiment)
    first: Any = 0.0
    if compiled:
        kind = compile_or_explain(experiment, [StreamType()], "one argument, a random stream")
        if not isinstance(kind, numba.types.Number | numba.types.Boolean):
            first = first_replicate(experiment)(key)
    else:
        first = experiment(stream(key, 0))
    names = list(first) if isinstance(first, Mapping) else getattr(first, "_fields", None)
    numbers = list(first.values()) if isinstance(first, Mapping) else first
    shape = as_numbers(numbers, "experiment").shape
    # Nothing is known of the cost, so the runner starts with short chunks and learns.
    footprint = 64 * math.prod(shape)
    if compiled:
        return Task(functools.partial(_in_kernel, experiment, key, shape), _SLOW, footprint), names
    return Task(functools.partial(_in_python, experiment, key, names), _SLOW, footprint), names
