"""What grids, fits and refits need of a model."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.caching import cached_property
from quincunx.data.columns import Column
from quincunx.data.labels import compact
from quincunx.data.origin import Origin
from quincunx.kernels.solver.steps import LIMITED, POSITIVE
from quincunx.models.curve import Curve
from quincunx.models.objective import Objective
from quincunx.models.summands import Summand
from quincunx.runner import require_memory

EXPLORED_ROWS = 700  # a search of far more rows than this first looks around on this many
_MADE_AGAIN = ("objective", "squares", "_repeated")
_BYTES_PER_VALUE = 32  # of a repeated row: the model's, and the copies that are made to use it
_GOLDEN = (5**0.5 - 1) / 2


def sample_of_rows(size: int) -> Array:
    """The same rows every time, spread over all, and out of step with any cycle in them."""
    edges = np.arange(EXPLORED_ROWS + 1) * size // EXPLORED_ROWS
    return edges[:-1] + (np.arange(EXPLORED_ROWS) * _GOLDEN % 1 * np.diff(edges)).astype(np.intp)


class Resamples(NamedTuple):
    """Data sets like the model's own, one to a row: new responses, or counts of the old rows."""

    responses: Array | None = None
    counts: Array | None = None

    @property
    def size(self) -> int:
        return max(len(table) for table in self if table is not None)

    def pick(self, *index: Any) -> "Resamples":
        return Resamples(*(None if table is None else table[index] for table in self))


class Squares(NamedTuple):
    """A least-squares problem that leads to good starts.

    Attributes
    ----------
    uses : the parameters that its curve takes.
    curve : the curve's values at each row of points.
    """

    objective: Objective
    uses: Array
    curve: Callable[[Array], Array]


class Spurious(NamedTuple):
    """Peaks of a likelihood that are no fit.

    Attributes
    ----------
    among : which of some points, or whether one point, is such.
    cause, message : what happens on the way to one, and the error if there are no others.
    """

    among: Callable[[Array], Array]
    cause: str
    message: str


class Model:
    """A log-likelihood of named parameters. In a start, NaN marks a value that is not known.

    A model is stated once, and `traced` before each use, since its functions' globals may change.

    Attributes
    ----------
    title : a line that describes it.
    names : the parameters, in the order of a point's entries.
    low, high : their own domains; has_limit : those for which infinity is a value, as a t's df.
    own : the parameters that belong to a family, and so need no start.
    positive : those of them that are above zero and have no upper bound.
    whole : the parameters that are whole numbers.
    n : the number of rows, if known; n_omitted more were missing.
    counts : how often each row occurs, if not once. Then ``n`` is their sum, and whatever has a
        value for each row has one for each distinct row; see `repeated`.
    origin : where the rows lie in the user's data.
    response : the values whose density the likelihood is, if known.
    is_proper : whether it is known to be a likelihood wherever it is finite.
    is_density : whether it is a density of the data at all; discrete : whether of whole numbers.
    has_one_peak : whether that is known, as it is for a family with sufficient statistics.
    arguments : the columns that functions and formulas take.
    predictors : the family's parameters that have a formula.
    levels : those of the formulas' variables that are factors.
    available : the names of all the columns of the user's data.
    cost : a rough time for `loglik` at one point, in nanoseconds.
    """

    title: str
    names: tuple[str, ...]
    low: Array
    high: Array
    has_limit: Array
    own: Array
    positive: Array
    whole: Array
    n: int | None
    n_omitted: int
    counts: Array | None = None
    origin: Origin | None = None
    predictors: Mapping[str, Any] = MappingProxyType({})
    levels: Mapping[str, tuple[Any, ...]] = MappingProxyType({})
    response: Array | None = None
    is_proper: bool = True
    is_density: bool = True
    has_one_peak = False
    discrete = False
    arguments: Mapping[str, Array]
    available: tuple[Any, ...]
    cost: float

    def __getstate__(self) -> dict[str, Any]:
        """Objectives hold addresses, so a copy or a pickle makes its own."""
        state = vars(self).copy()
        for name in _MADE_AGAIN:
            state.pop(name, None)
        return state

    def unbounded(self, names: tuple[str, ...]) -> None:
        """Name the parameters, and give them no limits of any kind, in arrays of its own."""
        self.names, size = names, len(names)
        self.low, self.high = np.full(size, -np.inf), np.full(size, np.inf)
        self.has_limit, self.own, self.positive, self.whole = np.zeros((4, size), bool)

    @cached_property
    def kinds(self) -> Array:
        """How the solver moves each parameter."""
        return (POSITIVE + (LIMITED - POSITIVE) * self.has_limit) * self.positive

    def copy(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__ = self.__getstate__()
        return other

    def columns(self) -> list[Array]:
        """The data, whose magnitudes suggest those of the parameters."""
        columns = [self.response, *self.arguments.values()]
        return [c for c in columns if c is not None and c.dtype.kind == "f"]

    def functions(self) -> list[Curve]:
        return []

    def traced(self, point: Array) -> Self:
        """The model with its functions traced, or else tried at this point."""
        return self

    def thinned(self, point: Array) -> Self | None:
        """A traced model on a sample of its rows, if it has many and they can be taken apart."""
        return None

    def repeated(self) -> "Model":
        """The model with each row as often as it occurs, in place of counts."""
        return self if self.counts is None else self._repeated

    @cached_property
    def _repeated(self) -> "Model":
        assert self.counts is not None
        require_memory(
            _BYTES_PER_VALUE * self.counts.sum() * (2 + len(self.arguments) + len(self.names)),
            f"repeating the rows as often as counts says, to {self.n:,},",
            "use profile intervals and large-sample tests, which need only the distinct rows",
        )
        return self._on_repeats(np.arange(self.counts.size).repeat(self.counts.astype(np.int64)))

    def _on_repeats(self, rows: Array) -> "Model":
        raise NotImplementedError

    def labels(self, labels: Any, argument: str) -> Column:
        """Each row's label, from the name of a column or from labels of the user's rows."""
        return (self.origin or Origin(None, self.n or 0, None, None)).labels(labels, argument)

    def codes(self, labels: Any, argument: str) -> Array:
        """`labels` as codes from 0, with no gaps."""
        return compact(self.labels(labels, argument).values)

    # For the solver.

    def summands(self, slots: Array, resamples: Resamples | None, barrier: float) -> list[Summand]:
        """A traced model's share of an objective in which its parameters have these positions."""
        raise NotImplementedError

    objective_of: Callable[..., Objective] = Objective  # from summands, their size and any spans

    def objective_on(self, resamples: Resamples | None = None, barrier: float = 0.0) -> Objective:
        """With a barrier, the value falls to minus infinity at each known edge of the possible."""
        size = len(self.names)
        return self.objective_of(self.summands(np.arange(size), resamples, barrier), size)

    @cached_property
    def objective(self) -> Objective:
        return self.objective_on()

    @cached_property
    def squares(self) -> Squares | None:
        return None

    def closed_forms(self, resamples: Resamples | None, start: Array, free: Array) -> Array | None:
        """The maximum itself, for the data or each resample, where there is a formula for it."""
        return None

    def completions(self, start: Array) -> list[Array]:
        """The start with its unknown values estimated from the data, in one way or several."""
        return [start]

    def spurious(self, free: Array, high: Array) -> Spurious | None:
        """Its spurious peaks, if it has any with these parameters free below these bounds."""
        return None

    def rounding(self, point: Array) -> float:
        """The error from cancellation in the user's own formula, if it is known."""
        return 0.0

    def stopped_by_a_row(self, point: Array, beyond: Array, index: int) -> bool:
        """Whether a parameter's edge, which lies between two points, is one observation's doing."""
        return bool(self.own[index])

    # For grids.

    def loglik(self, points: Array) -> Array:
        """The log-likelihood at each row of points."""
        raise NotImplementedError

    def terms(self, point: Array, responses: Array | None = None) -> Array:
        """The log-likelihood row by row, if it can be had: of the data, or of other responses."""
        raise NotImplementedError

    def cheap_axes(self) -> Array:
        """The parameters that can change without a function being evaluated on the rows again."""
        return np.zeros(len(self.names), bool)

    def crossed(self, outer: Array, inner: Array, cheap: Array) -> Array:
        """`loglik` at each outer point with the cheap parameters of each inner point."""
        raise NotImplementedError

    def moments(self, start: Array, free: Array, resamples: Resamples | None = None) -> Array:
        raise ValueError(
            'method="moments" needs a family whose parameters are not functions; use '
            'method="likelihood"'
        )

    def distribution(self, point: Array) -> Any:
        raise ValueError(f"{self.title} is not one family, so it has no distribution")

    def predict(self, point: Array, data: Any, given: Mapping[str, Any]) -> Array:
        raise ValueError(f"{self.title} has no mean response to predict")

    def simulate(self, point: Array, key: Key, start: int, stop: int) -> Array:
        """New responses, one replicate to a row."""
        raise ValueError(
            f'{self.title} cannot simulate data; use a family, or resample with scheme="rows"'
        )

    def strata(self) -> list[int]:
        """The lengths of the runs of rows that are resampled apart."""
        if not self.n or self.n < 2:
            raise ValueError(
                f"{self.title} has no rows to resample; it needs data, or a term for each row"
            )
        return [self.n]

    def starts_for(self, resamples: Resamples, start: Array, free: Array) -> list[Array]:
        """Tables of starts, with a row for each data set."""
        return []
