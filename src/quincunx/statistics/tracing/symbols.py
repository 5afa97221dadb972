"""Symbols for a statistic's samples and for what it computes from them, with NumPy's types.

Work on rows alone is kept as steps, which NumPy itself does on the data. Once a reduction is
involved, work becomes nodes of a graph, in floats.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from quincunx.expressions.symbols import UntraceableError
from quincunx.statistics.tracing import arithmetic
from quincunx.statistics.tracing.formula import Subset
from quincunx.statistics.tracing.recording import Part, Recorder, unit_weights

FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # what NumPy's functions do with symbols
METHODS: dict[str, Callable[..., Any]] = {}

FLOAT, WHOLE, TRUTH = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)
PLAIN = int | float | np.number | np.bool_
ACROSS_OUTCOMES = "it looks across outcomes"
_FED_BACK = "it feeds a reduction back into the rows other than polynomially"
_BRANCHES = "it branches on a value of the data; np.where can be traced"


def _operator(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda *operands: elementwise(ufunc, *operands), lambda a, b: elementwise(ufunc, b, a)


def _in_place(ufunc: Any) -> Callable[..., Any]:
    def method(self: "Rows", other: Any) -> "Rows":
        result = elementwise(ufunc, self, other)
        self.parts, self.weighted = result.parts, result.weighted
        return self

    return method


class Traceable:
    """The operators, and the way from NumPy's functions to ours."""

    __slots__ = ("dtype_", "recorder")
    __pandas_priority__ = 10_000
    recorder: Recorder
    dtype_: np.dtype[Any]

    __add__, __radd__ = _operator(np.add)
    __sub__, __rsub__ = _operator(np.subtract)
    __mul__, __rmul__ = _operator(np.multiply)
    __truediv__, __rtruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__ = _operator(np.remainder)
    __pow__, __rpow__ = _operator(np.power)
    __and__, __rand__ = _operator(np.bitwise_and)
    __or__, __ror__ = _operator(np.bitwise_or)
    __xor__, __rxor__ = _operator(np.bitwise_xor)
    __lt__, __gt__ = _operator(np.less)[0], _operator(np.greater)[0]
    __le__, __ge__ = _operator(np.less_equal)[0], _operator(np.greater_equal)[0]
    __eq__, __ne__ = _operator(np.equal)[0], _operator(np.not_equal)[0]  # type: ignore[assignment]
    __neg__, __pos__ = _operator(np.negative)[0], _operator(np.positive)[0]
    __abs__, __invert__ = _operator(np.absolute)[0], _operator(np.invert)[0]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method == "reduce" and ufunc is np.add:
            return call("add.reduce", FUNCTIONS[np.sum], *operands, **{"axis": 0} | options)
        if ufunc in FUNCTIONS and method == "__call__":
            return call(ufunc.__name__, FUNCTIONS[ufunc], *operands, **options)
        if method != "__call__" or options or ufunc.nout > 1 or ufunc.signature:
            self.recorder.refuse(f"it uses {ufunc.__name__} across rows, or with options")
        return elementwise(ufunc, *operands)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            self.recorder.refuse(f"it calls {function.__name__}")
        return call(function.__name__, FUNCTIONS[function], *arguments, **options)

    def _method(self, name: str, methods: dict[str, Callable[..., Any]], real: type) -> Any:
        if name in methods:
            return functools.partial(call, name, methods[name], self)
        if not name.startswith("_") and hasattr(real, name):
            self.recorder.refuse(f"it uses .{name}")
        raise AttributeError(name)


