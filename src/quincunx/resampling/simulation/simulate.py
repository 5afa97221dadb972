"""``qx.simulate``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.data.options import as_choice, as_count, as_level
from quincunx.distributions.base import Distribution
from quincunx.distributions.families.normal import Normal
from quincunx.errors import DegenerateDataWarning, warn
from quincunx.resampling.replicates import finite_moments, quantiles_of_sorted
from quincunx.resampling.simulation.experiments import experiment_task
from quincunx.resampling.simulation.sampling import Populations, sources_and_sizes
from quincunx.results.base import (
    Interval,
    Result,
    brief,
    labelled,
    quantity_index,
    read_only,
    summary_table,
)
from quincunx.results.plots import histograms
from quincunx.results.plots.canvas import Axes
from quincunx.runner import Runner, Task, require_memory
from quincunx.seeds import Seed, key_from
from quincunx.statistics.base import Statistic
from quincunx.statistics.choosing import (
    CONTRASTS,
    Contrast,
    StatisticLike,
    as_statistic,
    describe,
    fitted_to,
)
from quincunx.statistics.order import as_levels

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult(Result):
    """The simulated distribution of a statistic, or of an experiment's value.

    Attributes
    ----------
    values : the replicates, along the first axis.
    mean, standard_error : their mean and standard deviation.
    n_undefined : replicates that were NaN or infinite, which those two leave out.
    traced, why_not_traced : as for a `BootstrapResult`. An experiment is never traced.
    """

    values: Array
    mean: Any
    standard_error: Any
    n_undefined: Any
    label: str
    why_not_traced: str | None
    _names: Any
    _components: Any

    @property
    def traced(self) -> bool:
        return self.why_not_traced is None

    @property
    def n_resamples(self) -> int:
        return len(self.values)

    @property
    def monte_carlo_error(self) -> Any:
        """The standard error of `mean`, which in a power study is the power."""
        return self.standard_error / np.sqrt(self.n_resamples - self.n_undefined)

    def quantile(self, q: Any) -> Any:
        """Quantiles of the values, shaped as by ``np.quantile`` along the first axis."""
        levels = as_levels(q)
        rows = np.array(self.values.reshape(self.n_resamples, -1).T, np.float64, order="C")
        rows.sort()
        found = quantiles_of_sorted(rows, levels.ravel())
        found = found.T.reshape(levels.shape + self.values.shape[1:])
        return labelled(found, None if levels.ndim else self._names)

    def interval(self, confidence_level: float = 0.95) -> Interval:
        """The central range that holds this share of the values."""
        tail = (1 - as_level(confidence_level)) / 2
        return Interval(self.quantile(tail), self.quantile(1 - tail))

    def summary(self) -> "pd.DataFrame":
        """A row for each quantity: its mean, spread and central 95% range."""
        names = ("mean", "monte_carlo_error", "standard_error")
        numbers = {name: getattr(self, name) for name in names} | self.interval()._asdict()
        labels = self._components if self._names is None else self._names
        return summary_table(numbers, quantity_index(self.label, self.values.shape[1:], labels))

    def plot(self, ax: Axes | None = None, *, quantity: Any = 0) -> Axes:
        """The values, under the normal law with their mean and spread."""
        row, name = self._quantity(quantity, self.label)
        mean, spread = np.ravel(self.mean)[row], np.ravel(self.standard_error)[row]
        values = self.values.reshape(self.n_resamples, -1)[:, row]
        varies = spread > 0 and np.unique(values).size > 2
        normal = Normal(mean, spread).pdf if varies else None
        return histograms.against_law(ax, values, normal, ("replicates", "normal law"), name)

    def __repr__(self) -> str:
        low, high = self.interval()
        lines = [
            f"Simulation of the {self.label} ({self.n_resamples:,} replicates)",
            f"  mean {brief(self.mean)}, Monte Carlo error {brief(self.monte_carlo_error)}",
            f"  standard error {brief(self.standard_error)}",
            f"  central 95% {brief(low)} to {brief(high)}",
        ]
        if np.ndim(self.mean):
            table = self._table("mean", "monte_carlo_error", "standard_error", "low", "high")
            lines[1:] = ["  low and high hold the central 95%", *table]
        note = None if self.label == "experiment" else self.why_not_traced
        return "\n".join(lines + self._footnotes(self.n_undefined, 0, note))


def simulate(
    model: Any,
    statistic: StatisticLike | None = None,
    *,
    size: Any = None,
    n_resamples: float = 9999,
    contrast: Contrast = "difference",
    vectorized: bool | None = None,
    batch: int | None = None,
    rng: Seed = None,
    executor: Any = None,
    progress: bool | None = None,
) -> SimulationResult:
    """The distribution of a statistic over fresh samples, or of any experiment's outcome.

    Parameters
    ----------
    model : a distribution, a tuple of them (one for each sample), or a function
        ``experiment(rng)`` that gives one replicate: a number, an array or a dict. An ``@njit``
        experiment runs in the parallel kernel with a stream from `quincunx.kernels`; a plain one
        gets a NumPy Generator. Either must take all its randomness from ``rng``.
    statistic, contrast, vectorized, batch : as for `bootstrap`.
    size : the number of values in a sample, or a tuple with one for each.
    rng, executor, progress : the seed, where the work runs, and whether it shows a bar.

    Examples
    --------
    >>> import quincunx as qx
    >>> means = qx.simulate(qx.Normal(150, 10), "mean", size=100, n_resamples=10_000, rng=1)
    >>> print(round(means.standard_error, 1), means.quantile([0.05, 0.95]).round())
    1.0 [148. 152.]
    """
    runner, count = Runner(executor, progress), as_count(n_resamples, "n_resamples")
    how = as_choice(contrast, "contrast", CONTRASTS)
    batch = None if batch is None else as_count(batch, "batch")
    require_memory(16 * count, f"{count:,} replicates", "lower n_resamples")
    names = components = None
    why_not_traced: str | None = "an experiment runs as written"
    if callable(model) and not isinstance(model, type):
        if statistic is not None or size is not None:
            raise TypeError("an experiment gives its own value, so it takes no statistic or size")
        task, names = experiment_task(model, key_from(rng))
        label = "experiment"
    else:
        sources, sizes = sources_and_sizes(model, size, "experiment(rng)")
        chosen = as_statistic(statistic, vectorized)
        task, label, chosen = _sampling_task(
            sources, sizes, chosen, how, count, batch, key_from(rng)
        )
        names, components, why_not_traced = chosen.names, chosen.components, chosen.why_not_traced
    values = runner.collect(task, count)
    names = names if values.ndim == 2 else None
    mean, error, n_undefined = finite_moments(values)
    if worst := np.max(n_undefined):
        warn(
            f"the {label} is undefined or infinite in {worst:,} of {count:,} replicates (see "
            "n_undefined); the mean and standard error describe the others",
            DegenerateDataWarning,
        )
    return SimulationResult(
        values=read_only(np.moveaxis(values, -1, 0)),
        mean=labelled(mean, names),
        standard_error=labelled(error, names),
        n_undefined=n_undefined,
        label=label,
        why_not_traced=why_not_traced,
        _names=names,
        _components=components,
    )


def _sampling_task(
    sources: list[Distribution],
    sizes: list[int],
    statistic: Statistic,
    contrast: str,
    count: int,
    batch: int | None,
    key: Key,
) -> tuple[Task, str, Statistic]:
    populations = Populations(sources, sizes, key)
    example = populations.example(paired=statistic.arity > 1)
    statistic = fitted_to(statistic, example, "simulation", contrast=contrast)
    return populations.task(statistic, count, batch), describe(statistic, example), statistic
