"""The last step of a resampling call: once on the data, or once for each ``by`` group."""

from collections.abc import Callable, Iterable
from typing import Any, TypedDict, TypeVar

from quincunx.arrays import Key
from quincunx.data.batch import Batch
from quincunx.data.dataset import Request
from quincunx.data.groups import Labels
from quincunx.data.options import Alternative, NanPolicy
from quincunx.data.samples import Samples
from quincunx.resampling.batches import Analysis, Batched, analyse_groups
from quincunx.resampling.missing import on_observed_rows, read_for
from quincunx.results.base import Result
from quincunx.results.grouped import GroupedResults
from quincunx.runner import Runner
from quincunx.seeds import Seed
from quincunx.statistics.base import Statistic

R = TypeVar("R", bound=Result)


class DataOptions(TypedDict, total=False):
    """The keywords that choose the data. Like `RunOptions`, they type the overloads on ``by``."""

    columns: Any
    group: Labels | None
    order: Iterable[Any] | None
    nan_policy: NanPolicy | None
    axis: int


class RunOptions(DataOptions, total=False):
    n_resamples: float
    alternative: Alternative | None
    vectorized: bool | None
    batch: int | None
    rng: Seed
    executor: Any
    progress: bool | None


def analyse(
    data: Any,
    request: Request,
    key: Key,
    run: Analysis[R],
    runner: Runner,
    statistic: Statistic | None = None,
    together: Callable[[Samples], Batched[R] | None] | None = None,
) -> R | GroupedResults[R]:
    """``run`` analyses one data set. For ``together``, see `analyse_groups`."""
    if request.by is None:
        return on_observed_rows(read_for(statistic, data, request), statistic, run, key, runner)
    batch, labelled = Batch.of(read_for(statistic, data, request))
    return analyse_groups(batch, labelled, key, run, statistic, runner, together)