def call(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """One of our functions. What it cannot do is a reason to run as written."""
    try:
        return function(*arguments, **options)
    except (TypeError, ValueError, AttributeError):
        raise UntraceableError(f"it calls {name} in a way that cannot be traced") from None


class Number(Traceable):
    """One number for each resample. ``is_size`` if it depends only on the samples' lengths."""

    __slots__ = ("is_size", "node")
    ndim, shape, size = 0, (), 1

    def __init__(self, recorder: Recorder, node: int, dtype: Any, is_size: bool = False) -> None:
        self.recorder, self.node, self.dtype_, self.is_size = recorder, node, dtype, is_size
        if dtype.kind in "iu":
            recorder.whole.add(node)

    def __getattr__(self, name: str) -> Any:
        if isinstance(ufunc := vars(np).get(name), np.ufunc):  # as arrays of objects ask
            return functools.partial(elementwise, ufunc, self)
        if name == "dtype":  # NumPy would make a real number of it
            raise AttributeError(name)
        return self._method(name, METHODS, np.float64)

    def __getitem__(self, key: Any) -> "Number":
        """Adding an axis, or dropping one that ``keepdims`` left, changes no value."""
        if not all(map(_takes_all, key if isinstance(key, tuple) else [key])):
            self.recorder.refuse("it indexes a result")
        return self

    def _settled(self, reason: str) -> float:
        return self.recorder.settled(self.node) if self.is_size else self.recorder.refuse(reason)

    def __bool__(self) -> bool:
        return bool((self if self.dtype_ == TRUTH else self != 0)._settled(_BRANCHES))

    def __float__(self) -> float:
        return self._settled("it hands a result to code that needs a plain number")

    def __int__(self) -> int:
        return int(self.__float__())

    __index__ = __int__

    def __round__(self, digits: int = 0) -> Any:
        return np.round(self, digits)  # type: ignore[call-overload]


def _takes_all(key: Any) -> bool:
    return key is None or key is Ellipsis or (isinstance(key, slice) and key == slice(None))


class Rows(Traceable):
    """An array with a value for each row of a sample, or of several laid end to end.

    It is ``weighted`` if the Bayesian bootstrap's weights are a factor of it.
    """

    __slots__ = ("parts", "weighted")

    def __init__(
        self, recorder: Recorder, parts: Sequence[Part], dtype: Any, weighted: bool = False
    ) -> None:
        self.recorder, self.parts, self.dtype_, self.weighted = recorder, parts, dtype, weighted

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ipow__ = _in_place(np.power)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)

    def __getattr__(self, name: str) -> Any:
        return self._method(name, METHODS, np.ndarray)

    def like(self, parts: Sequence[Part], dtype: Any, weighted: bool) -> "Rows":
        return type(self)(self.recorder, parts, dtype, weighted)

    def weighed(self) -> "Rows":
        return self.like(self.parts, self.dtype_, True)

    @property
    def is_weights(self) -> bool:
        """Whether it is the Bayesian bootstrap's weights themselves."""
        step = self.parts[0].step
        return step is not None and self.recorder.steps[step].function is unit_weights

    @property
    def dtype(self) -> Any:
        if self.recorder.setting.resampling == "simulation":
            self.recorder.refuse("it asks for a type, which draws need not share with the data")
        return self.dtype_

    @property
    def length(self) -> Number:
        recorder, subsets = self.recorder, [part.subset for part in self.parts]
        is_size = all(subset.mask is None for subset in subsets)
        samples = recorder.setting.samples
        if recorder.setting.weighted and (samples.clustered or not is_size):
            recorder.refuse("it counts rows that have weights")
        counts = (Number(recorder, recorder.count(s), WHOLE, is_size) for s in subsets)
        return functools.reduce(operator.add, counts)

    @property
    def _outcomes(self) -> tuple[int, ...]:
        return self.recorder.setting.outcomes if self.recorder.setting.vectorized else ()

    @property
    def shape(self) -> tuple[Any, ...]:
        return *self._outcomes, self.length

    @property
    def ndim(self) -> int:
        return 1 + len(self._outcomes)

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    @property
    def T(self) -> "Rows":
        return self if self.ndim == 1 else self.recorder.refuse(ACROSS_OUTCOMES)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __matmul__(self, other: Any) -> Any:
        return call("@", FUNCTIONS[np.dot], self, other)

    __rmatmul__ = __matmul__

    def __getitem__(self, key: Any) -> "Rows":
        *before, last = key if isinstance(key, tuple) else [key]
        if all(k is not None and _takes_all(k) for k in (*before, last)):
            return self
        is_mask = isinstance(last, Rows | np.ndarray) and _probe(last).dtype == TRUTH
        if not is_mask or before or self.ndim > 1:
            self.recorder.refuse("it picks rows by their position")
        return self.where_true(last)

    def where_true(self, mask: Any) -> "Rows":
        """The rows at which a mask is true."""
        recorder, parts = self.recorder, []
        for part, choice in zip(self.parts, self.aligned(mask).parts):
            group, before = part.subset
            if choice.step is None:
                recorder.refuse("it chooses rows by comparing them with a reduction")
            step = choice.step
            if before is not None:
                step = recorder.step(np.logical_and, before, step)
            parts.append(part._replace(subset=Subset(group, step)))
        return self.like(parts, self.dtype_, self.weighted)

    def aligned(self, other: Any) -> "Rows":
        """Another array, which must have a value for each of these rows."""
        recorder, subsets = self.recorder, [part.subset for part in self.parts]
        if not isinstance(other, Rows):
            other = np.asarray(other)
            if other.dtype.kind not in "biuf":
                recorder.refuse(f"it computes with {other.dtype}")
            if len(subsets) > 1 or subsets[0].mask is not None:
                recorder.refuse("it combines its rows with an array that is not among the data")
            part = Part(subsets[0], recorder.fixed_column(other, subsets[0].group))
            return self.like([part], other.dtype, False)
        if subsets != [part.subset for part in other.parts]:
            recorder.refuse("it matches rows of samples that are not paired")
        return other

    def node_of(self, part: Part) -> int:
        if self.dtype_.kind not in "biuf" or (self.dtype_.kind == "f" and self.dtype_ != FLOAT):
            self.recorder.refuse(f"it computes with {self.dtype_}")
        if part.node is not None or part.step is None:
            return part.node  # type: ignore[return-value]
        return self.recorder.variable(part.subset.group, part.step)

    def __bool__(self) -> NoReturn:
        self.recorder.refuse(_BRANCHES)

    def __iter__(self) -> NoReturn:
        self.recorder.refuse("it loops over the rows")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        self.recorder.refuse("it assigns to some of the rows")

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        self.recorder.refuse("it hands a sample to code that needs a real array")

    __index__ = __float__ = __array__


