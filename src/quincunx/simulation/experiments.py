"""The user's own experiment, run once for each replicate with a stream of its own."""

import functools
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from quincunx import kernels
from quincunx.arrays import Array, Key
from quincunx.kernels.experiments import stream_argument
from quincunx.kernels.user_functions import compile_or_explain, has_own_threads, row_worker
from quincunx.runner import Task, spread
from quincunx.statistics.functions import as_numbers


def _generator(key: Key, replicate: int) -> np.random.Generator:
    return np.random.default_rng(
        np.random.SeedSequence(key.view(np.uint32), spawn_key=(replicate,))
    )


def _in_python(
    experiment: Callable[..., Any], key: Key, names: Any, start: int, stop: int
) -> Array:
    values = [experiment(_generator(key, replicate)) for replicate in range(start, stop)]
    if isinstance(values[0], Mapping):
        values = [[value[name] for name in names] for value in values]
    return np.moveaxis(as_numbers(values, "experiment"), 0, -1)


def _in_kernel(
    experiment: Any, key: Key, shape: tuple[int, ...], cost: float, start: int, stop: int
) -> Array:
    values = np.empty((stop - start, math.prod(shape)))
    worker = row_worker(experiment, stream_argument, shape == ())
    spread(worker, len(values), key, start, values, cost=0 if has_own_threads(experiment) else cost)
    return values.T.reshape(*shape, -1)


def experiment_task(experiment: Callable[..., Any], key: Key) -> tuple[Task, Any]:
    """The task, and the names of the experiment's values if it gives a dict or a named tuple."""
    compiled = is_jitted(experiment)
    rng = kernels.stream(key, 0) if compiled else _generator(key, 0)
    if compiled:
        compile_or_explain(experiment, [numba.typeof(rng)], "one argument, a random stream")
    began = time.perf_counter()
    first = experiment(rng)
    cost = 1e9 * (time.perf_counter() - began)
    names = list(first) if isinstance(first, Mapping) else getattr(first, "_fields", None)
    shape = as_numbers(
        list(first.values()) if isinstance(first, Mapping) else first, "experiment"
    ).shape
    if compiled:
        compute = functools.partial(_in_kernel, experiment, key, shape, cost)
    else:
        compute = functools.partial(_in_python, experiment, key, names)
    return Task(compute, cost, 64 * math.prod(shape)), names
