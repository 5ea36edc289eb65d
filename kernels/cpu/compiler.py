"""How CPU kernels are compiled: on first use, cached on disk, and free of the GIL.

Left to itself, Numba optimizes every callee and turns it into machine code, once more at each
depth of calls. Here callees are only translated, and LLVM sees each kernel whole, once. That
halves the first fit's wait, and lets constants reach the callees that are not inlined.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite.binding import Linkage
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import lower_builtin
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global

from gputree.kernels import portable
from gputree.kernels.caching import cache_on_disk
from gputree.kernels.portable import Function


class _Callee(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The kernel that links this does it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Whole(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                function.linkage = Linkage.internal
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


@functools.cache
def _translate(body: Any, inline: bool, arguments: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", inline
    library = _Callee(context.codegen(), body.__name__)
    typing = cpu_target.typing_context
    return compiler.compile_extra(typing, context, body, arguments, None, flags, {}, library)


def _declare(name: Any, body: Any, inline: bool) -> None:
    class Template(AbstractTemplate):
        key = name
        metadata = {"target": "cpu"}  # noqa: RUF012

        def generic(self, arguments: Any, _: Any) -> Any:
            signature = _translate(body, inline, tuple(map(types.unliteral, arguments))).signature
            return signature.replace(pysig=None)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = _translate(body, inline, signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(call)


class _Pipeline(compiler.Compiler):
    def __init__(self, typing: Any, context: Any, _: Any, *rest: Any) -> None:
        while portable.cpu_versions:
            _declare(*portable.cpu_versions.pop())
        library = _Whole(context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, context, library, *rest)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop. It cannot allocate: the caller passes every array in.

    That leaves out reference counting, which costs both compile time and run time.
    """
    options = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(nogil=True, pipeline_class=_Pipeline, **options)(function)
    cache_on_disk(dispatcher)
    return dispatcher


def on_cpu(function: Function) -> Function:
    """Let CPU kernels call a function, which is inlined into them."""
    return portable.for_cpu(function)(function)


for _primitive in (portable.mul, portable.bits_of, portable.float_of):
    on_cpu(_primitive)
