"""Numba's typing and lowering, without their repeated searches and needless instructions.

Numba tries each of an operator's dozens of templates in turn: in every round of inference, and up
to four times more as it lowers. And it gives nearly every variable a place on the stack, for LLVM
to remove. This is for the package's own code, which has no generators and no ``try``.
"""

import functools
import inspect
import operator
from typing import Any, ClassVar

from numba import types
from numba.core import analysis, ir, lowering, typing
from numba.core.compiler_machinery import register_pass
from numba.core.extending import _Intrinsic
from numba.core.typed_passes import NativeLowering

from quincunx.jit.direct_forms import array_field, direct_form
from quincunx.jit.vector_type import VectorType

_NUMBERS = (types.Integer, types.Float, types.Boolean, VectorType)
# Those that Numba writes as instructions for any of these numbers, whether constants or not.
_OPERATORS = {
    getattr(operator, prefix + name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "lshift", "rshift", "xor")
    for prefix in ("", "i")
} | {getattr(operator, name) for name in ("and_", "iand", "or_", "ior", "lt", "le", "gt", "ge")}
_OPERATORS |= {operator.eq, operator.ne}
_FIELDS = {"shape": "shape", "size": "nitems"}


def _is_arithmetic(function: Any, kinds: Any) -> bool:
    return function in _OPERATORS and all(isinstance(kind, _NUMBERS) for kind in kinds)


class Typer:
    """The typing context of one function. It knows the direct forms, and remembers its searches."""

    # Overloads are left out, since Numba compiles them anew for each caller's options.
    _signatures: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context
        self.resolve_getattr = functools.cache(context.resolve_getattr)
        self._type_of_builtin = functools.cache(context.resolve_value_type)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_value_type(self, value: Any) -> Any:
        if inspect.isbuiltin(value):
            return self._type_of_builtin(value)
        return self._context.resolve_value_type(value)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        key = getattr(function, "typing_key", function)
        if not keywords and (form := direct_form(key, kinds)):
            return typing.signature(form[0], *kinds)
        if _is_arithmetic(key, kinds):
            kinds = tuple(map(types.unliteral, kinds))
        elif keywords or not isinstance(key, (_Intrinsic, types.NumberClass)):
            return self._context.resolve_function_type(function, kinds, keywords)
        if (call := (function, *kinds)) not in self._signatures:
            self._signatures[call] = self._context.resolve_function_type(function, kinds, {})
        return self._signatures[call]

    def resolve_setitem(self, *kinds: Any) -> Any:
        if direct_form(operator.setitem, kinds):
            return types.none(*kinds)
        return self._context.resolve_setitem(*kinds)


def _is_plain(kind: Any) -> bool:
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_plain, kind))
    return type(kind) is types.Array or isinstance(kind, (*_NUMBERS, types.CPointer))


@functools.cache
def _has_owner(model: Any) -> bool:
    return bool(model.contains_nrt_meminfo())


class _Lower(lowering.Lower):
    context: Any
    _blk_local_varmap: dict[str, Any]

    def init(self) -> None:
        super().init()
        self._implementation = functools.cache(self.context.get_function)

    def _find_singly_assigned_variable(self) -> None:
        """These need no place on the stack. Numba finds only those that stay in one block."""
        homes, others = {}, set()
        for label, block in self.blocks.items():
            for statement in block.find_insts(ir.Assign):
                if statement.target.name in homes:
                    others.add(statement.target.name)
                homes[statement.target.name] = label
        # The assignment must come before each use, both when run and when lowered.
        dominators = analysis.compute_cfg_from_blocks(self.func_ir.blocks).dominators()
        for label, used in analysis.compute_use_defs(self.func_ir.blocks).usemap.items():
            earlier = {other for other in dominators.get(label, ()) if other < label}
            others |= {n for n in used if homes.get(n) not in earlier or self._is_counted(n)}
        self._singly_assigned_vars, self._blk_local_varmap = homes.keys() - others, {}

    def _is_counted(self, name: str) -> bool:
        return bool(self.context.enable_nrt) and _has_owner(
            self.context.data_model_manager[self.typeof(name)]
        )

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.Assign):  # which Numba would first format, for a debug log
            name = statement.target.name
            self.storevar(self.lower_assign(self.typeof(name), statement), name)
        elif not isinstance(statement, ir.Del) or self._is_counted(statement.value):
            super().lower_inst(statement)

    def _emit(self, form: Any, variables: Any) -> Any:
        return form[1](self.context, self.builder, [self.loadvar(v.name) for v in variables])

    def _form(self, function: Any, variables: Any) -> Any:
        return direct_form(function, [self.typeof(variable.name) for variable in variables])

    def lower_binop(self, result: Any, expression: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        if not _is_arithmetic(function, signature.args):
            return super().lower_binop(result, expression, function)
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        value = self._implementation(function, signature)(self.builder, operands)
        return self.context.cast(self.builder, value, signature.return_type, result)

    def lower_getitem(self, result: Any, expression: Any, source: Any, index: Any, sig: Any) -> Any:
        if form := self._form(operator.getitem, (source, index)):
            return self.context.cast(
                self.builder, self._emit(form, (source, index)), form[0], result
            )
        return super().lower_getitem(result, expression, source, index, sig)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        if form := self._form(operator.setitem, (target, index, value)):
            return self._emit(form, (target, index, value))
        return super().lower_setitem(target, index, value, signature)

    def _lower_call_normal(self, function: Any, expression: Any, signature: Any) -> Any:
        if not expression.kws and (form := direct_form(function, signature.args)):
            values = self.fold_call_args(
                function, signature, expression.args, expression.vararg, ()
            )
            return form[1](self.context, self.builder, values)
        return super()._lower_call_normal(function, expression, signature)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "getattr" and expression.attr in _FIELDS:
            kind = self.typeof(expression.value.name)
            if type(kind) is types.Array:
                array, name = self.loadvar(expression.value.name), _FIELDS[expression.attr]
                value = array_field(self.context, self.builder, kind, array, name)
                own = self.context.data_model_manager[kind].get_type(name)
                return self.context.cast(self.builder, value, own, result)
        return super().lower_expr(result, expression)

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        """Python holds the arguments during the call, so their arrays need no owners."""
        result = self.fndesc.restype
        if isinstance(result, (*_NUMBERS, types.NoneType)) and all(
            map(_is_plain, self.fndesc.argtypes)
        ):
            self.context = self.context.subtarget(enable_nrt=False)
        super().create_cpython_wrapper(release_gil)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "quincunx_lowering"
    lowering_class = _Lower
