"""Turns one function into LLVM's code, with no more work than a kernel's callee needs.

A kernel has hundreds of them, and Numba's usual route would be most of the first fit's wait.
"""

import contextlib
import copy
import functools
from typing import Any, NamedTuple

import numba
from llvmlite.binding import parse_bitcode
from numba.core import analysis, compiler, ir, lowering, typed_passes, untyped_passes, utils
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target

from gputree.kernels.jit.cache import cache_on_disk
from gputree.kernels.jit.linking import Callee, flatten


class Translated(NamedTuple):
    signature: Any
    fndesc: Any
    library: Callee


class _Remembering:
    """Numba's typing context, which would try every overload anew for each operator and field."""

    def __init__(self, context: Any) -> None:
        self._context = context
        self.resolve_getattr = functools.cache(context.resolve_getattr)
        self._call = functools.cache(lambda *call: context.resolve_function_type(*call, {}))

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        # Typing an intrinsic also says whose code it stands for, which CUDA's compiler changes.
        if getattr(function, "typing_key", None) not in utils.OPERATORS_TO_BUILTINS:
            return self._context.resolve_function_type(function, arguments, keywords)
        return self._call(function, tuple(arguments))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


_TYPING = _Remembering(cpu_target.typing_context)


class _Lower(lowering.Lower):
    def _find_singly_assigned_variable(self) -> None:
        """Keep these out of memory, where LLVM would take each record apart at every use."""
        first_uses: dict[str, int] = {}
        for label, names in sorted(analysis.compute_use_defs(self.blocks).usemap.items())[::-1]:
            first_uses |= dict.fromkeys(names, label)
        assigned: dict[str, list[int]] = {}
        for label, block in self.blocks.items():
            for statement in block.find_insts(ir.Assign):
                assigned.setdefault(statement.target.name, []).append(label)
        self._blk_local_varmap: dict[str, Any] = {}
        self._singly_assigned_vars = {
            name
            for name, (label, *others) in assigned.items()
            if not others and label < first_uses.get(name, label + 1)
        } - analysis.must_use_alloca(self.blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "gputree_lowering"
    lowering_class = _Lower


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = PassManager("callee")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


@functools.cache
def translate(body: Any, arguments: tuple[Any, ...]) -> Translated:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model, flags.forceinline = False, "numpy", True
    library = Callee(context.codegen(), body.__name__)
    pipeline = _Pipeline(_TYPING, context, library, arguments, None, flags, {})
    pipeline.state.type_annotation = None
    result = pipeline.compile_extra(body)
    return Translated(result.signature, result.fndesc, library)


def _with_callees(body: Any, arguments: tuple[Any, ...]) -> tuple[Any, Any, bytes]:
    signature, fndesc, library = translate(body, arguments)
    module = library._final_module.clone()
    flatten(module, library.callees, library._codegen)
    fndesc = copy.copy(fndesc)
    fndesc.typemap = fndesc.calltypes = None
    return signature, fndesc, module.as_bitcode()


@functools.cache
def translate_whole(body: Any, arguments: tuple[Any, ...]) -> Translated:
    """With all its callees, and kept on disk. Further variants then cost only LLVM's time."""
    codegen, holder = cpu_target.target_context.codegen(), numba.njit(body)
    cache_on_disk(holder, "cpu")
    store, key = getattr(holder._cache, "_cache_file", None), (arguments, codegen.magic_tuple())
    if not (found := store and store.load(key)):
        found = _with_callees(body, arguments)
        if store:
            with contextlib.suppress(OSError):
                store.save(key, found)
    library = Callee(codegen, body.__name__)
    library.add_llvm_module(parse_bitcode(found[2]))
    return Translated(found[0], found[1], library)
