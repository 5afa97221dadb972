"""The user's own statistic: compiled and run in the kernel, or called from Python as written."""

import inspect
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, ClassVar, Self, get_args

import numpy as np
from numba.extending import is_jitted

from quincunx.arrays import Array
from quincunx.errors import users_code
from quincunx.jit.tuples import slices
from quincunx.jit.user_functions import compile_for, row_worker
from quincunx.runner.threads import pool_lent_to, spread_users
from quincunx.statistics.base import Kernel, PermutationType, Statistic
from quincunx.statistics.naming import in_order, names_of

_SLOW_CALL = 1e6  # nanoseconds
VALUES_PER_CALL = 2**17  # so that the function's temporary arrays stay in cache


@dataclass(frozen=True)
class Ragged:
    """Resamples of different sizes: number r is ``values[..., starts[r]:starts[r + 1]]``."""

    values: Array
    starts: Array

    @classmethod
    def of(cls, block: "Array | Ragged") -> "Ragged":
        if isinstance(block, Ragged):
            return block
        *shape, count, n = block.shape
        return cls(block.reshape(*shape, -1), n * np.arange(count + 1))

    def __getitem__(self, index: int) -> Array:
        return self.values[..., self.starts[index] : self.starts[index + 1]]


class Repeatable:
    """A wrapper of the user's function that has its own way through a block of resamples."""

    def each(self, blocks: Sequence[Array], typed: Callable[[Any], list[Array]]) -> Iterator[Any]:
        """Its value on each row of the (resamples, rows) blocks, once that is ``typed``."""
        raise NotImplementedError


def parameters_of(function: Callable[..., Any]) -> list[str]:
    if type(function) is FunctionType and not vars(function):  # ten times quicker than a signature
        code = function.__code__
        return list(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # built-in functions such as max have no signature
        return []


def name_of_function(function: Callable[..., Any]) -> str:
    name = getattr(function, "__name__", "<unnamed>")
    return "statistic" if name.startswith("<") else name


def collected(values: Iterator[Any], who: str) -> Array:
    """Successive values of a user's function, each copied in case it reuses one array."""
    first = as_numbers(next(values), who)
    return as_numbers([first, *(map(np.array, values) if first.ndim else values)], who)


def as_numbers(value: Any, who: str) -> Array:
    """A copy of what a user's function returned, as floats."""
    try:
        numbers = np.ma.filled(value, np.nan) if np.ma.isMA(value) else np.asarray(value)
        if value is not None and numbers.dtype.kind in "biufO":
            return numbers.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise TypeError(
        f"{who} must return a number, or an array of the same shape each time, but gave "
        f"{value!r:.80}"
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Function(Statistic):
    """A callable. `tried_on` must see it run once before it is given blocks of resamples.

    Attributes
    ----------
    vectorized : it takes ``axis`` and is called on whole blocks.
    dtypes : the type in which each sample is handed to it; None leaves it as it is.
    weighted : the last sample is handed over as ``weights``.
    replicates_first : blocks are (replicates, outcomes, rows), as in SciPy's permutation test.
    on_data : its value on the samples that it was tried on.
    replicate_axis : where a vectorized function puts the replicates in its value.
    cost : nanoseconds for one replicate.
    refusal : why it could not be traced.
    """

    kernel: ClassVar[Kernel] = "gather"
    opaque: ClassVar[bool] = True
    function: Callable[..., Any]
    users_own: bool = True
    vectorized: bool = False
    dtypes: tuple[Any, ...] = ()
    weighted: bool = False
    replicates_first: bool = False
    on_data: Array = field(default_factory=lambda: np.empty(()), compare=False)
    replicate_axis: int = -1
    cost: float = 1e4
    refusal: str | None = None

    @property
    def why_not_traced(self) -> str | None:
        return self.refusal and f"the {self.name} runs as written, since {self.refusal}"

    @property
    def is_contrast(self) -> bool:
        return False

    @property
    def components(self) -> tuple[Any, ...] | None:
        return self.names

    def allowed_designs(self, grouped: bool) -> tuple[PermutationType, ...]:
        return get_args(PermutationType)

    def estimate(self, samples: Sequence[Array]) -> Array:
        return self.on_data

    def shape_on(self, outcomes: tuple[int, ...], count: int) -> tuple[int, ...]:
        return self.shape

    def cost_on(self, size: int) -> float:
        return self.cost

    def changed(self, **fields: Any) -> Self:
        """As ``dataclasses.replace``, which is slow over so many fields."""
        new = object.__new__(type(self))
        vars(new).update(vars(self), **fields)
        return new

    def with_dtypes(self, dtypes: Sequence[Any]) -> Self:
        return self.changed(dtypes=tuple(dtypes))

    def tried_on(self, samples: Sequence[Array], dtypes: Sequence[Any]) -> "Function":
        """Compile the function or learn its ways, before any resampling."""
        if self.weighted and "weights" not in parameters_of(self.function):
            raise TypeError(
                "the Bayesian bootstrap reweights rows, so the statistic needs an argument named "
                "weights, as np.average has"
            )
        try:
            return self._tried_on(samples, dtypes)
        except Exception as error:
            self._explain(error, len(samples) - self.weighted)
            raise

    def _tried_on(self, samples: Sequence[Array], dtypes: Sequence[Any]) -> "Function":
        exact = [t if abs(s).max() <= 2**53 else np.float64 for s, t in zip(samples, dtypes)]
        ready = self.changed(dtypes=tuple(exact))
        if is_jitted(self.function):
            try:
                compile_for(self.function, len(samples))
                ready = ready.changed(compiled=True, vectorized=False)
            except TypeError:
                # It may need whole numbers, as indices; it then runs from Python.
                if np.float64 in exact and len(set(exact)) == 1:
                    raise
                compile_for(self.function, len(samples), tuple(exact))
        value, names, cost = ready._timed(samples)
        if cost > _SLOW_CALL:  # a first call may import or compile
            cost = ready._timed(samples)[-1]
        if ready.compiled:  # that call was mostly Python's
            cost = max(cost - 3e4, 20.0 + sum(sample.size for sample in samples))
        ready = ready.changed(on_data=value, names=names, cost=cost)
        if not ready.vectorized:
            return ready
        size = max(1, VALUES_PER_CALL // sum(sample.size for sample in samples))
        return ready.changed(replicate_axis=ready._find_axis(samples), block_size=size)

    def _timed(self, samples: Sequence[Array]) -> tuple[Array, Any, float]:
        began = time.perf_counter()
        return *self._with_names(samples), 1e9 * (time.perf_counter() - began)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.on_data.shape

    def _refusal(self, count: int) -> TypeError | None:
        """What its signature has against this many samples."""
        options = dict.fromkeys(["axis"] * self.vectorized + ["weights"] * self.weighted)
        try:
            inspect.signature(self.function).bind(*range(count), **options)
        except TypeError as error:
            return error
        except ValueError:  # it has none
            pass
        return None

    def _explain(self, error: Exception, count: int) -> None:
        """Explain a failed call, if its cause is, or may be, the number of samples."""
        refusal = self._refusal(count)
        if count == 2 and self._refusal(1) is None:
            f = "f" if self.name == "statistic" else self.name
            module = str(getattr(self.function, "__module__", ""))
            f = f"np.{f}" if module.split(".")[0] == "numpy" else f
            advice = f"to compare them, write lambda x, y: {f}(x) - {f}(y)"
            if refusal is not None:
                raise TypeError(
                    f"the {self.name} takes one sample, but data holds 2; {advice}. A name such as "
                    '"mean" or "median" does that by itself'
                ) from None
            error.add_note(f"The {self.name} was given 2 samples. If it takes one, then {advice}.")
        elif refusal is not None:
            raise TypeError(
                f"the statistic cannot be called on {count} sample(s) ({refusal}); use a name "
                'such as "mean", or a function with one argument for each sample'
            ) from None

    def _find_axis(self, samples: Sequence[Array]) -> int:
        rank = len(self.shape)
        usual = 0 if self.replicates_first else rank
        if rank == samples[0].ndim - 1:
            return usual
        count = min({2, 3, 4, 5, 6, 7} - set(self.shape))
        shape = self._on_block([np.repeat(s[..., None, :], count, axis=-2) for s in samples]).shape
        return shape.index(count) if count in shape else usual

    def _run(self, samples: Sequence[Array], **options: Any) -> Any:
        if self.weighted:
            return self.function(*samples[:-1], weights=samples[-1], **options)
        return self.function(*samples, **options)

    def typed(self, samples: Sequence[Array]) -> list[Array]:
        if self.compiled:
            return list(samples)
        return [s.astype(dtype or s.dtype, copy=False) for s, dtype in zip(samples, self.dtypes)]

    def _on_block(self, blocks: Sequence[Array]) -> Array:
        if self.replicates_first:
            blocks = [np.moveaxis(block, -2, 0) for block in blocks]
        return self._at_once(self.typed(blocks))[0]

    def __call__(self, samples: Sequence[Array]) -> Array:
        return self._with_names(samples)[0]

    @users_code()
    def _with_names(self, samples: Sequence[Array]) -> tuple[Array, Any]:
        """Its value on copies, since a function may sort or centre its arguments in place."""
        copies = [sample.copy() for sample in samples]
        return self._at_once(self.typed(copies)) if self.vectorized else self._row_by_row(copies)

    def _at_once(self, samples: Sequence[Array]) -> tuple[Array, Any]:
        value = self._run(samples, axis=-1)
        names = self.names or names_of(value)
        return as_numbers(in_order(value, names, "statistic"), "statistic"), names

    def _row_by_row(self, samples: Sequence[Array]) -> tuple[Array, Any]:
        blocks = [sample.reshape(-1, sample.shape[-1]) for sample in samples]
        values: Iterator[Any]
        if self.weighted:
            values = map(self._run, zip(*self.typed(blocks)))
        elif isinstance(self.function, Repeatable):
            values = self.function.each(blocks, self.typed)
        else:
            values = map(self.function, *self.typed(blocks))
        with pool_lent_to(self.function):
            first = next(values)
            values = itertools.chain([first], values)
            if names := self.names or names_of(first):
                values = (in_order(value, names, "statistic") for value in values)
            return _rows_to_back(collected(values, "statistic"), samples[0].shape[:-1]), names

    @users_code()
    def on_resamples(self, blocks: Sequence[Any]) -> Array:
        """A compiled function also takes `Ragged` blocks."""
        if self.compiled:
            return self._in_kernel(blocks)
        if not self.vectorized:
            return self._row_by_row(blocks)[0]
        starts = range(0, blocks[0].shape[-2], self.block_size)
        parts = [
            self._checked([b[..., s : s + self.block_size, :] for b in blocks]) for s in starts
        ]
        return np.concatenate(parts, axis=-1)

    def _checked(self, blocks: Sequence[Array]) -> Array:
        values, count = self._on_block(blocks), blocks[0].shape[-2]
        if values.ndim > self.replicate_axis:
            values = np.moveaxis(values, self.replicate_axis, -1)
        if values.shape != (*self.shape, count):
            raise ValueError(
                f"{self.name} takes axis, so it must give a value for each of a block "
                f"of {count} resamples, but its answer has shape {values.shape}; use axis in it, "
                "or pass vectorized=False"
            )
        return values

    def _in_kernel(self, blocks: Sequence[Any]) -> Array:
        if isinstance(blocks[0], Ragged):
            shape = (*blocks[0].values.shape[:-1], blocks[0].starts.size - 1)
            outcomes = math.prod(shape[:-1])
            ends = [np.cumsum(np.tile(np.diff(b.starts), outcomes)) for b in blocks]
            starts = np.pad(ends, ((0, 0), (1, 0)))
            blocks = [block.values for block in blocks]
        else:
            shape = blocks[0].shape[:-1]
            rows = np.arange(blocks[0].size // blocks[0].shape[-1] + 1)
            starts = np.array([block.shape[-1] for block in blocks])[:, None] * rows
        own = self.shape[: len(self.shape) - len(shape) + 1]
        values = np.empty((starts.shape[1] - 1, math.prod(own)))
        flat = tuple(np.require(block, np.float64, ["C", "W"]).reshape(-1) for block in blocks)
        cost = self.cost * shape[-1] / len(values)
        worker = row_worker(self.function, slices, own == ())
        spread_users(worker, len(values), flat, starts, values, cost=cost)
        return _rows_to_back(values.reshape(-1, *own), shape)


def _rows_to_back(values: Array, shape: tuple[int, ...]) -> Array:
    return values.reshape(len(values), -1).T.reshape((*values.shape[1:], *shape))
