"""Numba's compiler, without the work that our kernels have no use for.

Numba optimises every function three times and makes machine code for it, and does all that again
inside each of its callers. A routine only ever runs as part of a kernel, so here it is optimised
there alone, and once.
"""

import gc
import inspect
from typing import Any

from numba.core import interpreter, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass

from quincunx.jit.cache import is_own
from quincunx.jit.lowering import LeanLowering, Typer

_FOR_INNER_FUNCTIONS = {untyped_passes.InlineClosureLikes, untyped_passes.MakeFunctionToJitFunction}
# With no references to count, there are no array expressions, and no variable needs deleting.
_FOR_REFERENCES = {typed_passes.NopythonRewrites, typed_passes.IRLegalization}
# Pointer code has no `with` blocks or `literal_unroll`, and its variables keep one type.
_NOT_FOR_POINTERS = {
    untyped_passes.IRProcessing,
    untyped_passes.WithLifting,
    untyped_passes.InlineInlinables,
    untyped_passes.LiteralUnroll,
    untyped_passes.ReconstructSSA,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.PreLowerStripPhis,
}


class _Interpreter(interpreter.Interpreter):
    def post_process(self, steps: Any, function: Any) -> Any:
        slow = interpreter.peep_hole_delete_with_exit, interpreter.peep_hole_fuse_dict_add_updates
        return super().post_process([step for step in steps if step not in slow], function)


@register_pass(mutates_CFG=True, analysis_only=False)
class _LeanTranslation(untyped_passes.TranslateByteCode):
    """For code with no ``with`` and no dictionaries."""

    _name = "quincunx_translation"

    def run_pass(self, state: Any) -> bool:
        state.func_ir = _Interpreter(state.func_id).interpret(state.bc)
        return True


_LEANER = {
    untyped_passes.TranslateByteCode: _LeanTranslation,
    typed_passes.NativeLowering: LeanLowering,
}


class _OptimisedOnce(JITCodeLibrary):
    """A kernel and its routines, which are optimised as a whole."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Numba's first round is for pairing off changes to reference counts."""
        if any(function.name == "NRT_incref" for function in self._final_module.functions):
            super()._optimize_final_module()
        else:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


class _ForLinking(_OptimisedOnce):
    """Code that callers copy. It is never loaded, so has no address and no Python environment."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> "_ForLinking":
        return self  # Numba asks it only for `set_env`

    def set_env(self, name: str, environment: Any) -> None:
        pass


class KernelCompiler(Compiler):
    library_class = _OptimisedOnce

    def _needless_passes(self) -> set[Any]:
        flags, code = self.state.flags, self.state.func_id.code
        needless = {typed_passes.AnnotateTypes}
        if not any(map(inspect.iscode, code.co_consts)):
            needless |= _FOR_INNER_FUNCTIONS
        if not flags.nrt:
            needless |= _FOR_REFERENCES
        if flags.no_rewrites:
            needless |= _NOT_FOR_POINTERS
        return needless

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        if is_own(self.state.func_id.func) and not self.state.flags.auto_parallel.enabled:
            needless, self.state.typingctx = self._needless_passes(), Typer(self.state.typingctx)
            pipeline.passes = [
                (_LEANER.get(step, step), description)
                for step, description in pipeline.passes
                if step not in needless
            ]
        return [pipeline]

    def compile_extra(self, func: Any) -> Any:
        """The garbage collector waits: it would search the compiler's live objects many times."""
        self.state.library = self.library_class(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(func)
        finally:
            if was_enabled:
                gc.enable()


class RoutineCompiler(KernelCompiler):
    library_class = _ForLinking
