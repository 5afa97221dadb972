"""Tasks that draw fresh samples and compute a statistic of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_count
from quincunx.data.samples import Panel, Samples
from quincunx.distributions.base import Distribution, draw_samples
from quincunx.resampling.gathering import building_task, evaluate
from quincunx.resampling.simulation.user_draws import UserDraws
from quincunx.runner import Task, require_memory
from quincunx.runner.memory import empty_together
from quincunx.runner.threads import thread_count
from quincunx.seeds import derive_key
from quincunx.statistics.base import Statistic


def sources_and_sizes(model: Any, size: Any, function: str) -> tuple[list[Distribution], list[int]]:
    """A distribution and a size for each sample. ``function`` is what else a model may be."""
    sources = list(model) if isinstance(model, list | tuple) else [model]
    if not sources or not all(isinstance(source, Distribution) for source in sources):
        raise TypeError(
            f"model is {model!r:.60} but must be a distribution such as qx.Normal(0, 1), a tuple "
            f"of them, or a function {function}"
        )
    if size is None and all(len(source.batch_shape) == 1 for source in sources):
        size = [source.batch_shape[0] for source in sources]
    sizes = list(size) if np.ndim(size) else [size] * len(sources)
    if len(sizes) != len(sources):
        raise ValueError(
            f"size is {size!r} but must be one number for each of {len(sources)} sample(s)"
        )
    return sources, [as_count(n, "size") for n in sizes]


@dataclass(frozen=True)
class Populations:
    """Where each sample comes from: a distribution, or the user's ``rvs(size=...)``."""

    sources: Sequence[Any]
    sizes: Sequence[int]
    key: Key

    def __post_init__(self) -> None:
        for source, size in zip(self.sources, self.sizes):
            if isinstance(source, Distribution) and source.batch_shape not in ((), (size,)):
                raise ValueError(
                    f"the parameters of {type(source).__name__} have shape {source.batch_shape}, "
                    f"but must be numbers or have one value for each of the sample's {size:,} rows"
                )
        rows = sum(self.sizes)
        require_memory(
            24 * rows * thread_count(), f"samples of {rows:,} values", "use a smaller size"
        )

    def draw(self, start: int, stop: int, own: UserDraws | None = None) -> list[Array]:
        given = own.take(stop - start) if own else {}
        outs = empty_together(
            [(stop - start, n * (i not in given)) for i, n in enumerate(self.sizes)]
        )
        return [
            given[index]
            if index in given
            else draw_samples(source, derive_key(self.key, index), start, stop, size, outs[index])
            for index, (source, size) in enumerate(zip(self.sources, self.sizes))
        ]

    def example(self, paired: bool) -> Samples:
        """The first replicate's samples, for the statistic to be tried on."""
        arrays = [block[0] for block in self.draw(0, 1)]
        if paired and len(set(self.sizes)) > 1:
            raise ValueError(f"a statistic of pairs needs equal sizes, but size is {self.sizes}")
        panels = [Panel(tuple(arrays))] if paired else [Panel((array,)) for array in arrays]
        dtypes = [np.int64 if source.discrete else np.float64 for source in self.sources]
        return Samples(tuple(panels), tuple(map(repr, self.sources)), tuple(dtypes))

    def task(
        self, statistic: Statistic, count: int, batch: int | None, observed: Sequence[Any] = ()
    ) -> Task:
        """``observed`` holds the types of the data that the replicates will be compared with."""
        pairs = enumerate(zip(self.sources, self.sizes))
        functions = {index: pair for index, pair in pairs if callable(pair[0])}
        own = UserDraws(functions, count) if functions else None
        is_plain = statistic.kernel in ("gather", "traced") and not statistic.compiled
        statistic = statistic.with_dtypes([None] * len(self.sources))
        dtypes = observed or [None] * len(self.sources)

        def compute(start: int, stop: int) -> Array:
            blocks = self.draw(start, stop, own)
            if is_plain:
                return evaluate(statistic, list(map(_typed, blocks, self.sources, dtypes)))
            floats = [np.asarray(block, np.float64) for block in blocks]
            values = evaluate(statistic, floats)
            if own is None or statistic.users_own:
                return values
            # Sorting would take a NaN for the greatest value.
            has_nan = np.any([np.isnan(block).any(axis=-1) for block in floats], axis=0)
            return np.where(has_nan, np.nan, values)

        return replace(building_task(compute, statistic, sum(self.sizes)), batch=batch)


def _typed(block: Array, source: Any, observed: Any) -> Array:
    """Draws keep their type, and counts are whole, but truth values only meet truth values.

    NumPy's arithmetic differs on those, so the null would be that of another statistic.
    """
    if observed is np.bool_ and block.dtype != bool and ((block == 0) | (block == 1)).all():
        return block.astype(bool)
    if block.dtype == bool and observed is not None:
        return block.astype(observed, copy=False)
    return block.astype(np.int64) if getattr(source, "discrete", False) else block
