"""The user's own experiment, run once for each replicate with a stream of its own."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from quincunx.arrays import Array, Key
from quincunx.jit.generators import StreamType
from quincunx.jit.user_functions import compile_or_explain, row_worker
from quincunx.kernels.experiments import first_replicate, stream_argument
from quincunx.kernels.public import stream
from quincunx.runner import Task
from quincunx.runner.threads import pool_lent_to, spread_users
from quincunx.statistics.naming import in_order, names_of
from quincunx.statistics.user import as_numbers, collected

_SLOW = 1e8  # nanoseconds


def _in_python(
    experiment: Callable[..., Any], key: Key, names: Any, start: int, stop: int
) -> Array:
    values = (experiment(stream(key, replicate)) for replicate in range(start, stop))
    if names is not None:
        values = (in_order(value, names, "experiment", may_lack=False) for value in values)
    return np.moveaxis(collected(values, "experiment"), 0, -1)


def _in_kernel(experiment: Any, key: Key, shape: tuple[int, ...], start: int, stop: int) -> Array:
    values = np.empty((stop - start, math.prod(shape)))
    worker = row_worker(experiment, stream_argument, shape == ())
    spread_users(worker, len(values), key, start, values, cost=_SLOW)
    return values.T.reshape(*shape, -1)


def experiment_task(experiment: Callable[..., Any], key: Key) -> tuple[Task, Any]:
    """The task, and the names of the experiment's values if it names them."""
    compiled = is_jitted(experiment)
    first: Any = 0.0
    if compiled:
        kind = compile_or_explain(experiment, [StreamType()], "one argument, a random stream")
        if not isinstance(kind, numba.types.Number | numba.types.Boolean):
            with pool_lent_to(experiment):
                first = first_replicate(experiment)(key)
    else:
        first = experiment(stream(key, 0))
    names = names_of(first)
    shape = as_numbers(in_order(first, names, "experiment"), "experiment").shape
    if names is not None and len(shape) > 1:
        raise TypeError("each value that an experiment names must be a single number")
    # Nothing is known of the cost, so the runner starts with short chunks and learns.
    footprint = 64 * math.prod(shape)
    if compiled:
        return Task(functools.partial(_in_kernel, experiment, key, shape), _SLOW, footprint), names
    return Task(functools.partial(_in_python, experiment, key, names), _SLOW, footprint), names
