"""Compiling the functions that only kernels call: to LLVM's IR, and no further.

Numba optimises every function with all its callees and makes machine code of it, so a helper that is five
calls deep is compiled six times over. Here that is done once, in the kernel, which more than halves the wait.
"""

from types import CodeType
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes


class InternalCompiler(Compiler):
    """A `pipeline_class` whose result can be linked into a kernel, but not called."""

    def __init__(self, typing_context: Any, target_context: Any, _library: Any, *others: Any) -> None:
        library = _LinkOnly(target_context.codegen(), "internal")
        super().__init__(typing_context, target_context, library, *others)

    def define_pipelines(self) -> list[Any]:
        """Without two slow passes that would find nothing: these functions work on no whole arrays."""
        (pipeline,) = super().define_pipelines()
        has_closures = any(isinstance(each, CodeType) for each in self.state.func_id.code.co_consts)
        idle = [NopythonRewrites] if has_closures else [NopythonRewrites, InlineClosureLikes]
        pipeline.passes = [step for step in pipeline.passes if step[0] not in idle]
        pipeline.finalize()
        return [pipeline]


class _LinkOnly(JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _WithoutEnvironments:
    """Numba's code generator, less the step that writes a Python object's address into machine code."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass
