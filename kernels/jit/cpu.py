"""How CPU kernels are compiled: on first use, cached on disk, and free of the GIL.

Left to itself, Numba optimizes every callee and turns it into machine code, once more at each
depth of calls. Here callees are only translated, and LLVM sees each kernel whole, once. That
cuts the first fit's wait, and lets constants reach the callees that are not inlined.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, compiler, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global

from gputree.kernels.jit import portable
from gputree.kernels.jit.cache import cache_on_disk
from gputree.kernels.jit.linking import Whole
from gputree.kernels.jit.translation import translate, translate_whole


def _inline(context: Any, builder: Any, callee: Any, values: Sequence[Any]) -> Any:
    """Kernels raise nothing, so the call's status is dropped."""
    return context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)[1]


def _fields(builder: Any, value: Any) -> list[Any]:
    if not isinstance(value.type, ir.Aggregate):
        return [value]
    members = (builder.extract_value(value, i) for i in range(len(value.type)))
    return [field for member in members for field in _fields(builder, member)]


def _from_fields(builder: Any, kind: Any, fields: Iterator[Any]) -> Any:
    if not isinstance(kind, ir.Aggregate):
        return next(fields)
    value = kind(ir.Undefined)
    for i, member in enumerate(kind.elements):
        value = builder.insert_value(value, _from_fields(builder, member, fields), i)
    return value


def _outline(context: Any, builder: Any, callee: Any, values: Sequence[Any]) -> Any:
    """Call one shared copy. It takes records field by field, so that constants reach into it."""
    fields = [field for value in values for field in _fields(builder, value)]
    result = context.get_value_type(callee.signature.return_type)
    kind = ir.FunctionType(result, [field.type for field in fields])
    copy = cgutils.get_or_insert_function(
        builder.module, kind, callee.fndesc.mangled_name + ".call"
    )
    if copy.is_declaration:
        copy.linkage = "linkonce_odr"
        inner, given = ir.IRBuilder(copy.append_basic_block()), iter(copy.args)
        records = [_from_fields(inner, value.type, given) for value in values]
        inner.ret(_inline(context, inner, callee, records))
    return builder.call(copy, fields)


def _declare(name: Any, body: Any, inline: bool) -> None:
    def translated(arguments: tuple[Any, ...]) -> Any:
        how = translate_whole if body in portable.kept_whole else translate
        return how(portable.body_for(name, body, "cpu", arguments), arguments)

    class Template(AbstractTemplate):
        key = name
        metadata = {"target": "cpu"}  # noqa: RUF012

        def generic(self, arguments: Any, _: Any) -> Any:
            signature = translated(tuple(map(types.unliteral, arguments))).signature
            return signature.replace(pysig=None)

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = translated(signature.args)
        context.add_linking_libs([callee.library])
        return (_inline if inline else _outline)(context, builder, callee, values)

    infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(call)


class _Pipeline(compiler.Compiler):
    def __init__(self, typing: Any, context: Any, _: Any, *rest: Any) -> None:
        while portable.cpu_versions:
            _declare(*portable.cpu_versions.pop())
        library = Whole(context.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, context, library, *rest)

    def compile_extra(self, function: Any) -> Any:
        with portable.without_collecting():
            return super().compile_extra(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a serial loop. It cannot allocate: the caller passes every array in.

    That leaves out reference counting, which costs both compile time and run time.
    """
    if portable.UNCOMPILED:  # machine arithmetic wraps and divides by zero without a word
        return np.errstate(all="ignore")(function)
    options = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(nogil=True, pipeline_class=_Pipeline, **options)(function)
    cache_on_disk(dispatcher, "cpu")
    return dispatcher