def _probe(value: Any) -> Any:
    """What has the same type in NumPy's eyes."""
    return np.ones(1, value.dtype_) if isinstance(value, Traceable) else value


def _type_of(function: Any, operands: Sequence[Any]) -> Any:
    if function in arithmetic.KEEP_FLOATS and any(
        isinstance(o, Traceable) and o.dtype_ == FLOAT for o in operands
    ):
        return FLOAT
    return np.asarray(function(*map(_probe, operands))).dtype


def elementwise(function: Any, *operands: Any) -> Any:
    """A function that treats each row alone, of symbols and constants."""
    operands = tuple(o[()] if isinstance(o, np.ndarray) and not o.ndim else o for o in operands)
    for operand in operands:
        if isinstance(operand, Rows):
            return _on_rows(function, operand, operands)
    if all(isinstance(operand, Number | PLAIN) for operand in operands):
        return _on_numbers(function, operands)
    arrays = np.broadcast(*(np.array(operand, object) for operand in operands))
    result = np.empty(arrays.size, object)
    for index, elements in enumerate(arrays):
        if not all(isinstance(element, Number | PLAIN) for element in elements):
            raise UntraceableError("it combines a result with what is not a number")
        result[index] = _on_numbers(function, elements)
    return result.reshape(arrays.shape)


def _on_numbers(function: Any, operands: Sequence[Any]) -> Any:
    symbols = [operand for operand in operands if isinstance(operand, Number)]
    if not symbols:
        return function(*operands)
    recorder, dtype = symbols[0].recorder, _type_of(function, operands)
    nodes = [o.node if isinstance(o, Number) else recorder.graph.number(o) for o in operands]
    is_size = [not isinstance(o, Number) or o.is_size for o in operands]
    node = arithmetic.on_numbers(recorder, function, nodes, dtype, is_size)
    return Number(recorder, node, dtype, all(is_size))


def _on_rows(function: Any, first: Rows, given: Sequence[Any]) -> Rows:
    recorder = first.recorder
    operands = [o if isinstance(o, Number | PLAIN | str) else first.aligned(o) for o in given]
    weighted = [isinstance(operand, Rows) and operand.weighted for operand in operands]
    if any(weighted) and not arithmetic.is_linear(function, weighted):
        recorder.refuse("it does more with its weights than multiply by them")
    dtype, parts = _type_of(function, operands), []
    others = [o for o in operands if not (isinstance(o, Rows) and o.is_weights)]
    if function is np.multiply and len(others) == 1 and isinstance(others[0], Rows):
        return elementwise(np.multiply, others[0], 1.0).weighed()
    for index, (subset, *_) in enumerate(first.parts):
        steps = [_step_of(recorder, operand, index) for operand in operands]
        step = None if None in steps else recorder.step(function, *steps)  # type: ignore[arg-type]
        node = None
        # Re-paired samples have no rows in common, so a product of them is kept as one.
        is_mixed = step is not None and recorder.steps[step].uses.bit_count() > 1
        if step is None or (is_mixed and recorder.setting.resampling == "pairings"):
            node = _polynomial(function, operands, index, dtype)
        if step is None and (node is None or dtype not in (FLOAT, WHOLE)):
            recorder.refuse(_FED_BACK if node is None else f"it computes with {dtype}")
        parts.append(Part(subset, step, node))
    return first.like(parts, dtype, any(weighted))


def _step_of(recorder: Recorder, operand: Any, index: int) -> int | None:
    if isinstance(operand, Rows):
        return operand.parts[index].step
    return None if isinstance(operand, Number) else recorder.constant(operand)


def _polynomial(function: Any, operands: Sequence[Any], index: int, dtype: Any) -> int | None:
    recorder = next(o.recorder for o in operands if isinstance(o, Rows))
    if function not in arithmetic.POLYNOMIAL:
        return None
    nodes = [
        o.node_of(o.parts[index])
        if isinstance(o, Rows)
        else (o.node if isinstance(o, Number) else recorder.graph.number(o))
        for o in operands
    ]
    if function is np.divide and isinstance(operands[1], Rows):
        return None
    return arithmetic.polynomial(recorder, function, nodes, dtype)
