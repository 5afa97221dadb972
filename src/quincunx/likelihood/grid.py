"""The log-likelihood on a grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from quincunx.arrays import Array
from quincunx.bayesian.posteriors import GridPosterior
from quincunx.fitting.grids import evaluate_grid
from quincunx.fitting.profiles import ProfileCurve
from quincunx.models.model import Model
from quincunx.models.parameters import index_of
from quincunx.results.base import Result, names_index, read_only
from quincunx.results.plots import curves
from quincunx.results.plots.canvas import Axes, one_or_two
from quincunx.runner import Runner, require_memory

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Result):
    """The log-likelihood on a grid.

    Attributes
    ----------
    axes : each axis's parameter and values, in order.
    held : the parameters that were given one number.
    loglik : an array with one axis for each of ``axes``.
    """

    axes: Mapping[str, Array]
    held: Mapping[str, float]
    loglik: Array
    _model: Model

    @classmethod
    def of(cls, model: Model, values: Mapping[str, Any], runner: Runner) -> "Grid":
        axes, held, loglik = evaluate_grid(model, values, runner)
        return cls._with_fields(axes=axes, held=held, loglik=loglik, _model=model)

    @cached_property
    def _top(self) -> tuple[Any, ...]:
        cell = np.unravel_index(self.loglik.argmax(), self.loglik.shape)
        if self.loglik[cell] == -np.inf:
            raise ValueError(
                "the data are impossible at every point of this grid; move or widen it"
            )
        return cell

    @property
    def best(self) -> dict[str, float]:
        """The grid's highest point, with the parameters that were held."""
        return {n: float(axis[i]) for (n, axis), i in zip(self.axes.items(), self._top)} | dict(
            self.held
        )

    @property
    def support(self) -> Array:
        """The likelihood, scaled to a maximum of 1."""
        return np.exp(self.loglik - self.loglik[self._top])

    def profile(self, name: str) -> ProfileCurve:
        """The highest log-likelihood at each value of one axis."""
        axis = index_of(tuple(self.axes), name, "name")
        highest = self.loglik.max(axis=tuple(i for i in range(self.loglik.ndim) if i != axis))
        return ProfileCurve(
            name, self.axes[name], read_only(highest), float(self.loglik[self._top])
        )

    def posterior(self, priors: Mapping[str, Any] | None = None) -> GridPosterior:
        """The posterior on this grid, whose axes need not be evenly spaced.

        ``priors`` has for each axis a distribution (ours, or SciPy's), a function that gives the
        density, or the density at each of the axis's values. An axis that is left out is flat.
        """
        return GridPosterior.of(self._model, self.axes, self.loglik, priors)

    def summary(self) -> "pd.DataFrame":
        """A row for each cell: its parameters, ``loglik`` and ``support``."""
        import pandas as pd

        cells = self.loglik.size
        require_memory(24 * cells * (2 + len(self.axes)), f"{cells:,} rows", "use .profile")
        columns = dict(zip(self.axes, np.ix_(*self.axes.values())))
        columns |= {"loglik": self.loglik, "support": self.support}
        table = np.empty((len(columns), *self.loglik.shape))
        for row, values in zip(table, columns.values()):
            row[...] = values
        names = names_index(tuple(columns)).view()
        return pd.DataFrame(table.reshape(-1, cells).T, columns=names, copy=False)

    def plot(self, ax: Axes | None = None, *, parameters: Any = None) -> Axes:
        """A curve for one parameter, or likelihood-ratio contours for two.

        By default these are the first two axes. Any others are maximised over.
        """
        names = list(self.axes)
        chosen = one_or_two(parameters, names)
        if len(chosen) == 1:
            return self.profile(names[chosen[0]]).plot(ax)
        others = tuple(range(2, len(names)))
        falls = np.moveaxis(self.loglik, chosen, (0, 1)).max(axis=others) - self.loglik[self._top]
        across, up = (names[axis] for axis in chosen)
        cuts = np.log1p(-np.array(curves.LEVELS))  # half of chi-square with 2 degrees of freedom
        return curves.contours(
            ax, self.axes[across], self.axes[up], falls, cuts, (across, up), "region"
        )

    def __repr__(self) -> str:
        sizes = " x ".join(f"{axis.size:,} {name}" for name, axis in self.axes.items())
        head = f"Log-likelihood grid ({sizes}): {self._model.title}"
        if self.loglik.max() == -np.inf:
            return f"{head}\n  the data are impossible at every point"
        best = ", ".join(f"{name} = {value:.6g}" for name, value in self.best.items())
        return f"{head}\n  highest {self.loglik[self._top]:.8g} at {best}"
